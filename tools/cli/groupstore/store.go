// Package groupstore reads and changes consumer groups for the commands. A group's offsets may be
// with its coordinator, in ZooKeeper or in both, and a Store shows and changes them as one.
package groupstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
	"github.com/zurau-mq/zurau/zkmeta"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// A Store knows groups from their coordinators and, if the user gave
// ZooKeeper's address, from the znodes too. It then works without any broker.
type Store struct {
	call      *command.Call
	ZooKeeper *zkmeta.Session // nil with --bootstrap-server
	Brokers   *connect.Client // nil if no broker can be reached
	// hasOffsetsTopic is false while there is no __consumer_offsets: then no coordinator
	// knows any group, and asking one would create that topic.
	hasOffsetsTopic bool
	// coordinatorErr says why the coordinators, which may have members, did not answer.
	coordinatorErr error
}

// Open connects by zookeeperFlag if that is given, else by --bootstrap-server.
func Open(c *command.Call, zookeeperFlag string) (*Store, error) {
	if !c.IsSet(zookeeperFlag) {
		client, err := connect.Admin(c)
		return &Store{call: c, Brokers: &client, hasOffsetsTopic: true}, err
	}
	props, err := c.Properties("command-config", "")
	if err != nil {
		return nil, err
	}
	session, err := connect.ZooKeeper(c, zookeeperFlag)
	if err != nil {
		return nil, err
	}
	client, unreachable := connect.Registered(c, session, props)
	s, err := New(c, session, client)
	if err := cmp.Or(props.Err(), c.Ctx.Err(), err); err != nil {
		return nil, err
	}
	if unreachable != nil {
		c.Warnf("Warning: going by ZooKeeper alone: %v", unreachable)
		if s.hasOffsetsTopic && !errors.Is(unreachable, connect.ErrNoBrokers) {
			s.coordinatorErr = unreachable
		}
	}
	return s, nil
}

// New returns a store on a ZooKeeper session. The client is the zero value if no broker is to be asked.
func New(c *command.Call, session *zkmeta.Session, client connect.Client) (*Store, error) {
	s := &Store{call: c, ZooKeeper: session}
	if client.Kgo != nil {
		s.Brokers = &client
	}
	_, err := session.Stat(c.Ctx, zkmeta.TopicPath(metadata.OffsetsTopic))
	s.hasOffsetsTopic = err == nil
	if errors.Is(err, zkclient.ErrNoNode) {
		return s, nil
	}
	return s, err
}

// askCoordinators runs ask if there are coordinators. With ZooKeeper to fall
// back on, it gives them little time, and their failure is only a warning.
func (s *Store) askCoordinators(ask func(context.Context) error) error {
	if s.Brokers == nil || !s.hasOffsetsTopic || s.coordinatorErr != nil {
		return nil
	}
	if s.ZooKeeper == nil {
		return ask(s.call.Ctx)
	}
	ctx, cancel := context.WithTimeout(s.call.Ctx, 3*time.Second)
	defer cancel()
	if s.coordinatorErr = ask(ctx); s.coordinatorErr != nil && s.call.Ctx.Err() == nil {
		s.call.Warnf("Warning: going by ZooKeeper alone, as a coordinator did not answer: %v", s.coordinatorErr)
	}
	return s.call.Ctx.Err()
}

// List returns the consumer groups' names, sorted.
func (s *Store) List() (names []string, err error) {
	if s.ZooKeeper != nil {
		if names, err = s.ZooKeeper.Consumers.Groups(s.call.Ctx); err != nil {
			return nil, err
		}
	}
	err = s.askCoordinators(func(ctx context.Context) error {
		listed, err := s.Brokers.ListGroups(ctx)
		for name, group := range listed {
			if group.ProtocolType == "consumer" || group.ProtocolType == "" {
				names = append(names, name)
			}
		}
		return err
	})
	slices.Sort(names)
	return slices.Compact(names), err
}

// Describe returns one description for each name. Its number of requests to the
// brokers does not grow with the names.
func (s *Store) Describe(names []string) ([]*Group, error) {
	groups := make([]*Group, len(names))
	for i, name := range names {
		groups[i] = &Group{Name: name, State: StateDead, Type: TypeClassic, Members: []Member{}, Committed: connect.Offsets{}, InZooKeeper: connect.Offsets{}}
	}
	if len(names) == 0 {
		return nil, nil
	}
	err := s.askCoordinators(func(ctx context.Context) error {
		described, err := s.Brokers.DescribeGroups(ctx, names...)
		if err != nil {
			return err
		}
		// This fails where the brokers lack Kafka 4's protocol. The first answer is then all there is.
		consumers, _ := s.Brokers.DescribeConsumerGroups(ctx, names...)
		fetched := s.Brokers.FetchManyOffsets(ctx, names...)
		for _, group := range groups {
			if err := group.addCoordinator(described[group.Name], consumers[group.Name], fetched[group.Name]); err != nil {
				return fmt.Errorf("group '%s': %w", command.Printable(group.Name), err)
			}
		}
		return nil
	})
	if err != nil || s.ZooKeeper == nil {
		return groups, err
	}
	results, err := zkclient.ReadEach(s.call.Ctx, groups, func(ctx context.Context, group *Group) (struct{}, error) {
		return struct{}{}, group.addZnodes(ctx, s.ZooKeeper)
	})
	for i, result := range results {
		err = cmp.Or(err, result.Err)
		for _, malformed := range groups[i].Malformed {
			s.call.Warnf("Warning: %v", malformed)
		}
	}
	return groups, err
}

