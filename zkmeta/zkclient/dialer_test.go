package zkclient

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/zurau-mq/zurau/zkmeta/zkserver"
)

// serve hands each connection, with its number from 1, to handle. It returns the address.
func serve(t *testing.T, addr string, handle func(conn net.Conn, n int)) string {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		t.Skipf("this system has no such loopback address: %v", err)
	}
	var wg sync.WaitGroup
	wg.Go(func() {
		for n := 1; ; n++ {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			wg.Go(func() {
				defer conn.Close()
				handle(conn, n)
			})
		}
	})
	t.Cleanup(func() {
		listener.Close()
		wg.Wait()
	})
	return listener.Addr().String()
}

// staySilent is what Apache ZooKeeper does with a client that connects while it starts.
func staySilent(conn net.Conn, _ int) { _, _ = io.Copy(io.Discard, conn) }

// hangUp is what a member without a quorum does.
func hangUp(conn net.Conn, _ int) { _, _ = conn.Read(make([]byte, 256)) }

func relay(conn net.Conn, target string) {
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, conn)
	}()
	_, _ = io.Copy(conn, server)
}

func resolvesTo(ips ...string) func(context.Context, string) ([]string, error) {
	return func(context.Context, string) ([]string, error) { return ips, nil }
}

func portOf(addr string) string { return addr[strings.LastIndexByte(addr, ':'):] }

func TestAServerThatIsStartingIsTriedAgain(t *testing.T) {
	t.Parallel()
	server := startServer(t, zkserver.Options{})
	for _, fail := range []func(net.Conn, int){staySilent, hangUp} {
		addr := serve(t, "127.0.0.1:0", func(conn net.Conn, n int) {
			if n == 1 {
				fail(conn, n)
			} else {
				relay(conn, server.Addr())
			}
		})
		must(connect(t, Options{Connect: addr, FailFast: true}).Get(t.Context(), "/"))
	}
}

func TestASilentReconnectDoesNotCostTheSession(t *testing.T) {
	t.Parallel()
	server := startServer(t, zkserver.Options{})
	var silenced atomic.Bool
	silenced.Store(true)
	addr := serve(t, "127.0.0.1:0", func(conn net.Conn, n int) {
		if silenced.Swap(true) {
			relay(conn, server.Addr())
		} else {
			staySilent(conn, n)
		}
	})
	// A wait for the session's whole length would outlast the context.
	s := connect(t, Options{Connect: addr, SessionTimeout: 40 * time.Second})
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	silenced.Store(false)
	server.Disconnect(s.ID())
	wantErr(t, errOf(s.Get(ctx, "/")), nil)
}

func TestASlowHandshakeIsGivenMoreTime(t *testing.T) {
	t.Parallel()
	server := startServer(t, zkserver.Options{})
	addr := serve(t, "127.0.0.1:0", func(conn net.Conn, _ int) {
		time.Sleep(firstTimeout * 5 / 4)
		relay(conn, server.Addr())
	})
	connect(t, Options{Connect: addr, ConnectTimeout: timeout})
}

func TestEveryAddressOfANameIsTried(t *testing.T) {
	t.Parallel()
	first := startServer(t, zkserver.Options{})
	port := portOf(first.Addr())
	serve(t, "127.0.0.2"+port, hangUp)
	serve(t, "127.0.0.3"+port, staySilent)
	var noQuorum atomic.Bool
	serve(t, "127.0.0.5"+port, func(conn net.Conn, n int) {
		if noQuorum.Load() {
			hangUp(conn, n)
		} else {
			relay(conn, first.Addr())
		}
	})
	s := connect(t, Options{Connect: "zk.test" + port, FailFast: true, lookup: resolvesTo("127.0.0.2", "127.0.0.3", "127.0.0.4", "127.0.0.5", "127.0.0.1")})

	noQuorum.Store(true)
	first.Disconnect(s.ID())
	wantErr(t, errOf(s.Get(t.Context(), "/")), nil)
}

func TestTheCertificateMustMatchTheNameAndNotItsAddress(t *testing.T) {
	roots := x509.NewCertPool()
	server := startServer(t, zkserver.Options{SecureAddr: "127.0.0.1:0", TLS: &tls.Config{Certificates: selfSigned("zookeeper", roots)}})
	opts := Options{Connect: "zk.test" + portOf(server.SecureAddr()), FailFast: true, TLS: always(&tls.Config{RootCAs: roots}), lookup: resolvesTo("127.0.0.1")}
	_, err := Connect(t.Context(), opts, testTree)
	if err == nil || !strings.Contains(err.Error(), "match zk.test") {
		t.Fatalf("a certificate for 127.0.0.1 gave %v", err)
	}
}

func TestWithoutATimeoutConnectWaitsAndSaysSo(t *testing.T) {
	t.Parallel()
	server := startServer(t, zkserver.Options{})
	log, lines := logtest.NewNullLogger()
	const sessionTimeout = 50 * time.Millisecond
	known := time.Now().Add(5 * sessionTimeout)
	lookup := func(_ context.Context, host string) ([]string, error) {
		if lines.LastEntry() == nil || time.Now().Before(known) {
			return nil, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
		}
		return []string{"127.0.0.1"}, nil
	}
	connect(t, Options{Connect: "zk.test" + portOf(server.Addr()), SessionTimeout: sessionTimeout, Log: logrus.NewEntry(log), lookup: lookup})
	line := must(lines.AllEntries()[0].String())
	if !strings.Contains(line, "Waiting for ZooKeeper") || !strings.Contains(line, "zk.test: no such host") {
		t.Fatalf("the log says %s", line)
	}
}
