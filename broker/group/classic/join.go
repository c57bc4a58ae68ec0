package classic

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/net/wire"
)

// newMemberTimeout bounds a first join. A client that gives up joins again under
// a new id, and would otherwise leave a member behind at each try.
const newMemberTimeout = 5 * time.Minute

// Join is a JoinGroup request.
type Join struct {
	Request    *kmsg.JoinGroupRequest
	ClientID   string
	ClientHost string
	Nonce      string // ends the member's id, if it needs a new one
	Reply      func(*kmsg.JoinGroupResponse)
}

// JoinError returns the response that refuses a JoinGroup request.
func JoinError(memberID string, err error) *kmsg.JoinGroupResponse {
	resp := kmsg.NewPtrJoinGroupResponse()
	resp.MemberID, resp.ErrorCode = memberID, wire.Code(err)
	return resp
}

// Join takes a request, which is answered when the member has a generation or is refused.
func (g *Group) Join(now time.Time, e Join) {
	g.now = now
	req, o := e.Request, optionsOf(e.Request)
	switch {
	case !e.Storable():
		reply(g, e.Reply, JoinError("", kerr.InvalidRequest))
	case !g.hasRoomFor(req):
		delete(g.pending, req.MemberID)
		if mb := g.members.byID[req.MemberID]; mb != nil {
			g.removeMember(mb)
		}
		reply(g, e.Reply, JoinError("", kerr.GroupMaxSizeReached))
	case !g.supportsProtocols(req.ProtocolType, o):
		reply(g, e.Reply, JoinError(req.MemberID, kerr.InconsistentGroupProtocol))
	case req.MemberID == "":
		g.joinWithoutID(e, o)
	default:
		g.joinWithID(e, o)
	}
}

// memberID returns the id that the member has, or would be given.
func (e Join) memberID() string {
	return cmp.Or(e.Request.MemberID, *cmp.Or(e.Request.InstanceID, &e.ClientID)+"-"+e.Nonce)
}

// Member returns the member that the request would make.
func (e Join) Member() Member { return e.member(e.memberID(), optionsOf(e.Request)).export() }

func (e Join) member(id string, o joinOptions) *member {
	return &member{id: id, instanceID: e.Request.InstanceID, clientID: e.ClientID, clientHost: e.ClientHost, joinOptions: o}
}

// Storable reports whether the group's record could hold the member's names.
// If it could not, no member would get an assignment while this one stayed.
func (e Join) Storable() bool {
	longest := max(len(e.memberID()), len(e.Request.ProtocolType))
	for _, p := range e.Request.Protocols {
		longest = max(longest, len(p.Name))
	}
	return longest <= math.MaxInt16
}

func (g *Group) hasRoomFor(req *kmsg.JoinGroupRequest) bool {
	mb := g.members.byID[req.MemberID]
	if req.MemberID == "" && req.InstanceID != nil {
		mb = g.members.byInstance[*req.InstanceID]
	}
	if g.state == PreparingRebalance {
		// Those that rejoin first stay, which is how an oversized group shrinks.
		return mb != nil && mb.joinReply != nil || g.members.joined < g.settings.MaxSize
	}
	return mb != nil || len(g.members.list) < g.settings.MaxSize
}

func (g *Group) supportsProtocols(protocolType string, o joinOptions) bool {
	if g.state == Empty {
		return protocolType != "" && len(o.protocols) > 0
	}
	return protocolType == g.protocolType && slices.ContainsFunc(o.protocols, g.members.common)
}

func (g *Group) joinWithoutID(e Join, o joinOptions) {
	id := e.memberID()
	if instance := e.Request.InstanceID; instance != nil {
		if mb := g.members.byInstance[*instance]; mb != nil {
			g.replace(mb, id, e, o)
		} else {
			g.addMember(id, e, o)
		}
		return
	}
	if e.Request.Version < 4 {
		g.addMember(id, e, o)
		return
	}
	if g.pending == nil {
		g.pending = map[string]time.Time{}
	}
	g.pending[id] = g.now.Add(o.session)
	g.alarm.Set(g.pending[id])
	reply(g, e.Reply, JoinError(id, kerr.MemberIDRequired))
}

