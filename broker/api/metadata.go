package api

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/admin"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/net/wire"
)

// Cluster serves the requests by which clients discover brokers and topics.
type Cluster struct {
	ID     string
	Config *config.Live
	Cache  *metadata.Cache
	// EnsureTopic creates each topic with the defaults, unless it exists, and returns each one's error.
	EnsureTopic func(ctx context.Context, c *call, names ...string) []error
}

// Routes lists the requests that it serves.
func (m Cluster) Routes() []Route {
	return []Route{serve(kmsg.Metadata, 12, m.metadata), serve(kmsg.DescribeCluster, 1, m.describeCluster)}
}

// metadata serves v0-12. In v0 an empty list means every topic, and later a null
// one does. v4 lets the client forbid creating topics; v12 may name them by id.
func (m Cluster) metadata(c *call, req *kmsg.MetadataRequest) kmsg.Response {
	if !c.handler.gate.admits(c) {
		return m.notReadyResponse(c, req)
	}
	resp, cluster := kmsg.NewPtrMetadataResponse(), m.Cache.Load()
	hasID := func(t kmsg.MetadataRequestTopic) bool { return !metadata.TopicID(t.TopicID).IsZero() }
	nameless := func(t kmsg.MetadataRequestTopic) bool { return t.Topic == nil }
	switch byID := slices.ContainsFunc(req.Topics, hasID); {
	case asksForAll(req):
		for _, name := range slices.Sorted(maps.Keys(cluster.Topics)) {
			if c.can(opDescribe, topicResource, name) {
				resp.Topics = append(resp.Topics, c.describeTopic(cluster, cluster.Topics[name]))
			}
		}
	case byID && req.Version >= 12:
		resp.Topics = topicsByID(c, cluster, req)
	case byID || slices.ContainsFunc(req.Topics, nameless):
		for _, t := range req.Topics {
			name := ""
			if t.Topic != nil {
				name = *t.Topic
			}
			resp.Topics = append(resp.Topics, absentTopic(&name, t.TopicID, kerr.InvalidRequest))
		}
		return resp
	default:
		resp.Topics = m.topicsByName(c, cluster, req)
	}
	for i := range resp.Topics {
		if t := &resp.Topics[i]; req.IncludeTopicAuthorizedOperations && t.Topic != nil && t.ErrorCode != kerr.TopicAuthorizationFailed.Code {
			t.AuthorizedOperations = c.authorizedOperations(topicResource, *t.Topic)
		}
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.AuthorizedOperations = c.clusterOperations()
	}
	resp.ClusterID, resp.ControllerID = &m.ID, cluster.ControllerID
	for _, b := range cluster.Brokers {
		if e, ok := b.Endpoint(c.listener); ok {
			resp.Brokers = append(resp.Brokers, kmsg.MetadataResponseBroker{NodeID: b.ID, Host: e.Host, Port: e.Port, Rack: b.Rack})
		}
	}
	return resp
}

func asksForAll(req *kmsg.MetadataRequest) bool {
	return req.Topics == nil || req.Version == 0 && len(req.Topics) == 0
}

// notReadyResponse answers for a broker that does not know the cluster. A new client would take a
// closed connection for a refused login, but a list of all topics has no place for an error.
func (m Cluster) notReadyResponse(c *call, req *kmsg.MetadataRequest) kmsg.Response {
	if asksForAll(req) {
		c.hungUp = errNoMetadata
		return nil
	}
	resp := kmsg.NewPtrMetadataResponse()
	resp.ClusterID = &m.ID
	for _, t := range req.Topics {
		resp.Topics = append(resp.Topics, absentTopic(t.Topic, t.TopicID, kerr.LeaderNotAvailable))
	}
	return resp
}

func topicsByID(c *call, cluster *metadata.Snapshot, req *kmsg.MetadataRequest) (topics []kmsg.MetadataResponseTopic) {
	seen := map[metadata.TopicID]bool{{}: true}
	for _, asked := range req.Topics {
		switch t := cluster.TopicByID(asked.TopicID); {
		case seen[asked.TopicID]:
		case t == nil:
			topics = append(topics, absentTopic(nil, asked.TopicID, kerr.UnknownTopicID))
		case !c.mayTopic(t.Name):
			topics = append(topics, absentTopic(nil, asked.TopicID, kerr.TopicAuthorizationFailed))
		default:
			topics = append(topics, c.describeTopic(cluster, t))
		}
		seen[asked.TopicID] = true
	}
	return topics
}

