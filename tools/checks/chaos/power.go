package main

import (
	"context"
	"errors"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// loopDisk is a real file system in an image file, whose power can be cut.
type loopDisk struct{ kind, image, dir string }

// create makes the file system and mounts it. It needs real root.
func (d loopDisk) create(ctx context.Context) error {
	// XFS takes no less than 300 MiB. The image is sparse.
	const size = 320 << 20
	if err := errors.Join(os.MkdirAll(d.dir, 0o755), os.WriteFile(d.image, nil, 0o600), os.Truncate(d.image, size)); err != nil {
		return err
	}
	if err := run(ctx, "mkfs."+d.kind, "-q", d.image); err != nil {
		return err
	}
	return d.mount(ctx)
}

func (d loopDisk) mount(ctx context.Context) error {
	return run(ctx, "mount", "-t", d.kind, "-o", "loop", d.image, d.dir)
}

// mountDisks gives the brokers XFS and ext4 in turn if power cuts are among the faults. A broker
// for which that is not possible gets a file system in memory, and no power cuts.
func (c *campaign) mountDisks(ctx context.Context, box *sandbox) error {
	c.disks = map[*harness.Broker]loopDisk{}
	wanted := slices.ContainsFunc(c.menu, func(f fault) bool { return strings.HasPrefix(f.name, "power-cut") })
	var rest []*harness.Broker
	for i, b := range c.cluster.Brokers {
		d := loopDisk{kind: []string{"xfs", "ext4"}[i%2], image: filepath.Join(b.Dir, "disk.img"), dir: b.LogDirs()[0]}
		if !wanted || !isZurau(b) {
			rest = append(rest, b)
		} else if err := d.create(ctx); err != nil {
			log.Printf("skipping power cuts of %s, which need real root, loop devices and mkfs.%s: %v", b.Name, d.kind, err)
			rest = append(rest, b)
		} else {
			c.disks[b], box.disks = d, append(box.disks, d.dir)
		}
	}
	return box.mountDisks(ctx, rest, "256m")
}

func (r *round) hasLoopDisk(b *harness.Broker) bool { return r.disks[b] != loopDisk{} }

// powerCut cuts one broker's power. Half of the time it is back before anyone may have noticed.
func (r *round) powerCut(ctx context.Context) (string, error) {
	return r.hit(r.hasLoopDisk, func(b *harness.Broker) error {
		if err := r.cutPower(ctx, b); err != nil || r.random.IntN(2) == 0 {
			return err
		}
		r.launched = append(r.launched, b)
		return b.Launch(ctx)
	})
}

func (r *round) powerCutAll(ctx context.Context) (string, error) {
	if all := len(r.cluster.Brokers); len(r.spare) < all || len(r.disks) < all {
		return "", errNoTarget
	}
	r.spare = nil
	return "every broker", r.cutPower(ctx, r.cluster.Brokers...)
}

// cutPower leaves the brokers dead, and their disks mounted again with only what had been synced.
func (r *round) cutPower(ctx context.Context, brokers ...*harness.Broker) (err error) {
	err = harness.CutPower(brokers...)
	for _, b := range brokers {
		err = errors.Join(err, run(ctx, "umount", r.disks[b].dir), r.disks[b].mount(ctx))
	}
	return err
}
