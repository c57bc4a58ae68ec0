package replica

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/broker/replica/isr"
	"github.com/zurau-mq/zurau/broker/traffic"
	"github.com/zurau-mq/zurau/logstore"
	"github.com/zurau-mq/zurau/logstore/producers"
)

// Partition is this broker's replica of one partition. One that was deleted answers
// NOT_LEADER_OR_FOLLOWER for good, so look it up again after an error.
type Partition struct {
	m   *Manager
	id  common.TopicPartition
	log *logstore.Log
	// traffic has the counters of its topic.
	traffic *traffic.Topic

	// listener is the coordinator that keeps its state in this partition, or nil.
	listener Listener

	// leadership is raised, under mu, when the lead is gained or lost. A new epoch under the same
	// leader does not raise it, because that cuts nothing from the log.
	leadership atomic.Uint64

	mu                sync.Mutex
	turn              writeTurn
	topicID           metadata.TopicID
	assigned          isr.Assignment // as the controller last sent it
	adding            int            // replicas that a reassignment is adding
	leader            *isr.Leader    // at most one of leader and follower is set
	follower          *followerState
	trust             *isr.Trust
	coordinatorLog    *CoordinatorLog
	watchers          []watcher
	commits           commitQueue
	acknowledged      acknowledged
	health            health
	syncing           bool // an fsync is queued or running
	resync            bool // the last one could not start, and the next tick asks again
	held              bool // a write awaits Release
	ticking           bool // it is on Manager.busy
	throttledFollower bool // the throttle has held back a follower
}

// Watcher is told when a new Read could give something new, or is needed.
// Its one method is named so that a wait.Signal is a Watcher.
type Watcher interface {
	// Raise is called under the partition's lock. It must not block or call the partition.
	Raise()
}

type watcher struct {
	Watcher
	follower bool
}

// State describes a replica at one moment. ISR and Followers are known only to the leader.
type State struct {
	Leader, LeaderEpoch                            int32
	Replicas, ISR                                  []int32
	Start, End, Durable, HighWatermark, LastStable int64
	Followers                                      []isr.Progress
}

func newPartition(m *Manager, log *logstore.Log, c *roleChange) *Partition {
	origin := m.origin
	if c.isNew && log.End() == 0 {
		origin = isr.Created
	} else if m.olderCopies[log] {
		origin = isr.OlderCopy
	}
	delete(m.olderCopies, log)
	p := &Partition{
		m: m, id: log.ID(), log: log, listener: m.listeners[log.ID().Topic], traffic: m.topics.Hold(log.ID().Topic),
		topicID: c.topicID, trust: isr.NewTrust(origin), assigned: isr.Assignment{Leader: -1, LeaderEpoch: -1},
	}
	p.turn.changed.L = &p.mu
	return p
}

// ID names the partition.
func (p *Partition) ID() common.TopicPartition { return p.id }

// Traffic returns the counters of the partition's topic, or nil if p is nil.
func (p *Partition) Traffic() *traffic.Topic {
	if p == nil {
		return nil
	}
	return p.traffic
}

// TopicID returns the topic's id, which is zero if it has none.
func (p *Partition) TopicID() metadata.TopicID {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.topicID
}

// Leader returns the leader and its epoch as this replica knows them, or -1 and -1.
func (p *Partition) Leader() (id, epoch int32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.leader == nil && p.follower == nil {
		return -1, -1
	}
	return p.assigned.Leader, p.assigned.LeaderEpoch
}

// State describes the replica. The caller must not change its slices.
func (p *Partition) State() State {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := State{
		Leader: -1, LeaderEpoch: p.assigned.LeaderEpoch, Replicas: p.assigned.Replicas,
		LastStable: p.log.LastStable(), HighWatermark: p.log.HighWatermark(),
		Start: p.log.Start(), Durable: p.log.Durable(), End: p.log.End(),
	}
	if p.leader != nil || p.follower != nil {
		s.Leader = p.assigned.Leader
	}
	if p.leader != nil {
		s.ISR = p.leader.Assignment().ISR
		s.Followers = p.leader.Followers()
	}
	return s
}

