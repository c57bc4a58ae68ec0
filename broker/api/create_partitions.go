package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/admin"
	"github.com/zurau-mq/zurau/net/wire"
)

// createPartitions serves v0-3. v3 adds refusals for a quota.
func (t Topics) createPartitions(c *call, req *kmsg.CreatePartitionsRequest) kmsg.Response {
	waiting, cancel := c.within(req.TimeoutMillis)
	defer cancel()
	resp := kmsg.NewPtrCreatePartitionsResponse()
	counts := countNames(req.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic })
	for _, topic := range req.Topics {
		var err error
		switch entries := counts[topic.Topic]; {
		case entries == 0: // answered already
			continue
		case !t.IsController():
			err = kerr.NotController
		case entries > 1:
			err = wire.Errorf(kerr.InvalidRequest, "Duplicate topic in request.")
		case !c.mayTopic(topic.Topic):
			err = wire.Errorf(kerr.TopicAuthorizationFailed, "The topic authorization is failed.")
		default:
			err = t.addPartitionsToTopic(c, topic, req.ValidateOnly)
		}
		if err == nil && !req.ValidateOnly {
			err = t.await(waiting, hasLeaders(topic.Topic, int(topic.Count)-1, int(topic.Count)))
		}
		delete(counts, topic.Topic)
		resp.Topics = append(resp.Topics, kmsg.CreatePartitionsResponseTopic{Topic: topic.Topic, ErrorCode: wire.Code(err), ErrorMessage: wire.Message(err)})
	}
	return resp
}

func (t Topics) addPartitionsToTopic(c *call, topic kmsg.CreatePartitionsRequestTopic, validateOnly bool) error {
	var replicas [][]int32
	if topic.Assignment != nil {
		replicas = [][]int32{}
	}
	for _, a := range topic.Assignment {
		replicas = append(replicas, a.Replicas)
	}
	return t.change(c.ctx, validateOnly, func(ctx context.Context, topics admin.Topics) error {
		topics.Admit = c.mutations(3)
		return topics.AddPartitions(ctx, topic.Topic, topic.Count, replicas)
	})
}
