package group

import (
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/coordinator"
	"github.com/zurau-mq/zurau/broker/metadata"
)

// State returns the group's state.
func (m *Machine) State() State {
	if m.Vacant() {
		return Dead
	}
	return m.state
}

// Describe returns the group as DescribeGroups shows it. Protocol, subscriptions
// and assignments are only settled, and so only shown, while it is stable.
func (m *Machine) Describe() kmsg.DescribeGroupsResponseGroup {
	d := kmsg.NewDescribeGroupsResponseGroup()
	d.Group, d.State, d.ProtocolType = m.id, string(m.State()), m.protocolType
	for _, mb := range m.roster.list {
		shown := kmsg.DescribeGroupsResponseGroupMember{
			MemberID: mb.id, InstanceID: mb.instanceID, ClientID: mb.clientID, ClientHost: mb.clientHost,
		}
		if m.state == Stable {
			d.Protocol = m.protocol
			shown.ProtocolMetadata, shown.MemberAssignment = mb.metadata(m.protocol), mb.assignment
		}
		d.Members = append(d.Members, shown)
	}
	return d
}

// Describe returns a group as DescribeGroups shows it. One that does not exist is Dead.
func (c *Coordinator) Describe(ctx context.Context, id string) (d kmsg.DescribeGroupsResponseGroup, err error) {
	sh, err := c.shards.Find(ctx, id)
	if err == nil {
		err = sh.groups.View(id, func(m *Machine) { d = m.Describe() })
	}
	return d, err
}

// each reads every group. Its error says that some are still being loaded.
func (c *Coordinator) each(ctx context.Context, read func(*Machine)) error {
	shards, err := c.shards.Loaded(ctx)
	for _, sh := range shards {
		sh.groups.Each(read)
	}
	return err
}

// List returns the groups. With COORDINATOR_LOAD_IN_PROGRESS some are missing.
func (c *Coordinator) List(ctx context.Context) (groups []kmsg.ListGroupsResponseGroup, err error) {
	err = c.each(ctx, func(m *Machine) {
		groups = append(groups, kmsg.ListGroupsResponseGroup{Group: m.id, ProtocolType: m.protocolType, GroupState: string(m.state), GroupType: "classic"})
	})
	return groups, err
}

// Summary is a group at one moment.
type Summary struct {
	ID           string
	State        State
	Generation   int32
	ProtocolType string
	Protocol     string
	Members      []MemberSummary
	Offsets      []Offset // those in the log, sorted
}

// MemberSummary is a member at one moment.
type MemberSummary struct {
	ID         string
	InstanceID *string
	ClientID   string
	Host       string
	Partitions []metadata.TopicPartition // a consumer's, while the group is stable
}

// Snapshot returns the groups that this broker coordinates, sorted. It waits
// briefly, or until ctx ends, for those that are being loaded.
func (c *Coordinator) Snapshot(ctx context.Context) []Summary {
	var groups []Summary
	_ = c.each(ctx, func(m *Machine) { groups = append(groups, m.summary()) })
	slices.SortFunc(groups, func(a, b Summary) int { return strings.Compare(a.ID, b.ID) })
	return groups
}

func (m *Machine) summary() Summary {
	s := Summary{ID: m.id, State: m.state, Generation: m.generation, ProtocolType: m.protocolType, Protocol: m.protocol}
	for _, mb := range m.roster.list {
		shown := MemberSummary{ID: mb.id, InstanceID: mb.instanceID, ClientID: mb.clientID, Host: mb.clientHost}
		var assignment kmsg.ConsumerMemberAssignment
		if m.state == Stable && m.protocolType == consumerProtocol && assignment.ReadFrom(mb.assignment) == nil {
			for _, t := range assignment.Topics {
				shown.Partitions = coordinator.AppendPartitions(shown.Partitions, t.Topic, t.Partitions)
			}
		}
		s.Members = append(s.Members, shown)
	}
	for _, f := range m.Fetch(nil, false) {
		s.Offsets = append(s.Offsets, f.Offset)
	}
	return s
}
