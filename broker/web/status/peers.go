package status

import (
	"context"
	"iter"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/coordinator"
	"github.com/zurau-mq/zurau/broker/metadata"
)

// Other brokers are asked in Kafka's own requests, so Java brokers show too.

const (
	// PeerTimeout is how long a broker may take to answer before it is left out.
	PeerTimeout = 3 * time.Second

	// ListOffsets gives a consumer the leader's high watermark, and a debugger any replica's log end.
	asConsumer, asDebugger = -1, -2
	latest                 = -1
)

// byPartition has an offset or a size for each partition of which it is known.
type byPartition map[common.TopicPartition]int64

func (m byPartition) at(tp common.TopicPartition) amount {
	n, known := m[tp]
	return amount{n, !known}
}

// askEach calls ask for all of the brokers at once, and returns the answers by broker.
func askEach[A any](brokers iter.Seq[int32], ask func(broker int32) (answer A, ok bool)) map[int32]A {
	answers := map[int32]A{}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for broker := range brokers {
		asking.Go(func() {
			if answer, ok := ask(broker); ok {
				mu.Lock()
				defer mu.Unlock()
				answers[broker] = answer
			}
		})
	}
	asking.Wait()
	return answers
}

// listOffsets asks each broker about its partitions, which are sorted. A broker
// that does not answer has no entry.
func listOffsets(ctx context.Context, peers *metadata.Peers, as int32, wanted map[int32][]common.TopicPartition) map[int32]byPartition {
	return askEach(maps.Keys(wanted), func(broker int32) (byPartition, bool) {
		resp, err := peers.Ask(ctx, broker, offsetsRequest(as, wanted[broker]))
		if err != nil {
			return nil, false
		}
		found := make(byPartition, len(wanted[broker]))
		for _, t := range resp.(*kmsg.ListOffsetsResponse).Topics {
			for _, p := range t.Partitions {
				if p.ErrorCode == 0 && p.Offset >= 0 {
					found[common.TopicPartition{Topic: t.Topic, Partition: p.Partition}] = p.Offset
				}
			}
		}
		return found, true
	})
}

func offsetsRequest(as int32, partitions []common.TopicPartition) *kmsg.ListOffsetsRequest {
	req := &kmsg.ListOffsetsRequest{Version: 1, ReplicaID: as}
	for topic, numbers := range coordinator.ByTopic(partitions) {
		asked := kmsg.ListOffsetsRequestTopic{Topic: topic}
		for _, n := range numbers {
			asked.Partitions = append(asked.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: n, Timestamp: latest})
		}
		req.Topics = append(req.Topics, asked)
	}
	return req
}

// HighWatermarks leaves out the partitions whose leader does not answer.
func HighWatermarks(ctx context.Context, peers *metadata.Peers, cluster *metadata.Snapshot, partitions []common.TopicPartition) map[common.TopicPartition]int64 {
	byLeader := map[int32][]common.TopicPartition{}
	for _, tp := range partitions {
		if p, ok := cluster.Partition(tp); ok && p.Leader >= 0 {
			byLeader[p.Leader] = append(byLeader[p.Leader], tp)
		}
	}
	watermarks := make(byPartition, len(partitions))
	for _, found := range listOffsets(ctx, peers, asConsumer, byLeader) {
		maps.Copy(watermarks, found)
	}
	return watermarks
}

// disk is a log directory. Its volume's size is unknown while it is slow, and on older Kafkas.
type disk struct {
	broker            int32
	path              string
	failed, slow      bool
	logs, free, total amount
}

// storage is what one broker has on its disks.
type storage struct {
	disks      []disk
	sizes      byPartition
	onFullDisk map[common.TopicPartition]bool
}

// describeStorage gives no disks if the broker does not let this one describe the cluster.
func describeStorage(ctx context.Context, peers *metadata.Peers, broker int32) (s storage, ok bool) {
	resp, err := peers.Ask(ctx, broker, &kmsg.DescribeLogDirsRequest{Version: 4})
	if err != nil {
		return s, false
	}
	s.sizes, s.onFullDisk = byPartition{}, map[common.TopicPartition]bool{}
	for _, dir := range resp.(*kmsg.DescribeLogDirsResponse).Dirs {
		d := disk{broker: broker, path: dir.Dir, failed: dir.ErrorCode != 0, free: unknown(), total: unknown()}
		d.logs.partial = d.failed
		if dir.TotalBytes > 0 {
			d.free, d.total = exactly(dir.UsableBytes), exactly(dir.TotalBytes)
		}
		d.slow = !d.failed && d.total.partial && resp.GetVersion() >= 4 // earlier versions have no sizes
		for _, t := range dir.Topics {
			for _, p := range t.Partitions {
				d.logs.n += p.Size
				if p.IsFuture {
					continue
				}
				tp := common.TopicPartition{Topic: t.Topic, Partition: p.Partition}
				s.sizes[tp] = p.Size
				if d.full() {
					s.onFullDisk[tp] = true
				}
			}
		}
		s.disks = append(s.disks, d)
	}
	return s, true
}

// listMoves returns the brokers that each partition is being copied to, or none if the controller does not say.
func listMoves(ctx context.Context, peers *metadata.Peers, controller int32) map[common.TopicPartition][]int32 {
	moves := map[common.TopicPartition][]int32{}
	resp, err := peers.Ask(ctx, controller, kmsg.NewPtrListPartitionReassignmentsRequest())
	if err != nil {
		return moves
	}
	for _, t := range resp.(*kmsg.ListPartitionReassignmentsResponse).Topics {
		for _, p := range t.Partitions {
			moves[common.TopicPartition{Topic: t.Topic, Partition: p.Partition}] = p.AddingReplicas
		}
	}
	return moves
}

// describeTopic returns a topic's settings as a broker applies them, or nil if it does not say.
func describeTopic(ctx context.Context, peers *metadata.Peers, broker int32, topic string) []kmsg.DescribeConfigsResponseResourceConfig {
	ctx, cancel := context.WithTimeout(ctx, PeerTimeout)
	defer cancel()
	resp, err := peers.Ask(ctx, broker, &kmsg.DescribeConfigsRequest{
		Version: 1, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}},
	})
	if described, _ := resp.(*kmsg.DescribeConfigsResponse); err == nil && len(described.Resources) == 1 {
		return described.Resources[0].Configs
	}
	return nil
}
