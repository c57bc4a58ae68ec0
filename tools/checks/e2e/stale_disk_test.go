package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// accidentCluster starts Zurau brokers whose dead sessions end soon, with a topic that broker 1 leads.
func accidentCluster(t *testing.T, brokers int) (*env, *topic) {
	e := own(t, harness.Options{Kinds: slices.Repeat([]harness.Kind{harness.Zurau}, brokers), Settings: settings{
		"zookeeper.session.timeout.ms": "2000", "offsets.topic.num.partitions": "3", "auto.leader.rebalance.enable": "false",
	}})
	return e, e.topic(harness.Topic{Assignment: [][]int32{e.others()}})
}

// copyDisk returns a snapshot of a broker's log directory, as of a moment when nothing writes to it.
func (e *env) copyDisk(b *harness.Broker) string {
	e.Helper()
	snapshot := e.TempDir()
	e.wait("a copy of the disk", func() error {
		e.ok(os.RemoveAll(snapshot))
		return os.CopyFS(snapshot, os.DirFS(b.LogDirs()[0]))
	})
	return snapshot
}

// putDisk replaces a stopped broker's log directory with a copy of another.
func (e *env) putDisk(b *harness.Broker, from string) {
	e.Helper()
	e.ok(os.RemoveAll(b.LogDirs()[0]))
	e.ok(os.CopyFS(b.LogDirs()[0], os.DirFS(from)))
}

// killAll returns once ZooKeeper has noticed, so that the first to start is the controller.
func (e *env) killAll() {
	e.Helper()
	harness.KillBrokers(e.Running()...)
	for _, b := range e.Brokers {
		e.ok(b.WaitDeregistered(e.ctx))
	}
}

func (e *env) stopInOrder(ids ...int32) {
	e.Helper()
	for _, id := range ids {
		e.ok(e.Broker(id).Stop(e.ctx))
	}
}

func (e *env) startInOrder(ids ...int32) {
	e.Helper()
	for _, id := range ids {
		e.ok(e.Broker(id).Start(e.ctx))
	}
}

// holds waits until the running replicas agree, and checks that they have these values and cut none.
func (t *topic) holds(values []string) {
	t.e.Helper()
	t.e.ok(t.e.WaitIdentical(t.e.ctx, t.name))
	t.refresh()
	eventually(t.e, "the end", int64(len(values)), t.end)
	equal(t.e, "the values", t.values(), values)
	for _, b := range t.e.Running() {
		equal(t.e, "the .aside files of "+b.Name, must(b.PartitionFiles(t.name, 0, ".aside"))(t.e), nil)
	}
}

func TestAnOldVolumeThatReturnsFirstCutsNothing(t *testing.T) {
	e, topic := accidentCluster(t, 3)
	first := e.Broker(1)
	topic.write(plain(numbers(0, 100)...))
	e.stopInOrder(1)
	volume := e.copyDisk(first)
	e.putDisk(first, e.TempDir())
	e.startInOrder(1)
	topic.waitForISR(1, 2, 3)
	topic.write(plain(numbers(100, 200)...))
	e.killAll()

	e.putDisk(first, volume)
	e.startInOrder(1, 2, 3)
	topic.holds(numbers(0, 200))
}

// writtenSinceSnapshot leaves 200 records on brokers 1 and 2. Broker 3, which is stopped, and the
// snapshot of broker 1's disk have only the first 100.
func writtenSinceSnapshot(t *testing.T) (*env, *topic, string) {
	e, topic := accidentCluster(t, 3)
	topic.write(plain(numbers(0, 100)...))
	e.stopInOrder(1)
	snapshot := e.copyDisk(e.Broker(1))
	e.startInOrder(1)
	topic.waitForISR(1, 2, 3)
	e.stopInOrder(3)
	topic.waitForISR(1, 2)
	topic.write(plain(numbers(100, 200)...))
	return e, topic, snapshot
}

// The broker that stops last is alone in the ISR, and its snapshot has the marker of a clean stop.
func TestARestoredSnapshotOfTheLastInSyncReplicaCutsNothing(t *testing.T) {
	e, topic, snapshot := writtenSinceSnapshot(t)
	first := e.Broker(1)
	e.stopInOrder(2, 1)

	e.putDisk(first, snapshot)
	e.startInOrder(1, 3, 2) // broker 3 lacks the same records
	topic.holds(numbers(0, 200))
}

