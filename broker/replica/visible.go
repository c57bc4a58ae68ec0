package replica

import (
	"context"
	"time"
)

// visibleWithin is how long after a write readers wait for its fsync, so that a disk that hangs does not hold them.
const visibleWithin = 2 * time.Second

// acknowledged is the last write that was answered before it was committed.
type acknowledged struct {
	end int64
	at  time.Time
}

// Hidden is the writes to a partition that were acknowledged, and that only the leader's own fsync still
// keeps from consumers. Where a leader is alone in its ISR, Kafka shows a write with acks=1 before it
// answers it, and clients' tests rely on that. Zurau shows only what is durable, so its readers wait.
// The zero Hidden is none.
type Hidden struct {
	p        *Partition
	writes   Appended
	deadline time.Time
}

// Hidden returns the writes that a reader who comes now should see, and would not.
func (p *Partition) Hidden() Hidden {
	p.mu.Lock()
	defer p.mu.Unlock()
	l, end := p.leader, min(p.acknowledged.end, p.log.End())
	if l == nil || end <= l.HighWatermark() || len(l.Assignment().ISR) > 1 || !l.Writable() || l.Doubtful() {
		return Hidden{}
	}
	return Hidden{p, Appended{end: end, leadership: p.leadership.Load()}, p.acknowledged.at.Add(visibleWithin)}
}

// Any reports whether there are such writes.
func (h Hidden) Any() bool { return h.p != nil }

// Await returns when they are visible, or will not be soon.
func (h Hidden) Await(ctx context.Context) {
	if !h.Any() || time.Now().After(h.deadline) {
		return
	}
	done := make(chan struct{})
	h.p.Await(h.writes, h.deadline, waiterFunc(func(error) { close(done) }))
	select {
	case <-done:
	case <-ctx.Done():
	}
}
