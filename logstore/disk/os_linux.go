package disk

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Direct is Open's flag to bypass the page cache, where the file system can. Each write's
// memory, position and length must then be multiples of 4 KiB. It does not replace Sync.
const Direct = unix.O_DIRECT

const noAccessTime = unix.O_NOATIME

// SyncAll implements FS. It syncs the whole volume.
func (OS) SyncAll(dir string) error {
	d, err := openOS(dir, os.O_RDONLY)
	if err != nil {
		return err
	}
	if err := errors.Join(d.control("syncfs", unix.Syncfs), d.Close()); err != nil {
		return err
	}
	var system unix.Utsname
	if unix.Uname(&system) != nil || !syncfsReportsErrors(unix.ByteSliceToString(system.Release[:])) {
		return ErrUnconfirmed
	}
	return nil
}

// syncfsReportsErrors judges a kernel by its release. Linux reports failed writes
// of files since 5.8, and a failed commit of the file system's journal since 5.17.
func syncfsReportsErrors(release string) bool {
	var major, minor int
	_, err := fmt.Sscanf(release, "%d.%d", &major, &minor)
	return err == nil && (major > 5 || major == 5 && minor >= 17)
}

func (f *osFile) Sync() error { return f.control("fdatasync", unix.Fdatasync) }

func (f *osFile) Reserve(offset, length int64) error {
	err := f.control("fallocate", func(fd int) error {
		return unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE, offset, length)
	})
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

func (f *osFile) DropCache() error {
	return f.control("fadvise", func(fd int) error { return unix.Fadvise(fd, 0, 0, unix.FADV_DONTNEED) })
}

// lock takes an open-file-description lock. It conflicts with Java's classic
// fcntl lock, and unlike that one also with a second broker in this process.
func lock(fd int) error {
	return unix.FcntlFlock(uintptr(fd), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
}

// readInLargePieces makes a fault on a cold mapping read megabytes, into large pages, which is
// several times cheaper than page by page. A kernel that cannot do so refuses, and loses nothing.
func readInLargePieces(fd int, mapping []byte) {
	_ = unix.Madvise(mapping, unix.MADV_HUGEPAGE)
	_ = unix.Fadvise(fd, 0, 0, unix.FADV_SEQUENTIAL)
}

// Load waits until a range of a mapping's bytes is in memory. A goroutine that waits for the disk
// in a page fault keeps its processor, and holds up every garbage collection. One that waits here
// does neither. A failure is left for the read to meet.
func Load(mapping []byte, from, to int64) {
	_ = unix.Madvise(mapping[pageStart(from):to], unix.MADV_POPULATE_READ)
}

// ReadOnFrom tells the kernel that a cold mapping will be read from a position on, and not before it.
// A fault there would read the whole large piece around it, which is most of a log's cost at a start.
func ReadOnFrom(mapping []byte, pos int64) {
	// The kernel shortens one request to the device's read-ahead, which is seldom less than step.
	const pieceBytes, step = 2 << 20, 128 << 10
	end := min(int64(len(mapping)), (pos+pieceBytes-1)&^(pieceBytes-1))
	for at := pageStart(pos); at < end; at += step {
		_ = unix.Madvise(mapping[at:min(at+step, end)], unix.MADV_WILLNEED)
	}
}

// Resident reports whether a mapping's byte is in memory, or if that cannot be told.
func Resident(mapping []byte, pos int64) bool {
	var state byte
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&mapping[pageStart(pos)])), 1, uintptr(unsafe.Pointer(&state)))
	return errno != 0 || state&1 != 0
}

func pageStart(pos int64) int64 { return pos &^ int64(os.Getpagesize()-1) }
