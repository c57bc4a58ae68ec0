package batch

import (
	"github.com/twmb/franz-go/pkg/kbin"
)

// Producer says who writes a batch. A coordinator that writes within another's
// transaction has the Sequence NoProducer.
type Producer struct {
	ID            int64
	Epoch         int16
	Sequence      int32
	Transactional bool
}

// Builder makes one uncompressed magic 2 batch, at base offset 0. Its zero
// value makes a batch without a producer.
type Builder struct {
	buf     Batch
	count   int32
	headers []byte // reused by Add
}

// NewBuilder starts a batch of the given producer.
func NewBuilder(p Producer) Builder {
	var w Builder
	w.Reset(make([]byte, 0, 256), p)
	return w
}

// Reset starts a batch of the given producer in the capacity of buf, which may
// be an earlier batch that is no longer needed.
func (w *Builder) Reset(buf []byte, p Producer) {
	var blank [HeaderSize]byte
	b := Batch(append(buf[:0], blank[:]...))
	b[posMagic] = 2
	b.SetLeaderEpoch(NoEpoch)
	b.putInt64(posBaseTimestamp, NoTimestamp)
	b.putInt64(posMaxTimestamp, NoTimestamp)
	b.putInt64(posProducerID, p.ID)
	b.putInt16(posProducerEpoch, p.Epoch)
	b.putInt32(posBaseSequence, p.Sequence)
	if p.Transactional {
		b[posAttributes+1] = attrTransactional
	}
	w.buf, w.count = b, 0
}

// plainHeader is the header of a batch with no producer and no records.
func plainHeader() Batch {
	return NewBuilder(Producer{ID: NoProducer, Epoch: NoProducer, Sequence: NoProducer}).buf
}

// rebuilder starts a batch in buf with the offsets, producer and flags of a
// magic 2 header, but with no codec, timestamps or delete horizon.
func rebuilder(buf []byte, header Batch) Builder {
	b := Batch(append(buf[:0], header[:HeaderSize]...))
	b[posAttributes+1] &^= attrCompression | attrDeleteHorizon
	b.putInt64(posBaseTimestamp, NoTimestamp)
	b.putInt64(posMaxTimestamp, NoTimestamp)
	return Builder{buf: b}
}

// Add appends a record with a timestamp in Unix milliseconds. A nil key or
// value is null.
func (w *Builder) Add(timestamp int64, key, value []byte, headers ...Header) {
	// A literal would be built and then copied, which stalls the processor for longer than the rest takes.
	var r Record
	r.Timestamp, r.Key, r.Value = timestamp, key, value
	if len(headers) > 0 {
		r.headers = kbin.AppendVarint(w.headers[:0], int32(len(headers)))
		for _, h := range headers {
			r.headers = append(kbin.AppendVarint(r.headers, int32(len(h.Key))), h.Key...)
			r.headers = kbin.AppendVarintBytes(r.headers, h.Value)
		}
		w.headers = r.headers
	}
	w.start()
	w.addNext(&r)
}

func (w *Builder) start() {
	if w.buf == nil {
		w.buf = plainHeader()
	}
}

// addNext appends r at the next offset, whatever its own.
func (w *Builder) addNext(r *Record) {
	w.buf.putInt32(posLastDelta, w.count)
	w.add(r, w.count)
}

func (w *Builder) add(r *Record, offsetDelta int32) {
	b := w.buf
	if _, pinned := b.DeleteHorizon(); w.count == 0 && !pinned {
		b.putInt64(posBaseTimestamp, r.Timestamp)
	}
	b.putInt64(posMaxTimestamp, max(b.MaxTimestamp(), r.Timestamp))
	headers := r.headers
	if headers == nil {
		headers = []byte{0}
	}
	timeDelta := r.Timestamp - b.int64At(posBaseTimestamp)
	length := 1 + kbin.VarlongLen(timeDelta) + kbin.VarintLen(offsetDelta) +
		fieldSize(r.Key) + fieldSize(r.Value) + len(headers)
	b = append(kbin.AppendVarint(b, int32(length)), 0)
	b = kbin.AppendVarlong(b, timeDelta)
	b = kbin.AppendVarint(b, offsetDelta)
	b = kbin.AppendVarintBytes(b, r.Key)
	b = kbin.AppendVarintBytes(b, r.Value)
	w.buf = append(b, headers...)
	w.count++
}

func fieldSize(field []byte) int { return kbin.VarintLen(int32(len(field))) + len(field) }

// Len is the size in bytes of the batch so far.
func (w *Builder) Len() int { return max(len(w.buf), HeaderSize) }

// Finish returns the batch, and leaves the Builder empty and without a producer.
func (w *Builder) Finish() Batch {
	w.start()
	b := w.unsealed()
	b.seal()
	w.buf, w.count = nil, 0
	return b
}

// unsealed is the batch but for its length and CRC.
func (w *Builder) unsealed() Batch {
	w.buf.putInt32(posCount, w.count)
	return w.buf
}

// NewEmpty makes a batch that takes one offset and holds no record, like those
// that compaction leaves.
func NewEmpty() Batch {
	var w Builder
	return w.Finish()
}
