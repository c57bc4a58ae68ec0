package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/zkmeta/zkserver"
)

func zookeeperKind() serverKind {
	return serverKind{command: "zookeeper", title: "zookeeper", output: "zookeeper.out", logFile: "zookeeper.log"}
}

func zookeeperCommand() command {
	return command{
		name:     "zookeeper",
		classic:  "zookeeper-server-start.sh",
		classes:  []string{"org.apache.zookeeper.server.quorum.QuorumPeerMain", "org.apache.zookeeper.server.ZooKeeperServerMain"},
		summary:  "Run the embedded ZooKeeper: one durable node, for one machine.\nFILE is a zookeeper.properties, with dataDir, clientPort, clientPortAddress and tickTime.",
		operands: "[FILE]",
		examples: []string{"zurau zookeeper", "zookeeper-server-start.sh -daemon config/zookeeper.properties"},
		flags: serverFlags(
			text("dir", "keep the data in `DIR` (default data/zookeeper)"),
			text("host", "listen on `ADDRESS` (default 127.0.0.1)"),
			number("port", "listen on `PORT` (default 2181)"),
		),
		run:         runZooKeeper,
		subcommands: []command{zookeeperCopyCommand()},
	}
}

func zookeeperStopCommand() command {
	return command{
		name:     "zookeeper-stop",
		classic:  "zookeeper-server-stop.sh",
		summary:  "Stop the embedded ZooKeeper that you started from this installation.",
		examples: []string{"zookeeper-server-stop.sh"},
		run:      zookeeperKind().stopAll,
	}
}

func runZooKeeper(c *call) error {
	if c.NArg() > 1 {
		return usagef("Give one FILE at most.")
	}
	if c.NArg() == 1 && !strings.ContainsAny(c.Args().First(), "./") {
		if _, err := os.Stat(c.Args().First()); err != nil {
			return usagef("There is no file or command %q.%s", c.Args().First(), suggest(c.Args().First(), []string{"copy"}))
		}
	}
	if c.Bool("daemon") {
		return zookeeperKind().daemonize(c)
	}
	options, err := zookeeperServerOptions(c)
	if err != nil {
		return err
	}
	return zookeeperKind().serve(c, "", "info", "text", func(log *logrus.Logger) error {
		options.Log = logrus.NewEntry(log)
		server, err := zkserver.Start(options)
		if errors.Is(err, syscall.EADDRINUSE) {
			return fmt.Errorf("%w. Stop what listens there, or choose another port.", err)
		} else if err != nil {
			return err
		}
		log.WithFields(logrus.Fields{"address": server.Addr(), "data": options.Dir}).Info("ZooKeeper is ready")
		reportReady()
		select {
		case <-c.ctx.Done():
		case <-server.Done():
		}
		return server.Close()
	})
}

func zookeeperServerOptions(c *call) (options zkserver.Options, err error) {
	props := newProperties()
	if c.NArg() == 1 {
		if props.values, err = config.ReadProperties(c.Args().First()); err != nil {
			return options, err
		}
	}
	props.setFromFlags(c, map[string]string{"dir": "dataDir", "host": "clientPortAddress", "port": "clientPort"})
	for _, key := range slices.Sorted(maps.Keys(props.values)) {
		switch lower := strings.ToLower(key); {
		case strings.HasPrefix(lower, "server."), lower == "dynamicconfigfile":
			props.fail(fmt.Errorf("%s: the embedded ZooKeeper is one node and never replicates. Run an ensemble on Apache ZooKeeper.", key))
		case slices.ContainsFunc([]string{"secureclientport", "ssl.", "authprovider", "requireclientauth", "sessionrequireclientsasl", "enforce.auth"},
			func(prefix string) bool { return strings.HasPrefix(lower, prefix) }):
			props.fail(fmt.Errorf("%s: `zurau zookeeper` has no TLS or SASL. Use Apache ZooKeeper for those.", key))
		case lower == "datadir" && key != "dataDir":
			props.fail(fmt.Errorf("%s must be spelt dataDir", key))
		}
	}
	// Kafka's own sample has these two, with the values that hold here anyway.
	if props.text("maxClientCnxns", "0") != "0" || props.boolean("admin.enableServer", false) {
		c.warnf("Warning: the embedded ZooKeeper has no limit on connections and no admin server.")
	}
	options.Tick = props.millis("tickTime", 2*time.Second)
	options.Addr = net.JoinHostPort(props.text("clientPortAddress", "127.0.0.1"), strconv.Itoa(props.number("clientPort", 2181, 0)))
	if options.Dir, err = filepath.Abs(cmp.Or(props.text("dataDir", ""), filepath.Join("data", "zookeeper"))); err != nil {
		return options, err
	}
	return options, props.finish(c)
}
