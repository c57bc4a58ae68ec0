package sim

import (
	"slices"

	"github.com/zurau-mq/zurau/broker/controller"
	"github.com/zurau-mq/zurau/broker/txn"
)

// The guarantees, as a Violation names them.
const (
	checkDurable      = "an acknowledged write is committed"
	checkHistory      = "no committed record vanishes or changes"
	checkInSync       = "each undamaged ISR member holds all that is committed"
	checkOneWriter    = "one process writes in a leader epoch"
	checkIdempotence  = "an idempotent producer's records are stored once, in order"
	checkTransactions = "a transaction is all or nothing"
	checkOffsets      = "a committed offset never rewinds"
	checkProducers    = "no producer is issued twice, and a fenced one commits nothing"
	checkOneOwner     = "no partition has two owners in a group"
	checkProgress     = "the cluster recovers when the faults end"
)

// oracle sees everything, and knows what has been promised.
type oracle struct {
	// history is every record that any replica has had below its high watermark.
	history   [partitions][]*record
	sequences [partitions]int64 // idempotent records in it
	offset    int64             // the consumers' last in it
	// epochsBeforeRestore is how many leader epochs each partition had had when ZooKeeper was restored.
	epochsBeforeRestore [partitions]int32

	writers      map[leaderEpochKey]*process
	blocks       []int64
	granted      []txn.Producer
	transactions []*transaction
}

type leaderEpochKey struct {
	index int
	epoch int32
}

type transaction struct {
	number   int64
	producer txn.Producer
	second   bool // it is of version 2
	// What the producer asked for at the end, and whether it was told yes.
	commit, acknowledged bool
	fenced               bool // before it asked
}

// holds reports whether the first n records of a log include a partition's history.
func (o *oracle) holds(index int, l *log, n int) bool {
	history := o.history[index]
	return n >= len(history) && slices.Equal(l.records[:len(history)], history)
}

func (s *sim) checkCommit(r *partition, to int) {
	o := &s.oracle
	if to > len(r.log.records) {
		s.fail(checkHistory, "broker %d commits %d of %s, past its log's end", r.host.id, to, topicNames[r.index])
	}
	for offset := r.log.highWatermark; offset < to; offset++ {
		switch rec := r.log.records[offset]; {
		case offset == len(o.history[r.index]):
			s.checkRecord(r.index, rec)
			o.history[r.index] = append(o.history[r.index], rec)
			s.summary.Records++
			s.noteCommitInOldTree(r)
		case o.history[r.index][offset] != rec:
			s.fail(checkHistory, "broker %d commits another record at %d of %s", r.host.id, offset, topicNames[r.index])
		}
	}
	if r.leader != nil {
		s.checkISR(r.index)
	}
}

func (s *sim) checkRecord(index int, rec *record) {
	o := &s.oracle
	switch {
	case rec.kind == idempotent:
		if rec.number != o.sequences[index] {
			s.fail(checkIdempotence, "%s commits sequence %d where %d is due", topicNames[index], rec.number, o.sequences[index])
		}
		o.sequences[index]++
	case index == offsets && rec.kind == plain && rec.number >= 0:
		if rec.number < o.offset {
			s.fail(checkOffsets, "the group commits %d after %d", rec.number, o.offset)
		}
		o.offset = rec.number
	}
}

func (s *sim) checkAcknowledged(index int, sequence int64) {
	if sequence >= s.oracle.sequences[index] {
		s.fail(checkDurable, "sequence %d of %s", sequence, topicNames[index])
	}
}

func (s *sim) checkOffsetAcknowledged(offset int64) {
	if offset > s.oracle.offset {
		s.fail(checkDurable, "the group's offset %d", offset)
	}
}

// checkISR holds ZooKeeper's ISR against what the disks would keep through a power cut.
func (s *sim) checkISR(index int) {
	if len(s.oracle.history[index]) == 0 {
		return
	}
	for _, id := range s.zk.records[index].State.ISR {
		if h := s.hosts[id]; !h.damaged(index) && !s.behind(h, index) && (h.logs[index] == nil || !s.oracle.holds(index, h.logs[index], h.logs[index].durable)) {
			s.fail(checkInSync, "broker %d lacks some of the %d records of %s", id, len(s.oracle.history[index]), topicNames[index])
		}
	}
}

