package api

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// syncGroup serves v0-5. v3 adds static members, and v5 a check of the protocol.
func (g Groups) syncGroup(c *call, req *kmsg.SyncGroupRequest) kmsg.Response {
	if req.Version >= 5 && (req.ProtocolType == nil || req.Protocol == nil) {
		return &kmsg.SyncGroupResponse{ErrorCode: kerr.InconsistentGroupProtocol.Code}
	}
	if !c.mayGroup(req.Group) {
		return &kmsg.SyncGroupResponse{ErrorCode: kerr.GroupAuthorizationFailed.Code}
	}
	for i := range req.GroupAssignment {
		req.GroupAssignment[i].MemberAssignment = bytes.Clone(req.GroupAssignment[i].MemberAssignment)
	}
	return g.Coordinator.Sync(c.ctx, req)
}
