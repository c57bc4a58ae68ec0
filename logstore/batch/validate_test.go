package batch

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// outcome is a produce and what Kafka 3.9 answers to it.
type outcome struct {
	name    string
	records []byte
	rules   func(*Rules)
	code    *kerr.Error
	named   []int32
}

func version(v int16) func(*Rules) { return func(r *Rules) { r.Version = v } }

func flip(data []byte, at int, mask byte) []byte {
	data = slices.Clone(data)
	data[(at+len(data))%len(data)] ^= mask
	return data
}

func batchOutcomes() []outcome {
	type header = kmsg.RecordBatch
	ab := func(edit func(*header)) []byte { return v2(None, keyed("a", "b"), edit) }
	good := v2(None, keyed("a", "b"))
	compacted := func(r *Rules) { r.Compacted = true }
	hour := func(r *Rules) { r.MaxBefore, r.MaxAfter = 3_600_000, 3_600_000 }
	timed := keyed("a", "", "c", "d")
	timed[0].TimestampDelta64, timed[2].TimestampDelta64 = -7_200_000, 7_200_000
	long := keyed("a")
	long[0].Value = make([]byte, 5000)
	small := func(r *Rules) { r.MaxBytes = 1000 }
	return []outcome{
		{name: "plain", records: good},
		{name: "a partial batch follows", records: slices.Concat(good, good[:30])},
		{"nothing", []byte{}, nil, kerr.InvalidRecord, nil},
		{"cut short", good[:len(good)-1], nil, kerr.InvalidRecord, nil},
		{"two batches", slices.Concat(good, good), nil, kerr.InvalidRecord, nil},
		{"two batches in v2", slices.Concat(good, good), version(2), kerr.InvalidRecord, nil},
		{name: "magic 2 in v2", records: good, rules: version(2)},
		{"wrong CRC", flip(good, -1, 1), nil, kerr.CorruptMessage, nil},
		{"magic 3", flip(good, 16, 1), nil, kerr.CorruptMessage, nil},
		{"negative size", flip(good, 8, 0x80), nil, kerr.CorruptMessage, nil},
		{"base offset 1", flip(good, 7, 1), nil, kerr.InvalidRecord, nil},
		{"last offset delta 4", ab(func(b *header) { b.LastOffsetDelta = 4 }), nil, kerr.InvalidRecord, nil},
		{"counts 0", v2(None, nil), nil, kerr.InvalidRecord, nil},
		{"counts too many", ab(func(b *header) { b.NumRecords, b.LastOffsetDelta = 3, 2 }), nil, kerr.InvalidRecord, nil},
		{"counts too few", ab(func(b *header) { b.NumRecords, b.LastOffsetDelta = 1, 0 }), nil, kerr.InvalidRecord, nil},
		{"a key longer than its record", ab(func(b *header) { b.Records[4] = 40 }), nil, kerr.InvalidRecord, nil},
		{"a null header key", withPayload(None, []byte{16, 0, 0, 0, 1, 1, 2, 1, 1}), nil, kerr.InvalidRecord, nil},
		{"a negative header count", withPayload(None, []byte{12, 0, 0, 0, 1, 1, 1}), nil, kerr.InvalidRecord, nil},
		{"control", ab(func(b *header) { b.Attributes = 0x20 }), nil, kerr.InvalidRecord, nil},
		{"no sequence", ab(func(b *header) { b.ProducerID, b.ProducerEpoch = 7, 0 }), nil, kerr.InvalidRecord, nil},
		{"zstd in v6", v2(Zstd, keyed("a")), version(6), kerr.UnsupportedCompressionType, nil},
		{name: "zstd in v7", records: v2(Zstd, keyed("a")), rules: version(7)},
		{"too large", v2(None, long), small, kerr.MessageTooLarge, nil},
		{name: "small as compressed", records: v2(Gzip, long), rules: small},
		{"too large once uncompressed", v2(Gzip, long), func(r *Rules) { r.MaxBytes, r.Recompress = 1000, true }, kerr.MessageTooLarge, nil},
		{"a null key", v2(None, keyed("a", "", "c")), compacted, kerr.InvalidRecord, []int32{1}},
		{"null keys in lz4", v2(LZ4, keyed("", "b", "")), compacted, kerr.InvalidRecord, []int32{0, 2}},
		{"timestamps out of range", v2(None, timed), hour, kerr.InvalidTimestamp, []int32{0, 2}},
		{"timestamps and a key", v2(None, timed), func(r *Rules) { hour(r); compacted(r) }, kerr.InvalidTimestamp, []int32{0, 1, 2}},
		{name: "append time has no range", records: v2(None, timed), rules: func(r *Rules) { hour(r); r.LogAppendTime = true }},
		{name: "no timestamp", records: v2(None, keyed("a"), func(b *header) { b.FirstTimestamp = -1 }), rules: hour},
		{name: "claims append time", records: ab(func(b *header) { b.Attributes = 8 })},
		{"claims the topic's append time", ab(func(b *header) { b.Attributes = 8 }), func(r *Rules) { r.LogAppendTime = true }, kerr.InvalidTimestamp, []int32{0, 1}},
	}
}

