package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/zurau-mq/zurau/net/wire"
)

// deleteGroups serves v0-2.
func (g Groups) deleteGroups(c *call, req *kmsg.DeleteGroupsRequest) kmsg.Response {
	ids := withoutRepeats(req.Groups)
	results := make([]kmsg.DeleteGroupsResponseGroup, len(ids))
	var deletions errgroup.Group
	deletions.SetLimit(groupsAtOnce)
	for i, id := range ids {
		results[i] = kmsg.DeleteGroupsResponseGroup{Group: id, ErrorCode: kerr.GroupAuthorizationFailed.Code}
		if c.mayGroup(id) {
			deletions.Go(func() error {
				results[i].ErrorCode = wire.Code(g.Coordinator.Delete(c.ctx, id))
				return nil
			})
		}
	}
	_ = deletions.Wait() // each group has its own error
	return &kmsg.DeleteGroupsResponse{Groups: results}
}
