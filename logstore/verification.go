package logstore

import (
	"maps"
	"time"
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
// transaction is open here already, and needs no verification.
func (l *Log) BeginVerification(producerID int64, epoch int16, sequence int32) Guard {
	l.mu.Lock()
	defer l.mu.Unlock()
	ps := &l.producers
	if p := ps.byID[producerID]; p != nil && p.txnStart >= 0 {
		return 0
	}
	v, ok := ps.verifying[producerID]
	switch {
	case !ok:
		ps.makeRoomToVerify()
		v = verification{Guard(l.store.guards.Add(1)), epoch, sequence, time.Now().UnixMilli()}
	case epoch > v.epoch || epoch == v.epoch && sequence < v.lowestSequence:
		v.epoch, v.lowestSequence = epoch, sequence
	}
	ps.verifying[producerID] = v
	return v.guard
}

// makeRoomToVerify drops the older half of a full set. A write that loses its
// guard is refused, which is safe.
func (ps *producers) makeRoomToVerify() {
	if ps.verifying == nil {
		ps.verifying = map[int64]verification{}
	}
	if len(ps.verifying) >= maxVerifications {
		oldest := Guard(ps.store.guards.Load() - maxVerifications/2)
		maps.DeleteFunc(ps.verifying, func(_ int64, v verification) bool { return v.guard <= oldest })
	}
}
