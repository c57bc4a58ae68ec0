package logstore

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/logstore/disk"
	"github.com/zurau-mq/zurau/logstore/logdir"
	"github.com/zurau-mq/zurau/logstore/logfile"
)

const (
	journalBlock = 4096
	journalPath  = "/data/" + logdir.JournalFolder + "/journal"
)

type syncOutcome chan error

func (c syncOutcome) Synced(err error) { c <- err }

// syncTogether makes the logs durable as a broker does.
func syncTogether(logs ...*Log) (err error) {
	outcomes := make(syncOutcome, len(logs))
	for _, l := range logs {
		if j := l.home().commits.journal; j != nil {
			_, growErr := j.Grow()
			err = errors.Join(err, l.home().fault(growErr))
		}
		l.SyncThen(outcomes)
	}
	for range logs {
		err = errors.Join(err, <-outcomes)
	}
	return err
}

// useJournal gives the workload a journal that fills up, and segments that take several writes.
func (w *workload) useJournal() {
	w.journaled, w.cfg.SegmentBytes = true, 900
	w.opts.journalChunkBytes, w.opts.journalMaxBytes = 2*journalBlock, 6*journalBlock
}

func (w *workload) journalStep() error {
	l := w.log
	switch n := w.random.IntN(100); {
	case n < 85:
		err := w.write()
		if err == nil {
			err = syncTogether(l)
		}
		if err == nil {
			w.durable = l.End()
			l.SetHighWatermark(max(l.HighWatermark(), l.End()-1-w.random.Int64N(6)))
		}
		return err
	case n < 96:
		if j := l.home().commits.journal; j != nil {
			return l.home().fault(j.Checkpoint())
		}
		return nil
	}
	return w.recreate()
}

// recreate deletes the log and makes it again with the same topic id, as a reassignment there and back does.
func (w *workload) recreate() error {
	w.deleting = true
	if err := w.Delete([]common.TopicPartition{testID})[0]; err != nil {
		return err
	}
	w.history, w.start, w.durable, w.deleting = nil, 0, 0, false
	logs, errs := w.Create([]Spec{{testID, testTopicID}}, true)
	if errors.Is(errs[0], ErrDiskFull) {
		logs, errs = w.Create([]Spec{{testID, testTopicID}}, true)
	}
	w.log = logs[0]
	return errs[0]
}

// journalRig has that many logs, each with one batch that only the journal holds durably.
func journalRig(t *testing.T, count int) (*rig, []*Log) {
	r := unopenedRig(t, disk.NewCrashable(), nil)
	r.opts.journalChunkBytes = 64 * journalBlock
	r.open()
	logs := []*Log{r.log}
	for p := 1; p < count; p++ {
		made, errs := r.Create([]Spec{{common.TopicPartition{Topic: "t", Partition: int32(p)}, testTopicID}}, true)
		ok(t, errs[0])
		logs = append(logs, made[0])
	}
	for _, l := range logs {
		appendOne(t, l)
		ok(t, syncTogether(l))
	}
	return r, logs
}

func appendOne(t *testing.T, l *Log) {
	t.Helper()
	_, err := l.AppendAsLeader(Write{Records: keyed(nobody, "k", fmt.Sprint(l.End()))})
	ok(t, err)
}

func (r *rig) ends() (ends []int64) {
	for _, l := range r.dirs[0].sortedLogs() {
		ends = append(ends, l.End())
	}
	return ends
}

func TestLogsThatWaitTogetherShareAWrite(t *testing.T) {
	r, logs := journalRig(t, 100)
	var syncs atomic.Int32
	release := make(chan struct{})
	r.disk().Inject(func(op disk.Op, _ string) error {
		if op == disk.OpSync {
			syncs.Add(1)
			<-release
		}
		return nil
	})
	outcomes := make(syncOutcome, len(logs))
	for _, l := range logs {
		appendOne(t, l)
		l.SyncThen(outcomes)
	}
	close(release)
	for range logs {
		ok(t, <-outcomes)
	}
	if n := syncs.Load(); n > 2*journalWriters {
		t.Errorf("100 logs took %d syncs", n)
	}
	r.reboot(r.disk().PowerCut(0))
	for _, l := range r.Logs() {
		same(t, []any{l.End(), l.Torn(), l.Damaged()}, []any{int64(2), false, false})
	}
}

func TestBulkDataIsWrittenOnce(t *testing.T) {
	r, _ := journalRig(t, 1)
	before, _ := r.dirs[0].commits.journal.Usage()
	r.append(keyed(nobody, "k", strings.Repeat("x", mostDirectBytes)))
	ok(t, syncTogether(r.log))
	after, _ := r.dirs[0].commits.journal.Usage()
	same(t, after, before)
	r.reboot(r.disk().PowerCut(0))
	same(t, r.ends(), []int64{2})
}

func TestAFailedJournalWriteIsNotAcknowledged(t *testing.T) {
	for _, op := range []disk.Op{disk.OpWrite, disk.OpSync} {
		r, _ := journalRig(t, 1)
		_, err := r.dirs[0].commits.journal.Grow()
		ok(t, err)
		r.disk().Inject(disk.FailPath(op, journalPath, syscall.EIO))
		appendOne(t, r.log)
		if err := syncTogether(r.log); err == nil || r.log.Durable() != 1 || len(r.online()) > 0 {
			t.Errorf("after a failed %s: %v, and the log is durable up to %d", op, err, r.log.Durable())
		}
	}
}

