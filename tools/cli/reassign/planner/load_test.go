package planner

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

const gib = 1 << 30

// skewed makes a cluster with sizes over two orders of magnitude, in which some disks are
// favoured. It may have racks, several directories, disks of two sizes, and new brokers.
func skewed(seed uint64, perDisk int) ([]Partition, []Broker) {
	r := rand.New(rand.NewPCG(seed, 1))
	brokers := racked(strings.Repeat([]string{"...", "abc"}[r.IntN(2)], 2+r.IntN(4)))
	dirs, mixed, old := 1+r.IntN(3), r.IntN(2), len(brokers)-3*r.IntN(2)
	for i := range brokers {
		brokers[i].Dirs = nil
		for d := range dirs {
			total := int64(perDisk) * 20 * gib << (mixed * (i / 3 % 2))
			brokers[i].Dirs = append(brokers[i].Dirs, Dir{"/" + string(rune('a'+d)), total, total})
		}
	}
	favoured := func(n int) int { return min(r.IntN(n), r.IntN(2*n)) }
	partitions := make([]Partition, len(brokers)*dirs*perDisk/3)
	for i := range partitions {
		var ids []int32
		for _, rack := range r.Perm(3) {
			ids = append(ids, int32(3*favoured(old/3)+rack))
		}
		p := on(i, int64(gib*math.Pow(10, 2*r.Float64()-1.5)), ids...)
		for slot, id := range ids {
			d := &brokers[id].Dirs[favoured(dirs)]
			p.Replicas[slot].Dir, d.Usable = d.Path, d.Usable-p.Size
		}
		partitions[i] = p
	}
	return partitions, brokers
}

// spread returns the fullest disk's load as a part of its share, and the least
// load that any plan must shift to have all disks within a tenth of theirs.
func spread(partitions []Partition, brokers []Broker, weight func(Partition) float64) (fullest, must float64) {
	loads := map[Replica]float64{}
	var total, capacity, over, under float64
	for _, p := range partitions {
		for _, r := range p.Replicas {
			loads[r], total = loads[r]+weight(p), total+weight(p)
		}
	}
	for _, b := range brokers {
		for _, d := range b.Dirs {
			capacity += float64(max(d.Total, 1))
		}
	}
	for _, b := range brokers {
		for _, d := range b.Dirs {
			load, fair := loads[Replica{b.ID, d.Path}], total*float64(max(d.Total, 1))/capacity
			fullest, over, under = max(fullest, load/fair), over+max(0, load-1.1*fair), under+max(0, 0.9*fair-load)
		}
	}
	return fullest, max(over, under)
}

func bySize(p Partition) float64   { return float64(p.Size) }
func byWrites(p Partition) float64 { return p.In }

func eachSeed(t *testing.T, seeds uint64, test func(*testing.T, uint64)) {
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { test(t, seed) })
	}
}

func TestSkewedDisksEndWithinATenthForFewBytes(t *testing.T) {
	eachSeed(t, 150, func(t *testing.T, seed uint64) {
		partitions, brokers := skewed(seed, []int{30, 100, 200}[seed%3])
		_, must := spread(partitions, brokers, bySize)
		o := carryOut(t, partitions, brokers)
		if fullest, _ := spread(o.partitions, brokers, bySize); fullest > 1.1 || o.Uneven || float64(o.bytes) > 1.2*must {
			t.Errorf("the fullest disk is at %.3f, for %.2f times the %.2f GiB that must move", fullest, float64(o.bytes)/must, must/gib)
		}
		o.mustBeFinal(t)
	})
}

// Each disk's fair load is cut into a few partitions, which are then scattered. So an even layout exists.
func TestFewLargePartitionsAreEvenedOut(t *testing.T) {
	eachSeed(t, 300, func(t *testing.T, seed uint64) {
		r := rand.New(rand.NewPCG(seed, 2))
		brokers := racked(strings.Repeat(".", 3+r.IntN(6)))
		var partitions []Partition
		for range brokers {
			cuts := []int64{0, r.Int64N(100 * gib), r.Int64N(100 * gib), r.Int64N(100 * gib), 100 * gib}
			slices.Sort(cuts)
			for i := range 4 {
				partitions = append(partitions, on(len(partitions), cuts[i+1]-cuts[i], int32(min(r.IntN(len(brokers)), r.IntN(len(brokers))))))
			}
		}
		o := carryOut(t, partitions, brokers)
		if fullest, _ := spread(o.partitions, brokers, bySize); fullest > 1.1 {
			t.Errorf("the fullest disk is at %.3f", fullest)
		}
		o.mustBeFinal(t)
	})
}

func TestTwoGiantsAreParted(t *testing.T) {
	partitions := []Partition{on(0, 70*gib, 0), on(1, 70*gib, 0)}
	for i := range 260 {
		partitions = append(partitions, on(i+2, gib, int32(1+i%3)))
	}
	o := carryOut(t, partitions, racked("...."))
	if fullest, _ := spread(o.partitions, o.brokers, bySize); fullest > 1.1 {
		t.Errorf("the fullest disk is at %.3f", fullest)
	}
	o.mustBeFinal(t)
}

