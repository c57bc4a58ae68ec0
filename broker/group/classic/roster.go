package classic

import (
	"bytes"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/coordinator"
	"github.com/zurau-mq/zurau/broker/replica"
)

// Roster is a group without its rebalance: what its record holds, and what it keeps when it changes its protocol.
type Roster struct {
	ProtocolType string
	Generation   int32
	StateTime    int64 // Unix milliseconds; -1 if it is not known
	// Protocol and Leader count only if there are members.
	Protocol, Leader string
	Members          []Member
}

// Member is one of a Roster.
type Member struct {
	ID                   string
	InstanceID           *string
	ClientID, ClientHost string
	Session, Rebalance   time.Duration
	Protocols            []kmsg.JoinGroupRequestProtocol // by preference
	Assignment           []byte
}

func (mb *member) export() Member {
	return Member{mb.id, mb.instanceID, mb.clientID, mb.clientHost, mb.session, mb.rebalance, mb.protocols, mb.assignment}
}

// Roster returns the group, without the members that still wait for their first generation.
func (g *Group) Roster() Roster {
	r := Roster{ProtocolType: g.protocolType, Generation: g.generation, StateTime: g.stateTime, Protocol: g.protocol}
	for _, mb := range g.members.list {
		if !mb.isNew {
			r.Members, r.Leader = append(r.Members, mb.export()), g.members.leader.id
		}
	}
	return r
}

// Restore makes the group a stable or empty one.
func (g *Group) Restore(r Roster) {
	g.forget()
	g.protocolType, g.generation, g.stateTime, g.protocol = r.ProtocolType, r.Generation, r.StateTime, r.Protocol
	for _, m := range r.Members {
		mb := &member{
			id: m.ID, instanceID: m.InstanceID, clientID: m.ClientID, clientHost: m.ClientHost, assignment: m.Assignment,
			joinOptions: joinOptions{m.Session, m.Rebalance, m.Protocols},
		}
		g.members.add(mb)
		g.state = Stable
		if mb.id == r.Leader {
			g.members.leader = mb
		}
	}
	g.readSubscriptions()
}

// TakeOver continues a group that has had another protocol. Its members then rebalance, so that their own assignor decides.
func (g *Group) TakeOver(now time.Time, r Roster) {
	g.Restore(r)
	if len(r.Members) == 0 {
		return
	}
	g.Start(now)
	g.protocol = g.members.selectProtocol()
	g.readSubscriptions()
	g.store(&Record{})
	g.rebalance()
}

// HandOver forgets a group that now has another protocol. The members that wait are told to join again.
func (g *Group) HandOver() {
	for _, mb := range g.members.list {
		g.answerJoin(mb, JoinError(mb.id, kerr.RebalanceInProgress))
		g.answerSync(mb, SyncError(kerr.RebalanceInProgress))
	}
	g.forget()
	g.pending, g.timing = nil, rebalanceTiming{}
}

// Record encodes a group.
func (r Roster) Record(group string) replica.Record {
	value := kmsg.GroupMetadataValue{Version: valueVersion, ProtocolType: r.ProtocolType, Generation: r.Generation, CurrentStateTimestamp: r.StateTime}
	for _, m := range r.Members {
		value.Protocol, value.Leader = &r.Protocol, &r.Leader
		value.Members = append(value.Members, kmsg.GroupMetadataValueMember{
			MemberID: m.ID, InstanceID: m.InstanceID, ClientID: m.ClientID, ClientHost: m.ClientHost,
			RebalanceTimeoutMillis: int32(m.Rebalance.Milliseconds()), SessionTimeoutMillis: int32(m.Session.Milliseconds()),
			Subscription: joinOptions{protocols: m.Protocols}.metadata(r.Protocol), Assignment: m.Assignment,
		})
	}
	return replica.Record{Key: key(group), Value: value.AppendTo(nil)}
}

// ReadRoster decodes the value of a group's record. A tombstone's is nil, and gives a group that does not exist.
func ReadRoster(data []byte) (Roster, error) {
	if data == nil {
		return Roster{StateTime: -1}, nil
	}
	var value kmsg.GroupMetadataValue
	if err := coordinator.ReadValue(bytes.Clone(data), newestValue, value.ReadFrom); err != nil {
		return Roster{}, err
	}
	r := Roster{ProtocolType: value.ProtocolType, Generation: value.Generation, StateTime: value.CurrentStateTimestamp}
	if value.Protocol != nil {
		r.Protocol = *value.Protocol
	}
	if value.Leader != nil {
		r.Leader = *value.Leader
	}
	for _, m := range value.Members {
		if value.Version == 0 {
			m.RebalanceTimeoutMillis = m.SessionTimeoutMillis
		}
		r.Members = append(r.Members, Member{
			m.MemberID, m.InstanceID, m.ClientID, m.ClientHost, millis(m.SessionTimeoutMillis), millis(m.RebalanceTimeoutMillis),
			[]kmsg.JoinGroupRequestProtocol{{Name: r.Protocol, Metadata: m.Subscription}}, m.Assignment,
		})
	}
	return r, nil
}
