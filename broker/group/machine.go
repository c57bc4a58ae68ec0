// Package group is the group coordinator. It routes each request to the part of
// a group that serves it: membership to the group's protocol (package classic or
// consumer), and offsets to their store (package offsets). It writes the parts'
// records to __consumer_offsets, and has package zkcopy copy the offsets to ZooKeeper.
//
// A Machine is one group. It does no I/O, reads no clock and is not safe for
// concurrent use. The Coordinator steps each under a lock of its own, in the
// caller's goroutine, and runs the effects in order after unlocking.
//
// A commit goes from Coordinator.Commit to its machine. The protocol admits it, the
// store encodes it, and the machine asks for a Write. The shard appends that, and hands
// the outcome back as Written. The machine then reports what has Changed, and answers.
package group

import (
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/coordinator"
	"github.com/zurau-mq/zurau/broker/group/classic"
	"github.com/zurau-mq/zurau/broker/group/consumer"
	"github.com/zurau-mq/zurau/broker/group/offsets"
	"github.com/zurau-mq/zurau/broker/metadata"
)

// Settings are the broker's settings that a Machine follows.
type Settings struct {
	InitialRebalanceDelay time.Duration
	MaxSize               int
	CommitTimeout         time.Duration
	OffsetsRetention      time.Duration
	Consumer              consumer.Settings
	// OffsetsTopicID is the id of __consumer_offsets itself.
	OffsetsTopicID metadata.TopicID
}

// membership is what the protocols have in common.
type membership interface {
	offsets.Members
	Size() int
	Unused() bool
	HasRecord() bool
	Listed() kmsg.ListGroupsResponseGroup
	Describe() kmsg.DescribeGroupsResponseGroup
}

// Machine is one group: its members, its offsets, and their writes to the log.
type Machine struct {
	id       string
	settings *Settings
	classic  *classic.Group
	consumer *consumer.Group      // nil until the group has had that protocol
	members  struct{ membership } // the one of those two that the group has now
	offsets  *offsets.Store

	writes []*Write          // appended and not yet committed
	alarm  coordinator.Alarm // for their deadlines
	now    time.Time         // of the running step
	out    []Effect          // of the running step
}

// NewMachine returns a group that does not exist yet. Events, or a Replay
// followed by Start, create it.
func NewMachine(id string, settings *Settings) *Machine {
	m := &Machine{id: id, settings: settings}
	m.classic = classic.New(id, classic.Settings{InitialRebalanceDelay: settings.InitialRebalanceDelay, MaxSize: settings.MaxSize})
	m.offsets = offsets.NewStore(id, settings.OffsetsTopicID, &m.members)
	m.chooseMembers()
	return m
}

// Step applies one event and appends its effects to out. They must be run in order.
func (m *Machine) Step(now time.Time, ev Event, out []Effect) []Effect {
	m.now, m.out = now, out
	ev.apply(m)
	m.advanceConsumers()
	m.advanceClassic()
	out, m.out = m.out, nil
	return out
}

// Deadline is when the machine next needs a Tick, or zero for never.
func (m *Machine) Deadline() time.Time {
	earliest := m.alarm
	if at := m.classic.Deadline(); !at.IsZero() {
		earliest.Set(at)
	}
	if m.consumer != nil && !m.consumer.Deadline().IsZero() {
		earliest.Set(m.consumer.Deadline())
	}
	return earliest.At()
}

// Vacant reports that the group does not exist, so the machine may be dropped.
func (m *Machine) Vacant() bool {
	return m.unused() && !m.members.HasRecord() && (m.consumer == nil || m.consumer.Unused())
}

// unused reports that nothing is left of the group, except perhaps its record.
func (m *Machine) unused() bool { return m.members.Unused() && m.offsets.Empty() && len(m.writes) == 0 }

// answer queues a reply behind the effects so far.
func answer[T any](m *Machine, to func(T), result T) {
	m.out = append(m.out, Answer(func() { to(result) }))
}

func (m *Machine) changed(partitions []common.TopicPartition) {
	if len(partitions) > 0 {
		m.out = append(m.out, Changed(partitions))
	}
}

func (Start) apply(m *Machine) {
	m.offsets.Start()
	m.classic.Start(m.now)
	if m.consumer != nil {
		m.consumer.Start(m.now)
	}
}

func (Tick) apply(m *Machine) {
	m.classic.Tick(m.now)
	if m.consumer != nil {
		m.consumer.Tick(m.now)
	}
	m.alarm.Clear()
	for _, w := range m.writes {
		if w.done != nil && m.alarm.Due(m.now, w.deadline) {
			w.finish(kerr.RequestTimedOut)
		}
	}
}

func (Stop) apply(m *Machine) {
	m.classic.Stop()
	if m.consumer != nil {
		m.consumer.Stop()
	}
	for len(m.writes) > 0 {
		Written{Write: m.writes[0], Err: kerr.NotCoordinator}.apply(m)
	}
}

// write sends w to the log. Its outcome comes back as a Written event. done may be nil.
func (m *Machine) write(w *Write, done func(error)) {
	w.done, w.deadline = done, m.now.Add(m.settings.CommitTimeout)
	m.alarm.Set(w.deadline)
	m.writes = append(m.writes, w)
	m.out = append(m.out, w)
}

// writeAll sends several writes, and calls done when all have ended, with the first error.
func (m *Machine) writeAll(writes []*Write, done func(error)) {
	left := len(writes)
	if left == 0 {
		done(nil)
	}
	var first error
	for _, w := range writes {
		m.write(w, func(err error) {
			left, first = left-1, cmp.Or(first, err)
			if left == 0 {
				done(first)
			}
		})
	}
}

// writesOf returns the writes that make changes to the offsets.
func writesOf(changes []*offsets.Change) (writes []*Write) {
	for _, c := range changes {
		writes = append(writes, &Write{Entry: c.Entry, change: c})
	}
	return writes
}

func (w *Write) finish(err error) {
	if done := w.done; done != nil {
		w.done = nil
		done(err)
	}
}

func (e Written) apply(m *Machine) {
	w := e.Write
	i := slices.Index(m.writes, w)
	if i < 0 {
		return
	}
	m.writes = slices.Delete(m.writes, i, i+1)
	if e.Err != nil {
		m.offsets.Discard(w.change)
		w.finish(coordinator.WriteError(e.Err))
		return
	}
	if w.committed != nil {
		w.committed(e.Offset)
	}
	if w.change != nil {
		m.changed(m.offsets.Apply(w.change, e.Offset))
	}
	w.finish(nil)
}
