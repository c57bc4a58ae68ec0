package config

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestLayersOverrideEachOther(t *testing.T) {
	live := NewLive(broker(t, "broker.id=1 log.retention.hours=1"))
	var changes []Change
	live.OnChange(func(c Change) { changes = append(changes, c) })
	retentions := func(err error) string {
		return fmt.Sprint(live.Topic("own").Retention, live.Topic("other").Retention, err)
	}

	shows(t, retentions(live.SetTopic("own", props("flush.ms=1"))), "1h0m0s 1h0m0s <nil>")
	shows(t, retentions(live.SetBroker("1", props("log.retention.ms=3000"))), "3s 3s <nil>")
	shows(t, retentions(live.SetBroker(ClusterDefault, props("log.retention.ms=2000"))), "3s 3s <nil>")
	shows(t, retentions(live.SetBroker("2", props("log.retention.ms=9"))), "3s 3s <nil>")
	shows(t, retentions(live.SetBroker("1", nil)), "2s 2s <nil>")
	shows(t, retentions(live.SetTopic("own", props("retention.ms=4000"))), "4s 2s <nil>")
	shows(t, retentions(live.SetTopic("own", props("retention.ms=4000"))), "4s 2s <nil>")
	shows(t, changes, "[{own} {} {} {} {own}]")
	shows(t, testing.AllocsPerRun(10, func() { _, _ = live.Topic("own"), live.Topic("other") }), "0")
}

func TestOneBadKeyInZooKeeperCostsNoOther(t *testing.T) {
	live := NewLive(broker(t, "broker.id=1"))
	shows(t, live.SetTopic("t", props("retention.ms=-1")), "<nil>")
	fails(t, live.SetTopic("t", props("retention.ms=never cleanup.policy=compact")), "retention.ms")
	shows(t, fmt.Sprint(live.Topic("t").Retention, live.Topic("t").Compact), "-1ms true")

	fails(t, live.SetBroker(ClusterDefault, props("log.retention.ms=-1 max.connections.per.ip=0 num.partitions=5")), "max.connections.per.ip")
	shows(t, fmt.Sprint(live.Topic("u").Retention, live.Broker().NumPartitions), "-1ms 1")
}

func TestListEdits(t *testing.T) {
	own := Properties{}
	const add, subtract = kmsg.IncrementalAlterConfigOpAppend, kmsg.IncrementalAlterConfigOpSubtract
	shows(t, fmt.Sprint(EditTopic(own, []Edit{{"cleanup.policy", add, "compact,delete"}}), own), "<nil> map[cleanup.policy:delete,compact]")
	shows(t, fmt.Sprint(EditTopic(own, []Edit{{"cleanup.policy", subtract, "delete"}}), own), "<nil> map[cleanup.policy:compact]")
	fails(t, EditTopic(own, []Edit{{"flush.ms", add, "1"}}), "append is not allowed for config key: flush.ms")
	fails(t, CheckTopic(props("leader.replication.throttled.replicas=1")), "[partitionId]:[brokerId]")
	fails(t, CheckTopic(props("min.compaction.lag.ms=2 max.compaction.lag.ms=1")), "conflict")
	fails(t, CheckTopic(props("remote.storage.enable=true")), "Tiered Storage")
}

// The file was written by Kafka 3.9's PasswordEncoder, with CBC and with GCM.
func TestPasswordsAreKafkas(t *testing.T) {
	const key, password = "listener.name.plaintext.ssl.key.password", "päss😀"
	content, err := os.ReadFile("testdata/kafka-passwords.txt")
	if err != nil {
		t.Fatal(err)
	}
	opened := func(settings string, stored Properties) string {
		live := NewLive(broker(t, "broker.id=1 "+settings))
		err := live.SetBroker("1", stored)
		return fmt.Sprint(string(live.Broker().ListenerSecurity("PLAINTEXT").SSLKeyPassword), " ", err)
	}
	for i, text := range strings.Fields(string(content)) {
		stored := Properties{key: text}
		shows(t, opened("password.encoder.secret=pepper", stored), password+" <nil>")
		shows(t, opened("password.encoder.secret=salt", stored), " "+key+": the password cannot be decrypted with password.encoder.secret. Set it anew or delete it, with kafka-configs.sh.")
		changed, err := broker(t, "password.encoder.secret=salt password.encoder.old.secret=pepper password.encoder.cipher.algorithm="+[]string{cbc, gcm}[i]).Reencrypt(stored)
		shows(t, fmt.Sprint(changed, err), "true <nil>")
		shows(t, opened("password.encoder.secret=salt", stored), password+" <nil>")
	}
}

func TestNoSecretIsShown(t *testing.T) {
	b := broker(t, "ssl.key.password=hunter2 plugin.token=hunter2 sasl.plain.users.a=hunter2 listener.name.a.plain.sasl.jaas.config=hunter2")
	shown := fmt.Sprintf("%v %#v %v", b.Security, b.Security, b.Findings())
	for _, e := range b.Describe() {
		for _, o := range append(e.Synonyms, e.Origin) {
			if o.Value != nil {
				shown += *o.Value
			}
		}
	}
	if strings.Contains(shown, "hunter2") {
		t.Error(shown)
	}
}
