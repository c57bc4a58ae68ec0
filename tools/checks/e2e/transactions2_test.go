package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// Kafka 3.9 lacks the second version of transactions, so these tests run on Zurau only.
var threeZuraus = []harness.Kind{harness.Zurau, harness.Zurau, harness.Zurau}

// produceRequest is the transactor's next write, in a version of Produce.
func (x *transactor) produceRequest(t *topic, version int16, value string) *kmsg.ProduceRequest {
	return t.produceRequest(x.next(value), func(r *kmsg.ProduceRequest) { r.Version, r.TransactionID = version, &x.id })
}

func (x *transactor) write2(t *topic, value string) {
	x.e.Helper()
	x.e.code("Produce v12", x.e.settled(func() int16 {
		return ask(x.e, t.leader, x.produceRequest(t, 12, value)).Topics[0].Partitions[0].ErrorCode
	}), nil)
	x.Sequence++
}

func (x *transactor) commitRequest2(g *group, t *topic, offset int64) *kmsg.TxnOffsetCommitRequest {
	return &kmsg.TxnOffsetCommitRequest{Version: 5, TransactionalID: x.id, Group: g.id, ProducerID: x.ID, ProducerEpoch: x.Epoch, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: t.name, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}}}}}
}

func (x *transactor) commitOffset2(g *group, t *topic, offset int64) {
	x.e.Helper()
	x.e.code("TxnOffsetCommit v5", x.e.settled(func() int16 {
		return ask(x.e, x.e.coordinator(groupKey, g.id), x.commitRequest2(g, t, offset)).Topics[0].Partitions[0].ErrorCode
	}), nil)
}

func (x *transactor) endRequest2(commit bool) *kmsg.EndTxnRequest {
	return &kmsg.EndTxnRequest{Version: 5, TransactionalID: x.id, ProducerID: x.ID, ProducerEpoch: x.Epoch, Commit: commit}
}

func (x *transactor) end2(commit bool) {
	x.e.Helper()
	var resp *kmsg.EndTxnResponse
	x.e.code("EndTxn v5", x.e.settled(func() int16 {
		resp = ask(x.e, x.coordinator(), x.endRequest2(commit))
		return resp.ErrorCode
	}), nil)
	equal(x.e, "the next epoch", resp.ProducerEpoch, x.Epoch+1)
	x.Producer = batch.Producer{ID: resp.ProducerID, Epoch: resp.ProducerEpoch, Transactional: true}
}

// delay sends a request that the broker's proxy holds back, and returns what lets it through and waits for its reply.
func delay[R kmsg.Response](e *env, b *harness.Broker, req interface {
	kmsg.Request
	request[R]
}) (release func() R) {
	e.Helper()
	conn := e.dial(b)
	conn.ClientID = e.name()
	held := b.Proxy.Add(harness.Hold, func(m harness.Message) bool { return m.ClientID == conn.ClientID && !m.Reply })
	reply := send(e, conn, req)
	e.ok(held.WaitForHit(e.ctx))
	return func() R {
		held.Remove()
		return reply()
	}
}

