package config

import (
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

// props reads KEY=VALUE pairs with spaces between them.
func props(text string) Properties {
	values := Properties{}
	for pair := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(pair, "=")
		values[key] = value
	}
	return values
}

func broker(t *testing.T, text string) *Broker {
	t.Helper()
	b, err := New(props(text))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func file(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func shows[T any](t *testing.T, got T, want string) {
	t.Helper()
	if text := fmt.Sprint(got); text != want {
		t.Errorf("got %s, want %s", text, want)
	}
}

func fails(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, want an error with %q", err, cause)
	}
}

func TestDefaultsFollowWhoMadeTheCluster(t *testing.T) {
	summary := func(b *Broker) string {
		d := b.TopicDefaults
		return fmt.Sprint(b.Listeners, b.LogDirs, b.DefaultReplicationFactor, b.Automatic("default.replication.factor"), d.MinISR(2), d.MinISR(3), d.Retention, b.LogFlushBeforeAck)
	}
	native := broker(t, "zookeeper.connect=127.0.0.1:2181/kafka")
	shows(t, summary(native), "[PLAINTEXT://127.0.0.1:9092] [data/broker] 3 true 1 2 168h0m0s true")
	adopted, err := native.InCluster(false)
	if err != nil {
		t.Fatal(err)
	}
	shows(t, summary(adopted), "[PLAINTEXT://:9092] [/tmp/kafka-logs] 1 false 1 1 168h0m0s true")
	if adopted.AdvertisedListeners[0].Host == "" {
		t.Error("a blank host is advertised")
	}
	set := broker(t, "min.insync.replicas=3").TopicDefaults
	shows(t, []int{set.MinISR(2), set.MinISR(5)}, "[2 3]")

	if _, err := native.InCluster(true); err != nil {
		t.Error(err)
	}
	_, err = broker(t, "zookeeper.connect=192.0.2.1:2181").InCluster(true) // only parsed, never dialled
	fails(t, err, "listeners=PLAINTEXT://:9092")
}

func TestValuesAndUnits(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"log.retention.hours=2":                         2 * time.Hour,
		"log.retention.hours=2 log.retention.minutes=3": 3 * time.Minute,
		"log.retention.hours=2 log.retention.ms=010":    10 * time.Millisecond,
		"log.retention.hours=-7":                        -time.Millisecond,
		"log.retention.hours=2147483647":                Forever,
		"log.retention.ms=9223372036854775807":          Forever,
	} {
		if got := broker(t, text).TopicDefaults.Retention; got != want {
			t.Errorf("%s: %v", text, got)
		}
	}
	b := broker(t, "node.id=4 inter.broker.protocol.version=3.2-IV0 max.connections.per.ip.overrides=[::1]:3 log.level=DEBUG listeners=a://[::1]:1,b://127.0.0.1:1 "+
		"listener.security.protocol.map=A:plaintext,B:SASL_SSL inter.broker.listener.name=a ssl.client.auth=required ssl.keystore.type=PEM "+
		"listener.name.b.sasl.enabled.mechanisms=plain listener.name.b.plain.sasl.jaas.config=j listener.name.b.ssl.keystore.type=PKCS12 sasl.plain.users.Al=pw")
	shows(t, fmt.Sprintln(b.BrokerID, b.Protocol.LeaderAndIsr, b.Protocol.Fetch, b.MaxConnectionsPerIPOverrides[netip.IPv6Loopback()], b.LogLevel, b.InterBrokerListener), "4 6 13 3 debug A://[::1]:1\n")
	s := b.ListenerSecurity("b")
	shows(t, []string{s.SSLKeystoreType, s.SSLClientAuth, string(s.Mechanisms["PLAIN"].SASLJAASConfig), string(s.SASLPlainUsers["Al"]), b.ListenerSecurity("A").SSLKeystoreType}, "[PKCS12 none j pw PEM]")
}

func TestRefusalsNameTheirCause(t *testing.T) {
	for text, cause := range map[string]string{
		"num.partitions=1.5":                       "num.partitions: Not a number of type INT",
		"num.partitions=0":                         "at least 1",
		"log.retention.hours=1h":                   "log.retention.hours",
		"log.segment.bytes=1GB":                    "log.segment.bytes",
		"log.cleaner.min.cleanable.ratio=NaN":      "Not a number",
		"log.cleanup.policy=delete,keep":           "one of: compact, delete",
		"delete.topic.enable=yes":                  "true or false",
		"broker.id=1001":                           "reserved.broker.max.id",
		"log.dirs=,":                               "no directory",
		"listeners=localhost:9092":                 "NAME://HOST:PORT",
		"listeners=PLAINTEXT://a:99999":            "65535",
		"listeners=INSIDE://a:1":                   "no protocol for INSIDE",
		"listeners=PLAINTEXT://a:1,SSL://a:1":      "different port",
		"listeners=PLAINTEXT://0.0.0.0:1":          "set advertised.listeners",
		"listeners=SSL://a:1":                      "inter.broker.listener.name=SSL",
		"advertised.listeners=SSL://a:1":           "not in listeners",
		"inter.broker.protocol.version=3.10":       "3.9 is the last",
		"inter.broker.protocol.version=0.10.2-IV0": "Raise it to 2.8",
		"listeners=PLAINTEXT://a:1,SASL_SSL://a:2 sasl.enabled.mechanisms=NTLM":                      "NTLM",
		"authorizer.class.name=com.example.Authorizer":                                               "authorizer.class.name: Zurau cannot run Java plug-ins",
		"listener.name.a.plain.sasl.login.class=com.example.X":                                       "plug-ins",
		"remote.log.storage.system.enable=TRUE":                                                      "tiered storage",
		"authorizer.class.name=kafka.security.authorizer.AclAuthorizer authorizer.zookeeper.url=b:1": "only from zookeeper.connect",
		"ssl.trustmanager.algorithm=Spiffe":                                                          "set it to PKIX",
		"process.roles=broker":                                                                       "KRaft",
		"zookeeper.set.acl=true":                                                                     "zookeeper.digest.username",
	} {
		_, err := New(props(text))
		fails(t, err, cause)
		if !slices.ContainsFunc(Review(props(text)), func(f Finding) bool { return f.Class == Blocking }) {
			t.Errorf("%s: Review finds nothing blocking", text)
		}
	}
}

