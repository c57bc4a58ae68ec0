package api

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/coordinator"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/net/wire"
)

// The kinds of key in FindCoordinator.
const (
	groupKey int8 = iota
	transactionKey
	shareKey
)

// internalTopicTimeout is how long FindCoordinator waits for the internal topic that it has created.
const internalTopicTimeout = 5 * time.Second

// Coordinators tells clients which broker coordinates a group or a transactional id.
type Coordinators struct {
	Cluster *metadata.Cache
	// EnsureTopic creates an internal topic, unless it exists.
	EnsureTopic func(ctx context.Context, c *call, names ...string) []error
}

// Routes returns FindCoordinator.
func (f Coordinators) Routes() []Route {
	return []Route{serve(kmsg.FindCoordinator, 6, f.findCoordinator)}
}

// findCoordinator serves v0-6. v1 adds transactional ids, and v4 many keys at once.
func (f Coordinators) findCoordinator(c *call, req *kmsg.FindCoordinatorRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(c.ctx, internalTopicTimeout)
	defer cancel()
	if req.Version < 4 {
		req.CoordinatorKeys = []string{req.CoordinatorKey}
	}
	resp := kmsg.NewPtrFindCoordinatorResponse()
	for _, key := range req.CoordinatorKeys {
		found := kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1, ErrorMessage: new("")}
		topic, err := coordinatorTopic(c, req.CoordinatorType, key)
		if err == nil {
			cluster := f.withTopic(ctx, c, cancel, topic, key)
			_, leader := coordinator.Locate(cluster, topic, key)
			if endpoint, ok := cluster.Endpoint(leader, c.listener); ok {
				found.NodeID, found.Host, found.Port = leader, endpoint.Host, endpoint.Port
			} else {
				err = kerr.CoordinatorNotAvailable
			}
		}
		found.ErrorCode = wire.Code(err)
		resp.Coordinators = append(resp.Coordinators, found)
		resp.ErrorCode, resp.NodeID, resp.Host, resp.Port = found.ErrorCode, found.NodeID, found.Host, found.Port
	}
	resp.ErrorMessage = new("NONE")
	if resp.ErrorCode != 0 {
		resp.ErrorMessage = &kerr.TypedErrorForCode(resp.ErrorCode).Description
	}
	return resp
}

func coordinatorTopic(c *call, kind int8, key string) (string, error) {
	switch {
	case kind == groupKey && !c.mayGroup(key):
		return "", kerr.GroupAuthorizationFailed
	case kind == groupKey:
		return metadata.OffsetsTopic, nil
	case kind == transactionKey && !c.mayTransaction(key):
		return "", kerr.TransactionalIDAuthorizationFailed
	case kind == transactionKey:
		return metadata.TransactionsTopic, nil
	case kind == shareKey && c.version >= 6:
		return "", kerr.CoordinatorNotAvailable
	}
	return "", kerr.InvalidRequest
}

// withTopic returns the cluster, once it has the internal topic if that can be
// made. If it cannot, it calls giveUp, so that the other keys do not try again.
func (f Coordinators) withTopic(ctx context.Context, c *call, giveUp func(), topic, key string) *metadata.Snapshot {
	cluster := f.Cluster.Load()
	if cluster.Topics[topic] != nil || ctx.Err() != nil {
		return cluster
	}
	if f.EnsureTopic(ctx, c, topic)[0] != nil {
		giveUp()
	}
	cluster, _ = f.Cluster.Await(ctx, func(s *metadata.Snapshot) bool {
		_, leader := coordinator.Locate(s, topic, key)
		return leader >= 0
	})
	return cluster
}
