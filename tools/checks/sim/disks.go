package sim

import (
	"slices"

	"github.com/zurau-mq/zurau/broker/controller"
	"github.com/zurau-mq/zurau/broker/member"
	"github.com/zurau-mq/zurau/broker/replica/isr"
	"github.com/zurau-mq/zurau/zkmeta"
)

// crash loses the high watermark since its last checkpoint and, without power, some of what was not synced.
func (s *sim) crash(p *process, power bool) {
	p.die()
	for _, l := range p.host.logs {
		if l == nil {
			continue
		}
		if unsynced := len(l.records) - l.durable; power {
			l.truncate(l.durable + s.rand.IntN(unsynced+1))
			l.torn = l.torn || unsynced > 0 && s.chance(0.5)
		}
		l.highWatermark = s.rand.IntN(l.highWatermark + 1)
	}
	s.bootSoon(p.host)
}

// loseDisk happens once in a run: the disk is replaced, or its logs are corrupt from some point on.
func (s *sim) loseDisk(p *process) {
	s.crash(p, true)
	if s.diskLost {
		return
	}
	s.diskLost = true
	h := p.host
	if s.chance(0.5) {
		s.tracef("broker %d gets an empty disk", h.id)
		h.wipe()
		return
	}
	s.tracef("broker %d finds its logs damaged", h.id)
	for _, l := range h.logs {
		if l != nil {
			l.truncate(s.rand.IntN(len(l.records) + 1))
			l.damaged = true
		}
	}
}

func (s *sim) cutAllPower() {
	for _, h := range s.hosts {
		if h.process != nil {
			s.crash(h.process, true)
		}
	}
}

// tearAllAndLoseDisk is a power cut that tears every log and kills one disk.
func (s *sim) tearAllAndLoseDisk(p *process) {
	s.loseDisk(p)
	s.cutAllPower()
	for _, h := range s.hosts {
		for _, l := range h.logs {
			if l != nil {
				l.torn = true
			}
		}
	}
}

// snapshot copies what a power cut would leave of the host's disk.
func (h *host) snapshot() *host {
	c := &host{disk: h.disk, wiped: h.wiped, clean: h.clean && h.process == nil, generation: h.generation}
	for i, l := range h.logs {
		if l != nil {
			copied := *l
			copied.records, copied.epochs = slices.Clone(l.records), slices.Clone(l.epochs)
			copied.truncate(l.durable)
			copied.inherited = len(copied.records)
			c.logs[i] = &copied
		}
	}
	return c
}

// restore puts an older copy in the place of a stopped host's disk.
func (s *sim) restore(h, c *host) {
	s.tracef("broker %d gets its disk of generation %d back, after %d", h.id, c.generation, s.zk.generations[h.id])
	h.logs, h.disk, h.wiped, h.clean, h.generation, h.restored = c.logs, c.disk, c.wiped, c.clean, c.generation, true
	h.unnoticed = c.generation == s.zk.generations[h.id]
}

// snapshotOrRestore copies a broker's disk. The next time it puts that back, as the run's one lost disk.
func (s *sim) snapshotOrRestore(p *process) {
	h := p.host
	if s.snapshots[h.id] == nil || s.diskLost {
		s.snapshots[h.id] = h.snapshot()
		return
	}
	s.diskLost = true
	s.crash(p, true)
	if s.chance(0.7) {
		s.cutAllPower()
	}
	s.restore(h, s.snapshots[h.id])
}

// startWithoutVolume starts a broker on an empty directory, and later on its old volume again.
func (s *sim) startWithoutVolume(p *process) {
	h := p.host
	s.crash(p, true)
	if s.diskLost {
		return
	}
	s.diskLost = true
	volume := h.snapshot()
	h.wipe()
	s.after(nil, s.between(0, 2*sessionTimeout), func() {
		if h.process != nil {
			s.crash(h.process, true)
		}
		if !s.faultRates.ended && s.chance(0.5) {
			s.cutAllPower()
		}
		s.restore(h, volume)
	})
}

func (h *host) wipe() {
	h.logs, h.wiped = [partitions]*log{}, true
	h.disk++
}

// selfFence models what a starting broker does around member.Fence.
func (p *process) selfFence() member.Outcome {
	h := p.host
	if p.dead {
		return member.Done
	}
	stale := h.generation < p.zk.generations[h.id]
	if stale {
		p.origin = isr.OlderCopy
	}
	for i := range partitions {
		if p.zk.records[i].Presence == controller.Absent || !slices.Contains(p.zk.topics[i].Partitions[0].Replicas, h.id) {
			continue
		}
		if h.logs[i] == nil && (h.wiped || stale) {
			h.logs[i] = &log{damaged: true}
		}
		r := member.Replica{Broker: h.id, LastEpoch: -1, MinISR: minISR, Eligible: p.zk.records[i].Eligible}
		if l := h.logs[i]; l != nil {
			r.Condition, r.LastEpoch, l.torn = l.condition(stale), l.position().LastEpoch, false
		}
		if !h.clean || r.Condition != member.Sound {
			p.fence(i, r)
		}
	}
	p.zk.generations[h.id]++
	h.wiped, h.clean, h.generation = false, false, p.zk.generations[h.id]
	return member.Done
}

func (p *process) fence(index int, r member.Replica) {
	withdrawals, record := &p.zk.withdrawals[index], p.zk.records[index]
	if own := withdrawals[r.Broker]; own != nil && (r.Condition > member.Torn || r.LastEpoch >= own.LeaderEpoch) {
		withdrawals[r.Broker] = nil
	}
	for _, id := range p.zk.topics[index].Partitions[0].Replicas {
		if w := withdrawals[id]; w != nil && id != r.Broker {
			r.Withdrawals = append(r.Withdrawals, *w)
		}
	}
	next, changed := member.Fence(record.State, r)
	if !changed {
		return
	}
	if r.Condition == member.Torn && !slices.Contains(next.ISR, r.Broker) {
		withdrawals[r.Broker] = &zkmeta.Withdrawal{Broker: r.Broker, LeaderEpoch: next.LeaderEpoch, PartitionEpoch: next.Version + 1, ISR: next.ISR}
	}
	eligible, _ := r.ShortenedEligible()
	if len(eligible.Replicas) == 0 {
		eligible = zkmeta.Eligible{} // as the controller reads it
	}
	p.writeState(controller.StateWrite{PartitionID: controller.PartitionID{TopicPartition: nameOf(index)}, State: next, Eligible: eligible})
}
