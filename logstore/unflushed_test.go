package logstore

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/zurau-mq/zurau/logstore/disk"
	"github.com/zurau-mq/zurau/logstore/logfile"
)

func TestTheLargestTailsAreFlushedUntilTheDirectoryIsWithinItsLimit(t *testing.T) {
	r, logs := journalRig(t, 4)
	for i, batches := range []int{3, 0, 4, 2} {
		for range batches {
			_, err := logs[i].AppendAsLeader(Write{Records: keyed(nobody, "k", strings.Repeat("x", worthFlushing))})
			ok(t, err)
		}
	}
	flushedAt := func(limit int64) (flushed []bool) {
		r.dirs[0].flusher.flushLargest(limit)
		for _, l := range logs {
			flushed = append(flushed, l.recoveryPoint.Load() == l.End())
		}
		return flushed
	}
	same(t, flushedAt(10*worthFlushing), []bool{false, false, false, false})
	same(t, flushedAt(6*worthFlushing), []bool{true, false, true, false})
	logs[1].unflushed.Store(worthFlushing - 1) // no flush could lower the total by this
	same(t, flushedAt(5*worthFlushing/2), []bool{true, false, true, false})
	same(t, flushedAt(0), []bool{true, false, true, true})
}

func TestAppendsCallForAReviewOnlyWhereTheyAreSynced(t *testing.T) {
	for _, synced := range []bool{true, false} {
		r := newRig(t, disk.NewCrashable(), nil)
		r.Store.opts.FlushBeforeAck = synced
		fl := &r.dirs[0].flusher
		r.fill(1)
		same(t, len(fl.reviewDue), 0)
		fl.appended.Store(reviewBytes - 1)
		r.fill(1)
		same(t, len(fl.reviewDue) > 0, synced)
	}
}

func TestASnapshotOutlastsOneThatATruncationMayRemove(t *testing.T) {
	r := newRig(t, disk.OS{}, nil, t.TempDir())
	snapshots := func() (offsets []int64) {
		paths, err := filepath.Glob(filepath.Join(r.log.path, "*"+logfile.Snapshot))
		ok(t, err)
		for _, path := range paths {
			offset, _, _ := logfile.ParseName(filepath.Base(path))
			offsets = append(offsets, offset)
		}
		return offsets
	}
	for range 2 {
		r.fill(2)
		r.flush()
	}
	same(t, snapshots(), []int64{4})
	r.fill(2)
	appendOne(t, r.log)
	r.flush()
	same(t, snapshots(), []int64{4, 7})
	for range 2 {
		appendOne(t, r.log)
		r.flush()
	}
	same(t, snapshots(), []int64{4, 8, 9})
	ok(t, r.log.Truncate(6))
	same(t, snapshots(), []int64{4})
}
