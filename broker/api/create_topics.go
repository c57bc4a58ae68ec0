package api

import (
	"cmp"
	"context"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/admin"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/net/wire"
	"github.com/zurau-mq/zurau/zkmeta"
)

// kraftTopic is kept free, so that a cluster can still go back to Kafka and on to KRaft.
const kraftTopic = "__cluster_metadata"

// createTopics serves v0-7. v1 adds validate-only, v4 default counts, v5 the
// topic's settings in the reply, v6 refusals for a quota and v7 its id.
func (t Topics) createTopics(c *call, req *kmsg.CreateTopicsRequest) kmsg.Response {
	waiting, cancel := c.within(req.TimeoutMillis)
	defer cancel()
	resp := kmsg.NewPtrCreateTopicsResponse()
	counts := countNames(req.Topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic })
	var wanted []admin.NewTopic
	for _, topic := range req.Topics {
		if want, err := t.admitNew(c, topic, counts[topic.Topic]); err != nil {
			resp.Topics = append(resp.Topics, notCreated(topic.Topic, err))
		} else {
			wanted = append(wanted, want)
		}
	}
	if len(wanted) == 0 {
		return resp
	}
	var results []admin.Created
	failure := t.change(c.ctx, req.ValidateOnly, func(ctx context.Context, topics admin.Topics) (err error) {
		topics.Admit = c.mutations(6)
		results, err = topics.Create(ctx, wanted)
		return err
	})
	for i, want := range wanted {
		err := failure
		if err == nil {
			err = results[i].Err
		}
		if err == nil && !req.ValidateOnly {
			err = t.await(waiting, hasLeaders(want.Name, 0, len(results[i].Partitions)))
		}
		if err != nil {
			resp.Topics = append(resp.Topics, notCreated(want.Name, err))
		} else {
			resp.Topics = append(resp.Topics, t.created(c, want, results[i].Topic))
		}
	}
	return resp
}

func (t Topics) admitNew(c *call, topic kmsg.CreateTopicsRequestTopic, entries int) (admin.NewTopic, error) {
	want := admin.NewTopic{
		Name: topic.Topic, Partitions: topic.NumPartitions, Factor: int(topic.ReplicationFactor),
		Assignment: zkmeta.Assignment{}, Config: config.Properties{},
	}
	var nulls []string
	for _, setting := range topic.Configs {
		if setting.Value == nil {
			nulls = append(nulls, setting.Name)
		}
		want.Config[setting.Name] = *cmp.Or(setting.Value, new(""))
	}
	for _, a := range topic.ReplicaAssignment {
		want.Assignment[a.Partition] = a.Replicas
	}
	switch {
	case !t.IsController():
		return want, kerr.NotController
	case topic.Topic == kraftTopic:
		return want, wire.Errorf(kerr.InvalidRequest, "Creation of internal topic %s is prohibited.", kraftTopic)
	case entries > 1:
		return want, wire.Errorf(kerr.InvalidRequest, "Found multiple entries for this topic.")
	case !c.can(c.route.rule.cluster, clusterResource, clusterName) && !c.mayTopic(topic.Topic):
		return want, wire.Errorf(kerr.TopicAuthorizationFailed, "Authorization failed.")
	case len(nulls) > 0:
		return want, wire.Errorf(kerr.InvalidConfig, "Null value not supported for topic configs: %s", strings.Join(nulls, ","))
	}
	return want, nil
}

func notCreated(name string, err error) kmsg.CreateTopicsResponseTopic {
	out := kmsg.NewCreateTopicsResponseTopic()
	out.Topic, out.ErrorCode, out.ErrorMessage = name, wire.Code(err), wire.Message(err)
	out.Configs = []kmsg.CreateTopicsResponseTopicConfig{}
	return out
}

func (t Topics) created(c *call, want admin.NewTopic, topic zkmeta.Topic) kmsg.CreateTopicsResponseTopic {
	out := notCreated(want.Name, nil)
	if !c.can(opDescribeConfigs, topicResource, want.Name) {
		out.ConfigErrorCode = kerr.TopicAuthorizationFailed.Code
		return out
	}
	out.TopicID, _ = metadata.ParseTopicID(topic.ID) // it was just made
	out.NumPartitions, out.ReplicationFactor = int32(len(topic.Partitions)), int16(len(topic.Partitions[0]))
	for _, e := range t.Config.Broker().DescribeTopic(want.Config, int(out.ReplicationFactor)) {
		out.Configs = append(out.Configs, kmsg.CreateTopicsResponseTopicConfig{Name: e.Key, Value: e.Value, Source: int8(e.Source)})
	}
	return out
}
