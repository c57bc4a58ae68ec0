package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/zurau-mq/zurau/tools/checks/harness"
)

const (
	descriptorsUnit = "descriptors"
	mappingsUnit    = "mappings"
	fillUnit        = "s to write to every partition"
	failoverUnit    = "s to fail over"
	recoverUnit     = "s to be in sync after kill -9"
	returnUnit      = "s to be in sync after a clean stop"

	fewReplicas, manyReplicas = 5000, 50_000
	descriptorLimit           = 20_000
	mappingLimit              = 65_530 // the default of vm.max_map_count
	// mostGrowth is ten times the cost for ten times the replicas, with room for
	// noise and for the processor's caches. A quadratic cost would be a hundred times.
	mostGrowth = 20
)

// scaleCosts are the figures that must grow linearly.
func scaleCosts() []string {
	return []string{createUnit, fillUnit, idleUnit, loadedMemoryUnit, failoverUnit, recoverUnit, stopUnit, returnUnit}
}

func withFew(unit string) string  { return unit + ", with 5,000" }
func growthOf(unit string) string { return unit + ", growth" }

func scaleTargets() []target {
	targets := []target{{unit: descriptorsUnit, ours: zurauFsync, most: descriptorLimit}, {unit: mappingsUnit, ours: zurauFsync, most: mappingLimit}}
	for _, unit := range scaleCosts() {
		targets = append(targets,
			target{unit: withFew(unit), ours: zurauFsync}, target{unit: unit, ours: zurauFsync},
			target{unit: growthOf(unit), ours: zurauFsync, most: mostGrowth})
	}
	return targets
}

// scale compares the costs of 5,000 and of 50,000 replicas on each broker.
func scale(ctx context.Context, g *rig) (sample, error) {
	// The brokers inherit the limit when they start again, and cannot raise it.
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: descriptorLimit, Max: descriptorLimit}); err != nil {
		return nil, fmt.Errorf("setting the limit on descriptors to %d: %w", descriptorLimit, err)
	}
	few, err := measureReplicas(ctx, g, fewReplicas)
	if err = errors.Join(err, g.deleteTopics(ctx)); err != nil {
		return nil, err
	}
	many, err := measureReplicas(ctx, g, manyReplicas)
	if err != nil {
		return nil, err
	}
	for _, unit := range scaleCosts() {
		many[withFew(unit)], many[growthOf(unit)] = few[unit], many[unit]/few[unit]
	}
	g.topics = nil // the cluster's last row leaves its files to the cluster's end
	return many, nil
}

// measureReplicas gives new processes that many replicas each, all with a record,
// and then takes the controller's broker through a death and a clean restart.
func measureReplicas(ctx context.Context, g *rig, replicas int) (sample, error) {
	const perTopic = 1000
	harness.KillBrokers(g.cluster.Brokers...)
	if err := harness.StartBrokers(ctx, g.cluster.Brokers...); err != nil {
		return nil, err
	}
	if err := g.cluster.WaitForBrokers(ctx); err != nil {
		return nil, err
	}
	victim, err := g.cluster.Controller(ctx)
	if err != nil {
		return nil, err
	}
	topics := make([]topic, replicas/perTopic)
	everyPartition := writing{connections: len(g.cluster.Brokers), perRequest: perTopic, records: 1, acks: -1, requests: 1}
	eachTopic := func(do func(*topic) error) error {
		for i := range topics {
			if err := do(&topics[i]); err != nil {
				return err
			}
		}
		return nil
	}
	inSync := func(t *topic) error {
		_, err := g.cluster.WaitInSync(ctx, t.name)
		return err
	}
	start := func() error {
		if err := victim.Start(ctx); err != nil {
			return err
		}
		return eachTopic(inSync)
	}

	s := sample{}
	for _, step := range []struct {
		unit string
		do   func() error
	}{
		{createUnit, func() error {
			return eachTopic(func(t *topic) (err error) {
				*t, err = g.createTopic(ctx, perTopic)
				return err
			})
		}},
		{fillUnit, func() error { return eachTopic(func(t *topic) error { return everyPartition.fill(ctx, g, *t) }) }},
		{failoverUnit, func() error { victim.Kill(); return eachTopic(inSync) }},
		{recoverUnit, start},
		{stopUnit, func() error { return victim.Stop(ctx) }},
		{returnUnit, start},
	} {
		began := time.Now()
		if err := step.do(); err != nil {
			return nil, fmt.Errorf("%d replicas, %s: %w", replicas, step.unit, err)
		}
		s[step.unit] = time.Since(began).Seconds()
		if step.unit == fillUnit {
			time.Sleep(checkpointRest)
			s[idleUnit] = g.idleCores()
		}
		g.notePeaks(s)
	}
	return s, nil
}

// notePeaks raises a sample's figures to the most that one broker holds now.
func (g *rig) notePeaks(s sample) {
	s[loadedMemoryUnit] = max(s[loadedMemoryUnit], g.memory())
	for _, pid := range g.pids() {
		descriptors, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
		mappings, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
		s[descriptorsUnit] = max(s[descriptorsUnit], float64(len(descriptors)))
		s[mappingsUnit] = max(s[mappingsUnit], float64(bytes.Count(mappings, []byte("\n"))))
	}
}
