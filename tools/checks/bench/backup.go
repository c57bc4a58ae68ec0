package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/tools/checks/harness"
)

const (
	backupUnit  = "MiB backed up/s"
	restoreUnit = "MiB restored/s"
	smallUnit   = "MiB anonymous at 1 GiB"
	largeUnit   = "MiB anonymous at 10 GiB"
	growthUnit  = "times the memory at 10 GiB"

	// gibibyte is how many full batches in each of the 12 partitions hold 1 GiB of values.
	gibibyte = 1 << 30 / (12 * fullBatch * recordBytes)
)

func backupTargets() []target {
	return []target{
		{unit: backupUnit, ours: zurau, theirs: mirrorMaker, ratio: 2}, {unit: restoreUnit, ours: zurau, theirs: mirrorMaker, ratio: 2},
		{unit: smallUnit, ours: zurau}, {unit: largeUnit, ours: zurau}, {unit: growthUnit, ours: zurau, most: 1.5},
	}
}

// copyTopic copies a topic of 1 GiB with the contender's tools. Zurau's also copy one of 10 GiB, for their memory.
func copyTopic(ctx context.Context, g *rig) (sample, error) {
	if g.who == mirrorMaker {
		rate, err := g.mirror(ctx)
		return sample{backupUnit: rate, restoreUnit: rate}, err
	}
	s, small, err := g.backUpAndRestore(ctx, gibibyte)
	if err != nil {
		return nil, err
	}
	_, large, err := g.backUpAndRestore(ctx, 10*gibibyte)
	s[smallUnit], s[largeUnit], s[growthUnit] = small, large, large/small
	return s, err
}

func (g *rig) countRecords(ctx context.Context, topic string) (records int64, err error) {
	ends, err := g.cluster.EndOffsets(ctx, topic)
	for _, end := range ends {
		records += end
	}
	return records, err
}

// backUpAndRestore returns the two commands' rates, and the most memory that either had.
func (g *rig) backUpAndRestore(ctx context.Context, batches int) (rates sample, memory float64, err error) {
	t, err := g.filledTopic(ctx, harness.Topic{}, batches)
	if err != nil {
		return nil, 0, err
	}
	records, err := g.countRecords(ctx, t.name)
	if err != nil {
		return nil, 0, err
	}
	dir, restored := filepath.Join(g.cluster.Dir, "backup"), t.name+"-restored"
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	rates = sample{}
	timed := func(unit string, args ...string) error {
		cmd, err := harness.Tool("zurau", append(args, "--bootstrap-server", t.leaders[0], "--dir", dir, "--topic", t.name)...)
		if err != nil {
			return err
		}
		settleMachine(time.Second)
		began := time.Now()
		p, err := cmd.Start()
		if err != nil {
			return err
		}
		defer p.Kill()
		for !wait.For(ctx, p.Done(), 20*time.Millisecond) && ctx.Err() == nil {
			memory = max(memory, kilobytes(fmt.Sprintf("/proc/%d/status", p.Pid()), "RssAnon")/1024)
		}
		rates[unit] = float64(records) * recordBytes / mib / time.Since(began).Seconds()
		result, err := p.Wait(ctx)
		if err == nil && result.Status != 0 {
			err = errors.New(result.Stderr)
		}
		return err
	}
	if err := timed(backupUnit, "backup"); err != nil {
		return nil, 0, err
	}
	if err := g.deleteTopics(ctx); err != nil { // to make room
		return nil, 0, err
	}
	g.topics = append(g.topics, restored)
	if err := timed(restoreUnit, "restore", "--as", restored); err != nil {
		return nil, 0, err
	}
	if got, err := g.countRecords(ctx, restored); err != nil || got != records {
		return nil, 0, errors.Join(err, fmt.Errorf("%d of %d records were restored", got, records))
	}
	return rates, memory, nil
}

// mirrorSettings copies a topic within one cluster, which has two names, with a task for each processor or so.
// MirrorMaker remembers each record until it flushes its offsets, so a minute between flushes would exhaust its heap.
const mirrorSettings = `clusters=a,b
a.bootstrap.servers=%[1]s
b.bootstrap.servers=%[1]s
a->b.enabled=true
a->b.topics=%[2]s
tasks.max=4
offset.flush.interval.ms=1000
emit.heartbeats.enabled=false
emit.checkpoints.enabled=false
sync.topic.acls.enabled=false
replication.factor=1
heartbeats.topic.replication.factor=1
offset-syncs.topic.replication.factor=1
offset.storage.replication.factor=1
status.storage.replication.factor=1
config.storage.replication.factor=1
`

// mirror returns MirrorMaker 2's rate from its first copied record on, so that its start does not count.
func (g *rig) mirror(ctx context.Context) (float64, error) {
	t, err := g.filledTopic(ctx, harness.Topic{}, gibibyte)
	if err != nil {
		return 0, err
	}
	records, err := g.countRecords(ctx, t.name)
	if err != nil {
		return 0, err
	}
	copied, file := "a."+t.name, filepath.Join(g.cluster.Dir, "mm2.properties")
	g.topics = append(g.topics, copied)
	classpath, err := harness.ConnectClasspath(ctx)
	if err := errors.Join(err, os.WriteFile(file, fmt.Appendf(nil, mirrorSettings, t.leaders[0], t.name), 0o600)); err != nil {
		return 0, err
	}
	cmd, err := harness.JVM{Classpath: classpath, Heap: "4G"}.Command(ctx, "org.apache.kafka.connect.mirror.MirrorMaker", file, "--clusters", "b")
	if err != nil {
		return 0, err
	}
	settleMachine(time.Second)
	p, err := cmd.Start()
	if err != nil {
		return 0, err
	}
	defer p.Kill()
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	var first int64
	var began time.Time
	for !wait.For(ctx, p.Done(), 100*time.Millisecond) && ctx.Err() == nil {
		if strings.Contains(p.Stderr(), "Task is being killed") {
			break
		}
		got, _ := g.countRecords(ctx, copied) // The topic does not exist at first.
		if first == 0 {
			first, began = got, time.Now()
		} else if got >= records {
			return float64(records-first) * recordBytes / mib / time.Since(began).Seconds(), nil
		}
	}
	return 0, fmt.Errorf("MirrorMaker did not copy the topic: %s", p.Stderr())
}
