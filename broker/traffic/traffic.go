// Package traffic counts what passes through a broker: by kind of request, by topic and by client.
// It also carries those counts to whoever asks, and works out a cluster's rates from them.
//
// Counting is a few atomic additions to counters that the caller already holds. Everything is safe
// for concurrent use unless it says otherwise, and every lock is a leaf.
package traffic

import (
	"sync/atomic"
	"time"
)

// Counters are one broker's counts since it started.
type Counters struct {
	Requests Requests
	Topics   Topics
	Clients  Clients
	// ZooKeeper has the times that ZooKeeper took to answer.
	ZooKeeper Latency

	started int64 // the series of the totals
}

// New returns counters at zero.
func New() *Counters {
	series := new(series)
	series.Store(time.Now().UnixNano())
	return &Counters{
		started: series.next(),
		Topics:  Topics{series: series, byName: map[string]*Topic{}},
		Clients: Clients{meters: map[*Meter]bool{}, byClient: newTable[Client](series), byUser: newTable[string](series)},
	}
}

// series numbers the counts that start from zero, differently in each run of a broker. Two readings
// can be subtracted only if they have the same number.
type series struct{ atomic.Int64 }

func (s *series) next() int64 { return s.Add(1) }

// Counts are the figures of a topic or a client. Bytes are those that quotas count, so replication is left out.
type Counts struct {
	BytesIn   int64         `json:"in,omitempty"`
	BytesOut  int64         `json:"out,omitempty"`
	Requests  int64         `json:"requests,omitempty"`
	Errors    int64         `json:"errors,omitempty"`
	Throttled time.Duration `json:"throttled,omitempty"`
}

func (c Counts) plus(o Counts) Counts {
	return Counts{c.BytesIn + o.BytesIn, c.BytesOut + o.BytesOut, c.Requests + o.Requests, c.Errors + o.Errors, c.Throttled + o.Throttled}
}

func (c Counts) minus(o Counts) Counts {
	return Counts{c.BytesIn - o.BytesIn, c.BytesOut - o.BytesOut, c.Requests - o.Requests, c.Errors - o.Errors, c.Throttled - o.Throttled}
}
