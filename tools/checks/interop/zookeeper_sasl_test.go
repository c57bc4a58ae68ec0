//go:build interop

package interop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/tools/checks/harness"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

const digestModule = "org.apache.zookeeper.server.auth.DigestLoginModule required "

// requireSASL gives ZooKeeper a JAAS Server section. It names a Kerberos client by the first part of its principal.
func (k kerberized) requireSASL(entry string) {
	for _, z := range k.ZooKeeper {
		maps.Copy(z.Settings, map[string]string{
			"authProvider.1":                   "org.apache.zookeeper.server.auth.SASLAuthenticationProvider",
			"kerberos.removeHostFromPrincipal": "true", "kerberos.removeRealmFromPrincipal": "true",
		})
		z.Env = []string{"JDK_JAVA_OPTIONS=" + k.kdc.JavaFlag() + " -Djava.security.auth.login.config=" + k.writeFile("zookeeper.jaas", "Server { "+entry+" };")}
	}
}

// checkProtected fails if a stranger could change any znode that Kafka would protect, or read a secret one, or if
// any ACL was ever changed. So a znode that is closed now has been closed since it was made.
func (r *rig) checkProtected(ctx context.Context) error {
	stranger, err := r.Session(ctx)
	if err != nil {
		return err
	}
	seen := 0
	for paths := []string{"/"}; len(paths) > 0; paths = paths[1:] {
		path := paths[0]
		acl, err := stranger.GetACL(ctx, path)
		stat, statErr := stranger.Stat(ctx, path)
		children, childrenErr := stranger.Children(ctx, path)
		if failure := cmp.Or(err, statErr, childrenErr); errors.Is(failure, zkclient.ErrNoNode) || errors.Is(failure, zkclient.ErrNoAuth) {
			continue
		} else if failure != nil {
			return failure
		}
		open := slices.ContainsFunc(acl, func(e zkclient.ACL) bool { return e.Perms != zkclient.PermRead && e.Scheme+":"+e.ID != "sasl:kafka" })
		if open && path != "/consumers" || stat.Aversion > 0 || slices.Contains([]string{"/config/users", "/config/brokers", "/zurau/secret"}, path) {
			return fmt.Errorf("%s has the ACL %v, of version %d", path, acl, stat.Aversion)
		}
		for _, child := range children {
			paths = append(paths, strings.TrimSuffix(path, "/")+"/"+child)
		}
		seen++
	}
	if seen < 15 {
		return fmt.Errorf("only %d znodes could be read", seen)
	}
	return nil
}

func TestZooKeeperBySASL(t *testing.T) {
	for _, mechanism := range []string{"DIGEST-MD5", "GSSAPI"} {
		t.Run(mechanism, func(t *testing.T) {
			k := newKerberized(t, harness.Options{Kinds: []harness.Kind{harness.Zurau}, ZooKeeper: harness.Apache, Chroot: "/kafka",
				Settings: map[string]string{"zookeeper.set.acl": "true", "zookeeper.session.timeout.ms": "4000"}})
			server, own, other := digestModule+`user_kafka="geheimnis-ü\"" user_alice="hunter2";`, digestModule+`username="kafka" password="geheimnis-ü\"";`, digestModule+`username="alice" password="hunter2";`
			wrong, cause := digestModule+`username="kafka" password="hunter2";`, "refused the credentials"
			if mechanism == "GSSAPI" {
				server, own, other = k.kdc.Entry("zookeeper/localhost"), k.kdc.Entry(brokerPrincipal), k.kdc.Entry("alice")
				k.ok(k.kdc.Admin(k.ctx, "ktadd -k "+k.path("new.keytab")+" alice"))
				k.ok(os.Rename(k.kdc.Keytab("alice"), k.path("old.keytab")))
				k.ok(os.Rename(k.path("new.keytab"), k.kdc.Keytab("alice")))
				wrong, cause = strings.Replace(other, k.kdc.Keytab("alice"), k.path("old.keytab"), 1), "key version 2 of"
			}
			z, b := k.ZooKeeper[0], k.Broker(1)
			as := func(entry, line string) harness.Result {
				return k.sh("KAFKA_OPTS='%s -Djava.security.auth.login.config=%s' %s", k.kdc.JavaFlag(), k.writeFile("tool.jaas", "KafkaServer { "+k.kdc.Entry(brokerPrincipal)+" }; Client { "+entry+" };"), line)
			}
			refused := func(entry, line, want string) {
				t.Helper()
				if result := as(entry, line); result.Status == 0 || !strings.Contains(result.Stdout+result.Stderr, want) || strings.Contains(result.Stdout+result.Stderr, "hunter2") {
					t.Errorf("%s: want %q, got %+v", line, want, result)
				}
			}
			k.requireSASL(server)
			z.Env[0] += " -Dfile.encoding=UTF-8"
			k.giveJAAS(b, "Client { "+own+" };")
			k.ok(k.Start(k.ctx))

			create, check := "kafka-topics.sh --create --topic t --partitions 1 --replication-factor 1 --zookeeper "+k.Connect(), "zurau check "+b.PropertiesFile()
			refused(other, create, "ZooKeeper's ACL denies access")
			refused(other, check, "belong to sasl:kafka")
			refused(wrong, create, cause)
			refused(wrong, check, cause)
			for _, line := range []string{create, check} {
				if result := as(own, line); result.Status != 0 {
					t.Fatalf("%s: %+v", line, result)
				}
			}
			must(k.WaitInSync(k.ctx, "t"))(k.rig)
			if mechanism == "GSSAPI" {
				// The KDC knows only zookeeper/localhost, so each refusal shows the name that was asked for.
				for options, want := range map[string]string{
					"-Dzookeeper.server.principal=zookeeper/localhost@EXAMPLE.TEST -Dzookeeper.sasl.client.username=zk": "t\n",
					"-Dzookeeper.server.principal=zookeeper/ensemble":                                                   "zookeeper/ensemble@EXAMPLE.TEST",
					"-Dzookeeper.sasl.client.username=zk":                                                               "zk/localhost@EXAMPLE.TEST",
					"-Dzookeeper.server.realm=OTHER.TEST":                                                               "krbtgt/OTHER.TEST@EXAMPLE.TEST",
					"-Dzookeeper.sasl.clientconfig=KafkaServer":                                                         "t\n",
				} {
					result := as(own, `sh -c 'KAFKA_OPTS="$KAFKA_OPTS `+options+`" kafka-topics.sh --list --zookeeper `+k.Connect()+"'")
					if result.Stdout != want && (result.Status == 0 || want == "t\n" || !strings.Contains(result.Stdout, want)) {
						t.Errorf("%s: want %q, got %+v", options, want, result)
					}
				}
			}

			// The session lasts over a reconnection, and one that has expired gets a successor. Each logs in again.
			before := must(b.Registration(k.ctx))(k.rig).Session
			if !testing.Short() {
				k.ok(z.Stop(k.ctx))
				k.ok(harness.StartZooKeeper(k.ctx, z))
				k.createTopic("after-reconnection", 1)
				if must(b.Registration(k.ctx))(k.rig).Session != before {
					t.Error("the session did not outlast ZooKeeper's restart")
				}
			}
			b.Pause()
			k.ok(b.WaitDeregistered(k.ctx))
			b.Resume()
			k.ok(b.WaitReady(k.ctx))
			k.createTopic("after-expiry", 1)
			k.ok(k.checkProtected(k.ctx))

			if !testing.Short() && mechanism == "DIGEST-MD5" {
				k.ok(z.Stop(k.ctx))
				z.Env = nil
				k.ok(harness.StartZooKeeper(k.ctx, z))
				refused(own, create, "has no SASL")
				k.ok(b.Process().WaitForOutput(k.ctx, "has no SASL"))
			}
		})
	}
}