func TestFindings(t *testing.T) {
	classes := map[string]string{}
	for _, f := range broker(t, "num.io.threads=8 log.retension.hours=1 retention.ms=1 metadata.log.dir=x num.partitions=2 plugin.password=hunter2").Findings() {
		classes[f.Key] = strings.TrimSpace(string(f.Class) + " " + f.Remedy)
	}
	shows(t, classes, "map[log.retension.hours:unknown Did you mean log.retention.hours? metadata.log.dir:ignored num.io.threads:jvm-only "+
		"num.partitions:honoured plugin.password:unknown retention.ms:unknown Did you mean log.retention.ms?]")
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := Properties{"broker.id": "010", "log.dirs": "/a,/b", "inter.broker.protocol.version": "3.10", "ssl.key.password": "${HOME}"}
	for name, clean := range map[string]string{
		"server.properties": "broker.id=010\n# note\nlog.dirs = /a,\\\n  /b\ninter.broker.protocol.version: 3.10\nssl.key.password=${HOME}\n",
		"config.YAML":       "broker.id: 010\n# note\nlog:\n  dirs: [/a, /b]\ninter.broker: {protocol.version: 3.10}\nssl.key.password: ${HOME}\n",
	} {
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
		for _, content := range []string{clean, "\ufeff" + clean, wide, strings.ReplaceAll(clean, "\n", "\r\n"), strings.TrimSpace(clean), "\n\n" + strings.Replace(clean, "\n", " \t\n\n", 1)} {
			if got, err := Read(Sources{File: file(t, name, content)}); err != nil || !maps.Equal(got, want) {
				t.Errorf("%q: %v, %v", content, got, err)
			}
		}
	}
	for content, cause := range map[string]string{
		"\nNum.Partitions: 1":                        "line 2: Num.Partitions: No such setting. Did you mean num.partitions?",
		"num.partitions: 1\nnum:\n  partitions: 2\n": "line 3: num.partitions is set twice",
		"num.partitions=1\n":                         "must be named .properties",
		"log.dirs: [[a]]":                            "a list of values",
		"log:\n\tdirs: a":                            "line 2",
	} {
		_, err := Read(Sources{File: file(t, "config.yaml", content)})
		fails(t, err, cause)
	}
}

func TestLaterSourcesWin(t *testing.T) {
	got, err := Read(Sources{
		File: file(t, "s.properties", "num.partitions=1\nbroker.id=1\nbroker.rack=file\nlog.dir=/data"),
		Environ: []string{"ZURAU_NUM_PARTITIONS=3", "KAFKA_NUM_PARTITIONS=2", "KAFKA_CFG_BROKER_ID=2", "KAFKA_BROKER_RACK=env", "KAFKA_HEAP_OPTS=-Xmx1G",
			"KAFKA_LOG_DIR=/var/log", "ZURAU_PORT=tcp://a:1", "KAFKA_OPTS=-Dx=1 -Djava.security.auth.login.config=/j", "KAFKA_LISTENER_NAME_SASL__SSL_SSL_KEYSTORE_TYPE=PEM"},
		Overrides: []string{"broker.rack=flag"},
	})
	shows(t, fmt.Sprint(got, err), "map[broker.id:2 broker.rack:flag listener.name.sasl_ssl.ssl.keystore.type:PEM log.dir:/data num.partitions:3 sasl.jaas.file:/j] <nil>")
	_, err = Load(Sources{})
	fails(t, err, "zookeeper.connect is not set")
}

func TestShippedFileLoadsAlsoWithEveryLineOn(t *testing.T) {
	content, err := os.ReadFile("../../config.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var on strings.Builder
	for line := range strings.Lines(string(content)) {
		if key, _, _ := strings.Cut(strings.TrimPrefix(line, "# "), ": "); !strings.Contains(key, " ") {
			on.WriteString(strings.TrimPrefix(line, "# "))
		}
	}
	for _, path := range []string{"../../config.yaml", file(t, "on.yaml", on.String())} {
		if _, err := Load(Sources{File: path}); err != nil {
			t.Error(err)
		}
	}
}
