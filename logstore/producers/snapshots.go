package producers

import (
	"maps"
	"slices"
	"sort"

	"github.com/zurau-mq/zurau/logstore/disk"
	"github.com/zurau-mq/zurau/logstore/logfile"
)

// Snapshots is the .snapshot files of one log, and those that are yet to be
// written. Each holds the producer state below the offset that names it.
// The zero value has none. A call of Add may overlap one of Prune, and no others may.
type Snapshots struct {
	stored  []int64 // rising
	pending map[int64][]byte
}

// Found says which files the log's directory holds.
func (ss *Snapshots) Found(offsets []int64) { ss.stored = offsets }

// Add takes a snapshot of the state at an offset, for the next flush to write.
func (ss *Snapshots) Add(offset int64, s *State) {
	if ss.pending == nil {
		ss.pending = map[int64][]byte{}
	}
	ss.pending[offset] = s.Snapshot()
}

// Due returns the files that a flush must write, by offset. If atEnd is not nil,
// it is the state at the log's end, which then gets a snapshot too.
func (ss *Snapshots) Due(end int64, atEnd *State) map[int64][]byte {
	due := map[int64][]byte{}
	maps.Copy(due, ss.pending)
	if atEnd != nil && !slices.Contains(ss.stored, end) {
		due[end] = atEnd.Snapshot()
	}
	for _, offset := range ss.stored {
		delete(due, offset)
		delete(ss.pending, offset)
	}
	return due
}

// Stored says that the files at these offsets are durable.
func (ss *Snapshots) Stored(offsets []int64) {
	for _, offset := range offsets {
		delete(ss.pending, offset)
	}
	if len(ss.pending) == 0 {
		ss.pending = nil
	}
	ss.stored = slices.Compact(slices.Sorted(slices.Values(slices.Concat(ss.stored, offsets))))
}

// Prune deletes the files that are not wanted, but leaves the latest, and one that a truncation will
// spare, which would otherwise read the whole segment. That is the last up to the committed offset, or
// the second latest: after a crash, more is committed than the log knows.
func (ss *Snapshots) Prune(fsys disk.FS, dir string, committed int64, wanted func(offset int64) bool) error {
	var keep, drop []int64
	lastCommitted := sort.Search(len(ss.stored), func(i int) bool { return ss.stored[i] > committed }) - 1
	for i, offset := range ss.stored {
		if i == lastCommitted || i > lastCommitted && i >= len(ss.stored)-2 || wanted(offset) {
			keep = append(keep, offset)
		} else {
			drop = append(drop, offset)
		}
	}
	ss.stored = keep
	return RemoveSnapshots(fsys, dir, drop)
}

// Restore loads into an empty state the latest sound snapshot from one offset up to
// another. It returns the offset that the state is at, which is from if there is
// no such snapshot, and calls damaged for each one that it had to pass over.
func (ss *Snapshots) Restore(fsys disk.FS, dir string, s *State, from, upTo, now int64, damaged func(offset int64)) (offset int64, found bool, _ error) {
	for _, offset := range slices.Backward(ss.stored) {
		if offset > upTo || offset < from {
			continue
		}
		data, err := disk.ReadFile(fsys, logfile.Path(dir, offset, logfile.Snapshot))
		if err != nil {
			return 0, false, err
		}
		if s.restore(data, now) == nil {
			return offset, true, nil
		}
		damaged(offset)
	}
	return from, false, nil
}

// TruncateFrom durably deletes the snapshots at or after an offset.
func (ss *Snapshots) TruncateFrom(fsys disk.FS, dir string, from int64) error {
	maps.DeleteFunc(ss.pending, func(offset int64, _ []byte) bool { return offset >= from })
	n, _ := slices.BinarySearch(ss.stored, from)
	if n == len(ss.stored) {
		return nil
	}
	if err := RemoveSnapshots(fsys, dir, ss.stored[n:]); err != nil {
		return err
	}
	ss.stored = ss.stored[:n]
	return fsys.SyncDir(dir)
}

// RemoveSnapshots deletes the files at the given offsets, where they exist.
func RemoveSnapshots(fsys disk.FS, dir string, offsets []int64) error {
	for _, offset := range offsets {
		if err := disk.IgnoreMissing(fsys.Remove(logfile.Path(dir, offset, logfile.Snapshot))); err != nil {
			return err
		}
	}
	return nil
}
