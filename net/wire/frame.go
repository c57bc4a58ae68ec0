// Package wire is the framing of Kafka's protocol: length-prefixed frames,
// request and response headers, and error codes. Bodies are kmsg's.
//
// The functions are safe for concurrent use. A FrameReader belongs to one goroutine.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

const (
	prefixSize = 4
	// lookahead is the buffer that a connection keeps while idle, and how far
	// past a large frame's end it reads.
	lookahead = 4 << 10
	// growth is how many times the bytes received a buffer may hold, so that a
	// claimed length costs nothing until its bytes come.
	growth = 4
)

// ErrFrameSize reports a frame whose length is negative or above the limit.
var ErrFrameSize = errors.New("invalid frame size")

// Source is where a FrameReader gets its bytes, and leave to hold them.
type Source interface {
	io.Reader
	// Hold is told the size of the buffer for a large frame before it is
	// allocated, and 0 once it is released. It may block, or refuse.
	Hold(size int) error
}

// FrameReader splits a stream into frames. Small frames are served in place,
// many to a read; a large one borrows a pooled buffer until the next call.
type FrameReader struct {
	src     Source
	small   []byte
	unread  []byte // within small
	large   *Buffer
	largest int // the longest frame received whole: the peer has earned that much trust
}

// NewFrameReader returns a reader of src's frames.
func NewFrameReader(src Source) *FrameReader {
	return &FrameReader{src: src, small: make([]byte, lookahead)}
}

// Next returns the next frame without its length prefix. The bytes are valid
// until the next call of Next or Release.
func (r *FrameReader) Next(limit int) ([]byte, error) {
	r.Release()
	if err := r.fill(prefixSize); err != nil {
		return nil, err
	}
	size := int(int32(binary.BigEndian.Uint32(r.unread)))
	if size < 0 || size > limit {
		return nil, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrFrameSize, size, limit)
	}
	r.unread = r.unread[prefixSize:]
	if size > len(r.small) {
		return r.nextLarge(size)
	}
	if err := r.fill(size); err != nil {
		return nil, err
	}
	frame := r.unread[:size:size]
	r.unread = r.unread[size:]
	return frame, nil
}

// fill reads until n bytes are unread.
func (r *FrameReader) fill(n int) error {
	if len(r.unread) >= n {
		return nil
	}
	have := copy(r.small, r.unread)
	got, err := io.ReadAtLeast(r.src, r.small[have:], n-have)
	r.unread = r.small[:have+got]
	return err
}

func (r *FrameReader) nextLarge(size int) ([]byte, error) {
	// Only a full small buffer earns a larger one.
	if r.largest == 0 {
		if err := r.fill(len(r.small)); err != nil {
			return nil, err
		}
	}
	got := r.unread
	for len(got) < size {
		room := min(size, max(growth*len(got), r.largest))
		if err := r.src.Hold(room); err != nil {
			return nil, err
		}
		next := GetBuffer(room)
		next.B = append(next.B, got...)
		if r.large != nil {
			r.large.Release()
		}
		r.large = next
		have := len(next.B)
		n, err := io.ReadAtLeast(r.src, next.B[have:min(cap(next.B), size+lookahead)], room-have)
		if err != nil {
			return nil, err
		}
		got = next.B[:have+n]
	}
	r.largest = max(r.largest, size)
	r.unread = r.small[:copy(r.small, got[size:])]
	return got[:size:size], nil
}

// Release gives back the buffer of the last frame, if it borrowed one.
func (r *FrameReader) Release() {
	if r.large != nil {
		r.large.Release()
		r.large = nil
		_ = r.src.Hold(0) // giving back cannot fail
	}
}

// BeginFrame appends room for a length prefix. EndFrame fills it in.
func BeginFrame(dst []byte) []byte { return append(dst, 0, 0, 0, 0) }

// EndFrame sets the prefix of frame, which will be followed by extra more bytes.
func EndFrame(frame []byte, extra int) {
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-prefixSize+extra))
}
