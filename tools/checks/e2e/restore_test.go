package e2e

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/tools/checks/harness"
	"github.com/zurau-mq/zurau/zkmeta"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// restorable is a cluster whose sessions in a backup expire soon.
func restorable(t *testing.T, brokers int, more settings) *env {
	all := settings{"zookeeper.session.timeout.ms": "2000"}
	maps.Copy(all, more)
	return own(t, harness.Options{Kinds: slices.Repeat([]harness.Kind{harness.Zurau}, brokers), ZooKeeper: harness.Embedded, Settings: all})
}

// backUpZooKeeper copies the tree as the manual says, and returns the function that puts the copy back.
func (e *env) backUpZooKeeper() (restore func()) {
	zk := e.ZooKeeper[0]
	steps := e.runbook("Backing up", "zookeeper-data", zk.Settings["dataDir"], "zookeeper-backup", zk.Dir+"/backup")
	whileStopped := func(step string) {
		e.ok(zk.Stop(e.ctx))
		e.output("", "sh -c '%s'", step)
		e.ok(harness.StartZooKeeper(e.ctx, zk))
	}
	whileStopped(steps[0])
	return func() { whileStopped(steps[1]) }
}

func (t *topic) reassign(replicas ...int32) {
	t.e.Helper()
	move := &kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: 60_000, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{
		Topic: t.name, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: replicas}},
	}}}
	t.e.code("the reassignment", ask(t.e, t.e.controller(), move).Topics[0].Partitions[0].ErrorCode, nil)
	t.waitFor("the new replicas", func(p harness.Partition) bool {
		return slices.Equal(p.Replicas, replicas) && len(p.ISR) == len(replicas)
	})
}

// producerFrom takes a new producer id from one broker.
func (e *env) producerFrom(b *harness.Broker) (p batch.Producer) {
	e.code("InitProducerId", e.settled(func() int16 {
		resp := ask(e, b, &kmsg.InitProducerIDRequest{Version: 4, ProducerID: -1, ProducerEpoch: -1})
		p = batch.Producer{ID: resp.ProducerID, Epoch: resp.ProducerEpoch}
		return resp.ErrorCode
	}), nil)
	return p
}

// writeAs repeats a producer's first batch until the partition takes it.
func (t *topic) writeAs(p batch.Producer, value string) {
	t.e.Helper()
	eventually(t.e, "a write's error code", 0, func() int16 {
		t.refresh()
		return t.produce(fill(batch.NewBuilder(p), value)).ErrorCode
	})
}

func (e *env) restart(b *harness.Broker) {
	e.ok(b.Stop(e.ctx))
	e.ok(b.Start(e.ctx))
}

func (e *env) logOf(b *harness.Broker) string { return string(must(os.ReadFile(b.LogFile()))(e)) }

func (e *env) noticedRestore() bool {
	return slices.ContainsFunc(e.Brokers, func(b *harness.Broker) bool { return strings.Contains(e.logOf(b), "older than this broker's logs") })
}

// A restored ensemble takes up the sessions of the backup, since its zxids begin in a new epoch.
func TestASessionThatOutlivesARestoreIsEnded(t *testing.T) {
	e := restorable(t, 1, nil)
	topic := e.filled(harness.Topic{})
	e.wait("the broker to notice", func() error {
		// Under a raise of the count that is in flight, the write has no effect.
		_, err := e.zk().Set(e.ctx, zkmeta.ChangeCountPath(1), []byte(`{"version":1,"count":0}`), zkclient.AnyVersion)
		return cmp.Or(err, differ("noticed", e.noticedRestore(), true))
	})
	topic.waitFor("a later epoch", func(p harness.Partition) bool { return p.LeaderEpoch > 1000 })
	topic.writeAs(e.producerFrom(e.Broker(1)), "10")
	equal(e, "the records", topic.values(), numbers(0, 11))
}

func TestRestoringAnOlderTree(t *testing.T) {
	for name, beforeRestore := range map[string]func(*env){
		"under running brokers": func(*env) {},
		"with the brokers down": func(e *env) { harness.KillBrokers(e.Brokers...) },
		"with logs as Kafka or an older release leaves them": func(e *env) {
			harness.KillBrokers(e.Brokers...)
			for _, b := range e.Brokers {
				e.ok(os.Remove(filepath.Join(b.LogDirs()[0], "zurau-change-count")))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := restorable(t, 2, nil)
			topic := e.filled(harness.Topic{Assignment: [][]int32{{1, 2}}})
			transactional := e.topic(harness.Topic{Assignment: [][]int32{{1, 2}}})
			x := e.transactor(time.Minute)
			restore := e.backUpZooKeeper()
			for i, b := range e.Brokers {
				e.restart(b)
				topic.waitForISR(1, 2)
				topic.writeAs(e.producerFrom(b), numbers(10, 12)[i])
			}
			transactional.waitForISR(1, 2)
			x.write(transactional, "before")
			e.code("the commit", x.end(true), nil)
			eventually(e, "the last stable offset", 2, transactional.lastStable)
			epoch := topic.partitions[0].LeaderEpoch
			e.assert(!e.noticedRestore(), "an ordinary restart was taken for a restore")
			beforeRestore(e)

			restore()
			e.ok(e.Start(e.ctx))
			topic.waitFor("a later epoch", func(p harness.Partition) bool { return p.LeaderEpoch > epoch+1000 && len(p.ISR) == 2 })
			for i, b := range e.Brokers {
				topic.writeAs(e.producerFrom(b), numbers(12, 14)[i])
			}
			e.ok(e.WaitIdentical(e.ctx, topic.name))
			equal(e, "the records", topic.values(), numbers(0, 14))

			// The partition refuses the markers of a coordinator whose epoch has gone back.
			transactional.waitForISR(1, 2)
			x = x.successor()
			x.write(transactional, "after")
			e.code("the commit", x.end(true), nil)
			eventually(e, "the committed records", []string{"before", "after"}, transactional.committedValues)
			e.assert(e.noticedRestore(), "no broker logged the restore")
		})
	}
}

