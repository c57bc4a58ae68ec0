package cli

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/zurau-mq/zurau/logstore/batch"
)

func TestDumpLogShowsBadBytes(t *testing.T) {
	var w batch.Builder
	w.Add(7, []byte("k"), []byte{0, 0, 0, 9})
	good := w.Finish()
	bad := slices.Clone(good)
	bad.SetBaseOffset(5)
	bad[len(bad)-2]++
	path := filepath.Join(t.TempDir(), "00000000000000000000.log")
	if err := os.WriteFile(path, slices.Concat(good, bad, good[:20]), 0o644); err != nil {
		t.Fatal(err)
	}
	const line = "kafka-dump-log.sh --files"
	run(t, "", line, path, "--value-decoder-class", "org.apache.kafka.tools.api.IntegerDecoder").exits(0,
		"| offset: 0 CreateTime: 7 keySize: 1 valueSize: 4 sequence: -1 headerKeys: [] key: k payload: 9",
		"isvalid: false", "Found 20 invalid bytes", "0 is followed by 5")
	run(t, "", line, path, "--value-decoder-class", "LongDecoder").exits(1, "needs 8 bytes")
	run(t, "", line, path, "--key-decoder-class", "com.example.Mine").exits(1, "cannot run the class")
	run(t, "", line, filepath.Join(t.TempDir(), "0.log")).exits(1, "no such file")
	run(t, "", "zurau verify", t.TempDir()).exits(1, "is no log directory")
}
