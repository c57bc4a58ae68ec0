package logstore

import (
	"errors"
	"sync"
	"time"

	"github.com/zurau-mq/zurau/logstore/journal"
	"github.com/zurau-mq/zurau/logstore/segment"
)

const (
	// directBytes is the size from which a log's waiting appends are synced in its own file. On a
	// cloud volume that costs about as much as writing them a second time, to the journal.
	directBytes = 24 << 10
	// journalWriters is how many journal writes of a directory may be in flight. With one, each append
	// would wait for another's write first. More than two only make the writes smaller.
	journalWriters = 2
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
	c, r := &l.home().commits, syncRequest{l, w}
	if c.journal != nil && isForJournal(l.segments.Pending(l.Durable())) {
		c.journaled.add(r, journalWriters, c.writeJournal)
	} else {
		c.syncDirectly(r)
	}
}

type syncRequest struct {
	log    *Log
	waiter SyncWaiter
}

// groupCommit makes the appends of one directory durable. It has goroutines only while there is
// work, and no timer: what arrives during one write forms the next.
type groupCommit struct {
	dir *logDir
	// journal is nil if the directory has none. It is set before the store is shared.
	journal           *journal.Journal
	journaled, direct syncQueue
}

func (c *groupCommit) syncDirectly(r syncRequest) {
	c.direct.add(r, directWorkers, func() {
		for r, ok := c.direct.next(); ok; r, ok = c.direct.next() {
			r.waiter.Synced(r.log.Sync())
		}
	})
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
			if ok = w.Fits(directBytes); ok {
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
	if l.dir == c.dir && l.usable() == nil && isForJournal(p) && w.Fits(p.Size) {
		at := journal.Place{Log: l.id, TopicID: l.TopicID(), Segment: p.Segment.Base(), Position: p.Position}
		if w.Add(at, p.Size, p.Read) == nil {
			return p, true
		}
	}
	l.syncer.journaling.Unlock()
	return p, false
}

func isForJournal(p segment.Pending) bool { return 0 < p.Size && p.Size < directBytes }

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

// syncQueue holds requests in order, and counts the workers that take them.
type syncQueue struct {
	mu      sync.Mutex
	waiting []syncRequest
	head    int
	workers int
}

// add queues r, and starts another worker unless there are enough.
func (q *syncQueue) add(r syncRequest, maxWorkers int, work func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.head > len(q.waiting)/2 {
		n := copy(q.waiting, q.waiting[q.head:])
		clear(q.waiting[n:])
		q.waiting, q.head = q.waiting[:n], 0
	}
	q.waiting = append(q.waiting, r)
	if q.workers < maxWorkers {
		q.workers++
		go work()
	}
}

// next is take for a worker that ends if there is nothing.
func (q *syncQueue) next() (syncRequest, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	r, ok := q.pop()
	if !ok {
		q.workers--
	}
	return r, ok
}

func (q *syncQueue) take() (syncRequest, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.pop()
}

func (q *syncQueue) pop() (r syncRequest, ok bool) {
	if q.head == len(q.waiting) {
		return r, false
	}
	r, q.waiting[q.head] = q.waiting[q.head], r
	q.head++
	return r, true
}
