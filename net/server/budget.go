package server

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"
)

// budget bounds the bytes of large frames over all connections.
//
// A frame is charged to the queued pool. One that has to wait, for its sender or for its answer,
// moves to the aside pool if it fits there, and so delays no other. Buffers grow as their bytes
// come, so every holder could be waiting for more. One frame at a time may therefore overdraw:
// it is charged to neither pool, and can always finish.
type budget struct {
	mu            sync.Mutex
	queued, aside pool
	overdraft     *share
	waiters       []waiter // oldest frame first, unless newestFirst
	// newestFirst keeps a crowd of frames that will never be completed from standing before every later one.
	newestFirst bool
}

type pool struct{ free int64 }

// share is what one connection's frame holds. It changes under the budget's lock. Its size changes
// only while the connection's goroutine is in a method of the budget, so that may read it freely.
type share struct {
	size  int
	pool  *pool // nil if it holds nothing, or overdraws
	began time.Time
}

type waiter struct {
	share   *share
	size    int
	granted chan struct{}
}

func newBudget(queued, aside int64) *budget {
	if queued <= 0 {
		queued = math.MaxInt64
	}
	return &budget{queued: pool{queued}, aside: pool{aside}}
}

// tryGrow makes s hold size bytes, if that needs no wait.
func (b *budget) tryGrow(s *share, size int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	granted := b.grant(s, size)
	if granted {
		b.wake() // s may have left a pool
	}
	return granted
}

// grow waits until s holds size bytes. If ctx ends first, s holds nothing.
func (b *budget) grow(ctx context.Context, s *share, size int) error {
	w := waiter{s, size, make(chan struct{})}
	b.mu.Lock()
	at, _ := slices.BinarySearchFunc(b.waiters, s.began, func(o waiter, began time.Time) int { return o.share.began.Compare(began) })
	if b.newestFirst {
		at = 0
	}
	b.waiters = slices.Insert(b.waiters, at, w)
	b.wake()
	b.mu.Unlock()
	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
		b.mu.Lock()
		defer b.mu.Unlock()
		b.waiters = slices.DeleteFunc(b.waiters, func(o waiter) bool { return o.share == s })
		b.move(s, nil, 0) // the bytes may have been granted just now
		b.wake()
		return ctx.Err()
	}
}

// setAside moves s to the aside pool if it fits, and reports whether it is out of others' way.
func (b *budget) setAside(s *share) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if s.size == 0 || s.pool == &b.aside {
		return true
	}
	if int64(s.size) > b.aside.free {
		return false
	}
	b.move(s, &b.aside, s.size)
	b.wake()
	return true
}

func (b *budget) release(s *share) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.move(s, nil, 0)
	b.wake()
}

// contended reports whether a frame waits for the budget.
func (b *budget) contended() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.waiters) > 0
}

// wake serves the waiters that fit. The oldest come first, so that what is freed completes the
// frames that have begun, and is not spread over new ones.
func (b *budget) wake() {
	for before := -1; before != len(b.waiters); {
		before = len(b.waiters)
		b.waiters = slices.DeleteFunc(b.waiters, func(w waiter) bool {
			granted := b.grant(w.share, w.size)
			if granted {
				close(w.granted)
			}
			return granted
		})
	}
}

func (b *budget) grant(s *share, size int) bool {
	switch {
	case s.pool != nil && int64(size-s.size) <= s.pool.free:
		b.move(s, s.pool, size)
	case int64(size) <= b.queued.free:
		b.move(s, &b.queued, size)
	case b.overdraft == nil || b.overdraft == s:
		b.move(s, nil, size)
		b.overdraft = s
	default:
		return false
	}
	return true
}

// move gives back what s holds, and charges size bytes to a pool, or to none.
func (b *budget) move(s *share, to *pool, size int) {
	if s.pool != nil {
		s.pool.free += int64(s.size)
	}
	if b.overdraft == s {
		b.overdraft = nil
	}
	if to != nil {
		to.free -= int64(size)
	}
	s.pool = to
	if s.size != size { // setAside, which keeps the size, may run in another goroutine
		s.size = size
	}
}
