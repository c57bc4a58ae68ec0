package config

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func TestWhatKafkaWouldActOnFailsTheCheckButStarts(t *testing.T) {
	const acls = "authorizer.class.name=kafka.security.authorizer.AclAuthorizer "
	for text, differs := range map[string]bool{
		"metric.reporters=com.linkedin.kafka.cruisecontrol.metricsreporter.CruiseControlMetricsReporter": true,
		"metric.reporters=org.apache.kafka.common.metrics.JmxReporter":                                   false,
		"metric.reporters=": false,
		"kafka.metrics.reporters=kafka.metrics.KafkaCSVMetricsReporter":       true,
		"log.message.format.version=0.10.2 inter.broker.protocol.version=2.8": true,
		"log.message.format.version=0.11.0 inter.broker.protocol.version=2.8": false,
		"log.message.format.version=0.10.2":                                   false,
		"offsets.commit.required.acks=1":                                      true,
		"offsets.commit.required.acks=-1":                                     false,
		"log.segment.delete.delay.ms=86400000":                                true,
		"log.segment.delete.delay.ms=1000":                                    false,
		acls + "authorizer.zookeeper.ssl.keystore.location=/a":                true,
		acls + "authorizer.zookeeper.session.timeout.ms=1":                    false,
	} {
		found := broker(t, text).Findings()
		if got := slices.ContainsFunc(found, func(f Finding) bool { return f.Class.FailsCheck() && f.Remedy != "" }); got != differs {
			t.Errorf("%s: %v", text, found)
		}
	}
	shows(t, broker(t, "log.cleaner.threads=0").LogCleanerEnable, "false")

	var classes []Class
	for _, f := range broker(t, "inter.broker.protocol.version=2.8").ReviewTopic(props("a.plugin=1 flush.messages=0 message.format.version=0.9.0 remote.storage.enable=true retention.ms=1")) {
		classes = append(classes, f.Class)
	}
	shows(t, classes, "[unknown differs differs blocking]")
}

func TestKafka2HostAndPort(t *testing.T) {
	for text, want := range map[string]string{
		"host.name=127.0.0.1 port=9095":                                        "[PLAINTEXT://127.0.0.1:9095] [PLAINTEXT://127.0.0.1:9095] []",
		"host.name=[::1] inter.broker.protocol.version=2.8":                    "[PLAINTEXT://[::1]:9092] [PLAINTEXT://[::1]:9092] []",
		"port=1 advertised.host.name=b":                                        "[PLAINTEXT://:1] [PLAINTEXT://b:1] []",
		"host.name=a advertised.port=2":                                        "[PLAINTEXT://a:9092] [PLAINTEXT://a:2] []",
		"listeners=PLAINTEXT://a:1 advertised.host.name=b":                     "[PLAINTEXT://a:1] [PLAINTEXT://b:9092] []",
		"listeners=PLAINTEXT://a:1 port=2":                                     "[PLAINTEXT://a:1] [PLAINTEXT://a:1] [port]",
		"advertised.listeners=PLAINTEXT://b:2 port=1 advertised.port=3":        "[PLAINTEXT://:1] [PLAINTEXT://b:2] [advertised.port]",
		"listeners=SSL://a:1 inter.broker.listener.name=SSL advertised.port=3": "[SSL://a:1] [SSL://a:1] [advertised.port]",

		"advertised.listeners=PLAINTEXT://b:2 port=1 inter.broker.protocol.version=3.0": "[PLAINTEXT://:9092] [PLAINTEXT://b:2] [port]",
	} {
		b, err := broker(t, text).InCluster(false)
		if err != nil {
			t.Fatal(err)
		}
		var ignored []string
		for _, f := range b.Findings() {
			if f.Class != Honoured {
				ignored = append(ignored, f.Key)
			}
		}
		shows(t, fmt.Sprint(b.Listeners, b.AdvertisedListeners, ignored), want)
	}
	shows(t, broker(t, "port=9095").Listeners, "[PLAINTEXT://127.0.0.1:9095]")
}

func TestAddressesAreHeldAgainstTheRegistration(t *testing.T) {
	for _, row := range []struct{ settings, registered, want string }{
		{"host.name=a port=1", "a:1", ""},
		{"host.name=a port=1", "a:9092", "advertises a:9092 for PLAINTEXT, and Zurau would advertise a:1"},
		{"host.name=a port=1", "", "Kafka 3 does not"},
		{"host.name=a port=1 inter.broker.protocol.version=2.8", "", ""},
		{"listeners=PLAINTEXT://:1", "elsewhere.invalid:1", "advertises elsewhere.invalid:1"},
		{"listeners=PLAINTEXT://b:2", "a:1", ""},
	} {
		b, err := broker(t, row.settings).InCluster(false)
		if err != nil {
			t.Fatal(err)
		}
		registered := map[string]string{}
		if row.registered != "" {
			registered["PLAINTEXT"] = row.registered
		}
		if found := b.ReviewAddresses(registered); (len(found) == 0) != (row.want == "") || !strings.Contains(fmt.Sprint(found), row.want) {
			t.Errorf("%v: %v", row, found)
		}
	}
}

