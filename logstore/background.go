package logstore

import (
	"math"
	"time"

	"golang.org/x/time/rate"

	"github.com/zurau-mq/zurau/broker/common/wait"
)

func (s *Store) stopping() bool { return s.ctx.Err() != nil }

// never is the interval of work that is done only when asked for.
const never = time.Duration(math.MaxInt64)

// every runs work after each interval and each signal, until the store stops.
func (s *Store) every(interval time.Duration, wake wait.Signal, work func()) {
	s.workers.Go(func() {
		for s.sleep(interval, wake) {
			work()
		}
	})
}

// sleep reports false if the store has stopped.
func (s *Store) sleep(d time.Duration, wake wait.Signal) bool {
	wait.For(s.ctx, wake, d)
	return !s.stopping()
}

func (s *Store) start() {
	s.mu.Lock()
	s.started = true
	s.mu.Unlock()
	o := &s.opts
	for _, d := range s.online() {
		s.every(o.CheckpointInterval, d.checkpoints.due, d.checkpoints.round)
		s.every(o.FlushInterval, nil, d.flusher.flushRound)
		s.every(never, d.flusher.anyRolled, d.flusher.flushRolled)
		s.every(never, d.flusher.reviewDue, d.flusher.review)
		s.workers.Go(d.keepRetaining)
		s.every(never, d.trash.filled, d.trash.empty)
		d.trash.filled.Raise()
		s.workers.Go(d.syncByAge)
		d.keepJournal()
		if o.ScrubBytesPerSecond > 0 {
			s.workers.Go(d.scrubDaily)
		}
	}
	if !o.CleanerDisabled {
		s.workers.Go(func() {
			for s.sleep(s.tuning.Load().CleanerBackoff, s.cleanerTuned) {
				s.cleanRound(time.Now().UnixMilli())
			}
		})
	}
	s.every(time.Minute, nil, s.files.Sweep)
	s.workers.Go(func() {
		warning := rate.Sometimes{Interval: time.Minute}
		for s.sleep(min(s.tuning.Load().ProducerExpiry, 10*time.Minute), s.expiryDue) {
			s.expireProducers(time.Now())
			if s.producers.Count() >= s.producers.Limit {
				warning.Do(func() {
					s.opts.Log.Warn("The broker holds max.producer.ids producer ids. New producers get NOT_ENOUGH_REPLICAS, and retry until some expire.")
				})
			}
			s.sleep(time.Second, nil) // refused producers would otherwise keep it busy
		}
	})
	s.every(never, s.mover.requested, s.mover.round)
}

// throttle paces background work, at a rate that may change. Zero is no limit.
type throttle struct {
	store          *Store
	bytesPerSecond func() int64
}

// spend waits for the time that n bytes are worth. It fails if the store stops.
func (t throttle) spend(n int) error {
	for owed := float64(n); owed >= 1 && !t.store.stopping(); {
		rate := float64(t.bytesPerSecond())
		seconds := min(owed/rate, 0.1) // short, so that a new rate takes effect
		if rate <= 0 || seconds < 1e-6 {
			break
		}
		t.store.sleep(time.Duration(seconds*float64(time.Second)), nil)
		owed -= seconds * rate
	}
	if t.store.stopping() {
		return errClosed
	}
	return nil
}

// expireProducers forgets the producer ids that have been idle for too long.
func (s *Store) expireProducers(now time.Time) {
	cutoff := now.Add(-s.producers.Expiry(s.tuning.Load().ProducerExpiry)).UnixMilli()
	for _, l := range s.Logs() {
		l.mu.Lock()
		l.producers.Expire(cutoff)
		l.mu.Unlock()
	}
}
