package traffic

import (
	"math/bits"
	"sync/atomic"
	"time"
)

// A Latency has four buckets for each doubling of time, from latencyUnit up to an hour.
const (
	latencyUnit = 25 * time.Microsecond / 8
	buckets     = 4 * 30
)

// Latency is a histogram of times. The zero value is empty.
type Latency struct {
	sum    atomic.Int64
	counts [buckets]atomic.Uint64
}

// Observe counts a time.
func (l *Latency) Observe(d time.Duration) {
	units := uint64(max(d-1, 0) / latencyUnit)
	doublings := max(bits.Len64(units)-3, 0)
	l.counts[min(4*doublings+int(units>>doublings), buckets-1)].Add(1)
	l.sum.Add(int64(d))
}

// upperBound is the longest time that a bucket counts.
func upperBound(bucket int) time.Duration {
	doublings := max(bucket/4-1, 0)
	return time.Duration(bucket-4*doublings+1) << doublings * latencyUnit
}

// Times is a reading of one or more Latencies.
type Times struct {
	Count  uint64
	Sum    time.Duration
	counts [buckets]uint64
}

// AddTo adds a reading of l to t.
func (l *Latency) AddTo(t *Times) {
	t.Sum += time.Duration(l.sum.Load())
	for i := range l.counts {
		n := l.counts[i].Load()
		t.counts[i] += n
		t.Count += n
	}
}

// Since returns the times that an earlier reading lacks.
func (t Times) Since(earlier *Times) Times {
	t.Count, t.Sum = t.Count-earlier.Count, t.Sum-earlier.Sum
	for i := range t.counts {
		t.counts[i] -= earlier.counts[i]
	}
	return t
}

// AtMost counts the times up to a limit. It is exact for 100 µs and each doubling of that.
func (t *Times) AtMost(limit time.Duration) (n uint64) {
	for i := 0; i < buckets && upperBound(i) <= limit; i++ {
		n += t.counts[i]
	}
	return n
}

// Quantile returns the time that a share q of the times do not exceed, at most a quarter too long.
// It is 0 if there are none.
func (t *Times) Quantile(q float64) time.Duration {
	var seen uint64
	for i, n := range t.counts {
		seen += n
		if n > 0 && float64(seen) >= q*float64(t.Count) {
			return upperBound(i)
		}
	}
	return 0
}
