package journal

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/logstore/disk"
)

// Contents is what a journal held at a crash. It is valid only during the call that is given it.
type Contents struct {
	// Logs has each log's appends that no checkpoint or void has passed.
	Logs map[common.TopicPartition]Appends
	// Damage, if set, says how writes that had been confirmed are missing. Any log may then
	// have had more appends, and some of those in Logs may have been void.
	Damage error
}

// Read gives use the contents of a directory's journal, and changes nothing. A journal that is
// gone, or has no head, has no appends and counts as damaged.
func Read(fsys disk.FS, dir string, use func(Contents) error) error {
	path := filePath(dir)
	f, err := fsys.Open(path, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return use(Contents{Damage: fmt.Errorf("%s is gone", path)})
	}
	if err != nil {
		return err
	}
	// After a failed write, the page cache can hold bytes that the disk does not.
	if err := errors.Join(f.DropCache(), f.Close()); err != nil {
		return err
	}
	return disk.WithMapping(fsys, path, func(data []byte) error {
		h, err := parseHead(data)
		if _, newer := errors.AsType[VersionError](err); newer {
			return fmt.Errorf("%s: %w", path, err)
		}
		c := Contents{Damage: err}
		if err == nil {
			c = readWrites(data, h)
		}
		if c.Damage != nil {
			c.Damage = fmt.Errorf("%s: %w", path, c.Damage)
		}
		return use(c)
	})
}

func readWrites(data []byte, h head) Contents {
	writes, confirmed := map[uint64][]byte{}, h.checkpoint
	for at := headBytes; at < len(data); at += blockBytes {
		// Padding and the rest of an overwritten write may stand between two, so every block is tried.
		if w, entries, ok := parseWrite(data[at:], h.id); ok && w.sequence > h.checkpoint {
			writes[w.sequence], confirmed = entries, max(confirmed, w.confirmed)
		}
	}
	c := Contents{Logs: map[common.TopicPartition]Appends{}}
	next := h.checkpoint + 1
	for _, sequence := range slices.Sorted(maps.Keys(writes)) {
		if next < sequence && next <= confirmed {
			c.Damage = cmp.Or(c.Damage, fmt.Errorf("write %d is bad, and a later one shows that it had been confirmed", next))
		}
		if next < sequence && sequence-1 > confirmed {
			break // the power failed with the write before this one in flight, so neither was confirmed
		}
		next = sequence + 1
		sound := parseEntries(writes[sequence], func(e entry) {
			e.afterDamage = c.Damage != nil
			if e.batches == nil {
				delete(c.Logs, e.Log)
			} else {
				c.Logs[e.Log] = append(c.Logs[e.Log], e)
			}
		})
		if !sound {
			c.Damage = cmp.Or(c.Damage, fmt.Errorf("write %d has a malformed entry", sequence))
		}
	}
	return c
}

// Appends are one log's entries, oldest first.
type Appends []entry

// OfTopic leaves out the appends that were made to a log with another topic id.
func (a Appends) OfTopic(id string) Appends {
	return slices.DeleteFunc(slices.Clone(a), func(e entry) bool { return e.TopicID != "" && e.TopicID != id })
}

// Replayed describes a log's appends.
type Replayed struct {
	// They hold the offsets from First up to End. Epoch is the last batch's leader epoch.
	First, End int64
	Epoch      int32
	// Restored is how many of their bytes the segments lacked.
	Restored int64
	// Segments has the bases of those segments. What the page cache has of them is what the disk has.
	Segments []int64
}

// Replay leaves a segment as it is if no crash explains how it differs from the journal.
var (
	// ErrOverwritten is the error for a segment that has other sound batches than the journal.
	ErrOverwritten = errors.New("another program has written to the log since the journal did")
	// ErrGap is the error for a segment that lacks bytes which were synced before an entry was made.
	ErrGap = errors.New("the log is older than the journal, as in a copy of a running broker's directory")
)

// Replay writes what the log's segments lack, and syncs them. With dryRun it only compares. It
// passes over a segment that retention has deleted, for which open fails with fs.ErrNotExist.
func (a Appends) Replay(dryRun bool, open func(segment int64) (disk.File, error)) (r Replayed, err error) {
	if len(a) == 0 {
		return r, nil
	}
	r.First = batch.Batch(a[0].batches).BaseOffset()
	for b := range batch.All(a[len(a)-1].batches) {
		r.End, r.Epoch = b.NextOffset(), b.LeaderEpoch()
	}
	for len(a) > 0 {
		n := 1
		for n < len(a) && a[n].Segment == a[0].Segment {
			n++
		}
		f, err := open(a[0].Segment)
		if err == nil {
			var size int
			size, err = a[:n].replayOn(f, dryRun)
			r.Restored, err = r.Restored+int64(size), errors.Join(err, f.Close())
		}
		if err == nil {
			r.Segments = append(r.Segments, a[0].Segment)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return r, err
		}
		a = a[n:]
	}
	return r, nil
}

// replayOn compares all of a segment's appends with it before it writes any.
func (a Appends) replayOn(f disk.File, dryRun bool) (restored int, err error) {
	// A dry run may be beside a running broker, whose cache it leaves alone.
	if !dryRun {
		// The sync comes first, since dirty pages stay in the cache, and may hide a failed write.
		if err := cmp.Or(f.Sync(), f.DropCache()); err != nil {
			return 0, err
		}
	}
	size, err := f.Size()
	if err != nil {
		return 0, err
	}
	var lacking Appends
	var buf []byte
	for _, e := range a {
		if e.Position > size && !e.afterDamage {
			return 0, ErrGap
		}
		size = max(size, e.Position+int64(len(e.batches)))
		buf = slices.Grow(buf[:0], len(e.batches))[:len(e.batches)]
		n, err := f.ReadAt(buf, e.Position)
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
		if bytes.Equal(buf[:n], e.batches) {
			continue
		}
		if isOverwritten(f, e) {
			return 0, ErrOverwritten
		}
		lacking, restored = append(lacking, e), restored+len(e.batches)
	}
	if dryRun || len(lacking) == 0 {
		return restored, nil
	}
	for _, e := range lacking {
		if _, err := f.WriteAt(e.batches, e.Position); err != nil {
			return 0, err
		}
	}
	return restored, f.Sync()
}

// isOverwritten reports whether the segment has a sound batch in the place of one of the entry's,
// and not the same one. No crash leaves that: it cuts a file short, or leaves sectors unwritten.
func isOverwritten(f disk.File, e entry) bool {
	size, _ := f.Size() // a disk that fails here fails the write that follows too
	at := e.Position
	for ours := range batch.All(e.batches) {
		prefix := make(batch.Batch, batch.PrefixSize)
		if _, err := f.ReadAt(prefix, at); err == nil && prefix.Size() > len(prefix) && at+int64(prefix.Size()) <= size {
			whole := make([]byte, prefix.Size())
			_, readErr := f.ReadAt(whole, at)
			if theirs, err := batch.Next(whole); readErr == nil && err == nil && theirs.CheckCRC() == nil && theirs.CRC() != ours.CRC() {
				return true
			}
		}
		at += int64(len(ours))
	}
	return false
}
