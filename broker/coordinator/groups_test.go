package coordinator_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/zkmeta"
)

// join makes the group's only member, in the given version or the highest below it.
func (g *grouped) join(version int16) (member string, generation int32) {
	subscription := kmsg.ConsumerMemberMetadata{Topics: []string{"t"}}
	req := &kmsg.JoinGroupRequest{
		Version: version, Group: g.id, SessionTimeoutMillis: 120_000, RebalanceTimeoutMillis: 120_000, ProtocolType: "consumer",
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
	}
	joined := ask[*kmsg.JoinGroupResponse](g.cluster, g.conn, req)
	if version >= 4 {
		g.expectCode("the first join", joined.ErrorCode, kerr.MemberIDRequired)
		req.MemberID = joined.MemberID
		joined = ask[*kmsg.JoinGroupResponse](g.cluster, g.conn, req)
	}
	g.expectCode("the join", joined.ErrorCode, nil)
	synced := ask[*kmsg.SyncGroupResponse](g.cluster, g.conn, &kmsg.SyncGroupRequest{
		Version: min(version, 5), Group: g.id, MemberID: joined.MemberID, Generation: joined.Generation, ProtocolType: new("consumer"), Protocol: joined.Protocol,
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: joined.MemberID, MemberAssignment: []byte("all")}},
	})
	g.expect("the assignment", string(synced.MemberAssignment), "all")
	return joined.MemberID, joined.Generation
}

func (g *grouped) commitAs(member string, generation int32, version int16, offset int64) {
	req := commitRequest(version, g.id, "t", map[int32]int64{0: offset})
	req.MemberID, req.Generation = member, generation
	g.expectCode("the commit", g.send(req), nil)
}

func (g *grouped) leave(version int16, member string) {
	left := ask[*kmsg.LeaveGroupResponse](g.cluster, g.conn, &kmsg.LeaveGroupRequest{
		Version: version, Group: g.id, MemberID: member, Members: []kmsg.LeaveGroupRequestMember{{MemberID: member}},
	})
	g.expectCode("the leave", left.ErrorCode, nil)
}

func (g *grouped) describe(version int16) kmsg.DescribeGroupsResponseGroup {
	return ask[*kmsg.DescribeGroupsResponse](g.cluster, g.conn, &kmsg.DescribeGroupsRequest{Version: version, Groups: []string{g.id}}).Groups[0]
}

func (g *grouped) delete(version int16) int16 {
	return ask[*kmsg.DeleteGroupsResponse](g.cluster, g.conn, &kmsg.DeleteGroupsRequest{Version: version, Groups: []string{g.id}}).Groups[0].ErrorCode
}

func TestGroupLifeInEveryVersion(t *testing.T) {
	c := startCluster(t, 1, nil)
	for v := range int16(10) {
		g := c.group(fmt.Sprint("v", v))
		found := ask[*kmsg.FindCoordinatorResponse](c, g.conn, &kmsg.FindCoordinatorRequest{Version: min(v, 6), CoordinatorKey: g.id, CoordinatorKeys: []string{g.id}})
		if v >= 4 {
			found.NodeID = found.Coordinators[0].NodeID
		}
		c.expect("the coordinator", found.NodeID, 1)

		member, generation := g.join(v)
		beat := ask[*kmsg.HeartbeatResponse](c, g.conn, &kmsg.HeartbeatRequest{Version: min(v, 4), Group: g.id, MemberID: member, Generation: generation})
		c.expectCode("the heartbeat", beat.ErrorCode, nil)
		g.commitAs(member, generation, v, 7)
		fetched := ask[*kmsg.OffsetFetchResponse](c, g.conn, &kmsg.OffsetFetchRequest{
			Version: v, Group: g.id, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "t", Partitions: []int32{0}}}, Groups: []kmsg.OffsetFetchRequestGroup{{Group: g.id}},
		})
		if v < 8 {
			c.expect("the offset", fetched.Topics[0].Partitions[0].Offset, 7)
		} else {
			p := fetched.Groups[0].Topics[0].Partitions[0]
			c.expect("the offset", fmt.Sprint(p.Offset, p.LeaderEpoch, *p.Metadata), "7 3note")
		}

		described := g.describe(min(v, 5))
		c.expect("the group", []string{described.State, described.Protocol, described.Members[0].ClientHost}, "[Stable range /127.0.0.1]")
		listed := ask[*kmsg.ListGroupsResponse](c, g.conn, &kmsg.ListGroupsRequest{Version: min(v, 5), StatesFilter: []string{"stable"}})
		c.expect("the number of groups", len(listed.Groups), 1)
		c.expectCode("deleting an active group", g.delete(min(v, 2)), kerr.NonEmptyGroup)

		g.leave(min(v, 5), member)
		c.expect("the znode after the leave", c.znode(g.path(0)), 7)
		c.expectCode("the deletion", g.delete(min(v, 2)), nil)
		c.expect("the deleted group", []any{g.describe(5).State, g.fetch(0), c.znode(zkmeta.GroupPath(g.id))}, "[Dead -1 absent]")
	}
}

