package consumer

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/coordinator"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/net/wire"
)

// The epochs by which a heartbeat joins or leaves.
const (
	joinEpoch  = 0
	leaveEpoch = -1
	// awayEpoch is that of a static member that has stopped. Its partitions wait for its next process.
	awayEpoch = -2
)

// partition names its topic by id, as the protocol does.
type partition struct {
	topic metadata.TopicID
	index int32
}

func (p partition) compare(other partition) int {
	return cmp.Or(bytes.Compare(p.topic[:], other.topic[:]), cmp.Compare(p.index, other.index))
}

// holding is a partition that a member has, and the epoch in which it got it.
type holding struct {
	partition
	since int32
}

func findHolding(sorted []holding, p partition) (int, bool) {
	return slices.BinarySearchFunc(sorted, p, holding.compare)
}

// profile is what a member says of itself, besides its subscription.
type profile struct {
	clientID, clientHost string
	rack, assignor       string // empty for none
	rebalanceTimeout     time.Duration
}

// classicOptions are what a member of the classic protocol states in each JoinGroup.
type classicOptions struct {
	session   time.Duration
	protocols []kmsg.JoinGroupRequestProtocol // by preference
}

type member struct {
	id         string
	instanceID *string
	profile
	interest
	classic *classicOptions // nil if it has this protocol

	epoch     int32
	confirmed int32 // the epoch that it had sent when it was given this one
	// The lists are sorted.
	assigned []holding
	revoking []holding // it has been told to give these up
	target   []partition
	complete bool // it has its whole target, and nothing else

	sessionEnd time.Time
	mustActBy  time.Time // to give partitions up or, if it is classic, to join or sync; or zero
	connection uint64    // the newest that its heartbeats have come on
	commits    coordinator.Committer
}

// holding returns the member's hold on a partition.
func (mb *member) holding(p partition) (holding, bool) {
	for _, held := range [][]holding{mb.assigned, mb.revoking} {
		if i, ok := findHolding(held, p); ok {
			return held[i], true
		}
	}
	return holding{}, false
}

// members are a group's members. They are listed by id, so that every coordinator has them in the same order.
type members struct {
	list       []*member
	byID       map[string]*member
	byInstance map[string]*member
	classics   int            // how many have the classic protocol
	support    map[string]int // how many of those support each of its assignors
}

func (ms *members) place(id string) int {
	i, _ := slices.BinarySearchFunc(ms.list, id, func(mb *member, id string) int { return cmp.Compare(mb.id, id) })
	return i
}

func (ms *members) add(mb *member) {
	if ms.byID == nil {
		ms.byID, ms.byInstance, ms.support = map[string]*member{}, map[string]*member{}, map[string]int{}
	}
	ms.list = slices.Insert(ms.list, ms.place(mb.id), mb)
	ms.byID[mb.id] = mb
	if mb.instanceID != nil {
		ms.byInstance[*mb.instanceID] = mb
	}
	ms.count(mb.classic, 1)
}

func (ms *members) remove(mb *member) {
	i := ms.place(mb.id)
	ms.list = slices.Delete(ms.list, i, i+1)
	delete(ms.byID, mb.id)
	if mb.instanceID != nil {
		delete(ms.byInstance, *mb.instanceID)
	}
	ms.count(mb.classic, -1)
}

func (ms *members) setClassic(mb *member, o *classicOptions) {
	ms.count(mb.classic, -1)
	mb.classic = o
	ms.count(o, 1)
}

func (ms *members) count(o *classicOptions, delta int) {
	if o == nil {
		return
	}
	ms.classics += delta
	for _, p := range o.protocols {
		addCount(ms.support, p.Name, delta)
	}
}

// common reports whether all classic members support an assignor.
func (ms *members) common(p kmsg.JoinGroupRequestProtocol) bool {
	return ms.support[p.Name] == ms.classics
}

// addCount changes a count, and forgets one that has become zero.
func addCount(counts map[string]int, key string, delta int) {
	counts[key] += delta
	if counts[key] == 0 {
		delete(counts, key)
	}
}

// find returns the member that a request comes from.
func (ms *members) find(id string, instanceID *string) (*member, error) {
	if instanceID == nil {
		if mb := ms.byID[id]; mb != nil {
			return mb, nil
		}
		return nil, wire.Errorf(kerr.UnknownMemberID, "Member %s is not in the group.", id)
	}
	switch mb := ms.byInstance[*instanceID]; {
	case mb == nil:
		return nil, wire.Errorf(kerr.UnknownMemberID, "Instance id %s is not in the group.", *instanceID)
	case mb.id != id:
		return nil, wire.Errorf(kerr.FencedInstanceID, "Member %s has taken over the instance id %s.", mb.id, *instanceID)
	default:
		return mb, nil
	}
}

// enter returns the member that joins under an id: itself, the one whose instance id it takes over, or a new one.
func (g *Group) enter(id string, instanceID *string) (*member, error) {
	var instance *member
	if instanceID != nil {
		instance = g.members.byInstance[*instanceID]
	}
	switch mb := g.members.byID[id]; {
	case mb != nil && (instanceID == nil || instance == mb):
		return mb, nil
	case mb != nil:
		return nil, wire.Errorf(kerr.FencedInstanceID, "Member %s joined without the instance id %s.", id, *instanceID)
	case instance != nil:
		g.save(instance) // which deletes the record of its old id
		g.members.remove(instance)
		instance.id, instance.connection, instance.commits = id, 0, coordinator.Committer{}
		g.members.add(instance)
		g.save(instance)
		return instance, nil
	}
	if err := g.checkRoom(); err != nil {
		return nil, err
	}
	return g.add(id, instanceID), nil
}

func (g *Group) checkRoom() error {
	if g.Size() < g.settings.MaxSize {
		return nil
	}
	return wire.Errorf(kerr.GroupMaxSizeReached, "The group has %d members, which is all that group.consumer.max.size allows.", g.Size())
}
