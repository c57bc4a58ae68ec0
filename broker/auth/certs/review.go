package certs

import (
	"crypto/rsa"
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/zurau-mq/zurau/broker/config"
)

// Review says where TLS would not go as it does in Kafka, and what in it is unsafe. It makes a
// handshake in memory with each listener's stores. Stores that cannot be loaded are left to CheckKeys.
func Review(b *config.Broker) []config.Finding {
	var found []config.Finding
	for _, name := range securedListeners(b) {
		if k, err := ListenerKeys(config.NewLive(b), name, nil); err == nil {
			r := review{loaded: k.loaded, key: "listener " + name, prefix: "ssl."}
			r.all(k.from)
			r.handshakes(b, name)
			found = append(found, r.found...)
		}
	}
	if k, err := ZooKeeperKeys(b, nil); k != nil && err == nil {
		r := review{loaded: k.loaded, key: "zookeeper.ssl", prefix: "zookeeper.ssl."}
		r.all(k.from)
		found = append(found, r.found...)
	}
	return found
}

// A review gathers the findings on one pair of stores.
type review struct {
	*loaded
	key, prefix string
	found       []config.Finding
}

func (r *review) add(class config.Class, remedy, format string, args ...any) {
	r.found = append(r.found, config.Finding{Key: r.key, Class: class, Reason: fmt.Sprintf(format, args...) + ".", Remedy: remedy})
}

func (r *review) all(s *config.Security) {
	r.versions(s.SSLEnabledProtocols)
	r.suites(s.SSLCipherSuites)
	r.ownCertificates()
	if r.trust != nil {
		r.trustedCertificates()
	} else if r.wantsCertificates() {
		r.add(config.Advice, "Set ssl.truststore.location.", "It has no trust store, so it admits a client of any authority that this machine trusts")
	}
}

func (r *review) versions(named []string) {
	if slices.Contains(named, "TLSv1") || slices.Contains(named, "TLSv1.1") {
		r.add(config.Advice, "Check that no peer needs them, and remove them from "+r.prefix+"enabled.protocols.",
			"TLSv1 and TLSv1.1 are unsafe, and stay off, as they do in Java since 2021")
	}
}

func (r *review) suites(named []string) {
	if len(named) == 0 {
		return
	}
	lacking := slices.DeleteFunc(slices.Clone(named), func(name string) bool { return name == "TLS_EMPTY_RENEGOTIATION_INFO_SCSV" })
	var forced, weak []string
	for _, suite := range usableSuites() {
		lacking = slices.DeleteFunc(lacking, func(name string) bool { return name == suite.Name })
		switch isNamed := slices.Contains(named, suite.Name); {
		case !isNamed && suite.SupportedVersions[0] == tls.VersionTLS13 && r.base.MaxVersion == tls.VersionTLS13:
			forced = append(forced, suite.Name)
		case isNamed && suite.Insecure && r.base.MinVersion == tls.VersionTLS12:
			weak = append(weak, suite.Name)
		}
	}
	key := r.prefix + "cipher.suites"
	if len(forced) > 0 {
		r.add(config.Differs, "Add them to "+key+", or use only TLSv1.2 and its suites.", "With TLSv1.3, Zurau cannot turn off %s", strings.Join(forced, " and "))
	}
	if len(lacking) > 0 {
		r.add(config.Advice, "Check that every peer has one of the other suites in "+key+".", "Zurau lacks %s", strings.Join(lacking, ", "))
	}
	if len(weak) > 0 {
		r.add(config.Advice, "Prefer TLS_ECDHE suites with GCM in "+key+".", "It offers %s, without forward secrecy or open to timing attacks", strings.Join(weak, ", "))
	}
}

func (r *review) ownCertificates() {
	for _, id := range r.identities {
		if err := r.trust.checkSignatures(id.chain); err != nil {
			r.add(config.Advice, "Zurau's brokers and tools refuse such a certificate, also from a client.", "In the key store, %v", err)
		}
		if public, ok := id.Leaf.PublicKey.(*rsa.PublicKey); ok && public.N.BitLen() < 2048 {
			r.add(config.Advice, "Make one of 2048 bits or more.", "The key of %q has only %d bits", subjectOf(id.Leaf), public.N.BitLen())
		}
		if !inDate(id.Leaf, time.Now()) {
			r.add(config.Advice, "Renew it.", "The certificate %q is valid only from %s to %s",
				subjectOf(id.Leaf), id.Leaf.NotBefore.Format(time.DateOnly), id.Leaf.NotAfter.Format(time.DateOnly))
		}
	}
}

func (r *review) trustedCertificates() {
	for _, err := range r.trust.unreadable {
		r.add(config.Differs, "Remove it if no peer depends on it, or else have it issued anew.", "%v", err)
	}
	var expired, weak, limited []string
	for _, c := range r.trust.certificates {
		if time.Now().After(c.NotAfter) {
			expired = append(expired, subjectOf(c))
		}
		if extension(c, oidNameConstraints) != nil {
			limited = append(limited, subjectOf(c))
		}
		if signatureFault(c) != "" && (c.IsCA || c.Version < 3) {
			weak = append(weak, subjectOf(c))
		}
	}
	if len(expired) > 0 {
		r.add(config.Advice, "Renew or remove what has expired: clients without Java may refuse it.", "As in Java, %s is trusted though it has expired", some(expired))
	}
	if len(limited) > 0 {
		r.add(config.Advice, "Check that its peers' names are within them.", "Zurau keeps to the name constraints of %s, which Java passes over", some(limited))
	}
	if len(weak) > 0 {
		r.add(config.Advice, "Check that its peers' certificates are signed with SHA-256 or better.",
			"The authority %s is signed with SHA-1 or another algorithm that Zurau refuses in a peer's certificate", some(weak))
	}
}

// some names the first of a list, which may be as long as Java's own trust store.
func some(names []string) string {
	if len(names) > 1 {
		return fmt.Sprintf("%q (and %d more)", names[0], len(names)-1)
	}
	return fmt.Sprintf("%q", names[0])
}

// handshakes connects as another broker would, or else as a client that takes any certificate.
func (r *review) handshakes(b *config.Broker, listener string) {
	for version := r.base.MinVersion; version <= r.base.MaxVersion; version++ {
		server, peer := r.server(), r.base.Clone()
		server.ClientAuth, peer.InsecureSkipVerify, peer.MaxVersion = tls.NoClientCert, true, version
		if _, err := handshake(server, peer); err != nil {
			r.add(config.Differs, "The key must be RSA of 1024 bits or more, or EC, and ssl.cipher.suites must have a TLS_ECDHE suite for its kind.",
				"A handshake in %s fails: %v", tls.VersionName(version), err)
			return
		}
	}
	for _, l := range b.AdvertisedListeners {
		if l.Name != listener || !BetweenBrokers(b, listener) {
			continue
		}
		if _, err := handshake(r.server(), client(func() *loaded { return r.loaded }, []string{l.Host})); err != nil {
			r.add(config.Differs, "Its certificate must be trusted by its own trust store, and name the advertised host.",
				"A broker with these stores could not connect to this one at %s: %v", l.Host, err)
		}
	}
}
