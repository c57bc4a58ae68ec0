package api

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/coordinator"
	"github.com/zurau-mq/zurau/broker/feature"
	"github.com/zurau-mq/zurau/broker/group"
	"github.com/zurau-mq/zurau/net/wire"
)

// consumerGroupHeartbeat serves v0-1. In v1 the client makes its own member id, and may subscribe by pattern.
func (g Groups) consumerGroupHeartbeat(c *call, req *kmsg.ConsumerGroupHeartbeatRequest) kmsg.Response {
	var resp *kmsg.ConsumerGroupHeartbeatResponse
	var err error
	switch {
	case !g.Features.On(feature.Groups):
		err = kerr.UnsupportedVersion
	case !c.mayGroup(req.Group):
		err = kerr.GroupAuthorizationFailed
	case slices.ContainsFunc(req.SubscribedTopicNames, func(topic string) bool { return !c.mayTopic(topic) }):
		err = kerr.TopicAuthorizationFailed
	default:
		resp, err = g.Coordinator.ConsumerHeartbeat(c.ctx, group.ConsumerHeartbeat{
			Request: req, ClientID: c.clientID, ClientHost: "/" + c.host, MaySee: c.topicVisibility(), Connection: c.conn.Serial,
		})
	}
	switch {
	case errors.Is(err, coordinator.ErrOvertaken):
		c.hangUp(err.Error())
		return nil
	case err != nil:
		return &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: wire.Code(err), ErrorMessage: wire.Message(err)}
	}
	return resp
}

// topicVisibility returns a test of whether this client may describe a topic, which outlives the request. It is nil without ACLs.
func (c *call) topicVisibility() func(string) bool {
	authorizer, principal, host := c.handler.authorizer, c.principal, c.host
	if authorizer == nil {
		return nil
	}
	return func(topic string) bool {
		return authorizer.Allows(principal, host, opDescribe, topicResource, topic, true)
	}
}
