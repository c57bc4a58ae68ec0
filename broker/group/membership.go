package group

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/broker/group/classic"
	"github.com/zurau-mq/zurau/broker/replica"
)

// This file passes the classic protocol's requests to the group's members, and
// turns what they ask for into the machine's effects.

func (e Join) apply(m *Machine) {
	id := e.Request.MemberID
	switch {
	case id != "" && m.Vacant():
		answer(m, e.Reply, classic.JoinError(id, kerr.UnknownMemberID))
	case !m.isConsumer():
		m.classic.Join(m.now, classic.Join(e))
	case m.consumer.Size() > 0:
		m.consumer.Join(m.now, classic.Join(e))
	case m.consumer.Unused():
		m.downgrade()
		m.classic.Join(m.now, classic.Join(e))
	default: // the log is about to say that the group is empty
		answer(m, e.Reply, classic.JoinError(id, kerr.CoordinatorLoadInProgress))
	}
}

func (e Sync) apply(m *Machine) {
	if m.isConsumer() {
		m.consumer.Sync(m.now, classic.Sync(e))
	} else {
		m.classic.Sync(m.now, classic.Sync(e))
	}
}

func (e Heartbeat) apply(m *Machine) {
	if m.isConsumer() {
		answer(m, e.Reply, m.consumer.ClassicHeartbeat(m.now, e.From))
	} else {
		answer(m, e.Reply, m.classic.Heartbeat(m.now, e.From))
	}
}

func (e Leave) apply(m *Machine) {
	if m.isConsumer() {
		m.consumer.Leave(m.now, e.Members, e.Reply)
		return
	}
	results := make([]error, len(e.Members))
	for i, who := range e.Members {
		results[i] = m.classic.Leave(m.now, who)
	}
	emptied := m.advanceClassic()
	if emptied == nil || m.offsets.Empty() {
		answer(m, e.Reply, results)
		return
	}
	// The group has become empty. The reply waits for that record, and so for its
	// stamp: a znode that is set once the last member has closed must count.
	stored := emptied.done
	emptied.done = func(err error) {
		stored(err)
		answer(m, e.Reply, results)
	}
}

// advanceClassic carries out what a classic group's members ask for. If the group has just become
// empty, it returns the write that says so.
func (m *Machine) advanceClassic() (emptied *Write) {
	out := m.classic.Advance(m.now)
	m.emit(out.Occupied, out.Answers)
	for _, r := range out.Records {
		w := m.writeOwnRecord(entryOf(r), r.Empty, func(err error) {
			m.classic.Stored(m.now, r, err)
			if err == nil && m.consumer != nil {
				m.consumer.Superseded()
			}
		})
		if r.Empty {
			emptied = w
		}
	}
	return emptied
}

// emit turns what the members of either protocol ask for, besides records, into effects.
func (m *Machine) emit(occupied bool, answers []func()) {
	if occupied {
		m.offsets.Occupied(m.now)
		m.out = append(m.out, Recheck{})
	}
	for _, send := range answers {
		m.out = append(m.out, Answer(send))
	}
}

// writeOwnRecord writes an entry with the group's own record, which may show it empty.
func (m *Machine) writeOwnRecord(entry replica.Entry, empty bool, stored func(error)) *Write {
	w := &Write{Entry: entry, committed: func(logOffset int64) { m.changed(m.offsets.MembersStored(logOffset, empty)) }}
	m.write(w, func(err error) {
		stored(err)
		if err != nil && empty {
			m.changed(m.offsets.EmptyRecordFailed())
		}
	})
	if empty {
		m.offsets.Emptied()
	}
	return w
}

// groupTombstone returns the write that deletes an empty group's own record. That is a classic group's under either protocol.
func (m *Machine) groupTombstone() *Write {
	if m.isConsumer() {
		m.downgrade()
	}
	r := m.classic.Delete()
	return &Write{Entry: entryOf(r), committed: func(int64) {
		m.classic.Deleted(r)
		if m.consumer != nil {
			m.consumer.Superseded()
		}
	}}
}

func entryOf(r *classic.Record) replica.Entry {
	return replica.Entry{Records: []replica.Record{r.Record}}
}
