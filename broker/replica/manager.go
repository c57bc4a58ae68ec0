package replica

import (
	"context"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/broker/replica/isr"
	"github.com/zurau-mq/zurau/broker/traffic"
	"github.com/zurau-mq/zurau/logstore"
	"github.com/zurau-mq/zurau/logstore/batch"
)

// Options are what a Manager is made of.
type Options struct {
	ID      int32
	Config  *config.Live
	Store   *logstore.Store
	Codec   *batch.Codec
	Cluster *metadata.Cache
	Peers   *metadata.Peers
	// OnStorageChange is to make the controller send LeaderAndIsr again, because a replica's storage
	// has failed or recovered. It must not block.
	OnStorageChange func()
	// Orphans may be nil.
	Orphans Orphans
	Log     *logrus.Entry
	Metrics prometheus.Registerer
	Topics  *traffic.Topics
}

// Manager holds a broker's replicas, and gives them the roles that the controller decides.
type Manager struct {
	id              int32
	config          *config.Live
	store           *logstore.Store
	codec           *batch.Codec
	cluster         *metadata.Cache
	peers           *metadata.Peers
	onStorageChange func()
	orphans         Orphans
	log             *logrus.Entry
	metrics         *metrics
	topics          *traffic.Topics
	flushBeforeAck  bool
	listeners       map[string]Listener
	verifier        Verifier
	// followersServeReads says that consumers may read from followers, which must then learn of a new
	// high watermark at once.
	followersServeReads bool

	partitions   sync.Map // common.TopicPartition to *Partition
	brokerEpoch  atomic.Int64
	stallChanged atomic.Bool
	rolesChanged atomic.Pointer[chan struct{}] // closed by the next change of roles

	proposer         proposer
	busy             *worklist
	reconfigured     wait.Signal
	leaderThrottle   *throttle
	followerThrottle *throttle

	ctx        context.Context
	cancel     context.CancelFunc
	goroutines sync.WaitGroup

	control         sync.Mutex
	controllerEpoch int32
	origin          isr.Origin             // of the logs that are on the disks
	olderCopies     map[*logstore.Log]bool // the logs that are known to be older copies, until they are given a role
	registered      chan struct{}          // closed by the next SetBrokerEpoch
	fetchers        map[fetcherKey]*fetcher
	// deferred has each partition's latest change of role that waits for a disk.
	deferred map[common.TopicPartition]*roleChange
	// undeleted has the partitions whose deletion waits for a disk.
	undeleted   map[common.TopicPartition]struct{}
	anyDeferred wait.Signal
}

// New returns a Manager whose replicas have no role until the controller gives them one.
func New(o Options) *Manager {
	m := &Manager{
		id: o.ID, config: o.Config, store: o.Store, codec: o.Codec, cluster: o.Cluster, peers: o.Peers,
		onStorageChange: o.OnStorageChange, orphans: o.Orphans, log: o.Log, topics: o.Topics,
		flushBeforeAck:      o.Config.Broker().LogFlushBeforeAck,
		followersServeReads: o.Config.Broker().RackAwareFetch,
		listeners:           map[string]Listener{},
		busy:                newWorklist(),
		reconfigured:        wait.NewSignal(),
		registered:          make(chan struct{}),
		olderCopies:         map[*logstore.Log]bool{},
		fetchers:            map[fetcherKey]*fetcher{},
		deferred:            map[common.TopicPartition]*roleChange{},
		undeleted:           map[common.TopicPartition]struct{}{},
		anyDeferred:         wait.NewSignal(),
	}
	if o.Store.CleanStart() {
		m.origin = isr.AfterCleanStop
	}
	m.brokerEpoch.Store(-1)
	m.rolesChanged.Store(new(make(chan struct{})))
	m.metrics = newMetrics(m, o.Metrics)
	m.proposer = proposer{m: m, pending: newWorklist()}
	m.leaderThrottle, m.followerThrottle = newThrottles(o.ID, o.Config)
	m.ctx, m.cancel = context.WithCancel(context.Background())
	o.Config.OnChange(func(config.Change) { m.reconfigured.Raise() })
	for _, run := range []func(context.Context){m.tickBusy, m.reviewAll, m.applyDeferred, m.proposer.run} {
		m.goroutines.Go(func() { run(m.ctx) })
	}
	return m
}

