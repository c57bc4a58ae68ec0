// Package coordinator is what the group and the transaction coordinator share:
// following the leadership of an internal topic's partitions, and running many small
// state machines.
//
// Table and Machines are safe for concurrent use. Neither holds a lock while an
// effect runs. docs/architecture.md has the order of the locks.
package coordinator

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/time/rate"

	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/broker/replica"
)

const (
	// loadTimeout is how long a request waits for its partition to load. Most
	// load in less time than a client would back off.
	loadTimeout = 2 * time.Second
	// reloadPause is the wait before a load that failed is tried again.
	reloadPause = 10 * time.Second
)

// Shard is what a coordinator keeps for one partition in one leader epoch.
type Shard interface {
	// Load reads the partition. After an error it is called again.
	Load() error
	// Close answers every request that still waits. Load has returned.
	Close()
}

// Table holds a Shard for each partition of an internal topic that the broker
// leads. It is that topic's replica.Listener.
type Table[S Shard] struct {
	broker  int32
	topic   string
	cluster *metadata.Cache
	log     *logrus.Entry
	open    func(context.Context, *replica.CoordinatorLog) S
	// warnings bounds the lines about failed writes, since an outage fails every commit.
	warnings *rate.Limiter

	mu      sync.RWMutex
	led     map[int32]*leadership[S] // nil once closed
	workers sync.WaitGroup
}

// leadership is one leader epoch in which the broker leads a partition.
type leadership[S Shard] struct {
	shard  S
	ctx    context.Context
	cancel context.CancelFunc
	loaded chan struct{} // closed when the load has succeeded or the leadership is over
}

// NewTable returns an empty table. open makes a shard without blocking; its
// context ends with the leadership.
func NewTable[S Shard](broker int32, topic string, cluster *metadata.Cache, log *logrus.Entry, open func(context.Context, *replica.CoordinatorLog) S) *Table[S] {
	return &Table[S]{
		broker: broker, topic: topic, cluster: cluster, log: log, open: open,
		warnings: rate.NewLimiter(1, 20), led: map[int32]*leadership[S]{},
	}
}

// LogFailedWrite logs err, if there is one, for a group or transactional id. Its client gets only a code.
func (t *Table[S]) LogFailedWrite(id string, err error) {
	if err == nil || !t.warnings.Allow() {
		return
	}
	level := logrus.WarnLevel
	if errors.Is(err, kerr.NotLeaderForPartition) { // as in every move of a leader
		level = logrus.InfoLevel
	}
	t.log.WithError(err).WithFields(logrus.Fields{"topic": t.topic, "id": id}).Log(level, "A coordinator's write has failed")
}

// Elected starts to load a partition.
func (t *Table[S]) Elected(log *replica.CoordinatorLog) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.led == nil {
		return
	}
	t.end(log.Partition())
	ctx, cancel := context.WithCancel(context.Background())
	l := &leadership[S]{shard: t.open(ctx, log), ctx: ctx, cancel: cancel, loaded: make(chan struct{})}
	t.led[log.Partition()] = l
	t.workers.Go(func() { t.load(log.Partition(), l) })
}

func (t *Table[S]) load(partition int32, l *leadership[S]) {
	defer close(l.loaded)
	for {
		err := l.shard.Load()
		if err == nil || l.ctx.Err() != nil {
			return
		}
		if !errors.Is(err, kerr.NotLeaderForPartition) {
			t.log.WithError(err).Errorf("Cannot load %s-%d, so its clients must wait.", t.topic, partition)
		}
		if wait.Sleep(l.ctx, reloadPause) != nil {
			return
		}
	}
}

// Resigned drops a partition.
func (t *Table[S]) Resigned(partition int32) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.end(partition)
}

func (t *Table[S]) end(partition int32) {
	if l := t.led[partition]; l != nil {
		delete(t.led, partition)
		l.cancel()
		t.workers.Go(func() {
			<-l.loaded
			l.shard.Close()
		})
	}
}

// Close drops every partition.
func (t *Table[S]) Close() {
	t.mu.Lock()
	for partition := range t.led {
		t.end(partition)
	}
	t.led = nil
	t.mu.Unlock()
	t.workers.Wait()
}

// Find returns the loaded shard of a group or transactional id. It fails with
// NOT_COORDINATOR, or after a short wait with COORDINATOR_LOAD_IN_PROGRESS.
func (t *Table[S]) Find(ctx context.Context, id string) (none S, err error) {
	if len(id) > math.MaxInt16 {
		return none, kerr.InvalidRequest // no record's key could hold it
	}
	partition, _ := Locate(t.cluster.Load(), t.topic, id)
	t.mu.RLock()
	l := t.led[partition]
	t.mu.RUnlock()
	if l == nil {
		return none, kerr.NotCoordinator
	}
	if !wait.For(ctx, l.loaded, loadTimeout) {
		return none, kerr.CoordinatorLoadInProgress
	}
	if l.ctx.Err() != nil {
		return none, kerr.NotCoordinator
	}
	return l.shard, nil
}

// Get returns a partition's shard, loaded or not.
func (t *Table[S]) Get(partition int32) (shard S, ok bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if l := t.led[partition]; l != nil {
		return l.shard, true
	}
	return shard, false
}

// All returns every shard, loaded or not.
func (t *Table[S]) All() (shards []S) {
	for _, l := range t.current() {
		shards = append(shards, l.shard)
	}
	return shards
}

// Loaded returns the loaded shards. It waits briefly for the others, and adds
// COORDINATOR_LOAD_IN_PROGRESS if any is left out.
func (t *Table[S]) Loaded(ctx context.Context) (shards []S, err error) {
	deadline := time.Now().Add(loadTimeout)
	if t.behind() {
		err = kerr.CoordinatorLoadInProgress
	}
	for _, l := range t.current() {
		if !wait.For(ctx, l.loaded, time.Until(deadline)) {
			err = kerr.CoordinatorLoadInProgress
		} else if l.ctx.Err() == nil {
			shards = append(shards, l.shard)
		}
	}
	return shards, err
}

// behind reports whether the metadata names this broker as the leader of a partition for which
// Elected has not been called yet. A broker that starts gets the metadata first.
func (t *Table[S]) behind() bool {
	topic := t.cluster.Load().Topics[t.topic]
	return topic != nil && slices.ContainsFunc(topic.Partitions, func(p metadata.Partition) bool {
		_, given := t.Get(p.Index)
		return p.Leader == t.broker && !given
	})
}

func (t *Table[S]) current() (all []*leadership[S]) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, l := range t.led {
		all = append(all, l)
	}
	return all
}
