package metadata

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
)

// Cache holds the newest Snapshot.
type Cache struct {
	applying sync.Mutex
	current  atomic.Pointer[Snapshot]
}

// NewCache returns a cache that knows no broker and no topic.
func NewCache() *Cache {
	c := new(Cache)
	c.current.Store(&Snapshot{
		ControllerID: -1,
		Topics:       map[string]*Topic{},
		byID:         map[TopicID]*Topic{},
		replaced:     make(chan struct{}),
	})
	return c
}

// Load returns the newest snapshot.
func (c *Cache) Load() *Snapshot { return c.current.Load() }

// Changed is closed at the next Apply. Call it before Load.
func (c *Cache) Changed() <-chan struct{} { return c.Load().replaced }

// Await returns the first snapshot that satisfies ok. If ctx ends first, it
// returns the newest one with ctx's error.
func (c *Cache) Await(ctx context.Context, ok func(*Snapshot) bool) (*Snapshot, error) {
	for {
		s := c.Load()
		if ok(s) {
			return s, nil
		}
		select {
		case <-s.replaced:
		case <-ctx.Done():
			return s, ctx.Err()
		}
	}
}

// Apply takes in the controller's update, whose slices it keeps: its brokers
// replace the known ones and its partitions merge. It returns the partitions
// that the update deletes.
func (c *Cache) Apply(req *kmsg.UpdateMetadataRequest) (deleted []common.TopicPartition) {
	c.applying.Lock()
	defer c.applying.Unlock()
	old := c.Load()
	next := &Snapshot{
		ControllerID:    req.ControllerID,
		ControllerEpoch: req.ControllerEpoch,
		Brokers:         liveBrokers(req),
		Topics:          old.Topics,
		Layout:          old.Layout,
		byID:            old.byID,
		replaced:        make(chan struct{}),
	}
	if updates := topicStates(req); len(updates) > 0 {
		next.Topics, next.byID = maps.Clone(old.Topics), maps.Clone(old.byID)
		for _, update := range updates {
			deleted = next.merge(update, deleted)
		}
	}
	c.current.Store(next)
	close(old.replaced)
	return deleted
}

// Retain drops the topics that do not pass. The controller's updates only merge,
// so a broker that has missed a deletion has no other way to learn of it.
func (c *Cache) Retain(pass func(*Topic) bool) {
	c.applying.Lock()
	defer c.applying.Unlock()
	old := c.Load()
	next := *old
	next.Layout++
	next.Topics, next.byID, next.replaced = maps.Clone(old.Topics), maps.Clone(old.byID), make(chan struct{})
	maps.DeleteFunc(next.Topics, func(_ string, t *Topic) bool { return !pass(t) })
	maps.DeleteFunc(next.byID, func(_ TopicID, t *Topic) bool { return !pass(t) })
	c.current.Store(&next)
	close(old.replaced)
}

func (s *Snapshot) merge(update kmsg.UpdateMetadataRequestTopicState, deleted []common.TopicPartition) []common.TopicPartition {
	t := &Topic{Name: update.Topic, ID: update.TopicID}
	old := s.Topics[t.Name]
	if old != nil {
		delete(s.byID, old.ID)
		// A broker that missed a deletion must not keep the old topic's partitions.
		if old.ID == t.ID || old.ID.IsZero() || t.ID.IsZero() {
			t.Partitions = slices.Clone(old.Partitions)
		}
	}
	added := map[int32]Partition{}
	for _, p := range update.PartitionStates {
		if p.Leader == LeaderDeleted {
			deleted = append(deleted, common.TopicPartition{Topic: t.Name, Partition: p.Partition})
		}
		state := Partition{
			Index: p.Partition, Leader: p.Leader, LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.ZKVersion,
			Replicas: p.Replicas, ISR: p.ISR, Offline: p.OfflineReplicas,
		}
		if i, known := t.find(p.Partition); known {
			t.Partitions[i] = state
		} else {
			added[p.Partition] = state
		}
	}
	if len(added) > 0 {
		t.Partitions = slices.AppendSeq(slices.Grow(t.Partitions, len(added)), maps.Values(added))
		slices.SortFunc(t.Partitions, func(a, b Partition) int { return cmp.Compare(a.Index, b.Index) })
	}
	t.Partitions = slices.DeleteFunc(t.Partitions, func(p Partition) bool { return p.Leader == LeaderDeleted })
	if old == nil || old.ID != t.ID || len(added) > 0 || len(old.Partitions) != len(t.Partitions) {
		s.Layout++
	}
	if len(t.Partitions) == 0 {
		delete(s.Topics, t.Name)
		return deleted
	}
	s.Topics[t.Name] = t
	if !t.ID.IsZero() {
		s.byID[t.ID] = t
	}
	return deleted
}

// topicStates gives the update's partitions by topic, as versions from 5 send them.
func topicStates(req *kmsg.UpdateMetadataRequest) []kmsg.UpdateMetadataRequestTopicState {
	states := req.TopicStates
	places := map[string]int{}
	for _, p := range req.PartitionStates {
		i, seen := places[p.Topic]
		if !seen {
			i, places[p.Topic] = len(states), len(states)
			states = append(states, kmsg.UpdateMetadataRequestTopicState{Topic: p.Topic})
		}
		states[i].PartitionStates = append(states[i].PartitionStates, p)
	}
	return states
}

// Before version 3 a listener is named after its security protocol.
var protocolNames = map[int16]string{0: "PLAINTEXT", 1: "SSL", 2: "SASL_PLAINTEXT", 3: "SASL_SSL"}

func liveBrokers(req *kmsg.UpdateMetadataRequest) []Broker {
	brokers := make([]Broker, 0, len(req.LiveBrokers))
	for _, live := range req.LiveBrokers {
		b := Broker{ID: live.ID, Rack: live.Rack}
		if live.Host != "" {
			b.Endpoints = append(b.Endpoints, Endpoint{protocolNames[0], live.Host, live.Port})
		}
		for _, e := range live.Endpoints {
			b.Endpoints = append(b.Endpoints, Endpoint{cmp.Or(e.ListenerName, protocolNames[e.SecurityProtocol]), e.Host, e.Port})
		}
		brokers = append(brokers, b)
	}
	slices.SortFunc(brokers, func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) })
	return brokers
}
