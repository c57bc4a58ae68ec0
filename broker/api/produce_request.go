package api

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/zurau-mq/zurau/net/wire"
)

// produceRequest is a Produce request, decoded in place. kmsg would allocate for
// each request, and for whatever counts a 100 MB frame claims.
type produceRequest struct {
	transactionalID []byte // nil if null
	acks            int16
	timeoutMillis   int32
	entries         []produceEntry
}

// produceEntry is one partition's part of a request. Its bytes point into the frame.
type produceEntry struct {
	topic     []byte
	partition int32
	records   []byte
}

// flexReader reads the types whose encoding changes in flexible versions.
type flexReader struct {
	kbin.Reader
	flexible bool
}

func (r *flexReader) span(oldLength func(*kbin.Reader) int) []byte {
	var n int
	if r.flexible {
		n = int(r.Uvarint()) - 1
	} else {
		n = oldLength(&r.Reader)
	}
	if n < 0 {
		return nil
	}
	return r.Span(n)
}

func (r *flexReader) text() []byte {
	return r.span(func(r *kbin.Reader) int { return int(r.Int16()) })
}

func (r *flexReader) bytes() []byte {
	return r.span(func(r *kbin.Reader) int { return int(r.Int32()) })
}

func (r *flexReader) count() int32 {
	if r.flexible {
		return r.CompactArrayLen()
	}
	return r.ArrayLen()
}

func (r *flexReader) tags() {
	if r.flexible {
		wire.SkipTags(&r.Reader)
	}
}

func (req *produceRequest) decode(r *flexReader, version int16, rest []byte, maxEntries int) error {
	*r = flexReader{kbin.Reader{Src: rest}, version >= 9}
	r.tags()
	req.transactionalID, req.entries = nil, req.entries[:0]
	if version >= 3 {
		req.transactionalID = r.text()
	}
	req.acks, req.timeoutMillis = r.Int16(), r.Int32()
	for topics := r.count(); topics > 0 && r.Ok(); topics-- {
		topic := r.text()
		for partitions := r.count(); partitions > 0 && r.Ok(); partitions-- {
			if len(req.entries) == maxEntries {
				return fmt.Errorf("a Produce request names more than max.partitions.per.request, %d", maxEntries)
			}
			req.entries = append(req.entries, produceEntry{topic, r.Int32(), r.bytes()})
			r.tags()
		}
		r.tags()
	}
	r.tags()
	ok := r.Ok()
	r.Src = nil
	if !ok {
		return fmt.Errorf("%w: Produce v%d", wire.ErrMalformed, version)
	}
	return nil
}

// forget drops what points into the frame, so that its buffer can be collected.
func (req *produceRequest) forget() {
	req.transactionalID = nil
	clear(req.entries)
}
