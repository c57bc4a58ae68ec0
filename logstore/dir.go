package logstore

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/logstore/cleaner"
	"github.com/zurau-mq/zurau/logstore/disk"
	"github.com/zurau-mq/zurau/logstore/logdir"
)

// logDir is one of the store's directories. Each has its own background
// goroutines, so that a disk that hangs holds up no other.
type logDir struct {
	store       *Store
	path, id    string
	log         *logrus.Entry
	lock        io.Closer
	fullWarning *rate.Limiter
	failure     atomic.Pointer[error]
	watchdog    watchdog
	// skipped does not change once the directory is loaded.
	skipped skippedLogs

	// Store.mu guards these.
	logs   map[common.TopicPartition]*Log
	sorted []*Log // nil after a change

	cleaner     *cleaner.Cleaner
	commits     *groupCommit
	checkpoints checkpointer
	flusher     flusher
	trash       trash
	agesChanged wait.Signal
}

func newLogDir(s *Store, path string) *logDir {
	d := &logDir{
		store: s, path: path, log: s.opts.Log.WithField("dir", path),
		cleaner:     s.newCleaner(),
		fullWarning: rate.NewLimiter(rate.Every(time.Minute), 1),
		logs:        map[common.TopicPartition]*Log{}, skipped: skippedLogs{}, agesChanged: wait.NewSignal(),
	}
	d.checkpoints = checkpointer{dir: d, due: wait.NewSignal()}
	d.flusher = flusher{dir: d, anyRolled: wait.NewSignal(), reviewDue: wait.NewSignal(), rolled: map[*Log]struct{}{}}
	d.trash = trash{dir: d, filled: wait.NewSignal()}
	d.commits = newGroupCommit(d)
	return d
}

