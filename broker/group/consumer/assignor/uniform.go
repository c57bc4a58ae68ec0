package assignor

import (
	"cmp"
	"container/heap"
	"slices"
)

// Uniform gives the members equal numbers of partitions, as far as their subscriptions allow, and
// moves as few as that takes. It then exchanges partitions that are read from outside their racks.
func Uniform(g *Group) {
	b := newBalancer(g)
	b.placeUnowned()
	for b.level() || g.alignRacks() {
	}
}

// balancer keeps the members in order of load, which is their number of partitions.
type balancer struct {
	*Group
	load     []int
	byTopic  [][]int  // each topic's subscriptions
	lightest []*queue // each subscription's members
}

func newBalancer(g *Group) *balancer {
	b := &balancer{Group: g, load: make([]int, len(g.Members)), byTopic: g.subscriptionsByTopic()}
	for _, t := range g.Topics {
		for _, owner := range t.Owners {
			if owner != Nobody {
				b.load[owner]++
			}
		}
	}
	places := make([]int, len(g.Members))
	for range g.Subscriptions {
		b.lightest = append(b.lightest, &queue{places: places, before: b.lighter})
	}
	for m, member := range g.Members {
		heap.Push(b.lightest[member.Subscription], m)
	}
	return b
}

func (b *balancer) lighter(m, other int) bool {
	return b.load[m] < b.load[other] || b.load[m] == b.load[other] && m < other
}

// lightestReader returns the subscriber of a topic that has the fewest partitions.
func (b *balancer) lightestReader(topic int) int {
	best := Nobody
	for _, s := range b.byTopic[topic] {
		if m := b.lightest[s].members[0]; best == Nobody || b.lighter(m, best) {
			best = m
		}
	}
	return best
}

func (b *balancer) addLoad(m, delta int) {
	b.load[m] += delta
	b.lightest[b.Members[m].Subscription].fix(m)
}

// placeUnowned begins with the topics that leave the least choice.
func (b *balancer) placeUnowned() {
	order := make([]int, len(b.Topics))
	for t := range order {
		order[t] = t
	}
	slices.SortStableFunc(order, func(t, u int) int { return cmp.Compare(len(b.byTopic[t]), len(b.byTopic[u])) })
	for _, t := range order {
		for p, owner := range b.Topics[t].Owners {
			if owner == Nobody {
				owner = b.lightestReader(t)
				b.Topics[t].Owners[p] = owner
				b.addLoad(owner, 1)
			}
		}
	}
}

// share is a member's partitions in one topic.
type share struct {
	topic      int
	partitions []int
}

// level moves partitions from the heaviest members to subscribers that have at least two fewer,
// and reports whether it moved any. A member gives from each of its topics in turn.
func (b *balancer) level() (moved bool) {
	shares := b.surplusShares()
	givers := &queue{places: make([]int, len(b.Members)), before: func(m, other int) bool { return b.lighter(other, m) }}
	for m := range shares {
		if len(shares[m]) > 0 {
			heap.Push(givers, m)
		}
	}
	for givers.Len() > 0 {
		from := givers.members[0]
		s := shares[from][0]
		shares[from] = shares[from][1:]
		if to := b.lightestReader(s.topic); b.load[to]+1 < b.load[from] {
			last := len(s.partitions) - 1
			b.Topics[s.topic].Owners[s.partitions[last]], moved = to, true
			b.addLoad(from, -1)
			givers.fix(from)
			b.addLoad(to, 1)
			if len(shares[to]) > 0 {
				givers.fix(to)
			}
			if last > 0 {
				shares[from] = append(shares[from], share{s.topic, s.partitions[:last]})
			}
		}
		if len(shares[from]) == 0 {
			heap.Remove(givers, givers.places[from])
		}
	}
	return moved
}

// surplusShares returns, by member, the shares of which another member could take a partition.
func (b *balancer) surplusShares() [][]share {
	shares := make([][]share, len(b.Members))
	for t, topic := range b.Topics {
		least := b.load[b.lightestReader(t)]
		for p, m := range topic.Owners {
			if b.load[m] <= least+1 {
				continue
			}
			if n := len(shares[m]); n == 0 || shares[m][n-1].topic != t {
				shares[m] = append(shares[m], share{topic: t})
			}
			s := &shares[m][len(shares[m])-1]
			s.partitions = append(s.partitions, p)
		}
	}
	return shares
}

// queue is a heap of members, in which one can be found again when its load has changed.
type queue struct {
	members []int
	places  []int // by member
	before  func(m, other int) bool
}

func (q *queue) fix(m int) { heap.Fix(q, q.places[m]) }

func (q *queue) Len() int { return len(q.members) }

func (q *queue) Less(i, j int) bool { return q.before(q.members[i], q.members[j]) }

func (q *queue) Swap(i, j int) {
	q.members[i], q.members[j] = q.members[j], q.members[i]
	q.places[q.members[i]], q.places[q.members[j]] = i, j
}

func (q *queue) Push(m any) {
	q.places[m.(int)] = len(q.members)
	q.members = append(q.members, m.(int))
}

func (q *queue) Pop() any {
	q.members = q.members[:len(q.members)-1]
	return nil
}
