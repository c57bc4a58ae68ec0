package logstore

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/logstore/disk"
	"github.com/zurau-mq/zurau/logstore/epochs"
	"github.com/zurau-mq/zurau/logstore/logdir"
	"github.com/zurau-mq/zurau/logstore/logfile"
	"github.com/zurau-mq/zurau/logstore/segment"
)

func tree(t *testing.T, root string) map[string]string {
	files := map[string]string{}
	ok(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		var data []byte
		if err == nil && !entry.IsDir() {
			data, err = os.ReadFile(path)
		}
		files[path] = string(data)
		return err
	}))
	return files
}

func TestWhatIsNotUnderstoodIsLeftUntouched(t *testing.T) {
	for _, c := range []struct{ file, content, cause string }{
		{logdir.MetaFile, "version=1\nnode.id=1\n", "KRaft"},
		{logdir.MetaFile, "version=2\n", "unknown"},
		{logdir.MetaFile, "version=0\nbroker.id=1\ncluster.id=theirs\n", "cluster theirs"},
		{logdir.MetaFile, "version=0\nbroker.id=2\n", "broker 2"},
		{"recovery-point-offset-checkpoint", "1\n0\n", "version 1"},
		{"cleaner-offset-checkpoint", "7\n", "version 7"},
		{logdir.RunningFile, `{"version":3}`, "version 3"},
		{"t-0/" + logdir.TopicIDFile, "version: 1\ntopic_id: " + testTopicID, "version 1"},
		{"t-0/" + epochs.File, "1\n0\n", "version 1"},
		{logdir.RunningFile, `{"flush_before_ack":"sometimes","version":3}`, "version 3"},
		{"t-0/" + logdir.HealthFile, `{"version":2}`, "version 2"},
		{"t-0/" + logdir.HealthFile, `{"offset":[1,2],"version":2}`, "version 2"},
		{"t-0.00-future/" + logdir.HealthFile, `{"offset":[1,2],"version":2}`, "version 2"},
		{"__cluster_metadata-0/x", "", "KRaft"},
	} {
		root := t.TempDir()
		r := newRig(t, disk.OS{}, nil, root+"/a")
		r.fill(1)
		ok(t, r.Close())
		ok(t, os.Remove(root+"/a/"+logdir.LockFile))
		path := root + "/a/" + c.file
		ok(t, os.MkdirAll(filepath.Dir(path), 0o755))
		ok(t, os.WriteFile(path, []byte(c.content), 0o644))
		before := tree(t, root)
		r.opts.Dirs = []string{root + "/new", root + "/a"}
		_, checkErr := logdir.Check(disk.OS{}, r.opts.Dirs, logdir.Identity{BrokerID: 1, ClusterID: "cluster"})
		for _, err := range []error{checkErr, r.tryOpen()} {
			if err == nil || !strings.Contains(err.Error(), strings.TrimSuffix(path, "/x")) || !strings.Contains(err.Error(), c.cause) {
				t.Fatalf("%s holding %q: %v", c.file, c.content, err)
			}
		}
		r.opts.Dirs = r.opts.Dirs[1:]
		if err := Salvage(r.opts, testID); err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Fatalf("a salvage of %s holding %q: %v", c.file, c.content, err)
		}
		same(t, tree(t, root), before)
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	r := newRig(t, disk.NewCrashable(), nil)
	r.fill(5)
	ok(t, r.log.AdvanceStart(2))
	ok(t, r.Close())
	ids := r.DirIDs()
	for _, name := range []string{logdir.MetaFile, logdir.LogStarts.File(), "t-0/" + logdir.TopicIDFile, "t-0/" + epochs.File} {
		text := "\uFEFF" + strings.ReplaceAll(string(r.content("/data/"+name)), "\n", " \r\n") + "\r\n"
		ok(t, disk.WriteFile(r.fs, "/data/"+name, []byte(text)))
	}
	id, err := logdir.ReadIdentity(r.fs, []string{"/missing", "/data"})
	ok(t, err)
	same(t, id, logdir.Identity{BrokerID: 1, ClusterID: "cluster"})
	r.open()
	same(t, []any{r.DirIDs(), r.log.Start(), r.log.TopicID(), r.log.LatestEpoch()}, []any{ids, int64(2), testTopicID, int32(0)})
}

func TestADirectoryIsLocked(t *testing.T) {
	r := newRig(t, disk.OS{}, nil, t.TempDir())
	_, err := Open(r.opts)
	fails(t, err, disk.ErrLocked)
}

