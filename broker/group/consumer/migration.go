package consumer

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/group/classic"
	"github.com/zurau-mq/zurau/net/wire"
)

// Upgrade gives this protocol to a classic group, or to one that does not exist. Its members keep their partitions.
func (g *Group) Upgrade(now time.Time, from classic.Roster) error {
	g.now = now
	if why := g.whyNoUpgrade(from); why != "" {
		return wire.Errorf(kerr.GroupIDNotFound, "Group %s is a classic group, and cannot change its protocol while it has members: %s.", g.id, why)
	}
	epoch := max(from.Generation, firstEpoch)
	g.active, g.occupied, g.stateTime = true, len(from.Members) > 0, from.StateTime
	g.epoch, g.targets.epoch = epoch, epoch
	g.log.next.own, g.log.held = true, false
	claimed := make([]report, len(from.Members))
	for i, m := range from.Members {
		options := &classicOptions{m.Session, m.Protocols}
		said, _ := options.subscription()
		mb := g.add(m.ID, m.InstanceID)
		g.members.setClassic(mb, options)
		mb.profile, mb.epoch, mb.confirmed, mb.names = profileOf(m, said), from.Generation, from.Generation, sortedSet(said.Topics)
		g.resolve(mb)
		g.renewSession(mb)
		for _, tp := range classic.Assigned(classic.ConsumerProtocol, m.Assignment) {
			g.take(mb, &mb.assigned, holding{partition{g.settings.Cluster().TopicID(tp.Topic), tp.Partition}, mb.epoch})
		}
		sortHoldings(mb.assigned)
		mb.target, claimed[i] = partitionsOf(mb.assigned), g.ownedIn(said)
	}
	// A cooperative member may still be reading what its last assignment took from it.
	for i, m := range from.Members {
		mb := g.members.byID[m.ID]
		for _, p := range claimed[i] {
			g.take(mb, &mb.revoking, holding{p, mb.epoch})
		}
	}
	return nil
}

func (g *Group) whyNoUpgrade(from classic.Roster) string {
	switch {
	case len(from.Members) == 0:
		return ""
	case !g.settings.Upgrade:
		return "group.consumer.migration.policy forbids it"
	case from.ProtocolType != classic.ConsumerProtocol:
		return "they are not consumers"
	case len(from.Members) >= g.settings.MaxSize:
		return "group.consumer.max.size leaves no room"
	}
	for _, m := range from.Members {
		var assignment kmsg.ConsumerMemberAssignment
		if _, ok := (&classicOptions{protocols: m.Protocols}).subscription(); !ok || len(m.Assignment) > 0 && assignment.ReadFrom(m.Assignment) != nil {
			return "a subscription or an assignment cannot be read"
		}
		if len(assignment.UserData) > 0 {
			return "their assignor gives them data of its own"
		}
	}
	return ""
}

// ReadyToDowngrade reports that only classic members are left, and that they make a classic group
// as they are: of one generation, and with no partition on its way from one to another. They must also
// have an assignor in common, which those of a log that ends within a round may lack.
func (g *Group) ReadyToDowngrade(maxSize int) bool {
	list := g.members.list
	return g.settings.Downgrade && len(list) > 0 && g.members.classics == len(list) && len(list) <= maxSize && g.log.idle() &&
		slices.ContainsFunc(list[0].classic.protocols, g.members.common) &&
		!slices.ContainsFunc(list, func(mb *member) bool { return mb.epoch != list[0].epoch || len(mb.revoking) > 0 })
}

// Downgrade hands over a group that is Unused or ReadyToDowngrade. Call Superseded once the log has the classic group's record.
func (g *Group) Downgrade() classic.Roster {
	roster := classic.Roster{ProtocolType: classic.ConsumerProtocol, Generation: g.epoch, StateTime: g.stateTime}
	for _, mb := range g.members.list {
		roster.Generation = max(mb.epoch, firstEpoch)
		roster.Members = append(roster.Members, classic.Member{
			ID: mb.id, InstanceID: mb.instanceID, ClientID: mb.clientID, ClientHost: mb.clientHost,
			Session: mb.classic.session, Rebalance: mb.rebalanceTimeout, Protocols: mb.classic.protocols, Assignment: g.classicAssignment(mb),
		})
		g.save(mb)
	}
	g.log.held = true
	*g = Group{id: g.id, settings: g.settings, log: g.log, out: g.out}
	return roster
}

// Superseded says that the log no longer shows the group with this protocol, so that its members' records can go.
func (g *Group) Superseded() { g.log.held = false }
