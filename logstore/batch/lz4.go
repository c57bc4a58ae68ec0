package batch

import (
	"encoding/binary"
	"errors"
	"io"
	"math/bits"

	"github.com/pierrec/lz4/v4"
)

// The LZ4 frame format, as far as Java's Kafka client reads it.
const (
	lz4Magic = 0x184D2204

	lz4ContentChecksum = 0x04
	lz4ContentSize     = 0x08
	lz4BlockChecksum   = 0x10
	lz4FixedFlags      = 0x60 // version 1, independent blocks, no dictionary

	lz4ShortHeader  = 7 // magic, flags, block size, checksum
	lz4Uncompressed = 1 << 31
)

// lz4Frame is a frame whose header has been read.
type lz4Frame struct {
	flags    byte
	maxBlock int
	rest     []byte
}

func openLZ4(src []byte, magic int8) (lz4Frame, error) {
	if len(src) < lz4ShortHeader || binary.LittleEndian.Uint32(src) != lz4Magic {
		return lz4Frame{}, errors.New("not an LZ4 frame")
	}
	flags, sizeCode, checksumAt := src[4], src[5], lz4ShortHeader-1
	if flags&lz4ContentSize != 0 {
		checksumAt += 8
	}
	switch {
	case flags&^(lz4ContentChecksum|lz4ContentSize|lz4BlockChecksum) != lz4FixedFlags:
		return lz4Frame{}, errors.New("the frame must be of version 1, with independent blocks and no dictionary")
	case sizeCode&^0x30 != 0x40:
		return lz4Frame{}, errors.New("the frame's block size is invalid")
	case len(src) <= checksumAt:
		return lz4Frame{}, io.ErrUnexpectedEOF
	case magic > 0 && src[checksumAt] != lz4HeaderChecksum(src[4:checksumAt]):
		return lz4Frame{}, errors.New("the frame's header checksum is wrong")
	}
	return lz4Frame{flags: flags, maxBlock: 1 << (8 + 2*(sizeCode>>4)), rest: src[checksumAt+1:]}, nil
}

// next returns the next block, or none at the end mark.
func (f *lz4Frame) next() (block []byte, compressed bool, err error) {
	if len(f.rest) < 4 {
		return nil, false, io.ErrUnexpectedEOF
	}
	word := binary.LittleEndian.Uint32(f.rest)
	size, trailer := int(word&^lz4Uncompressed), 0
	summed := size > 0 && f.flags&lz4BlockChecksum != 0
	if summed || size == 0 && f.flags&lz4ContentChecksum != 0 {
		trailer = 4
	}
	if size > f.maxBlock || 4+size+trailer > len(f.rest) {
		return nil, false, errors.New("a block is longer than its frame allows")
	}
	block = f.rest[4 : 4+size]
	if summed && binary.LittleEndian.Uint32(f.rest[4+size:]) != xxh32(block) {
		return nil, false, errors.New("a block's checksum is wrong")
	}
	f.rest = f.rest[4+size+trailer:]
	return block, word&lz4Uncompressed == 0, nil
}

// decodeLZ4 decodes blocks straight into dst, which the library's frame reader
// cannot. Like Kafka, it leaves the content checksum unchecked.
func decodeLZ4(dst, src []byte, magic int8) ([]byte, error) {
	frame, err := openLZ4(src, magic)
	if err != nil {
		return nil, err
	}
	for {
		block, compressed, err := frame.next()
		if err != nil || len(block) == 0 {
			return dst, err
		}
		room := dst[len(dst):min(cap(dst), len(dst)+frame.maxBlock)]
		size := len(block)
		if compressed {
			size, err = lz4.UncompressBlock(block, room)
		} else if copy(room, block) < size {
			err = errNoRoom
		}
		if err != nil {
			if len(room) < frame.maxBlock { // the library does not say which was at fault
				err = errNoRoom
			}
			return nil, err
		}
		dst = dst[:len(dst)+size]
	}
}

func newLZ4Encoder(level int) (encoder, error) {
	const kafkaDefault = 9 // which Kafka takes to mean the fast compressor
	effort := lz4.Fast
	if level != 0 && level != kafkaDefault {
		effort = lz4.CompressionLevel(min(max(level, int(lz4.CCompatLevel2)), int(lz4.CCompatLevel12)))
	}
	w := lz4.NewWriter(nil)
	return w, w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false), lz4.CompressionLevelOption(effort))
}

// breakLZ4Checksum gives one of our frames the header checksum that magic 0
// readers expect, which wrongly covers the frame's magic number too.
func breakLZ4Checksum(frame []byte) {
	frame[lz4ShortHeader-1] = lz4HeaderChecksum(frame[:lz4ShortHeader-1])
}

func lz4HeaderChecksum(header []byte) byte { return byte(xxh32(header) >> 8) }

// xxh32 is xxHash's 32-bit hash with seed 0. The LZ4 library keeps its own private.
func xxh32(data []byte) uint32 {
	const p1, p2, p3, p4, p5 = 2654435761, 2246822519, 3266489917, 668265263, 374761393
	h := uint32(len(data))
	if len(data) < 16 {
		h += p5
	} else {
		lanes := [4]uint32{(p1 + p2) % (1 << 32), p2, 0, 1<<32 - p1}
		for ; len(data) >= 16; data = data[16:] {
			for i := range lanes {
				lanes[i] = bits.RotateLeft32(lanes[i]+binary.LittleEndian.Uint32(data[4*i:])*p2, 13) * p1
			}
		}
		for i, by := range [4]int{1, 7, 12, 18} {
			h += bits.RotateLeft32(lanes[i], by)
		}
	}
	for ; len(data) >= 4; data = data[4:] {
		h = bits.RotateLeft32(h+binary.LittleEndian.Uint32(data)*p3, 17) * p4
	}
	for _, b := range data {
		h = bits.RotateLeft32(h+uint32(b)*p5, 11) * p1
	}
	h = (h ^ h>>15) * p2
	h = (h ^ h>>13) * p3
	return h ^ h>>16
}
