package api

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/net/wire"
)

// listGroups serves v0-5. v4 filters by state, and v5 by type.
func (g Groups) listGroups(c *call, req *kmsg.ListGroupsRequest) kmsg.Response {
	passes := func(filter []string, value string) bool {
		return len(filter) == 0 || slices.ContainsFunc(filter, func(wanted string) bool { return strings.EqualFold(wanted, value) })
	}
	seesAll := c.can(opDescribe, clusterResource, clusterName)
	groups, err := g.Coordinator.List(c.ctx)
	groups = slices.DeleteFunc(groups, func(listed kmsg.ListGroupsResponseGroup) bool {
		return !passes(req.StatesFilter, listed.GroupState) || !passes(req.TypesFilter, listed.GroupType) ||
			!seesAll && !c.can(opDescribe, groupResource, listed.Group)
	})
	return &kmsg.ListGroupsResponse{ErrorCode: wire.Code(err), Groups: groups}
}