func lz4With(plain []byte, options ...lz4.Option) []byte {
	var out bytes.Buffer
	w := lz4.NewWriter(&out)
	must(0, w.Apply(options...))
	must(w.Write(plain))
	must(0, w.Close())
	return out.Bytes()
}

func codecOutcomes() []outcome {
	records := keyed("a")
	records[0].Value = bytes.Repeat([]byte("abcdefgh"), 10_000)
	plain := encodeRecords(records)
	frame := lz4With(plain, lz4.BlockChecksumOption(true), lz4.SizeOption(uint64(len(plain))), lz4.BlockSizeOption(lz4.Block64Kb))
	dependent := flip(lz4With(plain), 4, 0x20)
	dependent[6] = lz4HeaderChecksum(dependent[4:6])
	unknown := kerr.UnknownServerError
	return []outcome{
		{name: "lz4 with every checksum", records: withPayload(LZ4, frame)},
		{"lz4 header checksum", withPayload(LZ4, flip(frame, 14, 1)), nil, unknown, nil},
		{"lz4 block checksum", withPayload(LZ4, flip(frame, -9, 1)), nil, unknown, nil},
		{"lz4 dependent blocks", withPayload(LZ4, dependent), nil, unknown, nil},
		{"lz4 without an end", withPayload(LZ4, frame[:len(frame)-8]), nil, unknown, nil},
		{"S2 for snappy", withPayload(Snappy, s2.Encode(nil, plain)), nil, unknown, nil}, //nolint:staticcheck // S2 is the wrong input wanted here
		{"no gzip", withPayload(Gzip, plain), nil, unknown, nil},
		{"no zstd", withPayload(Zstd, plain), nil, unknown, nil},
		{"codec 5", withPayload(5, plain), nil, unknown, nil},
	}
}

