package consumer

import (
	"cmp"
	"errors"
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/coordinator"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/net/wire"
)

const (
	// haste divides the heartbeat interval while a member's partitions are about to change. A
	// partition goes unread from its old owner's heartbeat to its new owner's next one.
	haste = 10
	// hastyGap is the least time between a group's heartbeats from members that only might get a change.
	// Each new epoch that a member hears of costs a record.
	hastyGap = 500 * time.Microsecond
)

// Heartbeat is a ConsumerGroupHeartbeat request that has passed Check, and has a member id.
type Heartbeat struct {
	Request    *kmsg.ConsumerGroupHeartbeatRequest
	Pattern    Pattern // the request's
	ClientID   string
	ClientHost string
	// MaySee reports whether the client may describe a topic. It is nil if there are no ACLs.
	MaySee func(topic string) bool
	// Connection rises in the order in which connections were accepted.
	Connection uint64
	Reply      func(Outcome)
}

// Outcome is a heartbeat's response, or why it has none.
type Outcome struct {
	Response *kmsg.ConsumerGroupHeartbeatResponse
	Err      error
}

// Check refuses a request that no group could take.
func Check(req *kmsg.ConsumerGroupHeartbeatRequest, settings *Settings) error {
	blank := func(s *string) bool { return s != nil && strings.TrimSpace(*s) == "" }
	joins := req.MemberEpoch == joinEpoch
	var why string
	switch {
	case blank(&req.MemberID) && (req.Version >= 1 || !joins):
		why = "The member id is empty."
	case blank(&req.Group):
		why = "The group id is empty."
	case blank(req.InstanceID):
		why = "The instance id is empty."
	case blank(req.RackID):
		why = "The rack is empty."
	case tooLong(req.MemberID) || tooLong(text(req.InstanceID)) || tooLong(text(req.RackID)) || slices.ContainsFunc(req.SubscribedTopicNames, tooLong):
		why = "The member id, instance id, rack or a topic's name is longer than 32,767 bytes."
	case joins && req.RebalanceTimeoutMillis == -1:
		why = "A member that joins must give its rebalance timeout."
	case joins && (req.Topics == nil || len(req.Topics) > 0):
		why = "A member that joins must give an empty list of partitions."
	case joins && req.SubscribedTopicNames == nil && req.SubscribedTopicRegex == nil:
		why = "A member that joins must give its topics or a pattern."
	case req.MemberEpoch == awayEpoch && req.InstanceID == nil:
		why = "A static member that leaves must give its instance id."
	case req.MemberEpoch < awayEpoch:
		why = "The member epoch is below -2."
	case req.ServerAssignor != nil && !slices.Contains(settings.Assignors, *req.ServerAssignor):
		return wire.Errorf(kerr.UnsupportedAssignor, "There is no assignor %s. The broker has: %s.", *req.ServerAssignor, strings.Join(settings.Assignors, ", "))
	default:
		return nil
	}
	return wire.Errorf(kerr.InvalidRequest, "%s", why)
}

// tooLong reports whether a record could not hold a name. kbin would leave it out without a word.
func tooLong(name string) bool { return len(name) > math.MaxInt16 }

func text(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}

func millis(n int32) time.Duration { return time.Duration(n) * time.Millisecond }

// Heartbeat takes a request, which is answered once the log holds what the answer says.
func (g *Group) Heartbeat(now time.Time, e Heartbeat) {
	g.now = now
	req, owned := e.Request, reportOf(e.Request.Topics)
	mb, err := g.sender(e, owned)
	if err != nil {
		g.out.Answers = append(g.out.Answers, func() { e.Reply(Outcome{Err: err}) })
		return
	}
	resp := &kmsg.ConsumerGroupHeartbeatResponse{MemberID: &req.MemberID, MemberEpoch: req.MemberEpoch}
	switch req.MemberEpoch {
	case leaveEpoch:
		g.remove(mb)
	case awayEpoch:
		g.release(mb.revoking)
		mb.epoch, mb.revoking, mb.mustActBy = awayEpoch, nil, time.Time{}
		g.save(mb)
	default:
		g.update(mb, e)
		// A client that joins, or has met an error, says everything. It may have missed a reply.
		full := req.RebalanceTimeoutMillis != -1 && owned != nil && (req.SubscribedTopicNames != nil || req.SubscribedTopicRegex != nil)
		missed := req.MemberEpoch != mb.epoch
		if changed := g.reconcile(mb, req.MemberEpoch, owned); changed || full || missed {
			resp.Assignment = assignmentOf(mb)
		}
		resp.MemberEpoch, resp.HeartbeatIntervalMillis = mb.epoch, int32(g.interval(mb).Milliseconds())
	}
	reply := e.Reply
	g.onceSaved(req.MemberID, func(err error) { reply(Outcome{resp, err}) })
}

func reportOf(topics []kmsg.ConsumerGroupHeartbeatRequestTopic) report {
	if topics == nil {
		return nil
	}
	owned := report{}
	for _, t := range topics {
		for _, index := range t.Partitions {
			owned = append(owned, partition{t.TopicID, index})
		}
	}
	slices.SortFunc(owned, partition.compare)
	return owned
}

