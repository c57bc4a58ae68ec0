package harness

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// CutPower kills brokers whose log directory is XFS or ext4 on a loop device. Once that is
// mounted anew, it has only what had been synced.
func CutPower(brokers ...*Broker) (err error) {
	// They are paused first, since a machine without power does not see its disk fail.
	for _, b := range brokers {
		b.Pause()
	}
	for _, b := range brokers {
		err = errors.Join(err, shutDown(b.LogDirs()[0]))
	}
	KillBrokers(brokers...)
	return err
}

// shutDown ends all writing at once. Neither dirty pages nor the file system's own log reach the image.
func shutDown(dir string) error {
	const (
		goingDown, noLogFlush = 0x8004587d, 2 // FS_IOC_SHUTDOWN, which XFS and ext4 share
		loopMajor             = 7
	)
	root, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	// Were the mount missing, the call would shut down one of the machine's own file systems.
	var own, parent unix.Stat_t
	if err := errors.Join(unix.Fstat(int(root.Fd()), &own), unix.Stat(filepath.Dir(dir), &parent)); err != nil {
		return err
	}
	if own.Dev == parent.Dev || unix.Major(uint64(own.Dev)) != loopMajor { //nolint:unconvert // its type differs on macOS
		return fmt.Errorf("no loop device is mounted at %s", dir)
	}
	return unix.IoctlSetPointerInt(int(root.Fd()), goingDown, noLogFlush)
}
