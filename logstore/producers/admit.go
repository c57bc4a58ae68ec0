package producers

import (
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/logstore/batch"
)

// ErrDelayed refuses a write that may belong to an earlier transaction. Its connection must be closed
// without a reply, so that a producer which does mean it sends it again.
var ErrDelayed = fmt.Errorf("%w: the write came on a connection older than the one that began the transaction", kerr.RequestTimedOut)

// Terms is what decides, besides the batch itself, whether a transactional batch or a marker may be appended.
type Terms struct {
	// Verify demands Guard of a transaction's first write.
	Verify bool
	Guard  Guard
	// Raised says that each of the producer's transactions has an epoch of its own, and its markers the next.
	Raised bool
	// Arrived, if set, keeps the write out of a transaction that began after
	// a marker which has been written since.
	Arrived Moment
	// Connection, if set, keeps the write out of a transaction that began on a newer one.
	Connection uint64
}

// Duplicate is the first copy of a batch that was sent again.
type Duplicate struct{ First, Last, Timestamp int64 }

// Admit says whether a leader may append a batch. If the batch is a retry, it
// returns where the first copy is, and nothing is to be written. A coordinator's
// sequence numbers are not checked.
func (s *State) Admit(b batch.Batch, fromCoordinator bool, w Terms) (*Duplicate, error) {
	id, epoch := b.ProducerID(), b.ProducerEpoch()
	p := s.byID[id]
	if p != nil && p.epoch == epoch && !fromCoordinator {
		for _, sent := range p.recent {
			if sent.lastSequence == b.LastSequence() && sent.delta == b.LastOffsetDelta() {
				return &Duplicate{sent.lastOffset - int64(sent.delta), sent.lastOffset, sent.timestamp}, nil
			}
		}
	}
	if p != nil && epoch < p.epoch {
		return nil, batch.Errorf(kerr.InvalidProducerEpoch, "Epoch %d of producer %d is older than its epoch %d here.", epoch, id, p.epoch)
	}
	inTxn := p != nil && p.txnStart >= 0
	if err := s.admitToTransaction(b, p, w); err != nil {
		return nil, err
	}
	if b.Control() {
		return nil, admitMarker(b, p)
	}
	if !fromCoordinator {
		if err := s.admitSequence(b, p); err != nil {
			return nil, err
		}
	}
	if inTxn && !b.Transactional() {
		return nil, batch.Errorf(kerr.InvalidTxnState, "Producer %d has an open transaction, and this write is outside it.", id)
	}
	return nil, nil
}

// admitToTransaction keeps writes and markers from a transaction that is not theirs.
func (s *State) admitToTransaction(b batch.Batch, p *producer, w Terms) error {
	id, open := b.ProducerID(), p.openIn(b.ProducerEpoch())
	switch {
	case w.Verify && !open && (w.Guard == 0 || w.Guard != s.verifying[id].guard):
		if w.Raised {
			// The marker that voided the guard may be a repeated one. The coordinator will tell at the retry.
			return batch.Errorf(kerr.NotEnoughReplicas, "A marker of producer %d came while the partition was being added.", id)
		}
		return batch.Errorf(kerr.InvalidTxnState, "Record was not part of an ongoing transaction")
	case p == nil || p.txnStart < 0:
	case open && w.Raised && b.Control():
		return batch.Errorf(kerr.InvalidProducerEpoch, "The marker ends a transaction of producer %d before the one that is open.", id)
	case w.Arrived > 0 && p.ended >= w.Arrived:
		code := kerr.InvalidTxnState
		if b.Control() {
			code = kerr.RequestTimedOut // a coordinator that still means it sends it again
		}
		return batch.Errorf(code, "The transaction of producer %d ended while this write waited, and another has begun.", id)
	case open && w.Connection > 0:
		if t := s.txnAt(p.txnStart); t != nil && w.Connection < t.connection {
			return ErrDelayed
		}
	}
	return nil
}

// CameOn notes the connection of a batch that a leader has appended, if it began a transaction.
func (s *State) CameOn(b batch.Batch, connection uint64) {
	if t := s.txnAt(b.BaseOffset()); t != nil {
		t.connection = connection
	}
}

func admitMarker(b batch.Batch, p *producer) error {
	m, err := b.Marker()
	if err == nil && p != nil && m.CoordinatorEpoch < p.coordinatorEpoch {
		return batch.Errorf(kerr.TransactionCoordinatorFenced, "Coordinator epoch %d of producer %d is older than %d.",
			m.CoordinatorEpoch, b.ProducerID(), p.coordinatorEpoch)
	}
	return err
}

func (s *State) admitSequence(b batch.Batch, p *producer) error {
	id, sequence := b.ProducerID(), b.BaseSequence()
	var expected int32
	switch v, verifying := s.verifying[id]; {
	case verifying && v.epoch == b.ProducerEpoch() && sequence > v.lowestSequence:
		expected = v.lowestSequence
	case p == nil:
		return s.pool.admit() // an unknown producer may have expired, so it may start anywhere
	case p.epoch != b.ProducerEpoch():
		expected = 0
	default:
		expected = (p.last().lastSequence + 1) & math.MaxInt32
	}
	if sequence != expected {
		return batch.Errorf(kerr.OutOfOrderSequenceNumber, "Producer %d sent sequence number %d where %d is next.", id, sequence, expected)
	}
	return nil
}
