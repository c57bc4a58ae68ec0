package tlscases_test

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/zurau-mq/zurau/broker/auth/certs"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/tools/checks/harness/tlscases"
)

func keysOf(values tlscases.Settings) (*certs.Keys, error) {
	settings, err := config.New(config.Properties(values))
	if err != nil {
		return nil, err
	}
	return certs.ListenerKeys(config.NewLive(settings), "PLAINTEXT", nil)
}

func peerOf(conn *tls.Conn) (string, error) {
	if err := conn.Handshake(); err != nil {
		return "", err
	}
	return certs.DistinguishedName(conn.ConnectionState().PeerCertificates[0].RawSubject)
}

func connect(c tlscases.Case) (sees string, err error) {
	server, serverErr := keysOf(c.Server)
	client, clientErr := keysOf(c.Client)
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer socket.Close()
	if err := cmp.Or(serverErr, clientErr); err != nil {
		return "", err
	}
	dialled, dialErr := net.Dial("tcp", socket.Addr().String())
	if dialErr != nil {
		return "", dialErr
	}
	defer dialled.Close()
	accepted, err := socket.Accept()
	if err != nil {
		return "", err
	}
	defer accepted.Close()
	shown := make(chan string)
	go func() {
		var name string
		name, clientErr = peerOf(tls.Client(dialled, client.Client(c.Host)))
		shown <- name
	}()
	visitor, serverErr := peerOf(tls.Server(accepted, server.Server()))
	sees = <-shown + "|" + visitor
	return sees, errors.Join(serverErr, clientErr)
}

func TestZurau(t *testing.T) {
	for _, c := range tlscases.All(t.TempDir()) {
		sees, err := connect(c)
		if text := fmt.Sprint(err); (err == nil) != (c.Fault == "") || err == nil && sees != c.Sees || !strings.Contains(text, c.Fault) || strings.Contains(text, "hunter") {
			t.Errorf("%s: got %q, %v; want %q", c.Name, sees, err, c.Sees+c.Fault)
		}
	}
}
