//go:build interop

package interop

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// roleVariable makes the test binary a franz-go application, so that kill -9 can end one.
const roleVariable = "ZURAU_INTEROP_ROLE"

func TestMain(m *testing.M) {
	roles := map[string]func(context.Context, []string) error{"member": runMember, "worker": runWorker, "text": runText}
	run, ok := roles[os.Getenv(roleVariable)]
	if !ok {
		os.Exit(m.Run())
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	if err := run(ctx, os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// sized is the first value under -short, and otherwise the second.
func sized[T any](short, full T) T {
	if testing.Short() {
		return short
	}
	return full
}

// cases is all of them, or under -short the first n.
func cases[T any](n int, all ...T) []T { return all[:sized(n, len(all))] }

// rig is a test with its cluster. Its methods end the test on a failure.
type rig struct {
	*testing.T
	*harness.Cluster
	ctx context.Context
}

// newRig lays a cluster out, and starts nothing.
func newRig(t *testing.T, opts harness.Options) *rig {
	t.Helper()
	t.Parallel()
	return &rig{t, harness.NewFor(t, opts), t.Context()}
}

func startRig(t *testing.T, opts harness.Options) *rig {
	t.Helper()
	r := newRig(t, opts)
	r.ok(r.Start(r.ctx))
	return r
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// must(f())(r) is f's result.
func must[T any](value T, err error) func(*rig) T {
	return func(r *rig) T {
		r.Helper()
		r.ok(err)
		return value
	}
}

func (r *rig) wait(what string, check func() error) {
	r.Helper()
	r.ok(harness.Wait(r.ctx, what, func(context.Context) error { return check() }))
}

func (r *rig) client(opts ...kgo.Opt) *kgo.Client {
	r.Helper()
	client := must(r.Client(opts...))(r)
	r.Cleanup(client.Close)
	return client
}

func (r *rig) createTopic(name string, partitions int) {
	r.Helper()
	must(r.CreateTopic(r.ctx, harness.Topic{Name: name, Partitions: partitions}))(r)
}

// spawn starts a command, which ends with the test at the latest. If the test
// fails, its output is kept with the cluster's files.
func (r *rig) spawn(name string, cmd harness.Command) *harness.Process {
	r.Helper()
	p := must(cmd.Start())(r)
	r.Cleanup(func() {
		p.Kill()
		if r.Failed() {
			file := filepath.Join(r.Dir, fmt.Sprintf("%s-%d.log", name, p.Pid()))
			r.ok(os.WriteFile(file, []byte(p.Stderr()+p.Stdout()), 0o644))
		}
	})
	return p
}

// role runs the test binary as one of TestMain's applications.
func (r *rig) role(name string, args ...string) harness.Command {
	return harness.Command{Args: append([]string{must(os.Executable())(r)}, args...), Env: []string{roleVariable + "=" + name, r.applicationsVariable()}}
}

// loginVariable names a Java client's properties. If the file exists, group members log in as it says.
const loginVariable = "ZURAU_INTEROP_LOGIN"

func (r *rig) applicationsVariable() string {
	return loginVariable + "=" + r.path("applications.properties")
}

// The kinds of coordinator, as FindCoordinator numbers them.
const (
	groupCoordinator int8 = iota
	transactionCoordinator
)

// coordinator waits for a running broker to coordinate a group or a transactional id.
func (r *rig) coordinator(kind int8, key string) (b *harness.Broker) {
	r.Helper()
	r.wait("a coordinator of "+key, func() error {
		req := &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorType: kind, CoordinatorKey: key}
		resp, err := req.RequestWith(r.ctx, r.Running()[0])
		if err != nil {
			return err
		}
		if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
			return err
		}
		if b = r.Broker(resp.NodeID); !b.Running() {
			return fmt.Errorf("%s is down", b.Name)
		}
		return nil
	})
	return b
}

// rejoin starts a broker again, and waits until it is back in the topics' ISRs.
func (r *rig) rejoin(b *harness.Broker, topics ...string) {
	r.Helper()
	r.ok(b.Start(r.ctx))
	for _, topic := range topics {
		must(r.WaitInSync(r.ctx, topic))(r)
	}
}

// sampleLines is megabytes of real text. It has no empty lines, since kcat sends none.
func (r *rig) sampleLines() []string {
	r.Helper()
	return strings.FieldsFunc(must(harness.SampleText(r.ctx))(r), func(c rune) bool { return c == '\n' })
}

// poll waits for at least one record.
func (r *rig) poll(client *kgo.Client) []*kgo.Record {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.ctx, harness.WaitTimeout)
	defer cancel()
	for {
		fetches := client.PollFetches(ctx)
		r.ok(fetches.Err())
		if records := fetches.Records(); len(records) > 0 {
			return records
		}
	}
}