func TestKerberizedKafkaIsReplacedAndComesBack(t *testing.T) {
	if testing.Short() {
		t.Skip("it restarts three brokers twice")
	}
	k := newKerberized(t, harness.Options{Kinds: slices.Repeat([]harness.Kind{harness.Kafka}, 3), Chroot: "/kafka",
		Settings: map[string]string{"zookeeper.set.acl": "true", "min.insync.replicas": "2"}})
	k.requireSASL(k.kdc.Entry("zookeeper/localhost"))
	stores := k.storeSettings()
	for _, b := range k.Brokers {
		// Clients use the first listener. The brokers use one with TLS, and renew their logins there.
		listeners := fmt.Sprintf("SASL_PLAINTEXT://%s,SASL_SSL://127.0.0.1:%d", b.Addr, must(k.Ports.Reserve(1))(k.rig))
		maps.Copy(b.Settings, stores)
		maps.Copy(b.Settings, map[string]string{
			"listeners": listeners, "security.inter.broker.protocol": "SASL_SSL", "listener.name.sasl_ssl.gssapi.connections.max.reauth.ms": "5000",
			"sasl.kerberos.principal.to.local.rules": "RULE:[1:$1@$0](alice@EXAMPLE.TEST)s/(.*)@.*/app-$1/,DEFAULT",
		})
		k.giveJAAS(b, "Client { "+k.kdc.Entry(brokerPrincipal)+" };")
	}
	k.ok(k.Start(k.ctx))
	k.allow("app-alice", "--producer --consumer --topic '*' --group '*' --transactional-id '*'")
	k.clientFile("applications", k.kdc.Entry("alice")+"\nsasl.kerberos.krb5.conf="+k.kdc.Conf)
	variables := append(strings.Fields(k.kinit(k.kdc, "alice", "")), "JDK_JAVA_OPTIONS="+k.kdc.JavaFlag(), k.applicationsVariable())
	secured := func(c consumer, args ...string) consumer {
		return consumer{c.name, func(r *rig, s subscription) harness.Command {
			cmd := c.command(r, s)
			cmd.Args, cmd.Env = slices.Insert(cmd.Args, 1, args...), variables
			return cmd
		}}
	}
	alice := kadm.NewClient(must(kgo.NewClient(kgo.SeedBrokers(strings.Split(k.Bootstrap(), ",")...), kgo.SASL(must(k.kdc.Login("alice"))(k.rig))))(k.rig))
	defer alice.Close()

	watching, stopWatching := context.WithCancel(k.ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stopWatching()
	watcher.Go(func() {
		for watching.Err() == nil {
			if err := k.checkProtected(watching); err != nil && watching.Err() == nil {
				t.Error(err)
				return
			}
			_ = wait.Sleep(watching, 500*time.Millisecond)
		}
	})
	k.underLoad([]consumer{secured(javaConsumer("java-3.9", java39)), secured(consumer{"kcat", kcatMember}, strings.Fields(kcatByKerberos)...)}, func(topics []string, allProgress, _ func()) {
		settled := func() {
			allProgress()
			k.ok(k.checkProtected(k.ctx))
			k.wait("alice to be denied a deletion", func() error {
				switch _, err := alice.DeleteTopic(k.ctx, "load"); {
				case err == nil:
					return harness.Fatal(errors.New("she has deleted the topic"))
				case !errors.Is(err, kerr.TopicAuthorizationFailed):
					return err
				}
				return nil
			})
		}
		k.roll(harness.Zurau, false, topics, settled)
		k.createTopic("made-by-zurau", 1)
		k.roll(harness.Kafka, false, append(topics, "made-by-zurau"), settled)
	})
}
