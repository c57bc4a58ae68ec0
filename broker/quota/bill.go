package quota

import (
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/net/wire"
)

// socketTime stands for reading a request and writing its reply, which happen outside its bill.
const socketTime = 20 * time.Microsecond

// Bill adds up what one request takes, and decides its reply's throttle time. It
// is for one goroutine.
type Bill struct {
	quotas              *Quotas
	principal, clientID string

	// began is when the work began, less any waits. It is zero if the time is not counted.
	began time.Time
	time  allowance
	// until is the end of the longest wait so far, and cause its quota.
	until time.Time
	cause *meter
}

// Open begins the bill of a request, whose time runs from now.
func (b *Bill) Open(q *Quotas, principal, clientID string) {
	b.quotas, b.principal, b.clientID, b.began, b.cause = q, principal, clientID, time.Time{}, nil
	if q.requests.unused() {
		return
	}
	if a, ok := q.requests.find(principal, clientID); ok {
		b.time, b.began = a, time.Now()
	}
}

// ExemptTime keeps the request's time from counting against request_percentage.
func (b *Bill) ExemptTime() { b.began = time.Time{} }

// Clock is the time for a later Waited. It reads no clock unless the request's time counts.
func (b *Bill) Clock() time.Time {
	if b.began.IsZero() {
		return b.began
	}
	return time.Now()
}

// Waited takes the time since a Clock off the bill, as no work was done in it.
func (b *Bill) Waited(since time.Time) {
	if !b.began.IsZero() {
		b.began = b.began.Add(time.Since(since))
	}
}

// Afterwork bills the work that goes on after a request's bill is settled. The client's next request waits for it.
type Afterwork struct {
	meter *meter // nil if the time is not counted
	time  allowance
}

// Afterwork must be asked for before Settle.
func (b *Bill) Afterwork() Afterwork {
	if b.began.IsZero() {
		return Afterwork{}
	}
	return Afterwork{b.quotas.requests, b.time}
}

// Do runs the work, and counts its time against request_percentage.
func (a Afterwork) Do(work func()) {
	began := time.Now()
	work()
	if a.meter != nil {
		a.meter.spend(a.time, 100*time.Since(began).Seconds(), always)
	}
}

// Produced counts bytes against producer_byte_rate.
func (b *Bill) Produced(bytes int) { b.charge(b.quotas.produce, bytes, always) }

// Fetched counts bytes against consumer_byte_rate.
func (b *Bill) Fetched(bytes int) { b.charge(b.quotas.fetch, bytes, always) }

// FetchRoom is the most that a Fetch reply should carry: more would be throttled even after
// a long silence. It is 0 for a client that has not waited its time, as on a new connection.
func (b *Bill) FetchRoom() int {
	m := b.quotas.fetch
	a, limited := m.find(b.principal, b.clientID)
	switch {
	case !limited:
		return math.MaxInt32
	case m.spend(a, 0, always) > 0:
		return 0
	}
	return int(min(a.rate*m.credit.Seconds(), math.MaxInt32))
}

var errQuotaExceeded = wire.Errorf(kerr.ThrottlingQuotaExceeded, "The throttling quota has been exceeded.")

// Mutate counts partitions that are about to be created or deleted against controller_mutation_rate.
// If strict, it refuses them while the client is over its rate. Else the client waits afterwards.
func (b *Bill) Mutate(partitions int, strict bool) error {
	if !strict {
		b.charge(b.quotas.mutations, partitions, always)
	} else if b.charge(b.quotas.mutations, partitions, unlessOverdrawn) {
		return errQuotaExceeded
	}
	return nil
}

// AutoCreate counts the partitions of a topic that is made on first use. The request does not wait for them.
func (b *Bill) AutoCreate(partitions int) {
	if a, ok := b.quotas.mutations.find(b.principal, b.clientID); ok {
		b.quotas.mutations.spend(a, float64(partitions), always)
	}
}

// charge reports whether the client must wait.
func (b *Bill) charge(m *meter, amount int, p policy) bool {
	a, limited := m.find(b.principal, b.clientID)
	if !limited {
		return false
	}
	wait := m.spend(a, float64(amount), p)
	if until := time.Now().Add(wait); wait > 0 && (b.cause == nil || until.After(b.until)) {
		b.until, b.cause = until, m
	}
	return wait > 0
}

// Settle ends the bill, and returns the throttle time: the longest wait that any quota asks for.
// Every reply's is decided here. A second call returns 0.
func (b *Bill) Settle() (wait time.Duration) {
	cause := b.cause
	if cause != nil {
		wait = max(time.Until(b.until).Round(time.Millisecond), 0)
	}
	if !b.began.IsZero() {
		percentSeconds := 100 * (time.Since(b.began) + socketTime).Seconds()
		if forTime := b.quotas.requests.spend(b.time, percentSeconds, always); forTime > wait {
			wait, cause = forTime, b.quotas.requests
		}
	}
	b.began, b.cause = time.Time{}, nil
	if wait > 0 {
		b.quotas.count(cause, wait)
	}
	return wait
}
