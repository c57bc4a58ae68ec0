package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/zurau-mq/zurau/net/client"
	"github.com/zurau-mq/zurau/tools/checks/harness"
)

const (
	applicationClients = 8
	// callers is how many goroutines each wait for one record at a time.
	callers           = 256
	amplificationUnit = "bytes to the disk for each byte stored"
)

// cloudRows have three brokers with their defaults, each on a volume of its own.
func cloudRows() []*row {
	against := func(unit string, ratio float64) target {
		return target{unit: unit, ours: zurauFsync, theirs: fasterKafka, ratio: ratio}
	}
	halfWithoutFsync := target{unit: "records/s", ours: zurauFsync, theirs: zurau, ratio: 0.5}
	rows := []*row{
		{name: "cloud-keyed", title: "256 callers each wait for their keyed record, 300 partitions", measure: waitingCallers{partitions: 300}.measure,
			targets: []target{against("records/s", 3), halfWithoutFsync}},
		{name: "cloud-wide", title: "The same with 3,000 partitions", slow: true, measure: waitingCallers{partitions: 3000}.measure,
			targets: []target{halfWithoutFsync}},
		{name: "cloud-latency", title: "2,000 keyed records a second, for 70 s", slow: true, once: true, measure: pacedCallers,
			targets: []target{against(p50Unit, 1.5), against(p99Unit, 2)}},
		{name: "cloud-bulk", title: "16 KB batches, 12 partitions", slow: true, measure: bulkToVolumes,
			targets: []target{against("MiB/s", 1.5), {unit: amplificationUnit, ours: zurauFsync, theirs: fasterKafka, most: 1.2}}},
		{name: "cloud-transactions", title: "16 producers commit transactions of one record", measure: smallTransactions,
			targets: []target{against("transactions/s", 2)}},
		{name: "cloud-transactions-2", title: "The same in the second version of transactions, against Kafka 4", measure: smallTransactions2,
			targets: []target{{unit: "transactions/s", ours: zurauFsync, theirs: kafka4, ratio: 2}}},
		{name: "cloud-commits", title: "256 groups each wait for their commit of 10 offsets", measure: waitingCommitters,
			targets: []target{against("commits/s", 2)}},
		{name: "cloud-beside-bulk", title: "As cloud-keyed, beside a producer of 30 MiB/s", slow: true, measure: waitingCallers{partitions: 300, beside: bulkProducer}.measure,
			targets: []target{against("records/s", 2)}},
		{name: "cloud-beside-backlog", title: "As cloud-keyed, while consumers drain a backlog from the disks", slow: true, measure: waitingCallers{partitions: 300, beside: coldReaders}.measure,
			targets: []target{against("records/s", 2)}},
		{name: "cloud-recovery", title: "The power of all brokers is cut while their journals are at their fullest", disturbs: true, slow: true, measure: fullJournals,
			targets: []target{{unit: recoveredUnit, ours: zurauFsync, most: 5}, {unit: journalUnit, ours: zurauFsync}}},
	}
	for _, r := range rows {
		r.brokers, r.cloud = 3, true
	}
	return rows
}

// application is what most services are: real idempotent producers without linger, which send keyed records.
type application struct {
	clients []*kgo.Client
	value   []byte
}

// startApplication makes a topic, and has each client write to every partition once, untimed.
func (g *rig) startApplication(ctx context.Context, partitions int) (*application, error) {
	t, err := g.createTopic(ctx, partitions)
	if err != nil {
		return nil, err
	}
	text, err := sampleText()
	if err != nil {
		return nil, err
	}
	a := &application{value: []byte(text[:clientRecordBytes])}
	for i := range applicationClients {
		c, err := kgo.NewClient(kgo.SeedBrokers(t.leaders[0]), kgo.DefaultProduceTopic(t.name), kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()))
		if err != nil {
			return nil, err
		}
		g.cleanups = append(g.cleanups, c.Close)
		a.clients = append(a.clients, c)
		first := make([]*kgo.Record, 2*partitions)
		for n := range first {
			first[n] = a.record(i, n)
			first[n].Value = nil
		}
		if err := c.ProduceSync(ctx, first...).FirstErr(); err != nil {
			return nil, err
		}
	}
	return a, nil
}

func (a *application) record(caller, n int) *kgo.Record {
	return &kgo.Record{Key: fmt.Appendf(nil, "key-%d-%d", caller, n), Value: a.value}
}

// waitingCallers is a load in which each caller sends its next record when the last is acknowledged.
type waitingCallers struct {
	partitions int
	// beside, if set, starts other work that goes on until stop is called.
	beside func(context.Context, *rig) (stop func() error, err error)
}

