package api

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// joinGroup serves v0-9. v1 adds the rebalance timeout, v4 a round trip for the
// member id, v5 static members, and v9 a leader that need not assign.
func (g Groups) joinGroup(c *call, req *kmsg.JoinGroupRequest) kmsg.Response {
	resp := kmsg.NewPtrJoinGroupResponse()
	if c.mayGroup(req.Group) {
		for i := range req.Protocols {
			req.Protocols[i].Metadata = bytes.Clone(req.Protocols[i].Metadata)
		}
		resp = g.Coordinator.Join(c.ctx, req, c.clientID, "/"+c.host)
	} else {
		resp.ErrorCode = kerr.GroupAuthorizationFailed.Code
	}
	if resp.Protocol == nil && req.Version < 7 {
		resp.Protocol = new("")
	}
	return resp
}
