//go:build interop

package interop

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zurau-mq/zurau/tools/checks/harness"
)

const shipped = "../../../scripts/"

// An image is the last stage of the Containerfile, in a folder. This machine's /usr stands in for its base.
type image struct {
	*rig
	root, workdir                 string
	env, volumes, entrypoint, cmd []string
}

func (r *rig) buildImage() *image {
	r.Helper()
	im := &image{rig: r, root: r.path("image")}
	text := string(must(os.ReadFile(shipped + "Containerfile"))(r))
	for line := range strings.Lines(text[strings.LastIndex(text, "\nFROM "):]) {
		switch word, rest, _ := strings.Cut(strings.TrimSpace(line), " "); word {
		case "ENV":
			im.env = append(im.env, strings.Fields(rest)...)
		case "VOLUME":
			im.volumes = strings.Fields(rest)
		case "WORKDIR":
			im.workdir = rest
		case "ENTRYPOINT":
			r.ok(json.Unmarshal([]byte(rest), &im.entrypoint))
		case "CMD":
			r.ok(json.Unmarshal([]byte(rest), &im.cmd))
		}
	}
	const script = `"$0" "$1" "$2" && cd "$2" && mkdir usr proc dev && mkdir -m 1777 tmp && touch etc/hosts dev/null && ln -s usr/bin usr/lib usr/lib64 .`
	binary := filepath.Join(must(harness.BinDir())(r), "zurau")
	must(harness.Command{Args: []string{"sh", "-c", script, shipped + "container/install.sh", binary, im.root}}.Output(r.ctx))(r)
	return im
}

// A container has a network namespace, and sees only the image and its own volumes.
type container struct {
	*image
	host *harness.Host
	env  []string
	// user is UID:GID, and root if empty.
	user string
	// mounts has the volumes' names by path.
	mounts  map[string]string
	process *harness.Process
}

// volume gives the folder of a volume. As with Docker, a new one starts as a copy of the image's folder.
func (im *image) volume(name, target string) string {
	im.Helper()
	dir := im.path("volumes/" + name)
	const script = `mkdir -p "$0" && { [ -e "$1" ] || { mkdir -p "$1" && cp -a "$0/." "$1"; }; }`
	must(harness.Command{Args: []string{"sh", "-c", script, im.root + target, dir}}.Output(im.ctx))(im.rig)
	return dir
}

// anonymous names the volume that Docker makes for one of the image's.
func (c *container) anonymous(target string) string {
	return fmt.Sprintf("%x/_data", sha256.Sum256([]byte(c.host.Name+target)))
}

// command is docker exec. The mounts are private to it, and end with it.
func (c *container) command(args ...string) harness.Command {
	c.Helper()
	script := `mount --bind -o ro /usr "$0/usr" && mount --rbind /proc "$0/proc" && mount --bind /dev/null "$0/dev/null" && mount --bind /etc/hosts "$0/etc/hosts"`
	mounts := map[string]string{}
	for _, target := range c.volumes {
		mounts[target] = c.anonymous(target)
	}
	maps.Copy(mounts, c.mounts)
	for target, name := range mounts {
		script += fmt.Sprintf(` && mount --bind '%s' "$0%s"`, c.volume(name, target), target)
	}
	script += ` && exec chroot --userspec=` + cmp.Or(c.user, "0:0") + ` "$0" /usr/bin/env -i -C ` + c.workdir + ` "$@"`
	return harness.Command{Args: slices.Concat([]string{"unshare", "--mount", "sh", "-c", script, c.root}, c.image.env, c.env, args), Host: c.host}
}

func (c *container) start(args []string) {
	c.Helper()
	if len(args) == 0 {
		args = c.cmd
	}
	c.process = c.spawn(c.host.Name, c.command(slices.Concat(c.entrypoint, args)...))
}

// await waits for a command to succeed while the container runs.
func (c *container) await(args ...string) {
	c.Helper()
	c.wait(strings.Join(args, " "), func() error {
		if !c.process.Running() {
			return harness.Fatal(fmt.Errorf("%s ended:\n%s", c.host.Name, c.process.Stderr()))
		}
		_, err := c.command(args...).Output(c.ctx)
		return err
	})
}

func (c *container) shell(line string) { c.Helper(); c.await("sh", "-c", line) }

// produce writes a line to the topic "kept".
func (c *container) produce(servers, line string) {
	c.Helper()
	c.shell("echo " + line + " | kafka-console-producer.sh --bootstrap-server " + servers + " --topic kept")
}

// wantKept reads the topic "kept" from its start.
func (c *container) wantKept(servers string, lines ...string) {
	c.Helper()
	got := must(c.command("kafka-console-consumer.sh", "--bootstrap-server", servers, "--topic", "kept", "--partition", "0",
		"--offset", "earliest", "--max-messages", fmt.Sprint(len(lines))).Output(c.ctx))(c.rig)
	if !slices.Equal(strings.Fields(got), lines) {
		c.Fatalf("%s reads %q, want %q", c.host.Name, got, lines)
	}
}

// wantUser checks whom the container's process runs as.
func (c *container) wantUser(uid int) {
	c.Helper()
	status := string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", c.process.Pid())))(c.rig))
	if !strings.Contains(status, fmt.Sprintf("Uid:\t%d\t%[1]d\t%[1]d", uid)) {
		c.Errorf("%s should run as user %d:\n%s", c.host.Name, uid, status)
	}
}

func (c *container) stop() {
	c.Helper()
	if result := must(c.process.Stop(c.ctx))(c.rig); result.Status != 0 || strings.Contains(result.Stderr, "names no setting") {
		c.Fatalf("%s ended with status %d:\n%s", c.host.Name, result.Status, result.Stderr)
	}
}

// get asks the HTTP port from outside, as a probe or Prometheus does.
func (c *container) get(login, path string, port int) ([]byte, error) {
	return harness.HTTPGet(c.ctx, fmt.Sprintf("http://%s%s:%d%s", login, c.host.IP, port, path))
}
