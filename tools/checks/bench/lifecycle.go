package main

import (
	"context"
	"time"

	"github.com/zurau-mq/zurau/tools/checks/harness"
)

const (
	firstAckUnit = "s to the first acknowledgement"
	createUnit   = "s to create"
	idleUnit     = "cores when idle"
	stopUnit     = "s to shut down"
)

// restarting stops a lone broker that holds some data, and times its return.
type restarting struct {
	mebibytes int
	kill      bool
}

func (r restarting) measure(ctx context.Context, g *rig) (sample, error) {
	t, err := g.filledTopic(ctx, harness.Topic{}, r.mebibytes*64/12)
	if err != nil {
		return nil, err
	}
	b := g.cluster.Brokers[0]
	if r.kill {
		b.Kill()
	} else if err := b.Stop(ctx); err != nil {
		return nil, err
	}
	// Kafka cannot start until its old session has expired. Launch waits for that, which is not counted.
	if err := b.Launch(ctx); err != nil {
		return nil, err
	}
	began := time.Now()
	if err := awaitAcknowledgement(ctx, b, t, len(t.leaders)); err != nil {
		return nil, err
	}
	return sample{firstAckUnit: time.Since(began).Seconds()}, nil
}

// awaitAcknowledgement writes to a topic's first partitions until all take it.
func awaitAcknowledgement(ctx context.Context, b *harness.Broker, t topic, partitions int) error {
	one, _, err := writing{records: 1}.sampleBatch(nil)
	if err != nil {
		return err
	}
	var indexes []int32
	for p := range int32(partitions) {
		indexes = append(indexes, p)
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	for req := produceRequest(t.name, indexes, one, -1); ; time.Sleep(2 * time.Millisecond) {
		if resp, err := req.RequestWith(ctx, b); err == nil && produceError(resp) == nil || ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

// checkpointRest is how long after a write the journal may still be syncing its log.
const checkpointRest = 27 * time.Second

// idleCores is the processor time that the brokers use in a second of doing nothing.
func (g *rig) idleCores() float64 {
	time.Sleep(g.duration) // for what the last work left to do
	cpu, began := g.cpu(), time.Now()
	time.Sleep(2 * g.duration)
	return max(g.cpu()-cpu, clockTick).Seconds() / time.Since(began).Seconds()
}

// manyPartitions creates 2,000 partitions on three brokers, leaves them idle, and stops a broker.
func manyPartitions(ctx context.Context, g *rig) (sample, error) {
	began := time.Now()
	t, err := g.createTopic(ctx, 2000)
	if err != nil {
		return nil, err
	}
	s := sample{createUnit: time.Since(began).Seconds()}

	s[idleUnit] = g.idleCores()

	controller, err := g.cluster.Controller(ctx)
	if err != nil {
		return nil, err
	}
	b := g.cluster.Broker(controller.ID%3 + 1)
	began = time.Now()
	if err := b.Stop(ctx); err != nil {
		return nil, err
	}
	s[stopUnit] = time.Since(began).Seconds()
	if err := b.Start(ctx); err != nil {
		return nil, err
	}
	_, err = g.cluster.WaitInSync(ctx, t.name)
	return s, err
}
