package main

import (
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/sasl"
)

// scramClient is SCRAM-SHA-256 that keeps the salted password, as RFC 5802 allows.
// franz-go's derives it for each login, which takes many times the broker's share of one.
type scramClient struct {
	user, password, extensions string
	keys                       atomic.Pointer[scramKeys]
}

type scramKeys struct {
	salt                   string
	client, stored, server []byte
}

func (*scramClient) Name() string { return "SCRAM-SHA-256" }

func (c *scramClient) Authenticate(context.Context, string) (sasl.Session, []byte, error) {
	first := "n=" + c.user + ",r=" + rand.Text() + c.extensions
	return &scramSession{scramClient: c, first: first}, []byte("n,," + first), nil
}

func (c *scramClient) keysFor(salt, iterations string) (*scramKeys, error) {
	if keys := c.keys.Load(); keys != nil && keys.salt == salt {
		return keys, nil
	}
	decoded, saltErr := base64.StdEncoding.DecodeString(salt)
	rounds, roundsErr := strconv.Atoi(iterations)
	salted, err := pbkdf2.Key(sha256.New, c.password, decoded, rounds, sha256.Size)
	keys := &scramKeys{salt: salt, client: scramSign(salted, "Client Key"), server: scramSign(salted, "Server Key")}
	stored := sha256.Sum256(keys.client)
	keys.stored = stored[:]
	c.keys.Store(keys)
	return keys, errors.Join(saltErr, roundsErr, err)
}

func scramSign(key []byte, text string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

type scramSession struct {
	*scramClient
	first string
	// last is the server's last message, once it is known what that must be.
	last string
}

func (s *scramSession) Challenge(message []byte) (done bool, reply []byte, err error) {
	challenge := string(message)
	if challenge == s.last {
		return true, nil, nil
	}
	fields := strings.Split(challenge, ",")
	if s.last != "" || len(fields) != 3 {
		return false, nil, errors.New("SCRAM: the server sent " + challenge)
	}
	keys, err := s.keysFor(strings.TrimPrefix(fields[1], "s="), strings.TrimPrefix(fields[2], "i="))
	if err != nil {
		return false, nil, err
	}
	final := "c=biws," + fields[0]
	transcript := s.first + "," + challenge + "," + final
	proof := scramSign(keys.stored, transcript)
	subtle.XORBytes(proof, proof, keys.client)
	s.last = "v=" + base64.StdEncoding.EncodeToString(scramSign(keys.server, transcript))
	return false, []byte(final + ",p=" + base64.StdEncoding.EncodeToString(proof)), nil
}
