package auth

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/zurau-mq/zurau/broker/auth/login"
	"github.com/zurau-mq/zurau/broker/auth/oauth"
	"github.com/zurau-mq/zurau/broker/auth/scram"
)

// mechanism makes the two sides of one way to log in.
type mechanism struct {
	server func(login.Setup) (login.Server, error)
	client func(login.Setup) (sasl.Mechanism, error)
}

// findMechanism has the table of mechanisms. Only SCRAM's servers need users.
func findMechanism(name string, users *scram.Users) (mechanism, error) {
	scramServer := func(login.Setup) (login.Server, error) { return scram.NewServer(name, users), nil }
	all := map[string]mechanism{
		plain:           {newPlainServer, passwordClient(name, plainModule)},
		oauth.Mechanism: {oauth.NewServer, oauth.NewClient},
		scram.SHA256:    {scramServer, passwordClient(name, scram.Module)},
		scram.SHA512:    {scramServer, passwordClient(name, scram.Module)},
	}
	m, known := all[name]
	if !known {
		return m, fmt.Errorf("the SASL mechanism must be one of %s, not %q", strings.Join(slices.Sorted(maps.Keys(all)), ", "), name)
	}
	return m, nil
}
