package sim

import (
	"slices"

	"github.com/zurau-mq/zurau/broker/controller"
	"github.com/zurau-mq/zurau/broker/member"
	"github.com/zurau-mq/zurau/broker/replica/isr"
	"github.com/zurau-mq/zurau/zkmeta"
)

// backUpOrRestore copies ZooKeeper's tree. The next time it puts that back, as the run's one lost
// disk, unless a partition has been reassigned since, which needs an operator.
func (s *sim) backUpOrRestore(*process) {
	old, now := s.backup, s.zk
	sameVersion := func(a, b controller.Topic) bool { return a.Version == b.Version }
	if old == nil || s.diskLost || !slices.EqualFunc(old.topics[:], now.topics[:], sameVersion) {
		if !slices.ContainsFunc(now.records[:], func(r controller.Record) bool { return r.Presence == controller.Absent }) {
			s.backup = &now
		}
		return
	}
	if slices.ContainsFunc(s.hosts[:], func(h *host) bool { return !h.canNotice(old) }) {
		return
	}
	s.tracef("ZooKeeper goes back to its backup")
	s.diskLost = true
	s.summary.Restores++
	if s.chance(0.5) {
		s.cutAllPower()
	}
	for _, h := range s.hosts {
		h.restored = true // to the oracle, the old ISRs promise as little as an old disk does
		if l := s.zk.registrations[h.id]; l != nil {
			s.endSession(l.session)
		}
		if h.process != nil {
			s.endSession(h.process.session)
		}
	}
	for i, r := range s.zk.records {
		s.oracle.epochsBeforeRestore[i] = r.State.LeaderEpoch + 1
	}
	// The skipping of producer ids is left to the tests of the real tree.
	s.zk.epoch, s.zk.records, s.zk.withdrawals = old.epoch, old.records, old.withdrawals
	s.zk.generations, s.zk.changeCounts = old.generations, old.changeCounts
}

// canNotice reports whether a broker has counted a change since a backup, or need not have, because
// the backup has it in no ISR. The guarantee leaves the other case out.
func (h *host) canNotice(backup *zookeeper) bool {
	return h.changeCount > backup.changeCounts[h.id] ||
		!slices.ContainsFunc(backup.records[:], func(r controller.Record) bool { return slices.Contains(r.State.ISR, h.id) })
}

// countChange raises the broker's change count, in ZooKeeper first.
func (p *process) countChange() {
	var count int
	p.callZooKeeper(p.session, func() {
		p.zk.changeCounts[p.host.id]++
		count = p.zk.changeCounts[p.host.id]
	}, func(bool) { p.host.changeCount = max(p.host.changeCount, count) })
}

// checkTree models restore.Detector.Check.
func (p *process) checkTree() member.Outcome {
	h := p.host
	var known [partitions]int32
	older := h.changeCount > p.zk.changeCounts[h.id] || p.controllerEpoch > p.zk.epoch
	for i, l := range h.logs {
		if l != nil && !l.damaged {
			known[i] = l.position().LastEpoch
		}
		older = older || known[i] > p.zk.records[i].State.LeaderEpoch
	}
	if p.dead || !older {
		return member.Done
	}
	p.tracef("broker %d notices that ZooKeeper is older", h.id)
	for i := range p.zk.records {
		record := &p.zk.records[i]
		record.Eligible = zkmeta.Eligible{} // no controller takes the lists over across the gap
		if slices.Contains(p.zk.topics[i].Partitions[0].Replicas, h.id) {
			record.State.LeaderEpoch = max(record.State.LeaderEpoch, known[i]) + isr.RestoreGap
			record.State.Version++
		}
		if r := p.hosted[i]; r != nil {
			r.trust = isr.NewTrust(isr.AfterRestore)
		}
	}
	p.origin, p.zk.changeCounts[h.id] = isr.AfterRestore, h.changeCount
	p.zk.epoch = max(p.zk.epoch, p.controllerEpoch) + isr.RestoreGap
	p.deleteController()
	return member.Done
}
