//go:build interop

package interop

import (
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	krbclient "github.com/jcmturner/gokrb5/v8/client"
	krbconfig "github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	franzkerberos "github.com/twmb/franz-go/pkg/sasl/kerberos"

	"github.com/zurau-mq/zurau/net/client"
	"github.com/zurau-mq/zurau/tools/checks/harness"
)

const (
	brokerPrincipal = "kafka/localhost"
	gssapiClient    = "security.protocol=SASL_PLAINTEXT\nsasl.kerberos.service.name=kafka\n"
	cacheEntry      = "com.sun.security.auth.module.Krb5LoginModule required useTicketCache=true;"
)

// kerberized is a cluster whose listeners take only Kerberos, with its KDC. alice has no rights yet.
type kerberized struct {
	*rig
	kdc *harness.KDC
}

func startKDC(t *testing.T, dir, realm string, principals ...string) *harness.KDC {
	t.Helper()
	ports := new(harness.Ports)
	t.Cleanup(ports.Release)
	kdc, err := harness.StartKDC(t.Context(), dir, ports, realm)
	if err == nil {
		t.Cleanup(kdc.Kill)
		err = kdc.Add(t.Context(), principals...)
	}
	if err != nil {
		t.Fatal(err)
	}
	return kdc
}

// newKerberized starts only the KDC.
func newKerberized(t *testing.T, opts harness.Options) kerberized {
	kdc := startKDC(t, t.TempDir(), "EXAMPLE.TEST", brokerPrincipal, "zookeeper/localhost", "admin", "alice")
	admin, err := kdc.Login("admin")
	if err != nil {
		t.Fatal(err)
	}
	opts.Dialer, opts.ClientOptions = client.Dialer{SASL: admin}, []kgo.Opt{kgo.SASL(admin)}
	k := kerberized{newRig(t, opts), kdc}
	for _, b := range k.Brokers {
		maps.Copy(b.Settings, map[string]string{
			"listeners": "SASL_PLAINTEXT://" + b.Addr, "security.inter.broker.protocol": "SASL_PLAINTEXT", "sasl.kerberos.service.name": "kafka",
			"authorizer.class.name": "kafka.security.authorizer.AclAuthorizer", "super.users": "User:kafka;User:admin",
		})
		k.giveJAAS(b, "")
	}
	return k
}

// giveJAAS writes a broker's JAAS file, with more sections than KafkaServer, and names it as Kafka's scripts would.
func (k kerberized) giveJAAS(b *harness.Broker, more string) {
	file := k.writeFile(b.Name+".jaas", "KafkaServer { "+k.kdc.Entry(brokerPrincipal)+" };\n"+more)
	b.JVM.Flags = []string{k.kdc.JavaFlag(), "-Djava.security.auth.login.config=" + file}
	b.Env = []string{"KAFKA_OPTS=" + strings.Join(b.JVM.Flags, " ")}
}

// kinit fills a ticket cache, and returns the variables with which a command uses it.
func (k kerberized) kinit(kdc *harness.KDC, name, options string) string {
	variables := fmt.Sprintf("KRB5_CONFIG=%s KRB5CCNAME=FILE:%s", kdc.Conf, k.path(name+".cache"))
	k.mustSh("%s kinit %s -kt %s %s@%s", variables, options, kdc.Keytab(name), name, kdc.Realm)
	return variables
}

func (k kerberized) clientFile(name, entry string) string {
	return k.writeFile(name+".properties", gssapiClient+"bootstrap.servers="+k.Bootstrap()+"\nsasl.jaas.config="+entry)
}

func (k kerberized) allow(user string, rights string) {
	k.mustSh("KRB5_CONFIG=%s kafka-acls.sh --bootstrap-server %s --command-config %s --add --allow-principal User:%s %s",
		k.kdc.Conf, k.Bootstrap(), k.clientFile("admin", k.kdc.Entry("admin")), user, rights)
}

