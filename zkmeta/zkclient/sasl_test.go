package zkclient

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/zurau-mq/zurau/zkmeta/zkserver"
)

// The challenge and the results are the example in section 4 of RFC 2831.
const (
	exampleChallenge = `realm="elwood.innosoft.com",nonce="OA6MG9tEQGm2hh",qop="auth",algorithm=md5-sess,charset=utf-8`
	exampleResponse  = "response=d388dad90d4bbd760a152321f2143af7"
	exampleProof     = "rspauth=ea40f60335c427b5527b84dbabcdfffd"
)

func exampleLogin(context.Context, string, string) (Exchange, []byte, error) {
	return &digestExchange{user: "chris", password: "secret", uri: "imap/elwood.innosoft.com", clientNonce: "OA6MHXh6VqTrRk"}, nil, nil
}

// withSASL stands before the embedded server, and answers the SASL requests itself.
func withSASL(t *testing.T, answer func(token string) (code int32, reply string)) string {
	server, front := startServer(t, zkserver.Options{}), must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { front.Close() })
	relay := func(client, behind net.Conn) {
		defer behind.Close()
		for first := true; ; first = false {
			frame := make([]byte, 4)
			if _, err := io.ReadFull(client, frame); err != nil {
				return
			}
			frame = append(frame, make([]byte, int32At(frame, 0))...)
			if _, _ = io.ReadFull(client, frame[4:]); first || int32At(frame, 8) != opSASL {
				_, _ = behind.Write(frame)
				continue
			}
			code, token := answer(string(frame[16:]))
			head := must(binary.Append(nil, binary.BigEndian, []int32{int32(20 + len(token)), 0, 0, 0, code, int32(len(token))}))
			_, _ = client.Write(append(head, token...))
		}
	}
	go func() {
		for client, err := front.Accept(); err == nil; client, err = front.Accept() {
			behind := must(net.Dial("tcp", server.Addr()))
			go relay(client, behind)
			go func() {
				defer client.Close()
				_, _ = io.Copy(client, behind)
			}()
		}
	}()
	return front.Addr().String()
}

func digestServer(code int32, proof string) func(string) (int32, string) {
	return func(token string) (int32, string) {
		switch {
		case token == "":
			return 0, exampleChallenge
		case strings.Contains(token, exampleResponse):
			return code, proof
		}
		return codeAuthFailed, ""
	}
}

func TestDigestMD5LogsIn(t *testing.T) {
	s := connect(t, Options{Connect: withSASL(t, digestServer(0, exampleProof)), Login: exampleLogin, FailFast: true})
	wantErr(t, s.EnsurePaths(t.Context(), "/after/the/login"), nil)
}

func TestNoSessionWithoutALogin(t *testing.T) {
	for _, row := range [][2]string{
		{withSASL(t, func(string) (int32, string) { return 0, "" }), "has no SASL"},
		{withSASL(t, digestServer(0, "")), "has no SASL"},
		{startServer(t, zkserver.Options{}).Addr(), "has no SASL"},
		{withSASL(t, digestServer(0, "rspauth=0")), "does not know the password"},
		{withSASL(t, digestServer(codeAuthFailed, "")), "refused the credentials"},
		{withSASL(t, digestServer(codeAuthRequired, "")), "refused the credentials"},
	} {
		_, err := Connect(t.Context(), Options{Connect: row[0], Login: exampleLogin, FailFast: true, ConnectTimeout: timeout}, testTree)
		if !errors.Is(err, ErrLogin) || !strings.Contains(err.Error(), row[1]) {
			t.Errorf("got %v, want %q", err, row[1])
		}
	}
}
