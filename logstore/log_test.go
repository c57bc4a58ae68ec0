package logstore

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/logstore/disk"
	"github.com/zurau-mq/zurau/logstore/epochs"
	"github.com/zurau-mq/zurau/logstore/logfile"
	"github.com/zurau-mq/zurau/logstore/segment"
)

func fails(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

// files lists the names in the log's directory that end in ext.
func (r *rig) files(ext string) (paths []string) {
	r.t.Helper()
	entries, err := r.fs.ReadDir(r.log.path)
	ok(r.t, err)
	for _, e := range entries {
		if strings.HasSuffix(e.Name(), ext) {
			paths = append(paths, filepath.Join(r.log.path, e.Name()))
		}
	}
	return paths
}

func (r *rig) content(path string) []byte {
	r.t.Helper()
	data, err := disk.ReadFile(r.fs, path)
	ok(r.t, err)
	return data
}

func TestRecordsOutliveRestarts(t *testing.T) {
	r := newRig(t, disk.OS{}, small, t.TempDir()+"/new/data")
	same(t, r.CleanStart(), true)
	r.fill(100)
	want := r.records()
	same(t, len(want), 100)
	r.restart()
	same(t, r.CleanStart(), true)
	same(t, r.records(), want)
	same(t, r.log.HighWatermark(), 100)
	r.fill(50)
	ok(t, r.log.Truncate(120))
	want = r.records()
	same(t, len(want), 120)
	r.abandon()
	r.open()
	same(t, r.CleanStart(), false)
	same(t, r.records(), want)
	same(t, r.log.Torn() || r.log.Damaged(), false)
}

func TestEveryReadKeepsItsBounds(t *testing.T) {
	r := newRig(t, disk.NewCrashable(), small)
	var batches []batch.Batch
	for i := range 30 {
		b := plain(1, slices.Repeat([]string{"v"}, 1+i%3)...)
		r.append(b)
		batches = append(batches, b)
	}
	expect := func(offset, upTo int64, maxBytes int, minOne bool) (want []byte) {
		first := slices.IndexFunc(batches, func(b batch.Batch) bool { return b.LastOffset() >= offset })
		for i := first; i >= 0 && i < len(batches) && offset < upTo && batches[i].LastOffset() < upTo; i++ {
			b := batches[i]
			if r.log.segments.List().Index(b.BaseOffset()) != r.log.segments.List().Index(offset) || len(want)+len(b) > maxBytes && (!minOne || i > first) {
				break
			}
			want = append(want, b...)
		}
		return want
	}
	for range 2 {
		for offset := range r.log.End() + 1 {
			for upTo := max(0, offset-1); upTo <= r.log.End()+1; upTo++ {
				for _, maxBytes := range []int{0, 69, 77, 400, math.MaxInt} {
					for _, minOne := range []bool{false, true} {
						s, err := r.log.Read(offset, upTo, maxBytes, minOne)
						ok(t, err)
						if want := expect(offset, upTo, maxBytes, minOne); !bytes.Equal(s.Bytes(), want) {
							t.Fatalf("Read(%d, %d, %d, %t) gave %d bytes, want %d", offset, upTo, maxBytes, minOne, s.Len(), len(want))
						}
						s.Release()
					}
				}
			}
		}
		r.restart()
	}
	_, err := r.log.Read(r.log.End()+1, math.MaxInt64, 100, true)
	fails(t, err, kerr.OffsetOutOfRange)
}

func TestHotPathsDoNotAllocate(t *testing.T) {
	r := newRig(t, disk.OS{}, nil, t.TempDir())
	b := plain(1, "value")
	for _, maxBytes := range []int{1 << 20, len(b)} {
		allocs := testing.AllocsPerRun(500, func() {
			from := r.log.End()
			for range 2 {
				if _, err := r.log.AppendAsLeader(Write{Records: b}); err != nil {
					t.Fatal(err)
				}
			}
			r.log.SetHighWatermark(r.log.End())
			s, _ := r.log.Read(from, r.log.End(), maxBytes, true)
			s.Release()
			if aborted, err := r.log.Aborted(from, s.Next()); err != nil || aborted != nil || s.Len() == 0 {
				t.Fatal(aborted, err, s.Len())
			}
		})
		same(t, allocs, 0)
	}
}

func TestSyncDoesNotHoldUpAppends(t *testing.T) {
	r := newRig(t, disk.NewCrashable(), nil)
	r.append(plain(1, "a"))
	entered, release := make(chan struct{}), make(chan struct{})
	r.disk().Inject(func(op disk.Op, _ string) error {
		if op == disk.OpSync {
			close(entered)
			<-release
		}
		return nil
	})
	var wg sync.WaitGroup
	wg.Go(func() { _ = r.log.Sync() })
	<-entered
	r.append(plain(1, "b"))
	same(t, len(r.records()), 2)
	same(t, r.log.Durable(), 0)
	close(release)
	wg.Wait()
	same(t, r.log.Durable(), 1)
}

func TestSliceOutlivesTruncationAndDeletion(t *testing.T) {
	r := newRig(t, disk.OS{}, nil, t.TempDir())
	for range 200 {
		r.append(plain(1, "old"))
	}
	s, err := r.log.Read(0, 200, 1<<20, true)
	ok(t, err)
	want := bytes.Clone(s.Bytes())
	ok(t, r.log.Truncate(1))
	r.append(plain(1, "new"))
	same(t, r.records(), []record{{0, "", "old"}, {1, "", "new"}})
	ok(t, r.Delete([]common.TopicPartition{testID})[0])
	r.dirs[0].trash.empty()
	same(t, s.Bytes(), want)
	s.Release()
	same(t, r.Store.files.Open(), 0)
}

func TestTruncationBelowTheHighWatermarkKeepsTheBytes(t *testing.T) {
	r := newRig(t, disk.NewCrashable(), small)
	r.fill(30)
	r.append(plain(1, "uncommitted"))
	ok(t, r.log.Truncate(30))
	same(t, len(r.files(logfile.Aside)), 0)
	r.flush()
	size := r.log.Size()
	ok(t, r.log.Truncate(5))
	r.reboot(r.disk().PowerCut(0))
	same(t, r.log.End(), 5)
	same(t, r.log.Damaged(), false)
	for _, path := range r.files(logfile.Aside) {
		size -= int64(len(r.content(path)))
	}
	same(t, size, r.log.Size())
}

func TestLeaderEpochs(t *testing.T) {
	r := newRig(t, disk.NewCrashable(), nil)
	r.log.AssignEpoch(0)
	r.fill(5)
	r.log.AssignEpoch(1)
	same(t, r.log.AssignEpoch(2), 5)
	r.fill(2)
	same(t, r.log.AssignEpoch(2), 5)
	for range 2 {
		for asked, want := range map[int32][2]int64{0: {0, 5}, 1: {0, 5}, 2: {2, 7}, 9: {-1, -1}, -1: {-1, -1}} {
			epoch, end := r.log.EndOfEpoch(asked)
			same(t, [2]int64{int64(epoch), end}, want)
		}
		r.reboot(r.disk().PowerCut(0))
	}
	same(t, string(r.content(r.log.path+"/"+epochs.File)), "0\n2\n0 0\n2 5\n")
	r.log.AssignEpoch(3)
	ok(t, r.log.Truncate(7))
	same(t, r.log.LatestEpoch(), 2)
	ok(t, r.log.Truncate(5))
	same(t, string(r.content(r.log.path+"/"+epochs.File)), "0\n1\n0 0\n")
}

func at(offset int64, epoch int32, b batch.Batch) batch.Batch {
	b.SetBaseOffset(offset)
	b.SetLeaderEpoch(epoch)
	return b
}

func TestFollowerAppends(t *testing.T) {
	r := newRig(t, disk.NewCrashable(), small)
	ok(t, r.log.TruncateFully(1))
	first, second, newer := at(0, 1, plain(1, "a", "b")), at(5, 2, plain(1, "c")), at(6, 3, plain(1, "d"))
	ok(t, r.log.AppendAsFollower(slices.Concat(first, second[:30]), 2))
	same(t, r.log.End(), 2)
	ok(t, r.log.AppendAsFollower(slices.Concat(second, newer), 2))
	same(t, r.log.End(), 6)
	fails(t, r.log.AppendAsFollower(newer, 2), kerr.UnknownLeaderEpoch)
	fails(t, r.log.AppendAsFollower(second, 2), kerr.OffsetOutOfRange)
	newer[len(newer)-1]++
	fails(t, r.log.AppendAsFollower(newer, 3), kerr.CorruptMessage)

	const far = 1 << 40
	ok(t, r.log.AppendAsFollower(at(far, 3, plain(1, "e")), 3))
	r.commit()
	r.reboot(r.disk().PowerCut(0))
	same(t, r.records(), []record{{0, "", "a"}, {1, "", "b"}, {5, "", "c"}, {far, "", "e"}})
}

func TestOffsetsByTime(t *testing.T) {
	r := newRig(t, disk.NewCrashable(), small)
	var times []int64
	for i := range int64(60) {
		var w batch.Builder
		for _, timestamp := range []int64{1000 + i*10 - i%7*25, 1000 + i*10 + i%5*12} {
			w.Add(timestamp, nil, nil)
			times = append(times, timestamp)
		}
		r.append(w.Finish())
	}
	r.commit()
	for _, start := range []int64{0, 41} {
		ok(t, r.log.AdvanceStart(start))
		for asked := int64(800); asked < 1700; asked++ {
			want := slices.IndexFunc(times[start:], func(t int64) bool { return t >= asked })
			found, exists, err := r.log.OffsetForTime(asked)
			ok(t, err)
			if same(t, exists, want >= 0); exists {
				same(t, found, segment.Found{Offset: start + int64(want), Timestamp: times[start+int64(want)], Epoch: 0})
			}
		}
		found, _, err := r.log.OffsetOfMaxTime()
		ok(t, err)
		same(t, found.Timestamp, slices.Max(times))
		r.restart()
	}
	same(t, r.log.OffsetsBefore(-1, 1), []int64{120})
	same(t, r.log.OffsetsBefore(-2, 5), []int64{41})
	same(t, len(r.log.OffsetsBefore(1, 5)), 0)
}

func TestRollAndRetention(t *testing.T) {
	r := newRig(t, disk.OS{}, nil, t.TempDir())
	now := time.Now().UnixMilli()
	for _, age := range []int64{30, 29, 20, 6, 0} {
		r.append(plain(now-age*day, "v"))
	}
	same(t, len(r.files(logfile.Log)), 3)
	ok(t, r.log.retain())
	same(t, r.log.Start(), 0) // nothing is committed
	r.commit()
	ok(t, r.log.retain())
	same(t, r.log.Start(), 3)
	same(t, r.files(".index"), []string{logfile.Path(r.log.path, 3, ".index")})

	r.cfg.SegmentBytes, r.cfg.RetentionBytes = 1000, 2500
	r.Reconfigure(testID.Topic)
	r.fill(100)
	ok(t, r.log.retain())
	if size := r.log.Size(); size < 2500 || size >= 3500 {
		t.Fatalf("%d bytes are left", size)
	}
	r.cfg.RetentionBytes = 0
	r.Reconfigure(testID.Topic)
	ok(t, r.log.retain())
	r.restart()
	same(t, [3]int64{r.log.Start(), r.log.End(), r.log.Size()}, [3]int64{105, 105, 0})
	fails(t, r.log.AdvanceStart(106), kerr.OffsetOutOfRange)
	_, err := r.log.AppendAsLeader(Write{Records: plain(1, strings.Repeat("x", 1000))})
	fails(t, err, kerr.RecordListTooLarge)
}

// TestConcurrentUse runs readers and a writer against all of the background work.
func TestConcurrentUse(t *testing.T) {
	r := unopenedRig(t, disk.NewCrashable(), tiny, "/a", "/b")
	o := &r.opts
	o.CheckpointInterval, o.FlushInterval, o.RetentionInterval, o.CleanerBackoff = time.Millisecond, time.Millisecond, time.Millisecond, time.Millisecond
	o.MaxOpenFiles, r.cfg.FlushAge = 3, 0
	r.open()
	r.start()
	var readers sync.WaitGroup
	done := make(chan struct{})
	for range 2 {
		readers.Go(func() {
			for {
				select {
				case <-done:
					return
				case <-time.After(time.Millisecond):
				}
				records, err := tryRecords(r.log, 300)
				if err != nil && !errors.Is(err, kerr.OffsetOutOfRange) && !errors.Is(err, errNoProgress) {
					t.Error(err)
				}
				for _, rec := range records {
					if rec.value != fmt.Sprint(rec.offset) {
						t.Errorf("read %v", rec)
					}
				}
			}
		})
	}
	for i := range 1500 {
		r.append(keyed(nobody, fmt.Sprint(i%20), fmt.Sprint(r.log.End())))
		switch {
		case i%200 == 0:
			ok(t, r.Move(testID, o.Dirs[i/200%2]))
			ok(t, r.log.AdvanceStart(r.log.HighWatermark()/2))
		case i%97 == 0:
			ok(t, r.log.Truncate(r.log.HighWatermark()))
		case i%5 == 0:
			r.commit()
			time.Sleep(time.Millisecond / 2)
		}
	}
	close(done)
	readers.Wait()
	end := r.log.End()
	same(t, len(r.online()), 2)
	r.restart()
	same(t, r.log.End(), end)
	same(t, r.log.Damaged(), false)
}

func TestBusyLogIsFlushedWithoutARoll(t *testing.T) {
	r := newRig(t, disk.OS{}, nil, t.TempDir())
	for _, r.Store.opts.FlushBeforeAck = range []bool{true, false} {
		r.fill(1)
		r.log.dir.flusher.flushRolled()
		same(t, r.log.recoveryPoint.Load() < r.log.End(), true)

		r.log.unflushed.Store(r.Store.opts.maxUnflushed() - 1)
		r.fill(1)
		r.log.dir.flusher.flushRolled()
		same(t, r.log.recoveryPoint.Load(), r.log.End())
	}
}
