// Package consumer is the membership of a group under Kafka 4's protocol (KIP-848), in which the
// coordinator assigns and each member follows in its own heartbeats. It also serves the classic
// members of a group that is changing its protocol.
//
// A change of members, subscriptions or topics raises the group's epoch. An assignor then sets each
// member's target. A member first gives up what is not in its target, then takes the assignment's
// epoch, and gets each further partition once nobody holds it. So no partition has two owners.
//
// Memory changes at once and the log follows, but a member hears only what the log has committed.
//
// A Group does no I/O, reads no clock and is not safe for concurrent use. Its
// owner calls one of its methods, and then Advance to learn what must be done.
package consumer

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/broker/coordinator"
	"github.com/zurau-mq/zurau/broker/metadata"
)

// firstEpoch is that of a new group. A member at epoch 0 is one that joins.
const firstEpoch = 1

// Settings are the broker's settings that a Group follows.
type Settings struct {
	SessionTimeout    time.Duration
	HeartbeatInterval time.Duration
	MaxSize           int
	// Assignors are those that members may ask for. The first is the default.
	Assignors []string
	// Upgrade and Downgrade allow a group that has members to change to this protocol, and back.
	Upgrade, Downgrade bool
	// Cluster returns the broker's newest metadata.
	Cluster func() *metadata.Snapshot
}

// Output is what a Group asks of its owner.
type Output struct {
	// Occupied says that the group was empty, and now has a member.
	Occupied bool
	// Assigned says that the members have new targets.
	Assigned bool
	// Batches are to be appended to the log, in order. Stored takes the outcome of each.
	Batches []*Batch
	// Answers reply to requests when they are called.
	Answers []func()
}

// Group is one group's members and their partitions.
type Group struct {
	id       string
	settings *Settings

	active    bool  // the group has this protocol
	occupied  bool  // it has members
	stateTime int64 // when that last changed, in Unix milliseconds

	epoch   int32
	changed time.Time // when the epoch last rose
	members members
	owners  map[partition]*member // who has, or has yet to give up, each partition
	reading subscriptions
	targets targets
	log     writer

	restored map[string]restoredMember // between Restore and Start
	alarm    coordinator.Alarm
	now      time.Time // of the running call
	out      Output
}

// New returns a group that does not have this protocol yet.
func New(id string, settings *Settings) *Group { return &Group{id: id, settings: settings} }

// Active reports whether the group has this protocol. If not, all that may be left to do is to delete its members' records.
func (g *Group) Active() bool { return g.active }

// Advance assigns and writes what is due, and returns what has become necessary since its last call.
func (g *Group) Advance(now time.Time) Output {
	g.now = now
	g.assignIfDue()
	g.writeIfDue()
	out := g.out
	g.out = Output{}
	return out
}

// Deadline is when the group next needs a Tick, or zero for never.
func (g *Group) Deadline() time.Time { return g.alarm.At() }

// Tick removes the members whose time is up.
func (g *Group) Tick(now time.Time) {
	g.now = now
	g.alarm.Clear()
	var late []*member
	for _, mb := range g.members.list {
		if g.alarm.Due(now, mb.sessionEnd) || !mb.mustActBy.IsZero() && g.alarm.Due(now, mb.mustActBy) {
			late = append(late, mb)
		}
	}
	for _, mb := range late {
		g.remove(mb)
	}
}

// Stop answers the members that wait, since the broker no longer coordinates the group.
func (g *Group) Stop() {
	g.answer(g.log.writing.replies, kerr.NotCoordinator)
	g.answer(g.log.next.replies, kerr.NotCoordinator)
	g.log = writer{stopped: true}
}

// raiseEpoch calls for a new assignment.
func (g *Group) raiseEpoch() {
	g.epoch++
	g.changed = g.now
}

func (g *Group) setOccupied(occupied bool) {
	if occupied != g.occupied {
		g.occupied, g.stateTime = occupied, g.now.UnixMilli()
		g.out.Occupied, g.log.next.own = occupied, true
	}
}

// add makes a member that reads nothing yet.
func (g *Group) add(id string, instanceID *string) *member {
	mb := &member{id: id, instanceID: instanceID}
	g.members.add(mb)
	g.reading.set(mb, nil)
	g.setOccupied(true)
	g.save(mb)
	return mb
}

// remove takes a member out, and frees its partitions.
func (g *Group) remove(mb *member) {
	g.release(mb.assigned)
	g.release(mb.revoking)
	g.reading.drop(mb)
	g.members.remove(mb)
	g.save(mb)
	g.raiseEpoch()
	g.setOccupied(g.Size() > 0)
}

func (g *Group) renewSession(mb *member) {
	session := g.settings.SessionTimeout
	if mb.classic != nil {
		session = mb.classic.session
	}
	mb.sessionEnd = g.now.Add(session)
	g.alarm.Set(mb.sessionEnd)
}

// expectAction gives a member its rebalance timeout to do what it has been told.
func (g *Group) expectAction(mb *member) {
	mb.mustActBy = g.now.Add(mb.rebalanceTimeout)
	g.alarm.Set(mb.mustActBy)
}

// Size returns the number of members.
func (g *Group) Size() int { return len(g.members.list) }

// Unused reports that the group has no member, and that the log says so.
func (g *Group) Unused() bool { return !g.occupied && g.log.idle() }

// HasRecord reports that the group has a record in the log, or is about to.
func (g *Group) HasRecord() bool { return g.active }

// EmptySince reports whether the group has no members, and since when in Unix milliseconds.
func (g *Group) EmptySince() (int64, bool) { return g.stateTime, !g.occupied }

// Rebalancing reports that the members' subscriptions have changed since the last assignment.
func (g *Group) Rebalancing() bool { return g.epoch > g.targets.epoch }

// Subscribes reports whether the members may be reading a topic.
func (g *Group) Subscribes(topic string) bool { return g.reading.covers(topic) }
