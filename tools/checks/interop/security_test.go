//go:build interop

package interop

import (
	"crypto/tls"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/auth"
	"github.com/zurau-mq/zurau/broker/auth/certs"
	"github.com/zurau-mq/zurau/broker/auth/scram"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/net/client"
	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// makeStores is run by a shell. broker.jks is real JKS, whose key has a password of its own;
// trust.jks is PKCS12, which keytool writes unless told otherwise. mallory signs for herself.
const makeStores = `set -e
key="-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
keytool="keytool -J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC -noprompt"
openssl req -x509 $key -subj /CN=ca -keyout ca.key -out ca.crt
openssl req -x509 $key -subj /O=Example/CN=Alice -keyout mallory.key -out mallory.crt
echo subjectAltName=IP:127.0.0.1 > ext
for who in broker Alice; do
  openssl req $key -subj /O=Example/CN=$who -keyout $who.key | openssl x509 -req -extfile ext -CA ca.crt -CAkey ca.key -CAcreateserial -out $who.crt
done
for who in broker Alice mallory; do openssl pkcs12 -export -inkey $who.key -in $who.crt -name own -out $who.p12 -passout pass:store-secret; done
$keytool -importkeystore -srckeystore broker.p12 -srcstorepass store-secret -srcalias own -destkeystore broker.jks -deststoretype JKS -deststorepass store-secret -destkeypass key-secret
$keytool -importcert -file ca.crt -keystore trust.jks -storepass store-secret`

func (r *rig) path(name string) string { return filepath.Join(r.Dir, name) }

func (r *rig) writeFile(name, text string) string {
	r.Helper()
	r.ok(os.WriteFile(r.path(name), []byte(text), 0o600))
	return r.path(name)
}

// sh runs a command line in the cluster's folder.
func (r *rig) sh(format string, args ...any) harness.Result {
	r.Helper()
	cmd := must(harness.Shell(fmt.Sprintf(format, args...)))(r)
	cmd.Dir = r.Dir
	return must(cmd.Run(r.ctx))(r)
}

func (r *rig) mustSh(format string, args ...any) string {
	r.Helper()
	result := r.sh(format, args...)
	if result.Status != 0 {
		r.Fatalf("%s: %+v", fmt.Sprintf(format, args...), result)
	}
	return result.Stdout
}

// storeSettings makes the stores, and returns a broker's settings for them.
func (r *rig) storeSettings() map[string]string {
	r.mustSh("%s", makeStores)
	return map[string]string{
		"ssl.keystore.location": r.path("broker.jks"), "ssl.keystore.password": "store-secret", "ssl.key.password": "key-secret",
		"ssl.truststore.location": r.path("trust.jks"), "ssl.truststore.password": "store-secret",
		"authorizer.class.name": "kafka.security.authorizer.AclAuthorizer",
	}
}

// An attempt is one way into a broker, as Java's properties and as kcat's.
type attempt struct {
	name, addr, java, kcat string
	admitted               bool
}

func (r *rig) attempts(ssl, saslSSL string) (all []attempt) {
	trust := "ssl.truststore.location=" + r.path("trust.jks") + "\nssl.truststore.password=store-secret\n"
	for _, who := range []string{"Alice", "mallory"} {
		all = append(all, attempt{
			"certificate of " + who, ssl,
			trust + "security.protocol=SSL\nssl.keystore.type=PKCS12\nssl.keystore.password=store-secret\nssl.keystore.location=" + r.path(who+".p12"),
			fmt.Sprintf("-X security.protocol=ssl -X ssl.key.location=%s.key -X ssl.certificate.location=%[1]s.crt", who), who == "Alice",
		})
	}
	for _, mechanism := range []string{"PLAIN", scram.SHA256, scram.SHA512} {
		module := "scram.Scram"
		if mechanism == "PLAIN" {
			module = "plain.Plain"
		}
		for _, password := range []string{mechanism + "-secret", "wrong"} {
			all = append(all, attempt{
				mechanism + " with " + password, saslSSL,
				trust + fmt.Sprintf("security.protocol=SASL_SSL\nsasl.mechanism=%s\n"+
					`sasl.jaas.config=org.apache.kafka.common.security.%sLoginModule required username="alice" password="%s";`, mechanism, module, password),
				fmt.Sprintf("-X security.protocol=sasl_ssl -X sasl.mechanism=%s -X sasl.username=alice -X sasl.password=%s", mechanism, password), password != "wrong",
			})
		}
	}
	return all
}

func TestClientsConnectByEachMechanism(t *testing.T) {
	r := newRig(t, harness.Options{Kinds: []harness.Kind{harness.Zurau}})
	b, port := r.Broker(1), must(r.Ports.Reserve(2))(r)
	ssl, saslSSL := fmt.Sprint("127.0.0.1:", port), fmt.Sprint("127.0.0.1:", port+1)
	maps.Copy(b.Settings, r.storeSettings())
	maps.Copy(b.Settings, map[string]string{
		"listeners": b.Settings["listeners"] + ",SSL://" + ssl + ",SASL_SSL://" + saslSSL, "super.users": "User:ANONYMOUS",
		"ssl.client.auth": "required", "ssl.principal.mapping.rules": "RULE:^CN=(.*?),O=Example$/$1/L",
		"sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512", "sasl.plain.users.alice": "PLAIN-secret", "http.ssl.enable": "true",
	})
	r.ok(r.Start(r.ctx))
	r.createTopic("secret", 1)
	// Kafka's own tools write what Zurau's then read.
	java := func(class string, args ...string) {
		must(must(harness.JVM{}.Command(r.ctx, class, append(args, "--bootstrap-server", b.Addr)...))(r).Output(r.ctx))(r)
	}
	java("kafka.admin.ConfigCommand", "--alter", "--user", "alice", "--add-config", "SCRAM-SHA-256=[password=SCRAM-SHA-256-secret]")
	r.mustSh("kafka-configs.sh --bootstrap-server %s --alter --user alice --add-config 'SCRAM-SHA-512=[iterations=8192,password=SCRAM-SHA-512-secret]'", b.Addr)
	java("kafka.admin.AclCommand", "--add", "--allow-principal", "User:alice", "--producer", "--topic", "secret")

	attempts, files, admitted := r.attempts(ssl, saslSSL), []string{"secret"}, 0
	for i, a := range attempts {
		file := r.writeFile(fmt.Sprint(i, ".properties"), a.java+"\nbootstrap.servers="+a.addr)
		files = append(files, file)
		for name, result := range map[string]harness.Result{
			"kcat":     r.sh("echo kcat | kcat -P -t secret -b %s -X ssl.ca.location=ca.crt %s", a.addr, a.kcat),
			"franz-go": r.sh("echo franz-go | kafka-console-producer.sh --bootstrap-server %s --producer.config %s --topic secret", a.addr, file),
		} {
			if a.admitted != (result.Status == 0) || !a.admitted && !regexp.MustCompile(`(?i)authentication|certificate|SSL|broken pipe|reset`).MatchString(result.Stderr) {
				t.Errorf("%s by %s: %+v", name, a.name, result)
			}
		}
	}
	for i, got := range strings.Split(strings.TrimSpace(must(r.java(java39, "Login", files...).Output(r.ctx))(r)), "\n") {
		if a := attempts[i]; a.admitted && got == "ok" {
			admitted++
		} else if a.admitted || !strings.Contains(got, "AuthenticationException") {
			t.Errorf("Java by %s: %s", a.name, got)
		}
	}
	if got := len(must(r.ReadTopic(r.ctx, "secret"))(r)[0]); got != 3*admitted || admitted != 4 {
		t.Errorf("%d records were written, and Java was let in %d times; want 12 and 4", got, admitted)
	}

	keys := must(certs.ClientKeys(&config.Security{
		SSLTruststoreLocation: r.path("ca.crt"), SSLKeystoreLocation: r.path("Alice.p12"), SSLKeystorePassword: "store-secret",
	}, nil))(r)
	r.ok(must((&tls.Dialer{Config: keys.Client()}).DialContext(r.ctx, "tcp", b.HTTPAddr))(r).Close())
}

func TestSecuredKafkaIsReplacedOnItsOwnSettings(t *testing.T) {
	var keys *certs.Keys
	secure := func(host string) *tls.Config { return keys.Client(host) }
	admin, _ := auth.Login(scram.SHA512, "admin", "admin-secret") // the mechanism is known
	r := newRig(t, harness.Options{
		Kinds:  sized([]harness.Kind{harness.Kafka, harness.Kafka}, []harness.Kind{harness.Kafka, harness.Kafka, harness.Kafka}),
		Dialer: client.Dialer{TLS: secure, SASL: admin}, ClientOptions: []kgo.Opt{kgo.SASL(admin), kgo.DialTLSConfig(&tls.Config{InsecureSkipVerify: true})},
	})
	stores := r.storeSettings()
	keys = must(certs.ClientKeys(&config.Security{SSLTruststoreLocation: r.path("ca.crt"), SSLEndpointIdentificationAlgorithm: "https"}, nil))(r)
	jaas := "-Djava.security.auth.login.config=" + r.writeFile("jaas.conf", `KafkaServer {
		org.apache.kafka.common.security.scram.ScramLoginModule required
		username="admin" // between brokers
		password="admin-secret";
	};`)
	for _, b := range r.Brokers {
		maps.Copy(b.Settings, stores)
		maps.Copy(b.Settings, map[string]string{
			"listeners": "SASL_SSL://" + b.Addr, "security.inter.broker.protocol": "SASL_SSL", "super.users": "User:admin", "connections.max.reauth.ms": "5000",
			"sasl.enabled.mechanisms": scram.SHA512, "sasl.mechanism.inter.broker.protocol": scram.SHA512,
		})
		b.JVM.Flags, b.Env = []string{jaas}, []string{"KAFKA_OPTS=" + jaas}
	}
	r.ok(harness.StartZooKeeper(r.ctx, r.ZooKeeper...))
	for _, user := range []string{"admin", "alice"} {
		r.mustSh("kafka-configs.sh --zookeeper %s --alter --user %s --add-config 'SCRAM-SHA-512=[password=%[2]s-secret]'", r.Connect(), user)
	}
	r.ok(r.Start(r.ctx))
	r.createTopic("load", 3)
	load := must(r.StartLoad(r.ctx, "load"))(r)
	defer load.Close()

	// An ACL written through either kind of broker holds on all, also on those that start later.
	grantThrough := func(b *harness.Broker, topic string, pattern kmsg.ACLResourcePatternType) {
		r.createTopic(topic, 1)
		seenOnAll := func(want bool) {
			for _, observer := range r.Brokers {
				r.wait(fmt.Sprintf("%s to show %s: %t", observer.Name, topic, want), func() error { return r.checkSees(observer.Addr, secure, "alice-secret", topic, want) })
			}
		}
		seenOnAll(false)
		acl := aclOfAlice(topic, pattern)
		r.ok(kerr.ErrorForCode(must(acl.RequestWith(r.ctx, b))(r).Results[0].ErrorCode))
		seenOnAll(true)
	}
	grantThrough(r.Broker(1), "before", kmsg.ACLResourcePatternTypePrefixed)
	for _, b := range r.Brokers {
		r.ok(load.Advance(r.ctx, 100))
		r.ok(b.Stop(r.ctx))
		b.Kind = harness.Zurau
		r.rejoin(b, "load")
		r.ok(r.checkSees(b.Addr, secure, "alice-secret", "before", true))
		if b.ID == 1 {
			for _, writer := range r.Brokers[:2] {
				grantThrough(writer, "literal-by-"+writer.Name, kmsg.ACLResourcePatternTypeLiteral)
				grantThrough(writer, "prefixed-by-"+writer.Name, kmsg.ACLResourcePatternTypePrefixed)
			}
		}
	}
	r.ok(load.Advance(r.ctx, 100))
	r.ok(load.Finish(r.ctx))
	r.ok(r.WaitIdentical(r.ctx, "load"))
}

func aclOfAlice(topic string, pattern kmsg.ACLResourcePatternType) *kmsg.CreateACLsRequest {
	return &kmsg.CreateACLsRequest{Version: 3, Creations: []kmsg.CreateACLsRequestCreation{{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: topic, ResourcePatternType: pattern,
		Principal: "User:alice", Host: "*", Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
	}}}
}

// checkSees fails unless the broker lets alice see the topic, or does not.
func (r *rig) checkSees(addr string, secure func(string) *tls.Config, password config.Secret, topic string, want bool) error {
	conn, err := client.Dialer{TLS: secure, SASL: must(auth.Login(scram.SHA512, "alice", password))(r)}.Dial(r.ctx, addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	resp, err := conn.Do(r.ctx, &kmsg.MetadataRequest{Version: 9, Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}})
	if err == nil && want != (resp.(*kmsg.MetadataResponse).Topics[0].ErrorCode == 0) {
		return fmt.Errorf("%s answers %+v", addr, resp)
	}
	return err
}

func TestApacheZooKeeperByTLS(t *testing.T) {
	r := newRig(t, harness.Options{Kinds: []harness.Kind{harness.Zurau}, ZooKeeper: harness.Apache, Chroot: "/kafka"})
	r.storeSettings()
	z, b, port := r.ZooKeeper[0], r.Broker(1), must(r.Ports.Reserve(1))(r)
	maps.Copy(z.Settings, map[string]string{
		"secureClientPort": fmt.Sprint(port), "secureClientPortAddress": "127.0.0.1", "serverCnxnFactory": "org.apache.zookeeper.server.NettyServerCnxnFactory",
		"ssl.keyStore.location": r.path("broker.p12"), "ssl.keyStore.password": "store-secret",
		"ssl.trustStore.location": r.path("trust.jks"), "ssl.trustStore.password": "store-secret",
		"authProvider.sasl": "org.apache.zookeeper.server.auth.SASLAuthenticationProvider",
	})
	secure := fmt.Sprintf("127.0.0.1:%d/kafka", port)
	maps.Copy(b.Settings, map[string]string{
		"zookeeper.connect": secure, "zookeeper.set.acl": "true", "zookeeper.ssl.client.enable": "true",
		"zookeeper.ssl.keystore.location": r.path("Alice.p12"), "zookeeper.ssl.keystore.password": "store-secret", "zookeeper.ssl.truststore.location": r.path("ca.crt"),
	})
	r.ok(harness.StartZooKeeper(r.ctx, z))
	r.ok(b.Launch(r.ctx))
	r.ok(b.Process().WaitForOutput(r.ctx, "broker started"))
	const create = "kafka-topics.sh --create --topic t --partitions 1 --replication-factor 1 --zookeeper "
	if result := r.sh(create+"%s", r.Connect()); !strings.Contains(result.Stdout, "ZooKeeper's ACL denies access") {
		t.Errorf("without a certificate: %+v", result)
	}
	r.mustSh(create+"%s --zk-tls-config-file %s", secure, b.PropertiesFile())
	must(r.WaitInSync(r.ctx, "t"))(r)
	r.ok(b.Stop(r.ctx))

	// These are the ACLs that Kafka leaves when it logs in by SASL.
	r.mustSh("zookeeper-security-migration.sh --zookeeper.acl unsecure --zookeeper.connect %s --zk-tls-config-file %s", secure, b.PropertiesFile())
	conn, _, err := zk.Connect([]string{z.Addr}, 10*time.Second, zk.WithLogInfo(false))
	r.ok(err)
	defer conn.Close()
	must(conn.SetACL("/kafka/brokers/ids", append(zk.WorldACL(zk.PermRead), zk.ACL{Perms: zk.PermAll, Scheme: "sasl", ID: "kafka"}), -1))(r)
	r.ok(b.Launch(r.ctx))
	if result := must(b.WaitForExit(r.ctx))(r); !strings.Contains(result.Stderr, "secured with ZooKeeper's SASL") {
		t.Errorf("on a tree secured with SASL: %+v", result)
	}
}

func TestSecurityPageWorksAsTyped(t *testing.T) {
	r := newRig(t, harness.Options{}) // Only its folder is used: the page starts the servers.
	recipe, _, _ := strings.Cut(string(must(os.ReadFile("../../../docs/security.md"))(r)), "\n## TLS")
	blocks := harness.Blocks(recipe, "")
	if len(blocks) != 6 {
		t.Fatalf("the first recipe has %d blocks, want 6", len(blocks))
	}
	makeKeys, brokerConfig, addAdmin, addAlice, aliceConfig, useIt := blocks[0], blocks[1], blocks[2], blocks[3], blocks[4], blocks[5]
	network := must(harness.NewNetwork(r.ctx, "kafka1", "kafka2", "kafka3", "client"))(r)
	t.Cleanup(network.Close)
	first, outside := network.Hosts[0], network.Hosts[3]
	run := func(host *harness.Host, script string) string {
		t.Helper()
		return must(r.shellOn(host, "set -e\n"+script).Output(r.ctx))(r)
	}
	run(outside, makeKeys)
	for i, host := range network.Hosts[:3] {
		run(host, "cp ../client/ca.crt ../client/"+host.Name+".pem .")
		own := strings.NewReplacer("/var/lib", r.path(host.Name), "id: 1", fmt.Sprint("id: ", i+1), "//kafka1", "//"+host.Name, "kafka1.pem", host.Name+".pem")
		r.writeFile(host.Name+"/config.yaml", own.Replace(brokerConfig))
	}
	// The ensemble has its own test. One node stands in for it.
	r.spawn("zookeeper", r.shellOn(first, "exec zurau zookeeper --dir zookeeper --host 0.0.0.0 --port 2181"))
	r.wait("ZooKeeper", func() error {
		_, err := r.shellOn(first, "zookeeper-shell.sh kafka1:2181 ls /").Output(r.ctx)
		return err
	})
	run(first, addAdmin)
	for _, host := range network.Hosts[:3] {
		r.ok(r.spawn(host.Name, r.shellOn(host, "exec zurau broker config.yaml")).WaitForOutput(r.ctx, "broker started"))
	}
	run(first, addAlice)
	// Each broker reads her password and rights from ZooKeeper in its own time, and a refusal is final.
	keys := must(certs.ClientKeys(&config.Security{SSLTruststoreLocation: r.path("client/ca.crt")}, nil))(r)
	for _, host := range network.Hosts[:3] {
		secure := func(string) *tls.Config { return keys.Client(host.Name) }
		r.wait(host.Name+" to know alice", func() error { return r.checkSees(host.IP+":9092", secure, "alice-password", "first", true) })
	}
	r.writeFile("client/alice.properties", aliceConfig)
	if got := run(outside, useIt); got != "hello\n" {
		t.Errorf("alice read %q", got)
	}
	for line, want := range map[string]string{
		"echo hello | kafka-console-producer.sh --bootstrap-server kafka1:9092 --producer.config alice.properties --topic second": "TOPIC_AUTHORIZATION_FAILED",
		"kafka-topics.sh --zookeeper kafka1:2181 --delete --topic first":                                                          "ZooKeeper's ACL denies access",
		"zookeeper-shell.sh kafka1:2181 get /config/users/admin":                                                                  "(?i)denies access|permission",
		"zookeeper-shell.sh kafka1:2181 create /kafka-acl-changes/x":                                                              "(?i)denies access|permission",
	} {
		if result := must(r.shellOn(outside, line).Run(r.ctx))(r); result.Status == 0 || !regexp.MustCompile(want).MatchString(result.Stdout+result.Stderr) {
			t.Errorf("%s: %+v", line, result)
		}
	}
}
