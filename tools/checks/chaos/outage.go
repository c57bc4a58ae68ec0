package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/tools/checks/harness"
)

func outageMode(flags *flag.FlagSet, box *sandbox) func(context.Context) error {
	length := flags.Duration("for", time.Minute, "how long ZooKeeper is down")
	return func(ctx context.Context) error {
		opts := harness.Options{Brokers: 3, Production: true, Settings: groupSettings()}
		return box.withCluster(opts, func(c *harness.Cluster) error { return outage(ctx, c, *length) })
	}
}

// outage expects every client to work on without ZooKeeper, and the cluster to recover unaided.
func outage(ctx context.Context, c *harness.Cluster, length time.Duration) error {
	if err := c.Start(ctx); err != nil {
		return err
	}
	work, err := startClients(ctx, c)
	if err != nil {
		return err
	}
	defer work.close()
	if err := work.advance(ctx); err != nil {
		return err
	}
	for _, z := range c.ZooKeeper {
		z.Kill()
	}
	log.Printf("ZooKeeper is down for %s", length)
	work.load.LongestStall()
	for end := time.Now().Add(length); time.Now().Before(end); {
		if err := wait.Sleep(ctx, time.Second); err != nil {
			return err
		}
		if err := work.advance(ctx); err != nil {
			return fmt.Errorf("without ZooKeeper: %w", err)
		}
	}
	log.Printf("writes, reads, commits and transactions went on; the longest stall of a write was %s", work.load.LongestStall().Round(time.Millisecond))

	back := time.Now()
	if err := c.Start(ctx); err != nil {
		return err
	}
	if _, err := c.CreateTopic(ctx, harness.Topic{Name: "afterwards"}); err != nil {
		return err
	}
	log.Printf("a topic was made %s after ZooKeeper was started", time.Since(back).Round(time.Millisecond))
	if err := work.finish(ctx, true); err != nil {
		return err
	}
	log.Print("no violation, and the offsets in ZooKeeper have caught up")
	return nil
}
