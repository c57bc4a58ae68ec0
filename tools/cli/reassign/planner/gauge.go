package planner

import "math"

// A measure is a kind of load that each replica puts on its disk.
type measure int

const (
	stored  measure = iota // bytes
	written                // bytes a second
	measures
)

// tolerance is how far a load may be from its fair share. Traffic has more, since it is known only from a sample.
func (m measure) tolerance() float64 { return [measures]float64{stored: 0.1, written: 0.2}[m] }

// A gauge has the load of a disk or broker. Its band is the fair load, give or take the tolerance.
type gauge struct{ load, fair, tolerance float64 }

// level is the load, with some more, as a part of the fair load.
func (g gauge) level(more float64) float64 { return (g.load + more) / g.fair }

// outside is how far the load, with some more, is from the band.
func (g gauge) outside(more float64) float64 {
	return max(0, math.Abs(g.load+more-g.fair)-g.tolerance*g.fair)
}

func (g gauge) isOver() bool { return g.load > g.fair && g.outside(0) > 0 }

func (g gauge) penalty(more float64) float64 { return g.outside(more) * g.outside(more) / g.fair }

// gain is how much shifting an amount lowers the sum of penalties. Every step of a search must gain, so it ends.
func gain(from, to gauge, amount float64) float64 {
	return from.penalty(0) - from.penalty(-amount) + to.penalty(0) - to.penalty(amount)
}

// equalizer is the amount whose shift leaves both at the same level.
func equalizer(from, to gauge) float64 {
	return (from.load*to.fair - to.load*from.fair) / (from.fair + to.fair)
}

// isWorthwhile judges a shift of an amount, for which so much must be moved: in an exchange, that is more.
// Unless it brings one side into its band, it must not move much to change little.
func isWorthwhile(from, to gauge, amount, moved float64) bool {
	const rounding, leastYield = 1e-12, 0.05
	if gain(from, to, amount) <= rounding*from.fair || to.level(amount) > max(1+to.tolerance, from.level(0)) {
		return false
	}
	fromCloser, toCloser := from.outside(0)-from.outside(-amount), to.outside(0)-to.outside(amount)
	if min(fromCloser, toCloser) >= 0 && (fromCloser > 0 && from.outside(-amount) == 0 || toCloser > 0 && to.outside(amount) == 0) {
		return true
	}
	// Two on the same side of their bands, as in a rack with few brokers, need only be near each other.
	apart := fromCloser+toCloser > rounding*from.fair || from.level(0)-to.level(0) > from.tolerance
	return apart && min(amount, 2*equalizer(from, to)-amount) >= leastYield*moved
}