func TestADamagedJournalMarksItsLogs(t *testing.T) {
	r, _ := journalRig(t, 3)
	next := r.disk().PowerCut(0)
	ok(t, next.FlipBit(journalPath, 8*(3*journalBlock+100))) // the second write
	r.reboot(next)
	var states []string
	for _, l := range r.dirs[0].sortedLogs() {
		states = append(states, fmt.Sprint(l.End(), l.Torn(), l.Damaged()))
	}
	same(t, states, []string{"1 true true", "0 true false", "1 true true"})
}

func TestAStopLeavesNoJournal(t *testing.T) {
	for _, fenced := range []bool{true, false} {
		r, _ := journalRig(t, 2)
		r.reboot(r.disk().PowerCut(0))
		appendOne(t, r.log)
		ok(t, syncTogether(r.log))
		if fenced {
			ok(t, r.Fenced())
		}
		ok(t, r.Close())
		next := r.disk().PowerCut(0)
		left, err := logdir.Read(next, "/data", &logdir.Identity{BrokerID: -1})
		ok(t, err)
		same(t, []bool{left.HasJournal, left.Clean}, []bool{false, fenced})
		r.reboot(next)
		same(t, r.ends(), []int64{2, 1})
	}
}

func TestTheJournalCanBeReplayedOffline(t *testing.T) {
	r, _ := journalRig(t, 2)
	if _, _, err := ReplayJournal(r.disk(), "/data"); !errors.Is(err, disk.ErrLocked) {
		t.Fatalf("beside a running store: %v", err)
	}
	size := r.log.Size()
	next := r.disk().PowerCut(0)
	stored, err := Inspect(next, "/data")
	ok(t, err)
	same(t, []int64{stored[0].Journal.Restored, stored[0].Journal.End}, []int64{size, 1})
	restored, _, err := ReplayJournal(next, "/data")
	ok(t, err)
	same(t, restored, 2*size)

	next = next.PowerCut(0)
	mark, err := disk.ReadFile(next, "/data/"+logdir.RunningFile)
	ok(t, err)
	same(t, string(mark), `{"version":1,"flush_before_ack":true}`)
	r.reboot(next)
	same(t, r.ends(), []int64{1, 1})
}

func TestOperatorsAccidentsWithTheJournal(t *testing.T) {
	segment := logfile.Path("/data/t-0", 0, logfile.Log)
	for name, c := range map[string]struct {
		accident func(disk.FS) error
		want     string
	}{
		"the mark is deleted":    {func(d disk.FS) error { return d.Remove("/data/" + logdir.RunningFile) }, "1 false"},
		"the journal is deleted": {func(d disk.FS) error { return d.RemoveAll("/data/" + logdir.JournalFolder) }, "0 true"},
		"an older release has run": {func(d disk.FS) error {
			return logdir.Running{FlushBeforeAck: true}.Write(d, "/data")
		}, "0 false"},
		"Kafka has run and stopped": {func(d disk.FS) error {
			return errors.Join(d.RemoveAll("/data/"+logdir.JournalFolder), disk.WriteFile(d, "/data/"+logdir.CleanStopFile, nil))
		}, "0 false"},
		"an old Kafka has refused to start": {func(d disk.FS) error { return disk.WriteFile(d, "/data/"+logdir.CleanStopFile, nil) }, "1 false"},
		"the topic id is deleted":           {func(d disk.FS) error { return d.Remove("/data/t-0/" + logdir.TopicIDFile) }, "1 false"},
		"Kafka has written and crashed": {func(d disk.FS) error {
			return disk.WriteFile(d, segment, keyed(nobody, "a", "1", "b", "2"))
		}, "2 true"},
	} {
		r, _ := journalRig(t, 1)
		next := r.disk().PowerCut(0)
		ok(t, c.accident(next))
		r.reboot(next)
		if got := fmt.Sprint(r.log.End(), r.log.Torn()); got != c.want || r.log.Damaged() {
			t.Errorf("%s: the log's end and tear are %s, want %s", name, got, c.want)
		}
	}
}

func TestAReplayUndoesNoChangeToALog(t *testing.T) {
	for name, change := range map[string]func(*rig){
		"truncation":      func(r *rig) { ok(t, r.log.Truncate(r.log.End()-1)) },
		"full truncation": func(r *rig) { ok(t, r.log.TruncateFully(0)) },
		"compaction": func(r *rig) {
			r.log.SetHighWatermark(r.log.End())
			r.cleanRound(time.Now().UnixMilli())
		},
		"a move, a truncation and the way back": func(r *rig) {
			for _, dir := range []string{"/b", "/a"} {
				ok(t, r.Move(testID, dir))
				r.mover.round()
				ok(t, r.log.Truncate(r.log.End()-1))
			}
		},
	} {
		r := newRig(t, disk.NewCrashable(), tiny, "/a", "/b")
		for range 15 {
			appendOne(t, r.log)
			ok(t, syncTogether(r.log))
		}
		before := len(r.records())
		change(r)
		want := r.records()
		r.reboot(r.disk().PowerCut(0))
		if got := r.records(); len(want) == before || !slices.Equal(got, want) || r.log.Torn() || r.log.Damaged() {
			t.Errorf("after %s the log had %v, and after a power cut %v with health %+v", name, want, got, r.log.health.Load())
		}
	}
}
