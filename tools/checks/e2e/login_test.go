package e2e

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/auth"
	"github.com/zurau-mq/zurau/broker/auth/scram"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/net/client"
	"github.com/zurau-mq/zurau/tools/checks/harness"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

func passwordOf(user string) config.Secret { return config.Secret(user + "-hunter2") }

func plainEntry(user string) string {
	return fmt.Sprintf(`org.apache.kafka.common.security.plain.PlainLoginModule required username="%s" password="%s"`, user, string(passwordOf(user)))
}

// secured starts a broker with SASL and ACLs. The users have PLAIN passwords, and admin is the super user.
func secured(t *testing.T, users []string, more map[string]string) *env {
	t.Helper()
	e := unstartedSecured(t, 1, users, more)
	e.ok(e.Start(e.ctx))
	return e
}

func unstartedSecured(t *testing.T, brokers int, users []string, more map[string]string) *env {
	t.Helper()
	entry := plainEntry("admin")
	for _, user := range users {
		entry += fmt.Sprintf(` user_%s="%s"`, user, string(passwordOf(user)))
	}
	const prefix = "listener.name.plaintext."
	settings := map[string]string{
		"listener.security.protocol.map":       "PLAINTEXT:SASL_PLAINTEXT",
		"inter.broker.listener.name":           "PLAINTEXT",
		"sasl.enabled.mechanisms":              "PLAIN,SCRAM-SHA-256",
		"sasl.mechanism.inter.broker.protocol": "PLAIN",
		"authorizer.class.name":                "kafka.security.authorizer.AclAuthorizer",
		"super.users":                          "User:admin",

		prefix + "plain.sasl.jaas.config":         entry + ";",
		prefix + "scram-sha-256.sasl.jaas.config": "org.apache.kafka.common.security.scram.ScramLoginModule required;",
	}
	maps.Copy(settings, more)
	admin, _ := auth.Login("PLAIN", "admin", passwordOf("admin")) // the mechanism is known
	return unstarted(t, harness.Options{Brokers: brokers, Settings: settings, Dialer: client.Dialer{SASL: admin}, ClientOptions: []kgo.Opt{kgo.SASL(admin)}})
}

func (e *env) logIn(mechanism, user string, password config.Secret) (*client.Conn, error) {
	conn, err := client.Dialer{SASL: must(auth.Login(mechanism, user, password))(e)}.Dial(e.ctx, e.Broker(1).Addr)
	if err == nil {
		e.Cleanup(conn.Close)
	}
	return conn, err
}

func (e *env) writeFile(name, text string) {
	e.Helper()
	e.ok(os.WriteFile(filepath.Join(e.Dir, name), []byte(text), 0o600))
}

// awaitLogin waits until a change of credentials has reached the broker.
func (e *env) awaitLogin(user string, password config.Secret, want error) {
	e.Helper()
	e.wait("a login as "+user, func() error {
		if _, err := e.logIn(scram.SHA256, user, password); !errors.Is(err, want) {
			return fmt.Errorf("got %v, want %v", err, want)
		}
		return nil
	})
}

// scramFinal answers the server's first message, over whatever nonce it is given.
func scramFinal(e *env, user, first, challenge, nonce string) string {
	var salt string
	var iterations int
	must(fmt.Sscanf(strings.ReplaceAll(challenge, ",", " "), "r=%s s=%s i=%d", new(string), &salt, &iterations))(e)
	sign := func(key []byte, text string) []byte {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(text))
		return mac.Sum(nil)
	}
	key := sign(must(pbkdf2.Key(sha256.New, string(passwordOf(user)), must(base64.StdEncoding.DecodeString(salt))(e), iterations, sha256.Size))(e), "Client Key")
	stored, final := sha256.Sum256(key), "c=biws,r="+nonce
	subtle.XORBytes(key, key, sign(stored[:], strings.TrimPrefix(first, "n,,")+","+challenge+","+final))
	return final + ",p=" + base64.StdEncoding.EncodeToString(key)
}

func nonceIn(challenge string) string { return strings.Split(challenge, ",")[0][2:] }

func (e *env) handshake(version int16, mechanism string) *harness.Conn {
	e.Helper()
	conn := e.dial(e.Broker(1))
	e.code("the handshake", ask(e, conn, &kmsg.SASLHandshakeRequest{Version: version, Mechanism: mechanism}).ErrorCode, nil)
	return conn
}

