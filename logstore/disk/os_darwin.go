package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Direct is Open's flag to bypass the page cache, which macOS does not have.
const Direct = 0

const noAccessTime = 0

// SyncAll implements FS. macOS has no syncfs, but its plain fsync is cheap, as
// it stops at the drive's cache; SyncDir then flushes that cache once.
func (o OS) SyncAll(dir string) error {
	err := filepath.WalkDir(dir+"/", func(path string, _ fs.DirEntry, err error) error {
		var f *osFile
		if err == nil {
			f, err = openOS(path, os.O_RDONLY)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil {
			return err
		}
		return errors.Join(f.control("fsync", unix.Fsync), f.Close())
	})
	if err != nil {
		return err
	}
	return o.SyncDir(dir)
}

// Reserve does nothing: F_PREALLOCATE cannot name a range, so repeated calls
// would pile up space.
func (f *osFile) Reserve(_, _ int64) error { return nil }

func (f *osFile) DropCache() error {
	size, err := f.Size()
	if err != nil || size == 0 {
		return err
	}
	m, err := f.Map(int(size))
	if err != nil {
		return err
	}
	return errors.Join(pathError("msync", f.Name(), unix.Msync(m.Bytes(), unix.MS_INVALIDATE)), m.Close())
}

// lock uses flock, which on macOS conflicts with Java's fcntl lock, and with a
// second broker in this process.
func lock(fd int) error { return unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) }

// readInLargePieces has nothing to ask of macOS.
func readInLargePieces(int, []byte) {}

// Load does nothing: macOS has no call that waits for a mapping's pages.
func Load([]byte, int64, int64) {}

// ReadOnFrom does nothing, since macOS reads no large pieces.
func ReadOnFrom([]byte, int64) {}

// Resident takes every byte to be in memory, since Load could do nothing about one that is not.
func Resident([]byte, int64) bool { return true }
