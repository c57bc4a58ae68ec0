package logstore

import (
	"errors"
	"math"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/logstore/disk"
	"github.com/zurau-mq/zurau/logstore/logdir"
	"github.com/zurau-mq/zurau/logstore/logfile"
	"github.com/zurau-mq/zurau/logstore/segment"
)

// loadLog opens a log that is on disk, and recovers it if needed. Unless
// synced is set, the directory may hold writes that are not yet durable.
func (d *logDir) loadLog(dir *logdir.Dir, s *logdir.Log, synced bool) (*Log, error) {
	l := d.newLog(s.ID, s.TopicID)
	l.epochs = s.Epochs
	l.health.Store(s.Health)
	saved := dir.Offsets(s.ID)
	l.saved = saved.Highest()
	l.start.Store(saved[logdir.LogStarts])
	r := newRecovery(dir, s, saved, l.config.Load().Compact)
	if err := r.load(l, s, dir.Clean, synced); err != nil {
		return l, err
	}
	l.firstDirty.Store(min(saved[logdir.FirstDirtyOffsets], l.End()))
	l.savedStart.Store(l.Start())
	l.setHighWatermark(saved[logdir.HighWatermarks])
	switch h := l.health.Load().Value(); {
	case h.Uncut:
		l.reportDamage()
	case h.Torn:
		d.store.metrics.tornAtStart.Inc()
		l.logger().WithField("end", l.End()).Warn("The log's tail was lost in a crash, and has been cut")
	}
	return l, nil
}

// newRecovery decides how far a log's files can be believed.
func newRecovery(dir *logdir.Dir, s *logdir.Log, saved logdir.Offsets, compacted bool) recovery {
	r := recovery{
		loading: true,
		Trust:   segment.Trust{Complete: saved[logdir.RecoveryPoints], Dense: math.MaxInt64},
		durable: saved[logdir.RecoveryPoints], committed: saved[logdir.HighWatermarks], noEpochs: !s.Epochs.HasFile(),
	}
	_, listed := dir.Checkpoints[logdir.RecoveryPoints][s.ID]
	r.unlisted = !listed
	switch {
	case dir.Clean:
		r.Complete, r.durable, r.nothingTorn = math.MaxInt64, max(r.durable, r.committed), true
	case dir.Checkpoints[logdir.RecoveryPoints] == nil:
		// Nothing tells how far the log was compacted, so any gap may be compaction's.
	case !listed && compacted && s.Epochs.HasFile():
		// The log has been flushed, and may have been compacted up to there.
		for _, file := range s.Files {
			if offset, ext, ok := logfile.ParseName(file.Name()); ok && ext == logfile.Snapshot {
				r.Dense = offset
			}
		}
	case dir.Running == nil:
		// Kafka compacts without regard to its recovery point.
		r.Dense = saved.Highest()
	default:
		r.Dense = r.Complete
		if dir.Running.FlushBeforeAck {
			r.durable = max(r.durable, r.committed)
		}
	}
	r.durable = max(r.durable, s.Journaled)
	if s.Health.IsUncut() {
		r.Complete, r.Dense, r.nothingTorn = min(r.Complete, s.Health.Offset), math.MaxInt64, true
		r.KeepAborts = true
	}
	return r
}

// load makes a log's state from the listing of its directory.
func (r *recovery) load(l *Log, s *logdir.Log, clean, synced bool) error {
	found, err := l.segments.Load(s.Files, l.Start(), time.Now().UnixMilli())
	if err != nil {
		return err
	}
	l.snapshots.Found(found.Snapshots)
	r.Complete, r.Vanished = min(r.Complete, found.TornFrom), found.Vanished
	if !clean {
		if err := l.segments.DropCache(r.Complete, synced, s.Replayed); err != nil {
			return err
		}
	}
	if !synced {
		names := barrier{dirs: []string{l.path}}
		if l.topicID != "" {
			names.files = append(names.files, filepath.Join(l.path, logdir.TopicIDFile))
		}
		if err := l.dir.sync(names); err != nil {
			return err
		}
	}
	if err := r.run(l); err != nil {
		return err
	}
	// Until the log is marked, these indexes are all that shows a vanished segment.
	for _, path := range found.Orphans {
		if err := disk.IgnoreMissing(l.store.fs.Remove(path)); err != nil {
			return err
		}
	}
	return nil
}

// skip leaves a log out while the directory is being loaded.
func (d *logDir) skip(dir *logdir.Dir, l *logdir.Log, cause error) {
	d.log.WithField("partition", l.ID.String()).WithError(cause).
		Error("The log cannot be read, so this replica is offline. Repair or remove its folder, and restart the broker")
	skipped := skippedLog{err: batch.Errorf(kerr.KafkaStorageError, "The log of %s cannot be read: %v", l.ID, cause)}
	if _, listed := dir.Checkpoints[logdir.RecoveryPoints][l.ID]; listed {
		skipped.offsets = new(dir.Offsets(l.ID))
	}
	skipped.unrecovered = !dir.Clean && (skipped.offsets != nil || len(l.Files) > 0)
	d.store.mu.Lock()
	defer d.store.mu.Unlock()
	d.skipped[l.ID] = skipped
}

// adopt makes a move's copy the log. Its source was retired, or has been lost; then
// the copy may be short, so it is torn before it takes the name that would hide that.
func (d *logDir) adopt(future *logdir.Log) error {
	fsys, from, h := d.store.fs, future.Path, future.Health.Value()
	h.Torn = true
	future.Path, future.Health = filepath.Join(d.path, future.ID.String()), &h
	if err := disk.Replace(fsys, filepath.Join(from, logdir.HealthFile), h.Encode()); err != nil && !disk.IsFull(err) {
		return err
	}
	return errors.Join(fsys.Rename(from, future.Path), fsys.SyncDir(d.path))
}
