package api

import (
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/admin"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/net/wire"
	"github.com/zurau-mq/zurau/zkmeta"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// describeConfigs serves v0-4. v1 adds sources and synonyms, v3 types and
// documentation. Topics' settings are read from ZooKeeper, as in Kafka, so that a
// change made through any broker shows at once.
func (f Configs) describeConfigs(c *call, req *kmsg.DescribeConfigsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(c.ctx, zookeeperTimeout)
	defer cancel()
	resp := kmsg.NewPtrDescribeConfigsResponse()
	resp.Resources = make([]kmsg.DescribeConfigsResponseResource, len(req.Resources))
	answer := func(i int, entries []config.Entry, err error) {
		resp.Resources[i] = describedResource(req, req.Resources[i], entries, err)
	}
	settings, cluster := f.Config.Broker(), f.Cluster.Load()
	var topics []int
	var entities []zkmeta.Entity
	seen := map[configResource]bool{}
	for i, asked := range req.Resources {
		r := configResource{asked.ResourceType, asked.ResourceName}
		id, err := f.admit(c, r)
		if err == nil && r.isTopic() {
			err = admin.CheckTopicName(r.name)
		} else if err == nil {
			r.name = strconv.Itoa(int(id)) // an id has many spellings
		}
		switch {
		case err != nil:
			answer(i, nil, err)
		case r.isTopic() && cluster.Topics[r.name] == nil:
			answer(i, nil, kerr.UnknownTopicOrPartition)
		case seen[r] && len(req.Resources) > maxRepeatedResources:
			answer(i, nil, wire.Errorf(kerr.InvalidRequest, "Each resource must appear at most once."))
		case r.isTopic():
			topics, entities = append(topics, i), append(entities, zkmeta.TopicEntity(r.name))
		case r.isLoggers():
			answer(i, c.handler.audit.Loggers(), nil)
		case id == admin.AllBrokers:
			answer(i, settings.DescribeCluster(), nil)
		default:
			answer(i, settings.Describe(), nil)
		}
		seen[r] = true
	}
	found, err := f.readConfigs(ctx, entities)
	for n, i := range topics {
		if err != nil {
			answer(i, nil, err)
			continue
		}
		first, _ := cluster.Topics[req.Resources[i].ResourceName].Partition(0)
		answer(i, settings.DescribeTopic(found[n].Value, len(first.Replicas)), found[n].Err)
	}
	return resp
}

// maxRepeatedResources is the longest request that may repeat a resource. The
// answer for one is a thousand times its size in the request.
const maxRepeatedResources = 100

func (f Configs) readConfigs(ctx context.Context, entities []zkmeta.Entity) ([]zkclient.Found[map[string]string], error) {
	if len(entities) == 0 {
		return nil, nil
	}
	session, err := f.ZooKeeper.Session(ctx)
	if err != nil {
		return nil, err
	}
	return session.Configs.GetAll(ctx, entities)
}

func describedResource(req *kmsg.DescribeConfigsRequest, asked kmsg.DescribeConfigsRequestResource, entries []config.Entry, err error) kmsg.DescribeConfigsResponseResource {
	out := kmsg.DescribeConfigsResponseResource{ResourceType: asked.ResourceType, ResourceName: asked.ResourceName, ErrorMessage: new("")}
	if err != nil {
		out.ErrorCode, out.ErrorMessage = wire.Code(err), wire.Message(err)
		return out
	}
	for _, e := range entries {
		if len(asked.ConfigNames) > 0 && !slices.Contains(asked.ConfigNames, e.Key) {
			continue
		}
		entry := kmsg.DescribeConfigsResponseResourceConfig{
			Name: e.Key, Value: e.Value, ReadOnly: e.ReadOnly, IsSensitive: e.Sensitive, ConfigType: e.Kind,
			Source: e.Source, IsDefault: e.Source == kmsg.ConfigSourceDefaultConfig,
		}
		if req.IncludeDocumentation {
			entry.Documentation = &e.Help
		}
		if req.IncludeSynonyms {
			for _, s := range e.Synonyms {
				entry.ConfigSynonyms = append(entry.ConfigSynonyms, kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{Name: s.Key, Value: s.Value, Source: s.Source})
			}
		}
		out.Configs = append(out.Configs, entry)
	}
	return out
}
