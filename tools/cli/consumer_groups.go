package cli

import (
	"cmp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

func consumerGroupsCommand() command {
	return command{
		name:    "consumer-groups",
		classic: "kafka-consumer-groups.sh",
		classes: []string{"kafka.admin.ConsumerGroupCommand", "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand"},
		summary: "List, describe or delete consumer groups, or reset their offsets.",
		examples: []string{
			"kafka-consumer-groups.sh --bootstrap-server localhost:9092 --describe --group g",
			"kafka-consumer-groups.sh --zookeeper localhost:2181 --list",
			"kafka-consumer-groups.sh --bootstrap-server localhost:9092 --group g --topic first --reset-offsets --to-earliest --execute",
		},
		flags: []cli.Flag{
			bootstrapFlag(),
			zookeeperFlag(),
			commandConfigFlag(),
			toggle("list", "list the groups"),
			toggle("describe", "show each partition's offset, lag and owner"),
			toggle("delete", "delete groups that have no members"),
			toggle("delete-offsets", "delete a group's offsets in --topic"),
			toggle("reset-offsets", "move groups that have no members; a dry run without --execute"),
			texts("group", "the `GROUP`"),
			toggle("all-groups", "every group"),
			texts("topic", "the `TOPIC`, or some of its partitions as TOPIC:0,1"),
			toggle("all-topics", "every partition in which the group has an offset"),
			toggle("offsets", "describe the offsets, as by default"),
			toggle("members", "describe the members"),
			toggle("verbose", "with --members, show their partitions"),
			optionalText("state", "describe the state; or list with states, and only those in `STATES`"),
			optionalText("type", "list with types, and only those in `TYPES`"),
			toggle("to-earliest", "reset to the oldest record"),
			toggle("to-latest", "reset to the end"),
			toggle("to-current", "reset to the committed offset"),
			bigNumber("to-offset", "reset to `OFFSET`"),
			bigNumber("shift-by", "move by `N`, back if it is negative"),
			text("to-datetime", "reset to `TIME`, as 2024-01-31T13:00:00.000; UTC unless a zone follows"),
			text("by-duration", "reset to `DURATION` ago, as PT1H30M or P2D"),
			text("from-file", "reset to the offsets in `FILE`, as --export writes it"),
			toggle("execute", "carry the reset out"),
			toggle("dry-run", "only show the reset"),
			toggle("export", "print the reset as CSV"),
			bigNumber("timeout", "give up after `MS`"),
			toggle("new-consumer", "has no effect"),
			jsonFlag(),
		},
		run: runConsumerGroups,
	}
}

func runConsumerGroups(c *call) error {
	action, err := checkGroupFlags(c)
	if err != nil {
		return err
	}
	if c.IsSet("timeout") {
		defer c.limit(c.Int64("timeout"))()
	}
	store, err := openGroups(c, "zookeeper")
	if err != nil {
		return err
	}
	defer store.close()
	names := slices.Compact(slices.Sorted(slices.Values(c.StringSlice("group"))))
	if len(names) == 0 {
		if names, err = store.list(); err != nil {
			return err
		}
	}
	if action == "list" && len(c.given("state", "type")) == 0 {
		return listGroups(c, names)
	}
	groups, err := store.describe(names)
	if err != nil {
		return err
	}
	switch {
	case action == "list":
		return listGroupStates(c, groups)
	case action == "describe":
		return describeGroups(store, groups)
	case action == "reset-offsets":
		return resetOffsets(store, groups)
	case action == "delete-offsets":
		return deleteGroupOffsets(store, groups[0])
	case c.IsSet("zookeeper"):
		return deleteZooKeeperGroups(store, groups)
	}
	return deleteGroups(store, groups)
}

func checkGroupFlags(c *call) (action string, err error) {
	if action, err = c.oneOf("list", "describe", "delete", "reset-offsets", "delete-offsets"); err != nil {
		return "", err
	}
	_, way := c.oneOf("bootstrap-server", "zookeeper")
	_, scope := c.oneOf("group", "all-groups")
	checks := []error{
		way,
		c.onlyWith("reset-offsets", append(resetFlags(), "execute", "dry-run", "export", "all-topics")...),
		c.onlyWith("describe", "members", "offsets", "verbose"),
		c.onlyWith("list", "type"),
		c.excludes("members", "offsets", "state"),
		c.excludes("offsets", "state"),
	}
	if slices.Contains(c.StringSlice("group"), "") {
		checks = append(checks, usagef("The group id is empty."))
	}
	switch action {
	case "list":
		checks = append(checks, c.excludes(action, "group", "topic"))
	case "describe":
		checks = append(checks, scope, c.excludes(action, "topic"))
		if c.String("state") != "" {
			checks = append(checks, usagef("With --describe, --state takes no value."))
		}
	case "delete":
		if !c.IsSet("zookeeper") || !c.IsSet("topic") {
			checks = append(checks, scope, c.excludes(action, "topic"))
		}
	case "delete-offsets":
		if len(c.StringSlice("group")) != 1 || !c.IsSet("topic") {
			checks = append(checks, usagef("Option --delete-offsets takes one --group, and --topic."))
		}
	case "reset-offsets":
		_, how := c.oneOf(resetFlags()...)
		_, where := c.oneOf("topic", "all-topics")
		if c.IsSet("from-file") {
			where = c.excludes("topic", "all-topics")
		}
		checks = append(checks, scope, how, where, c.excludes("execute", "dry-run"))
	}
	return action, cmp.Or(checks...)
}

// complain reports one group's trouble as Kafka's tool does: on standard output
// and without failing, so that the other groups are still served.
func (c *call) complain(format string, args ...any) {
	if c.Bool("json") || c.Bool("export") {
		c.warnf("Error: "+format, args...)
	} else {
		c.printf("\nError: "+format+"\n", args...)
	}
}

func listGroups(c *call, names []string) error {
	type listed struct {
		Name string `json:"group"`
	}
	var groups []listed
	for _, name := range names {
		groups = append(groups, listed{name})
	}
	return printList(c, groups, func() {
		for _, name := range names {
			c.printf("%s\n", printable(name))
		}
	})
}

func listGroupStates(c *call, groups []*groupInfo) error {
	states, err := pick(c, "state", "PreparingRebalance", "CompletingRebalance", "Stable", stateDead, stateEmpty, "Assigning", "Reconciling")
	if err != nil {
		return err
	}
	types, err := pick(c, "type", "Classic", "Consumer")
	if err != nil {
		return err
	}
	groups = slices.DeleteFunc(groups, func(g *groupInfo) bool {
		return !slices.Contains(states, g.State) || !slices.Contains(types, "Classic")
	})
	return printList(c, groups, func() {
		list := newTable(column{"GROUP", 25}, column{"TYPE", 20}, column{"STATE", 20})
		for _, group := range groups {
			list.add(group.Name, "Classic", group.State)
		}
		list.keep("TYPE", c.IsSet("type")).keep("STATE", c.IsSet("state")).print(c)
	})
}

// pick returns the choices that a flag's list names, or all if it names none.
func pick(c *call, flag string, choices ...string) ([]string, error) {
	var picked []string
	for _, word := range splitList(c.String(flag)) {
		i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, word) })
		if i < 0 {
			return nil, usagef("Invalid %s list '%s'. Valid %[1]ss are: %[3]s", flag, c.String(flag), strings.Join(choices, ", "))
		}
		picked = append(picked, choices[i])
	}
	if picked == nil {
		return choices, nil
	}
	return picked, nil
}
