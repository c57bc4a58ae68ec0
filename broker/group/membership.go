package group

import (
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/net/wire"
)

// newcomerTimeout bounds a first join. A client that gives up joins again under
// a new id, and would otherwise leave a member behind at each try.
const newcomerTimeout = 5 * time.Minute

func joinError(memberID string, err error) *kmsg.JoinGroupResponse {
	resp := kmsg.NewPtrJoinGroupResponse()
	resp.MemberID, resp.ErrorCode = memberID, wire.Code(err)
	return resp
}

func (e Join) apply(m *Machine) {
	req, t := e.Request, termsOf(e.Request)
	switch {
	case !e.storable():
		answer(m, e.Reply, joinError("", kerr.InvalidRequest))
	case req.MemberID != "" && m.Vacant():
		answer(m, e.Reply, joinError(req.MemberID, kerr.UnknownMemberID))
	case !m.hasRoomFor(req):
		delete(m.invited, req.MemberID)
		if mb := m.roster.byID[req.MemberID]; mb != nil {
			m.dismiss(mb)
		}
		answer(m, e.Reply, joinError("", kerr.GroupMaxSizeReached))
	case !m.speaks(req.ProtocolType, t):
		answer(m, e.Reply, joinError(req.MemberID, kerr.InconsistentGroupProtocol))
	case req.MemberID == "":
		m.joinWithoutID(e, t)
	default:
		m.joinWithID(e, t)
	}
}

// storable reports whether the group's record could hold the member's names.
// If it could not, no member would get an assignment while this one stayed.
func (e Join) storable() bool {
	prefix := e.ClientID
	if e.Request.InstanceID != nil {
		prefix = *e.Request.InstanceID
	}
	longest := max(len(prefix)+len("-")+len(e.Nonce), len(e.Request.ProtocolType))
	for _, p := range e.Request.Protocols {
		longest = max(longest, len(p.Name))
	}
	return longest <= math.MaxInt16
}

func (m *Machine) hasRoomFor(req *kmsg.JoinGroupRequest) bool {
	mb := m.roster.byID[req.MemberID]
	if req.MemberID == "" && req.InstanceID != nil {
		mb = m.roster.byInstance[*req.InstanceID]
	}
	if m.state == PreparingRebalance {
		// Those that rejoin first stay, which is how an oversized group shrinks.
		return mb != nil && mb.joinReply != nil || m.roster.joined < m.settings.MaxSize
	}
	return mb != nil || len(m.roster.list) < m.settings.MaxSize
}

func (m *Machine) speaks(protocolType string, t terms) bool {
	if m.state == Empty {
		return protocolType != "" && len(t.protocols) > 0
	}
	return protocolType == m.protocolType && slices.ContainsFunc(t.protocols, m.roster.common)
}

func (m *Machine) joinWithoutID(e Join, t terms) {
	if instance := e.Request.InstanceID; instance != nil {
		id := *instance + "-" + e.Nonce
		if mb := m.roster.byInstance[*instance]; mb != nil {
			m.replace(mb, id, e, t)
		} else {
			m.admit(id, e, t)
		}
		return
	}
	id := e.ClientID + "-" + e.Nonce
	if e.Request.Version < 4 {
		m.admit(id, e, t)
		return
	}
	if m.invited == nil {
		m.invited = map[string]time.Time{}
	}
	m.invited[id] = m.now.Add(t.session)
	m.alarm.Set(m.invited[id])
	answer(m, e.Reply, joinError(id, kerr.MemberIDRequired))
}

func (m *Machine) joinWithID(e Join, t terms) {
	req := e.Request
	if _, ok := m.invited[req.MemberID]; ok && req.InstanceID == nil {
		delete(m.invited, req.MemberID)
		m.admit(req.MemberID, e, t)
		return
	}
	mb, err := m.roster.find(req.MemberID, req.InstanceID)
	if err != nil {
		answer(m, e.Reply, joinError(req.MemberID, err))
		return
	}
	// A member that only missed its reply gets it again. A stable group's leader
	// joins in order to assign anew, such as when a topic has grown.
	missedReply := m.state == CompletingRebalance || m.state == Stable && mb != m.roster.leader
	if missedReply && mb.sameProtocols(t) {
		answer(m, e.Reply, m.joinResult(mb))
		return
	}
	m.roster.setTerms(mb, t)
	m.awaitJoin(mb, e.Reply)
	m.rebalance()
}

func (m *Machine) admit(id string, e Join, t terms) {
	mb := &member{
		id: id, instanceID: e.Request.InstanceID, clientID: e.ClientID, clientHost: e.ClientHost,
		terms: t, newcomer: true, deadline: m.now.Add(newcomerTimeout),
	}
	m.alarm.Set(mb.deadline)
	m.protocolType = e.Request.ProtocolType
	m.round.grew = m.state == PreparingRebalance && m.generation == 0
	m.roster.add(mb)
	m.awaitJoin(mb, e.Reply)
	m.rebalance()
}

