package controller

import (
	"context"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/net/client"
)

// office drives the machine of one term. Only ask and post may be called from
// other goroutines than run's.
type office struct {
	ctx     context.Context // ends with the term
	end     context.CancelCauseFunc
	wg      *sync.WaitGroup
	log     *logrus.Entry
	metrics *metrics
	dialer  client.Dialer
	timeout time.Duration
	store   *store
	machine *Machine

	events chan Event
	asks   chan ask

	lastCall uint64
	calls    map[uint64]chan<- kmsg.Response
	links    map[int32]*link
}

type ask struct {
	request kmsg.Request
	reply   chan<- kmsg.Response
}

func (o *office) ask(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	reply := make(chan kmsg.Response, 1)
	for asks := o.asks; ; {
		select {
		case asks <- ask{req, reply}:
			asks = nil
		case resp := <-reply:
			return resp, nil
		case <-o.ctx.Done():
			return nil, kerr.NotController
		case <-ctx.Done():
			return nil, kerr.RequestTimedOut
		}
	}
}

func (o *office) post(ev Event) {
	select {
	case o.events <- ev:
	case <-o.ctx.Done():
	}
}

// run steps the machine until the term ends.
func (o *office) run(reconfigured <-chan struct{}) {
	o.metrics.begin()
	defer o.metrics.finish()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		var ev Event
		select {
		case ev = <-o.events:
		case a := <-o.asks:
			o.lastCall++
			o.calls[o.lastCall] = a.reply
			ev = Request{Call: o.lastCall, Request: a.request}
		case <-reconfigured:
			ev = Reconfigured{}
		case <-timer.C:
			ev = Tick{}
		case <-o.ctx.Done():
			return
		}
		for _, effect := range o.machine.Step(time.Now(), ev) {
			o.start(effect)
		}
		o.metrics.update(o.machine.Stats())
		if deadline := o.machine.Deadline(); deadline.IsZero() {
			timer.Stop()
		} else {
			timer.Reset(time.Until(deadline))
		}
	}
}

// start never blocks: what takes time comes back as an event.
func (o *office) start(effect Effect) {
	switch e := effect.(type) {
	case Warn:
		o.log.Warn(e.Text)
	case Reply:
		o.calls[e.Call] <- e.Response
		delete(o.calls, e.Call)
	case Send:
		o.link(e.Broker).sends <- e
	case HangUp:
		if l := o.links[e.Broker]; l != nil {
			l.cancel()
			delete(o.links, e.Broker)
		}
	default:
		o.wg.Go(func() {
			if ev, err := o.store.do(o.ctx, effect); err != nil {
				o.end(err)
			} else {
				o.post(ev)
			}
		})
	}
}

// link is the connection to one life of a broker.
type link struct {
	sends  chan Send // has room for the one request in flight
	cancel context.CancelFunc

	conn    *client.Conn
	failing time.Time // since when; zero while all is well
	warned  bool
}

// warnAfter is how long a broker may fail to answer before that is logged. A
// Java broker registers before it listens, and a dead one is soon evicted.
const warnAfter = 5 * time.Second

func (o *office) link(broker int32) *link {
	if l := o.links[broker]; l != nil {
		return l
	}
	ctx, cancel := context.WithCancel(o.ctx)
	l := &link{sends: make(chan Send, 1), cancel: cancel}
	o.links[broker] = l
	o.wg.Go(func() {
		defer l.hangUp()
		for {
			select {
			case send := <-l.sends:
				o.post(Answered{Broker: send.Broker, Epoch: send.Epoch, Response: o.deliver(ctx, l, send)})
			case <-ctx.Done():
				return
			}
		}
	})
	return l
}

// deliver returns nil if there was no response.
func (o *office) deliver(ctx context.Context, l *link, send Send) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	resp, err := l.do(ctx, o.dialer, send)
	if err == nil {
		l.failing, l.warned = time.Time{}, false
		return resp
	}
	l.hangUp()
	if l.failing.IsZero() {
		l.failing = time.Now()
	} else if !l.warned && time.Since(l.failing) > warnAfter && o.ctx.Err() == nil {
		l.warned = true
		o.log.WithError(err).Warnf("The controller cannot reach broker %d at %s, and keeps trying", send.Broker, send.Address)
	}
	return nil
}

func (l *link) do(ctx context.Context, dialer client.Dialer, send Send) (kmsg.Response, error) {
	if l.conn != nil && l.conn.Broken() {
		l.hangUp()
	}
	if l.conn == nil {
		conn, err := dialer.Dial(ctx, send.Address)
		if err != nil {
			return nil, err
		}
		l.conn = conn
	}
	return l.conn.Do(ctx, send.Request)
}

func (l *link) hangUp() {
	if l.conn != nil {
		l.conn.Close()
		l.conn = nil
	}
}
