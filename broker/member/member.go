package member

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/logstore"
	"github.com/zurau-mq/zurau/logstore/disk"
	"github.com/zurau-mq/zurau/net/client"
	"github.com/zurau-mq/zurau/zkmeta"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

const (
	// kafkaSessionTimeout is Kafka's default session, which a dead holder of the id may have had.
	kafkaSessionTimeout = 18 * time.Second
	// expirySlack covers ZooKeeper's tick, by which it rounds a session up.
	expirySlack = 4 * time.Second
)

// Options holds what a Member needs.
type Options struct {
	Config    *config.Live // with the broker's id
	ZooKeeper zkclient.Options
	ClusterID string
	// Listeners are the advertised ones, with their real ports. They must be open already.
	Listeners []config.Listener
	Release   string
	Features  zkmeta.Levels
	Store     *logstore.Store
	// FS holds the store's directories.
	FS disk.FS
	// Peers reaches the controller; Dialer, the listener between brokers.
	Peers  *metadata.Peers
	Dialer client.Dialer

	// CheckTree, if set, is called with each new session, before the broker writes to ZooKeeper.
	CheckTree func(context.Context, *zkmeta.Session) error
	// OnStale is called before the first registration with the logs that are in older copies of their directories.
	OnStale func([]*logstore.Log)
	// OnRegistered and OnLost are called in turn, from one goroutine. OnLost
	// must stop the broker from leading, coordinating and controlling. It is
	// called at a shutdown too, after the controlled shutdown.
	OnRegistered func(session *zkmeta.Session, brokerEpoch int64)
	OnLost       func()

	Log     *logrus.Entry
	Metrics prometheus.Registerer
}

// Member is a broker's place in the cluster.
type Member struct {
	opts    Options
	id      int32
	metrics metrics
	dirs    *directories

	stopping   context.Context
	stop       context.CancelFunc
	aborted    context.Context // ends the controlled shutdown
	abort      context.CancelFunc
	dirChanged wait.Signal
	registered chan struct{}
	done       chan struct{}
	err        error // set before done is closed

	// Only the goroutine of run uses these.
	session     *zkmeta.Session
	holder      zkmeta.Registration // the registration that stands in the way
	own         zkmeta.Registration
	ownSessions []int64 // the sessions that this process has had
	tasks       *registeredTasks

	shutdownErr error
}

// New returns a Member that does nothing until Start. Prepare must have run.
func New(opts Options) *Member {
	m := &Member{
		opts: opts, id: opts.Config.Broker().BrokerID, metrics: newMetrics(opts.Metrics),
		dirChanged: wait.NewSignal(), registered: make(chan struct{}), done: make(chan struct{}),
	}
	m.dirs = newDirectories(opts)
	m.aborted, m.abort = context.WithCancel(context.Background())
	m.stopping, m.stop = context.WithCancel(m.aborted)
	return m
}

// Start returns once the broker has fenced itself and registered. From then on
// it registers again whenever it must. After an error nothing is left running.
func (m *Member) Start(ctx context.Context) error {
	go m.run()
	select {
	case <-m.registered:
		return nil
	case <-m.done:
		return m.err
	case <-ctx.Done():
		m.abort()
		<-m.done
		return ctx.Err()
	}
}

// Shutdown hands the broker's partitions over, for as long as ctx and the
// settings allow, and deregisters. Call it after Start, and before the
// listeners close.
func (m *Member) Shutdown(ctx context.Context) {
	if ctx.Err() != nil {
		m.abort()
	}
	defer context.AfterFunc(ctx, m.abort)()
	m.stop()
	<-m.done
}

// Done is closed when the membership is over: after Shutdown, or when the
// broker cannot register again and must stop.
func (m *Member) Done() <-chan struct{} { return m.done }

// Err says, once Done is closed, why the broker must stop. It is nil after Shutdown.
func (m *Member) Err() error { return m.err }

// LogDirChanged has the controller ask again which of this broker's replicas
// have failed storage. It does not block.
func (m *Member) LogDirChanged() { m.dirChanged.Raise() }

func (m *Member) run() {
	defer close(m.done)
	defer m.abort()
	cfg := m.opts.Config.Broker()
	settings := Settings{BrokerID: m.id, ExpiryTimeout: max(cfg.ZookeeperSessionTimeout, kafkaSessionTimeout) + expirySlack}
	if cfg.ControlledShutdownEnable {
		settings.ShutdownTimeout = time.Duration(cfg.ControlledShutdownMaxRetries) * max(cfg.ControlledShutdownRetryBackoff, time.Second)
	}
	machine := NewMachine(settings)
	var last Result
	action := Action{Kind: Connect}
	for ; action.Kind != End; action = machine.Step(time.Now(), last) {
		shuttingDown := action.Kind == ControlledShutdown
		last = m.do(action)
		switch {
		case shuttingDown:
			m.shutdownErr = last.Err
		case m.stopping.Err() != nil && action.Kind != Register:
			last = Result{Outcome: Stopping}
		case last.Err != nil && !last.Fatal && m.own.Epoch != 0:
			m.opts.Log.WithError(last.Err).Warn("Cannot register in ZooKeeper; trying again")
		}
	}
	if m.shutdownErr != nil && m.aborted.Err() == nil {
		m.opts.Log.WithError(m.shutdownErr).Warn("Stopping without a controlled shutdown")
	}
	if m.tasks != nil && m.session.Connected() {
		// From here on, a copy of the disks that was made during this run is known to be old.
		ctx, cancel := context.WithTimeout(m.tasks.active, outageTimeout)
		_ = m.dirs.advance(ctx, m.session) // without it, such a copy gets a second opinion
		cancel()
	}
	m.deregister()
	if m.stopping.Err() == nil {
		m.err = action.Err
	}
}

func (m *Member) do(a Action) Result {
	ctx := m.stopping
	switch a.Kind {
	case Connect:
		return m.connect(ctx)
	case Inspect:
		return m.inspect(ctx)
	case Challenge:
		var err error
		m.holder, err = m.session.Incarnations.Challenge(ctx, m.holder)
		return resultOf(err)
	case Pause:
		if m.tasks != nil {
			ctx = m.aborted // between two tries of the controlled shutdown
		}
		sleepUntil(ctx, a.Until)
		return Result{}
	case CheckVeto:
		answered, err := m.session.Incarnations.Answered(ctx, m.holder)
		if answered {
			return Result{Outcome: Vetoed}
		}
		return resultOf(err)
	case Evict:
		return resultOf(m.session.Incarnations.Evict(ctx, m.holder))
	case AwaitExpiry:
		return Result{Err: m.awaitExpiry(ctx, a.Until)}
	case SelfFence:
		return Result{Err: m.selfFence(ctx)}
	case Register:
		return m.register(ctx, a.FalseAlarm)
	case Serve:
		return m.serve()
	case ControlledShutdown:
		return m.controlledShutdown(a.Until)
	default:
		panic(fmt.Sprintf("member: action %d is not a Machine's", a.Kind))
	}
}

// resultOf translates the end of a call on an incarnation node.
func resultOf(err error) Result {
	switch {
	case errors.Is(err, zkclient.ErrNoNode):
		return Result{Outcome: Vacant}
	case errors.Is(err, zkclient.ErrBadVersion):
		return Result{Outcome: Vetoed}
	}
	return Result{Err: err}
}

func sleepUntil(ctx context.Context, t time.Time) {
	ctx, cancel := context.WithDeadline(ctx, t)
	defer cancel()
	<-ctx.Done()
}
