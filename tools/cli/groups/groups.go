// Package groups has the commands that show and change consumer groups and their offsets.
package groups

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
	"github.com/zurau-mq/zurau/tools/cli/groupstore"
)

func Command() command.Command {
	return command.Command{
		Name:    "consumer-groups",
		Classic: "kafka-consumer-groups.sh",
		Classes: []string{"kafka.admin.ConsumerGroupCommand", "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand"},
		Summary: "List, describe or delete consumer groups, or reset their offsets.",
		Examples: []string{
			"kafka-consumer-groups.sh --bootstrap-server localhost:9092 --describe --group g",
			"kafka-consumer-groups.sh --zookeeper localhost:2181 --list",
			"kafka-consumer-groups.sh --bootstrap-server localhost:9092 --group g --topic first --reset-offsets --to-earliest --execute",
		},
		Flags: []cli.Flag{
			connect.BootstrapFlag(),
			connect.ZooKeeperFlag(),
			connect.ZooKeeperFileFlag(),
			connect.CommandConfigFlag(),
			command.Toggle("list", "list the groups"),
			command.Toggle("describe", "show each partition's offset, lag and owner"),
			command.Toggle("delete", "delete groups that have no members"),
			command.Toggle("delete-offsets", "delete a group's offsets in --topic"),
			command.Toggle("reset-offsets", "move groups that have no members; a dry run without --execute"),
			command.Texts("group", "the `GROUP`"),
			command.Toggle("all-groups", "every group"),
			command.Texts("topic", "the `TOPIC`, or some of its partitions as TOPIC:0,1"),
			command.Toggle("all-topics", "every partition in which the group has an offset"),
			command.Toggle("offsets", "describe the offsets, as by default"),
			command.Toggle("members", "describe the members"),
			command.Toggle("verbose", "with --members, show their partitions"),
			command.OptionalText("state", "describe the state; or list with states, and only those in `STATES`"),
			command.OptionalText("type", "list with types, and only those in `TYPES`"),
			command.Toggle("to-earliest", "reset to the oldest record"),
			command.Toggle("to-latest", "reset to the end"),
			command.Toggle("to-current", "reset to the committed offset"),
			command.BigNumber("to-offset", "reset to `OFFSET`"),
			command.BigNumber("shift-by", "move by `N`, back if it is negative"),
			command.Text("to-datetime", "reset to `TIME`, as 2024-01-31T13:00:00.000; UTC unless a zone follows"),
			command.Text("by-duration", "reset to `DURATION` ago, as PT1H30M or P2D"),
			command.Text("from-file", "reset to the offsets in `FILE`, as --export writes it"),
			command.Toggle("execute", "carry the reset out"),
			command.Toggle("dry-run", "only show the reset"),
			command.Toggle("export", "print the reset as CSV"),
			command.BigNumber("timeout", "give up after `MS`"),
			command.Toggle("new-consumer", "has no effect"),
			command.JSONFlag(),
		},
		Run: runConsumerGroups,
	}
}

func runConsumerGroups(c *command.Call) error {
	action, err := checkGroupFlags(c)
	if err != nil {
		return err
	}
	if c.IsSet("timeout") {
		var cancel func()
		c.Ctx, cancel = context.WithTimeout(c.Ctx, time.Duration(min(c.Int64("timeout"), 1<<40))*time.Millisecond)
		defer cancel()
	}
	store, err := groupstore.Open(c, "zookeeper")
	if err != nil {
		return err
	}
	names := slices.Compact(slices.Sorted(slices.Values(c.StringSlice("group"))))
	if len(names) == 0 {
		if names, err = store.List(); err != nil {
			return err
		}
	}
	if action == "list" && len(c.Given("state", "type")) == 0 {
		return listGroups(c, names)
	}
	groups, err := store.Describe(names)
	if err != nil {
		return err
	}
	switch {
	case action == "list":
		return listGroupStates(c, groups)
	case action == "describe":
		return describeGroups(c, store, groups)
	case action == "reset-offsets":
		return resetOffsets(c, store, groups)
	case action == "delete-offsets":
		return deleteGroupOffsets(c, store, groups[0])
	case c.IsSet("zookeeper"):
		return deleteZooKeeperGroups(c, store, groups)
	}
	return deleteGroups(c, store, groups)
}

