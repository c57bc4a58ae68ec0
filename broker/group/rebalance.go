package group

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/net/wire"
)

// leastExtension keeps a rebalance that nobody joins from spinning when the
// members' rebalance timeouts are zero.
const leastExtension = 100 * time.Millisecond

// round is the timing of the running rebalance.
type round struct {
	deadline time.Time // for joining, and after that for syncing; zero when all have synced

	// An empty group's first rebalance waits for more members to start.
	gathering bool
	grew      bool
	limit     time.Time
}

// rebalance makes the members join again, unless they are doing so.
func (m *Machine) rebalance() {
	if m.state == PreparingRebalance {
		return
	}
	for _, mb := range m.roster.list {
		mb.owesSync = false
		m.answerSync(mb, syncError(kerr.RebalanceInProgress))
	}
	m.round = round{deadline: m.now.Add(m.roster.rebalanceTimeout())}
	if m.state == Empty {
		m.round = round{gathering: true, limit: m.round.deadline, deadline: m.now.Add(m.settings.InitialRebalanceDelay)}
		m.window.occupied = m.now
		m.out = append(m.out, Recheck{})
	}
	m.alarm.Set(m.round.deadline)
	m.enter(PreparingRebalance)
}

// finishJoinIfDue ends the joining when all are in or the time is up.
func (m *Machine) finishJoinIfDue() {
	if m.state != PreparingRebalance {
		return
	}
	r := &m.round
	allIn := !r.gathering && m.roster.joined == len(m.roster.list) && len(m.invited) == 0
	if !allIn && !m.alarm.Due(m.now, r.deadline) {
		return
	}
	if r.gathering && r.grew && m.now.Before(r.limit) {
		r.grew = false
		m.extendRound(min(m.settings.InitialRebalanceDelay, r.limit.Sub(m.now)))
		return
	}
	// Static members keep their place until their session ends.
	m.dismissAll(func(mb *member) bool { return mb.joinReply == nil && mb.instanceID == nil })
	switch {
	case len(m.roster.list) == 0:
		m.becomeEmpty()
	case m.roster.joined == 0:
		r.gathering = false
		m.extendRound(max(m.roster.rebalanceTimeout(), leastExtension))
	default:
		m.beginGeneration()
	}
}

func (m *Machine) extendRound(by time.Duration) {
	m.round.deadline = m.now.Add(by)
	m.alarm.Set(m.round.deadline)
}

func (m *Machine) becomeEmpty() {
	m.generation++
	m.protocol, m.round = "", round{}
	m.readSubscriptions()
	m.enter(Empty)
	if !m.window.open {
		m.window = window{open: true, from: moment{m.position + 1, unclocked}}
	}
	// Should the write fail, the next coordinator finds members whose sessions soon end.
	m.storeGroup(nil, func(err error) {
		if err != nil {
			m.window.from.position = min(m.window.from.position, m.position)
			m.restamp()
		}
	})
}

func (m *Machine) beginGeneration() {
	r := &m.roster
	if r.leader.joinReply == nil {
		r.leader = r.list[slices.IndexFunc(r.list, func(mb *member) bool { return mb.joinReply != nil })]
	}
	m.generation++
	m.protocol, m.round = r.vote(), round{}
	m.readSubscriptions()
	m.enter(CompletingRebalance)
	for _, mb := range r.list {
		m.answerJoin(mb, m.joinResult(mb))
		mb.newcomer, mb.owesSync = false, true
	}
	m.extendRound(r.rebalanceTimeout())
}

func (m *Machine) readSubscriptions() {
	m.subscribed = nil
	if m.protocolType == consumerProtocol {
		m.subscribed = m.roster.topics(m.protocol)
	}
}

// subscribes reports whether the members may be reading a topic.
func (m *Machine) subscribes(topic string) bool {
	return m.state != Empty && (m.subscribed == nil || m.subscribed[topic])
}

// expireRound removes the members that joined but never asked for their assignment.
func (m *Machine) expireRound() {
	if m.state == PreparingRebalance || m.round.deadline.IsZero() || !m.alarm.Due(m.now, m.round.deadline) {
		return
	}
	m.round = round{}
	m.dismissAll(func(mb *member) bool { return mb.owesSync })
}

func syncError(err error) *kmsg.SyncGroupResponse {
	return &kmsg.SyncGroupResponse{ErrorCode: wire.Code(err)}
}

func (m *Machine) syncResult(mb *member) *kmsg.SyncGroupResponse {
	return &kmsg.SyncGroupResponse{ProtocolType: new(m.protocolType), Protocol: new(m.protocol), MemberAssignment: mb.assignment}
}

func (m *Machine) answerSync(mb *member, resp *kmsg.SyncGroupResponse) {
	if mb.syncReply != nil {
		answer(m, mb.syncReply, resp)
		mb.syncReply = nil
		m.touch(mb)
	}
}

func (e Sync) apply(m *Machine) {
	req := e.Request
	mb, err := m.current(Identity{req.MemberID, req.InstanceID, req.Generation})
	switch {
	case err != nil:
	case req.ProtocolType != nil && *req.ProtocolType != m.protocolType, req.Protocol != nil && *req.Protocol != m.protocol:
		err = kerr.InconsistentGroupProtocol
	case m.state == PreparingRebalance:
		err = kerr.RebalanceInProgress
	}
	if err != nil {
		answer(m, e.Reply, syncError(err))
		return
	}
	m.answerSync(mb, syncError(kerr.RebalanceInProgress))
	mb.syncReply, mb.owesSync = e.Reply, false
	if m.state == Stable {
		m.answerSync(mb, m.syncResult(mb))
	} else if mb == m.roster.leader {
		m.assign(req.GroupAssignment)
	}
}

// assign hands out the leader's assignment once the log holds it.
func (m *Machine) assign(list []kmsg.SyncGroupRequestGroupAssignment) {
	assignment := make(map[string][]byte, len(list))
	for _, a := range list {
		assignment[a.MemberID] = a.MemberAssignment
	}
	generation := m.generation
	m.storeGroup(assignment, func(err error) {
		if m.state != CompletingRebalance || m.generation != generation {
			return
		}
		if err != nil {
			for _, mb := range m.roster.list {
				m.answerSync(mb, syncError(err))
			}
			m.rebalance()
			return
		}
		m.enter(Stable)
		for _, mb := range m.roster.list {
			mb.assignment = assignment[mb.id]
			m.answerSync(mb, m.syncResult(mb))
		}
	})
}

// storeGroup writes the group's record. A nil assignment stands for the members' present one.
func (m *Machine) storeGroup(assignment map[string][]byte, done func(error)) {
	empty := m.state == Empty
	w := &Write{done: func(err error) { done(storeError(err)) }, committed: func() {
		if empty {
			m.window.recorded = m.position
		}
		m.restamp()
	}}
	w.add(groupKey(m.id), m.groupValue(assignment))
	m.write(w)
}

// storeError is what a rebalance answers when the group's record was not written.
func storeError(err error) error {
	switch {
	case errors.Is(err, kerr.RequestTimedOut):
		return kerr.RebalanceInProgress
	case errors.Is(err, kerr.MessageTooLarge):
		return kerr.UnknownServerError
	}
	return err
}
