package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// ownZurau is a cluster for what Kafka does not promise.
func ownZurau(t *testing.T, opts harness.Options) *env {
	t.Helper()
	if harness.DefaultKind() != harness.Zurau {
		t.Skip("Kafka fails a directory for any error, and waits for a hung one")
	}
	return own(t, opts)
}

func (e *env) probe(b *harness.Broker, path string) int {
	e.Helper()
	resp := must(http.DefaultClient.Do(must(http.NewRequestWithContext(e.ctx, http.MethodGet, "http://"+b.HTTPAddr+path, nil))(e)))(e)
	e.ok(resp.Body.Close())
	return resp.StatusCode
}

func (e *env) hasLogged(b *harness.Broker, text string) bool {
	e.Helper()
	return strings.Contains(string(must(os.ReadFile(b.LogFile()))(e)), text)
}

func (e *env) noDirectoryFailed() {
	e.Helper()
	for _, b := range e.Brokers {
		e.assert(b.Running() && !e.hasLogged(b, "directory has failed"), "a log directory of %s has failed", b.Name)
	}
}

func TestPausingAllBrokersFailsNoDirectory(t *testing.T) {
	e := ownZurau(t, harness.Options{Brokers: 3, Settings: settings{"replica.lag.time.max.ms": "600", "replica.high.watermark.checkpoint.interval.ms": "1"}})
	topic := e.busyTopic(harness.Topic{Partitions: 3})
	for range 3 {
		for _, b := range e.Brokers {
			b.Pause()
		}
		time.Sleep(time.Second) // the length of the pause is the fault
		for _, b := range e.Brokers {
			b.Resume()
		}
		topic.advance()
	}
	e.noDirectoryFailed()
	topic.finish()
}

func TestRunningOutOfDescriptorsFailsNoDirectory(t *testing.T) {
	e := ownZurau(t, harness.Options{Brokers: 1})
	b, admin := e.Broker(1), e.admin()
	kept, doomed := e.topic(harness.Topic{}), e.topic(harness.Topic{})
	kept.write(plain("before"))
	must(admin.DeleteTopic(e.ctx, e.topic(harness.Topic{}).name))(e) // the connection is now open

	var limit unix.Rlimit
	e.ok(unix.Prlimit(b.Process().Pid(), unix.RLIMIT_NOFILE, nil, &limit))
	e.ok(unix.Prlimit(b.Process().Pid(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 0, Max: limit.Max}, nil))
	admin.SetTimeoutMillis(1)
	must(admin.DeleteTopics(e.ctx, doomed.name))(e)
	eventually(e, "the shortage is met", true, func() bool { return e.hasLogged(b, "too many open files") })
	e.ok(unix.Prlimit(b.Process().Pid(), unix.RLIMIT_NOFILE, &limit, nil))

	eventually(e, "the deleted topic's folders", 0, func() int {
		return len(must(filepath.Glob(filepath.Join(b.LogDirs()[0], doomed.name+"-*")))(e))
	})
	kept.write(plain("after"))
	equal(e, "the values", kept.values(), []string{"before", "after"})
	e.noDirectoryFailed()
}

func TestAHungDiskGivesUpItsLeadsUntilItAnswers(t *testing.T) {
	e := ownZurau(t, harness.Options{Brokers: 3, Settings: settings{"replica.lag.time.max.ms": "1000", "replica.high.watermark.checkpoint.interval.ms": "100"}})
	topic, b := e.busyTopic(harness.Topic{Assignment: [][]int32{{1, 2, 3}}}), e.Broker(1)
	release := must(b.HangCheckpoints(e.ctx))(e)
	defer release()
	topic.waitFor("another leader", func(p harness.Partition) bool { return p.Leader > 1 && len(p.ISR) == 2 })
	topic.advance()
	equal(e, "the probes", []int{e.probe(b, "/healthz"), e.probe(b, "/readyz"), e.probe(b, "/metrics"), e.probe(b, "/")}, []int{200, 503, 200, 200})
	eventually(e, "the page names the disk", true, func() bool {
		return strings.Contains(string(must(harness.HTTPGet(e.ctx, "http://"+e.Broker(2).HTTPAddr))(e)), "Broker 1 has a disk that is slow or hung")
	})

	release()
	topic.finish()
	eventually(e, "/readyz", 200, func() int { return e.probe(b, "/readyz") })
	e.noDirectoryFailed()
}

func TestABrokerWithoutAWorkingDirectoryExits(t *testing.T) {
	e := own(t, harness.Options{Brokers: 1, Settings: settings{"replica.high.watermark.checkpoint.interval.ms": "100"}})
	b, topic := e.Broker(1), e.topic(harness.Topic{})
	dir := b.LogDirs()[0]
	e.ok(os.Rename(dir, dir+".gone"))
	e.ok(os.WriteFile(dir, nil, 0o644))
	_, _ = b.Request(e.ctx, topic.produceRequest(plain("v"))) // it may exit before it answers
	result := must(b.WaitForExit(e.ctx))(e)
	e.assert(result.Status != 0 && e.hasLogged(b, byKind("every log directory has failed", "all log dirs")), "it exited with %d", result.Status)
}

func TestWhatIsNoLogStopsNoDirectory(t *testing.T) {
	e := ownZurau(t, harness.Options{Brokers: 1})
	b, sound, spoilt := e.Broker(1), e.topic(harness.Topic{}), e.topic(harness.Topic{})
	sound.write(plain("kept"))
	spoilt.write(plain("kept too"))
	e.ok(b.Stop(e.ctx))
	in := func(name string) string { return filepath.Join(b.LogDirs()[0], name) }
	for _, name := range []string{"lost+found", ".snapshot/hourly.0", "backup-2024/old"} {
		e.ok(os.MkdirAll(in(name), 0o700))
	}
	e.ok(os.Symlink("/nowhere", in("latest")))
	e.ok(os.Symlink("loop-1", in("loop-1")))
	idFile := in(spoilt.name + "-0/partition.metadata")
	id := must(os.ReadFile(idFile))(e)
	e.ok(os.WriteFile(idFile, []byte("rubbish"), 0o644))

	e.ok(b.Start(e.ctx))
	equal(e, "the sound topic", sound.values(), []string{"kept"})
	eventually(e, "the spoilt topic's leader", -1, func() int32 { return must(b.Partitions(e.ctx, spoilt.name))(e)[0].Leader })
	e.assert(e.hasLogged(b, idFile), "the malformed file is not named")

	e.ok(b.Stop(e.ctx))
	e.ok(os.WriteFile(idFile, id, 0o644))
	e.ok(b.Start(e.ctx))
	equal(e, "the repaired topic", spoilt.values(), []string{"kept too"})
}
