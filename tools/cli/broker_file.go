package cli

import (
	"os"

	"github.com/zurau-mq/zurau/broker/auth"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/zkmeta"
)

// brokerSources are the settings of a command that takes a broker's FILE.
func (c *call) brokerSources() (config.Sources, error) {
	if c.NArg() != 1 {
		return config.Sources{}, usagef("Give one FILE: the broker's server.properties or config.yaml.")
	}
	_, err := c.pairs("override")
	return config.Sources{File: c.Args().First(), Environ: os.Environ(), Overrides: c.StringSlice("override")}, err
}

// connectAsBroker opens a session at a broker's ZooKeeper.
func (c *call) connectAsBroker(settings *config.Broker) (_ *zkmeta.Session, err error) {
	if c.zookeeperAuth, err = auth.LoadZooKeeper(settings, nil); err != nil {
		return nil, err
	}
	return openZooKeeper(c.ctx, c.zookeeperOptions(settings.ZookeeperConnect))
}
