package traffic

import (
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Error codes from lowestCode have a counter each. Any other counts as lowestCode, UNKNOWN_SERVER_ERROR.
const lowestCode, codes = -1, 192

// Kind has the counters of one kind of request.
type Kind struct {
	Key kmsg.Key
	// Clients has all requests but the Fetch requests of followers, which are in Followers.
	Clients, Followers Answered
	codes              [codes]atomic.Int64
}

// Answered counts requests that have been answered.
type Answered struct {
	Latency  Latency
	versions []atomic.Int64
}

// Add counts a request, in a version that is served.
func (a *Answered) Add(version int16, took time.Duration) {
	a.versions[version].Add(1)
	a.Latency.Observe(took)
}

// Versions returns the number of requests in each version, from 0.
func (a *Answered) Versions() []int64 {
	counts := make([]int64, len(a.versions))
	for v := range counts {
		counts[v] = a.versions[v].Load()
	}
	return counts
}

// AddCode counts an error code that stands n times in a reply. As in Kafka, 0 is counted too.
func (k *Kind) AddCode(code int16, n int64) {
	i := int(code) - lowestCode
	if i < 0 || i >= codes {
		i = 0
	}
	addUnlessZero(&k.codes[i], n)
}

// Codes yields 0 and each other code that has been counted, with its count.
func (k *Kind) Codes() iter.Seq2[int16, int64] {
	return func(yield func(int16, int64) bool) {
		for i := range k.codes {
			code, n := int16(i+lowestCode), k.codes[i].Load()
			if (n > 0 || code == 0) && !yield(code, n) {
				return
			}
		}
	}
}

// Requests lists the kinds of request that a broker serves.
type Requests struct {
	mu    sync.Mutex
	kinds []*Kind
}

// Serve adds a kind, in versions from 0.
func (r *Requests) Serve(key kmsg.Key, maxVersion int16) *Kind {
	k := &Kind{Key: key}
	k.Clients.versions, k.Followers.versions = make([]atomic.Int64, maxVersion+1), make([]atomic.Int64, maxVersion+1)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.kinds = append(r.kinds, k)
	return k
}

// Kinds returns them all.
func (r *Requests) Kinds() []*Kind {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.kinds)
}