func TestKafka2KeysAreHeldAgainstTheRunningRelease(t *testing.T) {
	const all = "advertised.listeners=PLAINTEXT://a:9092 host.name=127.0.0.1 port=1 quota.producer.default=5 quota.consumer.default=5 "
	const named = "[host.name port quota.producer.default quota.consumer.default]"
	for _, row := range []struct {
		settings string
		running  Protocol
		want     string
	}{
		{all, protocolOf(2, 8), "[]"},
		{all, protocolOf(3, 0), named},
		{all, Protocol{}, named},
		{all + "inter.broker.protocol.version=2.8", protocolOf(3, 9), named},
		{all + "inter.broker.protocol.version=2.8", Protocol{}, "[]"},
		{all + "inter.broker.protocol.version=3.0", protocolOf(3, 9), "[]"},
		{"port=9092 host.name=", protocolOf(3, 9), "[]"},
		{"listeners=PLAINTEXT://a:1 port=2", protocolOf(3, 9), "[]"},
	} {
		b, err := broker(t, row.settings).InCluster(false)
		if err != nil {
			t.Fatal(err)
		}
		var keys []string
		for _, f := range b.ReviewKafka2Keys(row.running) {
			keys = append(keys, f.Key)
		}
		shows(t, keys, row.want)
	}
}

func TestABlankHostIsWhatJavaMakesOfIt(t *testing.T) {
	v4, v6 := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1")
	forward := map[string][]netip.Addr{"short": {v6, v4}, "short.example": {v4}, "other.example": {netip.MustParseAddr("192.0.2.2")}, "six": {v6}}
	for _, row := range [][3]string{
		{"short", "short.example.", "short.example"},
		{"short", "", "192.0.2.1"},
		{"short", "other.example.", "192.0.2.1"},
		{"six", "", "2001:db8::1"},
		{"unknown", "", "unknown"},
	} {
		shows(t, canonicalName(row[0], func(name string) []netip.Addr { return forward[name] }, func(netip.Addr) []string { return strings.Fields(row[1]) }), row[2])
	}
}

func TestVariablesThatNameNoSettingAreReported(t *testing.T) {
	quiet := []string{
		"KAFKA_HOME=/opt", "KAFKA_JMX_OPTS=-Dx", "KAFKA_GC_LOG_OPTS=-Xlog", "KAFKA_PORT_9092_TCP=tcp://a:1", "KAFKA_PORT=tcp://a:1", "KAFKA_PORT_9092_TCP_ADDR=a",
		"ZURAU_SERVICE_HOST=a", "KAFKA_HEADLESS_PORT=tcp://a:1", "PATH=/bin",
	}
	for variables, want := range map[string]string{
		"":                                "",
		"KAFKA_NUM_PARTITONS=3":           "unknown KAFKA_NUM_PARTITONS: This variable names no setting. Did you mean KAFKA_NUM_PARTITIONS?",
		"KAFKA_CFG_LOG_RETENSION_HOURS=1": "unknown KAFKA_CFG_LOG_RETENSION_HOURS: This variable names no setting. Did you mean KAFKA_CFG_LOG_RETENTION_HOURS?",
		"KAFKA_AUTHORIZER_CLASS=hunter2":  "unknown KAFKA_AUTHORIZER_CLASS: This variable names no setting. Did you mean KAFKA_AUTHORIZER_CLASS_NAME?",
		"ZURAU_SOMETHING_ELSE=hunter2":    "unknown ZURAU_SOMETHING_ELSE: This variable names no setting.",
		"ZURAU_WORD=a KAFKA_BROKER_RACK=${env:ZURAU_WORD}": "",
		"ZURAU_AUTHORIZER_CLASS=hunter2": "blocking ZURAU_AUTHORIZER_CLASS: This variable names no setting. Did you mean ZURAU_AUTHORIZER_CLASS_NAME? " +
			"Security or data depends on that, so rename the variable.",
		"ZURAU_LOG_RETENSION_MS=1 ZURAU_LOG_RETENTION_HOURS=1": "unknown ZURAU_LOG_RETENSION_MS: This variable names no setting. Did you mean ZURAU_LOG_RETENTION_MS?",
	} {
		values, err := Read(Sources{Environ: slices.Concat(quiet, strings.Fields(variables))})
		got := ""
		for _, f := range classify(values) {
			if f.Class != Honoured {
				got += fmt.Sprint(f.Class, " ", f)
			}
		}
		if got != want || err != nil || values.has("port") || strings.Contains(fmt.Sprint(values), "hunter2") {
			t.Errorf("%s: %s, %v, %v", variables, got, values, err)
		}
	}
}
