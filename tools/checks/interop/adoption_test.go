//go:build interop

package interop

import (
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/zurau-mq/zurau/net/client"
	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// makeOldStores is run by a shell, after makeStores. old.crt expired a month ago, and has signed peer.p12, which is valid.
const makeOldStores = `set -e
keytool -J-XX:TieredStopAtLevel=1 -genkeypair -keyalg RSA -dname CN=old -ext bc:c -startdate -60d -validity 30 -keystore old.p12 -storepass store-secret
openssl pkcs12 -in old.p12 -passin pass:store-secret -nodes -out old.pem
openssl x509 -in old.pem -out old.crt
openssl req -newkey rsa:2048 -nodes -subj /CN=peer -keyout peer.key | openssl x509 -req -extfile ext -CA old.crt -CAkey old.pem -CAcreateserial -out peer.crt
openssl pkcs12 -export -inkey peer.key -in peer.crt -name peer -out peer.p12 -passout pass:store-secret
openssl pkcs12 -export -inkey broker.key -in broker.crt -certfile ca.crt -name own -out chain.p12 -passout pass:store-secret
cp peer.p12 two.p12
keytool -J-XX:TieredStopAtLevel=1 -importkeystore -srckeystore broker.p12 -srcstorepass store-secret -destkeystore two.p12 -deststorepass store-secret
openssl pkcs8 -topk8 -v1 PBE-SHA1-3DES -in peer.key -passout pass:key-secret | cat - peer.crt > des.pem`

// An oldCluster has what years of running Kafka leave in files and in ZooKeeper.
type oldCluster struct {
	*rig
	// addrs has each broker's addresses, by listener.
	addrs map[int32]map[string]string
	// placeholder stands for admin's password in the brokers' files.
	placeholder string
	round       int
}

const leftoverOffset, ownCheckpoint = "/consumers/old/offsets/t/0", "/consumers/app/offsets/t/0"

func (c *oldCluster) configure(b *harness.Broker) {
	names := []string{"PEERS", "LOGIN", "CHAIN", "TWO", "DES", "BLANK"}
	port := must(c.Ports.Reserve(len(names)))(c.rig)
	c.addrs[b.ID] = map[string]string{}
	for i, name := range names {
		c.addrs[b.ID][name] = fmt.Sprint("127.0.0.1:", port+i)
		b.Settings["listeners"] += "," + name + "://" + c.addrs[b.ID][name]
	}
	delete(b.Settings, "zookeeper.session.timeout.ms")
	b.Env = []string{"KAFKA_NUM_PARTITONS=3"}
	maps.Copy(b.Settings, map[string]string{
		"advertised.listeners":           strings.Replace(b.Settings["listeners"], "BLANK://127.0.0.1", "BLANK://", 1),
		"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,PEERS:SSL,LOGIN:SASL_PLAINTEXT,CHAIN:SSL,TWO:SSL,DES:SSL,BLANK:PLAINTEXT",
		"inter.broker.listener.name":     "PEERS", "offsets.topic.compression.codec": "1", "num.network.threads": "1",
		"authorizer.class.name": "kafka.security.authorizer.AclAuthorizer", "super.users": "User:ANONYMOUS",

		"config.providers": "file", "config.providers.file.class": "org.apache.kafka.common.config.provider.FileConfigProvider",
		"sasl.enabled.mechanisms":                    "PLAIN",
		"listener.name.login.plain.sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required user_admin="` + c.placeholder + `";`,

		"listener.name.peers.ssl.keystore.location": c.path("peer.p12"), "listener.name.peers.ssl.keystore.password": "store-secret",
		"listener.name.peers.ssl.truststore.location": c.path("old.crt"), "listener.name.peers.ssl.truststore.type": "PEM",

		"listener.name.chain.ssl.keystore.location": c.path("chain.p12"), "listener.name.chain.ssl.keystore.password": "store-secret",
		"listener.name.chain.ssl.truststore.location": c.path("chain.p12"), "listener.name.chain.ssl.truststore.password": "store-secret",
		"listener.name.chain.ssl.client.auth": "required",

		"listener.name.two.ssl.keystore.location": c.path("two.p12"), "listener.name.two.ssl.keystore.password": "store-secret",

		"listener.name.des.ssl.keystore.location": c.path("des.pem"), "listener.name.des.ssl.keystore.type": "PEM", "listener.name.des.ssl.key.password": "key-secret",
		"listener.name.des.ssl.cipher.suites": "TLS_DHE_RSA_WITH_AES_256_GCM_SHA384,TLS_RSA_WITH_AES_256_GCM_SHA384",
	})
}

func (c *oldCluster) fillZooKeeper() {
	session := must(c.Session(c.ctx))(c.rig)
	stored := func(settings string) string { return `{"version":1,"config":{` + settings + `}}` }
	made := map[string]bool{}
	for path, data := range map[string]string{
		leftoverOffset: "15", ownCheckpoint: "mine",
		"/config/brokers/<default>": stored(`"super.users":"User:ANONYMOUS;User:admin"`),
		"/config/ips/127.0.0.9":     stored(`"connection_creation_rate":"0"`),
		"/config/clients/busy":      stored(`"request_percentage":"0.0001"`),
		"/config/clients/creator":   stored(`"controller_mutation_rate":"0.01"`),
	} {
		for i := 1; i < len(path); i++ {
			if path[i] == '/' && !made[path[:i]] {
				made[path[:i]] = true
				must(session.Create(c.ctx, path[:i], nil, 0))(c.rig)
			}
		}
		must(session.Create(c.ctx, path, []byte(data), 0))(c.rig)
	}
}

// askAt sends one request on a new connection.
func askAt(ctx context.Context, d client.Dialer, addr string, req kmsg.Request) (kmsg.Response, error) {
	ctx, cancel := context.WithTimeout(ctx, harness.WaitTimeout)
	defer cancel()
	conn, err := d.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.Do(ctx, req)
}

func (c *oldCluster) expect(b *harness.Broker, what string, got, want any) {
	c.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		c.Errorf("%s as %s: %s: got %v, want %v", b.Name, b.Kind, what, got, want)
	}
}

