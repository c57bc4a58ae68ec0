package logstore

import (
	"math"
	"time"

	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/logstore/disk"
)

// rebuildState restores the producers from a snapshot, and replays the batches
// that it, the epochs and the indexes of aborts do not cover.
func (l *Log) rebuildState(r *recovery) error {
	now := time.Now().UnixMilli()
	trusted := min(r.trusted, l.End())
	restored, err := l.restoreProducers(trusted, now, l.keepsEvidence(r))
	if err != nil {
		return err
	}
	epochsFrom, epochsTo := l.rewindEpochs(r)
	defer l.epochs.trimStart(l.Start())

	from := min(restored, epochsFrom)
	for i := l.segmentAt(from); from < l.End() && i < len(l.segments); i++ {
		s := l.segments[i]
		if s.base > restored {
			s.snapshot = l.producers.snapshot()
		}
		s.unflushed = true
		err := l.replay(i, from, func(b batch.Batch) {
			if epochsFrom <= b.LastOffset() && b.LastOffset() < epochsTo {
				l.epochs.note(b)
			}
			if b.LastOffset() < restored {
				return
			}
			if a, aborted := l.producers.apply(b, min(now, b.MaxTimestamp())); aborted && a.Last >= trusted && !l.keepsEvidence(r) {
				s.noteAbort(a)
			}
		})
		if err != nil {
			return err
		}
		l.producers.lastStable(min(r.committed, l.segmentEnd(i)))
	}
	return nil
}

// rewindEpochs drops the epochs that cannot be trusted, and returns the offsets
// whose batches must tell them again.
func (l *Log) rewindEpochs(r *recovery) (from, to int64) {
	from, to = min(r.trusted, l.End()), l.End()
	if r.noEpochs {
		from = l.segments[0].base
		l.epochs.stale = l.epochs.stale || to > from
	}
	if !l.keepsEvidence(r) {
		l.epochs.trimEnd(from)
		return from, to
	}
	// The damage may be a batch's epoch, which must not replace the file's.
	to = min(to, l.health.Load().Offset)
	if from < to {
		l.epochs.trimEnd(from)
	}
	l.epochs.trimEnd(l.End())
	l.epochs.exactFrom = math.MaxInt64
	return from, to
}

// replay calls use for segment i's batches from an offset on.
func (l *Log) replay(i int, from int64, use func(batch.Batch)) error {
	v, err := l.pinView(i)
	if err != nil {
		return err
	}
	defer v.unpin()
	return guarded(func() error {
		err := v.seek(&v.index, from)
		for err == nil && !v.done() {
			var b batch.Batch
			if b, err = v.peek(); err == nil && b.Control() {
				b, err = v.check()
			}
			if err == nil {
				use(b)
				v.skip(b)
			}
		}
		return err
	})
}

// restoreProducers loads the latest sound snapshot up to trusted, deletes
// later ones unless told to keep them, and returns the offset that the state is at.
func (l *Log) restoreProducers(trusted, now int64, keep bool) (int64, error) {
	l.producers.clear()
	offset, n := l.segments[0].base, len(l.snapshots)
	for ; n > 0; n-- {
		if l.snapshots[n-1] > trusted || l.snapshots[n-1] < offset {
			continue
		}
		data, err := disk.ReadFile(l.store.fs, offsetPath(l.path, l.snapshots[n-1], snapshotExt))
		if err != nil {
			return 0, err
		}
		if l.producers.restore(data, now) == nil {
			offset = l.snapshots[n-1]
			break
		}
		l.logger().WithField("offset", l.snapshots[n-1]).Warn("A producer snapshot is damaged; its state is rebuilt from the log")
	}
	if keep || n == len(l.snapshots) {
		return offset, nil
	}
	if err := l.removeSnapshots(l.snapshots[n:]); err != nil {
		return 0, err
	}
	l.snapshots = l.snapshots[:n]
	return offset, l.dir.syncFailed(l.store.fs.SyncDir(l.path))
}
