package tlscases

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"net"
	"time"
)

const alice = "CN=broker|CN=alice"

// visits is a client that shows p to a broker that trusts the anchor.
func visits(name string, p, anchor *party, sees, fault string) Case {
	ca := issue("brokers", nil, authority)
	return Case{Name: name, Server: issue("broker", ca).trusting(anchor), Client: p.trusting(ca), Host: "broker", Sees: sees, Fault: fault}
}

// serves is a broker that shows p to a client that trusts the anchor.
func serves(name string, p, anchor *party, host, fault string) Case {
	ca := issue("clients", nil, authority)
	c := Case{Name: name, Server: p.trusting(ca), Client: issue("alice", ca).trusting(anchor), Host: host, Fault: fault}
	if fault == "" {
		c.Sees = "CN=" + p.Subject.CommonName + "|CN=alice"
	}
	return c
}

func unlikeJava(c Case) Case {
	c.JavaDiffers = true
	return c
}

func purposes(list ...x509.ExtKeyUsage) change {
	return func(c *x509.Certificate) { c.ExtKeyUsage = list }
}
func usage(bits x509.KeyUsage) change { return func(c *x509.Certificate) { c.KeyUsage = bits } }
func hosts(names ...string) change    { return func(c *x509.Certificate) { c.DNSNames = names } }

func extension(critical bool, value []byte, oid ...int) change {
	return func(c *x509.Certificate) {
		c.ExtraExtensions = append(c.ExtraExtensions, pkix.Extension{Id: oid, Critical: critical, Value: value})
	}
}

// attribute is a part of a name: 3 for CN or 10 for O, with a string of an ASN.1 type.
func attribute(kind, tag int, value string) pkix.RelativeDistinguishedNameSET {
	return pkix.RelativeDistinguishedNameSET{{Type: []int{2, 5, 4, kind}, Value: asn1.RawValue{Tag: tag, Bytes: []byte(value)}}}
}

func subject(parts ...pkix.RelativeDistinguishedNameSET) change {
	return func(c *x509.Certificate) { c.RawSubject = must(asn1.Marshal(pkix.RDNSequence(parts))) }
}

func chainCases() []Case {
	ca := issue("ca", nil, authority)
	under := func(name string, anchor *party, sees, fault string, changes ...change) Case {
		return visits(name, issue("alice", anchor, changes...), anchor, sees, fault)
	}
	through := func(name, sees, fault string, changes ...change) Case {
		return visits(name, issue("alice", issue("middle", ca, changes...)), ca, sees, fault)
	}
	old, oldMiddle := issue("ca", nil, authority, expired), issue("middle", ca, authority, expired)
	pinned, pinnedServer := issue("alice", nil, expired), issue("alice", nil, purposes(x509.ExtKeyUsageServerAuth))
	self := issue("alice", nil, authority)
	respelt := issueFor(ca.key, "", nil, authority, subject(attribute(3, asn1.TagUTF8String, " CA")))
	shallow := issue("ca", nil, authority, func(c *x509.Certificate) { c.MaxPathLen, c.MaxPathLenZero = 0, true })
	sha1 := func(c *x509.Certificate) { c.SignatureAlgorithm = x509.ECDSAWithSHA1 }
	unknown := extension(true, asn1.NullBytes, 1, 2, 3, 4)
	netscape := func(bits byte) change { return extension(false, []byte{3, 2, 6, bits}, 2, 16, 840, 1, 113730, 1, 1) }
	return []Case{
		under("a plain chain", ca, alice, ""),
		visits("another authority of the same name", issue("alice", issue("ca", nil, authority)), ca, "", "unknown authority"),
		visits("another authority", issue("alice", issue("other", nil, authority)), ca, "", "didn't provide a certificate"),
		under("an expired anchor", old, alice, ""),
		serves("an expired anchor over a broker", issue("broker", old), old, "broker", ""),
		under("an anchor from tomorrow", issue("ca", nil, authority, func(c *x509.Certificate) { c.NotBefore = time.Now().Add(time.Hour) }), alice, ""),
		under("an expired certificate", ca, "", "expired", expired),
		through("an expired intermediate", "", "expired", authority, expired),
		under("an expired intermediate that is trusted", oldMiddle, alice, ""),
		visits("an expired certificate that is itself trusted", pinned, pinned, alice, ""),
		visits("a server's certificate that is itself trusted", pinnedServer, pinnedServer, alice, ""),
		visits("an authority renewed with its key", issueFor(self.key, "alice", nil, authority), self, alice, ""),
		visits("an authority's name in another encoding", issue("alice", ca), respelt, alice, ""),
		under("an anchor that is no authority", issue("ca", nil), "", "cannot sign"),
		under("an anchor that may not sign certificates", issue("ca", nil, authority, usage(x509.KeyUsageDigitalSignature)), "", "cannot sign"),
		through("an intermediate that is no authority", "", "cannot sign"),
		under("an anchor for servers", issue("ca", nil, authority, purposes(x509.ExtKeyUsageServerAuth)), alice, ""),
		through("an intermediate for servers", alice, "", authority, purposes(x509.ExtKeyUsageServerAuth)),
		under("an anchor with an unknown critical extension", issue("ca", nil, authority, unknown), alice, ""),
		under("an unknown critical extension", ca, "", "critical extension", unknown),
		under("a server's certificate as a client's", ca, "", "lacks clientAuth", purposes(x509.ExtKeyUsageServerAuth)),
		serves("a client's certificate as a server's", issue("broker", ca, purposes(x509.ExtKeyUsageClientAuth)), ca, "broker", "lacks serverAuth"),
		under("a certificate for any purpose", ca, alice, "", purposes(x509.ExtKeyUsageAny)),
		under("a key that may not sign", ca, "", "key usage", usage(x509.KeyUsageKeyAgreement)),
		serves("a server's key that may not sign", issue("broker", ca, usage(x509.KeyUsageKeyAgreement)), ca, "broker", "key usage"),
		under("Netscape's type for clients", ca, alice, "", netscape(0x80)),
		under("Netscape's type for servers", ca, "", "Netscape", netscape(0x40)),
		under("an anchor signed with SHA-1", issue("ca", nil, authority, sha1), alice, ""),
		unlikeJava(under("SHA-1", ca, "", `"CN=alice" is signed with SHA-1`, sha1)),
		unlikeJava(through("an intermediate signed with SHA-1", "", `"CN=middle" is signed with SHA-1`, authority, sha1)),
		unlikeJava(visits("a chain deeper than its anchor allows", issue("alice", issue("middle", shallow, authority)), shallow, "", "path length")),
	}
}

