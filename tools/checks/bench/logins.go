package main

import (
	"bufio"
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/zurau-mq/zurau/net/wire"
	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// loginClients is how many connections are logging in at any moment.
const loginClients = 32

// A loginKind makes the client's side of a mechanism, for all of a run's logins.
type loginKind func(context.Context, *rig) (sasl.Mechanism, error)

func loginRows() []*row {
	byMechanism := func(name, title string, kind loginKind) *row {
		return &row{
			name: "logins-" + name, title: "Clients connect, log in by " + title + ", and leave", brokers: 1, logins: true, measure: kind.measure,
			targets: []target{equal("logins/s", 2), equal(cpuPer("logins"), 0)},
		}
	}
	return []*row{
		byMechanism("plain", "PLAIN", func(context.Context, *rig) (sasl.Mechanism, error) { return plainLogin(), nil }),
		byMechanism("scram", "SCRAM-SHA-256", scramLogin),
		byMechanism("oauth", "OAUTHBEARER with RS256", oauthLogin),
		byMechanism("gssapi", "GSSAPI with a ticket that it has", kerberosLogin),
		byMechanism("token", "delegation token", tokenLogin),
	}
}

// addLoginListener gives the first broker a listener with every mechanism.
func (g *rig) addLoginListener(ctx context.Context) (err error) {
	if g.loginAddr, err = freeAddr(&g.cluster.Ports); err != nil {
		return err
	}
	if g.issuer, err = harness.NewIssuer(24 * time.Hour); err != nil {
		return err
	}
	g.issuer.Start()
	if g.kdc, err = harness.StartKDC(ctx, g.cluster.Dir, &g.cluster.Ports, "EXAMPLE.TEST"); err != nil {
		return err
	}
	const prefix, modules = "listener.name.sasl_plaintext.", "org.apache.kafka.common.security."
	settings := g.cluster.Brokers[0].Settings
	settings["listeners"] += ",SASL_PLAINTEXT://" + g.loginAddr
	settings["sasl.enabled.mechanisms"], settings["delegation.token.secret.key"] = "PLAIN,SCRAM-SHA-256,OAUTHBEARER,GSSAPI", "key"
	settings[prefix+"plain.sasl.jaas.config"] = modules + "plain.PlainLoginModule required user_alice=password;"
	settings[prefix+"scram-sha-256.sasl.jaas.config"] = modules + "scram.ScramLoginModule required;"
	settings[prefix+"gssapi.sasl.jaas.config"], settings["sasl.kerberos.service.name"] = g.kdc.Entry("kafka/localhost"), "kafka"
	maps.Copy(settings, g.issuer.Settings("sasl_plaintext"))
	first := g.cluster.Brokers[0]
	first.JVM.Flags, first.Env = append(first.JVM.Flags, g.kdc.JavaFlag()), append(first.Env, "KRB5_CONFIG="+g.kdc.Conf)
	return g.kdc.Add(ctx, "kafka/localhost", "alice")
}

// kerberosLogin makes its first messages before the run, since making one costs more than checking it. Each is sent once.
func kerberosLogin(ctx context.Context, g *rig) (sasl.Mechanism, error) {
	const perSecond, most = 20_000, 100_000
	mechanism, err := g.kdc.Login("alice")
	p := prepared{mechanism, make(chan opening, min(int(perSecond*g.duration.Seconds()), most))}
	for err == nil && len(p.openings) < cap(p.openings) {
		var o opening
		o.session, o.message, err = mechanism.Authenticate(ctx, g.loginAddr)
		p.openings <- o
	}
	return p, err
}

// prepared is a mechanism with a stock of logins that are ready to begin.
type prepared struct {
	sasl.Mechanism
	openings chan opening
}

type opening struct {
	session sasl.Session
	message []byte
}

func (p prepared) Authenticate(ctx context.Context, host string) (sasl.Session, []byte, error) {
	select {
	case o := <-p.openings:
		return o.session, o.message, nil
	default:
		return p.Mechanism.Authenticate(ctx, host)
	}
}

func plainLogin() sasl.Mechanism { return plain.Auth{User: "alice", Pass: "password"}.AsMechanism() }

// loginAdmin is a client that has logged in, for the length of the run.
func (g *rig) loginAdmin() (*kadm.Client, error) {
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(g.loginAddr), kgo.SASL(plainLogin()))
	if err == nil {
		g.cleanups = append(g.cleanups, admin.Close)
	}
	return admin, err
}

