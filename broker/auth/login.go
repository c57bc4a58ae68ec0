package auth

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/sasl"
	saslplain "github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/zurau-mq/zurau/broker/config"
)

// BrokerLogin is how this broker logs in to the others, on one of its listeners.
func BrokerLogin(b *config.Broker, listener string) (sasl.Mechanism, error) {
	mechanism := b.SASLMechanismInterBrokerProtocol
	if b.SASLUsername != "" && b.SASLPassword != "" {
		return Login(mechanism, b.SASLUsername, b.SASLPassword)
	}
	entries, err := brokerJAAS(b, listener, mechanism)
	if err != nil {
		return nil, err
	}
	user, password, err := jaasLogin(entries, mechanism)
	if err != nil {
		return nil, fmt.Errorf("brokers log in to each other on listener %s, but %w: set sasl.username and sasl.password", listener, err)
	}
	return Login(mechanism, user, password)
}

// JAASLogin is a Java client's login: from its sasl.jaas.config, or else from
// the KafkaClient section of a JAAS file.
func JAASLogin(mechanism string, jaasConfig config.Secret, file string) (sasl.Mechanism, error) {
	var entries []jaasEntry
	var err error
	if jaasConfig != "" {
		entries, err = parseJAASConfig(jaasConfig)
	} else {
		var sections map[string][]jaasEntry
		sections, err = readJAASFile(file)
		entries = sections["KafkaClient"]
	}
	if err != nil {
		return nil, err
	}
	user, password, err := jaasLogin(entries, mechanism)
	if err != nil {
		return nil, fmt.Errorf("%w: set sasl.jaas.config, or sasl.username and sasl.password", err)
	}
	return Login(mechanism, user, password)
}

// Login is the client's side of a mechanism.
func Login(mechanism, user string, password config.Secret) (sasl.Mechanism, error) {
	switch mechanism {
	case plain:
		return saslplain.Auth{User: user, Pass: string(password)}.AsMechanism(), nil
	case SCRAMSHA256:
		return scram.Auth{User: user, Pass: string(password)}.AsSha256Mechanism(), nil
	case SCRAMSHA512:
		return scram.Auth{User: user, Pass: string(password)}.AsSha512Mechanism(), nil
	}
	return nil, fmt.Errorf("the SASL mechanism must be PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512, not %q", mechanism)
}
