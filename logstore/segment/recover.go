package segment

import (
	"errors"
	"math"
	"os"
	"slices"

	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/logstore/disk"
	"github.com/zurau-mq/zurau/logstore/logfile"
)

// Trust says how far a Scan may believe the files.
type Trust struct {
	// From is an offset below whose segment all is known to be in order.
	From int64
	// Complete is the offset below which the indexes are complete. From there
	// on every batch is checked, and the indexes are rebuilt.
	Complete int64
	// Dense is the offset from which each segment must begin where the last one ends.
	Dense int64
	// Vanished is the bases of segments that are known to be missing.
	Vanished []int64
	// KeepAborts leaves the transaction indexes as they are.
	KeepAborts bool
}

// Scan finds the log's end, and rebuilds what the offset and time indexes lack. The log
// ends before the first bad batch, which Scan returns. It cuts no .log: see CutTail.
func (set *Set) Scan(t Trust, indexInterval int64) (end int64, bad *BadBatch, err error) {
	list := set.List()
	for i := list.Index(t.From); ; i++ {
		s, last := list[i], i == len(list)-1
		c := Cursor{Next: s.base, Limit: math.MaxInt64}
		if !last {
			c.Limit = list[i+1].base
		}
		err := s.scan(&c, &t, indexInterval)
		bad, _ = errors.AsType[*BadBatch](err)
		if err != nil && bad == nil {
			return 0, nil, err
		}
		lost := c.Next >= t.Dense || slices.ContainsFunc(t.Vanished, func(base int64) bool { return c.Next <= base && base < c.Limit })
		// Only an offset that no index could name makes a segment begin further on.
		if gap := c.Limit - c.Next; bad == nil && !last && lost && gap > 0 && gap < math.MaxInt32/2 {
			bad = &BadBatch{c.Next, ErrMissing}
		}
		if bad == nil && !last {
			s.change(func() { s.end = c.Limit })
			continue
		}
		s.change(func() { s.end = c.Next })
		set.endAt(i)
		return c.Next, bad, nil
	}
}

// endAt makes segment i the active one, and leaves those after it to be dropped.
func (set *Set) endAt(i int) {
	list := set.List()
	set.beyond = slices.Concat(list[i+1:], set.beyond)
	set.publish(list[:i+1])
}

// HasBeyond reports whether whole segments follow the bad batch that the log ends at.
func (set *Set) HasBeyond() bool { return len(set.beyond) > 0 }

// scan leaves c after the segment's last good batch, and makes that its size.
func (s *Segment) scan(c *Cursor, t *Trust, interval int64) error {
	s.change(func() { s.times, s.unchecked, s.tail = noTimes(s.base), nil, nil })
	for kind := range indexKinds {
		if kind == txnIndex && t.KeepAborts {
			continue
		}
		if err := s.trimIndex(kind, t.Complete, c.Limit); err != nil {
			return err
		}
	}
	if s.size == 0 {
		return s.dropIndexes()
	}
	return disk.WithMapping(s.set.files.fs, s.path(logfile.Log), func(data []byte) error {
		c.Data = data
		defer s.change(func() { s.size, s.synced, s.journaled, c.Data = c.Pos, min(s.synced, c.Pos), 0, nil })
		disk.ReadOnFrom(data, s.indexedPos)
		if err := s.resume(c); err != nil {
			return err
		}
		return s.scanBatches(c, t.Complete, interval)
	})
}

// resume moves c to the batch of the last index entry, or if the indexes do
// not fit the segment, drops them.
func (s *Segment) resume(c *Cursor) error {
	at := *c
	at.Pos, at.Limit = s.indexedPos, min(c.Limit, s.indexedOffset+1)
	if at.Pos == 0 && s.maxTime < 0 {
		return nil
	}
	if at.Pos == 0 {
		at.Limit = c.Limit
	}
	if !at.Done() && s.maxTimeOffset < c.Limit {
		if b, err := at.Peek(); err == nil && (at.Pos == 0 || b.MaxTimestamp() <= max(s.maxTime, 0)) {
			if at.Pos > 0 {
				c.Pos, c.Next = at.Pos, b.BaseOffset()
			}
			return nil
		}
	}
	return s.dropIndexes()
}

