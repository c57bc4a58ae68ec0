// Package logs has the commands that ask running brokers about their logs and versions, and the one that deletes records.
package logs

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/common/javaregex"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
	"github.com/zurau-mq/zurau/tools/zkconsumer"
)

func GetOffsets() command.Command {
	return command.Command{
		Name:     "get-offsets",
		Classic:  "kafka-get-offsets.sh",
		Classes:  []string{"kafka.tools.GetOffsetShell", "org.apache.kafka.tools.GetOffsetShell"},
		Summary:  "Print partitions' first or last offsets, or those at a time.",
		Examples: []string{"kafka-get-offsets.sh --bootstrap-server localhost:9092 --topic first --time earliest"},
		Flags: []cli.Flag{
			connect.BootstrapFlag(),
			connect.BrokerListFlag(),
			connect.CommandConfigFlag(),
			command.Text("topic", "only the topics that match `REGEX`"),
			command.Text("partitions", "only the partitions in `LIST`, such as 0,2"),
			command.Text("topic-partitions", "only those that match `RULES`, such as a:0,b.*:1-3 (3 is left out), c:2- or :0"),
			command.TextOr("time", "latest", "`WHEN`: latest or -1, earliest or -2, max-timestamp or -3, or Unix milliseconds"),
			command.Toggle("exclude-internal-topics", "leave out __consumer_offsets and __transaction_state"),
			command.Number("offsets", "has no effect, whatever `N` is"),
			command.Number("max-wait-ms", "has no effect, whatever `MS` is"),
			command.JSONFlag(),
		},
		Run: getOffsets,
	}
}

// A partitionRule matches the partitions from first to before end of some topics.
type partitionRule struct {
	topics     *javaregex.Pattern
	first, end int32
}

func getOffsets(c *command.Call) error {
	when, err := parseOffsetTime(c.String("time"))
	if err != nil {
		return err
	}
	rules, err := readPartitionRules(c)
	if err != nil {
		return err
	}
	client, err := connect.Admin(c)
	if err != nil {
		return err
	}
	topics, err := client.ListTopicsWithInternal(c.Ctx)
	if err != nil {
		return err
	}
	if c.Bool("exclude-internal-topics") {
		topics.FilterInternal()
	}
	var partitions []common.TopicPartition
	for name, topic := range topics {
		matching := slices.DeleteFunc(slices.Clone(rules), func(r partitionRule) bool { return !r.topics.MatchesName(name) })
		for p := range topic.Partitions {
			if slices.ContainsFunc(matching, func(r partitionRule) bool { return r.first <= p && p < r.end }) {
				partitions = append(partitions, common.TopicPartition{Topic: name, Partition: p})
			}
		}
	}
	if len(partitions) == 0 {
		return errors.New("Could not match any topic-partitions with the specified filters." + command.Suggest(c.String("topic"), topics.Names()))
	}
	offsets, failure := client.OffsetsAt(c.Ctx, partitions, when)
	type row struct {
		common.TopicPartition
		Offset int64 `json:"offset"`
	}
	var rows []row
	for _, tp := range common.SortedPartitions(offsets) {
		if offsets[tp] >= 0 {
			rows = append(rows, row{tp, offsets[tp]})
		}
	}
	return errors.Join(failure, command.PrintList(c, rows, func() {
		for _, r := range rows {
			c.Printf("%s:%d:%d\n", r.Topic, r.Partition, r.Offset)
		}
	}))
}

func parseOffsetTime(word string) (int64, error) {
	if when, ok := map[string]int64{"latest": connect.Latest, "earliest": connect.Earliest, "max-timestamp": connect.MaxTimestamp}[word]; ok {
		return when, nil
	}
	when, err := strconv.ParseInt(word, 10, 64)
	if err != nil || when < connect.MaxTimestamp {
		return 0, command.Usagef("Malformed time argument %s. Use -1 or latest, -2 or earliest, -3 or max-timestamp, or Unix milliseconds.", word)
	}
	return when, nil
}

func readPartitionRules(c *command.Call) ([]partitionRule, error) {
	if err := c.Excludes("topic-partitions", "topic", "partitions"); err != nil {
		return nil, err
	}
	var rules []partitionRule
	add := func(topics, span string) error {
		pattern, err := zkconsumer.TopicPattern(cmp.Or(topics, ".*"))
		if err != nil {
			return err
		}
		from, to, isRange := strings.Cut(cmp.Or(span, "-"), "-")
		bounds, err := command.ParseIDs(cmp.Or(from, "0")+"-"+cmp.Or(to, strconv.Itoa(math.MaxInt32)), "-")
		if err != nil || len(bounds) != 2 {
			return command.Usagef("%q is no partition, and no range of them such as 1-3.", span)
		}
		if !isRange {
			bounds[1] = bounds[0] + 1
		}
		rules = append(rules, partitionRule{pattern, bounds[0], bounds[1]})
		return nil
	}
	var err error
	if c.IsSet("topic-partitions") {
		for _, rule := range command.SplitList(c.String("topic-partitions")) {
			topics, span, _ := strings.Cut(rule, ":")
			err = cmp.Or(err, add(topics, span))
		}
		return rules, err
	}
	for span := range strings.SplitSeq(c.String("partitions"), ",") {
		if span != "" || len(rules) == 0 {
			err = cmp.Or(err, add(c.String("topic"), span))
		}
	}
	return rules, err
}
