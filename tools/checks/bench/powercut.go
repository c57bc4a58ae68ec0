package main

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"

	"github.com/zurau-mq/zurau/tools/checks/harness"
)

const (
	recoveredUnit = "s until all are in sync"
	journalUnit   = "MiB in the journal"
)

// fullJournals cuts the power when the journals hold all that a load can make them hold, and times the return.
func fullJournals(ctx context.Context, g *rig) (sample, error) {
	// Each partition has one batch in flight, which is small enough for the journal.
	w := writing{partitions: 300, connections: 3, perRequest: 20, records: fullBatch, acks: -1}
	t, err := g.createTopic(ctx, w.partitions)
	if err != nil {
		return nil, err
	}
	writers, err := w.workers(ctx, g, t)
	if err != nil {
		return nil, err
	}
	stop := inBackground(ctx, writers...)
	used, err := awaitFullestJournal(ctx, g.cluster.Brokers[0], g.duration)
	if err == nil {
		err = harness.CutPower(g.cluster.Brokers...)
	}
	_ = stop() // the writers have lost their brokers
	if err != nil {
		return nil, err
	}
	var mounting errgroup.Group
	for i, b := range g.cluster.Brokers {
		mounting.Go(func() error { return g.volumes[i].remount(ctx, b.LogDirs()[0]) })
	}
	if err := mounting.Wait(); err != nil {
		return nil, err
	}
	began := time.Now()
	if err := harness.StartBrokers(ctx, g.cluster.Brokers...); err != nil {
		return nil, err
	}
	_, err = g.cluster.WaitInSync(ctx, t.name)
	return sample{recoveredUnit: time.Since(began).Seconds(), journalUnit: used / mib}, err
}

// awaitFullestJournal watches a journal's use for a time, and then waits until that is near its peak again.
func awaitFullestJournal(ctx context.Context, b *harness.Broker, watch time.Duration) (used float64, err error) {
	peak, began := 0.0, time.Now()
	for ; err == nil && ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		used, err = gauge(ctx, b, "zurau_journal_used_bytes")
		if peak = max(peak, used); time.Since(began) > watch && used >= 0.95*peak && used > 0 {
			break
		}
	}
	return used, errors.Join(err, ctx.Err())
}

// gauge reads a metric that has no labels.
func gauge(ctx context.Context, b *harness.Broker, name string) (float64, error) {
	text, err := b.Scrape(ctx)
	if err != nil {
		return 0, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	for _, m := range families[name].GetMetric() {
		return m.GetGauge().GetValue(), err
	}
	return 0, errors.Join(err, errors.New("the broker has no metric "+name))
}
