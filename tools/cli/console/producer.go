package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/urfave/cli/v2"

	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
)

func Producer() command.Command {
	return command.Command{
		Name:    "console-producer",
		Classic: "kafka-console-producer.sh",
		Classes: []string{"kafka.tools.ConsoleProducer", "org.apache.kafka.tools.ConsoleProducer"},
		Summary: "Send each line of standard input to a topic.",
		Examples: []string{
			"echo hello | kafka-console-producer.sh --broker-list localhost:9092 --topic first",
			"kafka-console-producer.sh --bootstrap-server localhost:9092 --topic first --property parse.key=true --property key.separator=: < file",
		},
		Flags: []cli.Flag{
			connect.BootstrapFlag(),
			connect.BrokerListFlag(),
			command.Text("topic", "send to `TOPIC`"),
			command.Number("partition", "send to partition `N`; otherwise a key's hash chooses, and lines without one go round"),
			command.Texts("property", "reader's `KEY=VALUE`: parse.key, key.separator, parse.headers, headers.{delimiter,separator,key.separator}, null.marker, ignore.error"),
			command.Text("line-reader", "the reader's `CLASS`; there is only LineMessageReader"),
			command.Text("reader-config", "read the reader's properties from `FILE`"),
			command.Toggle("sync", "send one line at a time"),
			command.OptionalText("compression-codec", "compress with `CODEC`: none, gzip (if left out), snappy, lz4 or zstd"),
			command.Text("request-required-acks", "`ACKS` to wait for: 0, 1 or all (default all)"),
			command.Text("timeout", "hold a batch that is not full for `MS` (linger.ms; default 0)"),
			command.Text("batch-size", "a batch is full at `BYTES` (batch.size; default 1000000, or less if the topic needs it)"),
			command.Text("max-partition-memory-bytes", "overrides --batch-size `BYTES`"),
			command.Text("max-memory-bytes", "buffer up to `BYTES` (buffer.memory)"),
			command.Text("message-send-max-retries", "retry `N` times (retries; default until delivery.timeout.ms)"),
			command.Text("retry-backoff-ms", "wait `MS` before a retry (retry.backoff.ms)"),
			command.Text("request-timeout-ms", "let the broker wait `MS` for its replicas (request.timeout.ms)"),
			command.Text("metadata-expiry-ms", "look for new partitions every `MS` (metadata.max.age.ms)"),
			command.Text("max-block-ms", "wait `MS` for the topic to be ready (max.block.ms)"),
			command.Text("socket-buffer-size", "ignored: the kernel sizes its buffers by itself, not to `BYTES`"),
			command.Texts("producer-property", "a Java producer's `KEY=VALUE`; with transactional.id the input is one transaction"),
			command.Text("producer.config", "read a Java producer's properties from `FILE`"),
		},
		Required: []string{"topic"},
		Run:      produce,
	}
}

func produce(c *command.Call) error {
	if err := c.OnlyClass("line-reader", "LineMessageReader"); err != nil {
		return err
	}
	parser, err := newLineParser(c)
	if err != nil {
		return err
	}
	props, err := c.Properties("producer.config", "producer-property")
	if err != nil {
		return err
	}
	settings := readProducerSettings(c, props)
	retries, batched := &retryWatcher{Call: c, settings: settings}, new(batchMeter)
	client, partitions, err := connectProducer(c, props, settings,
		kgo.ManualFlushing(), kgo.MaxBufferedRecords(math.MaxInt32), kgo.RecordPartitioner(&linePartitioner{turn: rand.N(1 << 16)}),
		kgo.UnknownTopicRetries(-1), kgo.StopProducerOnDataLossDetected(), kgo.WithLogger(retries), kgo.WithHooks(batched),
		// A flush gives a partition at most batch.size or one line, which must make one batch.
		kgo.ProducerBatchMaxBytes(1<<30))
	if err != nil {
		return err
	}
	if settings.transactionID != "" {
		if err := client.Kgo.BeginTransaction(); err != nil {
			return fmt.Errorf("cannot begin a transaction: %w", err)
		}
	}
	reader := &lineReader{
		Call: c, settings: settings, parser: parser, lines: command.LineSplitter{Limit: settings.recordBytes}, open: newLineBlock(), spare: newLineBlock(),
		// Partitions fill unevenly. With half a batch for each, a block usually goes in one flush.
		blockBytes: settings.batchBytes * (partitions + 1) / 2,
	}
	return pipeLines(c, reader, &lineSender{Call: c, settings: settings, client: client.Kgo, retries: retries, batched: batched, batchBytes: settings.batchBytes})
}

