// Package auth says who a client is and what it may do: principals, SASL logins
// and ACLs, from Kafka's settings and znodes.
//
// Everything here is safe for concurrent use. No error or log line holds a secret.
package auth

import (
	"errors"

	"github.com/zurau-mq/zurau/broker/auth/certs"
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
			_, err = NewSASL(b, l.Name, nil, nil)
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
