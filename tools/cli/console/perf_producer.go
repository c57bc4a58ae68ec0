package console

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/urfave/cli/v2"

	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
)

func ProducerPerf() command.Command {
	return command.Command{
		Name:     "producer-perf-test",
		Classic:  "kafka-producer-perf-test.sh",
		Classes:  []string{"org.apache.kafka.tools.ProducerPerformance"},
		Summary:  "Measure how fast an ordinary client writes, and how long its records wait.",
		Operands: "[KEY=VALUE...]",
		Examples: []string{"kafka-producer-perf-test.sh --topic first --num-records 1000000 --record-size 100 --throughput -1 --producer-props bootstrap.servers=localhost:9092 acks=all"},
		Flags: []cli.Flag{
			connect.BootstrapFlag(),
			command.Text("topic", "send to `TOPIC`"),
			command.BigNumber("num-records", "send `N` records"),
			command.Number("record-size", "each is `BYTES` random letters"),
			command.Text("payload-file", "each is a random line of `FILE`"),
			command.TextOr("payload-delimiter", `\n`, "`TEXT` between the payloads in the file"),
			command.Toggle("payload-monotonic", "each is its own number"),
			command.TextOr("throughput", "-1", "send at most `N` records a second; -1 for no limit"),
			command.Texts("producer-props", "a Java producer's `KEY=VALUE`; more may follow"),
			command.Text("producer.config", "read a Java producer's properties from `FILE`"),
			printMetricsFlag(),
			command.Text("transactional-id", "write in transactions, as `ID`"),
			command.Number("transaction-duration-ms", "write in transactions, and commit every `MS` (default 3000)"),
		},
		Required: []string{"topic", "num-records"},
		Run:      runProducerPerf,
	}
}

func runProducerPerf(c *command.Call) error {
	rate, err := strconv.ParseFloat(c.String("throughput"), 64)
	if err != nil || rate == 0 {
		return command.Usagef("Option --throughput needs records a second, or -1 for no limit.")
	}
	payload, largest, err := perfPayloads(c)
	if err != nil {
		return err
	}
	client, err := connectPerfProducer(c, largest)
	if err != nil {
		return err
	}
	test := &producerPerf{Call: c, client: client.Kgo, began: time.Now()}
	test.window.began = test.began
	err = test.run(payload, rate)
	test.printSummary()
	return err
}

// perfPayloads returns a function that gives the nth record's value.
func perfPayloads(c *command.Call) (payload func(n int64) []byte, largest int, err error) {
	kind, err := c.OneOf("record-size", "payload-file", "payload-monotonic")
	switch size := c.Int("record-size"); {
	case err != nil:
		return nil, 0, err
	case kind == "payload-monotonic":
		return func(n int64) []byte { return strconv.AppendInt(nil, n, 10) }, 20, nil
	case kind == "record-size" && (size < 0 || size > 64<<20):
		return nil, 0, command.Usagef("Option --record-size must be from 0 to 64 MiB.")
	case kind == "record-size":
		// The values are cut from far more letters than a batch holds, so that a codec finds no repeats.
		const choices = 8 << 20
		letters := make([]byte, choices+size)
		for i := range letters {
			letters[i] = 'A' + rand.N[byte](26)
		}
		return func(n int64) []byte { return letters[n*int64(size)%choices:][:size] }, size, nil
	}
	content, err := command.ReadText(c.String("payload-file"))
	if err != nil {
		return nil, 0, err
	}
	var payloads [][]byte
	for piece := range strings.SplitSeq(content, strings.NewReplacer(`\n`, "\n", `\t`, "\t").Replace(c.String("payload-delimiter"))) {
		if piece != "" {
			payloads, largest = append(payloads, []byte(piece)), max(largest, len(piece))
		}
	}
	if len(payloads) == 0 {
		return nil, 0, fmt.Errorf("%s holds no payloads", c.String("payload-file"))
	}
	return func(int64) []byte { return payloads[rand.N(len(payloads))] }, largest, nil
}

func connectPerfProducer(c *command.Call, largest int) (connect.Client, error) {
	props, err := c.Properties("producer.config", "producer-props")
	if err != nil {
		return connect.Client{}, err
	}
	for _, pair := range c.Operands {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return connect.Client{}, command.Usagef("Option --producer-props needs key=value, not %q.", pair)
		}
		props.Set(key, value)
	}
	if len(c.Given("transactional-id", "transaction-duration-ms")) > 0 {
		props.Set("transactional.id", cmp.Or(c.String("transactional-id"), props.Text("transactional.id", "performance-producer-default-transactional-id")))
	}
	// These are Java's defaults, so that the figures can be compared with those of its tool.
	props.SetDefault("client.id", "perf-producer-client")
	props.SetDefault("batch.size", "16384")
	s := readProducerSettings(c, props)
	client, _, err := connectProducer(c, props, s, kgo.ProducerLinger(s.linger), kgo.RecordDeliveryTimeout(s.deliveryTimeout),
		kgo.ProducerBatchMaxBytes(int32(max(s.batchBytes, largest+512))), kgo.MaxBufferedBytes(max(s.bufferBytes, largest)), kgo.MaxBufferedRecords(1<<18))
	return client, err
}

