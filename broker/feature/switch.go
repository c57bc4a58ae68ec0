package feature

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/zkmeta"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// recheckInterval is how often a decision is made without a cause. Nothing announces that
// a broker which is down has lost its last replica.
const recheckInterval = time.Minute

// Options are a Switch's dependencies.
type Options struct {
	BrokerID  int32
	Supported zkmeta.Levels
	ZooKeeper *zkmeta.Client
	Log       *logrus.Entry
}

// Switch follows, and takes part in, the cluster's decision. A nil Switch offers nothing.
type Switch struct {
	opts     Options
	deciding sync.Mutex // held from a read until it is published, so that an older read never replaces a newer
	current  atomic.Pointer[Offer]
}

// Offer is what the cluster offers at one moment. Callers must not change it.
type Offer struct {
	// Epoch rises with every change of Levels.
	Epoch  int64
	Levels zkmeta.Levels

	reached  zkmeta.Levels
	replaced chan struct{}
}

// On reports whether clients are told to use a feature.
func (o *Offer) On(f Feature) bool { return o.Levels[string(f)] >= f.Level() }

// EverOn reports whether clients may have been told so at any time.
func (o *Offer) EverOn(f Feature) bool { return o.reached[string(f)] >= f.Level() }

// New returns a switch that offers nothing until Start.
func New(opts Options) *Switch {
	s := &Switch{opts: opts}
	s.current.Store(&Offer{replaced: make(chan struct{})})
	return s
}

// Load returns the newest offer.
func (s *Switch) Load() *Offer {
	if s == nil {
		return new(Offer)
	}
	return s.current.Load()
}

// On reports whether a feature is offered now.
func (s *Switch) On(f Feature) bool { return s.Load().On(f) }

// Changed is closed when the offer next changes. Call it before On.
func (s *Switch) Changed() <-chan struct{} { return s.Load().replaced }

// Supported returns this broker's highest levels.
func (s *Switch) Supported() zkmeta.Levels {
	if s == nil {
		return nil
	}
	return s.opts.Supported
}

// Start makes a first decision, so that even a new cluster's first client gets its features.
// It then decides again whenever a broker comes or goes, until stop is called.
func (s *Switch) Start(ctx context.Context) (stop func(), err error) {
	var running sync.WaitGroup
	end, err := s.opts.ZooKeeper.Follow(ctx, func(ctx context.Context, session *zkmeta.Session) error {
		changed := wait.NewSignal()
		watcher := session.Watch(ctx, func(zkclient.Change) { changed.Raise() })
		if err := errors.Join(watcher.Data(ctx, zkmeta.FeaturesPath), watcher.Children(ctx, zkmeta.BrokersPath)); err != nil {
			return err
		}
		pause := s.review(ctx, session)
		running.Go(func() {
			for wait.For(ctx, changed, pause); ctx.Err() == nil; wait.For(ctx, changed, pause) {
				pause = s.review(ctx, session)
			}
		})
		return nil
	})
	return func() { end(); running.Wait() }, err
}

// review decides, and returns when to do so again. A failure leaves the last offer standing.
func (s *Switch) review(ctx context.Context, session *zkmeta.Session) time.Duration {
	err := s.decide(ctx, session, nil)
	switch {
	case errors.Is(err, zkmeta.ErrMalformed), errors.Is(err, zkmeta.ErrNewerFormat):
		s.opts.Log.WithError(err).Error("Cannot read the levels of features; they stay as this broker last knew them")
	case err != nil:
		return time.Second
	}
	return recheckInterval
}

// decide brings the znode up to date, and publishes it. choose, if set, may first change the
// operator's choices in the state that it is given.
func (s *Switch) decide(ctx context.Context, session *zkmeta.Session, choose func(census, *zkmeta.FeatureState) error) error {
	s.deciding.Lock()
	defer s.deciding.Unlock()
	for {
		// The state is read first. A write of it then proves that no decision has seen newer brokers.
		old, err := session.Cluster.Features(ctx)
		if err != nil {
			return err
		}
		c, err := s.count(ctx, session)
		if err != nil {
			return err
		}
		next := c.decide(old, time.Now())
		if choose != nil || rises(old.Offered, next.Offered) {
			if c.holders, err = session.Topics.Holders(ctx); err != nil {
				return err
			}
			next = c.decide(old, time.Now())
		}
		if choose != nil {
			if err := choose(c, &next); err != nil {
				return err
			}
			next = c.decide(next, time.Now())
		}
		current := same(old, next)
		if !current {
			if current, err = session.Cluster.SetFeatures(ctx, next); err != nil {
				return err
			}
		}
		if current {
			s.publish(c, next)
			return nil
		}
	}
}

func (s *Switch) count(ctx context.Context, session *zkmeta.Session) (census, error) {
	cluster, err := session.Cluster.Get(ctx)
	if err != nil {
		return census{}, err
	}
	live, err := session.Brokers.Features(ctx)
	// A broker that is starting counts itself, unless that could undo what the others decide.
	if _, registered := live[s.opts.BrokerID]; err == nil && !registered && len(s.opts.Supported) > 0 {
		live[s.opts.BrokerID] = s.opts.Supported
	}
	return census{cluster: cluster, live: live}, err
}

func (s *Switch) publish(c census, state zkmeta.FeatureState) {
	old := s.current.Load()
	if old.Levels != nil && old.Epoch == state.Epoch && maps.Equal(old.Levels, state.Offered) {
		return
	}
	next := &Offer{Epoch: state.Epoch, Levels: state.Offered, reached: state.Reached, replaced: make(chan struct{})}
	s.current.Store(next)
	close(old.replaced)
	for _, f := range All() {
		switch lacking := c.lacking(state, string(f), f.Level()); {
		case old.On(f) == next.On(f), old.Levels == nil: // no change, or the start
		case next.On(f):
			s.opts.Log.Infof("%s is at level %d", f, f.Level())
		case len(lacking) > 0:
			s.opts.Log.Warnf("%s is off while the brokers %v lack it. Clients that use it fail there until they are restarted", f, lacking)
		default:
			s.opts.Log.Infof("%s is disabled", f)
		}
	}
}
