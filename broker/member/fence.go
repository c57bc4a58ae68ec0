package member

import (
	"cmp"
	"slices"

	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/zkmeta"
)

// Condition is what a starting broker knows of one of its replicas.
type Condition int8

// The conditions, from the best to the worst.
const (
	// Sound has lost at most a tail that was not yet synced.
	Sound Condition = iota
	// Torn was cut at a bad batch. That is nearly always an unacknowledged write, but may be corruption.
	Torn
	// Stale is whole, but the broker has run on another copy of its directory since.
	Stale
	// Damaged has lost records, or is gone.
	Damaged
)

// Replica is what Fence needs to know of the starting broker's replica, and of its partition.
type Replica struct {
	Broker    int32
	Condition Condition
	// LastEpoch is the latest leader epoch in its log, or -1.
	LastEpoch int32
	MinISR    int
	// Eligible is the controller's list. It matters only to a stale or damaged replica.
	Eligible zkmeta.Eligible
	// Withdrawals are those of the partition's other replicas.
	Withdrawals []zkmeta.Withdrawal
}

// Fence returns the state that a partition must have before a broker registers that did not stop
// cleanly or has a bad log, and whether that is a change.
//
// The broker may have lost a tail that followers hold, so it must not go on in the same leader
// epoch. Unless its log is sound it may lack committed records too, and makes way in the ISR for
// replicas that are a better choice. A new list from ShortenedEligible needs a new state too, so
// that no controller acts on the old one.
func Fence(s zkmeta.PartitionState, r Replica) (zkmeta.PartitionState, bool) {
	_, shortened := r.ShortenedEligible()
	switch better := r.betterChoices(s); {
	case len(better) > 0:
		s.ISR = better
		if s.Leader == r.Broker {
			s.Leader = metadata.NoLeader
		}
	case s.Leader != r.Broker && !shortened:
		return s, false
	}
	s.LeaderEpoch++
	return s, true
}

// ShortenedEligible returns the list of eligible replicas without this one, if that is listed but
// stale. Nothing else would tell a controller so, and it might elect the older copy.
func (r Replica) ShortenedEligible() (zkmeta.Eligible, bool) {
	list, at := r.Eligible, slices.Index(r.Eligible.Replicas, r.Broker)
	if r.Condition != Stale || at < 0 {
		return list, false
	}
	list.Replicas = slices.Concat(list.Replicas[:at], list.Replicas[at+1:])
	return list, true
}

// betterChoices returns the ISR that should take the place of the present one, or nothing.
func (r Replica) betterChoices(s zkmeta.PartitionState) []int32 {
	at := slices.Index(s.ISR, r.Broker)
	switch {
	case r.Condition == Sound || at < 0:
		return nil
	case r.Condition == Torn && slices.ContainsFunc(r.Withdrawals, func(w zkmeta.Withdrawal) bool {
		return w.LeaderEpoch > r.LastEpoch && !slices.Contains(s.ISR, w.Broker)
	}):
		// One crash tore both logs, and at most one of the tears is corruption. If this replica is
		// elected, the other gives it a second opinion.
		return nil
	case len(s.ISR) > 1:
		return slices.Concat(s.ISR[:at], s.ISR[at+1:])
	case r.Condition == Torn:
		return nil
	case r.Eligible.MinISR != r.MinISR || !slices.Contains(r.Eligible.ISR, r.Broker):
		return r.withdrawnWithAll(s)
	case r.Condition == Stale:
		return r.Eligible.Replicas
	}
	return nil // the controller elects an eligible replica once this one reports its damage
}

// withdrawnWithAll returns the torn replica that last left this one alone in the ISR, if nothing
// can have been committed since.
func (r Replica) withdrawnWithAll(s zkmeta.PartitionState) []int32 {
	if len(r.Withdrawals) == 0 {
		return nil
	}
	w := slices.MaxFunc(r.Withdrawals, func(a, b zkmeta.Withdrawal) int { return cmp.Compare(a.PartitionEpoch, b.PartitionEpoch) })
	// A commit needs a leader. With a minimum above 1 it needs a follower to join too, and that is
	// the one kind of write that leaves the leader epoch alone.
	writes := s.Version - w.PartitionEpoch
	frozen := writes == 0 && s.Leader == metadata.NoLeader || r.MinISR > 1 && writes >= 0 && writes == s.LeaderEpoch-w.LeaderEpoch
	if frozen && slices.Equal(w.ISR, s.ISR) {
		return []int32{w.Broker}
	}
	return nil
}