func (e *env) authenticate(conn *harness.Conn, message string) *kmsg.SASLAuthenticateResponse {
	e.Helper()
	return ask(e, conn, &kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: []byte(message)})
}

func (e *env) bareMessage(conn *harness.Conn, message string) string {
	e.Helper()
	must(conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...)))(e)
	return string(must(conn.Frame(e.ctx))(e))
}

func TestSASL(t *testing.T) {
	e := secured(t, []string{"admin", "alice"}, nil)
	b := e.Broker(1)
	silent := e.dial(b)
	upsert := kadm.UpsertSCRAM{User: "sam", Mechanism: kadm.ScramSha256, Iterations: 4096, Password: string(passwordOf("sam"))}
	e.ok(must(e.admin().AlterUserSCRAMs(e.ctx, nil, []kadm.UpsertSCRAM{upsert}))(e).Error())
	e.awaitLogin("sam", passwordOf("sam"), nil)
	const first = "n,,n=sam,r=abc"
	serves := func(e *env, conn *harness.Conn) {
		equal(e, "the brokers", len(ask(e, conn, &kmsg.MetadataRequest{Version: 4}).Brokers), 1)
	}

	e.run("handshake v0 is followed by bare messages", func(e *env) {
		conn := e.handshake(0, scram.SHA256)
		challenge := e.bareMessage(conn, first)
		e.contains(e.bareMessage(conn, scramFinal(e, "sam", first, challenge, nonceIn(challenge))), "v=")
		serves(e, conn)
		conn = e.handshake(0, "PLAIN")
		equal(e, "PLAIN's reply", e.bareMessage(conn, "\x00alice\x00alice-hunter2"), "")
		serves(e, conn)
	})
	e.run("PLAIN's reply has empty bytes, not null", func(e *env) {
		conn := e.handshake(1, "PLAIN")
		must(conn.Send(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("alice\x00alice\x00alice-hunter2")}))(e)
		frame := must(conn.Frame(e.ctx))(e)
		equal(e, "the code", frame[4:6], []byte{0, 0})
		equal(e, "the length", frame[len(frame)-4:], []byte{0, 0, 0, 0})
	})
	e.run("SCRAM's messages", func(e *env) {
		for _, row := range []struct {
			first, nonce string // %s is the server's
			want         *kerr.Error
		}{
			{first + ",tokenauth=false", "%s", nil},
			{first, "abc%s", nil},
			{first, "foo", kerr.SaslAuthenticationFailed},
			{"n,,n=,r=abc", "%s", kerr.SaslAuthenticationFailed},
			{first + ",tokenauth=true", "%s", kerr.SaslAuthenticationFailed},
			{"n,a=admin,n=sam,r=abc", "%s", kerr.SaslAuthenticationFailed},
		} {
			conn := e.handshake(1, scram.SHA256)
			resp := e.authenticate(conn, row.first)
			if challenge := string(resp.SASLAuthBytes); resp.ErrorCode == 0 {
				resp = e.authenticate(conn, scramFinal(e, "sam", row.first, challenge, strings.Replace(row.nonce, "%s", nonceIn(challenge), 1)))
			}
			e.code(row.first+" "+row.nonce, resp.ErrorCode, row.want)
		}
	})
	e.run("a wrong password and an unknown user look alike", func(e *env) {
		var replies []string
		for _, message := range []string{"\x00alice\x00wrong", "\x00nobody\x00wrong"} {
			conn := e.handshake(1, "PLAIN")
			resp := e.authenticate(conn, message)
			e.code(message, resp.ErrorCode, kerr.SaslAuthenticationFailed)
			e.ok(conn.WaitClosed(e.ctx))
			replies = append(replies, *resp.ErrorMessage)
		}
		equal(e, "the second reply", replies[1], replies[0])
		e.awaitLogin("sam", "wrong", kerr.SaslAuthenticationFailed)
		e.awaitLogin("nobody", "wrong", kerr.SaslAuthenticationFailed)
		resp := e.authenticate(e.handshake(1, scram.SHA256), "n,,n=nobody,r=abc")
		e.code("an unknown user's first message", resp.ErrorCode, byKind(nil, kerr.SaslAuthenticationFailed))
	})
	e.run("little is served before a login", func(e *env) {
		conn := e.dial(b)
		e.code("ApiVersions", ask(e, conn, &kmsg.ApiVersionsRequest{}).ErrorCode, nil)
		must(conn.Send(&kmsg.MetadataRequest{}))(e)
		e.ok(conn.WaitClosed(e.ctx))

		conn = e.dial(b)
		resp := ask(e, conn, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: scram.SHA512})
		e.code("another mechanism", resp.ErrorCode, kerr.UnsupportedSaslMechanism)
		equal(e, "the mechanisms", len(resp.SupportedMechanisms), 2)
		e.ok(conn.WaitClosed(e.ctx))

		conn = e.dial(b)
		must(conn.Write(binary.BigEndian.AppendUint32(nil, byKind[uint32](17<<10, 1<<20))))(e)
		e.ok(conn.WaitClosed(e.ctx))
	})
	e.run("SCRAM users come and go", func(e *env) {
		equal(e, "sam's credentials", must(e.admin().DescribeUserSCRAMs(e.ctx, "sam"))(e)["sam"].CredInfos, []kadm.CredInfo{{Mechanism: kadm.ScramSha256, Iterations: 4096}})
		remove := &kmsg.AlterUserSCRAMCredentialsRequest{Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: "sam", Mechanism: 1}}}
		equal(e, "the removal", outcome(ask(e, b, remove)), "")
		equal(e, "the second", outcome(ask(e, b, remove)), "RESOURCE_NOT_FOUND")
		e.awaitLogin("sam", passwordOf("sam"), kerr.SaslAuthenticationFailed)
		weak := &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			{Name: "sam", Mechanism: 1, Iterations: 1, Salt: []byte("s"), SaltedPassword: []byte("p")}}}
		equal(e, "one iteration", outcome(ask(e, b, weak)), "UNACCEPTABLE_CREDENTIAL")
	})
	if b.Kind == harness.Kafka {
		return
	}
	e.run("a large order from a stranger is not decoded", func(e *env) {
		order := &kmsg.UpdateMetadataRequest{Version: 7, TopicStates: make([]kmsg.UpdateMetadataRequestTopicState, 10000)}
		_, err := must(e.logIn("PLAIN", "alice", passwordOf("alice")))(e).Do(e.ctx, order)
		e.assert(err != nil, "it was answered")
		e.ok(b.Process().WaitForOutput(e.ctx, "denied by the ACLs"))
	})
	e.run("no secret is shown", func(e *env) {
		shown := b.Process().Stderr()
		for _, setting := range must(e.admin().DescribeBrokerConfigs(e.ctx, b.ID))(e)[0].Configs {
			shown += setting.MaybeValue()
		}
		e.contains(shown, "SASL login failed")
		e.assert(!strings.Contains(shown, "hunter2"), "a password is in:\n%s", shown)
	})
	e.ok(silent.WaitClosed(e.ctx))
}

