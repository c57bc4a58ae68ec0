package api

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/txn"
)

// endTxn serves v0-4.
func (t Transactions) endTxn(c *call, req *kmsg.EndTxnRequest) kmsg.Response {
	var err error = kerr.TransactionalIDAuthorizationFailed
	if c.mayTransaction(req.TransactionalID) {
		err = t.Coordinator.End(c.ctx, req.TransactionalID, txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}, req.Commit, c.conn.Serial)
	}
	if errors.Is(err, txn.ErrDelayed) {
		c.hangUp(err.Error())
		return nil
	}
	return &kmsg.EndTxnResponse{ErrorCode: c.producerCode(err, 2)}
}
