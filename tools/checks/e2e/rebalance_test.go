package e2e

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// ballast fills each partition with batches of 32 KiB that do not compress.
func (e *env) ballast(topic string, partitions, batches int) {
	e.Helper()
	var records []*kgo.Record
	for i := range partitions * batches {
		value := make([]byte, 32<<10)
		_, _ = rand.Read(value) // it never fails
		records = append(records, &kgo.Record{Topic: topic, Partition: int32(i % partitions), Value: value})
	}
	e.produceAll(e.client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchMaxBytes(40<<10)), records...)
}

func (e *env) storedBytes(b *harness.Broker, topic string, partitions int32) (total int64) {
	for partition := range partitions {
		files, _ := b.PartitionFiles(topic, partition, ".log") // none where it has no replica
		for _, file := range files {
			if info, err := os.Stat(file); err == nil {
				total += info.Size()
			}
		}
	}
	return total
}

func TestABrokerIsAddedAndAnotherEmptiedUnderLoad(t *testing.T) {
	const partitions, rate = 4, 2 << 20
	// The rate is taken between two amounts copied.
	options, batches, lower, upper := harness.Options{Brokers: 3}, 160, int64(1<<20), int64(9<<20)
	if harness.DefaultKind() == harness.Kafka {
		// Kafka limits only the average since its oldest quota window, so it makes up for a slow start in a burst.
		// And it checks only between fetches of 1 MiB a partition, with rests of a second. So it gets small
		// fetches, short rests and windows that span the copy, and is timed for longer and from the first byte.
		options.Settings = map[string]string{"replication.quota.window.num": "120", "replica.fetch.max.bytes": "262144", "replica.fetch.backoff.ms": "50"}
		batches, lower, upper = 400, 1, 16*rate
	}
	e := own(t, options)
	for _, name := range []string{"bulk", "live"} {
		must(e.CreateTopic(e.ctx, harness.Topic{Name: name, Partitions: partitions, Replicas: 3}))(e)
	}
	e.ballast("bulk", partitions, batches)
	load := must(e.StartLoad(e.ctx, "live"))(e)
	defer load.Close()
	reader := e.background(nil, "kafka-console-consumer.sh --bootstrap-server %s --topic live --group readers --from-beginning --property print.partition=true --property print.offset=true --property print.value=false", e.Bootstrap())
	eventually(e, "the group to read", true, func() bool { return reader.Stdout() != "" })

	fourth := must(e.AddBroker(harness.DefaultKind()))(e)
	e.ok(fourth.Start(e.ctx))
	e.ok(e.WaitForBrokers(e.ctx))
	rebalance := e.background(nil, "zurau rebalance --bootstrap-server %s --execute --throttle %d", e.Bootstrap(), rate)
	copied := func() int64 {
		return e.storedBytes(fourth, "bulk", partitions) + e.storedBytes(fourth, "live", partitions)
	}
	reach := func(bytes int64) (int64, time.Time) {
		eventually(e, "the copy to advance", true, func() bool { return copied() >= bytes })
		return copied(), time.Now()
	}
	from, began := reach(lower)
	to, ended := reach(upper)
	if share := float64(to-from) / ended.Sub(began).Seconds() / rate; share < 0.8 || share > 1.2 {
		e.Errorf("the copy ran at %.0f%% of its throttle", 100*share)
	} else {
		e.Logf("the copy ran at %.0f%% of its throttle", 100*share)
	}
	e.contains(must(rebalance.Wait(e.ctx))(e).Stdout, "Done.")
	e.contains(e.output("", "zurau rebalance --bootstrap-server %s", e.Bootstrap()), "The cluster is balanced.")
	e.ok(load.Advance(e.ctx, 20))

	first := e.Brokers[0]
	e.output("", "zurau rebalance --bootstrap-server %s --drain %d --execute", e.Bootstrap(), first.ID)
	eventually(e, "the bytes on the emptied broker", 0, func() int64 {
		return e.storedBytes(first, "bulk", partitions) + e.storedBytes(first, "live", partitions)
	})
	e.ok(first.Stop(e.ctx))
	e.ok(load.Advance(e.ctx, 20))
	e.ok(load.Finish(e.ctx))
	for _, topic := range []string{"bulk", "live", "__consumer_offsets"} {
		for _, p := range must(e.WaitInSync(e.ctx, topic))(e) {
			equal(e, topic+"'s replicas", slices.Sorted(slices.Values(p.Replicas)), []int32{2, 3, 4})
		}
	}
	e.ok(e.WaitIdentical(e.ctx, "bulk"))

	written := 0
	for _, end := range must(e.EndOffsets(e.ctx, "live"))(e) {
		written += int(end)
	}
	eventually(e, "the group to read everything", true, func() bool { return strings.Count(reader.Stdout(), "\n") >= written })
	read := slices.Sorted(strings.Lines(reader.Stdout()))
	equal(e, "the records that the group read, and the different ones", []int{len(read), len(slices.Compact(read))}, []int{written, written})
}

