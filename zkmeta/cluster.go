package zkmeta

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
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

// EnsureBasePaths creates the znodes that a broker creates at its start.
func (s *Session) EnsureBasePaths(ctx context.Context) error {
	paths := []string{
		consumersPath, BrokersPath, TopicsPath, brokerSequencePath, ConfigChangesPath, DeleteTopicsPath,
		ISRChangesPath, LogDirEventsPath, producerIDsPath, witnessesPath,
	}
	for _, kind := range []string{TopicConfigs, ClientConfigs, UserConfigs, BrokerConfigs, IPConfigs} {
		paths = append(paths, configPath+"/"+kind)
	}
	return s.EnsurePaths(ctx, paths...)
}

// Cluster is a cluster's identity.
type Cluster struct {
	ID string
	// Native is true if Zurau made the cluster, false if Kafka did.
	Native bool
}

type clusterIDJSON struct {
	Version string `json:"version"`
	ID      string `json:"id"`
}

func parseClusterID(node Node) (string, error) {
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

// Cluster reads the identity. It fails with ErrNoNode if no broker has ever started.
func (s *Session) Cluster(ctx context.Context) (Cluster, error) {
	id, err := getAs(ctx, s, clusterIDPath, parseClusterID)
	if errors.Is(err, ErrNoNode) {
		err = cmp.Or(s.checkNoCopy(ctx), err)
	}
	if err != nil {
		return Cluster{}, err
	}
	_, err = getOwn[versionJSON](ctx, s, nativePath)
	return Cluster{ID: id, Native: err == nil}, ignore(err, ErrNoNode)
}

// EnsureCluster returns the identity, and gives the cluster newID if it has
// none. It is then native, unless it has had a controller: Kafka had no
// cluster ids before 0.10.1.
func (s *Session) EnsureCluster(ctx context.Context, newID string) (Cluster, error) {
	if cluster, err := s.Cluster(ctx); !errors.Is(err, ErrNoNode) {
		return cluster, err
	}
	ops := []Op{CreateOp(clusterIDPath, encode(clusterIDJSON{"1", newID}), Persistent)}
	marks, err := readPresent(ctx, []string{controllerEpochPath, nativePath}, s.Stat)
	if err != nil {
		return Cluster{}, err
	}
	if len(marks) == 0 {
		ops = append(ops, CreateOp(nativePath, encode(versionJSON{ownFormat}), Persistent))
	}
	if _, err := s.createWithParents(ctx, ops...); ignore(err, ErrNodeExists) != nil {
		return Cluster{}, err
	}
	return s.Cluster(ctx)
}

// GenerateBrokerID returns an id that was never generated before, above
// reserved.broker.max.id. The base paths must exist.
func (s *Session) GenerateBrokerID(ctx context.Context, maxReserved int32) (int32, error) {
	stat, err := s.Set(ctx, brokerSequencePath, []byte{}, AnyVersion)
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
func (s *Session) EnableFeatures(ctx context.Context, term Term, format int) error {
	const enabled = 1
	data := encode(featureJSON{format, enabled, map[string]json.RawMessage{}})
	for {
		op := CreateOp(featurePath, data, Persistent)
		current, err := getAs(ctx, s, featurePath, func(node Node) (j featureJSON, err error) {
			op = SetOp(featurePath, data, node.Stat.Version)
			err = json.Unmarshal(node.Data, &j)
			return j, err
		})
		if ignore(err, ErrNoNode) != nil || current.Status == enabled {
			return err
		}
		if _, err = s.Multi(ctx, append(term.Fence(), op)...); !errors.Is(err, ErrNodeExists) && !errors.Is(err, ErrBadVersion) {
			return err
		}
	}
}
