package coordinator_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/net/client"
)

func describeTransaction(c *cluster, conn *client.Conn, id string) kmsg.DescribeTransactionsResponseTransactionState {
	return ask[*kmsg.DescribeTransactionsResponse](c, conn, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{id}}).TransactionStates[0]
}

// producer speaks to its coordinator in one version, or the highest below it.
type producer struct {
	*cluster
	id      string
	version int16
	conn    *client.Conn
	broker  int32
	pid     int64
	epoch   int16
}

func (c *cluster) producer(id string, version int16, timeout time.Duration) *producer {
	conn, broker := c.dial(1, id)
	resp := ask[*kmsg.InitProducerIDResponse](c, conn, &kmsg.InitProducerIDRequest{
		Version: version, TransactionalID: &id, TransactionTimeoutMillis: int32(timeout.Milliseconds()), ProducerID: -1, ProducerEpoch: -1,
	})
	c.expectCode("InitProducerId", resp.ErrorCode, nil)
	return &producer{c, id, version, conn, broker, resp.ProducerID, resp.ProducerEpoch}
}

func (p *producer) add(topic string, partitions ...int32) (errs []error) {
	resp := ask[*kmsg.AddPartitionsToTxnResponse](p.cluster, p.conn, &kmsg.AddPartitionsToTxnRequest{
		Version: min(p.version, 3), TransactionalID: p.id, ProducerID: p.pid, ProducerEpoch: p.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: topic, Partitions: partitions}},
	})
	for _, result := range resp.Topics[0].Partitions {
		errs = append(errs, kerr.ErrorForCode(result.ErrorCode))
	}
	return errs
}

func (p *producer) addOffsets(g *grouped) {
	resp := ask[*kmsg.AddOffsetsToTxnResponse](p.cluster, p.conn, &kmsg.AddOffsetsToTxnRequest{
		Version: min(p.version, 4), TransactionalID: p.id, ProducerID: p.pid, ProducerEpoch: p.epoch, Group: g.id,
	})
	p.expectCode("AddOffsetsToTxn", resp.ErrorCode, nil)
}

func (p *producer) commitOffset(g *grouped, offset int64) int16 {
	return ask[*kmsg.TxnOffsetCommitResponse](p.cluster, g.conn, &kmsg.TxnOffsetCommitRequest{
		Version: min(p.version, 4), TransactionalID: p.id, ProducerID: p.pid, ProducerEpoch: p.epoch, Group: g.id, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: "t", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}}},
	}).Topics[0].Partitions[0].ErrorCode
}

func (p *producer) endRequest(commit bool) *kmsg.EndTxnRequest {
	return &kmsg.EndTxnRequest{Version: min(p.version, 4), TransactionalID: p.id, ProducerID: p.pid, ProducerEpoch: p.epoch, Commit: commit}
}

func (p *producer) end(commit bool) int16 {
	return ask[*kmsg.EndTxnResponse](p.cluster, p.conn, p.endRequest(commit)).ErrorCode
}

func (p *producer) state() any { return describeTransaction(p.cluster, p.conn, p.id).State }

func TestProducerIDsAreUnique(t *testing.T) {
	for _, protocol := range []string{"2.8", "3.9"} {
		t.Run(protocol, func(t *testing.T) {
			c := startCluster(t, 2, map[string]string{"inter.broker.protocol.version": protocol})
			const each = 1200 // more than a block
			seen := map[int64]bool{}
			for _, addr := range c.Addrs() {
				conn, err := client.Dialer{}.Dial(c.ctx, addr)
				c.must(err)
				for range each {
					resp := ask[*kmsg.InitProducerIDResponse](c, conn, &kmsg.InitProducerIDRequest{})
					c.expectCode("InitProducerId", resp.ErrorCode, nil)
					seen[resp.ProducerID] = true
				}
				conn.Close()
			}
			c.expect("the number of ids", len(seen), 2*each)
		})
	}
}

func TestTransactionalOffsetsInEveryVersion(t *testing.T) {
	c := startCluster(t, 1, nil)
	for v := range int16(6) {
		p, g := c.producer("x", v, time.Minute), c.group(fmt.Sprint("v", v))
		c.expect("the epoch", p.epoch, 3*v)
		outside, fenced := kerr.InvalidTxnState, kerr.InvalidProducerEpoch
		if v >= 4 {
			outside = kerr.TransactionAbortable
		}
		if v >= 2 {
			fenced = kerr.ProducerFenced
		}
		c.expectCode("an offset outside the transaction", p.commitOffset(g, 1), outside)
		c.expect("adding an unknown partition", p.add("t", 0, 9), []error{kerr.OperationNotAttempted, kerr.UnknownTopicOrPartition})
		c.expect("adding an internal topic", p.add(metadata.OffsetsTopic, 0), []error{kerr.TopicAuthorizationFailed})

		p.addOffsets(g)
		c.expectCode("TxnOffsetCommit", p.commitOffset(g, 5), nil)
		c.expect("the open offset", []any{g.fetch(0), c.znode(g.path(0))}, []any{kerr.UnstableOffsetCommit, "absent"})
		c.expectCode("EndTxn", p.end(true), nil)
		p.addOffsets(g) // waits for the markers
		c.expect("the committed offset", g.fetch(0), 5)
		g.awaitZnode(0, 5)

		c.expectCode("TxnOffsetCommit", p.commitOffset(g, 9), nil)
		c.producer("x", v, time.Minute)
		c.expectCode("the predecessor's commit", p.end(true), fenced)
		c.expect("the offset after the abort", []any{g.fetch(0), c.znode(g.path(0))}, "[5 5]")
	}
}

