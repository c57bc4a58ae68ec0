package group

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/broker/group/classic"
	"github.com/zurau-mq/zurau/broker/group/consumer"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/net/wire"
)

// This file passes the requests of Kafka 4's protocol to the group's members, and
// changes a group from one protocol to the other.

func consumerSettings(c *config.ConsumerGroups, cluster *metadata.Cache) consumer.Settings {
	return consumer.Settings{
		SessionTimeout: c.GroupConsumerSessionTimeout, HeartbeatInterval: c.GroupConsumerHeartbeatInterval, MaxSize: int(c.GroupConsumerMaxSize),
		Assignors: c.AssignorNames(), Upgrade: c.Migrates("upgrade"), Downgrade: c.Migrates("downgrade"), Cluster: cluster.Load,
	}
}

// ConsumerHeartbeat serves a ConsumerGroupHeartbeat request, of which it fills in the Pattern and the Reply.
// A member that leaves is answered once ZooKeeper shows its commits.
func (c *Coordinator) ConsumerHeartbeat(ctx context.Context, e ConsumerHeartbeat) (_ *kmsg.ConsumerGroupHeartbeatResponse, err error) {
	req := e.Request
	if err := consumer.Check(req, &c.settings.Consumer); err != nil {
		return nil, err
	}
	if req.SubscribedTopicRegex != nil {
		if e.Pattern, err = consumer.ParsePattern(*req.SubscribedTopicRegex); err != nil {
			return nil, err
		}
	}
	if req.MemberID == "" {
		req.MemberID = classic.NewMemberSuffix(time.Now())
	}
	sh, outcome, err := ask(ctx, c, req.Group, func(reply func(consumer.Outcome)) Event {
		e.Reply = reply
		return &e
	})
	if err != nil {
		return nil, err
	}
	if outcome.Err == nil && req.MemberEpoch < 0 {
		sh.flush(ctx, req.Group)
	}
	return outcome.Response, outcome.Err
}

func (e *ConsumerHeartbeat) apply(m *Machine) {
	if err := m.requireConsumerProtocol(e.Request.MemberEpoch); err != nil {
		answer(m, e.Reply, consumer.Outcome{Err: err})
		return
	}
	m.consumer.Heartbeat(m.now, consumer.Heartbeat(*e))
}

// requireConsumerProtocol changes the group's protocol, if need be, for a member that joins.
func (m *Machine) requireConsumerProtocol(memberEpoch int32) error {
	switch {
	case m.isConsumer():
		return nil
	case memberEpoch > 0 && m.classic.HasRecord():
		// The group changed its protocol when this member's session ended. Kafka's
		// GROUP_ID_NOT_FOUND would make the client exit, where it only has to join again.
		return wire.Errorf(kerr.UnknownMemberID, "The member is no longer in group %s.", m.id)
	case memberEpoch != 0:
		return m.notConsumer()
	}
	if err := m.consumerPart().Upgrade(m.now, m.classic.Roster()); err != nil {
		return err
	}
	m.classic.HandOver()
	m.chooseMembers()
	return nil
}

func (m *Machine) notConsumer() error {
	if m.Vacant() {
		return wire.Errorf(kerr.GroupIDNotFound, "Group %s not found.", m.id)
	}
	return wire.Errorf(kerr.GroupIDNotFound, "Group %s is not a consumer group.", m.id)
}

func (m *Machine) isConsumer() bool { return m.consumer != nil && m.consumer.Active() }

func (m *Machine) consumerPart() *consumer.Group {
	if m.consumer == nil {
		m.consumer = consumer.New(m.id, &m.settings.Consumer)
	}
	return m.consumer
}

func (m *Machine) chooseMembers() {
	if m.isConsumer() {
		m.members.membership = m.consumer
	} else {
		m.members.membership = m.classic
	}
}

func (m *Machine) downgrade() {
	m.classic.TakeOver(m.now, m.consumer.Downgrade())
	m.chooseMembers()
}

// advanceConsumers carries out what the members of Kafka 4's protocol ask for.
func (m *Machine) advanceConsumers() {
	if m.consumer == nil {
		return
	}
	out := m.consumer.Advance(m.now)
	m.emit(out.Occupied, out.Answers)
	if out.Assigned {
		m.out = append(m.out, Assigned{})
	}
	for _, b := range out.Batches {
		stored := func(err error) { m.consumer.Stored(m.now, b, err) }
		if b.Own {
			m.writeOwnRecord(b.Entry, b.Empty, stored)
		} else {
			m.write(&Write{Entry: b.Entry}, stored)
		}
	}
	if m.consumer.ReadyToDowngrade(m.settings.MaxSize) {
		m.downgrade()
	}
}

// DescribeConsumers returns a group as ConsumerGroupDescribe shows it.
func (m *Machine) DescribeConsumers() (d kmsg.ConsumerGroupDescribeResponseGroup, err error) {
	if !m.isConsumer() {
		return d, m.notConsumer()
	}
	return m.consumer.DescribeInFull(), nil
}

// DescribeConsumers returns a group as ConsumerGroupDescribe shows it.
func (c *Coordinator) DescribeConsumers(ctx context.Context, id string) (d kmsg.ConsumerGroupDescribeResponseGroup, err error) {
	err = c.view(ctx, id, func(m *Machine) (err error) {
		d, err = m.DescribeConsumers()
		return err
	})
	return d, err
}

// AdmitFetch decides whether a client that names itself as a member may read a group's offsets. In a classic group, all may.
func (c *Coordinator) AdmitFetch(ctx context.Context, id string, from Identity) error {
	return c.view(ctx, id, func(m *Machine) error {
		if !m.isConsumer() {
			return nil
		}
		return m.consumer.AdmitFetch(from)
	})
}
