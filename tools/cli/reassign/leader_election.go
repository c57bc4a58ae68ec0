package reassign

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/urfave/cli/v2"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

func electionFlags() []cli.Flag {
	return []cli.Flag{
		connect.BootstrapFlag(),
		command.Text("admin.config", "read a Java client's properties from `FILE`"),
		command.Text("path-to-json-file", "the partitions' `FILE`: {\"partitions\":[{\"topic\":\"first\",\"partition\":0}]}"),
	}
}

func LeaderElection() command.Command {
	return command.Command{
		Name:    "leader-election",
		Classic: "kafka-leader-election.sh",
		Classes: []string{"kafka.admin.LeaderElectionCommand", "org.apache.kafka.tools.LeaderElectionCommand"},
		Summary: "Give leadership to preferred replicas, or to any replica of an offline partition.",
		Examples: []string{
			"kafka-leader-election.sh --bootstrap-server localhost:9092 --election-type preferred --all-topic-partitions",
			"kafka-leader-election.sh --bootstrap-server localhost:9092 --election-type unclean --topic first --partition 0",
		},
		Flags: append(electionFlags(),
			command.Text("election-type", "`TYPE`: preferred, or unclean, which can lose records"),
			command.Text("topic", "elect for this `TOPIC`, with --partition"),
			command.Number("partition", "elect for partition `N`"),
			command.Toggle("all-topic-partitions", "elect for every partition that needs it"),
		),
		Run: func(c *command.Call) error {
			_, which := c.OneOf("topic", "all-topic-partitions", "path-to-json-file")
			if err := cmp.Or(c.Require("election-type"), which, c.OnlyWith("topic", "partition"), c.OnlyWith("partition", "topic")); err != nil {
				return err
			}
			kind := strings.ToUpper(c.String("election-type"))
			if kind != "PREFERRED" && kind != "UNCLEAN" {
				return command.Usagef("Option --election-type is preferred or unclean, not %q.", c.String("election-type"))
			}
			return runElection(c, kind)
		},
	}
}

func PreferredElection() command.Command {
	return command.Command{
		Name:     "preferred-replica-election",
		Classic:  "kafka-preferred-replica-election.sh",
		Classes:  []string{"kafka.admin.PreferredReplicaLeaderElectionCommand"},
		Summary:  "Give leadership to preferred replicas, of all partitions unless a file names some.",
		Examples: []string{"kafka-preferred-replica-election.sh --zookeeper localhost:2181"},
		Flags:    append(electionFlags(), connect.ZooKeeperFlag(), connect.ZooKeeperFileFlag()),
		Run: func(c *command.Call) error {
			switch way, err := c.OneOf("zookeeper", "bootstrap-server"); way {
			case "zookeeper":
				return electThroughZooKeeper(c)
			case "bootstrap-server":
				return runElection(c, "PREFERRED")
			default:
				return err
			}
		},
	}
}

// electedPartitions returns the partitions that the flags name, or nil for all.
func electedPartitions(c *command.Call) (partitions []common.TopicPartition, err error) {
	if c.IsSet("topic") {
		return []common.TopicPartition{{Topic: c.String("topic"), Partition: int32(c.Int("partition"))}}, nil
	}
	if !c.IsSet("path-to-json-file") {
		return nil, nil
	}
	entries, err := readPlanFile(c, c.String("path-to-json-file"))
	for _, entry := range entries {
		partitions = append(partitions, entry.key())
	}
	return partitions, err
}

func runElection(c *command.Call, kind string) error {
	partitions, err := electedPartitions(c)
	if err != nil {
		return err
	}
	props, err := c.Properties("admin.config", "")
	if err != nil {
		return err
	}
	client, err := connect.Brokers(c, props)
	if err != nil {
		return err
	}
	outcomes, err := elect(c.Ctx, client, kind == "UNCLEAN", partitions)
	if err != nil {
		return err
	}
	var elected, unchanged, failed []common.TopicPartition
	for _, tp := range common.SortedPartitions(outcomes) {
		switch err := outcomes[tp]; {
		case err == nil:
			elected = append(elected, tp)
		case errors.Is(err, kerr.ElectionNotNeeded):
			unchanged = append(unchanged, tp)
		default:
			failed = append(failed, tp)
		}
	}
	if elected != nil {
		c.Printf("Successfully completed leader election (%s) for partitions %s\n", kind, command.PartitionNames(elected, ", "))
	}
	if unchanged != nil {
		c.Printf("Valid replica already elected for partitions %s\n", command.PartitionNames(unchanged, ", "))
	}
	for _, tp := range failed {
		c.Printf("Error completing leader election (%s) for partition: %s: %v\n", kind, command.PartitionName(tp), outcomes[tp])
	}
	if failed != nil {
		return fmt.Errorf("%d replica(s) could not be elected", len(failed))
	}
	return nil
}

// elect holds elections, for all partitions if none is named, and gives each one's outcome.
func elect(ctx context.Context, b connect.Client, unclean bool, partitions []common.TopicPartition) (map[common.TopicPartition]error, error) {
	how := kadm.ElectPreferredReplica
	if unclean {
		how = kadm.ElectLiveReplica
	}
	b.SetTimeoutMillis(connect.ChangeTimeoutMillis)
	results, err := b.ElectLeaders(ctx, how, connect.PartitionSet(partitions...))
	outcomes := map[common.TopicPartition]error{}
	for _, topic := range results {
		for _, r := range topic {
			outcomes[common.TopicPartition{Topic: r.Topic, Partition: r.Partition}] = connect.WithMessage(r.Err, r.ErrMessage)
		}
	}
	return outcomes, err
}

func electThroughZooKeeper(c *command.Call) error {
	partitions, err := electedPartitions(c)
	if err != nil {
		return err
	}
	session, err := connect.ZooKeeper(c, "zookeeper")
	if err != nil {
		return err
	}
	now, err := zookeeperMover{c, session}.placement()
	if err != nil {
		return err
	}
	if partitions == nil {
		partitions = common.SortedPartitions(now.replicas)
	}
	for _, tp := range partitions {
		if now.replicas[tp] == nil {
			return fmt.Errorf("There is no partition %s.", command.PartitionName(tp))
		}
	}
	switch err := session.Admin.RequestPreferredElection(c.Ctx, partitions); {
	case errors.Is(err, zkclient.ErrNodeExists):
		return errors.New("Preferred replica leader election currently in progress. Try again when it has ended.")
	case err != nil:
		return err
	}
	names := command.PartitionNames(partitions, ",")
	c.Printf("Created preferred replica election path with %s\nSuccessfully started preferred replica election for partitions Set(%s)\n", names, names)
	return nil
}
