package auth

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/zurau-mq/zurau/broker/auth/kerberos"
	"github.com/zurau-mq/zurau/broker/auth/login"
	"github.com/zurau-mq/zurau/broker/auth/oauth"
	"github.com/zurau-mq/zurau/broker/auth/scram"
)

// mechanism makes the two sides of one way to log in.
type mechanism struct {
	server func(login.Setup) (login.Server, error)
	client func(login.Setup) (sasl.Mechanism, error)
}

// Shared is what a broker's listeners have in common. The zero value suits a check of the settings.
type Shared struct {
	// Users is where SCRAM looks its users up.
	Users   *scram.Users
	replays kerberos.Replays
}

// findMechanism has the table of mechanisms. Only their servers use shared.
func findMechanism(name string, shared *Shared) (mechanism, error) {
	scramServer := func(login.Setup) (login.Server, error) { return scram.NewServer(name, shared.Users), nil }
	kerberosServer := func(setup login.Setup) (login.Server, error) { return kerberos.NewServer(setup, &shared.replays) }
	all := map[string]mechanism{
		kerberos.Mechanism: {kerberosServer, kerberos.NewClient},
		plain:              {newPlainServer, passwordClient(name, plainModule)},
		oauth.Mechanism:    {oauth.NewServer, oauth.NewClient},
		scram.SHA256:       {scramServer, passwordClient(name, scram.Module)},
		scram.SHA512:       {scramServer, passwordClient(name, scram.Module)},
	}
	m, known := all[name]
	if !known {
		return m, fmt.Errorf("the SASL mechanism must be one of %s, not %q", strings.Join(slices.Sorted(maps.Keys(all)), ", "), name)
	}
	return m, nil
}