func (g *Group) joinWithID(e Join, o joinOptions) {
	req := e.Request
	if _, ok := g.pending[req.MemberID]; ok && req.InstanceID == nil {
		delete(g.pending, req.MemberID)
		g.addMember(req.MemberID, e, o)
		return
	}
	mb, err := g.members.find(req.MemberID, req.InstanceID)
	if err != nil {
		reply(g, e.Reply, JoinError(req.MemberID, err))
		return
	}
	// A member that only missed its reply gets it again. A stable group's leader
	// joins in order to assign anew, such as when a topic has grown.
	missedReply := g.state == CompletingRebalance || g.state == Stable && mb != g.members.leader
	if missedReply && mb.sameProtocols(o) {
		reply(g, e.Reply, g.joinResult(mb))
		return
	}
	g.members.setOptions(mb, o)
	g.awaitJoin(mb, e.Reply)
	g.rebalance()
}

func (g *Group) addMember(id string, e Join, o joinOptions) {
	mb := e.member(id, o)
	mb.isNew, mb.deadline = true, g.now.Add(newMemberTimeout)
	g.alarm.Set(mb.deadline)
	g.protocolType = e.Request.ProtocolType
	g.timing.memberAdded = g.state == PreparingRebalance && g.generation == 0
	g.members.add(mb)
	g.awaitJoin(mb, e.Reply)
	g.rebalance()
}

// replacement is a static member's change of process, while its record is being written.
type replacement struct {
	member     *member
	id, oldID  string
	oldOptions joinOptions
	oldLeader  string
	canSkip    bool // the client understands SkipAssignment
}

// replace gives a static member's place to its new process, and fences the old one.
func (g *Group) replace(mb *member, id string, e Join, o joinOptions) {
	r := &replacement{member: mb, id: id, oldID: mb.id, oldOptions: mb.joinOptions, oldLeader: g.members.leader.id, canSkip: e.Request.Version >= 9}
	g.answerJoin(mb, JoinError(mb.id, kerr.FencedInstanceID))
	g.answerSync(mb, SyncError(kerr.FencedInstanceID))
	g.members.rename(mb, id)
	g.members.setOptions(mb, o)
	g.renewSession(mb)
	g.awaitJoin(mb, e.Reply)
	if g.state != Stable || g.members.selectProtocol() != g.protocol {
		g.rebalance()
		return
	}
	g.store(&Record{replacement: r})
}

// finishReplacement answers the new process, or gives the place back to the old one if the write failed.
func (g *Group) finishReplacement(r *replacement, err error) {
	mb := r.member
	if g.state != Stable || mb.id != r.id {
		return // a rebalance or a later process has taken over the reply
	}
	if err != nil {
		g.members.rename(mb, r.oldID)
		g.members.setOptions(mb, r.oldOptions)
		g.answerJoin(mb, JoinError("", err))
		return
	}
	resp := g.joinResult(mb)
	if r.canSkip {
		resp.SkipAssignment = mb == g.members.leader
	} else {
		// An older client that saw itself lead would assign, and a stable group ignores that.
		resp.LeaderID, resp.Members = r.oldLeader, nil
	}
	g.answerJoin(mb, resp)
}

func (g *Group) awaitJoin(mb *member, to func(*kmsg.JoinGroupResponse)) {
	if mb.joinReply != nil {
		reply(g, mb.joinReply, JoinError(mb.id, kerr.RebalanceInProgress))
	} else {
		g.members.joined++
	}
	mb.joinReply = to
}

// answerJoin replies to a member's JoinGroup, if it waits in one.
func (g *Group) answerJoin(mb *member, resp *kmsg.JoinGroupResponse) {
	if mb.joinReply != nil {
		reply(g, mb.joinReply, resp)
		mb.joinReply = nil
		g.members.joined--
		g.renewSession(mb)
	}
}

func (g *Group) joinResult(mb *member) *kmsg.JoinGroupResponse {
	resp := kmsg.NewPtrJoinGroupResponse()
	resp.MemberID, resp.Generation, resp.LeaderID = mb.id, g.generation, g.members.leader.id
	resp.ProtocolType, resp.Protocol = new(g.protocolType), new(g.protocol)
	if mb == g.members.leader {
		for _, other := range g.members.list {
			resp.Members = append(resp.Members, kmsg.JoinGroupResponseMember{
				MemberID: other.id, InstanceID: other.instanceID, ProtocolMetadata: other.metadata(g.protocol),
			})
		}
	}
	return resp
}
