package reassign

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/admin"
	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
	"github.com/zurau-mq/zurau/zkmeta"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// replicaMap gives brokers for each partition.
type replicaMap map[common.TopicPartition][]int32

// A placement is where a cluster's replicas are.
type placement struct {
	live     []zkmeta.Broker
	replicas replicaMap                      // during a move, both the old and the new replicas
	leaders  map[common.TopicPartition]int32 // known only through brokers
	inSync   replicaMap                      // likewise
	moving   map[common.TopicPartition]ongoingMove
}

type ongoingMove struct{ adding, removing []int32 }

func newPlacement() placement {
	return placement{replicas: replicaMap{}, inSync: replicaMap{}, leaders: map[common.TopicPartition]int32{}, moving: map[common.TopicPartition]ongoingMove{}}
}

func (p placement) liveIDs() (ids []int32) {
	for _, b := range p.live {
		ids = append(ids, b.ID)
	}
	slices.Sort(ids)
	return ids
}

// source is a partition's replicas without those being added.
func (p placement) source(tp common.TopicPartition) []int32 {
	return except(p.replicas[tp], p.moving[tp].adding)
}

// target is a partition's replicas without those being removed.
func (p placement) target(tp common.TopicPartition) []int32 {
	return except(p.replicas[tp], p.moving[tp].removing)
}

// targetsWith returns where the moves under way and those of plan will end.
func (p placement) targetsWith(plan replicaMap) replicaMap {
	targets := replicaMap{}
	for tp := range p.moving {
		targets[tp] = p.target(tp)
	}
	maps.Copy(targets, plan)
	return targets
}

func except(ids, unwanted []int32) []int32 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return slices.Contains(unwanted, id) })
}

// A mover is one of the two ways to move replicas.
type mover interface {
	placement() (placement, error)
	// move starts moves, and cancels those whose replicas are nil.
	move(replicaMap) error
	configure(kind kmsg.ConfigResourceType, edits map[string][]config.Edit) error
}

func openMover(c *command.Call) (mover, error) {
	if c.IsSet("zookeeper") {
		session, err := connect.ZooKeeper(c, "zookeeper")
		return zookeeperMover{c, session}, err
	}
	client, err := connect.Admin(c)
	return brokerMover{c, client}, err
}

type brokerMover struct {
	*command.Call
	client connect.Client
}

// placement asks for the moves first, so that one which ends meanwhile is not taken for one that failed.
func (m brokerMover) placement() (placement, error) {
	p := newPlacement()
	moves, err := connect.Reassignments(m.Ctx, m.client.Kgo)
	if err != nil {
		return p, err
	}
	cluster, err := kmsg.NewPtrMetadataRequest().RequestWith(m.Ctx, m.client.Kgo)
	if err != nil {
		return p, err
	}
	for _, b := range cluster.Brokers {
		p.live = append(p.live, zkmeta.Broker{ID: b.NodeID, Rack: *cmp.Or(b.Rack, new(""))})
	}
	for _, topic := range cluster.Topics {
		for _, partition := range topic.Partitions {
			tp := common.TopicPartition{Topic: *topic.Topic, Partition: partition.Partition}
			p.replicas[tp], p.leaders[tp], p.inSync[tp] = partition.Replicas, partition.Leader, partition.ISR
		}
	}
	for tp, move := range moves {
		p.replicas[tp], p.moving[tp] = move.Replicas, ongoingMove{move.AddingReplicas, move.RemovingReplicas}
	}
	return p, nil
}

