// Package login is what the SASL mechanisms have in common. Each has a Server,
// which listeners offer, and a client, which is a franz-go sasl.Mechanism.
package login

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/broker/auth/jaas"
	"github.com/zurau-mq/zurau/broker/config"
)

// Setup is what a mechanism's server or client is made from. Making one may read
// files, but asks no other server, since zurau check makes them too.
type Setup struct {
	// Settings are a listener's for this mechanism, or a tool's client properties.
	Settings *config.Security
	JAAS     []jaas.Entry
	Log      *logrus.Entry
}

// Server is one mechanism of one listener. It is safe for concurrent use.
type Server interface {
	Start() Exchange
	// MaxMessage is the size of the largest request that a login may need.
	MaxMessage() int
}

// SmallMessage holds any message of a login by password. A request of this size
// takes none of the memory that a broker sets aside for large ones.
const SmallMessage = 16 << 10

// Runner is a Server, or a broker's client, with work to do in the background, until ctx ends.
type Runner interface {
	Run(ctx context.Context)
}

// Exchange is the server's side of one login. It belongs to its connection.
type Exchange interface {
	// Step answers one of the client's messages, which it may not keep. The exchange
	// is over once it returns an identity or an error. The error is for the broker's
	// log: the client hears only that its credentials are invalid, unless it is a Refusal.
	Step(ctx context.Context, message []byte) (reply []byte, who *Identity, err error)
}

// Identity is what a client has proved.
type Identity struct {
	Principal string
	// Expires is when the connection must log in again, even without connections.max.reauth.ms.
	// It is zero for a credential that sets no such time.
	Expires time.Time
	// ByToken says that the credential was a delegation token.
	ByToken bool
}

// User is the principal of a user's name.
func User(name string) string { return "User:" + name }

// UnescapeName undoes the escapes of a name in SCRAM's and OAUTHBEARER's messages.
func UnescapeName(name string) string {
	return strings.ReplaceAll(strings.ReplaceAll(name, "=2C", ","), "=3D", "=")
}

// Time formats a moment for a cause.
func Time(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// Causes that several mechanisms share.
var (
	ErrCredentials = errors.New("unknown user or wrong password")
	ErrMessage     = errors.New("malformed SASL message")
)

// Refusal is a failed login, of which the client is told something else than the log.
type Refusal struct {
	Told  string
	Cause error
	// Challenge sends Told as one more challenge. The login fails at the client's answer.
	Challenge bool
	// HangUp closes the connection without a reply, after which clients try again.
	HangUp bool
}

// Refuse returns a Refusal.
func Refuse(told string, cause error) error { return &Refusal{Told: told, Cause: cause} }

func (r *Refusal) Error() string { return r.Cause.Error() }
func (r *Refusal) Unwrap() error { return r.Cause }

// InCase applies the L or U that may end a rule which maps names to users.
func InCase(name, letterCase string) string {
	switch letterCase {
	case "L":
		return strings.ToLower(name)
	case "U":
		return strings.ToUpper(name)
	}
	return name
}
