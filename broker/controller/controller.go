package controller

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/net/client"
	"github.com/zurau-mq/zurau/zkmeta"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// failureBackoff is how long a controller that failed leaves the election to others.
const failureBackoff = time.Second

var errControllerMoved = errors.New("/controller is no longer this broker's")

// Options holds what a Controller needs.
type Options struct {
	Config *config.Live
	// LoadSettings brings topics' settings in Config up to date. Those of a new
	// topic come without a notification.
	LoadSettings func(ctx context.Context, topics []string) error
	// Dialer reaches brokers on control.plane.listener.name if that is set,
	// and else on the listener between brokers.
	Dialer  client.Dialer
	Log     *logrus.Entry
	Metrics prometheus.Registerer
}

// Controller is a broker's candidate in the election of the controller.
type Controller struct {
	opts         Options
	metrics      *metrics
	reconfigured wait.Signal
	active       atomic.Pointer[activeTerm]
}

// New returns a Controller that does nothing until Run.
func New(opts Options) *Controller {
	c := &Controller{opts: opts, metrics: newMetrics(opts.Metrics), reconfigured: wait.NewSignal()}
	opts.Config.OnChange(func(config.Change) { c.reconfigured.Raise() })
	return c
}

// Active reports whether this broker is the controller.
func (c *Controller) Active() bool { return c.active.Load() != nil }

// Handle answers one of the requests that Request lists, with NOT_CONTROLLER
// unless this broker is the controller. If ctx ends first, the answer is
// REQUEST_TIMED_OUT, and the request may still be carried out.
func (c *Controller) Handle(ctx context.Context, req kmsg.Request) kmsg.Response {
	t := c.active.Load()
	if t == nil {
		return Refuse(req, kerr.NotController)
	}
	resp, err := t.call(ctx, func(call uint64) Event { return Request{Call: call, Request: req} })
	if err != nil {
		return Refuse(req, err)
	}
	return resp
}

// AwaitDelivery waits until the other brokers know all that this one has heard
// from its own controller. It does not wait for a broker that fails to answer,
// nor for long, nor at all if this broker is not the controller.
func (c *Controller) AwaitDelivery(ctx context.Context) {
	if t := c.active.Load(); t != nil {
		_, _ = t.call(ctx, func(call uint64) Event { return AwaitDelivery{Call: call} }) // it only ends the wait early
	}
}

// Run stands for election, and serves each term that it wins, until ctx or the
// session ends. The session must hold the broker's registration. Closing it
// gives up /controller.
func (c *Controller) Run(ctx context.Context, session *zkmeta.Session) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changed := wait.NewSignal()
	watcher := session.Watch(ctx, func(zkclient.Change) { changed.Raise() })
	for {
		var wake <-chan struct{}
		var retry <-chan time.Time
		switch err := c.elect(ctx, session, watcher, changed); {
		case ctx.Err() != nil || session.Err() != nil:
			return
		case err == nil:
			continue
		case errors.Is(err, zkclient.ErrNodeExists):
			wake = changed
		case errors.Is(err, zkmeta.ErrMigrating):
			c.opts.Log.WithError(err).Error("Not standing for controller")
			wake = changed
		default:
			c.opts.Log.WithError(err).Error("Cannot serve as controller")
			retry = time.After(failureBackoff)
		}
		select {
		case <-wake:
		case <-retry:
		case <-ctx.Done():
		case <-session.Expired():
		}
	}
}

// elect tries one election. It returns nil after a term that ended because another broker was elected.
func (c *Controller) elect(ctx context.Context, session *zkmeta.Session, watcher *zkclient.Watcher, changed <-chan struct{}) error {
	if err := watcher.Data(ctx, zkmeta.ControllerPath); err != nil {
		return err
	}
	term, err := session.Controller.Elect(ctx, c.opts.Config.Broker().BrokerID)
	if err != nil {
		return err
	}
	log := c.opts.Log.WithField("controller_epoch", term.Epoch)
	log.Info("This broker is the controller")
	err = c.serve(ctx, session, term, changed, log)
	switch {
	case ctx.Err() != nil || session.Err() != nil:
		return err
	case errors.Is(err, errControllerMoved), errors.Is(err, zkclient.ErrFenced):
	default:
		// The cause is kept as text, so that it is not taken for a lost election.
		return errors.Join(errors.New(err.Error()), session.Controller.Resign(ctx, term))
	}
	log.Info("This broker is no longer the controller")
	return nil
}

