package controller

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/net/wire"
)

// proposal is an ISR that a leader asked for.
type proposal struct {
	isr        []int32
	recovering bool
}

type alteration = kmsg.AlterPartitionRequestTopicPartition

// errRefusedBefore is for a proposal that would now be in order, but was refused in this partition
// epoch. It may be a delayed copy, whose leader has given it up and commits without the new member.
// So the partition gets a new epoch instead, in which the leader can ask again.
var errRefusedBefore = wire.Errorf(kerr.OperationNotAttempted, "This change of the ISR was refused before.")

// member is a broker in a proposed ISR, with the epoch in which its leader saw it, or -1.
type member struct {
	id    int32
	epoch int64
}

func membersOf(a alteration) (members []member) {
	for _, id := range a.NewISR {
		members = append(members, member{id, -1})
	}
	for _, m := range a.NewEpochISR {
		members = append(members, member{m.BrokerID, m.BrokerEpoch})
	}
	return members
}

// wasRefused also knows a proposal in another version of the request, which may name no epochs.
func (p *partition) wasRefused(a alteration) bool {
	same := func(x, y member) bool { return x.id == y.id && (x.epoch == y.epoch || x.epoch < 0 || y.epoch < 0) }
	return slices.ContainsFunc(p.refused, func(old []member) bool { return slices.EqualFunc(old, membersOf(a), same) })
}

func (c *cluster) alterPartitionResponse(req *kmsg.AlterPartitionRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.AlterPartitionResponse)
	for _, asked := range req.Topics {
		answer := kmsg.AlterPartitionResponseTopic{Topic: asked.Topic, TopidID: asked.TopicID}
		for _, a := range asked.Partitions {
			p, change, err := c.validateAlteration(req, asked, a)
			if err == nil && change != nil || errors.Is(err, kerr.IneligibleReplica) && req.Version < 2 {
				err = kerr.OperationNotAttempted
			}
			if (errors.Is(err, kerr.IneligibleReplica) || errors.Is(err, kerr.OperationNotAttempted)) && !p.wasRefused(a) {
				p.refused = append(p.refused, membersOf(a))
			}
			result := kmsg.AlterPartitionResponseTopicPartition{Partition: a.Partition, ErrorCode: wire.Code(err)}
			if err == nil {
				result.LeaderID, result.LeaderEpoch, result.ISR = p.state.Leader, p.state.LeaderEpoch, p.state.ISR
				result.LeaderRecoveryState, result.PartitionEpoch = recoveryState(p.state), p.state.Version
			}
			answer.Partitions = append(answer.Partitions, result)
		}
		resp.Topics = append(resp.Topics, answer)
	}
	return resp
}

// validateAlteration checks one partition of a request. The proposal is nil if the
// partition is already as asked.
func (c *cluster) validateAlteration(req *kmsg.AlterPartitionRequest, asked kmsg.AlterPartitionRequestTopic, a alteration) (*partition, *proposal, error) {
	t := c.topics[asked.Topic]
	if req.Version >= 2 {
		if t = c.byID[asked.TopicID]; t == nil {
			return nil, nil, kerr.UnknownTopicID
		}
	}
	if t == nil || t.deleting || t.partitions[a.Partition] == nil || t.partitions[a.Partition].presence != Present {
		return nil, nil, kerr.UnknownTopicOrPartition
	}
	p := t.partitions[a.Partition]
	change := &proposal{recovering: a.LeaderRecoveryState != 0}
	for _, m := range membersOf(a) {
		change.isr = append(change.isr, m.id)
	}
	switch s := p.state; {
	case a.PartitionEpoch > s.Version || a.LeaderEpoch > s.LeaderEpoch:
		return nil, nil, kerr.NotController // the leader has heard from a later one
	case a.LeaderEpoch < s.LeaderEpoch:
		return nil, nil, kerr.FencedLeaderEpoch
	case req.BrokerID != s.Leader || !slices.Contains(change.isr, s.Leader) || repeats(change.isr):
		return nil, nil, kerr.InvalidRequest
	case len(change.isr) == len(s.ISR) && subset(change.isr, s.ISR) && change.recovering == s.Recovering:
		return p, nil, nil // before the partition epoch is checked, so that a retry succeeds
	case a.PartitionEpoch < s.Version:
		return nil, nil, kerr.InvalidUpdateVersion
	case change.recovering && (len(change.isr) > 1 || !s.Recovering):
		return nil, nil, kerr.InvalidRequest
	case slices.ContainsFunc(without(change.isr, s.ISR), func(id int32) bool { return !c.mayJoinISR(p, id, a) }):
		return p, nil, kerr.IneligibleReplica
	case p.wasRefused(a):
		return p, nil, errRefusedBefore
	}
	return p, change, nil
}

// mayJoinISR reports whether a replica may enter the ISR. The leader names the
// life of the broker that it saw catch up, or -1; a later life may be empty.
func (c *cluster) mayJoinISR(p *partition, id int32, a alteration) bool {
	if !slices.Contains(p.Replicas, id) || !c.isElectable(p, id) {
		return false
	}
	return !slices.ContainsFunc(membersOf(a), func(m member) bool { return m.id == id && m.epoch != -1 && m.epoch != c.brokers[id].Epoch })
}
