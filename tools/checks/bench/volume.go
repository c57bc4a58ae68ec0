package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/zurau-mq/zurau/tools/checks/harness"
)

const insideVariable = "ZURAU_BENCH_INSIDE"

// enterMountNamespace runs this program anew where its mounts end with it, and returns only there.
func enterMountNamespace() error {
	if os.Getenv(insideVariable) != "" {
		return nil
	}
	unshare, err := exec.LookPath("unshare")
	_, xfsErr := exec.LookPath("mkfs.xfs")
	if err != nil || xfsErr != nil || os.Geteuid() != 0 {
		return errors.New("the cloud rows need root, util-linux and xfsprogs; -local leaves them out")
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return syscall.Exec(unshare, slices.Concat([]string{unshare, "--mount", self}, os.Args[1:]), append(os.Environ(), insideVariable+"=1"))
}

// volume is a mounted model of a cloud volume.
type volume struct {
	server *harness.Process
	device string // such as loop0
}

// mountVolumes puts each broker's log directory on a volume of its own.
func (g *rig) mountVolumes(ctx context.Context, speed volumeSpeed) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	for _, b := range g.cluster.Brokers {
		server, err := harness.Command{Args: []string{self, volumeCommand, speed.String(), b.LogDirs()[0]}}.Start()
		if err != nil {
			return err
		}
		v := &volume{server: server}
		g.volumes = append(g.volumes, v)
		if err := server.WaitForOutput(ctx, volumeReady); err != nil {
			return err
		}
		_, device, _ := strings.Cut(server.Stdout(), volumeReady)
		v.device = strings.TrimSpace(device)
	}
	return nil
}

func (g *rig) unmountVolumes() (err error) {
	for _, v := range g.volumes {
		result, stopErr := v.server.Stop(context.Background())
		if stopErr == nil && result.Status != 0 {
			stopErr = fmt.Errorf("unmounting %s: %s", v.device, result.Stderr)
		}
		err = errors.Join(err, stopErr)
	}
	g.volumes = nil
	return err
}

// remount mounts the volume anew, with nothing of it in memory.
func (v *volume) remount(ctx context.Context, dir string) error {
	// The loop device goes when its last user does.
	device, err := os.Open("/dev/" + v.device)
	if err != nil {
		return err
	}
	defer func() { _ = device.Close() }()
	_, err = harness.Command{Args: []string{"sh", "-ec", `umount "$1"; mount "$0" "$1"`, device.Name(), dir}}.Output(ctx)
	return err
}

// written is how many MiB the average volume has been given, the file system's own writes included.
func (g *rig) written() (mebibytes float64) {
	const sectorsWritten, sectorBytes = 6, 512
	for _, v := range g.volumes {
		stat, _ := os.ReadFile("/sys/block/" + v.device + "/stat")
		if fields := strings.Fields(string(stat)); len(fields) > sectorsWritten {
			sectors, _ := strconv.ParseFloat(fields[sectorsWritten], 64)
			mebibytes += sectors * sectorBytes / mib / float64(len(g.volumes))
		}
	}
	return mebibytes
}
