package cli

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
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/tools/zkconsumer"
)

// joinAllowance is how long joining a group may take before --timeout-ms counts.
const joinAllowance = 10 * time.Second

var errNoOffset = errors.New("there is no committed offset, and auto.offset.reset is none")

// A brokerSource is today's consumer, whose group is run by a broker.
type brokerSource struct {
	client  brokers
	commits bool
	joined  <-chan struct{}
}

func openConsumer(c *call, props *properties) (recordSource, error) {
	if c.IsSet("zookeeper") {
		return openOldConsumer(c, props)
	}
	source, err := openBrokerConsumer(c, props)
	if err != nil {
		return nil, err
	}
	if c.IsSet("timeout-ms") {
		source.awaitJoin(c.ctx)
	}
	return source, nil
}

func openBrokerConsumer(c *call, props *properties) (*brokerSource, error) {
	// A made-up group that never commits would only add the wait for a first
	// rebalance, so the consumer then reads without one.
	commits := props.boolean("enable.auto.commit", props.has("group.id")) && !c.IsSet("partition")
	grouped := commits || props.has("group.id")
	reset := props.choice("auto.offset.reset", "latest", "earliest", "latest", "none")
	options := append(fetchOptions(c, props), kgo.ConsumeResetOffset(resetOffset(reset)))
	if props.boolean("allow.auto.create.topics", true) && !c.IsSet("partition") {
		options = append(options, kgo.AllowAutoTopicCreation())
	}
	member := &groupMember{call: c, reset: reset, commits: commits, ready: make(chan struct{}), joined: make(chan struct{})}
	if grouped {
		options = append(options, member.options(props)...)
	} else if reset == "none" && !c.IsSet("offset") {
		return nil, errNoOffset
	}
	excludeInternal := props.boolean("exclude.internal.topics", true)

	// The topic is looked up by a first client, since a group's client starts
	// to join as soon as it is made.
	scout, err := c.connect(props)
	if err != nil {
		return nil, err
	}
	defer scout.Close()
	subscription, err := subscribe(c, scout, member, excludeInternal)
	if err != nil {
		return nil, err
	}
	client, err := scout.another(append(options, subscription...)...)
	if err != nil {
		return nil, err
	}
	member.client = client
	close(member.ready)
	if !grouped {
		close(member.joined)
	}
	return &brokerSource{client, commits, member.joined}, nil
}

func (s brokerSource) awaitJoin(ctx context.Context) {
	select {
	case <-s.joined:
	case <-time.After(joinAllowance):
	case <-ctx.Done():
	}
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

// fetchOptions translates the properties that shape fetches.
func fetchOptions(c *call, props *properties) []kgo.Opt {
	isolation := kgo.ReadUncommitted()
	if props.choice("isolation.level", "read_uncommitted", "read_uncommitted", "read_committed") == "read_committed" {
		isolation = kgo.ReadCommitted()
	}
	options := []kgo.Opt{
		kgo.FetchIsolationLevel(isolation),
		kgo.FetchMinBytes(int32(props.number("fetch.min.bytes", 1, 0))),
		kgo.FetchMaxBytes(int32(min(props.number("fetch.max.bytes", 16<<20, 1), 512<<20))),
		kgo.FetchMaxPartitionBytes(int32(props.number("max.partition.fetch.bytes", 1<<20, 1))),
		kgo.FetchMaxWait(max(props.millis("fetch.max.wait.ms", 500*time.Millisecond), 10*time.Millisecond)),
		kgo.BrokerMaxReadBytes(1 << 30),
		kgo.Rack(props.text("client.rack", "")),
		// A commit must pass a transaction's last marker, or the lag stays at 1.
		kgo.KeepControlRecords(),
		kgo.WithPools(new(recordPool)),
		kgo.WithHooks(&outageWarner{call: c}),
	}
	if !props.boolean("check.crcs", true) {
		options = append(options, kgo.DisableFetchCRCValidation())
	}
	return options
}

// subscribe returns the options that say what to read.
func subscribe(c *call, scout brokers, member *groupMember, excludeInternal bool) ([]kgo.Opt, error) {
	if !c.IsSet("topic") {
		pattern, err := zkconsumer.TopicPattern(cmp.Or(c.String("include"), c.String("whitelist")))
		if err != nil {
			return nil, err
		}
		options := []kgo.Opt{kgo.ConsumeRegex(), kgo.ConsumeTopics(pattern.String())}
		if excludeInternal {
			options = append(options, kgo.ConsumeExcludeTopics("^("+metadata.OffsetsTopic+"|"+metadata.TransactionsTopic+")$"))
		}
		return options, nil
	}
	topic := c.String("topic")
	layout, err := scout.layout(c.ctx, topic, false)
	missing := errors.Is(err, kerr.UnknownTopicOrPartition)
	switch {
	case missing && len(c.given("partition", "messages")) > 0: // Only a plain console consumer waits.
		return nil, errors.New(scout.missingTopic(c.ctx, topic))
	case missing:
		c.warnf("%s Waiting for its first record.", scout.missingTopic(c.ctx, topic))
		// Whatever it will hold is newer than this consumer.
		member.reset = "earliest"
		return []kgo.Opt{kgo.ConsumeTopics(topic), kgo.ConsumeStartOffset(kgo.NewOffset().AtStart())}, nil
	case err != nil && !errors.Is(err, kerr.LeaderNotAvailable):
		return nil, err
	case !c.IsSet("partition"):
		return []kgo.Opt{kgo.ConsumeTopics(topic)}, nil
	}
	partition := int32(c.Int("partition"))
	if err := layout.check(partition); err != nil {
		return nil, err
	}
	start, err := startOffset(c, scout, topic, partition, member.reset)
	return []kgo.Opt{kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: start}})}, err
}

