package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/zurau-mq/zurau/zkmeta"
)

type topicPartition = zkmeta.TopicPartition

// offsetMap gives some offset for each partition.
type offsetMap map[topicPartition]int64

func comparePartitions(a, b topicPartition) int {
	return cmp.Or(strings.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
}

func sortedPartitions[T any](m map[topicPartition]T) []topicPartition {
	return slices.SortedFunc(maps.Keys(m), comparePartitions)
}

// topicsOf returns the topics of m's partitions, sorted.
func topicsOf[T any](m map[topicPartition]T) []string {
	topics := map[string]bool{}
	for tp := range m {
		topics[tp.Topic] = true
	}
	return slices.Sorted(maps.Keys(topics))
}

// partitionSet gives partitions in the form that kadm takes. It is nil for none.
func partitionSet(partitions ...topicPartition) (set kadm.TopicsSet) {
	for _, tp := range partitions {
		set.Add(tp.Topic, tp.Partition)
	}
	return set
}

func partitionName(tp topicPartition) string {
	return fmt.Sprintf("%s-%d", printable(tp.Topic), tp.Partition)
}

func partitionNames(partitions []topicPartition, separator string) string {
	names := make([]string, len(partitions))
	for i, tp := range partitions {
		names[i] = partitionName(tp)
	}
	return strings.Join(names, separator)
}
