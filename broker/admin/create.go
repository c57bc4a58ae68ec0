package admin

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/net/wire"
	"github.com/zurau-mq/zurau/zkmeta"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// Default stands for a count that is left to the broker's settings.
const Default = -1

// maxTopicBytes keeps a topic's znode within ZooKeeper's limit of 1 MiB, with room for reassignments.
const maxTopicBytes = 1000 << 10

// NewTopic asks for a topic, by its counts or by its assignment.
type NewTopic struct {
	Name       string
	Partitions int32
	Factor     int
	Assignment zkmeta.Assignment
	Config     config.Properties
}

// Created is the result for one NewTopic.
type Created struct {
	zkmeta.Topic
	Err error
}

// Topics creates and deletes topics, and adds partitions to them.
type Topics struct {
	Session *zkmeta.Session
	// Settings give the defaults and limits.
	Settings *config.Broker
	// ValidateOnly checks everything and writes nothing.
	ValidateOnly bool
	// IgnoreRacks places the replicas of new topics as if no broker had a rack.
	IgnoreRacks bool
	// Admit, if set, may refuse a valid change just before it is made. It gets the number of new partitions.
	Admit func(partitions int) error
}

func (t Topics) admit(partitions int) error {
	if t.Admit == nil || t.ValidateOnly {
		return nil
	}
	return t.Admit(partitions)
}

// clusterView is what creating topics needs to know of the cluster.
type clusterView struct {
	brokers []zkmeta.Broker
	// down are the brokers that an assignment names and that are not live. It is read on first use.
	down           func() ([]int32, error)
	marked         []string
	byKey          map[string]string // collision key to name
	partitionsLeft int32             // partitions that the request may still create
}

// Create makes topics, each of which succeeds or fails by itself.
func (t Topics) Create(ctx context.Context, topics []NewTopic) ([]Created, error) {
	s, err := t.readCluster(ctx)
	if err != nil {
		return nil, err
	}
	results := make([]Created, len(topics))
	var writes []zkmeta.NewTopic
	var written []*Created
	for i, want := range topics {
		r := &results[i]
		r.Name = want.Name
		r.Partitions, r.Err = t.plan(s, want)
		if r.Err == nil && !t.ValidateOnly {
			r.ID = metadata.NewTopicID().String()
			writes, written = append(writes, zkmeta.NewTopic{Topic: r.Topic, Config: want.Config}), append(written, r)
		}
	}
	errs, err := t.Session.Topics.Create(ctx, writes)
	for i, err := range errs {
		written[i].Err = err
		if errors.Is(err, zkclient.ErrNodeExists) {
			written[i].Err = exists(written[i].Name)
		}
	}
	return results, err
}

func exists(name string) error {
	return wire.Errorf(kerr.TopicAlreadyExists, "Topic '%s' already exists.", name)
}

func (t Topics) readCluster(ctx context.Context) (s *clusterView, err error) {
	s = &clusterView{byKey: map[string]string{}, partitionsLeft: t.Settings.MaxPartitionsPerRequest}
	if s.brokers, err = t.Session.Brokers.All(ctx); err != nil {
		return nil, err
	}
	if t.IgnoreRacks {
		s.brokers = WithoutRacks(s.brokers)
	}
	if s.marked, err = t.Session.Topics.MarkedForDeletion(ctx); err != nil {
		return nil, err
	}
	names, err := t.Session.Topics.Names(ctx)
	for _, name := range names {
		s.byKey[collisionKey(name)] = name
	}
	s.down = sync.OnceValues(func() ([]int32, error) { return t.downBrokers(ctx, names, s.brokers) })
	return s, err
}

func (t Topics) downBrokers(ctx context.Context, names []string, live []zkmeta.Broker) ([]int32, error) {
	topics, err := t.Session.Topics.GetAll(ctx, names)
	named := map[int32]bool{}
	for _, topic := range topics {
		for _, replicas := range topic.Value.Partitions {
			for _, id := range replicas {
				named[id] = true
			}
		}
	}
	for _, b := range live {
		delete(named, b.ID)
	}
	return slices.Sorted(maps.Keys(named)), err
}

func (t Topics) plan(s *clusterView, want NewTopic) (a zkmeta.Assignment, err error) {
	if err := CheckTopicName(want.Name); err != nil {
		return nil, err
	}
	switch other, taken := s.byKey[collisionKey(want.Name)]; {
	case slices.Contains(s.marked, want.Name):
		return nil, wire.Errorf(kerr.TopicAlreadyExists, "Topic '%s' is marked for deletion.", want.Name)
	case other == want.Name:
		return nil, exists(want.Name)
	case taken:
		return nil, wire.Errorf(kerr.InvalidTopicException, "Topic '%s' collides with existing topics: %s", want.Name, other)
	case len(want.Assignment) == 0:
		a, err = t.place(s, want)
	case want.Partitions != Default || want.Factor != Default:
		err = wire.Errorf(kerr.InvalidRequest, "Both numPartitions or replicationFactor and replicasAssignments were set. Both cannot be used at the same time.")
	default:
		a = want.Assignment
		err = checkAssignment(a, 0, len(a[0]))
	}
	if err == nil {
		err = checkSize(a)
	}
	if err != nil {
		return nil, err
	}
	if err := config.CheckTopic(want.Config); err != nil {
		return nil, wire.Errorf(kerr.InvalidConfig, "%v", err)
	}
	if err := t.admit(len(a)); err != nil {
		return nil, err
	}
	s.byKey[collisionKey(want.Name)], s.partitionsLeft = want.Name, s.partitionsLeft-int32(len(a))
	return a, nil
}

