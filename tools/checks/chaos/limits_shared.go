package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/net/wire"
	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// The cases in this file are ordinary clients that together want more memory than the broker
// sets aside for them. All must be served.
const (
	oldConsumers       = 200
	conversionLimitMiB = 300

	slowLinks      = 40
	linkRate       = 4_000_000 // bytes a second
	largeRecord    = 10_000_000
	recordsPerLink = 4
	// leastLinkUse is the share of the links' rate that must reach the log.
	leastLinkUse = 0.8
)

// oldConsumers has many clients read in an old format at once, and as many more not read at all.
func (s *overload) oldConsumers(ctx context.Context) error {
	peak, err := s.peakDuring(ctx, func() error {
		var consumers errgroup.Group
		err := s.open(ctx, 2*oldConsumers, func(ctx context.Context, conn *harness.Conn, i int) error {
			if i%2 == 0 {
				_, err := conn.Send(fetchAll(3))
				return err
			}
			consumers.Go(func() error { return readOldFormat(ctx, conn) })
			return nil
		})
		return errors.Join(err, consumers.Wait())
	})
	if err != nil {
		return fmt.Errorf("old consumers: %w", err)
	}
	log.Printf("%d old consumers that read, and as many that do not: %d MiB at most", oldConsumers, peak)
	if peak >= conversionLimitMiB {
		return fmt.Errorf("old consumers: %d MiB is not under %d", peak, conversionLimitMiB)
	}
	return nil
}

func readOldFormat(ctx context.Context, conn *harness.Conn) error {
	for range 5 {
		resp, err := fetchAll(3).RequestWith(ctx, conn)
		if err != nil {
			return err
		}
		if p := resp.Topics[0].Partitions[0]; len(p.RecordBatches) == 0 {
			return fmt.Errorf("a fetch got no records, and the error code %d", p.ErrorCode)
		}
	}
	return nil
}

// slowLinks has many producers send large records, each over a slow link of its own.
func (s *overload) slowLinks(ctx context.Context) error {
	const topic = "large"
	spec := harness.Topic{Name: topic, Config: map[string]string{"max.message.bytes": fmt.Sprint(2 * largeRecord)}}
	if _, err := s.cluster.CreateTopic(ctx, spec); err != nil {
		return err
	}
	req := produceRequest(topic, 0, oneRecord(make([]byte, largeRecord)))
	req.Acks = 1 // the disk's rate is not in question
	frame, err := wire.AppendRequest(nil, 0, "slow", req)
	if err != nil {
		return err
	}
	var sending atomic.Int64 // nanoseconds, summed over the links
	peak, err := s.peakDuring(ctx, func() error {
		var producers errgroup.Group
		err := s.open(ctx, slowLinks, func(ctx context.Context, conn *harness.Conn, _ int) error {
			producers.Go(func() error {
				start := time.Now()
				defer func() { sending.Add(int64(time.Since(start))) }()
				return produceSlowly(ctx, conn, frame)
			})
			return nil
		})
		return errors.Join(err, producers.Wait())
	})
	if err != nil {
		return fmt.Errorf("producers on slow links: %w", err)
	}
	use := slowLinks * recordsPerLink * largeRecord / linkRate / time.Duration(sending.Load()).Seconds()
	log.Printf("%d producers of 10 MB records on links of 4 MB/s: %.0f%% of the links' rate, and %d MiB at most", slowLinks, 100*use, peak)
	if use < leastLinkUse && !s.small || peak >= memoryLimitMiB {
		return fmt.Errorf("producers on slow links: want %.0f%% of the links' rate, in under %d MiB", 100*leastLinkUse, memoryLimitMiB)
	}
	return nil
}

// produceSlowly sends a request recordsPerLink times at linkRate, and then reads the replies.
// Like a real link, it cannot make up for time in which it was blocked.
func produceSlowly(ctx context.Context, conn *harness.Conn, frame []byte) error {
	due := time.Now()
	for range recordsPerLink {
		for piece := range slices.Chunk(frame, linkRate/20) {
			if _, err := conn.Write(piece); err != nil {
				return err
			}
			due = due.Add(max(time.Duration(len(piece))*time.Second/linkRate, time.Since(due)))
			if err := wait.Sleep(ctx, time.Until(due)); err != nil {
				return err
			}
		}
	}
	for range recordsPerLink {
		resp := &kmsg.ProduceResponse{Version: 9}
		if err := conn.Receive(ctx, 0, resp); err != nil {
			return err
		}
		if err := kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode); err != nil {
			return err
		}
	}
	return nil
}
