package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"github.com/zurau-mq/zurau/broker"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

func brokerKind() serverKind {
	return serverKind{command: "broker", title: "kafka", output: "kafkaServer.out", logFile: "server.log"}
}

func Broker() command.Command {
	return command.Command{
		Name:     "broker",
		Classic:  "kafka-server-start.sh",
		Classes:  []string{"kafka.Kafka"},
		Summary:  "Run one broker.\nFILE is a config.yaml or a server.properties. Variables such as ZURAU_BROKER_ID override it.",
		Operands: "[FILE]",
		Examples: []string{"zurau broker config.yaml --override broker.id=2", "kafka-server-start.sh -daemon config/server.properties"},
		Flags:    serverFlags(connect.OverrideFlag()),
		Run:      runBroker,
	}
}

func BrokerStop() command.Command {
	return command.Command{
		Name:     "broker-stop",
		Classic:  "kafka-server-stop.sh",
		Summary:  "Stop the brokers that you started from this installation, and wait for them.",
		Examples: []string{"kafka-server-stop.sh", "kafka-server-stop.sh --node-id=2"},
		Flags:    []cli.Flag{command.Number("node-id", "only the broker whose broker.id is `ID`")},
		Run:      brokerKind().stopAll,
	}
}

func runBroker(c *command.Call) error {
	if len(c.Operands) > 1 {
		return command.Usagef("Give one FILE at most. Each setting needs its own --override.")
	}
	if _, err := c.Pairs("override"); err != nil {
		return err
	}
	settings, err := config.Load(config.Sources{File: cmp.Or(c.Operands...), Environ: os.Environ(), Overrides: c.StringSlice("override")})
	if err != nil {
		return err
	}
	if c.Bool("daemon") {
		return brokerKind().daemonize(c)
	}
	return brokerKind().serve(c, fmt.Sprint(settings.BrokerID), settings.LogLevel, settings.LogFormat, func(log *logrus.Logger) error {
		addSpareProcessors()
		var parent starter
		server := broker.New(broker.Options{
			Config: settings, Log: log, Release: c.Version, Memory: limitMemory(log),
			HTTPIsDefault: os.Getenv(config.ImageHTTPVariable) != "",
			OnLongWait:    func() { parent.report(reportedWaiting) },
		})
		if err := server.Start(c.Ctx); err != nil && c.Ctx.Err() != nil {
			return nil // Stopped while starting.
		} else if errors.Is(err, zkclient.ErrUnreachable) {
			servers, _, _ := zkclient.ParseConnect(settings.ZookeeperConnect) // It has been dialled, so it parses.
			return fmt.Errorf("zookeeper.connect: %w", cmp.Or(connect.WhyNoZooKeeper(c.Ctx, servers), err))
		} else if err != nil {
			return err
		}
		parent.report(reportedReady)
		select {
		case <-c.Ctx.Done():
		case err = <-server.Failed():
		}
		ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
		defer cancel()
		return errors.Join(err, server.Shutdown(ctx))
	})
}
