package replica_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// electPreferred asks for partition 0's first replica to lead. It may be refused.
func (c *cluster) electPreferred(topic string) {
	_, err := kadm.NewClient(c.client).ElectLeaders(c.ctx, kadm.ElectPreferredReplica, kadm.TopicsSet{topic: {0: {}}})
	must(c.t, err)
}

// moveTo moves a broker's replica of partition 0 to one of its directories, and waits for that.
func (c *cluster) moveTo(id int32, topic, dir string) {
	c.t.Helper()
	admin, partition := kadm.NewClient(c.client), kadm.TopicsSet{topic: {0: {}}}
	c.eventually(fmt.Sprint(topic, " is in ", dir), func() bool {
		_, err := admin.AlterBrokerReplicaLogDirs(c.ctx, id, kadm.AlterReplicaLogDirsReq{dir: partition})
		must(c.t, err)
		dirs, err := admin.DescribeBrokerLogDirs(c.ctx, id, partition)
		must(c.t, err)
		log, there := dirs[dir].Topics.Lookup(topic, 0)
		return there && !log.IsFuture
	})
}

func (c *cluster) reassign(topic string, partitions int32, replicas ...int32) {
	var req kadm.AlterPartitionAssignmentsReq
	for p := range partitions {
		req.Assign(topic, p, replicas)
	}
	resp, err := kadm.NewClient(c.client).AlterPartitionAssignments(c.ctx, req)
	must(c.t, err)
	must(c.t, resp.Error())
}

func TestFollowersCopyInEveryProtocolVersion(t *testing.T) {
	for _, version := range []string{"2.8", "3.1", "3.5", "3.9"} {
		t.Run(version, func(t *testing.T) {
			c := startCluster(t, "inter.broker.protocol.version="+version, "num.replica.fetchers=2")
			c.create("t", 4, all)
			c.produce("t", 0, 5)
			must(t, c.StopBroker(c.ctx, 1))
			c.produce("t", 5, 10)
			c.start(1)
			c.awaitAgreement("t")
			c.expectNumbers("t", 10)
		})
	}
}

// parkedFetches are settings under which a follower's fetch may wait longer than a test lasts.
func parkedFetches() []string {
	return []string{"replica.fetch.wait.max.ms=600000", "replica.socket.timeout.ms=900000", "replica.lag.time.max.ms=900000"}
}

func TestNothingWaitsOutAParkedFetch(t *testing.T) {
	c := startCluster(t, parkedFetches()...)
	for _, topic := range []string{"first", "second", "third"} {
		c.create(topic, 1, all)
		c.produce(topic, 0, 2)
		c.awaitQuiet(1)
	}
	must(t, c.StopBroker(c.ctx, 3))
	c.produce("first", 2, 4)
	c.start(3)
	c.awaitAgreement("first")
	c.awaitISR("second", all...)
}

// awaitQuiet waits until a broker goes a while without answering a fetch.
func (c *cluster) awaitQuiet(id int32) {
	c.t.Helper()
	answered, since := uint64(0), time.Now()
	c.eventually("the followers are at rest", func() bool {
		families, err := c.Broker(id).Metrics().Gather()
		must(c.t, err)
		for _, f := range families {
			for _, m := range f.Metric {
				if n := m.GetHistogram().GetSampleCount(); f.GetName() == "zurau_request_seconds" && m.Label[0].GetValue() == "Fetch" && n != answered {
					answered, since = n, time.Now()
				}
			}
		}
		return answered > 0 && time.Since(since) > 200*time.Millisecond
	})
}

func TestAFollowerBehindTheLeadersStartStartsOver(t *testing.T) {
	c := startCluster(t, "replica.fetch.wait.max.ms=20")
	c.create("t", 1, all)
	c.produce("t", 0, 3)
	must(t, c.StopBroker(c.ctx, 3))
	c.produce("t", 3, 10)
	var offsets kadm.Offsets
	offsets.AddOffset("t", 0, 7, -1)
	deleted, err := kadm.NewClient(c.client).DeleteRecords(c.ctx, offsets)
	must(t, err)
	if d, _ := deleted.Lookup("t", 0); d.Err != nil || d.LowWatermark != 7 {
		t.Fatalf("%+v", d)
	}
	c.start(3)
	c.awaitISR("t", all...)
	c.reassign("t", 1, 3)
	c.awaitISR("t", 3)
	if records := c.consume("t", 0, "9"); len(records) != 2 || records[0].Offset != 7 {
		t.Fatalf("it has %d records before the last", len(records))
	}
}

