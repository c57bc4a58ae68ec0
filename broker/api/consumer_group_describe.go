package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/net/wire"
)

// consumerGroupDescribe serves v0-1. v1 says which protocol each member has.
func (g Groups) consumerGroupDescribe(c *call, req *kmsg.ConsumerGroupDescribeRequest) kmsg.Response {
	resp := kmsg.NewPtrConsumerGroupDescribeResponse()
	for _, id := range withoutRepeats(req.Groups) {
		described, err := g.describeConsumers(c, id)
		if err != nil {
			described = kmsg.NewConsumerGroupDescribeResponseGroup()
			described.Group, described.ErrorCode, described.ErrorMessage = id, wire.Code(err), wire.Message(err)
		} else if req.IncludeAuthorizedOperations {
			described.AuthorizedOperations = c.authorizedOperations(groupResource, id)
		}
		resp.Groups = append(resp.Groups, described)
	}
	return resp
}

func (g Groups) describeConsumers(c *call, id string) (d kmsg.ConsumerGroupDescribeResponseGroup, err error) {
	switch {
	case !c.mayGroup(id):
		return d, kerr.GroupAuthorizationFailed
	case id == "":
		return d, kerr.InvalidGroupID
	}
	d, err = g.Coordinator.DescribeConsumers(c.ctx, id)
	for _, m := range d.Members {
		for _, t := range slices.Concat(m.Assignment.TopicPartitions, m.TargetAssignment.TopicPartitions) {
			if !c.mayTopic(t.Topic) {
				return d, wire.Errorf(kerr.TopicAuthorizationFailed, "The group reads a topic that the client may not describe.")
			}
		}
	}
	return d, err
}
