package cli

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zurau-mq/zurau/broker/embedded"
)

func (c testCluster) writer(topic string, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.Addrs()...), kgo.DefaultProduceTopic(topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.MetadataMinAge(50*time.Millisecond))...)
	check(c.t, err)
	c.t.Cleanup(client.Close)
	return client
}

func (c testCluster) write(client *kgo.Client, records ...*kgo.Record) {
	c.t.Helper()
	check(c.t, client.ProduceSync(c.t.Context(), records...).FirstErr())
}

// whole returns a partition's first records as JSON, without their topic and offsets.
func (c testCluster) whole(topic string, partition, records int) string {
	c.t.Helper()
	out := c.run(fmt.Sprintf("console-consumer $B --json --isolation-level read_committed --offset earliest --topic %s --partition %d --max-messages %d", topic, partition, records)).exits(0).out
	return regexp.MustCompile(`(?m)^.*?"offset":\d+,|"timestampType":"\w+",`).ReplaceAllString(out, "")
}

func (c testCluster) holds(topic, values string) {
	c.t.Helper()
	n := strings.Count(values, "\n")
	c.run("get-offsets $B --topic-partitions " + topic + ":0").prints(fmt.Sprintf("%s:0:%d\n", topic, n))
	c.run(fmt.Sprintf("console-consumer $B --topic %s --partition 0 --offset earliest --max-messages %d", topic, n)).prints(values)
}

func (c testCluster) commitAt(group, topic string, offset int64) {
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: topic, At: offset, LeaderEpoch: -1, Metadata: "note"})
	check(c.t, kadm.NewClient(c.writer(topic)).CommitAllOffsets(c.t.Context(), group, offsets))
}

func (c testCluster) isAt(group, topic string, want int64) {
	c.t.Helper()
	offsets, err := kadm.NewClient(c.writer(topic)).FetchOffsets(c.t.Context(), group)
	if got, _ := offsets.Lookup(topic, 0); err != nil || got.At != want || got.Metadata != "note" {
		c.t.Fatalf("%s is at %+v of %s, want %d: %v", group, got, topic, want, err)
	}
}

func (c testCluster) deleteTopic(topic string) {
	c.run("topics $B --delete --topic " + topic).exits(0)
	eventually(c.t, func() bool { return !strings.Contains("\n"+c.run("topics $Z --list").out, "\n"+topic) }, func() string { return topic + " stays" })
}

func (c testCluster) deleteBefore(topic string, offset int64) {
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: topic, At: offset})
	replies, err := kadm.NewClient(c.writer(topic)).DeleteRecords(c.t.Context(), offsets)
	check(c.t, err)
	check(c.t, replies.Error())
}

// oddRecords are what piping text would break.
func oddRecords() []*kgo.Record {
	at := time.UnixMilli(1_700_000_000_000)
	return []*kgo.Record{
		{Timestamp: at},
		{Timestamp: at.Add(2 * time.Second), Key: []byte{}, Value: []byte{}},
		{Timestamp: at.Add(time.Second), Key: []byte("<é>\n"), Value: []byte{0xff, 0, '\n'}, Headers: []kgo.RecordHeader{{Key: "h"}, {Key: "h", Value: []byte{}}, {Key: "", Value: []byte{0x80}}}},
	}
}

const oddJSON = `"timestamp":1700000000000,"key":null,"value":null,"headers":[]}
"timestamp":1700000002000,"key":"","value":"","headers":[]}
"timestamp":1700000001000,"key":"<é>\n","value":{"base64":"/wAK"},"headers":[{"key":"h","value":null},{"key":"h","value":""},{"key":"","value":{"base64":"gA=="}}]}
`

func same(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("got\n%.2000s\nwant\n%.2000s", got, want)
	}
}

