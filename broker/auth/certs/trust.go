package certs

import (
	"cmp"
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/zurau-mq/zurau/broker/auth/certs/keystore"
)

// maxIssuerBytes is the room that a handshake has for the names of the trusted authorities.
const maxIssuerBytes = 60_000

// trust is a trust store. Go's verifier does the work, on copies of the certificates
// that are changed so that it comes to Java's verdict. A nil trust is the system's, on Go's terms.
type trust struct {
	certificates []*x509.Certificate
	unreadable   []error
	anchors      *x509.CertPool
	// issuers is shown to clients, which choose their certificate by it. It is nil if it would not fit.
	issuers *x509.CertPool
}

func loadTrust(store keystore.Store) (*trust, error) {
	trusted, err := store.Trusted()
	t := &trust{anchors: x509.NewCertPool(), issuers: x509.NewCertPool()}
	size := 0
	for _, entry := range trusted {
		c, err := x509.ParseCertificate(entry.DER)
		if err != nil {
			t.unreadable = append(t.unreadable, fmt.Errorf("%s: certificate %s cannot be read: %w", store.Name, entry.Alias, err))
			continue
		}
		t.certificates = append(t.certificates, c)
		t.issuers.AddCert(c)
		t.anchors.AddCert(asAnchor(c))
		size += 2 + len(c.RawSubject)
	}
	if size > maxIssuerBytes {
		t.issuers = nil
	}
	return t, err
}

// asLink makes a certificate's names comparable whatever their encoding and letter case,
// and drops its purposes: Java asks only the peer's own for those.
func asLink(c *x509.Certificate) *x509.Certificate {
	link := *c
	link.RawSubject, link.RawIssuer = []byte(comparableName(c.RawSubject)), []byte(comparableName(c.RawIssuer))
	link.ExtKeyUsage, link.UnknownExtKeyUsage = nil, nil
	if limits, err := subjectLimitsOf(c); err == nil && !limits.others {
		link.UnhandledCriticalExtensions = slices.DeleteFunc(slices.Clone(c.UnhandledCriticalExtensions), oidNameConstraints.Equal)
	}
	return &link
}

// asAnchor makes a trusted certificate valid for ever: to Java it is a name and a key.
// The limits that it sets on names and depth stay, though Java passes over them.
func asAnchor(c *x509.Certificate) *x509.Certificate {
	anchor := asLink(c)
	anchor.NotBefore, anchor.NotAfter = time.Time{}, time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)
	anchor.UnhandledCriticalExtensions = nil
	anchor.RawSubjectPublicKeyInfo = nil // or Go sees a loop in a certificate that was renewed with the same key
	return anchor
}

// A role is what a peer's certificate must be good for.
type role struct {
	name     string
	purposes []x509.ExtKeyUsage
	usage    x509.KeyUsage
	netscape int // its bit in Netscape's certificate type
}

var (
	asClient = role{"client", []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}, x509.KeyUsageDigitalSignature, 0}
	asServer = role{"server", []x509.ExtKeyUsage{
		x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageMicrosoftServerGatedCrypto, x509.ExtKeyUsageNetscapeServerGatedCrypto,
	}, x509.KeyUsageDigitalSignature, 1}

	oidNetscapeType = asn1.ObjectIdentifier{2, 16, 840, 1, 113730, 1, 1}
)

func (r role) check(c *x509.Certificate) error {
	if c.KeyUsage != 0 && c.KeyUsage&r.usage == 0 {
		return fmt.Errorf("its key usage is not that of a TLS %s", r.name)
	}
	serves := func(p x509.ExtKeyUsage) bool { return p == x509.ExtKeyUsageAny || slices.Contains(r.purposes, p) }
	if len(c.ExtKeyUsage)+len(c.UnknownExtKeyUsage) > 0 && !slices.ContainsFunc(c.ExtKeyUsage, serves) {
		return fmt.Errorf("its extended key usage lacks %sAuth", r.name)
	}
	if value := extension(c, oidNetscapeType); value != nil {
		var bits asn1.BitString
		if _, err := asn1.Unmarshal(value, &bits); err != nil || bits.At(r.netscape) == 0 {
			return fmt.Errorf("its Netscape type is not that of a TLS %s", r.name)
		}
	}
	return nil
}

// extension is nil if the certificate has none of that type.
func extension(c *x509.Certificate, oid asn1.ObjectIdentifier) []byte {
	for _, e := range c.Extensions {
		if e.Id.Equal(oid) {
			return e.Value
		}
	}
	return nil
}

// holds reports whether the store has this very certificate.
func (t *trust) holds(c *x509.Certificate) bool {
	return t != nil && slices.ContainsFunc(t.certificates, c.Equal)
}

// verify says why a peer that shows the chain is not trusted.
func (t *trust) verify(chain []*x509.Certificate, as role) error {
	if t.holds(chain[0]) {
		return nil // Java asks nothing more of it, not even its dates
	}
	err := as.check(chain[0])
	if err == nil {
		err = t.verifyPath(chain, as)
	}
	if err == nil {
		return nil
	}
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
		err = fmt.Errorf("%w (the chain ends at %q)", err, chain[len(chain)-1].Issuer)
		if unsafe := t.checkSignatures(chain); unsafe != nil {
			err = unsafe
		}
	}
	return fmt.Errorf("certificate %q: %w", subjectOf(chain[0]), err)
}

func (t *trust) verifyPath(chain []*x509.Certificate, as role) error {
	options := x509.VerifyOptions{Intermediates: x509.NewCertPool(), KeyUsages: as.purposes}
	adapt := func(c *x509.Certificate) *x509.Certificate { return c }
	if t != nil {
		options.Roots, adapt = t.anchors, asLink
	}
	for _, c := range chain[1:] {
		options.Intermediates.AddCert(adapt(c))
	}
	paths, err := adapt(chain[0]).Verify(options)
	for _, path := range paths {
		if err = cmp.Or(checkSubjectLimits(path), checkCommonName(path)); err == nil {
			break
		}
	}
	return err
}

// checkSignatures names a signature in the chain that Java may take, and Go does not.
func (t *trust) checkSignatures(chain []*x509.Certificate) error {
	for i, c := range chain {
		if t.holds(c) || i > 0 && selfIssued(c) {
			break // nobody checks an anchor's signature
		}
		if fault := signatureFault(c); fault != "" {
			return fmt.Errorf("%q is signed with %s: have it signed anew with SHA-256", subjectOf(c), fault)
		}
	}
	return nil
}

func signatureFault(c *x509.Certificate) string {
	switch c.SignatureAlgorithm {
	case x509.SHA1WithRSA, x509.ECDSAWithSHA1, x509.DSAWithSHA1:
		return "SHA-1, which can be forged"
	case x509.MD2WithRSA, x509.MD5WithRSA:
		return "MD5 or MD2, which can be forged"
	case x509.DSAWithSHA256:
		return "a DSA key, where Zurau needs an authority with RSA, EC or Ed25519"
	case x509.UnknownSignatureAlgorithm:
		return "an algorithm that Zurau lacks, such as SHA-224, SHA-3, Ed448, or PSS with a salt longer than its hash"
	default:
		return ""
	}
}

func selfIssued(c *x509.Certificate) bool {
	return comparableName(c.RawSubject) == comparableName(c.RawIssuer)
}
