package logstore

import (
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/logstore/disk"
	"github.com/zurau-mq/zurau/logstore/epochs"
	"github.com/zurau-mq/zurau/logstore/logfile"
	"github.com/zurau-mq/zurau/logstore/producers"
)

// flushBytes is the unflushed tail that a busy log is flushed at. An idle
// one is flushed whatever it has.
const flushBytes = 1 << 20

// flusher flushes a directory's logs.
type flusher struct {
	dir       *logDir
	anyRolled wait.Signal
	// appended counts the bytes of all logs, and raises reviewDue every reviewBytes.
	appended  atomic.Int64
	reviewDue wait.Signal

	mu     sync.Mutex
	rolled map[*Log]struct{}
}

// flushing is one log's part in a flush.
type flushing struct {
	log        *Log
	end, bytes int64
	snapshots  map[int64][]byte // nil if the log takes no part after all
	epochs     []byte           // nil if the file is right
}

// flush completes and syncs the files of those logs that are in the directory, and raises
// their recovery points. With idle set, each also gives back its reserved space
// and memory. Only one caller at a time may pass several logs.
func (fl *flusher) flush(logs []*Log, idle bool) (err error) {
	d := fl.dir
	var work []*flushing
	var written, renamed barrier
	defer func() {
		for _, f := range work {
			f.finish(err)
			f.log.maintenance.Unlock()
		}
	}()
	for _, l := range logs {
		l.maintenance.Lock()
		f := &flushing{log: l}
		work = append(work, f)
		if err := f.begin(d, idle, &written); err != nil {
			return d.fault(err)
		}
		if err := f.writeState(&written); err != nil {
			return d.fault(err)
		}
	}
	if err := d.sync(written); err != nil {
		return err
	}
	for _, f := range work {
		if f.epochs != nil {
			path := filepath.Join(f.log.path, epochs.File)
			if err := d.store.fs.Rename(path+logfile.Temp, path); err != nil {
				return d.fault(err)
			}
			renamed.dirs = append(renamed.dirs, f.log.path)
		}
	}
	return d.sync(renamed)
}

// begin writes the indexes, and takes from the log what else must be written.
func (f *flushing) begin(d *logDir, idle bool, written *barrier) error {
	l := f.log
	l.writing.Lock()
	defer l.writing.Unlock()
	if l.dir != d || l.closed != nil || l.health.Load().IsUncut() {
		return nil
	}
	if err := d.offline(); err != nil {
		return err
	}
	indexes, err := l.segments.BeginFlush(idle)
	if err != nil {
		return err
	}
	written.logs, written.files = append(written.logs, l), append(written.files, indexes...)

	l.mu.Lock()
	defer l.mu.Unlock()
	f.end, f.bytes = l.End(), l.unflushed.Load()
	var atEnd *producers.State
	if f.end > l.segments.List()[0].Base() {
		atEnd = &l.producers
	}
	f.snapshots = l.snapshots.Due(f.end, atEnd)
	if l.epochs.NeedsSave() {
		f.epochs = l.epochs.BeginSave(f.end)
	}
	if len(indexes)+len(f.snapshots)+len(f.epochs) > 0 {
		written.dirs = append(written.dirs, l.path)
	}
	return nil
}

// writeState writes the snapshots, and the epochs under a temporary name.
func (f *flushing) writeState(written *barrier) error {
	l := f.log
	files := map[string][]byte{}
	for offset, data := range f.snapshots {
		files[logfile.Path(l.path, offset, logfile.Snapshot)] = data
	}
	if f.epochs != nil {
		files[filepath.Join(l.path, epochs.File+logfile.Temp)] = f.epochs
	}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		if err := disk.WriteFile(l.store.fs, path, files[path]); err != nil {
			return err
		}
		written.files = append(written.files, path)
	}
	return nil
}

// finish raises the log's recovery point, or after a failure leaves the work
// for the next flush. It needs maintenance, so that no truncation has come since begin.
func (f *flushing) finish(err error) {
	l := f.log
	if f.snapshots == nil {
		return
	}
	if err == nil {
		// A sync of the whole volume has not told the log, and may have run beside one of the log's own.
		l.syncer.Lock()
		if err = l.dir.offline(); err == nil {
			l.syncer.raise(f.end)
		}
		l.syncer.Unlock()
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	if err != nil {
		// A truncation would not know to remove these.
		_ = l.dir.fault(producers.RemoveSnapshots(l.store.fs, l.path, slices.Collect(maps.Keys(f.snapshots))))
		return
	}
	l.mu.Lock()
	l.epochs.Saved()
	l.mu.Unlock()
	l.segments.Flushed()
	l.unflushed.Add(-f.bytes)
	l.snapshots.Stored(slices.Collect(maps.Keys(f.snapshots)))
	if l.recoveryPoint.Swap(f.end) != f.end {
		l.dir.checkpoints.touch()
	}
}

// needsFlush reports whether a flush has anything to do, whether the log has had no
// append since the given time, and whether it has gathered flushBytes.
func needsFlush(l *Log, since int64) (needed, idle, large bool) {
	l.writing.Lock()
	defer l.writing.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.segments.NeedsFlush() || l.epochs.NeedsSave(), l.segments.List().Active().Info().Modified < since, l.unflushed.Load() >= flushBytes
}

// checkpointFlushed checkpoints the recovery points of logs that were flushed, after which
// their older snapshots are of no use.
func (fl *flusher) checkpointFlushed(logs []*Log) error {
	err := fl.dir.checkpoints.save()
	for _, l := range logs {
		if err == nil {
			l.maintenance.Lock()
			err = l.dropSnapshots()
			l.maintenance.Unlock()
		}
	}
	return err
}

// flushAll flushes every log of the directory that needs it, with one barrier.
func (fl *flusher) flushAll() error {
	logs := slices.DeleteFunc(fl.dir.sortedLogs(), func(l *Log) bool {
		needed, _, _ := needsFlush(l, 0)
		return !needed
	})
	if err := fl.flush(logs, true); err != nil {
		return err
	}
	return fl.checkpointFlushed(logs)
}

// flushRound flushes the logs that have gathered much, or have gone idle.
func (fl *flusher) flushRound() {
	since := time.Now().Add(-fl.dir.store.opts.FlushInterval).UnixMilli()
	var flushed []*Log
	for _, l := range fl.dir.sortedLogs() {
		if fl.dir.store.stopping() {
			return
		}
		if needed, idle, large := needsFlush(l, since); needed && (idle || large) && fl.flush([]*Log{l}, idle) == nil {
			flushed = append(flushed, l)
		}
	}
	_ = fl.checkpointFlushed(flushed) // the directory has taken note
}

// flushSoon asks for a flush of a log that has rolled, or grown much.
func (fl *flusher) flushSoon(l *Log) {
	fl.mu.Lock()
	fl.rolled[l] = struct{}{}
	fl.mu.Unlock()
	fl.anyRolled.Raise()
}

func (fl *flusher) flushRolled() {
	fl.mu.Lock()
	logs := slices.Collect(maps.Keys(fl.rolled))
	clear(fl.rolled)
	fl.mu.Unlock()
	for _, l := range logs {
		if !fl.dir.store.stopping() {
			_ = fl.flush([]*Log{l}, false) // the directory has taken note
		}
	}
	_ = fl.checkpointFlushed(logs)
}
