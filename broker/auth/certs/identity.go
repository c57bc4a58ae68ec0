package certs

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"github.com/zurau-mq/zurau/broker/auth/certs/keystore"
	"github.com/zurau-mq/zurau/broker/metadata"
)

// An identity is a key with its chain, from its own certificate up.
type identity struct {
	tls.Certificate
	chain []*x509.Certificate
}

// loadIdentities returns the store's keys in the order in which Java tries them, so that a
// broker keeps its principal: RSA keys last, and else as a HashMap lists their aliases.
func loadIdentities(store keystore.Store) ([]*identity, error) {
	keys, err := store.Keys()
	if err != nil {
		return nil, err
	}
	buckets := uint32(16)
	for len(keys) > int(buckets/4*3) {
		buckets *= 2
	}
	bucket := func(k keystore.Key) uint32 {
		hash := uint32(metadata.JavaHash(k.Alias))
		return (hash ^ hash>>16) % buckets
	}
	slices.SortStableFunc(keys, func(a, b keystore.Key) int { return cmp.Compare(bucket(a), bucket(b)) })
	var others, rsa []*identity
	for _, key := range keys {
		switch id, err := newIdentity(key); {
		case err != nil:
			return nil, fmt.Errorf("%s %w", store.Name, err)
		case id.Leaf.PublicKeyAlgorithm == x509.RSA:
			rsa = append(rsa, id)
		default:
			others = append(others, id)
		}
	}
	return append(others, rsa...), nil
}

// newIdentity finds the key's chain, whatever the certificates' order.
func newIdentity(key keystore.Key) (*identity, error) {
	var rest []*x509.Certificate
	var unreadable error
	for _, der := range key.Certificates {
		if c, err := x509.ParseCertificate(der); err != nil {
			unreadable = fmt.Errorf("holds a certificate that cannot be read, and must be issued anew: %w", err)
		} else {
			rest = append(rest, c)
		}
	}
	i := slices.IndexFunc(rest, func(c *x509.Certificate) bool {
		public, ok := c.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		return ok && public.Equal(key.Private.Public())
	})
	if i < 0 {
		return nil, cmp.Or(unreadable, fmt.Errorf("holds no certificate for its key %q", key.Alias))
	}
	id := &identity{Certificate: tls.Certificate{PrivateKey: key.Private, Leaf: rest[i]}}
	for i >= 0 {
		last, issuer := rest[i], comparableName(rest[i].RawIssuer)
		id.chain, id.Certificate.Certificate = append(id.chain, last), append(id.Certificate.Certificate, last.Raw)
		rest = slices.DeleteFunc(rest, last.Equal)
		i = slices.IndexFunc(rest, func(c *x509.Certificate) bool {
			if len(last.AuthorityKeyId) == 0 || len(c.SubjectKeyId) == 0 {
				return comparableName(c.RawSubject) == issuer && !selfIssued(last)
			}
			return comparableName(c.RawSubject) == issuer && bytes.Equal(c.SubjectKeyId, last.AuthorityKeyId)
		})
	}
	// The missing link may be the unreadable one. Without it, peers could not verify the rest.
	if last := id.chain[len(id.chain)-1]; unreadable != nil && !selfIssued(last) {
		for _, der := range key.Certificates {
			if _, err := x509.ParseCertificate(der); err != nil && bytes.Contains(der, last.RawIssuer) {
				return nil, unreadable
			}
		}
	}
	return id, nil
}

// choose returns the first identity that the peer can take, or nil.
// Java's PKIX key manager first looks for one that is in date and fit for the role.
func (l *loaded) choose(as role, takes func(*identity) bool) *identity {
	now := time.Now()
	i := slices.IndexFunc(l.identities, func(id *identity) bool {
		return l.choosy && inDate(id.Leaf, now) && as.check(id.Leaf) == nil && takes(id)
	})
	if i < 0 {
		if i = slices.IndexFunc(l.identities, takes); i < 0 {
			return nil
		}
	}
	return l.identities[i]
}

func inDate(c *x509.Certificate, now time.Time) bool {
	return !now.Before(c.NotBefore) && !now.After(c.NotAfter)
}

func (l *loaded) serverCertificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if len(l.identities) == 1 {
		return &l.identities[0].Certificate, nil
	}
	nameless := *hello
	nameless.ServerName = ""
	takes := func(id *identity) bool { return nameless.SupportsCertificate(&id.Certificate) == nil }
	named := func(id *identity) bool { return l.choosy && takes(id) && verifyHost(id.Leaf, hello.ServerName) == nil }
	return &cmp.Or(l.choose(asServer, named), l.choose(asServer, takes), l.identities[0]).Certificate, nil
}

// clientCertificate shows none if the server names authorities, and ours is not among them.
func (l *loaded) clientCertificate(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
	accepted := map[string]bool{}
	for _, name := range request.AcceptableCAs {
		accepted[comparableName(name)] = true
	}
	anyIssuer := *request
	anyIssuer.AcceptableCAs = nil
	id := l.choose(asClient, func(id *identity) bool {
		return anyIssuer.SupportsCertificate(&id.Certificate) == nil &&
			(len(accepted) == 0 || slices.ContainsFunc(id.chain, func(c *x509.Certificate) bool { return accepted[comparableName(c.RawIssuer)] }))
	})
	return &cmp.Or(id, new(identity)).Certificate, nil
}
