package replica

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/logstore/producers"
	"github.com/zurau-mq/zurau/net/wire"
)

// firstAbortableProduce is the first version of Produce that knows TRANSACTION_ABORTABLE.
const firstAbortableProduce = 11

// Verifier asks a transaction's coordinator whether partitions belong to it, or has them added.
type Verifier interface {
	// Verify blocks, and returns the coordinator's error for each partition as it is.
	Verify(ctx context.Context, t Txn, partitions []common.TopicPartition) []error
}

// Txn is the transaction of one write to one partition.
type Txn struct {
	ID            string
	ProducerID    int64
	ProducerEpoch int16
	// Adds is version 2, in which the write itself adds its partition to the transaction.
	Adds bool
	// MaybeSameEpoch says that the coordinator may be an older broker, which raises no epoch. What is open in the
	// partition may then be the last transaction, so every write that Adds asks, and waits there for the markers.
	MaybeSameEpoch bool
	// Connection rises in the order in which the broker accepted connections.
	Connection uint64

	guard   producers.Guard
	arrived producers.Moment
}

// Unconfirmed reports whether the write must wait for Verify.
func (t *Txn) Unconfirmed() bool { return t.guard != 0 || t.Adds && t.MaybeSameEpoch }

// Announce tells the partition that a write in t has arrived, with that first sequence number. It does
// not block. The log checks as it appends that no marker has ended the transaction since.
func (p *Partition) Announce(t *Txn, sequence int32) error {
	if err := p.leading(); err != nil {
		return err
	}
	t.arrived = p.log.Now()
	if p.m.verifies(t) {
		t.guard = p.log.BeginVerification(t.ProducerID, t.ProducerEpoch, sequence)
	}
	return nil
}

// Verify blocks while the coordinator of t confirms or adds partitions, and returns its error for each.
func (m *Manager) Verify(ctx context.Context, t Txn, partitions []common.TopicPartition) []error {
	return m.verifier.Verify(ctx, t, partitions)
}

func (m *Manager) verifies(t *Txn) bool {
	return m.verifier != nil && (t.Adds || m.config.Broker().TransactionPartitionVerificationEnable)
}

// terms says on what conditions the log takes a write in t.
func (m *Manager) terms(t *Txn) producers.Terms {
	if t.Adds {
		return producers.Terms{Verify: m.verifies(t), Guard: t.guard, Raised: true} // its epoch tells its transaction
	}
	return producers.Terms{Verify: m.verifies(t), Guard: t.guard, Arrived: t.arrived, Connection: t.Connection}
}

// ProduceRefusal turns a failed verification into an error that producers of that version handle.
func ProduceRefusal(err error, version int16) error {
	var code *kerr.Error
	if !errors.As(err, &code) {
		code = kerr.NetworkException
	}
	switch code {
	case kerr.TransactionAbortable, kerr.InvalidTxnState:
		if code == kerr.InvalidTxnState || version < firstAbortableProduce {
			return wire.Errorf(kerr.InvalidTxnState, "Partition was not added to the transaction")
		}
	case kerr.ConcurrentTransactions, kerr.NetworkException, kerr.CoordinatorLoadInProgress,
		kerr.CoordinatorNotAvailable, kerr.NotCoordinator, kerr.OperationNotAttempted:
		// Old producers retry this code, and give up on the coordinator's.
		return wire.Errorf(kerr.NotEnoughReplicas, "The transaction's coordinator could not confirm the partition: %s.", code.Message)
	}
	return err
}
