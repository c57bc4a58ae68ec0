package member

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/logstore"
	"github.com/zurau-mq/zurau/net/client"
	"github.com/zurau-mq/zurau/zkmeta"
)

const (
	// javaSession is Kafka's default session, which a dead holder of the id may have had.
	javaSession = 18 * time.Second
	// expirySlack covers ZooKeeper's tick, by which it rounds a session up.
	expirySlack = 4 * time.Second
	// outagePatience bounds a handover while ZooKeeper, which the controller needs for it, is out of reach.
	outagePatience = time.Second
)

// Options holds what a Member needs.
type Options struct {
	Config    *config.Live // with the broker's id
	ZooKeeper zkmeta.Options
	ClusterID string
	// Listeners are the advertised ones, with their real ports. They must be open already.
	Listeners []config.Listener
	Release   string
	Store     *logstore.Store
	// Peers reaches the controller; Dialer, the listener between brokers.
	Peers  *metadata.Peers
	Dialer client.Dialer

	// OnRegistered and OnLost are called in turn, from one goroutine. OnLost
	// must stop the broker from leading, coordinating and controlling. It is
	// called at a shutdown too, after the handover.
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

	stopping   context.Context
	stop       context.CancelFunc
	aborted    context.Context // ends the handover
	abort      context.CancelFunc
	dirChanged chan struct{}
	registered chan struct{}
	done       chan struct{}
	err        error // set before done is closed

	// These belong to run.
	session *zkmeta.Session
	holder  zkmeta.Life // the registration that stands in the way
	own     zkmeta.Life
	former  []int64 // the sessions that this process has had
	life    *life

	handoverErr error
}

// life is what runs while the broker is registered.
type life struct {
	cancel context.CancelFunc
	wg     sync.WaitGroup
	held   context.Context // ends with the registration, or when the handover is given up
}

// Prepare creates the znodes that every broker needs, and returns the cluster's
// identity, which it makes up for a new one.
func Prepare(ctx context.Context, session *zkmeta.Session) (zkmeta.Cluster, error) {
	cluster, err := session.EnsureCluster(ctx, metadata.NewTopicID().String())
	if err != nil {
		return cluster, err
	}
	return cluster, session.EnsureBasePaths(ctx)
}

// New returns a Member that does nothing until Start. Prepare must have run.
func New(opts Options) *Member {
	m := &Member{
		opts: opts, id: opts.Config.Broker().BrokerID, metrics: newMetrics(opts.Metrics),
		dirChanged: make(chan struct{}, 1), registered: make(chan struct{}), done: make(chan struct{}),
	}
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
func (m *Member) LogDirChanged() { signal(m.dirChanged) }

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (m *Member) run() {
	defer close(m.done)
	defer m.abort()
	cfg := m.opts.Config.Broker()
	settings := Settings{BrokerID: m.id, ExpiryPatience: max(cfg.ZookeeperSessionTimeout, javaSession) + expirySlack}
	if cfg.ControlledShutdownEnable {
		settings.HandoverPatience = time.Duration(cfg.ControlledShutdownMaxRetries) * max(cfg.ControlledShutdownRetryBackoff, time.Second)
	}
	machine := NewMachine(settings)
	var last Result
	action := Action{Kind: Connect}
	for ; action.Kind != End; action = machine.Step(time.Now(), last) {
		handingOver := action.Kind == HandOver
		last = m.do(action)
		switch {
		case handingOver:
			m.handoverErr = last.Err
		case m.stopping.Err() != nil && action.Kind != Register:
			last = Result{Outcome: Stopping}
		case last.Err != nil && !last.Fatal && m.own.Epoch != 0:
			m.opts.Log.WithError(last.Err).Warn("Cannot register in ZooKeeper; trying again")
		}
	}
	if m.handoverErr != nil && m.aborted.Err() == nil {
		m.opts.Log.WithError(m.handoverErr).Warn("Stopping without a controlled shutdown")
	}
	m.leave()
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
		m.holder, err = m.session.Challenge(ctx, m.holder)
		return resultOf(err)
	case Pause:
		if m.life != nil {
			ctx = m.aborted // between two tries of the handover
		}
		sleepUntil(ctx, a.Until)
		return Result{}
	case Listen:
		answered, err := m.session.Answered(ctx, m.holder)
		if answered {
			return Result{Outcome: Vetoed}
		}
		return resultOf(err)
	case Evict:
		return resultOf(m.session.Evict(ctx, m.holder))
	case AwaitExpiry:
		return Result{Err: m.awaitExpiry(ctx, a.Until)}
	case SelfFence:
		return Result{Err: m.selfFence(ctx)}
	case Register:
		return m.register(ctx, a.FalseAlarm)
	case Serve:
		return m.serve()
	case HandOver:
		return m.handOver(a.Until)
	default:
		panic(fmt.Sprintf("member: action %d is not a Machine's", a.Kind))
	}
}

