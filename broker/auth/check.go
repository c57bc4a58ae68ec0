package auth

import (
	"errors"

	"github.com/zurau-mq/zurau/broker/config"
)

// Check says why a broker could not start on these key stores, JAAS entries,
// mapping rules and super users. It reads files, and asks no server.
func Check(b *config.Broker) error {
	_, err := superUsers(b)
	faults := []error{CheckKeys(b), err}
	for _, l := range b.Listeners {
		if err = nil; l.SASL() {
			_, err = NewSASL(b, l.Name, nil)
		} else if l.TLS() {
			_, err = ParseMapping(b.ListenerSecurity(l.Name).SSLPrincipalMappingRules)
		}
		if err == nil && l.SASL() && (l.Name == b.InterBrokerListenerName || l.Name == b.ControlPlaneListenerName) {
			_, err = BrokerLogin(b, l.Name)
		}
		faults = append(faults, err)
	}
	return errors.Join(faults...)
}
