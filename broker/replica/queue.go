package replica

import (
	"context"
	"sync"
	"time"
)

// signal remembers that something happened until one goroutine takes note.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wake makes a signal a Watcher.
func (s signal) Wake() { s.raise() }

// wait reports false if ctx ends first.
func (s signal) wait(ctx context.Context) bool {
	select {
	case <-s:
		return true
	case <-ctx.Done():
		return false
	}
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// worklist hands partitions to one goroutine, which takes them all at once.
type worklist struct {
	mu     sync.Mutex
	items  []*Partition
	filled signal
}

func newWorklist() *worklist { return &worklist{filled: newSignal()} }

func (w *worklist) add(p *Partition) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.items = append(w.items, p); len(w.items) == 1 {
		w.filled.raise()
	}
}

// take empties the list, and keeps the array of spare for what comes next.
func (w *worklist) take(spare []*Partition) []*Partition {
	clear(spare)
	w.mu.Lock()
	defer w.mu.Unlock()
	taken := w.items
	w.items = spare[:0]
	return taken
}