func TestAReplicaMovesBetweenDirectoriesUnderWrites(t *testing.T) {
	c := startCluster(t, "log.dirs=/logs,/more")
	c.create("t", 1, all)
	written := 0
	for _, dir := range []string{"/more", "/logs"} {
		for _, id := range all {
			for n := written; n < written+20; n++ {
				c.client.Produce(c.ctx, &kgo.Record{Topic: "t", Value: fmt.Append(nil, n)}, nil)
			}
			written += 20
			c.moveTo(id, "t", dir)
		}
	}
	c.expectNumbers("t", written)
	c.awaitAgreement("t")
}

func TestAThrottleHoldsItsRate(t *testing.T) {
	const rate, partitions, batches, size = 1 << 20, 4, 32, 16 << 10
	for _, side := range []string{"leader", "follower"} {
		t.Run(side, func(t *testing.T) {
			c := startCluster(t, fmt.Sprintf("%s.replication.throttled.rate=%d", side, rate))
			c.create("t", partitions, []int32{1}, side+".replication.throttled.replicas=*")
			for n := range int32(partitions * batches) {
				r := &kgo.Record{Topic: "t", Partition: n % partitions, Value: bytes.Repeat([]byte{'x'}, size)}
				must(t, c.client.ProduceSync(c.ctx, r).FirstErr())
			}
			const total = partitions * batches * size
			began := time.Now()
			c.reassign("t", partitions, 1, 2)
			c.eventually("the lag shows", func() bool { return c.metric(2, "zurau_follower_max_lag") > 0 })
			c.eventually("all is copied", func() bool { return c.metric(2, "zurau_follower_fetched_bytes_total") >= total })
			if got := total / time.Since(began).Seconds(); got > 1.2*rate {
				t.Fatalf("%.0f bytes a second, with a limit of %d", got, rate)
			}
			c.awaitISR("t", 1, 2)
			c.eventually("the lag is gone", func() bool { return c.metric(2, "zurau_follower_max_lag") == 0 })
		})
	}
}

func TestAConsumerReadsFromTheFollowerInItsRack(t *testing.T) {
	c := startCluster(t, append(parkedFetches(), "broker.rack=r{id}",
		"replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector")...)
	c.create("t", 1, all)
	c.produce("t", 0, 3)
	ask := func(id int, rack string, offset int64) kmsg.FetchResponseTopicPartition {
		want := kmsg.NewFetchRequestTopicPartition()
		want.FetchOffset, want.PartitionMaxBytes = offset, 1<<20
		req := kmsg.NewPtrFetchRequest()
		req.Rack, req.MinBytes, req.MaxWaitMillis, req.SessionEpoch = rack, 1, 5000, -1
		req.Topics = []kmsg.FetchRequestTopic{{Topic: "t", TopicID: c.Broker(1).Cluster().Load().Topics["t"].ID, Partitions: []kmsg.FetchRequestTopicPartition{want}}}
		resp, err := req.RequestWith(c.ctx, c.client.Broker(id))
		must(t, err)
		return resp.Topics[0].Partitions[0]
	}
	var preferred []int32
	for _, rack := range []string{"r1", "r2", "r3", "elsewhere"} {
		preferred = append(preferred, ask(1, rack, 0).PreferredReadReplica)
	}
	if !slices.Equal(preferred, []int32{-1, 2, 3, -1}) {
		t.Fatalf("the leader prefers %v", preferred)
	}
	if beyond := ask(3, "r3", 9); beyond.ErrorCode != kerr.NotLeaderForPartition.Code {
		t.Fatalf("past a follower's end: error %d", beyond.ErrorCode)
	}
	// The follower hears of the last commit although no record follows it.
	c.eventually("the follower serves the last record", func() bool { return len(ask(3, "r3", 2).RecordBatches) > 0 })
	if records := c.consume("t", 0, "2", kgo.Rack("r3")); len(records) != 2 {
		t.Fatalf("%d records", len(records))
	}
}
