package planner

import (
	"math"
	"slices"
)

// Reserve is the space that moves leave free on a disk, for what producers write meanwhile.
func (d Dir) Reserve() int64 { return min(d.Total/20, 5<<30) }

// Room is how many bytes may be copied to the directory.
func (d Dir) Room() int64 {
	if d.Total <= 0 {
		return math.MaxInt64 / 2
	}
	return d.Usable - d.Reserve()
}

// mayShareDisk reports whether two directories of a broker look like one file system. No request tells.
func (d Dir) mayShareDisk(other Dir) bool {
	return d.Total == other.Total && max(d.Usable-other.Usable, other.Usable-d.Usable) <= d.Total/10_000
}

// Admit splits moves into those that the disks have room for all at once, and the rest. It counts
// on no space that a move frees, and allows for what a partition gains while it is copied at rate.
func Admit(moves []Move, brokers []Broker, rate int64) (now, later []Move) {
	room := map[Replica]*int64{}
	for _, b := range brokers {
		for _, d := range b.Dirs {
			at := Replica{b.ID, d.Path}
			room[at] = new(d.Room())
			room[at] = room[Replica{b.ID, b.Dirs[slices.IndexFunc(b.Dirs, d.mayShareDisk)].Path}]
		}
	}
	for _, m := range moves {
		need := m.Size
		if rate > 0 {
			need += int64(float64(m.Size) * min(m.In/float64(rate), 1))
		}
		copies := slices.DeleteFunc(m.Copies(), func(r Replica) bool { return r.Dir == "" })
		if slices.ContainsFunc(copies, func(r Replica) bool { return room[r] == nil || *room[r] < need }) {
			later = append(later, m)
			continue
		}
		for _, r := range copies {
			*room[r] -= need
		}
		now = append(now, m)
	}
	return now, later
}

func schedule(moves []Move, brokers []Broker, rate int64) (plan Plan) {
	brokers = slices.Clone(brokers)
	dirs := map[Replica]*Dir{}
	for i, b := range brokers {
		brokers[i].Dirs = slices.Clone(b.Dirs)
		for j, d := range b.Dirs {
			dirs[Replica{b.ID, d.Path}] = &brokers[i].Dirs[j]
		}
	}
	credit := func(replicas []Replica, bytes int64) {
		for _, r := range replicas {
			if d := dirs[r]; d != nil {
				d.Usable += bytes
			}
		}
	}
	for {
		step, rest := Admit(moves, brokers, rate)
		if len(step) == 0 {
			plan.Blocked = rest
			return plan
		}
		for _, m := range step {
			credit(m.Replicas, m.Size)
			credit(m.To, -m.Size)
		}
		plan.Steps, moves = append(plan.Steps, step), rest
	}
}

// Seconds is how long the copying takes if each broker sends, fetches, and copies between its
// directories at rate. New writes use up some of that. It is infinite if they use it all.
func (p Plan) Seconds(rate int64) (total float64) {
	type direction int
	const sending, fetching, local direction = 0, 1, 2
	type channel struct {
		broker int32
		direction
	}
	type work struct{ bytes, writes float64 }
	for _, step := range p.Steps {
		channels := map[channel]work{}
		for _, m := range step {
			for _, r := range m.Copies() {
				used := []channel{{m.Leader, sending}, {r.Broker, fetching}}
				if m.IsLocal(r) {
					used = []channel{{r.Broker, local}}
				}
				for _, c := range used {
					channels[c] = work{channels[c].bytes + float64(m.Size), channels[c].writes + m.In}
				}
			}
		}
		longest := 0.0
		for _, w := range channels {
			if w.writes >= float64(rate) {
				return math.Inf(1)
			}
			longest = max(longest, w.bytes/(float64(rate)-w.writes))
		}
		total += longest
	}
	return total
}
