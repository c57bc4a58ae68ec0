package disk

import (
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyRecentKernelsConfirmASyncOfTheVolume(t *testing.T) {
	for release, want := range map[string]bool{
		"3.10.0-1160.el7.x86_64": false, "4.18.0-553.el8": false, "5.4.0-generic": false, "5.16": false,
		"": false, "5.17.0": true, "6.1.0-13-amd64": true,
	} {
		if got := syncfsReportsErrors(release); got != want {
			t.Errorf("release %q: got %t", release, got)
		}
	}
}

func TestReadingOnFromAPositionLeavesWhatIsBeforeItOnTheDisk(t *testing.T) {
	const size, from = 1900 << 10, 1500 << 10
	path := filepath.Join(t.TempDir(), "file")
	if err := Replace(OS{}, path, make([]byte, size)); err != nil {
		t.Fatal(err)
	}
	if err := WithFile(OS{}, path, os.O_RDONLY, File.DropCache); err != nil {
		t.Fatal(err)
	}
	err := WithMapping(OS{}, path, func(data []byte) error {
		if Resident(data, 0) {
			t.Skip("this file system keeps its files in memory")
		}
		ReadOnFrom(data, from)
		Load(data, from, size)
		if before, after := Resident(data, from-(64<<10)), Resident(data, size-1); before || !after {
			t.Errorf("in memory before the position: %t; at the end: %t", before, after)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