// sender returns the member that a heartbeat comes from, or the one that it makes.
func (g *Group) sender(e Heartbeat, owned report) (mb *member, err error) {
	req := e.Request
	if req.MemberEpoch == joinEpoch {
		if held := g.members.byInstance[text(req.InstanceID)]; held != nil && held.id != req.MemberID && held.classic == nil && held.epoch != awayEpoch {
			return nil, wire.Errorf(kerr.UnreleasedInstanceID, "Member %s still has the instance id %s.", held.id, *req.InstanceID)
		}
		mb, err = g.enter(req.MemberID, req.InstanceID)
	} else {
		mb, err = g.members.find(req.MemberID, req.InstanceID)
	}
	switch {
	case errors.Is(err, kerr.UnknownMemberID) && req.MemberEpoch > joinEpoch:
		return nil, cmp.Or(g.checkRoom(), err) // which joining again would come to
	case err != nil:
		return nil, err
	case e.Connection < mb.connection && (owned != nil || req.MemberEpoch < 0 || req.SubscribedTopicNames != nil || req.SubscribedTopicRegex != nil):
		// It may be older than a partition that the member has since been given, and would free that.
		return nil, coordinator.ErrOvertaken
	case req.MemberEpoch > joinEpoch && req.MemberEpoch != mb.epoch && !mb.missedReply(req.MemberEpoch, owned):
		return nil, wire.Errorf(kerr.FencedMemberEpoch, "The member has epoch %d, not %d. It must give up its partitions and join again.", mb.epoch, req.MemberEpoch)
	}
	mb.connection = max(mb.connection, e.Connection)
	return mb, nil
}

// missedReply reports whether a member only has not heard of its new epoch.
func (mb *member) missedReply(epoch int32, owned report) bool {
	return mb.confirmed <= epoch && epoch < mb.epoch && owned != nil && !slices.ContainsFunc(owned, func(p partition) bool {
		_, held := mb.holding(p)
		return !held
	})
}

// update takes what a heartbeat says of its member. What it leaves out stays as it was.
func (g *Group) update(mb *member, e Heartbeat) {
	req, next := e.Request, mb.profile
	next.clientID, next.clientHost = e.ClientID, e.ClientHost
	next.rack, next.assignor = cmp.Or(text(req.RackID), next.rack), cmp.Or(text(req.ServerAssignor), next.assignor)
	if req.RebalanceTimeoutMillis != -1 {
		next.rebalanceTimeout = millis(req.RebalanceTimeoutMillis)
	}
	names, pattern := req.SubscribedTopicNames, &e.Pattern
	if req.MemberEpoch == joinEpoch {
		names, mb.guessed = append([]string{}, names...), true // it may have logged in as another user
		if mb.epoch == awayEpoch {                             // this is another process, with its own settings
			next.rack, next.assignor = text(req.RackID), text(req.ServerAssignor)
		}
	} else if req.SubscribedTopicRegex == nil {
		pattern = nil
	}
	if mb.classic != nil {
		g.members.setClassic(mb, nil)
		mb.mustActBy = time.Time{}
		g.save(mb)
	}
	mb.maySee = e.MaySee
	g.apply(mb, next, names, pattern)
}

// apply gives a member that has been heard from a profile and, unless they are nil, topics and a
// pattern. It assigns anew if that, or a change of the cluster's topics, calls for it.
func (g *Group) apply(mb *member, next profile, names []string, pattern *Pattern) {
	reassign, resolve := next.rack != mb.rack || next.assignor != mb.assignor, mb.guessed
	if next != mb.profile {
		mb.profile = next
		g.save(mb)
	}
	if names = sortedSet(names); names != nil && !slices.Equal(names, mb.names) {
		mb.names, resolve = names, true
		g.save(mb)
	}
	if pattern != nil && pattern.source != mb.patternSource() {
		g.reading.setPattern(mb, *pattern, g.settings.Cluster())
		reassign, resolve = true, true
		g.save(mb)
	}
	mb.guessed = false
	reassign = resolve && g.resolve(mb) || reassign
	if g.followTopics() || reassign {
		g.raiseEpoch()
	}
	g.assignIfDue()
	g.renewSession(mb)
}

// interval is when a member should send its next heartbeat. Changes come in runs, as when an
// application is deployed, so all members hurry for a while after one, as far as their number allows.
func (g *Group) interval(mb *member) time.Duration {
	usual := g.settings.HeartbeatInterval
	hasty := max(usual/haste, time.Millisecond)
	switch {
	case !g.settled(mb) || g.Rebalancing() && len(mb.assigned) == 0:
		return hasty
	case g.now.Sub(g.changed) < usual:
		return min(max(hasty, time.Duration(g.Size())*hastyGap), usual)
	}
	return usual
}

func assignmentOf(mb *member) *kmsg.ConsumerGroupHeartbeatResponseAssignment {
	a := &kmsg.ConsumerGroupHeartbeatResponseAssignment{}
	for id, indexes := range byTopic(partitionsOf(mb.assigned)) {
		a.Topics = append(a.Topics, kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: id, Partitions: indexes})
	}
	return a
}

func partitionsOf(held []holding) []partition {
	partitions := make([]partition, len(held))
	for i, h := range held {
		partitions[i] = h.partition
	}
	return partitions
}

// byTopic yields the topics of sorted partitions.
func byTopic(partitions []partition) iter.Seq2[metadata.TopicID, []int32] {
	return coordinator.Runs(partitions, func(p partition) (metadata.TopicID, int32) { return p.topic, p.index })
}
