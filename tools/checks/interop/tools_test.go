//go:build interop

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// javaTools are the classes behind Kafka 3.9's scripts.
var javaTools = map[string]string{
	"topics":              "org.apache.kafka.tools.TopicCommand",
	"configs":             "kafka.admin.ConfigCommand",
	"console-producer":    "kafka.tools.ConsoleProducer",
	"console-consumer":    "org.apache.kafka.tools.consumer.ConsoleConsumer",
	"consumer-groups":     "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
	"get-offsets":         "org.apache.kafka.tools.GetOffsetShell",
	"delete-records":      "org.apache.kafka.tools.DeleteRecordsCommand",
	"log-dirs":            "org.apache.kafka.tools.LogDirsCommand",
	"reassign-partitions": "org.apache.kafka.tools.reassign.ReassignPartitionsCommand",
	"leader-election":     "org.apache.kafka.tools.LeaderElectionCommand",
	"transactions":        "org.apache.kafka.tools.TransactionsCommand",
	"broker-api-versions": "kafka.admin.BrokerApiVersionsCommand",
	"dump-log":            "kafka.tools.DumpLogSegments",
}

// A job is a command line that both kinds of tool run. Java's works on the topic and group
// twin-j. So does Zurau's, unless the job changes them: then it has twin-g. FILE holds the input.
type job struct {
	line, input string
	changes     bool
	// want is part of the output. Zurau's tool waits for it, since changes take a moment to spread.
	want string
}

func jobs(segment string) []job {
	const plan = `{"version":1,"partitions":[{"topic":"twin-j","partition":1,"replicas":[3,2]}]}`
	return []job{
		{line: "topics --create --topic twin-j --replica-assignment 1:2,2:3 --config retention.ms=86400000", changes: true, want: "Created topic twin-j."},
		{line: "topics --list --exclude-internal", want: "twin-g\ntwin-j\n"},
		{line: "topics --describe --topic twin-j", want: "Leader: 2\tReplicas: 2,3\tIsr: 2,3"},
		{line: "configs --alter --entity-type topics --entity-name twin-j --add-config max.message.bytes=500000", changes: true, want: "Completed"},
		{line: "configs --describe --entity-type topics --entity-name twin-j", want: "max.message.bytes=500000"},
		{line: "configs --alter --entity-type clients --entity-name twin-j --add-config producer_byte_rate=1024", changes: true, want: "Completed"},
		{line: "configs --describe --entity-type clients --entity-name twin-j", want: "producer_byte_rate=1024"},
		{line: "console-producer --topic twin-j --property parse.key=true", input: "a\tone\na\ttwo\na\tthree\n", changes: true},
		{line: "console-consumer --topic twin-j --group twin-j --from-beginning --max-messages 3 --property print.key=true --property print.offset=true --property print.partition=true",
			changes: true, want: "Partition:0\tOffset:2\ta\tthree\n"},
		{line: "get-offsets --topic twin-j", want: "twin-j:0:3\ntwin-j:1:0\n"},
		{line: "dump-log --print-data-log --files " + segment, want: "key: a payload: three"},
		{line: "consumer-groups --list", want: "twin-j\n"},
		{line: "consumer-groups --describe --group twin-j --state", want: "Empty"},
		{line: "consumer-groups --reset-offsets --group twin-j --topic twin-j:0 --to-offset 1 --execute --export", changes: true, want: "twin-j,0,1"},
		{line: "consumer-groups --describe --group twin-j", want: "CURRENT-OFFSET"},
		{line: "consumer-groups --delete --group twin-j", changes: true, want: "successful"},
		{line: "delete-records --offset-json-file FILE", input: `{"version":1,"partitions":[{"topic":"twin-j","partition":0,"offset":2}]}`, changes: true, want: "low_watermark: 2"},
		{line: "get-offsets --topic twin-j --time earliest", want: "twin-j:0:2\n"},
		{line: "log-dirs --describe --topic-list twin-j --broker-list 1", want: `"partition":"twin-j-0"`},
		{line: "reassign-partitions --execute --reassignment-json-file FILE", input: plan, changes: true, want: "Successfully started"},
		{line: "reassign-partitions --verify --reassignment-json-file FILE", input: plan, want: "twin-j-1 is completed"},
		{line: "leader-election --election-type preferred --topic twin-j --partition 1", changes: true, want: "Successfully completed"},
		{line: "topics --describe --topic twin-j", want: "Leader: 3\tReplicas: 3,2"},
		{line: "transactions list", want: "Ongoing"},
		{line: "transactions describe-producers --topic open --partition 0", want: "CurrentTransactionStartOffset"},
		{line: "broker-api-versions", want: "Produce(0): 0 to 12"},
		{line: "topics --alter --topic twin-j --partitions 3", changes: true},
		{line: "get-offsets --topic twin-j", want: "twin-j:2:0\n"},
		{line: "topics --delete --topic twin-j", changes: true},
	}
}