// The broker that stops second to last is eligible, until it starts on its snapshot.
func TestARestoredSnapshotOfAnEligibleReplicaIsNotElected(t *testing.T) {
	e, topic, snapshot := writtenSinceSnapshot(t)
	first, last := e.Broker(1), e.Broker(2)
	e.stopInOrder(1, 2)
	volume := e.copyDisk(last)

	e.putDisk(first, snapshot)
	e.putDisk(last, e.TempDir())
	e.startInOrder(1, 3, 2)
	eventually(e, "whether the partition waits for broker 2's volume", true, func() bool {
		return strings.Contains(e.logOf(first), topic.name+"-0 is offline: the storage of its in-sync replicas [2]")
	})
	e.stopInOrder(2)
	e.putDisk(last, volume)
	e.startInOrder(2)
	topic.holds(numbers(0, 200))
}

// With two replicas the minimum ISR is 1, so no list says that the other replica was in sync.
func TestARestoredSnapshotGivesWayToTheOnlyOtherReplica(t *testing.T) {
	e, topic := accidentCluster(t, 2)
	topic.write(plain(numbers(0, 100)...))
	e.stopInOrder(1)
	snapshot := e.copyDisk(e.Broker(1))
	e.startInOrder(1)
	topic.waitForISR(1, 2)
	topic.write(plain(numbers(100, 200)...))
	e.stopInOrder(2, 1)

	e.putDisk(e.Broker(1), snapshot)
	e.startInOrder(1, 2)
	topic.holds(numbers(0, 200))
}

// Nothing on the disk or in ZooKeeper tells such a snapshot from the disk as the crash left it.
func TestARecentSnapshotThatLeadsHandsOverToTheLongerLog(t *testing.T) {
	t.Parallel()
	for name, newEpoch := range map[string]bool{"in the same leader epoch": false, "in a later one": true} {
		t.Run(name, func(t *testing.T) {
			e, topic := accidentCluster(t, 3)
			first := e.Broker(1)
			topic.write(plain(numbers(0, 100)...))
			g := e.groupCoordinatedBy(first)
			e.code("a commit", g.commit(topic, 100), nil)
			snapshot := e.copyDisk(first)
			if newEpoch {
				e.stopInOrder(3)
				e.startInOrder(3)
				topic.waitForISR(1, 2, 3)
			}
			topic.write(plain(numbers(100, 200)...))
			e.code("a commit", g.commit(topic, 200), nil)
			e.killAll()

			e.putDisk(first, snapshot)
			e.startInOrder(1)
			eventually(e, "the error of a fetch at the start", 0, func() int16 { return topic.fetch(0).ErrorCode })
			e.code("a fetch past the old end", topic.fetch(200).ErrorCode, kerr.NotLeaderForPartition)
			validation := &kmsg.OffsetForLeaderEpochRequest{Version: 4, ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
				Topic: topic.name, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1}},
			}}}
			e.code("a consumer's check for truncation", ask(e, first, validation).Topics[0].Partitions[0].ErrorCode, kerr.NotLeaderForPartition)
			e.wait("broker 1 to hold the group back", func() error {
				code := g.describe().ErrorCode
				e.assert(code != 0, "the group was loaded from the snapshot")
				return differ("the group's error", code, kerr.CoordinatorLoadInProgress.Code)
			})
			topic.write(plain(numbers(1000, 1150)...), acks(1))
			e.startInOrder(2, 3)
			topic.holds(numbers(0, 200))
			equal(e, "the group's offset", e.groupNamed(g.id).committed(topic), 200)
		})
	}
}

func (e *env) groupCoordinatedBy(b *harness.Broker) *group {
	for {
		if g := e.group(); g.coordinator == b {
			return g
		}
	}
}

func TestDeletingMetaPropertiesTakesNothingOffline(t *testing.T) {
	e, topic := accidentCluster(t, 3)
	empty := e.topic(harness.Topic{Partitions: 3, Replicas: 1})
	topic.write(plain("0"))
	e.killAll()
	for _, b := range e.Brokers {
		e.ok(os.Remove(filepath.Join(b.LogDirs()[0], "meta.properties")))
	}
	e.startInOrder(1, 2)
	topic.holds(numbers(0, 1))
	e.startInOrder(3)
	empty.spread(numbers(0, 3))
}

func TestAGeneratedBrokerIDOutlivesMetaProperties(t *testing.T) {
	e := unstarted(t, harness.Options{Kinds: []harness.Kind{harness.Zurau}})
	b := e.Broker(1)
	e.ok(e.Start(e.ctx))
	e.stopInOrder(1)
	e.ok(os.Remove(filepath.Join(b.LogDirs()[0], "meta.properties")))
	b.Settings["broker.id"] = "-1"
	e.startInOrder(1) // it waits for the registration under id 1
}

