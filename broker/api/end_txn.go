package api

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/txn"
)

// endTxn serves v0-5. v5 raises the producer's epoch.
func (t Transactions) endTxn(c *call, req *kmsg.EndTxnRequest) kmsg.Response {
	if c.hangUpIfMisinformed() {
		return nil
	}
	next, err := txn.Producer{ID: -1, Epoch: -1}, error(kerr.TransactionalIDAuthorizationFailed)
	if c.mayTransaction(req.TransactionalID) {
		next, err = t.Coordinator.End(c.ctx, req.TransactionalID, txn.End{
			Producer: txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}, Commit: req.Commit, RaisesEpoch: req.Version >= 5,
			AfterMarkers: c.mayMeetOlderBrokers(), Connection: c.conn.Serial,
		})
	}
	if errors.Is(err, txn.ErrDelayed) {
		c.hangUp(err.Error())
		return nil
	}
	return &kmsg.EndTxnResponse{ErrorCode: c.producerCode(err, 2), ProducerID: next.ID, ProducerEpoch: next.Epoch}
}
