// Package console has the commands that write and read records: the console producer and
// consumer, and the two performance tests. They are clients built on franz-go.
package console

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/urfave/cli/v2"

	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
)

func Consumer() command.Command {
	return command.Command{
		Name:    "console-consumer",
		Classic: "kafka-console-consumer.sh",
		Classes: []string{"kafka.tools.ConsoleConsumer", "org.apache.kafka.tools.consumer.ConsoleConsumer"},
		Summary: "Print a topic's records.",
		Examples: []string{
			"kafka-console-consumer.sh --bootstrap-server localhost:9092 --topic first --from-beginning",
			"kafka-console-consumer.sh --bootstrap-server localhost:9092 --topic first --group g --property print.key=true",
			"kafka-console-consumer.sh --zookeeper localhost:2181 --topic first --group g",
		},
		Flags: []cli.Flag{
			connect.BootstrapFlag(),
			command.Text("zookeeper", "be the old consumer, which finds the brokers and rebalances through ZooKeeper at `HOST:PORT`"),
			connect.ZooKeeperFileFlag(),
			command.Text("topic", "read `TOPIC`"),
			command.Text("include", "read the topics that match `REGEX`"),
			command.Text("whitelist", "the older name of --include `REGEX`"),
			command.Text("blacklist", "with --zookeeper, read the topics that do not match `REGEX`"),
			command.Toggle("from-beginning", "without a committed offset, start at the oldest record"),
			command.Text("group", "share the partitions with `GROUP`, and commit offsets"),
			command.Number("partition", "read only partition `N`"),
			command.Text("offset", "start the partition at `OFFSET`, earliest or latest"),
			command.BigNumber("max-messages", "stop after `N` records"),
			command.BigNumber("timeout-ms", "stop when no record has come for `MS`"),
			command.Text("isolation-level", "`LEVEL` read_committed hides open and aborted transactions (default read_uncommitted)"),
			command.Toggle("json", "print each record whole, as a line of JSON; bytes that are not UTF-8 are in base64"),
			command.Texts("property", "formatter's `KEY=VALUE`: print.{timestamp,partition,offset,headers,key,value}, {key,line,headers}.separator, null.literal"),
			command.Text("formatter", "format records as Kafka's `CLASS` does"),
			command.Text("formatter-config", "read the formatter's properties from `FILE`"),
			command.Text("key-deserializer", "decode keys as Kafka's `CLASS` does"),
			command.Text("value-deserializer", "decode values as Kafka's `CLASS` does"),
			command.Toggle("skip-message-on-error", "warn of a record that cannot be formatted, and go on"),
			command.Texts("consumer-property", "a Java consumer's `KEY=VALUE`"),
			command.Text("consumer.config", "read a Java consumer's properties from `FILE`"),
			command.Toggle("delete-consumer-offsets", "with --zookeeper, forget the group's offsets first"),
			command.Toggle("new-consumer", "has no effect"),
		},
		Run: consume,
	}
}

// A recordSource is a consumer of either generation.
type recordSource interface {
	// Poll waits for records or errors, or until ctx ends.
	Poll(ctx context.Context) kgo.Fetches
	// Mark follows each Poll. Only marked positions are ever committed.
	Mark(next map[string]map[int32]kgo.EpochOffset)
	// Close commits and leaves the group.
	Close() error
}

func consume(c *command.Call) error {
	if err := checkConsumerFlags(c); err != nil {
		return err
	}
	format, err := newFormatter(c)
	if err != nil {
		return err
	}
	props, err := consumerProperties(c)
	if err != nil {
		return err
	}
	open := openBrokerConsumer
	if c.IsSet("zookeeper") {
		open = openOldConsumer
	}
	source, err := open(c, props)
	if err != nil {
		return err
	}
	p := printer{Call: c, format: format, limit: -1, skipBad: c.Bool("skip-message-on-error")}
	if c.IsSet("max-messages") {
		p.limit = c.Int64("max-messages")
	}
	err = p.printAll(source)
	if errors.Is(err, syscall.EPIPE) {
		c.Warnf("Unable to write to standard out, closing consumer.")
		err = nil
	}
	err = errors.Join(err, source.Close())
	c.Warnf("Processed a total of %d messages", p.written)
	return err
}

func checkConsumerFlags(c *command.Call) error {
	if len(c.Given("include", "whitelist")) < 2 {
		if _, err := c.OneOf("topic", "include", "whitelist", "blacklist"); err != nil {
			return command.Usagef("Give exactly one of --topic, --include.")
		}
	}
	return cmp.Or(
		c.Excludes("zookeeper", "bootstrap-server", "partition", "isolation-level"),
		c.OnlyWith("zookeeper", "blacklist", "delete-consumer-offsets"),
		c.OnlyWith("topic", "partition"),
		c.OnlyWith("partition", "offset"),
		c.Excludes("from-beginning", "offset"),
		c.Excludes("include", "topic"),
	)
}

// consumerProperties folds the flags into the consumer's properties.
func consumerProperties(c *command.Call) (*command.Properties, error) {
	props, err := c.Properties("consumer.config", "consumer-property")
	if err != nil {
		return nil, err
	}
	if other := props.Text("group.id", ""); c.IsSet("group") && props.Has("group.id") && other != c.String("group") {
		return nil, command.Usagef("The group ids do not match: '%s' from --group, and '%s' from group.id.", c.String("group"), other)
	}
	props.SetFromFlags(map[string]string{"group": "group.id", "isolation-level": "isolation.level"})
	if props.Has("group.id") && props.Text("group.id", "") == "" {
		return nil, command.Usagef("The group id is empty.")
	}
	if props.Has("group.id") && c.IsSet("partition") {
		return nil, command.Usagef("Options group and partition cannot be specified together.")
	}
	if c.Bool("from-beginning") {
		if reset := strings.ToLower(props.Text("auto.offset.reset", "earliest")); reset != "earliest" && reset != "smallest" {
			return nil, command.Usagef("Can't simultaneously specify --from-beginning and 'auto.offset.reset=%s', please remove one option.", reset)
		}
		props.Set("auto.offset.reset", "earliest")
	}
	props.SetDefault("client.id", "console-consumer")
	return props, nil
}

func generatedGroup() string { return "console-consumer-" + strconv.Itoa(rand.N(100000)) }