// replace gives a static member's place to its new process, and fences the old one.
func (m *Machine) replace(mb *member, id string, e Join, t terms) {
	oldID, oldTerms, oldLeader := mb.id, mb.terms, m.roster.leader.id
	m.answerJoin(mb, joinError(oldID, kerr.FencedInstanceID))
	m.answerSync(mb, syncError(kerr.FencedInstanceID))
	m.roster.rename(mb, id)
	m.roster.setTerms(mb, t)
	m.touch(mb)
	m.awaitJoin(mb, e.Reply)
	if m.state != Stable || m.roster.vote() != m.protocol {
		m.rebalance()
		return
	}
	generation, canSkip := m.generation, e.Request.Version >= 9
	m.storeGroup(nil, func(err error) {
		if m.state != Stable || m.generation != generation || mb.id != id {
			return // a rebalance or a later process has taken over the reply
		}
		if err != nil {
			m.roster.rename(mb, oldID)
			m.roster.setTerms(mb, oldTerms)
			m.answerJoin(mb, joinError("", err))
			return
		}
		resp := m.joinResult(mb)
		if canSkip {
			resp.SkipAssignment = mb == m.roster.leader
		} else {
			// An older client that saw itself lead would assign, and a stable group ignores that.
			resp.LeaderID, resp.Members = oldLeader, nil
		}
		m.answerJoin(mb, resp)
	})
}

func (m *Machine) awaitJoin(mb *member, reply func(*kmsg.JoinGroupResponse)) {
	if mb.joinReply != nil {
		answer(m, mb.joinReply, joinError(mb.id, kerr.RebalanceInProgress))
	} else {
		m.roster.joined++
	}
	mb.joinReply = reply
}

func (m *Machine) answerJoin(mb *member, resp *kmsg.JoinGroupResponse) {
	if mb.joinReply != nil {
		answer(m, mb.joinReply, resp)
		mb.joinReply = nil
		m.roster.joined--
		m.touch(mb)
	}
}

func (m *Machine) joinResult(mb *member) *kmsg.JoinGroupResponse {
	resp := kmsg.NewPtrJoinGroupResponse()
	resp.MemberID, resp.Generation, resp.LeaderID = mb.id, m.generation, m.roster.leader.id
	resp.ProtocolType, resp.Protocol = new(m.protocolType), new(m.protocol)
	if mb == m.roster.leader {
		for _, other := range m.roster.list {
			resp.Members = append(resp.Members, kmsg.JoinGroupResponseMember{
				MemberID: other.id, InstanceID: other.instanceID, ProtocolMetadata: other.metadata(m.protocol),
			})
		}
	}
	return resp
}

// touch starts a member's session anew.
func (m *Machine) touch(mb *member) {
	mb.deadline = m.now.Add(mb.session)
	m.alarm.Set(mb.deadline)
}

// current returns the member that a request comes from, if it is of this generation.
func (m *Machine) current(from Identity) (*member, error) {
	mb, err := m.roster.find(from.MemberID, from.InstanceID)
	if err == nil && from.Generation != m.generation {
		return nil, kerr.IllegalGeneration
	}
	return mb, err
}

func (e Heartbeat) apply(m *Machine) {
	mb, err := m.current(e.From)
	if err == nil {
		m.touch(mb)
		if m.state == PreparingRebalance {
			err = kerr.RebalanceInProgress
		}
	}
	answer(m, e.Reply, err)
}

func (e Leave) apply(m *Machine) {
	errs, before := make([]error, len(e.Members)), len(m.writes)
	for i, who := range e.Members {
		errs[i] = m.leave(who)
	}
	m.finishJoinIfDue()
	if len(m.writes) == before || len(m.offsets) == 0 {
		answer(m, e.Reply, errs)
		return
	}
	// The group has become empty. The reply waits for that record, and so for its
	// stamp: a znode that is set once the last member has closed must count.
	emptied := m.writes[before]
	stored := emptied.done
	emptied.done = func(err error) {
		stored(err)
		answer(m, e.Reply, errs)
	}
}

func (m *Machine) leave(who Identity) error {
	if _, ok := m.invited[who.MemberID]; ok {
		delete(m.invited, who.MemberID)
		return nil
	}
	if who.MemberID == "" && who.InstanceID != nil {
		// An operator names a static member by its instance id alone.
		if mb := m.roster.byInstance[*who.InstanceID]; mb != nil {
			who.MemberID = mb.id
		}
	}
	mb, err := m.roster.find(who.MemberID, who.InstanceID)
	if err == nil {
		m.dismiss(mb)
	}
	return err
}

// dismiss removes a member and has the others share its work.
func (m *Machine) dismiss(mb *member) {
	m.answerJoin(mb, joinError("", kerr.UnknownMemberID))
	m.answerSync(mb, syncError(kerr.UnknownMemberID))
	m.roster.remove(mb)
	m.rebalance()
}

func (m *Machine) dismissAll(gone func(*member) bool) {
	for _, mb := range slices.DeleteFunc(slices.Clone(m.roster.list), func(mb *member) bool { return !gone(mb) }) {
		m.dismiss(mb)
	}
}

func (m *Machine) expireMembers() {
	for id, deadline := range m.invited {
		if m.alarm.Due(m.now, deadline) {
			delete(m.invited, id)
		}
	}
	m.dismissAll(func(mb *member) bool {
		// A member that waits for our reply cannot send heartbeats.
		waits := mb.joinReply != nil && !mb.newcomer || mb.syncReply != nil
		return !waits && m.alarm.Due(m.now, mb.deadline)
	})
}
