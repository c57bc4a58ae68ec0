package logstore

import (
	"testing"

	"github.com/zurau-mq/zurau/logstore/disk"
)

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