// runJob runs a job on a twin, with Java's tool or Zurau's.
func (r *rig) runJob(j job, java bool, twin string) (string, error) {
	r.Helper()
	file := filepath.Join(r.Dir, "input")
	local := strings.NewReplacer("twin-j", twin, "FILE", file).Replace
	r.ok(os.WriteFile(file, []byte(local(j.input)), 0o644))
	name, flags, _ := strings.Cut(local(j.line), " ")
	args := strings.Fields(flags)
	if name != "dump-log" {
		args = append([]string{"--bootstrap-server", r.Bootstrap()}, args...)
	}
	cmd := must(harness.Tool("kafka-"+name+".sh", args...))(r)
	if java {
		cmd = must(harness.JVM{}.Command(r.ctx, javaTools[name], args...))(r)
	}
	cmd.Stdin = strings.NewReader(j.input)
	out, err := cmd.Output(r.ctx)
	if out = strings.ReplaceAll(out, twin, "twin-j"); err == nil && !strings.Contains(out, j.want) {
		err = fmt.Errorf("no %q in:\n%s", j.want, out)
	}
	return out, err
}

// javaOnly matches what Zurau's tools leave out: KRaft's columns, and requests that no broker here serves.
var javaOnly = regexp.MustCompile(`\tElr: N/A\tLastKnownElr: N/A|,\n\t\w+\(\d+\): UNSUPPORTED`)

// inZurausWords rewrites where Zurau's tools differ: a gap in a table is "-", and they can use
// the versions of Kafka 4's features, which Java 3.9's cannot.
var inZurausWords = strings.NewReplacer(
	")                           Empty", ")      -                    Empty",
	"Produce(0): 0 to 12 [usable: 11]", "Produce(0): 0 to 12 [usable: 12]",
	"EndTxn(26): 0 to 5 [usable: 4]", "EndTxn(26): 0 to 5 [usable: 5]",
	"WriteTxnMarkers(27): 0 to 2 [usable: 1]", "WriteTxnMarkers(27): 0 to 2 [usable: 2]",
	"TxnOffsetCommit(28): 0 to 5 [usable: 4]", "TxnOffsetCommit(28): 0 to 5 [usable: 5]",
	"ConsumerGroupHeartbeat(68): 0 to 1 [usable: 0]", "ConsumerGroupHeartbeat(68): 0 to 1 [usable: 1]",
	"ConsumerGroupDescribe(69): 0 to 1 [usable: 0]", "ConsumerGroupDescribe(69): 0 to 1 [usable: 1]",
)

// unordered is an output's lines, and the settings in them, sorted: Java prints many lists
// in the order of a hash table. Empty lines and spaces at their ends do not count.
func unordered(out string) (lines []string) {
	for line := range strings.Lines(inZurausWords.Replace(javaOnly.ReplaceAllString(out, ""))) {
		if line = strings.TrimRight(line, " \n"); line != "" {
			start, settings, _ := strings.Cut(line, "Configs: ")
			lines = append(lines, start+strings.Join(slices.Sorted(strings.SplitSeq(settings, ",")), ","))
		}
	}
	slices.Sort(lines)
	return lines
}

func TestJavaToolsWorkAndZurausPrintTheSame(t *testing.T) {
	r := startRig(t, harness.Options{Brokers: 3})
	r.createTopic("open", 1)
	open := r.writer(kgo.TransactionalID("open"), kgo.TransactionTimeout(5*harness.WaitTimeout))
	r.ok(open.BeginTransaction())
	r.ok(open.ProduceSync(r.ctx, numbered("open", 1, 0, 3)...).FirstErr())

	for _, j := range jobs(filepath.Join(r.Broker(1).LogDirs()[0], "twin-j-0", "00000000000000000000.log")) {
		var ours string
		if j.changes {
			ours = must(r.runJob(j, false, "twin-g"))(r)
		} else {
			r.wait(j.line, func() (err error) {
				ours, err = r.runJob(j, false, "twin-j")
				return err
			})
		}
		if theirs, err := r.runJob(j, true, "twin-j"); err != nil {
			t.Errorf("Java's %s: %v", j.line, err)
		} else if !slices.Equal(unordered(ours), unordered(theirs)) {
			t.Errorf("%s\nonly Zurau's tool: %q\nonly Java's tool:  %q", j.line,
				without(unordered(ours), unordered(theirs)), without(unordered(theirs), unordered(ours)))
		}
	}
	r.wait("both topics to go", func() error {
		out, err := r.runJob(job{line: "topics --list"}, false, "twin-j")
		if strings.Contains(out, "twin") {
			return fmt.Errorf("the topics are %q", out)
		}
		return err
	})
}
