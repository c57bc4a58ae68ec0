package znodes

import (
	"cmp"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
)

func SecurityMigration() command.Command {
	return command.Command{
		Name:    "zookeeper-security-migration",
		Classic: "zookeeper-security-migration.sh",
		Classes: []string{"kafka.admin.ZkSecurityMigrator"},
		Summary: "Protect a cluster's existing znodes as zookeeper.set.acl does new ones, or open them.",
		Examples: []string{
			"zookeeper-security-migration.sh --zookeeper.connect localhost:2181 --zookeeper.acl secure --zk-tls-config-file config.yaml",
		},
		Flags: []cli.Flag{
			command.Text("zookeeper.connect", "ZooKeeper at `HOST:PORT`[,...][/chroot]"),
			connect.ZooKeeperFileFlag(),
			command.Text("zookeeper.acl", "`secure` or unsecure"),
			command.Number("zookeeper.connection.timeout", "wait `MS` for ZooKeeper"),
			command.Number("zookeeper.session.timeout", "ask for a session of `MS`"),
			command.Toggle("enable.path.check", "has no effect: a path without a cluster is always refused"),
		},
		Required: []string{"zookeeper.connect", "zookeeper.acl"},
		Run:      migrateSecurity,
	}
}

func migrateSecurity(c *command.Call) error {
	options, err := connect.ZooKeeperOptions(c.String("zookeeper.connect"), c.String(connect.ZooKeeperFileOption))
	if err != nil {
		return err
	}
	options.ConnectTimeout = cmp.Or(time.Duration(c.Int("zookeeper.connection.timeout"))*time.Millisecond, options.ConnectTimeout)
	options.SessionTimeout = time.Duration(c.Int("zookeeper.session.timeout")) * time.Millisecond
	mode := c.String("zookeeper.acl")
	options.SetACL = mode == "secure"
	if !options.SetACL && mode != "unsecure" {
		return command.Usagef("Option --zookeeper.acl is secure or unsecure, not %q.", mode)
	}
	session, err := connect.OpenZooKeeper(c, options)
	if err != nil {
		return err
	}
	// With a mistaken chroot this would lock the root of a ZooKeeper that others share.
	if _, err := session.Cluster.Get(c.Ctx); err != nil {
		return fmt.Errorf("There is no cluster at %s; check the chroot: %w", options.Connect, err)
	}
	if err := session.Protection.Apply(c.Ctx); err != nil {
		return err
	}
	c.Printf("The cluster's znodes are %s.\n", mode)
	return nil
}
