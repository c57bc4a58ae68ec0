package batch

import (
	"math"

	"github.com/twmb/franz-go/pkg/kbin"
)

// oldFields returns the key and value of a magic 0 or 1 message.
func (b Batch) oldFields() (key, value []byte, err error) {
	in := kbin.Reader{Src: b[posOldTimestamp+8*int(b.Magic()):]}
	key, value = in.NullableBytes(), in.NullableBytes()
	if !in.Ok() {
		return nil, nil, invalidf("The key or value of a magic %d message is longer than the message.", b.Magic())
	}
	return key, value, nil
}

// walkOld is walk for magics 0 and 1. The payload of an uncompressed message is
// the message itself.
func walkOld(b Batch, plain []byte, visit func(*Record) bool) error {
	var base int64
	if b.Compression() != None {
		var err error
		if base, err = checkWrapped(b, plain); err != nil {
			return err
		}
	}
	var r Record
	for m := range All(plain) {
		key, value, err := m.oldFields()
		if err != nil {
			return err
		}
		r = Record{Offset: base + m.BaseOffset(), Timestamp: m.MaxTimestamp(), Key: key, Value: value, magic: m.Magic()}
		if b.LogAppendTime() {
			r.Timestamp = b.MaxTimestamp()
		}
		if !visit(&r) {
			break
		}
	}
	return nil
}

// checkWrapped checks the messages that wrapper held, and returns what their
// offsets are relative to.
func checkWrapped(wrapper Batch, plain []byte) (base int64, err error) {
	var last Batch
	for len(plain) > 0 {
		if last, err = Next(plain); err != nil {
			return 0, err
		}
		if !last.old() || last.Compression() != None {
			return 0, invalidf("Inner messages must be of magic 0 or 1, and not compressed.")
		}
		if err := last.CheckCRC(); err != nil {
			return 0, err
		}
		plain = plain[len(last):]
	}
	switch {
	case last == nil:
		return 0, invalidf("Found invalid compressed record set with no inner records.")
	case wrapper.Magic() == 0, wrapper.LastOffset() == 0: // old librdkafka leaves a wrapper's offset at 0
		return 0, nil
	case wrapper.LastOffset() < last.LastOffset():
		return 0, invalidf("The wrapper's offset %d is less than its last inner offset %d.", wrapper.LastOffset(), last.LastOffset())
	}
	return wrapper.LastOffset() - last.LastOffset(), nil
}

// oldWriter writes records as messages of magic 0 or 1.
type oldWriter struct {
	magic       int8
	attributes  byte // without the codec
	compression Compression

	messages     []byte // uncompressed, since the last flush
	first, last  int64
	maxTimestamp int64
}

// newOldWriter keeps the codec and timestamp type of source.
func newOldWriter(source Batch, magic int8, buf []byte) oldWriter {
	w := oldWriter{magic: magic, compression: source.Compression(), messages: buf[:0]}
	if magic == 1 {
		w.attributes = source.attributes() & attrLogAppendTime
	}
	return w
}

func (w *oldWriter) appendHeader(dst []byte, offset, timestamp int64, attributes byte) []byte {
	dst = kbin.AppendInt64(dst, offset)
	dst = kbin.AppendInt64(dst, 0) // room for seal
	dst = append(dst, byte(w.magic), attributes)
	if w.magic == 1 {
		dst = kbin.AppendInt64(dst, timestamp)
	}
	return dst
}

func (w *oldWriter) add(r *Record) {
	start := len(w.messages)
	if start == 0 {
		w.first, w.maxTimestamp = r.Offset, NoTimestamp
	}
	w.last, w.maxTimestamp = r.Offset, max(w.maxTimestamp, r.Timestamp)
	offset := r.Offset
	if w.magic == 1 && w.compression != None {
		offset -= w.first
	}
	w.messages = w.appendHeader(w.messages, offset, r.Timestamp, w.attributes)
	w.messages = kbin.AppendNullableBytes(w.messages, r.Key)
	w.messages = kbin.AppendNullableBytes(w.messages, r.Value)
	Batch(w.messages[start:]).seal()
}

// flush appends the messages to dst, in one wrapper if there is a codec.
func (w *oldWriter) flush(dst []byte, j *job) ([]byte, error) {
	messages := w.messages
	w.messages = messages[:0]
	if w.compression == None {
		return append(dst, messages...), nil
	}
	start := len(dst)
	dst = w.appendHeader(dst, w.last, w.maxTimestamp, w.attributes|byte(w.compression))
	dst = kbin.AppendNullableBytes(dst, nil)
	dst = kbin.AppendInt32(dst, 0)
	value := len(dst)
	dst, err := j.workspace().compress(dst, messages, w.compression, 0, math.MaxInt32)
	if err != nil {
		return nil, err
	}
	if w.magic == 0 && w.compression == LZ4 {
		breakLZ4Checksum(dst[value:])
	}
	Batch(dst).putInt32(value-4, int32(len(dst)-value))
	Batch(dst[start:]).seal()
	return dst, nil
}
