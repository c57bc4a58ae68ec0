package api

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/controller"
	"github.com/zurau-mq/zurau/broker/metadata"
)

// controllerPatience bounds the wait for a controller that cannot reach
// ZooKeeper. A request's own timeout does not count: Kafka carries out one
// whose timeout is 0.
const controllerPatience = 30 * time.Second

// Leadership serves the requests that only the controller answers. They differ
// in nothing here but their versions and the right that they need on the cluster.
type Leadership struct {
	Controller *controller.Controller
	Cluster    *metadata.Cache
}

// Routes returns the family's routes.
func (l Leadership) Routes() []Route {
	return []Route{
		serve(kmsg.ControlledShutdown, 3, l.handle),
		serve(kmsg.AlterPartition, 3, l.handle),
		serve(kmsg.AllocateProducerIDs, 0, l.handle),
		serve(kmsg.ElectLeaders, 2, l.handle),
		serve(kmsg.AlterPartitionAssignments, 0, l.handle),
		serve(kmsg.ListPartitionReassignments, 0, l.handle),
	}
}

func (l Leadership) handle(c *call, req kmsg.Request) kmsg.Response {
	if !c.mayCluster() {
		return controller.Refuse(req, kerr.ClusterAuthorizationFailed)
	}
	ctx, cancel := context.WithTimeout(c.ctx, controllerPatience)
	defer cancel()
	return l.Controller.Handle(ctx, req)
}
