package cli

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/urfave/cli/v2"

	"github.com/zurau-mq/zurau/logstore/batch"
)

func consoleProducerCommand() command {
	return command{
		name:    "console-producer",
		classic: "kafka-console-producer.sh",
		classes: []string{"kafka.tools.ConsoleProducer", "org.apache.kafka.tools.ConsoleProducer"},
		summary: "Send each line of standard input to a topic.",
		examples: []string{
			"echo hello | kafka-console-producer.sh --broker-list localhost:9092 --topic first",
			"kafka-console-producer.sh --bootstrap-server localhost:9092 --topic first --property parse.key=true --property key.separator=: < file",
		},
		flags: []cli.Flag{
			bootstrapFlag(),
			brokerListFlag(),
			text("topic", "send to `TOPIC`"),
			number("partition", "send to partition `N`; otherwise a key's hash chooses, and lines without one go round"),
			texts("property", "reader's `KEY=VALUE`: parse.key, key.separator, parse.headers, headers.{delimiter,separator,key.separator}, null.marker, ignore.error"),
			text("reader-config", "read the reader's properties from `FILE`"),
			toggle("sync", "send one line at a time"),
			optionalText("compression-codec", "compress with `CODEC`: none, gzip (if left out), snappy, lz4 or zstd"),
			text("request-required-acks", "`ACKS` to wait for: 0, 1 or all (default all)"),
			text("timeout", "hold a batch that is not full for `MS` (linger.ms; default 0)"),
			text("batch-size", "a batch is full at `BYTES` (batch.size; default 1000000, or less if the topic needs it)"),
			text("max-partition-memory-bytes", "overrides --batch-size `BYTES`"),
			text("max-memory-bytes", "buffer up to `BYTES` (buffer.memory)"),
			text("message-send-max-retries", "retry `N` times (retries; default until delivery.timeout.ms)"),
			text("retry-backoff-ms", "wait `MS` before a retry (retry.backoff.ms)"),
			text("request-timeout-ms", "let the broker wait `MS` for its replicas (request.timeout.ms)"),
			text("metadata-expiry-ms", "look for new partitions every `MS` (metadata.max.age.ms)"),
			text("max-block-ms", "wait `MS` for the topic to be ready (max.block.ms)"),
			text("socket-buffer-size", "ignored: the kernel sizes its buffers by itself, not to `BYTES`"),
			texts("producer-property", "a Java producer's `KEY=VALUE`; with transactional.id the input is one transaction"),
			text("producer.config", "read a Java producer's properties from `FILE`"),
		},
		run: produce,
	}
}

func produce(c *call) error {
	if err := c.require("topic"); err != nil {
		return err
	}
	parser, err := newLineParser(c)
	if err != nil {
		return err
	}
	props, err := c.properties("producer.config", "producer-property")
	if err != nil {
		return err
	}
	settings := readProducerSettings(c, props)
	client, err := c.connect(props, kgo.RequiredAcks(settings.acks), kgo.DisableIdempotentWrite(), kgo.BrokerMaxWriteBytes(1<<30))
	if err != nil {
		return err
	}
	defer client.Close()
	sender, err := newSender(c, client, settings)
	if err != nil {
		return err
	}
	p := &linePacker{call: c, producerSettings: sender.producerSettings, parser: parser, sender: sender,
		keyed: kgo.StickyKeyPartitioner(nil).ForTopic(settings.topic), turn: rand.N(1 << 16)}
	return p.run()
}

// producerSettings are the Java producer's properties that apply here.
type producerSettings struct {
	topic         string
	partition     int32 // -1 unless one is named
	interactive   bool
	acks          kgo.Acks
	idempotent    bool
	transactionID string
	compression   batch.Compression

	batchBytes, shipmentBytes, recordBytes int
	retries                                int

	linger, backoff, requestTimeout, deliveryTimeout time.Duration
	maxBlock, metadataAge, transactionTimeout        time.Duration
}

func readProducerSettings(c *call, props *properties) producerSettings {
	props.setFromFlags(c, map[string]string{
		"request-required-acks": "acks", "timeout": "linger.ms", "max-memory-bytes": "buffer.memory",
		"batch-size": "batch.size", "max-partition-memory-bytes": "batch.size",
		"message-send-max-retries": "retries", "retry-backoff-ms": "retry.backoff.ms",
		"request-timeout-ms": "request.timeout.ms", "metadata-expiry-ms": "metadata.max.age.ms",
		"max-block-ms": "max.block.ms", "socket-buffer-size": "send.buffer.bytes",
	})
	if c.IsSet("compression-codec") {
		props.values["compression.type"] = cmp.Or(c.String("compression-codec"), "gzip")
	}
	props.values["client.id"] = props.text("client.id", "console-producer")
	s := producerSettings{
		topic:              c.String("topic"),
		partition:          -1,
		interactive:        c.onTerminal(),
		transactionID:      props.text("transactional.id", ""),
		batchBytes:         props.number("batch.size", 1_000_000, 0),
		shipmentBytes:      min(props.number("buffer.memory", 32<<20, 1)/4, 32<<20),
		recordBytes:        min(props.number("max.request.size", 1<<20, 1), 512<<20),
		retries:            props.number("retries", 1<<30, 0),
		linger:             props.millis("linger.ms", 0),
		backoff:            props.millis("retry.backoff.ms", 50*time.Millisecond),
		requestTimeout:     props.millis("request.timeout.ms", 10*time.Second),
		deliveryTimeout:    props.millis("delivery.timeout.ms", 2*time.Minute),
		maxBlock:           props.millis("max.block.ms", time.Minute),
		metadataAge:        props.millis("metadata.max.age.ms", 10*time.Second),
		transactionTimeout: props.millis("transaction.timeout.ms", time.Minute),
	}
	if c.IsSet("partition") {
		s.partition = int32(c.Int("partition"))
	}
	s.compression, _ = batch.ParseCompression(props.choice("compression.type", "none", "none", "gzip", "snappy", "lz4", "zstd"))
	acks := map[string]kgo.Acks{"0": kgo.NoAck(), "1": kgo.LeaderAck(), "-1": kgo.AllISRAcks(), "all": kgo.AllISRAcks()}
	s.acks = acks[props.choice("acks", "all", "0", "1", "-1", "all")]
	if s.acks == kgo.NoAck() && !props.has("batch.size") {
		s.batchBytes = 16 << 10 // Nothing would say that a batch was too large for the topic.
	}
	// One request is in flight at a time, which meets any such limit.
	props.number("max.in.flight.requests.per.connection", 1, 1)
	possible := s.acks == kgo.AllISRAcks() && s.retries > 0
	s.idempotent = props.boolean("enable.idempotence", possible)
	if s.idempotent && !possible {
		props.fail(errors.New("enable.idempotence needs acks=all, and retries above 0"))
	} else if s.transactionID != "" && !s.idempotent {
		props.fail(errors.New("transactional.id needs enable.idempotence and acks=all"))
	}
	return s
}
