package cli

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zurau-mq/zurau/broker/embedded"
)

func planFor(t *testing.T, entries ...string) string {
	return " --reassignment-json-file " + writeFile(t, "\ufeff{\r\n\"version\":1,\"partitions\":[{\"topic\":\"t\","+strings.Join(entries, `},{"topic":"t",`)+"}]}\r\n")
}

func TestReassignPartitions(t *testing.T) {
	c := startTestCluster(t, 3, nil)
	c.run("topics $B --create --topic t --replica-assignment 1:2,1:2").exits(0)
	c.awaitLeaders("t", 2)
	c.produce(numbers(0, 50_000), "--topic t --producer-property batch.size=2048").exits(0)
	const tool = "reassign-partitions $B "

	for _, way := range []string{tool, "reassign-partitions $Z "} {
		for entry, cause := range map[string]string{
			`"partition":1,"replicas":[1,9]`: "Unknown broker id 9 in the replicas of t-1",
			`"partition":1,"replicas":[3,3]`: "duplicate entries: t-1",
			`"partition":0,"replicas":[3]`:   "duplicate topic partitions: t-0",
			`"partition":5,"replicas":[3]`:   "Unable to find partition: t-5",
			`"replicas":[3]`:                 "entry 2 needs",
			`"partition":1,`:                 "line 2",
		} {
			c.run(way+"--execute"+planFor(t, `"partition":0,"replicas":[3,2]`, entry)).exits(1, cause)
		}
		c.run(way+"--generate --broker-list 2,3 --topics-to-move-json-file", writeFile(t, `{"topics":[{"topic":"t"}]}`)).
			exits(0, `assignment {"version":1,"partitions":[{"topic":"t","partition":0,"replicas":[1,2],"log_dirs":["any","any"]}`, "[2,3]", "[3,2]")
	}
	c.run(tool + "--list").prints("No partition reassignments found.\n")

	plan := planFor(t, `"partition":0,"replicas":[3,2]`, `"partition":1,"replicas":[2,3]`)
	c.run(tool+"--execute --throttle 1"+plan).exits(0, "limit was set to 1 B/s", "Successfully started partition reassignments for t-0,t-1")
	c.run(tool+"--list").exits(0, "t-0: replicas: 3,2,1. adding: 3. removing: 1.")
	c.run(tool+"--verify"+plan).exits(0, "is still in progress.").lacks("Clearing")
	c.run(tool+"--execute"+plan).exits(1, "--additional")
	c.run(tool+"--cancel"+plan).exits(0, "Successfully cancelled partition reassignments for: t-0,t-1")
	c.await(tool+"--verify"+plan, "no active reassignment of partition t-0, but replica set is")

	c.run("reassign-partitions $Z --execute --throttle 100000000" + plan).exits(0)
	c.await("reassign-partitions $Z --verify"+plan, "t-0 is completed.", "t-1 is completed.", "Clearing topic-level throttles on topic t")
	c.run("configs $Z --describe --entity-type brokers").lacks("throttled")
	c.run("configs $Z --describe --topic t").lacks("throttled")
	c.run("console-consumer $B --topic t --from-beginning --max-messages 50000").exits(0, "Processed a total of 50000")
}

func TestReassignToALogDirectory(t *testing.T) {
	first, second := filepath.Join(t.TempDir(), "a"), filepath.Join(t.TempDir(), "b")
	cluster, err := embedded.Start(t.Context(), embedded.Options{BrokerSettings: func(int32) map[string]string {
		return map[string]string{"log.dirs": first + "," + second}
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = cluster.Close() }()
	c := testCluster{cluster, t}
	c.create("t", 1)
	c.produce(numbers(0, 100), "--topic t").exits(0)
	to := func(dir string) string {
		return planFor(t, fmt.Sprintf(`"partition":0,"replicas":[1],"log_dirs":[%q]`, dir))
	}
	c.run("reassign-partitions $B --execute"+to("/nowhere")).exits(1, "Broker 1 has no log directory /nowhere")
	for _, dir := range []string{first, second} {
		c.run("reassign-partitions $B --execute"+to(dir)).exits(0, "Successfully started moving log directory")
		c.await("reassign-partitions $B --verify"+to(dir), "Reassignment of replica t-0-1 completed successfully.")
	}
	c.run("console-consumer $B --topic t --from-beginning --max-messages 100").prints(numbers(0, 100))
}

func TestLeaderElections(t *testing.T) {
	c := startTestCluster(t, 2, map[string]string{"auto.leader.rebalance.enable": "false"})
	c.run("topics $B --create --topic t --replica-assignment 1:2").exits(0)
	c.awaitLeaders("t", 1)
	prefer := func(replicas string) {
		c.run("reassign-partitions $B --execute" + planFor(t, `"partition":0,"replicas":[`+replicas+`]`)).exits(0)
		c.await("topics $Z --describe", "Replicas: "+replicas)
	}
	const elect = "leader-election $B --election-type preferred "
	c.run(elect + "--topic t --partition 0").prints("Valid replica already elected for partitions t-0\n")
	c.run(elect+"--topic t --partition 3").exits(1, "Error completing leader election (PREFERRED) for partition: t-3")
	prefer("2,1")
	c.run(elect + "--all-topic-partitions").prints("Successfully completed leader election (PREFERRED) for partitions t-0\n")
	prefer("1,2")
	c.run("preferred-replica-election $Z --path-to-json-file", writeFile(t, `{"partitions":[{"topic":"t","partition":0}]}`)).exits(0, "election path with t-0")
	c.await("topics $Z --describe", "Leader: 1")
}
