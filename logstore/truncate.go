package logstore

import (
	"cmp"
	"math"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/logstore/disk"
	"github.com/zurau-mq/zurau/logstore/epochs"
	"github.com/zurau-mq/zurau/logstore/segment"
)

// Truncate durably drops every batch that reaches offset, so the log may end
// below it. Bytes from below the high watermark are kept in .aside files.
func (l *Log) Truncate(offset int64) error {
	if offset < 0 {
		return batch.Errorf(kerr.OffsetOutOfRange, "Cannot truncate %s to offset %d.", l.id, offset)
	}
	if l.truncateEpochsOnly(offset) {
		return nil
	}
	unlock, err := l.lockForRewrite()
	defer unlock()
	if err := cmp.Or(err, l.writable()); err != nil {
		return err
	}
	return l.truncate(offset, false)
}

// truncateEpochsOnly makes the truncation if it cuts no records, and reports whether it did.
func (l *Log) truncateEpochsOnly(offset int64) bool {
	l.writing.Lock()
	defer l.writing.Unlock()
	if offset < l.End() || l.writable() != nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.epochs.DropEmpty(l.End())
	return true
}

// TruncateFully durably empties the log, and makes it start at an offset.
func (l *Log) TruncateFully(start int64) error {
	if start < 0 {
		return batch.Errorf(kerr.OffsetOutOfRange, "Cannot start %s at offset %d.", l.id, start)
	}
	unlock, err := l.lockForRewrite()
	defer unlock()
	if err := cmp.Or(err, l.writable()); err != nil {
		return err
	}
	return l.reset(start, start < l.HighWatermark() && l.Start() < l.HighWatermark())
}

// CutDamage moves everything from a damaged log's first bad batch on into
// .aside files, after which the log can follow. Call it only when another
// replica leads. It does nothing to a log with no such batch.
func (l *Log) CutDamage() error {
	if !l.health.Load().IsUncut() {
		return nil
	}
	unlock, err := l.lockForRewrite()
	defer unlock()
	h := l.health.Load().Value()
	if err := cmp.Or(err, l.usable()); err != nil || !h.Uncut {
		return err
	}
	if err := l.truncate(min(h.Offset, l.End()), true); err != nil {
		return err
	}
	if now := l.health.Load(); now.Offset < h.Offset {
		return l.damageError() // the next call cuts there
	}
	h.Uncut = false
	return l.setHealth(h)
}

// truncate cuts the files, and then recovers as from a crash. It needs all locks.
func (l *Log) truncate(offset int64, damaged bool) error {
	if offset < l.segments.List()[0].Base() {
		return l.reset(offset, damaged || l.Start() < l.HighWatermark())
	}
	at, err := l.segments.FindCut(offset)
	if err != nil {
		return l.dir.fault(err)
	}
	aside := damaged || offset < l.HighWatermark() || at.Straddles && at.End < l.HighWatermark()
	if err := l.lowerCheckpoints(at.End); err != nil {
		return err
	}
	if err := l.segments.PrepareCut(at, aside); err != nil {
		return l.dir.fault(err)
	}
	if err := l.cut(at, aside); err != nil {
		return l.dir.fail(err) // memory and files no longer agree
	}
	if !damaged && l.health.Load().IsUncut() {
		l.announceDamage()
	}
	return nil
}

// cut is the part of a truncation that cannot be undone.
func (l *Log) cut(at segment.CutPoint, aside bool) error {
	l.mu.Lock()
	l.end.Store(at.End)
	l.syncer.durable.Store(min(l.Durable(), at.End))
	l.epochs.TruncateFrom(at.End)
	l.mu.Unlock()
	if err := l.segments.Cut(at, aside); err != nil {
		return err
	}
	complete := l.recoveryPoint.Load()
	if err := l.segments.Sync(complete); err != nil {
		return err
	}
	r := recovery{Trust: segment.Trust{From: complete, Complete: complete, Dense: math.MaxInt64}, committed: l.HighWatermark(), nothingTorn: true}
	if err := r.run(l); err != nil {
		return err
	}
	return l.saveEpochs()
}

// lowerCheckpoints comes before a cut. After a crash, a checkpoint above the log's end
// would make the cut look like damage.
func (l *Log) lowerCheckpoints(offset int64) error {
	l.generation.Add(1)
	l.mu.Lock()
	for _, n := range []*atomic.Int64{&l.recoveryPoint, &l.start, &l.savedStart, &l.highWatermark, &l.lastStable, &l.firstDirty} {
		n.Store(min(n.Load(), offset))
	}
	l.mu.Unlock()
	return l.dir.checkpoints.saveBelow(l, offset)
}

// saveEpochs writes the epochs after a cut, since Kafka's recovery would keep those
// that were cut. Zurau's drops them by itself, so on a full disk this can wait.
func (l *Log) saveEpochs() error {
	l.mu.Lock()
	var data []byte
	if l.epochs.NeedsSave() && l.epochs.HasFile() {
		data = l.epochs.BeginSave(l.End())
	}
	l.mu.Unlock()
	if data == nil {
		return nil
	}
	err := disk.Replace(l.store.fs, filepath.Join(l.path, epochs.File), data)
	if err == nil {
		l.mu.Lock()
		l.epochs.Saved()
		l.mu.Unlock()
	}
	if disk.IsFull(err) {
		return nil
	}
	return err
}

// reset empties the log. It needs all locks.
func (l *Log) reset(start int64, aside bool) error {
	if err := l.lowerCheckpoints(min(start, l.Start())); err != nil {
		return err
	}
	l.mu.Lock()
	l.producers.Clear()
	l.epochs.TruncateFrom(0)
	l.mu.Unlock()
	err := l.snapshots.TruncateFrom(l.store.fs, l.path, 0)
	if err == nil {
		err = l.segments.Reset(start, time.Now().UnixMilli(), aside)
	}
	if err == nil {
		err = l.saveEpochs()
	}
	if err != nil {
		return l.dir.fail(err) // memory and files no longer agree
	}
	l.unflushed.Store(0)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, n := range []*atomic.Int64{&l.end, &l.syncer.durable, &l.start, &l.savedStart, &l.recoveryPoint} {
		n.Store(start)
	}
	l.setHighWatermark(start)
	return nil
}