func TestRebalanceFillsEveryDirectory(t *testing.T) {
	e := unstarted(t, harness.Options{Brokers: 1})
	e.ok(e.Start(e.ctx))
	must(e.CreateTopic(e.ctx, harness.Topic{Name: "bulk", Partitions: 4, Replicas: 1}))(e)
	e.ballast("bulk", 4, 10)
	e.ok(e.Brokers[0].Stop(e.ctx))
	must(e.AddBroker(harness.DefaultKind()))(e)
	for _, b := range e.Brokers {
		b.Settings["log.dirs"] += "," + filepath.Join(b.Dir, "second")
		e.ok(b.Start(e.ctx))
	}
	e.ok(e.WaitForBrokers(e.ctx))
	must(e.WaitInSync(e.ctx, "bulk"))(e)

	const rebalance = "zurau rebalance --bootstrap-server %s --sample-ms 100"
	e.contains(e.output("", rebalance+" --execute", e.Bootstrap()), "3 replicas to copy.")
	for _, b := range e.Brokers {
		for _, dir := range b.LogDirs() {
			eventually(e, "the partitions in "+dir, 1, func() int { return len(must(filepath.Glob(filepath.Join(dir, "bulk-?")))(e)) })
		}
	}
	e.contains(e.output("", rebalance, e.Bootstrap()), "The cluster is balanced.")
	e.poll(e.client(kgo.ConsumeTopics("bulk")), 40)
}

func TestAQuotaSlowsOnlyItsClient(t *testing.T) {
	const rate = 100 << 10
	e := shared(t)
	name := e.name()
	must(e.CreateTopic(e.ctx, harness.Topic{Name: name, Partitions: 1, Replicas: 1}))(e)
	leader := must(e.Leader(e.ctx, name, 0))(e)
	e.output("", "kafka-configs.sh --bootstrap-server %s --alter --client %s --add-config producer_byte_rate=%d,consumer_byte_rate=%d", leader.Addr, name, rate, rate)

	// Ten seconds' worth is free, so one of these two records has to wait.
	write := func(id string) time.Duration {
		var waited throttleTimes
		client := e.client(kgo.ClientID(id), kgo.WithHooks(&waited), kgo.ProducerBatchCompression(kgo.NoCompression()))
		for range 2 {
			e.produceAll(client, &kgo.Record{Topic: name, Value: make([]byte, 6*rate)})
		}
		return time.Duration(waited.longest.Load())
	}
	eventually(e, "the client to be throttled", true, func() bool { return write(name) > 0 })
	equal(e, "another client's wait", write("other"), 0)

	var waited throttleTimes
	e.poll(e.client(kgo.ClientID(name), kgo.WithHooks(&waited), kgo.ConsumeTopics(name)), 2)
	e.assert(waited.longest.Load() > 0, "the consumer was not throttled")
}

type throttleTimes struct{ longest atomic.Int64 }

func (t *throttleTimes) OnBrokerThrottle(_ kgo.BrokerMetadata, wait time.Duration, _ bool) {
	t.longest.Store(max(t.longest.Load(), int64(wait)))
}
