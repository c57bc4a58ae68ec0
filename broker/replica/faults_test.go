package replica_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zurau-mq/zurau/logstore/disk"
)

var all = []int32{1, 2, 3}

// lostToPowerCut cuts the power of all brokers under writes, starts them in order, and counts the
// acknowledged records that are not where they were.
func lostToPowerCut(c *cluster, seed uint64, ignoreSyncs bool, order []int32) (lost int) {
	const partitions = 3
	c.create("t", partitions, all)
	for _, id := range all {
		c.disk(id).IgnoreSync(ignoreSyncs)
	}
	writing, stop := context.WithCancel(c.ctx)
	writer := c.newClient()
	var acked [partitions][]*kgo.Record
	var count atomic.Int32
	var writers sync.WaitGroup
	for p := range int32(partitions) {
		writers.Go(func() {
			for n := 0; ; n++ {
				r, err := writer.ProduceSync(writing, &kgo.Record{Topic: "t", Partition: p, Value: fmt.Append(nil, n)}).First()
				if err != nil {
					return
				}
				acked[p] = append(acked[p], r)
				count.Add(1)
			}
		})
	}
	c.eventually("writes are acknowledged", func() bool { return count.Load() >= 300 })
	c.crashDisks(seed, all...)
	c.kill(all...)
	stop()
	writer.Close()
	writers.Wait()

	c.start(order...)
	for p, records := range acked {
		must(c.t, c.client.ProduceSync(c.ctx, &kgo.Record{Topic: "t", Partition: int32(p), Value: []byte("end")}).FirstErr())
		found := c.consume("t", int32(p), "end")
		for _, r := range records {
			if r.Offset >= int64(len(found)) || string(found[r.Offset].Value) != string(r.Value) {
				lost++
			}
		}
	}
	c.awaitAgreement("t")
	return lost
}

func TestAPowerCutOfAllBrokersLosesNoAcknowledgedWrite(t *testing.T) {
	for seed, order := range [][]int32{{1, 2, 3}, {1, 3, 2}, {2, 1, 3}, {2, 3, 1}, {3, 1, 2}, {3, 2, 1}} {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			if lost := lostToPowerCut(startCluster(t), uint64(seed), false, order); lost > 0 {
				t.Fatalf("%d acknowledged records are lost", lost)
			}
		})
	}
}

func TestThePowerCutDoesLoseWritesWithoutFsync(t *testing.T) {
	t.Run("ignored", func(t *testing.T) {
		if lostToPowerCut(startCluster(t), 0, true, all) == 0 {
			t.Fatal("nothing was lost")
		}
	})
	t.Run("turned off", func(t *testing.T) {
		if lostToPowerCut(startCluster(t, "log.flush.before.ack=false"), 0, false, all) == 0 {
			t.Fatal("nothing was lost")
		}
	})
}

func TestEveryReplicasFsyncHoldsUpItsPartitionAndNoOther(t *testing.T) {
	for _, slow := range all {
		t.Run(fmt.Sprint("broker ", slow), func(t *testing.T) {
			c := startCluster(t)
			c.create("slow", 1, all)
			c.create("quick", 1, all)
			c.produce("slow", 0, 1)
			size := len(c.read(1, segmentOf("slow")))
			release := c.holdSyncs(slow, segmentOf("slow"))
			acked := make(chan error, 1)
			// A record of this size is synced in its segment, and not in the journal that the partitions share.
			c.newClient(kgo.ProducerBatchCompression(kgo.NoCompression())).Produce(c.ctx, &kgo.Record{Topic: "slow", Value: make([]byte, 200<<10)}, func(_ *kgo.Record, err error) { acked <- err })
			// The followers copy it even while the leader's fsync runs.
			c.eventually("the record is written", func() bool { return len(c.read(1, segmentOf("slow"))) > size })
			c.awaitAgreement("slow")
			c.produce("quick", 0, 20)
			if len(acked) > 0 {
				t.Fatal("the write was acknowledged before its fsync")
			}
			release()
			must(t, <-acked)
		})
	}
}

func TestEveryReplicasJournalHoldsUpASmallWrite(t *testing.T) {
	for _, slow := range all {
		t.Run(fmt.Sprint("broker ", slow), func(t *testing.T) {
			c := startCluster(t)
			c.create("t", 1, all)
			n := 0
			c.eventually("the journal is in use", func() bool {
				c.produce("t", n, n+1)
				n++
				return c.metric(slow, "zurau_journal_used_bytes") > 0
			})
			size := len(c.read(1, segmentOf("t")))
			// A checkpoint of the journal syncs the segment, which would make the write durable too.
			release := c.holdSyncs(slow, journalFile, segmentOf("t"))
			acked := c.produceAsync("t", n)
			c.eventually("the record is written", func() bool { return len(c.read(1, segmentOf("t"))) > size })
			c.awaitAgreement("t")
			if len(acked) > 0 {
				t.Fatal("the write was acknowledged before the journal had it")
			}
			release()
			must(t, <-acked)
		})
	}
}

