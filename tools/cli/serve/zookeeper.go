package serve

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
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/zkmeta/zkserver"
)

func zookeeperKind() serverKind {
	return serverKind{command: "zookeeper", title: "zookeeper", output: "zookeeper.out", logFile: "zookeeper.log"}
}

func ZooKeeper(subcommands ...command.Command) command.Command {
	return command.Command{
		Name:     "zookeeper",
		Classic:  "zookeeper-server-start.sh",
		Classes:  []string{"org.apache.zookeeper.server.quorum.QuorumPeerMain", "org.apache.zookeeper.server.ZooKeeperServerMain"},
		Summary:  "Run the embedded ZooKeeper: one durable node, for one machine.\nFILE is a zookeeper.properties, with dataDir, clientPort, clientPortAddress and tickTime.",
		Operands: "[FILE]",
		Examples: []string{"zurau zookeeper", "zookeeper-server-start.sh -daemon config/zookeeper.properties"},
		Flags: serverFlags(
			command.Text("dir", "keep the data in `DIR` (default data/zookeeper)"),
			command.Text("host", "listen on `ADDRESS` (default 127.0.0.1)"),
			command.Number("port", "listen on `PORT` (default 2181)"),
		),
		Run:         runZooKeeper,
		Subcommands: subcommands,
	}
}

func ZooKeeperStop() command.Command {
	return command.Command{
		Name:     "zookeeper-stop",
		Classic:  "zookeeper-server-stop.sh",
		Summary:  "Stop the embedded ZooKeeper that you started from this installation.",
		Examples: []string{"zookeeper-server-stop.sh"},
		Run:      zookeeperKind().stopAll,
	}
}

func runZooKeeper(c *command.Call) error {
	if len(c.Operands) > 1 {
		return command.Usagef("Give one FILE at most.")
	}
	if len(c.Operands) == 1 && !strings.ContainsAny(c.Operands[0], "./") {
		if _, err := os.Stat(c.Operands[0]); err != nil {
			return command.Usagef("There is no file or command %q.%s", c.Operands[0], command.Suggest(c.Operands[0], []string{"copy"}))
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
		log.WithFields(logrus.Fields{"address": server.Addr(), "data": options.Dir}).
			Infof("ZooKeeper is ready, after binding to port %s", server.Addr()) // test harnesses wait for "binding to port"
		new(starter).report(reportedReady)
		select {
		case <-c.Ctx.Done():
		case <-server.Done():
		}
		return server.Close()
	})
}

func zookeeperServerOptions(c *command.Call) (options zkserver.Options, err error) {
	var values config.Properties
	if len(c.Operands) == 1 {
		if values, err = config.ReadProperties(c.Operands[0]); err != nil {
			return options, err
		}
	}
	if err := takeOwnServerLine(values); err != nil {
		return options, err
	}
	props := c.NewProperties(values)
	props.SetFromFlags(map[string]string{"dir": "dataDir", "host": "clientPortAddress", "port": "clientPort"})
	for _, key := range slices.Sorted(maps.Keys(values)) {
		switch lower := strings.ToLower(key); {
		case slices.ContainsFunc([]string{"secureclientport", "ssl.", "authprovider", "requireclientauth", "sessionrequireclientsasl", "enforce.auth"},
			func(prefix string) bool { return strings.HasPrefix(lower, prefix) }):
			props.Fail(fmt.Errorf("%s: `zurau zookeeper` has no TLS or SASL. Use Apache ZooKeeper for those.", key))
		case lower == "datadir" && key != "dataDir":
			props.Fail(fmt.Errorf("%s must be spelt dataDir", key))
		}
	}
	// Kafka's own sample has these two, with the values that hold here anyway.
	if props.Text("maxClientCnxns", "0") != "0" || props.Bool("admin.enableServer", false) {
		c.Warnf("Warning: the embedded ZooKeeper has no limit on connections and no admin server.")
	}
	options.Tick = props.Millis("tickTime", 2*time.Second)
	options.Addr = net.JoinHostPort(strings.Trim(props.Text("clientPortAddress", "127.0.0.1"), "[]"), strconv.Itoa(props.Number("clientPort", 2181, 0)))
	if options.Dir, err = filepath.Abs(cmp.Or(props.Text("dataDir", ""), filepath.Join("data", "zookeeper"))); err != nil {
		return options, err
	}
	return options, props.Finish()
}
