package consumer

import (
	"slices"
	"time"
)

// report is the sorted partitions that a member says it has. It is nil if the member does not say.
type report []partition

// mayHold reports whether the member may still be reading any of some partitions.
func (r report) mayHold(held []holding) bool {
	return slices.ContainsFunc(held, func(h holding) bool {
		_, listed := slices.BinarySearchFunc(r, h.partition, partition.compare)
		return listed || r == nil
	})
}

func (g *Group) release(held []holding) {
	for _, h := range held {
		delete(g.owners, h.partition)
	}
}

// take gives a member a partition, unless someone has it. The caller sorts the list.
func (g *Group) take(mb *member, list *[]holding, h holding) bool {
	if g.owners[h.partition] != nil {
		return false
	}
	if g.owners == nil {
		g.owners = map[partition]*member{}
	}
	g.owners[h.partition], *list = mb, append(*list, h)
	return true
}

func sortHoldings(held []holding) {
	slices.SortFunc(held, func(a, b holding) int { return a.compare(b.partition) })
}

// settled reports that a member has nothing to do until the next assignment.
func (g *Group) settled(mb *member) bool { return mb.complete && mb.epoch == g.targets.epoch }

// reconcile takes a member, which has sent the epoch seen, as far towards its target as it can go.
// It reports whether the member's assigned partitions have changed.
func (g *Group) reconcile(mb *member, seen int32, owned report) (changed bool) {
	if g.settled(mb) || owned.mayHold(mb.revoking) {
		return false
	}
	if len(mb.revoking) > 0 {
		g.release(mb.revoking)
		mb.revoking, mb.mustActBy = nil, time.Time{}
		g.save(mb)
	}
	var lost []holding
	mb.assigned = slices.DeleteFunc(mb.assigned, func(h holding) bool {
		_, kept := slices.BinarySearchFunc(mb.target, h.partition, partition.compare)
		if !kept {
			lost = append(lost, h)
		}
		return !kept
	})
	if owned.mayHold(lost) {
		mb.revoking = lost
		g.expectAction(mb)
		g.save(mb)
		return true
	}
	g.release(lost)
	kept := len(mb.assigned)
	for _, p := range mb.target {
		g.take(mb, &mb.assigned, holding{p, g.targets.epoch})
	}
	mb.complete, changed = len(mb.assigned) == len(mb.target), len(lost) > 0 || len(mb.assigned) > kept
	if changed {
		sortHoldings(mb.assigned)
		g.save(mb)
	}
	if mb.epoch != g.targets.epoch {
		mb.epoch, mb.confirmed = g.targets.epoch, seen
		g.save(mb)
	}
	return changed
}