func TestALeaderThatLosesItsTailDoesNotForkTheLog(t *testing.T) {
	c := startCluster(t)
	c.create("t", 1, all)
	c.produce("t", 0, 3)
	size := len(c.read(2, segmentOf("t")))
	release := c.holdSyncs(1, segmentOf("t"), journalFile)
	hasty := c.newClient(kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite())
	must(t, hasty.ProduceSync(c.ctx, &kgo.Record{Topic: "t", Value: []byte("surplus")}).FirstErr())
	c.eventually("the followers are ahead of the leader's disk", func() bool {
		return len(c.read(2, segmentOf("t"))) > size && len(c.read(3, segmentOf("t"))) > size
	})
	before := c.state("t").LeaderEpoch
	c.crashDisks(0, all...)
	release()
	c.kill(all...)
	c.start(all...)
	c.produce("t", 3, 6)
	c.awaitAgreement("t")
	if epoch := c.state("t").LeaderEpoch; epoch <= before {
		t.Fatalf("the leader epoch is still %d", epoch)
	}
}

// rot stops broker 1, flips a bit in the middle of its log, and starts it again.
func (c *cluster) rot(topic string) {
	must(c.t, c.StopBroker(c.ctx, 1))
	path := segmentOf(topic)
	must(c.t, c.disk(1).FlipBit(path, int64(len(c.read(1, path))/2-1)*8))
	c.start(1)
}

func TestAFlippedBitIsNeverServedAndIsHealed(t *testing.T) {
	c := startCluster(t)
	c.create("t", 1, all)
	c.produce("t", 0, 20)
	c.awaitAgreement("t")
	whole := string(c.read(2, segmentOf("t")))
	c.rot("t")
	c.awaitISR("t", all...)
	c.electPreferred("t")
	c.expectNumbers("t", 20)
	c.awaitAgreement("t")
	if string(c.read(1, segmentOf("t"))) != whole {
		t.Fatal("the replicas agree on other bytes than before")
	}
	c.eventually("no replica is offline", func() bool { return c.metric(1, "zurau_offline_replicas") == 0 })
	c.eventually("the healed replica leads", func() bool {
		c.electPreferred("t")
		return c.state("t").Leader == 1
	})
	c.produce("t", 20, 21)
	c.expectNumbers("t", 21)
}

func TestTheOnlyReplicaIsNotCutAndTheLogSaysWhatToDo(t *testing.T) {
	c := startCluster(t)
	c.create("t", 1, []int32{1})
	c.produce("t", 0, 20)
	size := len(c.read(1, segmentOf("t")))
	c.rot("t")
	c.newClient(kgo.ConsumeTopics("t"))
	c.eventually("the partition is offline", func() bool {
		return c.state("t").Leader < 0 && strings.Contains(c.logged(), "no other is leading")
	})
	if !strings.Contains(c.logged(), "zurau recover") || len(c.read(1, segmentOf("t"))) != size {
		t.Fatal("the log was cut, or the remedy not named")
	}
}

func TestAFailedFsyncTakesOneDirectoryOffline(t *testing.T) {
	for _, victim := range []int32{1, 2} {
		t.Run(fmt.Sprint("broker ", victim), func(t *testing.T) {
			c := startOnTwoDisks(t, victim, "replica.lag.time.max.ms=2000")
			c.disk(victim).Inject(disk.FailPath(disk.OpSync, "/logs/", syscall.EIO))
			c.produce("t", 3, 6)
			c.awaitISR("t", 3-victim, 3)
			c.expectNumbers("t", 6)
			c.eventually("one replica is offline", func() bool { return c.metric(victim, "zurau_offline_replicas") == 1 })
			c.produce("other", 0, 3)
			c.awaitISR("other", all...)
		})
	}
}

// fill makes every write to a broker's segments fail for lack of space, until the result is called.
func (c *cluster) fill(id int32) (free func()) {
	c.disk(id).Inject(func(op disk.Op, path string) error {
		if op == disk.OpWrite && strings.HasSuffix(path, ".log") {
			return syscall.ENOSPC
		}
		return nil
	})
	return func() { c.disk(id).Inject(nil) }
}

// The lag allowed is longer than the test: the replica itself must step back.
func TestAFullDiskMakesWayAndComesBackUnaided(t *testing.T) {
	for _, victim := range []int32{1, 2} {
		t.Run(fmt.Sprint("broker ", victim), func(t *testing.T) {
			c := startCluster(t, "replica.lag.time.max.ms=600000")
			c.create("t", 1, all)
			c.produce("t", 0, 3)
			free := c.fill(victim)
			c.produce("t", 3, 10)
			c.awaitISR("t", 3-victim, 3)
			free()
			c.awaitAgreement("t")
			c.expectNumbers("t", 10)
		})
	}
}

func TestWhenEveryDiskIsFullReadsGoOn(t *testing.T) {
	for _, replicas := range [][]int32{{1}, all} {
		t.Run(fmt.Sprint(replicas), func(t *testing.T) {
			c := startCluster(t)
			c.create("t", 1, replicas)
			c.produce("t", 0, 3)
			var frees []func()
			for _, id := range replicas {
				frees = append(frees, c.fill(id))
			}
			acked := make(chan error, 1)
			c.client.Produce(c.ctx, &kgo.Record{Topic: "t", Value: []byte("3")}, func(_ *kgo.Record, err error) { acked <- err })
			c.eventually("the disk is found full", func() bool { return strings.Contains(c.logged(), "is full") })
			c.expectNumbers("t", 3)
			if len(acked) > 0 {
				t.Fatal("the write has been answered: ", <-acked)
			}
			for _, free := range frees {
				free()
			}
			must(t, <-acked)
			c.expectNumbers("t", 4)
			c.awaitISR("t", replicas...)
		})
	}
}
