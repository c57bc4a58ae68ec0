package txn

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/broker/coordinator"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/broker/replica"
	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/zkmeta"
)

const (
	// callTimeout bounds one try at another broker or at ZooKeeper.
	callTimeout = 30 * time.Second
	// A failed try is repeated when the cluster changes, or after a growing pause.
	firstBackoff, maxBackoff = 10 * time.Millisecond, time.Second
	// warnAfter is how long tries may fail before that is logged.
	warnAfter = 30 * time.Second
)

// Options are a Coordinator's dependencies.
type Options struct {
	ID        int32
	Config    *config.Broker
	Cluster   *metadata.Cache
	Peers     *metadata.Peers
	Replicas  *replica.Manager
	ZooKeeper *zkmeta.Client
	Codec     *batch.Codec
	Log       *logrus.Entry
	Metrics   prometheus.Registerer
}

// Coordinator serves the transactional ids of the partitions of
// __transaction_state that this broker leads. It is that topic's
// replica.Listener, and the broker's replica.Verifier.
type Coordinator struct {
	opts          Options
	shards        *coordinator.Table[*shard]
	ids           producerIDs
	markerSender  *batcher[int64, kmsg.WriteTxnMarkersRequestMarker, markerResults]
	verifications *batcher[string, kmsg.AddPartitionsToTxnRequestTransaction, verificationResults]

	committed, aborted prometheus.Counter
	awaitingMarkers    prometheus.Gauge

	ctx     context.Context
	stop    context.CancelFunc
	mu      sync.Mutex // orders spawn and stop
	workers sync.WaitGroup
}

// New returns a coordinator that leads nothing yet.
func New(o Options) *Coordinator {
	ended := promauto.With(o.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "zurau_transactions_total", Help: "Transactions whose markers are all written, by result.",
	}, []string{"result"})
	c := &Coordinator{
		opts: o, committed: ended.WithLabelValues("commit"), aborted: ended.WithLabelValues("abort"),
		awaitingMarkers: promauto.With(o.Metrics).NewGauge(prometheus.GaugeOpts{
			Name: "zurau_transactions_awaiting_markers", Help: "Transactions that are decided, and whose markers are not all written.",
		}),
	}
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.shards = coordinator.NewTable(o.ID, metadata.TransactionsTopic, o.Cluster, o.Log, c.openShard)
	c.markerSender, c.verifications = newBatcher(c.spawn, c.sendMarkers), newBatcher(c.spawn, c.sendVerifications)
	return c
}

// Close answers the requests that still wait, and ends every goroutine.
func (c *Coordinator) Close() {
	c.shards.Close()
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.workers.Wait()
}

// spawn runs do in a goroutine that Close waits for; after Close, not at all.
func (c *Coordinator) spawn(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() == nil {
		c.workers.Go(do)
	}
}

// retry repeats try until it succeeds, and reports false if ctx ends first.
func (c *Coordinator) retry(ctx context.Context, what string, try func(context.Context) error) bool {
	warnAt := time.Now().Add(warnAfter)
	for pause := firstBackoff; ctx.Err() == nil; pause = min(2*pause, maxBackoff) {
		changed := c.opts.Cluster.Changed()
		tryCtx, cancel := context.WithTimeout(ctx, callTimeout)
		err := try(tryCtx)
		cancel()
		if err == nil {
			return true
		}
		if ctx.Err() == nil && time.Now().After(warnAt) {
			c.opts.Log.WithError(err).Warnf("Cannot %s; still trying", what)
			warnAt = time.Now().Add(10 * warnAfter)
		}
		wait.For(ctx, changed, pause)
	}
	return false
}

// Elected starts to load a partition, and then finishes the transactions that are decided.
func (c *Coordinator) Elected(log *replica.CoordinatorLog) { c.shards.Elected(log) }

// Resigned drops a partition.
func (c *Coordinator) Resigned(partition int32) { c.shards.Resigned(partition) }

func (c *Coordinator) find(ctx context.Context, id string) (*shard, error) {
	if id == "" {
		return nil, kerr.InvalidRequest
	}
	return c.shards.Find(ctx, id)
}