// topicsByName creates the topics that are missing, where it may.
func (m Cluster) topicsByName(c *call, cluster *metadata.Snapshot, req *kmsg.MetadataRequest) (topics []kmsg.MetadataResponseTopic) {
	create := m.Config.Broker().AutoCreateTopicsEnable && (req.AllowAutoTopicCreation || req.Version < 4)
	var names, missing []string
	errs := map[string]error{}
	for _, asked := range req.Topics {
		name := *asked.Topic
		if _, seen := errs[name]; seen {
			continue
		}
		names = append(names, name)
		switch {
		case !c.mayTopic(name):
			errs[name] = kerr.TopicAuthorizationFailed
		case cluster.Topics[name] != nil:
			errs[name] = nil
		default:
			errs[name] = c.admitAutoCreate(name, create)
			if errs[name] == nil {
				missing = append(missing, name)
			}
		}
	}
	m.create(c, missing, errs)
	for _, name := range names {
		if err := errs[name]; err != nil {
			topics = append(topics, absentTopic(&name, metadata.TopicID{}, err))
		} else {
			topics = append(topics, c.describeTopic(cluster, cluster.Topics[name]))
		}
	}
	return topics
}

func (c *call) admitAutoCreate(name string, wanted bool) error {
	switch {
	case wanted && !c.can(opCreate, clusterResource, clusterName) && !c.authorize(opCreate, topicResource, name, false):
		return kerr.TopicAuthorizationFailed
	case admin.CheckTopicName(name) != nil:
		return kerr.InvalidTopicException
	case !wanted:
		return kerr.UnknownTopicOrPartition
	}
	return nil
}

// create makes topics, and gives each an entry in errs. As in Kafka, the client must ask again to see one
// that was made: a test that has deleted a topic, and looks for it, must not find it.
func (m Cluster) create(c *call, names []string, errs map[string]error) {
	if len(names) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(c.ctx, m.Config.Broker().ZookeeperSessionTimeout)
	defer cancel()
	for i, err := range m.EnsureTopic(ctx, c, names...) {
		if _, coded := errors.AsType[*kerr.Error](err); !coded || errors.Is(err, kerr.RequestTimedOut) {
			err = kerr.LeaderNotAvailable
		}
		errs[names[i]] = err
	}
}

func absentTopic(name *string, id metadata.TopicID, err error) kmsg.MetadataResponseTopic {
	out := kmsg.NewMetadataResponseTopic()
	out.Topic, out.TopicID, out.ErrorCode = name, id, wire.Code(err)
	out.IsInternal = name != nil && metadata.IsInternal(*name) && !errors.Is(err, kerr.TopicAuthorizationFailed)
	return out
}

func (c *call) describeTopic(cluster *metadata.Snapshot, t *metadata.Topic) kmsg.MetadataResponseTopic {
	out := absentTopic(&t.Name, t.ID, nil)
	out.Partitions = make([]kmsg.MetadataResponseTopicPartition, len(t.Partitions))
	unreachable := func(id int32) bool {
		_, ok := cluster.Endpoint(id, c.listener)
		return !ok
	}
	for i, p := range t.Partitions {
		q := &out.Partitions[i]
		q.Partition, q.Leader, q.LeaderEpoch = p.Index, p.Leader, p.LeaderEpoch
		q.Replicas, q.ISR, q.OfflineReplicas = p.Replicas, p.ISR, p.Offline
		// The oldest clients fail on a replica that is not among the brokers.
		if c.version == 0 && slices.ContainsFunc(p.Replicas, unreachable) {
			q.ErrorCode = kerr.ReplicaNotAvailable.Code
			q.Replicas = slices.DeleteFunc(slices.Clone(p.Replicas), unreachable)
			q.ISR = slices.DeleteFunc(slices.Clone(p.ISR), unreachable)
		}
		if unreachable(p.Leader) {
			q.Leader, q.ErrorCode = metadata.NoLeader, kerr.LeaderNotAvailable.Code
			if _, live := cluster.Broker(p.Leader); live && c.version >= 6 {
				q.ErrorCode = kerr.ListenerNotFound.Code
			}
		}
	}
	return out
}
