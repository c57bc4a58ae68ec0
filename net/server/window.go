package server

import "time"

const (
	// A client is sending in bulk once this many requests, of this size each, await their replies.
	bulkRequests = 3
	bulkBytes    = 8 << 10
	// maxLinger bounds the wait for the rest of a window.
	maxLinger = 10 * time.Millisecond
)

// window follows a client that sends in bulk: it keeps a fixed number of requests in flight, and
// answers each reply with the next. Left alone, those settle into groups that take turns, each of
// which pays for its own fsync and waits out the others'. So the connection puts off its flush
// until the whole window has come, for at most as long as the last flush took to be answered.
type window struct {
	// size is the most requests that have been in flight since the client last fell short.
	size int
	// fresh and freshBytes count those that have come since the last flush, the first of them at began.
	fresh, freshBytes int
	began             time.Time
	// lap is how long the last flush's requests waited for their replies.
	lap time.Duration
}

// add notes a request that makes inFlight of them.
func (w *window) add(bytes, inFlight int) {
	w.size = max(w.size, inFlight)
	w.fresh++
	w.freshBytes += bytes
}

// flushed starts the count anew.
func (w *window) flushed(inFlight int) {
	if w.fresh < w.size {
		w.size = inFlight
	}
	w.fresh, w.freshBytes, w.began = 0, 0, time.Time{}
}

// lingerUntil is how long to wait for more requests before the flush, or zero for not at all.
func (w *window) lingerUntil() time.Time {
	if w.fresh == 0 || w.fresh >= w.size || w.size < bulkRequests {
		return time.Time{}
	}
	if each := w.freshBytes / w.fresh; each < bulkBytes || each*w.size > gatherBytes {
		return time.Time{}
	}
	if w.began.IsZero() {
		w.began = time.Now()
	}
	return w.began.Add(min(w.lap, maxLinger))
}