func scramLogin(ctx context.Context, g *rig) (sasl.Mechanism, error) {
	admin, err := g.loginAdmin()
	if err != nil {
		return nil, err
	}
	user := kadm.UpsertSCRAM{User: "alice", Mechanism: kadm.ScramSha256, Iterations: 4096, Password: "password"}
	altered, err := admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{user})
	return &scramClient{user: user.User, password: user.Password}, errors.Join(err, altered.Error())
}

func tokenLogin(ctx context.Context, g *rig) (sasl.Mechanism, error) {
	admin, err := g.loginAdmin()
	if err != nil {
		return nil, err
	}
	token, err := admin.CreateDelegationToken(ctx, kadm.CreateDelegationToken{})
	return &scramClient{user: token.TokenID, password: base64.StdEncoding.EncodeToString(token.HMAC), extensions: ",tokenauth=true"}, err
}

// oauthLogin shows one token again and again, since signing costs far more than checking. Neither broker remembers tokens.
func oauthLogin(_ context.Context, g *rig) (sasl.Mechanism, error) {
	token, err := g.issuer.Token("alice")
	return oauth.Auth{Token: token}.AsMechanism(), err
}

func (kind loginKind) measure(ctx context.Context, g *rig) (sample, error) {
	mechanism, err := kind(ctx, g)
	if err != nil {
		return nil, err
	}
	addr, err := net.ResolveTCPAddr("tcp", g.loginAddr)
	if err != nil {
		return nil, err
	}
	if err := harness.Wait(ctx, "a first login", func(ctx context.Context) error { return newVisitor(addr, mechanism).visit(ctx) }); err != nil {
		return nil, err
	}
	return g.drive(ctx, "logins", slices.Repeat([]worker{func(ctx context.Context, deadline time.Time) (logins float64, err error) {
		for v := newVisitor(addr, mechanism); err == nil && time.Now().Before(deadline); logins++ {
			err = v.visit(ctx)
		}
		return logins, err
	}}, loginClients))
}

// visitor makes the requests with which a real client begins. It shares the
// processors with the broker, so it reuses its buffers and decodes only what it needs.
type visitor struct {
	addr      *net.TCPAddr
	host      string
	mechanism sasl.Mechanism
	conn      *net.TCPConn
	replies   *bufio.Reader
	frame     []byte
}

func newVisitor(addr *net.TCPAddr, mechanism sasl.Mechanism) *visitor {
	return &visitor{addr: addr, host: addr.String(), mechanism: mechanism, replies: bufio.NewReader(nil)}
}

func (v *visitor) visit(ctx context.Context) (err error) {
	// A dial on loopback ends soon enough, and watching the context has its cost.
	if v.conn, err = (&net.Dialer{KeepAlive: -1}).DialTCP(context.WithoutCancel(ctx), "tcp", netip.AddrPort{}, v.addr.AddrPort()); err != nil {
		return err
	}
	defer v.conn.Close() //nolint:errcheck // every reply has been read
	v.replies.Reset(v.conn)
	// A reset leaves no port waiting, of which there would soon be none free.
	if err := errors.Join(v.conn.SetLinger(0), v.conn.SetDeadline(time.Now().Add(time.Minute))); err != nil {
		return err
	}
	if _, err := v.ask(&kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: "bench", ClientSoftwareVersion: "1"}); err != nil {
		return err
	}
	if _, err := v.ask(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: v.mechanism.Name()}); err != nil {
		return err
	}
	session, message, err := v.mechanism.Authenticate(ctx, v.host)
	for done := false; err == nil && (!done || len(message) > 0); {
		var body []byte
		if body, err = v.ask(&kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: message}); err != nil || done {
			break
		}
		resp := kmsg.SASLAuthenticateResponse{Version: 1}
		if err = resp.ReadFrom(body); err == nil {
			done, message, err = session.Challenge(resp.SASLAuthBytes)
		}
	}
	return err
}

// ask returns the body of a reply that begins with its error code, as those of a login do.
func (v *visitor) ask(req kmsg.Request) (body []byte, err error) {
	if v.frame, err = wire.AppendRequest(v.frame[:0], 1, "bench", req); err != nil {
		return nil, err
	}
	if _, err := v.conn.Write(v.frame); err != nil {
		return nil, err
	}
	const header = 8 // the length and the correlation id
	prefix, err := v.replies.Peek(header + 2)
	if err != nil {
		return nil, err
	}
	size := 4 + int(binary.BigEndian.Uint32(prefix))
	v.frame = slices.Grow(v.frame[:0], size)[:size]
	if _, err := io.ReadFull(v.replies, v.frame); err != nil {
		return nil, err
	}
	return v.frame[header:], kerr.ErrorForCode(int16(binary.BigEndian.Uint16(v.frame[header:])))
}