func (w waitingCallers) measure(ctx context.Context, g *rig) (_ sample, err error) {
	a, err := g.startApplication(ctx, w.partitions)
	if err != nil {
		return nil, err
	}
	if w.beside != nil {
		stop, startErr := w.beside(ctx, g)
		if startErr != nil {
			return nil, startErr
		}
		defer func() { err = errors.Join(err, stop()) }()
	}
	workers := make([]worker, callers)
	for i := range workers {
		workers[i] = repeat(func(ctx context.Context, n int) error {
			return a.clients[i%len(a.clients)].ProduceSync(ctx, a.record(i, n)).FirstErr()
		})
	}
	return g.drive(ctx, "records", workers)
}

// repeat makes a worker that does one thing after another, and counts them.
func repeat(do func(ctx context.Context, n int) error) worker {
	return func(ctx context.Context, deadline time.Time) (float64, error) {
		for n := 0; ; n++ {
			if !time.Now().Before(deadline) {
				return float64(n), nil
			}
			if err := do(ctx, n); err != nil {
				return 0, err
			}
		}
	}
}

func bulkProducer(ctx context.Context, g *rig) (stop func() error, err error) {
	return g.background(ctx, fullBatches(-1), harness.Topic{}, 30)
}

// coldReaders read a backlog from the disks again and again.
func coldReaders(ctx context.Context, g *rig) (stop func() error, err error) {
	t, err := g.filledTopic(ctx, harness.Topic{}, backlog)
	if err != nil {
		return nil, err
	}
	if err := g.evict(t); err != nil {
		return nil, err
	}
	readers, err := reading{batches: 64}.workers(g, t, backlog, true)
	return inBackground(ctx, repeat(func(ctx context.Context, _ int) error {
		var pass errgroup.Group
		for _, read := range readers {
			pass.Go(func() error {
				_, err := read(ctx, time.Now().Add(time.Hour))
				return err
			})
		}
		return errors.Join(pass.Wait(), g.evict(t))
	})), err
}

// pacedCallers times records from when each was due until it is acknowledged. It runs for
// long enough that the kernel writes back its pages twice, and the brokers their checkpoints.
func pacedCallers(ctx context.Context, g *rig) (sample, error) {
	const interval = time.Second / 2000
	a, err := g.startApplication(ctx, 300)
	if err != nil {
		return nil, err
	}
	if g.counts {
		g.duration *= 7
	}
	latencies := make([]time.Duration, g.duration/interval)
	s, err := g.drive(ctx, "records", []worker{func(ctx context.Context, deadline time.Time) (float64, error) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		ctx, fail := context.WithCancelCause(ctx)
		defer fail(nil)
		var unanswered sync.WaitGroup
		for n := range latencies {
			due := deadline.Add(time.Duration(n-len(latencies)) * interval)
			sleepInKernel(due)
			unanswered.Add(1)
			a.clients[n%len(a.clients)].Produce(ctx, a.record(0, n), func(_ *kgo.Record, err error) {
				latencies[n] = time.Since(due)
				if err != nil {
					fail(err)
				}
				unanswered.Done()
			})
		}
		unanswered.Wait()
		return float64(len(latencies)), context.Cause(ctx)
	}})
	s.addLatencies(latencies)
	return s, err
}

// bulkToVolumes also reports how much the volumes were given, once all of it has been written back.
func bulkToVolumes(ctx context.Context, g *rig) (sample, error) {
	syncAll()
	before := g.written()
	s, err := fullBatches(-1).measure(ctx, g)
	if err != nil {
		return nil, err
	}
	syncAll()
	s[amplificationUnit] = (g.written() - before) / g.total
	return s, nil
}

// waitingCommitters is a load in which each group commits again when its last commit is acknowledged.
func waitingCommitters(ctx context.Context, g *rig) (sample, error) {
	t, err := g.createTopic(ctx, groupPartitions)
	if err != nil {
		return nil, err
	}
	workers := make([]worker, callers)
	for i := range workers {
		var conn *client.Conn
		addr, err := g.coordinator(ctx, groupCoordinator, groupName(i))
		if err == nil {
			conn, err = g.dial(ctx, addr)
		}
		commit := func(ctx context.Context, n int) error {
			return commitOffset(ctx, conn, groupName(i), t.name, groupPartitions, int64(n))
		}
		if err == nil {
			err = commit(ctx, 0)
		}
		if err != nil {
			return nil, err
		}
		workers[i] = repeat(commit)
	}
	return g.drive(ctx, "commits", workers)
}
