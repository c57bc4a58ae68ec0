package certs

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"github.com/zurau-mq/zurau/broker/config"
)

// renewal is the conditions that new key and trust stores must meet to replace those of a
// running listener. The zero value sets none.
type renewal struct {
	// sameSubject keeps the broker's principal, and sameNames the hosts that clients reach it by.
	sameSubject, sameNames bool
	// amongBrokers keeps brokers with the old stores and with the new trusting each other.
	amongBrokers bool
}

func renewalOf(b *config.Broker, listener string) renewal {
	if listener == httpListener {
		return renewal{}
	}
	return renewal{!b.SSLAllowDNChanges, !b.SSLAllowSANChanges, BetweenBrokers(b, listener)}
}

// BetweenBrokers reports whether brokers connect to each other on the listener.
func BetweenBrokers(b *config.Broker, listener string) bool {
	return listener == b.InterBrokerListenerName || listener == b.ControlPlaneListenerName
}

// check says why next may not replace old.
func (r renewal) check(old, next *loaded) error {
	if r == (renewal{}) {
		return nil
	}
	for _, before := range old.identities {
		var err error
		if !slices.ContainsFunc(next.identities, func(after *identity) bool {
			err = r.checkNames(before.Leaf, after.Leaf)
			return err == nil
		}) {
			return err
		}
	}
	if r.amongBrokers && old.trustsItself {
		return checkMutualTrust(old, next)
	}
	return nil
}

func (r renewal) checkNames(before, after *x509.Certificate) error {
	if was, is := subjectOf(before), subjectOf(after); r.sameSubject && !strings.EqualFold(was, is) {
		return fmt.Errorf("the new certificate's subject is %q, not %q: restart the broker, or start it with ssl.allow.dn.changes=true", is, was)
	}
	kept := alternativeNames(after)
	for _, name := range alternativeNames(before) {
		if r.sameNames && !slices.Contains(kept, name) {
			return fmt.Errorf("the new certificate lacks the name %q: restart the broker, or start it with ssl.allow.san.changes=true", name)
		}
	}
	return nil
}

func checkMutualTrust(old, next *loaded) error {
	if err := next.trusts(next); err != nil {
		return fmt.Errorf("brokers would not trust the new certificate: %w", err)
	}
	if err := old.trusts(next); err != nil {
		return fmt.Errorf("brokers with the old trust store would not trust the new certificate; add its authority to every broker's first: %w", err)
	}
	// A certificate that has expired meanwhile must not hold up its own renewal.
	if err := next.trusts(old); err != nil && old.trusts(old) == nil {
		return fmt.Errorf("the new trust store does not trust the old certificate; renew every broker's first: %w", err)
	}
	return nil
}

// trusts says why a broker with l's stores would refuse one with peer's.
func (l *loaded) trusts(peer *loaded) error {
	accepts := func(as role) (err error) {
		for _, id := range peer.identities {
			if err = l.trust.verify(id.chain, as); err == nil {
				break
			}
		}
		return err
	}
	if err := accepts(asServer); err != nil || !l.wantsCertificates() {
		return err
	}
	return accepts(asClient)
}

func alternativeNames(c *x509.Certificate) []string {
	names := slices.Clone(c.EmailAddresses)
	for _, name := range c.DNSNames {
		names = append(names, strings.ToLower(name))
	}
	for _, ip := range c.IPAddresses {
		names = append(names, ip.String())
	}
	for _, uri := range c.URIs {
		names = append(names, uri.String())
	}
	return names
}
