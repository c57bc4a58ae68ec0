package txn

import (
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
)

// lastEpoch is the highest epoch that a producer gets. One more is left to fence it.
const lastEpoch = math.MaxInt16 - 1

func (e Init) apply(m *Machine) { m.submit(e) }
func (e Add) apply(m *Machine)  { m.submit(e) }
func (e End) apply(m *Machine)  { m.submit(e) }

func (e Init) fail(m *Machine, err error) { m.grant(e.Reply, noProducer(), err) }
func (e Add) fail(m *Machine, err error)  { m.answer(e.Reply, err) }
func (e End) fail(m *Machine, err error)  { m.grant(e.Reply, noProducer(), err) }

func (m *Machine) answer(reply func(error), err error) {
	m.out = append(m.out, Answer(func() { reply(err) }))
}

func (m *Machine) grant(reply func(Granted), p Producer, err error) {
	if err != nil {
		p = noProducer()
	}
	m.out = append(m.out, Answer(func() { reply(Granted{p, err}) }))
}

func (e Init) try(m *Machine) bool {
	if !m.idle() {
		return false
	}
	s := m.status
	exists := s.State != kmsg.TransactionStateDead
	switch {
	case exists && e.Current != nil && *e.Current == m.previous && s.State == kmsg.TransactionStateEmpty:
		m.grant(e.Reply, s.Producer, nil) // it missed the reply
	case exists && e.Current != nil && *e.Current != s.Producer:
		e.fail(m, kerr.ProducerFenced)
	case s.State == kmsg.TransactionStateOngoing:
		m.fence(false, func(err error) {
			if err != nil {
				e.fail(m, err)
			} else {
				m.submit(e)
			}
		})
	case exists && s.Epoch < lastEpoch:
		e.grant(m, Producer{s.ID, s.Epoch + 1})
	case e.FreshID == nil:
		e.fail(m, ErrNeedsProducerID)
	default:
		e.grant(m, Producer{ID: *e.FreshID})
	}
	return true
}

func (e Init) grant(m *Machine, p Producer) {
	w := m.transition(Status{Producer: p, State: kmsg.TransactionStateEmpty, Timeout: e.Timeout, StartTime: -1}, func(err error) {
		m.grant(e.Reply, p, err)
	})
	w.previous = noProducer()
	if e.Current != nil {
		w.previous = *e.Current
	}
}

func (e Add) try(m *Machine) bool {
	if err := m.check(e.Producer); err != nil {
		e.fail(m, err)
		return true
	}
	if w := m.adding; w != nil {
		// In version 2 each leader adds its own partitions. Those that waited together share a write.
		w.next.Partitions = union(w.next.Partitions, e.Partitions)
		w.Entry.Records[len(w.Entry.Records)-1] = m.record(w.next)
		earlier := w.done
		w.done = func(err error) { earlier(err); m.answer(e.Reply, err) }
		return true
	}
	if !m.idle() {
		return false
	}
	next, began := m.status, m.began
	if next.State != kmsg.TransactionStateOngoing {
		next.State, next.StartTime, next.Handover, began = kmsg.TransactionStateOngoing, m.now.UnixMilli(), nil, e.Connection
	} else if e.Connection == 0 && !slices.ContainsFunc(e.Partitions, func(tp common.TopicPartition) bool { return !m.includes(tp) }) {
		// A leader may ask at every write. The producer's own repetition is logged: see End.confirm.
		m.answer(e.Reply, nil)
		return true
	}
	next.Partitions = union(next.Partitions, e.Partitions)
	m.adding = m.transition(next, func(err error) { m.answer(e.Reply, err) })
	m.adding.began = began
	return true
}

func union(a, b []common.TopicPartition) []common.TopicPartition {
	all := slices.Concat(a, b)
	slices.SortFunc(all, common.TopicPartition.Compare)
	return slices.Compact(all)
}

func (e End) try(m *Machine) bool {
	s := m.status
	prepare, complete := kmsg.TransactionStatePrepareAbort, kmsg.TransactionStateCompleteAbort
	if e.Commit {
		prepare, complete = kmsg.TransactionStatePrepareCommit, kmsg.TransactionStateCompleteCommit
	}
	endedSo := s.State == prepare || s.State == complete
	repeated := e.RaisesEpoch && s.Handover != nil && e.Producer == s.Handover.From
	if err := m.check(e.Producer); err != nil && !repeated {
		e.fail(m, err)
		return true
	}
	switch {
	case m.write != nil, repeated && e.AfterMarkers && m.decided():
		return false
	case repeated && endedSo:
		m.grant(e.Reply, s.Handover.To, nil) // it missed the reply
	case repeated:
		e.fail(m, kerr.InvalidTxnState)
	case s.State == kmsg.TransactionStateOngoing && !e.RaisesEpoch && e.Connection < m.began:
		e.fail(m, ErrDelayed)
	case s.State == kmsg.TransactionStateOngoing:
		e.decide(m, prepare)
	case e.RaisesEpoch && !e.Commit && m.decided():
		return false
	case e.RaisesEpoch && !e.Commit:
		// The producer cannot know whether a write has begun the transaction, or still will.
		e.decide(m, complete)
	case endedSo && s.Handover == nil && m.decided():
		return false
	case endedSo && s.Handover == nil:
		e.confirm(m)
	default:
		e.fail(m, kerr.InvalidTxnState)
	}
	return true
}

// confirm answers the repetition of an end that kept the epoch. To a coordinator that has been
// replaced and does not know, the end of the producer's next transaction looks the same. So it
// writes the status again, which only the real coordinator can commit.
func (e End) confirm(m *Machine) {
	m.transition(m.status, func(err error) { m.grant(e.Reply, m.status.Producer, err) })
}

// decide writes the end of the transaction.
func (e End) decide(m *Machine, state kmsg.TransactionState) {
	next := m.status
	next.State = state
	if e.RaisesEpoch {
		next.Epoch = min(next.Epoch, lastEpoch) + 1
		next.Handover = &Handover{e.Producer, next.Producer}
	}
	if e.RaisesEpoch && next.Epoch > lastEpoch {
		// The markers get the id's very last epoch, and the producer a new id.
		if e.FreshID == nil {
			e.fail(m, ErrNeedsProducerID)
			return
		}
		next.Handover.To = Producer{ID: *e.FreshID}
	}
	if state == kmsg.TransactionStateCompleteAbort {
		next.Producer, next.StartTime = next.current(), m.now.UnixMilli()
	}
	m.transition(next, func(err error) {
		if err == nil && e.RaisesEpoch && e.AfterMarkers {
			m.submit(e) // it is now a repeated end
		} else {
			m.grant(e.Reply, next.current(), err)
		}
	})
}
