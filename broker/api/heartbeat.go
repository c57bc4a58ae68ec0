package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/group"
	"github.com/zurau-mq/zurau/net/wire"
)

// heartbeat serves v0-4. v3 adds static members.
func (g Groups) heartbeat(c *call, req *kmsg.HeartbeatRequest) kmsg.Response {
	var err error = kerr.GroupAuthorizationFailed
	if c.mayGroup(req.Group) {
		err = g.Coordinator.Heartbeat(c.ctx, req.Group, group.Identity{MemberID: req.MemberID, InstanceID: req.InstanceID, Generation: req.Generation})
	}
	return &kmsg.HeartbeatResponse{ErrorCode: wire.Code(err)}
}
