package groupstore

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/tools/cli/connect"
	"github.com/zurau-mq/zurau/zkmeta"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// The states of a group that has no members.
const (
	StateEmpty = "Empty"
	StateDead  = "Dead"
)

// The protocols that a group may have.
const (
	TypeClassic  = "Classic"
	TypeConsumer = "Consumer"
)

// A Group is a consumer group as its coordinator and its znodes describe it.
type Group struct {
	Name          string   `json:"group"`
	State         string   `json:"state"`
	Type          string   `json:"type"`
	Strategy      string   `json:"assignmentStrategy,omitempty"`
	Coordinator   string   `json:"coordinator,omitempty"`
	CoordinatorID *int32   `json:"coordinatorId,omitempty"`
	Members       []Member `json:"members"`

	Committed   connect.Offsets                  // as the coordinator has them
	InZooKeeper connect.Offsets                  // as the znodes have them
	Coordinated bool                             // its members are the coordinator's
	Owners      map[common.TopicPartition]string // the owners among its old consumers
	Malformed   []error                          // znodes that hold no offset
}

// A Member is one consumer of a group.
type Member struct {
	ID         string                  `json:"consumerId"`
	InstanceID string                  `json:"groupInstanceId,omitempty"`
	Host       string                  `json:"host,omitempty"`
	ClientID   string                  `json:"clientId,omitempty"`
	Partitions []common.TopicPartition `json:"assignment"`
}

// Exists reports whether the coordinator or ZooKeeper knows the group.
func (g *Group) Exists() bool { return g.State != StateDead }

// Active reports whether the group has members.
func (g *Group) Active() bool { return g.Exists() && g.State != StateEmpty }

// Offsets returns the znodes' offsets, and the coordinator's where they have none.
func (g *Group) Offsets() connect.Offsets {
	offsets := maps.Clone(g.Committed)
	maps.Copy(offsets, g.InZooKeeper)
	return offsets
}

func (g *Group) addCoordinator(described kadm.DescribedGroup, consumers kadm.DescribedConsumerGroup, fetched kadm.FetchOffsetsResponse) error {
	if consumers.Err == nil && consumers.State != "" {
		g.Type = TypeConsumer
		described = kadm.DescribedGroup{State: consumers.State, Protocol: consumers.AssignorName, Coordinator: consumers.Coordinator}
		for _, m := range consumers.Members {
			g.addMember(m.MemberID, m.InstanceID, m.ClientHost, m.ClientID, m.Assignment)
		}
	}
	if errors.Is(described.Err, kerr.GroupIDNotFound) {
		return nil
	}
	if err := cmp.Or(described.Err, fetched.Err, fetched.Fetched.Error()); err != nil {
		return err
	}
	g.State, g.Strategy, g.CoordinatorID = described.State, described.Protocol, &described.Coordinator.NodeID
	g.Coordinator = net.JoinHostPort(described.Coordinator.Host, strconv.Itoa(int(described.Coordinator.Port)))
	g.Coordinated = g.Active()
	for _, m := range described.Members {
		var partitions kadm.TopicsSet
		if assigned, ok := m.Assigned.AsConsumer(); ok {
			for _, topic := range assigned.Topics {
				partitions.Add(topic.Topic, topic.Partitions...)
			}
		}
		g.addMember(m.MemberID, m.InstanceID, m.ClientHost, m.ClientID, partitions)
	}
	fetched.Fetched.Each(func(offset kadm.OffsetResponse) {
		if offset.At >= 0 {
			g.Committed[common.TopicPartition{Topic: offset.Topic, Partition: offset.Partition}] = offset.At
		}
	})
	if !g.Exists() && len(g.Committed) > 0 {
		g.State = StateEmpty // The coordinator took these from an old consumer's znodes.
	}
	return nil
}

func (g *Group) addMember(id string, instanceID *string, host, clientID string, partitions kadm.TopicsSet) {
	member := Member{ID: id, InstanceID: *cmp.Or(instanceID, new("")), Host: host, ClientID: clientID, Partitions: []common.TopicPartition{}}
	partitions.Each(func(topic string, partition int32) {
		member.Partitions = append(member.Partitions, common.TopicPartition{Topic: topic, Partition: partition})
	})
	slices.SortFunc(member.Partitions, common.TopicPartition.Compare)
	g.Members = append(g.Members, member)
}

func (g *Group) addZnodes(ctx context.Context, session *zkmeta.Session) error {
	children, err := session.Children(ctx, zkmeta.GroupPath(g.Name))
	if errors.Is(err, zkclient.ErrNoNode) {
		return nil
	} else if err != nil {
		return err
	}
	if !g.Exists() {
		g.State = StateEmpty
	}
	if slices.Contains(children, "ids") {
		if err := g.addOldConsumers(ctx, session); err != nil {
			return err
		}
	}
	partitions, err := session.Offsets.Partitions(ctx, g.Name)
	if err != nil {
		return err
	}
	offsets, err := session.Offsets.Get(ctx, g.Name, partitions)
	for i, found := range offsets {
		if found.Err == nil && found.Value.Offset >= 0 {
			g.InZooKeeper[partitions[i]] = found.Value.Offset
		} else if found.Err != nil && !errors.Is(found.Err, zkclient.ErrNoNode) {
			g.Malformed = append(g.Malformed, found.Err)
		}
	}
	return err
}

func (g *Group) addOldConsumers(ctx context.Context, session *zkmeta.Session) error {
	consumers, err := session.Consumers.All(ctx, g.Name)
	if err != nil || len(consumers) == 0 {
		return err
	}
	owners, err := session.Consumers.Owners(ctx, g.Name)
	owned := map[string][]common.TopicPartition{}
	for _, tp := range common.SortedPartitions(owners) {
		thread := owners[tp]
		consumer := thread[:max(0, strings.LastIndexByte(thread, '-'))]
		owned[consumer] = append(owned[consumer], tp)
	}
	for _, consumer := range consumers {
		g.Members = append(g.Members, Member{ID: consumer.ID, Partitions: append([]common.TopicPartition{}, owned[consumer.ID]...)})
	}
	g.State, g.Owners = "Stable", owners
	return err
}
