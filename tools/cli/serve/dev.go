package serve

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/broker/embedded"
	"github.com/zurau-mq/zurau/tools/cli/command"
)

func Dev() command.Command {
	return command.Command{
		Name:     "dev",
		Summary:  "Run three brokers and ZooKeeper in this process, until Ctrl-C.",
		Examples: []string{"zurau dev", "zurau dev --brokers 1 --base-port 19092 --zookeeper-port 12181 --override num.partitions=3"},
		Flags:    append([]cli.Flag{command.TextOr("dir", filepath.Join("data", "dev"), "keep the data in `DIR`")}, localClusterFlags()...),
		Run:      runDev,
	}
}

func runDev(c *command.Call) (err error) {
	l := new(localCluster)
	if l.dir, err = filepath.Abs(c.String("dir")); err != nil {
		return err
	}
	if err := l.applyFlags(c); err != nil {
		return err
	}
	settings, log, err := l.devSettings(c)
	if err != nil {
		return err
	}
	l.warnOfExposure(c)
	bound, _ := l.hosts()
	addSpareProcessors()
	cluster, err := embedded.Start(c.Ctx, embedded.Options{
		Brokers: l.Brokers, Dir: l.dir, Host: bound, BasePort: l.BasePort, ZooKeeperPort: l.ZooKeeperPort, ZooKeeper: l.ZooKeeper,
		BrokerSettings: func(id int32) map[string]string { return settings[id] },
		Log:            log, Release: c.Version,
	})
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("%w\nIs a cluster running already? --base-port and --zookeeper-port choose other ports.", err)
	} else if err != nil {
		return err
	}
	var addresses []string
	for id := 1; id <= l.Brokers; id++ {
		addresses = append(addresses, l.brokerAddress(id))
	}
	c.Printf("Zurau is ready.\n  ZooKeeper    %s\n  Brokers      %s\n", l.zookeeperAddress(), strings.Join(addresses, ","))
	if page := cluster.Broker(1).StatusURL(); page != "" {
		c.Printf("  Status page  %s\n", page)
	}
	c.Printf("  Data         %s\n", l.dir)
	printNextSteps(c, l.zookeeperAddress(), addresses[0], l.Brokers)
	c.Printf("\nCtrl-C stops the cluster and keeps its data.\n")
	_ = c.Out.Flush() // The cluster runs whether or not anyone reads this.
	select {
	case <-c.Ctx.Done():
	case err = <-cluster.Failed():
	}
	return errors.Join(err, cluster.Close())
}

// devSettings returns each broker's settings, and the log that they share.
func (l *localCluster) devSettings(c *command.Call) (settings map[int32]config.Properties, log *logrus.Logger, err error) {
	settings = map[int32]config.Properties{}
	for id := 1; id <= l.Brokers; id++ {
		if settings[int32(id)], err = l.brokerSettings(id); err != nil {
			return nil, nil, err
		}
	}
	first, err := config.New(settings[1])
	if err != nil {
		return nil, nil, err
	}
	// At the level info, the brokers' lines would hide the commands that the user is to try. Changes are logged all the same.
	level := "warn"
	if _, own := l.Overrides["log.level"]; own || first.LogLevel != "info" {
		level = first.LogLevel
	}
	for _, values := range settings {
		values["log.level"] = level
	}
	log, err = newLog(c.Err, level, first.LogFormat)
	return settings, log, err
}
