package controller

import (
	"cmp"
	"slices"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/zkmeta"
)

// cluster is what the controller knows of brokers, topics and partitions, like
// Kafka's ControllerContext.
type cluster struct {
	settings Settings

	brokers map[int32]*broker
	topics  map[string]*topic
	byID    map[metadata.TopicID]*topic
	hosted  map[int32]partitionSet // by broker, registered or not

	leaderless, withEligible, reassigning partitionSet
}

// broker is a registered broker.
type broker struct {
	zkmeta.Member
	channel
	shuttingDown    bool         // it has asked for a controlled shutdown
	offlineReplicas partitionSet // for which it answered KAFKA_STORAGE_ERROR

	needsFullMetadata     bool // it must be sent the whole cluster, and all of its roles
	needsFullLeaderAndIsr bool // it must be sent all of its roles
}

type topic struct {
	name       string
	id         metadata.TopicID
	idStored   bool  // its znode has the id
	version    int32 // of its znode
	partitions map[int32]*partition

	deleting  bool
	undeleted set[replicaID] // the replicas whose deletion is not yet confirmed
	gone      bool           // the controller no longer knows it
}

type partition struct {
	topic *topic
	index int32
	Assignment

	presence Presence // of the state; Unreadable until it is read
	state    zkmeta.PartitionState
	eligible zkmeta.Eligible
	refused  [][]member // the ISRs that this controller has refused in the state's present version
	deferred bool       // its state is read, and created, when its turn in the backlog comes

	// These are requests to the next decision, which clears them.
	proposal       *proposal
	bumpEpoch      bool // raise the leader epoch: Java ignores a LeaderAndIsr that does not
	electPreferred bool
	electUnclean   bool

	// next replaces the assignment, once the state suits it.
	next *Assignment

	isNew          bool  // no broker has been told of it yet
	previousLeader int32 // the leader before the last write
}

func (p *partition) name() common.TopicPartition {
	return common.TopicPartition{Topic: p.topic.name, Partition: p.index}
}

func (p *partition) id() PartitionID {
	return PartitionID{TopicPartition: p.name(), TopicID: p.topic.id}
}

// intended is the assignment that the partition has or is about to have.
func (p *partition) intended() Assignment {
	if p.next != nil {
		return *p.next
	}
	return p.Assignment
}

func (t *topic) sorted() []*partition {
	list := make([]*partition, 0, len(t.partitions))
	for _, index := range sortedKeys(t.partitions) {
		list = append(list, t.partitions[index])
	}
	return list
}

// partition returns nil for one that is unknown.
func (c *cluster) partition(tp common.TopicPartition) *partition {
	if t := c.topics[tp.Topic]; t != nil {
		return t.partitions[tp.Partition]
	}
	return nil
}

func (c *cluster) allPartitions() (list []*partition) {
	for _, name := range sortedKeys(c.topics) {
		list = append(list, c.topics[name].sorted()...)
	}
	return list
}

func (c *cluster) sortedBrokers() []*broker {
	list := make([]*broker, 0, len(c.brokers))
	for _, b := range c.brokers {
		list = append(list, b)
	}
	slices.SortFunc(list, func(a, b *broker) int { return cmp.Compare(a.ID, b.ID) })
	return list
}

// isReplicaOnline reports whether a replica's broker is registered and its storage works.
func (c *cluster) isReplicaOnline(p *partition, id int32) bool {
	b := c.brokers[id]
	return b != nil && !b.offlineReplicas.has(p)
}

// isElectable reports whether a replica may be given the lead or a place in the ISR.
func (c *cluster) isElectable(p *partition, id int32) bool {
	return c.isReplicaOnline(p, id) && !c.brokers[id].shuttingDown
}

// isValidTopic refuses what only an edit by hand could have written: another
// topic's id, or a broker named twice, which would count as two copies.
func (c *cluster) isValidTopic(node Topic) bool {
	if other := c.byID[node.ID]; other != nil && other.name != node.Name {
		return false
	}
	for index, a := range node.Partitions {
		if index < 0 || len(a.Replicas) == 0 || repeats(a.Replicas) || slices.Min(a.Replicas) < 0 {
			return false
		}
	}
	return true
}

func (c *cluster) addTopic(node Topic) *topic {
	t := &topic{name: node.Name, id: node.ID, partitions: map[int32]*partition{}}
	if t.id.IsZero() {
		t.id = c.settings.NewTopicID()
	}
	c.topics[t.name], c.byID[t.id] = t, t
	return t
}

// assign sets a partition's assignment and updates the indexes.
func (c *cluster) assign(p *partition, a Assignment) {
	for _, id := range without(p.Replicas, a.Replicas) {
		delete(c.hosted[id], p)
		if b := c.brokers[id]; b != nil {
			delete(b.offlineReplicas, p)
		}
	}
	for _, id := range a.Replicas {
		hosted := c.hosted[id]
		hosted.add(p)
		c.hosted[id] = hosted
	}
	p.Assignment = a
	c.reassigning.put(p, a.moving())
}

// setState sets a partition's state and updates the indexes.
func (c *cluster) setState(p *partition, presence Presence, s zkmeta.PartitionState, e zkmeta.Eligible) {
	if s.Version != p.state.Version {
		p.refused = nil
	}
	if presence != Present {
		s = zkmeta.PartitionState{Leader: noLeader}
	}
	p.presence, p.state, p.eligible = presence, s, e
	c.leaderless.put(p, s.Leader == noLeader)
	c.withEligible.put(p, hasEligible(e))
}
