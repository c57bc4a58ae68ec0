package sim

import "time"

// faultRates is how badly the network and the disks behave. Each seed has its own.
type faultRates struct {
	loss, lateness, repetition, slowSync float64
	ended                                bool // the faults are over
}

// delivery says what the network may do to a request.
type delivery int8

const (
	// lateOrRepeated lets it arrive twice, and after its sender has given up.
	lateOrRepeated delivery = iota
	// inTime lets it arrive once, before its timeout. It is for requests whose
	// late copy the protocol cannot tell from a new one: the markers of
	// version 1, an offset commit and the controller's requests.
	inTime
	// once lets it arrive once, however late.
	once
)

func (s *sim) latency() time.Duration {
	if s.chance(s.faultRates.lateness) {
		return s.between(0, 2*requestTimeout)
	}
	return s.between(200*time.Microsecond, 6*time.Millisecond)
}

// dropped decides the fate of one message. from is nil for a client, which reaches every host.
func (s *sim) dropped(from *process, to *host) bool {
	if from != nil && from.host != to && s.clock < max(from.host.isolatedUntil, to.isolatedUntil) {
		return true
	}
	return s.chance(s.faultRates.loss)
}

// call has serve run in a broker's process, and calls done once: with its
// reply, or with false if the port refused or the time ran out.
func call[R any](s *sim, from *process, to int32, how delivery, timeout time.Duration, serve func(*process, func(R)), done func(R, bool)) {
	finished, deadline := false, s.clock+timeout
	finish := func(r R, ok bool) {
		if !finished {
			finished = true
			done(r, ok)
		}
	}
	fail := func() {
		var none R
		finish(none, false)
	}
	if to < 0 {
		s.after(from, retryPause, fail)
		return
	}
	s.after(from, timeout, fail)
	h := s.hosts[to]
	reply := func(r R) {
		if !s.dropped(from, h) {
			s.after(from, s.latency(), func() { finish(r, true) })
		}
	}
	arrive := func() {
		p := h.process
		if p == nil {
			s.after(from, s.latency(), fail)
			return
		}
		s.within(p, func() {
			if how != inTime || s.clock < deadline {
				serve(p, reply)
			}
		})
	}
	if !s.dropped(from, h) {
		s.after(nil, s.latency(), arrive)
		if how == lateOrRepeated && s.chance(s.faultRates.repetition) {
			s.after(nil, s.between(0, 2*requestTimeout), arrive)
		}
	}
}
