package batch

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func keepAll(*Record) bool  { return true }
func keepNone(*Record) bool { return false }

func stored(c Compression, offset int64, records []kmsg.Record) Batch {
	return v2(c, records, func(b *kmsg.RecordBatch) {
		b.FirstOffset, b.PartitionLeaderEpoch, b.ProducerID, b.ProducerEpoch, b.FirstSequence = offset, 3, 7, 2, 100
	})
}

func TestFilterKeepsRangeProducerAndCodec(t *testing.T) {
	c, random := NewCodec(), rand.New(rand.NewPCG(4, 4))
	for _, codec := range codecs() {
		b := stored(codec, 50, randomRecords(random, 100))
		want := slices.DeleteFunc(clientRead(t, b), func(s seen) bool { return s.offset%3 != 0 })
		some := Batch(must(c.Filter([]byte("x"), b, Filter{Keep: func(r *Record) bool { return r.Offset%3 == 0 }}))[1:])
		wantRecords(t, clientRead(t, some), want)
		empty := Batch(must(c.Filter(nil, some, Filter{Keep: keepNone, KeepEmpty: true})))
		wantRecords(t, ownRead(t, c, empty), nil)
		for _, got := range []Batch{some, empty} {
			if got.BaseOffset() != 50 || got.LastOffset() != 149 || got.LeaderEpoch() != 3 || got.ProducerID() != 7 || got.LastSequence() != 199 ||
				got.MaxTimestamp() != slices.MaxFunc(want, func(a, b seen) int { return int(a.timestamp - b.timestamp) }).timestamp {
				t.Errorf("%s: the header is % x", codec, got[:HeaderSize])
			}
		}
		if some.Compression() != codec || empty.Compression() != None || len(empty) != HeaderSize {
			t.Errorf("%s became %s, then %s", codec, some.Compression(), empty.Compression())
		}
		if !bytes.Equal(must(c.Filter(nil, b, Filter{Keep: keepAll})), b) || len(must(c.Filter(nil, b, Filter{Keep: keepNone}))) > 0 {
			t.Errorf("%s: keeping all or none went wrong", codec)
		}
		if _, err := c.Filter(nil, flip(b, -1, 1), Filter{Keep: keepNone}); !errors.Is(err, kerr.CorruptMessage) {
			t.Errorf("%s: damage gave %v", codec, err)
		}
	}
}

func TestFilterSetsTheDeleteHorizonOnce(t *testing.T) {
	c, records := NewCodec(), keyed("a", "b")
	if _, ok := Batch(must(c.Filter(nil, v2(None, records), Filter{Keep: keepAll, Horizon: now}))).DeleteHorizon(); ok {
		t.Error("a batch without tombstones got a horizon")
	}
	records[1].Value = nil
	for _, b := range []Batch{v2(Gzip, records), NewMarker(7, 2, Marker{}, now)} {
		want := clientRead(t, b)
		b = must(c.Filter(nil, b, Filter{Keep: keepAll, Horizon: now + 1e8}))
		wantRecords(t, clientRead(t, b), want)
		last := b.LastOffset()
		b = must(c.Filter(nil, b, Filter{Keep: func(r *Record) bool { return r.Offset == last }, Horizon: now + 2e8}))
		wantRecords(t, clientRead(t, b), want[last:])
		if horizon, _ := b.DeleteHorizon(); horizon != now+1e8 {
			t.Errorf("the horizon is %d", horizon)
		}
	}
}

func TestFilterKeepsOldMagics(t *testing.T) {
	c := NewCodec()
	for magic := range int8(2) {
		for _, codec := range codecs()[:Zstd] {
			set := oldSet(magic, codec, keyed("", "b", "", "d", ""))
			var out []byte
			for b := range All(set) {
				out = must(c.Filter(out, b, Filter{Keep: func(r *Record) bool { return r.Key != nil }, KeepEmpty: true, Horizon: now}))
			}
			all := clientRead(t, set)
			wantRecords(t, ownRead(t, c, out), []seen{all[1], all[3]})
			if b := Batch(out); b.Magic() != magic || b.Compression() != codec {
				t.Errorf("magic %d in %s became %d in %s", magic, codec, b.Magic(), b.Compression())
			}
		}
	}
}

func TestDownConvertInChunks(t *testing.T) {
	const maxBytes = 200_000
	c, random := NewCodec(), rand.New(rand.NewPCG(5, 5))
	for magic := range int8(2) {
		for _, codec := range codecs()[:Zstd] {
			marker := NewMarker(7, 2, Marker{}, now)
			marker.SetBaseOffset(302)
			data := slices.Concat(oldSet(1, codec, keyed("a", "b")), stored(codec, 2, randomRecords(random, 300)), marker, stored(codec, 303, keyed("z")))
			want := slices.DeleteFunc(clientRead(t, data), func(s seen) bool { return s.offset == 302 || s.offset < 5 })
			for i := range want {
				if want[i].headers = ""; magic == 0 {
					want[i].timestamp = NoTimestamp
				}
			}
			var got []seen
			for from := int64(5); from < 304; {
				out, next, err := c.DownConvert(nil, data, Conversion{Magic: magic, From: from, MaxBytes: maxBytes})
				if err != nil || next <= from || len(out) > maxBytes || Batch(out).Magic() != magic || Batch(out).Compression() != codec {
					t.Fatalf("magic %d in %s from %d: %d bytes, next %d, %v", magic, codec, from, len(out), next, err)
				}
				if magic == 0 && codec == LZ4 {
					if frame := must(Batch(out).payload()); frame[6] != 0x1a {
						t.Errorf("the frame starts % x, without the old checksum", frame[:7])
					}
				} else {
					wantRecords(t, ownRead(t, c, out), clientRead(t, out))
				}
				got, from = append(got, ownRead(t, c, out)...), next
			}
			wantRecords(t, got, want)
		}
	}
}

func TestDownConvertAlwaysMovesOn(t *testing.T) {
	c, plain, zstd := NewCodec(), stored(None, 0, keyed("a", "b")), stored(Zstd, 2, keyed("c"))
	for name, test := range map[string]struct {
		data              []byte
		maxBytes, records int
		next              int64
		err               error
	}{
		"one message is too large": {plain, 1, 1, 1, nil},
		"only a marker":            {NewMarker(7, 2, Marker{}, now), 1000, 0, 1, nil},
		"zstd later":               {slices.Concat(plain, zstd), 1000, 2, 2, nil},
		"zstd first":               {zstd, 1000, 0, 0, kerr.UnsupportedCompressionType},
		"damage":                   {flip(plain, -2, 1), 1000, 0, 0, kerr.CorruptMessage},
	} {
		out, next, err := c.DownConvert(nil, test.data, Conversion{Magic: 1, MaxBytes: test.maxBytes})
		if got := len(clientRead(t, out)); got != test.records || next != test.next || !errors.Is(err, test.err) {
			t.Errorf("%s: %d records, next %d, %v", name, got, next, err)
		}
	}
}
