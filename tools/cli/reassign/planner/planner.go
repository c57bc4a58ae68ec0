// Package planner decides which replicas and leaders to move, and in which order. It does no I/O.
package planner

import (
	"errors"
	"fmt"
	"slices"

	"github.com/zurau-mq/zurau/broker/common"
)

// A Broker is one that may hold replicas. It has at least one directory.
type Broker struct {
	ID   int32
	Rack string
	Dirs []Dir
}

// A Dir is a log directory that is online, and the bytes of its disk. Total is not positive if they are unknown.
type Dir struct {
	Path          string
	Total, Usable int64
}

// A Replica is a place for a partition. An empty Dir is offline or, in the target of a move, the broker's choice.
type Replica struct {
	Broker int32
	Dir    string
}

// A Partition is where one is kept, and its load.
type Partition struct {
	common.TopicPartition
	// Replicas has the preferred leader first.
	Replicas []Replica
	InSync   []int32
	// Leader is negative if the partition is offline.
	Leader int32
	// Factor is the number of replicas that it should have.
	Factor int
	Size   int64
	// In is the bytes a second that producers write, and Out those that consumers read.
	In, Out float64
	// An Excluded partition counts as load, and never moves. One that is Moving already
	// is planned anew only to change its factor or empty a broker.
	Excluded, Moving bool
}

// Sent is the bytes a second that the leader sends to consumers and to the others of so many replicas.
func (p *Partition) Sent(replicas int) float64 { return p.Out + p.In*float64(replicas-1) }

// IDs returns the brokers of replicas.
func IDs(replicas []Replica) []int32 {
	ids := make([]int32, len(replicas))
	for i, r := range replicas {
		ids[i] = r.Broker
	}
	return ids
}

func find(replicas []Replica, broker int32) int {
	return slices.IndexFunc(replicas, func(r Replica) bool { return r.Broker == broker })
}

// A Move takes a partition to other replicas.
type Move struct {
	*Partition
	To []Replica
}

// Copies returns the replicas that the move has to write, from another broker or another directory.
// With none, it only drops replicas or changes the preferred leader.
func (m Move) Copies() []Replica {
	return slices.DeleteFunc(slices.Clone(m.To), func(r Replica) bool { return slices.Contains(m.Replicas, r) })
}

// IsLocal reports whether a copy comes from another directory of the same broker.
func (m Move) IsLocal(to Replica) bool { return find(m.Replicas, to.Broker) >= 0 }

// A Plan has steps, each of which needs the disk space that those before it free.
type Plan struct {
	Steps [][]Move
	// Blocked are the moves that would improve the balance, but for which no order leaves room.
	Blocked []Move
	// Uneven says that a disk stays more than a tenth above its share of the bytes.
	Uneven bool
}

// Rebalance plans to keep the partitions on the brokers given, and so to empty any other. It
// copies at rate bytes a second, if that is positive. In order of priority:
//
//  1. Each partition has its factor, over as many racks as it can, on disks that have room.
//  2. Each disk holds its share of the bytes, which goes by its size.
//  3. Each disk takes its share of the writes.
//  4. Brokers hold equal numbers of replicas, as far as moving empty ones achieves that.
//  5. Brokers send equal traffic as leaders, and then lead equal numbers of partitions.
//
// The same input gives the same plan.
func Rebalance(partitions []Partition, brokers []Broker, rate int64) (Plan, error) {
	if len(brokers) == 0 {
		return Plan{}, errors.New("no broker is left to hold the replicas")
	}
	hasRack := func(b Broker) bool { return b.Rack != "" }
	if i := slices.IndexFunc(brokers, func(b Broker) bool { return !hasRack(b) }); i >= 0 && slices.ContainsFunc(brokers, hasRack) {
		return Plan{}, fmt.Errorf("broker %d has no rack and others have: set broker.rack on all or on none", brokers[i].ID)
	}
	l := newLayout(brokers, partitions)
	if err := l.repair(); err != nil {
		return Plan{}, err
	}
	l.levelDisks()
	l.evenReplicas()
	l.chooseLeaders()

	var moves []Move
	required := map[*Partition]bool{}
	for _, p := range l.partitions {
		if m, changed := l.moveOf(p); changed {
			moves, required[p.Partition] = append(moves, m), p.required
		}
	}
	plan := schedule(moves, brokers, rate)
	for _, m := range plan.Blocked {
		if required[m.Partition] {
			return Plan{}, errNoRoom(m.Partition)
		}
	}
	plan.Uneven = slices.ContainsFunc(l.disks, func(d *disk) bool { return d.gauges[stored].isOver() })
	return plan, nil
}

func errNoRoom(p *Partition) error {
	return fmt.Errorf("no disk that may hold a replica of %s has room for its %d bytes", p.TopicPartition, p.Size)
}

// moveOf returns what has been decided for a partition, and whether that changes anything.
func (l *layout) moveOf(p *placed) (Move, bool) {
	if p.pinned {
		return Move{}, false
	}
	m := Move{Partition: p.Partition, To: make([]Replica, 0, len(p.now))}
	for slot, b := range p.now {
		r := Replica{Broker: l.brokers[b].ID}
		if !p.empty {
			r.Dir = p.disks[slot].Path
		} else if i := find(p.Replicas, r.Broker); i >= 0 {
			r = p.Replicas[i]
		}
		if b == p.leader {
			m.To = slices.Insert(m.To, 0, r)
		} else {
			m.To = append(m.To, r)
		}
	}
	return m, len(m.To) != len(p.Replicas) || m.To[0] != p.Replicas[0] || len(m.Copies()) > 0
}
