package logstore

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zurau-mq/zurau/logstore/disk"
	"github.com/zurau-mq/zurau/logstore/logfile"
	"github.com/zurau-mq/zurau/logstore/segment"
)

// onTarget judges the error of I/O on the future directory, which a cancellation takes away.
func (m *move) onTarget(err error) error {
	if err != nil && !m.wanted() {
		return errInterrupted
	}
	return m.to.fault(err)
}

// catchUp copies what the log holds now, and returns how many bytes that were.
func (m *move) catchUp() (total int64, err error) {
	segments := m.log.segments.List()
	size := segments.Active().Size()
	for i, s := range segments {
		for n := 1; n > 0 && (i < len(segments)-1 || m.copied[s] < size); {
			if n, err = m.copyChunk(s); err == nil {
				err = m.log.store.mover.spend(n)
			}
			if err != nil {
				return 0, err
			}
			total += int64(n)
		}
	}
	return total, nil
}

// copyChunk copies the next bytes of a segment, and returns how many that were.
func (m *move) copyChunk(s *segment.Segment) (int, error) {
	l, name, pos := m.log, segmentName(s), m.copied[s]
	var chunk []byte
	var info segment.Info
	err := l.segments.Reading(func() (err error) {
		// Retention may have deleted the segment.
		if err := l.writable(); err != nil || !slices.Contains(l.segments.List(), s) {
			return err
		}
		if l.generation.Load() != m.generation || !m.wanted() {
			return errInterrupted
		}
		info = s.Info()
		chunk, err = m.read(name, pos, info.Size)
		return err
	})
	if err != nil || chunk == nil {
		return 0, err
	}
	// The log is not held meanwhile, since the other disk may hang.
	if err := m.write(name, pos, chunk); err != nil {
		return 0, err
	}
	m.copied[s] += int64(len(chunk))
	m.size.Add(int64(len(chunk)))
	if m.copied[s] == info.Size {
		m.offset.Store(info.End)
	}
	return len(chunk), nil
}

func segmentName(s *segment.Segment) string {
	return filepath.Base(logfile.Path("", s.Base(), logfile.Log))
}

// read returns the chunk at pos of one of the log's files, which has the given size.
func (m *move) read(name string, pos, size int64) ([]byte, error) {
	l, chunk := m.log, m.buf[:min(size-pos, segment.ChunkBytes)]
	return chunk, l.dir.fault(disk.WithFile(l.store.fs, filepath.Join(l.path, name), os.O_RDONLY, func(f disk.File) error {
		_, err := f.ReadAt(chunk, pos)
		return err
	}))
}

func (m *move) write(name string, pos int64, chunk []byte) error {
	return m.onTarget(disk.WithFile(m.log.store.fs, filepath.Join(m.path, name), os.O_WRONLY|os.O_CREATE, func(f disk.File) error {
		_, err := f.WriteAt(chunk, pos)
		return err
	}))
}

// copyFile copies one of the log's files from pos up to size.
func (m *move) copyFile(name string, pos, size int64) error {
	for {
		chunk, err := m.read(name, pos, size)
		if err == nil {
			err = m.write(name, pos, chunk)
		}
		pos += int64(len(chunk))
		if err != nil || pos == size {
			return err
		}
	}
}

// prune removes the copy's files but for the given segments'.
func (m *move) prune(segments segment.List) error {
	fsys := m.log.store.fs
	keep := map[int64]bool{}
	for _, s := range segments {
		keep[s.Base()] = true
	}
	files, err := fsys.ReadDir(m.path)
	for _, file := range files {
		if base, _, ok := logfile.ParseName(file.Name()); err == nil && (!ok || !keep[base]) {
			err = fsys.Remove(filepath.Join(m.path, file.Name()))
		}
	}
	return err
}

func (m *move) syncTarget() error {
	fsys := m.log.store.fs
	files, err := fsys.ReadDir(m.path)
	for _, file := range files {
		if err == nil {
			err = disk.WithFile(fsys, filepath.Join(m.path, file.Name()), os.O_RDWR, disk.File.Sync)
		}
	}
	if err != nil {
		return err
	}
	return fsys.SyncDir(m.path)
}

// copyRest completes the copy, durably. It needs all of the log's locks.
func (m *move) copyRest() error {
	l, fsys := m.log, m.log.store.fs
	if err := m.onTarget(m.prune(l.segments.List())); err != nil {
		return err
	}
	for _, s := range l.segments.List() {
		if copied, begun := m.copied[s]; !begun || copied < s.Size() {
			if err := m.copyFile(segmentName(s), copied, s.Size()); err != nil {
				return err
			}
		}
	}
	files, err := fsys.ReadDir(l.path)
	if err != nil {
		return l.dir.fault(err)
	}
	for _, file := range files {
		name := file.Name()
		info, err := fsys.Stat(filepath.Join(l.path, name))
		switch {
		case err != nil:
			return l.dir.fault(err)
		case strings.HasSuffix(name, logfile.Log):
			err = m.onTarget(fsys.SetModTime(filepath.Join(m.path, name), info.ModTime()))
		case !info.IsDir():
			err = m.copyFile(name, 0, info.Size())
		}
		if err != nil {
			return err
		}
	}
	return m.onTarget(m.syncTarget())
}
