package server

import "time"

const (
	// A client is sending in bulk once this many requests, of this size each, await their replies.
	bulkRequests = 3
	bulkBytes    = 8 << 10
	// maxLinger bounds the wait for the rest of a window.
	maxLinger = 10 * time.Millisecond
	// maxRest bounds the flushes that go without a wait after waits have been in vain.
	maxRest = 1023
)

// window follows a client that sends in bulk: it keeps a fixed number of requests in flight, and
// answers each reply with the next. Left alone, those settle into groups that take turns, each of
// which pays for its own fsync and waits out the others'. So the connection puts off its flush
// until the whole window has come, for at most as long as the last flush took to be answered.
//
// A client that sends by the clock only loses by that. It shows itself by sending too few requests
// or too many, and each wait in vain puts the next further off.
type window struct {
	// size is the most requests that have been in flight since the client last fell short.
	size int
	// fresh and freshBytes count those that have come since the last flush.
	fresh, freshBytes int
	// lap is how long the last flush's requests waited for their replies.
	lap time.Duration
	// awaited is the size when the present wait began, or 0, and until is when that ends.
	awaited int
	until   time.Time
	// resting flushes are left of rest.
	resting, rest int
}

// add notes a request that makes inFlight of them.
func (w *window) add(bytes, inFlight int) {
	w.size = max(w.size, inFlight)
	w.fresh++
	w.freshBytes += bytes
}

// flushed starts the count anew.
func (w *window) flushed(inFlight int) {
	switch {
	case w.awaited == 0:
		w.resting = max(w.resting-1, 0)
	case w.fresh == w.awaited && w.size == w.awaited:
		w.rest /= 2
	default:
		w.resting, w.rest = w.rest, min(4*w.rest+3, maxRest)
	}
	if w.fresh < w.size {
		w.size = inFlight
	}
	w.fresh, w.freshBytes, w.awaited = 0, 0, 0
}

// lingerUntil is how long to wait for more requests before the flush, or zero for not at all.
func (w *window) lingerUntil() time.Time {
	if w.fresh == 0 || w.fresh >= w.size || w.size < bulkRequests || w.resting > 0 {
		return time.Time{}
	}
	if each := w.freshBytes / w.fresh; each < bulkBytes || each*w.size > gatherBytes {
		return time.Time{}
	}
	if w.awaited == 0 {
		w.awaited, w.until = w.size, time.Now().Add(min(w.lap, maxLinger))
	}
	if w.size > w.awaited {
		return time.Time{}
	}
	return w.until
}
