package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/tools/checks/harness"
)

func TestALoneReplicaShowsWhatItHasAcknowledged(t *testing.T) {
	e := shared(t)
	topic := e.topic(harness.Topic{Partitions: 1, Replicas: 1})
	conn := e.dial(topic.leader)
	readers := []func(end int64){
		func(end int64) { equal(e, "the latest offset", topic.end(), end) },
		func(end int64) { equal(e, "the records of a fetch", len(e.recordsIn(topic.fetch(end-1))), 1) },
		func(end int64) {
			reply := ask(e, conn, topic.fetchRequest(end-2, waiting(longWait))).Topics[0].Partitions[0]
			equal(e, "the high watermark of a long poll", reply.HighWatermark, end)
		},
		func(end int64) { equal(e, "the start after deleting all", topic.deleteRecords(end).LowWatermark, end) },
	}
	for i := range 200 {
		written := ask(e, conn, topic.produceRequest(plain("a"), acks(1))).Topics[0].Partitions[0]
		readers[i%len(readers)](written.BaseOffset + 1)
	}
}

func TestMetadataDoesNotReturnTheTopicThatItCreates(t *testing.T) {
	e := shared(t)
	name := e.name()
	created := ask(e, e.Brokers[0], metadataRequest(3, name)).Topics[0]
	e.code("a new topic", created.ErrorCode, kerr.LeaderNotAvailable)
	equal(e, "its partitions", len(created.Partitions), 0)
	must(e.WaitInSync(e.ctx, name))(e)
}

func TestTheLogHasThePhrasesThatHarnessesWaitFor(t *testing.T) {
	e := shared(t)
	e.ok(e.ZooKeeper[0].Process().WaitForOutput(e.ctx, "binding to port"))
	for _, b := range e.Brokers {
		e.ok(b.Process().WaitForOutput(e.ctx, fmt.Sprintf("[KafkaServer id=%d] started", b.ID)))
	}
}

func TestLargeGroupMetadataNeedsCompression(t *testing.T) {
	for codec := range 5 {
		t.Run(fmt.Sprint(codec), func(t *testing.T) {
			e := own(t, harness.Options{Brokers: 1, Settings: settings{"offsets.topic.compression.codec": fmt.Sprint(codec)}})
			g := e.group()
			m := g.member(time.Minute)
			m.Protocols[0].Metadata = []byte(strings.Repeat("a-topic,", 175_000))
			e.code("JoinGroup", m.join().ErrorCode, nil)
			code := m.sync(m.gets("share")).ErrorCode
			if codec == 0 {
				e.code("SyncGroup", code, kerr.UnknownServerError)
				e.ok(g.coordinator.Process().WaitForOutput(e.ctx, byKind("the maximum configured", "RecordTooLargeException")))
				return
			}
			e.code("SyncGroup", code, nil)
			if g.coordinator.Kind == harness.Kafka {
				return // after a restart it rebalances this group
			}
			e.ok(g.coordinator.Stop(e.ctx))
			e.ok(g.coordinator.Start(e.ctx))
			e.code("a heartbeat after a restart", e.settled(m.heartbeat), nil)
			equal(e, "the assignment", string(m.sync().MemberAssignment), "share")
		})
	}
}
