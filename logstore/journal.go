package logstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/logstore/disk"
	"github.com/zurau-mq/zurau/logstore/journal"
	"github.com/zurau-mq/zurau/logstore/logdir"
)

// This file has the life of a directory's journal.

// replayJournal comes before anything else looks at the directory's logs.
func (d *logDir) replayJournal(survey *logdir.Dir) error {
	r, err := journal.Recover(d.store.fs, survey, false)
	if err != nil {
		return err
	}
	for _, warning := range r.Warnings {
		d.log.Warn(warning)
	}
	if n := r.Restored(); n > 0 {
		d.log.WithField("bytes", n).Info("The journal has restored records that a power cut took from the segments")
	}
	for _, l := range survey.Logs {
		l.Journaled, l.Replayed = r.Logs[l.ID].End, r.Logs[l.ID].Segments
	}
	return nil
}

// openJournal records that Zurau runs on the directory, with a new journal if acknowledgements wait
// for the disk. A disk that is too full for that does without until the next start.
func (d *logDir) openJournal() error {
	s := d.store
	running := logdir.Running{FlushBeforeAck: s.opts.FlushBeforeAck}
	if running.FlushBeforeAck {
		j, err := journal.Create(journal.Options{
			FS: s.fs, Dir: d.path, SyncLog: d.syncForCheckpoint,
			ChunkBytes: s.opts.journalChunkBytes, MaxBytes: s.opts.journalMaxBytes,
		})
		if err == nil {
			if err = running.WithJournal().Write(s.fs, d.path); err == nil {
				d.commits.journal = j
				return nil
			}
			_ = j.Close() // it is empty
		}
		if !disk.IsFull(err) {
			return err
		}
		if err := journal.Remove(s.fs, d.path); err != nil {
			return err
		}
	}
	if err := running.Write(s.fs, d.path); !disk.IsFull(err) {
		return err
	}
	return nil
}

// keepJournal starts the work that grows the journal and frees it again.
func (d *logDir) keepJournal() {
	s, j := d.store, d.commits.journal
	if j == nil {
		return
	}
	for _, keep := range []func(context.Context) error{j.KeepRoom, j.KeepCheckpointing} {
		s.workers.Go(func() {
			for d.fault(keep(s.ctx)) != nil && d.offline() == nil && s.sleep(time.Second, nil) {
			}
		})
	}
}

func (d *logDir) syncForCheckpoint(id common.TopicPartition) error {
	// A log that has left the directory has been moved whole, or is being deleted.
	if l := d.store.Log(id.Topic, id.Partition); l != nil && l.home() == d {
		if err := l.syncSegments(); !errors.Is(err, errDeleted) {
			return err
		}
	}
	return d.offline()
}

// voidJournal durably cancels the logs' entries. It needs no lock of a log but journaling.
func (d *logDir) voidJournal(ids ...common.TopicPartition) error {
	if d.commits.journal == nil {
		return nil
	}
	return d.fault(d.commits.journal.Void(ids...))
}

// leaveJournal syncs what the journal holds of a log, and voids it there. It comes before anything
// but an append changes the log's segments, since a replay would undo that. It needs journaling.
func leaveJournal(l *Log) error {
	if j := l.dir.commits.journal; j == nil || !j.Has(l.id) {
		return nil
	}
	if err := l.syncSegments(); err != nil {
		return err
	}
	return l.dir.voidJournal(l.id)
}

// dropJournal removes a journal whose entries are all in synced segments. The mark that keeps older
// releases away goes first, so that no start misses a journal that was not needed.
func dropJournal(fsys disk.FS, dir string, flushBeforeAck bool) error {
	err := logdir.Running{FlushBeforeAck: flushBeforeAck}.Write(fsys, dir)
	if disk.IsFull(err) {
		err = cmp.Or(disk.IgnoreMissing(fsys.Remove(filepath.Join(dir, logdir.RunningFile))), fsys.SyncDir(dir))
	}
	if err != nil {
		return err
	}
	return journal.Remove(fsys, dir)
}

// ReplayJournal puts what the journal of a crashed broker's directory holds into its segments, and
// removes it. Kafka and older releases can then start there. It returns how many bytes they lacked.
func ReplayJournal(fsys disk.FS, dir string) (restored int64, warnings []string, err error) {
	if err := requireLogDir(fsys, dir); err != nil {
		return 0, nil, err
	}
	lock, err := fsys.Lock(filepath.Join(dir, logdir.LockFile))
	if err != nil {
		return 0, nil, fmt.Errorf("log directory %s is in use, or cannot be written: %w", dir, err)
	}
	defer lock.Close()
	survey, err := logdir.Read(fsys, dir, &logdir.Identity{BrokerID: -1})
	if err != nil || !survey.HasJournal {
		return 0, nil, err
	}
	found, err := journal.Recover(fsys, survey, false)
	if err == nil && !survey.Clean {
		err = disk.IgnoreMissing(fsys.Remove(filepath.Join(dir, logdir.CleanStopFile)))
	}
	if err == nil {
		err = fsys.SyncDir(dir)
	}
	if err != nil {
		return 0, nil, err
	}
	return found.Restored(), found.Warnings, dropJournal(fsys, dir, true)
}
