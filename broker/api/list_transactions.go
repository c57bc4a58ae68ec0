package api

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/net/wire"
)

// listTransactions serves v0-1. v1 filters by how long ago the transaction began.
func (t Transactions) listTransactions(c *call, req *kmsg.ListTransactionsRequest) kmsg.Response {
	all, err := t.Coordinator.List(c.ctx)
	resp := &kmsg.ListTransactionsResponse{ErrorCode: wire.Code(err)}
	states := map[kmsg.TransactionState]bool{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(req.StateFilters))) {
		if state, err := kmsg.ParseTransactionState(name); err == nil && state.String() == name {
			states[state] = true
		} else {
			resp.UnknownStateFilters = append(resp.UnknownStateFilters, name)
		}
	}
	slices.Sort(req.ProducerIDFilters)
	now := time.Now().UnixMilli()
	for _, id := range slices.Sorted(maps.Keys(all)) {
		status := all[id]
		_, named := slices.BinarySearch(req.ProducerIDFilters, status.ID)
		if (named || len(req.ProducerIDFilters) == 0) && (states[status.State] || len(req.StateFilters) == 0) &&
			(req.DurationFilterMillis < 0 || now-status.StartTime > req.DurationFilterMillis) && c.can(opDescribe, transactionResource, id) {
			resp.TransactionStates = append(resp.TransactionStates, kmsg.ListTransactionsResponseTransactionState{
				TransactionalID: id, ProducerID: status.ID, TransactionState: status.State.String(),
			})
		}
	}
	return resp
}
