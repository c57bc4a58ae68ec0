package planner

import (
	"math/rand/v2"
	"slices"
)

// shiftCost says whether a slot of an item may shift to another broker, and
// whether that makes the plan one change longer (1), shorter (-1) or neither.
type shiftCost func(item int, slots []int, slot, to int) (cost int, ok bool)

// balancer evens out the slots that brokers hold, at the least cost. This is a
// minimum-cost flow, solved by applying cycles of shifts that gain something
// until none is left. A cycle may pass through an extra node, the pool: that
// takes a slot from one broker and gives one to another.
type balancer struct {
	items [][]int // the broker of each slot
	cost  shiftCost
	load  []int
	// open[from][to][cost+1] counts the possible shifts.
	open [][][3]int
	// order is shuffled, so that shifts are spread over the topics. next is where the last search ended.
	order []int
	next  int
}

// even balances the brokers, and changes items in place. load counts each broker's slots, which
// includes those that cannot shift and so are not among the items.
func even(items [][]int, load []int, cost shiftCost) {
	brokers := len(load)
	e := &balancer{items: items, cost: cost, load: load, order: rand.New(rand.NewPCG(1, 1)).Perm(len(items))}
	for range brokers {
		e.open = append(e.open, make([][3]int, brokers))
	}
	for item := range items {
		e.tally(item, 1)
	}
	// Single shifts do nearly all the work, and are far quicker to find.
	for from, to := e.steepest(); from != to; from, to = e.steepest() {
		e.apply([]int{from, to})
	}
	for path := e.negativeCycle(); path != nil && e.apply(path); path = e.negativeCycle() {
	}
}

func (e *balancer) tally(item, sign int) {
	slots := e.items[item]
	for slot, from := range slots {
		for to := range e.load {
			if cost, ok := e.cost(item, slots, slot, to); ok && to != from {
				e.open[from][to][cost+1] += sign
			}
		}
	}
}

func (e *balancer) cheapest(from, to int) (cost int, ok bool) {
	i := slices.IndexFunc(e.open[from][to][:], func(n int) bool { return n > 0 })
	return i - 1, i >= 0
}

// steepest finds the two brokers furthest apart in load that a shift can bring
// closer. They are equal when there are none.
func (e *balancer) steepest() (from, to int) {
	widest := 1
	for a := range e.load {
		for b := range e.load {
			if e.load[a]-e.load[b] > widest && e.open[a][b] != [3]int{} {
				from, to, widest = a, b, e.load[a]-e.load[b]
			}
		}
	}
	return from, to
}

// weight is what a step adds to the sum of squared loads, which counts for more
// than any cycle's changes, or to the number of changes.
func (e *balancer) weight(from, to int) (int, bool) {
	switch pool := len(e.load); {
	case from == to:
		return 0, false
	case from == pool:
		return (1 - 2*e.load[to]) * pool, true
	case to == pool:
		return (1 + 2*e.load[from]) * pool, true
	}
	return e.cheapest(from, to)
}

// negativeCycle finds a cycle of shifts that improves the plan, by Bellman-Ford, and returns its brokers in order.
func (e *balancer) negativeCycle() []int {
	pool := len(e.load)
	distance, before, last := make([]int, pool+1), make([]int, pool+1), 0
	for range pool + 1 {
		last = -1
		for from := range distance {
			for to := range distance {
				if w, ok := e.weight(from, to); ok && distance[from]+w < distance[to] {
					distance[to], before[to], last = distance[from]+w, from, to
				}
			}
		}
		if last < 0 {
			return nil
		}
	}
	for range pool + 1 { // This many steps back are sure to end on the cycle.
		last = before[last]
	}
	cycle := []int{last}
	for node := before[last]; node != last; node = before[node] {
		cycle = append(cycle, node)
	}
	slices.Reverse(cycle)
	if i := slices.Index(cycle, pool); i >= 0 {
		return slices.Concat(cycle[i+1:], cycle[:i])
	}
	return append(cycle, cycle[0])
}

// apply shifts a slot from each broker of the path to the next. Two shifts may
// need the same item and exclude each other. Then it changes nothing and returns
// false, and the plan stays valid though perhaps short of the best.
func (e *balancer) apply(path []int) bool {
	costs := make([]int, len(path)-1)
	for i := range costs {
		costs[i], _ = e.cheapest(path[i], path[i+1])
	}
	var undo [][3]int
	for i, planned := range costs {
		if cost, ok := e.cheapest(path[i], path[i+1]); !ok || cost > planned {
			for _, u := range slices.Backward(undo) {
				e.shift(u[0], u[1], u[2])
			}
			return false
		}
		item, slot := e.find(path[i], path[i+1])
		e.shift(item, slot, path[i+1])
		undo = append(undo, [3]int{item, slot, path[i]})
	}
	return true
}

// find returns one of the cheapest shifts between two brokers. There must be one.
func (e *balancer) find(from, to int) (item, slot int) {
	least, _ := e.cheapest(from, to)
	for {
		e.next = (e.next + 1) % len(e.order)
		item = e.order[e.next]
		slot = slices.Index(e.items[item], from)
		if slot >= 0 {
			if cost, ok := e.cost(item, e.items[item], slot, to); ok && cost == least {
				return item, slot
			}
		}
	}
}

func (e *balancer) shift(item, slot, to int) {
	e.tally(item, -1)
	e.load[e.items[item][slot]]--
	e.items[item][slot] = to
	e.load[to]++
	e.tally(item, 1)
}
