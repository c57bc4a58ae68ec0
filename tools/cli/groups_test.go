package cli

import (
	"fmt"
	"strings"
	"testing"
)

func TestOldConsumersShareAndResume(t *testing.T) {
	c := startTestCluster(t, 1, nil)
	c.create("t", 7)
	const consume = "console-consumer $Z --topic t --group g "
	var members []*background
	for _, name := range []string{"a", "b", "c"} {
		members = append(members, c.start(consume+"--consumer-property auto.offset.reset=smallest --consumer-property consumer.id="+name))
	}
	c.await("consumer-groups $Z --describe --group g --members --verbose", "g_a - - 3 t(0,1,2)", "g_b - - 2 t(3,4)", "g_c - - 2 t(5,6)")
	c.run("consumer-groups $Z --delete --group g").exits(0, "Delete for group 'g' failed because its consumers are still active.")
	c.produce(numbers(0, 70), "--topic t").exits(0)
	printed := func() string {
		return sortLines(members[0].out.String() + members[1].out.String() + members[2].out.String())
	}
	eventually(t, func() bool { return printed() == numbers(0, 70) }, printed)

	members[1].interrupt().exits(0, "Processed a total of 20 messages")
	c.run("topics $B --alter --topic t --partitions 8").exits(0)
	c.await("consumer-offset-checker $Z --group g", "g t 3 10 10 0 g_a-0", "g t 7 unknown 0 unknown g_c-0")
	c.produce(numbers(70, 150), "--topic t").exits(0)
	eventually(t, func() bool { return printed() == numbers(0, 150) }, printed)
	members[0].interrupt().exits(0)
	members[2].interrupt().exits(0)

	c.run(consume+"--from-beginning").exits(1, "Found previous offset information for this group g")
	c.produce("moved\n", "--topic t").exits(0)
	c.run("console-consumer $B --topic t --group g --from-beginning --max-messages 1").prints("moved\n")
	c.run(consume+"--from-beginning --delete-consumer-offsets --max-messages 151").exits(0, "000000", "moved")
	c.run("console-consumer $Z --whitelist t.* --from-beginning --max-messages 151").exits(0, "moved")
	c.run("consumer-groups $Z --list").prints("g\n")

	c.run("zookeeper-shell $ADDR set /consumers/g/offsets/t/0 soon").exits(0)
	c.run(consume).exits(1, "/consumers/g/offsets/t/0")
	c.run("consumer-groups $Z --describe --group g").exits(0, "Warning:", "/consumers/g/offsets/t/0")
}

func TestOldConsumerOutlivesItsSession(t *testing.T) {
	c := startTestCluster(t, 1, nil)
	c.produce("before\n", "--topic t").exits(0)
	consumer := c.start("console-consumer $Z --topic t --group g --from-beginning --consumer-property auto.commit.interval.ms=1")
	c.await("zookeeper-shell $ADDR get /consumers/g/offsets/t/0", "1")
	_, stat, _ := strings.Cut(c.run("zookeeper-shell $ADDR stat /consumers/g/owners/t/0").out, "ephemeralOwner = 0x")
	var session uint64
	if _, err := fmt.Sscanf(stat, "%x", &session); err != nil {
		t.Fatal(err)
	}
	c.ZooKeeper().Expire(int64(session))
	consumer.await("joining the group again")
	c.produce("after\n", "--topic t").exits(0)
	consumer.await("after")
	consumer.interrupt().prints("before\nafter\n")
}

func TestActiveGroupIsShownAndProtected(t *testing.T) {
	c := startTestCluster(t, 1, nil)
	c.create("t", 2)
	c.produce(numbers(0, 10), "--topic t").exits(0)
	consumer := c.start("console-consumer $B --topic t --group g --from-beginning --consumer-property auto.commit.interval.ms=100")
	c.await("consumer-groups $B --describe --group g", "GROUP TOPIC PARTITION CURRENT-OFFSET LOG-END-OFFSET LAG CONSUMER-ID HOST CLIENT-ID",
		"g t 0 5 5 0 console-consumer-", "g t 1 5 5 0 console-consumer-")
	c.await("consumer-groups $Z --describe --group g", "LAG CONSUMER-ID t 0 5 5 0 console-consumer-")
	c.run("consumer-groups $B --describe --group g --state").exits(0, "(1) range Stable 1")
	c.run("consumer-groups $B --list --state stable").exits(0, "GROUP STATE g Stable")
	c.run("consumer-groups $B --describe --group h").exits(0, "Error: Consumer group 'h' does not exist.")
	for _, way := range []string{"$B", "$Z"} {
		c.run("consumer-groups "+way+" --group g --all-topics --reset-offsets --to-earliest --execute").exits(0, "only be reset if the group 'g' is inactive")
		c.run("consumer-groups "+way+" --group g --delete").exits(0, "Error:")
	}
	c.run("import-zk-offsets --zkconnect $ADDR --input-file", writeFile(t, "/consumers/g/offsets/t/0:1\n")).exits(1, "still active")
	c.run("console-consumer $Z --topic t --group g").exits(1, "has members that use --bootstrap-server")
	consumer.interrupt().exits(0)

	c.run("consumer-groups $B --describe --group g").exits(0, "g t 0 5 5 0 - - -", "Consumer group 'g' has no active members.")
	c.run("consumer-groups $B --delete-offsets --group g --topic t:1").exits(0, "t 1 Successful")
	c.await("consumer-offset-checker $Z --group g", "g t 0 5 5 0 none", "g t 1 unknown 5 unknown none")
	c.run("consumer-groups $Z --delete --group g").prints("Deleted all consumer group information for group 'g' in zookeeper.\n")
	c.run("consumer-groups $B --list").prints("")
	c.run("consumer-groups $Z --list").prints("")
}

