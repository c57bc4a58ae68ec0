package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
)

// joinTimeout is how long joining a group may take before --timeout-ms counts.
const joinTimeout = 10 * time.Second

var errNoOffset = errors.New("there is no committed offset, and auto.offset.reset is none")

// A brokerSource is the consumer whose group a broker coordinates.
type brokerSource struct {
	client  connect.Client
	commits bool
}

func openBrokerConsumer(c *command.Call, props *command.Properties) (recordSource, error) {
	// A generated group that never commits would only add the wait for a first
	// rebalance, so the consumer then reads without one.
	commits := props.Bool("enable.auto.commit", props.Has("group.id")) && !c.IsSet("partition")
	grouped := commits || props.Has("group.id")
	reset := props.Choice("auto.offset.reset", "latest", "earliest", "latest", "none")
	options := append(fetchOptions(c, props), kgo.ConsumeResetOffset(resetOffset(reset)))
	if props.Bool("allow.auto.create.topics", true) && c.IsSet("topic") && !c.IsSet("partition") {
		options = append(options, kgo.AllowAutoTopicCreation())
	}
	member := &groupMember{Call: c, reset: reset, commits: commits, ready: make(chan struct{}), joined: make(chan struct{})}
	if grouped {
		options = append(options, member.options(props)...)
	} else if reset == "none" && !c.IsSet("offset") {
		return nil, errNoOffset
	}
	excludeInternal := props.Bool("exclude.internal.topics", true)

	// The topic is looked up by a first client, since a group's client starts
	// to join as soon as it is made.
	lookup, err := connect.Brokers(c, props)
	if err != nil {
		return nil, err
	}
	defer lookup.Close()
	if err := member.checkProtocol(lookup); err != nil {
		return nil, err
	}
	var subscription []kgo.Opt
	var included *topicPattern
	if c.IsSet("topic") {
		subscription, err = subscribe(c, lookup, member)
	} else if included, err = readTopicPattern(c, excludeInternal); err == nil {
		subscription = included.options()
	}
	if err != nil {
		return nil, err
	}
	client, err := lookup.With(append(options, subscription...)...)
	if err != nil {
		return nil, err
	}
	member.client = client
	close(member.ready)
	if included != nil && subscription == nil {
		included.follow(c, client)
	}
	// A command that measures time starts its clock only once it has joined.
	if grouped && len(c.Given("timeout-ms", "messages")) > 0 {
		wait.For(c.Ctx, member.joined, joinTimeout)
	}
	return brokerSource{client, commits}, nil
}

func resetOffset(reset string) kgo.Offset {
	switch reset {
	case "earliest":
		return kgo.NewOffset().AtStart()
	case "latest":
		return kgo.NewOffset().AtEnd()
	}
	return kgo.NoResetOffset()
}

// subscribe returns the options that say what to read of --topic.
func subscribe(c *command.Call, lookup connect.Client, member *groupMember) ([]kgo.Opt, error) {
	topic := c.String("topic")
	layout, err := lookup.Layout(c.Ctx, topic, false)
	missing := errors.Is(err, kerr.UnknownTopicOrPartition)
	switch {
	case missing && len(c.Given("partition", "messages")) > 0: // With --partition, and in the performance test, the topic must exist.
		return nil, lookup.MissingTopic(c.Ctx, topic)
	case missing:
		c.Warnf("%s Waiting for its first record.", lookup.MissingTopic(c.Ctx, topic))
		// All that the topic will hold is newer than this consumer, so it starts at the first record.
		member.reset = "earliest"
		return []kgo.Opt{kgo.ConsumeTopics(topic), kgo.ConsumeStartOffset(kgo.NewOffset().AtStart())}, nil
	case err != nil && !errors.Is(err, kerr.LeaderNotAvailable):
		return nil, err
	case !c.IsSet("partition"):
		return []kgo.Opt{kgo.ConsumeTopics(topic)}, nil
	}
	partition := int32(c.Int("partition"))
	if err := layout.Check(partition); err != nil {
		return nil, err
	}
	start, err := startOffset(c, lookup, topic, partition, member.reset)
	return []kgo.Opt{kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: start}})}, err
}

