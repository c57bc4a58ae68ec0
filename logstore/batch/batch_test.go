package batch

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestHeader(t *testing.T) {
	b := Batch(v2(LZ4, keyed("a", "b", "c"), func(b *kmsg.RecordBatch) {
		b.ProducerID, b.ProducerEpoch, b.FirstSequence = 7, 2, math.MaxInt32-1
	}))
	b.SetBaseOffset(100)
	b.SetLeaderEpoch(4)
	if b.CheckCRC() != nil || b.BaseOffset() != 100 || b.LastOffset() != 102 || b.LeaderEpoch() != 4 || b.Count() != 3 ||
		b.MaxTimestamp() != now+2 || b.SequenceAt(101) != math.MaxInt32 || b.LastSequence() != 0 {
		t.Errorf("misread % x", b[:HeaderSize])
	}
	for size := range len(b) {
		if _, err := Next(b[:size]); !errors.Is(err, ErrTruncated) {
			t.Errorf("%d bytes gave %v", size, err)
		}
	}
	m := must(Next(message(0, 0x78, 9, nil, nil)))
	if m.NextOffset() != 10 || m.Control() || m.LogAppendTime() || m.HasProducer() || m.LastSequence() != NoProducer ||
		m.LeaderEpoch() != NoEpoch || m.MaxTimestamp() != NoTimestamp {
		t.Errorf("misread % x", m)
	}
}

func TestParseCompression(t *testing.T) {
	for name, want := range map[string]Compression{"uncompressed": None, "gzip": Gzip, "snappy": Snappy, "lz4": LZ4, "zstd": Zstd} {
		if got, ok := ParseCompression(name); got != want || !ok {
			t.Errorf("%s gave %s, %t", name, got, ok)
		}
	}
	if _, ok := ParseCompression("producer"); ok {
		t.Error("producer names a codec")
	}
}

func TestBuilderEncodesAsAClientDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	var w Builder
	for range 20 {
		records := randomRecords(random, 1+random.IntN(100))
		records[0].TimestampDelta64 = 0
		for _, r := range records {
			var headers []Header
			for _, h := range r.Headers {
				headers = append(headers, Header{[]byte(h.Key), h.Value})
			}
			w.Add(now+r.TimestampDelta64, r.Key, r.Value, headers...)
		}
		if want := v2(None, records); w.Len() != len(want) || !bytes.Equal(w.Finish(), want) {
			t.Fatal("the bytes differ")
		}
	}
}

func TestBuilderReusesItsBuffer(t *testing.T) {
	var w Builder
	var b Batch
	key, producer := []byte("k"), Producer{ID: 7, Transactional: true}
	build := func() {
		w.Reset(b, producer)
		w.Add(now, key, nil, Header{Key: key, Value: key})
		b = w.Finish()
	}
	build()
	producer.Transactional = false
	if allocations := testing.AllocsPerRun(10, build); allocations > 0 || b.Transactional() {
		t.Errorf("%v allocations for % x", allocations, b)
	}
	wantRecords(t, clientRead(t, b), []seen{{0, now, "'k'", "null", "k='k'"}})
}

// checkScan holds the hand-tuned scan to what the plain walk finds.
func checkScan(t *testing.T, plain []byte, count uint8) {
	b := plainHeader()
	b.putInt32(posCount, int32(count)+1)
	want, index := summary{minTimestamp: math.MaxInt64, maxTimestamp: math.MinInt64}, int64(0)
	wantErr := walk(b, plain, func(r *Record) bool {
		want.minTimestamp, want.maxTimestamp = min(want.minTimestamp, r.Timestamp), max(want.maxTimestamp, r.Timestamp)
		want.nullKey = want.nullKey || r.Key == nil
		want.misnumbered = want.misnumbered || r.Offset != index
		index++
		return true
	})
	if got, err := scan(b, plain); (err == nil) != (wantErr == nil) || got != want {
		t.Fatalf("scan gave %v, %v; walk gave %v, %v", got, err, want, wantErr)
	}
}

func TestScanAgreesWithWalk(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	for range 1000 {
		count := 1 + random.IntN(4)
		plain := encodeRecords(randomRecords(random, count))
		checkScan(t, plain, uint8(count-1))
		for range 30 {
			checkScan(t, flip(plain, random.IntN(min(len(plain), 24)), 1<<random.IntN(8)), uint8(count-1))
		}
	}
}

func FuzzScan(f *testing.F) {
	records := keyed("a", "", "c")
	records[1].Headers = []kmsg.Header{{Key: "h", Value: make([]byte, 70)}}
	f.Add(encodeRecords(records), uint8(2))
	f.Fuzz(checkScan)
}
