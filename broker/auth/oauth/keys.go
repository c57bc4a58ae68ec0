package oauth

import (
	"context"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/zurau-mq/zurau/broker/auth/login"
	"github.com/zurau-mq/zurau/broker/common/wait"
)

const (
	// keyWait is how long a login waits for the keys to be read again.
	keyWait    = 5 * time.Second
	minRSABits = 2048
)

// keySource keeps the issuer's public keys. While they cannot be read, the last ones hold.
type keySource struct {
	login.Setup
	endpoint endpoint
	latest   atomic.Pointer[keySet]
	wanted   wait.Signal
}

// keySet is the outcome of one attempt to read the keys. It never changes.
type keySet struct {
	keys     []jose.JSONWebKey
	began    time.Time
	err      error
	replaced chan struct{}
}

// newKeySource reads a file now, so that a broken one stops the start. An address is left to Run.
func newKeySource(setup login.Setup) (*keySource, error) {
	const setting = "sasl.oauthbearer.jwks.endpoint.url"
	if setup.Settings.OAuthKeysURL == "" {
		return nil, errors.New("it has no " + setting + ": Zurau refuses unsigned tokens, whatever the settings")
	}
	endpoint, err := newEndpoint(setting, setup.Settings.OAuthKeysURL, setup)
	if err != nil {
		return nil, err
	}
	s := &keySource{Setup: setup, endpoint: endpoint, wanted: wait.NewSignal()}
	s.latest.Store(&keySet{err: errors.New("the issuer has not answered yet"), replaced: make(chan struct{})})
	if endpoint.isFile() {
		if err := s.load(context.Background()); err != nil {
			return nil, fmt.Errorf("%s cannot be used: %w", setting, err)
		}
	}
	return s, nil
}

// Run reads the keys now, at intervals, and when a login wants a key that is not known.
func (s *keySource) Run(ctx context.Context) {
	for failures := 0; ; {
		pause := s.Settings.OAuthKeysRefresh
		switch err := s.load(ctx); {
		case ctx.Err() != nil:
			return
		case err != nil:
			if failures++; failures == 1 {
				s.Log.WithError(err).Warn("cannot read the OAuth issuer's keys; the known ones hold")
			}
			pause = backoff(s.Settings.OAuthKeysBackoff, s.Settings.OAuthKeysBackoffMax, failures)
		case failures > 0:
			failures = 0
			s.Log.Info("read the OAuth issuer's keys again")
		}
		_ = wait.Sleep(ctx, leastPause)
		wait.For(ctx, s.wanted, pause-leastPause)
	}
}

func (s *keySource) load(ctx context.Context) error {
	last := s.latest.Load()
	next := &keySet{keys: last.keys, began: time.Now(), replaced: make(chan struct{})}
	var text []byte
	if text, next.err = s.endpoint.get(ctx); next.err == nil {
		var keys []jose.JSONWebKey
		if keys, next.err = parseKeys(text); keys != nil {
			next.keys = keys
		}
	}
	s.latest.Store(next)
	close(last.replaced)
	return next.err
}

// publicKey is the members of a JWK that checking a signature needs. The library
// refuses a key for flaws in the others, such as the thumbprints that some issuers give.
type publicKey struct {
	Kty string   `json:"kty"`
	Kid string   `json:"kid,omitempty"`
	Use string   `json:"use,omitempty"`
	Ops []string `json:"key_ops,omitempty"`
	Alg string   `json:"alg,omitempty"`
	Crv string   `json:"crv,omitempty"`
	N   string   `json:"n,omitempty"`
	E   string   `json:"e,omitempty"`
	X   string   `json:"x,omitempty"`
	Y   string   `json:"y,omitempty"`
}

// parseKeys passes over keys that are not public ones for signatures. The list is nil only if the
// text is no key set. One that is empty comes with an error too, but the issuer has withdrawn its keys.
func parseKeys(text []byte) ([]jose.JSONWebKey, error) {
	var set struct{ Keys []publicKey }
	if json.Unmarshal(text, &set) != nil || set.Keys == nil {
		return nil, errors.New(`it is not a JWKS, which is JSON with a list of "keys"`)
	}
	keys := []jose.JSONWebKey{}
	for _, members := range set.Keys {
		var key jose.JSONWebKey
		text, _ := json.Marshal(members) // strings cannot fail
		signs := (members.Use == "" || members.Use == "sig") && (members.Ops == nil || slices.Contains(members.Ops, "verify"))
		if !signs || key.UnmarshalJSON(text) != nil || !key.IsPublic() {
			continue
		}
		if rsaKey, ok := key.Key.(*rsa.PublicKey); !ok || rsaKey.N.BitLen() >= minRSABits {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return keys, fmt.Errorf("it has no key for signatures that is EC, Ed25519, or RSA of %d bits or more", minRSABits)
	}
	return keys, nil
}

// verify returns what the token's signature covers. If no known key has made it, the issuer
// may have a new one, so verify waits for keys that were read after the token came.
func (s *keySource) verify(ctx context.Context, token string) ([]byte, error) {
	for came := time.Now(); ; {
		// A parsed token can take many times its size, so it is not kept during the wait.
		signed, err := parseToken(token)
		if err != nil {
			return nil, err
		}
		set := s.latest.Load()
		payload, err := set.verify(signed)
		if err == nil {
			return payload, nil
		}
		if set.began.Before(came) {
			s.wanted.Raise()
			if wait.For(ctx, set.replaced, keyWait-time.Since(came)) {
				continue
			}
		}
		if set.err != nil {
			return nil, fmt.Errorf("%w, and the issuer's keys cannot be read: %w", err, set.err)
		}
		return nil, err
	}
}

func (set *keySet) verify(token *jose.JSONWebSignature) ([]byte, error) {
	header, known := token.Signatures[0].Header, false
	for _, key := range set.keys {
		if header.KeyID != "" && header.KeyID != key.KeyID {
			continue
		}
		known = true
		if key.Algorithm != "" && key.Algorithm != header.Algorithm {
			continue
		}
		if payload, err := token.Verify(key.Key); err == nil {
			return payload, nil
		}
	}
	if !known {
		return nil, fmt.Errorf("the token's key %.64q is not among the issuer's", header.KeyID)
	}
	return nil, fmt.Errorf("the token's %s signature was not made by the issuer's key %.64q", header.Algorithm, header.KeyID)
}
