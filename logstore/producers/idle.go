package producers

// HasTransactionIdleSince reports whether a producer with an open transaction was last seen by cutoff.
func (s *State) HasTransactionIdleSince(cutoff int64) bool {
	for _, p := range s.byID {
		if p.txnStart >= 0 && p.seen <= cutoff {
			return true
		}
	}
	return false
}
