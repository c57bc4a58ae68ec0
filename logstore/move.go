package logstore

import (
	"cmp"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/logstore/logdir"
	"github.com/zurau-mq/zurau/logstore/segment"
)

// mover moves logs between the store's directories, one at a time.
type mover struct {
	store     *Store
	requested wait.Signal
	// saved is the time that moves had not used of their rate at lastSpent. Only round uses them.
	saved     time.Duration
	lastSpent time.Time

	mu    sync.Mutex
	moves map[common.TopicPartition]*move
}

// find returns a partition's move, or nil.
func (mv *mover) find(id common.TopicPartition) *move {
	mv.mu.Lock()
	defer mv.mu.Unlock()
	return mv.moves[id]
}

// take is find, and forgets the move.
func (mv *mover) take(id common.TopicPartition) *move {
	mv.mu.Lock()
	defer mv.mu.Unlock()
	m := mv.moves[id]
	delete(mv.moves, id)
	return m
}

// move copies a log's segments to a -future directory while the log is in use.
// Once little is left it stops the log, copies the rest, and switches over.
type move struct {
	log  *Log
	to   *logDir
	path string

	size, offset atomic.Int64 // how far the copy has come
	switching    atomic.Bool  // the log is stopped, and so depends on both disks

	// Only the mover uses these.
	copied     map[*segment.Segment]int64
	generation int64
	buf        []byte
}

// Move begins to move a log to another of the store's directories, or cancels
// its move if it is in that one. For a log that does not exist it fails with
// REPLICA_NOT_AVAILABLE, and remembers the directory for its creation.
func (s *Store) Move(id common.TopicPartition, dir string) error {
	to := s.dirAt(filepath.Clean(dir))
	if to == nil {
		return batch.Errorf(kerr.LogDirNotFound, "%s is not one of this broker's log directories.", dir)
	}
	if err := to.offline(); err != nil {
		return err
	}
	name := logdir.TaggedName(id, logdir.FutureTag)
	if parsed, _, _ := logdir.ParseName(name); parsed != id {
		return batch.Errorf(kerr.InvalidTopicException, "The name of %q is invalid, or too long to be moved.", id)
	}
	s.mu.Lock()
	l := s.logs[id.Topic][id.Partition]
	if l == nil {
		s.preferred[id] = to
	}
	s.mu.Unlock()
	if l == nil {
		return batch.Errorf(kerr.ReplicaNotAvailable, "This broker has no replica of %s.", id)
	}
	if to.stalled() {
		return ErrStalled
	}
	return s.mover.begin(l, to, name)
}

// begin replaces the log's move by one to a folder with the given name.
func (mv *mover) begin(l *Log, to *logDir, name string) error {
	l.moving.Lock()
	defer l.moving.Unlock()
	if running := mv.find(l.id); running != nil && running.log == l && running.to == to {
		return nil
	}
	mv.cancel(l.id)
	if l.home() == to {
		return nil
	}
	m := &move{log: l, to: to, path: filepath.Join(to.path, name)}
	m.offset.Store(l.Start())
	// The directory is what resumes the move after a restart.
	if err := errors.Join(mv.store.fs.MkdirAll(m.path), mv.store.fs.SyncDir(to.path)); err != nil {
		return to.fault(err)
	}
	mv.mu.Lock()
	mv.moves[l.id] = m
	mv.mu.Unlock()
	mv.requested.Raise()
	return nil
}

// cancel needs the log's moving lock.
func (mv *mover) cancel(id common.TopicPartition) {
	if m := mv.take(id); m != nil && m.to.offline() == nil {
		_ = m.to.fault(m.to.trash.retire(id, m.path)) // the next start deals with what is left
	}
}

func (mv *mover) pending() []*move {
	mv.mu.Lock()
	defer mv.mu.Unlock()
	return slices.SortedFunc(maps.Values(mv.moves), func(a, b *move) int { return a.log.id.Compare(b.log.id) })
}

func (m *move) wanted() bool {
	s := m.log.store
	return s.mover.find(m.log.id) == m && !s.stopping()
}

