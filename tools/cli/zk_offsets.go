package cli

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/zurau-mq/zurau/zkmeta"
)

func zkconnectFlag() cli.Flag { return text("zkconnect", "ZooKeeper's `HOST:PORT`[,...][/chroot]") }

func exportOffsetsCommand() command {
	return command{
		name:     "export-zk-offsets",
		classes:  []string{"kafka.tools.ExportZkOffsets"},
		summary:  "Write the offsets in ZooKeeper as lines of PATH:OFFSET.",
		examples: []string{"zurau export-zk-offsets --zkconnect localhost:2181 --group g --output-file g.offsets"},
		flags: []cli.Flag{
			zkconnectFlag(),
			texts("group", "only `GROUP`"),
			text("output-file", "write to `FILE`, not to standard output"),
		},
		run: exportOffsets,
	}
}

func exportOffsets(c *call) error {
	session, err := c.connectZooKeeper("zkconnect")
	if err != nil {
		return err
	}
	store := &groupStore{call: c, zookeeper: session}
	defer store.close()
	names := c.StringSlice("group")
	if len(names) == 0 {
		if names, err = store.list(); err != nil {
			return err
		}
	}
	groups, err := store.describe(names)
	if err != nil {
		return err
	}
	var lines []byte
	var incomplete error
	for _, group := range groups {
		if !group.exists() && c.IsSet("group") {
			return fmt.Errorf("Consumer group '%s' has no znode.", group.Name)
		}
		if len(group.malformed) > 0 {
			incomplete = errors.New("The export lacks the znodes that hold no offset.")
		}
		for _, tp := range sortedPartitions(group.stored) {
			lines = fmt.Appendf(lines, "%s:%d\n", zkmeta.OffsetPath(group.Name, tp), group.stored[tp])
		}
	}
	if c.IsSet("output-file") {
		return errors.Join(os.WriteFile(c.String("output-file"), lines, 0o666), incomplete)
	}
	c.printf("%s", lines)
	return incomplete
}

func importOffsetsCommand() command {
	return command{
		name:     "import-zk-offsets",
		classes:  []string{"kafka.tools.ImportZkOffsets"},
		summary:  "Set offsets in ZooKeeper from an export. The groups must have no members.",
		examples: []string{"zurau import-zk-offsets --zkconnect localhost:2181 --input-file g.offsets"},
		flags: []cli.Flag{
			zkconnectFlag(),
			text("input-file", "read lines of /consumers/GROUP/offsets/TOPIC/PARTITION:OFFSET from `FILE`"),
			commandConfigFlag(),
		},
		run: importOffsets,
	}
}

func importOffsets(c *call) error {
	if err := c.require("zkconnect", "input-file"); err != nil {
		return err
	}
	plans, err := readExport(c.String("input-file"))
	if err != nil {
		return err
	}
	store, err := openGroups(c, "zkconnect")
	if err != nil {
		return err
	}
	defer store.close()
	groups, err := store.describe(slices.Sorted(maps.Keys(plans)))
	if err != nil {
		return err
	}
	for _, group := range groups {
		if err := store.checkIdle(group); err != nil {
			return fmt.Errorf("Nothing was imported. Group '%s' cannot be moved: %w", printable(group.Name), err)
		}
		for _, tp := range sortedPartitions(plans[group.Name]) {
			if _, known := group.stored[tp]; !known {
				if _, err := store.partitionsOf([]string{fmt.Sprintf("%s:%d", tp.Topic, tp.Partition)}); err != nil {
					c.warnf("Warning: %v", err)
					break
				}
			}
		}
	}
	for _, group := range groups {
		if err := store.setOffsets(group, plans[group.Name]); err != nil {
			return err
		}
		c.printf("Imported %d offsets for group '%s'.\n", len(plans[group.Name]), printable(group.Name))
	}
	return nil
}
