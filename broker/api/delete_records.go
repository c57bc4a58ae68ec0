package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/broker/replica"
	"github.com/zurau-mq/zurau/net/wire"
)

// deleteRecords serves v0-2. It raises every log's start first, and then waits
// for the followers of each.
func (r *Records) deleteRecords(c *call, req *kmsg.DeleteRecordsRequest) kmsg.Response {
	ctx, cancel := c.within(req.TimeoutMillis)
	defer cancel()
	var hidden []replica.Hidden
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			hidden = r.appendHidden(c, hidden, t.Topic, p.Partition)
		}
	}
	c.awaitHidden(hidden)
	resp := kmsg.NewPtrDeleteRecordsResponse()
	var waits []func()
	for _, t := range req.Topics {
		results, allowed := make([]kmsg.DeleteRecordsResponseTopicPartition, len(t.Partitions)), c.mayTopic(t.Topic)
		for i, want := range t.Partitions {
			var start int64
			p, err := r.partition(allowed, t.Topic, want.Partition)
			if allowed && metadata.IsInternal(t.Topic) {
				err = errInternalTopic
			}
			if err == nil {
				start, err = p.DeleteRecords(want.Offset)
			}
			results[i] = kmsg.DeleteRecordsResponseTopicPartition{Partition: want.Partition, LowWatermark: -1, ErrorCode: wire.Code(err)}
			if err == nil {
				waits = append(waits, func() {
					low, err := p.AwaitStart(ctx, start)
					results[i].LowWatermark, results[i].ErrorCode = low, wire.Code(err)
				})
			}
		}
		resp.Topics = append(resp.Topics, kmsg.DeleteRecordsResponseTopic{Topic: t.Topic, Partitions: results})
	}
	for _, wait := range waits {
		wait()
	}
	return resp
}
