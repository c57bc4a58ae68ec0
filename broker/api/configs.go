package api

import (
	"context"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/admin"
	"github.com/zurau-mq/zurau/broker/auth/certs"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/net/wire"
	"github.com/zurau-mq/zurau/zkmeta"
)

// Configs serves the requests that show and change settings and quotas. Any
// broker answers them, but only for topics, itself and all brokers.
type Configs struct {
	Config    *config.Live
	Cluster   *metadata.Cache
	ZooKeeper *zkmeta.Client
	// Keys are those of the TLS listeners, which a change may renew.
	Keys []*certs.Keys
	// Refresh applies changed settings here, so that they hold once the reply is out.
	Refresh func(context.Context, ...zkmeta.Entity) error
}

// Routes lists the requests that it serves.
func (f Configs) Routes() []Route {
	return []Route{
		serve(kmsg.DescribeConfigs, 4, f.describeConfigs),
		serve(kmsg.AlterConfigs, 2, f.alterConfigs),
		serve(kmsg.IncrementalAlterConfigs, 1, f.incrementalAlterConfigs),
		serve(kmsg.DescribeClientQuotas, 1, f.describeClientQuotas),
		serve(kmsg.AlterClientQuotas, 1, f.alterClientQuotas),
	}
}

// configResource is a topic, a broker or a broker's loggers.
type configResource struct {
	kind kmsg.ConfigResourceType
	name string
}

func (r configResource) isTopic() bool { return r.kind == kmsg.ConfigResourceTypeTopic }

func (r configResource) isLoggers() bool { return r.kind == kmsg.ConfigResourceTypeBrokerLogger }

// admit authorizes a resource. For a broker it returns the id, or admin.AllBrokers.
func (f Configs) admit(c *call, r configResource) (int32, error) {
	own := f.Config.Broker().BrokerID
	switch id, err := strconv.ParseInt(r.name, 10, 32); {
	case r.isTopic() && !c.mayTopic(r.name):
		return 0, kerr.TopicAuthorizationFailed
	case r.isTopic():
		return 0, nil
	case !c.mayCluster():
		return 0, kerr.ClusterAuthorizationFailed
	case r.isLoggers() && r.name == "":
		return 0, wire.Errorf(kerr.InvalidRequest, "Broker id must not be empty")
	case r.kind != kmsg.ConfigResourceTypeBroker && !r.isLoggers():
		return 0, wire.Errorf(kerr.InvalidRequest, "Unknown resource type %d", r.kind)
	case r.name == "":
		return admin.AllBrokers, nil
	case err != nil:
		return 0, wire.Errorf(kerr.InvalidRequest, "Broker id must be an integer, but it is: %s", r.name)
	case int32(id) != own:
		return 0, wire.Errorf(kerr.InvalidRequest, "Unexpected broker id, expected %d or empty string, but received %s", own, r.name)
	}
	return own, nil
}

// change makes one change, and applies the entity that it returns.
func (f Configs) change(ctx context.Context, configs admin.Configs, do func(admin.Configs) (zkmeta.Entity, error)) (err error) {
	if configs.Session, err = f.ZooKeeper.Session(ctx); err != nil {
		return err
	}
	configs.Settings = f.Config.Broker()
	configs.Check = func(next *config.Broker) error { return certs.CheckKeys(next, f.Keys...) }
	entity, err := do(configs)
	if err == nil && !configs.ValidateOnly {
		_ = f.Refresh(ctx, entity) // the change is made, and its notification brings it too
	}
	return err
}
