package batch

import "math"

// Filter says what compaction keeps of one batch.
type Filter struct {
	// Keep is asked once about each record, in order, on the terms of Records.
	Keep func(*Record) bool
	// KeepEmpty keeps the header of a magic 2 batch that has no record left.
	KeepEmpty bool
	// Horizon, if positive, becomes the delete horizon of a magic 2 batch that
	// has none yet and keeps a tombstone or a marker. So for a marker, set it
	// only once no data of its transaction is left.
	Horizon int64
}

// Filter appends to dst what f keeps of b: nothing, b as it is, or b rewritten
// with the same magic, codec, producer, and offset and sequence range. A batch
// with a wrong CRC is an error, since rewriting would hide its damage.
func (c *Codec) Filter(dst []byte, b Batch, f Filter) ([]byte, error) {
	if err := b.CheckCRC(); err != nil {
		return nil, err
	}
	j := job{codec: c}
	defer j.end()
	plain, err := j.plain(b)
	if err != nil {
		return nil, err
	}
	j.releaseTurn()
	s := selection{batch: b, plain: plain}
	if err := s.choose(f.Keep); err != nil {
		return nil, err
	}
	horizon, had := b.DeleteHorizon()
	stamp := !had && !b.old() && f.Horizon > 0 && (s.tombstone || b.Control())
	switch {
	case s.kept == 0 && f.KeepEmpty && !b.old():
		empty := rebuilder(nil, b)
		empty.buf.putInt64(posMaxTimestamp, b.MaxTimestamp())
		return append(dst, empty.Finish()...), nil
	case s.kept == 0:
		return dst, nil
	case s.kept == len(s.keep) && !stamp:
		return append(dst, b...), nil
	case b.old():
		w := newOldWriter(b, b.Magic(), j.spare())
		if err := s.each(w.add); err != nil {
			return nil, err
		}
		return w.flush(dst, &j)
	case stamp:
		horizon = f.Horizon
	}
	return s.rebuild(dst, &j, horizon, had || stamp)
}

// rebuild appends the kept records of a magic 2 batch, with a delete horizon if timed.
func (s *selection) rebuild(dst []byte, j *job, horizon int64, timed bool) ([]byte, error) {
	b := s.batch
	w := rebuilder(j.spare(), b)
	if timed {
		w.buf[posAttributes+1] |= attrDeleteHorizon
		w.buf.putInt64(posBaseTimestamp, horizon)
	}
	if err := s.each(func(r *Record) { w.add(r, int32(r.Offset-b.BaseOffset())) }); err != nil {
		return nil, err
	}
	if len(w.buf)-HeaderSize >= MaxDecompressed && b.Compression() != None {
		return nil, errTooLargeDecompressed(MaxDecompressed) // longer timestamp deltas grew it past reading back
	}
	return j.pack(dst, w.unsealed(), w.buf[HeaderSize:], b.Compression(), 0, math.MaxInt32)
}

// selection is some of a batch's records.
type selection struct {
	batch     Batch
	plain     []byte
	keep      []bool // by position
	kept      int
	tombstone bool // among those kept
}

func (s *selection) choose(keep func(*Record) bool) error {
	return walk(s.batch, s.plain, func(r *Record) bool {
		wanted := keep(r)
		s.keep = append(s.keep, wanted)
		if wanted {
			s.kept++
			s.tombstone = s.tombstone || r.Value == nil
		}
		return true
	})
}

func (s *selection) each(visit func(*Record)) error {
	index := 0
	return walk(s.batch, s.plain, func(r *Record) bool {
		if s.keep[index] {
			visit(r)
		}
		index++
		return true
	})
}