func (h *host) damaged(index int) bool {
	return h.wiped || h.logs[index] != nil && h.logs[index].damaged
}

// behind reports whether a host's log is an older copy that has not yet got back all that is committed.
func (s *sim) behind(h *host, index int) bool {
	l := h.logs[index]
	if h.restored && l != nil && !l.caughtUp && h.process != nil && h.process.hosted[index] != nil {
		l.caughtUp = s.oracle.holds(index, l, l.durable) && l.highWatermark >= len(s.oracle.history[index])
	}
	return h.restored && (l == nil || !l.caughtUp)
}

// noteCommitInOldTree sees a newly committed record. A leader and its follower that have not heard of
// ZooKeeper's restore go on committing, so the restored tree's ISR must catch up once more.
func (s *sim) noteCommitInOldTree(r *partition) {
	if r.assigned.LeaderEpoch >= s.oracle.epochsBeforeRestore[r.index] {
		return
	}
	for _, h := range s.hosts {
		if l := h.logs[r.index]; l != nil {
			l.caughtUp = false
		}
	}
}

// countsOn reports whether ZooKeeper says that a broker holds all that a partition has committed.
func (s *sim) countsOn(index int, broker int32) bool {
	record := s.zk.records[index]
	return slices.Contains(record.State.ISR, broker) || slices.Contains(record.Eligible.Replicas, broker)
}

// outvoted ends a run that has left the guarantee. See checkVote.
type outvoted struct{}

// checkVote sees a follower's fetch as it reaches a leader. An older copy that was made during the
// broker's last generation is not noticed at its start. If it is elected, it may prevail with the
// help of a follower that had fallen out of the ISR, or of one that has no more records than it.
func (s *sim) checkVote(r *partition, follower int32, end int64) {
	if !r.host.unnoticed || !s.behind(r.host, r.index) || s.oracle.holds(r.index, r.log, len(r.log.records)) {
		return
	}
	if !s.countsOn(r.index, follower) || end <= int64(r.log.inherited) {
		s.tracef("broker %d cannot tell from broker %d that its %s is old", r.host.id, follower, topicNames[r.index])
		panic(outvoted{})
	}
}

// checkLeader lets a broker lead on a late request, in an epoch that is over: it can commit nothing.
func (s *sim) checkLeader(r *partition) {
	if r.assigned.LeaderEpoch == s.zk.records[r.index].State.LeaderEpoch && !s.behind(r.host, r.index) && !s.oracle.holds(r.index, r.log, len(r.log.records)) {
		s.fail(checkHistory, "broker %d leads %s without all of its %d records", r.host.id, topicNames[r.index], len(s.oracle.history[r.index]))
	}
}

func (s *sim) checkCut(r *partition, to int) {
	s.tracef("broker %d cuts %s from %d to %d", r.host.id, topicNames[r.index], len(r.log.records), to)
	if r.resignedIn >= 0 && to >= r.log.highWatermark && !s.countsOn(r.index, r.host.id) {
		// A leader that resigned drops its own uncommitted writes. Its successor may have copied and
		// committed them since, but then without this replica, which copies them back.
		return
	}
	if history := s.oracle.history[r.index]; to < min(len(history), len(r.log.records)) && history[to] == r.log.records[to] {
		s.fail(checkHistory, "broker %d cuts %s at %d, below the %d committed", r.host.id, topicNames[r.index], to, len(history))
	}
}

// checkWriter allows a second process only after a clean stop, which loses nothing.
func (s *sim) checkWriter(r *partition) {
	if s.oracle.writers == nil {
		s.oracle.writers = map[leaderEpochKey]*process{}
	}
	key := leaderEpochKey{r.index, r.assigned.LeaderEpoch}
	if first := s.oracle.writers[key]; first != nil && first != r.process && (!first.stopped || first.host != r.host) {
		s.fail(checkOneWriter, "broker %d is the second in epoch %d of %s", r.host.id, key.epoch, topicNames[r.index])
	}
	s.oracle.writers[key] = r.process
}

func (s *sim) checkBlock(first int64) {
	if slices.Contains(s.oracle.blocks, first) {
		s.fail(checkProducers, "the block at %d", first)
	}
	s.oracle.blocks = append(s.oracle.blocks, first)
}

