//go:build interop

package interop

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zurau-mq/zurau/tools/checks/harness"
)

func (r *rig) zurauSays(args ...string) string {
	r.Helper()
	return must(must(harness.Tool("zurau", append(args, "--bootstrap-server", r.Bootstrap())...))(r).Output(r.ctx))(r)
}

// committedUpToEnd returns a topic's committed records, from an offset to the one whose value is "end".
func (r *rig) committedUpToEnd(topic string, from int64) (records []string) {
	client := r.client(kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().At(from)}}))
	defer client.Close()
	for {
		for _, record := range r.poll(client) {
			stamp := record.Timestamp.UnixMilli()
			if record.Attrs.TimestampType() < 0 {
				stamp = -1
			}
			records = append(records, fmt.Sprintf("%d %q %q %v %v", stamp, record.Key, record.Value, record.Value == nil, record.Headers))
			if string(record.Value) == "end" {
				return records
			}
		}
	}
}

// Topics go from Kafka to Zurau, and from there back to Kafka, or to Kafka 4.
func TestBackupMovesTopicsBetweenKafkaAndZurau(t *testing.T) {
	// With this protocol, topics have no ids, and may have old message formats.
	kafka := startRig(t, harness.Options{Kinds: []harness.Kind{harness.Kafka}, Settings: map[string]string{"inter.broker.protocol.version": "2.7", "log.cleaner.backoff.ms": "100"}})
	other := func(kind harness.Kind) *rig {
		return &rig{t, harness.StartFor(t, harness.Options{Kinds: []harness.Kind{kind}}), t.Context()}
	}
	topics := map[string]map[string]string{
		"magic0":    {"message.format.version": "0.9.0"},
		"magic1":    {"message.format.version": "0.10.2"},
		"stamped":   {"message.timestamp.type": "LogAppendTime"},
		"aborted":   {},
		"compacted": {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0.01"},
	}
	plain, transactor := kafka.client(kgo.DisableIdempotentWrite(), kgo.ProducerBatchCompression(kgo.GzipCompression())), kafka.client(kgo.TransactionalID("x"))
	var positions kadm.Offsets
	for name, config := range topics {
		must(kafka.CreateTopic(kafka.ctx, harness.Topic{Name: name, Partitions: 1, Config: config}))(kafka)
		for round := range 3 {
			var records []*kgo.Record
			for i := range 10 {
				records = append(records, &kgo.Record{Topic: name, Key: fmt.Append(nil, i*(round+1)), Value: fmt.Append(nil, strings.Repeat("v", 100), round), Timestamp: time.Now().Add(time.Duration(round-9) * time.Minute)})
			}
			if name != "aborted" {
				kafka.ok(plain.ProduceSync(kafka.ctx, records...).FirstErr())
				continue
			}
			kafka.ok(transactor.BeginTransaction())
			kafka.ok(transactor.ProduceSync(kafka.ctx, records...).FirstErr())
			kafka.ok(transactor.EndTransaction(kafka.ctx, round != 1))
		}
		kafka.ok(plain.ProduceSync(kafka.ctx, &kgo.Record{Topic: name, Key: []byte("end"), Value: []byte("end")}).FirstErr())
		positions.Add(kadm.Offset{Topic: name, At: 13, LeaderEpoch: -1})
	}
	admin := kadm.NewClient(plain)
	kafka.ok(admin.CommitAllOffsets(kafka.ctx, "g", positions))
	var starts kadm.Offsets
	starts.Add(kadm.Offset{Topic: "magic0", At: 3}) // inside a compressed message
	kafka.ok(must(admin.DeleteRecords(kafka.ctx, starts))(kafka).Error())
	kafka.wait("compaction", func() error {
		if n := len(kafka.committedUpToEnd("compacted", 0)); n != 20 {
			return fmt.Errorf("%d records", n)
		}
		return nil
	})
	kafka.committedUpToEnd("aborted", 0) // for the last marker

	compare := func(target *rig, name, as string) {
		position := must(kadm.NewClient(target.client()).FetchOffsets(target.ctx, "g"))(target)[as][0].At
		for from, there := range map[int64]int64{starts[name][0].At: 0, 13: position} {
			if got, want := target.committedUpToEnd(as, there), kafka.committedUpToEnd(name, from); fmt.Sprint(got) != fmt.Sprint(want) {
				t.Errorf("%s from offset %d has\n%q, want\n%q", as, there, got, want)
			}
		}
	}
	zurau, first, second := other(harness.Zurau), t.TempDir(), t.TempDir()
	kafka.zurauSays("backup", "--dir", first)
	kafka.ok(plain.ProduceSync(kafka.ctx, &kgo.Record{Topic: "magic1", Value: []byte("later")}).FirstErr())
	if out := kafka.zurauSays("backup", "--dir", first); !strings.Contains(out, "'magic1': 1 new record,") || strings.Count(out, " 0 new") != len(topics)-1 {
		t.Errorf("the second backup printed:\n%s", out)
	}
	zurau.zurauSays("restore", "--dir", first)
	zurau.zurauSays("backup", "--dir", second)
	targets := []*rig{kafka}
	if !testing.Short() {
		targets = append(targets, other(harness.KRaft))
	}
	for name := range topics {
		compare(zurau, name, name)
		for _, target := range targets {
			for range 2 {
				target.zurauSays("restore", "--dir", second, "--topic", name, "--as", name+"-back")
			}
			compare(target, name, name+"-back")
		}
	}
}
