package group

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/group/classic"
)

func (e Delete) apply(m *Machine) {
	switch {
	case m.Vacant():
		answer(m, e.Reply, error(kerr.GroupIDNotFound))
	case m.members.Size() > 0 || m.isConsumer() && !m.consumer.Unused():
		answer(m, e.Reply, error(kerr.NonEmptyGroup))
	default:
		m.writeAll(append(m.tombstones(m.offsets.Partitions(), true), m.groupTombstone()), func(err error) {
			if err == nil {
				m.out = append(m.out, Erase{All: true})
			}
			answer(m, e.Reply, err)
		})
	}
}

func (e DeleteOffsets) apply(m *Machine) {
	switch {
	case m.Vacant():
		answer(m, e.Reply, OffsetsDeleted{Err: kerr.GroupIDNotFound})
	case m.members.Size() > 0 && m.members.Listed().ProtocolType != classic.ConsumerProtocol:
		answer(m, e.Reply, OffsetsDeleted{Err: kerr.NonEmptyGroup})
	default:
		var deleted, kept []common.TopicPartition
		for _, tp := range e.Partitions {
			if m.members.Subscribes(tp.Topic) {
				kept = append(kept, tp)
			} else {
				deleted = append(deleted, tp)
			}
		}
		m.deleteOffsets(m.tombstones(deleted, true), func(err error) { answer(m, e.Reply, OffsetsDeleted{err, kept}) })
	}
}

func (e TopicsDeleted) apply(m *Machine) {
	if m.offsets.Deleting() {
		return // the event is repeated for as long as any of the offsets is left
	}
	var erased, replaced []common.TopicPartition
	for tp, topic := range m.offsets.Topics {
		if erase, gone := e[topic]; erase {
			erased = append(erased, tp)
		} else if gone {
			replaced = append(replaced, tp)
		}
	}
	slices.SortFunc(erased, common.TopicPartition.Compare)
	slices.SortFunc(replaced, common.TopicPartition.Compare)
	m.deleteOffsets(append(m.tombstones(erased, true), m.tombstones(replaced, false)...), func(error) {})
}

func (Expire) apply(m *Machine) {
	if m.unused() && m.members.HasRecord() {
		m.write(m.groupTombstone(), nil)
		return
	}
	m.deleteOffsets(m.tombstones(m.offsets.Expired(m.now, m.settings.OffsetsRetention), false), func(error) {})
}

// deleteOffsets writes offsets' tombstones, and after them that of a group which has nothing else.
func (m *Machine) deleteOffsets(tombstones []*Write, done func(error)) {
	m.writeAll(tombstones, func(err error) {
		if err != nil || len(tombstones) == 0 || !m.unused() || !m.members.HasRecord() {
			done(err)
			return
		}
		// The offsets are gone, whatever becomes of the group's tombstone.
		m.write(m.groupTombstone(), func(error) { done(nil) })
	})
}

// tombstones returns the writes that delete offsets. Their copies in ZooKeeper
// always follow. With erase, so do the znodes that someone else has written.
func (m *Machine) tombstones(partitions []common.TopicPartition, erase bool) []*Write {
	writes := writesOf(m.offsets.Delete(partitions))
	if erase {
		for _, w := range writes {
			w.committed = func(int64) { m.out = append(m.out, Erase{Partitions: w.change.Removed}) }
		}
	}
	return writes
}