func TestDelayedRequestsDoNotJoinTheNextTransaction(t *testing.T) {
	for _, moved := range []bool{false, true} {
		t.Run(fmt.Sprint("coordinatorMoved=", moved), func(t *testing.T) {
			e := own(t, harness.Options{Kinds: threeZuraus, Proxies: true})
			x, g := e.transactor(5*time.Minute), e.group()
			must(e.WaitInSync(e.ctx, "__transaction_state"))(e)
			must(e.WaitInSync(e.ctx, "__consumer_offsets"))(e)
			first := x.coordinator()
			others := e.others(first)
			written, untouched := e.topic(harness.Topic{Assignment: [][]int32{{others[0]}}}), e.topic(harness.Topic{Assignment: [][]int32{{others[1]}}})

			// Each request goes to every broker that may be its coordinator when it arrives.
			late := []func() *kmsg.ProduceResponse{delay(e, untouched.leader, x.produceRequest(untouched, 12, "late"))}
			x.write2(written, "aborted")
			late = append(late, delay(e, written.leader, x.produceRequest(written, 12, "late")))
			var commits []func() *kmsg.TxnOffsetCommitResponse
			var ends []func() *kmsg.EndTxnResponse
			for _, b := range e.Brokers {
				if !moved || b != first {
					commits = append(commits, delay(e, b, x.commitRequest2(g, untouched, 99)))
					ends = append(ends, delay(e, b, x.endRequest2(false)))
				}
			}
			x.end2(false)
			x.write2(written, "first half")
			x.commitOffset2(g, written, 1)
			if moved {
				first.Kill()
				e.wait("another coordinator", func() error { return differ("it has moved", x.coordinator() != first, true) })
				x.commitOffset2(g, written, 1) // both coordinators have loaded
				e.code("DescribeTransactions", e.settled(func() int16 {
					return ask(e, x.coordinator(), &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{x.id}}).TransactionStates[0].ErrorCode
				}), nil)
			}

			for _, release := range late {
				e.assert(release().Topics[0].Partitions[0].ErrorCode != 0, "a delayed Produce was taken")
			}
			var codes []int16
			for i := range ends {
				codes = append(codes, commits[i]().Topics[0].Partitions[0].ErrorCode, ends[i]().ErrorCode)
			}
			codes = slices.DeleteFunc(codes, func(code int16) bool { return code == kerr.NotCoordinator.Code })
			slices.Sort(codes)
			equal(e, "the coordinators' refusals", codes, []int16{kerr.InvalidProducerEpoch.Code, kerr.ProducerFenced.Code})

			x.write2(written, "second half")
			x.end2(true)
			eventually(e, "the last stable offset", 5, written.lastStable)
			equal(e, "the committed values", written.committedValues(), []string{"first half", "second half"})
			equal(e, "the end of the other topic", untouched.end(), 0)
			g = e.groupNamed(g.id)
			eventually(e, "the committed offset", 1, func() int64 { return g.committed(written) })
			equal(e, "the delayed offset", g.committed(untouched), -1)
		})
	}
}

func TestRepeatedMarkerDoesNotEndTheNextTransaction(t *testing.T) {
	e := own(t, harness.Options{Kinds: threeZuraus[:1]})
	topic, x := e.topic(harness.Topic{}), e.transactor(5*time.Minute)
	x.write2(topic, "committed")
	x.end2(true)
	x.write2(topic, "aborted")
	resp := ask(e, topic.leader, &kmsg.WriteTxnMarkersRequest{Version: 2, Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: x.ID, ProducerEpoch: x.Epoch, Committed: true, TransactionVersion: 2,
		Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: topic.name, Partitions: []int32{0}}},
	}}})
	e.code("the repeated marker", resp.Markers[0].Topics[0].Partitions[0].ErrorCode, kerr.InvalidProducerEpoch)
	x.end2(false)
	equal(e, "the committed values", topic.committedValues(), []string{"committed"})
}

// An older coordinator ends a transaction of version 2 as one of version 1, and answers before its markers are written.
func TestWriteDoesNotJoinATransactionThatKeptItsEpoch(t *testing.T) {
	e := own(t, harness.Options{Kinds: threeZuraus[:2], Proxies: true})
	x := e.transactor(5 * time.Minute)
	topic := e.topic(harness.Topic{Assignment: [][]int32{e.others(x.coordinator())}})
	x.write2(topic, "committed")
	e.output("", "kafka-features.sh --bootstrap-server %s disable --feature transaction.version", topic.leader.Addr)
	e.wait("the leader to hear of it", func() error {
		told := ask(e, topic.leader, &kmsg.ApiVersionsRequest{Version: 4, ClientSoftwareName: "a", ClientSoftwareVersion: "1"}).FinalizedFeatures
		return differ("it is on", slices.ContainsFunc(told, func(f kmsg.ApiVersionsResponseFinalizedFeature) bool { return f.Name == "transaction.version" }), false)
	})
	marker := topic.leader.Proxy.Add(harness.Hold, func(m harness.Message) bool { return m.Key == kmsg.WriteTxnMarkers && !m.Reply })
	asked := x.coordinator().Proxy.Add(harness.Pass, func(m harness.Message) bool { return m.Key == kmsg.AddPartitionsToTxn })
	e.code("EndTxn v4", x.end(true), nil)
	early := send(e, e.dial(topic.leader), x.produceRequest(topic, 12, "aborted"))
	e.ok(asked.WaitForHit(e.ctx))
	marker.Remove()
	early()
	x.write2(topic, "aborted") // its retry
	x.end2(false)
	equal(e, "the committed values", topic.committedValues(), []string{"committed"})
}

