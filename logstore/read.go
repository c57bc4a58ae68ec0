package logstore

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/logstore/epochs"
	"github.com/zurau-mq/zurau/logstore/segment"
)

// While too many files are pinned, reads are copied. These bound all copies
// together, but for the one that crosses the bound. Followers may go further,
// so that slow consumers cannot stop replication.
const (
	consumerCopyBytes = 64 << 20
	followerCopyBytes = 128 << 20
)

// Read returns batches from the one that holds offset, all wholly below upTo,
// and no more than maxBytes unless minOne lets a first batch exceed that. An
// offset outside the log is OFFSET_OUT_OF_RANGE. While unreleased Slices hold
// too many files and too much memory, the result is empty: ask again later.
func (l *Log) Read(offset, upTo int64, maxBytes int, minOne bool) (segment.Slice, error) {
	s, err := l.ReadBriefly(offset, upTo, maxBytes, minOne)
	if err != nil {
		return s, err
	}
	return l.store.files.ForPeer(s, offset, l.store.opts.Memory.Share(consumerCopyBytes, 32))
}

// ReadForFollower is Read, with memory to spare when consumers have used up theirs.
func (l *Log) ReadForFollower(offset, upTo int64, maxBytes int, minOne bool) (segment.Slice, error) {
	s, err := l.ReadBriefly(offset, upTo, maxBytes, minOne)
	if err != nil {
		return s, err
	}
	return l.store.files.ForPeer(s, offset, l.store.opts.Memory.Share(followerCopyBytes, 16))
}

// readable returns why no read may begin at an offset.
func (l *Log) readable(offset int64) error {
	if err := l.usable(); err != nil {
		return err
	}
	// Out of range would make a reader skip records that another replica has.
	if h := l.health.Load(); h.IsUncut() && offset >= h.Offset {
		return l.damageError()
	}
	if offset < l.Start() || offset > l.End() {
		return batch.Errorf(kerr.OffsetOutOfRange, "Offset %d is outside %s, which runs from %d to %d.", offset, l.id, l.Start(), l.End())
	}
	return nil
}

// ReadBriefly is Read for a caller that holds one Slice at a time, and waits for
// no peer meanwhile. Other readers never make its result empty.
func (l *Log) ReadBriefly(offset, upTo int64, maxBytes int, minOne bool) (segment.Slice, error) {
	r := segment.Request{Offset: offset, UpTo: min(upTo, l.End()), MaxBytes: int64(max(0, maxBytes)), MinOne: minOne}
	if s, ok := l.segments.ReadRecent(r, func(r segment.Request) bool { return r.UpTo <= l.End() && l.readable(r.Offset) == nil }); ok {
		return s, nil
	}
	return l.read(r)
}

// readChecked reads a chunk for background work, and checks even the CRCs that are known to be good.
func (l *Log) readChecked(offset, upTo int64) (segment.Slice, error) {
	return l.read(segment.Request{Offset: offset, UpTo: upTo, MaxBytes: segment.ChunkBytes, MinOne: true, Recheck: true})
}

func (l *Log) read(r segment.Request) (s segment.Slice, err error) {
	r.UpTo = min(r.UpTo, l.End())
	err = l.withSegments(func(list segment.List) (err error) {
		r.UpTo = min(r.UpTo, l.End()) // a truncation may have come first
		for more := true; more && err == nil; r.Offset = s.Next() {
			s, err = segment.Empty(r.Offset), l.readable(r.Offset)
			if err != nil || r.Offset >= r.UpTo || r.MaxBytes == 0 && !r.MinOne {
				break
			}
			s, more, err = list.From(r.Offset)[0].Read(r, l.checkEpochs)
		}
		return err
	})
	return s, err
}

// withSegments runs read on the segments, and acts on the damage or failure that it meets.
// They cover at least the offsets up to the end that the log had before the call.
func (l *Log) withSegments(read func(segment.List) error) error {
	var dir *logDir
	var generation int64
	err := l.segments.Reading(func() error {
		dir, generation = l.dir, l.generation.Load()
		if err := l.usable(); err != nil {
			return err
		}
		return read(l.segments.List())
	})
	if err == nil {
		return nil
	}
	if bad, ok := errors.AsType[*segment.BadBatch](err); ok {
		return l.foundDamage(bad, generation)
	}
	return dir.fault(err)
}

// checkEpochs judges the leader epochs of the valid batches from c up to a position.
func (l *Log) checkEpochs(c segment.Cursor, end int64) error {
	var known epochs.Range
	for b := range batch.All(c.Data[c.Pos:end]) {
		if b.BaseOffset() >= known.End {
			known = l.epochRange(b.BaseOffset())
		}
		if known.Disproves(b, c.Data, c.Pos) {
			return &segment.BadBatch{Offset: b.BaseOffset(), Cause: epochs.ErrCorrupt}
		}
		c.Skip(b)
	}
	return nil
}

// Aborted returns the aborted transactions that overlap the offsets from
// from up to upTo, in the order of their markers.
func (l *Log) Aborted(from, upTo int64) (found []batch.Abort, err error) {
	err = l.withSegments(func(list segment.List) error {
		return list.EachAbort(from, upTo, func(a batch.Abort) { found = append(found, a) })
	})
	return found, err
}

// OffsetForTime finds the first record whose timestamp is at least the given one.
func (l *Log) OffsetForTime(timestamp int64) (found segment.Found, ok bool, err error) {
	err = l.withSegments(func(list segment.List) (err error) {
		start := l.Start()
		for _, s := range list.From(start) {
			found, ok, err = s.FindTime(timestamp, start, l.store.opts.Codec)
			if ok || err != nil {
				break
			}
		}
		return err
	})
	return found, ok, err
}

// OffsetOfMaxTime finds the first record with the log's largest timestamp.
func (l *Log) OffsetOfMaxTime() (segment.Found, bool, error) {
	var largest int64
	for _, s := range l.segments.List().From(l.Start()) {
		largest = max(largest, s.Info().MaxTimestamp)
	}
	return l.OffsetForTime(largest)
}

// OffsetsBefore answers ListOffsets v0: up to limit segment boundaries last
// written at or before a time, latest first. Time -1 is the end, -2 the start.
func (l *Log) OffsetsBefore(timestamp int64, limit int) []int64 {
	start, list := l.Start(), l.segments.List()
	var offsets []int64
	count := 0
	add := func(offset, modified int64) {
		offsets = append(offsets, offset)
		if timestamp == -1 || modified <= timestamp || timestamp == -2 && len(offsets) == 1 {
			count = len(offsets)
		}
	}
	for _, s := range list.From(start) {
		add(max(s.Base(), start), s.Info().Modified)
	}
	if list.Active().Size() > 0 {
		add(l.End(), time.Now().UnixMilli())
	}
	slices.Reverse(offsets[:count])
	return offsets[:max(0, min(count, limit))]
}
