package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/zurau-mq/zurau/tools/checks/harness"
)

const (
	fewTopics, manyTopics = 2000, 20_000
	topicsPerRequest      = 1000
	mostFailoverSeconds   = 2

	createTopicsUnit = "s to create the topics"
	writeEachUnit    = "s for a client to write to each"
	writeEachCPUUnit = "s of the brokers' CPU for those writes"
	clientCPUUnit    = "s of the client's CPU for those writes"
)

func withFewTopics(unit string) string { return unit + ", with 2,000" }

// topicCosts are the figures that are measured at both sizes.
func topicCosts() []string {
	return []string{createTopicsUnit, writeEachUnit, writeEachCPUUnit, clientCPUUnit, failoverUnit}
}

func manyTopicsTargets() (targets []target) {
	for _, unit := range topicCosts() {
		large, growth := target{unit: unit, ours: zurauFsync}, target{unit: growthOf(unit), ours: zurauFsync, most: mostGrowth}
		switch unit {
		case failoverUnit:
			large.most = mostFailoverSeconds
		case writeEachUnit, clientCPUUnit:
			// franz-go copies its map of topics for each new one, so its own work is quadratic.
			growth.most = 0
		}
		targets = append(targets, target{unit: withFewTopics(unit), ours: zurauFsync}, large, growth)
	}
	return targets
}

// compareTopicCounts compares the costs of 2,000 and of 20,000 topics of one partition each.
func compareTopicCounts(ctx context.Context, g *rig) (sample, error) {
	few, err := measureTopics(ctx, g, fewTopics)
	if err = errors.Join(err, g.deleteTopics(ctx)); err != nil {
		return nil, err
	}
	many, err := measureTopics(ctx, g, manyTopics)
	g.topics = nil // the cluster's last row leaves its files to the cluster's end
	if err != nil {
		return nil, err
	}
	for _, unit := range topicCosts() {
		many[withFewTopics(unit)], many[growthOf(unit)] = few[unit], many[unit]/few[unit]
	}
	return many, nil
}

// measureTopics creates topics, writes to each, and kills the controller's broker. It leaves all brokers in sync.
func measureTopics(ctx context.Context, g *rig, count int) (sample, error) {
	for range count {
		g.serial++
		g.topics = append(g.topics, fmt.Sprint(topicPrefix, g.serial))
	}
	victim, err := g.cluster.Controller(ctx)
	if err != nil {
		return nil, err
	}
	s, orphan := sample{}, ""
	for _, step := range []struct {
		unit string
		do   func() error
	}{
		{createTopicsUnit, func() error { return g.createAll(ctx, victim) }},
		{writeEachUnit, func() error { return g.writeToEach(ctx, s) }},
		{"s of rest", func() (err error) {
			// The journal's checkpoint comes after the writes, and is part of their cost.
			before := g.cpu()
			time.Sleep(checkpointRest)
			s[writeEachCPUUnit] += (g.cpu() - before).Seconds()
			orphan, err = g.topicLedBy(ctx, victim)
			return err
		}},
		{failoverUnit, func() error { return g.failOver(ctx, victim, orphan) }},
		{recoverUnit, func() error { return errors.Join(victim.Start(ctx), g.awaitAllServed(ctx)) }},
	} {
		began := time.Now()
		if err := step.do(); err != nil {
			return nil, fmt.Errorf("%d topics, %s: %w", count, step.unit, err)
		}
		s[step.unit] = time.Since(began).Seconds()
	}
	return s, nil
}

// createAll creates the run's topics, with a replica on every broker.
func (g *rig) createAll(ctx context.Context, controller *harness.Broker) error {
	for names := range slices.Chunk(g.topics, topicsPerRequest) {
		req := &kmsg.CreateTopicsRequest{Version: 4, TimeoutMillis: 120_000}
		for _, name := range names {
			req.Topics = append(req.Topics, kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: 1, ReplicationFactor: int16(len(g.cluster.Brokers))})
		}
		resp, err := req.RequestWith(ctx, controller)
		if err != nil {
			return err
		}
		for _, t := range resp.Topics {
			if err := kerr.ErrorForCode(t.ErrorCode); err != nil {
				return fmt.Errorf("%s: %w", t.Topic, err)
			}
		}
	}
	return g.awaitAllServed(ctx)
}

