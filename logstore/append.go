package logstore

import (
	"errors"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/logstore/producers"
	"github.com/zurau-mq/zurau/logstore/segment"
)

// Origin says who made a write.
type Origin int8

// The origins. Only a client's sequence numbers are checked.
const (
	FromClient Origin = iota
	FromCoordinator
)

// Write is what a leader appends.
type Write struct {
	// Records is one valid batch of magic 2. Its offset and epoch are set in place.
	Records []byte
	Epoch   int32
	Origin  Origin
	producers.Terms
}

// Appended says where a write is in the log.
type Appended struct {
	First, Last int64
	// Duplicate says that the batch was there already, and these are its offsets.
	Duplicate bool
	// Timestamp is the stored batch's largest.
	Timestamp int64
}

// AppendAsLeader gives a batch the next offsets and writes it, if its
// producer's state allows. It does not wait for the disk: see Sync.
func (l *Log) AppendAsLeader(w Write) (Appended, error) {
	b, err := batch.Next(w.Records)
	if err != nil {
		return Appended{}, err
	}
	if len(b) != len(w.Records) || b.Magic() != 2 {
		return Appended{}, batch.Errorf(kerr.InvalidRecord, "A write must be one batch of magic 2.")
	}
	now := time.Now().UnixMilli()
	l.writing.Lock()
	defer l.writing.Unlock()
	if err := l.writable(); err != nil {
		return Appended{}, err
	}
	if limit := l.config.Load().SegmentBytes; int64(len(b)) > limit {
		return Appended{}, batch.Errorf(kerr.RecordListTooLarge, "A batch of %d bytes exceeds the segment size %d of %s.", len(b), limit, l.id)
	}
	if b.HasProducer() {
		l.mu.Lock()
		first, err := l.producers.Admit(b, w.Origin == FromCoordinator, w.Terms)
		l.mu.Unlock()
		if err != nil {
			return Appended{}, err
		}
		if first != nil {
			return Appended{First: first.First, Last: first.Last, Timestamp: first.Timestamp, Duplicate: true}, nil
		}
	}
	b.SetBaseOffset(l.End())
	b.SetLeaderEpoch(w.Epoch)
	if err := l.write(b, now); err != nil {
		return Appended{}, err
	}
	if w.Connection > 0 {
		l.mu.Lock()
		l.producers.CameOn(b, w.Connection)
		l.mu.Unlock()
	}
	return Appended{First: b.BaseOffset(), Last: b.LastOffset(), Timestamp: b.MaxTimestamp()}, nil
}

// AppendAsFollower writes batches as the leader sent them, after checking
// their CRCs and order. It drops a last batch that is incomplete, and all from
// the first that is newer than the epoch they were fetched in. If that is
// the very first, it returns an error, since a corrupt epoch would otherwise stall the follower in silence.
func (l *Log) AppendAsFollower(records []byte, fetchEpoch int32) error {
	records, err := validBatches(records, fetchEpoch)
	if err != nil || len(records) == 0 {
		return err
	}
	first := batch.Batch(records)
	if end := l.End(); first.BaseOffset() < end && first.LastOffset() >= end && l.Start() == end {
		// The leader's log starts inside this batch.
		if err := l.TruncateFully(first.BaseOffset()); err != nil {
			return err
		}
	}
	now := time.Now().UnixMilli()
	l.writing.Lock()
	defer l.writing.Unlock()
	if err := l.writable(); err != nil {
		return err
	}
	if first.BaseOffset() < l.End() {
		return batch.Errorf(kerr.OffsetOutOfRange, "A batch at offset %d cannot follow the end %d of %s.", first.BaseOffset(), l.End(), l.id)
	}
	return l.write(records, now)
}

// validBatches returns the leading batches that a follower may store.
func validBatches(records []byte, fetchEpoch int32) ([]byte, error) {
	c := segment.Cursor{Data: records, Limit: math.MaxInt64}
	for !c.Done() {
		b, err := batch.Next(records[c.Pos:])
		newer := err == nil && fetchEpoch >= 0 && b.LeaderEpoch() > fetchEpoch
		if newer && c.Pos == 0 {
			return nil, batch.Errorf(kerr.UnknownLeaderEpoch, "The leader of epoch %d sent a batch of epoch %d at offset %d. "+
				"If this lasts, its copy is damaged: stop that broker and run `zurau verify` on its log directories.",
				fetchEpoch, b.LeaderEpoch(), b.BaseOffset())
		}
		if newer || errors.Is(err, batch.ErrTruncated) {
			break
		}
		if b, err = c.Check(); err != nil {
			return nil, batch.Errorf(kerr.CorruptMessage, "The leader sent a %v", err)
		}
		c.Skip(b)
	}
	return records[:c.Pos], nil
}

// writable returns why the log's records may not be changed. It needs any of the log's locks.
func (l *Log) writable() error {
	if h := l.health.Load(); h.IsUncut() {
		return l.damageError()
	}
	if l.stopping.Load() {
		return errClosed
	}
	return l.usable()
}

// write appends whole batches, with one system call for each segment that they reach.
func (l *Log) write(records []byte, now int64) error {
	limits := l.config.Load().segmentLimits()
	for len(records) > 0 {
		s, err := l.segmentFor(records, &limits, now)
		if err != nil {
			return l.dir.fault(err)
		}
		written, err := s.Append(records, &limits, now)
		if err != nil {
			return l.dir.fault(err)
		}
		l.publish(s, written, now)
		records = records[len(written):]
		l.dir.flusher.noteAppended(l, int64(len(written)))
	}
	return nil
}

// segmentFor returns the segment for the batch that b begins with, after a roll if need be.
func (l *Log) segmentFor(b batch.Batch, limits *segment.Limits, now int64) (*segment.Segment, error) {
	active := l.segments.List().Active()
	if full, err := active.NeedsRoll(b, limits, now); err != nil || !full {
		return active, err
	}
	// A segment begins where the last ended, so that recovery can tell a lost tail.
	base := l.End()
	if b.LastOffset()-base > math.MaxInt32 {
		base = b.BaseOffset()
	}
	err := l.roll(base, now)
	return l.segments.List().Active(), err
}

// publish applies batches that have been written to s, and lets readers see them.
func (l *Log) publish(s *segment.Segment, written []byte, now int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var end int64
	for b := range batch.All(written) {
		l.epochs.Apply(b)
		if a, aborted := l.producers.Apply(b, now); aborted {
			s.AddAbort(a)
		}
		end = b.NextOffset()
	}
	l.end.Store(end)
}

// roll starts a segment, and has the old one flushed in the background. It needs writing.
func (l *Log) roll(base, now int64) error {
	if err := l.segments.Roll(base, now); err != nil {
		return err
	}
	l.mu.Lock()
	l.snapshots.Add(base, &l.producers)
	l.end.Store(base)
	l.mu.Unlock()
	l.dir.flusher.flushSoon(l)
	return nil
}
