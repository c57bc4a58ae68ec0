// Package scram is the server's side of SCRAM, and the credentials that it checks.
package scram

import (
	"cmp"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/broker/auth/login"
	"github.com/zurau-mq/zurau/net/wire"
	"github.com/zurau-mq/zurau/zkmeta"
)

// The SCRAM mechanisms. Each is also the key of its credential among a user's settings.
const (
	SHA256 = "SCRAM-SHA-256"
	SHA512 = "SCRAM-SHA-512"
)

// Module is the JAAS login module of both mechanisms.
const Module = "org.apache.kafka.common.security.scram.ScramLoginModule"

// The bounds of a credential's iterations.
const (
	MinIterations = 4096
	maxIterations = 16384
)

func hashOf(mechanism string) func() hash.Hash {
	if mechanism == SHA256 {
		return sha256.New
	}
	return sha512.New
}

func sign(mechanism string, key []byte, text string) []byte {
	mac := hmac.New(hashOf(mechanism), key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

func digest(mechanism string, data []byte) []byte {
	h := hashOf(mechanism)()
	h.Write(data)
	return h.Sum(nil)
}

// Credential is what a server keeps of a SCRAM password.
type Credential struct {
	Iterations                 int
	salt, storedKey, serverKey []byte
}

// NewCredential derives a credential from a password, with a fresh salt.
func NewCredential(mechanism, password string, iterations int) (Credential, error) {
	if err := checkIterations(iterations); err != nil {
		return Credential{}, err
	}
	salt, h := saltFrom(digest(mechanism, []byte(rand.Text()))), hashOf(mechanism)
	salted, err := pbkdf2.Key(h, password, salt, iterations, h().Size())
	if err != nil {
		return Credential{}, err
	}
	return SaltedCredential(mechanism, salt, salted, iterations)
}

// SaltedCredential derives a credential from a password that its owner has salted.
func SaltedCredential(mechanism string, salt, saltedPassword []byte, iterations int) (Credential, error) {
	if err := checkIterations(iterations); err != nil {
		return Credential{}, err
	}
	if len(salt) == 0 || len(saltedPassword) == 0 {
		return Credential{}, wire.Errorf(kerr.UnacceptableCredential, "The salt and the salted password must not be empty")
	}
	return Credential{
		Iterations: iterations, salt: slices.Clone(salt),
		storedKey: digest(mechanism, sign(mechanism, saltedPassword, "Client Key")), serverKey: sign(mechanism, saltedPassword, "Server Key"),
	}, nil
}

func checkIterations(n int) error {
	switch {
	case n < MinIterations:
		return wire.Errorf(kerr.UnacceptableCredential, "Too few iterations")
	case n > maxIterations:
		return wire.Errorf(kerr.UnacceptableCredential, "Too many iterations")
	}
	return nil
}

// saltFrom gives a salt the form of Kafka's: 130 bits in base 36.
func saltFrom(random []byte) []byte {
	n := new(big.Int).SetBytes(random)
	return n.Rsh(n, uint(8*len(random)-130)).Append(nil, 36)
}

// Stored is the credential as it stands in ZooKeeper.
func (c Credential) Stored() string {
	text := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("salt=%s,stored_key=%s,server_key=%s,iterations=%d", text(c.salt), text(c.storedKey), text(c.serverKey), c.Iterations)
}

// ParseCredential undoes Stored.
func ParseCredential(stored string) (Credential, error) {
	var c Credential
	for pair := range strings.SplitSeq(stored, ",") {
		key, value, _ := strings.Cut(strings.TrimSpace(pair), "=")
		if field := map[string]*[]byte{"salt": &c.salt, "stored_key": &c.storedKey, "server_key": &c.serverKey}[key]; field != nil {
			*field, _ = base64.StdEncoding.DecodeString(value) // a damaged key matches no password
		} else if key == "iterations" {
			c.Iterations, _ = strconv.Atoi(value)
		}
	}
	if min(len(c.salt), len(c.storedKey), len(c.serverKey), c.Iterations) <= 0 {
		return Credential{}, errors.New("a SCRAM credential needs salt, stored_key, server_key and iterations")
	}
	return c, nil
}

// Users holds the SCRAM credentials.
type Users struct {
	// Tokens, if set, gives a delegation token's credential, and whom it stands for.
	Tokens func(id, mechanism string) (Credential, *login.Identity, error)

	secret []byte

	mu          sync.Mutex
	credentials map[account]Credential
	// usual has the iterations of each mechanism's latest credential. An unknown user is shown those.
	usual map[string]int
}

type account struct{ user, mechanism string }

// NewUsers returns no users. secret must be random, and the same on every broker.
func NewUsers(secret string) *Users {
	return &Users{secret: []byte(secret), credentials: map[account]Credential{}, usual: map[string]int{}}
}

// Set takes on the settings at /config/users/PATH. A credential that cannot be
// read is dropped, and named in the error.
func (u *Users) Set(path string, values map[string]string) (faults error) {
	if path == zkmeta.DefaultEntity || strings.Contains(path, "/") {
		return nil // quotas only
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, mechanism := range []string{SHA256, SHA512} {
		who := account{zkmeta.Desanitize(path), mechanism}
		delete(u.credentials, who)
		if stored, ok := values[mechanism]; !ok {
			continue
		} else if c, err := ParseCredential(stored); err != nil {
			faults = errors.Join(faults, fmt.Errorf("%s: %w", mechanism, err))
		} else {
			u.credentials[who], u.usual[mechanism] = c, c.Iterations
		}
	}
	return faults
}

// credential gives an unknown user one that no password matches. Its salt is
// the same at every try and on every broker, as a real one would be.
func (u *Users) credential(user, mechanism string) Credential {
	salt := saltFrom(sign(mechanism, u.secret, user))
	u.mu.Lock()
	defer u.mu.Unlock()
	if c, known := u.credentials[account{user, mechanism}]; known {
		return c
	}
	return Credential{Iterations: cmp.Or(u.usual[mechanism], MinIterations), salt: salt}
}