func oldOutcomes() []outcome {
	one, old := oldSet(1, None, keyed("a")), version(2)
	brokenLZ4 := flip(clientCompress(LZ4, oldSet(0, None, keyed("a"))), 6, 1)
	return []outcome{
		{"magic 1 in v3", one, version(3), kerr.InvalidRecord, nil},
		{"mixed magics", slices.Concat(one, oldSet(0, None, keyed("b"))), old, kerr.InvalidRecord, nil},
		{"a wrapper and more", slices.Concat(one, wrap(1, Gzip, 0, one)), old, kerr.InvalidRecord, nil},
		{"a later CRC", slices.Concat(one, flip(one, -1, 1)), old, kerr.CorruptMessage, nil},
		{"an inner CRC", wrap(1, Gzip, 0, flip(one, -1, 1)), old, kerr.CorruptMessage, nil},
		{"an inner magic", wrap(0, Gzip, 0, one), old, kerr.InvalidRecord, nil},
		{"wrapped twice", wrap(1, Gzip, 0, wrap(1, Gzip, 0, one)), old, kerr.InvalidRecord, nil},
		{"an empty wrapper", wrap(1, Gzip, 0, nil), old, kerr.InvalidRecord, nil},
		{"a null wrapper", message(1, int8(Gzip), 0, nil, nil), old, kerr.InvalidRecord, nil},
		{"a wrapper's low offset", wrap(1, Gzip, 1, oldSet(1, None, keyed("a", "b", "c"))), old, kerr.InvalidRecord, nil},
		{name: "a wrapper's offset 0", records: wrap(1, Gzip, 0, oldSet(1, None, keyed("a", "b"))), rules: old},
		{"old zstd", wrap(1, Zstd, 0, one), old, kerr.InvalidRecord, nil},
		{name: "magic 0 ignores the lz4 header checksum", records: message(0, int8(LZ4), 0, nil, brokenLZ4), rules: old},
	}
}

func outcomes() []outcome { return slices.Concat(batchOutcomes(), codecOutcomes(), oldOutcomes()) }

func TestValidateAnswersAsKafkaDoes(t *testing.T) {
	c := NewCodec()
	for _, o := range outcomes() {
		t.Run(o.name, func(t *testing.T) {
			rules := defaults()
			if o.rules != nil {
				o.rules(rules)
			}
			b, err := c.Validate(o.records, rules)
			if o.code == nil {
				if err != nil {
					t.Fatal(err)
				}
				wantRecords(t, ownRead(t, c, b), clientRead(t, b))
				return
			}
			refusal, ok := errors.AsType[*Error](err)
			if !ok || !errors.Is(err, o.code) || b != nil {
				t.Fatalf("got %#v, want %s", err, o.code.Message)
			}
			if o.named != nil && !slices.EqualFunc(refusal.Records, o.named, func(e RecordError, i int32) bool { return e.Index == i }) {
				t.Fatalf("named %v, want %v", refusal.Records, o.named)
			}
		})
	}
}

func TestValidateKeepsRecordsAcrossCodecs(t *testing.T) {
	c, random := NewCodec(), rand.New(rand.NewPCG(1, 1))
	for _, from := range codecs() {
		for _, to := range codecs() {
			sent := v2(from, randomRecords(random, 1+random.IntN(300)), func(b *kmsg.RecordBatch) {
				b.ProducerID, b.ProducerEpoch, b.FirstSequence = 7, 2, 100
				b.Attributes |= attrTransactional
			})
			want, original := clientRead(t, sent), Batch(slices.Clone(sent))
			rules := defaults()
			rules.Recompress, rules.Compression = true, to
			if from == LZ4 {
				rules.Levels = Levels{Gzip: 1, LZ4: 17, Zstd: -5}
			}
			b := must(c.Validate(sent, rules))
			wantRecords(t, clientRead(t, b), want)
			wantRecords(t, ownRead(t, c, b), want)
			if b.Compression() != to || !b.Transactional() || !bytes.Equal(b[posLastDelta:HeaderSize], original[posLastDelta:HeaderSize]) {
				t.Errorf("%s to %s changed the header", from, to)
			}
			if from == to && (&b[0] != &sent[0] || !bytes.Equal(b, original)) {
				t.Errorf("%s was not stored as sent", from)
			}
			if from != to && to == Snappy && !bytes.HasPrefix(b[HeaderSize:], []byte("\x82SNAPPY\x00\x00\x00\x00\x01\x00\x00\x00\x01")) {
				t.Errorf("snappy from %s has no xerial header", from)
			}
		}
	}
}

