package cli

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zurau-mq/zurau/broker/embedded"
	"github.com/zurau-mq/zurau/broker/metadata"
)

// fill writes so many records of 1 KiB to each of a topic's first partitions.
func (c testCluster) fill(topic string, partitions, records int) {
	c.t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(c.Addrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(4<<10))
	check(c.t, err)
	defer client.Close()
	var all []*kgo.Record
	for i := range partitions * records {
		all = append(all, &kgo.Record{Topic: topic, Partition: int32(i % partitions), Value: make([]byte, 1<<10)})
	}
	check(c.t, client.ProduceSync(c.t.Context(), all...).FirstErr())
}

func TestRebalanceShowsAPlanAndResumes(t *testing.T) {
	c := startTestCluster(t, 3, nil)
	c.run("topics $B --create --topic t --replica-assignment 1:2,1:2,1:2").exits(0)
	c.awaitLeaders("t", 3)
	c.fill("t", 3, 200)
	c.run("rebalance $B --sample-ms 0").exits(0, "1 - 3 -> 2 3 -> 1", "3 - 0 -> 2 0 -> 1", "2 replicas to copy.", "to move, in about 1s at 50 MiB/s", "Nothing has changed.")
	c.run("rebalance $B --sample-ms 0 --drain 1,2").exits(1, "partition t-0 has 2 replicas")
	c.run("rebalance $B --sample-ms 0 --drain 9").exits(1, "Broker 9 is not running")

	slow := c.start("rebalance $B --sample-ms 0 --execute --throttle 1")
	slow.await("of 3 partitions")
	slow.interrupt().exits(130, "Run this command again")
	c.run("rebalance $B --sample-ms 0 --execute").exits(0, "already moving", "100%", "Done.")
	c.await("topics $Z --describe", "Configs: Topic", "Leader: 1", "Leader: 2", "Leader: 3")

	if err := c.StopBroker(t.Context(), 3); err != nil {
		t.Fatal(err)
	}
	c.awaitOnAll("broker 3's end", func(s *metadata.Snapshot) bool { return len(s.Brokers) == 2 })
	c.run("rebalance $B --sample-ms 0").exits(1, "give --drain 3")
	c.run("rebalance $B --sample-ms 0 --drain 3 --execute").exits(0, "3 - 2 -> 0", "Done.")
}

func TestRebalanceChangesATopicsFactor(t *testing.T) {
	c := startTestCluster(t, 3, nil)
	for _, topic := range []string{"t", "other"} {
		c.run("topics $B --create --replica-assignment 1,1,1 --topic " + topic).exits(0)
		c.awaitLeaders(topic, 3)
		c.fill(topic, 3, 50)
	}
	const tool = "rebalance $B --sample-ms 0 "
	c.run(tool+"--replication-factor 2").exits(1, "only with --topic")
	c.run(tool+"--topic t --replication-factor 0").exits(1, "at least 1")
	c.run(tool+"--topic t --replication-factor 4").exits(1, "larger than the number of brokers")
	c.run(tool+"--topic othr").exits(1, "Topic 'othr' does not exist")
	c.run(tool+"--topic t --replication-factor 3 --execute").exits(0, "6 replicas to copy.", "Done.").lacks("other-")
	c.await("topics $B --describe --topic t", "ReplicationFactor: 3")

	c.run("configs $B --alter --topic t --add-config min.insync.replicas=2").exits(0)
	eventually(t, func() bool { return c.run(tool+"--topic t --replication-factor 1").status == 1 }, func() string { return "the minimum is ignored" })
	c.run(tool+"--topic t --replication-factor 1").exits(1, "min.insync.replicas=2")
	c.run(tool+"--topic t --replication-factor 2 --execute").exits(0, "0 replicas to copy.", "Done.")
	c.await("topics $B --describe --topic t", "ReplicationFactor: 2")
	c.run("console-consumer $B --topic t --from-beginning --max-messages 150").exits(0, "Processed a total of 150")
}

func TestRebalanceEvensOutDirectories(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	dir := func(id int32, name string) string { return filepath.Join(root, fmt.Sprint(id, "-", name)) }
	c := openTestCluster(t, embedded.Options{Brokers: 2, BrokerSettings: func(id int32) map[string]string {
		return map[string]string{"log.dirs": dir(id, "a") + "," + dir(id, "b")}
	}})
	c.run("topics $B --create --topic t --replica-assignment 1,1,1,1").exits(0)
	c.awaitLeaders("t", 4)
	c.fill("t", 4, 100)
	var entries []string
	for i := range 4 {
		entries = append(entries, fmt.Sprintf(`"partition":%d,"replicas":[1],"log_dirs":[%q]`, i, dir(1, "a")))
	}
	pile := planFor(t, entries...)
	c.run("reassign-partitions $B --execute" + pile).exits(0)
	c.await("reassign-partitions $B --verify"+pile, "Clearing")

	c.run("rebalance $B --sample-ms 0 --json").exits(0, dir(1, "b"), dir(2, "a"), dir(2, "b"))
	c.run("rebalance $B --sample-ms 100 --execute").exits(0, "IN/S", "DIRECTORY", "3 replicas to copy.", "Done.")
	for _, path := range []string{dir(1, "a"), dir(1, "b"), dir(2, "a"), dir(2, "b")} {
		var logs []string
		eventually(t, func() bool { logs, _ = filepath.Glob(filepath.Join(path, "t-?")); return len(logs) == 1 }, func() string { return fmt.Sprint(path, " has ", logs) })
	}
	c.await("rebalance $B --sample-ms 0", "The cluster is balanced.")
	c.run("configs $Z --describe --entity-type brokers").lacks("bytes.per.second")
	c.run("console-consumer $B --topic t --from-beginning --max-messages 400").exits(0, "Processed a total of 400")
}