// startOffset reads --offset.
func startOffset(c *call, scout brokers, topic string, partition int32, reset string) (kgo.Offset, error) {
	word := strings.ToLower(cmp.Or(c.String("offset"), reset))
	if word == "earliest" || word == "latest" {
		return resetOffset(word), nil
	}
	offset, err := strconv.ParseInt(word, 10, 64)
	if err != nil || offset < 0 {
		return kgo.Offset{}, usagef("The provided offset value '%s' is incorrect. Valid values are 'earliest', 'latest', or a non-negative long.", c.String("offset"))
	}
	tp := topicPartition{Topic: topic, Partition: partition}
	first, last, err := scout.logRanges(c.ctx, []topicPartition{tp})
	if err != nil {
		return kgo.Offset{}, err
	}
	if bounded := min(max(offset, first[tp]), last[tp]); bounded != offset {
		c.warnf("Warning: offset %d is outside %s-%d, which runs from %d to %d. Starting at %d.", offset, topic, partition, first[tp], last[tp], bounded)
		offset = bounded
	}
	return kgo.NewOffset().At(offset), nil
}

func (s brokerSource) Poll(ctx context.Context) kgo.Fetches { return s.client.kgo.PollFetches(ctx) }

func (s brokerSource) Mark(next map[string]map[int32]kgo.EpochOffset) {
	if s.commits {
		s.client.kgo.MarkCommitOffsets(next)
	}
	s.client.kgo.AllowRebalance()
}

func (s brokerSource) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*contactTimeout)
	defer cancel()
	defer s.client.kgo.CloseAllowingRebalance()
	if !s.commits {
		return nil
	}
	if err := s.client.kgo.CommitMarkedOffsets(ctx); err != nil {
		return fmt.Errorf("the last offsets were not committed, so the group will read some records again: %w", err)
	}
	return nil
}

// A groupMember holds the callbacks of a consumer in a group.
type groupMember struct {
	*call
	reset   string
	commits bool

	client   brokers
	ready    chan struct{} // closed once client is set
	joined   chan struct{}
	joinOnce sync.Once
}

func (m *groupMember) options(props *properties) []kgo.Opt {
	session := props.millis("session.timeout.ms", 45*time.Second)
	options := []kgo.Opt{
		kgo.ConsumerGroup(props.text("group.id", generatedGroup())),
		kgo.Balancers(balancers(props)...),
		kgo.SessionTimeout(session),
		kgo.HeartbeatInterval(props.millis("heartbeat.interval.ms", min(time.Second, session/3))),
		kgo.RebalanceTimeout(props.millis("max.poll.interval.ms", 5*time.Minute)),
		kgo.BlockRebalanceOnPoll(),
		kgo.AdjustFetchOffsetsFn(m.settle),
	}
	if props.has("group.instance.id") {
		options = append(options, kgo.InstanceID(props.text("group.instance.id", "")))
	}
	interval := max(props.millis("auto.commit.interval.ms", 5*time.Second), 100*time.Millisecond)
	if !m.commits {
		return append(options, kgo.DisableAutoCommit())
	}
	return append(options, kgo.AutoCommitMarks(), kgo.AutoCommitInterval(interval))
}

