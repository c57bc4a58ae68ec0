//go:build interop

package interop

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zurau-mq/zurau/tools/checks/harness"
)

var seed = flag.Uint64("seed", uint64(time.Now().UnixNano()), "chooses the pipeline's faults")

const pipelinePartitions = 8

// runWorker takes BOOTSTRAP and a transactional id, and copies topic in to topic out.
// It ends at an error whose outcome it cannot know, as an application should.
func runWorker(ctx context.Context, args []string) error {
	session, err := kgo.NewGroupTransactSession(append(memberOptions(args[0], "pipeline", "in"),
		kgo.TransactionalID(args[1]), kgo.TransactionTimeout(20*time.Second),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	if err != nil {
		return err
	}
	defer session.Close()
	// This aborts what a predecessor left open, which would keep the group's offsets unstable.
	if _, _, err := session.Client().ProducerID(ctx); err != nil {
		return err
	}
	for ctx.Err() == nil {
		var copies []*kgo.Record
		for _, record := range session.PollRecords(ctx, 250).Records() {
			copies = append(copies, &kgo.Record{Topic: "out", Partition: record.Partition, Value: record.Value})
		}
		if err := session.Begin(); err != nil {
			return err
		}
		failure := session.ProduceSync(ctx, copies...).FirstErr()
		if _, err := session.End(ctx, kgo.TransactionEndTry(failure == nil)); err != nil {
			return err
		}
	}
	return nil
}

// sequence follows a topic that must hold each partition's numbered records once, in order.
type sequence struct {
	next  [pipelinePartitions]int64
	total int64
}

func (s *sequence) add(r *rig, records []*kgo.Record) {
	r.Helper()
	for _, record := range records {
		if want := (position{record.Partition, s.next[record.Partition]}).value(); string(record.Value) != want {
			r.Fatalf("offset %d of partition %d holds %s where %s was due", record.Offset, record.Partition, record.Value, want)
		}
		s.next[record.Partition]++
		s.total++
	}
}

// pipeline supervises the workers and reads their output. Only the test's goroutine uses it.
type pipeline struct {
	*rig
	workers [3]*harness.Process
	reader  *kgo.Client
	read    sequence
}

func newPipeline(r *rig) *pipeline {
	r.Helper()
	r.createTopic("in", pipelinePartitions)
	r.createTopic("out", pipelinePartitions)
	return &pipeline{rig: r, reader: r.client(kgo.ConsumeTopics("out"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))}
}

// finish waits for the last of the records, and reads them all again.
func (p *pipeline) finish(written int64) {
	p.Helper()
	p.runUntil(written)
	for _, worker := range p.workers {
		must(worker.Stop(p.ctx))(p.rig)
	}
	var afresh sequence
	afresh.add(p.rig, slices.Concat(must(p.ReadTopic(p.ctx, "out", kgo.FetchIsolationLevel(kgo.ReadCommitted())))(p.rig)...))
	if afresh.total != written {
		p.Errorf("%d records came out of %d", afresh.total, written)
	}
	p.ok(p.WaitIdentical(p.ctx, "out"))
}

func workerID(n int) string { return fmt.Sprint("worker-", n) }

// runUntil keeps the workers running until total records are committed.
func (p *pipeline) runUntil(total int64) {
	p.Helper()
	p.wait(fmt.Sprint(total, " committed records"), func() error {
		for n, worker := range p.workers {
			if !worker.Running() {
				p.workers[n] = p.spawn(workerID(n), p.role("worker", p.Bootstrap(), workerID(n)))
			}
		}
		ctx, cancel := context.WithTimeout(p.ctx, time.Second)
		defer cancel()
		for p.read.total < total && ctx.Err() == nil {
			p.read.add(p.rig, p.reader.PollFetches(ctx).Records())
		}
		if p.read.total < total {
			return fmt.Errorf("the partitions have %v", p.read.next)
		}
		return nil
	})
}

// kill ends a process of that role, and returns it if it is a broker.
func (p *pipeline) kill(role string, random *rand.Rand) (b *harness.Broker) {
	p.Helper()
	switch worker := random.IntN(len(p.workers)); role {
	case "worker":
		p.workers[worker].Kill()
		return nil
	case "leader":
		b = must(p.Leader(p.ctx, "out", random.Int32N(pipelinePartitions)))(p.rig)
	case "group coordinator":
		b = p.coordinator(groupCoordinator, "pipeline")
	case "transaction coordinator":
		b = p.coordinator(transactionCoordinator, workerID(worker))
	}
	b.Kill()
	return b
}

func TestPipelineMovesEachRecordOnce(t *testing.T) {
	r := startRig(t, harness.Options{Brokers: 3})
	t.Logf("-seed=%d", *seed)
	random := rand.New(rand.NewPCG(*seed, 0))
	p := newPipeline(r)
	writer := r.writer()

	// Each fault meets 25,000 records on their way: 1,000,000 in all, without -short.
	const share = 25_000
	faults := slices.Repeat([]string{"worker", "worker", "leader", "group coordinator", "transaction coordinator"}, sized(1, 8))
	random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	var written int64
	for _, role := range faults {
		r.ok(writer.ProduceSync(r.ctx, numbered("in", pipelinePartitions, written/pipelinePartitions, (written+share)/pipelinePartitions)...).FirstErr())
		p.runUntil(written + 1 + random.Int64N(share/2))
		written += share
		t.Logf("killing a %s at %d records", role, p.read.total)
		if b := p.kill(role, random); b != nil {
			if random.IntN(2) == 0 {
				p.runUntil(written) // without it
			}
			r.rejoin(b, "in", "out", "__consumer_offsets", "__transaction_state")
		}
	}
	p.finish(written)
	// Restarts alone would not raise the epochs that far.
	if epochs := r.epochOf(workerID(0)) + r.epochOf(workerID(1)) + r.epochOf(workerID(2)); harness.DefaultKind() == harness.Zurau && int64(epochs) < written/1000 {
		t.Errorf("the epochs add up to %d, so the workers did not use the second version of transactions", epochs)
	}
}
