// Package txn is the transaction coordinator, over __transaction_state. It
// also hands out producer ids, sends transaction markers, and verifies
// transactional writes for the partitions that this broker leads.
//
// A Machine is one transactional id. It does no I/O, reads no clock and is not
// safe for concurrent use. The Coordinator steps each under a lock of its own,
// in the caller's goroutine, and runs the effects in order after unlocking.
// Everything else here is safe for concurrent use. docs/architecture.md has the
// order of the locks.
package txn

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/coordinator"
	"github.com/zurau-mq/zurau/broker/replica"
)

const (
	// requestTimeout is how long a request waits for its turn, and then for its write.
	requestTimeout = 5 * time.Second
	// completeLinger is how long a Complete record waits to share a batch, and
	// so an fsync, with the next transaction's first record.
	completeLinger = 20 * time.Millisecond
	// retryBackoff is the pause before a refused write for a timeout or an expiry is tried again.
	retryBackoff = time.Second
)

// Status is what the log holds for a transactional id.
type Status struct {
	Producer
	State      kmsg.TransactionState
	Timeout    time.Duration
	Partitions []common.TopicPartition // sorted, and never changed in place
	StartTime  int64                   // Unix milliseconds; -1 before an epoch's first transaction
	UpdateTime int64
	// Handover is set from the end of a transaction until the next record, if that end raised the epoch.
	Handover *Handover
}

// Handover says who a producer is after its transaction, in version 2. It is never changed.
type Handover struct{ From, To Producer }

// current is the producer that may begin or continue a transaction.
func (s Status) current() Producer {
	if s.Handover != nil {
		return s.Handover.To
	}
	return s.Producer
}

// Machine is one transactional id's state machine.
type Machine struct {
	id         string
	expiration time.Duration

	status   Status   // Dead if the id does not exist
	previous Producer // before the last InitProducerId, to recognize its retry
	began    uint64   // the connection that began the open transaction; 0 if unknown

	write      *Write    // the one transition in flight
	completeBy time.Time // when status, which is Complete, must go to the log; zero if it has
	notBefore  time.Time // of the next timeout or expiry
	waiting    []waiter

	alarm coordinator.Alarm
	now   time.Time // of the running step
	out   []Effect  // of the running step
	// adding is the write that the running step has made for an Add. Later ones of the step join it.
	adding *Write
}

// request is an event that may have to wait for the machine to be idle.
type request interface {
	// try answers the request or starts its write. It reports false if it must wait.
	try(*Machine) bool
	fail(*Machine, error)
}

type waiter struct {
	request
	deadline time.Time
}

// NewMachine returns a transactional id that does not exist yet. One that is
// unused for expiration is forgotten.
func NewMachine(id string, expiration time.Duration) *Machine {
	return &Machine{id: id, expiration: expiration, status: absent(), previous: noProducer()}
}

func noProducer() Producer { return Producer{ID: -1, Epoch: -1} }

func absent() Status { return Status{Producer: noProducer(), State: kmsg.TransactionStateDead} }

// Step applies one event and appends its effects to out. They must be run in order.
func (m *Machine) Step(now time.Time, ev Event, out []Effect) []Effect {
	m.now, m.out = now, out
	ev.apply(m)
	if m.idle() {
		m.checkTimeouts()
	}
	out, m.out, m.adding = m.out, nil, nil
	return out
}

// Deadline is when the machine next needs a Tick, or zero for never.
func (m *Machine) Deadline() time.Time { return m.alarm.At() }

// Vacant reports that the id does not exist, so the machine may be dropped.
func (m *Machine) Vacant() bool { return m.status.State == kmsg.TransactionStateDead && m.write == nil }

// Status returns the id's state, which is Dead if it does not exist.
func (m *Machine) Status() Status { return m.status }

func (m *Machine) decided() bool {
	return m.status.State == kmsg.TransactionStatePrepareCommit || m.status.State == kmsg.TransactionStatePrepareAbort
}

func (m *Machine) idle() bool { return m.write == nil && !m.decided() }

func (m *Machine) submit(r request) { m.tryOrQueue(waiter{r, m.now.Add(requestTimeout)}) }

func (m *Machine) tryOrQueue(w waiter) {
	switch {
	case w.try(m):
	case m.alarm.Due(m.now, w.deadline):
		w.fail(m, kerr.ConcurrentTransactions)
	default:
		m.waiting = append(m.waiting, w)
	}
}

// resume tries the waiting requests again, in the order in which they came.
func (m *Machine) resume() {
	waiting := m.waiting
	m.waiting = nil
	for _, w := range waiting {
		m.tryOrQueue(w)
	}
}

// transition writes next to the log. It becomes the status when it is committed.
func (m *Machine) transition(next Status, done func(error)) *Write {
	next.UpdateTime = m.now.UnixMilli()
	m.write = &Write{next: next, previous: m.previous, began: m.began, done: done, deadline: m.now.Add(requestTimeout)}
	m.write.Entry.Records = append(m.takeComplete(), m.record(next))
	m.alarm.Set(m.write.deadline)
	m.out = append(m.out, m.write)
	return m.write
}