func (t Topics) place(s *clusterView, want NewTopic) (zkmeta.Assignment, error) {
	partitions, factor, factorKey := t.defaults(want.Name)
	if want.Partitions != Default {
		partitions = want.Partitions
	}
	if partitions > s.partitionsLeft {
		return nil, tooManyPartitions(t.Settings)
	}
	if want.Factor != Default {
		factor = want.Factor
	}
	if want.Factor != Default || !t.Settings.Automatic(factorKey) || factor <= len(s.brokers) {
		return RandomPlacement(s.brokers, partitions, factor).Assign()
	}
	// Unless it was set, the replication factor depends on the number of brokers. Those that are down count,
	// or a topic made during an outage would be left with fewer copies for good.
	down, err := s.down()
	if err != nil {
		return nil, err
	}
	a, err := RandomPlacement(s.brokers, partitions, max(len(s.brokers), 1)).Assign()
	for partition := range a {
		for i := range min(factor-len(s.brokers), len(down)) {
			a[partition] = append(a[partition], down[(int(partition)+i)%len(down)])
		}
	}
	return a, err
}

func (t Topics) defaults(name string) (partitions int32, factor int, factorKey string) {
	switch b := t.Settings; name {
	case metadata.OffsetsTopic:
		return b.OffsetsTopicNumPartitions, int(b.OffsetsTopicReplicationFactor), "offsets.topic.replication.factor"
	case metadata.TransactionsTopic:
		return b.TransactionStateLogNumPartitions, int(b.TransactionStateLogReplicationFactor), "transaction.state.log.replication.factor"
	default:
		return b.NumPartitions, int(b.DefaultReplicationFactor), "default.replication.factor"
	}
}

func tooManyPartitions(b *config.Broker) error {
	return wire.Errorf(kerr.InvalidPartitions, "One request may create at most %d partitions (max.partitions.per.request).", b.MaxPartitionsPerRequest)
}

// checkSize refuses an assignment that its znode could not hold.
func checkSize(a zkmeta.Assignment) error {
	size := 0
	for partition, replicas := range a {
		size += len(`"":[]`) + len(strconv.Itoa(int(partition)))
		for _, id := range replicas {
			size += len(strconv.Itoa(int(id))) + len(",")
		}
	}
	if size > maxTopicBytes {
		return wire.Errorf(kerr.InvalidPartitions, "%d partitions do not fit in the topic's znode, which holds 1 MiB. Use several topics.", len(a))
	}
	return nil
}

// Ensure creates topics with the defaults, and returns each one's error, which may be that it exists.
// They go in batches, because each creation lists all topics.
func (t Topics) Ensure(ctx context.Context, names []string) ([]error, error) {
	b := t.Settings
	largest := max(b.NumPartitions, b.OffsetsTopicNumPartitions, b.TransactionStateLogNumPartitions)
	var errs []error
	for batch := range slices.Chunk(names, max(1, int(b.MaxPartitionsPerRequest/largest))) {
		wanted := make([]NewTopic, len(batch))
		for i, name := range batch {
			wanted[i] = t.withDefaults(name)
		}
		results, err := t.Create(ctx, wanted)
		if err != nil {
			return nil, err
		}
		for _, r := range results {
			errs = append(errs, r.Err)
		}
	}
	return errs, nil
}

// withDefaults asks for a topic with the defaults. An internal topic gets the settings that its coordinator depends on.
func (t Topics) withDefaults(name string) NewTopic {
	want := NewTopic{Name: name, Partitions: Default, Factor: Default}
	switch b := t.Settings; name {
	case metadata.OffsetsTopic:
		want.Config = config.Properties{
			"cleanup.policy": "compact", "compression.type": "producer", "segment.bytes": strconv.Itoa(int(b.OffsetsTopicSegmentBytes)),
		}
	case metadata.TransactionsTopic:
		want.Config = config.Properties{
			"cleanup.policy": "compact", "compression.type": "uncompressed", "unclean.leader.election.enable": "false",
			"segment.bytes": strconv.Itoa(int(b.TransactionStateLogSegmentBytes)),
		}
		if !b.Automatic("transaction.state.log.min.isr") {
			want.Config["min.insync.replicas"] = strconv.Itoa(int(b.TransactionStateLogMinISR))
		}
	}
	return want
}
