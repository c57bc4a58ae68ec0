package consumer

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/coordinator"
	"github.com/zurau-mq/zurau/broker/group/classic"
)

// This file serves the classic members of a group that has this protocol. None of them leads. A
// JoinGroup does what a heartbeat does for the others, and its generation is the member's epoch.

// newestAssignment is the highest version of a classic assignment.
const newestAssignment = 3

// subscription decodes what the member says to its first assignor.
func (o *classicOptions) subscription() (s kmsg.ConsumerMemberMetadata, ok bool) {
	s.Default()
	ok = len(o.protocols) > 0 && s.ReadFrom(o.protocols[0].Metadata) == nil && s.Version >= 0
	return s, ok
}

// ownedIn returns the partitions that a classic member says it has kept. An eager one has none.
func (g *Group) ownedIn(s kmsg.ConsumerMemberMetadata) report {
	topics := make([]kmsg.ConsumerGroupHeartbeatRequestTopic, len(s.OwnedPartitions))
	for i, t := range s.OwnedPartitions {
		topics[i].TopicID, topics[i].Partitions = g.settings.Cluster().TopicID(t.Topic), t.Partitions
	}
	return reportOf(topics)
}

// Join takes a JoinGroup request, which is answered once the log holds the member's next step.
func (g *Group) Join(now time.Time, e classic.Join) {
	g.now = now
	joiner := e.Member()
	options := &classicOptions{joiner.Session, joiner.Protocols}
	said, readable := options.subscription()
	owned := g.ownedIn(said)
	mb, err := g.joiner(e, joiner, readable, len(owned) > 0)
	if err != nil {
		resp := classic.JoinError(e.Request.MemberID, err)
		if resp.ErrorCode == kerr.MemberIDRequired.Code {
			resp.MemberID = joiner.ID
		}
		g.out.Answers = append(g.out.Answers, func() { e.Reply(resp) })
		return
	}
	g.members.setClassic(mb, options)
	g.save(mb)
	g.apply(mb, profileOf(joiner, said), append([]string{}, said.Topics...), &Pattern{})
	g.reconcile(mb, mb.epoch, owned)
	g.expectAction(mb)

	resp := kmsg.NewPtrJoinGroupResponse()
	resp.MemberID, resp.Generation = mb.id, mb.epoch
	resp.ProtocolType, resp.Protocol = new(classic.ConsumerProtocol), &options.protocols[0].Name
	g.onceSaved(mb.id, func(err error) {
		if err != nil {
			resp = classic.JoinError(resp.MemberID, err)
		}
		e.Reply(resp)
	})
}

func profileOf(m classic.Member, said kmsg.ConsumerMemberMetadata) profile {
	return profile{clientID: m.ClientID, clientHost: m.ClientHost, rack: text(said.Rack), rebalanceTimeout: m.Rebalance}
}

// joiner returns the member that a JoinGroup request comes from, or the one that it makes.
func (g *Group) joiner(e classic.Join, joiner classic.Member, readable, claims bool) (*member, error) {
	req := e.Request
	switch {
	case !e.Storable():
		return nil, kerr.InvalidRequest
	case req.ProtocolType != classic.ConsumerProtocol || !readable || !slices.ContainsFunc(joiner.Protocols, g.members.common):
		return nil, kerr.InconsistentGroupProtocol
	case req.MemberID == "" && req.InstanceID == nil && req.Version >= 4:
		return nil, kerr.MemberIDRequired
	case req.MemberID != "" && (req.InstanceID != nil || claims || g.members.byID[req.MemberID] != nil):
		// A member that was removed must learn that it has lost the partitions which it claims.
		return g.findClassic(req.MemberID, req.InstanceID)
	}
	return g.enter(joiner.ID, req.InstanceID)
}

func (g *Group) findClassic(id string, instanceID *string) (*member, error) {
	mb, err := g.members.find(id, instanceID)
	if err == nil && mb.classic == nil {
		return nil, kerr.UnknownMemberID
	}
	return mb, err
}

