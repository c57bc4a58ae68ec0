package planner

import "slices"

// A trade sends a replica along a route, and perhaps another back.
type trade struct {
	route
	out, back piece
}

// value is what a trade gains for each byte that it copies, or 0 if it is not allowed or not worth it.
func (v *leveller) value(t trade) float64 {
	amount, moved := t.out.weight-t.back.weight, t.out.weight+t.back.weight
	if amount <= 0 || !v.mayTake(t.to, t.out) || t.back.placed != nil && (t.back.placed == t.out.placed || !v.mayTake(t.from, t.back)) {
		return 0
	}
	from, to := v.gauge(t.from), v.gauge(t.to)
	sender, receiver := v.brokers[t.from.broker], v.brokers[t.to.broker]
	copied := t.out.size() + t.back.size()
	if v.measure != stored {
		// Copying much cold data is no way to shift traffic, and the bytes must stay as even as they are.
		net := t.out.size() - t.back.size()
		if amount < v.heat*copied/4 || worsens(t.from.gauges[stored], t.to.gauges[stored], net) ||
			sender != receiver && worsens(sender.gauges[stored], receiver.gauges[stored], net) {
			return 0
		}
	}
	if isWorthwhile(from, to, amount, moved) {
		return gain(from, to, amount) / (copied + 1)
	}
	// With few partitions, a shift that is all the same to the disks can still even out their brokers.
	if sender != receiver && gain(from, to, amount) >= 0 && isWorthwhile(sender.gauges[v.measure], receiver.gauges[v.measure], amount, moved) {
		return gain(sender.gauges[v.measure], receiver.gauges[v.measure], amount) / (copied + 1)
	}
	return 0
}

func worsens(from, to gauge, amount float64) bool {
	return from.outside(-amount) > from.outside(0) || to.outside(amount) > to.outside(0)
}

func (v *leveller) mayTake(d *disk, p piece) bool {
	return d.room >= p.Size && v.fits(p.placed, p.slot, d.broker)
}

func (v *leveller) apply(t trade) {
	v.shift(t.out, t.from, t.to)
	v.done = append(v.done, t)
	if t.back.placed != nil {
		v.shift(t.back, t.to, t.from)
	}
}

// undoTo takes back all but the first n trades.
func (v *leveller) undoTo(n int) {
	for _, t := range slices.Backward(v.done[n:]) {
		if t.back.placed != nil {
			v.shift(t.back, t.from, t.to)
		}
		v.shift(t.out, t.to, t.from)
	}
	v.done = v.done[:n]
}

func (v *leveller) shift(p piece, from, to *disk) {
	i, _ := slices.BinarySearchFunc(from.movable, p, comparePieces)
	from.movable = slices.Delete(from.movable, i, i+1)
	i, _ = slices.BinarySearchFunc(to.movable, p, comparePieces)
	to.movable = slices.Insert(to.movable, i, p)
	v.put(p.placed, p.slot, to)
}

// recall sends replicas back to where they were, if later and larger shifts have made their moves needless.
func (l *layout) recall() {
	for _, p := range l.partitions {
		for slot := range p.disks {
			for _, home := range p.homes {
				d := p.disks[slot]
				if home != nil && !slices.Contains(p.homes, d) && l.fits(p, slot, home.broker) && home.room >= p.Size && l.isHarmless(p, d, home) {
					l.put(p, slot, home)
				}
			}
		}
	}
}

// isHarmless reports whether a shift takes no disk or broker nearer the edge of its band than half way.
func (l *layout) isHarmless(p *placed, from, to *disk) bool {
	for m, weight := range p.weights {
		for _, pair := range [][2]gauge{{from.gauges[m], to.gauges[m]}, {l.brokers[from.broker].gauges[m], l.brokers[to.broker].gauges[m]}} {
			pair[0].tolerance, pair[1].tolerance = pair[0].tolerance/2, pair[1].tolerance/2
			if worsens(pair[0], pair[1], weight) {
				return false
			}
		}
	}
	return true
}