// serve runs one term, and returns what ended it.
func (c *Controller) serve(ctx context.Context, session *zkmeta.Session, term zkmeta.Term, changed <-chan struct{}, log *logrus.Entry) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	wg.Go(func() { end(awaitControllerMoved(ctx, session, changed)) })

	cfg := c.opts.Config.Broker()
	t := &activeTerm{
		ctx: ctx, end: end, wg: &wg, log: log, metrics: c.metrics,
		dialer: c.opts.Dialer, timeout: cfg.ControllerSocketTimeout,
		machine: NewMachine(c.settings(cfg, term)),
		events:  make(chan Event), requests: make(chan pendingRequest),
		calls: map[uint64]chan<- kmsg.Response{}, connections: map[int32]*connection{},
	}
	c.active.Store(t)
	defer c.active.Store(nil)
	featureFormat := 1
	if cfg.Protocol.AtLeast(3, 3) {
		featureFormat = 2
	}
	err := session.Cluster.EnableFeatures(ctx, term, featureFormat)
	if !endsTerm(err) {
		if err != nil {
			log.WithError(err).Warn("Cannot bring /feature up to date")
		}
		t.store, err = openStore(ctx, session, term, log, c.opts.LoadSettings, t.post, t.background)
	}
	if err != nil {
		end(err)
	} else {
		t.store.ownsOffsets = cfg.Native || cfg.OffsetsZookeeperCopy
		t.run(c.reconfigured)
	}
	return context.Cause(ctx)
}

// awaitControllerMoved returns once the session no longer holds /controller.
func awaitControllerMoved(ctx context.Context, session *zkmeta.Session, changed <-chan struct{}) error {
	for {
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-session.Expired():
			return session.Err()
		}
		switch stat, err := session.Stat(ctx, zkmeta.ControllerPath); {
		case err != nil && !errors.Is(err, zkclient.ErrNoNode):
			return err
		case stat.EphemeralOwner != session.ID():
			return errControllerMoved
		}
	}
}

func (c *Controller) settings(cfg *config.Broker, term zkmeta.Term) Settings {
	live := c.opts.Config
	s := Settings{
		BrokerID: cfg.BrokerID, Epoch: term.Epoch,
		Listener: cfg.InterBrokerListenerName, ControlListener: cfg.InterBrokerListenerName,

		LeaderAndIsrVersion:   cfg.Protocol.LeaderAndIsr,
		UpdateMetadataVersion: cfg.Protocol.UpdateMetadata,
		StopReplicaVersion:    cfg.Protocol.StopReplica,

		DeleteTopics:              cfg.DeleteTopicEnable,
		ImbalancePercent:          int(cfg.LeaderImbalancePerBrokerPercentage),
		ControlledShutdownTimeout: cfg.ControlledShutdownRetryBackoff,

		NewTopicID: metadata.NewTopicID,
		Unclean:    func(topic string) bool { return live.Topic(topic).UncleanLeaderElectionEnable },
		MinISR:     func(topic string, replicas int) int { return live.Topic(topic).MinISR(replicas) },
		GrowTo: func(topic string) int {
			switch {
			case topic == metadata.OffsetsTopic && cfg.Automatic("offsets.topic.replication.factor"):
				return int(cfg.OffsetsTopicReplicationFactor)
			case topic == metadata.TransactionsTopic && cfg.Automatic("transaction.state.log.replication.factor"):
				return int(cfg.TransactionStateLogReplicationFactor)
			}
			return 0
		},
	}
	if cfg.ControlPlaneListenerName != "" {
		s.ControlListener = cfg.ControlPlaneListenerName
	}
	if cfg.AutoLeaderRebalanceEnable {
		s.BalanceEvery = cfg.LeaderImbalanceCheckInterval
	}
	return s
}
