package auth

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"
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

type scramExchange struct {
	*Exchange
	users *Users

	credential    Credential
	header, nonce string
	// transcript is the messages so far, which both sides sign.
	transcript string
}

func (s *scramExchange) first(message string) (string, error) {
	m := clientFirst.FindStringSubmatch(message)
	if m == nil || m[2] != "" && m[2] != m[4] {
		return "", errMessage
	}
	s.User = strings.NewReplacer("=2C", ",", "=3D", "=").Replace(m[4])
	if slices.Contains(strings.Split(strings.ToLower(m[6]), ","), "tokenauth=true") {
		return "", fmt.Errorf("%w: there are no delegation tokens", errCredentials)
	}
	s.credential, s.header, s.nonce = s.users.credential(s.User, s.Mechanism), m[1], m[5]+rand.Text()
	reply := fmt.Sprintf("r=%s,s=%s,i=%d", s.nonce, base64.StdEncoding.EncodeToString(s.credential.salt), s.credential.Iterations)
	s.transcript, s.step = m[3]+","+reply, s.final
	return reply, nil
}

func (s *scramExchange) final(message string) (string, error) {
	m := clientFinal.FindStringSubmatch(message)
	if m == nil || m[2] != base64.StdEncoding.EncodeToString([]byte(s.header)) || !strings.HasSuffix(m[3], s.nonce) {
		return "", errMessage
	}
	transcript := s.transcript + "," + m[1]
	clientKey := sign(s.Mechanism, s.credential.storedKey, transcript)
	proof, err := base64.StdEncoding.DecodeString(m[4])
	if err != nil || len(proof) != len(clientKey) {
		return "", errMessage
	}
	subtle.XORBytes(clientKey, clientKey, proof)
	if !hmac.Equal(digest(s.Mechanism, clientKey), s.credential.storedKey) {
		return "", errCredentials
	}
	s.Principal = userPrefix + s.User
	return "v=" + base64.StdEncoding.EncodeToString(sign(s.Mechanism, s.credential.serverKey, transcript)), nil
}
