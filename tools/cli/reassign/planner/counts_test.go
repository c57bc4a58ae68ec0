package planner

import (
	"cmp"
	"fmt"
	"maps"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/zurau-mq/zurau/broker/common"
)

// racked makes a broker for each letter, in the rack of that name, or in none for a dot.
func racked(racks string) (brokers []Broker) {
	for id, rack := range racks {
		brokers = append(brokers, Broker{ID: int32(id), Rack: strings.Trim(string(rack), "."), Dirs: []Dir{{Path: "/a"}}})
	}
	return brokers
}

func spansRacks(ids []int32, brokers []Broker) bool {
	used := map[string]bool{}
	for _, id := range ids {
		used[brokers[id].Rack] = true
	}
	racks := map[string]bool{}
	for _, b := range brokers {
		racks[b.Rack] = true
	}
	return len(used) == min(len(racks), len(ids)) && len(slices.Compact(slices.Sorted(slices.Values(ids)))) == len(ids)
}

// on makes a healthy partition of a size.
func on(number int, size int64, ids ...int32) Partition {
	p := Partition{TopicPartition: common.TopicPartition{Topic: "t", Partition: int32(number)}, InSync: ids, Leader: ids[0], Factor: len(ids), Size: size}
	for _, id := range ids {
		p.Replicas = append(p.Replicas, Replica{id, "/a"})
	}
	return p
}

// An outcome is a cluster after a plan.
type outcome struct {
	Plan
	partitions []Partition
	brokers    []Broker
	copies     int
	bytes      int64
}

// carryOut plans, and checks each move and each disk on the way. A step frees space only at its end.
func carryOut(t *testing.T, partitions []Partition, brokers []Broker) outcome {
	t.Helper()
	plan, err := Rebalance(partitions, brokers, 0)
	if err != nil {
		t.Fatal(err)
	}
	o, dirs := outcome{Plan: plan, partitions: slices.Clone(partitions)}, map[Replica]*Dir{}
	for _, b := range brokers {
		b.Dirs = slices.Clone(b.Dirs)
		for i, d := range b.Dirs {
			dirs[Replica{b.ID, d.Path}] = &b.Dirs[i]
		}
		o.brokers = append(o.brokers, b)
	}
	for _, step := range plan.Steps {
		for _, m := range step {
			ids := IDs(m.To)
			if len(ids) != m.Factor || int(slices.Max(ids)) >= len(brokers) || !spansRacks(ids, brokers) {
				t.Fatalf("%v became %v on %v", m.Replicas, m.To, brokers)
			}
			for _, r := range m.Copies() {
				o.copies, o.bytes = o.copies+1, o.bytes+m.Size
				if d := dirs[r]; d != nil {
					if d.Usable -= m.Size; d.Room() < 0 {
						t.Fatalf("%v is overfilled", r)
					}
				}
			}
		}
		for _, m := range step {
			for _, r := range m.Replicas {
				if d := dirs[r]; d != nil && !slices.Contains(m.To, r) {
					d.Usable += m.Size
				}
			}
			p := &o.partitions[m.TopicPartition.Partition]
			p.Replicas, p.InSync = nil, IDs(m.To)
			for _, r := range m.To {
				p.Replicas = append(p.Replicas, Replica{r.Broker, cmp.Or(r.Dir, "/a")})
			}
		}
	}
	return o
}

func (o outcome) mustBeFinal(t *testing.T) {
	t.Helper()
	if again := carryOut(t, o.partitions, o.brokers); len(again.Steps) > 0 {
		t.Errorf("a second plan has %d moves", len(again.Steps[0]))
	}
}

type tallies [8]int

func (l tallies) squares() (sum int) {
	for _, n := range l {
		sum += n * n
	}
	return sum
}

// best tries every choice for every partition, and returns the least sum of
// squared loads and the fewest changes that reach it.
func best(choices [][][]int32, from [][]int32) (squares, changes int) {
	reached := map[tallies]int{{}: 0}
	for p, options := range choices {
		next := map[tallies]int{}
		for before, cost := range reached {
			for _, ids := range options {
				load, cost := before, cost
				for _, id := range ids {
					cost += count(!slices.Contains(from[p], id))
					load[id]++
				}
				if known, ok := next[load]; !ok || cost < known {
					next[load] = cost
				}
			}
		}
		reached = next
	}
	least := slices.MinFunc(slices.Collect(maps.Keys(reached)), func(a, b tallies) int {
		return (a.squares()-b.squares())*1000 + reached[a] - reached[b]
	})
	return least.squares(), reached[least]
}

