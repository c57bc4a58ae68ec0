package group

import (
	"cmp"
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
	"github.com/zurau-mq/zurau/broker/group/classic"
	"github.com/zurau-mq/zurau/broker/group/zkcopy"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/broker/replica"
	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/zkmeta"
)

// Options are a Coordinator's dependencies.
type Options struct {
	Config  *config.Broker
	Cluster *metadata.Cache
	// ZooKeeper should serve nothing else, so that copies never delay the controller.
	ZooKeeper *zkmeta.Client
	Codec     *batch.Codec
	Log       *logrus.Entry
	Metrics   prometheus.Registerer
}

// Coordinator serves the groups of the partitions of __consumer_offsets that
// this broker leads. It is that topic's replica.Listener and MarkerListener.
// Its methods keep the slices that they are given.
type Coordinator struct {
	config   *config.Broker
	settings Settings
	cluster  *metadata.Cache
	zk       *zkmeta.Client
	codec    *batch.Codec
	log      *logrus.Entry
	shards   *coordinator.Table[*shard]
	copier   *zkcopy.Copier // nil if copies are off

	commits, rebalances prometheus.Counter

	stop    context.CancelFunc
	workers sync.WaitGroup
}

// New returns a coordinator that leads nothing yet.
func New(o Options) *Coordinator {
	ctx, stop := context.WithCancel(context.Background())
	counter := func(name, help string) prometheus.Counter {
		return promauto.With(o.Metrics).NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	c := &Coordinator{
		config: o.Config, cluster: o.Cluster, zk: o.ZooKeeper, codec: o.Codec, log: o.Log, stop: stop,
		commits:    counter("zurau_group_offset_commits_total", "Offsets written to __consumer_offsets."),
		rebalances: counter("zurau_group_rebalances_total", "Times that a group's partitions were divided anew."),
		settings: Settings{
			InitialRebalanceDelay: o.Config.GroupInitialRebalanceDelay, MaxSize: int(o.Config.GroupMaxSize),
			CommitTimeout: o.Config.OffsetsCommitTimeout, OffsetsRetention: o.Config.OffsetsRetention,
			Consumer: consumerSettings(&o.Config.ConsumerGroups, o.Cluster),
		},
	}
	c.shards = coordinator.NewTable(o.Config.BrokerID, metadata.OffsetsTopic, o.Cluster, o.Log, c.openShard)
	if o.Config.OffsetsZookeeperCopy {
		c.copier = zkcopy.New(zkcopy.Options{
			ZooKeeper: o.ZooKeeper, Cluster: o.Cluster, Log: o.Log, Metrics: o.Metrics,
			MaxZnodes: int(o.Config.OffsetsZookeeperCopyMaxZnodes), ProtectedOnly: o.Config.ZookeeperSetACL,
		})
	}
	c.workers.Go(func() {
		for wait.Sleep(ctx, o.Config.OffsetsRetentionCheckInterval) == nil {
			for _, sh := range c.shards.All() {
				sh.cleaner.expireOffsets()
			}
		}
	})
	return c
}

// Close answers the requests that still wait, and ends every goroutine.
func (c *Coordinator) Close() {
	c.shards.Close()
	c.stop()
	if c.copier != nil {
		c.copier.Close()
	}
	c.workers.Wait()
}

// Elected starts to load a partition's groups.
func (c *Coordinator) Elected(log *replica.CoordinatorLog) { c.shards.Elected(log) }

// Resigned drops a partition's groups.
func (c *Coordinator) Resigned(partition int32) { c.shards.Resigned(partition) }

// MarkerCommitted applies or discards a transaction's offsets.
func (c *Coordinator) MarkerCommitted(log *replica.CoordinatorLog, m replica.Marker, offset int64) {
	if sh, ok := c.shards.Get(log.Partition()); ok && sh.log == log {
		sh.markerCommitted(Marker{ProducerID: m.ProducerID, Commit: m.Commit, Offset: offset})
	}
}

// PartitionsDeleted has every group's offsets in these partitions' topics deleted. It does not wait for that.
func (c *Coordinator) PartitionsDeleted(partitions []common.TopicPartition) {
	topics := map[string]bool{}
	for _, tp := range partitions {
		topics[tp.Topic] = true
	}
	for _, sh := range c.shards.All() {
		sh.cleaner.topicsDeleted(topics)
	}
}

// ask steps a group with the event that wrap makes, and waits for its reply.
func ask[T any](ctx context.Context, c *Coordinator, id string, wrap func(reply func(T)) Event) (sh *shard, result T, err error) {
	sh, err = c.shards.Find(ctx, id)
	if err == nil {
		result, err = coordinator.Ask(ctx, func(reply func(T)) error { return sh.groups.Step(id, wrap(reply)) })
	}
	return sh, result, err
}

// Join returns when the member has a generation, or is refused.
func (c *Coordinator) Join(ctx context.Context, req *kmsg.JoinGroupRequest, clientID, clientHost string) *kmsg.JoinGroupResponse {
	if req.Group == "" {
		return classic.JoinError(req.MemberID, kerr.InvalidGroupID)
	}
	session := time.Duration(req.SessionTimeoutMillis) * time.Millisecond
	if session < c.config.GroupMinSessionTimeout || session > c.config.GroupMaxSessionTimeout {
		return classic.JoinError(req.MemberID, kerr.InvalidSessionTimeout)
	}
	_, resp, err := ask(ctx, c, req.Group, func(reply func(*kmsg.JoinGroupResponse)) Event {
		return Join{Request: req, ClientID: clientID, ClientHost: clientHost, Nonce: classic.NewMemberSuffix(time.Now()), Reply: reply}
	})
	if err != nil {
		return classic.JoinError(req.MemberID, err)
	}
	if resp.ErrorCode == 0 && resp.LeaderID == resp.MemberID {
		c.rebalances.Inc()
	}
	return resp
}

// Sync returns when the member has its assignment, or is refused.
func (c *Coordinator) Sync(ctx context.Context, req *kmsg.SyncGroupRequest) *kmsg.SyncGroupResponse {
	if req.Group == "" {
		return classic.SyncError(kerr.InvalidGroupID)
	}
	_, resp, err := ask(ctx, c, req.Group, func(reply func(*kmsg.SyncGroupResponse)) Event { return Sync{Request: req, Reply: reply} })
	if errors.Is(err, kerr.CoordinatorLoadInProgress) {
		err = kerr.RebalanceInProgress // clients expect no other code here
	}
	if err != nil {
		return classic.SyncError(err)
	}
	return resp
}

// Heartbeat keeps a member's session alive.
func (c *Coordinator) Heartbeat(ctx context.Context, id string, from Identity) error {
	if id == "" {
		return kerr.InvalidGroupID
	}
	_, result, err := ask(ctx, c, id, func(reply func(error)) Event { return Heartbeat{from, reply} })
	if err == nil || errors.Is(err, kerr.CoordinatorLoadInProgress) {
		return result // sessions start anew after the load
	}
	return err
}

// Leave removes members, and returns a result for each once ZooKeeper shows their commits.
func (c *Coordinator) Leave(ctx context.Context, id string, members []Identity) ([]error, error) {
	if id == "" {
		return nil, kerr.InvalidGroupID
	}
	sh, errs, err := ask(ctx, c, id, func(reply func([]error)) Event { return Leave{members, reply} })
	if err == nil {
		sh.flush(ctx, id)
	}
	return errs, err
}

// Delete deletes an empty group, from the log and from ZooKeeper.
func (c *Coordinator) Delete(ctx context.Context, id string) error {
	return c.remove(ctx, id, func(sh *shard) error {
		return coordinator.Do(ctx, func(reply func(error)) error { return sh.groups.Step(id, Delete{reply}) })
	})
}

// DeleteOffsets deletes offsets, from the log and from ZooKeeper.
func (c *Coordinator) DeleteOffsets(ctx context.Context, id string, partitions []common.TopicPartition) (result OffsetsDeleted) {
	if id == "" {
		return OffsetsDeleted{Err: kerr.InvalidGroupID}
	}
	err := c.remove(ctx, id, func(sh *shard) (err error) {
		result, err = coordinator.Ask(ctx, func(reply func(OffsetsDeleted)) error { return sh.groups.Step(id, DeleteOffsets{partitions, reply}) })
		return cmp.Or(err, result.Err)
	})
	if err != nil {
		return OffsetsDeleted{Err: err}
	}
	return result
}

// remove deletes offsets from the log with fromLog, and waits for their znodes to follow.
//
// A copy that stays behind counts for nothing, and any later coordinator removes it. But a znode that
// someone else wrote would become the group's offset. So a deletion in a group that has such
// znodes is acknowledged only once they are gone, and is not begun while ZooKeeper is down.
func (c *Coordinator) remove(ctx context.Context, id string, fromLog func(*shard) error) error {
	sh, err := c.shards.Find(ctx, id)
	if err != nil {
		return err
	}
	var znodes zkcopy.Reading
	if sh.copies != nil {
		znodes, err = sh.copies.Read(ctx, id)
	}
	if err != nil || znodes.Stale && znodes.External {
		return kerr.CoordinatorNotAvailable
	}
	if err := fromLog(sh); err != nil {
		return err
	}
	if !sh.flush(ctx, id) && znodes.External {
		return kerr.CoordinatorNotAvailable
	}
	return nil
}
