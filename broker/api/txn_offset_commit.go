package api

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/coordinator"
	"github.com/zurau-mq/zurau/broker/group"
	"github.com/zurau-mq/zurau/broker/replica"
	"github.com/zurau-mq/zurau/logstore/producers"
)

// txnOffsetCommit serves v0-5. v2 adds the leader epoch, v3 names the member,
// v4 knows TRANSACTION_ABORTABLE, and v5 adds the group's partition to the transaction.
func (g Groups) txnOffsetCommit(c *call, req *kmsg.TxnOffsetCommitRequest) kmsg.Response {
	if c.hangUpIfMisinformed() {
		return nil
	}
	refusal := mayCommitInTransaction(c, req.TransactionalID, req.Group)
	b := g.newCommitBatch(refusal)
	resp := &kmsg.TxnOffsetCommitResponse{Topics: make([]kmsg.TxnOffsetCommitResponseTopic, len(req.Topics))}
	for i, t := range req.Topics {
		allowed, results := refusal == nil && c.mayTopic(t.Topic), make([]kmsg.TxnOffsetCommitResponseTopicPartition, len(t.Partitions))
		resp.Topics[i] = kmsg.TxnOffsetCommitResponseTopic{Topic: t.Topic, Partitions: results}
		for j, p := range t.Partitions {
			results[j].Partition = p.Partition
			b.add(group.Offset{
				TopicPartition: common.TopicPartition{Topic: t.Topic, Partition: p.Partition},
				Offset:         p.Offset, LeaderEpoch: p.LeaderEpoch, CommitTime: b.now, ExpireTime: -1,
			}, p.Metadata, allowed, &results[j].ErrorCode)
		}
	}
	if len(b.offsets) == 0 {
		return resp
	}
	err := coordinator.Do(c.ctx, func(reply func(error)) error {
		if req.Group == "" {
			return kerr.InvalidGroupID
		}
		if req.ProducerID < 0 {
			return kerr.InvalidProducerIDMapping // no marker could ever end it
		}
		g.Coordinator.Commit(c.ctx, req.Group, group.Commit{
			From:    group.Identity{MemberID: req.MemberID, InstanceID: req.InstanceID, Generation: req.Generation},
			Offsets: b.offsets,
			Txn: &replica.Txn{
				ID: req.TransactionalID, ProducerID: req.ProducerID, ProducerEpoch: req.ProducerEpoch,
				Adds: req.Version >= 5, MaybeSameEpoch: c.mayMeetOlderBrokers(), Connection: c.conn.Serial,
			},
			Reply: reply,
		})
		return nil
	})
	switch {
	case errors.Is(err, producers.ErrDelayed):
		c.hangUp(err.Error())
		return nil
	case req.Version < 2 && errors.Is(err, kerr.CoordinatorLoadInProgress):
		err = kerr.CoordinatorNotAvailable // older clients take COORDINATOR_LOAD_IN_PROGRESS for fatal
	case req.Version < 4 && errors.Is(err, kerr.TransactionAbortable):
		err = kerr.InvalidTxnState
	}
	b.finish(err)
	return resp
}
