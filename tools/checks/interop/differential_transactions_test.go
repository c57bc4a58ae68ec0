//go:build interop

package interop

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// secondVersion plays requests of the second version of transactions, as one transactional id.
type secondVersion struct {
	*side
	id           string
	current, old batch.Producer // old is what it was before its last end or start
}

// play sends the request that a word names, in the old epoch if it begins with "old-", and returns the reply's facts.
func (x *secondVersion) play(word string) []string {
	x.Helper()
	verb, late := strings.CutPrefix(word, "old-")
	p := x.current
	if late {
		p = x.old
	}
	var req kmsg.Request
	switch verb {
	case "init", "timeout":
		req = &kmsg.InitProducerIDRequest{Version: 5, TransactionalID: &x.id, TransactionTimeoutMillis: 900_000, ProducerID: -1, ProducerEpoch: -1}
		if verb == "timeout" {
			req.(*kmsg.InitProducerIDRequest).TransactionTimeoutMillis = 3000
		}
	case "produce":
		records := batch.NewBuilder(p)
		records.Add(firstTimestamp, nil, []byte("v"))
		req = &kmsg.ProduceRequest{Version: 12, TransactionID: &x.id, Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{
			{Topic: x.topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records.Finish()}}}}}
	case "offsets":
		req = &kmsg.TxnOffsetCommitRequest{Version: 5, TransactionalID: x.id, Group: x.id, ProducerID: p.ID, ProducerEpoch: p.Epoch, Generation: -1,
			Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: x.topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: 1, LeaderEpoch: -1}}}}}
	case "commit", "abort":
		req = &kmsg.EndTxnRequest{Version: 5, TransactionalID: x.id, ProducerID: p.ID, ProducerEpoch: p.Epoch, Commit: verb == "commit"}
	case "marker":
		req = &kmsg.WriteTxnMarkersRequest{Version: 2, Markers: []kmsg.WriteTxnMarkersRequestMarker{{ProducerID: p.ID, ProducerEpoch: p.Epoch, TransactionVersion: 2,
			Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: x.topic, Partitions: []int32{0}}}}}}
	case "wait":
		return x.settle("Ongoing")
	}
	resp, facts := x.ask(req)
	switch r := resp.(type) {
	case *kmsg.InitProducerIDResponse:
		x.become(r.ProducerID, r.ProducerEpoch)
	case *kmsg.EndTxnResponse:
		x.become(r.ProducerID, r.ProducerEpoch)
	case *kmsg.ProduceResponse:
		if r.Topics[0].Partitions[0].ErrorCode == 0 {
			x.current.Sequence++
		}
	}
	// Kafka does not name the log's start in a refusal.
	facts = slices.DeleteFunc(facts, func(fact string) bool { return strings.Contains(fact, "LogStartOffset") })
	return append(facts, x.settle("Prepare")...)
}

func (x *secondVersion) become(id int64, epoch int16) {
	if next := (batch.Producer{ID: id, Epoch: epoch, Transactional: true}); id >= 0 && (!x.current.Transactional || epoch != x.current.Epoch) {
		x.old, x.current = x.current, next
	}
}

// settle waits until the transaction has left a state and its markers are written, and describes it.
func (x *secondVersion) settle(leaving string) (facts []string) {
	x.Helper()
	x.wait("the transaction to settle", func() error {
		_, facts = x.ask(&kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{x.id}})
		if text := fmt.Sprint(facts); strings.Contains(text, "State="+leaving) || strings.Contains(text, "State=Prepare") {
			return fmt.Errorf("it is %s", text)
		}
		return nil
	})
	return facts
}

func TestSecondVersionOfTransactionsEqualsKafka4s(t *testing.T) {
	settings := map[string]string{"default.replication.factor": "1", "log.retention.ms": "-1", "transaction.abort.timed.out.transaction.cleanup.interval.ms": "100"}
	zurau := &side{rig: startRig(t, harness.Options{Kinds: []harness.Kind{harness.Zurau}, Settings: settings})}
	kafka := &side{rig: &rig{t, harness.StartFor(t, harness.Options{Kinds: []harness.Kind{harness.KRaft}, Settings: settings}), t.Context()}}
	sides := []*side{zurau, kafka}
	for _, s := range sides {
		s.coordinator(groupCoordinator, "any")
		s.coordinator(transactionCoordinator, "any")
		s.newTopic("second")
	}
	scripts := []string{
		"init commit abort produce offsets commit old-commit old-abort old-produce old-offsets commit abort old-abort",
		"init produce commit produce old-produce old-offsets old-commit old-abort marker abort",
		"init produce init old-produce old-commit old-abort produce commit",
		"timeout produce wait produce commit abort",
	}
	random := rand.New(rand.NewPCG(1, 0))
	words := []string{"produce", "produce", "offsets", "commit", "abort", "old-produce", "old-offsets", "old-commit", "old-abort"}
	for range sized(3, 40) {
		script := "init abort"
		for range 12 {
			script += " " + words[random.IntN(len(words))]
		}
		scripts = append(scripts, script)
	}
	for n, script := range scripts {
		ours, theirs := &secondVersion{side: zurau, id: fmt.Sprint("id-", n)}, &secondVersion{side: kafka, id: fmt.Sprint("id-", n)}
		for i, word := range strings.Fields(script) {
			if a, b := ours.play(word), theirs.play(word); len(without(a, b))+len(without(b, a)) > 0 {
				t.Errorf("word %d, %s, of %q:\nonly Zurau: %v\nonly Kafka: %v", i, word, script, without(a, b), without(b, a))
			}
		}
	}
}
