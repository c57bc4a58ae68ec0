package logstore

import (
	"cmp"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/zurau-mq/zurau/logstore/disk"
)

func (d *logDir) newLog(id ID, topicID string) *Log {
	l := &Log{store: d.store, id: id, dir: d, path: filepath.Join(d.path, id.String()), topicID: topicID}
	l.producers.store = d.store
	l.config.Store(d.store.configOf(id.Topic))
	return l
}

// loadLog opens a log that is on disk, and recovers it if needed. Unless
// synced is set, the directory may hold writes that are not yet durable.
func (d *logDir) loadLog(dir *dirSurvey, s *logSurvey, synced bool) (*Log, error) {
	l := d.newLog(s.id, s.topicID)
	l.epochs = s.epochs
	l.health.Store(s.health)
	saved := dir.checkpointed(s.id)
	l.saved = saved.highest()
	l.start.Store(saved[logStarts])
	r := newRecovery(dir, s, saved)

	files, err := l.finishSwaps(s.files)
	if err == nil {
		err = l.listSegments(files, &r)
	}
	if err == nil && !dir.clean {
		err = l.distrustCache(r.trusted, synced)
	}
	if err == nil {
		err = l.recover(&r)
	}
	if err != nil {
		return l, err
	}
	l.firstDirty.Store(min(saved[firstDirtyOffsets], l.End()))
	l.setHighWatermark(saved[highWatermarks])
	switch h := l.health.Load().value(); {
	case h.Uncut:
		l.reportDamage()
	case h.Torn:
		d.store.metrics.tornAtStart.Inc()
		l.logger().WithField("end", l.End()).Warn("The log's tail was lost in a crash, and has been cut")
	}
	return l, nil
}

// newRecovery decides how far a log's files can be believed.
func newRecovery(dir *dirSurvey, s *logSurvey, saved checkpointed) recovery {
	r := recovery{
		trusted: saved[recoveryPoints], durable: saved[recoveryPoints], committed: saved[highWatermarks],
		dense: math.MaxInt64, noEpochs: !s.hasEpochs,
	}
	switch {
	case dir.clean:
		r.trusted, r.durable, r.nothingTorn = math.MaxInt64, max(r.durable, r.committed), true
	case dir.offsets[recoveryPoints] == nil:
	case dir.running == nil:
		// Kafka compacts without regard to its recovery point.
		r.dense = saved.highest()
	default:
		r.dense = r.trusted
		if dir.running.FlushBeforeAck {
			r.durable = max(r.durable, r.committed)
		}
	}
	if s.health.uncut() {
		r.trusted, r.dense, r.nothingTorn = min(r.trusted, s.health.Offset), math.MaxInt64, true
	}
	return r
}

// listSegments makes the segments and snapshots of a directory listing, and
// removes indexes that belong to no segment.
func (l *Log) listSegments(files []fs.DirEntry, r *recovery) error {
	now := time.Now().UnixMilli()
	infos := map[string]fs.FileInfo{}
	for _, file := range files {
		offset, ext, ok := parseOffsetName(file.Name())
		if ok && ext == snapshotExt {
			l.snapshots = append(l.snapshots, offset)
		}
		if !ok || !slices.Contains(segmentExts(), ext) {
			continue
		}
		info, err := l.store.fs.Stat(filepath.Join(l.path, file.Name()))
		if err != nil {
			return err
		}
		infos[file.Name()] = info
	}
	for name, info := range infos {
		offset, ext, _ := parseOffsetName(name)
		if infos[name[:20]+logExt] == nil {
			if err := l.store.fs.Remove(filepath.Join(l.path, name)); err != nil {
				return err
			}
		}
		if ext != logExt {
			continue
		}
		s := newSegment(offset, info.ModTime().UnixMilli())
		s.size = info.Size()
		for kind := range indexKinds {
			if info := infos[name[:20]+kind.ext()]; info != nil {
				s.indexes[kind].stored = info.Size()
			} else if kind != abortIndex && s.size > 0 {
				s.unflushed = true
			}
		}
		if s.indexes[abortIndex].stored%int64(abortIndex.width()) != 0 {
			r.trusted = min(r.trusted, s.base)
		}
		l.segments = append(l.segments, s)
	}
	slices.SortFunc(l.segments, func(a, b *segment) int { return cmp.Compare(a.base, b.base) })
	if len(l.segments) > 0 {
		return nil
	}
	_, err := l.addSegment(l.Start(), now)
	return err
}

// distrustCache syncs what recovery will read and drops it from the page
// cache, which after a failed write holds bytes that the disk does not.
func (l *Log) distrustCache(trusted int64, synced bool) error {
	fsys := l.store.fs
	for _, s := range l.segments[l.segmentAt(trusted):] {
		err := withFile(fsys, offsetPath(l.path, s.base, logExt), os.O_RDWR, func(f disk.File) error {
			if !synced {
				if err := f.Sync(); err != nil {
					return l.dir.fail(err)
				}
			}
			return f.DropCache()
		})
		if err != nil {
			return err
		}
	}
	if synced {
		return nil
	}
	b := barrier{dirs: []string{l.path}}
	if l.topicID != "" {
		b.files = append(b.files, filepath.Join(l.path, topicIDFile))
	}
	return l.dir.sync(b)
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
	err = withMapping(l.store.fs, offsetPath(l.path, base, logExt+swapExt), func(data []byte) error {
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
		// Kafka drops the .txnindex's ending only after the .log's, but where
		// the old .log is gone an index of this base may be the new one.
		if offset > base || has(file.Name()[:20]+logExt) || ext != abortIndex.ext() {
			names = append(names, file.Name())
		}
	}
	return names, err
}
