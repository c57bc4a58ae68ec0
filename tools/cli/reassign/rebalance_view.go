package reassign

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/reassign/planner"
)

// printFile prints only a plan's first step, since kafka-reassign-partitions.sh starts all moves at once.
func (r rebalance) printFile(s survey, plan planner.Plan) {
	file := planOf(nil)
	for _, m := range slices.Concat(plan.Steps[:min(len(plan.Steps), 1)]...) {
		entry := planEntry{m.Topic, &m.TopicPartition.Partition, planner.IDs(m.To), slices.Repeat([]string{anyLogDir}, len(m.To))}
		_, dirs := s.requests([]planner.Move{m})
		for _, d := range dirs {
			entry.LogDirs[slices.Index(entry.Replicas, d.broker)] = d.dir
		}
		file.Partitions = append(file.Partitions, entry)
	}
	r.Printf("%s\n", file)
	if len(plan.Steps) > 1 {
		r.Notef("This is the first of %d steps: the disks have no room for all at once. Run this command again when it has ended.", len(plan.Steps))
	}
}

func (r rebalance) show(s survey, load flows, partitions []planner.Partition, plan planner.Plan) {
	moves := slices.Concat(plan.Steps...)
	r.showMoves(s, plan)
	r.showLoads(s, partitions, moves)
	r.Printf("\n")
	r.showCaveats(s, load, partitions, plan)
	switch {
	case len(moves) > 0:
		r.showCost(plan)
	case plan.Uneven || len(plan.Blocked) > 0:
		r.Printf("There is nothing to move.\n")
	default:
		r.Printf("The cluster is balanced.\n")
	}
}

func (r rebalance) showMoves(s survey, plan planner.Plan) {
	if len(plan.Steps) == 0 {
		return
	}
	table := command.NewTable("PARTITION|FROM|TO|SIZE|STEP|DIRECTORIES", 15, 10, 10, 8)
	withDirs := false
	for i, step := range plan.Steps {
		for _, m := range step {
			var names []string
			_, dirs := s.requests([]planner.Move{m})
			for _, d := range dirs {
				names, withDirs = append(names, fmt.Sprintf("%d:%s", d.broker, d.dir)), true
			}
			table.Add(command.PartitionName(m.TopicPartition), command.JoinIDs(planner.IDs(m.Replicas)), command.JoinIDs(planner.IDs(m.To)),
				command.Bytes(float64(m.Size)), fmt.Sprint(i+1), strings.Join(names, " "))
		}
	}
	table.Keep("STEP", len(plan.Steps) > 1).Keep("DIRECTORIES", withDirs).Print(r.Call)
	r.Printf("\n")
}

// A tally is the load of a broker or a directory.
type tally struct {
	replicas, leaders int
	stored, in, out   float64
}

// tallies has each directory's load, and each broker's under no directory.
type tallies map[planner.Replica]tally

func (all tallies) add(p *planner.Partition, replicas []planner.Replica) {
	for i, r := range replicas {
		for _, key := range slices.Compact([]planner.Replica{r, {Broker: r.Broker}}) {
			t := all[key]
			t.replicas, t.stored, t.in = t.replicas+1, t.stored+float64(p.Size), t.in+p.In
			if i == 0 {
				t.leaders, t.out = t.leaders+1, t.out+p.Sent(len(replicas))
			}
			all[key] = t
		}
	}
}

func change(before, after float64) string {
	return command.Bytes(before) + " -> " + command.Bytes(after)
}

