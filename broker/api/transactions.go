package api

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/txn"
	"github.com/zurau-mq/zurau/net/wire"
)

// Transactions serves producer ids and transactions.
type Transactions struct {
	Coordinator *txn.Coordinator
	Locator     Coordinators
}

// Routes returns the requests that a transaction's coordinator serves.
func (t Transactions) Routes() []Route {
	return []Route{
		serve(kmsg.InitProducerID, 5, t.initProducerID),
		serve(kmsg.AddPartitionsToTxn, 5, t.addPartitionsToTxn),
		serve(kmsg.AddOffsetsToTxn, 4, t.addOffsetsToTxn),
		serve(kmsg.EndTxn, 5, t.endTxn).sinceTransactions2(),
		serve(kmsg.DescribeTransactions, 0, t.describeTransactions),
		serve(kmsg.ListTransactions, 1, t.listTransactions),
	}
}

// producerCode is err's code for this request, whose version knows PRODUCER_FENCED from since.
func (c *call) producerCode(err error, since int16) int16 {
	if c.version < since && errors.Is(err, kerr.ProducerFenced) {
		return kerr.InvalidProducerEpoch.Code
	}
	return wire.Code(err)
}
