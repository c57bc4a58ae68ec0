package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/admin"
	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/zkconsumer"
)

// A Layout is a topic's partitions and their leaders.
type Layout struct {
	Name    string
	Leaders []int32 // by partition; -1 for none
}

// Layout asks a broker for a topic's leaders. With create, the broker may create the topic.
func (b Client) Layout(ctx context.Context, topic string, create bool) (Layout, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation = create
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	layout := Layout{Name: topic}
	reply, err := request.RequestWith(ctx, b.Kgo)
	if err != nil {
		return layout, err
	}
	if len(reply.Topics) != 1 {
		return layout, fmt.Errorf("the broker described %d topics when asked for '%s'", len(reply.Topics), topic)
	}
	described := reply.Topics[0]
	switch err := kerr.ErrorForCode(described.ErrorCode); {
	case errors.Is(err, kerr.InvalidTopicException):
		return layout, WithMessage(err, fmt.Sprintf("%q is no topic name: use up to 249 letters, digits, '.', '_' and '-'.", topic))
	case err != nil:
		return layout, fmt.Errorf("topic '%s': %w", topic, err)
	}
	slices.SortFunc(described.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return cmp.Compare(a.Partition, b.Partition) })
	for _, partition := range described.Partitions {
		layout.Leaders = append(layout.Leaders, partition.Leader)
	}
	return layout, nil
}

// Check fails unless the topic has the partition.
func (l Layout) Check(partition int32) error {
	if partition < 0 || int(partition) >= len(l.Leaders) {
		return fmt.Errorf("Topic '%s' has no partition %d: it has %d, numbered from 0.", l.Name, partition, len(l.Leaders))
	}
	return nil
}

// NoSuchTopic says that a topic does not exist, and names a likely one that does.
func NoSuchTopic(topic string, existing []string) error {
	return fmt.Errorf("Topic '%s' does not exist.%s", command.Printable(topic), command.Suggest(topic, existing))
}

// MissingTopic is NoSuchTopic with the topics that the brokers list.
func (b Client) MissingTopic(ctx context.Context, topic string) error {
	topics, _ := b.ListTopics(ctx) // Without the list there is just no suggestion.
	return NoSuchTopic(topic, topics.Names())
}

// ExistingLayout is Layout for a topic that the user says exists.
func (b Client) ExistingLayout(ctx context.Context, topic string) (Layout, error) {
	layout, err := b.Layout(ctx, topic, false)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		err = b.MissingTopic(ctx, topic)
	}
	return layout, err
}

// CheckExists fails for the first of the partitions that does not exist.
func (b Client) CheckExists(ctx context.Context, partitions ...common.TopicPartition) (err error) {
	var layout Layout
	for i, tp := range partitions {
		if i == 0 || tp.Topic != layout.Name {
			if layout, err = b.ExistingLayout(ctx, tp.Topic); err != nil {
				return err
			}
		}
		if err := layout.Check(tp.Partition); err != nil {
			return err
		}
	}
	return nil
}

// AlterConfigs changes the settings of topics, or of brokers, by their names.
func (b Client) AlterConfigs(ctx context.Context, kind kmsg.ConfigResourceType, edits map[string][]config.Edit) error {
	if len(edits) == 0 {
		return nil
	}
	request := kmsg.NewPtrIncrementalAlterConfigsRequest()
	for name, edits := range edits {
		resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
		for _, edit := range edits {
			resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: edit.Key, Op: edit.Op, Value: &edit.Value})
		}
		request.Resources = append(request.Resources, resource)
	}
	reply, err := request.RequestWith(ctx, b.Kgo)
	if err != nil {
		return err
	}
	for _, r := range reply.Resources {
		err = errors.Join(err, ReplyError(r.ErrorCode, r.ErrorMessage))
	}
	return err
}

// ChangeTimeoutMillis is how long the controller may take over a change of topics.
const ChangeTimeoutMillis = 30_000

// A TopicFilter says how MatchTopics reads --topic.
type TopicFilter struct {
	MustExist       bool // it is an error if --topic matches nothing
	ExcludeInternal bool
	// PreferName takes a legal topic name as that name, even if no such topic exists. In a pattern
	// a dot matches anything, but whoever deletes "a.b" does not mean "a-b", not even once "a.b" is gone.
	PreferName bool
}

// MatchTopics returns those of the names that the pattern in --topic matches, or all if there is none.
func MatchTopics(c *command.Call, names []string, filter TopicFilter) ([]string, error) {
	expression := ".*"
	if c.IsSet("topic") {
		expression = c.String("topic")
	}
	pattern, err := zkconsumer.TopicPattern(expression)
	if err != nil {
		return nil, err
	}
	isName := slices.Contains(names, expression) || filter.PreferName && admin.CheckTopicName(expression) == nil
	chosen := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return !pattern.MatchesName(name) || isName && name != expression || filter.ExcludeInternal && metadata.IsInternal(name)
	})
	if len(chosen) == 0 && filter.MustExist && c.IsSet("topic") {
		if hint := command.Suggest(expression, names); hint != "" {
			c.Warnf("%s", strings.TrimSpace(hint))
		}
		return nil, fmt.Errorf("Topic '%s' does not exist as expected", expression)
	}
	return chosen, nil
}

// A Reassignment is a move of one partition that is under way.
type Reassignment = kmsg.ListPartitionReassignmentsResponseTopicPartition

// Reassignments asks the controller for the moves under way.
func Reassignments(ctx context.Context, controller kmsg.Requestor) (map[common.TopicPartition]Reassignment, error) {
	reply, err := kmsg.NewPtrListPartitionReassignmentsRequest().RequestWith(ctx, controller)
	if err != nil {
		return nil, err
	}
	moves := map[common.TopicPartition]Reassignment{}
	for _, topic := range reply.Topics {
		for _, move := range topic.Partitions {
			moves[common.TopicPartition{Topic: topic.Topic, Partition: move.Partition}] = move
		}
	}
	return moves, ReplyError(reply.ErrorCode, reply.ErrorMessage)
}
