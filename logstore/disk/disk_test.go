package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func create(t *testing.T, fsys FS, path string) File {
	t.Helper()
	f, err := fsys.Open(path, os.O_RDWR|os.O_CREATE)
	check(t, err)
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func writeAt(t *testing.T, f File, text string, at int64) {
	t.Helper()
	_, err := f.WriteAt([]byte(text), at)
	check(t, err)
}

func content(t *testing.T, fsys FS, path string) string {
	t.Helper()
	data, err := ReadFile(fsys, path)
	if errors.Is(err, fs.ErrNotExist) {
		return "(missing)"
	}
	check(t, err)
	return string(data)
}

func wantContent(t *testing.T, fsys FS, path, want string) {
	t.Helper()
	if got := content(t, fsys, path); got != want {
		t.Fatalf("%s holds %q, want %q", path, got, want)
	}
}

// onBoth keeps the crashable disk true to the real one.
func onBoth(t *testing.T, test func(t *testing.T, fsys FS, dir string)) {
	t.Run("os", func(t *testing.T) { test(t, OS{}, t.TempDir()) })
	t.Run("crashable", func(t *testing.T) {
		d := NewCrashable()
		check(t, d.MkdirAll("/data"))
		test(t, d, "/data")
	})
}

func TestFiles(t *testing.T) {
	onBoth(t, func(t *testing.T, fsys FS, dir string) {
		path := filepath.Join(dir, "f")
		_, err := fsys.Open(path, os.O_RDWR)
		wantError(t, err, fs.ErrNotExist)
		f := create(t, fsys, path)
		_, err = fsys.Open(path, os.O_RDWR|os.O_CREATE|os.O_EXCL)
		wantError(t, err, fs.ErrExist)
		wantContent(t, fsys, path, "")

		writeAt(t, f, "abcdef", 2)
		check(t, f.Reserve(0, 1<<20))
		check(t, f.Truncate(4))
		check(t, f.Truncate(5))
		check(t, f.Sync())
		check(t, f.DropCache())
		wantContent(t, fsys, path, "\x00\x00ab\x00")
		if n, err := f.ReadAt(make([]byte, 9), 3); n != 2 || !errors.Is(err, io.EOF) {
			t.Fatalf("a read past the end gave %d, %v", n, err)
		}

		then := time.Unix(1e9, 0)
		check(t, fsys.SetModTime(path, then))
		info, err := fsys.Stat(path)
		check(t, err)
		if !info.ModTime().Equal(then) || info.Size() != 5 || info.Name() != "f" || info.IsDir() {
			t.Fatalf("Stat gave %v", fs.FormatFileInfo(info))
		}
		check(t, f.Close())
		wantError(t, f.Sync(), fs.ErrClosed)
		check(t, WriteFile(fsys, path, []byte("x")))
		wantContent(t, fsys, path, "x")
	})
}

func TestNames(t *testing.T) {
	onBoth(t, func(t *testing.T, fsys FS, dir string) {
		check(t, fsys.MkdirAll(dir+"/b/c"))
		check(t, Replace(fsys, dir+"/b/c/f", []byte("old")))
		check(t, Replace(fsys, dir+"/b/c/f", []byte("new")))
		check(t, fsys.Rename(dir+"/b/c", dir+"/a"))
		check(t, fsys.SyncAll(dir))
		wantContent(t, fsys, dir+"/a/f", "new")
		wantError(t, fsys.Rename(dir+"/a", dir+"/b"), fs.ErrExist)
		wantError(t, fsys.Rename(dir+"/none", dir+"/c"), fs.ErrNotExist)
		wantError(t, fsys.Remove(dir+"/a"), syscall.ENOTEMPTY)
		wantError(t, fsys.MkdirAll(dir+"/a/f/g"), syscall.ENOTDIR)

		entries, err := fsys.ReadDir(dir)
		check(t, err)
		if !slices.EqualFunc(entries, []string{"a", "b"}, func(e fs.DirEntry, name string) bool { return e.IsDir() && e.Name() == name }) {
			t.Fatalf("ReadDir gave %v", entries)
		}
		check(t, fsys.RemoveAll(dir+"/a"))
		check(t, fsys.RemoveAll(dir+"/a"))
		wantError(t, fsys.Remove(dir+"/a"), fs.ErrNotExist)
		if space, err := fsys.Space(dir); err != nil || space.Free <= 0 || space.Free > space.Total {
			t.Fatalf("Space gave %v, %v", space, err)
		}
	})
}

func TestMappingSeesLaterWritesAndOutlivesItsFile(t *testing.T) {
	onBoth(t, func(t *testing.T, fsys FS, dir string) {
		f := create(t, fsys, dir+"/f")
		writeAt(t, f, "before", 0)
		m, err := f.Map(1 << 30)
		check(t, err)
		check(t, f.Truncate(2))
		writeAt(t, create(t, fsys, dir+"/f"), "after", 4)
		check(t, f.Close())
		check(t, fsys.Remove(dir+"/f"))
		if got := string(m.Bytes()[:9]); got != "be\x00\x00after" {
			t.Fatalf("the mapping holds %q", got)
		}
		check(t, m.Close())
	})
}

func TestLock(t *testing.T) {
	onBoth(t, func(t *testing.T, fsys FS, dir string) {
		for range 2 {
			held, err := fsys.Lock(dir + "/.lock")
			check(t, err)
			_, err = fsys.Lock(dir + "/.lock")
			wantError(t, err, ErrLocked)
			check(t, held.Close())
		}
	})
}

func TestLockExcludesJava(t *testing.T) {
	path := t.TempDir() + "/.lock"
	held, err := OS{}.Lock(path)
	check(t, err)
	defer held.Close()
	fd, _ := create(t, OS{}, path).Fd()
	wantError(t, syscall.FcntlFlock(uintptr(fd), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}), syscall.EAGAIN)
}

func TestGuardTurnsAFaultIntoAnError(t *testing.T) {
	m, err := create(t, OS{}, t.TempDir()+"/f").Map(1 << 20)
	check(t, err)
	defer m.Close()
	wantError(t, Guard(func() { t.Log(m.Bytes()[1<<19]) }), syscall.EIO)
	check(t, Guard(func() {}))
}
