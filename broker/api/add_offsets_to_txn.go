package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/coordinator"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/broker/txn"
)

// addOffsetsToTxn serves v0-4. It adds the group's partition of __consumer_offsets to the transaction.
func (t Transactions) addOffsetsToTxn(c *call, req *kmsg.AddOffsetsToTxnRequest) kmsg.Response {
	err := mayCommitInTransaction(c, req.TransactionalID, req.Group)
	if err == nil {
		err = t.addOffsets(c, req)
	}
	return &kmsg.AddOffsetsToTxnResponse{ErrorCode: c.producerCode(err, 2)}
}

func (t Transactions) addOffsets(c *call, req *kmsg.AddOffsetsToTxnRequest) error {
	// A producer adds the offsets before it looks for their coordinator, so the topic may not exist yet.
	ctx, cancel := context.WithTimeout(c.ctx, internalTopicTimeout)
	defer cancel()
	cluster := t.Locator.withTopic(ctx, c, cancel, metadata.OffsetsTopic, req.Group)
	partition, _ := coordinator.Locate(cluster, metadata.OffsetsTopic, req.Group)
	if partition < 0 {
		return kerr.CoordinatorNotAvailable
	}
	partitions := []common.TopicPartition{{Topic: metadata.OffsetsTopic, Partition: partition}}
	return t.Coordinator.Add(c.ctx, req.TransactionalID, txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}, partitions, c.conn.Serial)
}
