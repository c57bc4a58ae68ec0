package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/tools/cli/reassign/planner"
)

const loadedPlanUnit, emptyPlanUnit = "s to plan", "s to plan, all empty"

// planning times the planner of zurau rebalance, which needs no cluster.
func planning(context.Context, *rig) (sample, error) {
	s := sample{}
	for unit, scale := range map[string]float64{loadedPlanUnit: 1, emptyPlanUnit: 0} {
		partitions, brokers := skewedCluster(scale)
		began := time.Now()
		plan, err := planner.Rebalance(partitions, brokers, 50<<20)
		if err != nil {
			return nil, err
		}
		s[unit] = time.Since(began).Seconds()
		if plan.Uneven || len(plan.Steps) == 0 {
			return nil, errors.New("the plan leaves the disks uneven")
		}
	}
	return s, nil
}

// skewedCluster has 100 brokers of four disks in five racks. Ten are new, and the oldest hold the most and the busiest partitions.
func skewedCluster(scale float64) ([]planner.Partition, []planner.Broker) {
	const racks, oldPerRack, dirs, diskSize = 5, 18, 4, 8 << 40
	r := rand.New(rand.NewPCG(1, 1))
	brokers, partitions := make([]planner.Broker, 100), make([]planner.Partition, 200_000)
	for id := range brokers {
		brokers[id] = planner.Broker{ID: int32(id), Rack: fmt.Sprint(id % racks)}
		for d := range dirs {
			brokers[id].Dirs = append(brokers[id].Dirs, planner.Dir{Path: fmt.Sprint("/disk", d), Total: diskSize, Usable: diskSize})
		}
	}
	for i := range partitions {
		p := planner.Partition{TopicPartition: common.TopicPartition{Topic: fmt.Sprint("topic-", i/100), Partition: int32(i % 100)}, Factor: 3}
		p.Size, p.In = int64(scale*math.Pow(10, 7+3*r.Float64())), scale*1e4*r.ExpFloat64()
		for _, rack := range r.Perm(racks)[:p.Factor] {
			b := brokers[racks*min(r.IntN(oldPerRack), r.IntN(2*oldPerRack))+rack]
			d := &b.Dirs[r.IntN(dirs)]
			p.Replicas, d.Usable = append(p.Replicas, planner.Replica{Broker: b.ID, Dir: d.Path}), d.Usable-p.Size
		}
		if p.InSync, p.Leader = planner.IDs(p.Replicas), p.Replicas[0].Broker; p.Leader < 10 {
			p.In *= 3
		}
		partitions[i] = p
	}
	return partitions, brokers
}
