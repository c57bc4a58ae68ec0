package replica

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/broker/replica/isr"
	"github.com/zurau-mq/zurau/net/client"
)

const (
	// syncWait is how long a fetcher waits for the fsyncs of one reply. Partitions whose disk
	// takes longer sit out the next fetches.
	syncWait = 10 * time.Millisecond
	// shortWait is how long a fetch may wait at the leader while other partitions wait to join the next one.
	shortWait = 5 * time.Millisecond
	// burstWindow is how long new partitions are expected after one has come. They come in bursts,
	// and breaking off a long fetch costs a connection and a session.
	burstWindow = 500 * time.Millisecond
	// quietOutage is how long a leader may be out of reach before that is logged. A dead one is
	// replaced sooner.
	quietOutage = 2 * time.Second
	// leastWriters is how many partitions of one reply may wait for the disk at once, however few the processors.
	leastWriters = 8
)

var errInterrupted = errors.New("a new partition cannot wait for this fetch")

// fetcherKey tells fetchers apart. Each log directory has its own, so that a write that hangs
// holds up no other disk's partitions.
type fetcherKey struct {
	leader, index int32
	dir           string
}

// fetcher copies partitions from one leader over one connection: fetch, append, fsync, fetch. It
// looks only at its active followers. The others are unchanged in the fetch session.
type fetcher struct {
	m        *Manager
	leader   int32
	dir      string
	cancel   context.CancelFunc
	assigned int // followers that have not ended; guarded by Manager.control
	wake     wait.Signal

	mu        sync.Mutex
	inbox     []*followerState // begun or ended
	awaited   int              // followers whose fsync it waits for
	interrupt context.CancelCauseFunc

	// The rest belongs to its goroutine.
	followers  map[*followerState]struct{}
	withoutID  int // followers without a topic id
	active     []*followerState
	session    session
	conn       *client.Conn
	timer      *time.Timer
	burstUntil time.Time // until then no fetch waits long
	outage     wait.Backoff
	warned     bool
}

// fetcherFor finds or starts a fetcher. The caller holds control.
func (m *Manager) fetcherFor(leader int32, p *Partition) *fetcher {
	id := p.id
	fetchers := uint32(max(m.config.Broker().NumReplicaFetchers, 1))
	key := fetcherKey{leader, int32(uint32(31*metadata.JavaHash(id.Topic)+id.Partition) % fetchers), p.log.Dir()}
	f := m.fetchers[key]
	if f == nil {
		ctx, cancel := context.WithCancel(m.ctx)
		f = &fetcher{
			m: m, leader: leader, dir: key.dir, cancel: cancel, wake: wait.NewSignal(),
			followers: map[*followerState]struct{}{}, session: newSession(), timer: time.NewTimer(0),
		}
		m.fetchers[key] = f
		m.goroutines.Go(func() { f.run(ctx) })
	}
	return f
}

// notify reports that s has begun or ended.
func (f *fetcher) notify(s *followerState) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.inbox = append(f.inbox, s)
	if f.interrupt != nil && !s.ended.Load() {
		f.interrupt(errInterrupted)
	}
	f.wake.Raise()
}

// await makes the next fetch wait a little for s's fsync.
func (f *fetcher) await(s *followerState) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !s.awaited {
		s.awaited = true
		f.awaited++
	}
}

// synced reports that s's log is durable. Of those that are awaited, only the last wakes the fetcher.
func (f *fetcher) synced(s *followerState) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if s.awaited {
		s.awaited = false
		f.awaited--
	}
	if f.awaited == 0 {
		f.wake.Raise()
	}
}

func (f *fetcher) run(ctx context.Context) {
	defer f.disconnect()
	for ctx.Err() == nil {
		f.collect()
		f.awaitSyncs(ctx)
		if time.Now().Before(f.outage.Until) {
			f.sleepUntil(ctx, f.outage.Until)
			continue
		}
		if f.m.store.Stalled(f.dir) {
			// A fetch would get an idle partition back into the ISR, where its next write would hang.
			f.sleepUntil(ctx, time.Now().Add(tickInterval))
			continue
		}
		if err := f.exchange(ctx); err != nil && ctx.Err() == nil {
			f.failed(err)
		}
	}
}

// collect takes in the followers that have begun or ended.
func (f *fetcher) collect() {
	f.mu.Lock()
	news := f.inbox
	f.inbox = nil
	f.mu.Unlock()
	for _, s := range news {
		_, known := f.followers[s]
		step := 0
		switch ended := s.ended.Load(); {
		case ended && known:
			delete(f.followers, s)
			step = -1
		case !ended && !known:
			f.followers[s], step = struct{}{}, 1
			now := time.Now()
			f.burstUntil, f.outage.Until = now.Add(burstWindow), time.Time{}
			s.begin(now)
		}
		if s.topicID.IsZero() {
			f.withoutID += step
		}
		f.activate(s)
	}
	version := f.m.config.Broker().Protocol.Fetch
	if f.withoutID > 0 {
		version = min(version, firstFetchByID-1)
	}
	if version != f.session.version {
		f.session.version = version
		f.restart()
	}
}

func (f *fetcher) activate(s *followerState) {
	if !s.active {
		s.active = true
		f.active = append(f.active, s)
	}
}

