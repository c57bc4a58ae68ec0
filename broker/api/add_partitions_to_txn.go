package api

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/coordinator"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/broker/txn"
)

// sharedAddTimeout is how long a broker's request waits for any one transaction's partitions to be
// added. That broker asks again, and the other transactions in its request go on meanwhile.
const sharedAddTimeout = 250 * time.Millisecond

// addPartitionsToTxn serves v0-5. Up to v3 it is a producer's. From v4 it is a
// broker's, holds many transactions, and may only verify.
func (t Transactions) addPartitionsToTxn(c *call, req *kmsg.AddPartitionsToTxnRequest) kmsg.Response {
	resp := kmsg.NewPtrAddPartitionsToTxnResponse()
	if req.Version >= 4 {
		if !c.mayCluster() {
			resp.ErrorCode = kerr.ClusterAuthorizationFailed.Code
			return resp
		}
		results := make([]func(context.Context) []error, len(req.Transactions))
		for i, asked := range req.Transactions {
			results[i] = t.addOrVerify(c, asked)
		}
		ctx, cancel := context.WithTimeout(c.ctx, sharedAddTimeout)
		defer cancel()
		for i, asked := range req.Transactions {
			resp.Transactions = append(resp.Transactions, addedPartitions(c, asked, results[i](ctx)))
		}
		return resp
	}
	asked := kmsg.AddPartitionsToTxnRequestTransaction{TransactionalID: req.TransactionalID, ProducerID: req.ProducerID, ProducerEpoch: req.ProducerEpoch}
	for _, topic := range req.Topics {
		asked.Topics = append(asked.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic(topic))
	}
	for _, topic := range addedPartitions(c, asked, t.addOrVerify(c, asked)(c.ctx)).Topics {
		flat := kmsg.AddPartitionsToTxnResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			flat.Partitions = append(flat.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, flat)
	}
	return resp
}

func addedPartitions(c *call, asked kmsg.AddPartitionsToTxnRequestTransaction, errs []error) kmsg.AddPartitionsToTxnResponseTransaction {
	result := kmsg.AddPartitionsToTxnResponseTransaction{TransactionalID: asked.TransactionalID}
	for _, topic := range asked.Topics {
		out := kmsg.AddPartitionsToTxnResponseTransactionTopic{Topic: topic.Topic}
		for _, partition := range topic.Partitions {
			out.Partitions = append(out.Partitions, kmsg.AddPartitionsToTxnResponseTransactionTopicPartition{Partition: partition, ErrorCode: c.producerCode(errs[0], 2)})
			errs = errs[1:]
		}
		result.Topics = append(result.Topics, out)
	}
	return result
}

// addOrVerify starts on a transaction, and returns what waits for each partition's result, in order.
// If one is refused, none is added.
func (t Transactions) addOrVerify(c *call, asked kmsg.AddPartitionsToTxnRequestTransaction) func(context.Context) []error {
	fromBroker, connection := c.version >= 4, c.conn.Serial
	if fromBroker {
		connection = 0
	}
	var errs []error
	var refusal error
	if !fromBroker && !c.mayTransaction(asked.TransactionalID) {
		refusal = kerr.TransactionalIDAuthorizationFailed
	}
	cluster := t.Locator.Cluster.Load()
	var partitions []common.TopicPartition
	for _, topic := range asked.Topics {
		allowed := fromBroker || refusal == nil && !metadata.IsInternal(topic.Topic) && c.mayTopic(topic.Topic)
		partitions = coordinator.AppendPartitions(partitions, topic.Topic, topic.Partitions)
		for _, tp := range partitions[len(errs):] {
			errs = append(errs, cmp.Or(refusal, usablePartition(cluster, tp, allowed)))
		}
	}
	producer := txn.Producer{ID: asked.ProducerID, Epoch: asked.ProducerEpoch}
	orElse := func(err error) []error {
		for i := range errs {
			errs[i] = cmp.Or(errs[i], err)
		}
		return errs
	}
	switch {
	case refusal != nil || cmp.Or(errs...) != nil:
		orElse(kerr.OperationNotAttempted)
	case asked.VerifyOnly:
		for i, tp := range partitions {
			errs[i] = t.Coordinator.Includes(c.ctx, asked.TransactionalID, producer, tp)
		}
	default:
		added := t.Coordinator.StartAdd(c.ctx, asked.TransactionalID, producer, partitions, connection)
		return func(ctx context.Context) []error {
			select {
			case err := <-added:
				return orElse(err)
			case <-ctx.Done():
			}
			if len(added) > 0 {
				return orElse(<-added)
			}
			return orElse(kerr.ConcurrentTransactions)
		}
	}
	return func(context.Context) []error { return errs }
}
