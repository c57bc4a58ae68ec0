package producers

import (
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
)

const (
	snapshotVersion    = 1
	snapshotHeaderSize = 10
	snapshotEntrySize  = 46
)

var errBadSnapshot = errors.New("not a valid producer snapshot")

func snapshotCRC(data []byte) uint32 {
	return crc32.Checksum(data[6:], crc32.MakeTable(crc32.Castagnoli))
}

// Snapshot encodes the state as a .snapshot file. Kafka writes a producer's
// last batch only, and on reading lets the last entry for an id win. So all
// recent batches go in, oldest first, and any retry is known after a restart.
func (s *State) Snapshot() []byte {
	data := make([]byte, snapshotHeaderSize, snapshotHeaderSize+len(s.byID)*snapshotEntrySize)
	for _, id := range slices.Sorted(maps.Keys(s.byID)) {
		p := s.byID[id]
		last := p.last()
		last.timestamp = p.timestamp
		for _, sent := range p.recent[:max(0, len(p.recent)-1)] {
			data = p.appendEntry(data, id, sent)
		}
		data = p.appendEntry(data, id, last)
	}
	binary.BigEndian.PutUint16(data, snapshotVersion)
	binary.BigEndian.PutUint32(data[6:], uint32((len(data)-snapshotHeaderSize)/snapshotEntrySize))
	binary.BigEndian.PutUint32(data[2:], snapshotCRC(data))
	return data
}

func (p *producer) appendEntry(data []byte, id int64, sent sentBatch) []byte {
	data = kbin.AppendInt64(data, id)
	data = kbin.AppendInt16(data, p.epoch)
	data = kbin.AppendInt32(data, sent.lastSequence)
	data = kbin.AppendInt64(data, sent.lastOffset)
	data = kbin.AppendInt32(data, sent.delta)
	data = kbin.AppendInt64(data, sent.timestamp)
	data = kbin.AppendInt32(data, p.coordinatorEpoch)
	return kbin.AppendInt64(data, p.txnStart)
}

// restore loads a snapshot into an empty state.
func (s *State) restore(data []byte, now int64) error {
	all, err := ParseSnapshot(data)
	if err != nil {
		return err
	}
	for _, e := range all {
		p := s.at(e.ID, e.Epoch)
		if e.LastOffset >= 0 {
			p.remember(sentBatch{e.LastSequence, e.OffsetDelta, e.LastOffset, e.LastTimestamp})
		}
		p.timestamp, p.seen = e.LastTimestamp, min(e.LastTimestamp, now)
		p.coordinatorEpoch, p.txnStart = e.CoordinatorEpoch, e.TxnStart
	}
	for _, p := range s.byID {
		if p.txnStart >= 0 {
			s.txns = append(s.txns, txn{first: p.txnStart, marker: stillOpen})
		}
	}
	slices.SortFunc(s.txns, func(a, b txn) int { return cmp.Compare(a.first, b.first) })
	return nil
}

// SnapshotEntry is a producer in a .snapshot, with one of its last batches.
type SnapshotEntry struct {
	Producer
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
