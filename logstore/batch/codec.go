package batch

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sys/unix"

	"github.com/zurau-mq/zurau/broker/common"
)

// MaxDecompressed is the most that one batch may decompress to. A larger one is
// refused with MESSAGE_TOO_LARGE.
const MaxDecompressed = 128 << 20

const (
	firstBuffer = 256 << 10 // a pooled buffer starts here, and grows fourfold
	smallBuffer = 4 << 20   // up to here
	largeJobs   = 2
)

// Codec does all work on batches that may need a buffer or a compressor.
//
// However many goroutines call it, only a few per processor decompress at
// once, into pooled buffers of up to 4 MiB. Batches that need more queue for
// one of two large buffers, holding nothing while they wait, so that they delay
// no ordinary batch. A broker should share one Codec.
type Codec struct {
	small, large chan struct{} // semaphores
	workspaces   sync.Pool
	// maxProduced is the most that a producer's batch may decompress to. A stored one may
	// always take MaxDecompressed, since a broker with more memory may have accepted it.
	maxProduced int
}

// NewCodec returns a Codec. It holds no memory until it is used.
func NewCodec() *Codec { return NewCodecWithin(0) }

// NewCodecWithin returns a Codec for a broker with limited memory. It does fewer jobs at once,
// and takes no batch from a producer that decompresses to more than an eighth of that memory.
func NewCodecWithin(memory common.Memory) *Codec {
	jobs := func(usual, buffer, parts int64) chan struct{} {
		each := 2 * buffer
		return make(chan struct{}, max(1, memory.Share(usual*each, parts)/each))
	}
	return &Codec{
		small:       jobs(2*int64(common.Processors()), smallBuffer, 16),
		large:       jobs(largeJobs, MaxDecompressed, 4),
		maxProduced: int(max(smallBuffer, memory.Share(MaxDecompressed, 8))),
		workspaces:  sync.Pool{New: func() any { return new(workspace) }},
	}
}

// job is one call's share of a Codec. It takes nothing until it needs to.
type job struct {
	codec *Codec
	limit int           // of the decompressed records; MaxDecompressed if 0
	turn  chan struct{} // the semaphore held, if any
	space *workspace
	// arena is a large job's memory: the records, then as much again to rewrite
	// them in. It is mapped rather than allocated, so that only touched pages
	// cost anything, and only until the job ends.
	arena []byte
}

func (j *job) begin(semaphore chan struct{}) {
	semaphore <- struct{}{}
	j.turn, j.space = semaphore, j.codec.workspaces.Get().(*workspace)
}

func (j *job) workspace() *workspace {
	if j.space == nil {
		j.begin(j.codec.small)
	}
	return j.space
}

// releaseTurn ends a small job's turn but keeps its buffers. It comes before
// calling a caller's code, which may block or use the Codec itself.
func (j *job) releaseTurn() {
	if j.turn == j.codec.small {
		<-j.turn
		j.turn = nil
	}
}

func (j *job) end() {
	if j.space == nil {
		return
	}
	j.codec.workspaces.Put(j.space)
	if j.arena != nil {
		_ = unix.Munmap(j.arena) // fails only for what was never mapped
	}
	if j.turn != nil {
		<-j.turn
	}
	*j = job{codec: j.codec, limit: j.limit}
}

// spare is an empty buffer for rewritten records.
func (j *job) spare() []byte {
	if j.arena != nil {
		return j.arena[MaxDecompressed:][:0]
	}
	w := j.workspace()
	if size := max(firstBuffer, cap(w.plain)); cap(w.spare) < size {
		w.spare = make([]byte, 0, size)
	}
	return w.spare
}

// plain returns the uncompressed payload of b, which lasts until the job ends.
// A job decompresses one batch at most.
func (j *job) plain(b Batch) ([]byte, error) {
	payload, err := b.payload()
	if err != nil || b.Compression() == None {
		return payload, err
	}
	w := j.workspace()
	for size := max(firstBuffer, cap(w.plain)); size <= smallBuffer; size *= 4 {
		if cap(w.plain) < size {
			w.plain = make([]byte, 0, size)
		}
		if plain, err := w.decompress(w.plain, payload, b); !errors.Is(err, errNoRoom) {
			return plain, err
		}
	}
	j.end()
	j.begin(j.codec.large)
	j.arena, err = unix.Mmap(-1, 0, 2*MaxDecompressed, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, fmt.Errorf("reserve memory to decompress a batch: %w", err)
	}
	limit := cmp.Or(j.limit, MaxDecompressed)
	plain, err := j.space.decompress(j.arena[:0:limit], payload, b)
	if errors.Is(err, errNoRoom) {
		return nil, errTooLargeDecompressed(limit)
	}
	return plain, err
}

func errTooLargeDecompressed(limit int) error {
	return Errorf(kerr.MessageTooLarge, "The record batch decompresses to more than the limit of %d bytes.", limit)
}

// payload is the part of b that holds its records, compressed or not.
func (b Batch) payload() ([]byte, error) {
	switch {
	case !b.old():
		return b[HeaderSize:], nil
	case b.Compression() == None:
		return b, nil
	case b.Compression() == Zstd:
		return nil, invalidf("Messages of magic %d cannot use zstd.", b.Magic())
	}
	_, value, err := b.oldFields()
	if err == nil && value == nil {
		err = invalidf("Found invalid compressed record set with null value.")
	}
	return value, err
}

// pack appends a magic 2 batch to dst: the header, then plain in the given
// codec. It gives up with errNoRoom once the batch passes limit bytes.
func (j *job) pack(dst []byte, header Batch, plain []byte, to Compression, level, limit int) ([]byte, error) {
	start := len(dst)
	dst = append(dst, header[:HeaderSize]...)
	dst, err := j.workspace().compress(dst, plain, to, level, limit-HeaderSize)
	if err != nil {
		return nil, err
	}
	b := Batch(dst[start:])
	b[posAttributes+1] = b[posAttributes+1]&^attrCompression | byte(to)
	b.seal()
	return dst, nil
}

// Compress copies a magic 2 batch into the given codec, at its default level.
// It reuses the capacity of buf, which may be nil and must not overlap b.
func (c *Codec) Compress(buf []byte, b Batch, to Compression) (Batch, error) {
	j := job{codec: c}
	defer j.end()
	plain, err := j.plain(b)
	if err != nil {
		return nil, err
	}
	return j.pack(buf[:0], b, plain, to, 0, math.MaxInt32)
}
