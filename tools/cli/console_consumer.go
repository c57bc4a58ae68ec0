package cli

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/urfave/cli/v2"
)

func consoleConsumerCommand() command {
	return command{
		name:    "console-consumer",
		classic: "kafka-console-consumer.sh",
		classes: []string{"kafka.tools.ConsoleConsumer", "org.apache.kafka.tools.consumer.ConsoleConsumer"},
		summary: "Print a topic's records.",
		examples: []string{
			"kafka-console-consumer.sh --bootstrap-server localhost:9092 --topic first --from-beginning",
			"kafka-console-consumer.sh --bootstrap-server localhost:9092 --topic first --group g --property print.key=true",
			"kafka-console-consumer.sh --zookeeper localhost:2181 --topic first --group g",
		},
		flags: []cli.Flag{
			bootstrapFlag(),
			text("zookeeper", "be the old consumer, which finds the brokers and rebalances through ZooKeeper at `HOST:PORT`"),
			text("topic", "read `TOPIC`"),
			text("include", "read the topics that match `REGEX`"),
			text("whitelist", "the older name of --include `REGEX`"),
			text("blacklist", "with --zookeeper, read the topics that do not match `REGEX`"),
			toggle("from-beginning", "without a committed offset, start at the oldest record"),
			text("group", "share the partitions with `GROUP`, and commit offsets"),
			number("partition", "read only partition `N`"),
			text("offset", "start the partition at `OFFSET`, earliest or latest"),
			bigNumber("max-messages", "stop after `N` records"),
			bigNumber("timeout-ms", "stop when no record has come for `MS`"),
			text("isolation-level", "`LEVEL` read_committed hides open and aborted transactions (default read_uncommitted)"),
			texts("property", "formatter's `KEY=VALUE`: print.{timestamp,partition,offset,headers,key,value}, {key,line,headers}.separator, null.literal"),
			text("formatter", "format records as Kafka's `CLASS` does"),
			text("formatter-config", "read the formatter's properties from `FILE`"),
			text("key-deserializer", "decode keys as Kafka's `CLASS` does"),
			text("value-deserializer", "decode values as Kafka's `CLASS` does"),
			toggle("skip-message-on-error", "warn of a record that cannot be formatted, and go on"),
			texts("consumer-property", "a Java consumer's `KEY=VALUE`"),
			text("consumer.config", "read a Java consumer's properties from `FILE`"),
			toggle("delete-consumer-offsets", "with --zookeeper, forget the group's offsets first"),
			toggle("new-consumer", "has no effect"),
		},
		run: consume,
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

func consume(c *call) error {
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
	source, err := openConsumer(c, props)
	if err != nil {
		return err
	}
	p := printer{call: c, format: format, limit: -1, skipBad: c.Bool("skip-message-on-error")}
	if c.IsSet("max-messages") {
		p.limit = c.Int64("max-messages")
	}
	err = p.printAll(source)
	if errors.Is(err, syscall.EPIPE) {
		c.warnf("Unable to write to standard out, closing consumer.")
		err = nil
	}
	err = errors.Join(err, source.Close())
	c.warnf("Processed a total of %d messages", p.written)
	return err
}

func checkConsumerFlags(c *call) error {
	if len(c.given("include", "whitelist")) < 2 {
		if _, err := c.oneOf("topic", "include", "whitelist", "blacklist"); err != nil {
			return usagef("Give exactly one of --topic, --include.")
		}
	}
	for _, err := range []error{
		c.excludes("zookeeper", "bootstrap-server", "partition", "isolation-level"),
		c.onlyWith("zookeeper", "blacklist", "delete-consumer-offsets"),
		c.onlyWith("topic", "partition"),
		c.onlyWith("partition", "offset"),
		c.excludes("from-beginning", "offset"),
		c.excludes("include", "topic"),
	} {
		if err != nil {
			return err
		}
	}
	return nil
}

// consumerProperties folds the flags into the consumer's properties.
func consumerProperties(c *call) (*properties, error) {
	props, err := c.properties("consumer.config", "consumer-property")
	if err != nil {
		return nil, err
	}
	if other := props.text("group.id", ""); c.IsSet("group") && props.has("group.id") && other != c.String("group") {
		return nil, usagef("The group ids do not match: '%s' from --group, and '%s' from group.id.", c.String("group"), other)
	}
	props.setFromFlags(c, map[string]string{"group": "group.id", "isolation-level": "isolation.level"})
	if props.has("group.id") && props.text("group.id", "") == "" {
		return nil, usagef("The group id is empty.")
	}
	if props.has("group.id") && c.IsSet("partition") {
		return nil, usagef("Options group and partition cannot be specified together.")
	}
	if c.Bool("from-beginning") {
		if reset := strings.ToLower(props.text("auto.offset.reset", "earliest")); reset != "earliest" && reset != "smallest" {
			return nil, usagef("Can't simultaneously specify --from-beginning and 'auto.offset.reset=%s', please remove one option.", reset)
		}
		props.values["auto.offset.reset"] = "earliest"
	}
	props.values["client.id"] = props.text("client.id", "console-consumer")
	return props, nil
}

func generatedGroup() string { return "console-consumer-" + strconv.Itoa(rand.N(100000)) }