func TestEveryReset(t *testing.T) {
	c := startTestCluster(t, 1, nil)
	c.produce(numbers(0, 10), "--topic t").exits(0)
	for group, way := range map[string]string{"b": "$B", "z": "$Z"} {
		reset := "consumer-groups " + way + " --group " + group + " --reset-offsets "
		c.run(reset+"--topic t --shift-by 1").exits(1, "no current committed offset")
		c.run(reset+"--topic t:1 --to-latest").exits(1, "no partition 1")
		c.run(reset+"--topic t --to-offset 4 --execute").exits(0, "GROUP TOPIC PARTITION NEW-OFFSET "+group+" t 0 4")
		for flags, want := range map[string]int{
			"--to-earliest": 0, "--to-latest": 10, "--to-current": 4, "--to-offset 99": 10, "--shift-by -3": 1, "--shift-by 9223372036854775807": 10,
			"--by-duration PT1H": 0, "--to-datetime 2000-01-01T00:00:00.000": 0, "--to-datetime 2200-01-01T00:00:00.000": 10,
		} {
			c.run(reset + "--all-topics --export " + flags).prints(fmt.Sprintf("t,0,%d\n", want))
		}
		c.run(reset+"--execute --from-file", writeFile(t, "t,0,1\nt,0,x\n")).exits(1, `line 2: "x" is no offset`)
		c.run(reset+"--execute --from-file", writeFile(t, "\ufeff\r\n t , 0 , 7 \r\n,,\r\n")).exits(0, "t 0 7")
		c.run("console-consumer $B --topic t --max-messages 1 --group " + group).prints("000007\n")
	}
}

func TestZooKeeperOffsetsWithoutBrokers(t *testing.T) {
	c := startTestCluster(t, 1, nil)
	c.produce(numbers(0, 10), "--topic t").exits(0)
	c.run("console-consumer $B --topic t --group a/b:c --from-beginning --max-messages 3").exits(0)
	c.await("export-zk-offsets --zkconnect $ADDR", "/offsets/t/0:3")
	export := c.run("run-class kafka.tools.ExportZkOffsets --zkconnect $ADDR --group a/b:c").exits(0).out
	if err := c.StopBroker(t.Context(), 1); err != nil {
		t.Fatal(err)
	}
	c.run("consumer-groups $Z --describe --group a/b:c").exits(0, "t 0 3 - - -")
	c.run("consumer-groups $Z --delete --group a/b:c").exits(1, "no broker is up")
	c.run("import-zk-offsets --zkconnect $ADDR --input-file", writeFile(t, export+"/controller:1\n")).exits(1, "line 2")
	c.run("import-zk-offsets --zkconnect $ADDR --input-file", writeFile(t, "\r\n"+strings.Replace(export, ":3\n", ": 8\r\n", 1))).exits(0)
	c.run("consumer-offset-checker $Z --group a/b:c").exits(0, "a/b:c t 0 8 unknown unknown none")
	if err := c.StartBroker(t.Context(), 1); err != nil {
		t.Fatal(err)
	}
	c.run("console-consumer $B --topic t --group a/b:c --max-messages 1").prints("000008\n")
}

func TestZooKeeperMovesAGroupWhoseCoordinatorIgnoresZnodes(t *testing.T) {
	c := startTestCluster(t, 1, map[string]string{"offsets.zookeeper.copy": "false"})
	c.produce(numbers(0, 10), "--topic t").exits(0)
	const reset, read = "consumer-groups --group g --topic t --reset-offsets --execute ", "console-consumer $B --topic t --group g --max-messages "
	c.run(reset + "$B --to-offset 8").exits(0)
	c.run(reset + "$Z --to-offset 2").exits(0)
	c.run(read + "4").prints(numbers(2, 6))
	c.run(reset+"$Z --shift-by -1").exits(0, "g t 0 5")
	c.run(read + "1").prints(numbers(5, 6))
	c.run("import-zk-offsets --zkconnect $ADDR --input-file", writeFile(t, "/consumers/g/offsets/t/0:1\n")).exits(0)
	c.run(read + "1").prints(numbers(1, 2))
}
