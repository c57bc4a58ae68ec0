package txn

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/coordinator"
	"github.com/zurau-mq/zurau/broker/replica"
	"github.com/zurau-mq/zurau/logstore/batch"
)

// newestValue is the last version of a value in __transaction_state. Keys, and
// the values that we write, are of version 0.
const newestValue = 1

// handoverHeader holds a Handover. Kafka 4 has tags for that in values of version 1, at which older
// brokers stop loading or lose them; a header they ignore.
const handoverHeader = "handover"

// storedHandover is that header's value, big-endian.
type storedHandover struct {
	Version  int8
	Handover Handover
}

const handoverVersion = 1

// record returns the record of a status: for Dead, a tombstone.
func (m *Machine) record(s Status) replica.Record {
	key := (&kmsg.TxnMetadataKey{TransactionalID: m.id}).AppendTo(nil)
	if s.State == kmsg.TransactionStateDead {
		return replica.Record{Key: key}
	}
	value := kmsg.TxnMetadataValue{
		ProducerID: s.ID, ProducerEpoch: s.Epoch, TimeoutMillis: int32(s.Timeout.Milliseconds()), State: s.State,
		LastUpdateTimestamp: s.UpdateTime, StartTimestamp: s.StartTime,
	}
	if s.State != kmsg.TransactionStateEmpty {
		value.Topics = []kmsg.TxnMetadataValueTopic{} // Kafka reads a null list only in that state
	}
	for topic, partitions := range coordinator.ByTopic(s.Partitions) {
		value.Topics = append(value.Topics, kmsg.TxnMetadataValueTopic{Topic: topic, Partitions: partitions})
	}
	record := replica.Record{Key: key, Value: value.AppendTo(nil)}
	if s.Handover != nil {
		data, _ := binary.Append(nil, binary.BigEndian, storedHandover{handoverVersion, *s.Handover}) // its size is fixed
		record.Headers = []batch.Header{{Key: []byte(handoverHeader), Value: data}}
	}
	return record
}

// Replay builds machines from the records of one partition of __transaction_state.
type Replay struct {
	Transactions map[string]*Machine
	expiration   time.Duration
}

// NewReplay starts at an empty log.
func NewReplay(expiration time.Duration) *Replay {
	return &Replay{map[string]*Machine{}, expiration}
}

// Record applies the log's next record. It skips kinds of key that it does not know, as Kafka does.
func (r *Replay) Record(record replica.Record) error {
	keyData, valueData := record.Key, record.Value
	if coordinator.Version(keyData) != 0 {
		return nil
	}
	var key kmsg.TxnMetadataKey
	if err := key.ReadFrom(keyData); err != nil {
		return err
	}
	id := key.TransactionalID
	if valueData == nil {
		delete(r.Transactions, id)
		return nil
	}
	var value kmsg.TxnMetadataValue
	if err := coordinator.ReadValue(valueData, newestValue, value.ReadFrom); err != nil {
		return fmt.Errorf("the record of transactional id %q: %w", id, err)
	}
	if value.State < kmsg.TransactionStateEmpty || value.State > kmsg.TransactionStateDead {
		return fmt.Errorf("the record of transactional id %q has the unknown state %d", id, value.State)
	}
	status := Status{
		Producer: Producer{value.ProducerID, value.ProducerEpoch}, State: value.State,
		Timeout: time.Duration(value.TimeoutMillis) * time.Millisecond, StartTime: value.StartTimestamp, UpdateTime: value.LastUpdateTimestamp,
	}
	for _, t := range value.Topics {
		status.Partitions = coordinator.AppendPartitions(status.Partitions, t.Topic, t.Partitions)
	}
	for _, h := range record.Headers {
		var stored storedHandover
		if _, err := binary.Decode(h.Value, binary.BigEndian, &stored); err == nil && string(h.Key) == handoverHeader && stored.Version == handoverVersion {
			status.Handover = &stored.Handover
		}
	}
	slices.SortFunc(status.Partitions, common.TopicPartition.Compare)
	if r.Transactions[id] == nil {
		r.Transactions[id] = NewMachine(id, r.expiration)
	}
	r.Transactions[id].status = status
	return nil
}
