package member

import "time"

const (
	firstRedial = time.Millisecond
	lastRedial  = time.Second
)

// Sentry watches one life of a peer, and evicts it when a connection to it has
// broken, its port refuses, and it does not answer a challenge. Its first
// action is Dial. Inspect gives HeldByZurau only for that same life, if it may
// be evicted.
type Sentry struct {
	last, resume Kind
	established  bool      // a connection to this life was open, and no challenge since was answered
	connected    time.Time // when the last one was made
	backoff      time.Duration
}

// NewSentry returns a Sentry that has not yet dialled.
func NewSentry() *Sentry { return &Sentry{last: Dial} }

// Step takes the result of the last action and returns the next.
func (s *Sentry) Step(now time.Time, r Result) Action {
	a := s.next(now, r)
	s.last = a.Kind
	return a
}

func (s *Sentry) next(now time.Time, r Result) Action {
	switch {
	case r.Outcome == Stopping || r.Outcome == Vacant:
		return Action{Kind: End}
	case s.last == Pause:
		return Action{Kind: s.resume}
	case s.last == Dial && r.Err != nil:
		return s.redial(now)
	case s.last == Hold:
		if now.Sub(s.connected) > lastRedial {
			s.backoff = 0
		}
		return s.redial(now)
	case r.Err != nil:
	case s.last == Dial && r.Outcome == Done:
		s.established, s.connected = true, now
		return Action{Kind: Hold}
	case s.last == Dial && s.established:
		return Action{Kind: Inspect}
	case s.last == Inspect && r.Outcome == HeldByZurau:
		return Action{Kind: Challenge}
	case s.last == Challenge:
		s.resume = Evict
		return Action{Kind: Pause, Until: now.Add(vetoTime)}
	case s.last == Evict && r.Outcome == Done:
		return Action{Kind: End}
	}
	// The attempt is over. Only a new connection can lead to another.
	s.established = false
	return s.redial(now)
}

// redial waits longer each time, unless the last connection lasted. The first
// waits are short: a dying process may accept once more before its port closes.
func (s *Sentry) redial(now time.Time) Action {
	wait := s.backoff
	s.backoff, s.resume = min(max(2*wait, firstRedial), lastRedial), Dial
	return Action{Kind: Pause, Until: now.Add(wait)}
}
