package disk

import (
	"syscall"
	_ "unsafe" // for go:linkname
)

// The runtime keeps these two for callers outside it: go.dev/issue/67401.

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()

// fdatasync is the system call, made as one that is known to block. The usual way keeps the
// thread's processor, and the goroutines queued on it, until the runtime's monitor notices.
// With a few fsyncs at once that is every processor.
func fdatasync(fd int) error {
	if errno := blockInFdatasync(uintptr(fd)); errno != 0 {
		return errno
	}
	return nil
}

//go:nosplit
//go:norace
func blockInFdatasync(fd uintptr) syscall.Errno {
	entersyscallblock()
	_, _, errno := syscall.RawSyscall6(syscall.SYS_FDATASYNC, fd, 0, 0, 0, 0, 0)
	exitsyscall()
	return errno
}