// logIn opens a connection to the first broker, and uses it.
func (k kerberized) logIn(login sasl.Mechanism) (*client.Conn, error) {
	conn, err := client.Dialer{SASL: login}.Dial(k.ctx, k.Broker(1).Addr)
	if err == nil {
		k.Cleanup(conn.Close)
		_, err = conn.Do(k.ctx, &kmsg.MetadataRequest{Version: 1})
	}
	return conn, err
}

const kcatByKerberos = "-X security.protocol=sasl_plaintext -X sasl.kerberos.min.time.before.relogin=0"

func TestKerberosClientsOfEachKind(t *testing.T) {
	k := newKerberized(t, harness.Options{Brokers: 1})
	partner, b := startKDC(t, k.kdc.Dir+"/..", "PARTNER.TEST", "Bob", "alice"), k.Broker(1)
	for _, kdc := range []*harness.KDC{k.kdc, partner} {
		k.ok(kdc.Admin(k.ctx, "addprinc -pw trust krbtgt/EXAMPLE.TEST@PARTNER.TEST"))
	}
	k.ok(os.WriteFile(k.kdc.Conf+".d/domains", []byte("[domain_realm]\nlocalhost = EXAMPLE.TEST\n"), 0o644))
	b.Settings["sasl.kerberos.principal.to.local.rules"] = `RULE:[1:$1@$0](B.*@PARTNER\.TEST)s/@.*//L,DEFAULT`
	k.ok(k.Start(k.ctx))
	k.createTopic("secret", 1)
	k.allow("alice --allow-principal User:bob", "--producer --topic secret")

	written, javaFiles, javaWants := 0, []string{"secret"}, []bool{}
	try := func(kdc *harness.KDC, name string, admitted bool) {
		variables, keytabFile := k.kinit(kdc, name, ""), k.clientFile(name+kdc.Realm, kdc.Entry(name))
		const produce = "echo tool | %s kafka-console-producer.sh --bootstrap-server %s --topic secret --producer.config %s"
		for way, result := range map[string]harness.Result{
			"a tool with the cache":  k.sh(produce, variables, b.Addr, k.clientFile("cache", cacheEntry)),
			"a tool with the keytab": k.sh(produce, "KAFKA_OPTS="+kdc.JavaFlag(), b.Addr, keytabFile),
			"kcat":                   k.sh("echo kcat | %s kcat -P -t secret -X message.timeout.ms=%d -b %s %s", variables, map[bool]int{true: 100000, false: 1000}[admitted], b.Addr, kcatByKerberos),
		} {
			if admitted != (result.Status == 0) {
				t.Errorf("%s@%s by %s: %+v", name, kdc.Realm, way, result)
			} else if admitted {
				written++
			}
		}
		javaFiles, javaWants = append(javaFiles, keytabFile), append(javaWants, admitted)
	}
	tryJava := func() {
		java := k.java(java39, "Login", javaFiles...)
		java.Env = []string{"JDK_JAVA_OPTIONS=" + k.kdc.JavaFlag()}
		for i, got := range strings.Split(strings.TrimSpace(must(java.Output(k.ctx))(k.rig)), "\n") {
			if javaWants[i] && got == "ok" {
				written++
			} else if javaWants[i] || !strings.Contains(got, "due to invalid credentials with SASL mechanism GSSAPI") {
				t.Errorf("Java with %s: %s", javaFiles[i+1], got)
			}
		}
	}
	try(k.kdc, "alice", true)
	try(partner, "Bob", true)
	if b.Kind == harness.Zurau { // Kafka lets her log in, and hangs up at her first request
		try(partner, "alice", false)
		k.ok(b.Process().WaitForOutput(k.ctx, `matches \"alice@PARTNER.TEST\"`))
	}
	tryJava()

	conf := must(krbconfig.NewFromString("[libdefaults]\nudp_preference_limit = 1\n[realms]\nEXAMPLE.TEST = {\nkdc = " + k.kdc.Addr + "\n}\n"))(k.rig)
	own := krbclient.NewWithKeytab("alice", k.kdc.Realm, must(keytab.Load(k.kdc.Keytab("alice")))(k.rig), conf)
	defer own.Destroy()
	conn := must(client.Dialer{SASL: franzkerberos.Auth{Client: own, Service: "kafka"}.AsMechanism()}.Dial(k.ctx, strings.Replace(b.Addr, "127.0.0.1", "localhost", 1)))(k.rig)
	defer conn.Close()
	if resp := must(conn.Do(k.ctx, &kmsg.MetadataRequest{Version: 1}))(k.rig).(*kmsg.MetadataResponse); len(resp.Topics) != 1 {
		t.Errorf("franz-go's own Kerberos client sees %+v", resp.Topics)
	}

	for _, enctype := range cases(1, "arcfour-hmac", "aes256-sha2", "aes128-cts") {
		k.ok(k.kdc.Admin(k.ctx, "ktadd -e "+enctype+":normal -k "+k.kdc.Keytab(brokerPrincipal)+" "+brokerPrincipal))
		k.ok(k.kdc.Admin(k.ctx, "setstr "+brokerPrincipal+" session_enctypes "+enctype))
		javaFiles, javaWants = javaFiles[:1], nil
		try(k.kdc, "alice", true)
		tryJava()
	}
	if got := len(must(k.ReadTopic(k.ctx, "secret"))(k.rig)[0]); got != written {
		t.Errorf("%d records were written, want %d", got, written)
	}
}

