package producers

import (
	"cmp"
	"maps"
	"slices"

	"github.com/zurau-mq/zurau/logstore/batch"
)

// Guard ties a write to the verification that was begun for it. A marker in
// between voids it.
type Guard uint64

type verification struct {
	guard          Guard
	epoch          int16
	lowestSequence int32
	begun          int64
}

// maxVerifications bounds a log's verifications that never led to a write.
const maxVerifications = 10_000

// BeginVerification returns the Guard for a transactional write whose producer
// is about to be verified with its coordinator. It returns 0 if the
// transaction is open in this log already, in that epoch, and needs no verification.
func (s *State) BeginVerification(producerID int64, epoch int16, sequence int32, now int64) Guard {
	if s.byID[producerID].openIn(epoch) {
		return 0
	}
	v, ok := s.verifying[producerID]
	switch {
	case !ok:
		s.makeRoomToVerify()
		v = verification{Guard(s.pool.guards.Add(1)), epoch, sequence, now}
	case epoch > v.epoch || epoch == v.epoch && sequence < v.lowestSequence:
		v.epoch, v.lowestSequence = epoch, sequence
	}
	s.verifying[producerID] = v
	return v.guard
}

// endsEarlierTransaction reports whether b is the marker that a write which is being verified waits
// for. In version 2 the next transaction's first write often comes before it, in the marker's epoch.
// It cannot be the marker of the write's own transaction, which begins only once all such are written.
func (s *State) endsEarlierTransaction(b batch.Batch) bool {
	if !b.Control() {
		return false
	}
	p := s.byID[b.ProducerID()]
	return p != nil && p.txnStart >= 0 && p.epoch < b.ProducerEpoch() && s.verifying[b.ProducerID()].epoch == b.ProducerEpoch()
}

// makeRoomToVerify drops the older half of a full set. A write that loses its
// guard is refused, which is safe but fatal to its producer, so the younger half always stays.
func (s *State) makeRoomToVerify() {
	if s.verifying == nil {
		s.verifying = map[int64]verification{}
	}
	if len(s.verifying) >= maxVerifications {
		byAge := slices.SortedFunc(maps.Values(s.verifying), func(a, b verification) int { return cmp.Compare(a.guard, b.guard) })
		median := byAge[len(byAge)/2].guard
		maps.DeleteFunc(s.verifying, func(_ int64, v verification) bool { return v.guard < median })
	}
}
