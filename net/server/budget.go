package server

import (
	"math"
	"sync"
)

// budget bounds the bytes of frames held over all connections. Buffers grow as
// bytes come, so every holder could be waiting for more: one connection at a
// time may overdraw, and so one can always finish.
type budget struct {
	mu       sync.Mutex
	free     int64
	overdraw *Conn
	freed    chan struct{} // made by the first to wait
}

func newBudget(limit int64) *budget {
	if limit <= 0 {
		limit = math.MaxInt64
	}
	return &budget{free: limit}
}

// take takes n bytes for c and returns nil, or else a channel that is closed when it is worth asking again.
func (b *budget) take(c *Conn, n int) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if int64(n) > b.free && b.overdraw == nil {
		b.overdraw = c
	}
	if int64(n) <= b.free || b.overdraw == c {
		b.free -= int64(n)
		return nil
	}
	if b.freed == nil {
		b.freed = make(chan struct{})
	}
	return b.freed
}

// crowded reports whether a connection waits for the budget.
func (b *budget) crowded() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.freed != nil
}

// give returns all that c took.
func (b *budget) give(c *Conn, n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.free += int64(n)
	if b.overdraw == c {
		b.overdraw = nil
	}
	if b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}
