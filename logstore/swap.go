package logstore

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/logstore/disk"
)

// maxGroup bounds the segments that one swap replaces, and so the files it pins.
const maxGroup = 32

// group is neighbouring segments that compaction joins into one.
type group struct {
	segments []*segment
	end      int64
}

// nextGroup gathers segments from the one that holds offset, while they fit in one.
func (c *compaction) nextGroup(offset int64) group {
	l, cfg := c.log, c.log.config.Load()
	l.mu.Lock()
	defer l.mu.Unlock()
	first := l.segmentAt(offset)
	var size, indexSize int64
	n := first
	for ; n < len(l.segments)-1 && n-first < maxGroup && l.segments[n].base < c.mapped; n++ {
		s := l.segments[n]
		size += s.size
		indexSize += max(s.indexes[offsetIndex].size(), s.indexes[timeIndex].size())
		if n > first && (size > cfg.SegmentBytes || indexSize > cfg.SegmentIndexBytes || !l.segments[first].holds(l.segmentEnd(n))) {
			break
		}
	}
	return group{slices.Clone(l.segments[first:n]), l.segments[n].base}
}

// cleaned is the segment that a compaction is writing, in .cleaned files.
type cleaned struct {
	log            *Log
	segment        *segment
	file           disk.File
	buf            []byte // the end of the segment, not yet written
	sourceModified int64
}

func (c *compaction) rewrite(g group) (err error) {
	l := c.log
	if len(g.segments) == 0 {
		return errInterrupted
	}
	out := &cleaned{log: l, segment: newSegment(g.segments[0].base, g.segments[len(g.segments)-1].modified)}
	if out.file, err = l.store.fs.Open(out.path(logExt+cleanedExt), os.O_WRONLY|os.O_CREATE|os.O_TRUNC); err != nil {
		return l.dir.fault(err)
	}
	for i, s := range g.segments {
		end := g.end
		if i+1 < len(g.segments) {
			end = g.segments[i+1].base
		}
		out.sourceModified = s.modified
		if err == nil {
			err = c.each(max(s.base, l.Start()), end, func(b batch.Batch) error { return c.sift(b, out) })
		}
	}
	if err == nil {
		err = out.finish()
	}
	if err = errors.Join(err, out.file.Close()); err == nil {
		err = c.swap(g, out)
	}
	if err != nil {
		return errors.Join(l.dir.fault(err), l.dir.fault(out.discard()))
	}
	return nil
}

func (w *cleaned) path(ext string) string { return offsetPath(w.log.path, w.segment.base, ext) }

// exts lists the endings of the new segment's files, with .log first.
func (w *cleaned) exts() []string {
	if w.segment.indexes[abortIndex].size() == 0 {
		return segmentExts()[:3]
	}
	return segmentExts()
}

func (w *cleaned) filter(b batch.Batch, f batch.Filter) error {
	buf, err := w.log.store.opts.Codec.Filter(w.buf, b, f)
	if err != nil {
		return err
	}
	for kept := range batch.All(buf[len(w.buf):]) {
		w.segment.note(kept, w.segment.size, w.log.config.Load().IndexIntervalBytes)
		w.segment.size += int64(len(kept))
	}
	if w.buf = buf; len(buf) < chunkBytes {
		return nil
	}
	return w.write()
}

func (w *cleaned) write() error {
	_, err := w.file.WriteAt(w.buf, w.segment.size-int64(len(w.buf)))
	w.buf = w.buf[:0]
	return err
}

// finish makes the .cleaned files complete and durable.
func (w *cleaned) finish() error {
	l, s := w.log, w.segment
	if s.size > math.MaxInt32 {
		return refuse(kerr.RecordListTooLarge, "The compacted segment would be larger than 2 GiB.")
	}
	if err := w.write(); err != nil {
		return err
	}
	if err := l.store.fs.SetModTime(w.path(logExt+cleanedExt), time.UnixMilli(s.modified)); err != nil {
		return err
	}
	s.noteMaxTime()
	written := barrier{dirs: []string{l.path}}
	for _, ext := range w.exts() {
		written.files = append(written.files, w.path(ext+cleanedExt))
	}
	for kind := range indexKinds {
		if x := &s.indexes[kind]; slices.Contains(w.exts(), kind.ext()) {
			if err := disk.WriteFile(l.store.fs, w.path(kind.ext()+cleanedExt), x.pending); err != nil {
				return err
			}
			x.stored, x.pending = x.size(), nil
		}
	}
	return l.dir.sync(written)
}

// discard removes the files of a compaction that did not reach its swap.
func (w *cleaned) discard() error {
	if w.log.dir.offline() != nil {
		return nil // some may be .swap files, which only these mark as incomplete
	}
	var errs []error
	for _, ext := range segmentExts() {
		errs = append(errs, missingIsFine(w.log.store.fs.Remove(w.path(ext+cleanedExt))))
	}
	return errors.Join(errs...)
}

// swap puts the new segment in the group's place. Reads go on meanwhile, from
// the old files, which are pinned.
func (c *compaction) swap(g group, out *cleaned) error {
	l := c.log
	l.upkeep.Lock()
	defer l.upkeep.Unlock()
	at, pins, err := c.pinGroup(g)
	defer func() {
		for _, h := range pins {
			h.unpin()
		}
	}()
	if err != nil {
		return err
	}
	if err := out.install(g); err != nil {
		return l.dir.fail(err) // only the next start can finish it
	}
	l.layout.Lock()
	l.mu.Lock()
	l.swaps.Add(1)
	l.segments = slices.Replace(l.segments, at, at+len(g.segments), out.segment)
	for _, s := range g.segments {
		s.closeFiles()
	}
	l.mu.Unlock()
	l.layout.Unlock()
	return l.dropSnapshots()
}

