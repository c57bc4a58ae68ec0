package logstore

import (
	"fmt"

	"github.com/zurau-mq/zurau/logstore/batch"
)

// openTxn is a transaction of which records have been met, and no marker.
type openTxn struct {
	first, last int64 // where its first and its latest batch begin
	epoch       int16
}

// audit follows a log's batches in order, to judge the .txnindex, which no
// checksum covers. It may begin anywhere, also in the middle of a transaction.
type audit struct {
	open  map[int64]openTxn // by producer
	ended map[int64]int64   // each producer's last marker
}

func newAudit() *audit { return &audit{open: map[int64]openTxn{}, ended: map[int64]int64{}} }

// pass takes note of the next batch. If that aborts records, it returns an error
// unless the index's entry for it, among aborts by marker offset, hides just those.
func (a *audit) pass(b batch.Batch, aborts map[int64]Abort) error {
	if !b.Transactional() {
		return nil
	}
	id, offset := b.ProducerID(), b.BaseOffset()
	t, open := a.open[id]
	if !b.Control() {
		if !open {
			t.first = offset
		}
		if t.last, t.epoch = offset, b.ProducerEpoch(); b.Count() > 0 {
			a.open[id] = t
		}
		return nil
	}
	before, anyBefore := a.ended[id]
	delete(a.open, id)
	a.ended[id] = offset
	if m, err := b.Marker(); err != nil || m.Commit || !open {
		return nil //nolint:nilerr // a marker that compaction has emptied aborts nothing
	}
	entry, listed := aborts[offset]
	fits := listed && entry.ProducerID == id && entry.First <= t.first && (!anyBefore || entry.First > before)
	for _, other := range a.open {
		fits = fits && entry.LastStable <= other.first
	}
	if !fits {
		return fmt.Errorf("the %s does not fit the transaction aborted at offset %d", abortIndex.ext(), offset)
	}
	return nil
}

func byMarker(aborts []Abort) map[int64]Abort {
	found := make(map[int64]Abort, len(aborts))
	for _, a := range aborts {
		found[a.Last] = a
	}
	return found
}

// timeAudit compares a .timeindex with its segment's batches, in order.
type timeAudit struct {
	index   entries
	next    int // the first entry whose batch has not been passed
	largest int64
	wrong   bool
}

// pass checks that each entry holds the largest timestamp up to its batch.
func (a *timeAudit) pass(b batch.Batch) {
	for ; a.next < a.index.len() && a.index.offset(a.next) <= b.LastOffset(); a.next++ {
		a.wrong = a.wrong || a.index.value(a.next) != max(a.largest, b.MaxTimestamp())
	}
	a.largest = max(a.largest, b.MaxTimestamp())
}

func (a *timeAudit) fits() bool {
	return !a.wrong && a.next*timeIndex.width() == len(a.index.stored)
}
