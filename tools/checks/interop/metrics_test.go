//go:build interop

package interop

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// exporterRules name MBeans as the JMX exporter's usual rules do, for up to three labels.
func exporterRules() string {
	rules := "lowercaseOutputName: true\nrules:\n"
	for labels := 3; labels >= 0; labels-- {
		for _, kind := range []struct{ name, attribute, suffix, kind string }{
			{`([\w-]+)PerSec`, "Count", "_total", "COUNTER"},
			{`([\w-]+)Percent`, "(?:MeanRate|Value)", "_percent", "GAUGE"},
			{`([\w-]+)`, "Value", "", "GAUGE"},
			{`([\w-]+)`, "Count", "_count", "COUNTER"},
			{`([\w-]+)`, `(\d+)thPercentile`, "", "GAUGE"},
		} {
			var pairs []string
			for i := range labels {
				pairs = append(pairs, fmt.Sprintf(`"$%d": "$%d"`, 4+2*i, 5+2*i))
			}
			if strings.HasSuffix(kind.attribute, "Percentile") {
				pairs = append(pairs, fmt.Sprintf(`quantile: "0.$%d"`, 4+2*labels))
			}
			rules += fmt.Sprintf("- {pattern: 'kafka\\.(\\w+)<type=(\\w+), name=%s%s><>%s:', name: 'kafka_$1_$2_$3%s', type: %s, labels: {%s}}\n",
				kind.name, strings.Repeat(`, (\w+)=([^,>]+)`, labels), kind.attribute, kind.suffix, kind.kind, strings.Join(pairs, ", "))
		}
	}
	return rules + `- {pattern: 'kafka\.server<type=(socket-server-metrics), listener=(.+), networkProcessor=(.+)><>(connection-count):', ` +
		`name: 'kafka_server_$1_$4', type: GAUGE, labels: {listener: $2, networkProcessor: $3}}` + "\n"
}

// series has a broker's values by name and labels, such as name{a="1", b="2"}.
type series map[string]float64

func (r *rig) scrape(b *harness.Broker) series {
	r.Helper()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families := must(parser.TextToMetricFamilies(bytes.NewReader(must(b.Scrape(r.ctx))(r))))(r)
	all := series{}
	for _, s := range must(expfmt.ExtractSamples(new(expfmt.DecodeOptions), slices.Collect(maps.Values(families))...))(r) {
		if _, twice := all[s.Metric.String()]; twice {
			r.Errorf("%s serves %s twice", b.Name, s.Metric)
		}
		all[s.Metric.String()] = float64(s.Value)
	}
	return all
}

// startWithExporter starts brokers of one kind, with Kafka's behind the JMX exporter. The first is the controller.
func (r *rig) startWithExporter() {
	for _, b := range r.Brokers {
		if b.Kind == harness.Kafka {
			folder := must(harness.Classpath(r.ctx, "io.prometheus.jmx:jmx_prometheus_javaagent:1.0.1"))(r)
			jar, rules := filepath.Join(filepath.Dir(folder), "jmx_prometheus_javaagent-1.0.1.jar"), filepath.Join(r.Dir, "exporter.yaml")
			r.ok(os.WriteFile(rules, []byte(exporterRules()), 0o644))
			b.JVM.Flags = append(b.JVM.Flags, fmt.Sprintf("-javaagent:%s=%s:%s", jar, b.HTTPAddr, rules))
		}
	}
	brokers := r.Brokers
	r.Brokers = brokers[:1]
	r.ok(r.Start(r.ctx))
	r.Brokers = brokers
	r.ok(harness.StartBrokers(r.ctx, brokers[1:]...))
	r.ok(r.WaitForBrokers(r.ctx))
}