func TestLoginsAreRenewed(t *testing.T) {
	const lifetime = 2 * time.Second
	e := unstartedSecured(t, 2, []string{"admin", "alice"}, map[string]string{"connections.max.reauth.ms": fmt.Sprint(lifetime.Milliseconds())})
	e.ok(e.Start(e.ctx))
	must(e.CreateTopic(e.ctx, harness.Topic{Name: "t", Partitions: 2}))(e)
	load := must(e.StartLoad(e.ctx, "t"))(e)
	defer load.Close()
	const alice = "\x00alice\x00alice-hunter2"
	lapsed, turncoat, renewing := e.handshake(1, "PLAIN"), e.handshake(1, "PLAIN"), must(e.logIn("PLAIN", "alice", passwordOf("alice")))(e)
	equal(e, "the lifetime", e.authenticate(lapsed, alice).SessionLifetimeMillis, lifetime.Milliseconds())
	e.code("the login", e.authenticate(turncoat, alice).ErrorCode, nil)
	for began := time.Now(); time.Since(began) < lifetime*3/2; {
		e.ok(load.Advance(e.ctx, 50))
	}
	e.ok(load.Finish(e.ctx))

	must(renewing.Do(e.ctx, &kmsg.MetadataRequest{}))(e)
	must(lapsed.Send(&kmsg.MetadataRequest{}))(e)
	e.ok(lapsed.WaitClosed(e.ctx))
	e.code("the second handshake", ask(e, turncoat, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}).ErrorCode, nil)
	e.code("another user", e.authenticate(turncoat, "\x00admin\x00admin-hunter2").ErrorCode, kerr.SaslAuthenticationFailed)
}