// interruptGrace is how long lines that were read may take to arrive after Ctrl-C.
const interruptGrace = 5 * time.Second

// pipeLines runs the reader and the sender until both have ended.
func pipeLines(c *command.Call, reader *lineReader, sender *lineSender) error {
	// Delivery outlives Ctrl-C, so that no line that was read is dropped.
	delivery, cancel := context.WithCancel(context.WithoutCancel(c.Ctx))
	defer cancel()
	defer context.AfterFunc(c.Ctx, func() { time.AfterFunc(interruptGrace, cancel) })()

	blocks, stopped := make(chan *lineBlock), make(chan struct{})
	reader.blocks, reader.stopped = blocks, stopped
	var sendErr error
	go func() {
		defer close(stopped)
		sendErr = sender.sendAll(delivery, blocks)
	}()
	readErr := reader.readAll()
	close(blocks)
	<-stopped

	if command.IsTerminal(c.In) {
		c.Printf("\n")
		if errors.Is(readErr, context.Canceled) {
			readErr = nil // Ctrl-C is how a person ends the input.
		}
	}
	err := sender.finish(delivery, cmp.Or(sendErr, readErr))
	if err != nil && delivery.Err() != nil {
		// A plain interruption ends in silence, but this one has cost lines.
		return errors.New(strings.ReplaceAll(err.Error(), context.Canceled.Error(), fmt.Sprintf("no answer came within %v of Ctrl-C", interruptGrace)))
	}
	return err
}

// producerSettings are the Java producer's properties that apply here.
type producerSettings struct {
	topic         string
	partition     int32 // -1 unless one is named
	acks          kgo.Acks
	idempotent    bool
	transactionID string
	compression   kgo.CompressionCodec

	batchBytes, bufferBytes, recordBytes int
	retries, inFlight                    int

	linger, requestTimeout, deliveryTimeout, maxBlock, transactionTimeout time.Duration
}

func readProducerSettings(c *command.Call, props *command.Properties) producerSettings {
	props.SetFromFlags(map[string]string{
		"request-required-acks": "acks", "timeout": "linger.ms", "max-memory-bytes": "buffer.memory",
		"batch-size": "batch.size", "max-partition-memory-bytes": "batch.size",
		"message-send-max-retries": "retries", "retry-backoff-ms": "retry.backoff.ms",
		"request-timeout-ms": "request.timeout.ms", "metadata-expiry-ms": "metadata.max.age.ms",
		"max-block-ms": "max.block.ms", "socket-buffer-size": "send.buffer.bytes",
	})
	if c.IsSet("compression-codec") {
		props.Set("compression.type", cmp.Or(c.String("compression-codec"), "gzip"))
	}
	props.SetDefault("client.id", "console-producer")
	s := producerSettings{
		topic:              c.String("topic"),
		partition:          -1,
		transactionID:      props.Text("transactional.id", ""),
		batchBytes:         props.Number("batch.size", 1_000_000, 0),
		bufferBytes:        min(props.Number("buffer.memory", 32<<20, 1), 128<<20),
		inFlight:           props.Number("max.in.flight.requests.per.connection", 5, 1),
		recordBytes:        min(props.Number("max.request.size", 1<<20, 1), 512<<20),
		retries:            props.Number("retries", 1<<30, 0),
		linger:             props.Millis("linger.ms", 0),
		requestTimeout:     props.Millis("request.timeout.ms", 10*time.Second),
		deliveryTimeout:    props.Millis("delivery.timeout.ms", 2*time.Minute),
		maxBlock:           props.Millis("max.block.ms", time.Minute),
		transactionTimeout: props.Millis("transaction.timeout.ms", time.Minute),
	}
	if c.IsSet("partition") {
		s.partition = int32(c.Int("partition"))
	}
	codecs := map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}
	s.compression = codecs[props.Choice("compression.type", "none", "none", "gzip", "snappy", "lz4", "zstd")]
	acks := map[string]kgo.Acks{"0": kgo.NoAck(), "1": kgo.LeaderAck(), "-1": kgo.AllISRAcks(), "all": kgo.AllISRAcks()}
	s.acks = acks[props.Choice("acks", "all", "0", "1", "-1", "all")]
	if s.acks == kgo.NoAck() && !props.Has("batch.size") {
		s.batchBytes = 16 << 10 // Without acknowledgements, a batch that is too large for the topic would be lost unnoticed.
	}
	s.batchBytes = min(s.batchBytes, s.bufferBytes/2) // One block is filled while another is sent.
	possible := s.acks == kgo.AllISRAcks() && s.retries > 0
	s.idempotent = props.Bool("enable.idempotence", possible)
	if s.idempotent && !possible {
		props.Fail(errors.New("enable.idempotence needs acks=all, and retries above 0"))
	} else if s.transactionID != "" && !s.idempotent {
		props.Fail(errors.New("transactional.id needs enable.idempotence and acks=all"))
	}
	return s
}