// countedLoad sends the same requests to any cluster, with good and refused writes and reads.
func (r *rig) countedLoad() {
	replicas := []int32{1, 2}[:len(r.Brokers)]
	reversed := slices.Clone(replicas)
	slices.Reverse(reversed)
	minISR := fmt.Sprint(len(replicas))
	must(r.CreateTopic(r.ctx, harness.Topic{Name: "plain", Assignment: [][]int32{replicas, reversed}, Config: map[string]string{"max.message.bytes": "2000", "min.insync.replicas": minISR}}))(r)
	must(r.CreateTopic(r.ctx, harness.Topic{Name: "keyed", Assignment: [][]int32{replicas}, Config: map[string]string{"cleanup.policy": "compact", "min.insync.replicas": "1"}}))(r)
	for i := range 20 {
		r.writeCounted("plain", 0, 100+i, 3, nil)
		r.writeCounted("plain", 1, 50, 1, nil)
	}
	r.writeCounted("plain", 0, 3000, 1, kerr.MessageTooLarge)
	r.writeCounted("keyed", 0, 10, 1, kerr.InvalidRecord)
	r.writeCounted("absent", 0, 10, 1, kerr.UnknownTopicOrPartition)
	for _, offset := range []int64{0, 30, 1000} {
		want := kmsg.NewFetchRequestTopicPartition()
		want.FetchOffset, want.PartitionMaxBytes = offset, 1<<20
		req := kmsg.NewPtrFetchRequest()
		req.Version, req.Topics = 11, []kmsg.FetchRequestTopic{{Topic: "plain", Partitions: []kmsg.FetchRequestTopicPartition{want}}}
		must(r.Broker(1).Request(r.ctx, req))(r)
	}
	for _, req := range []kmsg.Request{
		&kmsg.DeleteRecordsRequest{Version: 1, TimeoutMillis: 30_000, Topics: []kmsg.DeleteRecordsRequestTopic{{Topic: "plain", Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 7}}}}},
		&kmsg.DeleteTopicsRequest{Version: 3, TopicNames: []string{"absent"}},
		&kmsg.HeartbeatRequest{Version: 2, Group: "g", MemberID: "m"},
		&kmsg.OffsetFetchRequest{Version: 5, Group: "g"},
		&kmsg.OffsetFetchRequest{Version: 8, Groups: []kmsg.OffsetFetchRequestGroup{{Group: "g"}}},
		&kmsg.FindCoordinatorRequest{Version: 3, CoordinatorType: 9, CoordinatorKey: "g"},
		&kmsg.FindCoordinatorRequest{Version: 4, CoordinatorType: 9, CoordinatorKeys: []string{"g"}},
		&kmsg.DescribeACLsRequest{Version: 1, ResourceType: 1, ResourcePatternType: 1, Operation: 1, PermissionType: 1},
	} {
		must(r.Broker(1).Request(r.ctx, req))(r)
	}
}

// writeCounted writes a batch of so many records of one size.
func (r *rig) writeCounted(topic string, partition int32, size, records int, want *kerr.Error) {
	r.Helper()
	var b batch.Builder
	now := time.Now().UnixMilli()
	for range records {
		b.Add(now, nil, make([]byte, size))
	}
	r.writeBatch(topic, partition, b.Finish(), want)
}

// writeBatch sends a batch to broker 1 for partition 0, and to the next broker for the next partition.
func (r *rig) writeBatch(topic string, partition int32, b batch.Batch, want *kerr.Error) {
	r.Helper()
	data := kmsg.ProduceRequestTopicPartition{Partition: partition, Records: b}
	req := &kmsg.ProduceRequest{Version: 8, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{data}}}}
	if b.Transactional() {
		req.TransactionID = new("stray")
	}
	resp := must(req.RequestWith(r.ctx, r.Brokers[int(partition)%len(r.Brokers)]))(r)
	if got := kerr.TypedErrorForCode(resp.Topics[0].Partitions[0].ErrorCode); got != want {
		r.Fatalf("a write to %s gave %v, want %v", topic, got, want)
	}
}

// comparedValues matches the series whose values follow from the load alone.
var comparedValues = regexp.MustCompile(`^kafka_(controller|cluster|log)_|` +
	`^kafka_server_(replicamanager_\w+(count|partitions)$|replicafetchermanager|fetcherlagmetrics|sessionexpirelistener|kafkaserver_brokerstate)|` +
	`^kafka_server_brokertopicmetrics_(bytes|messages|totalproduce|failed|replication)|` +
	`(errors|requests)_total.*request="(Produce|FetchConsumer|DeleteRecords|DeleteTopics|Heartbeat|OffsetFetch|FindCoordinator|DescribeAcls)"|` +
	`error="OFFSET_OUT_OF_RANGE"`)