func (r rebalance) showLoads(s survey, partitions []planner.Partition, moves []planner.Move) {
	before, after, targets := tallies{}, tallies{}, map[common.TopicPartition][]planner.Replica{}
	for _, m := range moves {
		targets[m.TopicPartition] = m.To
	}
	for _, p := range partitions {
		before.add(&p, p.Replicas)
		if to := targets[p.TopicPartition]; to != nil {
			after.add(&p, to)
		} else {
			after.add(&p, p.Replicas)
		}
	}
	racks := map[int32]string{}
	for at := range before {
		racks[at.Broker] = ""
	}
	for _, b := range s.live {
		racks[b.ID] = b.Rack
	}
	brokers := command.NewTable("BROKER|RACK|REPLICAS|PREFERRED LEADERS|STORED|IN/S|OUT/S", 8, 8, 12, 18, 20, 20)
	dirs, withDirs := command.NewTable("BROKER|DIRECTORY|STORED|DISK|FREE", 8, 10, 20, 8, 8), false
	for _, id := range slices.Sorted(maps.Keys(racks)) {
		was, will := before[planner.Replica{Broker: id}], after[planner.Replica{Broker: id}]
		brokers.Add(fmt.Sprint(id), racks[id], fmt.Sprintf("%d -> %d", was.replicas, will.replicas), fmt.Sprintf("%d -> %d", was.leaders, will.leaders),
			change(was.stored, will.stored), change(was.in, will.in), change(was.out, will.out))
		for _, d := range s.dirs[id].Sorted() {
			at, total, free := planner.Replica{Broker: id, Dir: d.Dir}, "", ""
			if d.TotalBytes > 0 {
				total, free = command.Bytes(float64(d.TotalBytes)), change(float64(d.UsableBytes), float64(d.UsableBytes)+before[at].stored-after[at].stored)
			}
			dirs.Add(fmt.Sprint(id), d.Dir, change(before[at].stored, after[at].stored), total, free)
			withDirs = withDirs || len(s.dirs[id]) > 1
		}
	}
	brokers.Keep("IN/S", r.sample > 0).Keep("OUT/S", r.sample > 0).Print(r.Call)
	if withDirs {
		r.Printf("\n")
		dirs.Print(r.Call)
	}
}

// showCaveats says what the plan does not know, and what it leaves undone.
func (r rebalance) showCaveats(s survey, load flows, partitions []planner.Partition, plan planner.Plan) {
	var unsized []int32
	for _, d := range s.dirs.Sorted() {
		if d.Err != nil {
			r.Printf("Directory %s of broker %d is offline. Partitions with a replica in it move only for --drain or --replication-factor.\n", command.Printable(d.Dir), d.Broker)
		} else if d.TotalBytes <= 0 {
			unsized = append(unsized, d.Broker)
		}
	}
	if len(unsized) > 0 {
		r.Printf("Broker %s does not tell the size of its disks. All disks count as equal, and its free space is not checked.\n", command.JoinIDs(slices.Compact(unsized)))
	}
	if len(load.uncounted) > 0 {
		r.Printf("Broker %s does not tell what consumers read, so each record counts as read once.\n", command.JoinIDs(load.uncounted))
	}
	var moving, offline int
	for _, p := range partitions {
		if p.Moving {
			moving++
		} else if p.Leader < 0 {
			offline++
		}
	}
	if moving > 0 {
		r.Printf("%d partition%s already moving, and counted as moved.\n", moving, command.Plural(moving))
	}
	if offline > 0 {
		r.Printf("%d partition%s offline, and left in place.\n", offline, command.Plural(offline))
	}
	if n := len(plan.Blocked); n > 0 {
		r.Printf("%d partition%s left in place for lack of room.\n", n, command.Plural(n))
	}
	if plan.Uneven {
		r.Printf("A disk stays over 10%% above its share: no move that sizes, racks, free space and --topic allow would help.\n")
	}
}

func (r rebalance) showCost(plan planner.Plan) {
	moves, copies, bytes := slices.Concat(plan.Steps...), 0, 0.0
	for _, m := range moves {
		n := len(m.Copies())
		copies, bytes = copies+n, bytes+float64(n)*float64(m.Size)
	}
	r.Printf("%d partition%s to change, %d replica%s to copy.\n", len(moves), command.Plural(len(moves)), copies, command.Plural(copies))
	const year = 365 * 24 * 3600
	switch seconds, size, rate := plan.Seconds(r.rate), command.Bytes(bytes), command.Bytes(float64(r.rate)); {
	case copies == 0:
	case r.rate < 0:
		r.Printf("%s to move, as fast as disks and network allow.\n", size)
	case seconds > year:
		r.Printf("%s to move, which may never end at %s/s. Give a --throttle above what producers write to these partitions.\n", size, rate)
	default:
		r.Printf("%s to move, in about %v at %s/s for each broker.\n", size, time.Duration(math.Ceil(seconds))*time.Second, rate)
	}
}
