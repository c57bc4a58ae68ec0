package replica

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/broker/replica/isr"
	"github.com/zurau-mq/zurau/broker/traffic"
	"github.com/zurau-mq/zurau/logstore"
)

// followerState is what a replica keeps while it follows one leader in one leader epoch.
type followerState struct {
	p       *Partition
	fetcher *fetcher
	epoch   int32
	topicID metadata.TopicID
	ended   atomic.Bool
	lag     atomic.Int64 // offsets from its log's end to the leader's high watermark, at the last fetch

	awaited bool // the fetcher waits for its fsync; guarded by fetcher.mu

	// The rest belongs to the fetcher's goroutine, or to the writer that it waits for.
	taking  sync.Mutex
	machine *isr.Follower
	effects []isr.Effect
	active  bool     // on the fetcher's active list
	need    isr.Need // as of the request being planned
	behind  bool     // its log ends below the leader's high watermark
	warned  int16    // the last error code that was logged
}

// newFollower is called under Manager.control.
func (m *Manager) newFollower(p *Partition, c *roleChange) *followerState {
	f := m.fetcherFor(c.Leader, p)
	f.assigned++
	return &followerState{p: p, fetcher: f, epoch: c.LeaderEpoch, topicID: p.TopicID(), behind: !slices.Contains(c.ISR, m.id)}
}

// begin starts the machine where the log stands once the last write of the old role has ended.
func (s *followerState) begin(now time.Time) {
	p := s.p
	if p.takeTurn(s.replaced) != nil {
		s.ended.Store(true)
		return
	}
	s.machine = isr.NewFollower(p.position(), p.log.Damaged(), p.m.config.Broker().ReplicaFetchBackoff)
	p.mu.Lock()
	if s.replaced() == nil {
		p.trust.Follow(s.machine, s.epoch)
		if s.behind && p.trust.MayLackTombstones() && p.m.config.Topic(p.id.Topic).Compact {
			s.machine.StartOverIfBehind()
		}
	}
	p.mu.Unlock()
	p.releaseTurn()
	s.run(now, s.machine.Begin(nil), nil)
}

// replaced gives an error once the partition has another role. The caller holds Partition.mu.
func (s *followerState) replaced() error {
	if s.p.follower != s {
		return kerr.FencedLeaderEpoch
	}
	return nil
}

// next says what to ask the leader, or until when to ask nothing.
func (s *followerState) next(now time.Time) (isr.Need, time.Time) {
	if s.ended.Load() {
		return isr.NeedNothing, time.Time{}
	}
	if at := s.machine.Position(); at.Durable < at.End && s.p.durable() >= at.End {
		s.run(now, s.machine.Moved(s.p.position(), s.effects), nil)
	}
	need, until := s.machine.Need(now)
	if need == isr.NeedRecords && s.p.log.DurableStart() < min(s.machine.Position().Start, s.p.log.Start()) {
		// The leader acknowledges DeleteRecords by the log start that a fetch reports, so that must be durable.
		return isr.NeedNothing, time.Time{}
	}
	if need == isr.NeedRecords && s.throttled() {
		if delay := s.p.m.followerThrottle.delay(now); delay > 0 {
			return isr.NeedNothing, now.Add(delay)
		}
	}
	return need, until
}

// throttled reports whether the throttle applies. It does not to a follower that has all committed
// records, since writes may be waiting for that one.
func (s *followerState) throttled() bool { return s.behind && s.p.m.followerThrottle.covers(s.p.id) }

// maxBytes is how much to ask for.
func (s *followerState) maxBytes() int32 {
	limit := s.p.m.config.Broker().ReplicaFetchMaxBytes
	if s.throttled() {
		return int32(s.p.m.followerThrottle.portion(int(limit)))
	}
	return limit
}

// parallelBytes is the size from which a partition's records are written beside the next one's.
// Such replies come when a replica catches up, which one processor would hold back.
const parallelBytes = 512 << 10

// take has the leader's answer carried out, now or by one of the writers. Those also make the cuts,
// each of which waits for the disk several times. A reply that names the partition twice waits its turn.
func (s *followerState) take(now time.Time, r *kmsg.FetchResponseTopicPartition, writers *errgroup.Group) {
	s.taking.Lock()
	if len(r.RecordBatches) < parallelBytes && r.DivergingEpoch.EndOffset < 0 {
		s.fetched(now, r)
		s.taking.Unlock()
		return
	}
	writers.Go(func() error {
		s.fetched(now, r)
		s.taking.Unlock()
		return nil
	})
}