func (s *sim) checkGrant(p txn.Producer) {
	if slices.Contains(s.oracle.granted, p) {
		s.fail(checkProducers, "%+v is granted again", p)
	}
	s.oracle.granted = append(s.oracle.granted, p)
}

// fences reports whether a later producer than p has been granted.
func (o *oracle) fences(p txn.Producer) bool {
	return slices.ContainsFunc(o.granted, func(later txn.Producer) bool { return later.ID == p.ID && later.Epoch > p.Epoch })
}

// readCommitted returns the transactions that a reader of a partition sees, and whether any is open.
func (o *oracle) readCommitted(index int) (seen []int64, open bool) {
	pending := map[int64][]int64{}
	for _, rec := range o.history[index] {
		switch id := rec.producer.ID; rec.kind {
		case transactional:
			pending[id] = append(pending[id], rec.number)
		case commitMarker:
			seen = append(seen, pending[id]...)
			delete(pending, id)
		case abortMarker:
			delete(pending, id)
		default:
		}
	}
	return seen, len(pending) > 0
}

// whyNotRecovered says what keeps the cluster from being at rest, or "".
func (s *sim) whyNotRecovered() string {
	for index := range partitions {
		state, assignment := s.zk.records[index], s.zk.topics[index].Partitions[0]
		if state.Presence != controller.Present || state.State.Leader < 0 || len(state.State.ISR) != replicas || len(assignment.Replicas) != replicas {
			return topicNames[index] + " is not led and in sync"
		}
		for _, id := range assignment.Replicas {
			if l := s.hosts[id].logs[index]; l == nil || l.damaged || !slices.Equal(l.records, s.oracle.history[index]) {
				return "the replicas of " + topicNames[index] + " differ from what is committed"
			}
		}
		if _, open := s.oracle.readCommitted(index); open {
			return "a transaction hangs in " + topicNames[index]
		}
	}
	if s.currentGroupCoordinator() == nil {
		return "the groups have no coordinator"
	}
	return ""
}

func (s *sim) currentGroupCoordinator() *groupCoordinator {
	state := s.zk.records[offsets].State
	if p := s.hosts[state.Leader].process; p != nil {
		if sh, ok := coordinatorOf[*groupCoordinator](p, offsets); ok && sh.assigned.LeaderEpoch == state.LeaderEpoch {
			return sh
		}
	}
	return nil
}

// checkOutcome compares, at rest, what readers see with what the clients were told.
func (s *sim) checkOutcome() {
	seen, _ := s.oracle.readCommitted(offsets)
	for _, index := range []int{dataA, dataB} {
		if other, _ := s.oracle.readCommitted(index); !slices.Equal(seen, other) {
			s.fail(checkTransactions, "%s shows transactions %v, and the offsets %v", topicNames[index], other, seen)
		}
	}
	last := int64(-1)
	for _, t := range s.oracle.transactions {
		switch visible := slices.Contains(seen, t.number); {
		case visible && t.fenced:
			s.fail(checkProducers, "transaction %d was committed by the fenced %+v", t.number, t.producer)
		case visible && !t.commit || !visible && t.commit && t.acknowledged:
			s.fail(checkTransactions, "%+v is visible: %v", *t, visible)
		case visible:
			last = t.number
		}
	}
	sh := s.currentGroupCoordinator()
	if got := sh.position(transacted); got.Err != nil || got.Offset.Offset != last {
		s.fail(checkTransactions, "the coordinator has %+v after transaction %d", got, last)
	}
	if got := sh.position(consumers); got.Offset.Offset != s.oracle.offset {
		s.fail(checkOffsets, "the coordinator has %d, and the log %d", got.Offset.Offset, s.oracle.offset)
	}
}

// stranded reports whether a partition waits for an operator because its whole
// ISR is damaged. Its records must then still be on some disk.
func (s *sim) stranded() bool {
	for index := range partitions {
		isr := s.zk.records[index].State.ISR
		if len(isr) == 0 || slices.ContainsFunc(isr, func(id int32) bool { return !s.hosts[id].damaged(index) }) {
			continue
		}
		if !slices.ContainsFunc(s.hosts[:], func(h *host) bool {
			l := h.logs[index]
			return len(s.oracle.history[index]) == 0 || l != nil && s.oracle.holds(index, l, l.durable)
		}) {
			s.fail(checkHistory, "one lost disk took records of %s", topicNames[index])
		}
		return true
	}
	return false
}
