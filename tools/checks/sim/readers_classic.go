package sim

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/group"
	"github.com/zurau-mq/zurau/broker/group/classic"
)

func (r *reader) classicHeartbeat(leaves bool) {
	from := r.identity
	if leaves {
		r.owns = nil
	}
	r.send(inTime, func(sh *groupCoordinator, reply func(error)) {
		if leaves {
			sh.step(readers, group.Leave{Members: []group.Identity{from}, Reply: func([]error) { reply(nil) }})
		} else {
			sh.step(readers, group.Heartbeat{From: from, Reply: reply})
		}
	}, func(sent time.Duration) {
		if leaves {
			r.afterThinkTime(r.restart)
		} else {
			r.follow(from.Generation, sent)
		}
	})
}

// joinAndSync may come before the reader has let go of what it was told to, which the coordinator must bear.
func (r *reader) joinAndSync() {
	claimed := slices.Clone(r.owns)
	said := kmsg.ConsumerMemberMetadata{Version: 1, Topics: []string{sharedTopic}, OwnedPartitions: []kmsg.ConsumerMemberMetadataOwnedPartition{{Topic: sharedTopic, Partitions: claimed}}}
	join := &kmsg.JoinGroupRequest{
		Version: 5, MemberID: r.identity.MemberID, ProtocolType: classic.ConsumerProtocol, Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "cooperative", Metadata: said.AppendTo(nil)}},
		SessionTimeoutMillis: int32(readerTimeout.Milliseconds()), RebalanceTimeoutMillis: int32(readerTimeout.Milliseconds()),
	}
	nonce := fmt.Sprint(r.number, "-", r.lives, "-", r.connection)
	var joined *kmsg.JoinGroupResponse
	var told []int32
	r.send(inTime, func(sh *groupCoordinator, reply func(error)) {
		sh.step(readers, group.Join{Request: join, ClientID: "classic", Nonce: nonce, Reply: func(resp *kmsg.JoinGroupResponse) {
			if joined = resp; resp.ErrorCode == kerr.MemberIDRequired.Code {
				reply(nil)
				return
			}
			sync := &kmsg.SyncGroupRequest{MemberID: join.MemberID, Generation: resp.Generation, GroupAssignment: assignCooperatively(resp.Members)}
			sh.after(0, func() {
				sh.step(readers, group.Sync{Request: sync, Reply: func(resp *kmsg.SyncGroupResponse) {
					for _, tp := range classic.Assigned(classic.ConsumerProtocol, resp.MemberAssignment) {
						told = append(told, tp.Partition)
					}
					reply(kerr.ErrorForCode(cmp.Or(joined.ErrorCode, resp.ErrorCode)))
				}})
			})
		}})
	}, func(sent time.Duration) {
		if joined.ErrorCode != 0 {
			r.identity.MemberID = joined.MemberID
			r.connection++
			r.act()
			return
		}
		led := joined.LeaderID != ""
		if led != r.led && len(r.owns) > 0 {
			r.summary.Conversions++
		}
		r.told, r.led = told, led
		r.synced = !slices.ContainsFunc(claimed, func(p int32) bool { return !slices.Contains(told, p) })
		r.follow(joined.Generation, sent)
	})
}

// assignCooperatively deals the partitions out in turn, but holds back those that another member still claims.
func assignCooperatively(members []kmsg.JoinGroupResponseMember) (list []kmsg.SyncGroupRequestGroupAssignment) {
	claims := map[int32]string{}
	for _, m := range members {
		var said kmsg.ConsumerMemberMetadata
		_ = said.ReadFrom(m.ProtocolMetadata) // joinAndSync has written it
		for _, p := range said.OwnedPartitions[0].Partitions {
			claims[p] = m.MemberID
		}
	}
	for i, m := range members {
		share := kmsg.ConsumerMemberAssignmentTopic{Topic: sharedTopic}
		for p := int32(i); p < sharedPartitions; p += int32(len(members)) {
			if cmp.Or(claims[p], m.MemberID) == m.MemberID {
				share.Partitions = append(share.Partitions, p)
			}
		}
		assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{share}}
		list = append(list, kmsg.SyncGroupRequestGroupAssignment{MemberID: m.MemberID, MemberAssignment: assignment.AppendTo(nil)})
	}
	return list
}