func (c *Coordinator) step(ctx context.Context, id string, ev Event) error {
	sh, err := c.find(ctx, id)
	if err != nil {
		return err
	}
	return sh.machines.Step(id, ev)
}

func (c *Coordinator) view(ctx context.Context, id string, read func(*Machine)) error {
	sh, err := c.find(ctx, id)
	if err != nil {
		return err
	}
	return sh.machines.View(id, read)
}

// InitIdempotent returns the identity of a producer without a transactional id.
func (c *Coordinator) InitIdempotent(ctx context.Context) (Producer, error) {
	id, err := c.newProducerID(ctx)
	return Producer{ID: id}, err
}

// Init gives a transactional id its next producer, and fences the one before.
// current is set if a running producer asks for its next epoch.
func (c *Coordinator) Init(ctx context.Context, id string, timeout time.Duration, current *Producer) (Producer, error) {
	if id != "" && (timeout <= 0 || timeout > c.opts.Config.TransactionMaxTimeout) {
		return Producer{}, kerr.InvalidTransactionTimeout
	}
	return c.withFreshID(ctx, id, func(fresh *int64, reply func(Granted)) Event { return Init{timeout, current, fresh, reply} })
}

// withFreshID sends a request to a machine, and again with a new producer id if it asks for one.
func (c *Coordinator) withFreshID(ctx context.Context, id string, request func(fresh *int64, reply func(Granted)) Event) (Producer, error) {
	for fresh := (*int64)(nil); ; {
		granted, err := coordinator.Ask(ctx, func(reply func(Granted)) error { return c.step(ctx, id, request(fresh, reply)) })
		if err != nil {
			return noProducer(), err
		}
		if !errors.Is(granted.Err, ErrNeedsProducerID) {
			return granted.Producer, granted.Err
		}
		next, err := c.newProducerID(ctx)
		if err != nil {
			return noProducer(), err
		}
		fresh = &next
	}
}

// Add puts partitions into a producer's transaction, which it begins if need be.
func (c *Coordinator) Add(ctx context.Context, id string, p Producer, partitions []common.TopicPartition, connection uint64) error {
	select {
	case err := <-c.StartAdd(ctx, id, p, partitions, connection):
		return err
	case <-ctx.Done():
		return kerr.CoordinatorNotAvailable
	}
}

// StartAdd is Add without the wait for the result.
func (c *Coordinator) StartAdd(ctx context.Context, id string, p Producer, partitions []common.TopicPartition, connection uint64) <-chan error {
	result := make(chan error, 1)
	if err := c.step(ctx, id, Add{p, partitions, connection, func(err error) { result <- err }}); err != nil {
		result <- err
	}
	return result
}

// End commits or aborts, and returns who the producer is from now on. It returns when the decision
// is in the log; the markers follow. It sets the request's FreshID and Reply itself.
func (c *Coordinator) End(ctx context.Context, id string, end End) (Producer, error) {
	return c.withFreshID(ctx, id, func(fresh *int64, reply func(Granted)) Event {
		end.FreshID, end.Reply = fresh, reply
		return end
	})
}

// Includes says whether the open transaction of an id that this broker coordinates includes a partition.
func (c *Coordinator) Includes(ctx context.Context, id string, p Producer, tp common.TopicPartition) (result error) {
	if err := c.view(ctx, id, func(m *Machine) { result = m.Verify(p, tp) }); err != nil {
		return err
	}
	return result
}

// Describe returns the status of a transactional id.
func (c *Coordinator) Describe(ctx context.Context, id string) (status Status, err error) {
	err = c.view(ctx, id, func(m *Machine) { status = m.Status() })
	if err == nil && status.State == kmsg.TransactionStateDead {
		err = kerr.TransactionalIDNotFound
	}
	return status, err
}

// List returns the status of every transactional id that this broker coordinates.
func (c *Coordinator) List(ctx context.Context) (map[string]Status, error) {
	shards, err := c.shards.Loaded(ctx)
	if err != nil {
		return nil, err
	}
	all := map[string]Status{}
	for _, sh := range shards {
		sh.machines.Each(func(m *Machine) {
			if m.status.State != kmsg.TransactionStateDead {
				all[m.id] = m.status
			}
		})
	}
	return all, nil
}
