package logstore

import (
	"cmp"
	"slices"

	"golang.org/x/sync/errgroup"
)

// After a crash, a start reads each log from its last flush on. This file bounds how much that is.

const (
	// A directory's logs together may have as much unflushed as the disk moves in a second, or leastUnflushed.
	leastUnflushed = 160 << 20
	// Below worthFlushing a log does not count: its flush would cost the disk nearly as much as its records did.
	worthFlushing = 512 << 10
	// reviewBytes is how much is appended to a directory between two looks at all of its logs.
	reviewBytes = 16 << 20
	// flushWorkers is how many logs are flushed at once for the directory's sake. They share the file system's commits.
	flushWorkers = 4
)

// maxUnflushed is the size from which one log is flushed.
func (o *Options) maxUnflushed() int64 {
	if o.FlushBeforeAck {
		return 128 << 20 // its records are synced anyway, so a flush costs only its indexes
	}
	return 512 << 20
}

// noteAppended counts bytes that a log has taken.
func (fl *flusher) noteAppended(l *Log, bytes int64) {
	opts := &fl.dir.store.opts
	passes := func(total, step int64) bool { return (total-bytes)/step < total/step }
	if passes(l.unflushed.Add(bytes), opts.maxUnflushed()) {
		fl.flushSoon(l)
	}
	if opts.FlushBeforeAck && passes(fl.appended.Add(bytes), reviewBytes) {
		fl.reviewDue.Raise()
	}
}

// review flushes logs if the directory has too much unflushed.
func (fl *flusher) review() {
	fl.flushLargest(max(leastUnflushed, fl.dir.commits.bytesPerSecond()))
}

// flushLargest flushes the logs that have most unflushed, if all together have more than limit. It
// goes a quarter below that, since each round rewrites the checkpoints of all logs.
func (fl *flusher) flushLargest(limit int64) {
	type tail struct {
		log   *Log
		bytes int64
	}
	var tails []tail
	var total int64
	for _, l := range fl.dir.sortedLogs() {
		if bytes := l.unflushed.Load(); bytes >= worthFlushing {
			tails, total = append(tails, tail{l, bytes}), total+bytes
		}
	}
	if total <= limit {
		return
	}
	slices.SortFunc(tails, func(a, b tail) int { return cmp.Compare(b.bytes, a.bytes) })
	var flushed []*Log
	var g errgroup.Group
	g.SetLimit(flushWorkers)
	for _, t := range tails {
		if total <= limit*3/4 || fl.dir.store.stopping() {
			break
		}
		total, flushed = total-t.bytes, append(flushed, t.log)
		g.Go(func() error { return fl.flush([]*Log{t.log}, false) })
	}
	_ = g.Wait() // the directory has taken note
	_ = fl.checkpointFlushed(flushed)
}
