package planner

import (
	"cmp"
	"math"
	"slices"
)

// These bound the search, so that its time grows with the cluster and no faster.
const (
	maxRounds   = 50
	maxTries    = 64 // replicas tried for one shift
	maxPartners = 32 // disks tried for one exchange
	maxExtremes = 16 // of a disk's lightest, and of its heaviest, replicas tried in an exchange
)

// A piece is a replica that may move. The zero piece is none.
type piece struct {
	*placed
	slot   int
	weight float64
}

func (p piece) size() float64 {
	if p.placed == nil {
		return 0
	}
	return p.weights[stored]
}

func comparePieces(a, b piece) int {
	if a.weight != b.weight {
		return cmp.Compare(a.weight, b.weight)
	}
	return a.Compare(b.TopicPartition)
}

// A leveller brings the disks into their bands in one measure, and moves as little as it can. The best
// such plan is a bin packing, so it searches: from the shifts that waste nothing to those that waste most.
type leveller struct {
	*layout
	measure measure
	// aim is the band that shifts are sized for. It is a little narrower than the one that counts,
	// so that the next few writes do not call for another plan.
	aim float64
	// heat is the cluster's load for each byte stored.
	heat float64
	done []trade
}

func (l *layout) levelDisks() {
	var totals [measures]float64
	for m := range measures {
		totals[m] = l.shareOut(m)
	}
	// Levelling the writes can open a way for the bytes, and never makes them less even.
	for range maxRounds {
		changed := false
		for m, total := range totals {
			if total > 0 {
				v := leveller{layout: l, measure: measure(m), heat: total / max(totals[stored], 1)}
				changed = v.run() || changed
			}
		}
		if !changed {
			return
		}
		l.recall()
	}
}

// shareOut turns the disks' shares into their fair loads, and returns the total.
func (l *layout) shareOut(m measure) (total float64) {
	shares := 0.0
	for _, d := range l.disks {
		total, shares = total+d.gauges[m].load, shares+d.gauges[m].fair
	}
	for _, h := range l.brokers {
		h.gauges[m].fair *= total / shares
		for _, d := range h.disks {
			d.gauges[m].fair *= total / shares
		}
	}
	return total
}

func (v *leveller) gauge(d *disk) gauge { return d.gauges[v.measure] }

// mustMove is the least load whose shift could bring every disk within a part of its fair load.
func (v *leveller) mustMove(tolerance float64) float64 {
	var over, under float64
	for _, d := range v.disks {
		g := v.gauge(d)
		over, under = over+max(0, g.load-g.fair*(1+tolerance)), under+max(0, g.fair*(1-tolerance)-g.load)
	}
	return max(over, under)
}

func (v *leveller) run() (changed bool) {
	tolerance := v.measure.tolerance()
	least := v.mustMove(tolerance)
	if least == 0 {
		return false
	}
	for v.aim = tolerance / 2; v.aim < tolerance && v.mustMove(v.aim) > 1.05*least; {
		v.aim = min(v.aim+tolerance/50, tolerance)
	}
	v.listMovable()
	for range maxRounds {
		// Each way is used up on all disks before a more wasteful one is tried on any.
		if !slices.ContainsFunc(v.directWays(), v.pass) && !v.pass(v.displace) {
			break
		}
		changed = true
	}
	return changed
}

func (v *leveller) directWays() []way {
	return []way{v.shiftUntil(v.aim), v.shiftUntil(0), v.shiftUntil(math.Inf(-1)), v.overshoot, v.exchange}
}

func (v *leveller) listMovable() {
	for _, d := range v.disks {
		d.movable = d.movable[:0]
	}
	for _, p := range v.partitions {
		for slot, d := range p.disks {
			if d != nil && !p.pinned {
				d.movable = append(d.movable, piece{p, slot, p.weights[v.measure]})
			}
		}
	}
	for _, d := range v.disks {
		slices.SortFunc(d.movable, comparePieces)
	}
}

// A route leads from a fuller disk to an emptier one.
type route struct{ from, to *disk }

// A way tries to bring a disk nearer its band, by some of the routes that it is on.
type way func(d *disk, routes []route) (changed bool)

// pass tries a way on each disk that is outside its band, the fullest first.
func (v *leveller) pass(try way) (changed bool) {
	for _, d := range slices.SortedStableFunc(slices.Values(v.disks), v.fullerFirst) {
		if v.gauge(d).outside(0) == 0 {
			continue
		}
		changed = try(d, v.routes(d)) || changed
	}
	return changed
}

func (v *leveller) fullerFirst(a, b *disk) int {
	return cmp.Compare(v.gauge(b).level(0), v.gauge(a).level(0))
}