func TestBackupKeepsRecordsWhole(t *testing.T) {
	c, dir := startTestCluster(t, 1, nil), " --dir "+t.TempDir()
	c.create("odd", 2, "--config", "retention.ms=-1", "--config", "segment.ms=99999999")
	c.write(c.writer("odd"), oddRecords()...)
	same(t, c.whole("odd", 0, 3), oddJSON)
	c.run("console-consumer $B --topic odd --json --property print.key=true").exits(1, "cannot be used with --json")
	c.commitAt("../g\n", "odd", 2)
	c.run("backup $B"+dir).exits(0, "'odd': 3 new records, 1 position", "Copying: 100%")
	c.run("backup $B"+dir).exits(0, "0 new records")
	c.run("restore $B"+dir).exits(1, "has other records")

	c.run("restore $B --as early --until 2023-11-14T22:13:21 --dry-run"+dir).exits(0, "Would restore 'early': 2 records")
	c.run("topics $B --describe --topic early").exits(1)
	c.run("restore $B --as early --until 2023-11-14T22:13:21"+dir).exits(0, "2 records", "Restoring: 100%")
	c.isAt("../g\n", "early", 1)
	c.run("restore $B --as early"+dir).exits(1, "has other records, as at offset 1")

	c.deleteTopic("odd")
	c.run("restore $B"+dir).exits(0, "3 records, of which 0")
	same(t, c.whole("odd", 0, 3), oddJSON)
	c.isAt("../g\n", "odd", 2)
	c.run("topics $Z --describe --topic odd").exits(0, "PartitionCount: 2", "Configs: retention.ms=-1,segment.ms=99999999 Topic")
	c.commitAt("../g\n", "odd", 3)
	c.run("restore $B"+dir).exits(0, "3 records, of which 3")
	c.isAt("../g\n", "odd", 3)
	c.run("backup $B --topic odd"+dir).exits(1, "deleted and made again")
	c.run("backup --verify"+dir).exits(0, "odd 2")

	// Old records must outlast a retention that is shorter than their age.
	c.run("restore $B --as aged --config retention.ms="+dir).exits(0, "since 604800000 would delete")
	c.create("mine", 1)
	c.run("restore $B --as mine"+dir).exits(1, "its retention.ms=604800000 would")
	c.run("configs $B --alter --topic mine --add-config retention.ms=-1").exits(0)
	c.await("restore $B --as mine"+dir, "keeps its settings")
	c.run("topics $Z --describe --topic mine").exits(0, "PartitionCount: 2", "Configs: retention.ms=-1 Topic")

	file := filepath.Join(strings.Fields(dir)[1], "1-0.records")
	content, err := os.ReadFile(file)
	check(t, err)
	content[7] ^= 1
	check(t, os.WriteFile(file, content, 0o600))
	c.run("restore $B --as never"+dir).exits(1, "damaged", file, "odd-0")
	c.run("backup $B"+dir).exits(1, "damaged", file)
	c.run("topics $B --describe --topic never").exits(1)
}

func TestBackupTakesOnlyCommittedRecords(t *testing.T) {
	c, dir := startTestCluster(t, 1, nil), " --dir "+t.TempDir()
	c.create("t", 1)
	client := c.writer("t", kgo.TransactionalID("x"))
	begin := func(value string) {
		check(t, client.BeginTransaction())
		c.write(client, kgo.StringRecord(value))
	}
	for _, value := range []string{"a", "aborted", "b"} {
		begin(value)
		check(t, client.EndTransaction(t.Context(), value != "aborted"))
	}
	begin("c")
	c.write(c.writer("t"), kgo.StringRecord("d"))
	c.commitAt("g", "t", 2)
	c.commitAt("end", "t", 8)
	c.run("backup $B"+dir).exits(0, "2 new records", "open transaction at offset 6")
	c.run("restore $B --as copy" + dir).exits(0)
	c.holds("copy", "a\nb\n")
	c.isAt("g", "copy", 1)
	c.isAt("end", "copy", 2)

	check(t, client.EndTransaction(t.Context(), kgo.TryCommit))
	c.await("get-offsets $B --topic t", "t:0:9")
	c.run("backup $B --topic t"+dir).exits(0, "2 new records")
	c.run("restore $B --as copy"+dir).exits(0, "4 records, of which 2")
	c.holds("copy", "a\nb\nc\nd\n")
	c.isAt("end", "copy", 4)

	member := c.start("console-consumer $B --topic copy --group g")
	member.await("d\n")
	c.run("restore $B --as third"+dir).exits(1, "Group 'g' has members", "positions of group 'end'")
	c.run("restore $B --as third --no-groups" + dir).exits(0)
}

