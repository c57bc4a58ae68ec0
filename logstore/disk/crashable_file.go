package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// memFile is an open file of a Crashable.
type memFile struct {
	disk    *Crashable
	node    *node
	path    string
	access  int
	locking bool
	closed  bool // guarded by disk.mu
}

func (f *memFile) do(op Op, operation func() error) error {
	return f.disk.do(op, f.path, func() error {
		switch {
		case f.closed:
			return fs.ErrClosed
		case op != OpRead && f.access == os.O_RDONLY:
			return syscall.EBADF
		}
		return operation()
	})
}

func (f *memFile) Fd() (int, bool) { return -1, false }

func (f *memFile) Close() error {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if f.closed {
		return pathError("close", f.path, fs.ErrClosed)
	}
	if f.closed = true; f.locking {
		delete(f.disk.locks, f.node)
	}
	return nil
}

func (f *memFile) Size() (size int64, err error) {
	err = f.do(OpRead, func() error {
		size = int64(len(f.node.data))
		return nil
	})
	return size, err
}

func (f *memFile) ReadAt(p []byte, at int64) (n int, err error) {
	err = f.do(OpRead, func() error {
		if at < 0 || f.access == os.O_WRONLY {
			return syscall.EINVAL
		}
		n = copy(p, f.node.data[min(at, int64(len(f.node.data))):])
		return nil
	})
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

// limit is the length that the volume lets the file grow to.
func (f *memFile) limit() int64 { return int64(len(f.node.data)) + f.disk.room() }

func (f *memFile) WriteAt(p []byte, at int64) (n int, err error) {
	err = f.do(OpWrite, func() error {
		if at < 0 {
			return syscall.EINVAL
		}
		if n = int(min(int64(len(p)), max(f.limit()-at, 0))); n > 0 {
			f.disk.edit(f.node, edit{at, slices.Clone(p[:n])})
		}
		if n < len(p) {
			return syscall.ENOSPC
		}
		return nil
	})
	return n, err
}

func (f *memFile) Truncate(size int64) error {
	return f.do(OpTruncate, func() error {
		switch {
		case size < 0:
			return syscall.EINVAL
		case size > f.limit():
			return syscall.ENOSPC
		}
		f.disk.edit(f.node, edit{at: size})
		return nil
	})
}

// Reserve checks that the range would fit now, but holds no space.
func (f *memFile) Reserve(offset, length int64) error {
	return f.do(OpWrite, func() error {
		if offset+length > f.limit() {
			return syscall.ENOSPC
		}
		return nil
	})
}

func (f *memFile) Sync() error {
	return f.disk.attempt(OpSync, f.path, func(injected error) error {
		switch {
		case f.closed:
			return fs.ErrClosed
		case injected != nil:
			f.node.edits, f.node.lost = nil, true
			return injected
		}
		f.disk.sync(f.node)
		return nil
	})
}

func (f *memFile) DropCache() error {
	return f.do(OpRead, func() error {
		n := f.node
		if !n.lost {
			return nil
		}
		content := slices.Clone(n.syncedData)
		for _, e := range n.edits {
			content = e.apply(content)
		}
		clear(n.data[copy(n.data, content):])
		n.show(0, n.data)
		n.lost = false
		return nil
	})
}

// memMapping is a copy of a file that each write keeps current. It is anonymous
// memory, so a mapping far longer than its file costs nothing, and a use after
// Close faults as it would with a real file.
type memMapping struct {
	file  *memFile
	bytes []byte
}

func (f *memFile) Map(length int) (mapping Mapping, err error) {
	err = f.do(OpRead, func() error {
		if f.access == os.O_WRONLY {
			return syscall.EACCES
		}
		bytes, err := unix.Mmap(-1, 0, length, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
		if err != nil {
			return err
		}
		copy(bytes, f.node.data)
		m := &memMapping{file: f, bytes: bytes}
		f.node.mappings, mapping = append(f.node.mappings, m), m
		return nil
	})
	return mapping, err
}

func (m *memMapping) Bytes() []byte { return m.bytes }

func (m *memMapping) Close() error {
	m.file.disk.mu.Lock()
	defer m.file.disk.mu.Unlock()
	n := m.file.node
	i := slices.Index(n.mappings, m)
	if i < 0 {
		return errors.New("the mapping is already closed")
	}
	n.mappings = slices.Delete(n.mappings, i, i+1)
	return unix.Munmap(m.bytes)
}
