package segment

import (
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zurau-mq/zurau/logstore/disk"
	"github.com/zurau-mq/zurau/logstore/logfile"
)

// Loaded is what Load has found in a log's directory, besides the segments.
type Loaded struct {
	// Snapshots is the offsets of the producer snapshots, rising.
	Snapshots []int64
	// Orphans is the paths of indexes that belong to no segment.
	Orphans []string
	// Vanished is the bases of segments that had records, and of which only indexes are left.
	Vanished []int64
	// TornFrom is the base of the first segment whose .txnindex ends inside an entry.
	TornFrom int64
}

// Load makes the segments from the listing of the directory, after it has dealt with a
// compaction that a crash interrupted. If there is none, it creates one at start. The
// segments' ends and indexes are known only after Scan.
func (set *Set) Load(listing []fs.DirEntry, start, now int64) (Loaded, error) {
	files, err := set.finishSwaps(listing)
	if err != nil {
		return Loaded{}, err
	}
	found := Loaded{TornFrom: math.MaxInt64}
	infos := map[string]fs.FileInfo{}
	for _, file := range files {
		switch offset, ext, ok := logfile.ParseName(file.Name()); {
		case ok && ext == logfile.Snapshot:
			found.Snapshots = append(found.Snapshots, offset)
		case ok && slices.Contains(exts(), ext):
			if infos[file.Name()], err = set.files.fs.Stat(filepath.Join(set.dir, file.Name())); err != nil {
				return Loaded{}, err
			}
		}
	}
	var list List
	swapped := SwapInterrupted(listing)
	for _, name := range slices.Sorted(maps.Keys(infos)) {
		base, ext, _ := logfile.ParseName(name)
		stem := strings.TrimSuffix(name, ext)
		switch {
		case ext == logfile.Log:
			s := set.loadSegment(base, func(ext string) fs.FileInfo { return infos[stem+ext] })
			if s.indexes[txnIndex].stored%txnIndex.width() != 0 {
				found.TornFrom = min(found.TornFrom, base)
			}
			list = append(list, s)
		case infos[stem+logfile.Log] == nil:
			found.Orphans = append(found.Orphans, filepath.Join(set.dir, name))
			// A swap deletes segments on purpose.
			if ext == logfile.TimeIndex && infos[name].Size() > 0 && !swapped {
				found.Vanished = append(found.Vanished, base)
			}
		}
	}
	if len(list) == 0 {
		s, err := set.create(start, now)
		if err != nil {
			return Loaded{}, err
		}
		list = List{s}
	}
	set.beyond = nil
	set.publish(list)
	return found, nil
}

func (set *Set) loadSegment(base int64, stat func(ext string) fs.FileInfo) *Segment {
	info := stat(logfile.Log)
	s := set.newSegment(base, info.ModTime().UnixMilli())
	s.size, s.synced = info.Size(), info.Size()
	for kind := range indexKinds {
		if info := stat(kind.ext()); info != nil {
			s.indexes[kind].stored = info.Size()
		} else if kind != txnIndex && s.size > 0 {
			s.dirty = true
		}
	}
	return s
}

// DropCache makes recovery see the disk and not the page cache, which after a failed
// write holds bytes that the disk does not. It drops the segments from the one that covers
// an offset on, and syncs them first unless the caller has done so. It keeps the pages of those
// whose bases are in fresh, which the caller has synced and dropped in this start.
func (set *Set) DropCache(from int64, synced bool, fresh []int64) error {
	list := set.List()
	for _, s := range list.From(from) {
		err := disk.WithFile(set.files.fs, s.path(logfile.Log), os.O_RDWR, func(f disk.File) error {
			// This frees reserved space, and repeats a cut whose fsync had failed.
			if s == list.Active() {
				if err := f.Truncate(s.size); err != nil {
					return err
				}
			}
			if !synced {
				if err := f.Sync(); err != nil {
					return err
				}
			}
			if slices.Contains(fresh, s.base) {
				return nil
			}
			return f.DropCache()
		})
		if err != nil {
			return err
		}
	}
	return nil
}