func TestBackupFollowsRetentionAndNewPartitions(t *testing.T) {
	c, dir := startTestCluster(t, 1, nil), " --dir "+t.TempDir()
	c.create("t", 1)
	c.produce(numbers(0, 5), "--topic t").exits(0)
	c.deleteBefore("t", 2)
	c.run("backup $B"+dir).exits(0, "3 new records")
	c.produce(numbers(5, 10), "--topic t").exits(0)
	c.deleteBefore("t", 8)
	c.run("topics $B --alter --topic t --partitions 2").exits(0)
	c.awaitLeaders("t", 2)
	c.write(c.writer("t"), &kgo.Record{Partition: 1, Value: []byte("new")})
	c.commitAt("g", "t", 9)
	c.run("backup $B"+dir).exits(1, "t-0 deleted its offsets 5 to 7", "3 new records")
	c.deleteBefore("t", 10)
	c.run("backup $B"+dir).exits(0, "0 new records")
	c.run("restore $B --as copy"+dir).exits(0, "lacks 3 offsets", "6 records")
	c.holds("copy", numbers(2, 5)+numbers(8, 10))
	c.isAt("g", "copy", 4)

	// A topic that has been emptied takes the records after its old offsets.
	c.create("purged", 1)
	c.produce(numbers(0, 7), "--topic purged").exits(0)
	c.deleteBefore("purged", 7)
	c.run("restore $B --as purged"+dir).exits(0, "6 records, of which 0")
	c.deleteBefore("purged", 9)
	c.run("restore $B --as purged"+dir).exits(0, "6 records, of which 6")
	c.isAt("g", "purged", 11)
}

func TestRestoreKeepsAppendTimesAndLargeRecords(t *testing.T) {
	c, dir := startTestCluster(t, 1, map[string]string{"log.message.timestamp.type": "LogAppendTime", "message.max.bytes": "3000000"}), " --dir "+t.TempDir()
	target := openTestCluster(t, embedded.Options{Brokers: 1, Settings: map[string]string{"log.message.timestamp.before.max.ms": "1"}})
	c.create("t", 1)
	large := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	c.write(c.writer("t", kgo.ProducerBatchMaxBytes(3_000_000)), kgo.StringRecord("small"), kgo.SliceRecord(large), kgo.SliceRecord(bytes.Repeat([]byte("z"), 2<<20)))
	c.run("backup $B" + dir).exits(0)
	target.create("mine", 1, "--config", "message.timestamp.type=LogAppendTime")
	target.run("restore $B --as mine"+dir).exits(1, "max.message.bytes=1048588 would", "message.timestamp.type=LogAppendTime would", "before.max.ms=1 would")
	target.run("restore $B --config no.such=1"+dir).exits(1, "no.such", "--config KEY= leaves")
	target.run("restore $B" + dir).exits(0)
	same(t, target.whole("t", 0, 3), c.whole("t", 0, 3))
	target.run("topics $Z --describe --topic t").exits(0, "Configs: max.message.bytes=3000000,message.timestamp.type=LogAppendTime Topic")
}

