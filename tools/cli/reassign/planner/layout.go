package planner

import (
	"cmp"
	"fmt"
	"slices"
)

const (
	// gap is a replica that has no broker to stay on.
	gap = -1
	// A partition of less than emptyBelow bytes, to which nobody writes, counts as empty.
	emptyBelow = 16 << 10
	// Traffic is ignored while the average broker has less than idleBelow bytes a second.
	idleBelow = 256 << 10
)

// A layout is the cluster as planned so far. It knows a broker by its index.
type layout struct {
	brokers    []*host
	index      map[int32]int
	racks      int
	disks      []*disk
	partitions []*placed
}

type host struct {
	Broker
	rack   int
	disks  []*disk
	gauges [measures]gauge
	held   int // replicas
}

type disk struct {
	Dir
	broker int
	gauges [measures]gauge
	room   int64
	// movable is sorted by weight, in the measure that is being levelled.
	movable []piece
}

// placed is a partition in the layout. Each of its replicas has a slot.
type placed struct {
	*Partition
	was, now []int
	disks    []*disk // by slot; an empty partition has none
	homes    []*disk // the disks that it was on
	barred   []int   // brokers that it must not come back to
	leader   int
	weights  [measures]float64
	sent     float64
	empty    bool
	// A pinned partition stays as it is. For a required one, that is not an option.
	pinned, required bool
}

func newLayout(brokers []Broker, partitions []Partition) *layout {
	l := &layout{index: map[int32]int{}}
	sized := !slices.ContainsFunc(brokers, func(b Broker) bool { return slices.ContainsFunc(b.Dirs, func(d Dir) bool { return d.Total <= 0 }) })
	racks := map[string]int{}
	for i, b := range brokers {
		if _, known := racks[b.Rack]; !known {
			racks[b.Rack] = len(racks)
		}
		h := &host{Broker: b, rack: racks[b.Rack]}
		for _, dir := range b.Dirs {
			d, share := &disk{Dir: dir, broker: i, room: dir.Room()}, 1.0
			if sized {
				share = float64(dir.Total)
			}
			for m := range measures {
				d.gauges[m] = gauge{fair: share, tolerance: m.tolerance()}
				h.gauges[m] = gauge{fair: h.gauges[m].fair + share, tolerance: m.tolerance()}
			}
			h.disks = append(h.disks, d)
		}
		l.index[b.ID], l.brokers, l.disks = i, append(l.brokers, h), append(l.disks, h.disks...)
	}
	l.racks = len(racks)
	traffic := 0.0
	for _, p := range partitions {
		traffic += p.In + p.Sent(len(p.Replicas))
	}
	for i := range partitions {
		l.add(&partitions[i], traffic >= idleBelow*float64(len(brokers)))
	}
	return l
}

// add takes a partition where it is, with gaps for its replicas on other brokers than the layout's.
func (l *layout) add(partition *Partition, withTraffic bool) {
	n := len(partition.Replicas)
	p := &placed{Partition: partition, was: slices.Repeat([]int{gap}, n), disks: make([]*disk, n)}
	if withTraffic {
		p.weights[written], p.sent = p.In, p.Sent(p.Factor)
	}
	if p.empty = p.Size < emptyBelow && p.weights[written] == 0; !p.empty {
		p.weights[stored] = float64(p.Size)
	}
	for slot, r := range p.Replicas {
		b, stays := l.index[r.Broker]
		if !stays {
			continue
		}
		h := l.brokers[b]
		p.was[slot] = b
		h.held++
		if i := slices.IndexFunc(h.disks, func(d *disk) bool { return d.Path == r.Dir }); i < 0 {
			p.barred = append(p.barred, b)
		} else if !p.empty {
			p.disks[slot] = h.disks[i]
			l.weigh(p, h.disks[i], 1)
		}
	}
	p.now, p.homes = slices.Clone(p.was), slices.Clone(p.disks)
	p.required = !p.Excluded && (p.Factor != n || slices.Contains(p.was, gap))
	// A move ends only when all the replicas of its target are in sync, which an offline one never is.
	p.pinned = !p.required && (p.Excluded || p.Moving || p.Leader < 0 || len(p.barred) > 0)
	l.partitions = append(l.partitions, p)
}

func (l *layout) weigh(p *placed, d *disk, sign float64) {
	for m, weight := range p.weights {
		d.gauges[m].load += sign * weight
		l.brokers[d.broker].gauges[m].load += sign * weight
	}
}

// vacate makes a slot a gap.
func (l *layout) vacate(p *placed, slot int) {
	if b := p.now[slot]; b != gap {
		l.brokers[b].held--
	}
	if d := p.disks[slot]; d != nil {
		l.weigh(p, d, -1)
		d.room += p.Size
	}
	p.now[slot], p.disks[slot] = gap, nil
}

// put gives a slot to a disk or, if the partition is empty, only to its broker.
func (l *layout) put(p *placed, slot int, d *disk) {
	l.vacate(p, slot)
	p.now[slot] = d.broker
	l.brokers[d.broker].held++
	if !p.empty {
		p.disks[slot] = d
		l.weigh(p, d, 1)
		d.room -= p.Size
	}
}