// resultOf translates the end of a call on a witness.
func resultOf(err error) Result {
	switch {
	case errors.Is(err, zkmeta.ErrNoNode):
		return Result{Outcome: Vacant}
	case errors.Is(err, zkmeta.ErrBadVersion):
		return Result{Outcome: Vetoed}
	}
	return Result{Err: err}
}

func sleepUntil(ctx context.Context, t time.Time) {
	ctx, cancel := context.WithDeadline(ctx, t)
	defer cancel()
	<-ctx.Done()
}

// leave ends the life and the session, and with that the registration.
func (m *Member) leave() {
	if l := m.life; l != nil {
		m.life = nil
		m.metrics.registered.Set(0)
		m.opts.OnLost()
		l.cancel()
		l.wg.Wait()
	}
	if m.session != nil {
		m.session.Close()
		m.session = nil
	}
}

func (m *Member) connect(ctx context.Context) Result {
	m.leave()
	session, err := zkmeta.Connect(ctx, m.opts.ZooKeeper)
	if err != nil {
		return Result{Err: err}
	}
	m.session = session
	// The server may lag behind the one that the last session wrote to.
	if err := session.Sync(ctx); err != nil {
		return Result{Err: err}
	}
	cluster, err := session.Cluster(ctx)
	if errors.Is(err, zkmeta.ErrNoNode) || err == nil && cluster.ID != m.opts.ClusterID {
		return Result{Fatal: true, Err: fmt.Errorf("ZooKeeper at %s no longer holds cluster %s", m.opts.ZooKeeper.Connect, m.opts.ClusterID)}
	}
	return Result{Err: err}
}

func (m *Member) registration() zkmeta.Broker {
	b := zkmeta.Broker{ID: m.id, Rack: m.opts.Config.Broker().BrokerRack}
	for _, l := range m.opts.Listeners {
		b.Endpoints = append(b.Endpoints, zkmeta.Endpoint{Listener: l.Name, Protocol: l.Protocol.String(), Host: l.Host, Port: l.Port})
	}
	return b
}

func (m *Member) inspect(ctx context.Context) Result {
	var err error
	m.holder, err = m.session.Life(ctx, m.id)
	switch {
	case errors.Is(err, zkmeta.ErrMalformed), errors.Is(err, zkmeta.ErrNewerFormat), err == nil && m.holder.Witness == nil:
		return Result{Outcome: HeldByJava}
	case err != nil:
		return resultOf(err)
	}
	ids := m.opts.Store.DirIDs()
	twin := slices.ContainsFunc(ids, func(id string) bool { return slices.Contains(m.holder.Witness.DirectoryIDs, id) })
	switch {
	case slices.Contains(m.former, m.holder.Session), twin && m.own.Epoch == 0 && slices.Equal(m.holder.Endpoints, m.registration().Endpoints):
		return Result{Outcome: HeldBySelf}
	case twin:
		return Result{Outcome: HeldByTwin}
	}
	return Result{Outcome: HeldByZurau}
}

func (m *Member) awaitExpiry(ctx context.Context, until time.Time) error {
	m.opts.Log.Infof("Broker id %d is still registered; waiting for that session to expire", m.id)
	waiting, changed := context.WithDeadline(ctx, until)
	defer changed()
	if err := m.session.Watch(waiting, func(zkmeta.Change) { changed() }).Data(ctx, zkmeta.BrokerPath(m.id)); err != nil {
		return err
	}
	if _, err := m.session.Stat(ctx, zkmeta.BrokerPath(m.id)); err != nil {
		return resultOf(err).Err
	}
	select {
	case <-waiting.Done():
	case <-m.session.Expired():
	}
	return m.session.Err()
}