func nameCases() []Case {
	ca := issue("ca", nil, authority)
	named := func(name, host, fault string, changes ...change) Case {
		return serves(name, issue("broker", ca, changes...), ca, host, fault)
	}
	spelt := func(name, sees string, parts ...pkix.RelativeDistinguishedNameSET) Case {
		return visits(name, issue("", ca, subject(parts...)), ca, "CN=broker|"+sees, "")
	}
	inDomain := func(c *x509.Certificate) { c.PermittedDNSDomains = []string{"a.test"} }
	limitedRoot, limited := issue("ca", nil, authority, inDomain), issue("middle", ca, authority, inDomain)
	cn := func(name string) pkix.RelativeDistinguishedNameSET { return attribute(3, asn1.TagUTF8String, name) }
	sales := attribute(10, asn1.TagUTF8String, "Sales")
	onlySales := func(critical bool) *party {
		type subtree struct{ Base asn1.RawValue }
		return issue("middle", ca, authority, extension(critical, must(asn1.Marshal(struct {
			Permitted []subtree `asn1:"tag:0"`
		}{[]subtree{{asn1.RawValue{Class: asn1.ClassContextSpecific, Tag: 4, IsCompound: true, Bytes: must(asn1.Marshal(pkix.RDNSequence{sales}))}}}})), 2, 5, 29, 30))
	}
	twoNames := named("the last of two common names", "last", "", subject(cn("first"), cn("last")))
	twoNames.Sees = "CN=last,CN=first|CN=alice"
	return []Case{
		named("a common name in capitals", "BROKER", ""),
		named("a common name beside a DNS name", "broker", "not broker", hosts("other")),
		named("a common name beside an address", "broker", "", func(c *x509.Certificate) { c.IPAddresses = []net.IP{net.IPv6loopback} }),
		named("an address in full", "0:0:0:0:0:0:0:1", "", func(c *x509.Certificate) { c.IPAddresses = []net.IP{net.IPv6loopback} }),
		serves("an address as the common name", issue("127.0.0.1", ca), ca, "127.0.0.1", "use SANs"),
		serves("a wildcard as the common name", issue("*.a.test", ca), ca, "k.a.test", ""),
		named("a wildcard in a label", "kafka-1.a.test", "", hosts("kafka-*.a.test")),
		named("a wildcard in another label", "zk-1.a.test", "not zk-1", hosts("kafka-*.a.test")),
		named("a wildcard for two labels", "k.b.a.test", "not k.b", hosts("*.a.test")),
		named("a wildcard alone", "broker", "not broker", hosts("*")),
		twoNames,
		named("the first of two common names", "first", "not first", subject(cn("first"), cn("last"))),
		serves("a common name within an intermediate's limits", issue("k.a.test", limited), ca, "k.a.test", ""),
		serves("a common name beyond an intermediate's limits", issue("k.b.test", limited), ca, "k.b.test", "not permitted"),
		visits("a user under an anchor with limits on hosts", issue("alice", limitedRoot), limitedRoot, alice, ""),
		unlikeJava(serves("a host beyond an anchor's limits", issue("broker", limitedRoot, hosts("k.b.test")), limitedRoot, "k.b.test", "not permitted")),
		visits("a subject within the limits", issue("", onlySales(true), subject(sales, cn("alice"))), ca, alice+",O=Sales", ""),
		visits("a subject beyond the limits", issue("alice", onlySales(false)), ca, "", "name constraints"),
		spelt("a subject in UTF-8", "CN=Jörg\\, jr.", cn("Jörg, jr.")),
		spelt("a subject of digits", "CN=#120137", attribute(3, asn1.TagNumericString, "7")),
		spelt("a subject with two values in one part", "CN=alice+O=Sales", append(cn("alice"), sales...)),
	}
}