// spend waits for the time that n bytes are worth, beyond what has been saved up.
func (mv *mover) spend(n int) error {
	rate := func() int64 { return mv.store.tuning.Load().MoveBytesPerSecond }
	if perSecond := float64(rate()); perSecond > 0 {
		mv.saved += min(time.Since(mv.lastSpent), mv.store.tuning.Load().MoveBurst-mv.saved)
		free := min(float64(n), mv.saved.Seconds()*perSecond)
		mv.saved -= time.Duration(free / perSecond * float64(time.Second))
		n -= int(free)
	}
	defer func() { mv.lastSpent = time.Now() }()
	return throttle{mv.store, rate}.spend(n)
}

func (mv *mover) round() {
	for _, m := range mv.pending() {
		err := m.run()
		for errors.Is(err, errInterrupted) && m.wanted() {
			err = m.run()
		}
		m.log.moving.Lock()
		if err != nil && m.wanted() {
			m.log.logger().WithError(err).WithField("to", m.to.path).Error("The move has failed; the log stays where it is")
			mv.cancel(m.log.id)
		}
		m.log.moving.Unlock()
	}
}

func (m *move) run() error {
	l := m.log
	l.rewriting.Lock()
	defer l.rewriting.Unlock()
	m.copied, m.generation, m.buf = map[*segment.Segment]int64{}, l.generation.Load(), make([]byte, segment.ChunkBytes)
	defer func() { m.copied, m.buf = nil, nil }()
	m.size.Store(0)
	// The target's journal may still have entries of a deleted log with this name.
	if err := m.to.voidJournal(l.id); err != nil {
		return err
	}
	if err := m.onTarget(m.prune(nil)); err != nil {
		return err
	}
	for synced := false; ; synced = true {
		n, err := m.catchUp()
		if err != nil {
			return err
		}
		if synced && n <= 4*segment.ChunkBytes {
			return m.switchOver()
		}
		if err := l.dir.flusher.flush([]*Log{l}, false); err != nil && l.dir.offline() != nil {
			return err
		}
		if err := m.onTarget(m.syncTarget()); err != nil {
			return err
		}
	}
}

// switchOver makes the copy the log. The old directory is retired before the
// new one takes its name, so a -future directory that stands alone is complete.
func (m *move) switchOver() error {
	l, s := m.log, m.log.store
	l.moving.Lock()
	defer l.moving.Unlock()
	m.switching.Store(true)
	defer m.switching.Store(false)
	unlock, err := l.lockForRewrite()
	defer unlock()
	if l.generation.Load() != m.generation || !m.wanted() {
		return errInterrupted
	}
	if err := cmp.Or(err, l.writable()); err != nil {
		return err
	}
	if err := m.copyRest(); err != nil {
		return err
	}
	from := l.dir
	if err := m.retireSource(); err != nil {
		return err
	}
	l.relocate(m.to, filepath.Join(m.to.path, l.id.String()))
	if err := errors.Join(s.fs.Rename(m.path, l.path), s.fs.SyncDir(m.to.path)); err != nil {
		return m.to.fail(err)
	}
	if s.opts.OnMove != nil {
		go s.opts.OnMove(l)
	}
	return from.checkpoints.save()
}

// retireSource lists the log in the target directory instead of its own. Both
// checkpoints name it while either directory may turn out to hold it.
func (m *move) retireSource() error {
	l, s, from := m.log, m.log.store, m.log.dir
	from.checkpoints.saving.Lock()
	defer from.checkpoints.saving.Unlock()
	s.mu.Lock()
	m.to.logs[l.id] = l
	s.noteListing(m.to, l)
	s.mu.Unlock()
	err := m.to.checkpoints.save()
	if err == nil {
		err = from.fault(from.trash.retire(l.id, l.path))
	}
	leaves := from
	if err != nil {
		leaves = m.to
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(leaves.logs, l.id)
	s.noteListing(leaves, l)
	if err == nil || from.offline() != nil {
		s.mover.take(l.id) // the copy may be all there is
	}
	return err
}

// futuresIn describes the copies that are being made in a directory.
func (mv *mover) futuresIn(d *logDir) (infos []LogInfo) {
	for _, m := range mv.pending() {
		if m.to == d {
			infos = append(infos, LogInfo{TopicPartition: m.log.id, Size: m.size.Load(), Future: true, Lag: max(0, m.log.End()-m.offset.Load())})
		}
	}
	return infos
}
