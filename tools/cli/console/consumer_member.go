package console

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
	"github.com/zurau-mq/zurau/tools/cli/recordtext"
	"github.com/zurau-mq/zurau/tools/zkconsumer"
)

// A groupMember holds the callbacks of a consumer in a group.
type groupMember struct {
	*command.Call
	reset   string
	commits bool
	// serverAssigns is set for Kafka 4's group protocol.
	serverAssigns bool

	client   connect.Client
	ready    chan struct{} // closed once client is set
	joined   chan struct{}
	joinOnce sync.Once
}

func (m *groupMember) options(props *command.Properties) []kgo.Opt {
	session := props.Millis("session.timeout.ms", 45*time.Second)
	options := []kgo.Opt{
		kgo.ConsumerGroup(props.Text("group.id", generatedGroup())),
		kgo.SessionTimeout(session),
		kgo.HeartbeatInterval(props.Millis("heartbeat.interval.ms", min(time.Second, session/3))),
		kgo.RebalanceTimeout(props.Millis("max.poll.interval.ms", 5*time.Minute)),
		kgo.BlockRebalanceOnPoll(),
		kgo.AdjustFetchOffsetsFn(m.chooseOffsets),
	}
	m.serverAssigns = props.Choice("group.protocol", "classic", "classic", "consumer") == "consumer"
	if m.serverAssigns {
		assignors := map[string]kgo.GroupBalancer{"uniform": kgo.CooperativeStickyBalancer(), "range": kgo.RangeBalancer()}
		options = append(options, kgo.ServerSideBalancer(), kgo.Balancers(assignors[props.Choice("group.remote.assignor", "uniform", "uniform", "range")]))
	} else {
		options = append(options, kgo.Balancers(balancers(props)...))
	}
	if props.Has("group.instance.id") {
		options = append(options, kgo.InstanceID(props.Text("group.instance.id", "")))
	}
	interval := max(props.Millis("auto.commit.interval.ms", 5*time.Second), 100*time.Millisecond)
	if !m.commits {
		return append(options, kgo.DisableAutoCommit())
	}
	return append(options, kgo.AutoCommitMarks(), kgo.AutoCommitInterval(interval))
}

// checkProtocol refuses a cluster that lacks the protocol. The library would quietly use the classic one.
func (m *groupMember) checkProtocol(lookup connect.Client) error {
	if !m.serverAssigns {
		return nil
	}
	resp, err := kmsg.NewPtrApiVersionsRequest().RequestWith(m.Ctx, lookup.Kgo)
	if err != nil {
		return err
	}
	if version, _ := kversion.FromApiVersionsResponse(resp).LookupMaxKeyVersion(kmsg.ConsumerGroupHeartbeat.Int16()); version < 1 {
		return errors.New("the cluster does not offer group.protocol=consumer: use classic, or turn group.version on with kafka-features.sh")
	}
	return nil
}

// assignorName turns org.apache.kafka.clients.consumer.RangeAssignor into range.
func assignorName(class string) string {
	return strings.TrimSuffix(strings.ToLower(recordtext.SimpleName(class)), "assignor")
}

func balancers(props *command.Properties) []kgo.GroupBalancer {
	const key = "partition.assignment.strategy"
	var chosen []kgo.GroupBalancer
	for _, class := range command.SplitList(props.Text(key, "range,cooperative-sticky")) {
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
			props.Refuse(key, "a list of RangeAssignor, RoundRobinAssignor, StickyAssignor and CooperativeStickyAssignor")
		}
	}
	return chosen
}

// chooseOffsets gives each newly assigned partition that has no committed offset its
// starting point, and commits that. Otherwise a consumer that starts at the end
// and reads nothing would commit nothing, and its group would later skip
// whatever came in between.
func (m *groupMember) chooseOffsets(ctx context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	<-m.ready
	defer m.joinOnce.Do(func() { close(m.joined) })
	var fresh, resumed []common.TopicPartition
	for topic, partitions := range offsets {
		for partition, offset := range partitions {
			if offset.EpochOffset().Offset < 0 {
				fresh = append(fresh, common.TopicPartition{Topic: topic, Partition: partition})
			} else {
				resumed = append(resumed, common.TopicPartition{Topic: topic, Partition: partition})
			}
		}
	}
	if m.reset != "none" {
		m.checkCommitted(ctx, resumed, offsets)
	}
	if len(fresh) > 0 && m.reset == "none" {
		return nil, fmt.Errorf("%s-%d: %w", fresh[0].Topic, fresh[0].Partition, errNoOffset)
	}
	if len(fresh) == 0 {
		return offsets, nil
	}
	when := int64(connect.Latest)
	if m.reset == "earliest" {
		when = connect.Earliest
	}
	// A partition without a leader gets its offset later, and must not stall the others.
	starts, _ := m.client.OffsetsAt(ctx, fresh, when)
	for tp, start := range starts {
		offsets[tp.Topic][tp.Partition] = kgo.NewOffset().At(start)
	}
	if !m.commits {
		return offsets, nil
	}
	group, _ := m.client.Kgo.OptValue(kgo.ConsumerGroup).(string)
	member, generation := m.client.Kgo.GroupMetadata()
	return offsets, m.client.CommitFor(ctx, group, member, generation, starts)
}

// checkCommitted moves, or warns of, each committed offset that is outside its log,
// as zkconsumer.Resume decides. Partitions without a leader are not checked.
func (m *groupMember) checkCommitted(ctx context.Context, partitions []common.TopicPartition, offsets map[string]map[int32]kgo.Offset) {
	starts, _ := m.client.OffsetsAt(ctx, partitions, connect.Earliest)
	ends, _ := m.client.OffsetsAt(ctx, common.SortedPartitions(starts), connect.Latest)
	for _, tp := range common.SortedPartitions(ends) {
		committed := offsets[tp.Topic][tp.Partition].EpochOffset().Offset
		offset, warning := zkconsumer.Resume(tp, committed, starts[tp], ends[tp])
		if warning != nil {
			m.Warnf("Warning: %v", warning)
		}
		if offset != committed {
			offsets[tp.Topic][tp.Partition] = kgo.NewOffset().At(offset)
		}
	}
}
