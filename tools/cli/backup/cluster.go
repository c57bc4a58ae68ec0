package backup

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
)

const (
	// retryLimit is how long one request is tried again, which outlasts an election.
	retryLimit = time.Minute
	fetchBytes = 2 << 20
)

var errReplaced = errors.New("it was deleted, or deleted and made again, during this run")

// A cluster is read and written in whole batches, which a consumer or producer would take apart.
type cluster struct{ connect.Client }

func connectCluster(c *command.Call) (cluster, error) {
	first, err := connect.Admin(c)
	if err != nil {
		return cluster{}, err
	}
	defer first.Close()
	versions := kversion.Stable()
	// Later versions name topics by their ids, which older clusters lack.
	versions.SetMaxKeyVersion(kmsg.Fetch.Int16(), 12)
	versions.SetMaxKeyVersion(kmsg.Produce.Int16(), 11)
	versions.SetMaxKeyVersion(kmsg.OffsetCommit.Int16(), 9)
	client, err := first.With(kgo.MaxVersions(versions), kgo.BrokerMaxReadBytes(1<<30))
	if err == nil {
		c.Defer(client.Close)
	}
	return cluster{client}, err
}

// A liveTopic is a topic as a cluster has it now.
type liveTopic struct {
	cluster             cluster
	name, id, clusterID string
	replicationFactor   int
	leaders             []atomic.Int32
}

// topics describes those of the named topics that exist, or all if none is named.
func (k cluster) topics(ctx context.Context, names ...string) (map[string]*liveTopic, error) {
	request := kmsg.NewPtrMetadataRequest()
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	reply, err := request.RequestWith(ctx, k.Kgo)
	if err != nil {
		return nil, err
	}
	topics := map[string]*liveTopic{}
	for _, described := range reply.Topics {
		if err := kerr.ErrorForCode(described.ErrorCode); err != nil && !kerr.IsRetriable(err) {
			return nil, fmt.Errorf("topic '%s': %w", command.Printable(*described.Topic), err)
		}
		if len(described.Partitions) == 0 {
			continue
		}
		t := &liveTopic{cluster: k, name: *described.Topic, leaders: make([]atomic.Int32, len(described.Partitions))}
		if described.TopicID != [16]byte{} {
			t.id = base64.RawURLEncoding.EncodeToString(described.TopicID[:])
		}
		if reply.ClusterID != nil {
			t.clusterID = *reply.ClusterID
		}
		t.replicationFactor = len(described.Partitions[0].Replicas)
		for _, p := range described.Partitions {
			t.replicationFactor = min(t.replicationFactor, len(p.Replicas)) // a partition that moves has more
			if int(p.Partition) < len(t.leaders) {
				t.leaders[p.Partition].Store(p.Leader)
			}
		}
		topics[t.name] = t
	}
	return topics, nil
}

// retry repeats try while it fails for a reason that may pass.
func retry(ctx context.Context, try func(again bool) error) error {
	deadline := time.Now().Add(retryLimit)
	for tries := 0; ; tries++ {
		err := try(tries > 0)
		code, refused := errors.AsType[*kerr.Error](err)
		if err == nil || errors.Is(err, errReplaced) || refused && !code.Retriable || time.Now().After(deadline) {
			return err
		}
		if err := wait.Sleep(ctx, 20*time.Millisecond<<min(tries, 5)); err != nil {
			return err
		}
	}
}

// onLeader is retry for a request to a partition's leader.
func (t *liveTopic) onLeader(ctx context.Context, partition int32, try func(leader *kgo.Broker, again bool) error) error {
	return retry(ctx, func(again bool) error {
		if again {
			topics, err := t.cluster.topics(ctx, t.name)
			switch now := topics[t.name]; {
			case err != nil:
				return err
			case now == nil || int(partition) >= len(now.leaders):
				return kerr.UnknownTopicOrPartition
			case now.id != t.id:
				return errReplaced
			default:
				t.leaders[partition].Store(now.leaders[partition].Load())
			}
		}
		leader := t.leaders[partition].Load()
		if leader < 0 {
			return kerr.LeaderNotAvailable
		}
		return try(t.cluster.Kgo.Broker(int(leader)), again)
	})
}

// An offsetRange is where a partition's log starts, and its high watermark.
type offsetRange struct{ start, end int64 }

func (t *liveTopic) ranges(ctx context.Context) ([]offsetRange, error) {
	partitions, ranges := make([]common.TopicPartition, len(t.leaders)), make([]offsetRange, len(t.leaders))
	for p := range partitions {
		partitions[p] = common.TopicPartition{Topic: t.name, Partition: int32(p)}
	}
	return ranges, retry(ctx, func(bool) error {
		starts, ends, err := t.cluster.LogRanges(ctx, partitions)
		for p, tp := range partitions {
			ranges[p] = offsetRange{starts[tp], ends[tp]}
		}
		return err
	})
}