func TestKerberosRulesAreKafkas(t *testing.T) {
	r := newRig(t, harness.Options{})
	const table = "../../../broker/auth/kerberos/testdata/rules.txt"
	if got := must(r.java(java39, "ShortNames", table).Output(r.ctx))(r); got != string(must(os.ReadFile(table))(r)) {
		t.Errorf("Kafka gives:\n%s", got)
	}
}

func TestKerberosKeysRotateAndTicketsRenew(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for tickets to end")
	}
	const life = 8 * time.Second
	k := newKerberized(t, harness.Options{Brokers: 2, Settings: map[string]string{"connections.max.reauth.ms": "600000"}})
	k.ok(os.WriteFile(k.kdc.Conf+".d/skew", []byte("[libdefaults]\nclockskew = 3\n"), 0o644))
	k.ok(k.kdc.Admin(k.ctx, fmt.Sprintf("modprinc -maxlife %s %s", life, brokerPrincipal)))
	k.ok(k.Start(k.ctx))
	k.createTopic("load", 2)
	load := must(k.StartLoad(k.ctx, "load"))(k.rig)
	defer load.Close()
	outlast := func(d time.Duration) {
		for began := time.Now(); time.Since(began) < d; {
			k.ok(load.Advance(k.ctx, 20))
		}
	}

	// A tool outlives the ticket in its cache, and Java's client the tickets for the brokers.
	k.allow("alice", "--consumer --topic load --group '*'")
	tool := must(harness.Shell(fmt.Sprintf("%s exec kafka-console-consumer.sh --bootstrap-server %s --topic load --consumer.config %s",
		k.kinit(k.kdc, "alice", "-l "+life.String()), k.Bootstrap(), k.clientFile("cache", cacheEntry))))(k.rig)
	consumer := k.spawn("consumer", tool)
	outlast(life)

	// The new keytab lacks the key of the tickets that the brokers and the clients hold.
	next := k.path("next.keytab")
	k.ok(k.kdc.Admin(k.ctx, "ktadd -k "+next+" "+brokerPrincipal))
	k.ok(os.Rename(next, k.kdc.Keytab(brokerPrincipal)))
	outlast(2 * life)
	k.ok(k.Broker(1).Process().WaitForOutput(k.ctx, "loaded the changed keytab"))
	read := len(consumer.Stdout())
	k.wait("the tool to read on", func() error {
		if k.ok(load.Advance(k.ctx, 1)); len(consumer.Stdout()) == read {
			return fmt.Errorf("it has stopped: %s", consumer.Stderr())
		}
		return nil
	})
	must(k.WaitInSync(k.ctx, "load"))(k.rig)
	k.ok(load.Finish(k.ctx))
}

