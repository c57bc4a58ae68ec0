package replica

import "sync"

// syncsPerDir bounds the fsyncs that run at once in one log directory. Each holds a thread. A file
// system commits many files together, so more at once are cheaper each.
const syncsPerDir = 32

// syncer does group commit. A partition is queued once however many writes wait for it, and one
// fsync covers them all. Workers exist only while there is work, and each directory has its own,
// so that a slow disk holds up no other.
type syncer struct {
	workers sync.WaitGroup

	mu     sync.Mutex
	dirs   map[string]*syncQueue
	closed bool
}

// syncQueue holds one directory's partitions that wait for a worker.
type syncQueue struct {
	waiting []*Partition
	head    int
	running int
}

func (q *syncQueue) push(p *Partition) {
	if q.head > len(q.waiting)/2 {
		n := copy(q.waiting, q.waiting[q.head:])
		clear(q.waiting[n:])
		q.waiting, q.head = q.waiting[:n], 0
	}
	q.waiting = append(q.waiting, p)
}

func (q *syncQueue) pop() (p *Partition) {
	if q.head < len(q.waiting) {
		p, q.waiting[q.head] = q.waiting[q.head], nil
		q.head++
	}
	return p
}

func (s *syncer) add(p *Partition) {
	dir := p.log.Dir()
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.dirs[dir]
	if q == nil {
		q = &syncQueue{}
		s.dirs[dir] = q
	}
	switch {
	case s.closed:
	case q.running == syncsPerDir:
		q.push(p)
	default:
		q.running++
		s.workers.Add(1)
		go s.work(q, p)
	}
}

func (s *syncer) work(q *syncQueue, p *Partition) {
	defer s.workers.Done()
	for p != nil {
		again := p.synced(p.log.Sync())

		s.mu.Lock()
		if again && !s.closed {
			q.push(p)
		}
		if p = q.pop(); p == nil {
			q.running--
		}
		s.mu.Unlock()
	}
}

func (s *syncer) close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.workers.Wait()
}
