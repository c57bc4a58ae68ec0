package group

import (
	"time"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/group/classic"
	"github.com/zurau-mq/zurau/broker/group/consumer"
	"github.com/zurau-mq/zurau/broker/group/offsets"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/broker/replica"
)

// Event is an input of a Machine. An event's Reply is called exactly once, by
// an Answer. The machine keeps the slices that it is given.
type Event interface{ apply(*Machine) }

// Start follows the replay of the log.
type Start struct{}

// Tick says that the machine's Deadline has come.
type Tick struct{}

// Stop says that the broker no longer coordinates the group. It is the last event.
type Stop struct{}

// The parts' types that a Machine's events and answers are made of.
type (
	Identity = classic.Identity
	Offset   = offsets.Offset
	Fetched  = offsets.Fetched
)

// Join is a JoinGroup request.
type Join classic.Join

// Sync is a SyncGroup request.
type Sync classic.Sync

// Heartbeat is a Heartbeat request.
type Heartbeat struct {
	From  Identity
	Reply func(error)
}

// ConsumerHeartbeat is a ConsumerGroupHeartbeat request. The event is a pointer to it.
type ConsumerHeartbeat consumer.Heartbeat

// Leave is a LeaveGroup request. Reply gets one result for each member.
type Leave struct {
	Members []Identity
	Reply   func([]error)
}

// Commit is an OffsetCommit request or, with a Txn, a TxnOffsetCommit request.
type Commit struct {
	From    Identity
	Offsets []Offset
	Txn     *replica.Txn
	// OldVersion says that it is an OffsetCommit from before Kafka 4's group protocol.
	OldVersion bool
	// Connection rises in the order in which connections were accepted.
	Connection uint64
	Reply      func(error)
}

// Marker says that the log has committed the end of a producer's transaction.
// Markers and successful Written events must come in log order.
type Marker offsets.Marker

// Delete is a DeleteGroups request.
type Delete struct{ Reply func(error) }

// DeleteOffsets is an OffsetDelete request.
type DeleteOffsets struct {
	Partitions []common.TopicPartition
	Reply      func(OffsetsDeleted)
}

// OffsetsDeleted is the result of DeleteOffsets.
type OffsetsDeleted struct {
	Err  error
	Kept []common.TopicPartition // because the group subscribes to their topics
}

// TopicsDeleted says that topics no longer exist. The value is true if no new topic has
// the name, so that the znodes which others wrote under it must go too.
type TopicsDeleted map[offsets.Topic]bool

// Label gives topics' ids, by name, to the offsets that were committed without one.
type Label map[string]metadata.TopicID

// Expire drops the offsets that are past their retention, and then the group if it is empty.
type Expire struct{}

// Adopt offers the external offsets found by a read of ZooKeeper that began at
// ReadAt. Reply is called once those that count are committed.
type Adopt struct {
	Offsets []offsets.External
	ReadAt  time.Time
	Reply   func(error)
}

// Written is the outcome of a Write. An error means that nothing was appended,
// or that the leader epoch is over.
type Written struct {
	Write  *Write
	Offset int64 // in the log
	Err    error
}

// Effect is an output of a Machine: an Answer, a *Write, Changed, Erase, Recheck or Assigned.
type Effect interface{ effect() }

// Answer replies to a request when it is called.
type Answer func()

// Write asks for one batch to be appended to the group's partition of the log.
type Write struct {
	Entry replica.Entry

	change *offsets.Change // nil for the group's own record
	// committed is called even after a timeout, so that memory never differs from the log.
	committed func(logOffset int64)
	// done is called once, with the outcome or the timeout, and is nil after that.
	done     func(error)
	deadline time.Time
}

// Changed lists partitions whose committed offset has changed or gone, or may need a new stamp.
type Changed []common.TopicPartition

// Erase asks for znodes to be removed, whoever wrote them.
type Erase struct {
	All        bool
	Partitions []common.TopicPartition
}

// Recheck asks for the group's znodes to be read, and offered in an Adopt.
type Recheck struct{}

// Assigned says that the coordinator has divided the group's partitions anew.
type Assigned struct{}

func (Assigned) effect() {}
func (Answer) effect()   {}
func (*Write) effect()   {}
func (Changed) effect()  {}
func (Erase) effect()    {}
func (Recheck) effect()  {}
