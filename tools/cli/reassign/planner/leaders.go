package planner

import (
	"cmp"
	"slices"
)

// chooseLeaders picks each partition's preferred leader among its replicas. Partitions with
// traffic even that out, and the idle ones then even out the numbers with the fewest changes.
func (l *layout) chooseLeaders() {
	var busy, idle []*placed
	for _, p := range l.partitions {
		p.leader = p.now[0]
		if slices.Contains(p.now, p.was[0]) {
			p.leader = p.was[0]
		}
		switch {
		case p.pinned:
		case p.sent > 0:
			busy = append(busy, p)
		default:
			idle = append(idle, p)
		}
	}
	l.levelLeaders(busy)

	led := make([]int, len(l.brokers))
	for _, p := range l.partitions {
		if p.leader != gap {
			led[p.leader]++
		}
	}
	items := make([][]int, len(idle))
	for i, p := range idle {
		items[i] = []int{p.leader}
	}
	even(items, led, func(item int, leader []int, _, to int) (int, bool) {
		p := idle[item]
		return count(leader[0] == p.was[0]) - count(to == p.was[0]), slices.Contains(p.now, to)
	})
	for i, p := range idle {
		p.leader = items[i][0]
	}
}

func (l *layout) levelLeaders(busy []*placed) {
	sent, total := make([]gauge, len(l.brokers)), 0.0
	for _, p := range l.partitions {
		if p.leader != gap {
			sent[p.leader].load += p.sent
			total += p.sent
		}
	}
	for b := range sent {
		sent[b].fair, sent[b].tolerance = total/float64(len(sent)), written.tolerance()
	}
	slices.SortStableFunc(busy, func(a, b *placed) int { return cmp.Compare(b.sent, a.sent) })
	for changed := true; changed; {
		changed = false
		for _, p := range busy {
			to := slices.MinFunc(p.now, func(a, b int) int { return cmp.Or(cmp.Compare(sent[a].load, sent[b].load), a-b) })
			if to != p.leader && isWorthwhile(sent[p.leader], sent[to], p.sent, p.sent) {
				sent[p.leader].load -= p.sent
				sent[to].load += p.sent
				p.leader, changed = to, true
			}
		}
	}
}
