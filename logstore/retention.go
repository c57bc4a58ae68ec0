package logstore

import (
	"cmp"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/logstore/segment"
)

// retentionDelay is the time from a start to the first round of retention, as in Kafka. It is short
// so that a broker which restarts often still deletes.
const retentionDelay = 30 * time.Second

// AdvanceStart hides the records below offset. It does not wait for the disk: see
// SyncStart and DurableStart. Their segments go with the next round of retention.
func (l *Log) AdvanceStart(offset int64) error {
	if offset <= l.Start() {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.usable(); err != nil {
		return err
	}
	if offset > l.HighWatermark() {
		return batch.Errorf(kerr.OffsetOutOfRange, "Cannot start %s at offset %d, above its high watermark %d.", l.id, offset, l.HighWatermark())
	}
	l.advanceStart(offset)
	l.dir.checkpoints.due.Raise()
	return nil
}

// DurableStart is the offset below which no crash brings records back.
func (l *Log) DurableStart() int64 { return min(l.savedStart.Load(), l.Start()) }

// SyncStart returns when the log's present start is durable. One call does that
// for all logs of the directory.
func (l *Log) SyncStart() error {
	err := l.checkpointStart()
	if errors.Is(err, ErrDiskFull) && l.retain() == nil {
		// Deleting records is how a full disk gets room for the checkpoint.
		return l.checkpointStart()
	}
	return err
}

func (l *Log) checkpointStart() error {
	if l.DurableStart() == l.Start() {
		return nil
	}
	// As a reader, it keeps the log from moving to another directory meanwhile.
	return l.segments.Reading(func() error {
		l.dir.checkpoints.touch()
		return cmp.Or(l.usable(), l.dir.checkpoints.save())
	})
}

// advanceStart needs mu.
func (l *Log) advanceStart(offset int64) {
	if offset > l.Start() {
		l.start.Store(offset)
		l.epochs.TruncateBefore(offset)
		l.setHighWatermark(l.HighWatermark())
	}
}

// retain deletes the segments that are too old, too many, or below the start.
func (l *Log) retain() error {
	dir, below, err := l.expire(time.Now().UnixMilli())
	if err != nil || below < 0 {
		return err
	}
	// The producers of the deleted segments must be in a snapshot first. But on
	// a full disk deleting is the only way out, and they are still in memory.
	if l.recoveryPoint.Load() < below {
		if err := dir.flusher.flush([]*Log{l}, false); err != nil && dir.offline() != nil {
			return err
		}
	}
	// A crash can bring a segment back, and by then the journal may have let go of its last appends.
	if err := l.syncSegments(); err != nil {
		return err
	}
	if err := dir.checkpoints.save(); err != nil && dir.offline() != nil {
		return err
	}
	l.maintenance.Lock()
	defer l.maintenance.Unlock()
	if l.writable() != nil {
		return nil
	}
	l.syncer.Lock()
	detached := l.segments.Detach(min(below, l.Start())) // a start that has risen since has no snapshot yet
	l.syncer.Unlock()
	if err := segment.Remove(detached); err != nil {
		return l.dir.fault(err)
	}
	return l.dropSnapshots()
}

func (d *logDir) keepRetaining() {
	s := d.store
	for pause := min(retentionDelay, s.opts.RetentionInterval); s.sleep(pause, nil); pause = s.opts.RetentionInterval {
		for _, l := range d.sortedLogs() {
			if !s.stopping() {
				_ = l.retain() // the directory has taken note
			}
		}
	}
}

// expire moves the start past the expired segments, and returns the offset
// that they end at, or -1 if there are none.
func (l *Log) expire(now int64) (dir *logDir, below int64, err error) {
	l.writing.Lock()
	defer l.writing.Unlock()
	list := l.segments.List()
	expired := list[:l.countExpired(list, now)]
	if len(expired) == 0 || l.writable() != nil {
		return l.dir, -1, nil
	}
	if len(expired) == len(list) {
		// The active segment can go only if another takes its place.
		err = l.dir.fault(l.roll(l.End(), now))
		if err != nil {
			expired = expired[:len(expired)-1]
		}
	}
	if len(expired) == 0 {
		return l.dir, -1, err
	}
	below = expired[len(expired)-1].Info().End
	l.mu.Lock()
	defer l.mu.Unlock()
	l.advanceStart(below)
	return l.dir, below, nil
}

// countExpired counts the leading segments that retention may delete.
func (l *Log) countExpired(list segment.List, now int64) int {
	cfg, size := l.config.Load(), list.Size()
	for i, s := range list {
		info, active := s.Info(), s == list.Active()
		size -= info.Size
		belowStart := !active && info.End <= l.Start()
		tooLarge := cfg.RetentionBytes >= 0 && size >= cfg.RetentionBytes
		tooOld := cfg.RetentionAge >= 0 && now-info.Time() > cfg.RetentionAge.Milliseconds()
		due := belowStart || cfg.Delete && (tooLarge || tooOld)
		if !due || info.End > l.HighWatermark() || active && info.Size == 0 {
			return i
		}
	}
	return len(list)
}

// dropSnapshots deletes the snapshots that are neither at a segment's base nor
// among the latest. It needs maintenance.
func (l *Log) dropSnapshots() error {
	if l.usable() != nil {
		return nil
	}
	list := l.segments.List()
	return l.dir.fault(l.snapshots.Prune(l.store.fs, l.path, l.HighWatermark(), func(offset int64) bool { return list.From(offset)[0].Base() == offset }))
}
