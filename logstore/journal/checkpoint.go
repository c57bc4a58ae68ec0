package journal

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/logstore/disk"
)

const (
	// checkpointTime is how long the first entry waits for a checkpoint, and how long that takes if
	// there is no hurry. Each of its fsyncs delays the journal writes behind it, so checkpoints are
	// rare. An entry that just misses one waits three times this long, which stays below the 30 s
	// after which Linux writes dirty pages back in one burst.
	checkpointTime = 9 * time.Second
	// checkpointWorkers is how many logs a checkpoint that is behind syncs at once.
	checkpointWorkers = 8
	// paceInterval is how often a checkpoint that is ahead looks again.
	paceInterval = 2 * time.Millisecond
)

// checkpointIsUrgent reports whether a checkpoint should begin without waiting. It needs mu.
func (j *Journal) checkpointIsUrgent() bool {
	return j.isOutOfRoom() || j.lost > j.checkpointed || j.chunks.usedBytes() >= j.opts.MaxBytes/2
}

// isOutOfRoom reports whether writes are in the last chunk that there will be. It needs mu.
func (j *Journal) isOutOfRoom() bool {
	return len(j.chunks.free) == 0 && len(j.chunks.used) > 0 && (j.diskIsFull || !j.needsChunk())
}

// KeepCheckpointing makes paced checkpoints until ctx ends or the disk fails. An idle journal needs none.
func (j *Journal) KeepCheckpointing(ctx context.Context) error {
	for j.checkpointWanted.Wait(ctx) {
		for due := time.Now().Add(checkpointTime); !locked(j, j.checkpointIsUrgent) && wait.For(ctx, j.checkpointWanted, time.Until(due)); {
		}
		err := j.checkpoint(ctx, checkpointTime)
		if locked(j, func() bool { return j.issued > j.checkpointed }) {
			j.checkpointWanted.Raise() // after an error, for the next call
		}
		switch {
		case ctx.Err() != nil:
		case disk.IsFull(err):
			_ = wait.Sleep(ctx, time.Second) // logs are synced directly meanwhile
		case err != nil:
			return err
		}
	}
	return nil
}

func locked[T any](j *Journal, read func() T) T {
	j.mu.Lock()
	defer j.mu.Unlock()
	return read()
}

// Checkpoint syncs the segments of all finished writes as fast as it can, and frees their space.
func (j *Journal) Checkpoint() error {
	j.hurried.Add(1)
	defer j.hurried.Add(-1)
	return j.checkpoint(context.Background(), 0)
}

func (j *Journal) checkpoint(ctx context.Context, over time.Duration) error {
	j.checkpointing.Lock()
	defer j.checkpointing.Unlock()
	j.mu.Lock()
	for j.confirmed == j.checkpointed && j.issued > j.confirmed {
		j.finished.Wait() // an urgent checkpoint would otherwise be tried without a pause
	}
	upTo, failure := j.confirmed, j.failure
	logs := slices.SortedFunc(maps.Keys(j.logs), common.TopicPartition.Compare)
	p := pace{began: time.Now(), over: over, allocated: j.chunks.allocated, room: j.opts.MaxBytes - j.chunks.usedBytes()}
	done := upTo == j.checkpointed
	j.mu.Unlock()
	if failure != nil || done {
		return failure
	}

	syncs, syncing := errgroup.WithContext(ctx)
	syncs.SetLimit(checkpointWorkers)
	for i, log := range logs {
		for syncing.Err() == nil && j.dueShare(p) < float64(i)/float64(len(logs)) {
			_ = wait.Sleep(syncing, paceInterval)
		}
		if syncing.Err() == nil {
			syncs.Go(func() error { return j.opts.SyncLog(log) })
		}
	}
	if err := cmp.Or(syncs.Wait(), ctx.Err()); err != nil {
		return err
	}
	err := j.writeHead(upTo)

	j.mu.Lock()
	defer j.mu.Unlock()
	if err != nil {
		if !disk.IsFull(err) {
			j.failure = cmp.Or(j.failure, err)
		}
		return err
	}
	j.checkpointed = upTo
	j.chunks.release(upTo)
	maps.DeleteFunc(j.logs, func(_ common.TopicPartition, lastWrite uint64) bool { return lastWrite <= upTo })
	return nil
}

// pace is what a checkpoint began with.
type pace struct {
	began           time.Time
	over            time.Duration
	allocated, room int
}

// dueShare is the share of its logs that a checkpoint should have synced by now. It keeps up
// with the clock, and ahead of the writes, which would otherwise run out of room before its end.
func (j *Journal) dueShare(p pace) float64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.hurried.Load() > 0 || j.isOutOfRoom() || j.lost > j.checkpointed {
		return 1
	}
	const margin = 1.25
	return max(float64(time.Since(p.began))/float64(p.over), margin*float64(j.chunks.allocated-p.allocated)/float64(p.room))
}
