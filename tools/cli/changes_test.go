package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/embedded"
)

// loggedCluster is a cluster with what all of its brokers log.
type loggedCluster struct {
	testCluster
	log *transcript
}

func startLoggedCluster(t *testing.T, brokers int, settings map[string]string) loggedCluster {
	t.Parallel()
	log, lines := logrus.New(), new(transcript)
	log.SetOutput(lines)
	return loggedCluster{openTestCluster(t, embedded.Options{Brokers: brokers, Settings: settings, Log: log}), lines}
}

// lines returns those that hold all of the texts.
func (c loggedCluster) lines(texts ...string) (found []string) {
next:
	for line := range strings.Lines(c.log.String()) {
		for _, text := range texts {
			if !strings.Contains(line, text) {
				continue next
			}
		}
		found = append(found, line)
	}
	return found
}

func (c loggedCluster) awaitLine(texts ...string) {
	c.t.Helper()
	eventually(c.t, func() bool { return c.lines(texts...) != nil }, func() string { return fmt.Sprintf("no line with %q in:\n%s", texts, c.log) })
}

func TestEveryChangeIsLoggedOnce(t *testing.T) {
	c := startLoggedCluster(t, 2, map[string]string{
		"authorizer.class.name": "kafka.security.authorizer.AclAuthorizer", "allow.everyone.if.no.acl.found": "true",
		"password.encoder.secret": "key", "auto.create.topics.enable": "true",
	})
	file := func(text string) string {
		path := filepath.Join(t.TempDir(), "plan.json")
		check(t, os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	changes := 0
	// logs runs a command, and checks that it has caused one more line.
	logs := func(line string, texts ...string) {
		t.Helper()
		run(t, "one\n", c.expand(line)).exits(0)
		if !strings.Contains(line, "$Z") {
			texts = append(texts, `principal="User:ANONYMOUS"`, "address=127.0.0.1", "client_id=")
		}
		c.awaitLine(texts...)
		if changes++; len(c.lines("change: ")) != changes {
			t.Fatalf("after %s, want %d changes:\n%s", line, changes, c.lines("change: "))
		}
	}
	logs("topics $B --create --topic t --replica-assignment 1:2 --config retention.ms=5000000", "topic created", "topic=t", "retention.ms=5000000", "partitions=1")
	c.awaitLeaders("t", 1)
	c.run("topics $B --create --topic t").exits(1)
	c.run("configs $B --alter --topic t --add-config retention.ms=soon").exits(1)
	logs("topics $B --alter --topic t --partitions 2", "partitions added", "partitions=2")
	logs("console-producer $B --topic implied", "topic created", "topic=implied", "request=Metadata")
	logs("configs $B --alter --topic t --add-config segment.ms=600000 --delete-config retention.ms", "settings changed", "TOPIC:t", "-retention.ms segment.ms=600000")
	logs("configs $B --alter --broker 1 --add-config listener.name.plaintext.ssl.key.password=hunter2", "settings changed", "ssl.key.password=[hidden]")
	logs("configs $B --alter --client loader --add-config producer_byte_rate=1048576", "quotas changed", "client-id:loader", "producer_byte_rate=1048576")
	logs("configs $B --alter --user alice --add-config SCRAM-SHA-512=[password=hunter2]", "password set", "user=alice", "SCRAM-SHA-512")
	logs("configs $B --alter --user alice --delete-config SCRAM-SHA-512", "password removed", "user=alice")
	logs("acls $B --add --allow-principal User:bob --operation Read --topic other", "ACL added", "TOPIC:LITERAL:other", "ALLOW READ to User:bob from *")
	logs("acls $B --remove --force --topic other", "ACL removed", "TOPIC:LITERAL:other", "User:bob")
	logs("delete-records $B --offset-json-file "+file(`{"version":1,"partitions":[{"topic":"implied","partition":0,"offset":-1}]}`), "records deleted", "before_offset=1")
	logs("reassign-partitions $B --execute --reassignment-json-file "+file(`{"version":1,"partitions":[{"topic":"t","partition":0,"replicas":[2,1]}]}`), "reassignment begun", `replicas="[2 1]"`)
	c.await("topics $B --describe --topic t", "Leader: 1 Replicas: 2,1")
	logs("leader-election $B --election-type preferred --topic t --partition 0", "leader elected", "election=preferred")
	logs("consumer-groups $B --reset-offsets --group g --topic t --topic implied --to-earliest --execute", "topic created", "__consumer_offsets")
	logs("consumer-groups $B --delete-offsets --group g --topic implied", "offset deleted", "group=g", "topic=implied")
	logs("consumer-groups $B --delete --group g", "group deleted", "group=g")
	logs("topics $B --delete --topic implied", "topic deleted", "topic=implied")

	c.run("topics $Z --list").exits(0)
	logs("configs $Z --alter --user bob --add-config SCRAM-SHA-256=[password=hunter2]", "made in ZooKeeper", "--add-config=[hidden]", "/config/users/bob")
	logs("configs $Z --alter --topic t --add-config retention.ms=7000000", "made in ZooKeeper", "retention.ms=7000000")
	logs("configs $Z --alter --topic t --add-config preallocate=true", "made in ZooKeeper", "--alter ", "preallocate=true")
	logs("topics $Z --delete --topic t", "made in ZooKeeper", "os_user=", "hostname=", "zurau topics", "--delete", "create /admin/delete_topics/t")
	if leaked := c.lines("hunter2"); leaked != nil {
		t.Errorf("a password is logged: %s", leaked)
	}

	c.run("configs $B --alter --add-config producer_byte_rate=1 --client", "x\nlevel=info msg=forged").exits(0)
	if c.lines(`x\nlevel=info msg=forged`) == nil || strings.Contains(c.log.String(), "\nlevel=info msg=forged") {
		t.Errorf("a name is not quoted:\n%s", c.log)
	}
}

func TestLoggersChangeAtRunTime(t *testing.T) {
	c := startLoggedCluster(t, 1, nil)
	const loggers = "configs $B --entity-type broker-loggers --entity-name 1 "
	c.run(loggers+"--describe").exits(0, "Dynamic configs for broker-logger 1 are:", "kafka.request.logger=WARN sensitive=false", "root=INFO")
	c.run(loggers+"--alter --add-config kafka.nothing=DEBUG,root=DEBUG").exits(1, "Logger kafka.nothing does not exist")
	c.run(loggers+"--alter --add-config root=LOUD").exits(1, "not a supported log level")
	c.run(loggers+"--alter --delete-config root").exits(1, "root logger is not allowed")
	c.run("configs $Z --broker-logger 1 --describe").exits(1, "--bootstrap-server")
	c.run("configs $B --entity-type broker-loggers --describe").exits(1, "--entity-name")
	if logged := c.lines("request answered"); logged != nil {
		t.Fatalf("requests are logged by default: %s", logged)
	}

	c.run(loggers+"--alter --add-config kafka.request.logger=TRACE,root=ERROR").exits(0, "Completed updating config for broker-logger 1.")
	c.awaitLine("change: settings changed", "BROKER_LOGGER:1", "root=ERROR")
	c.run("configs $B --broker-logger 1 --describe").exits(0, "kafka.request.logger=TRACE", "root=ERROR")
	c.create("t", 1)
	c.awaitLine("level=info", "change: topic created", "broker=1") // although root is at ERROR
	c.produce("hunter2\n", "--topic t --producer-property client.id=writer").exits(0)
	c.run("configs $B --alter --user alice --add-config SCRAM-SHA-256=[password=hunter2]").exits(0)
	c.run("configs $B --alter --broker 1 --add-config plugin.token=hunter2")
	c.awaitLine("request answered", "request=Produce", "client_id=writer", "errors=0", "took=")
	c.awaitLine("request contents", "request=CreateTopics", `Topic:\"t\"`)
	c.awaitLine("request contents", "SaltedPassword:[hidden]")
	c.awaitLine("request contents", `plugin.token`)
	if leaked := c.lines("hunter2"); leaked != nil {
		t.Errorf("a secret is logged: %s", leaked)
	}

	c.run(loggers + "--alter --delete-config kafka.request.logger").exits(0)
	c.run("log-dirs $B --describe").exits(0)
	if logged := c.lines("request=DescribeLogDirs"); logged != nil {
		t.Errorf("requests are still logged: %s", logged)
	}
}

func TestNotesThatNoBrokerTakesAreBounded(t *testing.T) {
	c := startLoggedCluster(t, 1, nil)
	const change = "configs $Z --alter --client loader --add-config producer_byte_rate="
	c.await("zookeeper-shell "+c.ZooKeeperAddr()+" ls /zurau", "tool_runs")
	check(t, c.StopBroker(t.Context(), 1))
	for i := range 100 {
		c.run(fmt.Sprint(change, 1000+i)).exits(0)
	}
	c.run(change+"5").exits(0, "will not log this change: 100 earlier notes wait")
	check(t, c.StartBroker(t.Context(), 1))
	c.awaitLine("made in ZooKeeper", "producer_byte_rate=1099")
	if n := len(c.lines("made in ZooKeeper")); n != 100 {
		t.Errorf("%d notes are logged", n)
	}
}

func TestAnAbortIsLoggedWhateverTheClientCallsItself(t *testing.T) {
	c := startLoggedCluster(t, 1, map[string]string{"authorizer.class.name": "kafka.security.authorizer.AclAuthorizer", "allow.everyone.if.no.acl.found": "true"})
	c.create("t", 1)
	c.produce("one\n", "--topic t").exits(0)
	c.run("acls $B --add --allow-principal User:ANONYMOUS --operation Alter --cluster").exits(0)
	operator, err := kgo.NewClient(kgo.SeedBrokers(c.Addrs()...), kgo.ClientID("broker-7"))
	check(t, err)
	defer operator.Close()
	abort := &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{
		{ProducerID: 1 << 40, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: "t", Partitions: []int32{0}}}},
	}}
	eventually(t, func() bool {
		_, err := operator.Broker(1).Request(t.Context(), abort)
		check(t, err)
		return c.lines("change: ", "request=WriteTxnMarkers", "client_id=broker-7") != nil
	}, c.log.String)
}
