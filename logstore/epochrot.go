package logstore

import (
	"errors"
	"math"

	"github.com/zurau-mq/zurau/logstore/batch"
)

var errRottenEpoch = errors.New("its leader epoch is not the one that it was written with")

// epochRun is the offsets that a log's epochs give to one leader epoch. It is the
// only witness to a batch's epoch, which the CRC does not cover.
type epochRun struct {
	epoch     int32 // NoEpoch before the first that is known
	from, to  int64
	whole     bool // from is where the epoch began, and not just the log's start
	exactFrom int64
}

func (e *epochs) runAt(offset int64) epochRun {
	run := epochRun{epoch: batch.NoEpoch, to: math.MaxInt64, exactFrom: e.exactFrom}
	n := e.before(offset + 1)
	if n > 0 {
		run.epoch, run.from = e.starts[n-1].epoch, e.starts[n-1].offset
		run.whole = n > 1 || run.from == 0
	}
	if n < len(e.starts) {
		run.to = e.starts[n].offset
	}
	return run
}

// disproves reports whether the epoch of b has rotted. It lies in the run, and
// at pos in a segment's data.
//
// A mere difference proves nothing, since Kafka leaves such logs. When epochs go
// back, as after a restore of ZooKeeper, it forgets the higher ones, though their
// batches stay. Its recovery passes over a lower one, and a crash can bring back
// one that it had truncated. But a batch of a higher epoch ends the run before
// it, so that run neither begins with that batch nor encloses it.
func (r epochRun) disproves(b batch.Batch, data []byte, pos int64) bool {
	epoch := b.LeaderEpoch()
	switch {
	case epoch == r.epoch || epoch == batch.NoEpoch || r.epoch == batch.NoEpoch:
		return false
	case epoch < 0 || b.BaseOffset() >= r.exactFrom:
		return true
	case epoch < r.epoch:
		return false
	}
	next, err := batch.Next(data[pos+int64(len(b)):])
	followed := err == nil && next.BaseOffset() < r.to
	if r.whole && b.BaseOffset() == r.from {
		// If the next agrees with b, it is the file of epochs that is wrong.
		return !followed || next.LeaderEpoch() != epoch
	}
	return followed && next.LeaderEpoch() == r.epoch && lastEpoch(data[:pos]) == r.epoch
}

// lastEpoch is the leader epoch of the last batch of data, or NoEpoch.
func lastEpoch(data []byte) int32 {
	epoch := int32(batch.NoEpoch)
	for b := range batch.All(data) {
		epoch = b.LeaderEpoch()
	}
	return epoch
}

// checkEpochs judges the leader epochs of the sound batches from c up to a position.
func (l *Log) checkEpochs(c cursor, end int64) error {
	var run epochRun
	for b := range batch.All(c.data[c.pos:end]) {
		if b.BaseOffset() >= run.to {
			l.mu.Lock()
			run = l.epochs.runAt(b.BaseOffset())
			l.mu.Unlock()
		}
		if run.disproves(b, c.data, c.pos) {
			return &badBatch{b.BaseOffset(), errRottenEpoch}
		}
		c.skip(b)
	}
	return nil
}
