package api

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/coordinator"
	"github.com/zurau-mq/zurau/broker/group"
	"github.com/zurau-mq/zurau/broker/group/offsets"
	"github.com/zurau-mq/zurau/net/wire"
)

// groupsAtOnce bounds the groups of one request that wait for ZooKeeper or the log together.
const groupsAtOnce = 64

// offsetQuery is one group's part of an OffsetFetch request.
type offsetQuery struct {
	group      string
	partitions []common.TopicPartition // nil for all
	denied     []group.Fetched
	offsets    []group.Fetched
	err        error
}

// offsetFetch serves v0-9. v0 reads ZooKeeper only. From v2 a null list means
// all topics, v7 can require stable offsets, v8 asks for many groups, and v9 names the member.
func (g Groups) offsetFetch(c *call, req *kmsg.OffsetFetchRequest) kmsg.Response {
	if req.Version < 8 {
		req.Groups = []kmsg.OffsetFetchRequestGroup{soleFetchedGroup(req)}
	}
	req.Groups = mergeFetchedGroups(req.Groups)
	queries := make([]*offsetQuery, len(req.Groups))
	var fetches errgroup.Group
	fetches.SetLimit(groupsAtOnce)
	for i, asked := range req.Groups {
		q := newOffsetQuery(c, asked)
		queries[i] = q
		switch {
		case q.err != nil:
		case req.Version == 0:
			q.offsets, q.err = g.Coordinator.FetchFromZooKeeper(c.ctx, q.group, q.partitions)
		default:
			fetches.Go(func() error {
				if req.Version >= 9 && (asked.MemberID != nil || asked.MemberEpoch >= 0) {
					q.err = g.Coordinator.AdmitFetch(c.ctx, q.group, group.Identity{MemberID: *cmp.Or(asked.MemberID, new("")), Generation: asked.MemberEpoch})
				}
				if q.err == nil {
					q.offsets, q.err = g.Coordinator.Fetch(c.ctx, q.group, q.partitions, req.RequireStable)
				}
				return nil
			})
		}
	}
	_ = fetches.Wait() // each query has its own error
	resp := kmsg.NewPtrOffsetFetchResponse()
	for _, q := range queries {
		resp.Groups = append(resp.Groups, q.result(c))
	}
	if req.Version < 8 {
		flattenFetchedGroup(resp)
	}
	return resp
}

func newOffsetQuery(c *call, asked kmsg.OffsetFetchRequestGroup) *offsetQuery {
	q := &offsetQuery{group: asked.Group}
	if !c.mayGroup(asked.Group) {
		q.err = kerr.GroupAuthorizationFailed
	}
	if asked.Topics != nil {
		q.partitions = []common.TopicPartition{}
	}
	for _, t := range asked.Topics {
		if q.err != nil || c.mayTopic(t.Topic) {
			q.partitions = coordinator.AppendPartitions(q.partitions, t.Topic, t.Partitions)
			continue
		}
		for _, tp := range coordinator.AppendPartitions(nil, t.Topic, t.Partitions) {
			q.denied = append(q.denied, offsets.Absent(tp, kerr.TopicAuthorizationFailed))
		}
	}
	q.partitions = withoutRepeats(q.partitions)
	return q
}

// mergeFetchedGroups leaves one entry for each group, which asks for all that its entries did.
func mergeFetchedGroups(groups []kmsg.OffsetFetchRequestGroup) (merged []kmsg.OffsetFetchRequestGroup) {
	places := make(map[string]int, len(groups))
	for _, asked := range groups {
		switch i, repeated := places[asked.Group]; {
		case !repeated:
			places[asked.Group], merged = len(merged), append(merged, asked)
		case asked.Topics == nil || merged[i].Topics == nil:
			merged[i].Topics = nil
		default:
			merged[i].Topics = append(merged[i].Topics, asked.Topics...)
		}
	}
	return merged
}

func (q *offsetQuery) result(c *call) kmsg.OffsetFetchResponseGroup {
	out := kmsg.OffsetFetchResponseGroup{Group: q.group, ErrorCode: wire.Code(q.err)}
	if q.err != nil && c.version >= 2 {
		return out
	}
	if q.err != nil {
		// The reply has no place for the group's error but its partitions.
		for _, tp := range q.partitions {
			q.offsets = append(q.offsets, offsets.Absent(tp, q.err))
		}
	}
	for _, f := range append(q.offsets, q.denied...) {
		if n := len(out.Topics); n == 0 || out.Topics[n-1].Topic != f.Topic {
			out.Topics = append(out.Topics, kmsg.OffsetFetchResponseGroupTopic{Topic: f.Topic})
		}
		t := &out.Topics[len(out.Topics)-1]
		t.Partitions = append(t.Partitions, kmsg.OffsetFetchResponseGroupTopicPartition{
			Partition: f.Partition, Offset: f.Offset.Offset, LeaderEpoch: f.LeaderEpoch, Metadata: new(f.Metadata), ErrorCode: wire.Code(f.Err),
		})
	}
	if q.partitions == nil {
		out.Topics = slices.DeleteFunc(out.Topics, func(t kmsg.OffsetFetchResponseGroupTopic) bool { return !c.can(opDescribe, topicResource, t.Topic) })
	}
	return out
}

// soleFetchedGroup puts a request below v8 into the later form.
func soleFetchedGroup(req *kmsg.OffsetFetchRequest) kmsg.OffsetFetchRequestGroup {
	asked := kmsg.OffsetFetchRequestGroup{Group: req.Group}
	if req.Topics != nil || req.Version < 2 {
		asked.Topics = make([]kmsg.OffsetFetchRequestGroupTopic, len(req.Topics))
	}
	for i, t := range req.Topics {
		asked.Topics[i] = kmsg.OffsetFetchRequestGroupTopic{Topic: t.Topic, Partitions: t.Partitions}
	}
	return asked
}

// flattenFetchedGroup puts a reply into the form below v8.
func flattenFetchedGroup(resp *kmsg.OffsetFetchResponse) {
	resp.ErrorCode = resp.Groups[0].ErrorCode
	for _, t := range resp.Groups[0].Topics {
		flat := kmsg.OffsetFetchResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			flat.Partitions = append(flat.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, flat)
	}
}
