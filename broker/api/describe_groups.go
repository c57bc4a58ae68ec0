package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/net/wire"
)

// describeGroups serves v0-5. v3 adds the authorized operations, and v4 static members.
func (g Groups) describeGroups(c *call, req *kmsg.DescribeGroupsRequest) kmsg.Response {
	resp := kmsg.NewPtrDescribeGroupsResponse()
	for _, id := range withoutRepeats(req.Groups) {
		var described kmsg.DescribeGroupsResponseGroup
		var err error = kerr.GroupAuthorizationFailed
		if c.mayGroup(id) {
			described, err = g.Coordinator.Describe(c.ctx, id)
		}
		if err != nil {
			described = kmsg.NewDescribeGroupsResponseGroup()
			described.Group, described.ErrorCode = id, wire.Code(err)
		} else if req.IncludeAuthorizedOperations {
			described.AuthorizedOperations = c.authorizedOperations(groupResource, id)
		}
		resp.Groups = append(resp.Groups, described)
	}
	return resp
}