// pinGroup finds the group in the log, and pins all of its files.
func (c *compaction) pinGroup(g group) (at int, pins []*handle, err error) {
	l := c.log
	l.mu.Lock()
	defer l.mu.Unlock()
	at = slices.Index(l.segments, g.segments[0])
	if at < 0 || c.check() != nil || l.writable() != nil {
		return 0, nil, errInterrupted
	}
	for _, s := range g.segments {
		h, err := l.pinSegment(s)
		if pins = append(pins, h); err != nil {
			return 0, pins, err
		}
		for kind := range indexKinds {
			index, err := l.pinIndex(s, kind)
			if pins = append(pins, index.handle); err != nil {
				return 0, pins, err
			}
		}
	}
	return at, pins, nil
}

// install follows Kafka's order, so that either can finish it after a crash.
func (w *cleaned) install(g group) error {
	l, exts := w.log, w.exts()
	rename := func(exts []string, from, to string) error {
		for _, ext := range exts {
			if err := l.store.fs.Rename(w.path(ext+from), w.path(ext+to)); err != nil {
				return err
			}
		}
		return l.store.fs.SyncDir(l.path)
	}
	if err := rename(exts, cleanedExt, swapExt); err != nil {
		return err
	}
	for _, s := range g.segments {
		if err := l.removeFiles(s.base); err != nil {
			return err
		}
	}
	if err := rename(exts[:1], swapExt, ""); err != nil {
		return err
	}
	return rename(exts[1:], swapExt, "")
}

// finishSwaps completes or undoes a compaction that a crash interrupted, and
// returns the listing after that.
func (l *Log) finishSwaps(files []fs.DirEntry) ([]fs.DirEntry, error) {
	plan := planSwaps(files)
	if len(plan.garbage)+len(plan.swaps) == 0 {
		return files, nil
	}
	for _, swap := range plan.swaps {
		if base, ext, _ := parseOffsetName(swap); ext == logExt+swapExt {
			replaced, err := l.replacedBy(base, files)
			if err != nil {
				return nil, err
			}
			plan.garbage = append(replaced, plan.garbage...)
		}
	}
	// Each removal is durable before the next: a .cleaned file that went
	// early would make an incomplete swap look complete.
	fsys := l.store.fs
	for _, name := range plan.garbage {
		if err := missingIsFine(fsys.Remove(filepath.Join(l.path, name))); err != nil {
			return nil, err
		}
		if err := fsys.SyncDir(l.path); err != nil {
			return nil, err
		}
	}
	for _, name := range plan.swaps {
		if err := fsys.Rename(filepath.Join(l.path, name), filepath.Join(l.path, strings.TrimSuffix(name, swapExt))); err != nil {
			return nil, err
		}
		if err := fsys.SyncDir(l.path); err != nil {
			return nil, err
		}
	}
	return fsys.ReadDir(l.path)
}

// swapPlan names the files to remove and those to rename, each in order.
type swapPlan struct{ garbage, swaps []string }

func planSwaps(files []fs.DirEntry) (plan swapPlan) {
	firstCleaned := int64(math.MaxInt64)
	var cleaned, logs []string
	for _, file := range files {
		switch base, ext, ok := parseOffsetName(file.Name()); {
		case !ok:
		case strings.HasSuffix(ext, cleanedExt):
			firstCleaned = min(firstCleaned, base)
			cleaned = append(cleaned, file.Name())
		case strings.HasSuffix(ext, deletedExt) || strings.HasSuffix(ext, tempExt):
			plan.garbage = append(plan.garbage, file.Name())
		}
	}
	for _, file := range files {
		switch base, ext, ok := parseOffsetName(file.Name()); {
		case !ok || !strings.HasSuffix(ext, swapExt):
		case base >= firstCleaned:
			plan.garbage = append(plan.garbage, file.Name())
		case ext == logExt+swapExt:
			logs = append(logs, file.Name())
		default:
			plan.swaps = append(plan.swaps, file.Name())
		}
	}
	plan.garbage = append(plan.garbage, cleaned...)
	// While a .log.swap is there, the indexes of its base count as the old
	// segment's, so it is renamed before its own.
	plan.swaps = append(logs, plan.swaps...)
	return plan
}

// replacedBy names the files of the segments that a .log.swap stands for.
func (l *Log) replacedBy(base int64, files []fs.DirEntry) (names []string, err error) {
	c := cursor{next: base, limit: math.MaxInt64}
	err = disk.WithMapping(l.store.fs, offsetPath(l.path, base, logExt+swapExt), func(data []byte) error {
		c.data = data
		_ = c.advance(math.MaxInt64, int64(len(data))) // recovery or a read will meet a bad batch again
		return nil
	})
	has := func(name string) bool {
		return slices.ContainsFunc(files, func(f fs.DirEntry) bool { return f.Name() == name })
	}
	for _, file := range files {
		offset, ext, ok := parseOffsetName(file.Name())
		if !ok || !slices.Contains(segmentExts(), ext) || offset < base || offset >= max(c.next, base+1) {
			continue
		}
		// Where the old .log is gone, a .txnindex of this base may be the new
		// one, and it cannot be rebuilt. An old one does no harm.
		if offset > base || has(file.Name()[:20]+logExt) || ext != abortIndex.ext() {
			names = append(names, file.Name())
		}
	}
	return names, err
}