// fetched takes the leader's answer to a fetch. Its records are written before it returns.
func (s *followerState) fetched(now time.Time, r *kmsg.FetchResponseTopicPartition) {
	switch r.ErrorCode {
	case 0:
	case kerr.OffsetOutOfRange.Code:
		s.machine.OutOfRange()
		return
	default:
		s.refused(now, r.ErrorCode)
		return
	}
	reply := isr.Reply{
		Start: r.LogStartOffset, HighWatermark: r.HighWatermark, HasRecords: len(r.RecordBatches) > 0,
		Diverging: isr.EpochEnd{Epoch: r.DivergingEpoch.Epoch, End: r.DivergingEpoch.EndOffset},
	}
	if reply.Diverging.End >= 0 {
		reply.Own.Epoch, reply.Own.End = s.p.log.EndOfEpoch(reply.Diverging.Epoch)
	}
	s.run(now, s.machine.Fetched(now, reply, s.effects), r.RecordBatches)
	lag := max(r.HighWatermark-s.machine.Position().End, 0)
	s.behind = lag > 0
	s.lag.Store(lag)
	if m := s.p.m; reply.HasRecords {
		s.p.traffic.Add(traffic.ReplicationBytesIn, int64(len(r.RecordBatches)))
		if m.followerThrottle.covers(s.p.id) {
			m.followerThrottle.record(now, len(r.RecordBatches))
		}
	}
}

func (s *followerState) refused(now time.Time, code int16) {
	s.machine.Failed(now)
	switch code {
	case kerr.NotLeaderForPartition.Code, kerr.UnknownLeaderEpoch.Code, kerr.FencedLeaderEpoch.Code,
		kerr.UnknownTopicOrPartition.Code, kerr.UnknownTopicID.Code, kerr.InconsistentTopicID.Code:
		// The leader or this broker has not yet received the controller's latest request.
	default:
		s.warn(kerr.ErrorForCode(code))
	}
}

// warn logs an error once, however often it comes in a row.
func (s *followerState) warn(err error) {
	code := kerr.UnknownServerError
	errors.As(err, &code)
	if code.Code != s.warned && !s.ended.Load() {
		s.p.logger().WithField("leader", s.fetcher.leader).WithError(err).Warn("The follower cannot copy from its leader. It keeps trying.")
	}
	s.warned = code.Code
}

// run carries out the machine's effects, and those that follow from them.
func (s *followerState) run(now time.Time, effects []isr.Effect, records []byte) {
	if len(effects) == 0 {
		return
	}
	p := s.p
	if p.takeTurn(s.replaced) != nil {
		return
	}
	defer p.releaseTurn()
	for i := 0; i < len(effects) && !s.ended.Load(); i++ {
		e := effects[i]
		if err := s.carryOut(now, e, records); err != nil {
			s.machine.Failed(now)
			s.warn(err)
			if e.Kind == isr.CutDamage || e.Kind == isr.Healed {
				s.machine.StillDamaged()
			}
		}
		switch e.Kind {
		case isr.Store:
			effects = s.machine.Stored(now, p.position(), effects)
		case isr.Truncate, isr.CutDamage, isr.Restart:
			effects = s.machine.Moved(p.position(), effects)
		}
	}
	s.effects = effects[:0]
}

func (s *followerState) carryOut(now time.Time, e isr.Effect, records []byte) error {
	p := s.p
	switch e.Kind {
	case isr.Store:
		return s.store(now, records)
	case isr.Sync:
		s.fetcher.await(s)
		p.mu.Lock()
		sync := p.claimSync()
		p.mu.Unlock()
		if sync {
			p.log.SyncThen(syncWaiter{p})
		}
	case isr.Commit:
		p.log.SetHighWatermark(e.Offset)
		p.mu.Lock()
		p.wake(false)
		p.mu.Unlock()
	case isr.Trim:
		return p.log.AdvanceStart(e.Offset)
	case isr.Truncate:
		if end := p.log.End(); e.Offset < end {
			p.logger().WithField("from", e.Offset).WithField("end", end).Info("Cutting records that the leader does not have.")
		}
		return p.log.Truncate(e.Offset)
	case isr.Restart:
		p.logger().WithField("start", e.Offset).Info("The leader has dropped records that this log lacks, or may have. Starting over from the leader's start.")
		if err := p.log.TruncateFully(e.Offset); err != nil {
			return err
		}
		p.mu.Lock()
		p.trust.Emptied()
		p.mu.Unlock()
	case isr.CutDamage:
		return p.log.CutDamage()
	case isr.Confirmed:
		p.mu.Lock()
		p.trust.Confirm()
		p.mu.Unlock()
	case isr.GiveUp:
		p.logger().WithField("leader", s.fetcher.leader).WithField("offset", e.Offset).
			Error("The leader's batches do not fit its leader epochs, so this replica cannot copy them, and has stopped. " +
				"Stop the leader's broker, and run `zurau recover` there.")
	case isr.Healed:
		if err := p.log.Healed(); err != nil {
			return err
		}
		p.logger().Info("The damaged replica has been copied again from the leader, and is whole.")
		p.m.onStorageChange()
	}
	return nil
}

func (s *followerState) store(now time.Time, records []byte) error {
	err := s.p.log.AppendAsFollower(records, s.epoch)
	if err == nil {
		s.warned = 0
		return s.p.flushIfDue()
	}
	if errors.Is(err, logstore.ErrDiskFull) {
		s.p.diskFull(now)
	}
	return err
}
