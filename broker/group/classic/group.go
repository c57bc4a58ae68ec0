// Package classic is the membership of a group under Kafka's classic protocol:
// JoinGroup, SyncGroup, Heartbeat and LeaveGroup. It knows nothing of the
// group's offsets, beyond who may commit them.
//
// A Group does no I/O, reads no clock and is not safe for concurrent use. Its
// owner calls one of its methods, and then Advance to learn what must be done.
package classic

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/coordinator"
)

// State is a group's phase, under Kafka's name for it.
type State string

// The states of a group. One that does not exist is Dead.
const (
	Empty               State = "Empty"
	PreparingRebalance  State = "PreparingRebalance"
	CompletingRebalance State = "CompletingRebalance"
	Stable              State = "Stable"
	Dead                State = "Dead"
)

// Settings are the broker's settings that a Group follows.
type Settings struct {
	InitialRebalanceDelay time.Duration
	MaxSize               int
}

// Identity is who a request claims to come from.
type Identity struct {
	MemberID   string
	InstanceID *string
	Generation int32
}

// Outside reports whether a client may commit offsets without being a member: in an empty group, as
// one that assigns partitions itself, or in a transaction whose version cannot name the member.
func (from Identity) Outside(empty, transactional bool) bool {
	return from.Generation < 0 && (empty || transactional && from.MemberID == "" && from.InstanceID == nil)
}

// Output is what a Group asks of its owner.
type Output struct {
	// Occupied says that the group was empty, and now has a member.
	Occupied bool
	// Records are to be appended to the log, in order. Stored takes the outcome of each.
	Records []*Record
	// Answers reply to JoinGroup and SyncGroup requests when they are called.
	Answers []func()
}

// Group is one group's members and the state of its rebalance.
type Group struct {
	id       string
	settings Settings

	state        State
	stateTime    int64 // Unix milliseconds; -1 if the log did not say
	generation   int32
	protocolType string
	protocol     string
	members      members
	subscribed   map[string]bool      // nil if the members' topics are unknown
	pending      map[string]time.Time // the ids given out with MEMBER_ID_REQUIRED, and when they expire
	timing       rebalanceTiming

	alarm coordinator.Alarm
	now   time.Time // of the running call
	out   Output
}

// New returns a group that has never had a member.
func New(id string, settings Settings) *Group {
	return &Group{id: id, settings: settings, state: Empty, stateTime: -1}
}

// Advance completes a rebalance that is due, and returns what has become necessary since its last call.
func (g *Group) Advance(now time.Time) Output {
	g.now = now
	g.finishJoinIfDue()
	out := g.out
	g.out = Output{}
	return out
}

// Deadline is when the group next needs a Tick, or zero for never.
func (g *Group) Deadline() time.Time { return g.alarm.At() }

// Start begins the sessions of the members that Restore has read from the log.
func (g *Group) Start(now time.Time) {
	g.now = now
	for _, mb := range g.members.list {
		g.renewSession(mb)
	}
	if len(g.members.list) > g.settings.MaxSize {
		g.rebalance()
	}
}

// Tick removes the members whose time is up.
func (g *Group) Tick(now time.Time) {
	g.now = now
	g.alarm.Clear()
	g.expireSessions()
	g.expireSyncs()
}

// Stop answers the members that wait, since the broker no longer coordinates the group.
func (g *Group) Stop() {
	g.state = Dead
	for _, mb := range g.members.list {
		g.answerJoin(mb, JoinError(mb.id, kerr.NotCoordinator))
		g.answerSync(mb, SyncError(kerr.NotCoordinator))
	}
}

// reply queues a response for a request's callback.
func reply[T any](g *Group, to func(T), response T) {
	g.out.Answers = append(g.out.Answers, func() { to(response) })
}

func (g *Group) enter(s State) {
	g.state, g.stateTime = s, g.now.UnixMilli()
}

// AdmitCommit decides whether a client may commit offsets. For a member's
// commit outside a transaction it also returns that member's Committer.
func (g *Group) AdmitCommit(now time.Time, from Identity, transactional bool) (*coordinator.Committer, error) {
	g.now = now
	if from.Outside(g.state == Empty, transactional) {
		return nil, nil
	}
	mb, err := g.current(from)
	if err != nil || transactional {
		return nil, err
	}
	if g.state == CompletingRebalance {
		return nil, kerr.RebalanceInProgress
	}
	g.renewSession(mb)
	return &mb.commits, nil
}

// Size returns the number of members.
func (g *Group) Size() int { return len(g.members.list) }

// Unused reports that the group has no member, and that none is about to join.
func (g *Group) Unused() bool { return g.state == Empty && len(g.pending) == 0 }

// HasRecord reports that the group has had a generation, and so a record in the log.
func (g *Group) HasRecord() bool { return g.generation > 0 }

// EmptySince reports whether the group has no members, and since when in Unix milliseconds.
func (g *Group) EmptySince() (int64, bool) { return g.stateTime, g.state == Empty }

// Rebalancing reports that the members' subscriptions may be about to change.
func (g *Group) Rebalancing() bool { return g.state != Empty && g.state != Stable }

// Subscribes reports whether the members may be reading a topic.
func (g *Group) Subscribes(topic string) bool {
	return g.state != Empty && (g.subscribed == nil || g.subscribed[topic])
}

// Listed returns the group as ListGroups shows it.
func (g *Group) Listed() kmsg.ListGroupsResponseGroup {
	return kmsg.ListGroupsResponseGroup{Group: g.id, ProtocolType: g.protocolType, GroupState: string(g.state), GroupType: "classic"}
}

// Describe returns the group as DescribeGroups shows it. The protocol, the
// subscriptions and the assignments are shown only while the group is stable.
func (g *Group) Describe() kmsg.DescribeGroupsResponseGroup {
	d := kmsg.NewDescribeGroupsResponseGroup()
	d.Group, d.State, d.ProtocolType = g.id, string(g.state), g.protocolType
	for _, mb := range g.members.list {
		described := kmsg.DescribeGroupsResponseGroupMember{
			MemberID: mb.id, InstanceID: mb.instanceID, ClientID: mb.clientID, ClientHost: mb.clientHost,
		}
		if g.state == Stable {
			d.Protocol = g.protocol
			described.ProtocolMetadata, described.MemberAssignment = mb.metadata(g.protocol), mb.assignment
		}
		d.Members = append(d.Members, described)
	}
	return d
}

// Assigned returns the partitions in a member's assignment, if it is a consumer's.
func Assigned(protocolType string, assignment []byte) (partitions []common.TopicPartition) {
	var decoded kmsg.ConsumerMemberAssignment
	if protocolType == ConsumerProtocol && decoded.ReadFrom(assignment) == nil {
		for _, t := range decoded.Topics {
			partitions = coordinator.AppendPartitions(partitions, t.Topic, t.Partitions)
		}
	}
	return partitions
}
