// Package reassign has the commands that move replicas and leaders between brokers.
package reassign

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/zurau-mq/zurau/broker/admin"
	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
	"github.com/zurau-mq/zurau/zkmeta"
)

func Command() command.Command {
	return command.Command{
		Name:    "reassign-partitions",
		Classic: "kafka-reassign-partitions.sh",
		Classes: []string{"kafka.admin.ReassignPartitionsCommand", "org.apache.kafka.tools.reassign.ReassignPartitionsCommand"},
		Summary: "Move replicas between brokers and directories, by a plan in a file.",
		Examples: []string{
			"kafka-reassign-partitions.sh --bootstrap-server localhost:9092 --generate --topics-to-move-json-file topics.json --broker-list 1,2,3",
			"kafka-reassign-partitions.sh --bootstrap-server localhost:9092 --execute --reassignment-json-file plan.json --throttle 50000000",
			"kafka-reassign-partitions.sh --bootstrap-server localhost:9092 --verify --reassignment-json-file plan.json",
		},
		Flags: []cli.Flag{
			connect.ZooKeeperFlag(),
			connect.ZooKeeperFileFlag(),
			connect.BootstrapFlag(),
			connect.CommandConfigFlag(),
			command.Toggle("generate", "propose a plan; zurau rebalance proposes one that moves less"),
			command.Toggle("execute", "start the moves of a plan"),
			command.Toggle("verify", "say how far a plan is, and remove its throttles once it is done"),
			command.Toggle("cancel", "undo the moves of a plan that are still under way"),
			command.Toggle("list", "list the moves under way"),
			command.Text("reassignment-json-file", "the plan's `FILE`: {\"partitions\":[{\"topic\":\"first\",\"partition\":0,\"replicas\":[1,2]}]}"),
			command.Text("topics-to-move-json-file", "for --generate, the `FILE` of topics: {\"topics\":[{\"topic\":\"first\"}]}"),
			command.Text("broker-list", "for --generate, the brokers' `IDS`, such as 1,2,3"),
			command.Toggle("disable-rack-aware", "generate without regard to racks"),
			command.Toggle("additional", "execute although moves are under way; also changes their throttle"),
			command.BigNumber("throttle", "let each broker copy at most `BYTES` a second"),
			command.BigNumber("replica-alter-log-dirs-throttle", "likewise between a broker's directories, in `BYTES`"),
			command.Toggle("preserve-throttles", "leave the throttles in place"),
			command.NumberOr("timeout", 10_000, "wait `MS` for moves between directories to start"),
			command.JSONFlag(),
		},
		Run: func(c *command.Call) error { return c.FailOnStdout("Error: ", runReassign(c)) },
	}
}

func runReassign(c *command.Call) error {
	action, err := c.OneOf("generate", "execute", "verify", "cancel", "list")
	_, way := c.OneOf("zookeeper", "bootstrap-server")
	needs := map[string][]string{"generate": {"topics-to-move-json-file", "broker-list"}, "list": {}}[action]
	if needs == nil {
		needs = []string{"reassignment-json-file"}
	}
	if err := cmp.Or(err, way, c.Require(needs...), c.OnlyWith("list", "json"),
		c.OnlyWith("generate", "topics-to-move-json-file", "broker-list", "disable-rack-aware"),
		c.OnlyWith("execute", "additional", "throttle", "replica-alter-log-dirs-throttle"),
		c.Excludes("zookeeper", "cancel", "additional", "replica-alter-log-dirs-throttle")); err != nil {
		return err
	}
	r := reassignment{Call: c}
	if c.IsSet("reassignment-json-file") {
		if r.plan, r.dirs, err = readReassignment(c, c.String("reassignment-json-file")); err != nil {
			return err
		}
	}
	if len(r.dirs) > 0 && c.IsSet("zookeeper") {
		return errors.New("A plan that names log directories needs --bootstrap-server.")
	}
	if r.mover, err = openMover(c); err != nil {
		return err
	}
	if r.now, err = r.mover.placement(); err != nil {
		return err
	}
	return map[string]func() error{"generate": r.generate, "execute": r.execute, "verify": r.verify, "cancel": r.cancel, "list": r.list}[action]()
}

