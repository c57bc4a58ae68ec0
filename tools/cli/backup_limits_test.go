package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zurau-mq/zurau/logstore/disk"
	"github.com/zurau-mq/zurau/tools/cli/backup/archive"
)

func TestRestorePlacesAGroupUnlessItHasReadRestoredRecords(t *testing.T) {
	c, dir := startTestCluster(t, 1, nil), " --dir testdata/backup-1"
	c.run("topics $B --create --topic plain --partitions 1 --config retention.ms=-1").exits(0)
	c.awaitLeaders("plain", 1)
	c.commitAt("g", "plain", 2) // left from the topic's former records
	c.run("restore $B --topic plain"+dir).exits(0, "Restored the positions of group 'g'")
	c.isAt("g", "plain", 1)
	c.commitAt("g", "plain", 2)
	c.run("restore $B --topic plain"+dir).exits(0, "Group 'g' has read past the backup's position in 1 partition")
	c.isAt("g", "plain", 2)
}

// Where topics have no ids, only a record of the backup can show that its topic was made again.
func TestBackupWithoutRecordsFollowsALogThatBeginsAgain(t *testing.T) {
	c, path := startTestCluster(t, 1, nil), t.TempDir()
	c.create("t", 1)
	c.produce(numbers(0, 3), "--topic t").exits(0)
	c.deleteBefore("t", 3)
	c.run("backup $B --dir "+path).exits(0, "0 new records")
	a, err := archive.Open(disk.OS{}, path)
	check(t, err)
	a.Topics[0].ID = ""
	check(t, a.Save())
	c.deleteTopic("t")
	c.create("t", 1)
	c.produce(numbers(0, 5), "--topic t").exits(0)
	c.run("backup $B --dir "+path).exits(0, "5 new records")
}

func TestBackupOptions(t *testing.T) {
	c, path := startTestCluster(t, 1, nil), t.TempDir()
	dir := " --dir " + path
	c.create("t", 1, "--config", "cleanup.policy=compact", "--config", "delete.retention.ms=0")
	c.write(c.writer("t"), kgo.KeyStringRecord("k", "v"))
	c.run("backup $B" + dir).exits(0)
	c.await("backup $B --quick"+dir, "If tombstones have gone")

	a, err := archive.Open(disk.OS{}, path)
	check(t, err)
	a.Topics[0].AsOf = time.Time{}
	check(t, a.Save())
	c.run("backup --verify"+dir).exits(1, "unfinished")
	c.run("restore $B --as copy"+dir).exits(1, "give --unfinished")
	c.run("restore $B --as copy --unfinished"+dir).exits(0, "1 record,")

	check(t, os.Truncate(filepath.Join(path, "1-0.records"), 10))
	c.run("backup $B --quick"+dir).exits(1, "it is cut to 10")
}

func TestBackupAndRestoreWaitOutQuotas(t *testing.T) {
	c, dir := startTestCluster(t, 1, map[string]string{"quota.window.num": "2"}), " --dir "+t.TempDir()
	c.create("t", 1, "--config", "max.message.bytes=60000")
	lines := strings.Repeat(strings.Repeat("x", 999)+"\n", 400)
	c.produce(lines, "--topic t").exits(0)
	c.run("configs $B --alter --entity-type clients --entity-default --add-config producer_byte_rate=150000,consumer_byte_rate=150000").exits(0)
	c.run("backup $B"+dir).exits(0, "400 new records")
	c.run("restore $B --as copy"+dir).exits(0, "400 records")
	c.run("get-offsets $B --topic copy").prints("copy:0:400\n")
}
