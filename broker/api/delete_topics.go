package api

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/admin"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/net/wire"
	"github.com/zurau-mq/zurau/zkmeta"
)

// deleteTopics serves v0-6. v5 adds refusals for a quota, and v6 may name a topic by id.
func (t Topics) deleteTopics(c *call, req *kmsg.DeleteTopicsRequest) kmsg.Response {
	waiting, cancel := c.within(req.TimeoutMillis)
	defer cancel()
	for _, name := range req.TopicNames {
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	resp := kmsg.NewPtrDeleteTopicsResponse()
	var names []string
	for _, topic := range req.Topics {
		out := kmsg.DeleteTopicsResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID}
		out.ErrorCode = wire.Code(t.admitDeletion(c, &out))
		if out.ErrorCode == 0 {
			names = append(names, *out.Topic)
		}
		resp.Topics = append(resp.Topics, out)
	}
	if len(names) == 0 {
		return resp
	}
	var errs []error
	var session *zkmeta.Session
	failure := t.change(c.ctx, false, func(ctx context.Context, topics admin.Topics) (err error) {
		session = topics.Session
		errs, err = topics.Delete(ctx, names)
		return err
	})
	for i := range resp.Topics {
		if out := &resp.Topics[i]; out.ErrorCode == 0 {
			err := failure
			if err == nil {
				err, errs = errs[0], errs[1:]
			}
			if err == nil {
				err = t.awaitDeletion(waiting, session, *out.Topic)
			}
			out.ErrorCode = wire.Code(err)
		}
	}
	return resp
}

// admitDeletion fills in the name of a topic that was named by id.
func (t Topics) admitDeletion(c *call, out *kmsg.DeleteTopicsResponseTopic) error {
	cluster := t.Cluster.Load()
	switch byID := !metadata.TopicID(out.TopicID).IsZero(); {
	case !t.IsController():
		return kerr.NotController
	case !t.Config.Broker().DeleteTopicEnable && c.version < 3:
		return kerr.InvalidRequest
	case !t.Config.Broker().DeleteTopicEnable:
		return kerr.TopicDeletionDisabled
	case byID == (out.Topic != nil):
		return kerr.InvalidRequest
	case byID:
		topic := cluster.TopicByID(out.TopicID)
		if topic == nil {
			return kerr.UnknownTopicID
		}
		if !c.authorize(opDescribe, topicResource, topic.Name, false) {
			return kerr.TopicAuthorizationFailed
		}
		out.Topic = &topic.Name
	}
	if !c.mayTopic(*out.Topic) {
		return kerr.TopicAuthorizationFailed
	}
	topic := cluster.Topics[*out.Topic]
	if topic == nil {
		return kerr.UnknownTopicOrPartition
	}
	return c.mutations(5)(len(topic.Partitions))
}

// awaitDeletion waits until clients no longer see the topic. It then gives the replicas a
// moment to go, so that the name can be used again at once; one that is down may take for ever.
func (t Topics) awaitDeletion(ctx context.Context, session *zkmeta.Session, name string) error {
	if err := t.await(ctx, func(s *metadata.Snapshot) bool { return s.Topics[name] == nil }); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for pause := time.Millisecond; ; pause *= 2 {
		if marked, err := session.Topics.MarkedForDeletion(ctx); err != nil || !slices.Contains(marked, name) {
			return nil //nolint:nilerr // the deletion stands either way
		}
		time.Sleep(min(pause, 50*time.Millisecond))
	}
}
