package zkmeta

import (
	"context"
	"errors"

	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// FeaturesPath holds the levels of Kafka 4's features. They are never written to /feature,
// where a level that a Java broker lacks makes it exit, and keeps it from starting.
const FeaturesPath = ownPath + "/features"

// Levels has a level for each feature, by name. A feature that is left out is at level 0.
type Levels map[string]int16

// FeatureState is the content of FeaturesPath.
type FeatureState struct {
	// Epoch rises whenever Offered changes.
	Epoch int64 `json:"epoch"`
	// Chosen has the levels that an operator has set, 0 included.
	Chosen Levels `json:"chosen,omitempty"`
	// Offered has the levels that clients are told.
	Offered Levels `json:"offered,omitempty"`
	// Reached has the highest level that was ever offered.
	Reached Levels `json:"reached,omitempty"`
	// Brokers has the highest levels of each broker that had any when it was last seen.
	Brokers map[int32]Levels `json:"brokers,omitempty"`

	version int32 // of the znode that was read
	stored  bool
}

type featureStateJSON struct {
	Version int `json:"version"`
	FeatureState
}

// Features returns the state, which is empty until it is first written.
func (z ClusterZnodes) Features(ctx context.Context) (FeatureState, error) {
	state, err := getAs(ctx, z.s, FeaturesPath, func(node zkclient.Node) (FeatureState, error) {
		j := featureStateJSON{FeatureState: FeatureState{version: node.Stat.Version, stored: true}}
		err := decodeOwn(node.Data, &j)
		return j.FeatureState, err
	})
	return state, zkclient.Ignore(err, zkclient.ErrNoNode)
}

// SetFeatures writes a changed copy of what Features returned. It reports false if
// another write came in between.
func (z ClusterZnodes) SetFeatures(ctx context.Context, state FeatureState) (bool, error) {
	data := encode(featureStateJSON{ownFormat, state})
	op := zkclient.CreateOp(FeaturesPath, data, zkclient.Persistent)
	if state.stored {
		op = zkclient.SetOp(FeaturesPath, data, state.version)
	}
	_, err := z.s.CreateWithParents(ctx, op)
	if errors.Is(err, zkclient.ErrNodeExists) || errors.Is(err, zkclient.ErrBadVersion) {
		return false, nil
	}
	return err == nil, err
}

// Features returns the highest levels of each registered broker. Java and release 0.1.0 have none.
func (z Brokers) Features(ctx context.Context) (map[int32]Levels, error) {
	brokers, err := z.All(ctx)
	if err != nil {
		return nil, err
	}
	paths, err := z.s.ChildPaths(ctx, incarnationsPath)
	if zkclient.Ignore(err, zkclient.ErrNoNode) != nil {
		return nil, err
	}
	nodes, err := zkclient.ReadPresent(ctx, paths, z.s.Get)
	if err != nil {
		return nil, err
	}
	byEpoch := make(map[int64]Levels, len(nodes))
	for _, node := range nodes {
		if inc, err := parseIncarnation(node); err == nil {
			byEpoch[node.Stat.Czxid] = inc.Features
		}
	}
	live := make(map[int32]Levels, len(brokers))
	for _, b := range brokers {
		levels, zurau := byEpoch[b.Epoch]
		if !zurau {
			// A Zurau that has left since it was read must not pass for a Java broker.
			stat, err := z.s.Stat(ctx, BrokerPath(b.ID))
			if zkclient.Ignore(err, zkclient.ErrNoNode) != nil {
				return nil, err
			}
			if stat.Czxid != b.Epoch {
				continue
			}
		}
		live[b.ID] = levels
	}
	return live, nil
}

// Holders returns the brokers to which any partition is assigned.
func (z Topics) Holders(ctx context.Context) (map[int32]bool, error) {
	names, err := z.Names(ctx)
	if err != nil {
		return nil, err
	}
	topics, err := z.GetAll(ctx, names)
	holders := map[int32]bool{}
	for _, topic := range topics {
		for _, replicas := range topic.Value.Partitions {
			for _, id := range replicas {
				holders[id] = true
			}
		}
	}
	return holders, err
}