// fits reports whether a broker may hold the replica in a slot. Replicas may
// share racks only as far as there are more of them than racks.
func (l *layout) fits(p *placed, slot, broker int) bool {
	sharing, shares := 0, false
	for i, b := range p.now {
		if i == slot || b == gap {
			continue
		}
		if b == broker {
			return false
		}
		rack := l.brokers[b].rack
		shares = shares || rack == l.brokers[broker].rack
		for j, earlier := range p.now[:i] {
			if j != slot && earlier != gap && l.brokers[earlier].rack == rack {
				sharing++
				break
			}
		}
	}
	return (!shares || sharing < p.Factor-l.racks) && !slices.Contains(p.barred, broker)
}

// repair gives each partition its factor, on brokers that stay, by the rack rule.
// The largest go first, so that the smaller ones can even out what they leave.
func (l *layout) repair() error {
	var broken []*placed
	for _, p := range l.partitions {
		switch {
		case p.pinned:
		case p.Factor < 1 || p.Factor > len(l.brokers)-len(p.barred):
			return fmt.Errorf("partition %s has %d replicas, and there are %d brokers to hold them", p.TopicPartition, p.Factor, len(l.brokers)-len(p.barred))
		case p.Leader < 0:
			return fmt.Errorf("partition %s is offline, so it cannot be moved: bring a replica of it back first", p.TopicPartition)
		case p.required || !l.spansRacks(p):
			broken = append(broken, p)
		}
	}
	slices.SortStableFunc(broken, func(a, b *placed) int { return cmp.Compare(b.Size, a.Size) })
	for _, p := range broken {
		p.required = true
		l.trim(p)
	}
	for _, p := range broken {
		for slot := slices.Index(p.now, gap); slot >= 0; slot = slices.Index(p.now, gap) {
			d := l.emptiestFor(p, slot)
			if d == nil {
				return errNoRoom(p.Partition)
			}
			l.put(p, slot, d)
		}
	}
	return nil
}

func (l *layout) spansRacks(p *placed) bool {
	for slot, b := range p.now {
		if !l.fits(p, slot, b) {
			return false
		}
	}
	return true
}

// trim leaves a partition as many slots as its factor. Of its replicas it keeps those that are
// in sync before others, and then those on the emptiest disks.
func (l *layout) trim(p *placed) {
	type candidate struct {
		slot, lags int
		level      float64
	}
	var candidates []candidate
	for slot, b := range p.now {
		if b != gap {
			c := candidate{slot, count(!slices.Contains(p.InSync, p.Replicas[slot].Broker)), float64(l.brokers[b].held)}
			if d := p.disks[slot]; d != nil {
				c.level = d.gauges[stored].level(0)
			}
			candidates = append(candidates, c)
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Or(a.lags-b.lags, cmp.Compare(a.level, b.level)) })
	kept := &placed{Partition: p.Partition, barred: p.barred}
	for _, c := range candidates {
		b := p.now[c.slot]
		if len(kept.now) < p.Factor && l.fits(kept, gap, b) {
			kept.now = append(kept.now, b)
			continue
		}
		if len(kept.now) == p.Factor && c.lags > 0 {
			p.barred = append(p.barred, b)
		}
		l.vacate(p, c.slot)
	}
	for len(p.now) < p.Factor {
		p.now, p.disks = append(p.now, gap), append(p.disks, nil)
	}
	for len(p.now) > p.Factor {
		i := slices.Index(p.now, gap)
		p.now, p.disks = slices.Delete(p.now, i, i+1), slices.Delete(p.disks, i, i+1)
	}
}

// emptiestFor returns the best disk for a gap, or nil if none has room.
func (l *layout) emptiestFor(p *placed, slot int) (best *disk) {
	least := 0.0
	for _, d := range l.disks {
		level := d.gauges[stored].level(p.weights[stored])
		if p.empty {
			level = float64(l.brokers[d.broker].held)
		}
		if (best == nil || level < least) && d.room >= p.Size && l.fits(p, slot, d.broker) {
			best, least = d, level
		}
	}
	return best
}

// evenReplicas evens out the brokers' numbers of replicas with the fewest moves of empty ones.
func (l *layout) evenReplicas() {
	var empty []*placed
	var items [][]int
	for _, p := range l.partitions {
		if p.empty && !p.pinned {
			empty, items = append(empty, p), append(items, p.now)
		}
	}
	held, open := make([]int, len(l.brokers)), make([]bool, len(l.brokers))
	for b, h := range l.brokers {
		held[b], open[b] = h.held, slices.ContainsFunc(h.disks, func(d *disk) bool { return d.room >= emptyBelow })
	}
	even(items, held, func(item int, slots []int, slot, to int) (int, bool) {
		p := empty[item]
		returns := slices.Contains(p.was, to)
		return count(slices.Contains(p.was, slots[slot])) - count(returns), (open[to] || returns) && l.fits(p, slot, to)
	})
}

func count(yes bool) int {
	if yes {
		return 1
	}
	return 0
}