// routes lists those that could bring a disk nearer its band, the steepest first. Those
// within its broker come before all others, since they spare the network.
func (v *leveller) routes(d *disk) (routes []route) {
	over := v.gauge(d).isOver()
	for _, other := range slices.SortedFunc(slices.Values(v.disks), v.fullerFirst) {
		r := route{other, d}
		if over {
			r = route{d, other}
		}
		if v.fullerFirst(r.from, r.to) < 0 {
			routes = append(routes, r)
		}
	}
	if over {
		slices.Reverse(routes)
	}
	slices.SortStableFunc(routes, func(a, b route) int { return count(a.from.broker != a.to.broker) - count(b.from.broker != b.to.broker) })
	return routes
}

// shiftUntil shifts the heaviest replicas that take a disk no further than its aim, and that
// leave its partner at least a margin on the other side of the fair load.
func (v *leveller) shiftUntil(margin float64) way {
	return func(d *disk, routes []route) (changed bool) {
		for _, r := range routes {
			for v.gauge(d).outside(0) > 0 {
				fromMargin, toMargin := v.aim, margin
				if d == r.to {
					fromMargin, toMargin = margin, v.aim
				}
				from, to := v.gauge(r.from), v.gauge(r.to)
				if !v.shiftUpTo(r, min(from.load-from.fair*(1+fromMargin), to.fair*(1-toMargin)-to.load, equalizer(from, to))) {
					break
				}
				changed = true
			}
		}
		return changed
	}
}

func (v *leveller) shiftUpTo(r route, limit float64) bool {
	end, _ := slices.BinarySearchFunc(r.from.movable, limit, func(p piece, limit float64) int { return 2*count(p.weight > limit) - 1 })
	for _, p := range slices.Backward(r.from.movable[max(0, end-maxTries):end]) {
		if t := (trade{route: r, out: p}); v.value(t) > 0 {
			v.apply(t)
			return true
		}
	}
	return false
}

// overshoot shifts replicas that are heavier than is needed, each time the one that gains most for its bytes.
func (v *leveller) overshoot(d *disk, routes []route) (changed bool) {
	for v.gauge(d).outside(0) > 0 && v.applyBest(routes, false) {
		changed = true
	}
	return changed
}

// exchange trades replicas for lighter ones.
func (v *leveller) exchange(d *disk, routes []route) (changed bool) {
	for i := range min(len(routes), maxPartners) {
		for v.gauge(d).outside(0) > 0 && v.applyBest(routes[i:i+1], true) {
			changed = true
		}
	}
	return changed
}

// displace is for a disk whose replicas are all too large for any other. It puts one on a disk
// that then passes some of its own on, and keeps the outcome if that disk is not left overfull.
func (v *leveller) displace(d *disk, routes []route) bool {
	if v.measure != stored || !v.gauge(d).isOver() || len(d.movable) > maxExtremes {
		return false
	}
	tries, before, start := 0, v.penalty(), len(v.done)
	for _, p := range slices.Clone(d.movable) {
		for _, r := range routes {
			if to := v.gauge(r.to); p.weight > to.fair*(1+to.tolerance) || p.weight < v.gauge(d).outside(0) || !v.mayTake(r.to, p) {
				continue
			}
			if tries++; tries > maxPartners {
				return false
			}
			v.apply(trade{route: r, out: p})
			for _, try := range v.directWays() {
				if v.gauge(r.to).isOver() {
					try(r.to, v.routes(r.to))
				}
			}
			if !v.gauge(r.to).isOver() && !v.gauge(d).isOver() && v.penalty() < before {
				return true
			}
			v.undoTo(start)
		}
	}
	return false
}

func (v *leveller) penalty() (sum float64) {
	for _, d := range v.disks {
		sum += v.gauge(d).penalty(0)
	}
	return sum
}

func (v *leveller) applyBest(routes []route, withReturn bool) bool {
	best, most := trade{}, 0.0
	for _, r := range routes {
		returns := []piece{{}}
		if withReturn {
			returns = extremes(r.to.movable)
		}
		for _, out := range extremes(r.from.movable) {
			for _, back := range returns {
				if value := v.value(trade{r, out, back}); value > most {
					best, most = trade{r, out, back}, value
				}
			}
		}
	}
	if most > 0 {
		v.apply(best)
	}
	return most > 0
}

func extremes(sorted []piece) []piece {
	if len(sorted) <= 2*maxExtremes {
		return sorted
	}
	return slices.Concat(sorted[:maxExtremes], sorted[len(sorted)-maxExtremes:])
}
