package feature

import (
	"maps"
	"slices"
	"time"

	"github.com/zurau-mq/zurau/zkmeta"
)

// census is what a decision rests on, besides the last one.
type census struct {
	cluster zkmeta.Cluster
	// live has the highest levels of each broker that runs.
	live map[int32]zkmeta.Levels
	// holders are the brokers that hold replicas. They are read only when a level is about to rise:
	// a broker that lacks a feature lowers it as soon as it runs.
	holders map[int32]bool
}

// decide returns the state that should follow old. It covers the features of later releases too, so
// that brokers of different releases agree.
func (c census) decide(old zkmeta.FeatureState, now time.Time) zkmeta.FeatureState {
	next := old
	next.Offered, next.Reached, next.Brokers = zkmeta.Levels{}, zkmeta.Levels{}, map[int32]zkmeta.Levels{}
	maps.Copy(next.Reached, old.Reached)
	maps.Copy(next.Brokers, old.Brokers)
	maps.Copy(next.Brokers, c.live)
	maps.DeleteFunc(next.Brokers, func(_ int32, levels zkmeta.Levels) bool { return len(levels) == 0 })
	for _, levels := range next.Brokers {
		for name, level := range levels {
			if chosen, ok := old.Chosen[name]; ok {
				level = chosen
			} else if !c.onByItself(Feature(name)) {
				continue
			}
			if level > next.Offered[name] && len(c.lacking(next, name, level)) == 0 {
				next.Offered[name], next.Reached[name] = level, max(level, next.Reached[name])
			}
		}
	}
	if !maps.Equal(next.Offered, old.Offered) {
		// Java's clients believe the highest epoch that they have seen. The time keeps it rising
		// after ZooKeeper is restored from a backup, and above those that Java's brokers send.
		next.Epoch = max(old.Epoch+1, now.UnixMilli())
	}
	return next
}

// onByItself reports whether a feature needs no operator. It does where it would close the way back to the
// broker that made the cluster. Producers take up the second version of transactions unasked, some never
// leave it, and an older broker may count such a producer's write to its last transaction.
func (c census) onByItself(f Feature) bool {
	return c.cluster.Native && (f != Transactions || !c.cluster.FirstRelease)
}

// lacking returns the brokers that keep a feature from a level.
func (c census) lacking(state zkmeta.FeatureState, name string, level int16) []int32 {
	ids := slices.AppendSeq(slices.Collect(maps.Keys(c.live)), maps.Keys(c.holders))
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Compact(ids), func(id int32) bool { return state.Brokers[id][name] >= level })
}

func rises(old, next zkmeta.Levels) bool {
	for name, level := range next {
		if level > old[name] {
			return true
		}
	}
	return false
}

func same(a, b zkmeta.FeatureState) bool {
	return maps.Equal(a.Chosen, b.Chosen) && maps.Equal(a.Offered, b.Offered) && maps.EqualFunc(a.Brokers, b.Brokers, maps.Equal)
}