// A reassignment is one run of the command.
type reassignment struct {
	*command.Call
	mover mover
	now   placement
	plan  replicaMap
	dirs  []dirMove
}

func (r reassignment) generate() error {
	file, err := command.ReadJSON[struct {
		Version int
		Topics  []struct{ Topic string }
	}](r.Call, r.String("topics-to-move-json-file"))
	if err != nil {
		return err
	}
	if slices.ContainsFunc(file.Topics, func(t struct{ Topic string }) bool { return t.Topic == "" }) {
		return errors.New(`Each entry in the file's list "topics" needs a "topic".`)
	}
	if len(file.Topics) == 0 {
		return errors.New(`The file's list "topics" cannot be empty.`)
	}
	brokers, err := r.listedBrokers()
	if err != nil {
		return err
	}
	current, proposed := replicaMap{}, replicaMap{}
	for _, topic := range file.Topics {
		tp := common.TopicPartition{Topic: topic.Topic}
		factor := len(r.now.target(tp))
		if factor == 0 {
			return connect.NoSuchTopic(tp.Topic, topicsOf(r.now.replicas))
		}
		for ; r.now.replicas[tp] != nil; tp.Partition++ {
			current[tp] = r.now.target(tp)
		}
		assignment, err := admin.RandomPlacement(brokers, tp.Partition, factor).Assign()
		if err != nil {
			return err
		}
		for partition, ids := range assignment {
			proposed[common.TopicPartition{Topic: tp.Topic, Partition: partition}] = ids
		}
	}
	r.Printf("Current partition replica assignment\n%s\n\nProposed partition reassignment configuration\n%s\n", planOf(current), planOf(proposed))
	return nil
}

func (r reassignment) listedBrokers() ([]zkmeta.Broker, error) {
	ids, err := command.ParseIDs(r.String("broker-list"), ",")
	if unknown := except(ids, r.now.liveIDs()); len(unknown) > 0 {
		return nil, fmt.Errorf("Unknown broker id %s", command.JoinIDs(unknown))
	}
	brokers := slices.DeleteFunc(slices.Clone(r.now.live), func(b zkmeta.Broker) bool { return !slices.Contains(ids, b.ID) })
	if r.Bool("disable-rack-aware") {
		brokers = admin.WithoutRacks(brokers)
	}
	return brokers, err
}

func (r reassignment) execute() error {
	if len(r.now.moving) > 0 && !r.Bool("additional") {
		return errors.New("Cannot execute because there is an existing partition assignment. With --bootstrap-server, --additional adds to it or changes its throttle.")
	}
	partitions, before := common.SortedPartitions(r.plan), replicaMap{}
	for _, tp := range partitions {
		if r.now.replicas[tp] == nil {
			return fmt.Errorf("Unable to find partition: %s", command.PartitionName(tp))
		}
		if unknown := except(r.plan[tp], r.now.liveIDs()); len(unknown) > 0 {
			return fmt.Errorf("Unknown broker id %s in the replicas of %s", command.JoinIDs(unknown), command.PartitionName(tp))
		}
		before[tp] = r.now.source(tp)
	}
	if err := r.checkDirs(); err != nil {
		return err
	}
	r.Printf("Current partition replica assignment\n\n%s\n\nSave this to use as the --reassignment-json-file option during rollback\n", planOf(before))
	if err := r.setThrottles(); err != nil {
		return err
	}
	if err := r.mover.move(r.plan); err != nil {
		return fmt.Errorf("Error reassigning partition(s):\n%w", err)
	}
	r.Printf("Successfully started partition reassignment%s for %s\n", command.Plural(len(partitions)), command.PartitionNames(partitions, ","))
	return r.startDirMoves()
}