func TestCreateAndDelete(t *testing.T) {
	r := newRig(t, disk.NewCrashable(), nil)
	long := common.TopicPartition{Topic: strings.Repeat("x", 249), Partition: 12}
	logs, errs := r.Create([]Spec{{testID, "AAAAAAAAAAAAAAAAAAAABg"}, {TopicPartition: common.TopicPartition{Topic: "../up", Partition: 0}}, {TopicPartition: common.TopicPartition{Topic: "t", Partition: -1}}, {TopicPartition: long}, {long, testTopicID}}, true)
	for i, want := range []error{kerr.InconsistentTopicID, kerr.InvalidTopicException, kerr.InvalidTopicException, nil, nil} {
		fails(t, errs[i], want)
	}
	same(t, logs[3] == logs[4] && logs[3].TopicID() == testTopicID, true)

	r.fill(5)
	r.flush()
	old := r.log
	same(t, r.Delete([]common.TopicPartition{testID, long, {Topic: "missing", Partition: 0}}), make([]error, 3))
	_, err := old.AppendAsLeader(Write{Records: plain(1, "v")})
	fails(t, err, kerr.NotLeaderForPartition)
	r.Create([]Spec{{TopicPartition: testID}}, true)
	r.reboot(r.disk().PowerCut(0))
	same(t, []any{len(r.Logs()), r.log.End(), r.log.Damaged()}, []any{1, int64(0), false})
	r.dirs[0].trash.empty()
	entries, err := r.fs.ReadDir("/data")
	ok(t, err)
	same(t, len(slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return !e.IsDir() || e.Name() == logdir.JournalFolder })), 1)
}

// TestPowerCutWhileEmptying cuts the power at each step of a deletion and of
// a full truncation. What is left is never damaged, and has no hole.
func TestPowerCutWhileEmptying(t *testing.T) {
	for _, empty := range []func(*rig) error{
		func(r *rig) error { defer r.dirs[0].trash.empty(); return r.Delete([]common.TopicPartition{testID})[0] },
		func(r *rig) error { return r.log.TruncateFully(100) },
		func(r *rig) error { return r.log.TruncateFully(3) },
	} {
		for n, reached := int64(1), true; reached; n++ {
			r := newRig(failing{t, fmt.Sprint("operation ", n)}, disk.NewCrashable(), small)
			r.fill(30)
			r.flush()
			want := r.records()
			var count atomic.Int64
			var next atomic.Pointer[disk.Crashable]
			r.disk().Inject(func(disk.Op, string) error {
				if count.Add(1) == n {
					next.Store(r.disk().PowerCut(uint64(n)))
				}
				return nil
			})
			err := empty(r)
			if reached = next.Load() != nil; !reached {
				ok(t, err)
				next.Store(r.disk().PowerCut(0))
			}
			r.reboot(next.Load())
			got := r.records()
			if r.log.Damaged() || !slices.Equal(got, want[:len(got)]) || err == nil && len(got) > 0 {
				t.Fatalf("operation %d left %v, with health %+v", n, got, r.log.health.Load())
			}
			r.abandon()
		}
	}
}

func TestManyLogsShareFewSyncsAndFiles(t *testing.T) {
	r := unopenedRig(t, disk.NewCrashable(), nil)
	r.opts.MaxOpenFiles = 40
	r.open()
	var syncs atomic.Int64
	r.disk().Inject(func(op disk.Op, _ string) error {
		if op == disk.OpSync || op == disk.OpSyncDir {
			syncs.Add(1)
		}
		return nil
	})
	var specs []Spec
	for p := range int32(1100) {
		specs = append(specs, Spec{common.TopicPartition{Topic: "many", Partition: p}, testTopicID})
	}
	logs, _ := r.Create(specs, true)
	same(t, syncs.Load(), 1)
	var held []segment.Slice
	for _, l := range logs {
		b := plain(1, l.id.String())
		_, err := l.AppendAsLeader(Write{Records: b})
		ok(t, err)
		s, err := l.Read(0, 1, 1000, true)
		ok(t, err)
		same(t, s.Bytes(), []byte(b))
		held = append(held, s)
		if open := r.Store.files.Open(); open > 60 {
			t.Fatalf("%d files are open", open)
		}
	}
	for _, s := range held {
		s.Release()
	}
	r.Store.files.Sweep()
	r.Store.files.Sweep()
	same(t, r.Store.files.Open(), 0)
	ok(t, r.Close())
	same(t, syncs.Load() < 20, true)
	r.reboot(r.disk().PowerCut(0))
	same(t, r.Log("many", 999).End(), 1)
}

