// Package topics is kafka-topics.sh, which works through a broker or in ZooKeeper.
package topics

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/urfave/cli/v2"

	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
)

func Command() command.Command {
	return command.Command{
		Name:    "topics",
		Classic: "kafka-topics.sh",
		Classes: []string{"kafka.admin.TopicCommand", "org.apache.kafka.tools.TopicCommand"},
		Summary: "Create, list, describe, alter or delete topics.",
		Examples: []string{
			"kafka-topics.sh --zookeeper localhost:2181 --create --partitions 1 --replication-factor 3 --topic first",
			"kafka-topics.sh --zookeeper localhost:2181 --list",
			"kafka-topics.sh --bootstrap-server localhost:9092 --describe --topic first",
		},
		Flags: []cli.Flag{
			connect.ZooKeeperFlag(),
			connect.ZooKeeperFileFlag(),
			connect.BootstrapFlag(),
			connect.CommandConfigFlag(),
			command.Toggle("list", "list the topics"),
			command.Toggle("create", "create a topic"),
			command.Toggle("describe", "show each partition's leader, replicas and in-sync replicas"),
			command.Toggle("alter", "add partitions or, with --zookeeper, change settings"),
			command.Toggle("delete", "delete topics"),
			command.Text("topic", "the `TOPIC`; a regular expression, except with --create"),
			command.Text("topic-id", "describe the topic with this `ID`"),
			command.Number("partitions", "give the topic `N` partitions"),
			command.Number("replication-factor", "keep `N` copies of each partition"),
			command.Text("replica-assignment", "each partition's `BROKERS`, such as 1:2,2:3"),
			command.Texts("config", "the topic's own setting, `KEY=VALUE`"),
			command.Texts("delete-config", "with --zookeeper, remove the topic's own setting `KEY`"),
			command.Toggle("if-exists", "do nothing if the topic does not exist"),
			command.Toggle("if-not-exists", "do nothing if the topic exists"),
			command.Toggle("exclude-internal", "leave out __consumer_offsets and __transaction_state"),
			command.Toggle("topics-with-overrides", "describe only the topics with settings of their own"),
			command.Toggle("under-replicated-partitions", "describe only partitions with a replica out of sync"),
			command.Toggle("unavailable-partitions", "describe only partitions without a live leader"),
			command.Toggle("under-min-isr-partitions", "describe only partitions below min.insync.replicas"),
			command.Toggle("at-min-isr-partitions", "describe only partitions at min.insync.replicas"),
			command.Toggle("disable-rack-aware", "with --zookeeper, place replicas without regard to racks"),
			command.Toggle("force", "has no effect"),
			command.Number("partition-size-limit-per-response", "has no effect, whatever `N` is"),
			command.JSONFlag(),
		},
		Run: func(c *command.Call) error {
			return c.FailOnStdout("Error while executing topic command : ", runTopics(c))
		},
	}
}

// A topicStore is one of the two ways to a cluster's topics.
type topicStore interface {
	// list returns the topics sorted, with only Name and MarkedForDeletion.
	list() ([]topicInfo, error)
	// describe leaves out the topics that are gone.
	describe(topics []topicInfo) ([]topicInfo, error)
	// create fails with kerr.TopicAlreadyExists if there is such a topic.
	create(topic string, change topicChange) error
	alter(topic string, change topicChange) error
	delete(topics []string) error
}

// A topicChange is what --create or --alter asks for.
type topicChange struct {
	partitions, replicas int32 // -1 if not given
	assignment           [][]int32
	set                  map[string]string
	unset                []string
}

func openStore(c *command.Call) (topicStore, error) {
	if c.IsSet("zookeeper") {
		session, err := connect.ZooKeeper(c, "zookeeper")
		return zookeeperTopics{c, session}, err
	}
	client, err := connect.Admin(c)
	return &brokerTopics{Call: c, client: client}, err
}

func runTopics(c *command.Call) error {
	action, err := checkTopicsFlags(c)
	if err != nil {
		return err
	}
	change, err := readTopicChange(c)
	if err != nil {
		return err
	}
	store, err := openStore(c)
	if err != nil {
		return err
	}
	if action == "create" {
		return createTopic(c, store, change)
	}
	topics, err := selectTopics(c, store, action != "list" && !c.Bool("if-exists"))
	if err != nil {
		return err
	}
	switch action {
	case "list":
		return listTopics(c, topics)
	case "describe":
		return describeTopics(c, store, topics)
	case "delete":
		return deleteTopics(store, topics)
	}
	for _, topic := range topics {
		if err := store.alter(topic.Name, change); err != nil {
			return err
		}
	}
	return nil
}

