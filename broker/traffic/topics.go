package traffic

import (
	"sync"
	"sync/atomic"
	"time"
)

// A Figure is one of a topic's counts. A request counts once for each partition that it names.
type Figure int

// The figures. Those that a write raises come first, to share a line of the processor's cache.
const (
	BytesIn Figure = iota // appended as a leader
	MessagesIn
	Produces
	RefusedProduces // with any error
	FailedProduces  // with an error that Kafka counts as a failure
	BytesRejected   // of batches that were too large
	ThrottledNanos
	ReplicationBytesIn
	ReplicationBytesOut
	FollowerFetches
	BytesOut // to consumers
	ConsumerFetches
	RefusedFetches
	FailedFetches

	figures
)

// Figures has a value for each Figure.
type Figures [figures]int64

// Topic has the counters of a topic with replicas on this broker.
type Topic struct {
	counts   [figures]atomic.Int64
	name     string
	series   int64
	replicas int // under Topics.mu
}

// Add raises a figure. A nil Topic counts nothing.
func (t *Topic) Add(f Figure, n int64) {
	if t != nil && n != 0 {
		t.counts[f].Add(n)
	}
}

func (t *Topic) addTo(sum *Figures) {
	for f := range sum {
		sum[f] += t.counts[f].Load()
	}
}

// Topics has counters only for topics with replicas here, so a name that a client invents leaves nothing.
type Topics struct {
	series *series

	mu     sync.RWMutex
	byName map[string]*Topic
	gone   Figures // of the topics that have left
}

// Hold returns a topic's counters for a new replica, until Release.
func (ts *Topics) Hold(name string) *Topic {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.byName[name]
	if t == nil {
		t = &Topic{name: name, series: ts.series.next()}
		ts.byName[name] = t
	}
	t.replicas++
	return t
}

// Release undoes Hold. A topic is forgotten with its last replica, and stays in the total.
func (ts *Topics) Release(t *Topic) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t.replicas--
	if t.replicas == 0 {
		t.addTo(&ts.gone)
		delete(ts.byName, t.name)
	}
}

// Find returns a topic's counters, or nil.
func (ts *Topics) Find(name string) *Topic {
	ts.mu.RLock()
	defer ts.mu.RUnlock()
	return ts.byName[name]
}

// TopicFigures is a reading of a topic's counters.
type TopicFigures struct {
	Name string
	Figures
	series int64
}

// Read returns the topics that have had any traffic, in no order.
func (ts *Topics) Read() (topics []TopicFigures) {
	ts.mu.RLock()
	defer ts.mu.RUnlock()
	for _, t := range ts.byName {
		reading := TopicFigures{Name: t.name, series: t.series}
		t.addTo(&reading.Figures)
		if reading.Figures != (Figures{}) {
			topics = append(topics, reading)
		}
	}
	return topics
}

// Total sums over all topics that the broker has ever held.
func (ts *Topics) Total() Figures {
	ts.mu.RLock()
	defer ts.mu.RUnlock()
	sum := ts.gone
	for _, t := range ts.byName {
		t.addTo(&sum)
	}
	return sum
}

func (f *Figures) counts() Counts {
	return Counts{f[BytesIn], f[BytesOut], f[Produces] + f[ConsumerFetches], f[RefusedProduces] + f[RefusedFetches], time.Duration(f[ThrottledNanos])}
}