func TestMove(t *testing.T) {
	r := newRig(t, disk.NewCrashable(), small, "/a", "/b")
	r.fill(50)
	fails(t, r.Move(testID, "/c"), kerr.LogDirNotFound)
	fails(t, r.Move(common.TopicPartition{Topic: "later", Partition: 0}, "/a"), kerr.ReplicaNotAvailable)
	later, _ := r.Create([]Spec{{TopicPartition: common.TopicPartition{Topic: "later", Partition: 0}}}, true)
	same(t, later[0].Dir(), "/a")

	ok(t, r.Move(testID, "/b"))
	ok(t, r.Move(testID, "/a"))
	same(t, r.Dirs()[1].Logs, nil)
	ok(t, r.Move(testID, "/b"))
	r.reboot(r.disk().PowerCut(0))
	same(t, r.Dirs()[1].Logs, []LogInfo{{TopicPartition: testID, Future: true, Lag: 50}})
	r.mover.round()
	r.fill(5)
	same(t, r.Dirs()[1].Logs, []LogInfo{{TopicPartition: testID, Size: r.log.Size()}})
	want := r.records()
	r.reboot(r.disk().PowerCut(0))
	same(t, r.log.Dir(), "/b")
	same(t, r.records(), want)
}

func TestACopyThatOutlivedItsSourceStaysTornUntilFenced(t *testing.T) {
	r := newRig(t, disk.NewCrashable(), nil, "/a", "/b")
	r.fill(5)
	ok(t, r.Move(testID, "/b"))
	ok(t, r.Close())
	ok(t, r.fs.RemoveAll("/a"))
	r.open()
	r.reboot(r.disk().PowerCut(0))
	same(t, []any{r.log.Dir(), r.log.Torn()}, []any{"/b", true})
}

func TestANewRateReachesAMoveUnderWay(t *testing.T) {
	r := unopenedRig(t, disk.NewCrashable(), small, "/a", "/b")
	r.opts.MoveBytesPerSecond = 1
	r.open()
	r.fill(50)
	ok(t, r.Move(testID, "/b"))
	var mover sync.WaitGroup
	mover.Go(r.mover.round)
	for r.Dirs()[1].Logs[0].Size == 0 {
		time.Sleep(time.Millisecond)
	}
	same(t, r.log.Dir(), "/a")
	r.Tune(Tuning{})
	mover.Wait()
	same(t, r.log.Dir(), "/b")
}

func TestAMoveWithinItsBurstDoesNotWait(t *testing.T) {
	r := unopenedRig(t, disk.NewCrashable(), small, "/a", "/b")
	r.opts.MoveBytesPerSecond, r.opts.MoveBurst = 1, 1000*time.Hour
	r.open()
	r.fill(50)
	ok(t, r.Move(testID, "/b"))
	r.mover.round()
	same(t, r.log.Dir(), "/b")
}

// oldMessage makes an uncompressed message of magic 0 or 1.
func oldMessage(magic int8, offset int64, key, value string) []byte {
	body := []byte{byte(magic), 0}
	if magic == 1 {
		body = kbin.AppendInt64(body, 5000+offset)
	}
	body = kbin.AppendBytes(kbin.AppendBytes(body, []byte(key)), []byte(value))
	return kbin.AppendBytes(kbin.AppendInt64(nil, offset), append(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(body)), body...))
}

func TestOldFormatsAreReadAndCompacted(t *testing.T) {
	r := unopenedRig(t, disk.NewCrashable(), compacted)
	fsys := r.opts.FS
	ok(t, fsys.MkdirAll("/data/t-0"))
	old := slices.Concat(oldMessage(0, 0, "a", "1"), oldMessage(0, 1, "b", "1"), oldMessage(1, 2, "a", "2"))
	ok(t, disk.WriteFile(fsys, logfile.Path("/data/t-0", 0, logfile.Log), old))
	r.open()
	r.append(keyed(nobody, "c", "1"))
	r.restart()
	want := []record{{0, "a", "1"}, {1, "b", "1"}, {2, "a", "2"}, {3, "c", "1"}}
	same(t, r.records(), want)
	found, _, err := r.log.OffsetForTime(1)
	ok(t, err)
	same(t, found, segment.Found{Offset: 2, Timestamp: 5002, Epoch: -1})
	r.compact(0)
	same(t, r.records(), want[1:])
}