func checkTopicsFlags(c *command.Call) (action string, err error) {
	if action, err = c.OneOf("list", "describe", "create", "alter", "delete"); err != nil {
		return "", err
	}
	_, way := c.OneOf("zookeeper", "bootstrap-server")
	checks := []error{
		way,
		c.OnlyWith("describe", append(partitionFilters(), "topics-with-overrides", "topic-id")...),
		c.Excludes("topics-with-overrides", partitionFilters()...),
		c.OnlyWith("create", "replication-factor", "if-not-exists"),
		c.OnlyWith("alter", "delete-config"),
		c.Excludes("create", "if-exists"),
		c.Excludes("zookeeper", "under-min-isr-partitions", "at-min-isr-partitions"),
	}
	if action != "create" && action != "alter" {
		checks = append(checks, c.Excludes(action, "partitions", "replica-assignment", "config"))
	}
	if action != "list" && action != "describe" {
		checks = append(checks, c.Require("topic"), c.Excludes(action, "json"))
	}
	switch viaZooKeeper := c.IsSet("zookeeper"); {
	case action == "create" && c.IsSet("replica-assignment"):
		checks = append(checks, c.Excludes("replica-assignment", "partitions", "replication-factor"))
	case action == "create" && viaZooKeeper:
		checks = append(checks, c.Require("partitions", "replication-factor"))
	case action == "alter" && len(c.Given("config", "delete-config")) == 0, action == "alter" && c.IsSet("replica-assignment"):
		checks = append(checks, c.Require("partitions"))
	}
	if action == "alter" && !c.IsSet("zookeeper") && len(c.Given("config", "delete-config")) > 0 {
		checks = append(checks, command.Usagef("With --bootstrap-server, change a topic's settings with kafka-configs.sh."))
	}
	return action, cmp.Or(checks...)
}

func readTopicChange(c *command.Call) (topicChange, error) {
	change := topicChange{partitions: -1, replicas: -1}
	if c.IsSet("partitions") {
		change.partitions = int32(c.Int("partitions"))
		if change.partitions < 1 {
			return change, fmt.Errorf("The partitions must be greater than 0")
		}
	}
	if c.IsSet("replication-factor") {
		change.replicas = int32(c.Int("replication-factor"))
		if change.replicas < 1 || change.replicas > 32767 {
			return change, fmt.Errorf("The replication factor must be between 1 and 32767 inclusive")
		}
	}
	if c.IsSet("replica-assignment") {
		for partition := range strings.SplitSeq(c.String("replica-assignment"), ",") {
			replicas, err := command.ParseIDs(partition, ":")
			if err != nil {
				return change, err
			}
			change.assignment = append(change.assignment, replicas)
		}
	}
	for _, key := range c.StringSlice("delete-config") {
		change.unset = append(change.unset, strings.TrimSpace(key))
	}
	var err error
	change.set, err = c.Pairs("config")
	for key, value := range change.set {
		change.set[key] = strings.TrimSpace(value)
	}
	return change, err
}

// addedReplicas returns what --replica-assignment, which names every partition,
// says of those after the existing ones.
func (change topicChange) addedReplicas(existing int) ([][]int32, error) {
	if change.assignment == nil {
		return nil, nil
	}
	if len(change.assignment) != int(change.partitions) {
		return nil, fmt.Errorf("--replica-assignment must name all %d partitions, old and new, and names %d.", change.partitions, len(change.assignment))
	}
	return change.assignment[min(existing, len(change.assignment)):], nil
}

func createTopic(c *command.Call, store topicStore, change topicChange) error {
	topic := c.String("topic")
	if strings.ContainsAny(topic, "._") {
		c.Printf("WARNING: Due to limitations in metric names, topics with a period ('.') or underscore ('_') could collide. To avoid issues it is best to use either, but not both.\n")
	}
	err := store.create(topic, change)
	switch {
	case err == nil:
		c.Printf("Created topic %s.\n", topic)
	case errors.Is(err, kerr.TopicAlreadyExists) && c.Bool("if-not-exists"):
		return nil
	}
	return err
}

// selectTopics returns the topics that --topic and --exclude-internal leave.
func selectTopics(c *command.Call, store topicStore, mustExist bool) ([]topicInfo, error) {
	all, err := store.list()
	if err != nil {
		return nil, err
	}
	chosen, err := connect.MatchTopics(c, topicNames(all), connect.TopicFilter{
		MustExist: mustExist, ExcludeInternal: c.Bool("exclude-internal"), PreferName: c.Bool("delete") || c.Bool("alter"),
	})
	return slices.DeleteFunc(all, func(t topicInfo) bool { _, found := slices.BinarySearch(chosen, t.Name); return !found }), err
}

func topicNames(topics []topicInfo) []string {
	names := make([]string, len(topics))
	for i, topic := range topics {
		names[i] = topic.Name
	}
	return names
}

func listTopics(c *command.Call, topics []topicInfo) error {
	return command.PrintList(c, topics, func() {
		for _, topic := range topics {
			if topic.MarkedForDeletion {
				c.Printf("%s - marked for deletion\n", topic.Name)
			} else {
				c.Printf("%s\n", topic.Name)
			}
		}
	})
}

func deleteTopics(store topicStore, topics []topicInfo) error {
	if len(topics) == 0 {
		return nil
	}
	// Checked first, so that a pattern deletes all that it matches or nothing.
	for _, topic := range topics {
		if metadata.IsInternal(topic.Name) {
			return fmt.Errorf("Topic %s is a kafka internal topic and is not allowed to be marked for deletion. --exclude-internal leaves it out.", topic.Name)
		}
	}
	return store.delete(topicNames(topics))
}
