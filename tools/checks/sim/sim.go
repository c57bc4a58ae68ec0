// Package sim runs a whole cluster on simulated time, from one seed, and checks
// what Zurau guarantees while messages are lost, late and repeated, processes
// crash and freeze, the power fails, sessions expire and one disk is lost or goes back
// to an older copy, which may be ZooKeeper's.
//
// The decisions are made by the production machines: the controller, membership,
// self-fencing, the failure detector, a partition's leader and followers, and both
// coordinators. What surrounds them is a model: ZooKeeper, the network, the log
// with its producer state, and the code that carries effects out.
//
// A run uses one goroutine and shares nothing, so runs may go in parallel.
package sim

import (
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/logstore/batch"
)

// The cluster, with its timeouts shortened so that a run meets many.
const (
	brokers  = 4
	replicas = 3
	minISR   = 2

	sessionTimeout = 800 * time.Millisecond
	maxLag         = 400 * time.Millisecond
	requestTimeout = 600 * time.Millisecond
	retryPause     = 60 * time.Millisecond

	faultPhase      = 4 * time.Second
	recoveryTimeout = 60 * time.Second
)

// The partitions. Each is the only one of its topic.
const (
	dataA = iota
	dataB
	offsets
	transactions
	partitions
)

var topicNames = [partitions]string{"a", "b", metadata.OffsetsTopic, metadata.TransactionsTopic}

func nameOf(partition int) common.TopicPartition {
	return common.TopicPartition{Topic: topicNames[partition]}
}

// Violation is a broken guarantee.
type Violation struct {
	Seed  uint64
	At    time.Duration
	Check string
	What  string
}

func (v *Violation) Error() string {
	return fmt.Sprintf("seed %d, at %v: %s: %s", v.Seed, v.At, v.Check, v.What)
}

// Summary tells how much happened in a run.
type Summary struct {
	Events, Faults, Terms, Evictions, Records, Transactions, Commits, Resignations, Restores, Handovers, Conversions int
	// Stranded is 1 if the lost disk left a partition for an operator to
	// recover. Its committed records were still on some broker.
	Stranded int
	// Outvoted is 1 if an older copy of a disk met what the guarantee leaves out, which ends the run.
	Outvoted int
}

type sim struct {
	seed  uint64
	rand  *rand.Rand
	trace io.Writer
	codec *batch.Codec
	clock time.Duration
	queue []event
	last  uint64 // the order of the last event scheduled

	// classicOnly leaves out the clients of Kafka 4's protocols, and so their draws.
	classicOnly bool

	faultRates faultRates
	hosts      [brokers]*host
	zk         zookeeper
	clients    clients
	oracle     oracle
	summary    Summary
	diskLost   bool
	snapshots  [brokers]*host
	backup     *zookeeper
	over       bool
}

// Run plays one seed. The error is a *Violation. trace, if not nil, gets a line
// for each fault and decision.
func Run(seed uint64, trace io.Writer) (Summary, error) { return run(seed, trace, false) }

func run(seed uint64, trace io.Writer, classicOnly bool) (summary Summary, err error) {
	s := &sim{seed: seed, classicOnly: classicOnly, rand: rand.New(rand.NewPCG(seed, 0)), trace: trace, codec: batch.NewCodec()}
	defer func() {
		summary = s.summary
		switch cause := recover().(type) {
		case nil:
		case outvoted:
			summary.Outvoted = 1
		case *Violation:
			err = cause
		default:
			panic(fmt.Sprintf("seed %d: %v", seed, cause))
		}
	}()
	s.createTopics()
	for id := range s.hosts {
		s.hosts[id] = &host{id: int32(id), clean: true}
		s.boot(s.hosts[id])
	}
	s.startClients()
	s.startFaults()
	for !s.over {
		e := s.pop()
		s.clock = e.at
		s.summary.Events++
		s.within(e.owner, e.do)
	}
	return summary, nil
}

func (s *sim) now() time.Time { return time.Unix(1_000_000_000, int64(s.clock)) }

func (s *sim) until(t time.Time) time.Duration { return max(t.Sub(s.now()), 0) }

func (s *sim) between(least, most time.Duration) time.Duration {
	return least + time.Duration(s.rand.Int64N(int64(most-least)))
}

func (s *sim) chance(p float64) bool { return p > 0 && s.rand.Float64() < p }

func (s *sim) tracef(format string, args ...any) {
	if s.trace != nil {
		fmt.Fprintf(s.trace, "%8.3f %s\n", s.clock.Seconds(), fmt.Sprintf(format, args...))
	}
}

func (s *sim) fail(check, format string, args ...any) {
	panic(&Violation{Seed: s.seed, At: s.clock, Check: check, What: fmt.Sprintf(format, args...)})
}

// event is something that will happen in a process, or with a nil owner outside all.
type event struct {
	at    time.Duration
	order uint64
	owner *process
	do    func()
}

func (e *event) before(o *event) bool { return e.at < o.at || e.at == o.at && e.order < o.order }

// within runs do in a process: never if that is dead, and later if it is frozen.
func (s *sim) within(p *process, do func()) {
	switch {
	case p != nil && p.dead:
	case p != nil && s.clock < p.frozenUntil:
		s.after(p, p.frozenUntil-s.clock, do)
	default:
		do()
	}
}

// after and pop keep a binary heap. container/heap would allocate for each event.
func (s *sim) after(owner *process, d time.Duration, do func()) {
	s.last++
	q := append(s.queue, event{s.clock + d, s.last, owner, do})
	for i := len(q) - 1; i > 0 && q[i].before(&q[(i-1)/2]); i = (i - 1) / 2 {
		q[i], q[(i-1)/2] = q[(i-1)/2], q[i]
	}
	s.queue = q
}

func (s *sim) pop() event {
	first, n := s.queue[0], len(s.queue)-1
	s.queue[0] = s.queue[n]
	q := s.queue[:n]
	for i, child := 0, 1; child < n; i, child = child, 2*child+1 {
		if child+1 < n && q[child+1].before(&q[child]) {
			child++
		}
		if !q[child].before(&q[i]) {
			break
		}
		q[i], q[child] = q[child], q[i]
	}
	s.queue = q
	return first
}

// alarm gives a machine its Tick.
type alarm struct{ at time.Time }

func (a *alarm) set(p *process, at time.Time, ring func()) {
	if at.IsZero() || !a.at.IsZero() && !at.Before(a.at) {
		return
	}
	a.at = at
	p.after(p.until(at), func() {
		if a.at.Equal(at) {
			a.at = time.Time{}
			ring()
		}
	})
}