func TestKafkasHalfFinishedSwaps(t *testing.T) {
	for name, c := range map[string]struct {
		files []string
		want  []int64
	}{
		"cleaning":        {[]string{"0.log", "2.log", "0.log.cleaned"}, []int64{0, 1, 2, 3, 4}},
		"half renamed":    {[]string{"0.log", "2.log", "0.log.swap", "0.index.cleaned"}, []int64{0, 1, 2, 3, 4}},
		"swapped":         {[]string{"0.log", "2.log", "0.log.swap", "0.index.swap"}, []int64{1, 3, 4}},
		"half deleted":    {[]string{"0.log.deleted", "2.log", "0.log.swap"}, []int64{1, 3, 4}},
		"nearly finished": {[]string{"0.log.deleted", "2.log.deleted", "0.log.swap", "0.index"}, []int64{1, 3, 4}},
	} {
		t.Run(name, func(t *testing.T) {
			r := unopenedRig(t, disk.NewCrashable(), compacted)
			ok(t, r.opts.FS.MkdirAll("/data/t-0"))
			for _, file := range append(c.files, "4.log") {
				offsets := map[string][]int64{"0.log": {0, 1}, "2.log": {2, 3}, "4.log": {4}, "0.log.swap": {1, 3}}[file]
				var data []byte
				for _, offset := range offsets {
					data = append(data, at(offset, 0, plain(1, "v"))...)
				}
				ok(t, disk.WriteFile(r.opts.FS, "/data/t-0/"+strings.Repeat("0", 19)+file, data))
			}
			r.open()
			var got []int64
			for _, rec := range r.records() {
				got = append(got, rec.offset)
			}
			same(t, got, c.want)
			same(t, slices.Concat(r.files(logfile.Swap), r.files(logfile.Cleaned), r.files(logfile.Deleted)), nil)
		})
	}
}

func TestCopiesOfACrowdedStoreAreBounded(t *testing.T) {
	r := unopenedRig(t, disk.NewCrashable(), nil)
	r.opts.MaxOpenFiles = -1 // any pinned file is too many
	r.open()
	b := plain(1, string(make([]byte, 900_000)))
	r.append(b)
	var held []segment.Slice
	exhaust := func(read func(int64, int64, int, bool) (segment.Slice, error), budget int) {
		t.Helper()
		for {
			s, err := read(0, 1, 1, true)
			ok(t, err)
			if s.Len() == 0 {
				same(t, s.Next(), 0)
				break
			}
			if held = append(held, s); len(held) > budget/len(b)+1 {
				t.Fatalf("%d copies are held", len(held))
			}
		}
		same(t, len(held), budget/len(b)+1)
	}
	exhaust(r.log.Read, consumerCopyBytes)
	exhaust(r.log.ReadForFollower, followerCopyBytes)
	s, err := r.log.ReadBriefly(0, 1, 1, true)
	ok(t, err)
	same(t, s.Len(), len(b))
	for _, s := range append(held, s) {
		s.Release()
	}
	held = nil // all of the budget is back
	exhaust(r.log.Read, consumerCopyBytes)
}

func TestReconfigureVisitsOnlyItsTopic(t *testing.T) {
	r := newRig(t, disk.NewCrashable(), nil)
	other, _ := r.Create([]Spec{{TopicPartition: common.TopicPartition{Topic: "other", Partition: 0}}}, true)
	r.cfg.FlushMessages = 7
	r.Reconfigure(testID.Topic)
	same(t, [2]bool{*r.log.config.Load() == r.cfg, *other[0].config.Load() == r.cfg}, [2]bool{true, false})
	r.Reconfigure("")
	same(t, *other[0].config.Load(), r.cfg)
}

func TestFlushAgeReachesOldAndNewLogs(t *testing.T) {
	r := newRig(t, disk.NewCrashable(), nil)
	r.start()
	awaitSync := func() {
		r.append(plain(1, "v"))
		for deadline := time.Now().Add(30 * time.Second); r.log.Durable() == 0; time.Sleep(time.Millisecond) {
			same(t, time.Now().Before(deadline), true)
		}
	}
	r.cfg.FlushAge = time.Millisecond
	r.Reconfigure(testID.Topic)
	awaitSync()
	logs, _ := r.Create([]Spec{{TopicPartition: common.TopicPartition{Topic: "new", Partition: 0}}}, true)
	r.log = logs[0]
	awaitSync()
}