func legalSets(factor int, brokers []Broker) (sets [][]int32) {
	for mask := range uint(1) << len(brokers) {
		var ids []int32
		for rest := mask; rest != 0; rest &= rest - 1 {
			ids = append(ids, int32(bits.TrailingZeros(rest)))
		}
		if len(ids) == factor && spansRacks(ids, brokers) {
			sets = append(sets, ids)
		}
	}
	return sets
}

func TestRebalanceEqualsExhaustiveSearch(t *testing.T) {
	for seed := range uint64(2000) {
		r := rand.New(rand.NewPCG(seed, 0))
		brokers := racked([]string{"...", ".....", "aabb", "aaab", "aabbc", "abccc", "aabbcc"}[r.IntN(7)])
		partitions := make([]Partition, 1+r.IntN(5))
		held := 3 + r.IntN(len(brokers)) // brokers past the given ones are to be emptied
		for p := range partitions {
			var ids []int32
			for _, id := range r.Perm(held)[:1+r.IntN(3)] {
				ids = append(ids, int32(id))
			}
			partitions[p] = on(p, 0, ids...)
		}
		o := carryOut(t, partitions, brokers)
		after, copies := o.partitions, o.copies
		var replicas, leaders tallies
		var sets, leaderChoices [][][]int32
		var from, fromLeaders [][]int32
		changed := 0
		for p, was := range partitions {
			for _, id := range IDs(after[p].Replicas) {
				replicas[id]++
			}
			leaders[IDs(after[p].Replicas)[0]]++
			changed += count(IDs(after[p].Replicas)[0] != IDs(was.Replicas)[0])
			sets, from = append(sets, legalSets(len(IDs(was.Replicas)), brokers)), append(from, IDs(was.Replicas))
			leaderChoices, fromLeaders = append(leaderChoices, slices.Collect(slices.Chunk(IDs(after[p].Replicas), 1))), append(fromLeaders, IDs(was.Replicas)[:1])
		}
		if squares, fewest := best(sets, from); squares != replicas.squares() || fewest != copies {
			t.Errorf("seed %d: replicas %v by %d copies; the best has squares %d by %d", seed, replicas, copies, squares, fewest)
		}
		if squares, fewest := best(leaderChoices, fromLeaders); squares != leaders.squares() || fewest != changed {
			t.Errorf("seed %d: leaders %v by %d changes; the best has squares %d by %d", seed, leaders, changed, squares, fewest)
		}
		o.mustBeFinal(t)
	}
}

func TestRebalanceFillsNewBrokersFromAllTopics(t *testing.T) {
	const topics, each, old, added = 100, 108, 27, 3
	brokers := racked(strings.Repeat("abc", (old+added)/3))
	var partitions []Partition
	for topic := range topics {
		for i := range int32(each) {
			p := on(len(partitions), 0, i%old, (i+1)%old, (i+2)%old)
			p.Topic = fmt.Sprint(topic)
			partitions = append(partitions, p)
		}
	}
	o := carryOut(t, partitions, brokers)
	after, copies := o.partitions, o.copies
	const share = topics * each / (old + added)
	replicas, leaders, onLast := map[int32]int{}, map[int32]int{}, map[string]bool{}
	for _, p := range after {
		leaders[IDs(p.Replicas)[0]]++
		for _, id := range IDs(p.Replicas) {
			replicas[id]++
			onLast[p.Topic] = onLast[p.Topic] || id == old+added-1
		}
	}
	for _, b := range brokers {
		if replicas[b.ID] != 3*share || leaders[b.ID] != share {
			t.Errorf("broker %d holds %d and leads %d", b.ID, replicas[b.ID], leaders[b.ID])
		}
	}
	if copies != added*3*share || slices.Contains(slices.Collect(maps.Values(onLast)), false) {
		t.Errorf("%d copies; topics on the last broker: %v", copies, onLast)
	}
}

func TestRebalanceRefusals(t *testing.T) {
	partitions := []Partition{on(0, 0, 0, 1, 2)}
	for racks, want := range map[string]string{"": "no broker", "..": "partition t-0 has 3 replicas", "ab.": "broker 2 has no rack"} {
		if _, err := Rebalance(partitions, racked(racks), 0); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("brokers %q: %v", racks, err)
		}
	}
}
