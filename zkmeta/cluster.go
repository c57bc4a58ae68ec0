package zkmeta

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// Kafka's fixed znodes.
const (
	BrokersPath           = "/brokers/ids"
	TopicsPath            = "/brokers/topics"
	ControllerPath        = "/controller"
	configPath            = "/config"
	ConfigChangesPath     = "/config/changes"
	DeleteTopicsPath      = "/admin/delete_topics"
	ReassignmentPath      = "/admin/reassign_partitions"
	PreferredElectionPath = "/admin/preferred_replica_election"
	ISRChangesPath        = "/isr_change_notification"
	LogDirEventsPath      = "/log_dir_event_notification"
	consumersPath         = "/consumers"

	brokerSequencePath  = "/brokers/seqid"
	controllerEpochPath = "/controller_epoch"
	clusterIDPath       = "/cluster/id"
	producerIDsPath     = "/latest_producer_id_block"
	featurePath         = "/feature"
)

// ClusterZnodes is the access to the znodes that describe the cluster as a whole.
type ClusterZnodes struct{ s *Session }

// EnsureBasePaths creates the znodes that a broker creates at its start.
func (z ClusterZnodes) EnsureBasePaths(ctx context.Context) error {
	paths := []string{
		consumersPath, BrokersPath, TopicsPath, brokerSequencePath, ConfigChangesPath, DeleteTopicsPath,
		ISRChangesPath, LogDirEventsPath, producerIDsPath, incarnationsPath,
	}
	for _, kind := range []string{TopicConfigs, ClientConfigs, UserConfigs, BrokerConfigs, IPConfigs} {
		paths = append(paths, configPath+"/"+kind)
	}
	return z.s.EnsurePaths(ctx, paths...)
}

// Cluster is a cluster's identity.
type Cluster struct {
	ID string
	// Native is true if Zurau made the cluster, false if Kafka did.
	Native bool
	// FirstRelease is true if it was Zurau 0.1.0 that made it.
	FirstRelease bool
}

type nativeJSON struct {
	Version int `json:"version"`
	// Features is left out by release 0.1.0, which has none.
	Features bool `json:"features"`
}

type clusterIDJSON struct {
	Version string `json:"version"`
	ID      string `json:"id"`
}

func parseClusterID(node zkclient.Node) (string, error) {
	var j struct {
		ID string `json:"id"`
	}
	if err := json.Unmarshal(node.Data, &j); err != nil {
		return "", err
	}
	if j.ID == "" {
		return "", errors.New("it has no id")
	}
	return j.ID, nil
}

// Get reads the identity. It fails with ErrNoNode if no broker has ever started.
func (z ClusterZnodes) Get(ctx context.Context) (Cluster, error) {
	id, err := getAs(ctx, z.s, clusterIDPath, parseClusterID)
	if errors.Is(err, zkclient.ErrNoNode) {
		err = cmp.Or(checkNoCopy(ctx, z.s), err)
	}
	if err != nil {
		return Cluster{}, err
	}
	mark, err := getOwn[nativeJSON](ctx, z.s, nativePath)
	return Cluster{ID: id, Native: err == nil, FirstRelease: err == nil && !mark.Features}, zkclient.Ignore(err, zkclient.ErrNoNode)
}

// Ensure returns the identity, and gives the cluster newID if it has
// none. It is then native, unless it has had a controller: Kafka had no
// cluster ids before 0.10.1.
func (z ClusterZnodes) Ensure(ctx context.Context, newID string) (Cluster, error) {
	if cluster, err := z.Get(ctx); !errors.Is(err, zkclient.ErrNoNode) {
		return cluster, err
	}
	ops := []zkclient.Op{zkclient.CreateOp(clusterIDPath, encode(clusterIDJSON{"1", newID}), zkclient.Persistent)}
	marks, err := zkclient.ReadPresent(ctx, []string{controllerEpochPath, nativePath}, z.s.Stat)
	if err != nil {
		return Cluster{}, err
	}
	if len(marks) == 0 {
		ops = append(ops, zkclient.CreateOp(nativePath, encode(nativeJSON{ownFormat, true}), zkclient.Persistent))
	}
	if _, err := z.s.CreateWithParents(ctx, ops...); zkclient.Ignore(err, zkclient.ErrNodeExists) != nil {
		return Cluster{}, err
	}
	return z.Get(ctx)
}

// GenerateBrokerID returns an id that was never generated before, above
// reserved.broker.max.id. The base paths must exist.
func (z ClusterZnodes) GenerateBrokerID(ctx context.Context, maxReserved int32) (int32, error) {
	stat, err := z.s.Set(ctx, brokerSequencePath, []byte{}, zkclient.AnyVersion)
	if err != nil {
		return 0, err
	}
	if stat.Version > math.MaxInt32-maxReserved {
		return 0, fmt.Errorf("reserved.broker.max.id %d leaves no id to generate", maxReserved)
	}
	return maxReserved + stat.Version, nil
}

type featureJSON struct {
	Version  int                        `json:"version"`
	Status   int                        `json:"status"`
	Features map[string]json.RawMessage `json:"features"`
}

// EnableFeatures makes /feature say that versioning is on, as a new controller
// does. format is 2, or 1 below inter.broker.protocol.version 3.3. A znode that
// says so already is left alone.
func (z ClusterZnodes) EnableFeatures(ctx context.Context, term Term, format int) error {
	const enabled = 1
	data := encode(featureJSON{format, enabled, map[string]json.RawMessage{}})
	for {
		op := zkclient.CreateOp(featurePath, data, zkclient.Persistent)
		current, err := getAs(ctx, z.s, featurePath, func(node zkclient.Node) (j featureJSON, err error) {
			op = zkclient.SetOp(featurePath, data, node.Stat.Version)
			err = json.Unmarshal(node.Data, &j)
			return j, err
		})
		if zkclient.Ignore(err, zkclient.ErrNoNode) != nil || current.Status == enabled {
			return err
		}
		_, err = z.s.Multi(ctx, append(term.Fence(), op)...)
		if !errors.Is(err, zkclient.ErrNodeExists) && !errors.Is(err, zkclient.ErrBadVersion) {
			return err
		}
	}
}

type secretJSON struct {
	Version int    `json:"version"`
	Key     string `json:"key"`
}

// Secret returns a random key that is the same on every broker.
func (z ClusterZnodes) Secret(ctx context.Context) (string, error) {
	create := zkclient.CreateOp(secretPath, encode(secretJSON{ownFormat, rand.Text()}), zkclient.Persistent)
	if _, err := z.s.CreateWithParents(ctx, create); zkclient.Ignore(err, zkclient.ErrNodeExists) != nil {
		return "", err
	}
	j, err := getOwn[secretJSON](ctx, z.s, secretPath)
	return j.Key, err
}
