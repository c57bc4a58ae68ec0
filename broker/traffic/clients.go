package traffic

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zurau-mq/zurau/broker/common"
)

// Client is who sends a connection's requests.
type Client struct {
	Principal string `json:"principal"`
	ID        string `json:"id"`
	Host      string `json:"host"`
	// Group is the group for which the connection last acted as a member, if any.
	Group string `json:"group,omitempty"`
}

// Meter counts for one connection, so that connections share no counter.
type Meter struct {
	bytesIn, bytesOut, requests, errors, throttled atomic.Int64

	listener string
	// The rest is under Clients.mu.
	client  Client
	settled Counts // the part that is in the tables
}

// Add counts a request.
func (m *Meter) Add(c Counts) {
	addUnlessZero(&m.bytesIn, c.BytesIn)
	addUnlessZero(&m.bytesOut, c.BytesOut)
	addUnlessZero(&m.requests, c.Requests)
	addUnlessZero(&m.errors, c.Errors)
	addUnlessZero(&m.throttled, int64(c.Throttled))
}

func addUnlessZero(counter *atomic.Int64, n int64) {
	if n != 0 {
		counter.Add(n)
	}
}

// Clients sums the connections' meters by client and by user. It does so only when a connection
// ends or changes its name, and when somebody asks.
type Clients struct {
	mu       sync.Mutex
	meters   map[*Meter]bool
	byClient table[Client]
	byUser   table[string]
}

// Open returns the meter of a new connection, until Close.
func (cs *Clients) Open(listener string) *Meter {
	m := &Meter{listener: listener}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.meters[m] = true
	return m
}

// Name says whose the meter's further counts are.
func (cs *Clients) Name(m *Meter, c Client) {
	c.Principal, c.ID, c.Group = common.Clip(c.Principal), common.Clip(c.ID), common.Clip(c.Group)
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.trim()
	cs.settle(m)
	m.client = c
}

// Close ends a meter. Its counts stay with its client.
func (cs *Clients) Close(m *Meter) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.trim()
	cs.settle(m)
	delete(cs.meters, m)
}

// Connections counts the open connections by listener.
func (cs *Clients) Connections() map[string]int {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	counts := map[string]int{}
	for m := range cs.meters {
		counts[m.listener]++
	}
	return counts
}

func (cs *Clients) settle(m *Meter) {
	now := Counts{m.bytesIn.Load(), m.bytesOut.Load(), m.requests.Load(), m.errors.Load(), time.Duration(m.throttled.Load())}
	if more := now.minus(m.settled); more != (Counts{}) {
		m.settled = now
		cs.byClient.add(m.client, more)
		cs.byUser.add(m.client.Principal, more)
	}
}

func (cs *Clients) trim() {
	cs.byClient.trim(keptRows + len(cs.meters))
	cs.byUser.trim(keptRows + len(cs.meters))
}

// read also returns the connected clients that act for a group.
func (cs *Clients) read() (clients []reading[Client], users []reading[string], members []Client) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.trim()
	for m := range cs.meters {
		cs.settle(m)
		if m.client.Group != "" {
			members = append(members, m.client)
		}
	}
	return cs.byClient.read(), cs.byUser.read(), members
}

const (
	// keptRows is how many more names than connections a table keeps. Clients choose their names.
	keptRows = 1000
	// requestWeight is the bytes that a request is worth, when the busiest are picked.
	requestWeight = 100
)

// table has counts by name. It forgets the names that have been least busy of late.
type table[K comparable] struct {
	series *series
	rows   map[K]*row
}

type row struct {
	Counts
	series int64
	weight int64 // its traffic since the last trim
}

func newTable[K comparable](s *series) table[K] { return table[K]{s, map[K]*row{}} }

func (t table[K]) add(name K, c Counts) {
	r := t.rows[name]
	if r == nil {
		r = &row{series: t.series.next()}
		t.rows[name] = r
	}
	r.Counts = r.plus(c)
	r.weight += c.BytesIn + c.BytesOut + requestWeight*c.Requests
}

// trim keeps the busiest rows, once there are twice as many as it should keep.
func (t table[K]) trim(keep int) {
	if len(t.rows) < 2*keep {
		return
	}
	names := slices.SortedFunc(maps.Keys(t.rows), func(a, b K) int { return cmp.Compare(t.rows[b].weight, t.rows[a].weight) })
	for _, name := range names[:keep] {
		t.rows[name].weight = 0
	}
	for _, name := range names[keep:] {
		delete(t.rows, name)
	}
}

func (t table[K]) read() []reading[K] {
	readings := make([]reading[K], 0, len(t.rows))
	for name, r := range t.rows {
		readings = append(readings, reading[K]{name, r.series, r.Counts})
	}
	return readings
}
