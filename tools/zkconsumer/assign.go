package zkconsumer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/common/javaregex"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/zkmeta"
)

// A Strategy deals partitions out to a group's threads. Every member computes
// the whole assignment, so all must use the same one.
type Strategy int

// The strategies, with the results of Kafka 1.1's.
const (
	// Range gives each thread a run of each topic's partitions.
	Range Strategy = iota
	// RoundRobin deals out all topics' partitions in turn.
	RoundRobin
)

// assign returns each partition's thread, given each topic's sorted threads
// and number of partitions.
func (s Strategy) assign(threads map[string][]string, partitions map[string]int) map[common.TopicPartition]string {
	if s == RoundRobin {
		return assignRoundRobin(threads, partitions)
	}
	owners := map[common.TopicPartition]string{}
	for topic, subscribers := range threads {
		share, extra := partitions[topic]/len(subscribers), partitions[topic]%len(subscribers)
		for i, thread := range subscribers {
			for p := i*share + min(i, extra); p < (i+1)*share+min(i+1, extra); p++ {
				owners[common.TopicPartition{Topic: topic, Partition: int32(p)}] = thread
			}
		}
	}
	return owners
}

func assignRoundRobin(threads map[string][]string, partitions map[string]int) map[common.TopicPartition]string {
	type hashed struct {
		common.TopicPartition
		hash int32
	}
	var ordered []hashed
	for topic := range threads {
		for p := range partitions[topic] {
			ordered = append(ordered, hashed{common.TopicPartition{Topic: topic, Partition: int32(p)}, metadata.JavaHash(topic + "-" + strconv.Itoa(p))})
		}
	}
	slices.SortFunc(ordered, func(a, b hashed) int {
		return cmp.Or(cmp.Compare(a.hash, b.hash), strings.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	all := slices.Concat(slices.Collect(maps.Values(threads))...)
	slices.Sort(all)
	all = slices.Compact(all)
	owners := map[common.TopicPartition]string{}
	turn := 0
	for _, partition := range ordered {
		for subscribes := false; !subscribes; turn++ {
			owners[partition.TopicPartition] = all[turn%len(all)]
			_, subscribes = slices.BinarySearch(threads[partition.Topic], all[turn%len(all)])
		}
	}
	return owners
}

// threadsByTopic returns the sorted threads that subscribe to each of the topics.
func threadsByTopic(members []zkmeta.Consumer, topics []string, excludeInternal bool) (map[string][]string, error) {
	threads := map[string][]string{}
	for _, member := range members {
		for subscription, count := range member.Subscription {
			matched, err := match(member.Pattern, subscription, topics, excludeInternal)
			if err != nil {
				return nil, fmt.Errorf("consumer %s: %w", member.ID, err)
			}
			for _, topic := range matched {
				for i := range count {
					threads[topic] = append(threads[topic], threadID(member.ID, i))
				}
			}
		}
	}
	for _, subscribers := range threads {
		slices.Sort(subscribers)
	}
	return threads, nil
}

func threadID(consumer string, n int) string { return consumer + "-" + strconv.Itoa(n) }

func match(kind, subscription string, topics []string, excludeInternal bool) ([]string, error) {
	if kind != zkmeta.WhiteList && kind != zkmeta.BlackList {
		if _, exists := slices.BinarySearch(topics, subscription); exists {
			return []string{subscription}, nil
		}
		return nil, nil
	}
	pattern, err := TopicPattern(subscription)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(topics), func(topic string) bool {
		return pattern.MatchesName(topic) == (kind == zkmeta.BlackList) || excludeInternal && metadata.IsInternal(topic)
	}), nil
}

// TopicPattern compiles a regular expression for whole topic names. As in
// Kafka, a comma means "or", and spaces and the quotes around it are dropped.
func TopicPattern(expression string) (*javaregex.Pattern, error) {
	cleaned := strings.Trim(strings.NewReplacer(",", "|", " ", "").Replace(expression), `"'`)
	pattern, err := javaregex.Compile(cleaned)
	if err != nil {
		return nil, fmt.Errorf("%s is an invalid regex: %w", expression, err)
	}
	return pattern, nil
}