// startOffset reads --offset.
func startOffset(c *command.Call, lookup connect.Client, topic string, partition int32, reset string) (kgo.Offset, error) {
	word := strings.ToLower(cmp.Or(c.String("offset"), reset))
	if word == "earliest" || word == "latest" {
		return resetOffset(word), nil
	}
	offset, err := strconv.ParseInt(word, 10, 64)
	if err != nil || offset < 0 {
		return kgo.Offset{}, command.Usagef("The provided offset value '%s' is incorrect. Valid values are 'earliest', 'latest', or a non-negative long.", c.String("offset"))
	}
	tp := common.TopicPartition{Topic: topic, Partition: partition}
	first, last, err := lookup.LogRanges(c.Ctx, []common.TopicPartition{tp})
	if err != nil {
		return kgo.Offset{}, err
	}
	if bounded := min(max(offset, first[tp]), last[tp]); bounded != offset {
		c.Warnf("Warning: offset %d is outside %s-%d, which runs from %d to %d. Starting at %d.", offset, topic, partition, first[tp], last[tp], bounded)
		offset = bounded
	}
	return kgo.NewOffset().At(offset), nil
}

func (s brokerSource) Poll(ctx context.Context) kgo.Fetches { return s.client.Kgo.PollFetches(ctx) }

func (s brokerSource) Mark(next map[string]map[int32]kgo.EpochOffset) {
	if s.commits {
		s.client.Kgo.MarkCommitOffsets(next)
	}
	s.client.Kgo.AllowRebalance()
}

func (s brokerSource) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*connect.ContactTimeout)
	defer cancel()
	defer s.client.Kgo.CloseAllowingRebalance()
	if !s.commits {
		return nil
	}
	if err := s.client.Kgo.CommitMarkedOffsets(ctx); err != nil {
		return fmt.Errorf("the last offsets were not committed, so the group will read some records again: %w", err)
	}
	return nil
}

// fetchOptions translates the properties that shape fetches.
func fetchOptions(c *command.Call, props *command.Properties) []kgo.Opt {
	isolation := kgo.ReadUncommitted()
	if props.Choice("isolation.level", "read_uncommitted", "read_uncommitted", "read_committed") == "read_committed" {
		isolation = kgo.ReadCommitted()
	}
	options := []kgo.Opt{
		kgo.FetchIsolationLevel(isolation),
		kgo.FetchMinBytes(int32(props.Number("fetch.min.bytes", 1, 0))),
		kgo.FetchMaxBytes(int32(min(props.Number("fetch.max.bytes", 16<<20, 1), 512<<20))),
		kgo.FetchMaxPartitionBytes(int32(props.Number("max.partition.fetch.bytes", 1<<20, 1))),
		kgo.FetchMaxWait(max(props.Millis("fetch.max.wait.ms", 500*time.Millisecond), 10*time.Millisecond)),
		kgo.BrokerMaxReadBytes(1 << 30),
		kgo.Rack(props.Text("client.rack", "")),
		// A commit must pass a transaction's last marker, or the lag stays at 1.
		kgo.KeepControlRecords(),
		kgo.WithPools(new(recordPool)),
		kgo.WithHooks(&outageWarner{Call: c}),
	}
	if !props.Bool("check.crcs", true) {
		options = append(options, kgo.DisableFetchCRCValidation())
	}
	return options
}

// A recordPool lets the client decode records without allocating.
type recordPool struct{ sync.Pool }

func (p *recordPool) PutRecords(records []kgo.Record) { p.Put(&records) }

func (p *recordPool) GetRecords(int) []kgo.Record {
	if records, ok := p.Get().(*[]kgo.Record); ok {
		return *records
	}
	return nil
}

// An outageWarner says, once for each outage, that a broker cannot be reached.
// The client retries for ever, and would otherwise just seem idle.
type outageWarner struct {
	*command.Call
	down sync.Map
}

func (w *outageWarner) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err == nil {
		w.down.Delete(broker.NodeID)
	} else if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" && broker.NodeID >= 0 && !errors.Is(err, context.Canceled) {
		if _, known := w.down.LoadOrStore(broker.NodeID, true); !known {
			w.Warnf("Warning: broker %d cannot be reached: %v", broker.NodeID, err)
		}
	}
}
