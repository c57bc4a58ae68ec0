package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/admin"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/zkmeta"
)

// This file holds what the commands that move replicas and leaders share.

// replicaMap gives brokers for each partition.
type replicaMap map[topicPartition][]int32

// A placement is where a cluster's replicas are.
type placement struct {
	live     []zkmeta.Broker
	replicas replicaMap               // during a move, the old and the new
	leaders  map[topicPartition]int32 // known only through brokers
	moving   map[topicPartition]ongoingMove
}

type ongoingMove struct{ adding, removing []int32 }

func newPlacement() placement {
	return placement{replicas: replicaMap{}, leaders: map[topicPartition]int32{}, moving: map[topicPartition]ongoingMove{}}
}

func (p placement) liveIDs() (ids []int32) {
	for _, b := range p.live {
		ids = append(ids, b.ID)
	}
	slices.Sort(ids)
	return ids
}

// source is a partition's replicas without those being added, and target without those being removed.
func (p placement) source(tp topicPartition) []int32 {
	return except(p.replicas[tp], p.moving[tp].adding)
}
func (p placement) target(tp topicPartition) []int32 {
	return except(p.replicas[tp], p.moving[tp].removing)
}

func except(ids, unwanted []int32) []int32 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return slices.Contains(unwanted, id) })
}

func partitionName(tp topicPartition) string {
	return fmt.Sprintf("%s-%d", printable(tp.Topic), tp.Partition)
}

func partitionNames(partitions []topicPartition, separator string) string {
	names := make([]string, len(partitions))
	for i, tp := range partitions {
		names[i] = partitionName(tp)
	}
	return strings.Join(names, separator)
}

func plural(n int) string {
	if n == 1 {
		return ""
	}
	return "s"
}

// A mover is one of the two ways to move replicas.
type mover interface {
	placement() (placement, error)
	// move starts moves, and cancels those whose replicas are nil.
	move(replicaMap) error
	configure(kind kmsg.ConfigResourceType, edits map[string][]config.Edit) error
	close()
}

func openMover(c *call) (mover, error) {
	if c.IsSet("zookeeper") {
		session, err := c.connectZooKeeper("zookeeper")
		return zookeeperMover{c, session}, err
	}
	client, err := c.connectAdmin()
	return brokerMover{c, client}, err
}

type brokerMover struct {
	*call
	client brokers
}

func (m brokerMover) close() { m.client.Close() }

// placement asks for the moves first, so that one which ends meanwhile is not taken for one that failed.
func (m brokerMover) placement() (placement, error) {
	p := newPlacement()
	moves, err := kmsg.NewPtrListPartitionReassignmentsRequest().RequestWith(m.ctx, m.client.kgo)
	if err == nil {
		err = replyError(moves.ErrorCode, moves.ErrorMessage)
	}
	if err != nil {
		return p, err
	}
	cluster, err := kmsg.NewPtrMetadataRequest().RequestWith(m.ctx, m.client.kgo)
	if err != nil {
		return p, err
	}
	for _, b := range cluster.Brokers {
		p.live = append(p.live, zkmeta.Broker{ID: b.NodeID, Rack: *cmp.Or(b.Rack, new(""))})
	}
	for _, topic := range cluster.Topics {
		for _, partition := range topic.Partitions {
			tp := topicPartition{Topic: *topic.Topic, Partition: partition.Partition}
			p.replicas[tp], p.leaders[tp] = partition.Replicas, partition.Leader
		}
	}
	for _, topic := range moves.Topics {
		for _, partition := range topic.Partitions {
			tp := topicPartition{Topic: topic.Topic, Partition: partition.Partition}
			p.replicas[tp], p.moving[tp] = partition.Replicas, ongoingMove{partition.AddingReplicas, partition.RemovingReplicas}
		}
	}
	return p, nil
}