// checkAdmission sees who gets into a broker.
func (c *oldCluster) checkAdmission(b *harness.Broker) {
	addrs := c.addrs[b.ID]
	acls := &kmsg.DescribeACLsRequest{Version: 1, ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny, Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny}
	for password, want := range map[string]bool{"admin-secret": true, c.placeholder: false} {
		resp, err := askAt(c.ctx, client.Dialer{SASL: plain.Auth{User: "admin", Pass: password}.AsMechanism()}, addrs["LOGIN"], acls)
		if c.expect(b, "a login by "+password, err == nil, want); err == nil {
			c.expect(b, "the stored super user's error", resp.(*kmsg.DescribeACLsResponse).ErrorCode, 0)
		}
	}
	admits := func(listener string, with *tls.Config) bool {
		with.InsecureSkipVerify = true // It is the broker's verdict that is tested.
		_, err := askAt(c.ctx, client.Dialer{TLS: func(string) *tls.Config { return with }}, addrs[listener], kmsg.NewPtrApiVersionsRequest())
		return err == nil
	}
	for who, want := range map[string]bool{"broker": true, "Alice": false} {
		pair := must(tls.LoadX509KeyPair(c.path(who+".crt"), c.path(who+".key")))(c.rig)
		show := func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
		c.expect(b, "the certificate of "+who, admits("CHAIN", &tls.Config{GetClientCertificate: show}), want)
	}
	c.expect(b, "a store with two keys", admits("TWO", &tls.Config{}), true)
	c.expect(b, "RSA key exchange", admits("DES", &tls.Config{MaxVersion: tls.VersionTLS12, CipherSuites: []uint16{tls.TLS_RSA_WITH_AES_256_GCM_SHA384}}), true)

	barred := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 9)}}
	once := c.client(kgo.SeedBrokers(b.Addr), kgo.Dialer(barred.DialContext), kgo.RequestRetries(0))
	defer once.Close()
	c.expect(b, "an address that may not connect", once.Ping(c.ctx) == nil, false)
}

// checkSettings sees a broker's quotas, defaults and stored settings at work.
func (c *oldCluster) checkSettings(b *harness.Broker) {
	c.wait(b.Name+" to throttle a busy client", func() error {
		resp, err := askAt(c.ctx, client.Dialer{ClientID: "busy"}, b.Addr, &kmsg.MetadataRequest{Version: 7})
		if err == nil && resp.(*kmsg.MetadataResponse).ThrottleMillis == 0 {
			return fmt.Errorf("%s does not", b.Kind)
		}
		return err
	})
	configs := fmt.Sprintf("kafka-configs.sh --bootstrap-server %s --broker %d", b.Addr, b.ID)
	c.mustSh("%s --alter --add-config my.plugin.round=%d", configs, c.round)
	c.wait("the plug-in's key", func() error {
		if all := c.mustSh("%s --describe --all", configs); !strings.Contains(all, "my.plugin.round=null sensitive=true") || !strings.Contains(all, " zookeeper.session.timeout.ms=18000 ") {
			return fmt.Errorf("%s describes:\n%s", b.Kind, all)
		}
		return nil
	})
	c.ok(b.Process().WaitForOutput(c.ctx, fmt.Sprintf("[KafkaServer id=%d] started", b.ID)))
}

