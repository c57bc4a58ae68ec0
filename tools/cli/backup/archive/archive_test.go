package archive

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/logstore/disk"
)

const dir = "/backup"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newDisk(t *testing.T) *disk.Crashable {
	d := disk.NewCrashable()
	check(t, d.MkdirAll(dir))
	return d
}

// extend adds a batch for each offset up to end, and returns the end that it has saved.
func extend(fsys disk.FS, end int64) (saved int64, err error) {
	a, lock, err := Extend(fsys, dir)
	if err != nil {
		return 0, err
	}
	defer lock.Close()
	if len(a.Topics) == 0 {
		a.Add(&Topic{Name: "t", Partitions: make([]Partition, 1)})
	}
	topic := a.Topics[0]
	w, err := a.Append(topic, 0, topic.Partitions[0], batch.NewCodec())
	if err != nil {
		return 0, err
	}
	defer func() { _ = w.Close() }()
	for w.Next < end {
		var builder batch.Builder
		builder.Add(1, nil, fmt.Append(nil, w.Next))
		b := builder.Finish()
		b.SetBaseOffset(w.Next)
		if err := w.Write(b); err != nil {
			return saved, err
		}
		w.Next++
		if topic.Partitions[0], err = w.Sync(); err != nil {
			return saved, err
		}
		if err := a.Save(); err != nil {
			return saved, err
		}
		saved = w.Next
	}
	return saved, nil
}

// count reads the backup, whose offsets must count up from 0.
func count(t *testing.T, fsys disk.FS) (n int64, err error) {
	a, err := Open(fsys, dir)
	if err != nil || len(a.Topics) == 0 {
		return 0, err
	}
	inOrder := true
	err = a.Read(t.Context(), a.Topics[0], 0, func(b batch.Batch) error {
		inOrder = inOrder && b.BaseOffset() == n
		n++
		return nil
	})
	if err == nil && !inOrder {
		t.Fatal("the offsets do not count up from 0")
	}
	return n, err
}

func TestPowerCutAtEveryStepLosesAndDoublesNothing(t *testing.T) {
	for step, finished := 1, false; !finished; step++ {
		for seed := range uint64(6) {
			d, operations := newDisk(t), 0
			d.Inject(func(disk.Op, string) error {
				if operations++; operations >= step {
					return disk.ErrCrashed
				}
				return nil
			})
			saved, err := extend(d, 3)
			finished = err == nil
			if seed == 5 {
				d = d.Kill()
			} else {
				d = d.PowerCut(seed)
			}
			if n, err := count(t, d); saved > 0 && (err != nil || n < saved) {
				t.Fatalf("step %d, seed %d: %d of %d saved batches: %v", step, seed, n, saved, err)
			}
			check(t, d.MkdirAll(dir))
			_, err = extend(d, 5)
			check(t, err)
			if n, err := count(t, d.PowerCut(0)); n != 5 || err != nil {
				t.Fatalf("step %d, seed %d: %d batches after another run: %v", step, seed, n, err)
			}
		}
	}
}

func TestDamageToAnyByteIsNamed(t *testing.T) {
	d := newDisk(t)
	_, err := extend(d, 2)
	check(t, err)
	for _, name := range []string{"1-0.records", manifestName} {
		path := dir + "/" + name
		whole, err := disk.ReadFile(d, path)
		check(t, err)
		for at := range len(whole) - 1 {
			check(t, disk.WriteFile(d, path, whole[:at]))
			_, cut := count(t, d)
			check(t, errors.Join(disk.WriteFile(d, path, whole), d.FlipBit(path, int64(at*8+2))))
			_, flipped := count(t, d)
			for _, err := range []error{cut, flipped} {
				if err == nil || !strings.Contains(err.Error(), path) && !strings.Contains(err.Error(), "Use a newer one") {
					t.Fatalf("%s, byte %d: %v", name, at, err)
				}
			}
		}
		check(t, disk.WriteFile(d, path, whole))
	}
}

func TestDirectoryIsGuarded(t *testing.T) {
	d := newDisk(t)
	refused := func(why string) {
		t.Helper()
		if _, _, err := Extend(d, dir); err == nil || !strings.Contains(err.Error(), why) {
			t.Fatalf("got %v, want %q", err, why)
		}
	}
	_, err := extend(d, 1)
	check(t, err)
	text, err := disk.ReadFile(d, dir+"/"+manifestName)
	check(t, err)
	check(t, disk.WriteFile(d, dir+"/"+manifestName, []byte("\ufeff"+strings.ReplaceAll(string(text), "\n", "\r\n"))))
	_, lock, err := Extend(d, dir)
	check(t, err)
	refused("Another backup")
	check(t, lock.Close())
	check(t, disk.WriteFile(d, dir+"/"+manifestName, []byte(`{"version": 2, "crc32c": "other"}`)))
	refused("version 2")
	check(t, d.Remove(dir+"/"+manifestName))
	refused("has files but no")
}
