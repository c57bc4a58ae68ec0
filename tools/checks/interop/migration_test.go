//go:build interop

package interop

import (
	"context"
	"crypto/rand"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zurau-mq/zurau/tools/checks/harness"
)

var kafka28 = library{"org.apache.kafka:kafka_2.13:2.8.2", harness.LogBinding}

// roll puts a kind of broker in each one's place in turn, and calls settled after each.
func (r *rig) roll(kind harness.Kind, controllerFirst bool, topics []string, settled func()) {
	r.Helper()
	controller := must(r.Controller(r.ctx))(r)
	order := append(slices.DeleteFunc(slices.Clone(r.Brokers), func(b *harness.Broker) bool { return b == controller }), controller)
	if controllerFirst {
		slices.Reverse(order)
	}
	for _, b := range order {
		if kind == harness.Zurau {
			check := must(harness.Tool("zurau", "check", b.PropertiesFile()))(r)
			check.Env = b.Env
			must(check.Output(r.ctx))(r)
		}
		r.Logf("%s becomes %s", b.Name, kind)
		r.ok(b.Stop(r.ctx))
		b.Kind = kind
		r.rejoin(b, topics...)
		settled()
	}
}

// trickle feeds the pipeline until the function that it returns is called, which gives the count.
func (p *pipeline) trickle() (stop func() int64) {
	writer := p.writer()
	ctx, cancel := context.WithCancel(p.ctx)
	var writing sync.WaitGroup
	var next int64
	writing.Go(func() {
		for tick := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-tick {
			if err := writer.ProduceSync(p.ctx, numbered("in", pipelinePartitions, next, next+1)...).FirstErr(); err != nil {
				p.Errorf("feeding the pipeline: %v", err)
				return
			}
			next++
		}
	})
	p.Cleanup(func() {
		writer.Close()
		writing.Wait()
	})
	return func() int64 {
		cancel()
		writing.Wait()
		return next * pipelinePartitions
	}
}

// underLoad changes the cluster while idempotent, transactional and group clients run, and then
// checks their records. The change gets their topics, a way to wait for each one's progress,
// and one to restart the transactional ones, which must not end otherwise.
func (r *rig) underLoad(members []consumer, change func(topics []string, allProgress, restartWorkers func())) {
	r.createTopic("load", 3)
	load := must(r.StartLoad(r.ctx, "load"))(r)
	defer load.Close()
	p, g := newPipeline(r), newSharedGroup(r, "range")
	stopFeeding := p.trickle()
	for _, member := range members {
		g.join(member)
	}
	p.runUntil(1)
	workers := p.workers
	allProgress := func() {
		r.ok(load.Advance(r.ctx, 50))
		g.work("in the roll")
		var fed int64
		for _, end := range must(r.EndOffsets(r.ctx, "in"))(r) {
			fed += end
		}
		p.runUntil(fed)
	}
	allProgress()

	checkWorkers := func() {
		for _, worker := range workers {
			if !worker.Running() {
				r.Errorf("a transactional client had to be restarted:\n%s", worker.Stderr())
			}
		}
	}

	change([]string{"load", "in", "out", g.topic, "__consumer_offsets", "__transaction_state"}, allProgress, func() {
		checkWorkers()
		for _, worker := range workers {
			must(worker.Stop(r.ctx))(r)
		}
		allProgress()
		workers = p.workers
	})

	checkWorkers()
	p.finish(stopFeeding())
	g.drain()
	r.ok(load.Finish(r.ctx))
	r.ok(r.WaitIdentical(r.ctx, "load"))
}

func TestRollingReplacementAndBack(t *testing.T) {
	type row struct {
		protocol        string
		broker          library
		controllerFirst bool
	}
	for _, row := range cases(1, row{"3.9", java39, false}, row{"3.9", java39, true}, row{"2.8", kafka28, false}, row{"2.8", kafka28, true}) {
		t.Run(fmt.Sprintf("%s,controllerFirst=%t", row.protocol, row.controllerFirst), func(t *testing.T) {
			r := newRig(t, harness.Options{Kinds: slices.Repeat([]harness.Kind{harness.Kafka}, 3),
				Settings: map[string]string{"inter.broker.protocol.version": row.protocol, "min.insync.replicas": "2"}})
			for _, b := range r.Brokers {
				b.JVM.Classpath = r.jars(row.broker)
			}
			r.ok(r.Start(r.ctx))

			r.underLoad([]consumer{javaConsumer("java-3.9", java39), {"kcat", kcatMember}}, func(topics []string, allProgress, _ func()) {
				r.roll(harness.Zurau, row.controllerFirst, topics, allProgress)
				r.roll(harness.Kafka, row.controllerFirst, topics, allProgress)
			})
		})
	}
}

// It is timed, so nothing runs beside it.
func TestLargeBrokerIsAdoptedInPlace(t *testing.T) {
	const partitions, limit = 2000, 2 * time.Second
	for _, size := range cases(0, 10<<30) {
		r := &rig{t, harness.NewFor(t, harness.Options{Kinds: []harness.Kind{harness.Kafka}}), t.Context()}
		r.ok(r.Start(r.ctx))
		r.createTopic("large", partitions)
		value := make([]byte, 100_000)
		_, _ = rand.Read(value) // It never fails.
		perPartition := int64(size/partitions/len(value) + 1)
		writer := r.writer(kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.BrokerMaxWriteBytes(8<<20))
		for first := int64(0); first < perPartition; first++ {
			records := numbered("large", partitions, first, first+1)
			for _, record := range records {
				record.Value = value
			}
			r.ok(writer.ProduceSync(r.ctx, records...).FirstErr())
		}
		writer.Close()
		b := r.Broker(1)
		r.ok(b.Stop(r.ctx))
		before := r.segmentFiles(b)

		must(harness.BinDir())(r)
		b.Kind = harness.Zurau
		start := time.Now()
		r.ok(b.Start(r.ctx))
		ends := must(r.EndOffsets(r.ctx, "large"))(r)
		took := time.Since(start)
		t.Logf("%d GiB in %d partitions were served after %s", size>>30, partitions, took)
		if took > limit {
			t.Errorf("that is over %s", limit)
		}
		if !slices.Equal(ends, slices.Repeat([]int64{perPartition}, partitions)) {
			t.Errorf("the partitions end between %d and %d, want %d", slices.Min(ends), slices.Max(ends), perPartition)
		}
		r.ok(b.Stop(r.ctx))
		if len(before) < 3*partitions || !maps.Equal(before, r.segmentFiles(b)) {
			t.Errorf("some of the %d segments and indexes were rewritten", len(before))
		}
	}
}

// segmentFiles has the inode, size and time of each of a broker's segments and indexes.
func (r *rig) segmentFiles(b *harness.Broker) map[string]string {
	r.Helper()
	files := map[string]string{}
	r.ok(filepath.Walk(b.LogDirs()[0], func(path string, info fs.FileInfo, err error) error {
		if err == nil && slices.Contains([]string{".log", ".index", ".timeindex"}, filepath.Ext(path)) {
			files[path] = fmt.Sprint(info.Sys().(*syscall.Stat_t).Ino, info.Size(), info.ModTime())
		}
		return err
	}))
	return files
}