// writeToEach has a new franz-go client with its defaults write one record to each of the run's
// topics. It notes whose processor time that took.
func (g *rig) writeToEach(ctx context.Context, s sample) error {
	producer, err := kgo.NewClient(kgo.SeedBrokers(g.cluster.Brokers[0].Addr))
	if err != nil {
		return err
	}
	defer producer.Close()
	records := make([]*kgo.Record, len(g.topics))
	for i, name := range g.topics {
		records[i] = &kgo.Record{Topic: name, Value: make([]byte, recordBytes)}
	}
	brokers, own := g.cpu(), ownCPU()
	err = producer.ProduceSync(ctx, records...).FirstErr()
	s[writeEachCPUUnit], s[clientCPUUnit] = (g.cpu() - brokers).Seconds(), (ownCPU() - own).Seconds()
	return err
}

// topicLedBy returns the last of the run's topics that a broker leads.
func (g *rig) topicLedBy(ctx context.Context, b *harness.Broker) (string, error) {
	for _, name := range slices.Backward(g.topics) {
		partitions, err := b.Partitions(ctx, name)
		if err != nil || partitions[0].Leader == b.ID {
			return name, err
		}
	}
	return "", errors.New(b.Name + " leads no topic")
}

// failOver kills a broker, and waits until every partition is served and orphan, which it led, has taken a write.
func (g *rig) failOver(ctx context.Context, victim *harness.Broker, orphan string) error {
	victim.Kill()
	// One topic is cheap to ask about, so the long lists are not fetched over and over.
	leader, err := g.cluster.Leader(ctx, orphan, 0)
	if err != nil {
		return err
	}
	if err := g.awaitAllServed(ctx); err != nil {
		return err
	}
	one := writing{connections: 1, perRequest: 1, records: 1, acks: -1, requests: 1}
	return one.fill(ctx, g, topic{name: orphan, leaders: []string{leader.Addr}})
}

// awaitAllServed waits until each of the run's topics has the running brokers as its ISR, and a
// leader that knows it and answers for it.
func (g *rig) awaitAllServed(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	for {
		running := g.cluster.Running()
		served := make([]int, len(running))
		var asking errgroup.Group
		for i, b := range running {
			asking.Go(func() (err error) {
				served[i], err = countServed(ctx, b, g.topics, len(running))
				return err
			})
		}
		if err := asking.Wait(); err != nil {
			return err
		}
		total := 0
		for _, n := range served {
			total += n
		}
		if total == len(g.topics) {
			return nil
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// countServed counts the topics that a broker leads with an ISR of that size, and tells the end of.
func countServed(ctx context.Context, b *harness.Broker, topics []string, inSync int) (served int, err error) {
	describe := &kmsg.MetadataRequest{Version: 8}
	for i := range topics {
		describe.Topics = append(describe.Topics, kmsg.MetadataRequestTopic{Topic: &topics[i]})
	}
	view, err := describe.RequestWith(ctx, b)
	if err != nil {
		return 0, err
	}
	list := &kmsg.ListOffsetsRequest{Version: 5, ReplicaID: -1}
	for _, t := range view.Topics {
		if len(t.Partitions) == 1 && t.Partitions[0].Leader == b.ID && len(t.Partitions[0].ISR) == inSync {
			end := kmsg.ListOffsetsRequestTopicPartition{CurrentLeaderEpoch: t.Partitions[0].LeaderEpoch, Timestamp: -1}
			list.Topics = append(list.Topics, kmsg.ListOffsetsRequestTopic{Topic: *t.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{end}})
		}
	}
	ends, err := list.RequestWith(ctx, b)
	if err != nil {
		return 0, err
	}
	for _, t := range ends.Topics {
		if t.Partitions[0].ErrorCode == 0 {
			served++
		}
	}
	return served, nil
}

// ownCPU is the processor time of this process.
func ownCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for wrong arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
