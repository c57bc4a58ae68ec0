package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/group"
	"github.com/zurau-mq/zurau/net/wire"
)

// leaveGroup serves v0-5. From v3 it names many members, static ones too.
func (g Groups) leaveGroup(c *call, req *kmsg.LeaveGroupRequest) kmsg.Response {
	if !c.mayGroup(req.Group) {
		return &kmsg.LeaveGroupResponse{ErrorCode: kerr.GroupAuthorizationFailed.Code}
	}
	if req.Version < 3 {
		req.Members = []kmsg.LeaveGroupRequestMember{{MemberID: req.MemberID}}
	}
	members := make([]group.Identity, len(req.Members))
	for i, m := range req.Members {
		members[i] = group.Identity{MemberID: m.MemberID, InstanceID: m.InstanceID}
	}
	errs, err := g.Coordinator.Leave(c.ctx, req.Group, members)
	if err == nil && req.Version < 3 {
		err = errs[0]
	}
	resp := &kmsg.LeaveGroupResponse{ErrorCode: wire.Code(err)}
	for i, err := range errs {
		resp.Members = append(resp.Members, kmsg.LeaveGroupResponseMember{
			MemberID: members[i].MemberID, InstanceID: members[i].InstanceID, ErrorCode: wire.Code(err),
		})
	}
	return resp
}