// current returns the classic member that a request comes from, if it is at its epoch, and renews its session.
func (g *Group) current(from classic.Identity) (*member, error) {
	mb, err := g.findClassic(from.MemberID, from.InstanceID)
	if err != nil {
		return nil, err
	}
	if from.Generation != mb.epoch {
		return nil, kerr.IllegalGeneration
	}
	g.renewSession(mb)
	return mb, nil
}

// Sync takes a SyncGroup request.
func (g *Group) Sync(now time.Time, e classic.Sync) {
	g.now = now
	req := e.Request
	mb, err := g.current(classic.Identity{MemberID: req.MemberID, InstanceID: req.InstanceID, Generation: req.Generation})
	if err == nil && (req.ProtocolType != nil && *req.ProtocolType != classic.ConsumerProtocol || req.Protocol != nil && *req.Protocol != mb.classic.protocols[0].Name) {
		err = kerr.InconsistentGroupProtocol
	}
	if err != nil {
		g.out.Answers = append(g.out.Answers, func() { e.Reply(classic.SyncError(err)) })
		return
	}
	mb.mustActBy = time.Time{}
	resp := &kmsg.SyncGroupResponse{ProtocolType: req.ProtocolType, Protocol: req.Protocol, MemberAssignment: g.classicAssignment(mb)}
	g.onceSaved(mb.id, func(err error) {
		if err != nil {
			resp = classic.SyncError(err)
		}
		e.Reply(resp)
	})
}

// classicAssignment encodes a member's partitions as a classic group's leader would.
func (g *Group) classicAssignment(mb *member) []byte {
	a := kmsg.ConsumerMemberAssignment{}
	if mb.classic != nil {
		a.Version = min(coordinator.Version(mb.classic.protocols[0].Metadata), newestAssignment)
	}
	for id, indexes := range byTopic(partitionsOf(mb.assigned)) {
		if t := g.settings.Cluster().TopicByID(id); t != nil {
			a.Topics = append(a.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: t.Name, Partitions: indexes})
		}
	}
	return a.AppendTo(nil)
}

// ClassicHeartbeat keeps a classic member's session alive, and has it join again when it could take a step.
func (g *Group) ClassicHeartbeat(now time.Time, from classic.Identity) error {
	g.now = now
	mb, err := g.current(from)
	if err != nil {
		return err
	}
	if g.followTopics() {
		g.raiseEpoch()
	}
	if g.settled(mb) || !g.couldStep(mb) {
		return nil
	}
	if mb.mustActBy.IsZero() {
		g.expectAction(mb)
	}
	return kerr.RebalanceInProgress
}

// couldStep reports whether a classic member should join again. For its new partitions it waits until all are free.
func (g *Group) couldStep(mb *member) bool {
	heldByAnother := func(p partition) bool { return g.owners[p] != nil && g.owners[p] != mb }
	return mb.epoch != g.targets.epoch || len(mb.revoking) > 0 || !slices.ContainsFunc(mb.target, heldByAnother)
}

// Leave takes a LeaveGroup request, by which an operator may remove a member of either protocol. reply
// gets a result for each member, once the log holds the change.
func (g *Group) Leave(now time.Time, leavers []classic.Identity, reply func([]error)) {
	g.now = now
	results, last := make([]error, len(leavers)), ""
	for i, who := range leavers {
		if mb := g.members.byInstance[text(who.InstanceID)]; mb != nil && who.MemberID == "" {
			who.MemberID = mb.id
		}
		var mb *member
		if mb, results[i] = g.members.find(who.MemberID, who.InstanceID); mb != nil {
			g.remove(mb)
			last = mb.id
		}
	}
	// Should the write fail, it is repeated, or the next coordinator finds members whose sessions soon end.
	g.onceSaved(last, func(error) { reply(results) })
}