// LogEnds returns the ends of those partitions whose leaders answer.
func (s *Store) LogEnds(partitions []common.TopicPartition) connect.Offsets {
	if s.Brokers == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(s.call.Ctx, connect.ContactTimeout)
	defer cancel()
	ends, err := s.Brokers.OffsetsAt(ctx, partitions, connect.Latest)
	if err != nil && s.call.Ctx.Err() == nil {
		s.call.Warnf("Warning: %v", err)
	}
	return ends
}

// PartitionsOf returns the partitions that words such as TOPIC or TOPIC:0,1 name. All must exist.
func (s *Store) PartitionsOf(words []string) ([]common.TopicPartition, error) {
	chosen := map[common.TopicPartition]bool{}
	for _, word := range words {
		topic, list, some := strings.Cut(word, ":")
		layout, err := s.layout(topic)
		if err != nil {
			return nil, err
		}
		var numbers []int32
		for partition := range layout.Leaders {
			numbers = append(numbers, int32(partition))
		}
		if some {
			if numbers, err = command.ParseIDs(list, ","); err != nil {
				return nil, err
			}
		}
		for _, partition := range numbers {
			if err := layout.Check(partition); err != nil {
				return nil, err
			}
			chosen[common.TopicPartition{Topic: topic, Partition: partition}] = true
		}
	}
	return common.SortedPartitions(chosen), nil
}

// layout returns a topic's layout. From ZooKeeper it has only the number of partitions.
func (s *Store) layout(topic string) (connect.Layout, error) {
	if s.ZooKeeper == nil {
		return s.Brokers.ExistingLayout(s.call.Ctx, topic)
	}
	found, err := s.ZooKeeper.Topics.Get(s.call.Ctx, topic)
	if errors.Is(err, zkclient.ErrNoNode) {
		err = connect.MissingZooKeeperTopic(s.call.Ctx, s.ZooKeeper, topic)
	}
	return connect.Layout{Name: topic, Leaders: make([]int32, len(found.Partitions))}, err
}

// ErrActive refuses a change to a group that has members.
var ErrActive = errors.New("its consumers are still active")

// CheckIdle fails unless the group is known to have no members.
func (s *Store) CheckIdle(group *Group) error {
	switch {
	case group.Active():
		return ErrActive
	case s.coordinatorErr != nil:
		return fmt.Errorf("its coordinator cannot tell whether it is active: %w", s.coordinatorErr)
	}
	return nil
}

// SetOffsets moves an idle group.
func (s *Store) SetOffsets(group *Group, offsets connect.Offsets) error {
	if err := s.CheckIdle(group); err != nil {
		return err
	}
	if s.ZooKeeper != nil {
		if err := s.ZooKeeper.Offsets.Set(s.call.Ctx, group.Name, offsets); err != nil || len(group.Committed) == 0 {
			return err
		}
		// A Java coordinator, or one that keeps no copies in ZooKeeper, ignores the znodes.
		// The offsets are committed to it only in that case, because committed offsets expire.
		served, err := s.Brokers.FetchOffsets(s.call.Ctx, group.Name)
		if err := cmp.Or(err, served.Error()); err != nil {
			return fmt.Errorf("the znodes are set, but the coordinator did not say whether it follows them: %w", err)
		}
		offsets = maps.Clone(offsets)
		maps.DeleteFunc(offsets, func(tp common.TopicPartition, offset int64) bool {
			now, ok := served.Lookup(tp.Topic, tp.Partition)
			return !ok || now.At < 0 || now.At == offset
		})
	}
	return s.Brokers.CommitFor(s.call.Ctx, group.Name, "", -1, offsets)
}

// checkDeletable also refuses while no broker is up, since the offsets
// in __consumer_offsets would come back with the brokers.
func (s *Store) checkDeletable(group *Group) error {
	if s.hasOffsetsTopic && s.Brokers == nil {
		return errors.New("no broker is up to delete its offsets from " + metadata.OffsetsTopic)
	}
	return s.CheckIdle(group)
}

// Delete removes an idle group from both stores.
func (s *Store) Delete(group *Group) error {
	if err := s.checkDeletable(group); err != nil {
		return err
	}
	if s.hasOffsetsTopic {
		_, err := s.Brokers.DeleteGroup(s.call.Ctx, group.Name)
		if err != nil && (s.ZooKeeper == nil || !errors.Is(err, kerr.GroupIDNotFound)) {
			return err
		}
	}
	if s.ZooKeeper == nil {
		return nil
	}
	return s.ZooKeeper.DeleteTrees(s.call.Ctx, nil, zkmeta.GroupPath(group.Name))
}

// DeleteOffsets removes some offsets from both stores, and returns the refusals.
// A coordinator allows it in an active group, for topics that it does not read.
func (s *Store) DeleteOffsets(group *Group, partitions []common.TopicPartition) (map[common.TopicPartition]error, error) {
	if s.ZooKeeper != nil {
		if err := s.checkDeletable(group); err != nil {
			return nil, err
		}
	}
	refused := map[common.TopicPartition]error{}
	if s.hasOffsetsTopic && len(partitions) > 0 {
		results, err := s.Brokers.DeleteOffsets(s.call.Ctx, group.Name, connect.PartitionSet(partitions...))
		if err != nil && (s.ZooKeeper == nil || !errors.Is(err, kerr.GroupIDNotFound)) {
			return nil, err
		}
		results.EachError(func(topic string, partition int32, err error) {
			if s.ZooKeeper == nil || !errors.Is(err, kerr.UnknownTopicOrPartition) {
				refused[common.TopicPartition{Topic: topic, Partition: partition}] = err
			}
		})
	}
	if s.ZooKeeper == nil {
		return refused, nil
	}
	var paths []string
	for _, tp := range partitions {
		if refused[tp] == nil {
			paths = append(paths, zkmeta.OffsetPath(group.Name, tp))
		}
	}
	return refused, s.ZooKeeper.DeleteTrees(s.call.Ctx, nil, paths...)
}