// offline returns why the directory is offline, or nil.
func (d *logDir) offline() error {
	if err := d.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// fault judges the error of a disk call, and returns what a client should see. Anything
// but a lack of space, memory or descriptors takes the directory offline. So does every
// failed sync: the kernel has dropped the writes, and a retry would hide that.
func (d *logDir) fault(err error) error {
	var code *kerr.Error
	switch {
	case err == nil || errors.As(err, &code):
		return err
	case disk.IsFull(err):
		d.store.metrics.diskFull.Inc()
		if d.fullWarning.Allow() {
			d.log.WithError(err).Error("The disk is full; writes are refused until there is space")
		}
		return fmt.Errorf("%w: %v", ErrDiskFull, err)
	case isShortage(err):
		return batch.Errorf(kerr.KafkaStorageError, "%v", err)
	}
	return d.fail(err)
}

// fail takes the directory offline until the next start. It may be called
// under any lock but Store.mu.
func (d *logDir) fail(cause error) error {
	err := batch.Errorf(kerr.KafkaStorageError, "Log directory %s is offline: %v", d.path, cause)
	if !d.failure.CompareAndSwap(nil, &err) {
		return d.offline()
	}
	d.log.WithError(cause).Error("The log directory has failed; its partitions are offline until the broker restarts")
	s := d.store
	s.metrics.offlineDirs.Inc()
	s.mu.Lock()
	logs := slices.Collect(maps.Values(d.logs))
	for _, l := range logs {
		s.unlist(d, l)
	}
	started := s.started
	s.mu.Unlock()
	if started && s.opts.OnDirFailure != nil {
		go s.opts.OnDirFailure(d.path, logs)
	}
	go func() { // on a disk that hangs, this never ends
		for _, l := range logs {
			l.close(err)
		}
	}()
	return err
}

// sortedLogs returns a copy of the list of the directory's logs.
func (d *logDir) sortedLogs() []*Log {
	d.store.mu.Lock()
	defer d.store.mu.Unlock()
	if d.sorted == nil {
		d.sorted = slices.SortedFunc(maps.Values(d.logs), func(a, b *Log) int { return a.id.Compare(b.id) })
	}
	return slices.Clone(d.sorted)
}

// create makes and locks a directory that is new. An earlier attempt may have
// made it, so all names on the way to it are synced.
func (d *logDir) create() (err error) {
	fsys := d.store.fs
	if err := fsys.MkdirAll(d.path); err != nil {
		return err
	}
	for path := d.path; path != filepath.Dir(path); path = filepath.Dir(path) {
		// Those that we may not read, or that are on a read-only volume, are not ours.
		if err := fsys.SyncDir(filepath.Dir(path)); errors.Is(err, syscall.EIO) {
			return err
		}
	}
	if d.lock == nil {
		d.lock, err = fsys.Lock(filepath.Join(d.path, logdir.LockFile))
	}
	return err
}

// claim makes the directory this broker's, and ends its clean state.
func (d *logDir) claim(s *logdir.Dir, owner logdir.Identity) error {
	fsys := d.store.fs
	m := logdir.Meta{Identity: owner, DirectoryID: s.Meta.DirectoryID}
	for m.DirectoryID == "" || m.DirectoryID[0] == '-' {
		var id [16]byte
		_, _ = rand.Read(id[:]) // it never fails
		m.DirectoryID = base64.RawURLEncoding.EncodeToString(id[:])
	}
	if m != s.Meta {
		if err := disk.Replace(fsys, filepath.Join(d.path, logdir.MetaFile), m.Encode()); err != nil {
			return err
		}
	}
	d.id, d.trash.paths = m.DirectoryID, s.Trash
	for _, warning := range s.Warnings {
		d.log.Warn(warning)
	}
	if err := disk.IgnoreMissing(fsys.Remove(filepath.Join(d.path, logdir.CleanStopFile))); err != nil {
		return err
	}
	return fsys.SyncDir(d.path)
}

// load opens the directory's logs.
func (d *logDir) load(s *logdir.Dir) error {
	synced := s.Clean
	if !synced && 3*len(s.Logs) >= manySyncs {
		err := d.store.fs.SyncAll(d.path)
		if err != nil && !errors.Is(err, disk.ErrUnconfirmed) {
			return err
		}
		synced = err == nil
	}
	d.checkpoints.loading.Store(true)
	for _, survey := range s.Unreadable {
		d.skip(s, survey, survey.Err)
	}
	var g errgroup.Group
	g.SetLimit(ioWorkers)
	for _, survey := range s.Logs {
		g.Go(func() error {
			l, err := d.loadLog(s, survey, synced)
			if err == nil {
				err = d.store.list(d, l)
			}
			if err == nil {
				return nil
			}
			l.close(errClosed)
			if logdir.ConcernsOneLog(err) {
				d.skip(s, survey, err)
				return nil
			}
			return fmt.Errorf("load %s: %w", survey.Path, err)
		})
	}
	err := g.Wait()
	d.checkpoints.loading.Store(false)
	return err
}

// begin records the recovered state, and that Zurau runs on the directory.
func (d *logDir) begin(s *logdir.Dir) error {
	if s.HasJournal {
		if err := dropJournal(d.store.fs, d.path, s.Running != nil && s.Running.FlushBeforeAck); err != nil {
			return err
		}
	}
	d.checkpoints.touch()
	d.checkpoints.savedSums = s.Sums
	err := d.flusher.flushAll()
	// A full disk still serves reads. But no append may pass a checkpoint that is too high.
	tooHigh := func(l *Log) bool { return l.saved > l.End() && !l.health.Load().IsUncut() }
	// Nor may a new directory go without one, or its recovery would take a lost tail for compaction's work.
	isNew := len(s.Logs) == 0 && s.Checkpoints[logdir.RecoveryPoints] == nil
	if errors.Is(err, ErrDiskFull) && !isNew && !slices.ContainsFunc(d.sortedLogs(), tooHigh) {
		return nil
	}
	if err != nil {
		return err
	}
	return d.openJournal()
}

// close shuts the directory if it is online, and unlocks it. It gives up waiting for a stalled disk.
func (d *logDir) close(clean bool) error {
	var err error
	ended := wait.Unless(d.stalled, time.Second, func() {
		if d.offline() == nil {
			err = d.shut(clean && !d.skipped.anyUnrecovered())
		}
		d.unlock()
	})
	if !ended {
		return fmt.Errorf("log directory %s was not shut down cleanly: %w", d.path, ErrStalled)
	}
	return err
}

func (d *logDir) unlock() {
	if j := d.commits.journal; j != nil {
		_ = j.Close() // all that it has confirmed is synced
	}
	if d.lock != nil {
		_ = d.lock.Close() // the lock ends either way
	}
}

// shut flushes and closes the directory's logs. With clean set, it then marks
// the directory as needing no recovery.
func (d *logDir) shut(clean bool) error {
	logs := d.sortedLogs()
	for _, l := range logs {
		l.stopping.Store(true)
	}
	err := d.flusher.flushAll()
	// A flush leaves out damaged logs, and a full disk ends it early.
	syncErr := d.sync(barrier{logs: slices.DeleteFunc(slices.Clone(logs), func(l *Log) bool { return err == nil && !l.health.Load().IsUncut() })})
	for _, l := range logs {
		clean = clean && !l.health.Load().IsUncut()
		l.close(errClosed)
	}
	if syncErr == nil && d.commits.journal != nil {
		syncErr = dropJournal(d.store.fs, d.path, true)
	}
	err = cmp.Or(err, syncErr)
	if err != nil || !clean {
		return err
	}
	fsys := d.store.fs
	if err := disk.IgnoreMissing(fsys.Remove(filepath.Join(d.path, logdir.RunningFile))); err != nil {
		return err
	}
	return disk.Replace(fsys, filepath.Join(d.path, logdir.CleanStopFile), []byte(`{"version":0,"brokerEpoch":-1}`))
}
