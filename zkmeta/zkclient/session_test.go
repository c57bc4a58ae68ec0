package zkclient

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/zurau-mq/zurau/zkmeta/zkserver"
)

func TestParseConnect(t *testing.T) {
	for connect, want := range map[string]string{
		"a":                      "[a:2181] ",
		" a:1 , b:2,/x/y/ \r":    "[a:1 b:2] /x/y",
		"[::1],[::1]:7/":         "[[::1]:2181 [::1]:7] ",
		"":                       "names no server",
		"/kafka":                 "names no server",
		"a:x":                    `"a:x" is not HOST:PORT`,
		":2181":                  "[localhost:2181] ",
		"::1:7,a:":               "[[::1]:7 a:2181] ",
		"a:1:2":                  "is not HOST:PORT",
		"::1":                    "is not HOST:PORT",
		"a:70000":                "is not HOST:PORT",
		"a:1//b":                 "not a valid znode path",
		"a:1/b/../c":             "not a valid znode path",
		"PLAINTEXT://host1:9092": "without a scheme",
	} {
		servers, chroot, err := ParseConnect(connect)
		if got := fmt.Sprint(servers, " ", chroot); err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %q, %v; want %q", connect, got, err, want)
		}
	}
}

func TestUnreachableIsOneLineThatNamesTheCause(t *testing.T) {
	closed := must(net.Listen("tcp", "127.0.0.1:0"))
	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	web := must(net.Listen("tcp", "127.0.0.1:0"))
	defer web.Close()
	go func() {
		conn := must(web.Accept())
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
		_, _ = io.Copy(io.Discard, conn)
	}()
	closed.Close()
	for cause, opts := range map[string]Options{
		"connection refused": {Connect: closed.Addr().String(), FailFast: true, ConnectTimeout: 500 * time.Millisecond},
		"is it ZooKeeper":    {Connect: web.Addr().String(), FailFast: true},
		"no answer":          {Connect: silent.Addr().String(), ConnectTimeout: 50 * time.Millisecond},
	} {
		_, err := Connect(t.Context(), opts, testTree)
		wantErr(t, err, ErrUnreachable)
		text := err.Error()
		if !strings.Contains(text, cause) || !strings.Contains(text, opts.Connect) || strings.Contains(text, "\n") {
			t.Errorf("%q does not name %q and %s on one line", text, cause, opts.Connect)
		}
	}
}

func TestADeadServerInTheListIsPassedOver(t *testing.T) {
	server := startServer(t, zkserver.Options{})
	dead := must(net.Listen("tcp", "127.0.0.1:0"))
	dead.Close()
	for range 5 {
		s := connect(t, Options{Connect: dead.Addr().String() + "," + server.Addr(), FailFast: true})
		equal(t, must(s.Children(t.Context(), "/")), []string{"zookeeper"})
	}
}

func TestChroot(t *testing.T) {
	ctx, server := t.Context(), startServer(t, zkserver.Options{})
	wantErr(t, errOf(Connect(ctx, Options{Connect: server.Addr() + "/a/b", RequireChroot: true}, testTree)), ErrNoNode)
	inner, outer := connect(t, Options{Connect: server.Addr() + "/a/b"}), connect(t, Options{Connect: server.Addr()})
	changes := make(chan Change, 8)
	wantErr(t, inner.Watch(ctx, func(c Change) { changes <- c }).Children(ctx, "/"), nil)

	equal(t, must(inner.Create(ctx, "/n", []byte("x"), Sequential)), "/n0000000000")
	equal(t, string(must(outer.Get(ctx, "/a/b/n0000000000")).Data), "x")
	equal(t, receive(t, changes), Change{"/", true})
	wantErr(t, errOf(inner.Get(ctx, "/../..")), ErrInvalidPath)
	wantErr(t, errOf(inner.Create(ctx, "c", nil, Persistent)), ErrInvalidPath)
}

func TestFailFastEndsASessionInALongOutage(t *testing.T) {
	server := startServer(t, zkserver.Options{})
	s := connect(t, Options{Connect: server.Addr(), FailFast: true, SessionTimeout: 100 * time.Millisecond, ConnectTimeout: timeout})
	wantErr(t, server.Close(), nil)
	wantErr(t, errOf(s.Get(t.Context(), "/")), ErrUnreachable)
}

