package main

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"

	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/tools/harness"
)

const (
	p50Unit = "ms at p50"
	p99Unit = "ms at p99"
)

func (s sample) addLatencies(latencies []time.Duration) {
	slices.Sort(latencies)
	s[p50Unit] = latencies[len(latencies)/2].Seconds() * 1000
	s[p99Unit] = latencies[len(latencies)*99/100].Seconds() * 1000
}

// sleepUntil sleeps in the kernel: Go's own timers can be a millisecond late.
func sleepUntil(due time.Time) {
	for wait := time.Until(due); wait > 0; wait = time.Until(due) {
		_, _ = unix.Select(0, nil, nil, nil, new(unix.NsecToTimeval(int64(wait)))) // if interrupted, again
	}
}

// endToEnd times records from when each was due to be sent until a consumer has it.
func endToEnd(ctx context.Context, g *rig) (sample, error) {
	const interval = time.Second / 500
	t, err := g.createTopic(ctx, 1)
	if err != nil {
		return nil, err
	}
	b, _, err := writing{records: 1}.sampleBatch(nil)
	if err != nil {
		return nil, err
	}
	producer, err := harness.Dial(ctx, t.leaders[0])
	if err != nil {
		return nil, err
	}
	defer producer.Close()
	consumer, err := harness.Dial(ctx, t.leaders[0])
	if err != nil {
		return nil, err
	}
	defer consumer.Close()
	req := produceRequest(t.name, []int32{0}, b, -1)
	// The first record waits for the followers to find the partition, and is not timed.
	if _, err := req.RequestWith(ctx, producer); err != nil {
		return nil, err
	}
	frame, total := encode(req), int(g.duration/interval)
	due := func(deadline time.Time, i int) time.Time { return deadline.Add(time.Duration(i+5-total) * interval) }

	send := func(_ context.Context, deadline time.Time) (float64, error) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		for i := range total {
			sleepUntil(due(deadline, i))
			if _, err := producer.Write(frame); err != nil {
				return 0, err
			}
		}
		return 0, nil
	}
	confirm := func(ctx context.Context, _ time.Time) (float64, error) {
		resp := &kmsg.ProduceResponse{Version: produceVersion}
		for range total {
			if err := errors.Join(producer.Receive(ctx, 0, resp), produceError(resp)); err != nil {
				return 0, err
			}
		}
		return float64(total), nil
	}
	var latencies []time.Duration
	receive := func(ctx context.Context, deadline time.Time) (float64, error) {
		for len(latencies) < total {
			resp, err := fetchRequest(t.name, []int32{0}, int64(1+len(latencies)), mib).RequestWith(ctx, consumer)
			if err != nil {
				return 0, err
			}
			now, p := time.Now(), resp.Topics[0].Partitions[0]
			for range batch.All(p.RecordBatches) {
				latencies = append(latencies, now.Sub(due(deadline, len(latencies))))
			}
			if p.ErrorCode != 0 {
				return 0, kerr.ErrorForCode(p.ErrorCode)
			}
		}
		return 0, nil
	}
	s, err := g.drive(ctx, "records", []worker{send, confirm, receive})
	if err == nil {
		s.addLatencies(latencies)
	}
	return s, err
}