func (m brokerMover) move(moves replicaMap) error {
	request := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	for _, tp := range common.SortedPartitions(moves) {
		if n := len(request.Topics); n == 0 || request.Topics[n-1].Topic != tp.Topic {
			request.Topics = append(request.Topics, kmsg.AlterPartitionAssignmentsRequestTopic{Topic: tp.Topic})
		}
		topic := &request.Topics[len(request.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.AlterPartitionAssignmentsRequestTopicPartition{Partition: tp.Partition, Replicas: moves[tp]})
	}
	reply, err := request.RequestWith(m.Ctx, m.client.Kgo)
	if err != nil {
		return err
	}
	failures := []error{connect.ReplyError(reply.ErrorCode, reply.ErrorMessage)}
	for _, topic := range reply.Topics {
		for _, partition := range topic.Partitions {
			if err := connect.ReplyError(partition.ErrorCode, partition.ErrorMessage); err != nil {
				failures = append(failures, fmt.Errorf("%s-%d: %w", topic.Topic, partition.Partition, err))
			}
		}
	}
	return errors.Join(failures...)
}

func (m brokerMover) configure(kind kmsg.ConfigResourceType, edits map[string][]config.Edit) error {
	return m.client.AlterConfigs(m.Ctx, kind, edits)
}

type zookeeperMover struct {
	*command.Call
	session *zkmeta.Session
}

func (m zookeeperMover) placement() (p placement, err error) {
	p = newPlacement()
	asked, _, err := m.session.Admin.Reassignment(m.Ctx)
	if err != nil && !errors.Is(err, zkclient.ErrNoNode) {
		return p, err
	}
	if p.live, err = m.session.Brokers.All(m.Ctx); err != nil {
		return p, err
	}
	names, err := m.session.Topics.Names(m.Ctx)
	if err != nil {
		return p, err
	}
	for _, move := range asked {
		p.moving[move.TopicPartition] = ongoingMove{}
	}
	partitions, err := admin.Partitions(m.Ctx, m.session, names, func(error) bool { return false })
	for _, stored := range partitions {
		p.replicas[stored.TopicPartition] = stored.Replicas
		if len(stored.Adding)+len(stored.Removing) > 0 {
			p.moving[stored.TopicPartition] = ongoingMove{stored.Adding, stored.Removing}
		}
	}
	return p, err
}

func (m zookeeperMover) move(moves replicaMap) error {
	var list []zkmeta.Move
	for _, tp := range common.SortedPartitions(moves) {
		list = append(list, zkmeta.Move{TopicPartition: tp, Replicas: moves[tp]})
	}
	return m.session.Admin.RequestReassignment(m.Ctx, list)
}

func (m zookeeperMover) configure(kind kmsg.ConfigResourceType, edits map[string][]config.Edit) (err error) {
	configs := admin.Configs{Session: m.session}
	if configs.Settings, err = config.New(nil); err != nil {
		return err
	}
	for name, edits := range edits {
		if id, notID := strconv.ParseInt(name, 10, 32); kind == kmsg.ConfigResourceTypeBroker && notID == nil {
			err = errors.Join(err, configs.AlterBroker(m.Ctx, int32(id), edits))
		} else {
			err = errors.Join(err, configs.AlterTopic(m.Ctx, name, edits))
		}
	}
	return err
}

// topicsOf returns the topics of the partitions, sorted.
func topicsOf(partitions replicaMap) []string {
	return slices.Sorted(maps.Keys(connect.PartitionSet(common.SortedPartitions(partitions)...)))
}

const (
	leaderThrottledReplicas   = "leader.replication.throttled.replicas"
	followerThrottledReplicas = "follower.replication.throttled.replicas"
	leaderThrottledRate       = "leader.replication.throttled.rate"
	followerThrottledRate     = "follower.replication.throttled.rate"
	logDirThrottledRate       = "replica.alter.log.dirs.io.max.bytes.per.second"
)

// throttle limits the planned moves, and those under way, to some bytes a second for each broker.
func throttle(m mover, now placement, plan replicaMap, rate int64) error {
	targets := now.targetsWith(plan)
	sources, added, involved := map[string][]string{}, map[string][]string{}, map[int32]bool{}
	for _, tp := range common.SortedPartitions(targets) {
		note := func(list map[string][]string, ids []int32) {
			for _, id := range ids {
				list[tp.Topic], involved[id] = append(list[tp.Topic], fmt.Sprintf("%d:%d", tp.Partition, id)), true
			}
		}
		note(sources, now.source(tp))
		note(added, except(targets[tp], now.source(tp)))
	}
	edits := map[string][]config.Edit{}
	for topic := range sources {
		edits[topic] = []config.Edit{
			{Key: leaderThrottledReplicas, Value: strings.Join(sources[topic], ",")},
			{Key: followerThrottledReplicas, Value: strings.Join(added[topic], ",")},
		}
	}
	if err := m.configure(kmsg.ConfigResourceTypeTopic, edits); err != nil {
		return err
	}
	text := strconv.FormatInt(rate, 10)
	// A broker that is down cannot be configured, and sends nothing that needs a throttle.
	ids := slices.DeleteFunc(now.liveIDs(), func(id int32) bool { return !involved[id] })
	return configureBrokers(m, ids, config.Edit{Key: leaderThrottledRate, Value: text}, config.Edit{Key: followerThrottledRate, Value: text})
}

func configureBrokers(m mover, ids []int32, edits ...config.Edit) error {
	byName := map[string][]config.Edit{}
	for _, id := range ids {
		byName[strconv.Itoa(int(id))] = edits
	}
	return m.configure(kmsg.ConfigResourceTypeBroker, byName)
}

func unthrottle(m mover, ids []int32, topics []string) error {
	edits := map[string][]config.Edit{}
	for _, topic := range topics {
		edits[topic] = admin.Edits(nil, []string{leaderThrottledReplicas, followerThrottledReplicas})
	}
	rates := admin.Edits(nil, []string{leaderThrottledRate, followerThrottledRate, logDirThrottledRate})
	return errors.Join(configureBrokers(m, ids, rates...), m.configure(kmsg.ConfigResourceTypeTopic, edits))
}