// assignorName turns org.apache.kafka.clients.consumer.RangeAssignor into range.
func assignorName(class string) string {
	return strings.TrimSuffix(strings.ToLower(simpleName(class)), "assignor")
}

func balancers(props *properties) []kgo.GroupBalancer {
	const key = "partition.assignment.strategy"
	var chosen []kgo.GroupBalancer
	for _, class := range splitList(props.text(key, "range,cooperative-sticky")) {
		switch assignorName(class) {
		case "range":
			chosen = append(chosen, kgo.RangeBalancer())
		case "roundrobin":
			chosen = append(chosen, kgo.RoundRobinBalancer())
		case "sticky":
			chosen = append(chosen, kgo.StickyBalancer())
		case "cooperativesticky", "cooperative-sticky":
			chosen = append(chosen, kgo.CooperativeStickyBalancer())
		default:
			props.refuse(key, "a list of RangeAssignor, RoundRobinAssignor, StickyAssignor and CooperativeStickyAssignor")
		}
	}
	return chosen
}

// settle gives each newly assigned partition that has no committed offset its
// starting point, and commits that. Otherwise a consumer that starts at the end
// and reads nothing would commit nothing, and its group would later skip
// whatever came in between.
func (m *groupMember) settle(ctx context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	<-m.ready
	defer m.joinOnce.Do(func() { close(m.joined) })
	var fresh []topicPartition
	for topic, partitions := range offsets {
		for partition, offset := range partitions {
			if offset.EpochOffset().Offset < 0 {
				fresh = append(fresh, topicPartition{Topic: topic, Partition: partition})
			}
		}
	}
	if len(fresh) > 0 && m.reset == "none" {
		return nil, fmt.Errorf("%s-%d: %w", fresh[0].Topic, fresh[0].Partition, errNoOffset)
	}
	if len(fresh) == 0 {
		return offsets, nil
	}
	when := int64(latest)
	if m.reset == "earliest" {
		when = earliest
	}
	// A partition without a leader is settled later, and must not stall the others.
	starts, _ := m.client.offsetsAt(ctx, fresh, when)
	for tp, start := range starts {
		offsets[tp.Topic][tp.Partition] = kgo.NewOffset().At(start)
	}
	if !m.commits {
		return offsets, nil
	}
	group, _ := m.client.kgo.OptValue(kgo.ConsumerGroup).(string)
	member, generation := m.client.kgo.GroupMetadata()
	return offsets, m.client.commit(ctx, group, member, generation, starts)
}

// A recordPool lets the client decode records without allocating.
type recordPool struct {
	records slicePool[kgo.Record]
	decoded slicePool[kmsg.Record]
}

func (p *recordPool) GetRecords(int) []kgo.Record   { return p.records.get() }
func (p *recordPool) PutRecords(s []kgo.Record)     { p.records.put(s) }
func (p *recordPool) GetKRecords(int) []kmsg.Record { return p.decoded.get() }
func (p *recordPool) PutKRecords(s []kmsg.Record)   { p.decoded.put(s) }

type slicePool[T any] struct{ pool sync.Pool }

func (p *slicePool[T]) put(s []T) { p.pool.Put(&s) }

func (p *slicePool[T]) get() []T {
	if s, ok := p.pool.Get().(*[]T); ok {
		return *s
	}
	return nil
}

// An outageWarner says, once for each outage, that a broker cannot be reached.
// The client retries for ever, and would otherwise just seem idle.
type outageWarner struct {
	*call
	down sync.Map
}

func (w *outageWarner) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err == nil {
		w.down.Delete(broker.NodeID)
	} else if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" && broker.NodeID >= 0 && !errors.Is(err, context.Canceled) {
		if _, known := w.down.LoadOrStore(broker.NodeID, true); !known {
			w.warnf("Warning: broker %d cannot be reached: %v", broker.NodeID, err)
		}
	}
}
