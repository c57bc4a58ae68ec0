package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	krb5 "github.com/jcmturner/gokrb5/v8/messages"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/zurau-mq/zurau/broker/auth"
	"github.com/zurau-mq/zurau/broker/auth/kerberos/kerberostest"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/net/client"
	"github.com/zurau-mq/zurau/net/wire"
	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// These tests make their own tickets. Those with a KDC are in interop.

// withKerberos starts a broker with two more listeners, which take only Kerberos, and returns their addresses.
func withKerberos(t *testing.T, more settings) (e *env, addrs [2]string) {
	e = unstarted(t, harness.Options{Brokers: 1, Settings: more})
	b, port, keytab := e.Broker(1), must(e.Ports.Reserve(2))(e), filepath.Join(e.Dir, "kafka.keytab")
	addrs = [2]string{fmt.Sprint("localhost:", port), fmt.Sprint("localhost:", port+1)}
	kerberostest.WriteKeytab(t, keytab, kerberostest.Key{})
	e.writeFile("krb5.conf", kerberostest.Conf)
	e.writeFile("jaas.conf", `KafkaServer { com.sun.security.auth.module.Krb5LoginModule required
		useKeyTab=true storeKey=true isInitiator=false serviceName=kafka keyTab="`+keytab+`" principal="kafka/localhost"; };`)
	b.Settings["listeners"] += fmt.Sprintf(",ONE://127.0.0.1:%d,TWO://127.0.0.1:%d", port, port+1)
	b.Settings["listener.security.protocol.map"] = "PLAINTEXT:PLAINTEXT,ONE:SASL_PLAINTEXT,TWO:SASL_PLAINTEXT"
	b.JVM.Flags = []string{"-Djava.security.krb5.conf=" + e.Dir + "/krb5.conf", "-Djava.security.auth.login.config=" + e.Dir + "/jaas.conf"}
	b.Env = []string{"KAFKA_OPTS=" + strings.Join(b.JVM.Flags, " ")}
	e.ok(e.Start(e.ctx))
	return e, addrs
}

func (e *env) holderOf(ticket kerberostest.Ticket) sasl.Mechanism {
	return must(auth.ClientLogin("GSSAPI", &config.Security{
		SASLJAASConfig: config.Secret(`com.sun.security.auth.module.Krb5LoginModule required useTicketCache=true ticketCache="` + ticket.Cache(e.T) + `";`),
		Kerberos:       config.Kerberos{SASLKerberosServiceName: "kafka", SASLKerberosConf: e.Dir + "/krb5.conf"},
	}, ""))(e)
}

func (e *env) dialAt(addr string) *harness.Conn {
	conn := must(harness.Dial(e.ctx, addr))(e)
	e.Cleanup(func() { conn.Close() })
	return conn
}

func (e *env) tryLogin(login sasl.Mechanism, addr string) error {
	conn, err := client.Dialer{SASL: login}.Dial(e.ctx, addr)
	if err == nil {
		defer conn.Close()
		_, err = conn.Do(e.ctx, &kmsg.MetadataRequest{Version: 1})
	}
	return err
}

var largestTicket = kerberostest.Ticket{Padding: 64 << 10}

