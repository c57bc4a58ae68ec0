package auth

import (
	"errors"
	"fmt"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/sasl"
	saslplain "github.com/twmb/franz-go/pkg/sasl/plain"
	saslscram "github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/zurau-mq/zurau/broker/auth/jaas"
	"github.com/zurau-mq/zurau/broker/auth/kerberos"
	"github.com/zurau-mq/zurau/broker/auth/login"
	"github.com/zurau-mq/zurau/broker/auth/scram"
	"github.com/zurau-mq/zurau/broker/config"
)

// BrokerLogin is how this broker logs in to the others, on one of its listeners. log may be nil.
func BrokerLogin(b *config.Broker, listener string, log *logrus.Entry) (sasl.Mechanism, error) {
	name := b.SASLMechanismInterBrokerProtocol
	if b.SASLUsername != "" && b.SASLPassword != "" {
		return Login(name, b.SASLUsername, b.SASLPassword)
	}
	setup, err := listenerSetup(b, listener, name, log)
	if err != nil {
		return nil, err
	}
	client, err := newClient(name, setup)
	if err != nil {
		return nil, fmt.Errorf("brokers log in to each other on listener %s, but %w", listener, err)
	}
	// A broker that becomes the controller logs in to itself, and the KDC may be down by then.
	for _, own := range b.AdvertisedListeners {
		if tickets, ok := client.(kerberos.BrokerLogin); ok && own.Name == listener {
			tickets.Expect(own.Host)
		}
	}
	return client, nil
}

// ClientLogin is a Java client's login: from its sasl.jaas.config, or else from
// the KafkaClient section of a JAAS file.
func ClientLogin(mechanism string, settings *config.Security, jaasFile string) (sasl.Mechanism, error) {
	entries, err := jaas.ForClient(settings.SASLJAASConfig, jaasFile)
	if err != nil {
		return nil, err
	}
	return newClient(mechanism, login.Setup{Settings: settings, JAAS: entries, Log: orSilent(nil)})
}

func newClient(name string, setup login.Setup) (sasl.Mechanism, error) {
	m, err := findMechanism(name, nil)
	if err != nil {
		return nil, err
	}
	return m.client(setup)
}

// passwordClient logs in with the username and password of a JAAS entry, if possible one of module.
func passwordClient(mechanism, module string) func(login.Setup) (sasl.Mechanism, error) {
	return func(setup login.Setup) (sasl.Mechanism, error) {
		e, ok := jaas.Password(setup.JAAS, module)
		if !ok {
			return nil, errors.New("no JAAS entry has a username and a password: set sasl.jaas.config, or sasl.username and sasl.password")
		}
		return passwordLogin(mechanism, e.Options["username"], e.Options["password"], e.Is("tokenauth"))
	}
}

// Login is the client's side of a mechanism that takes a password.
func Login(mechanism, user string, password config.Secret) (sasl.Mechanism, error) {
	return passwordLogin(mechanism, user, string(password), false)
}

func passwordLogin(mechanism, user, password string, isToken bool) (sasl.Mechanism, error) {
	switch mechanism {
	case plain:
		return saslplain.Auth{User: user, Pass: password}.AsMechanism(), nil
	case scram.SHA256:
		return saslscram.Auth{User: user, Pass: password, IsToken: isToken}.AsSha256Mechanism(), nil
	case scram.SHA512:
		return saslscram.Auth{User: user, Pass: password, IsToken: isToken}.AsSha512Mechanism(), nil
	}
	return nil, fmt.Errorf("sasl.username and sasl.password are for PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512, not %q", mechanism)
}
