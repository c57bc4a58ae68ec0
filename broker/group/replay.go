package group

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/coordinator"
	"github.com/zurau-mq/zurau/broker/group/classic"
	"github.com/zurau-mq/zurau/broker/group/consumer"
	"github.com/zurau-mq/zurau/broker/group/offsets"
	"github.com/zurau-mq/zurau/logstore/batch"
)

// Replay builds groups from the batches of one partition of __consumer_offsets.
type Replay struct {
	// Groups holds every group that a record has named, deleted ones too.
	Groups map[string]*Machine

	settings *Settings
	codec    *batch.Codec
	open     openTransactions
}

// openTransactions holds, by producer id, the groups with staged offsets.
type openTransactions map[int64]map[string]bool

func (o openTransactions) add(producerID int64, group string) {
	if o[producerID] == nil {
		o[producerID] = map[string]bool{}
	}
	o[producerID][group] = true
}

func (o openTransactions) take(producerID int64) map[string]bool {
	defer delete(o, producerID)
	return o[producerID]
}

// NewReplay starts at an empty log.
func NewReplay(settings *Settings, codec *batch.Codec) *Replay {
	return &Replay{Groups: map[string]*Machine{}, settings: settings, codec: codec, open: openTransactions{}}
}

// Batch applies the log's next batch.
func (r *Replay) Batch(b batch.Batch) error {
	if !b.Control() {
		return coordinator.EachRecord(r.codec, b, func(record *batch.Record) error { return r.record(b, record) })
	}
	if b.Count() == 0 {
		return nil // compaction has taken the marker, after its transaction's records
	}
	marker, err := b.Marker()
	for id := range r.open.take(b.ProducerID()) {
		r.Groups[id].offsets.RestoreMarker(offsets.Marker{ProducerID: b.ProducerID(), Commit: marker.Commit, Offset: b.BaseOffset()}, b.MaxTimestamp())
	}
	return err
}

func (r *Replay) group(id string) *Machine {
	m := r.Groups[id]
	if m == nil {
		m = NewMachine(id, r.settings)
		r.Groups[id] = m
	}
	return m
}

// record passes a record to the part of its group that wrote it. A key's version is
// its kind, and unknown kinds are skipped, as in Kafka.
func (r *Replay) record(b batch.Batch, record *batch.Record) error {
	switch coordinator.Version(record.Key) {
	case 0, offsets.KeyVersion:
		var key kmsg.OffsetCommitKey
		if err := key.ReadFrom(record.Key); err != nil {
			return err
		}
		if b.Transactional() {
			r.open.add(b.ProducerID(), key.Group)
		}
		return r.group(key.Group).offsets.Restore(b, common.TopicPartition{Topic: key.Topic, Partition: key.Partition}, record)
	case classic.KeyVersion:
		var key kmsg.GroupMetadataKey
		if err := key.ReadFrom(record.Key); err != nil {
			return err
		}
		if err := r.group(key.Group).restoreOwnRecord(b.BaseOffset(), record); err != nil {
			return fmt.Errorf("the record of group %q: %w", key.Group, err)
		}
	case consumer.KeyVersion:
		group, member, err := consumer.ReadMemberKey(record.Key)
		if err != nil {
			return err
		}
		return r.group(group).consumerPart().RestoreMember(member, record)
	}
	return nil
}

// restoreOwnRecord applies the group's own record, which also says which protocol it has.
func (m *Machine) restoreOwnRecord(batchOffset int64, record *batch.Record) error {
	roster, err := classic.ReadRoster(record.Value)
	if err != nil {
		return err
	}
	isConsumer, err := consumer.IsOwnRecord(record)
	if err != nil {
		return err
	}
	if isConsumer {
		m.consumerPart().RestoreOwn(roster)
		m.classic.HandOver()
	} else {
		m.classic.Restore(roster)
		if m.consumer != nil {
			m.consumer.RestoreOwn(classic.Roster{})
		}
	}
	m.chooseMembers()
	if record.Value != nil {
		m.offsets.RestoreMembers(batchOffset)
	}
	return nil
}
