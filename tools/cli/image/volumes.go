package image

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/zurau-mq/zurau/broker/config"
)

// ownUser runs the broker unless its data is another user's.
const ownUser = 65532

// usualDirs are where this image, Confluent's and Bitnami's keep the data.
func usualDirs() []string {
	return []string{"/data/broker", "/var/lib/kafka/data", "/bitnami/kafka/data"}
}

// findData returns the log directories. Unless a setting names them, there is one: the usual one that has
// a broker's data, or else the one on the user's volume: elsewhere, data would end with the container.
func (b *container) findData() ([]string, error) {
	found := slices.DeleteFunc(usualDirs(), func(dir string) bool { return b.file(dir, "meta.properties") == "" })
	if dirs := config.SplitList(cmp.Or(b.given["log.dirs"], b.given["log.dir"])); len(dirs) > 0 {
		if own := usualDirs()[0]; slices.Contains(found, own) && b.file(dirs[0], "meta.properties") == "" && !slices.Contains(dirs, own) {
			return nil, fmt.Errorf("log.dirs names %s, which has no broker's data, but %s has: set log.dirs to that, or move it away", dirs[0], own)
		}
		b.given["log.dirs"] = strings.Join(dirs, ",")
		return dirs, nil
	}
	if len(found) == 0 {
		mounts, err := os.ReadFile(filepath.Join(b.root, "/proc/self/mountinfo"))
		if err != nil {
			return nil, err
		}
		found = slices.DeleteFunc(usualDirs(), func(dir string) bool { return !onUsersVolume(string(mounts), dir) })
	}
	if len(found) > 1 {
		return nil, fmt.Errorf("the data could belong in %s: set KAFKA_LOG_DIRS to one of them", strings.Join(found, " or "))
	}
	return append(found, usualDirs()[0])[:1], nil
}

// anonymous matches the source of a volume that Docker, Podman or containerd made for the image's VOLUME.
var anonymous = regexp.MustCompile(`(^|/volumes)/[0-9a-f]{64}(/_data)?$`)

func onUsersVolume(mountinfo, dir string) bool {
	for line := range strings.Lines(mountinfo) {
		const source, target = 3, 4
		if f := strings.Fields(line); len(f) > target && strings.HasPrefix(dir+"/", f[target]+"/") && !anonymous.MatchString(f[source]) {
			return true
		}
	}
	return false
}

// file returns the path of a file if it exists, and else "".
func (b *container) file(dir, name string) string {
	path := filepath.Join(b.root, dir, name)
	if _, err := os.Stat(path); err != nil {
		return ""
	}
	return path
}

// becomeOwnerOf gives up root for the user who owns the data, since each image has another.
func becomeOwnerOf(dirs []string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	uid, gid, err := claim(dirs)
	if err != nil {
		return err
	}
	if err := errors.Join(syscall.Setgroups([]int{gid}), syscall.Setgid(gid), syscall.Setuid(uid)); err != nil {
		return fmt.Errorf("becoming user %d, who owns %s: %w", uid, strings.Join(dirs, ","), err)
	}
	return nil
}

// claim returns the owner of the first directory that has one, or else ownUser. It gives that user
// the directories of root's without a broker's data, as Docker makes them for new bind mounts.
func claim(dirs []string) (uid, gid int, err error) {
	uid, gid = ownUser, ownUser
	var unowned []string
	for _, dir := range slices.Backward(dirs) {
		// Kafka may have written into a directory that is open to all.
		path := filepath.Join(dir, "meta.properties")
		info, statErr := os.Stat(path)
		for errors.Is(statErr, fs.ErrNotExist) && path != filepath.Dir(path) {
			path = filepath.Dir(path)
			info, statErr = os.Stat(path)
		}
		if statErr != nil {
			continue // A broken disk is the broker's to report, and it may run without.
		}
		if owner := info.Sys().(*syscall.Stat_t); owner.Uid == 0 && info.IsDir() {
			unowned = append(unowned, dir)
		} else {
			uid, gid = int(owner.Uid), int(owner.Gid)
		}
	}
	for _, dir := range unowned {
		err = errors.Join(err, os.MkdirAll(dir, 0o755), os.Chown(dir, uid, gid))
	}
	if len(unowned) < len(dirs) {
		err = nil // The broker reports a directory that it cannot write to.
	}
	return uid, gid, err
}