func TestBadCommits(t *testing.T) {
	g := startCluster(t, 1, nil).group("g")
	g.expectCode("an unknown partition", g.send(commitRequest(9, g.id, "t", map[int32]int64{4: 1})), kerr.UnknownTopicOrPartition)
	req := commitRequest(9, g.id, "t", map[int32]int64{0: 1})
	req.Topics[0].Partitions[0].Metadata = new(strings.Repeat("x", 4097))
	g.expectCode("long metadata", g.send(req), kerr.OffsetMetadataTooLarge)
	g.expect("the offset", g.fetch(0), -1)
	req.Topics[0].Partitions[0].Metadata = new(strings.Repeat("é", 4096))
	g.expectCode("metadata at the limit", g.send(req), nil)
}

func TestWhatIsAskedTwiceIsAnsweredOnce(t *testing.T) {
	g := startCluster(t, 1, nil).group("g")
	g.commit(0, 5)
	twice := []string{g.id, g.id}
	g.expect("the groups", len(ask[*kmsg.DescribeGroupsResponse](g.cluster, g.conn, &kmsg.DescribeGroupsRequest{Groups: twice}).Groups), 1)
	described := ask[*kmsg.DescribeTransactionsResponse](g.cluster, g.conn, &kmsg.DescribeTransactionsRequest{TransactionalIDs: twice})
	g.expect("the transactions", len(described.TransactionStates), 1)

	fetch := func(groups ...kmsg.OffsetFetchRequestGroup) (offsets [][]int64) {
		for _, answer := range ask[*kmsg.OffsetFetchResponse](g.cluster, g.conn, &kmsg.OffsetFetchRequest{Version: 8, Groups: groups}).Groups {
			var row []int64
			for _, p := range answer.Topics[0].Partitions {
				row = append(row, p.Offset)
			}
			offsets = append(offsets, row)
		}
		return offsets
	}
	some := func(partitions ...int32) kmsg.OffsetFetchRequestGroup {
		return kmsg.OffsetFetchRequestGroup{Group: g.id, Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: "t", Partitions: partitions}}}
	}
	all := kmsg.OffsetFetchRequestGroup{Group: g.id}
	g.expect("the named offsets", fetch(some(0, 0), some(1, 0)), "[[5 -1]]")
	g.expect("all offsets", fetch(some(0), all, all), "[[5]]")
}

func TestGroupOutlivesItsCoordinator(t *testing.T) {
	c := startCluster(t, 3, nil)
	g := c.group("g")
	member, generation := g.join(9)
	g.commitAs(member, generation, 9, 41)
	g.awaitZnode(0, 41)
	g.commitAs(member, generation, 9, 42)
	c.lose(g.broker)

	g = c.group("g")
	beat := ask[*kmsg.HeartbeatResponse](c, g.conn, &kmsg.HeartbeatRequest{Group: g.id, MemberID: member, Generation: generation})
	c.expectCode("the heartbeat", beat.ErrorCode, nil)
	c.expect("the offset", g.fetch(0), 42)
	g.awaitZnode(0, 42)
}

func TestConsumersShareAndResume(t *testing.T) {
	c := startCluster(t, 1, nil)
	var mu sync.Mutex
	owned := map[int]int{}
	member := func(n int) *kgo.Client {
		count := func(sign int) func(context.Context, *kgo.Client, map[string][]int32) {
			return func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
				mu.Lock()
				defer mu.Unlock()
				owned[n] += sign * len(partitions["t"])
			}
		}
		return c.newClient(kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.HeartbeatInterval(50*time.Millisecond), kgo.DisableAutoCommit(),
			kgo.OnPartitionsAssigned(count(1)), kgo.OnPartitionsRevoked(count(-1)))
	}
	shares := func() any {
		mu.Lock()
		defer mu.Unlock()
		return fmt.Sprint(owned)
	}
	first := member(1)
	c.eventually("the shares", shares, "map[1:4]")
	second := member(2)
	c.eventually("the shares", shares, "map[1:2 2:2]")
	second.Close()
	c.eventually("the shares", shares, "map[1:4 2:0]")

	c.must(c.client.ProduceSync(c.ctx, &kgo.Record{Topic: "t", Value: []byte("a")}, &kgo.Record{Topic: "t", Value: []byte("b")}).FirstErr())
	c.must(first.CommitRecords(c.ctx, first.PollRecords(c.ctx, 1).Records()...))
	first.Close()
	c.expect("the next record", string(member(3).PollRecords(c.ctx, 1).Records()[0].Value), "b")
}