func TestWatcherFollowsAZnodeThroughItsLives(t *testing.T) {
	ctx := t.Context()
	s := connect(t, Options{Connect: startServer(t, zkserver.Options{}).Addr() + "/kafka"})
	changes := make(chan Change, 64)
	w := s.Watch(ctx, func(c Change) { changes <- c })
	wantErr(t, w.Children(ctx, "/dir"), nil)
	wantErr(t, w.Data(ctx, "/forgotten"), nil)
	w.Forget("/forgotten")
	must(s.Create(ctx, "/forgotten", nil, Persistent))
	for range 3 {
		for _, op := range []Op{
			CreateOp("/dir", nil, Persistent), CreateOp("/dir/a", nil, Persistent),
			DeleteOp("/dir/a", AnyVersion), DeleteOp("/dir", AnyVersion),
		} {
			must(s.Multi(ctx, op))
			equal(t, receive(t, changes), Change{"/dir", true})
		}
	}
	for range 10 {
		wantErr(t, s.Watch(ctx, func(Change) {}).Data(ctx, "/dir"), nil)
	}
	s.watches.mu.Lock()
	defer s.watches.mu.Unlock()
	equal(t, len(s.watches.armed), 1)
}

func TestMultiNamesTheFailingOpAndRefusesWhatIsTooLarge(t *testing.T) {
	ctx := t.Context()
	s := connect(t, Options{Connect: startServer(t, zkserver.Options{}).Addr() + "/kafka"})
	_, err := s.Multi(ctx, CreateOp("/a", nil, Persistent), CheckOp("/a", 5), CreateOp("/b", nil, Persistent))
	failure, _ := errors.AsType[*NodeError](err)
	equal(t, failure, &NodeError{"/a", 1, ErrBadVersion})
	wantErr(t, errOf(s.Stat(ctx, "/a")), ErrNoNode)
	wantErr(t, errOf(s.Create(ctx, "/big", make([]byte, 1<<20), Persistent)), ErrTooLarge)
	must(s.Create(ctx, "/big", make([]byte, 1<<20-256), Persistent))
}

func TestApplyIsolatesEachFailure(t *testing.T) {
	ctx := t.Context()
	s := connect(t, Options{Connect: startServer(t, zkserver.Options{}).Addr() + "/kafka"})
	changes := make([][]Op, 3000)
	for i := range changes {
		changes[i] = []Op{CreateOp(fmt.Sprint("/n", i), make([]byte, 500), Persistent), CheckOp("/", int32(min(i%7, 1)-1)*9)}
	}
	for i, err := range must(s.Apply(ctx, nil, changes)) {
		if failure, _ := errors.AsType[*NodeError](err); i%7 == 0 {
			equal(t, failure, &NodeError{"/", 1, ErrBadVersion})
			wantErr(t, errOf(s.Stat(ctx, changes[i][0].Path)), ErrNoNode)
		} else {
			wantErr(t, err, nil)
			must(s.Stat(ctx, changes[i][0].Path))
		}
	}
}

// selfSigned returns a certificate for 127.0.0.1, and adds it to roots.
func selfSigned(name string, roots *x509.CertPool) []tls.Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	roots.AddCert(must(x509.ParseCertificate(der)))
	return []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}
}

func TestTLS(t *testing.T) {
	ctx, roots := t.Context(), x509.NewCertPool()
	serverKeys, brokerKeys, strangerKeys := selfSigned("zookeeper", roots), selfSigned("broker", roots), selfSigned("stranger", roots)
	server := startServer(t, zkserver.Options{
		SecureAddr: "127.0.0.1:0", TLS: &tls.Config{Certificates: serverKeys, ClientCAs: roots, ClientAuth: tls.RequireAndVerifyClientCert},
	})

	s := connect(t, Options{Connect: server.SecureAddr(), TLS: always(&tls.Config{RootCAs: roots, Certificates: brokerKeys}), SetACL: true})
	must(s.Create(ctx, "/a", nil, Persistent))
	must(s.Set(ctx, "/a", nil, AnyVersion))
	stranger := connect(t, Options{Connect: server.SecureAddr(), TLS: always(&tls.Config{RootCAs: roots, Certificates: strangerKeys})})
	wantErr(t, errOf(stranger.Set(ctx, "/a", nil, AnyVersion)), ErrNoAuth)
	for _, opts := range []Options{
		{Connect: server.SecureAddr(), FailFast: true, TLS: always(&tls.Config{RootCAs: x509.NewCertPool()})},
		{Connect: server.SecureAddr(), FailFast: true, TLS: always(&tls.Config{RootCAs: roots})},
		{Connect: server.SecureAddr(), FailFast: true},
		{Connect: server.Addr(), FailFast: true, TLS: always(&tls.Config{RootCAs: roots})},
	} {
		opts.ConnectTimeout = 300 * time.Millisecond
		wantErr(t, errOf(Connect(t.Context(), opts, testTree)), ErrUnreachable)
	}
}

func always(config *tls.Config) func(host, ip string) *tls.Config {
	return func(_, _ string) *tls.Config { return config }
}
