package status

import (
	"fmt"
	"slices"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/metadata"
)

// health is a partition's state, the worst first.
type health int

const (
	needsRecovery health = iota // no leader, and every replica that could lead is damaged
	offline
	refusing // fewer in sync than min.insync.replicas
	diskFull // the leader's
	leaderSilent
	underReplicated
	followerSilent
	moving
	healthy
)

// healthOf leaves out of account the replicas that a move is still filling.
func (v *snapshot) healthOf(tp common.TopicPartition, p metadata.Partition) health {
	filling := v.filling(tp, p)
	switch {
	case p.Leader < 0 && len(v.toRecover(tp, p)) > 0:
		return needsRecovery
	case p.Leader < 0:
		return offline
	case len(p.ISR) < v.minISR(tp, p):
		return refusing
	case v.storage[p.Leader].onFullDisk[tp]:
		return diskFull
	case v.watermarks.at(tp).partial:
		return leaderSilent
	case len(p.ISR)+len(filling) < len(p.Replicas):
		return underReplicated
	case slices.ContainsFunc(p.ISR, func(id int32) bool { return v.ends[id].at(tp).partial }):
		return followerSilent
	case len(filling) > 0:
		return moving
	}
	return healthy
}

func (v *snapshot) healthTag(h health) tag {
	return [...]tag{
		needsRecovery: {bad, "needs zurau recover"}, offline: {bad, "offline"}, refusing: {bad, "refuses writes"},
		diskFull: {bad, "disk is full"}, leaderSilent: {bad, "leader does not answer"}, underReplicated: {warn, "under-replicated"},
		followerSilent: {warn, "a replica does not answer"}, moving: {plain, "moving"}, healthy: v.wellTag("in sync"),
	}[h]
}

// filling lists the replicas that a move is copying to. One that cannot copy is simply out of sync.
func (v *snapshot) filling(tp common.TopicPartition, p metadata.Partition) []int32 {
	return slices.DeleteFunc(slices.Clone(v.moves[tp]), func(id int32) bool {
		return !slices.Contains(p.Replicas, id) || slices.Contains(p.ISR, id) || slices.Contains(p.Offline, id) || !v.answers(id)
	})
}

// toRecover lists a leaderless partition's damaged replicas, unless a broker of its ISR is merely
// down: starting that one loses nothing. A damaged replica is offline although its broker answers
// and has its log, on a disk that is not stalled.
func (v *snapshot) toRecover(tp common.TopicPartition, p metadata.Partition) (damaged []int32) {
	for _, id := range p.Replicas {
		stored := v.storage[id]
		stalled := slices.ContainsFunc(stored.disks, func(d disk) bool { return d.slow })
		if slices.Contains(p.Offline, id) && !stored.sizes.at(tp).partial && !stalled {
			damaged = append(damaged, id)
		} else if slices.Contains(p.ISR, id) {
			return nil
		}
	}
	return damaged
}

// progress is how far moves have come, in bytes.
type progress struct{ copied, total amount }

func (v *snapshot) progressOf(tp common.TopicPartition, leader int32, targets ...int32) (p progress) {
	for _, id := range targets {
		p.add(progress{v.storage[id].sizes.at(tp), v.storage[leader].sizes.at(tp)})
	}
	return p
}

func (p *progress) add(o progress) {
	p.copied.add(o.copied)
	p.total.add(o.total)
}

// String stops at 99%, since a move that is shown has not ended.
func (p progress) String() string {
	if p.copied.partial || p.total.partial {
		return "progress unknown"
	}
	return fmt.Sprintf("%d%% of %s", min(100*p.copied.n/max(p.total.n, 1), 99), size(p.total.n))
}

// census counts partitions by their health.
type census struct {
	of    [healthy + 1]int
	moved progress
}

func (v *snapshot) censusOf(tp common.TopicPartition, p metadata.Partition) (c census) {
	c.of[v.healthOf(tp, p)]++
	c.moved = v.progressOf(tp, p.Leader, v.filling(tp, p)...)
	return c
}

func (c *census) add(o census) {
	for h, n := range o.of {
		c.of[h] += n
	}
	c.moved.add(o.moved)
}

// replicaTag describes one replica, with its log end and size where they are known.
func (v *snapshot) replicaTag(tp common.TopicPartition, p metadata.Partition, id int32) (t tag) {
	end, stored := v.ends[id].at(tp), v.storage[id].sizes.at(tp)
	switch {
	case !v.isLive(id):
		t = tag{bad, "down"}
	case p.Leader < 0 && slices.Contains(v.toRecover(tp, p), id):
		t = tag{bad, "damaged: needs zurau recover"}
	case slices.Contains(p.Offline, id):
		t = tag{bad, "offline: its disk or log is unfit"}
	case slices.Contains(v.filling(tp, p), id):
		t = tag{plain, "moving here, " + v.progressOf(tp, p.Leader, id).String()}
	case p.Leader < 0:
		t = tag{warn, "without a leader"}
	case end.partial:
		t = tag{bad, "does not answer"}
	case id == p.Leader:
		t = v.wellTag("leader")
	case slices.Contains(p.ISR, id):
		t = tag{plain, v.wellTag("in sync").Text}
	default:
		t = tag{warn, "out of sync"}
	}
	t.Text = fmt.Sprint(id, " ", t.Text)
	if !end.partial {
		t.Text += " · ends at " + number(end.n)
	}
	if !stored.partial {
		t.Text += " · " + size(stored.n)
	}
	return t
}
