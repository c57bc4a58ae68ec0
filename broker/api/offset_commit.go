package api

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/coordinator"
	"github.com/zurau-mq/zurau/broker/group"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/net/wire"
)

// commitBatch collects the offsets of a commit request that may be stored.
type commitBatch struct {
	cluster     *metadata.Snapshot
	maxMetadata int
	refusal     error // of the whole request
	now         int64

	offsets []group.Offset
	codes   []*int16 // the offsets' places in the reply
}

func (g Groups) newCommitBatch(refusal error) *commitBatch {
	return &commitBatch{cluster: g.Cluster.Load(), maxMetadata: int(g.Config.OffsetMetadataMaxBytes), refusal: refusal, now: time.Now().UnixMilli()}
}

// add takes an offset, or sets code to why not.
func (b *commitBatch) add(o group.Offset, note *string, allowed bool, code *int16) {
	if note != nil {
		o.Metadata = *note
	}
	err := cmp.Or(b.refusal, usablePartition(b.cluster, o.TopicPartition, allowed))
	// Kafka counts Java's characters, of which there are no more than bytes.
	if err == nil && (len(o.Metadata) > math.MaxInt16 || len(o.Metadata) > b.maxMetadata && len(utf16.Encode([]rune(o.Metadata))) > b.maxMetadata) {
		err = kerr.OffsetMetadataTooLarge
	}
	*code = wire.Code(err)
	if err == nil {
		o.TopicID = b.cluster.Topics[o.Topic].ID
		b.offsets, b.codes = append(b.offsets, o), append(b.codes, code)
	}
}

// finish gives the result to every offset that was taken.
func (b *commitBatch) finish(err error) {
	for _, code := range b.codes {
		*code = wire.Code(err)
	}
}

// offsetCommit serves v0-9. v0 writes to ZooKeeper only. v1 has a commit time,
// v2-4 a retention time, v6 the leader epoch, v7 static members, and v9 those of Kafka 4's protocol.
func (g Groups) offsetCommit(c *call, req *kmsg.OffsetCommitRequest) kmsg.Response {
	var refusal error
	if !c.mayGroup(req.Group) {
		refusal = kerr.GroupAuthorizationFailed
	}
	b := g.newCommitBatch(refusal)
	expireTime := int64(-1)
	if req.RetentionTimeMillis != -1 {
		expireTime = b.now + min(req.RetentionTimeMillis, math.MaxInt64-b.now)
	}
	resp := &kmsg.OffsetCommitResponse{Topics: make([]kmsg.OffsetCommitResponseTopic, len(req.Topics))}
	for i, t := range req.Topics {
		allowed, results := refusal == nil && c.mayTopic(t.Topic), make([]kmsg.OffsetCommitResponseTopicPartition, len(t.Partitions))
		resp.Topics[i] = kmsg.OffsetCommitResponseTopic{Topic: t.Topic, Partitions: results}
		b.offsets, b.codes = slices.Grow(b.offsets, len(results)), slices.Grow(b.codes, len(results))
		for j, p := range t.Partitions {
			o := group.Offset{
				TopicPartition: common.TopicPartition{Topic: t.Topic, Partition: p.Partition},
				Offset:         p.Offset, LeaderEpoch: p.LeaderEpoch, CommitTime: b.now, ExpireTime: expireTime,
			}
			if p.Timestamp != -1 {
				o.CommitTime = p.Timestamp
			}
			results[j].Partition = p.Partition
			b.add(o, p.Metadata, allowed, &results[j].ErrorCode)
		}
	}
	if len(b.offsets) == 0 {
		return resp
	}
	if req.Version == 0 {
		b.finish(g.Coordinator.CommitToZooKeeper(c.ctx, req.Group, b.offsets))
		return resp
	}
	later := c.later()
	g.Coordinator.Commit(c.ctx, req.Group, group.Commit{
		From:       group.Identity{MemberID: req.MemberID, InstanceID: req.InstanceID, Generation: req.Generation},
		Offsets:    b.offsets,
		OldVersion: req.Version < 9,
		Connection: c.conn.Serial,
		Reply: func(err error) {
			if errors.Is(err, coordinator.ErrOvertaken) {
				later.conn.Close()
				return
			}
			b.finish(err)
			later.reply(resp)
		},
	})
	return nil
}
