package reassign

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/urfave/cli/v2"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
	"github.com/zurau-mq/zurau/tools/cli/reassign/planner"
)

const defaultRebalanceRate = 50 << 20

func Rebalance() command.Command {
	return command.Command{
		Name:    "rebalance",
		Summary: "Even out disks and traffic, empty brokers, or change a replication factor.",
		Examples: []string{
			"zurau rebalance --bootstrap-server localhost:9092",
			"zurau rebalance --bootstrap-server localhost:9092 --drain 1 --throttle 100000000 --execute",
			"zurau rebalance --bootstrap-server localhost:9092 --topic first --replication-factor 3 --execute",
		},
		Flags: []cli.Flag{
			connect.BootstrapFlag(),
			connect.CommandConfigFlag(),
			command.Text("drain", "move everything off the brokers with these `IDS`, such as 1,2"),
			command.Texts("topic", "move only the topics with these `NAMES`, such as first,second"),
			command.Number("replication-factor", "give the partitions of those topics `N` replicas"),
			command.NumberOr("sample-ms", 3000, "watch the traffic for `MS` before planning; 0 leaves it out"),
			command.Toggle("execute", "carry the plan out; without this it is only shown"),
			command.BigNumber("throttle", fmt.Sprintf("let each broker copy at most `BYTES` a second; %d unless given, and -1 for no limit", defaultRebalanceRate)),
			command.Toggle("json", "print the plan as a file for kafka-reassign-partitions.sh"),
		},
		Run: runRebalance,
	}
}

// A rebalance is one run of the command.
type rebalance struct {
	brokerMover
	drain  []int32
	topics []string // nil for all
	factor int      // 0 keeps each partition's
	rate   int64
	sample time.Duration
}

func (r rebalance) covers(topic string) bool {
	return r.topics == nil || slices.Contains(r.topics, topic)
}

func readRebalance(c *command.Call) (r rebalance, err error) {
	r = rebalance{brokerMover: brokerMover{Call: c}, rate: defaultRebalanceRate, factor: c.Int("replication-factor"), sample: time.Duration(c.Int("sample-ms")) * time.Millisecond}
	if c.IsSet("throttle") {
		r.rate = c.Int64("throttle")
	}
	if c.IsSet("topic") {
		r.topics = command.SplitList(strings.Join(c.StringSlice("topic"), ","))
	}
	switch {
	case r.rate == 0:
		err = command.Usagef("With --throttle 0 nothing would move. -1 means no limit.")
	case c.IsSet("topic") && len(r.topics) == 0:
		err = command.Usagef("Option --topic needs a topic's name.")
	case c.IsSet("replication-factor") && r.factor < 1:
		err = command.Usagef("The replication factor must be at least 1.")
	case r.sample < 0:
		err = command.Usagef("Option --sample-ms cannot be negative.")
	case c.IsSet("drain"):
		r.drain, err = command.ParseIDs(c.String("drain"), ",")
	}
	return r, cmp.Or(c.Excludes("execute", "json"), c.OnlyWith("topic", "replication-factor"), err)
}

func runRebalance(c *command.Call) error {
	r, err := readRebalance(c)
	if err != nil {
		return err
	}
	if r.client, err = connect.Admin(c); err != nil {
		return err
	}
	s, err := r.survey()
	if err == nil {
		err = r.check(s)
	}
	if err != nil {
		return err
	}
	s, load, err := r.watch(s)
	if err = cmp.Or(err, s.unanswered); err != nil {
		return err
	}
	partitions := r.partitions(s, load)
	plan, err := planner.Rebalance(partitions, s.brokers(r.drain), r.rate)
	switch {
	case err != nil:
		return err
	case c.Bool("json"):
		r.printFile(s, plan)
		return nil
	}
	r.show(s, load, partitions, plan)
	if !c.Bool("execute") {
		if len(plan.Steps) > 0 {
			c.Printf("Nothing has changed. Add --execute to carry this out.\n")
		}
		return nil
	}
	if err = r.execute(s, plan); err != nil {
		c.Notef("Moves that have started go on, with their throttle. Run this command again to follow them and remove it.")
	}
	return err
}

