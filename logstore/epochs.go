package logstore

import (
	"fmt"
	"math"
	"slices"
	"sort"
	"strconv"

	"github.com/zurau-mq/zurau/logstore/batch"
)

type epochStart struct {
	epoch  int32
	offset int64
}

// epochs says where each leader epoch began. Its file needs to be right only
// below the recovery point: recovery reads later epochs from the batches, and
// an epoch without records is dropped at every start.
type epochs struct {
	starts []epochStart // both fields rise
	stale  bool         // the file lacks a change that recovery would not make
	onDisk bool         // there is a file
	noted  bool         // the last epoch has records
	// exactFrom is the offset from which this process has taken every batch's
	// epoch itself, and has dropped none since.
	exactFrom int64
}

func (e *epochs) latest() epochStart {
	if len(e.starts) == 0 {
		return epochStart{batch.NoEpoch, -1}
	}
	return e.starts[len(e.starts)-1]
}

func (e *epochs) assign(epoch int32, offset int64) {
	if last := e.latest(); epoch < 0 || epoch == last.epoch && offset >= last.offset {
		return
	}
	for len(e.starts) > 0 && (e.latest().epoch >= epoch || e.latest().offset >= offset) {
		if e.latest().offset < offset {
			e.exactFrom = max(e.exactFrom, offset)
		}
		e.starts = e.starts[:len(e.starts)-1]
	}
	e.starts = append(e.starts, epochStart{epoch, offset})
	e.noted = false
}

// note takes the epoch of a batch at the end of the log.
func (e *epochs) note(b batch.Batch) {
	if b.Magic() < 2 {
		// Without epochs in the batches, truncation by epoch would be wrong.
		e.trimEnd(0)
		return
	}
	e.assign(b.LeaderEpoch(), b.BaseOffset())
	if !e.noted {
		e.noted, e.stale = true, true
	}
}

// before counts the epochs that began below offset.
func (e *epochs) before(offset int64) int {
	return sort.Search(len(e.starts), func(i int) bool { return e.starts[i].offset >= offset })
}

func (e *epochs) trimEnd(end int64) {
	e.exactFrom = min(e.exactFrom, end)
	if n := e.before(end); n < len(e.starts) {
		e.starts, e.stale = e.starts[:n], true
	}
}

func (e *epochs) trimStart(start int64) {
	if n := e.before(start + 1); n > 0 {
		e.starts = slices.Delete(e.starts, 0, n-1)
		e.starts[0].offset = start
	}
}

func (e *epochs) encode(end int64) []byte {
	starts := e.starts[:e.before(end)]
	data := checkpointHeader(len(starts))
	for _, s := range starts {
		data = fmt.Appendf(data, "%d %d\n", s.epoch, s.offset)
	}
	return data
}

func parseEpochs(data []byte) (epochs, error) {
	var e epochs
	err := parseCheckpoint(data, 2, func(fields []string) bool {
		epoch, err1 := strconv.ParseUint(fields[0], 10, 31)
		offset, err2 := strconv.ParseUint(fields[1], 10, 63)
		e.assign(int32(epoch), int64(offset))
		return err1 == nil && err2 == nil
	})
	if err != nil {
		return epochs{}, err
	}
	e.noted, e.onDisk, e.exactFrom = true, true, math.MaxInt64
	return e, nil
}

// AssignEpoch begins a leader epoch at the log's end, unless it is the latest
// already, and returns the offset that it began at.
func (l *Log) AssignEpoch(epoch int32) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.epochs.assign(epoch, l.End())
	return l.epochs.latest().offset
}

// LatestEpoch is the last leader epoch that the log knows, or -1.
func (l *Log) LatestEpoch() int32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.epochs.latest().epoch
}

// EpochAt is the leader epoch that an offset belongs to, or -1.
func (l *Log) EpochAt(offset int64) int32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n := l.epochs.before(min(offset, l.End()) + 1); n > 0 {
		return l.epochs.starts[n-1].epoch
	}
	return batch.NoEpoch
}

// EndOfEpoch returns the last known epoch not above the given one, and the
// offset after it. For an epoch older than all it returns that epoch and where
// the first known began; for one newer than all, -1 and -1.
func (l *Log) EndOfEpoch(epoch int32) (found int32, end int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	starts := l.epochs.starts
	n := sort.Search(len(starts), func(i int) bool { return starts[i].epoch > epoch })
	switch latest := l.epochs.latest().epoch; {
	case epoch < 0 || epoch > latest:
		return batch.NoEpoch, -1
	case epoch == latest:
		return epoch, l.End()
	case n == 0:
		return epoch, starts[0].offset
	}
	return starts[n-1].epoch, starts[n].offset
}