func TestNoProducerIDIsReusedWhileTheOnlyBrokerThatKnowsItIsDown(t *testing.T) {
	e := restorable(t, 2, nil)
	first, second := e.Broker(1), e.Broker(2)
	topic := e.topic(harness.Topic{Assignment: [][]int32{{2}}})
	e.ok(first.Stop(e.ctx))
	restore := e.backUpZooKeeper()
	topic.writeAs(e.producerFrom(second), "old")
	second.Kill()

	restore()
	e.ok(first.Start(e.ctx))
	producer := e.producerFrom(first)
	e.ok(second.Start(e.ctx))
	topic.writeAs(producer, "new")
	equal(e, "the records", topic.values(), []string{"old", "new"})
}

func TestAnOlderTreeDeletesNoTopicThatItDoesNotKnow(t *testing.T) {
	e := restorable(t, 1, settings{"log.retention.ms": "1", "log.retention.check.interval.ms": "20", "auto.create.topics.enable": "false"})
	b, other := e.Broker(1), e.topic(harness.Topic{})
	restore := e.backUpZooKeeper()
	topic := e.filled(harness.Topic{Config: settings{"retention.ms": "-1"}})
	node := e.znode("/brokers/topics/first")
	e.ok(b.Stop(e.ctx))

	restore()
	e.ok(b.Start(e.ctx))
	e.contains(e.logOf(b), "a topic that ZooKeeper does not know")
	other.refresh()
	other.write(plain("expires"))
	eventually(e, "the start of a topic that retention has visited", 1, other.start)
	equal(e, "the batches after retention", len(topic.stored(b)), 10)

	// Another topic of that name comes and goes.
	e.output("", "kafka-topics.sh --zookeeper %s --create --topic first --partitions 1 --replication-factor 1", e.Connect())
	e.output("", "kafka-topics.sh --zookeeper %s --delete --topic first", e.Connect())
	eventually(e, "its znode", noZnode, func() string { return e.znode("/brokers/topics/first") })
	equal(e, "the batches after the deletion", len(topic.stored(b)), 10)

	e.ok(b.Stop(e.ctx))
	must(e.zk().Create(e.ctx, "/config/topics/first", []byte(`{"version":1,"config":{"retention.ms":"-1"}}`), 0))(e)
	must(e.zk().Create(e.ctx, "/brokers/topics/first", []byte(node), 0))(e)
	e.ok(b.Start(e.ctx))
	topic.refresh()
	equal(e, "the records of the topic that was put back", topic.values(), numbers(0, 10))
}

func TestAPartitionThatMovedSinceTheBackupIsNotServedEmpty(t *testing.T) {
	e := restorable(t, 2, nil)
	topic, holder := e.filled(harness.Topic{Assignment: [][]int32{{1}}}), e.Broker(2)
	restore := e.backUpZooKeeper()
	topic.reassign(2)
	for _, b := range e.Brokers {
		e.ok(b.Stop(e.ctx))
	}

	restore()
	e.ok(e.Start(e.ctx))
	e.waitUntilOffline(holder)
	e.ok(holder.Stop(e.ctx))
	e.output("", "%s", e.runbookOn(holder, "Recovering")[2])
	e.ok(holder.Start(e.ctx))
	topic.waitForISR(1, 2)
	e.ok(e.WaitIdentical(e.ctx, topic.name))
	equal(e, "the records", topic.values(), numbers(0, 10))
}

func TestALeaderThatMayBeStaleFailsNoProducer(t *testing.T) {
	e, topic := accidentCluster(t, 3)
	producer := e.producerFrom(e.Broker(1))
	next := func(value string) batch.Batch {
		defer func() { producer.Sequence++ }()
		return fill(batch.NewBuilder(producer), value)
	}
	topic.write(next("0"))
	restore := e.backUpZooKeeper()
	// A broker that stops before it has seen a change since the backup cannot notice the restore.
	e.ok(e.Broker(1).Process().WaitForOutput(e.ctx, "Connected to ZooKeeper again"))
	e.stopInOrder(1)
	topic.waitForISR(2, 3)
	topic.write(next("1"))
	e.stopInOrder(2, 3)

	restore()
	e.startInOrder(1)
	topic.waitForISR(1)
	last := next("2")
	e.code("a write beyond what the leader has", topic.produce(last, acks(1)).ErrorCode, kerr.NotLeaderForPartition)
	e.startInOrder(2, 3)
	topic.waitForISR(1, 2, 3)
	topic.write(last)
	topic.holds(numbers(0, 3))
}