func TestTrafficIsEvenedOutAndBytesStayEven(t *testing.T) {
	eachSeed(t, 50, func(t *testing.T, seed uint64) {
		partitions, brokers := skewed(seed, 100)
		for i, p := range partitions {
			if partitions[i].In = 1e4; p.Replicas[0].Broker == 0 {
				partitions[i].In, partitions[i].Out = 2e5, 4e5
			}
		}
		o := carryOut(t, partitions, brokers)
		bytes, _ := spread(o.partitions, brokers, bySize)
		writes, _ := spread(o.partitions, brokers, byWrites)
		sent, mean := make([]float64, len(brokers)), 0.0
		for _, p := range o.partitions {
			sent[p.Replicas[0].Broker] += p.Sent(3)
			mean += p.Sent(3) / float64(len(brokers))
		}
		if bytes > 1.1 || writes > 1.2001 || slices.Max(sent) > 1.2001*mean {
			t.Errorf("the most bytes are at %.3f, writes at %.3f, and a leader's traffic at %.3f", bytes, writes, slices.Max(sent)/mean)
		}
		o.mustBeFinal(t)
	})
}

func TestDrainingAndNewFactorsKeepDisksEven(t *testing.T) {
	eachSeed(t, 60, func(t *testing.T, seed uint64) {
		partitions, brokers := skewed(seed, 60)
		even := carryOut(t, partitions, brokers)
		partitions, brokers = even.partitions, even.brokers
		if factor := 1 + int(seed%4); factor == 3 {
			brokers = brokers[:len(brokers)-3]
		} else {
			for i := range partitions {
				partitions[i].Factor = factor
			}
		}
		o := carryOut(t, partitions, brokers)
		if fullest, _ := spread(o.partitions, brokers, bySize); fullest > 1.1 && partitions[0].Factor < 4 {
			t.Errorf("the fullest disk is at %.3f", fullest)
		}
		o.mustBeFinal(t)
	})
}

func TestAFullDiskIsRelievedBeforeItIsFilled(t *testing.T) {
	// Only broker 1 can take t-0 from broker 3, which is being emptied, and only once t-1 has left it for another rack.
	brokers := racked("abb")
	for i, usable := range []int64{60, 10, 10} {
		brokers[i].Dirs = []Dir{{"/a", 100 * gib, usable * gib}}
	}
	partitions := []Partition{on(0, 30*gib, 0, 3), on(1, 40*gib, 1, 2)}
	if o := carryOut(t, partitions, brokers); len(o.Steps) != 2 || o.Steps[0][0].Size != 40*gib {
		t.Errorf("the steps are %v", o.Steps)
	}
	if _, err := Rebalance([]Partition{on(0, 30*gib, 0, 3)}, brokers, 0); err == nil || !strings.Contains(err.Error(), "has room") {
		t.Errorf("without room: %v", err)
	}
}

func TestAdmitAllowsForGrowthAndSharedDisks(t *testing.T) {
	brokers := []Broker{{ID: 1, Dirs: []Dir{{"/a", 100 * gib, 30 * gib}, {"/b", 100 * gib, 30 * gib}}}}
	p := on(0, 20*gib, 0)
	moves := []Move{{&p, []Replica{{1, "/a"}}}, {&p, []Replica{{1, "/b"}}}}
	if now, _ := Admit(moves, brokers, 100); len(now) != 1 {
		t.Errorf("%d moves start on one disk", len(now))
	}
	p.In = 50
	if now, _ := Admit(moves, brokers, 100); len(now) != 0 {
		t.Errorf("%d moves of a growing partition start", len(now))
	}
	plan := Plan{Steps: [][]Move{moves[:1]}}
	if plan.Seconds(50+gib) != 20 || !math.IsInf(plan.Seconds(50), 1) {
		t.Errorf("it takes %v and %v s", plan.Seconds(50+gib), plan.Seconds(50))
	}
}

func TestALowerFactorKeepsTheReplicasInSync(t *testing.T) {
	for _, size := range []int64{0, gib} {
		var partitions []Partition
		for i := range 6 {
			p := on(i, size, 0, 1, 2)
			p.Factor, p.InSync, p.Leader = 1, []int32{2}, 2
			partitions = append(partitions, p)
		}
		for _, p := range carryOut(t, partitions, racked("...")).partitions {
			if p.Replicas[0].Broker != 2 {
				t.Errorf("%v keeps %v", p.TopicPartition, p.Replicas)
			}
		}
	}
}

func TestWhatCannotMoveStays(t *testing.T) {
	for name, change := range map[string]func(*Partition){
		"excluded":          func(p *Partition) { p.Excluded = true },
		"moving":            func(p *Partition) { p.Moving = true },
		"offline":           func(p *Partition) { p.Leader = -1 },
		"a replica offline": func(p *Partition) { p.Replicas[1].Dir = "" },
	} {
		partitions := []Partition{on(0, gib, 0, 1), on(1, gib, 0, 1)}
		change(&partitions[0])
		change(&partitions[1])
		if o := carryOut(t, partitions, racked("....")); len(o.Steps) > 0 {
			t.Errorf("%s: %v", name, o.Steps)
		}
	}
	// A move that kept the offline replica would never end.
	p := on(0, gib, 3, 1)
	p.Replicas[1].Dir = ""
	if ids := IDs(carryOut(t, []Partition{p}, racked("...")).partitions[0].Replicas); slices.Contains(ids, 1) || slices.Contains(ids, 3) {
		t.Errorf("after emptying broker 3 the replicas are %v", ids)
	}
}