func TestOneStartWithoutTheVolumesTakesNothingOffline(t *testing.T) {
	e, topic := accidentCluster(t, 3)
	empty := e.topic(harness.Topic{Partitions: 3})
	lone := e.topic(harness.Topic{Partitions: 3, Replicas: 1})
	topic.write(plain(numbers(0, 100)...))
	e.stopInOrder(1, 2, 3)
	var volumes []string
	for _, b := range e.Brokers {
		volumes = append(volumes, e.copyDisk(b))
		e.putDisk(b, e.TempDir())
	}
	e.startInOrder(1, 2, 3)
	e.stopInOrder(1, 2, 3)
	for i, b := range e.Brokers {
		e.putDisk(b, volumes[i])
	}
	e.startInOrder(3, 2, 1)
	topic.holds(numbers(0, 100))
	empty.spread(numbers(0, 3))
	lone.spread(numbers(0, 3))
}

// tear appends most of a batch to a stopped broker's replica.
func (t *topic) tear(b *harness.Broker) {
	t.e.Helper()
	torn := plain("never acknowledged")
	torn.SetBaseOffset(t.storedEnd(b))
	segment := must(b.PartitionFiles(t.name, 0, ".log"))(t.e)[0]
	t.e.ok(os.WriteFile(segment, slices.Concat(must(os.ReadFile(segment))(t.e), torn[:len(torn)-5]), 0o644))
}

func TestTwoTornTailsAndADeadDiskLeaveThePartitionOnline(t *testing.T) {
	t.Parallel()
	for name, order := range map[string][]int32{"the third stays down": {1, 2}, "it returns empty": {2, 1, 3}} {
		t.Run(name, func(t *testing.T) {
			e, topic := accidentCluster(t, 3)
			topic.write(plain(numbers(0, 100)...))
			e.killAll()
			topic.tear(e.Broker(1))
			topic.tear(e.Broker(2))
			e.putDisk(e.Broker(3), e.TempDir())
			e.startInOrder(order...)
			topic.holds(numbers(0, 100))
			equal(e, "the next offset", topic.write(plain("100")), 100)
		})
	}
}

func TestATornReplicaLeadsIfTheOneThatItMadeWayForReturnsEmpty(t *testing.T) {
	e, topic := accidentCluster(t, 3)
	e.stopInOrder(2)
	topic.waitForISR(1, 3)
	topic.write(plain(numbers(0, 100)...))
	e.killAll()
	topic.tear(e.Broker(1))
	e.putDisk(e.Broker(3), e.TempDir())
	e.startInOrder(1, 2, 3)
	topic.holds(numbers(0, 100))
}

// deletedLog returns the name and the files of a topic on broker 1 that had four records, each in a
// later leader epoch, and has been deleted. The files name no topic id.
func (e *env) deletedLog() (name, files string) {
	old := e.topic(harness.Topic{Assignment: [][]int32{{1}}})
	for _, value := range numbers(0, 4) {
		old.write(plain(value))
		e.stopInOrder(1)
		files = filepath.Join(e.copyDisk(e.Broker(1)), old.name+"-0")
		e.startInOrder(1)
		old.refresh()
	}
	e.ok(must(e.admin().DeleteTopic(e.ctx, old.name))(e).Err)
	eventually(e, "the topic's znode", noZnode, func() string { return e.znode("/brokers/topics/" + old.name) })
	e.ok(os.Remove(filepath.Join(files, "partition.metadata")))
	return old.name, files
}

func TestALogThatIsPutBackUnderANewTopicIsCopied(t *testing.T) {
	e, _ := accidentCluster(t, 2)
	name, files := e.deletedLog()
	topic := e.topic(harness.Topic{Name: name, Assignment: [][]int32{{1}}})
	dir := must(e.Broker(1).PartitionDir(name, 0))(e)
	e.stopInOrder(1)
	e.ok(os.RemoveAll(dir))
	e.ok(os.CopyFS(dir, os.DirFS(files)))
	e.startInOrder(1)
	topic.refresh()
	e.ok(must(e.admin().AlterPartitionAssignments(e.ctx, kadm.AlterPartitionAssignmentsReq{name: {0: {1, 2}}}))(e).Error())
	topic.waitForISR(1, 2)
	topic.holds(numbers(0, 4))
}

func TestALogThatANewTopicFindsInItsPlaceGivesOneErrorAndDoesNotLead(t *testing.T) {
	e, _ := accidentCluster(t, 2)
	name, files := e.deletedLog()
	first := e.Broker(1)
	e.stopInOrder(1)
	e.ok(os.CopyFS(filepath.Join(first.LogDirs()[0], name+"-0"), os.DirFS(files)))
	e.startInOrder(1)
	e.output("", "kafka-topics.sh --zookeeper %s --create --topic %s --replica-assignment 1:2", e.Connect(), name)
	topic := &topic{e: e, name: name}
	topic.waitForISR(2)
	equal(e, "the first offset of the new topic", topic.write(plain("new")), 0)
	equal(e, "the errors", strings.Count(string(must(os.ReadFile(first.LogFile()))(e)), "run `zurau recover` here"), 1)
}