func TestKerberosOutlastsItsKDC(t *testing.T) {
	k := newKerberized(t, harness.Options{Kinds: []harness.Kind{harness.Zurau, harness.Zurau}})
	k.ok(k.Start(k.ctx))
	k.createTopic("load", 2)
	load, alice := must(k.StartLoad(k.ctx, "load"))(k.rig), must(k.kdc.Login("alice"))(k.rig)
	defer load.Close()
	k.ok(load.Advance(k.ctx, 20))
	must(k.logIn(alice))(k.rig)

	k.kdc.Kill()
	k.ok(load.Advance(k.ctx, 20))
	must(k.logIn(alice))(k.rig)
	list := fmt.Sprintf("KRB5_CONFIG=%s kafka-topics.sh --list --bootstrap-server %s --command-config %s", k.kdc.Conf, k.Bootstrap(), k.clientFile("alice", k.kdc.Entry("alice")))
	if result := k.sh("%s", list); result.Status == 0 || !strings.Contains(result.Stdout+result.Stderr, "logging in at the KDC as alice@EXAMPLE.TEST") {
		t.Errorf("a tool without a ticket: %+v", result)
	}

	// The controller is replaced meanwhile. A broker that starts catches up once the KDC is back.
	b := must(k.Controller(k.ctx))(k.rig)
	k.ok(b.Stop(k.ctx))
	k.ok(k.WaitForBrokers(k.ctx))
	k.ok(load.Advance(k.ctx, 20))
	k.ok(b.Launch(k.ctx))
	k.ok(b.Process().WaitForOutput(k.ctx, "logging in at the KDC as kafka/localhost@EXAMPLE.TEST"))
	k.ok(k.kdc.Start(k.ctx))
	k.ok(b.WaitReady(k.ctx))
	must(k.WaitInSync(k.ctx, "load"))(k.rig)
	k.ok(load.Finish(k.ctx))
}

func TestKerberosPageWorksAsTyped(t *testing.T) {
	k := newKerberized(t, harness.Options{Kinds: []harness.Kind{harness.Zurau}})
	b := k.Broker(1)
	page := strings.NewReplacer("kafka1.example.com:9092", strings.Replace(b.Addr, "127.0.0.1", "localhost", 1), "kafka1.example.com", "localhost", "EXAMPLE.COM", k.kdc.Realm,
		"/etc/kafka/kafka.keytab", k.kdc.Keytab(brokerPrincipal), "kinit", "kinit -kt "+k.kdc.Keytab("alice")).Replace(string(must(os.ReadFile("../../../docs/kerberos.md"))(k.rig)))
	blocks := harness.Blocks(page, "")
	k.writeFile("jaas.conf", blocks[0])
	k.writeFile("server.properties", blocks[1]+"\nbroker.id=1\nlog.dirs=data\nhttp.listener="+b.HTTPAddr+"\nzookeeper.connect="+k.Connect())
	k.writeFile("client.properties", blocks[2])
	k.ok(harness.StartZooKeeper(k.ctx, k.ZooKeeper...))
	environment := fmt.Sprintf("set -e; cd %s; export KRB5_CONFIG=%s KRB5CCNAME=alice.cache\n", k.Dir, k.kdc.Conf)
	k.mustSh("%szurau check server.properties", environment)
	k.ok(k.spawn("broker", must(harness.Shell(environment+"exec zurau broker server.properties"))(k.rig)).WaitForOutput(k.ctx, "broker started"))
	k.mustSh("%s%s", environment, blocks[3])

	// The check finds a keytab that the KDC has left behind.
	k.ok(k.kdc.Admin(k.ctx, "cpw -randkey "+brokerPrincipal))
	if result := k.sh("%szurau check server.properties", environment); result.Status != 1 || !strings.Contains(result.Stdout, "with key version 2 of") {
		t.Errorf("with an old keytab: %+v", result)
	}
}
