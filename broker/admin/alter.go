package admin

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/net/wire"
	"github.com/zurau-mq/zurau/zkmeta"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// AddPartitions gives a topic total partitions. replicas places the new
// ones, or is nil.
func (t Topics) AddPartitions(ctx context.Context, name string, total int32, replicas [][]int32) error {
	brokers, err := t.Session.Brokers.All(ctx)
	if err != nil {
		return err
	}
	marked, err := t.Session.Topics.MarkedForDeletion(ctx)
	if err != nil {
		return err
	}
	if slices.Contains(marked, name) {
		return wire.Errorf(kerr.InvalidTopicException, "The topic is queued for deletion.")
	}
	for {
		topic, err := t.Session.Topics.Get(ctx, name)
		if errors.Is(err, zkclient.ErrNoNode) || name == "" {
			return wire.Errorf(kerr.UnknownTopicOrPartition, "The topic '%s' does not exist.", name)
		}
		if err == nil {
			err = t.extendAssignment(topic, brokers, total, replicas)
		}
		if err != nil || t.ValidateOnly {
			return err
		}
		errs, err := t.Session.Topics.Update(ctx, zkmeta.Term{}, []zkmeta.Topic{topic})
		if err != nil {
			return err
		}
		if !errors.Is(errs[0], zkclient.ErrBadVersion) && !errors.Is(errs[0], zkclient.ErrNoNode) {
			return errs[0]
		}
	}
}

// extendAssignment adds the new partitions to topic's assignment.
func (t Topics) extendAssignment(topic zkmeta.Topic, brokers []zkmeta.Broker, total int32, replicas [][]int32) (err error) {
	have, model := int32(len(topic.Partitions)), topic.Partitions[0]
	switch {
	case len(topic.Adding)+len(topic.Removing) > 0:
		return wire.Errorf(kerr.ReassignmentInProgress, "A partition reassignment is in progress for the topic '%s'.", topic.Name)
	case total < have:
		return wire.Errorf(kerr.InvalidPartitions, "Topic currently has %d partitions, which is higher than the requested %d.", have, total)
	case total == have:
		return wire.Errorf(kerr.InvalidPartitions, "Topic already has %d partitions.", have)
	case total-have > t.Settings.MaxPartitionsPerRequest:
		return tooManyPartitions(t.Settings)
	case len(model) == 0:
		return wire.Errorf(kerr.InvalidReplicaAssignment, "Partition 0 of topic '%s' has no replicas.", topic.Name)
	}
	var added zkmeta.Assignment
	if replicas == nil {
		start := max(0, slices.IndexFunc(brokers, func(b zkmeta.Broker) bool { return b.ID >= model[0] }))
		added, err = Placement{Brokers: brokers, First: have, Count: total - have, Factor: len(model), Start: start, Shift: start}.Assign()
	} else if added, err = givenAssignment(brokers, have, total, replicas); err == nil {
		err = checkAssignment(added, have, len(model))
	}
	if err != nil {
		return err
	}
	maps.Copy(topic.Partitions, added)
	if err := checkSize(topic.Partitions); err != nil {
		return err
	}
	return t.admit(len(added))
}

func givenAssignment(brokers []zkmeta.Broker, have, total int32, replicas [][]int32) (zkmeta.Assignment, error) {
	added := zkmeta.Assignment{}
	for i, ids := range replicas {
		for _, id := range ids {
			if !slices.ContainsFunc(brokers, func(b zkmeta.Broker) bool { return b.ID == id }) {
				return nil, wire.Errorf(kerr.InvalidReplicaAssignment, "Unknown broker(s) in replica assignment: %d.", id)
			}
		}
		added[have+int32(i)] = ids
	}
	if len(added) != int(total-have) {
		return nil, wire.Errorf(kerr.InvalidReplicaAssignment, "Increasing the number of partitions by %d but %d assignments provided.", total-have, len(added))
	}
	return added, nil
}

// Delete asks the controller to delete topics. One that is marked already is no error.
func (t Topics) Delete(ctx context.Context, names []string) ([]error, error) {
	errs, err := t.Session.Topics.MarkForDeletion(ctx, names)
	for i, err := range errs {
		switch {
		case errors.Is(err, zkclient.ErrNodeExists):
			errs[i] = nil
		case errors.Is(err, zkclient.ErrNoNode):
			errs[i] = kerr.UnknownTopicOrPartition
		}
	}
	return errs, err
}