// options returns what the console producer and the performance test both tell kgo.
func (s producerSettings) options() []kgo.Opt {
	options := []kgo.Opt{
		kgo.DefaultProduceTopic(s.topic), kgo.RequiredAcks(s.acks), kgo.ProducerBatchCompression(s.compression),
		kgo.RecordRetries(s.retries), kgo.ProduceRequestTimeout(max(s.requestTimeout, 100*time.Millisecond)), kgo.BrokerMaxWriteBytes(1 << 30),
	}
	if !s.idempotent {
		options = append(options, kgo.DisableIdempotentWrite(), kgo.MaxProduceRequestsInflightPerBroker(s.inFlight))
	}
	if s.transactionID != "" {
		options = append(options, kgo.TransactionalID(s.transactionID), kgo.TransactionTimeout(s.transactionTimeout))
	}
	return options
}

// connectProducer returns a client once the topic, which the broker may create, has partitions.
// It also returns how many of them the records may go to.
func connectProducer(c *command.Call, props *command.Properties, s producerSettings, options ...kgo.Opt) (client connect.Client, partitions int, err error) {
	client, err = connect.Brokers(c, props, append(s.options(), options...)...)
	if err != nil {
		return client, 0, err
	}
	layout, err := awaitTopic(c.Ctx, client, s)
	if err == nil && c.IsSet("partition") {
		return client, 1, layout.Check(s.partition)
	}
	return client, len(layout.Leaders), err
}

func awaitTopic(ctx context.Context, client connect.Client, s producerSettings) (connect.Layout, error) {
	layout, err := client.Layout(ctx, s.topic, false)
	if !kerr.IsRetriable(err) {
		return layout, err
	}
	missing := client.MissingTopic(ctx, s.topic) // Once the topic is created, it would be suggested itself.
	for began := time.Now(); ; {
		layout, err = client.Layout(ctx, s.topic, true)
		// A topic that was created a moment ago may be unknown to this broker.
		if errors.Is(err, kerr.UnknownTopicOrPartition) && time.Since(began) > time.Second {
			return layout, fmt.Errorf("%w The broker does not create topics by itself: use kafka-topics.sh --create.", missing)
		}
		if !kerr.IsRetriable(err) || time.Since(began) > s.maxBlock {
			return layout, err
		}
		if err := wait.Sleep(ctx, 50*time.Millisecond); err != nil {
			return layout, err
		}
	}
}

// Lines without a key go round the partitions one by one at first. In a large input they go in
// runs, or each flush would cost every partition an fsync for a few of them.
const (
	linewiseBytes = 8 << 20
	runBytes      = 256 << 10
)

// A linePartitioner keeps the partition that a record has. For a record whose partition
// is -1 it takes the key's hash, or else the next partition that has a leader.
type linePartitioner struct {
	byKey kgo.TopicPartitioner
	turn  int
	dealt int // the bytes of the lines without a key so far
}

func (p *linePartitioner) ForTopic(topic string) kgo.TopicPartitioner {
	p.byKey = kgo.StickyKeyPartitioner(nil).ForTopic(topic)
	return p
}

func (p *linePartitioner) RequiresConsistency(r *kgo.Record) bool {
	return r.Partition >= 0 || r.Key != nil
}

func (p *linePartitioner) Partition(r *kgo.Record, partitions int) int {
	if r.Partition >= 0 {
		return int(r.Partition)
	} else if r.Key != nil {
		return p.byKey.Partition(r, partitions)
	}
	before := p.dealt
	p.dealt += len(r.Value)
	if before < linewiseBytes || before/runBytes < p.dealt/runBytes {
		p.turn++
	}
	return p.turn % partitions
}
