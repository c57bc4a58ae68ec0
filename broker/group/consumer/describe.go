package consumer

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/group/classic"
)

// State is a group's phase, under Kafka's name for it.
type State string

// The states of a group.
const (
	Empty       State = "Empty"
	Assigning   State = "Assigning"   // its targets are out of date
	Reconciling State = "Reconciling" // some member has not reached its target
	Stable      State = "Stable"
)

// State returns the group's phase.
func (g *Group) State() State {
	switch {
	case !g.occupied:
		return Empty
	case g.Rebalancing():
		return Assigning
	case slices.ContainsFunc(g.members.list, func(mb *member) bool { return !g.settled(mb) }):
		return Reconciling
	}
	return Stable
}

// Listed returns the group as ListGroups shows it.
func (g *Group) Listed() kmsg.ListGroupsResponseGroup {
	return kmsg.ListGroupsResponseGroup{Group: g.id, ProtocolType: classic.ConsumerProtocol, GroupState: string(g.State()), GroupType: "consumer"}
}

// DescribeInFull returns the group as ConsumerGroupDescribe shows it.
func (g *Group) DescribeInFull() kmsg.ConsumerGroupDescribeResponseGroup {
	d := kmsg.NewConsumerGroupDescribeResponseGroup()
	d.Group, d.State, d.Epoch, d.AssignmentEpoch, d.AssignorName = g.id, string(g.State()), g.epoch, g.targets.epoch, g.assignor()
	for _, mb := range g.members.list {
		held := slices.Concat(mb.assigned, mb.revoking)
		sortHoldings(held)
		described := kmsg.ConsumerGroupDescribeResponseGroupMember{
			MemberID: mb.id, InstanceID: mb.instanceID, MemberEpoch: mb.epoch, ClientID: mb.clientID, ClientHost: mb.clientHost,
			SubscribedTopics: mb.names, SubscribedTopicRegex: new(mb.patternSource()),
			Assignment: g.named(partitionsOf(held)), TargetAssignment: g.named(mb.target),
		}
		if mb.rack != "" {
			described.RackID = new(mb.rack)
		}
		if mb.classic == nil {
			described.MemberType = 1
		}
		d.Members = append(d.Members, described)
	}
	return d
}

func (g *Group) named(partitions []partition) (a kmsg.Assignment) {
	for id, indexes := range byTopic(partitions) {
		if t := g.settings.Cluster().TopicByID(id); t != nil {
			a.TopicPartitions = append(a.TopicPartitions, kmsg.AssignmentTopicPartition{TopicID: id, Topic: t.Name, Partitions: indexes})
		}
	}
	return a
}

// Describe returns the group for DescribeGroups, in a classic group's terms. Kafka calls it
// Dead there, and a tool that knows only that request may then take it for unused.
func (g *Group) Describe() kmsg.DescribeGroupsResponseGroup {
	states := map[State]classic.State{Empty: classic.Empty, Assigning: classic.PreparingRebalance, Reconciling: classic.CompletingRebalance, Stable: classic.Stable}
	d := kmsg.NewDescribeGroupsResponseGroup()
	d.Group, d.State, d.ProtocolType = g.id, string(states[g.State()]), classic.ConsumerProtocol
	if g.occupied {
		d.Protocol = g.assignor()
	}
	encoded := map[*subscription][]byte{}
	for _, mb := range g.members.list {
		if encoded[mb.reads] == nil {
			encoded[mb.reads] = (&kmsg.ConsumerMemberMetadata{Topics: mb.reads.topics}).AppendTo(nil)
		}
		d.Members = append(d.Members, kmsg.DescribeGroupsResponseGroupMember{
			MemberID: mb.id, InstanceID: mb.instanceID, ClientID: mb.clientID, ClientHost: mb.clientHost,
			ProtocolMetadata: encoded[mb.reads], MemberAssignment: g.classicAssignment(mb),
		})
	}
	return d
}