func TestTransactionRequestsThatNameNobodyAreRefused(t *testing.T) {
	c := startCluster(t, 1, nil)
	p, g := c.producer("x", 4, time.Minute), c.group("g")
	g.id = ""
	c.expectCode("TxnOffsetCommit without a group", p.commitOffset(g, 1), kerr.InvalidGroupID)
	topics := []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: "t", Partitions: []int32{0}}}
	resp := ask[*kmsg.WriteTxnMarkersResponse](c, p.conn, &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{
		{ProducerID: -1, Topics: topics}, {ProducerID: p.pid, ProducerEpoch: -1, Topics: topics},
	}})
	for i := range 2 {
		c.expectCode("a marker without a producer", resp.Markers[i].Topics[0].Partitions[0].ErrorCode, kerr.UnknownServerError)
	}
}

func TestTimeoutAndListing(t *testing.T) {
	c := startCluster(t, 1, nil)
	slow, open := c.producer("slow", 5, time.Millisecond), c.producer("open", 5, time.Minute)
	c.expect("adding", append(slow.add("t", 0), open.add("t", 1)...), []error{nil, nil})
	c.eventually("the slow transaction", slow.state, "CompleteAbort")
	c.expectCode("its commit", slow.end(true), kerr.ProducerFenced)
	listed := ask[*kmsg.ListTransactionsResponse](c, open.conn, &kmsg.ListTransactionsRequest{StateFilters: []string{"Ongoing", "ongoing"}})
	c.expect("the listing", []any{len(listed.TransactionStates), listed.TransactionStates[0].TransactionalID, listed.UnknownStateFilters}, "[1 open [ongoing]]")
	tooLong := ask[*kmsg.InitProducerIDResponse](c, open.conn, &kmsg.InitProducerIDRequest{TransactionalID: &open.id, TransactionTimeoutMillis: 900_001})
	c.expectCode("a timeout above the limit", tooLong.ErrorCode, kerr.InvalidTransactionTimeout)
}

func TestDelayedEndTxnClosesItsConnection(t *testing.T) {
	c := startCluster(t, 1, nil)
	abandoned, _ := c.dial(1, "x")
	p := c.producer("x", 4, time.Minute)
	c.expect("adding", p.add("t", 0), []error{nil})
	if _, err := abandoned.Do(c.ctx, p.endRequest(true)); err == nil {
		t.Fatal("the delayed EndTxn was answered")
	}
	c.expect("the transaction", p.state(), "Ongoing")
}

func TestTransactionEndsThoughItsTopicIsDeleted(t *testing.T) {
	c := startCluster(t, 1, nil)
	p := c.producer("x", 4, time.Minute)
	c.expect("adding", p.add("t", 0), []error{nil})
	_, err := c.admin.DeleteTopic(c.ctx, "t")
	c.must(err)
	_, err = c.Broker(1).Cluster().Await(c.ctx, func(s *metadata.Snapshot) bool { return s.Topics["t"] == nil })
	c.must(err)
	c.expectCode("EndTxn", p.end(true), nil)
	c.eventually("the transaction", p.state, "CompleteCommit")
}

// The coordinator is lost while a marker cannot be written: its partition's only broker is down.
func TestNextCoordinatorFinishesTheCommit(t *testing.T) {
	c := startCluster(t, 3, map[string]string{"transaction.state.log.min.isr": "1", "min.insync.replicas": "1"})
	p, g := c.producer("x", 4, time.Minute), c.group("g")
	other := p.broker%3 + 1
	created, err := (&kmsg.CreateTopicsRequest{TimeoutMillis: 60_000, Topics: []kmsg.CreateTopicsRequestTopic{{
		Topic: "lone", NumPartitions: -1, ReplicationFactor: -1, ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{other}}},
	}}}).RequestWith(c.ctx, c.client)
	c.must(err)
	c.expectCode("CreateTopics", created.Topics[0].ErrorCode, nil)
	c.eventually("adding", func() any { return p.add("lone", 0) }, []error{nil})
	p.addOffsets(g)
	c.expectCode("TxnOffsetCommit", p.commitOffset(g, 5), nil)
	c.must(c.StopBroker(c.ctx, other))
	c.expectCode("EndTxn", p.end(true), nil)
	c.expect("the transaction", p.state(), "PrepareCommit")

	c.lose(p.broker)
	c.must(c.StartBroker(c.ctx, other))
	p.conn, _ = c.dial(1, p.id)
	c.eventually("the transaction", p.state, "CompleteCommit")
	c.expect("the offset", c.group("g").fetch(0), 5)
}

func TestReadCommittedSeesOnlyCommits(t *testing.T) {
	c := startCluster(t, 3, nil)
	writer := c.newClient(kgo.TransactionalID("x"))
	const rounds = 20
	for i := range rounds {
		c.must(writer.BeginTransaction())
		for partition := range int32(4) {
			c.must(writer.ProduceSync(c.ctx, &kgo.Record{Topic: "t", Partition: partition, Value: []byte(fmt.Sprint(i))}).FirstErr())
		}
		if i == rounds/2+1 {
			_, coordinator := c.dial(1, "x")
			c.lose(coordinator)
		}
		c.must(writer.EndTransaction(c.ctx, kgo.TransactionEndTry(i%2 == 1)))
	}
	reader := c.newClient(kgo.ConsumeTopics("t"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	next := map[int32]int{}
	for seen := 0; seen < 4*rounds/2; {
		fetches := reader.PollFetches(c.ctx)
		c.must(c.ctx.Err())
		for _, r := range fetches.Records() {
			c.expect("the record", string(r.Value), next[r.Partition]+1)
			next[r.Partition] += 2
			seen++
		}
	}
}