// checkTopics sees how topics are made and moved, and what follows a write.
func (c *oldCluster) checkTopics(b *harness.Broker) {
	controller := must(c.Controller(c.ctx))(c.rig)
	create := kmsg.NewPtrCreateTopicsRequest()
	create.Version, create.TimeoutMillis = 6, 0
	for _, name := range []string{"first", "second"} {
		create.Topics = append(create.Topics, kmsg.CreateTopicsRequestTopic{Topic: fmt.Sprint(name, c.round), NumPartitions: 1, ReplicationFactor: 3})
	}
	created := must(askAt(c.ctx, client.Dialer{ClientID: "creator"}, controller.Addr, create))(c.rig).(*kmsg.CreateTopicsResponse)
	c.expect(controller, "the mutation rate", slices.ContainsFunc(created.Topics, func(t kmsg.CreateTopicsResponseTopic) bool {
		return t.ErrorCode == kerr.ThrottlingQuotaExceeded.Code
	}), true)

	plan := c.writeFile("plan.json", `{"version":1,"partitions":[{"topic":"t","partition":0,"replicas":[1,2,3],"weight":1}]}`)
	c.mustSh("kafka-reassign-partitions.sh --bootstrap-server %s --reassignment-json-file %s --execute", b.Addr, plan)

	single := fmt.Sprint("single", c.round)
	asked := &kmsg.MetadataRequest{Version: 7, AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: &single}}}
	answer := must(asked.RequestWith(c.ctx, b))(c.rig).Topics[0]
	c.expect(b, "the reply that creates a topic", []int{int(answer.ErrorCode), len(answer.Partitions)}, []int{int(kerr.LeaderNotAvailable.Code), 0})
	must(c.WaitInSync(c.ctx, single))(c.rig)
	writer := c.writer(kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite(), kgo.ProducerLinger(0))
	defer writer.Close()
	for n := range int64(20) {
		c.ok(writer.ProduceSync(c.ctx, numbered(single, 1, n, n+1)...).FirstErr())
		c.expect(b, "the end after a write", must(c.EndOffsets(c.ctx, single))(c.rig), []int64{n + 1})
	}
}

// checkGroups sees that groups leave ZooKeeper's znodes alone, and that a large one forms.
func (c *oldCluster) checkGroups() {
	old := c.client(kgo.ConsumerGroup("old"), kgo.ConsumeTopics("t"), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()), kgo.DisableAutoCommit())
	c.expect(c.coordinator(groupCoordinator, "old"), "the first offset of a group with a leftover znode", c.poll(old)[0].Offset, 0)
	old.Close()
	spreadsheet := c.writeFile("offsets.csv", fmt.Sprintf("t;0;%d\r\n", c.round))
	c.mustSh("kafka-consumer-groups.sh --bootstrap-server %s --reset-offsets --group app --from-file %s --execute", c.Bootstrap(), spreadsheet)

	group, large := fmt.Sprint("large", c.round), make([]byte, 700_000)
	coordinator := c.coordinator(groupCoordinator, group)
	var joined *kmsg.JoinGroupResponse
	c.wait("a large group", func() (err error) {
		join := &kmsg.JoinGroupRequest{Version: 2, Group: group, SessionTimeoutMillis: 30000, RebalanceTimeoutMillis: 30000, ProtocolType: "large", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "p", Metadata: large}}}
		if joined, err = join.RequestWith(c.ctx, coordinator); err != nil {
			return err
		}
		return kerr.ErrorForCode(joined.ErrorCode)
	})
	assign := &kmsg.SyncGroupRequest{Version: 1, Group: group, Generation: joined.Generation, MemberID: joined.MemberID,
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: joined.MemberID, MemberAssignment: large}}}
	c.expect(coordinator, "the error of a large group", must(assign.RequestWith(c.ctx, coordinator))(c.rig).ErrorCode, 0)
}

func (c *oldCluster) checkAll(brokers ...*harness.Broker) {
	c.round++
	for _, b := range brokers {
		c.checkAdmission(b)
		c.checkSettings(b)
	}
	c.checkTopics(brokers[0])
	c.checkGroups()
}

// checkFails expects the check of a broker's file to fail, with a remedy.
func (r *rig) checkFails(b *harness.Broker, flags, remedy string) {
	r.Helper()
	if result := r.sh("zurau check %s %s", b.PropertiesFile(), flags); result.Status != 1 || !strings.Contains(result.Stdout, remedy) {
		r.Errorf("the check with %q does not say %q: %+v", flags, remedy, result)
	}
}

