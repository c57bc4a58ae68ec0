package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/coordinator"
	"github.com/zurau-mq/zurau/broker/txn"
	"github.com/zurau-mq/zurau/net/wire"
)

// describeTransactions serves v0.
func (t Transactions) describeTransactions(c *call, req *kmsg.DescribeTransactionsRequest) kmsg.Response {
	resp := kmsg.NewPtrDescribeTransactionsResponse()
	for _, id := range withoutRepeats(req.TransactionalIDs) {
		var status txn.Status
		var err error = kerr.TransactionalIDAuthorizationFailed
		if c.mayTransaction(id) {
			status, err = t.Coordinator.Describe(c.ctx, id)
		}
		out := kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id, ErrorCode: wire.Code(err)}
		if err == nil {
			out.State, out.ProducerID, out.ProducerEpoch = status.State.String(), status.ID, status.Epoch
			out.TimeoutMillis, out.StartTimestamp = int32(status.Timeout.Milliseconds()), status.StartTime
		}
		for topic, partitions := range coordinator.ByTopic(status.Partitions) {
			if c.can(opDescribe, topicResource, topic) {
				out.Topics = append(out.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: topic, Partitions: partitions})
			}
		}
		resp.TransactionStates = append(resp.TransactionStates, out)
	}
	return resp
}
