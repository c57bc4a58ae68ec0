package harness

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// OAuthModule begins a JAAS entry for OAUTHBEARER, and OAuthLoginHandler is what a Java client needs beside it.
const (
	OAuthModule       = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required"
	OAuthLoginHandler = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler"
)

// Issuer is an OAuth issuer on loopback. Its keys are at /keys. At /token it gives any
// client id a token of that name, for the secret ID-hunter2. It is safe for concurrent use.
type Issuer struct {
	*httptest.Server
	// Down makes it answer with status 503.
	Down atomic.Bool
	// KeyReads and Issued count its answers.
	KeyReads, Issued atomic.Int32
	lifetime         time.Duration

	mu   sync.Mutex
	keys []jose.JSONWebKey // it signs with the last
}

// NewIssuer returns one with an RSA key. Call its Start or StartTLS, and later Close.
func NewIssuer(lifetime time.Duration) (*Issuer, error) {
	i := &Issuer{lifetime: lifetime}
	i.Server = httptest.NewUnstartedServer(http.HandlerFunc(i.serve))
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	i.AddKey("first", jose.RS256, key)
	return i, err
}

// AddKey publishes a key, and signs with it from now on.
func (i *Issuer) AddKey(id string, algorithm jose.SignatureAlgorithm, key crypto.Signer) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.keys = append(i.keys, jose.JSONWebKey{Key: key, KeyID: id, Algorithm: string(algorithm), Use: "sig"})
}

// DropOldKeys withdraws all keys but the last.
func (i *Issuer) DropOldKeys() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.keys = i.keys[len(i.keys)-1:]
}

// Key is the private key that it signs with.
func (i *Issuer) Key() jose.JSONWebKey {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.keys[len(i.keys)-1]
}

// JWKS is its public keys.
func (i *Issuer) JWKS() []byte {
	i.mu.Lock()
	defer i.mu.Unlock()
	var set jose.JSONWebKeySet
	for _, key := range i.keys {
		set.Keys = append(set.Keys, key.Public())
	}
	text, _ := json.Marshal(set) // the keys are of known kinds
	return text
}

// Claims is the payload of a token.
type Claims map[string]any

// Claims are those of a good token for a user.
func (i *Issuer) Claims(user string) Claims {
	now := time.Now()
	return Claims{"sub": user, "iss": "issuer", "aud": "kafka", "jti": rand.Text(), "iat": now.Unix(), "exp": now.Add(i.lifetime).Unix()}
}

// Sign makes a token with a key, by the key's algorithm.
func (c Claims) Sign(key jose.JSONWebKey) (string, error) {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.SignatureAlgorithm(key.Algorithm), Key: key}, nil)
	if err != nil {
		return "", err
	}
	return jwt.Signed(signer).Claims(map[string]any(c)).Serialize()
}

// Token is a good token for a user.
func (i *Issuer) Token(user string) (string, error) { return i.Claims(user).Sign(i.Key()) }

// Settings make a broker's listener, named in lower case, take the issuer's tokens.
func (i *Issuer) Settings(listener string) map[string]string {
	prefix := "listener.name." + listener + ".oauthbearer.sasl."
	return map[string]string{
		prefix + "jaas.config":                   OAuthModule + ";",
		prefix + "server.callback.handler.class": "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler",
		"sasl.oauthbearer.jwks.endpoint.url":     i.URL + "/keys",
		"sasl.oauthbearer.expected.issuer":       "issuer",
		"sasl.oauthbearer.expected.audience":     "other,kafka",
	}
}

// OAuthEntry is the JAAS entry with which a client gets a user's tokens, without its closing semicolon.
func OAuthEntry(user string) string {
	return fmt.Sprintf(`%s clientId="%s" clientSecret="%[2]s-hunter2"`, OAuthModule, user)
}

func (i *Issuer) serve(w http.ResponseWriter, req *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	user, secret, _ := req.BasicAuth()
	switch {
	case i.Down.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	case req.URL.Path == "/keys":
		i.KeyReads.Add(1)
		_, _ = w.Write(i.JWKS())
	case req.URL.Path != "/token" || req.PostFormValue("grant_type") != "client_credentials" || secret != user+"-hunter2":
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprintf(w, `{"error": "invalid_client", "error_description": %q}`, secret+" is wrong")
	default:
		i.Issued.Add(1)
		token, _ := i.Token(user) // the client notices an empty one
		fmt.Fprintf(w, `{"access_token": %q, "token_type": "Bearer"}`, token)
	}
}
