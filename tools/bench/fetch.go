package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	fetchVersion = 12
	// backlog is how many batches each partition holds for readers.
	backlog = 2048
)

// reading is a load of consumers that go over and over a backlog in the page cache.
type reading struct {
	batches int // asked of each partition
}

// filledTopic makes a topic of 12 partitions, each of which holds that many full batches.
func (g *rig) filledTopic(ctx context.Context, batches int) (topic, error) {
	fill := fullBatches(-1)
	fill.requests = batches
	t, err := g.createTopic(ctx, fill.partitions)
	if err != nil {
		return t, err
	}
	writers, err := fill.workers(ctx, g, t)
	for _, write := range writers {
		if err == nil {
			_, err = write(ctx, time.Now().Add(time.Hour))
		}
	}
	return t, err
}

func (r reading) measure(ctx context.Context, g *rig) (sample, error) {
	t, err := g.filledTopic(ctx, backlog)
	if err != nil {
		return nil, err
	}
	fill := fullBatches(-1)
	_, batchSize, err := fill.sampleBatch(nil)
	if err != nil {
		return nil, err
	}
	var readers []worker
	for _, share := range t.shares(fill.connections, false) {
		var frames [][]byte
		for first := 0; first < backlog; first += r.batches {
			frames = append(frames, encode(fetchRequest(t.name, share, int64(first*fullBatch), r.batches*batchSize)))
		}
		readers = append(readers, pipeline{addr: t.leaders[share[0]], next: cycle(frames), reply: received(len(share) * r.batches * batchSize)}.run)
	}
	return g.drive(ctx, "MiB", readers)
}

func fetchRequest(topic string, partitions []int32, offset int64, maxBytes int) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.ReplicaID, req.MaxWaitMillis, req.MinBytes = fetchVersion, -1, 500, 1
	req.Topics = []kmsg.FetchRequestTopic{{Topic: topic}}
	for _, index := range partitions {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = index, offset, int32(maxBytes)
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, p)
	}
	return req
}

// received takes in a Fetch reply, which must be large enough to hold all the records asked for.
func received(recordBytes int) func(*bufio.Reader, int) (float64, error) {
	buf := make([]byte, 256<<10)
	return func(r *bufio.Reader, size int) (float64, error) {
		if size < recordBytes {
			return 0, fmt.Errorf("a Fetch reply of %d bytes cannot hold the %d asked for", size, recordBytes)
		}
		for ; size > 0; size -= len(buf) {
			if _, err := io.ReadFull(r, buf[:min(size, len(buf))]); err != nil {
				return 0, err
			}
		}
		return float64(recordBytes) / mib, nil
	}
}
