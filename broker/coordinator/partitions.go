package coordinator

import (
	"iter"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/metadata"
)

// AppendPartitions appends partitions of one topic.
func AppendPartitions(dst []common.TopicPartition, topic string, partitions []int32) []common.TopicPartition {
	for _, partition := range partitions {
		dst = append(dst, common.TopicPartition{Topic: topic, Partition: partition})
	}
	return dst
}

// ByTopic yields each run of partitions that share a topic.
func ByTopic(partitions []common.TopicPartition) iter.Seq2[string, []int32] {
	return Runs(partitions, func(tp common.TopicPartition) (string, int32) { return tp.Topic, tp.Partition })
}

// Runs is ByTopic for any form of partition, which split takes apart.
func Runs[P any, Topic comparable](partitions []P, split func(P) (Topic, int32)) iter.Seq2[Topic, []int32] {
	return func(yield func(Topic, []int32) bool) {
		var topic Topic
		var run []int32
		for _, p := range partitions {
			next, index := split(p)
			if next != topic && run != nil {
				if !yield(topic, run) {
					return
				}
				run = nil
			}
			topic, run = next, append(run, index)
		}
		if run != nil {
			yield(topic, run)
		}
	}
}

// Locate returns the partition of an internal topic that holds a group or
// transactional id, and its leader. Each is -1 if it is not known.
func Locate(cluster *metadata.Snapshot, topic, id string) (partition, leader int32) {
	t := cluster.Topics[topic]
	if t == nil {
		return -1, metadata.NoLeader
	}
	partition = metadata.CoordinatorPartition(id, len(t.Partitions))
	if state, ok := t.Partition(partition); ok {
		return partition, state.Leader
	}
	return partition, metadata.NoLeader
}