func (m brokerMover) move(moves replicaMap) error {
	request := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	for _, tp := range sortedPartitions(moves) {
		if n := len(request.Topics); n == 0 || request.Topics[n-1].Topic != tp.Topic {
			request.Topics = append(request.Topics, kmsg.AlterPartitionAssignmentsRequestTopic{Topic: tp.Topic})
		}
		topic := &request.Topics[len(request.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.AlterPartitionAssignmentsRequestTopicPartition{Partition: tp.Partition, Replicas: moves[tp]})
	}
	reply, err := request.RequestWith(m.ctx, m.client.kgo)
	if err != nil {
		return err
	}
	failures := []error{replyError(reply.ErrorCode, reply.ErrorMessage)}
	for _, topic := range reply.Topics {
		for _, partition := range topic.Partitions {
			if err := replyError(partition.ErrorCode, partition.ErrorMessage); err != nil {
				failures = append(failures, fmt.Errorf("%s-%d: %w", topic.Topic, partition.Partition, err))
			}
		}
	}
	return errors.Join(failures...)
}

func (m brokerMover) configure(kind kmsg.ConfigResourceType, edits map[string][]config.Edit) error {
	return m.client.alterConfigs(m.call, kind, edits)
}

type zookeeperMover struct {
	*call
	session *zkmeta.Session
}

func (m zookeeperMover) close() { m.session.Close() }

func (m zookeeperMover) placement() (p placement, err error) {
	p = newPlacement()
	asked, _, err := m.session.Reassignment(m.ctx)
	if err != nil && !errors.Is(err, zkmeta.ErrNoNode) {
		return p, err
	}
	if p.live, err = m.session.Brokers(m.ctx); err != nil {
		return p, err
	}
	names, err := m.session.TopicNames(m.ctx)
	if err != nil {
		return p, err
	}
	for _, move := range asked {
		p.moving[move.TopicPartition] = ongoingMove{}
	}
	topics, err := m.session.Topics(m.ctx, names)
	for _, found := range topics {
		if found.Err != nil && !errors.Is(found.Err, zkmeta.ErrNoNode) {
			return p, found.Err
		}
		for partition, replicas := range found.Value.Partitions {
			tp := topicPartition{Topic: found.Value.Name, Partition: partition}
			p.replicas[tp] = replicas
			if move := (ongoingMove{found.Value.Adding[partition], found.Value.Removing[partition]}); len(move.adding)+len(move.removing) > 0 {
				p.moving[tp] = move
			}
		}
	}
	return p, err
}

func (m zookeeperMover) move(moves replicaMap) error {
	var list []zkmeta.Move
	for _, tp := range sortedPartitions(moves) {
		list = append(list, zkmeta.Move{TopicPartition: tp, Replicas: moves[tp]})
	}
	return m.session.RequestReassignment(m.ctx, list)
}

func (m zookeeperMover) configure(kind kmsg.ConfigResourceType, edits map[string][]config.Edit) (err error) {
	configs := admin.Configs{Session: m.session}
	if configs.Settings, err = config.New(nil); err != nil {
		return err
	}
	for name, edits := range edits {
		if id, notID := strconv.ParseInt(name, 10, 32); kind == kmsg.ConfigResourceTypeBroker && notID == nil {
			err = errors.Join(err, configs.AlterBroker(m.ctx, int32(id), edits))
		} else {
			err = errors.Join(err, configs.AlterTopic(m.ctx, name, edits))
		}
	}
	return err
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
	targets := replicaMap{}
	for tp := range now.moving {
		targets[tp] = now.target(tp)
	}
	maps.Copy(targets, plan)
	sources, added, involved := map[string][]string{}, map[string][]string{}, map[int32]bool{}
	for _, tp := range sortedPartitions(targets) {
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
	// A broker that is down cannot be asked. It is being left, and sends nothing.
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
	remove := func(key string) config.Edit { return config.Edit{Key: key, Op: kmsg.IncrementalAlterConfigOpDelete} }
	edits := map[string][]config.Edit{}
	for _, topic := range topics {
		edits[topic] = []config.Edit{remove(leaderThrottledReplicas), remove(followerThrottledReplicas)}
	}
	return errors.Join(configureBrokers(m, ids, remove(leaderThrottledRate), remove(followerThrottledRate), remove(logDirThrottledRate)),
		m.configure(kmsg.ConfigResourceTypeTopic, edits))
}

// A planFile is the JSON of a reassignment or, without replicas, of an election.
type planFile struct {
	Version    int         `json:"version"`
	Partitions []planEntry `json:"partitions"`
}

type planEntry struct {
	Topic     string   `json:"topic"`
	Partition *int32   `json:"partition"`
	Replicas  []int32  `json:"replicas"`
	LogDirs   []string `json:"log_dirs"`
}

func (e planEntry) key() topicPartition {
	return topicPartition{Topic: e.Topic, Partition: *e.Partition}
}

// anyLogDir leaves a replica's directory to its broker.
const anyLogDir = "any"

func planOf(replicas replicaMap) planFile {
	plan := planFile{Version: 1, Partitions: []planEntry{}}
	for _, tp := range sortedPartitions(replicas) {
		plan.Partitions = append(plan.Partitions, planEntry{tp.Topic, &tp.Partition, replicas[tp], slices.Repeat([]string{anyLogDir}, len(replicas[tp]))})
	}
	return plan
}

func (f planFile) String() string {
	text, _ := json.Marshal(f) // Strings and numbers always encode.
	return string(text)
}

// readPlanFile refuses a file that names no partition, or one twice.
func readPlanFile(path string) ([]planEntry, error) {
	file, err := readJSON[planFile](path)
	if err != nil {
		return nil, err
	}
	if file.Version > 1 {
		return nil, fmt.Errorf("%s: Not supported version field value %d", path, file.Version)
	}
	if len(file.Partitions) == 0 {
		return nil, fmt.Errorf(`%s: the list "partitions" cannot be empty`, path)
	}
	seen := map[topicPartition]bool{}
	for i, entry := range file.Partitions {
		if entry.Topic == "" || entry.Partition == nil {
			return nil, fmt.Errorf(`%s: entry %d needs a "topic" and a "partition"`, path, i+1)
		}
		if seen[entry.key()] {
			return nil, fmt.Errorf("%s contains duplicate topic partitions: %s", path, partitionName(entry.key()))
		}
		seen[entry.key()] = true
	}
	return file.Partitions, nil
}
