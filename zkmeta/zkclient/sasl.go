package zkclient

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

const (
	opSASL = 102
	// maxToken is far above what a server sends in either mechanism.
	maxToken = 64 << 10
	// The codes by which ZooKeeper refuses a login: in general, and where it requires SASL.
	codeAuthFailed, codeAuthRequired = -115, -124
)

var (
	errRefused = errors.New("ZooKeeper refused the credentials; its log says why")
	errNoSASL  = errors.New("this ZooKeeper has no SASL: give it a JAAS Server section, or set zookeeper.sasl.client=false")
)

// Login begins a SASL login to the server of that name and address, and returns its first token.
// No mechanism is named: the server's JAAS file must agree with the client's.
type Login func(ctx context.Context, host, ip string) (Exchange, []byte, error)

// Exchange is the rest of a Login.
type Exchange interface {
	// Challenge answers a token of the server. Once it is done, the server has proved
	// who it is, and gets the answer only if that is not empty.
	Challenge(token []byte) (done bool, answer []byte, err error)
}

// pendingLogin is a Login that waits for its connection's handshake.
type pendingLogin struct {
	exchange Exchange
	first    []byte
}

// logInAfter reads ZooKeeper's reply to the handshake, which has that size, and logs in before it returns it.
// The library knows no SASL, but sends nothing until it has that reply.
func (s *socket) logInAfter(size int) ([]byte, error) {
	const sessionID = 12
	greeting := make([]byte, size)
	if _, err := io.ReadFull(s.in, greeting); err != nil {
		return nil, err
	}
	if size < sessionID+8 || binary.BigEndian.Uint64(greeting[sessionID:]) == 0 {
		return greeting, nil // the session has expired
	}
	for token, done := s.login.first, false; !done || len(token) > 0; {
		challenge, err := s.sendToken(token)
		switch {
		case err != nil:
			return nil, err
		case done:
			return greeting, nil
		case len(challenge) == 0: // a server without SASL reports success
			return nil, s.endpoint.loginFailure(errNoSASL)
		}
		if done, token, err = s.login.exchange.Challenge(challenge); err != nil {
			return nil, s.endpoint.loginFailure(err)
		}
	}
	return greeting, nil
}

func (s *socket) sendToken(token []byte) (challenge []byte, err error) {
	var request []byte
	for _, field := range []int{requestHeaderSize + len(token), 0, opSASL, len(token)} {
		request = binary.BigEndian.AppendUint32(request, uint32(field))
	}
	if _, err := s.Conn.Write(append(request, token...)); err != nil {
		return nil, err
	}
	head := make([]byte, replyHeaderSize)
	if _, err := io.ReadFull(s.in, head); err != nil {
		return nil, fmt.Errorf("%s hung up during the SASL login: %w", s.endpoint.address, err)
	}
	rest := int(int32At(head, 0)) + 4 - replyHeaderSize
	switch code := int32At(head, replyHeaderSize-4); {
	case code == codeAuthFailed || code == codeAuthRequired:
		return nil, s.endpoint.loginFailure(errRefused)
	case code != 0 || rest < 4 || rest > maxToken:
		return nil, s.endpoint.loginFailure(errNoSASL)
	}
	body := make([]byte, rest)
	_, err = io.ReadFull(s.in, body)
	return body[4:], err // after the token's length
}

func (e endpoint) loginFailure(cause error) error {
	return fmt.Errorf("%w at %s: %v", ErrLogin, e.address, cause)
}
