// Package auth says who a client is and what it may do: principals, SASL logins
// and ACLs, from Kafka's settings and znodes.
//
// Everything here is safe for concurrent use. No error or log line holds a secret.
package auth

import (
	"context"
	"errors"
	"fmt"

	"github.com/zurau-mq/zurau/broker/auth/certs"
	"github.com/zurau-mq/zurau/broker/auth/kerberos"
	"github.com/zurau-mq/zurau/broker/auth/login"
	"github.com/zurau-mq/zurau/broker/config"
)

// Check says why a broker could not start on these key stores, JAAS entries,
// mapping rules and super users. It reads files, and asks no server.
func Check(b *config.Broker) error {
	_, err := superUsers(b)
	errs := []error{certs.CheckKeys(b), err}
	for _, l := range b.Listeners {
		var err error
		if l.SASL() {
			_, err = NewSASL(b, l.Name, new(Shared), nil)
		} else if l.TLS() {
			_, err = ParseMapping(b.ListenerSecurity(l.Name).SSLPrincipalMappingRules)
		}
		if err == nil && l.SASL() && certs.BetweenBrokers(b, l.Name) {
			_, err = BrokerLogin(b, l.Name, nil)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// TryKerberos logs in to this broker's keytab as another broker would, if brokers use Kerberos between them.
// That asks the KDC, and shows that it knows the broker by its advertised host and has the same key.
func TryKerberos(ctx context.Context, b *config.Broker) error {
	l := b.InterBrokerListener
	if !l.SASL() || b.SASLMechanismInterBrokerProtocol != kerberos.Mechanism {
		return nil
	}
	server, err := NewSASL(b, l.Name, new(Shared), nil)
	if err != nil {
		return err
	}
	client, err := BrokerLogin(b, l.Name, nil)
	if err != nil {
		return err
	}
	exchange := server.Offer(kerberos.Mechanism).Start()
	session, message, err := client.Authenticate(ctx, l.Address())
	for err == nil {
		var who *login.Identity
		if message, who, err = exchange.Step(ctx, message); who != nil {
			return nil
		} else if err == nil {
			_, message, err = session.Challenge(message)
		}
	}
	return fmt.Errorf("brokers could not log in at %s by Kerberos: %w", l, err)
}
