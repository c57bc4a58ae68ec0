// Package metadata has this broker's cache of the cluster's metadata, its
// connections to the other brokers, and the ids that the broker's parts share.
//
// A Snapshot never changes, so any goroutine may read one without a lock. Cache
// and Peers are safe for concurrent use.
package metadata

import (
	"cmp"
	"net"
	"slices"
	"strconv"

	"github.com/zurau-mq/zurau/broker/common"
)

// Endpoint is where clients of one listener reach a broker.
type Endpoint struct {
	Listener string
	Host     string
	Port     int32
}

// Addr returns the endpoint as host:port.
func (e Endpoint) Addr() string { return net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port))) }

// Broker is a live broker.
type Broker struct {
	ID        int32
	Rack      *string
	Endpoints []Endpoint
}

// Endpoint returns the broker's endpoint for a listener.
func (b Broker) Endpoint(listener string) (Endpoint, bool) {
	for _, e := range b.Endpoints {
		if e.Listener == listener {
			return e, true
		}
	}
	return Endpoint{}, false
}

// Partition is a partition's state, as of the controller's last UpdateMetadata request.
type Partition struct {
	Index          int32
	Leader         int32
	LeaderEpoch    int32
	PartitionEpoch int32
	Replicas       []int32
	ISR            []int32
	Offline        []int32
}

// Topic is a topic and its partitions, in order of index.
type Topic struct {
	Name       string
	ID         TopicID
	Partitions []Partition
}

// Partition returns one of the topic's partitions. t may be nil.
func (t *Topic) Partition(index int32) (Partition, bool) {
	if t == nil {
		return Partition{}, false
	}
	i, ok := t.find(index)
	if !ok {
		return Partition{}, false
	}
	return t.Partitions[i], true
}

// Size is the number of the topic's partitions, counting any below the last that are not known yet.
func (t *Topic) Size() int { return int(t.Partitions[len(t.Partitions)-1].Index) + 1 }

func (t *Topic) find(index int32) (int, bool) {
	if i := int(index); i >= 0 && i < len(t.Partitions) && t.Partitions[i].Index == index {
		return i, true
	}
	return slices.BinarySearchFunc(t.Partitions, index, func(p Partition, index int32) int { return cmp.Compare(p.Index, index) })
}

// Snapshot is the cluster at one moment. Callers must not change it.
type Snapshot struct {
	// ControllerID is -1 until a controller has been heard from.
	ControllerID    int32
	ControllerEpoch int32
	// Brokers are the live ones, in order of id.
	Brokers []Broker
	Topics  map[string]*Topic
	// Layout rises whenever a topic comes, goes or changes its size.
	Layout uint64

	byID     map[TopicID]*Topic
	replaced chan struct{}
}

// Broker returns a live broker.
func (s *Snapshot) Broker(id int32) (Broker, bool) {
	i, ok := slices.BinarySearchFunc(s.Brokers, id, func(b Broker, id int32) int { return cmp.Compare(b.ID, id) })
	if !ok {
		return Broker{}, false
	}
	return s.Brokers[i], true
}

// Endpoint returns a live broker's endpoint for a listener.
func (s *Snapshot) Endpoint(id int32, listener string) (Endpoint, bool) {
	b, _ := s.Broker(id)
	return b.Endpoint(listener)
}

// TopicByID returns the topic with that id, or nil.
func (s *Snapshot) TopicByID(id TopicID) *Topic { return s.byID[id] }

// TopicID returns the id of a topic, or zero if there is no such topic or it has none.
func (s *Snapshot) TopicID(name string) (id TopicID) {
	if topic := s.Topics[name]; topic != nil {
		id = topic.ID
	}
	return id
}

// Partition returns a partition's state.
func (s *Snapshot) Partition(tp common.TopicPartition) (Partition, bool) {
	return s.Topics[tp.Topic].Partition(tp.Partition)
}

// Replaced is closed once the cache holds a newer snapshot.
func (s *Snapshot) Replaced() <-chan struct{} { return s.replaced }
