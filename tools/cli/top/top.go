// Package top is zurau top, which shows who keeps a cluster busy.
package top

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/urfave/cli/v2"

	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/broker/traffic"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
)

func Command() command.Command {
	return command.Command{
		Name: "top",
		Summary: "Show the busiest topics, clients, users and groups of the whole cluster.\n" +
			"On a terminal it runs until Ctrl-C. Elsewhere, and with --json, it prints once.",
		Examples: []string{"zurau top --bootstrap-server localhost:9092", "zurau top --bootstrap-server localhost:9092 --sort errors --json"},
		Flags: []cli.Flag{
			connect.BootstrapFlag(),
			connect.CommandConfigFlag(),
			command.TextOr("interval", "2s", "measure over this `TIME`"),
			command.Number("count", "stop after `N` measurements; 0 goes on"),
			command.NumberOr("rows", 5, "show `N` rows of each table; 0 shows all"),
			command.TextOr("sort", "bytes", "put first those with most `WHAT`: bytes, in, out, requests, errors or throttled"),
			command.Toggle("json", "print a line of JSON for each measurement"),
		},
		Required: []string{"bootstrap-server"},
		Run:      run,
	}
}

const (
	leastInterval = 100 * time.Millisecond
	// askTimeout is how long a broker may take to answer before it is left out.
	askTimeout = 3 * time.Second
)

type options struct {
	interval    time.Duration
	count, rows int
	rank        func(traffic.Rates) float64
	// live redraws the screen for each measurement.
	live bool
}

var ranks = map[string]func(traffic.Rates) float64{
	"bytes":     func(r traffic.Rates) float64 { return r.BytesIn + r.BytesOut },
	"in":        func(r traffic.Rates) float64 { return r.BytesIn },
	"out":       func(r traffic.Rates) float64 { return r.BytesOut },
	"requests":  func(r traffic.Rates) float64 { return r.Requests },
	"errors":    func(r traffic.Rates) float64 { return r.Errors },
	"throttled": func(r traffic.Rates) float64 { return r.Throttled },
}

func readOptions(c *command.Call) (o options, err error) {
	o = options{count: c.Int("count"), rows: c.Int("rows"), rank: ranks[c.String("sort")], live: c.OutIsTerminal && !c.Bool("json")}
	if !c.IsSet("count") && !o.live {
		o.count = 1
	}
	o.interval, err = time.ParseDuration(c.String("interval"))
	switch {
	case err != nil || o.interval < leastInterval:
		return o, command.Usagef("Option --interval needs a time of at least %v, such as 5s, not %q.", leastInterval, c.String("interval"))
	case o.rank == nil:
		return o, command.Usagef("Option --sort needs bytes, in, out, requests, errors or throttled, not %q.", c.String("sort"))
	case o.count < 0 || o.rows < 0:
		return o, command.Usagef("Options --count and --rows need a number from 0 up.")
	}
	return o, nil
}

func run(c *command.Call) error {
	o, err := readOptions(c)
	if err != nil {
		return err
	}
	client, err := connect.Admin(c)
	if err != nil {
		return err
	}
	cluster := newCluster(client)
	first := cluster.measure(c.Ctx)
	if err := whyNothing(first); err != nil {
		return err
	}
	for n := 0; o.count == 0 || n < o.count; n++ {
		_ = wait.Sleep(c.Ctx, o.interval) // Ctrl-C is noticed below.
		top := cluster.measure(c.Ctx)
		if c.Ctx.Err() != nil && o.count == 0 {
			return nil
		} else if c.Ctx.Err() != nil {
			return c.Ctx.Err()
		}
		v := newView(c, top, o)
		if c.Bool("json") {
			err = json.NewEncoder(c.Out).Encode(v)
		} else {
			v.print(c, o.live)
		}
		if err := errors.Join(err, c.Out.Flush()); err != nil {
			return err
		}
	}
	return nil
}

// whyNothing fails if no broker has given its first figures.
func whyNothing(first traffic.Top) error {
	causes := []error{errors.New("No broker gives its figures.")}
	for _, m := range first.Missing {
		if errors.Is(m.Err, traffic.ErrFirstReading) {
			return nil
		}
		causes = append(causes, fmt.Errorf("Broker %d: %s.", m.Broker, reason(m.Err)))
	}
	return errors.Join(causes...)
}

func reason(err error) string {
	switch {
	case errors.Is(err, kerr.ClusterAuthorizationFailed):
		return "this needs the right Describe on the cluster"
	case errors.Is(err, context.DeadlineExceeded):
		return "it does not answer"
	}
	return err.Error()
}

// cluster measures all brokers, also those that join later.
type cluster struct {
	client  connect.Client
	watcher traffic.Watcher
	// brokers are all that have been seen. One that leaves stays, so that the figures do not pass for whole.
	brokers []int32
	live    []int32
}

var errGone = errors.New("it has left the cluster")

func newCluster(client connect.Client) *cluster {
	c := &cluster{client: client}
	c.watcher.Ask = func(ctx context.Context, broker int32, req kmsg.Request) (kmsg.Response, error) {
		if !slices.Contains(c.live, broker) {
			return nil, errGone
		}
		return client.Kgo.Broker(int(broker)).Request(ctx, req)
	}
	return c
}

func (c *cluster) measure(ctx context.Context) traffic.Top {
	listing, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	// If no broker lists the others, the earlier ones are asked, and each is reported as it fails.
	if listed, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}).RequestWith(listing, c.client.Kgo); err == nil {
		c.live = nil
		for _, b := range listed.Brokers {
			c.live = append(c.live, b.NodeID)
		}
	}
	c.brokers = slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.brokers, c.live))))
	asking, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return c.watcher.Next(asking, c.brokers)
}
