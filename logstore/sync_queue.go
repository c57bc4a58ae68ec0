package logstore

import "sync"

type syncRequest struct {
	log    *Log
	waiter SyncWaiter
}

// syncQueue holds requests in order, and starts the workers that take them.
type syncQueue struct {
	// work runs in each worker, and calls next until that reports false.
	work func()
	// There are up to usualWorkers, or up to hurriedWorkers from a hurry until the queue is empty.
	usualWorkers, hurriedWorkers int

	mu      sync.Mutex
	waiting []syncRequest
	head    int
	bytes   int // of the requests added since the queue was last empty
	hurried bool
	workers int
}

// add queues a request to sync that many bytes.
func (q *syncQueue) add(r syncRequest, bytes int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.head > len(q.waiting)/2 {
		n := copy(q.waiting, q.waiting[q.head:])
		clear(q.waiting[n:])
		q.waiting, q.head = q.waiting[:n], 0
	}
	q.waiting, q.bytes = append(q.waiting, r), q.bytes+bytes
	q.hurried = q.hurried || q.bytes >= hurryBytes
	q.startWorker()
}

// hurry has the waiting requests taken without waiting for a busy worker.
func (q *syncQueue) hurry() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.head < len(q.waiting) {
		q.hurried = true
		q.startWorker()
	}
}

func (q *syncQueue) startWorker() {
	if q.workers < q.maxWorkers() {
		q.workers++
		go q.work()
	}
}

func (q *syncQueue) maxWorkers() int {
	if q.hurried {
		return q.hurriedWorkers
	}
	return q.usualWorkers
}

// next is take for a worker that ends if it gets nothing.
func (q *syncQueue) next() (r syncRequest, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.workers <= q.maxWorkers() {
		r, ok = q.pop()
	}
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
	if q.head++; q.head == len(q.waiting) {
		q.bytes, q.hurried = 0, false
	}
	return r, true
}
