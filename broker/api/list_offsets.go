package api

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/replica"
	"github.com/zurau-mq/zurau/net/wire"
)

// firstVersionOf gives the version that introduced each timestamp with a meaning:
// latest, earliest, largest timestamp, earliest local and latest tiered.
var firstVersionOf = map[int64]int16{-1: 0, -2: 0, -3: 7, -4: 8, -5: 9}

const earliestTimestamp = -2

// listOffsets serves v0-9. v0 answers with segments' base offsets; v2 adds
// isolation and v4 leader epochs.
func (r *Records) listOffsets(c *call, req *kmsg.ListOffsetsRequest) kmsg.Response {
	named := map[common.TopicPartition]int{}
	var hidden []replica.Hidden
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			named[common.TopicPartition{Topic: t.Topic, Partition: p.Partition}]++
			if p.Timestamp != earliestTimestamp {
				hidden = r.appendHidden(c, hidden, t.Topic, p.Partition)
			}
		}
	}
	c.awaitHidden(hidden)
	resp := kmsg.NewPtrListOffsetsResponse()
	for _, t := range req.Topics {
		topic, allowed := kmsg.ListOffsetsResponseTopic{Topic: t.Topic}, c.mayTopic(t.Topic)
		for _, p := range t.Partitions {
			out := kmsg.NewListOffsetsResponseTopicPartition()
			partition, err := r.partition(allowed, t.Topic, p.Partition)
			switch since, special := firstVersionOf[p.Timestamp]; {
			case !allowed:
			case req.Version > 0 && named[common.TopicPartition{Topic: t.Topic, Partition: p.Partition}] > 1:
				err = kerr.InvalidRequest
			case p.Timestamp < 0 && (!special || req.Version < since):
				err = kerr.UnsupportedVersion
			case err == nil:
				err = listOffset(partition, req, p, &out)
			}
			out.Partition, out.ErrorCode = p.Partition, wire.Code(err)
			topic.Partitions = append(topic.Partitions, out)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func listOffset(p *replica.Partition, req *kmsg.ListOffsetsRequest, want kmsg.ListOffsetsRequestTopicPartition, out *kmsg.ListOffsetsResponseTopicPartition) (err error) {
	if req.Version == 0 {
		out.OldStyleOffsets, err = p.OffsetsBefore(req.ReplicaID, want.Timestamp, int(want.MaxNumOffsets))
		return err
	}
	found, err := p.ListOffset(replica.OffsetQuery{
		ReplicaID: req.ReplicaID, CurrentLeaderEpoch: want.CurrentLeaderEpoch,
		Timestamp: want.Timestamp, Isolation: replica.Isolation(req.IsolationLevel),
	})
	if errors.Is(err, kerr.OffsetNotAvailable) && req.Version < 5 {
		return kerr.LeaderNotAvailable
	}
	if err == nil {
		out.Offset, out.Timestamp, out.LeaderEpoch = found.Offset, found.Timestamp, found.LeaderEpoch
	}
	return err
}
