package console

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/urfave/cli/v2"

	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
)

func ConsumerPerf() command.Command {
	return command.Command{
		Name:     "consumer-perf-test",
		Classic:  "kafka-consumer-perf-test.sh",
		Classes:  []string{"kafka.tools.ConsumerPerformance", "org.apache.kafka.tools.ConsumerPerformance"},
		Summary:  "Measure how fast an ordinary client reads.",
		Examples: []string{"kafka-consumer-perf-test.sh --bootstrap-server localhost:9092 --topic first --messages 1000000"},
		Flags: []cli.Flag{
			connect.BootstrapFlag(),
			connect.BrokerListFlag(),
			command.Text("topic", "read `TOPIC`"),
			command.BigNumber("messages", "read at least `N` records"),
			command.Text("group", "read as `GROUP` (default a new one)"),
			command.Toggle("from-latest", "without a committed offset, start at the end"),
			command.Text("fetch-size", "fetch up to `BYTES` from a partition at a time (default 1048576)"),
			command.NumberOr("timeout", 10000, "stop when no record has come for `MS`"),
			command.Toggle("show-detailed-stats", "print a line for each interval, not one at the end"),
			command.NumberOr("reporting-interval", 5000, "an interval is `MS`"),
			command.TextOr("date-format", "yyyy-MM-dd HH:mm:ss:SSS", "print times by `PATTERN`, made of the default's fields"),
			command.Toggle("hide-header", "leave out the headings"),
			command.Text("consumer.config", "read a Java consumer's properties from `FILE`"),
			command.Number("num-fetch-threads", "has no effect, whatever `N` is"),
			command.Number("socket-buffer-size", "ignored: the kernel sizes its buffers by itself, not to `BYTES`"),
			printMetricsFlag(),
			command.Number("threads", "has no effect, whatever `N` is"),
		},
		Required: []string{"topic", "messages"},
		Run:      runConsumerPerf,
	}
}

func printMetricsFlag() cli.Flag {
	return command.Toggle("print-metrics", "has no effect: the metrics are those of Java's client")
}

// readTotals are what has been read since some moment.
type readTotals struct {
	began          time.Time
	joining        time.Duration
	records, bytes int64
}

func runConsumerPerf(c *command.Call) error {
	props, err := c.Properties("consumer.config", "")
	if err != nil {
		return err
	}
	for key, fallback := range map[string]string{
		"group.id": fmt.Sprint("perf-consumer-", rand.N(100000)), "client.id": "perf-consumer-client", "auto.offset.reset": "earliest", "allow.auto.create.topics": "false",
	} {
		props.SetDefault(key, fallback)
	}
	if c.Bool("from-latest") {
		props.Set("auto.offset.reset", "latest")
	}
	props.SetFromFlags(map[string]string{"group": "group.id", "fetch-size": "max.partition.fetch.bytes"})
	total := readTotals{began: time.Now()}
	source, err := openBrokerConsumer(c, props)
	if err != nil {
		return err
	}
	total.joining = time.Since(total.began)
	if heading := "start.time, end.time"; !c.Bool("hide-header") {
		if c.Bool("show-detailed-stats") {
			heading = "time, threadId"
		}
		c.Printf("%s, data.consumed.in.MB, MB.sec, data.consumed.in.nMsg, nMsg.sec, rebalance.time.ms, fetch.time.ms, fetch.MB.sec, fetch.nMsg.sec\n", heading)
	}
	return errors.Join(measureReads(c, source, total), source.Close())
}

func measureReads(c *command.Call, source recordSource, total readTotals) (err error) {
	window, detailed := total, c.Bool("show-detailed-stats")
	count := printer{Call: c, limit: -1, format: func(dst []byte, record *kgo.Record) ([]byte, error) {
		size := int64(len(record.Key) + len(record.Value))
		total.records, total.bytes, window.records, window.bytes = total.records+1, total.bytes+size, window.records+1, window.bytes+size
		return dst, nil
	}}
	ended := time.Now()
	for idle := false; total.records < c.Int64("messages") && !idle && err == nil; {
		idle, err = count.printNext(source, time.Duration(c.Int("timeout"))*time.Millisecond)
		if idle && c.Ctx.Err() == nil {
			c.Printf("WARNING: Exiting before consuming the expected number of messages: timeout (%d ms) exceeded. You can use the --timeout option to increase the timeout.\n", c.Int("timeout"))
		} else if !idle {
			ended = time.Now() // The wait for records that never came is no part of the rate.
		}
		if detailed && time.Since(window.began) >= time.Duration(c.Int("reporting-interval"))*time.Millisecond {
			window.print(c, perfTime(c, ended)+", 0", total, ended)
			window = readTotals{began: time.Now()}
			err = errors.Join(err, c.Out.Flush())
		}
	}
	if !detailed {
		total.print(c, perfTime(c, total.began)+", "+perfTime(c, ended), total, ended)
	} else if window.records > 0 {
		window.print(c, perfTime(c, ended)+", 0", total, ended)
	}
	return err
}

// print prints the rates of r, and the amounts of total.
func (r readTotals) print(c *command.Call, lead string, total readTotals, ended time.Time) {
	all := max(ended.Sub(r.began), time.Millisecond)
	fetching := max(all-r.joining, time.Millisecond)
	mebibytes, records := float64(r.bytes)/(1<<20), float64(r.records)
	c.Printf("%s, %.4f, %.4f, %d, %.4f, %d, %d, %.4f, %.4f\n", lead, float64(total.bytes)/(1<<20), mebibytes/all.Seconds(), total.records, records/all.Seconds(),
		r.joining.Milliseconds(), fetching.Milliseconds(), mebibytes/fetching.Seconds(), records/fetching.Seconds())
}

func perfTime(c *command.Call, t time.Time) string {
	return strings.NewReplacer("yyyy", t.Format("2006"), "MM", t.Format("01"), "dd", t.Format("02"), "HH", t.Format("15"),
		"mm", t.Format("04"), "ss", t.Format("05"), "SSS", t.Format(".000")[1:]).Replace(c.String("date-format"))
}
