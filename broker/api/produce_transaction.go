package api

import (
	"bytes"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/replica"
	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/net/server"
	"github.com/zurau-mq/zurau/net/wire"
)

const (
	// firstAddingProduce is the first version of Produce that adds its partitions to the transaction.
	firstAddingProduce = 12
	// maxDeferredBytes bounds a broker's copies of deferred requests, which the connections' budget does not count.
	maxDeferredBytes = 64 << 20
)

// deferIfUnconfirmed deals with a request that must wait for its transaction's coordinator, or
// behind one that does. It reports true if a goroutine has taken the request over, so that the
// connection can read on. Otherwise all waiting is done, and the caller appends.
//
// Deferred requests ask their coordinators at once, and append in the order in which they came.
func (p *producing) deferIfUnconfirmed(c *call, acks int16) bool {
	state := &c.produce
	select {
	case <-state.deferred:
		state.deferred = nil
	default:
	}
	unconfirmed, earlier := p.announce(c), state.deferred
	if !unconfirmed && earlier == nil {
		return false
	}
	state.release()
	size, room := int64(c.size), p.records.deferredRoom
	// No client sends a transaction's writes with other acks, and they have no reply to wait for.
	if acks != -1 || !room.TryAcquire(size) {
		defer c.bill.Waited(c.bill.Clock())
		p.confirm(c.ctx, earlier)
		return false
	}
	for i := range p.writes {
		w := &p.writes[i]
		w.data.Records, w.data.Held = bytes.Clone(w.data.Records), false // the frame is about to be reused
	}
	appended, afterwork := make(chan struct{}), c.bill.Afterwork()
	state.deferred, p.reply = appended, c.later()
	go func(ctx context.Context, conn *server.Conn) {
		p.confirm(ctx, earlier)
		afterwork.Do(func() { p.appendDeferred(conn, &state.refused) })
		room.Release(size)
		close(appended)
		p.await()
	}(c.ctx, c.conn)
	return true
}

// announce tells the partitions of the transactional writes, and reports whether any needs its coordinator.
func (p *producing) announce(c *call) (unconfirmed bool) {
	for i := range p.writes {
		w := &p.writes[i]
		b, err := batch.Next(w.data.Records)
		if w.err != nil || err != nil || !b.Transactional() {
			continue
		}
		w.data.Txn = replica.Txn{
			ID: c.produce.transactionalID, ProducerID: b.ProducerID(), ProducerEpoch: b.ProducerEpoch(),
			Adds: c.version >= firstAddingProduce, MaybeSameEpoch: c.mayMeetOlderBrokers(), Connection: c.conn.Serial,
		}
		w.atLeader(c, func() error { return w.partition.Announce(&w.data.Txn, b.BaseSequence()) })
		w.refusal, w.err = w.err, nil
		unconfirmed = unconfirmed || w.data.Txn.Unconfirmed()
	}
	return unconfirmed
}

// confirm has the coordinator add or verify all partitions that need it, in one round. It then
// waits until the earlier requests, if any, have been appended.
func (p *producing) confirm(ctx context.Context, earlier <-chan struct{}) {
	var writes []*write
	for i := range p.writes {
		if w := &p.writes[i]; w.refusal == nil && w.data.Txn.Unconfirmed() {
			writes = append(writes, w)
		}
	}
	if len(writes) > 0 {
		txn := writes[0].data.Txn
		writes = slices.DeleteFunc(writes, func(w *write) bool {
			if w.data.Txn.ProducerID != txn.ProducerID || w.data.Txn.ProducerEpoch != txn.ProducerEpoch {
				w.refusal = errSeveralProducers
			}
			return w.refusal != nil
		})
		partitions := make([]common.TopicPartition, len(writes))
		for i, w := range writes {
			partitions[i] = w.tp
		}
		for i, err := range p.records.Replicas.Verify(ctx, txn, partitions) {
			if w := writes[i]; err != nil {
				w.refusal, w.appended.LogStart = replica.ProduceRefusal(err, w.data.Version), w.partition.LogStart()
			}
		}
	}
	if earlier != nil {
		<-earlier
	}
}

var errSeveralProducers = wire.Errorf(kerr.InvalidProducerIDMapping, "The transactional records of one request must have one producer id and epoch.")

func (p *producing) appendDeferred(conn *server.Conn, refused *refusedSequences) {
	for i := range p.writes {
		w := &p.writes[i]
		if w.err != nil {
			continue
		}
		if w.err = w.refusal; w.err == nil {
			w.err = w.find()
		}
		if w.err == nil {
			w.err = w.attempt(*refused)
		}
		w.noteFailure(conn, refused)
	}
}