func checkGroupFlags(c *command.Call) (action string, err error) {
	if action, err = c.OneOf("list", "describe", "delete", "reset-offsets", "delete-offsets"); err != nil {
		return "", err
	}
	_, way := c.OneOf("bootstrap-server", "zookeeper")
	_, scope := c.OneOf("group", "all-groups")
	checks := []error{
		way,
		c.OnlyWith("reset-offsets", append(resetFlags(), "execute", "dry-run", "export", "all-topics")...),
		c.OnlyWith("describe", "members", "offsets", "verbose"),
		c.OnlyWith("list", "type"),
		c.Excludes("members", "offsets", "state"),
		c.Excludes("offsets", "state"),
	}
	if slices.Contains(c.StringSlice("group"), "") {
		checks = append(checks, command.Usagef("The group id is empty."))
	}
	switch action {
	case "list":
		checks = append(checks, c.Excludes(action, "group", "topic"))
	case "describe":
		checks = append(checks, scope, c.Excludes(action, "topic"))
		if c.String("state") != "" {
			checks = append(checks, command.Usagef("With --describe, --state takes no value."))
		}
	case "delete":
		if !c.IsSet("zookeeper") || !c.IsSet("topic") {
			checks = append(checks, scope, c.Excludes(action, "topic"))
		}
	case "delete-offsets":
		if len(c.StringSlice("group")) != 1 || !c.IsSet("topic") {
			checks = append(checks, command.Usagef("Option --delete-offsets takes one --group, and --topic."))
		}
	case "reset-offsets":
		_, how := c.OneOf(resetFlags()...)
		_, where := c.OneOf("topic", "all-topics")
		if c.IsSet("from-file") {
			where = c.Excludes("topic", "all-topics")
		}
		checks = append(checks, scope, how, where, c.Excludes("execute", "dry-run"))
	}
	return action, cmp.Or(checks...)
}

// printGroupError reports one group's error as Kafka's tool does: on standard output
// and without failing, so that the other groups are still served.
func printGroupError(c *command.Call, format string, args ...any) {
	if c.Bool("json") || c.Bool("export") {
		c.Warnf("Error: "+format, args...)
	} else {
		c.Printf("\nError: "+format+"\n", args...)
	}
}

func listGroups(c *command.Call, names []string) error {
	type listed struct {
		Name string `json:"group"`
	}
	var groups []listed
	for _, name := range names {
		groups = append(groups, listed{name})
	}
	return command.PrintList(c, groups, func() {
		for _, name := range names {
			c.Printf("%s\n", command.Printable(name))
		}
	})
}

func listGroupStates(c *command.Call, groups []*groupstore.Group) error {
	states, err := pick(c, "state", "PreparingRebalance", "CompletingRebalance", "Stable", groupstore.StateDead, groupstore.StateEmpty, "Assigning", "Reconciling")
	if err != nil {
		return err
	}
	types, err := pick(c, "type", groupstore.TypeClassic, groupstore.TypeConsumer)
	if err != nil {
		return err
	}
	groups = slices.DeleteFunc(groups, func(g *groupstore.Group) bool {
		return !slices.Contains(states, g.State) || !slices.Contains(types, g.Type)
	})
	return command.PrintList(c, groups, func() {
		list := command.NewTable("GROUP|TYPE|STATE", 25, 20)
		for _, group := range groups {
			list.Add(group.Name, group.Type, group.State)
		}
		list.Keep("TYPE", c.IsSet("type")).Keep("STATE", c.IsSet("state")).Print(c)
	})
}

// pick returns the choices that a flag's list names, or all if it names none.
func pick(c *command.Call, flag string, choices ...string) ([]string, error) {
	var picked []string
	for _, word := range command.SplitList(c.String(flag)) {
		i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, word) })
		if i < 0 {
			return nil, command.Usagef("Invalid %s list '%s'. Valid %[1]ss are: %[3]s", flag, c.String(flag), strings.Join(choices, ", "))
		}
		picked = append(picked, choices[i])
	}
	if picked == nil {
		return choices, nil
	}
	return picked, nil
}