// Each expectation is first held against Kafka, and then against each broker that is replaced.
func TestOldClusterBehavesTheSameThroughARoll(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts six Java brokers")
	}
	c := &oldCluster{rig: newRig(t, harness.Options{Kinds: slices.Repeat([]harness.Kind{harness.Kafka}, 3)}), addrs: map[int32]map[string]string{}}
	c.mustSh("%s\n%s", makeStores, makeOldStores)
	c.placeholder = "${file:" + c.writeFile("secrets", "admin=admin-secret") + ":admin}"
	for _, b := range c.Brokers {
		c.configure(b)
	}
	c.ok(harness.StartZooKeeper(c.ctx, c.ZooKeeper...))
	c.fillZooKeeper()
	c.ok(harness.StartBrokers(c.ctx, c.Brokers...))
	c.createTopic("t", 1)
	c.createTopic("load", 3)
	c.ok(c.writer().ProduceSync(c.ctx, numbered("t", 1, 0, 20)...).FirstErr())
	c.checkAll(c.Brokers...)
	c.checkFails(c.Broker(1), "--override metric.reporters=com.linkedin.kafka.cruisecontrol.metricsreporter.CruiseControlMetricsReporter", "remove the reporters")

	load := must(c.StartLoad(c.ctx, "load"))(c.rig)
	defer load.Close()
	addresses := map[*harness.Broker]string{}
	endpoints := func(b *harness.Broker) string { return fmt.Sprint(must(b.Registration(c.ctx))(c.rig).Endpoints) }
	for _, b := range c.Brokers {
		addresses[b] = endpoints(b)
	}
	for _, kind := range []harness.Kind{harness.Zurau, harness.Kafka} {
		checked := map[*harness.Broker]bool{}
		c.roll(kind, false, []string{"t", "load", "__consumer_offsets"}, func() {
			b := c.Brokers[slices.IndexFunc(c.Brokers, func(b *harness.Broker) bool { return b.Kind == kind && !checked[b] })]
			checked[b] = true
			c.expect(b, "the addresses", endpoints(b), addresses[b])
			c.checkAll(b)
			c.ok(load.Advance(c.ctx, 50))
			if kind == harness.Zurau {
				c.ok(b.Process().WaitForOutput(c.ctx, "Did you mean KAFKA_NUM_PARTITIONS?"))
			}
		})
	}
	c.ok(load.Finish(c.ctx))
	for path, want := range map[string]string{leftoverOffset: "15", ownCheckpoint: "mine"} {
		node := must(must(c.Session(c.ctx))(c.rig).Get(c.ctx, path))(c.rig)
		c.expect(c.Broker(1), path, string(node.Data), want)
	}
}

func TestKafka2KeysHoldThroughARoll(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts Kafka 2.8 twice")
	}
	r := newRig(t, harness.Options{Kinds: []harness.Kind{harness.Kafka}, Settings: map[string]string{"advertised.host.name": "localhost", "quota.producer.default": "1000"}})
	b := r.Broker(1)
	b.JVM.Classpath = r.jars(kafka28)
	delete(b.Settings, "listeners")
	b.Settings["host.name"], b.Settings["port"], _ = net.SplitHostPort(b.Addr)
	r.ok(r.Start(r.ctx))
	r.createTopic("t", 1)
	check := func() {
		if got := must(b.Registration(r.ctx))(r).Endpoints[0].Addr(); got != "localhost:"+b.Settings["port"] {
			t.Errorf("%s advertises %s", b.Kind, got)
		}
		if other, err := net.Dial("tcp", "127.0.0.9:"+b.Settings["port"]); err == nil {
			other.Close()
			t.Errorf("%s listens on every interface", b.Kind)
		}
		throttled := make(throttleHook, 1)
		writer := r.writer(kgo.WithHooks(throttled), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.DisableIdempotentWrite())
		defer writer.Close()
		r.ok(writer.ProduceSync(r.ctx, &kgo.Record{Topic: "t", Value: make([]byte, 15_000)}).FirstErr())
		if len(throttled) == 0 {
			t.Errorf("%s does not apply quota.producer.default", b.Kind)
		}
	}
	check()
	r.checkFails(b, "", "which is 2.8 at most")
	b.Settings["inter.broker.protocol.version"] = "2.8"
	r.mustSh("echo inter.broker.protocol.version=2.8 >> %s", b.PropertiesFile())
	r.roll(harness.Zurau, false, []string{"t"}, check)
	r.roll(harness.Kafka, false, []string{"t"}, check)
}

// A throttleHook receives a client's first throttle.
type throttleHook chan time.Duration

func (h throttleHook) OnBrokerThrottle(_ kgo.BrokerMetadata, wait time.Duration, _ bool) {
	select {
	case h <- wait:
	default:
	}
}
