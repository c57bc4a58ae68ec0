package txn

import (
	"errors"
	"time"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/replica"
)

var (
	// ErrNeedsProducerID asks for Init or End to be sent again with a FreshID.
	ErrNeedsProducerID = errors.New("the transactional id needs a new producer id")
	// ErrDelayed refuses an EndTxn that may belong to an earlier transaction.
	// Its connection must be closed without a reply.
	ErrDelayed = errors.New("EndTxn came on a connection older than the one that began the transaction")
)

// Producer is a producer id in one of its epochs.
type Producer struct {
	ID    int64
	Epoch int16
}

// Event is an input of a Machine. An event's Reply is called exactly once, by an Answer.
type Event interface{ apply(*Machine) }

// Start follows the replay of the log.
type Start struct{}

// Tick says that the machine's Deadline has come.
type Tick struct{}

// Stop says that the broker no longer coordinates the id. It is the last event.
type Stop struct{}

// Init is an InitProducerId request.
type Init struct {
	Timeout time.Duration
	Current *Producer // if a running producer asks for its next epoch
	FreshID *int64    // a producer id that nobody has
	Reply   func(Granted)
}

// Granted is the result of Init and End: who the producer is from now on.
type Granted struct {
	Producer
	Err error
}

// Add is an AddPartitionsToTxn or AddOffsetsToTxn request, from the producer or, in version 2, from a partition's leader.
type Add struct {
	Producer   Producer
	Partitions []common.TopicPartition
	Connection uint64 // rises in the order in which the broker accepted connections; 0 if not the producer's
	Reply      func(error)
}

// End is an EndTxn request.
type End struct {
	Producer Producer
	Commit   bool
	// RaisesEpoch is version 2: the next transaction gets the next epoch, so that
	// no delayed request of this one can pass for one of its own.
	RaisesEpoch bool
	// AfterMarkers holds the reply back until the markers are written. An older broker would take the
	// next transaction's first write, which in version 2 nothing else delays, for one of this.
	AfterMarkers bool
	Connection   uint64
	FreshID      *int64
	Reply        func(Granted)
}

// Written is the outcome of a Write. An error means that nothing was appended,
// or that the leader epoch is over.
type Written struct {
	Write *Write
	Err   error
}

// Marked says that all of the last Markers are committed.
type Marked struct{}

// Effect is an output of a Machine.
type Effect interface{ effect() }

// Answer replies to a request when it is called.
type Answer func()

// Write asks for one batch to be appended to the id's partition of the log.
type Write struct {
	Entry replica.Entry

	next     Status
	previous Producer
	began    uint64
	done     func(error)
	deadline time.Time
}

// Markers asks for a marker in each partition, tried until it is committed or
// the partition is deleted. The coordinator epoch is the log's leader epoch.
type Markers struct {
	Producer Producer
	Commit   bool
	// Raised says that the transaction wrote in an epoch below Producer's, and that the next may write in that.
	Raised     bool
	Partitions []common.TopicPartition
}

func (Answer) effect()  {}
func (*Write) effect()  {}
func (Markers) effect() {}