func TestValidateConvertsOldMagics(t *testing.T) {
	c, rules := NewCodec(), defaults()
	rules.Version = 2
	for magic := range int8(2) {
		for _, codec := range codecs()[:Zstd] {
			sent := oldSet(magic, codec, keyed("a", "", "c"))
			want := clientRead(t, sent)
			wantRecords(t, ownRead(t, c, sent), want)
			b := must(c.Validate(sent, rules))
			wantRecords(t, clientRead(t, b), want)
			if b.Magic() != 2 || b.Compression() != codec || b.NextOffset() != 3 || b.HasProducer() || b.MaxTimestamp() != want[2].timestamp {
				t.Errorf("magic %d in %s became % x", magic, codec, b[:HeaderSize])
			}
		}
	}
}

func TestValidateSetsTimestampsAndOffsets(t *testing.T) {
	c := NewCodec()
	for _, codec := range codecs() {
		records := keyed("a", "b", "c")
		records[1].TimestampDelta64 = 1e15
		want := clientRead(t, v2(codec, records))
		b := must(c.Validate(v2(codec, records, func(b *kmsg.RecordBatch) { b.MaxTimestamp = 5 }), defaults()))
		if b.MaxTimestamp() != now+1e15 || b.LogAppendTime() || b.CheckCRC() != nil {
			t.Errorf("%s: max timestamp %d", codec, b.MaxTimestamp())
		}

		records[1].OffsetDelta = 9
		wantRecords(t, ownRead(t, c, must(c.Validate(v2(codec, records), defaults()))), ownRead(t, c, b))

		rules := defaults()
		rules.LogAppendTime, rules.Now = true, now+77
		for i := range want {
			want[i].timestamp = now + 77
		}
		wantRecords(t, clientRead(t, must(c.Validate(b, rules))), want)
	}
}

func TestCoordinatorsWriteMarkersAndBatchesWithoutSequence(t *testing.T) {
	c, rules := NewCodec(), defaults()
	rules.Internal, rules.Version, rules.Compacted, rules.Recompress, rules.Compression = true, 0, true, true, Gzip
	for _, m := range []Marker{{true, 5}, {false, 0}} {
		b := must(c.Validate(NewMarker(7, 2, m, now), rules))
		if got := must(b.Marker()); got != m || b.ProducerID() != 7 || b.ProducerEpoch() != 2 || !b.Transactional() {
			t.Errorf("got %v, want %v", got, m)
		}
	}
	wantRecords(t, clientRead(t, NewMarker(7, 2, Marker{true, 5}, now)), []seen{{0, now, "'\x00\x00\x00\x01'", "'\x00\x00\x00\x00\x00\x05'", ""}})
	w := NewBuilder(Producer{ID: 7, Sequence: NoProducer, Transactional: true})
	w.Add(now, []byte("k"), nil)
	if _, err := must(c.Validate(w.Finish(), rules)).Marker(); !errors.Is(err, errNoMarker) {
		t.Errorf("data gave %v", err)
	}
}

func FuzzValidate(f *testing.F) {
	for _, o := range outcomes() {
		f.Add(o.records[:min(len(o.records), 2000)])
	}
	for _, codec := range codecs() {
		f.Add(v2(codec, keyed("a", "", "c")))
		f.Add(oldSet(1, codec, keyed("a", "", "c")))
	}
	c, rules := NewCodec(), defaults()
	rules.Version = 2
	f.Fuzz(func(t *testing.T, data []byte) {
		data = slices.Clone(data)
		for b := range All(data) {
			b.seal()
			_, _ = b.Marker()
			_, _ = c.Filter(nil, b, Filter{Keep: func(r *Record) bool { return r.Key != nil }, KeepEmpty: true, Horizon: now})
		}
		_, _, _ = c.DownConvert(nil, data, Conversion{MaxBytes: 1000})
		b, err := c.Validate(data, rules)
		if err != nil {
			return
		}
		records := ownRead(t, c, b)
		for i, r := range records {
			if r.offset != int64(i) || r.timestamp > b.MaxTimestamp() {
				t.Fatalf("record %d is %v", i, r)
			}
		}
		if int64(len(records)) != b.NextOffset() {
			t.Fatalf("%d records end at %d", len(records), b.NextOffset())
		}
	})
}
