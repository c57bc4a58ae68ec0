package scram

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/zurau-mq/zurau/broker/auth/login"
)

// The server's side of RFC 5802 is written out because older librdkafka puts its
// own nonce before the server's, which Kafka allows and SCRAM libraries do not.

const saslName = `(?:[^\x00=,]|=2C|=3D)+`

var (
	// The groups are the header, its authorization id, the rest, the user, the nonce and the extensions.
	clientFirst = regexp.MustCompile(`^([ny],(?:a=(` + saslName + `))?,)(n=(` + saslName + `),r=([!-+\--~]+)((?:,[a-zA-Z]+=[^,]*)*))$`)
	// The groups are all before the proof, the channel binding, the nonce and the proof.
	clientFinal = regexp.MustCompile(`^(c=([^,]+),r=([^,]+)(?:,[a-zA-Z]+=[^,]*)*),p=([^,]+)$`)
)

// NewServer returns the server of SHA256 or SHA512.
func NewServer(mechanism string, users *Users) login.Server { return &server{mechanism, users} }

type server struct {
	mechanism string
	users     *Users
}

func (s *server) Start() login.Exchange { return &exchange{server: s} }

func (*server) MaxMessage() int { return login.SmallMessage }

type exchange struct {
	*server
	user          string // or a delegation token's id
	byToken       bool
	credential    Credential
	header, nonce string
	// transcript is the messages so far, which both sides sign. It is empty before the first.
	transcript string
}

func (e *exchange) Step(_ context.Context, message []byte) ([]byte, *login.Identity, error) {
	if e.transcript == "" {
		reply, err := e.first(string(message))
		return []byte(reply), nil, err
	}
	reply, err := e.final(string(message))
	if e.byToken && errors.Is(err, login.ErrCredentials) {
		return nil, nil, fmt.Errorf("delegation token %s: its HMAC is wrong, or the brokers' delegation.token.secret.key differ", e.user)
	} else if err != nil {
		return nil, nil, fmt.Errorf("user %.64q: %w", e.user, err)
	}
	who := &login.Identity{Principal: login.User(e.user)}
	if e.byToken { // it may have ended since the first message
		_, who, err = e.find()
	}
	return []byte(reply), who, err
}

// find looks the claimed name up. The identity is nil unless that is a token's.
func (e *exchange) find() (Credential, *login.Identity, error) {
	switch {
	case !e.byToken:
		return e.users.credential(e.user, e.mechanism), nil, nil
	case e.users.Tokens == nil:
		return Credential{}, nil, errors.New("the client has a delegation token, but this broker has no delegation.token.secret.key")
	}
	return e.users.Tokens(e.user, e.mechanism)
}

func (e *exchange) first(message string) (string, error) {
	m := clientFirst.FindStringSubmatch(message)
	if m == nil || m[2] != "" && m[2] != m[4] {
		return "", login.ErrMessage
	}
	e.user, e.header, e.nonce = login.UnescapeName(m[4]), m[1], m[5]+rand.Text()
	e.byToken = slices.Contains(strings.Split(strings.ToLower(m[6]), ","), "tokenauth=true")
	var err error
	if e.credential, _, err = e.find(); err != nil {
		return "", err
	}
	reply := fmt.Sprintf("r=%s,s=%s,i=%d", e.nonce, base64.StdEncoding.EncodeToString(e.credential.salt), e.credential.Iterations)
	e.transcript = m[3] + "," + reply
	return reply, nil
}

func (e *exchange) final(message string) (string, error) {
	m := clientFinal.FindStringSubmatch(message)
	if m == nil || m[2] != base64.StdEncoding.EncodeToString([]byte(e.header)) || !strings.HasSuffix(m[3], e.nonce) {
		return "", login.ErrMessage
	}
	transcript := e.transcript + "," + m[1]
	clientKey := sign(e.mechanism, e.credential.storedKey, transcript)
	proof, err := base64.StdEncoding.DecodeString(m[4])
	if err != nil || len(proof) != len(clientKey) {
		return "", login.ErrMessage
	}
	subtle.XORBytes(clientKey, clientKey, proof)
	if !hmac.Equal(digest(e.mechanism, clientKey), e.credential.storedKey) {
		return "", login.ErrCredentials
	}
	return "v=" + base64.StdEncoding.EncodeToString(sign(e.mechanism, e.credential.serverKey, transcript)), nil
}