// Listen reports the leadership of a topic's partitions to l. Call it before SetBrokerEpoch.
func (m *Manager) Listen(topic string, l Listener) { m.listeners[topic] = l }

// SetVerifier has transactional writes verified by v. Call it before SetBrokerEpoch.
func (m *Manager) SetVerifier(v Verifier) { m.verifier = v }

// SetBrokerEpoch reports that the broker has registered.
func (m *Manager) SetBrokerEpoch(epoch int64) {
	m.control.Lock()
	defer m.control.Unlock()
	if m.ctx.Err() == nil {
		m.brokerEpoch.Store(epoch)
		close(m.registered)
		m.registered = make(chan struct{})
	}
}

// BrokerEpoch returns the epoch of the broker's registration, or -1 while it has none.
func (m *Manager) BrokerEpoch() int64 { return m.brokerEpoch.Load() }

// Fence reports that the registration is gone. Every replica stops leading and following. Each
// will accept its present leader epoch again.
func (m *Manager) Fence() {
	m.control.Lock()
	defer m.unlockControl()
	m.brokerEpoch.Store(-1)
	clear(m.deferred)
	for p := range m.Partitions() {
		p.stop()
	}
}

// DistrustAll reports that ZooKeeper has gone back to an older copy, whose ISRs may be wrong. Each
// replica that is then elected hands the lead to any that has more. Call it while not registered.
func (m *Manager) DistrustAll() {
	m.control.Lock()
	defer m.control.Unlock()
	m.origin = isr.AfterRestore
	for p := range m.Partitions() {
		p.mu.Lock()
		p.trust = isr.NewTrust(m.origin)
		p.mu.Unlock()
	}
}

// DistrustLogs reports the logs whose disks are older copies. Call it before the first registration.
func (m *Manager) DistrustLogs(logs []*logstore.Log) {
	m.control.Lock()
	defer m.control.Unlock()
	for _, log := range logs {
		m.olderCopies[log] = true
	}
}

// Close stops every replica and ends the Manager's goroutines. It leaves the store open.
func (m *Manager) Close() {
	m.cancel()
	m.Fence()
	m.goroutines.Wait()
}

// Partition finds a replica without taking a lock. The error is the one to give a client.
func (m *Manager) Partition(topic string, partition int32) (*Partition, error) {
	if p := m.lookup(common.TopicPartition{Topic: topic, Partition: partition}); p != nil {
		return p, nil
	}
	if _, exists := m.cluster.Load().Partition(common.TopicPartition{Topic: topic, Partition: partition}); exists {
		return nil, kerr.NotLeaderForPartition
	}
	return nil, kerr.UnknownTopicOrPartition
}

// AwaitLead returns a partition that the cluster knows this broker to lead, once its LeaderAndIsr
// request has come too. It returns nil for any other, and after the deadline.
func (m *Manager) AwaitLead(ctx context.Context, id common.TopicPartition, deadline time.Time) *Partition {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	for {
		rolesChanged := *m.rolesChanged.Load()
		known, ok := m.cluster.Load().Partition(id)
		if !ok || known.Leader != m.id || m.BrokerEpoch() < 0 {
			return nil
		}
		if p := m.lookup(id); p != nil {
			if leader, epoch := p.Leader(); leader == m.id {
				return p
			} else if epoch >= known.LeaderEpoch {
				return nil
			}
		}
		select {
		case <-rolesChanged:
		case <-ctx.Done():
			return nil
		}
	}
}

// Partitions yields every replica, in no order.
func (m *Manager) Partitions() iter.Seq[*Partition] {
	return func(yield func(*Partition) bool) {
		m.partitions.Range(func(_, p any) bool { return yield(p.(*Partition)) })
	}
}

func (m *Manager) lookup(id common.TopicPartition) *Partition {
	found, _ := m.partitions.Load(id)
	p, _ := found.(*Partition)
	return p
}

func (m *Manager) live(broker int32) bool {
	_, ok := m.cluster.Load().Broker(broker)
	return ok
}
