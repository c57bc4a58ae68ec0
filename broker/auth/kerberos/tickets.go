package kerberos

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/broker/common/wait"
)

const (
	// doubtAfter is how long a ticket may go unaccepted before it is replaced. The server may have a new key.
	doubtAfter = time.Second
	// Fetches that do not lead to a login are spaced by these pauses, which double.
	firstPause, longestPause = 250 * time.Millisecond, 8 * time.Second
	// warnEvery is how often a ticket that cannot be had is logged, and tried for without a login.
	warnEvery = time.Minute
)

// ticket is what a client needs to use one.
type ticket struct {
	sealed      messages.Ticket
	key         types.EncryptionKey
	client      principal
	from, until time.Time
	// renewable is how far the KDC would extend it.
	renewable time.Time
}

// renewAt is when four fifths of its life are over, as by Kafka's default.
func (t *ticket) renewAt() time.Time { return t.from.Add(t.until.Sub(t.from) / 5 * 4) }

// tickets keeps a ticket for each service. One that still holds is used while its
// successor is fetched, so a KDC that is down delays no login until the ticket ends.
type tickets struct {
	// fetch is told whether there has been a ticket before.
	fetch func(service Service, again bool) (*ticket, error)
	log   *logrus.Entry

	mu   sync.Mutex
	held map[Service]*holding
}

type holding struct {
	ticket *ticket
	// unanswered is when it was first used since a server last accepted it, or zero.
	unanswered time.Time
	// fetched is closed when the running fetch ends, and nil if there is none.
	fetched chan struct{}
	err     error // of the last fetch
	pause   time.Duration
	retryAt time.Time
	warned  time.Time
}

func (h *holding) due(now time.Time) bool { return h.ticket == nil || now.After(h.ticket.renewAt()) }

// holdingOf and beginFetch are called with the lock held.
func (ts *tickets) holdingOf(service Service) *holding {
	if ts.held[service] == nil {
		ts.held[service] = &holding{}
	}
	return ts.held[service]
}

func (ts *tickets) beginFetch(service Service, h *holding) {
	if h.fetched == nil {
		h.fetched = make(chan struct{})
		go ts.replace(service, h, h.ticket != nil)
	}
}

// expect has keepFresh fetch a service's ticket before its first use.
func (ts *tickets) expect(service Service) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.holdingOf(service)
}

// keepFresh renews also the tickets that no login asks for, until ctx ends. A connection
// that has been open for days can then be replaced while the KDC is down.
func (ts *tickets) keepFresh(ctx context.Context) {
	for ctx.Err() == nil {
		ts.mu.Lock()
		for service, h := range ts.held {
			if now := time.Now(); h.due(now) && (h.err == nil || now.Sub(h.retryAt) > warnEvery) {
				ts.beginFetch(service, h)
			}
		}
		ts.mu.Unlock()
		_ = wait.Sleep(ctx, time.Second)
	}
}

func (ts *tickets) get(ctx context.Context, service Service) (*ticket, error) {
	ts.mu.Lock()
	h, now := ts.holdingOf(service), time.Now()
	if h.unanswered.IsZero() {
		h.unanswered = now
	}
	if (h.due(now) || now.Sub(h.unanswered) > doubtAfter) && now.After(h.retryAt) {
		ts.beginFetch(service, h)
	}
	t, fetched := h.ticket, h.fetched
	ts.mu.Unlock()
	if t != nil && now.Before(t.until) {
		return t, nil
	}
	if fetched != nil {
		select {
		case <-fetched:
		case <-ctx.Done():
			return nil, fmt.Errorf("the KDC has not answered: %w", context.Cause(ctx))
		}
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return h.ticket, h.err
}

func (ts *tickets) replace(service Service, h *holding, again bool) {
	t, err := ts.fetch(service, again)
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if err == nil {
		h.ticket = t
	} else if h.err == nil || time.Since(h.warned) > warnEvery {
		h.warned = time.Now()
		ts.log.WithError(err).WithField("host", service.Host).Warn("cannot get a new Kerberos ticket; open connections go on")
	}
	h.pause = min(max(2*h.pause, firstPause), longestPause)
	h.err, h.retryAt = err, time.Now().Add(h.pause)
	close(h.fetched)
	h.fetched = nil
}

// confirm notes that a service has accepted its ticket.
func (ts *tickets) confirm(service Service) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	h := ts.held[service]
	if h.unanswered = (time.Time{}); h.err == nil {
		h.pause = 0
	}
}