func TestOlderClientsDelayedProduceIsDropped(t *testing.T) {
	e := own(t, harness.Options{Kinds: threeZuraus[:1], Proxies: true})
	topic, x := e.topic(harness.Topic{}), e.transactor(5*time.Minute)
	old := e.dial(topic.leader)
	old.ClientID = "delayed"
	ask(e, old, &kmsg.ApiVersionsRequest{})
	held := topic.leader.Proxy.Add(harness.Hold, func(m harness.Message) bool { return m.ClientID == "delayed" && m.Key == kmsg.Produce })
	e.code("AddPartitionsToTxn", x.add(topic), nil)
	// The first transaction's first write is lost, and its second is late.
	second := *x
	second.Sequence++
	must(old.Send(second.produceRequest(topic, 9, "late")))(e)
	e.ok(held.WaitForHit(e.ctx))
	e.code("the abort", x.end(false), nil)
	x.write(topic, "next")

	held.Remove()
	_, _ = old.Frame(e.ctx) // a refusal may leave before the connection closes
	e.ok(old.WaitClosed(e.ctx))
	e.code("the commit", x.end(true), nil)
	equal(e, "the committed values", topic.committedValues(), []string{"next"})
}

func TestOlderClientsDelayedOffsetCommitIsDropped(t *testing.T) {
	e := own(t, harness.Options{Kinds: threeZuraus[:1]})
	topic, x, g := e.topic(harness.Topic{}), e.transactor(5*time.Minute), e.group()
	old := e.dial(g.coordinator)
	ask(e, old, &kmsg.ApiVersionsRequest{})
	late := x.commitRequest2(g, topic, 99)
	late.Version = 3
	e.code("AddOffsetsToTxn", x.addOffsets(g), nil)
	e.code("the abort", x.end(false), nil)
	e.code("AddOffsetsToTxn", x.addOffsets(g), nil)
	next := x.commitRequest2(g, topic, 1)
	next.Version = 3
	e.code("TxnOffsetCommit", e.settled(func() int16 { return ask(e, e.dial(g.coordinator), next).Topics[0].Partitions[0].ErrorCode }), nil)

	must(old.Send(late))(e)
	e.ok(old.WaitClosed(e.ctx))
	e.code("the commit", x.end(true), nil)
	eventually(e, "the committed offset", 1, func() int64 { return g.committed(topic) })
}

func TestPartitionsAreAddedInOneRoundWhileTheConnectionReadsOn(t *testing.T) {
	e := own(t, harness.Options{Kinds: threeZuraus[:2], Proxies: true})
	x := e.transactor(5 * time.Minute)
	leader := []int32{e.others(x.coordinator())[0]}
	topic := e.topic(harness.Topic{Assignment: [][]int32{leader, leader, leader}})
	must(e.WaitInSync(e.ctx, topic.name))(e)
	held := x.coordinator().Proxy.Add(harness.Hold, func(m harness.Message) bool { return m.Key == kmsg.AddPartitionsToTxn && !m.Reply })
	passed := x.coordinator().Proxy.Add(harness.Pass, func(m harness.Message) bool { return m.Key == kmsg.AddPartitionsToTxn && !m.Reply })

	wide := x.produceRequest(topic, 12, "first")
	for partition := int32(1); partition < 3; partition++ {
		wide.Topics[0].Partitions = append(wide.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Partition: partition, Records: x.next("first")})
	}
	x.Sequence++
	conn := e.dial(topic.leader)
	replies := []func() *kmsg.ProduceResponse{send(e, conn, wide), send(e, conn, x.produceRequest(topic, 12, "second"))}
	x.Sequence++
	inLine := x.produceRequest(topic, 12, "third")
	inLine.Acks = 1 // it waits in the connection's goroutine, and still in order
	replies = append(replies, send(e, conn, inLine))
	eventually(e, "the requests that wait for the coordinator", 3, held.Hits)
	held.Remove()
	for _, reply := range replies {
		for _, p := range reply().Topics[0].Partitions {
			e.code("the write", p.ErrorCode, nil)
		}
	}
	e.assert(passed.Hits() < 5, "%d rounds for three requests", passed.Hits())
	x.end2(true)
	equal(e, "the first partition", valuesOf(topic.read(kgo.FetchIsolationLevel(kgo.ReadCommitted()))[0]), []string{"first", "second", "third"})
}

