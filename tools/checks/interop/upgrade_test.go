//go:build interop

package interop

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// The last roll shows that this release can live with what 0.1.0 has made of its files and znodes.
func TestRollingUpgradeFromTheFirstReleaseAndBack(t *testing.T) {
	for _, controllerFirst := range cases(1, false, true) {
		t.Run(fmt.Sprint("controllerFirst=", controllerFirst), func(t *testing.T) {
			r := startRig(t, harness.Options{Kinds: slices.Repeat([]harness.Kind{harness.FirstRelease}, 3)})
			r.underLoad([]consumer{{"franz-go", franzMember}, {"kcat", kcatMember}}, func(topics []string, allProgress, restartWorkers func()) {
				for _, kind := range []harness.Kind{harness.Zurau, harness.FirstRelease, harness.Zurau} {
					// The way back needs no step, unless the operator has turned the second version of transactions on.
					if kind == harness.FirstRelease && controllerFirst {
						r.mustSwitch("upgrade --feature transaction.version=2")
						r.waitForLevel(2)
						allProgress()
						r.mustSwitch("disable --feature transaction.version")
						restartWorkers()
					}
					r.roll(kind, controllerFirst, topics, allProgress)
					r.checkNoAlarm(r.Brokers...)
				}
			})
		})
	}
}

// alarms matches what a Zurau logs of a disk or a tree that it distrusts.
var alarms = regexp.MustCompile(`.*(damaged|another copy|older than|older state|newer Zurau|has failed;).*`)

func (r *rig) checkNoAlarm(brokers ...*harness.Broker) {
	r.Helper()
	for _, b := range brokers {
		if line := alarms.FindString(b.Process().Stderr()); line != "" && b.Kind != harness.Kafka {
			r.Errorf("%s, of the kind %s, logged: %s", b.Name, b.Kind, line)
		}
	}
}

// One broker changes hands. Each program finds the records, the group's offset and the transactions
// that the last one left, and adds its own.
func TestOthersTakeOverRecordsOffsetsAndTransactions(t *testing.T) {
	type row struct {
		other  harness.Kind
		killed bool
	}
	for _, row := range cases(3, row{harness.FirstRelease, false}, row{harness.FirstRelease, true}, row{harness.Kafka, false}, row{harness.Kafka, true}) {
		t.Run(fmt.Sprintf("%s,killed=%t", row.other, row.killed), func(t *testing.T) {
			r := startRig(t, harness.Options{Kinds: []harness.Kind{row.other}})
			b := r.Broker(1)
			r.createTopic("events", 1)
			var committed []string
			for _, next := range []harness.Kind{harness.Zurau, row.other, harness.Zurau} {
				if b.Kind == harness.Zurau {
					r.mustSwitch("upgrade --feature transaction.version=2")
				}
				committed = append(committed, fmt.Sprint("before ", next, " ", len(committed)))
				r.transact("events", committed[len(committed)-1], int64(len(committed)))
				if b.Kind == harness.Zurau && !r.logHas(b, "__consumer_offsets", "topic_id") {
					t.Fatal("no offset commit has a header to put to the test")
				}
				if b.Kind == harness.Zurau && !r.logHas(b, "__transaction_state", "handover") {
					t.Fatal("no transaction was of the second version")
				}
				r.leaveOpen("events")
				if row.killed {
					b.Kill()
					r.ok(b.WaitDeregistered(r.ctx))
				} else {
					r.ok(b.Stop(r.ctx))
				}
				if row.killed && b.Kind == harness.Zurau {
					r.ok(b.ReplayJournals(r.ctx))
				}
				b.Kind = next
				r.ok(b.Start(r.ctx))
				_, _, err := r.client(kgo.TransactionalID(openID)).ProducerID(r.ctx) // this aborts what was left open
				r.ok(err)
				r.checkCommitted("events", committed)
				r.checkNoAlarm(b)
			}
		})
	}
}

const heirsGroup, openID = "heirs", "open"

// leaveOpen aborts a transaction, and leaves the next one open.
func (r *rig) leaveOpen(topic string) {
	r.Helper()
	client := r.client(kgo.TransactionalID(openID), kgo.DefaultProduceTopic(topic))
	for _, abort := range []bool{true, false} {
		r.ok(client.BeginTransaction())
		r.ok(client.ProduceSync(r.ctx, kgo.StringRecord("never committed")).FirstErr())
		if abort {
			r.ok(client.EndTransaction(r.ctx, kgo.TryAbort))
		}
	}
}

// transact commits a value, aborts another, and commits an offset of heirsGroup.
func (r *rig) transact(topic, value string, offset int64) {
	r.Helper()
	client := r.client(kgo.TransactionalID("heir"), kgo.DefaultProduceTopic(topic))
	defer client.Close()
	for _, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
		r.ok(client.BeginTransaction())
		r.ok(client.ProduceSync(r.ctx, kgo.StringRecord(value)).FirstErr())
		r.ok(client.EndTransaction(r.ctx, end))
	}
	r.ok(kadm.NewClient(client).CommitAllOffsets(r.ctx, heirsGroup, kadm.OffsetsList{{Topic: topic, At: offset, LeaderEpoch: -1}}.Offsets()))
}

func (r *rig) checkCommitted(topic string, want []string) {
	r.Helper()
	var got []string
	for _, record := range must(r.ReadTopic(r.ctx, topic, kgo.FetchIsolationLevel(kgo.ReadCommitted())))(r)[0] {
		got = append(got, string(record.Value))
	}
	offsets := must(kadm.NewClient(r.client()).FetchOffsets(r.ctx, heirsGroup))(r)
	if offset := offsets[topic][0].At; !slices.Equal(got, want) || offset != int64(len(want)) {
		r.Fatalf("the records are %q and the offset is %d; want %q and %d", got, offset, want, len(want))
	}
}

func (r *rig) logHas(b *harness.Broker, topic, header string) bool {
	r.Helper()
	for partition := range int32(3) {
		for _, stored := range must(b.ReadLog(topic, partition))(r) {
			if bytes.Contains(stored, []byte(header)) {
				return true
			}
		}
	}
	return false
}