func TestZooKeeperDigestHidesCredentials(t *testing.T) {
	e := unstartedSecured(t, 1, []string{"admin"}, nil)
	b := e.Broker(1)
	b.Kind = harness.Zurau
	e.ok(e.Start(e.ctx))
	e.output("", "kafka-configs.sh --zookeeper %s --alter --entity-type users --entity-name sam --add-config 'SCRAM-SHA-256=[password=first]'", e.Connect())
	e.awaitLogin("sam", "first", nil)
	e.ok(b.Stop(e.ctx))

	maps.Copy(b.Settings, map[string]string{"zookeeper.set.acl": "true", "zookeeper.digest.username": "brokers", "zookeeper.digest.password": "hunter2"})
	e.ok(b.Start(e.ctx))
	e.contains(b.Process().Stderr(), "anyone may read /config/users")
	flag := "--zk-tls-config-file " + b.PropertiesFile()
	e.output("", "zookeeper-security-migration.sh --zookeeper.connect %s --zookeeper.acl secure %s", e.Connect(), flag)
	e.output("", "kafka-configs.sh --zookeeper %s %s --alter --entity-type users --entity-name 'a b' --add-config 'SCRAM-SHA-256=[password=second]'", e.Connect(), flag)
	e.awaitLogin("a b", "second", nil)
	for _, path := range []string{"/config/users/sam", "/config/users/a%20b", "/zurau/secret"} {
		_, err := e.zk().Get(e.ctx, path)
		e.assert(errors.Is(err, zkclient.ErrNoAuth), "a stranger's read of %s: %v", path, err)
	}
	e.contains(e.output("", "zookeeper-shell.sh %s %s get /config/users/sam", e.Connect(), flag), "stored_key=")
	e.contains(e.shell("", "kafka-acls.sh --zookeeper %s --add --allow-principal User:eve --cluster", e.Connect()).Stdout, "ZooKeeper's ACL denies access")
	must(e.CreateTopic(e.ctx, harness.Topic{Name: "t"}))(e)

	e.output("", "zookeeper-security-migration.sh --zookeeper.connect %s --zookeeper.acl unsecure %s", e.Connect(), flag)
	e.contains(e.znode("/config/users/sam"), "stored_key=")
}

func TestBrokenSecuritySettingsStopTheStart(t *testing.T) {
	e := unstartedSecured(t, 1, []string{"admin"}, nil)
	e.ok(harness.StartZooKeeper(e.ctx, e.ZooKeeper...))
	e.writeFile("junk.jks", "junk")
	e.writeFile("zookeeper.conf", `Client { org.apache.zookeeper.server.auth.DigestLoginModule required user="kafka" password="hunter2"; };`)
	b := e.Broker(1)
	b.Kind = harness.Zurau
	good := b.Settings
	for _, row := range [][]string{
		{"ssl.keystore.location", "listener.security.protocol.map=PLAINTEXT:SSL"},
		{"absent.jks", "listener.security.protocol.map=PLAINTEXT:SASL_SSL", "ssl.keystore.location=absent.jks"},
		{"junk.jks: it is not JKS", "listener.security.protocol.map=PLAINTEXT:SSL", "ssl.keystore.location=" + e.Dir + "/junk.jks"},
		{"listener HTTP", "http.ssl.enable=true"},
		{"sasl.jaas.config: line 1", `listener.name.plaintext.plain.sasl.jaas.config=Module required password="hunter2`},
		{"super.users", "super.users=admin"},
		{"zookeeper.ssl.truststore.location", "zookeeper.ssl.client.enable=true", "zookeeper.ssl.truststore.location=absent.jks"},
		{"neither a Krb5LoginModule entry", "sasl.jaas.file=" + e.Dir + "/zookeeper.conf"},
	} {
		b.Settings = maps.Clone(good)
		for _, pair := range row[1:] {
			key, value, _ := strings.Cut(pair, "=")
			b.Settings[key] = value
		}
		e.ok(b.Launch(e.ctx))
		result := must(b.WaitForExit(e.ctx))(e)
		e.contains(result.Stderr, row[0])
		e.contains(e.shell("", "zurau check %s", b.PropertiesFile()).Stdout, row[0])
		e.assert(result.Status == 1 && !strings.Contains(result.Stderr, "hunter2"), "status %d:\n%s", result.Status, result.Stderr)
	}
}
