package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/tools/cli/backup/archive"
)

// syncBytes is how much of a partition is written between two syncs.
const syncBytes = 64 << 20

// A partitionCopy adds one partition's new records to its file.
type partitionCopy struct {
	*backupRun
	topic     *topicCopy
	partition int32
	start     archive.Partition
	end       int64

	codec   *batch.Codec
	out     *archive.Writer
	from    int64 // the offset to fetch
	epoch   int32 // of the last batch fetched
	records int64
}

// A sourceError ends one topic's copy. Any other is the directory's, and ends the run.
type sourceError struct{ error }

func (p *partitionCopy) run(ctx context.Context) (err error) {
	p.mu.Lock()
	failed := p.topic.err != nil
	p.mu.Unlock()
	if failed {
		return nil
	}
	p.codec = batch.NewCodec()
	if p.out, err = p.archive.Append(p.topic.kept, p.partition, p.start, p.codec); err != nil {
		return err
	}
	err = errors.Join(p.copy(ctx), p.out.Close())
	p.codec, p.out = nil, nil
	if cause, ok := errors.AsType[sourceError](err); ok {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.topic.err = cmp.Or(p.topic.err, fmt.Errorf("partition %d: %w", p.partition, cause.error))
		return ctx.Err()
	}
	return err
}

func (p *partitionCopy) copy(ctx context.Context) error {
	// What followed the last record is read again, since the source may have been cut there.
	p.from, p.epoch = p.out.Next, math.MinInt32
	if p.out.Last != nil {
		p.from = p.out.Last.Offset + 1
	}
	var batches []byte
	for synced := p.out.Bytes; ; {
		var err error
		if batches, err = p.next(ctx, batches[:0]); err != nil {
			return sourceError{err}
		}
		if err := p.out.Write(batches); err != nil {
			return err
		}
		p.shown.add(max(p.from-p.out.Next, 0), len(batches))
		p.out.Next = max(p.out.Next, p.from)
		finished := p.from >= p.end
		if !finished && p.out.Bytes-synced < syncBytes {
			continue
		}
		state, err := p.out.Sync()
		if err != nil {
			return err
		}
		if err := p.record(ctx, p, state, finished); err != nil || finished {
			return err
		}
		synced = state.Bytes
	}
}

// next fetches once, appends the committed records to dst, and moves p.from past them.
func (p *partitionCopy) next(ctx context.Context, dst []byte) ([]byte, error) {
	if p.from >= p.end { // Nothing is new, unless the log was cut and has grown to the same length.
		return dst, p.checkLast(ctx)
	}
	got, err := p.topic.live.fetch(ctx, p.partition, p.from, fetchBytes)
	if err != nil {
		return nil, err
	}
	first, noBatch := batch.Next(got.RecordBatches)
	switch {
	case noBatch != nil && got.LogStartOffset > p.from:
		if missed := got.LogStartOffset - p.out.Next; missed > 0 {
			p.out.Missed += missed
			p.complain(fmt.Errorf("%s-%d deleted its offsets %d to %d before they were backed up. The backup goes on after them; run it more often than retention deletes.",
				p.topic.live.name, p.partition, p.out.Next, got.LogStartOffset-1))
		}
		p.from = got.LogStartOffset
		return dst, nil
	case noBatch != nil:
		p.Warnf("Note: %s-%d has an open transaction at offset %d. What follows is left for the next run.", p.topic.live.name, p.partition, got.LastStableOffset)
		p.shown.add(p.end-p.from, 0)
		p.end = p.from
		return dst, nil
	case first.LeaderEpoch() != p.epoch: // Only a new leader can have cut the log.
		if err := p.checkLast(ctx); err != nil {
			return nil, err
		}
	}
	aborts := newAborts(got.AbortedTransactions)
	for b := range batch.All(got.RecordBatches) {
		if p.from >= p.end {
			break
		}
		if err := b.CheckCRC(); err != nil {
			return nil, fmt.Errorf("at offset %d: %w", p.from, err)
		}
		if aborts.admit(b) {
			if dst, err = p.keep(dst, b); err != nil {
				return nil, fmt.Errorf("at offset %d: %w", p.from, err)
			}
		}
		p.from, p.epoch = max(p.from, b.NextOffset()), b.LeaderEpoch()
	}
	return dst, nil
}

// keep appends b without its records before p.from, which are deleted or in the backup already.
func (p *partitionCopy) keep(dst []byte, b batch.Batch) ([]byte, error) {
	if b.Magic() == 2 && b.BaseOffset() >= p.from {
		p.records += int64(b.Count())
		return append(dst, b...), nil
	}
	return p.codec.Filter(dst, b, batch.Filter{Keep: func(r *batch.Record) bool {
		if r.Offset >= p.from {
			p.records++
		}
		return r.Offset >= p.from
	}})
}

// checkLast fails if the source has another record in the place of the backup's last.
// It may have none there, after retention or compaction.
func (p *partitionCopy) checkLast(ctx context.Context) error {
	last := p.out.Last
	if last == nil {
		return nil
	}
	got, err := p.topic.live.fetch(ctx, p.partition, last.Offset, 1)
	if err != nil {
		return err
	}
	for b := range batch.All(got.RecordBatches) {
		for r, err := range p.codec.Records(b) {
			if err != nil {
				return err
			}
			if r.Offset == last.Offset && archive.Fingerprint(r) != last.Fingerprint {
				return fmt.Errorf("offset %d has another record than was backed up, so the log was cut and written again. %s", last.Offset, useNewDirectory)
			}
		}
	}
	return nil
}

// aborts follows the aborted transactions through the batches of one fetch.
type aborts struct {
	coming []kmsg.FetchResponseTopicPartitionAbortedTransaction
	open   map[int64]bool // by producer id
}

func newAborts(listed []kmsg.FetchResponseTopicPartitionAbortedTransaction) *aborts {
	slices.SortFunc(listed, func(a, b kmsg.FetchResponseTopicPartitionAbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	return &aborts{listed, map[int64]bool{}}
}

// admit reports whether the next batch holds committed records.
func (a *aborts) admit(b batch.Batch) bool {
	for len(a.coming) > 0 && a.coming[0].FirstOffset <= b.LastOffset() {
		a.open[a.coming[0].ProducerID] = true
		a.coming = a.coming[1:]
	}
	if b.Control() {
		if marker, err := b.Marker(); err == nil && !marker.Commit { // Compaction leaves batches without their marker.
			delete(a.open, b.ProducerID())
		}
		return false
	}
	return b.Count() > 0 && (!b.Transactional() || !a.open[b.ProducerID()])
}
