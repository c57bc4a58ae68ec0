package api

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/broker/replica"
	"github.com/zurau-mq/zurau/net/wire"
)

// Control serves the three requests in which the controller gives its orders.
type Control struct {
	Cluster  *metadata.Cache
	Replicas *replica.Manager
	// Deleted is told of partitions that the cluster no longer has.
	Deleted func([]metadata.TopicPartition)

	// updating keeps an old controller's update from landing after a new one's.
	updating sync.Mutex
}

// Routes lists the family's requests.
func (o *Control) Routes() []Route {
	return []Route{
		serve(kmsg.LeaderAndISR, 7, o.leaderAndIsr),
		serve(kmsg.StopReplica, 4, o.stopReplica),
		serve(kmsg.UpdateMetadata, 8, o.updateMetadata),
	}
}

func (o *Control) leaderAndIsr(c *call, req *kmsg.LeaderAndISRRequest) kmsg.Response {
	if !c.mayCluster() {
		return &kmsg.LeaderAndISRResponse{ErrorCode: kerr.ClusterAuthorizationFailed.Code}
	}
	return o.Replicas.ApplyLeaderAndIsr(c.ctx, req)
}

func (o *Control) stopReplica(c *call, req *kmsg.StopReplicaRequest) kmsg.Response {
	if !c.mayCluster() {
		return &kmsg.StopReplicaResponse{ErrorCode: kerr.ClusterAuthorizationFailed.Code}
	}
	return o.Replicas.ApplyStopReplica(c.ctx, req)
}

func (o *Control) updateMetadata(c *call, req *kmsg.UpdateMetadataRequest) kmsg.Response {
	if !c.mayCluster() {
		return &kmsg.UpdateMetadataResponse{ErrorCode: kerr.ClusterAuthorizationFailed.Code}
	}
	o.updating.Lock()
	defer o.updating.Unlock()
	err := o.Replicas.Admit(c.ctx, req.ControllerEpoch, req.BrokerEpoch)
	if err == nil {
		if deleted := o.Cluster.Apply(req); len(deleted) > 0 {
			o.Deleted(deleted)
		}
	}
	return &kmsg.UpdateMetadataResponse{ErrorCode: wire.Code(err)}
}
