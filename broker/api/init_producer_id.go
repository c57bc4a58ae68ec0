package api

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/txn"
)

// initProducerID serves v0-5. From v3 a running producer can ask for its next epoch.
func (t Transactions) initProducerID(c *call, req *kmsg.InitProducerIDRequest) kmsg.Response {
	p, err := t.initProducer(c, req)
	if err != nil {
		p = txn.Producer{ID: -1, Epoch: -1}
	}
	return &kmsg.InitProducerIDResponse{ErrorCode: c.producerCode(err, 4), ProducerID: p.ID, ProducerEpoch: p.Epoch}
}

func (t Transactions) initProducer(c *call, req *kmsg.InitProducerIDRequest) (none txn.Producer, err error) {
	id := req.TransactionalID
	switch {
	case id != nil && !c.mayTransaction(*id):
		return none, kerr.TransactionalIDAuthorizationFailed
	case id == nil && !c.canWriteSomeTopic() && !c.mayCluster():
		return none, kerr.ClusterAuthorizationFailed
	case (req.ProducerID == -1) != (req.ProducerEpoch == -1):
		return none, kerr.InvalidRequest
	case id == nil:
		return t.Coordinator.InitIdempotent(c.ctx)
	}
	var current *txn.Producer
	if req.ProducerID != -1 {
		current = &txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
	}
	return t.Coordinator.Init(c.ctx, *id, time.Duration(req.TransactionTimeoutMillis)*time.Millisecond, current)
}
