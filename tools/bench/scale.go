package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/zurau-mq/zurau/tools/harness"
)

const (
	descriptorsUnit = "descriptors"
	mappingsUnit    = "mappings"
	failoverUnit    = "s to fail over"
	returnUnit      = "s to start and be in sync"
)

// scale puts thousands of replicas on each of three brokers, all with records, and kills one broker.
type scale struct{ thousands int }

func (n scale) measure(ctx context.Context, g *rig) (sample, error) {
	const perTopic = 5000
	var topics []topic
	began := time.Now()
	for range n.thousands * 1000 / perTopic {
		t, err := g.createTopic(ctx, perTopic)
		if err != nil {
			return nil, err
		}
		topics = append(topics, t)
	}
	s := sample{createUnit: time.Since(began).Seconds()}
	everyPartition := writing{connections: 3, perRequest: perTopic, records: 1, acks: -1, requests: 1}
	for _, t := range topics {
		if err := everyPartition.fill(ctx, g, t); err != nil {
			return nil, err
		}
	}
	s[idleUnit], s[loadedMemoryUnit] = g.idleCores(), g.memory()
	for _, pid := range g.pids() {
		descriptors, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
		mappings, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
		s[descriptorsUnit] = max(s[descriptorsUnit], float64(len(descriptors)))
		s[mappingsUnit] = max(s[mappingsUnit], float64(strings.Count(string(mappings), "\n")))
	}

	b, err := g.cluster.Controller(ctx)
	if err != nil {
		return nil, err
	}
	inSync := func(size int) (float64, error) {
		for _, t := range topics {
			if _, err := g.cluster.WaitForPartitions(ctx, t.name, "the ISRs", func(p harness.Partition) bool { return len(p.ISR) == size }); err != nil {
				return 0, err
			}
		}
		return time.Since(began).Seconds(), nil
	}
	began = time.Now()
	b.Kill()
	if s[failoverUnit], err = inSync(2); err != nil {
		return nil, err
	}
	began = time.Now()
	if err := b.Start(ctx); err != nil {
		return nil, err
	}
	s[returnUnit], err = inSync(3)
	return s, err
}