func (s *Segment) scanBatches(c *Cursor, complete, interval int64) error {
	unchecked := c.Pos
	defer s.change(func() {
		if unchecked > 0 {
			s.unchecked = spans{{0, unchecked}}
		}
		s.dirty = s.dirty || len(s.indexes[offsetIndex].pending) > 0 || s.maxTime > s.indexedTime
	})
	for !c.Done() {
		b, err := c.Peek()
		if err == nil && b.LastOffset() >= complete {
			b, err = c.Check()
			s.dirty = true
		} else if err == nil {
			unchecked = c.Pos + int64(len(b))
		}
		if err != nil {
			return err
		}
		// The mapping is read outside the lock, since that may wait for the disk.
		last, timestamp := b.LastOffset(), b.MaxTimestamp()
		s.change(func() { s.index(last, timestamp, c.Pos, interval) })
		c.Skip(b)
	}
	return nil
}

// trimIndex cuts an index down to its sound entries below complete, and takes
// note of the last. Of a segment that is complete whole, it reads only that entry.
func (s *Segment) trimIndex(kind indexKind, complete, limit int64) error {
	x := &s.indexes[kind]
	s.change(func() { x.pending = nil })
	if x.stored == 0 {
		return nil
	}
	width := kind.width()
	e := entries{kind: kind, base: s.base}
	keep := x.stored
	err := disk.WithFile(s.set.files.fs, s.path(kind.ext()), os.O_RDONLY, func(f disk.File) error {
		if limit <= complete && x.stored%width == 0 {
			e.stored = make([]byte, width)
			if _, err := f.ReadAt(e.stored, x.stored-width); err != nil || e.soundPrefix(limit) == 1 {
				return err
			}
		}
		e.stored = make([]byte, x.stored/width*width)
		if _, err := f.ReadAt(e.stored, 0); err != nil {
			return err
		}
		keep = int64(e.soundPrefix(min(complete, limit))) * width
		e.stored = e.stored[:keep]
		return nil
	})
	if err != nil {
		return err
	}
	s.mu.Lock()
	switch last := e.len() - 1; {
	case last < 0:
	case kind == offsetIndex:
		s.indexedOffset, s.indexedPos = e.offset(last), e.value(last)
	case kind == timeIndex:
		s.maxTimeOffset, s.maxTime, s.indexedTime = e.offset(last), e.value(last), e.value(last)
	}
	s.mu.Unlock()
	return s.cutIndex(kind, keep)
}

func (s *Segment) cutIndex(kind indexKind, size int64) error {
	x := &s.indexes[kind]
	if x.stored == size {
		return nil
	}
	x.file.close()
	s.change(func() { x.stored, s.dirty = size, true })
	return s.shorten(kind.ext(), size)
}

// dropIndexes empties the offset and time indexes.
func (s *Segment) dropIndexes() error {
	s.change(func() { s.times = noTimes(s.base) })
	return errors.Join(s.cutIndex(offsetIndex, 0), s.cutIndex(timeIndex, 0))
}

// Replay calls use for the segment's batches from an offset on, to rebuild state from
// them. So the segment is due for a flush. Only the CRCs of markers are checked.
func (s *Segment) Replay(from int64, use func(batch.Batch)) error {
	s.dirty = true
	v, err := s.pinView()
	if err != nil {
		return err
	}
	defer v.unpin()
	return guarded(func() error {
		if err := v.seek(&v.index, from); err != nil {
			return err
		}
		for !v.Done() {
			b, err := v.Peek()
			if err == nil && b.Control() {
				b, err = v.Check()
			}
			if err != nil {
				return err
			}
			use(b)
			v.Skip(b)
		}
		return nil
	})
}
