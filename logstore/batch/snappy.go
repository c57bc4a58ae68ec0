package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy"
)

// Java frames snappy blocks the xerial way: a header with two version numbers,
// then each block after its length. Other clients send one bare block.
const (
	xerialMagic  = "\x82SNAPPY\x00"
	xerialHeader = xerialMagic + "\x00\x00\x00\x01\x00\x00\x00\x01"
	xerialBlock  = 32 << 10
)

func isXerial(src []byte) bool {
	return len(src) >= len(xerialHeader) && bytes.HasPrefix(src, []byte(xerialMagic))
}

// decodeSnappy does not use package xerial, which also accepts S2: no Kafka
// client but Go's could read that back.
func decodeSnappy(dst, src []byte) (plain []byte, err error) {
	if !isXerial(src) {
		return appendSnappyBlock(dst, src)
	}
	for len(src) > 0 {
		if isXerial(src) { // streams may be joined
			if int32(binary.BigEndian.Uint32(src[len(xerialMagic):])) < 1 {
				return nil, errors.New("the xerial version is below 1")
			}
			src = src[len(xerialHeader):]
			continue
		}
		if len(src) < 4 || int(binary.BigEndian.Uint32(src)) > len(src)-4 {
			return nil, io.ErrUnexpectedEOF
		}
		end := 4 + int(binary.BigEndian.Uint32(src))
		if dst, err = appendSnappyBlock(dst, src[4:end]); err != nil {
			return nil, err
		}
		src = src[end:]
	}
	return dst, nil
}

func appendSnappyBlock(dst, block []byte) ([]byte, error) {
	size, err := snappy.DecodedLen(block)
	if err != nil {
		return nil, err
	}
	if size > cap(dst)-len(dst) {
		return nil, errNoRoom
	}
	_, err = snappy.DecodeStrict(dst[len(dst):], block)
	return dst[:len(dst)+size], err
}

// snappyEncoder writes a xerial stream. It takes all its input in one Write.
type snappyEncoder struct {
	out   io.Writer
	block []byte
}

func (e *snappyEncoder) Reset(out io.Writer) { e.out = out }
func (e *snappyEncoder) Close() error        { return nil }

func (e *snappyEncoder) Write(plain []byte) (int, error) {
	if e.block == nil {
		e.block = make([]byte, 4+s2.MaxEncodedLen(xerialBlock))
	}
	if _, err := e.out.Write(append(e.block[:0], xerialHeader...)); err != nil {
		return 0, err
	}
	for chunk := range slices.Chunk(plain, xerialBlock) {
		size := len(s2.EncodeSnappy(e.block[4:], chunk))
		binary.BigEndian.PutUint32(e.block, uint32(size))
		if _, err := e.out.Write(e.block[:4+size]); err != nil {
			return 0, err
		}
	}
	return len(plain), nil
}
