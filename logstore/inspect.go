package logstore

import "github.com/twmb/franz-go/pkg/kbin"

// IndexEntry is an entry of an .index, whose Value is a position, or of a
// .timeindex, whose Value is a timestamp.
type IndexEntry struct{ Offset, Value int64 }

// ParseOffsetIndex reads the .index of the segment that begins at base.
func ParseOffsetIndex(base int64, data []byte) []IndexEntry {
	return (&entries{kind: offsetIndex, base: base, stored: data}).all()
}

// ParseTimeIndex reads the .timeindex of the segment that begins at base.
func ParseTimeIndex(base int64, data []byte) []IndexEntry {
	return (&entries{kind: timeIndex, base: base, stored: data}).all()
}

func (e *entries) all() []IndexEntry {
	all := make([]IndexEntry, e.len())
	for i := range all {
		all[i] = IndexEntry{e.offset(i), e.value(i)}
	}
	return all
}

// ParseAborts reads a .txnindex.
func ParseAborts(data []byte) []Abort {
	e := entries{kind: abortIndex, stored: data}
	all := make([]Abort, e.len())
	for i := range all {
		all[i] = parseAbort(e.at(i))
	}
	return all
}

// SnapshotEntry is a producer in a .snapshot, with one of its last batches.
type SnapshotEntry struct {
	Producer
	// LastOffset is -1 if the producer has no batch in its epoch.
	LastOffset  int64
	OffsetDelta int32
}

// ParseSnapshot reads a .snapshot.
func ParseSnapshot(data []byte) ([]SnapshotEntry, error) {
	r := kbin.Reader{Src: data}
	version, crc, count := r.Int16(), r.Uint32(), r.Uint32()
	if !r.Ok() || version != snapshotVersion || crc != snapshotCRC(data) || int64(len(r.Src)) != int64(count)*snapshotEntrySize {
		return nil, errBadSnapshot
	}
	all := make([]SnapshotEntry, count)
	for i := range all {
		e := &all[i]
		e.ID, e.Epoch, e.LastSequence, e.LastOffset = r.Int64(), r.Int16(), r.Int32(), r.Int64()
		e.OffsetDelta, e.LastTimestamp, e.CoordinatorEpoch, e.TxnStart = r.Int32(), r.Int64(), r.Int32(), r.Int64()
	}
	return all, nil
}