// restart makes the next fetch name every partition.
func (f *fetcher) restart() {
	f.session.reset()
	for s := range f.followers {
		f.activate(s)
	}
}

func (f *fetcher) awaitSyncs(ctx context.Context) {
	f.mu.Lock()
	idle := f.awaited == 0
	f.mu.Unlock()
	if idle {
		return
	}
	f.m.store.HurrySyncs(f.dir)
	f.mu.Lock()
	defer f.mu.Unlock()
	for deadline := time.Now().Add(syncWait); f.awaited > 0; {
		f.mu.Unlock()
		woken := f.sleepUntil(ctx, deadline)
		f.mu.Lock()
		if !woken {
			for _, s := range f.active {
				s.awaited = false
			}
			f.awaited = 0
		}
	}
}

// sleepUntil waits until the fetcher is woken, and reports false if the time came or ctx ended first.
func (f *fetcher) sleepUntil(ctx context.Context, until time.Time) bool {
	f.timer.Reset(time.Until(until))
	defer f.timer.Stop()
	select {
	case <-f.wake:
		return true
	case <-f.timer.C:
	case <-ctx.Done():
	}
	return false
}

// plan is what the active followers need.
type plan struct {
	wanted     int              // partitions that a fetch would cover
	needBounds []*followerState // those that need the leader's bounds
	wait       time.Duration
}

func (f *fetcher) plan(now time.Time) plan {
	p := plan{wanted: len(f.session.known), wait: f.m.config.Broker().ReplicaFetchWaitMax}
	for _, s := range f.active {
		var until time.Time
		s.need, until = s.next(now)
		if f.session.holds(s) {
			p.wanted--
		}
		switch {
		case s.need == isr.NeedRecords:
			p.wanted++
		case s.need == isr.NeedBounds:
			p.needBounds = append(p.needBounds, s)
		case !until.IsZero():
			p.wait = min(p.wait, until.Sub(now))
		case !s.ended.Load():
			p.wait = min(p.wait, shortWait)
		}
	}
	return p
}

// exchange asks the leader what the followers need, or waits until they need something.
func (f *fetcher) exchange(ctx context.Context) error {
	now := time.Now()
	p := f.plan(now)
	switch {
	case len(p.needBounds) > 0:
		return f.askBounds(ctx, p.needBounds)
	case p.wanted == 0:
		f.sleepUntil(ctx, now.Add(max(p.wait, wait.LeastBackoff)))
		return nil
	case now.Before(f.burstUntil):
		p.wait = min(p.wait, shortWait)
	}

	settings := f.m.config.Broker()
	req := f.session.begin(f.m.id, f.m.BrokerEpoch())
	req.MaxWaitMillis = int32((p.wait + time.Millisecond - 1).Milliseconds())
	req.MinBytes, req.MaxBytes = settings.ReplicaFetchMinBytes, settings.ReplicaFetchResponseMaxBytes
	// Partitions are added before any is removed, so that a follower which replaces an ended one
	// keeps its place in the session.
	for _, s := range f.active {
		if s.need == isr.NeedRecords {
			f.session.want(s)
		}
	}
	f.active = slices.DeleteFunc(f.active, func(s *followerState) bool {
		if s.need != isr.NeedRecords {
			f.session.forget(s)
		}
		_, known := f.followers[s]
		s.active = known && s.need != isr.NeedRecords
		return !s.active
	})

	reply, err := f.ask(ctx, req, p.wait)
	if err != nil {
		return err
	}
	return f.handleResponse(reply.(*kmsg.FetchResponse))
}

func (f *fetcher) handleResponse(resp *kmsg.FetchResponse) error {
	switch resp.ErrorCode {
	case 0:
	case kerr.FetchSessionIDNotFound.Code, kerr.InvalidFetchSessionEpoch.Code, kerr.FetchSessionTopicIDError.Code:
		if f.session.epoch != 0 {
			f.restart()
			return nil
		}
		fallthrough
	default:
		return kerr.ErrorForCode(resp.ErrorCode)
	}
	f.outage, f.warned = wait.Backoff{}, false

	now := time.Now()
	var writers errgroup.Group
	writers.SetLimit(max(common.Processors(), leastWriters))
	for t := range resp.Topics {
		topic := &resp.Topics[t]
		for i := range topic.Partitions {
			r := &topic.Partitions[i]
			if s := f.session.known[f.session.key(topic.Topic, topic.TopicID, r.Partition)].follower; s != nil {
				f.activate(s)
				s.take(now, r, &writers)
			}
		}
	}
	_ = writers.Wait() // each follower has dealt with its own errors
	if !f.session.advance(resp.SessionID) {
		f.restart()
	}
	return nil
}

func (f *fetcher) failed(err error) {
	f.disconnect()
	f.restart()
	if errors.Is(err, errInterrupted) {
		return
	}
	now := time.Now()
	f.outage.Fail(now, f.m.config.Broker().ReplicaFetchBackoff)
	if !f.warned && now.Sub(f.outage.Since) > quietOutage {
		f.warned = true
		f.m.log.WithField("leader", f.leader).WithError(err).Warn("Cannot fetch from a leader. The followers keep trying.")
	}
}

func (f *fetcher) disconnect() {
	if f.conn != nil {
		f.conn.Close()
		f.conn = nil
	}
}
