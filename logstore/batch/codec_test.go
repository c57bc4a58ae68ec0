package batch

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// typical is about 16 KB of 100-byte records.
func typical(c Compression) []byte {
	random, records := rand.New(rand.NewPCG(6, 6)), make([]kmsg.Record, 150)
	for i := range records {
		value := fmt.Appendf(nil, `{"user":%019d,"page":"/products/%05d","agent":"Mozilla/5.0 (X11; Linux)","ok":true}`, random.Int64(), random.IntN(1e5))
		records[i] = kmsg.Record{OffsetDelta: int32(i), TimestampDelta64: int64(i / 20), Value: value}
	}
	return v2(c, records)
}

func TestValidateAllocatesNothing(t *testing.T) {
	for _, codec := range []Compression{None, Snappy, LZ4, Zstd} {
		c, data, least := NewCodec(), typical(codec), math.Inf(1)
		for range 50 { // under the race detector, pools drop items at random
			least = min(least, testing.AllocsPerRun(1, func() {
				rules := Rules{Version: 11, Now: now, MaxBytes: 1 << 20, MaxAfter: 1000}
				must(c.Validate(data, &rules))
			}))
		}
		if least > 0 {
			t.Errorf("%s: %v allocations", codec, least)
		}
	}
}

func TestBatchesLargerThanEachBuffer(t *testing.T) {
	c := NewCodec()
	for _, size := range []int{firstBuffer - 14, firstBuffer, smallBuffer + 1} {
		records := keyed("a")
		records[0].Value = bytes.Repeat([]byte("0123456789"), size/10+1)[:size]
		for _, codec := range codecs()[Gzip:] {
			for _, sent := range [][]byte{v2(codec, records), must(c.Compress(nil, v2(None, records), codec))} {
				fresh := NewCodec()
				wantRecords(t, ownRead(t, fresh, must(fresh.Validate(sent, defaults()))), clientRead(t, sent))
			}
		}
	}
}

// bomb decompresses to more than the limit, from pieces of 1 MiB.
func bomb(c Compression) []byte {
	const pieces = MaxDecompressed>>20 + 1
	piece := must(new(workspace).compress(nil, make([]byte, 1<<20), c, 0, math.MaxInt32))
	if c == LZ4 {
		end := len(piece) - 4
		return withPayload(c, slices.Concat(piece[:lz4ShortHeader], bytes.Repeat(piece[lz4ShortHeader:end], pieces), piece[end:]))
	}
	return withPayload(c, bytes.Repeat(piece, pieces))
}

func TestBombsAreRefusedOffTheHeap(t *testing.T) {
	c, rules := NewCodec(), defaults()
	rules.MaxBytes = 10 << 20
	for _, codec := range codecs()[Gzip:] {
		data := bomb(codec)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := c.Validate(data, rules)
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, kerr.MessageTooLarge) || allocated > 4*smallBuffer {
			t.Errorf("%s: %v after allocating %d bytes", codec, err, allocated)
		}
	}
}

func TestLittleMemoryLimitsProducersButNotStoredBatches(t *testing.T) {
	c, records := NewCodecWithin(64<<20), keyed("a")
	records[0].Value = make([]byte, 9<<20)
	large := v2(Zstd, records)
	if _, err := c.Validate(large, defaults()); !errors.Is(err, kerr.MessageTooLarge) {
		t.Errorf("a batch of more than an eighth of the memory got %v", err)
	}
	wantRecords(t, ownRead(t, c, large), clientRead(t, large))
}

func TestWaitingLargeBatchesDelayNoOthers(t *testing.T) {
	c, records := NewCodec(), keyed("a")
	records[0].Value = make([]byte, smallBuffer)
	large := v2(Zstd, records)
	var inside, ended sync.WaitGroup
	release := make(chan struct{})
	inside.Add(largeJobs)
	for range largeJobs {
		ended.Go(func() {
			for r, err := range c.Records(large) {
				must(r, err)
				inside.Done()
				<-release
			}
		})
	}
	inside.Wait()
	done := make(chan struct{}, 2*cap(c.small))
	for range cap(done) {
		ended.Go(func() {
			must(c.Validate(large, defaults()))
			done <- struct{}{}
		})
	}
	for range 200 {
		must(c.Validate(v2(Snappy, keyed("a")), defaults()))
		runtime.Gosched()
	}
	if len(done) > 0 {
		t.Errorf("%d more large batches were decompressed at once", len(done))
	}
	close(release)
	ended.Wait()
}

func TestALoopOverRecordsMayUseTheCodec(t *testing.T) {
	c, b := NewCodec(), v2(LZ4, keyed("a"))
	var nest func(depth int)
	nest = func(depth int) {
		for r, err := range c.Records(b) {
			if depth > 0 {
				nest(depth - 1)
			}
			if err != nil || string(r.Key) != "a" {
				t.Errorf("got %v, %v", r, err)
			}
		}
	}
	nest(cap(c.small) + 1)
}

func BenchmarkValidate(b *testing.B) {
	for _, codec := range codecs() {
		b.Run(codec.String(), func(b *testing.B) {
			c, rules, data := NewCodec(), defaults(), typical(codec)
			b.SetBytes(int64(len(typical(None))))
			b.ReportAllocs()
			for b.Loop() {
				must(c.Validate(data, rules))
			}
		})
	}
}
