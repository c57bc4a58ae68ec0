package auth

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/zurau-mq/zurau/broker/auth/login"
)

const (
	plain       = "PLAIN"
	plainModule = "org.apache.kafka.common.security.plain.PlainLoginModule"
)

// plainServer has the digest of each user's password. A login has one step, so it is its own Exchange.
type plainServer map[string][sha256.Size]byte

func newPlainServer(setup login.Setup) (login.Server, error) {
	s := plainServer{}
	for _, e := range slices.Backward(setup.JAAS) { // the first entry wins, as in Kafka
		for key, password := range e.Options {
			if user, ok := strings.CutPrefix(key, "user_"); ok && e.Module == plainModule {
				s[user] = sha256.Sum256([]byte(password))
			}
		}
	}
	for user, password := range setup.Settings.SASLPlainUsers {
		s[user] = sha256.Sum256([]byte(password))
	}
	if len(s) == 0 {
		return nil, errors.New("it has no users: set sasl.plain.users.NAME, or user_NAME in a PlainLoginModule entry")
	}
	return s, nil
}

func (s plainServer) Start() login.Exchange { return s }

func (plainServer) MaxMessage() int { return login.SmallMessage }

func (s plainServer) Step(_ context.Context, message []byte) ([]byte, *login.Identity, error) {
	const told = "Authentication failed: Invalid username or password"
	fields := strings.Split(string(message), "\x00")
	if len(fields) != 3 || fields[1] == "" || fields[2] == "" || fields[0] != "" && fields[0] != fields[1] {
		return nil, nil, login.Refuse(told, login.ErrMessage)
	}
	user := fields[1]
	given, stored := sha256.Sum256([]byte(fields[2])), s[user]
	if subtle.ConstantTimeCompare(given[:], stored[:]) != 1 {
		return nil, nil, login.Refuse(told, fmt.Errorf("user %.64q: %w", user, login.ErrCredentials))
	}
	return nil, &login.Identity{Principal: login.User(user)}, nil
}
