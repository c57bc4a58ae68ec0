// Package producers keeps a log's producer state: the sequence numbers by which
// a retry of an idempotent producer is stored only once, and the transactions
// that are open. It also reads and writes that state's .snapshot files.
//
// Only a Pool is safe for concurrent use, and only Snapshots does I/O.
package producers

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/zurau-mq/zurau/logstore/batch"
)

// sentBatch is what is kept of a batch in order to recognise its retry.
type sentBatch struct {
	lastSequence, delta   int32
	lastOffset, timestamp int64
}

type producer struct {
	epoch            int16
	coordinatorEpoch int32
	timestamp        int64       // of its last batch or marker
	seen             int64       // when it last wrote, by this broker's clock; expiry goes by that
	txnStart         int64       // -1 outside a transaction
	ended            Moment      // when its last marker was written
	recent           []sentBatch // oldest first
}

// maxRecent is how many batches a client may have in flight to one partition.
const maxRecent = 5

// openIn reports whether the producer, which may be nil, has an open transaction in that epoch.
func (p *producer) openIn(epoch int16) bool { return p != nil && p.txnStart >= 0 && p.epoch == epoch }

func (p *producer) last() sentBatch {
	if len(p.recent) == 0 {
		return sentBatch{lastSequence: -1, lastOffset: -1}
	}
	return p.recent[len(p.recent)-1]
}

// remember makes room for maxRecent batches only at the second. What fills a broker with ids is
// producers that write once and go.
func (p *producer) remember(b sentBatch) {
	switch len(p.recent) {
	case 1:
		p.recent = slices.Grow(p.recent, maxRecent-1)
	case maxRecent:
		p.recent = slices.Delete(p.recent, 0, 1)
	}
	p.recent = append(p.recent, b)
}

// txn is a transaction that is open, or whose marker is not yet committed.
type txn struct {
	first, marker int64
	connection    uint64 // that of its first write; 0 if unknown
}

// txnAt returns the transaction that begins at an offset, or nil.
func (s *State) txnAt(first int64) *txn {
	if i, ok := slices.BinarySearchFunc(s.txns, first, func(t txn, first int64) int { return cmp.Compare(t.first, first) }); ok {
		return &s.txns[i]
	}
	return nil
}

// stillOpen is the marker offset of a transaction that has none.
const stillOpen = math.MaxInt64

// Moment is a point in a log's history. The zero value is none.
type Moment int64

// MomentOf returns the moment at which an offset is written.
func MomentOf(offset int64) Moment { return Moment(offset + 1) }

// State is the idempotent and transactional producers of one log.
type State struct {
	pool      *Pool
	byID      map[int64]*producer
	txns      []txn // in the order of their first offsets
	verifying map[int64]verification
}

// Clear forgets all producers, and gives their places back to the pool.
func (s *State) Clear() {
	s.pool.count.Add(-int64(len(s.byID)))
	*s = State{pool: s.pool}
}

// at returns a producer in the given epoch, which it adds or moves there if needed.
func (s *State) at(id int64, epoch int16) *producer {
	p := s.byID[id]
	if p == nil {
		if s.byID == nil {
			s.byID = map[int64]*producer{}
		}
		p = &producer{coordinatorEpoch: -1, txnStart: -1}
		s.byID[id] = p
		s.pool.count.Add(1)
	}
	if p.epoch != epoch {
		p.epoch, p.recent = epoch, p.recent[:0]
	}
	return p
}

// Apply takes note of a batch that is in the log, and returns the transaction
// that it aborts, if any.
func (s *State) Apply(b batch.Batch, now int64) (_ batch.Abort, aborted bool) {
	if !b.HasProducer() {
		return batch.Abort{}, false
	}
	if b.Transactional() && !s.endsEarlierTransaction(b) {
		delete(s.verifying, b.ProducerID())
	}
	if b.Control() {
		return s.applyMarker(b, now)
	}
	p := s.at(b.ProducerID(), b.ProducerEpoch())
	p.timestamp, p.seen = b.MaxTimestamp(), now
	p.remember(sentBatch{b.LastSequence(), b.LastOffsetDelta(), b.LastOffset(), p.timestamp})
	if b.Transactional() && p.txnStart < 0 {
		p.txnStart = b.BaseOffset()
		s.txns = append(s.txns, txn{first: p.txnStart, marker: stillOpen})
	}
	return batch.Abort{}, false
}

func (s *State) applyMarker(b batch.Batch, now int64) (_ batch.Abort, aborted bool) {
	m, err := b.Marker()
	if err != nil {
		return batch.Abort{}, false // compaction has emptied it
	}
	p := s.at(b.ProducerID(), b.ProducerEpoch())
	a := batch.Abort{ProducerID: b.ProducerID(), First: p.txnStart, Last: b.BaseOffset(), LastStable: b.NextOffset()}
	p.timestamp, p.seen, p.coordinatorEpoch, p.txnStart = b.MaxTimestamp(), now, m.CoordinatorEpoch, -1
	p.ended = MomentOf(a.Last)
	t := s.txnAt(a.First)
	if t == nil {
		return batch.Abort{}, false
	}
	t.marker = a.Last
	if m.Commit {
		return batch.Abort{}, false
	}
	if i := slices.IndexFunc(s.txns, func(t txn) bool { return t.marker == stillOpen }); i >= 0 {
		a.LastStable = s.txns[i].first
	}
	return a, true
}

// LastStable forgets the transactions that ended below the high watermark,
// and returns where the first of the others begins, if that is lower.
func (s *State) LastStable(highWatermark int64) int64 {
	s.txns = slices.DeleteFunc(s.txns, func(t txn) bool { return t.marker < highWatermark })
	if len(s.txns) == 0 {
		return highWatermark
	}
	return min(s.txns[0].first, highWatermark)
}

// Expire forgets the producers outside a transaction that were last seen by cutoff.
func (s *State) Expire(cutoff int64) {
	before := len(s.byID)
	maps.DeleteFunc(s.byID, func(_ int64, p *producer) bool { return p.txnStart < 0 && p.seen <= cutoff })
	maps.DeleteFunc(s.verifying, func(_ int64, v verification) bool { return v.begun <= cutoff })
	s.pool.count.Add(int64(len(s.byID) - before))
	if len(s.byID) == 0 {
		s.byID = nil
	}
}

// Producer is what a log knows of one producer id.
type Producer struct {
	ID           int64
	Epoch        int16
	LastSequence int32
	// LastOffset is -1 if the producer has no batch in its epoch.
	LastOffset       int64
	LastTimestamp    int64
	CoordinatorEpoch int32
	// TxnStart is the first offset of its open transaction, or -1.
	TxnStart int64
}

// List returns the producers in the order of their ids.
func (s *State) List() []Producer {
	var all []Producer
	for _, id := range slices.Sorted(maps.Keys(s.byID)) {
		p := s.byID[id]
		all = append(all, Producer{id, p.epoch, p.last().lastSequence, p.last().lastOffset, p.timestamp, p.coordinatorEpoch, p.txnStart})
	}
	return all
}

// Knows reports whether the sequence numbers of a producer are checked in that epoch.
func (s *State) Knows(id int64, epoch int16) bool {
	p := s.byID[id]
	return p != nil && p.epoch == epoch
}