func TestBackupAndRestoreOutliveKills(t *testing.T) {
	c, path := startTestCluster(t, 1, nil), t.TempDir()
	dir := " --dir " + path
	c.create("t", 1, "--config", "max.message.bytes=2000")
	lines := numbers(0, 30_000)
	c.produce(lines, "--topic t --batch-size 1500").exits(0)
	killOnce := func(line string, due func() bool) {
		cmd := exec.Command(os.Args[0], strings.Fields(c.expand(line))[1:]...)
		cmd.Env = append(os.Environ(), asProgram+"=1")
		check(t, cmd.Start())
		defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
		eventually(t, due, func() string { return line + " never began" })
	}
	killOnce("backup $B"+dir, func() bool { _, err := os.Stat(filepath.Join(path, "1-0.records")); return err == nil })
	c.run("backup $B" + dir).exits(0)
	killOnce("restore $B --as copy"+dir, func() bool { return regexp.MustCompile(`copy:0:[1-9]`).MatchString(c.run("get-offsets $B").out) })
	var together sync.WaitGroup
	for range 2 {
		together.Go(func() { c.run("restore $B --as copy" + dir) })
	}
	together.Wait()
	c.run("restore $B --as copy"+dir).exits(0, "30000 records")
	c.holds("copy", lines)
	c.run("topics $Z --describe --topic copy").exits(0, "Configs: max.message.bytes=2000 Topic")
}

func TestBackupRefusesASourceThatWasCut(t *testing.T) {
	c, dir := startTestCluster(t, 3, nil), " --dir "+t.TempDir()
	c.run("topics $B --create --topic t --replica-assignment 2:3 --config min.insync.replicas=1 --config unclean.leader.election.enable=true").exits(0)
	c.awaitLeaders("t", 1)
	c.produce(numbers(0, 2), "--topic t --request-required-acks all").exits(0)
	c.run("backup $B" + dir).exits(0)
	check(t, c.StopBroker(t.Context(), 3))
	c.produce(numbers(2, 4), "--topic t --request-required-acks all").exits(0)
	c.run("backup $B"+dir).exits(0, "2 new records")
	check(t, c.StopBroker(t.Context(), 2))
	check(t, c.StartBroker(t.Context(), 3))
	c.await("get-offsets $B --topic t", "t:0:2")
	c.run("backup $B"+dir).exits(1, "partition 0 has been cut to offset 2")
	for range 2 { // to the same length, and past it
		c.produce(numbers(10, 12), "--topic t --request-required-acks all").exits(0)
		c.run("backup $B"+dir).exits(1, "offset 3 has another record")
	}
	c.run("restore $B --as copy --no-groups" + dir).exits(0)
	c.holds("copy", numbers(0, 4))
}

func TestRestoreOutlivesItsLeader(t *testing.T) {
	c, dir := startTestCluster(t, 3, nil), " --dir "+t.TempDir()
	c.create("t", 1)
	lines := numbers(0, 20_000)
	c.produce(lines, "--topic t --request-required-acks all").exits(0)
	c.run("backup $B" + dir).exits(0)
	c.run("topics $B --create --topic copy --replica-assignment 3:2:1 --config max.message.bytes=500").exits(0)
	c.awaitLeaders("copy", 1)
	restoring := c.start("restore $B --as copy" + dir)
	eventually(t, func() bool { return regexp.MustCompile(`copy:0:[1-9]`).MatchString(c.run("get-offsets $B").out) }, restoring.err.String)
	check(t, c.StopBroker(t.Context(), 3))
	restoring.wait().exits(0, "20000 records")
	c.holds("copy", lines)
}

// Every release must restore these samples, so never replace one.
func TestRestoresBackupsOfEveryVersion(t *testing.T) {
	c := startTestCluster(t, 1, nil)
	c.run("restore $B --dir testdata/backup-1").exits(0)
	same(t, c.whole("odd", 0, 3), oddJSON)
	c.holds("plain", "a\nb\n")
	c.isAt("g", "plain", 1)
	c.run("topics $Z --describe --topic odd").exits(0, "PartitionCount: 2", "retention.ms=-1")
}