// differences compares one broker's series in both directions. A series that Kafka has not made yet counts as 0.
func differences(ours, kafkas series) (found []error) {
	name := func(series string) string { return strings.Split(series, "{")[0] }
	ourNames, kafkasNames := map[string]bool{}, map[string]bool{}
	for s := range kafkas {
		kafkasNames[name(s)] = true
	}
	for s, value := range ours {
		ourNames[name(s)] = true
		theirs, exists := kafkas[s]
		switch {
		case !strings.HasPrefix(s, "kafka_"):
		case !kafkasNames[name(s)]:
			found = append(found, fmt.Errorf("Kafka has no %s", name(s)))
		case !exists && value != 0 && !strings.Contains(s, "requests_total{request") && !strings.Contains(s, "errors_total"):
			found = append(found, fmt.Errorf("Kafka has no %s", s))
		case comparedValues.MatchString(s) && value != theirs:
			found = append(found, fmt.Errorf("%s is %v, and %v in Kafka", s, value, theirs))
		}
	}
	for s, theirs := range kafkas {
		if _, exists := ours[s]; !exists && theirs != 0 && ourNames[name(s)] && comparedValues.MatchString(s) {
			found = append(found, fmt.Errorf("%s is missing, and %v in Kafka", s, theirs))
		}
	}
	slices.SortFunc(found, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return slices.CompactFunc(found, func(a, b error) bool { return a.Error() == b.Error() })
}

func TestMetricsAreKafkas(t *testing.T) {
	brokers := sized(1, 2)
	settings := map[string]string{"auto.create.topics.enable": "false", "auto.leader.rebalance.enable": "false"}
	zurau := newRig(t, harness.Options{Kinds: slices.Repeat([]harness.Kind{harness.Zurau}, brokers), Settings: settings})
	kafka := &rig{t, harness.NewFor(t, harness.Options{Kinds: slices.Repeat([]harness.Kind{harness.Kafka}, brokers), Settings: settings}), t.Context()}
	both := func(do func(*rig)) {
		do(zurau)
		do(kafka)
		zurau.wait("the same metrics", func() (err error) {
			for _, b := range zurau.Running() {
				if found := differences(zurau.scrape(b), kafka.scrape(kafka.Broker(b.ID))); found != nil {
					err = errors.Join(err, fmt.Errorf("%s:\n%w", b.Name, errors.Join(found...)))
				}
			}
			return err
		})
	}
	both(func(r *rig) {
		r.startWithExporter()
		r.countedLoad()
	})
	got := zurau.scrape(zurau.Broker(1))
	if n := got[`kafka_server_brokertopicmetrics_messagesin_total{topic="plain"}`]; n != sized(80.0, 60.0) {
		t.Errorf("%v records are counted", n)
	}
	if brokers > 1 {
		both(func(r *rig) {
			r.ok(r.Broker(2).Stop(r.ctx))
			must(r.WaitForPartitions(r.ctx, "plain", "one replica in sync", func(p harness.Partition) bool { return len(p.ISR) == 1 }))(r)
			r.writeCounted("plain", 0, 10, 1, kerr.NotEnoughReplicas)
		})
	}
	result := must(must(harness.Tool("zurau", "top", "--bootstrap-server", kafka.Bootstrap()))(kafka).Run(kafka.ctx))(kafka)
	if result.Status != 1 || !strings.Contains(result.Stderr, "Broker 1: it keeps no such figures") {
		t.Errorf("zurau top against Kafka: %+v", result)
	}
}

func TestTopAndKafkasLoggerToolInAMixedCluster(t *testing.T) {
	if testing.Short() {
		t.Skip("long")
	}
	r := startRig(t, harness.Options{Kinds: []harness.Kind{harness.Zurau, harness.Kafka}})
	r.keepBusy()
	r.wait("the client in zurau top", func() error {
		return lacks(r.zurauSays("top"), "1 of 2 brokers", "in at least", "Broker 2 is not counted: it keeps no such figures", "orders", "--client=checkout")
	})
	loggers := func(args ...string) string {
		args = append(args, "--bootstrap-server", r.Bootstrap(), "--entity-type", "broker-loggers", "--entity-name", "1")
		return must(must(harness.JVM{}.Command(r.ctx, "kafka.admin.ConfigCommand", args...))(r).Output(r.ctx))(r)
	}
	loggers("--alter", "--add-config", "kafka.request.logger=DEBUG")
	r.ok(lacks(loggers("--describe"), "kafka.request.logger=DEBUG sensitive=false", "root="))
	r.ok(lacks(r.Broker(1).Process().Stderr(), "BROKER_LOGGER:1", "request answered"))
}
