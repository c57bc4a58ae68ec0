package batch

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Inputs are encoded by franz-go and outputs decoded by it, so that no mistake
// of this package can cancel itself out.

const now = 1_800_000_000_000

func codecs() []Compression { return []Compression{None, Gzip, Snappy, LZ4, Zstd} }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func defaults() *Rules {
	return &Rules{Version: 11, Now: now, MaxBytes: 1<<20 + 12, MaxBefore: math.MaxInt64, MaxAfter: math.MaxInt64}
}

func clientCompress(c Compression, plain []byte) []byte {
	if c == None {
		return plain
	}
	codec := []kgo.CompressionCodec{Gzip: kgo.GzipCompression(), Snappy: kgo.SnappyCompression(), LZ4: kgo.Lz4Compression(), Zstd: kgo.ZstdCompression()}[c]
	out, _ := must(kgo.DefaultCompressor(codec)).Compress(new(bytes.Buffer), plain)
	return out
}

func keyed(keys ...string) []kmsg.Record {
	var records []kmsg.Record
	for i, key := range keys {
		r := kmsg.Record{OffsetDelta: int32(i), TimestampDelta64: int64(i), Value: []byte("value of " + key)}
		if key != "" {
			r.Key = []byte(key)
		}
		records = append(records, r)
	}
	return records
}

func randomRecords(random *rand.Rand, n int) []kmsg.Record {
	field := func() []byte {
		if random.IntN(6) == 0 {
			return nil
		}
		return bytes.Repeat([]byte{byte(random.Int())}, random.IntN(1<<random.IntN(15)))
	}
	records := make([]kmsg.Record, n)
	for i := range records {
		r := kmsg.Record{OffsetDelta: int32(i), Key: field(), Value: field()}
		r.TimestampDelta64 = random.Int64N(1<<random.IntN(36)) - 50
		for range max(random.IntN(6)-3, 0) {
			r.Headers = append(r.Headers, kmsg.Header{Key: string(field()), Value: field()})
		}
		records[i] = r
	}
	return records
}

func encodeRecords(records []kmsg.Record) (plain []byte) {
	for _, r := range records {
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		plain = r.AppendTo(plain)
	}
	return plain
}

// v2 encodes a batch. The edits come before the length and CRC are worked out.
func v2(c Compression, records []kmsg.Record, edits ...func(*kmsg.RecordBatch)) []byte {
	b := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, Attributes: int16(c), FirstTimestamp: now,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		LastOffsetDelta: int32(len(records) - 1), NumRecords: int32(len(records)),
		Records: clientCompress(c, encodeRecords(records)),
	}
	for _, r := range records {
		b.MaxTimestamp = max(b.MaxTimestamp, now+r.TimestampDelta64)
	}
	for _, edit := range edits {
		edit(&b)
	}
	b.Length = int32(49 + len(b.Records))
	b.CRC = int32(crc32.Checksum(b.AppendTo(nil)[21:], crc32.MakeTable(crc32.Castagnoli)))
	return b.AppendTo(nil)
}

// withPayload is a batch of one record, whose payload is given as sent.
func withPayload(c Compression, payload []byte) []byte {
	return v2(None, keyed("a"), func(b *kmsg.RecordBatch) { b.Attributes, b.Records = int16(c), payload })
}

func message(magic, attributes int8, offset int64, key, value []byte) []byte {
	m := (&kmsg.MessageV0{Offset: offset, Attributes: attributes, Key: key, Value: value}).AppendTo(nil)
	if magic == 1 {
		m = (&kmsg.MessageV1{Offset: offset, Magic: 1, Attributes: attributes, Timestamp: now + offset, Key: key, Value: value}).AppendTo(nil)
	}
	binary.BigEndian.PutUint32(m[8:], uint32(len(m)-12))
	binary.BigEndian.PutUint32(m[12:], crc32.ChecksumIEEE(m[16:]))
	return m
}

func wrap(magic int8, c Compression, last int64, inner []byte) []byte {
	return message(magic, int8(c), last, nil, clientCompress(c, inner))
}

func oldSet(magic int8, c Compression, records []kmsg.Record) (set []byte) {
	for i, r := range records {
		set = append(set, message(magic, 0, int64(i), r.Key, r.Value)...)
	}
	if c == None {
		return set
	}
	return wrap(magic, c, int64(len(records)-1), set)
}

// seen is a record as a reader sees it, in a form that == compares.
type seen struct {
	offset, timestamp   int64
	key, value, headers string
}

func show(field []byte) string {
	if field == nil {
		return "null"
	}
	return "'" + string(field) + "'"
}

func clientRead(t *testing.T, data []byte) (records []seen) {
	t.Helper()
	p, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{KeepControlRecords: true},
		&kmsg.FetchResponseTopicPartition{RecordBatches: data}, kgo.DefaultDecompressor(), nil)
	if p.Err != nil {
		t.Fatal(p.Err)
	}
	for _, r := range p.Records {
		s := seen{offset: r.Offset, timestamp: max(r.Timestamp.UnixMilli(), NoTimestamp), key: show(r.Key), value: show(r.Value)}
		for _, h := range r.Headers {
			s.headers += h.Key + "=" + show(h.Value)
		}
		records = append(records, s)
	}
	return records
}

func ownRead(t *testing.T, c *Codec, data []byte) (records []seen) {
	t.Helper()
	for b := range All(data) {
		data = data[len(b):]
		if err := b.CheckCRC(); err != nil {
			t.Fatal(err)
		}
		for r, err := range c.Records(b) {
			if err != nil {
				t.Fatal(err)
			}
			s := seen{offset: r.Offset, timestamp: r.Timestamp, key: show(r.Key), value: show(r.Value)}
			for h := range r.Headers() {
				s.headers += string(h.Key) + "=" + show(h.Value)
			}
			records = append(records, s)
		}
	}
	if len(data) > 0 {
		t.Fatalf("%d bytes are no batch", len(data))
	}
	return records
}

func wantRecords(t *testing.T, got, want []seen) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %d records, want %d:\n%.500s\n%.500s", len(got), len(want), fmt.Sprint(got), fmt.Sprint(want))
	}
}