func (t *liveTopic) offsetAt(ctx context.Context, partition int32, when int64) (int64, error) {
	tp := common.TopicPartition{Topic: t.name, Partition: partition}
	offsets, err := t.cluster.OffsetsAt(ctx, []common.TopicPartition{tp}, when)
	return offsets[tp], err
}

type fetched = kmsg.FetchResponseTopicPartition

// fetch reads from an offset that is known to be below the high watermark. Its answer has a whole batch,
// unless the offset is before LogStartOffset, or from LastStableOffset on.
func (t *liveTopic) fetch(ctx context.Context, partition int32, from int64, maxBytes int32) (got fetched, err error) {
	asked := kmsg.NewFetchRequestTopicPartition()
	asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = partition, from, maxBytes
	err = t.onLeader(ctx, partition, func(leader *kgo.Broker, _ bool) error {
		request := kmsg.NewPtrFetchRequest()
		request.IsolationLevel, request.MaxBytes = 1, maxBytes // read_committed
		request.Topics = []kmsg.FetchRequestTopic{{Topic: t.name, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
		reply, err := request.RequestWith(ctx, leader)
		for err == nil && reply.ThrottleMillis > 0 && len(reply.Topics) == 0 { // The client waits out a quota.
			reply, err = request.RequestWith(ctx, leader)
		}
		if err != nil {
			return err
		}
		if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
			return errors.Join(errors.New("the broker's answer lacks the partition"), kerr.ErrorForCode(reply.ErrorCode))
		}
		got = reply.Topics[0].Partitions[0]
		if err = kerr.ErrorForCode(got.ErrorCode); errors.Is(err, kerr.OffsetOutOfRange) {
			start, listErr := t.offsetAt(ctx, partition, connect.Earliest)
			if got.LogStartOffset = start; listErr != nil || start > from {
				return listErr
			}
			return fmt.Errorf("the log has been cut before offset %d: %w", from, err)
		}
		_, noBatch := batch.Next(got.RecordBatches)
		isOpen := got.LastStableOffset <= from && from < got.HighWatermark
		if err == nil && noBatch != nil && !isOpen {
			return fmt.Errorf("the broker gives no batch at offset %d: %w", from, noBatch)
		}
		return err
	})
	return got, err
}

// produce writes a batch that must get the offset at.
func (t *liveTopic) produce(ctx context.Context, partition int32, b batch.Batch, at int64) error {
	got := at
	err := t.onLeader(ctx, partition, func(leader *kgo.Broker, again bool) error {
		// A broker soon forgets a producer whose timestamps are old, and would then take a repeat.
		if again {
			if end, err := t.offsetAt(ctx, partition, connect.Latest); err != nil || end == at+int64(b.Count()) {
				return err
			}
		}
		request := kmsg.NewPtrProduceRequest()
		request.Acks = -1
		request.Topics = []kmsg.ProduceRequestTopic{{Topic: t.name, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: b}}}}
		reply, err := request.RequestWith(ctx, leader)
		if err != nil {
			return err
		}
		if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
			return errors.New("the broker's answer lacks the partition")
		}
		answer := reply.Topics[0].Partitions[0]
		if answer.ErrorCode == 0 {
			got = answer.BaseOffset
		}
		return connect.ReplyError(answer.ErrorCode, answer.ErrorMessage)
	})
	switch {
	case errors.Is(err, kerr.OutOfOrderSequenceNumber):
		return fmt.Errorf("another restore is writing to it, or the broker has lost records. Run this again: %w", err)
	case err == nil && got != at:
		return fmt.Errorf("records meant for offset %d got offset %d, so something else writes to the topic. Stop that, delete the topic, and restore again", at, got)
	}
	return err
}

// settings returns a topic's own settings, and all that apply to it.
func (t *liveTopic) settings(ctx context.Context) (own, all map[string]string, err error) {
	own, all = map[string]string{}, map[string]string{}
	return own, all, retry(ctx, func(bool) error {
		described, err := t.cluster.DescribeTopicConfigs(ctx, t.name)
		for _, resource := range described {
			err = errors.Join(err, resource.Err)
			for _, setting := range resource.Configs {
				if setting.Value == nil {
					continue
				}
				all[setting.Key] = *setting.Value
				if setting.Source == kmsg.ConfigSourceDynamicTopicConfig {
					own[setting.Key] = *setting.Value
				}
			}
		}
		return err
	})
}