func TestKerberosLogins(t *testing.T) {
	e, addrs := withKerberos(t, nil)
	b, large := e.Broker(1), e.holderOf(largestTicket)
	e.ok(e.tryLogin(large, addrs[0]))

	e.run("tokens without a request header", func(e *env) {
		for _, handshake := range []bool{true, false} { // Sarama sends none
			conn := e.dialAt(addrs[0])
			if handshake {
				e.code("the handshake", ask(e, conn, &kmsg.SASLHandshakeRequest{Mechanism: "GSSAPI"}).ErrorCode, nil)
			}
			session, first, err := large.Authenticate(e.ctx, addrs[0])
			e.ok(err)
			_, last, err := session.Challenge([]byte(e.bareMessage(conn, string(first))))
			e.ok(err)
			frame := append(wire.BeginFrame(nil), last...)
			wire.EndFrame(frame, 0)
			must(conn.Write(frame))(e) // it has no reply
			equal(e, "the brokers", len(ask(e, conn, &kmsg.MetadataRequest{Version: 1}).Brokers), 1)
		}
	})
	e.run("the client is not told why", func(e *env) {
		for cause, ticket := range map[string]kerberostest.Ticket{
			"the ticket expired": {Age: 2 * time.Hour}, "claims to be": {Client: "alice@OTHER.TEST", Claimed: "alice@" + kerberostest.Realm},
			"is not the KDC's": {Key: kerberostest.Key{Version: 2}, Alter: func(k *krb5.Ticket) { k.EncPart.KVNO = 1 }},
		} {
			_, first, err := e.holderOf(ticket).Authenticate(e.ctx, addrs[0])
			e.ok(err)
			conn := e.dialAt(addrs[0])
			ask(e, conn, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "GSSAPI"})
			resp := e.authenticate(conn, string(first))
			e.code(cause, resp.ErrorCode, kerr.SaslAuthenticationFailed)
			equal(e, cause, *resp.ErrorMessage, "Authentication failed during authentication due to invalid credentials with SASL mechanism GSSAPI")
			e.ok(conn.WaitClosed(e.ctx))
			if b.Kind != harness.Kafka {
				e.ok(b.Process().WaitForOutput(e.ctx, cause))
			}
		}
	})
	e.run("a replay at another listener", func(e *env) {
		_, first, err := large.Authenticate(e.ctx, addrs[0])
		e.ok(err)
		e.bareMessage(e.dialAt(addrs[0]), string(first))
		again := e.dialAt(addrs[1])
		ask(e, again, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "GSSAPI"})
		// Kafka's code hangs up too, so that clients retry. But on Java 17 it answers, as for any refusal.
		if b.Kind == harness.Kafka {
			e.code("the replay", e.authenticate(again, string(first)).ErrorCode, kerr.SaslAuthenticationFailed)
		} else {
			must(again.Send(&kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: first}))(e)
		}
		e.ok(again.WaitClosed(e.ctx))
	})
}

func TestLargeTicketsTakeBoundedMemory(t *testing.T) {
	if harness.DefaultKind() == harness.Kafka {
		t.Skip("Kafka gives each connection all that it asks for")
	}
	// Producers' requests would have to wait if the logins shared their memory.
	e, addrs := withKerberos(t, settings{"queued.max.request.bytes": "1048576", "socket.request.max.bytes": "1048576"})
	var files syscall.Rlimit
	e.ok(syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files))
	b, topic, large, count := e.Broker(1), e.topic(harness.Topic{}), e.holderOf(largestTicket), int(min(10_000, files.Cur/2))
	_, first, err := large.Authenticate(e.ctx, addrs[0])
	e.ok(err)
	frame := append(wire.BeginFrame(nil), first...)
	wire.EndFrame(frame, 1) // the last byte never comes

	before, conns := e.residentMiB(b), make([]*harness.Conn, count)
	var sending sync.WaitGroup
	for i := range conns {
		conns[i] = e.dialAt(addrs[0])
		sending.Go(func() { _, _ = conns[i].Write(frame) }) // the broker may hang up first
	}
	sending.Wait()
	topic.write(plain(strings.Repeat("x", 600_000)))
	e.ok(e.tryLogin(e.holderOf(kerberostest.Ticket{}), addrs[0]))
	grown := e.residentMiB(b) - before
	t.Logf("%d connections took %d MiB", count, grown)
	e.assert(grown < 96+count*40>>10, "that is more than 40 KiB each")

	for _, conn := range conns {
		conn.Close()
	}
	e.wait("room for a large ticket", func() error { return e.tryLogin(large, addrs[0]) })
}
