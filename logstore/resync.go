package logstore

import (
	"encoding/binary"
	"errors"

	"github.com/zurau-mq/zurau/logstore/batch"
)

// eachGoodBatch calls good for each valid batch of a segment, also after bad
// bytes, and returns those.
func eachGoodBatch(path string, c cursor, good func(b batch.Batch, pos int64)) (losses []Loss) {
	for !c.done() {
		b, err := c.check()
		if bad, ok := errors.AsType[*badBatch](err); ok {
			loss := Loss{File: path, Pos: c.pos, From: c.next, To: c.limit, Cause: bad.cause.Error()}
			if b = c.resync(); b != nil {
				loss.To = b.BaseOffset()
			}
			loss.Size = c.pos - loss.Pos
			losses = append(losses, loss)
		}
		if b != nil {
			good(b, c.pos)
			c.skip(b)
		}
	}
	return losses
}

// resync moves from a bad batch to the next good one and returns it, or to the
// end. It first believes the bad one's length, since its records could hold
// something that looks like a batch.
func (c *cursor) resync() batch.Batch {
	bad, end := c.pos, int64(len(c.data))
	try := func(pos int64) batch.Batch {
		if c.pos = pos; pos <= bad || pos+batch.PrefixSize > end {
			return nil
		}
		if offset := int64(binary.BigEndian.Uint64(c.data[pos:])); offset < c.next || offset >= c.limit || batch.Batch(c.data[pos:]).Size() <= batch.PrefixSize {
			return nil
		}
		b, _ := c.check() // an error means: look further
		return b
	}
	if bad+batch.PrefixSize <= end {
		claimed := bad + int64(batch.Batch(c.data[bad:]).Size())
		if b := try(claimed); b != nil || claimed == end {
			return b
		}
	}
	for pos := bad + 1; pos < end; pos++ {
		if b := try(pos); b != nil {
			return b
		}
	}
	c.pos = end
	return nil
}