func (m *Member) register(ctx context.Context, falseAlarm bool) Result {
	if falseAlarm {
		if err := m.session.ReportFalseAlarm(ctx, m.id); errors.Is(err, zkmeta.ErrNewerFormat) {
			m.opts.Log.WithError(err).Warn("This broker is not exempt from another eviction")
		} else if err != nil {
			return Result{Err: err}
		}
	}
	m.former = append(m.former, m.session.ID())
	ids := m.opts.Store.DirIDs()
	own, err := m.session.Register(ctx, m.registration(), zkmeta.Witness{Release: m.opts.Release, DirectoryIDs: ids})
	if errors.Is(err, zkmeta.ErrNodeExists) {
		return Result{Outcome: Taken}
	} else if err != nil {
		return Result{Err: err}
	}
	first := m.own.Epoch == 0
	m.own, m.former = own, []int64{m.session.ID()}
	m.begin()
	if first {
		close(m.registered)
	} else {
		m.opts.Log.Info("Registered in ZooKeeper again")
	}
	return Result{}
}

// begin starts what runs for the length of a registration.
func (m *Member) begin() {
	ctx, cancel := context.WithCancel(context.Background())
	held, lose := context.WithCancelCause(m.aborted)
	l := &life{cancel: cancel, held: held}
	session, own := m.session, m.own
	m.life = l
	m.metrics.registered.Set(1)
	m.opts.OnRegistered(session, own.Epoch)
	l.wg.Go(func() { lose(session.Defend(ctx, own)) })
	l.wg.Go(func() { m.announceDirChanges(ctx, session) })
	if m.opts.Config.Broker().BrokerFastFailoverEnable {
		l.wg.Go(func() { m.guard(ctx, session) })
	}
}

func (m *Member) serve() Result {
	select {
	case <-m.stopping.Done():
	case <-m.life.held.Done():
	}
	if m.stopping.Err() != nil || m.aborted.Err() != nil {
		<-m.stopping.Done()
		return Result{Outcome: Stopping}
	}
	m.metrics.lost.Inc()
	err := context.Cause(m.life.held)
	if errors.Is(err, zkmeta.ErrDeregistered) {
		m.metrics.falseAlarms.Inc()
		m.opts.Log.Warn("This broker's registration was deleted while it ran; registering again")
		return Result{Outcome: Evicted}
	}
	m.opts.Log.WithError(err).Warn("This broker lost its registration; registering again")
	return Result{Outcome: Expired}
}

func (m *Member) announceDirChanges(ctx context.Context, session *zkmeta.Session) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.dirChanged:
		}
		if err := session.AnnounceLogDirFailure(ctx, m.id); err != nil && ctx.Err() == nil && session.Err() == nil {
			m.opts.Log.WithError(err).Warn("Cannot tell the controller about the log directories; trying again")
			sleepUntil(ctx, time.Now().Add(failurePause))
			m.LogDirChanged()
		}
	}
}

// handOver succeeds if the controller did what it could. Asking again for
// partitions that remain is of no use: a Java controller lets nobody join the
// ISR of a broker that is stopping, and Zurau's has already waited.
func (m *Member) handOver(until time.Time) Result {
	if m.life.held.Err() != nil {
		return Result{}
	}
	outage := !m.session.Connected()
	if outage {
		until = time.Now().Add(outagePatience)
	}
	ctx, cancel := context.WithDeadline(m.life.held, until)
	defer cancel()
	req := kmsg.NewPtrControlledShutdownRequest()
	req.Version, req.BrokerID, req.BrokerEpoch = m.opts.Config.Broker().Protocol.ControlledShutdown, m.id, m.own.Epoch
	answer, err := m.opts.Peers.AskController(ctx, req)
	if err != nil {
		return Result{Err: err, Fatal: outage}
	}
	resp := answer.(*kmsg.ControlledShutdownResponse)
	if n := len(resp.PartitionsRemaining); n > 0 {
		m.opts.Log.Infof("%d partitions have no other replica in sync, and go offline with this broker", n)
	}
	return Result{Err: kerr.ErrorForCode(resp.ErrorCode), Fatal: outage}
}