// setThrottles takes a negative rate for none, as Kafka's tool does.
func (r reassignment) setThrottles() error {
	wanted := func(flag string) bool { return r.IsSet(flag) && r.Int64(flag) >= 0 }
	if wanted("throttle") || wanted("replica-alter-log-dirs-throttle") {
		r.Printf("Warning: You must run --verify periodically, until the reassignment completes, to ensure the throttle is removed.\n")
	}
	if wanted("throttle") {
		if err := throttle(r.mover, r.now, r.plan, r.Int64("throttle")); err != nil {
			return err
		}
		r.Printf("The inter-broker throttle limit was set to %d B/s\n", r.Int64("throttle"))
	}
	if wanted("replica-alter-log-dirs-throttle") {
		return r.throttleDirMoves(r.Int64("replica-alter-log-dirs-throttle"))
	}
	return nil
}

func (r reassignment) verify() error {
	r.Printf("Status of partition reassignment:\n")
	for _, tp := range common.SortedPartitions(r.plan) {
		switch _, moving := r.now.moving[tp]; {
		case moving:
			r.Printf("Reassignment of partition %s is still in progress.\n", command.PartitionName(tp))
		case r.now.replicas[tp] == nil:
			r.Printf("There is no partition %s.\n", command.PartitionName(tp))
		case slices.Equal(r.now.replicas[tp], r.plan[tp]):
			r.Printf("Reassignment of partition %s is completed.\n", command.PartitionName(tp))
		default:
			r.Printf("There is no active reassignment of partition %s, but replica set is %s rather than %s.\n",
				command.PartitionName(tp), command.JoinIDs(r.now.replicas[tp]), command.JoinIDs(r.plan[tp]))
		}
	}
	moving, err := r.verifyDirMoves()
	if err != nil || moving || len(r.now.moving) > 0 {
		return err
	}
	return r.clearThrottles()
}

func (r reassignment) clearThrottles() error {
	if r.Bool("preserve-throttles") {
		return nil
	}
	existing := maps.Clone(r.plan)
	maps.DeleteFunc(existing, func(tp common.TopicPartition, _ []int32) bool { return r.now.replicas[tp] == nil })
	ids, topics := r.now.liveIDs(), topicsOf(existing)
	r.Printf("Clearing broker-level throttles on broker%s %s\n", command.Plural(len(ids)), command.JoinIDs(ids))
	r.Printf("Clearing topic-level throttles on topic%s %s\n", command.Plural(len(topics)), strings.Join(topics, ","))
	return unthrottle(r.mover, ids, topics)
}

func (r reassignment) cancel() error {
	active := replicaMap{}
	for tp := range r.plan {
		if _, moving := r.now.moving[tp]; moving {
			active[tp] = nil
		}
	}
	if len(active) == 0 {
		r.Printf("None of the specified partition reassignments are active.\n")
	} else if err := r.mover.move(active); err != nil {
		return fmt.Errorf("Error cancelling partition reassignment%s for:\n%w", command.Plural(len(active)), err)
	} else {
		r.Printf("Successfully cancelled partition reassignment%s for: %s\n", command.Plural(len(active)), command.PartitionNames(common.SortedPartitions(active), ","))
	}
	// Other moves keep their throttles.
	if err := r.cancelDirMoves(); err != nil || len(active) < len(r.now.moving) {
		return err
	}
	return r.clearThrottles()
}

func (r reassignment) list() error {
	type listed struct {
		common.TopicPartition
		Replicas []int32 `json:"replicas"`
		Adding   []int32 `json:"adding"`
		Removing []int32 `json:"removing"`
	}
	var moves []listed
	for _, tp := range common.SortedPartitions(r.now.moving) {
		move := r.now.moving[tp]
		moves = append(moves, listed{tp, r.now.replicas[tp], append([]int32{}, move.adding...), append([]int32{}, move.removing...)})
	}
	return command.PrintList(r.Call, moves, func() {
		if len(moves) == 0 {
			r.Printf("No partition reassignments found.\n")
			return
		}
		r.Printf("Current partition reassignments:\n")
		for _, move := range moves {
			r.Printf("%s: replicas: %s.", command.PartitionName(move.TopicPartition), command.JoinIDs(move.Replicas))
			if len(move.Adding) > 0 {
				r.Printf(" adding: %s.", command.JoinIDs(move.Adding))
			}
			if len(move.Removing) > 0 {
				r.Printf(" removing: %s.", command.JoinIDs(move.Removing))
			}
			r.Printf("\n")
		}
	})
}
