package status

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/zkmeta"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// departures remembers when brokers left. Nothing else in the metadata recalls one without replicas.
type departures struct {
	mu   sync.Mutex
	left map[int32]time.Time
}

func (d *departures) follow(ctx context.Context, cache *metadata.Cache) {
	left := map[int32]time.Time{}
	for cluster := cache.Load(); ; {
		select {
		case <-ctx.Done():
			return
		case <-cluster.Replaced():
		}
		before := cluster.Brokers
		cluster = cache.Load()
		for _, b := range before {
			if _, live := cluster.Broker(b.ID); !live {
				left[b.ID] = time.Now()
			}
		}
		d.mu.Lock()
		d.left = maps.Clone(left)
		d.mu.Unlock()
	}
}

// all returns a map that nobody changes. It includes brokers that have come back.
func (d *departures) all() map[int32]time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.left
}

// roster is what ZooKeeper says of the brokers.
type roster struct {
	registered, ever []int32
	controller       int32 // -1 for none
}

// readRoster fails unless ZooKeeper has a quorum: a Sync goes through the ensemble's leader.
func readRoster(ctx context.Context, zookeeper *zkmeta.Client) (r roster, err error) {
	session, err := zookeeper.Session(ctx)
	if err == nil {
		err = session.Sync(ctx)
	}
	if err != nil {
		return r, err
	}
	brokers, brokersErr := session.Brokers.All(ctx)
	for _, b := range brokers {
		r.registered = append(r.registered, b.ID)
	}
	controller, controllerErr := session.Controller.Get(ctx)
	if r.controller = controller.BrokerID; zkclient.IsNodeError(controllerErr) {
		r.controller, controllerErr = -1, nil
	}
	r.ever, err = session.History.Brokers(ctx)
	return r, errors.Join(brokersErr, controllerErr, err)
}

// doubtOf says why the metadata may be out of date, or nothing. Only a controller keeps it current.
func (v *snapshot) doubtOf(zookeeperErr error, registered bool) string {
	const so = ", so what follows may be out of date."
	switch {
	case zookeeperErr != nil:
		return "ZooKeeper does not answer this broker. Without it no failed broker is noticed or replaced" + so
	case !registered:
		return "This broker is not registered in ZooKeeper" + so
	case v.roster.controller < 0:
		return "The cluster has no controller" + so
	case v.roster.controller != v.cluster.ControllerID || !slices.Equal(v.roster.registered, liveIDs(v.cluster)):
		return "The controller has not yet told this broker of a change among the brokers" + so
	case v.ends[v.cluster.ControllerID] == nil:
		return "The controller does not answer" + so
	}
	return ""
}

func liveIDs(cluster *metadata.Snapshot) (ids []int32) {
	for _, b := range cluster.Brokers {
		ids = append(ids, b.ID)
	}
	return ids
}
