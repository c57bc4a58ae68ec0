package logstore

import (
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/logstore/disk"
	"github.com/zurau-mq/zurau/logstore/epochs"
	"github.com/zurau-mq/zurau/logstore/logdir"
	"github.com/zurau-mq/zurau/logstore/producers"
	"github.com/zurau-mq/zurau/logstore/segment"
)

// Log is one partition's records on this broker. docs/architecture.md has the
// order of its locks, and what each guards.
type Log struct {
	store *Store
	id    common.TopicPartition
	// dir, path and closed change under all locks, so any one is enough to read them.
	dir    *logDir
	path   string
	closed error

	segments *segment.Set
	offsets
	syncer syncer

	config          atomic.Pointer[Config]
	health          atomic.Pointer[logdir.Health] // nil if all is well
	fullyReplicated atomic.Bool
	// generation rises with each truncation and at the close. That voids the work
	// that was begun without locks.
	generation atomic.Int64

	rewriting, moving, maintenance sync.Mutex

	writing   sync.Mutex
	snapshots producers.Snapshots
	unflushed atomic.Int64 // bytes appended since the last flush
	stopping  atomic.Bool  // the last flush has begun, and nothing more may be written

	mu        sync.Mutex
	topicID   string
	epochs    epochs.Cache
	producers producers.State
}

// offsets is the places in a log. They are read without a lock.
type offsets struct {
	// These change under Log.mu.
	start, end, highWatermark, lastStable atomic.Int64
	// recoveryPoint is the offset below which every file is complete and synced.
	recoveryPoint atomic.Int64
	// firstDirty is the offset below which the log has been compacted.
	firstDirty atomic.Int64
	// savedStart is the start that the directory's checkpoint holds.
	savedStart atomic.Int64
	// saved is the highest offset that any checkpoint file may hold for the log.
	// checkpointer.saving guards it.
	saved int64
}

func (d *logDir) newLog(id common.TopicPartition, topicID string) *Log {
	l := &Log{store: d.store, id: id, dir: d, path: filepath.Join(d.path, id.String()), topicID: topicID}
	l.segments = segment.NewSet(d.store.files, l.path)
	l.producers = d.store.producers.NewState()
	l.config.Store(d.store.configOf(id.Topic))
	return l
}

// ID names the log's partition.
func (l *Log) ID() common.TopicPartition { return l.id }

// TopicID is the id in partition.metadata, or "".
func (l *Log) TopicID() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.topicID
}

// Dir is the log directory that holds the log.
func (l *Log) Dir() string { return l.home().path }

// DirID is the id of that directory.
func (l *Log) DirID() string { return l.home().id }

func (l *Log) home() *logDir {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.dir
}

// Size is the sum of the segments' bytes.
func (l *Log) Size() int64 { return l.segments.List().Size() }

// Segments is how many segments it has.
func (l *Log) Segments() int64 { return int64(len(l.segments.List())) }

// Start is the first offset that can be read.
func (l *Log) Start() int64 { return l.start.Load() }

// End is the offset after the last record written.
func (l *Log) End() int64 { return l.end.Load() }

// Durable is the offset below which records outlive a power cut.
func (l *Log) Durable() int64 { return l.syncer.durable.Load() }

// HighWatermark is the last that was set, or restored from the checkpoint.
func (l *Log) HighWatermark() int64 { return l.highWatermark.Load() }

// LastStable is the offset below which every transaction's outcome is committed.
func (l *Log) LastStable() int64 { return l.lastStable.Load() }

// SetHighWatermark moves the high watermark, up or down, within the log.
func (l *Log) SetHighWatermark(offset int64) {
	if offset == l.HighWatermark() {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.setHighWatermark(offset)
}

func (l *Log) setHighWatermark(offset int64) {
	offset = min(max(offset, l.Start()), l.End())
	l.highWatermark.Store(offset)
	l.lastStable.Store(max(l.producers.LastStable(offset), l.Start()))
	l.dir.checkpoints.touch()
}

// SetFullyReplicated says whether all of the partition's replicas are in sync.
// Only then does compaction drop tombstones and markers.
func (l *Log) SetFullyReplicated(all bool) { l.fullyReplicated.Store(all) }

// usable returns why the log's files may not be touched. It needs any of the log's locks.
func (l *Log) usable() error {
	if l.closed != nil {
		return l.closed
	}
	return l.dir.offline()
}

func (l *Log) logger() *logrus.Entry { return l.store.opts.Log.WithField("partition", l.id.String()) }

// lockAll stops everything that touches the log's files, but for a compaction or move.
// The getters go on. It returns the function that undoes this.
func (l *Log) lockAll() (unlock func()) {
	l.syncer.journaling.Lock()
	return l.lockRest()
}

// lockForRewrite is lockAll for a change that a replay of the journal must not undo.
func (l *Log) lockForRewrite() (unlock func(), _ error) {
	l.syncer.journaling.Lock()
	err := leaveJournal(l)
	return l.lockRest(), err
}

func (l *Log) lockRest() (unlock func()) {
	l.maintenance.Lock()
	l.syncer.Lock()
	l.writing.Lock()
	release := l.segments.Exclusive()
	return func() {
		release()
		l.writing.Unlock()
		l.syncer.Unlock()
		l.maintenance.Unlock()
		l.syncer.journaling.Unlock()
	}
}

// relocate says where the log's files now are. It needs all locks.
func (l *Log) relocate(d *logDir, path string) {
	l.segments.Moved(path)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dir, l.path = d, path
}

// close makes every later operation fail with cause, and waits for running ones.
func (l *Log) close(cause error) {
	defer l.lockAll()()
	l.mu.Lock()
	if l.closed == nil {
		l.closed = cause
	}
	l.producers.Clear()
	l.mu.Unlock()
	l.generation.Add(1)
	l.segments.Close()
}

// adoptTopicID gives an id to a log that has none.
func (l *Log) adoptTopicID(id string) error {
	if id == "" || l.TopicID() != "" {
		return nil
	}
	l.maintenance.Lock()
	defer l.maintenance.Unlock()
	if err := disk.Replace(l.store.fs, filepath.Join(l.path, logdir.TopicIDFile), logdir.EncodeTopicID(id)); err != nil {
		return l.dir.fault(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.topicID = id
	return nil
}

// closeForDeletion waits for a compaction or move of the log to give up.
func (l *Log) closeForDeletion() {
	l.close(errDeleted)
	l.rewriting.Lock()
	defer l.rewriting.Unlock()
	l.moving.Lock()
	defer l.moving.Unlock()
	l.store.mover.cancel(l.id)
}

// toCheckpoint is what the checkpoints should say of the log. It takes no lock.
func (l *Log) toCheckpoint() logdir.Offsets {
	c := logdir.Offsets{l.recoveryPoint.Load(), l.Start(), l.HighWatermark(), l.firstDirty.Load()}
	if l.store.opts.FlushBeforeAck {
		c[logdir.HighWatermarks] = min(c[logdir.HighWatermarks], l.Durable())
	}
	return c
}
