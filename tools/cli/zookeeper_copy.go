package cli

import (
	"github.com/urfave/cli/v2"

	"github.com/zurau-mq/zurau/zkmeta"
)

func zookeeperCopyCommand() command {
	return command{
		name:     "copy",
		summary:  "Copy a stopped cluster's znodes to an empty ensemble or chroot.\nStop the brokers first, and leave both ZooKeepers running. The source is not changed.",
		examples: []string{"zurau zookeeper copy --from localhost:2181 --to zk1:2181,zk2:2181,zk3:2181/kafka"},
		flags: []cli.Flag{
			text("from", "the source, `HOST:PORT`[,...][/chroot]"),
			text("to", "the target, `HOST:PORT`[,...][/chroot]"),
		},
		run: copyZooKeeper,
	}
}

func copyZooKeeper(c *call) error {
	if err := c.require("from", "to"); err != nil {
		return err
	}
	source, err := c.connectZooKeeper("from")
	if err != nil {
		return err
	}
	defer source.Close()
	options := c.zookeeperOptions(c.String("to"))
	options.RequireChroot = false
	target, err := openZooKeeper(c.ctx, options)
	if err != nil {
		return err
	}
	defer target.Close()
	count, err := zkmeta.Copy(c.ctx, source, target)
	if err != nil {
		return err
	}
	c.printf("Copied %d znodes. Start the brokers with zookeeper.connect=%s\n", count, c.String("to"))
	return nil
}