// takeComplete returns the Complete record, if that is still to be written.
func (m *Machine) takeComplete() []replica.Record {
	if m.completeBy.IsZero() {
		return nil
	}
	m.completeBy = time.Time{}
	return []replica.Record{m.record(m.status)}
}

// finish tells whoever waits for w, once. A write that timed out stays in
// flight, so that memory never differs from the log.
func (w *Write) finish(err error) {
	if done := w.done; done != nil {
		w.done = nil
		done(err)
	}
}

func (e Written) apply(m *Machine) {
	w := m.write
	if e.Write != w {
		return
	}
	m.write = nil
	err := coordinator.WriteError(e.Err)
	if err == nil {
		m.status, m.previous, m.began = w.next, w.previous, w.began
		m.sendMarkers()
	} else {
		m.notBefore = m.now.Add(retryBackoff)
	}
	if errors.Is(err, kerr.MessageTooLarge) {
		err = kerr.UnknownServerError
	}
	w.finish(err)
	m.resume()
}

func (m *Machine) sendMarkers() {
	if s := m.status; m.decided() {
		m.out = append(m.out, Markers{s.Producer, s.State == kmsg.TransactionStatePrepareCommit, s.Handover != nil, s.Partitions})
	}
}

// The transaction is over once its markers are committed, and nothing waits for
// the Complete record. Were that lost, the next coordinator would send the
// markers again, to no effect: a later transaction has written nothing before
// its own record, which follows Complete in the log, is committed.
func (Marked) apply(m *Machine) {
	switch m.status.State {
	case kmsg.TransactionStatePrepareCommit:
		m.status.State = kmsg.TransactionStateCompleteCommit
	case kmsg.TransactionStatePrepareAbort:
		m.status.State = kmsg.TransactionStateCompleteAbort
	default:
		return
	}
	m.status.Producer, m.status.Partitions, m.status.UpdateTime = m.status.current(), nil, m.now.UnixMilli()
	m.completeBy = m.now.Add(completeLinger)
	m.resume()
}

// checkTimeouts writes a lingering Complete record, aborts a transaction that has
// timed out, and expires an unused id.
func (m *Machine) checkTimeouts() {
	if !m.completeBy.IsZero() && m.alarm.Due(m.now, m.completeBy) {
		m.out = append(m.out, &Write{Entry: replica.Entry{Records: m.takeComplete()}})
	}
	if m.Vacant() || !m.alarm.Due(m.now, m.notBefore) {
		return
	}
	if m.status.State == kmsg.TransactionStateOngoing {
		if m.alarm.Due(m.now, time.UnixMilli(m.status.StartTime).Add(m.status.Timeout)) {
			m.fence(true, nil)
		}
	} else if m.alarm.Due(m.now, time.UnixMilli(m.status.UpdateTime).Add(m.expiration)) {
		m.transition(absent(), nil).previous = noProducer()
	}
}

// fence aborts the open transaction in a higher epoch, which its producer does not have. After a
// timeout a producer of version 2 gets that epoch by aborting too, and goes on.
func (m *Machine) fence(timedOut bool, done func(error)) {
	next := m.status
	next.State = kmsg.TransactionStatePrepareAbort
	next.Epoch = min(next.Epoch, math.MaxInt16-1) + 1
	if timedOut && next.Epoch <= lastEpoch {
		next.Handover = &Handover{m.status.Producer, next.Producer}
	}
	m.transition(next, done).previous = noProducer()
}

func (Start) apply(m *Machine) { m.sendMarkers() }

func (Tick) apply(m *Machine) {
	m.alarm.Clear()
	if w := m.write; w != nil && w.done != nil && m.alarm.Due(m.now, w.deadline) {
		w.finish(kerr.CoordinatorNotAvailable)
	}
	m.resume()
}

func (Stop) apply(m *Machine) {
	if m.write != nil {
		m.write.finish(kerr.NotCoordinator)
	}
	for _, w := range m.waiting {
		w.fail(m, kerr.NotCoordinator)
	}
	m.status, m.write, m.waiting, m.completeBy = absent(), nil, nil, time.Time{}
}

// Verify says whether a producer's open transaction includes a partition.
func (m *Machine) Verify(p Producer, tp common.TopicPartition) error {
	if err := m.check(p); err != nil {
		return err
	}
	if m.decided() {
		return kerr.ConcurrentTransactions
	}
	if !m.includes(tp) {
		return kerr.TransactionAbortable
	}
	return nil
}

func (m *Machine) includes(tp common.TopicPartition) bool {
	_, ok := slices.BinarySearchFunc(m.status.Partitions, tp, common.TopicPartition.Compare)
	return ok
}

// check refuses any producer but the id's present one.
func (m *Machine) check(p Producer) error {
	switch current := m.status.current(); {
	case m.status.Handover != nil && p == m.status.Handover.From:
		return kerr.ProducerFenced
	case m.status.State == kmsg.TransactionStateDead || p.ID != current.ID:
		return kerr.InvalidProducerIDMapping
	case p.Epoch != current.Epoch:
		return kerr.ProducerFenced
	}
	return nil
}
