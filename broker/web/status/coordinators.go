package status

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/group/classic"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/net/client"
)

// groupsPerRequest keeps a request well below a broker's limit on its size.
const groupsPerRequest = 100

// groupState is a group as its coordinator describes it.
type groupState struct {
	kmsg.DescribeGroupsResponseGroup
	coordinator int32
	committed   byPartition // nil unless the coordinator has given them all, for which it may need ZooKeeper
	at          time.Time   // when the coordinator said so
}

// listGroups returns a broker's groups. After an error some are missing.
func listGroups(ctx context.Context, peers *metadata.Peers, broker int32) (groups []*groupState, err error) {
	resp, err := peers.Ask(ctx, broker, &kmsg.ListGroupsRequest{Version: 3})
	if err != nil {
		return nil, err
	}
	listed := resp.(*kmsg.ListGroupsResponse)
	if len(listed.Groups) == 0 {
		return nil, kerr.ErrorForCode(listed.ErrorCode)
	}
	// The members' assignments are bytes, which a pooled connection would not let us read.
	conn, err := peers.Dial(ctx, broker)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	for some := range slices.Chunk(listed.Groups, groupsPerRequest) {
		described, err := describeGroups(ctx, conn, broker, some)
		if err != nil {
			return groups, err
		}
		for _, g := range described {
			if listed.ErrorCode = cmp.Or(listed.ErrorCode, g.ErrorCode); g.ErrorCode == 0 {
				groups = append(groups, g)
			}
		}
	}
	for some := range slices.Chunk(groups, groupsPerRequest) {
		if fetchCommitted(ctx, conn, some) != nil {
			break
		}
	}
	return groups, kerr.ErrorForCode(listed.ErrorCode)
}

func describeGroups(ctx context.Context, conn *client.Conn, broker int32, listed []kmsg.ListGroupsResponseGroup) (groups []*groupState, err error) {
	req := &kmsg.DescribeGroupsRequest{Version: 4}
	for _, g := range listed {
		req.Groups = append(req.Groups, g.Group)
	}
	resp, err := conn.Do(ctx, req)
	if err != nil {
		return nil, err
	}
	for _, g := range resp.(*kmsg.DescribeGroupsResponse).Groups {
		for i := range g.Members {
			g.Members[i].ProtocolMetadata, g.Members[i].MemberAssignment = nil, bytes.Clone(g.Members[i].MemberAssignment)
		}
		if g.ErrorCode != 0 || classic.State(g.State) != classic.Dead {
			groups = append(groups, &groupState{g, broker, nil, time.Now()})
		}
	}
	return groups, nil
}

func fetchCommitted(ctx context.Context, conn *client.Conn, groups []*groupState) error {
	req := &kmsg.OffsetFetchRequest{Version: 8}
	if err := conn.Negotiate(ctx, req); err != nil {
		return err
	}
	if req.Version < 8 {
		return fetchCommittedSingly(ctx, conn, req.Version, groups)
	}
	byID := map[string]*groupState{}
	for _, g := range groups {
		byID[g.Group], req.Groups = g, append(req.Groups, kmsg.OffsetFetchRequestGroup{Group: g.Group})
	}
	resp, err := conn.Do(ctx, req)
	if err != nil {
		return err
	}
	for _, g := range resp.(*kmsg.OffsetFetchResponse).Groups {
		byID[g.Group].beginCommits(g.ErrorCode)
		for _, t := range g.Topics {
			for _, p := range t.Partitions {
				byID[g.Group].setCommitted(t.Topic, p.Partition, p.Offset, p.ErrorCode)
			}
		}
	}
	return nil
}

// fetchCommittedSingly is for Kafka 2.8, which takes one group to a request.
func fetchCommittedSingly(ctx context.Context, conn *client.Conn, version int16, groups []*groupState) error {
	for _, g := range groups {
		resp, err := conn.Do(ctx, &kmsg.OffsetFetchRequest{Version: version, Group: g.Group})
		if err != nil {
			return err
		}
		g.beginCommits(resp.(*kmsg.OffsetFetchResponse).ErrorCode)
		for _, t := range resp.(*kmsg.OffsetFetchResponse).Topics {
			for _, p := range t.Partitions {
				g.setCommitted(t.Topic, p.Partition, p.Offset, p.ErrorCode)
			}
		}
	}
	return nil
}

func (g *groupState) beginCommits(code int16) {
	if g != nil && code == 0 {
		g.committed = byPartition{}
	}
}

func (g *groupState) setCommitted(topic string, partition int32, offset int64, code int16) {
	switch {
	case g == nil || g.committed == nil:
	case code != 0:
		g.committed = nil
	case offset >= 0:
		g.committed[common.TopicPartition{Topic: topic, Partition: partition}] = offset
	}
}

func (g *groupState) lacksCommits() bool { return g.committed == nil }
