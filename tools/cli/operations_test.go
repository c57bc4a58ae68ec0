package cli

import (
	"testing"

	"github.com/zurau-mq/zurau/zkmeta/zkserver"
)

func TestDeleteRecords(t *testing.T) {
	c := startTestCluster(t, 1, nil)
	c.produce(numbers(0, 10), "--topic t").exits(0)
	const first = `{"partitions": [{"topic": "t", "partition": 0, "offset": 4}`
	for content, want := range map[string]string{
		"":                         "empty",
		first + "\n,]}":            "line 2",
		first + `]} {}`:            "more after",
		first + `], "version": 2}`: "version 2",
		first + `, {"topic": "u", "partition": 0}]}`:                "entry 2 needs",
		first + `, {"topic": "u", "partition": 0, "ofset": 1}]}`:    "ofset",
		first + `, {"topic": "u", "partition": "0", "offset": 1}]}`: "cannot be a JSON string",
		first + `, {"topic": "u", "partition": 0, "offset": 1}]}`:   "Nothing was deleted: Topic 'u' does not exist.",
		first + `, {"topic": "t", "partition": 0, "offset": 5}]}`:   "t-0 twice",
		first[:len(first)-1] + `0}]}`:                               "past the end",
	} {
		c.run("delete-records $B --offset-json-file", writeFile(t, content)).exits(1, want)
	}
	c.run("get-offsets $B --topic t --time earliest").prints("t:0:0\n")
	c.run("delete-records $B --offset-json-file", writeFile(t, "\ufeff"+first+"\r\n], \"by\": [1]}\r\n")).exits(0, `unknown field "by"`, "partition: t-0 low_watermark: 4")
	c.run("console-consumer $B --topic t --partition 0 --offset 1 --max-messages 1").exits(0, "000004", "offset 1 is outside t-0")
}

func TestLogDirsAndAPIVersions(t *testing.T) {
	c := startTestCluster(t, 1, nil)
	c.produce("hello\n", "--topic t").exits(0)
	c.create("other", 1)
	c.run("log-dirs $B --describe --topic-list t").exits(0, "from brokers 1",
		`{"brokers":[{"broker":1,"logDirs":[{"partitions":[{"partition":"t-0","size":73,"offsetLag":0,"isFuture":false}],"error":null,"logDir":"`+c.LogDir(1)+`"}]}],"version":1}`)
	c.run("log-dirs $B --describe --broker-list 1,7").exits(1, "Broker 7")
	c.run("broker-api-versions $B").exits(0, c.Addrs()[0]+" (id: 1 rack: null) -> ( Produce(0): 0 to 12 [usable: 12],", "LeaderAndIsr(4)", "InitProducerId(22)", "AlterPartitionReassignments(45)")
}

func TestPerfTests(t *testing.T) {
	c := startTestCluster(t, 1, nil)
	produce := "producer-perf-test --topic t --num-records 1024 --producer-props bootstrap.servers=" + c.Addrs()[0]
	c.run(produce+" acks=1 compression.type=lz4 --record-size 1024 --throughput -1").exits(0, "1024 records sent,", "ms 99.9th.")
	c.run(produce+" --record-size 1024 --throughput 20000 --transaction-duration-ms 20").exits(0, "1024 records sent,")
	c.run(produce+" --record-size 2000000").exits(1, "MESSAGE_TOO_LARGE")
	c.run("consumer-perf-test $B --topic t --messages 2048").exits(0, "start.time, end.time,", ", 2.0000, ", ", 2048, ")
	c.run("consumer-perf-test $B --topic tt --messages 1").exits(1, "Did you mean t?")
	c.run("consumer-perf-test $B --topic t --messages 1 --from-latest --timeout 10").exits(0, "WARNING: Exiting before")
}

func TestZooKeeperCopy(t *testing.T) {
	c := startTestCluster(t, 1, nil)
	c.create("t", 1)
	target, err := zkserver.Start(zkserver.Options{Addr: "127.0.0.1:0", Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = target.Close() }()
	copyTree := "zookeeper copy --from $ADDR --to " + target.Addr() + "/kafka"
	c.run(copyTree).exits(1, "broker")
	if err := c.StopBroker(t.Context(), 1); err != nil {
		t.Fatal(err)
	}
	c.run(copyTree).exits(0, "zookeeper.connect="+target.Addr()+"/kafka")
	c.run("topics --list --zookeeper", target.Addr()+"/kafka").prints("t\n")
}