// counters are the totals of the acknowledged records.
type counters struct {
	began                                  time.Time
	records, bytes, latencySum, maxLatency int64
}

func (t *counters) add(bytes int, latency int64) {
	t.records, t.bytes, t.latencySum, t.maxLatency = t.records+1, t.bytes+int64(bytes), t.latencySum+latency, max(t.maxLatency, latency)
}

func (t *counters) rates(since time.Time) (records, mebibytes, latency float64) {
	seconds := time.Since(since).Seconds()
	return float64(t.records) / seconds, float64(t.bytes) / seconds / (1 << 20), float64(t.latencySum) / float64(t.records)
}

type producerPerf struct {
	*command.Call
	client *kgo.Client
	began  time.Time

	mu            sync.Mutex
	total, window counters
	latencies     []int64 // how many records took each number of milliseconds
	failure       error
}

func (p *producerPerf) run(payload func(int64) []byte, rate float64) error {
	id, _ := p.client.OptValue(kgo.TransactionalID).(string)
	transactional := id != ""
	span := time.Duration(cmp.Or(p.Int("transaction-duration-ms"), 3000)) * time.Millisecond
	acknowledged := p.acknowledged
	for n, count := int64(0), p.Int64("num-records"); n < count; {
		if transactional {
			if err := p.client.BeginTransaction(); err != nil {
				return err
			}
		}
		for began := time.Now(); n < count && (!transactional || time.Since(began) < span); n++ {
			if rate > 0 {
				if early := time.Until(p.began.Add(time.Duration(float64(n) / rate * float64(time.Second)))); early > time.Millisecond {
					_ = wait.Sleep(p.Ctx, early) // report sees an ended context.
				}
			}
			p.client.Produce(p.Ctx, &kgo.Record{Value: payload(n)}, acknowledged)
			if n%256 == 0 || rate > 0 {
				if err := p.report(); err != nil {
					return err
				}
			}
		}
		if err := cmp.Or(p.client.Flush(p.Ctx), p.report()); err != nil {
			return err
		}
		if transactional {
			if err := p.client.EndTransaction(context.WithoutCancel(p.Ctx), kgo.TryCommit); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *producerPerf) acknowledged(record *kgo.Record, err error) {
	latency := max(0, time.Now().UnixMilli()-record.Timestamp.UnixMilli())
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		p.failure = cmp.Or(p.failure, err)
		return
	}
	p.total.add(len(record.Value), latency)
	p.window.add(len(record.Value), latency)
	if missing := int(latency) + 1 - len(p.latencies); missing > 0 {
		p.latencies = append(p.latencies, make([]int64, missing)...)
	}
	p.latencies[latency]++
}

// report prints a line every five seconds, and returns the first failure.
func (p *producerPerf) report() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w := p.window; time.Since(w.began) >= 5*time.Second && w.records > 0 {
		records, mebibytes, latency := w.rates(w.began)
		p.Printf("%d records sent, %.1f records/sec (%.2f MB/sec), %.1f ms avg latency, %.1f ms max latency.\n", w.records, records, mebibytes, latency, float64(w.maxLatency))
		p.window, p.failure = counters{began: time.Now()}, cmp.Or(p.failure, p.Out.Flush())
	}
	return cmp.Or(p.Ctx.Err(), p.failure)
}

func (p *producerPerf) printSummary() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.total.records == 0 {
		return
	}
	percentile := func(share float64) int {
		above := int64(share * float64(p.total.records))
		return slices.IndexFunc(p.latencies, func(count int64) bool { above -= count; return above < 0 })
	}
	records, mebibytes, latency := p.total.rates(p.began)
	p.Printf("%d records sent, %f records/sec (%.2f MB/sec), %.2f ms avg latency, %.2f ms max latency, %d ms 50th, %d ms 95th, %d ms 99th, %d ms 99.9th.\n",
		p.total.records, records, mebibytes, latency, float64(p.total.maxLatency), percentile(0.5), percentile(0.95), percentile(0.99), percentile(0.999))
}
