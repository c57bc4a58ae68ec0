package sim

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/txn"
)

// fault is something that befalls a running broker, or the cluster.
type fault struct {
	name   string
	inject func(*sim, *process)
}

func faults() []fault {
	return []fault{
		{"kill -9", func(s *sim, p *process) {
			s.crash(p, false)
			s.breakConnections(p, 0)
		}},
		{"power cut", func(s *sim, p *process) { s.crash(p, true) }},
		{"power cut of all", func(s *sim, _ *process) { s.cutAllPower() }},
		{"lost disk", (*sim).loseDisk},
		{"snapshot, or restore from it", (*sim).snapshotOrRestore},
		{"backup of ZooKeeper, or restore from it", (*sim).backUpOrRestore},
		{"start without the volume", (*sim).startWithoutVolume},
		{"torn tails and a lost disk", (*sim).tearAllAndLoseDisk},
		{"hung disk", (*sim).hangDisk},
		{"controlled shutdown", func(s *sim, p *process) { s.within(p, p.shutDown) }},
		{"freeze", func(s *sim, p *process) { p.frozenUntil = s.outage(p, p.frozenUntil) }},
		{"cut from ZooKeeper", func(s *sim, p *process) { p.host.zkCutUntil = s.outage(p, p.host.zkCutUntil) }},
		{"cut from peers", func(s *sim, p *process) { p.host.isolatedUntil = s.clock + s.between(0, 4*maxLag) }},
		{"expired session", func(s *sim, p *process) { s.endSession(p.session) }},
		{"false alarm", func(s *sim, p *process) {
			p.frozenUntil = max(p.frozenUntil, s.clock+s.between(0, maxLag))
			s.breakConnections(p, s.clock+maxLag)
		}},
		{"/controller deleted", func(s *sim, _ *process) { s.deleteController() }},
		{"reassignment", func(s *sim, p *process) { s.reassign(p, s.placement()) }},
		{"cancelled reassignment", func(s *sim, p *process) { s.reassign(p, nil) }},
		{"preferred election", func(s *sim, p *process) {
			s.askController(nil, p.controller, &kmsg.ElectLeadersRequest{}, func(kmsg.Response) {})
		}},
		{"rival producer", func(s *sim, _ *process) { s.takeID(func(txn.Producer, error) {}) }},
	}
}

// startFaults draws this seed's rates and kinds of fault. Leaving kinds out
// lets the others pile up, which finds more than a little of everything does.
func (s *sim) startFaults() {
	sometimes := func(most float64) float64 { return max(0, 2*s.rand.Float64()-1) * most }
	s.faultRates = faultRates{loss: sometimes(0.03), lateness: sometimes(0.04), repetition: sometimes(0.1), slowSync: sometimes(0.3)}
	all := faults()
	s.rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	kinds, pace := all[:2+s.rand.IntN(6)], s.between(150*time.Millisecond, time.Second)
	var next func()
	next = func() {
		if s.faultRates.ended {
			return
		}
		if f, p := kinds[s.rand.IntN(len(kinds))], s.anyHost().process; p != nil {
			s.tracef("FAULT: %s (broker %d)", f.name, p.host.id)
			s.summary.Faults++
			f.inject(s, p)
		}
		s.after(nil, s.between(0, pace), next)
	}
	s.after(nil, s.between(0, pace), next)
	s.after(nil, faultPhase, func() {
		s.tracef("the faults are over")
		s.faultRates = faultRates{ended: true}
		s.awaitRecovery()
	})
}

// awaitRecovery demands a success of every client, then stops them, and demands that all settles.
func (s *sim) awaitRecovery() {
	c := &s.clients
	read := s.classicOnly || slices.Min(c.read[:]) > faultPhase
	c.stopping = c.stopping || read && min(c.wrote[dataA], c.wrote[dataB], c.transacted, c.moved) > faultPhase
	waitsFor := "a client has had no success"
	if c.stopping {
		waitsFor = s.whyNotRecovered()
	}
	switch {
	case waitsFor == "":
		s.checkOutcome()
		s.over = true
	case s.clock < faultPhase+recoveryTimeout:
		s.after(nil, 2*retryPause, s.awaitRecovery)
	case s.stranded():
		s.summary.Stranded, s.over = 1, true
	default:
		s.fail(checkProgress, "%s: %+v", waitsFor, *c)
	}
}

func (s *sim) anyHost() *host { return s.hosts[s.rand.IntN(brokers)] }

func (s *sim) bootSoon(h *host) {
	longest := 2 * sessionTimeout
	if s.chance(0.5) {
		longest = retryPause // before anyone has noticed
	}
	s.after(nil, s.between(0, longest), func() { s.boot(h) })
}

// outage returns when a silence towards ZooKeeper ends. A long one costs the session.
func (s *sim) outage(p *process, earlier time.Duration) time.Duration {
	length, ss := s.between(0, 3*sessionTimeout), p.session
	if length > sessionTimeout {
		s.after(nil, sessionTimeout, func() { s.endSession(ss) })
	}
	return max(earlier, s.clock+length)
}

func (s *sim) breakConnections(p *process, refusesUntil time.Duration) {
	for _, h := range s.hosts {
		if watcher := h.process; watcher != nil && watcher != p {
			s.after(watcher, s.latency(), func() { watcher.detectFailure(p.host, refusesUntil) })
		}
	}
}

func (s *sim) reassign(p *process, target []int32) {
	if s.summary.Restores > 0 {
		return // a new, empty replica would agree with any leader, which the guarantee leaves out
	}
	s.askController(nil, p.controller, &kmsg.AlterPartitionAssignmentsRequest{Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{
		Topic: topicNames[s.rand.IntN(partitions)], Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: target}},
	}}}, func(kmsg.Response) {})
}