// check refuses flags that do not fit the cluster.
func (r rebalance) check(s survey) error {
	for _, topic := range r.topics {
		if s.replicas[common.TopicPartition{Topic: topic}] == nil {
			return connect.NoSuchTopic(topic, topicsOf(s.replicas))
		}
	}
	holders := map[int32]bool{} // true for those with a replica that may move
	for tp := range s.replicas {
		for _, id := range s.target(tp) {
			holders[id] = holders[id] || r.covers(tp.Topic)
		}
	}
	live := s.liveIDs()
	down := except(slices.Sorted(maps.Keys(holders)), live)
	if left := slices.DeleteFunc(except(down, r.drain), func(id int32) bool { return !holders[id] }); len(left) > 0 {
		return fmt.Errorf("Broker %s holds replicas and is down. Start it, or give --drain %s to replace its replicas.", command.JoinIDs(left), command.JoinIDs(slices.Concat(r.drain, left)))
	}
	if unknown := except(r.drain, slices.Concat(live, down)); len(unknown) > 0 {
		return fmt.Errorf("Broker %s is not running and holds no replica. The running ones are %s.", command.JoinIDs(unknown), command.JoinIDs(live))
	}
	if r.factor == 0 {
		return nil
	}
	if n := len(except(live, r.drain)); r.factor > n {
		return fmt.Errorf("The replication factor %d is larger than the number of brokers to hold the replicas, %d.", r.factor, n)
	}
	return r.checkMinInSync(s)
}

// checkMinInSync refuses a lower factor that is below a minimum which someone has set.
func (r rebalance) checkMinInSync(s survey) error {
	lowered := maps.Clone(s.replicas)
	maps.DeleteFunc(lowered, func(tp common.TopicPartition, _ []int32) bool {
		return !r.covers(tp.Topic) || len(s.target(tp)) <= r.factor
	})
	if len(lowered) == 0 {
		return nil
	}
	described, err := r.client.DescribeTopicConfigs(r.Ctx, topicsOf(lowered)...)
	for _, topic := range described {
		if topic.Err != nil {
			return fmt.Errorf("Cannot read the min.insync.replicas of topic '%s': %w", topic.Name, topic.Err)
		}
		for _, c := range topic.Configs {
			if least, _ := strconv.Atoi(c.MaybeValue()); c.Key == "min.insync.replicas" && c.Source != kmsg.ConfigSourceDefaultConfig && least > r.factor {
				return fmt.Errorf("Topic '%s' has min.insync.replicas=%d, which %d replica%s cannot meet: writes with acks=all would have fewer copies, or be refused by an older Kafka. Lower that setting first.", topic.Name, least, r.factor, command.Plural(r.factor))
			}
		}
	}
	return err
}

// partitions describes the cluster to the planner as it will be when the moves under way have ended.
func (r rebalance) partitions(s survey, load flows) []planner.Partition {
	var partitions []planner.Partition
	for _, tp := range common.SortedPartitions(s.replicas) {
		p := planner.Partition{TopicPartition: tp, InSync: s.inSync[tp], Leader: s.leaders[tp], Size: s.size(tp), In: load.in[tp], Out: load.out[tp], Excluded: !r.covers(tp.Topic)}
		_, p.Moving = s.moving[tp]
		for _, id := range s.target(tp) {
			log := s.logs[replicaID{tp, id}]
			dir, _ := log.newest()
			p.Replicas, p.Moving = append(p.Replicas, planner.Replica{Broker: id, Dir: dir}), p.Moving || log.future != ""
		}
		if p.Factor = len(p.Replicas); r.factor > 0 && !p.Excluded {
			p.Factor = r.factor
		}
		if len(p.Replicas) > 0 {
			partitions = append(partitions, p)
		}
	}
	return partitions
}
