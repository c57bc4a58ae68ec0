package logstore

import (
	"errors"
	"time"

	"github.com/zurau-mq/zurau/logstore/journal"
	"github.com/zurau-mq/zurau/logstore/segment"
)

const (
	// A log's waiting appends are synced in its own file if the disk would need secondCopyTime to write
	// them a second time, to the journal, within these bounds. That fsync costs three operations: the
	// block that the last one ended in, the new blocks, and the file system's commit.
	secondCopyTime                    = 250 * time.Microsecond
	leastDirectBytes, mostDirectBytes = 32 << 10, 128 << 10
	// journalWriters is how many journal writes of a directory may be in flight in a hurry. Otherwise
	// it is one: a leader's appends can wait, since their followers take longer.
	journalWriters = 3
	// hurryBytes is the size from which waiting appends are worth a journal write beside the running one.
	hurryBytes = 128 << 10
	// directWorkers bounds a directory's fsyncs of single logs. Each holds a thread. A file system
	// commits many files together, so more at once are cheaper each.
	directWorkers = 32
)

// SyncWaiter learns the outcome of a SyncThen.
type SyncWaiter interface {
	// Synced is called once, under no lock of the store. It should not block, since other logs wait behind it.
	Synced(err error)
}

// SyncThen makes all that was appended before the call durable in the background, and then tells w.
// The logs of a directory that wait together share one write to its journal. A log should have
// one such call under way at a time.
func (l *Log) SyncThen(w SyncWaiter) {
	c, r := l.home().commits, syncRequest{l, w}
	if p := l.segments.Pending(l.Durable()); c.isForJournal(p) {
		c.journaled.add(r, p.Size)
	} else {
		c.syncDirectly(r)
	}
}

// HurrySyncs says that the caller has made its last SyncThen in a directory, and now waits for them.
// They then get a journal write at once, and not after the running one.
func (s *Store) HurrySyncs(dir string) {
	if d := s.dirAt(dir); d != nil {
		d.commits.journaled.hurry()
	}
}

// groupCommit makes the appends of one directory durable. It has goroutines only while there is
// work, and no timer: what arrives during one write forms the next.
type groupCommit struct {
	dir *logDir
	// journal is nil if the directory has none. It is set before the store is shared.
	journal           *journal.Journal
	journaled, direct syncQueue
}

func newGroupCommit(d *logDir) *groupCommit {
	c := &groupCommit{dir: d}
	c.journaled = syncQueue{work: c.writeJournal, usualWorkers: 1, hurriedWorkers: journalWriters}
	c.direct = syncQueue{work: c.syncLogs, usualWorkers: directWorkers, hurriedWorkers: directWorkers}
	return c
}

// bytesPerSecond is how fast the disk has been seen to write, or 0.
func (c *groupCommit) bytesPerSecond() int64 {
	if c.journal == nil {
		return 0
	}
	return c.journal.BytesPerSecond()
}

// directBytes is the size from which a log's waiting appends are synced in its own file.
func (c *groupCommit) directBytes() int {
	return min(max(int(float64(c.bytesPerSecond())*secondCopyTime.Seconds()), leastDirectBytes), mostDirectBytes)
}

func (c *groupCommit) isForJournal(p segment.Pending) bool {
	return c.journal != nil && 0 < p.Size && p.Size < c.directBytes()
}

func (c *groupCommit) syncDirectly(r syncRequest) { c.direct.add(r, 0) }

// syncLogs syncs one log's own files after another, until nothing waits.
func (c *groupCommit) syncLogs() {
	for r, ok := c.direct.next(); ok; r, ok = c.direct.next() {
		r.waiter.Synced(r.log.Sync())
	}
}

// journaling is a log whose appends up to an offset are in a journal write. Its journal lock is held.
type journaling struct {
	syncRequest
	pending segment.Pending
}

// writeJournal writes all that waits in one operation, until nothing waits.
func (c *groupCommit) writeJournal() {
	var taken []journaling
	for r, ok := c.journaled.next(); ok; r, ok = c.journaled.next() {
		w := c.journal.NewWrite()
		for taken = taken[:0]; ok; {
			if pending, added := c.add(w, r.log); added {
				taken = append(taken, journaling{r, pending})
			} else {
				c.syncDirectly(r)
			}
			if ok = w.Fits(c.directBytes()); ok {
				r, ok = c.journaled.take()
			}
		}
		c.commit(w, taken)
	}
}

// add copies a log's waiting appends into w, and keeps its journal lock. It reports false if they
// must be synced directly, which also finds and reports whatever is wrong with the log.
func (c *groupCommit) add(w *journal.Write, l *Log) (p segment.Pending, added bool) {
	// The holder is about to cut, move or close the log, and the other logs should not wait for that.
	if !l.syncer.journaling.TryLock() {
		return p, false
	}
	p = l.segments.Pending(l.Durable())
	if l.dir == c.dir && l.usable() == nil && c.isForJournal(p) && w.Fits(p.Size) {
		at := journal.Place{Log: l.id, TopicID: l.TopicID(), Segment: p.Segment.Base(), Position: p.Position}
		if w.Add(at, p.Size, p.Read) == nil {
			return p, true
		}
	}
	l.syncer.journaling.Unlock()
	return p, false
}

func (c *groupCommit) commit(w *journal.Write, taken []journaling) {
	began := time.Now()
	err := c.journal.Commit(w)
	noRoom := errors.Is(err, journal.ErrNoRoom)
	switch metrics := &c.dir.store.metrics; {
	case noRoom:
		metrics.journalFull.Inc()
	case err != nil:
		err = c.dir.fail(err)
	case len(taken) > 0:
		metrics.fsync.Observe(time.Since(began).Seconds())
		metrics.countJournalWrite(taken)
		err = c.dir.offline()
	}
	for _, t := range taken {
		if err == nil {
			t.pending.Journaled()
			// The last append may have reached its segment and not yet the log.
			t.log.syncer.raise(min(t.pending.End, t.log.End()))
		}
		t.log.syncer.journaling.Unlock()
	}
	for _, t := range taken {
		if noRoom {
			c.syncDirectly(t.syncRequest)
		} else {
			t.waiter.Synced(err)
		}
	}
	clear(taken)
}