func TestRequestBeyondTheRoomForCopiesWaitsInItsConnection(t *testing.T) {
	e := own(t, harness.Options{Kinds: threeZuraus[:2], Proxies: true})
	x := e.transactor(5 * time.Minute)
	topic := e.topic(harness.Topic{Assignment: [][]int32{e.others(x.coordinator())}})
	held := x.coordinator().Proxy.Add(harness.Hold, func(m harness.Message) bool { return m.Key == kmsg.AddPartitionsToTxn && !m.Reply })
	padded := func(size int) *kmsg.ProduceRequest {
		req := x.produceRequest(topic, 12, "first")
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Partition: 1, Records: make([]byte, size)})
		return req
	}
	replies := []func() *kmsg.ProduceResponse{send(e, e.dial(topic.leader), padded(64<<20-10_000))}
	e.ok(held.WaitForHit(e.ctx))
	conn := e.dial(topic.leader)
	replies = append(replies, send(e, conn, padded(20_000))) // a retry, for which no room is left
	x.Sequence++
	replies = append(replies, send(e, conn, x.produceRequest(topic, 12, "second")))
	e.wait("the retry to ask the coordinator", func() error { return differ("it has", held.Hits() >= 2, true) })
	for range 10 { // time for the last request to ask too, had it been read
		topic.end()
	}
	equal(e, "the requests that wait for the coordinator", held.Hits(), 2)
	held.Remove()
	for _, reply := range replies {
		e.code("the write", reply().Topics[0].Partitions[0].ErrorCode, nil)
	}
	x.end2(true)
	eventually(e, "the last stable offset", 3, topic.lastStable)
	equal(e, "the committed values", topic.committedValues(), []string{"first", "second"})
}

func TestOperatorSwitchesTransactionVersion(t *testing.T) {
	e := own(t, harness.Options{Kinds: threeZuraus[:1], Proxies: true})
	b, topic := e.Broker(1), e.topic(harness.Topic{})
	features := "kafka-features.sh --bootstrap-server " + e.Bootstrap() + " "
	var epoch int64
	level := func(want int) {
		e.Helper()
		e.contains(e.output("", "%s describe", features), fmt.Sprintf("transaction.version\tSupportedMinVersion: 0\tSupportedMaxVersion: 2\tFinalizedVersionLevel: %d\t", want))
		told := ask(e, b, &kmsg.ApiVersionsRequest{Version: 4, ClientSoftwareName: "a", ClientSoftwareVersion: "1"}).FinalizedFeaturesEpoch
		e.assert(told > epoch, "the epoch %d follows %d", told, epoch)
		epoch = told
	}
	// commit reports whether a new client used the second version.
	commit := func() bool {
		e.Helper()
		second := b.Proxy.Add(harness.Pass, func(m harness.Message) bool { return m.Key == kmsg.EndTxn && m.Version == 5 })
		defer second.Remove()
		client := e.client(kgo.TransactionalID("switched"), kgo.DefaultProduceTopic(topic.name))
		e.ok(client.BeginTransaction())
		e.produceAll(client, kgo.StringRecord("v"))
		e.ok(client.EndTransaction(e.ctx, kgo.TryCommit))
		return second.Hits() > 0
	}
	level(2)
	equal(e, "version 2 by default", commit(), true)
	for refused, why := range map[string]string{
		"upgrade --feature transaction.version=3": "levels are 0 to 2", "upgrade --feature transaction.version=0": "only a downgrade",
		"upgrade --feature metadata.version=1": "The features are", "upgrade --feature transaction.version": "NAME=LEVEL",
	} {
		e.contains(e.shell("", "%s %s", features, refused).Stderr, why)
	}
	e.contains(e.output("", "%s disable --feature transaction.version --dry-run", features), "can be disabled")
	equal(e, "version 2 after a dry run", commit(), true)
	e.contains(e.output("", "%s disable --feature transaction.version", features), "transaction.version was disabled.")
	level(0)
	equal(e, "version 2 while it is disabled", commit(), false)
	e.contains(e.shell("", "%s upgrade --feature transaction.version=2", features).Stderr, "older than 3.6 must not join")
	level(2)
	e.assert(!strings.Contains(e.znode("/feature"), "transaction"), "/feature would stop a Java broker")
}
