package disk

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"
)

func TestPowerCutKeepsWhatWasSyncedAndTearsTheRest(t *testing.T) {
	tail := strings.Repeat("x", 4000)
	run := func(seed uint64) string {
		d := NewCrashable()
		f := create(t, d, "/f")
		writeAt(t, f, "synced", 0)
		check(t, f.Sync())
		check(t, d.SyncDir("/"))
		writeAt(t, f, tail, 6)
		return content(t, d.PowerCut(seed), "/f")
	}
	kinds := map[string]bool{}
	for seed := range uint64(100) {
		got := run(seed)
		rest, kept := strings.CutPrefix(got, "synced")
		switch {
		case !kept || got != run(seed) || seed == 0 && rest != "":
			t.Fatalf("seed %d left %q", seed, got)
		case rest == "" || rest == tail:
			kinds[fmt.Sprint(len(rest))] = true
		case strings.Contains(rest, "\x00x"):
			kinds["hole"] = true
		case strings.HasSuffix(rest, "\x00"):
			kinds["zero tail"] = true
		default:
			kinds["short"] = true
		}
	}
	if len(kinds) != 5 {
		t.Fatalf("saw only %v", kinds)
	}
}

func TestNamesNeedTheirDirectorySynced(t *testing.T) {
	d := NewCrashable()
	check(t, d.MkdirAll("/a/b"))
	check(t, WriteFile(d, "/a/b/gone", []byte("back")))
	check(t, d.SyncAll("/"))
	check(t, d.RemoveAll("/a/b"))
	check(t, create(t, d, "/a/new").Sync())
	d = d.PowerCut(0)
	wantContent(t, d, "/a/b/gone", "back")
	wantContent(t, d, "/a/new", "(missing)")
}

func TestReplaceIsAtomicAtEveryStep(t *testing.T) {
	for seed := range uint64(300) {
		d := NewCrashable()
		check(t, Replace(d, "/f", []byte("old")))
		d.Inject(FailNth(int(seed%6)+1, syscall.EIO))
		err := Replace(d, "/f", []byte("new"))
		if got := content(t, d.PowerCut(seed), "/f"); got != "new" && (err == nil || got != "old") {
			t.Fatalf("seed %d: Replace gave %v and left %q", seed, err, got)
		}
	}
}

func TestKillLosesNothingButSyncsNothing(t *testing.T) {
	d := NewCrashable()
	check(t, WriteFile(d, "/f", []byte("cached")))
	_, err := d.Lock("/lock")
	check(t, err)
	d = d.Kill()
	wantContent(t, d, "/f", "cached")
	_, err = d.Lock("/lock")
	check(t, err)
	wantContent(t, d.PowerCut(0), "/f", "(missing)")
}

func TestWritersThatOutliveACutChangeNothing(t *testing.T) {
	d := NewCrashable()
	var acknowledged [4]int
	var started, ended sync.WaitGroup
	started.Add(len(acknowledged))
	for i := range acknowledged {
		f := create(t, d, fmt.Sprint(i))
		check(t, d.SyncDir("/"))
		ended.Go(func() {
			for n := &acknowledged[i]; ; *n++ {
				if *n == 10 {
					started.Done()
				}
				_, err := f.WriteAt([]byte{1}, int64(*n))
				if errors.Is(errors.Join(err, f.Sync()), ErrCrashed) {
					return
				}
			}
		})
	}
	started.Wait()
	next := d.PowerCut(0)
	ended.Wait()
	wantError(t, d.Remove("0"), syscall.EIO)
	for i, n := range acknowledged {
		wantContent(t, next, fmt.Sprint(i), strings.Repeat("\x01", n))
	}
}

func TestFailedSyncLosesItsWritesForGood(t *testing.T) {
	d := NewCrashable()
	f := create(t, d, "/f.log")
	writeAt(t, f, "ab", 0)
	d.Inject(FailPath(OpSync, ".log", syscall.EIO))
	check(t, d.SyncDir("/"))
	wantError(t, f.Sync(), syscall.EIO)
	d.Inject(nil)
	writeAt(t, f, "c", 2)
	check(t, f.Sync())
	wantContent(t, d, "/f.log", "abc")
	check(t, f.DropCache())
	wantContent(t, d, "/f.log", "\x00\x00c")
	wantContent(t, d.PowerCut(1), "/f.log", "\x00\x00c")
}

func TestFullDiskWritesWhatFits(t *testing.T) {
	d := NewCrashable()
	d.SetCapacity(6)
	check(t, WriteFile(d, "/old", []byte("123")))
	f := create(t, d, "/f")
	_, err := f.WriteAt([]byte("abcde"), 0)
	wantError(t, err, syscall.ENOSPC)
	wantError(t, f.Reserve(3, 1), syscall.ENOSPC)
	wantContent(t, d, "/f", "abc")
	check(t, d.Remove("/old"))
	writeAt(t, f, "def", 3)
}

func TestIgnoreSyncAndFlipBit(t *testing.T) {
	d := NewCrashable()
	check(t, Replace(d, "/f", []byte("aa")))
	check(t, d.FlipBit("/f", 9))
	wantContent(t, d, "/f", "ac")
	d.IgnoreSync(true)
	check(t, Replace(d, "/f", []byte("new")))
	wantContent(t, d.PowerCut(0), "/f", "ac")
}