// Producers lists the producers that the log remembers.
func (p *Partition) Producers() []producers.Producer { return p.log.Producers() }

// KnowsProducer reports whether this replica leads, and whether its log checks that producer's sequences.
func (p *Partition) KnowsProducer(id int64, epoch int16) (leading, known bool) {
	return p.leading() == nil, p.log.KnowsProducer(id, epoch)
}

// Await tells w when every in-sync replica has a, or that the deadline has passed or the lead is
// lost. That may happen before it returns.
func (p *Partition) Await(a Appended, deadline time.Time, w Waiter) {
	p.mu.Lock()
	var err error
	switch {
	case p.leader == nil || p.leadership.Load() != a.leadership:
		err = kerr.NotLeaderForPartition
	case a.end > p.leader.HighWatermark():
		p.commits.add(pending{end: a.end, deadline: deadline, waiter: w}, p.leader.HighWatermark())
		p.unlock(nil)
		return
	}
	p.mu.Unlock()
	w.Done(err)
}

// Watch has w woken for a follower's reads or a consumer's, until Unwatch. Watch first, then Read.
// w must be comparable.
func (p *Partition) Watch(w Watcher, follower bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watchers = append(p.watchers, watcher{w, follower})
}

// Unwatch undoes Watch.
func (p *Partition) Unwatch(w Watcher) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watchers = slices.DeleteFunc(p.watchers, func(o watcher) bool { return o.Watcher == w })
}

func (p *Partition) wake(followers bool) {
	for _, w := range p.watchers {
		if w.follower == followers {
			w.Raise()
		}
	}
}

// durable is the end up to which this replica may promise that it has the log.
func (p *Partition) durable() int64 {
	if p.m.flushBeforeAck {
		return p.log.Durable()
	}
	return p.log.End()
}

func (p *Partition) position() isr.Position {
	return isr.Position{
		Start: p.log.Start(), Durable: p.durable(), End: p.log.End(),
		HighWatermark: p.log.HighWatermark(), LastEpoch: p.log.LatestEpoch(),
	}
}

// flushIfDue honours flush.messages where writes are not synced anyway.
func (p *Partition) flushIfDue() error {
	if p.m.flushBeforeAck || !p.log.FlushDue() {
		return nil
	}
	return p.log.Sync()
}

func (p *Partition) rules() isr.Rules {
	return isr.Rules{
		MinISR: p.m.config.Topic(p.id.Topic).MinISR(len(p.assigned.Replicas) - p.adding),
		MaxLag: p.m.config.Broker().ReplicaLagTimeMax,
		Live:   p.m.live,
	}
}

// serving reports why the replica cannot answer a client that believes in leaderEpoch, which may
// be -1. The caller holds mu.
func (p *Partition) serving(leaderEpoch int32, leaderOnly bool) error {
	switch {
	case p.health.failed:
		return kerr.KafkaStorageError
	case p.health.deleted:
		return kerr.NotLeaderForPartition
	case leaderEpoch >= 0 && leaderEpoch < p.assigned.LeaderEpoch:
		return kerr.FencedLeaderEpoch
	case leaderEpoch > p.assigned.LeaderEpoch:
		return kerr.UnknownLeaderEpoch
	case p.leader == nil && (leaderOnly || p.follower == nil || p.log.Damaged()):
		return kerr.NotLeaderForPartition
	}
	return nil
}

// takeTurn waits until the caller alone may write to the log, or refusal gives an error. refusal is
// called under mu. After a success, the caller calls releaseTurn.
func (p *Partition) takeTurn(refusal func() error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.turn.take(refusal)
}

func (p *Partition) releaseTurn() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.turn.release()
}

// noteReplication lets compaction drop tombstones and markers only while no replica can miss them.
func (p *Partition) noteReplication(members []int32) {
	p.log.SetFullyReplicated(len(members) >= len(p.assigned.Replicas))
}

func (p *Partition) logger() *logrus.Entry {
	return p.m.log.WithFields(logrus.Fields{"topic": p.id.Topic, "partition": p.id.Partition})
}
