// Package member keeps a broker registered in ZooKeeper, from the self-fencing
// that precedes its first registration to the handover at its end. It also
// watches a few peers, and evicts one whose process has died.
//
// The logic is in [Machine], [Sentry] and [Fence], which do no I/O and read no
// clock. Each machine names one action at a time, and is then told how that
// went. [Member] carries the actions out; its methods are safe for concurrent use.
package member

import (
	"errors"
	"fmt"
	"time"
)

const (
	// vetoTime is how long a live broker has to answer a challenge.
	vetoTime = 100 * time.Millisecond
	// vetoesOfTheLiving is how many answered challenges prove that a
	// registration's owner lives. One answer may be another challenger's write.
	vetoesOfTheLiving = 3
	// failurePause is the wait before a running broker tries ZooKeeper again.
	failurePause = time.Second
	// handoverPause is the wait for a controller that can take a handover.
	handoverPause = 20 * time.Millisecond
)

// ErrDuplicateID means that another process is registered under the broker's id.
var ErrDuplicateID = errors.New("another broker is registered with this id")

// Kind is a kind of action. Each comment says how it can end, besides in a
// Result with an error.
type Kind int8

// The actions of a Machine. A Sentry uses Inspect, Challenge, Pause, Evict and End too.
const (
	// Connect opens a new session, after closing the last. Done.
	Connect Kind = iota
	// Inspect reads the registration. Vacant, or a kind of holder.
	Inspect
	// Challenge writes to the holder's witness. Done, or Vacant.
	Challenge
	// Pause waits until Action.Until. Done.
	Pause
	// Listen reads whether the challenge was answered. Vetoed, Done or Vacant.
	Listen
	// Evict deletes the holder. Done, Vetoed or Vacant.
	Evict
	// AwaitExpiry waits until the holder is gone or Action.Until. Done.
	AwaitExpiry
	// SelfFence applies Fence to the broker's partitions. Done.
	SelfFence
	// Register creates the registration and its witness. Done, or Taken.
	Register
	// Serve lasts as long as the registration. Expired, Evicted or Stopping.
	Serve
	// HandOver asks the controller, until Action.Until, for a controlled shutdown. Done.
	HandOver
	// End closes the session. It is the last action.
	End
	// Dial connects to the watched broker. Done, or Refused.
	Dial
	// Hold waits for that connection to break. Done.
	Hold
)

// Action is what to do next.
type Action struct {
	Kind  Kind
	Until time.Time
	// FalseAlarm, with Register, asks to first record that the last life was evicted alive.
	FalseAlarm bool
	// Err, with End, is why the broker cannot go on. It is nil after a shutdown.
	Err error
}

// Outcome is how an action ended.
type Outcome int8

// The outcomes.
const (
	Done Outcome = iota
	Vacant
	Taken
	Vetoed
	Refused
	Expired
	Evicted
	// Stopping may end any action but HandOver: the broker is shutting down.
	Stopping

	// HeldBySelf is an earlier life of this process, or one that had its
	// directories and its address, which this process now holds.
	HeldBySelf
	// HeldByTwin names this broker's directories, but another address. It may run on a copy.
	HeldByTwin
	// HeldByZurau is any other registration with a witness.
	HeldByZurau
	// HeldByJava has no witness, or may not be evicted.
	HeldByJava
)

// Result is the end of an action.
type Result struct {
	Outcome Outcome
	Err     error
	// Fatal marks an error that trying again cannot cure.
	Fatal bool
}

// Settings is what a Machine needs to know.
type Settings struct {
	BrokerID int32
	// ExpiryPatience is how long a dead holder's session may take to expire.
	ExpiryPatience time.Duration
	// HandoverPatience is how long to try a controlled shutdown; 0 for not at all.
	HandoverPatience time.Duration
}

// Machine is a broker's membership, from its start to its end. Its first action is Connect.
type Machine struct {
	settings Settings
	last     Kind
	resume   Kind // after a Pause

	fenced, served, serving, falseAlarm bool

	holder   Outcome
	vetoes   int
	deadline time.Time // of the wait for a holder to go, or of the handover
}

// NewMachine returns the machine of a broker that has just started.
func NewMachine(settings Settings) *Machine { return &Machine{settings: settings, last: Connect} }

// Step takes the result of the last action and returns the next.
func (m *Machine) Step(now time.Time, r Result) Action {
	a := m.next(now, r)
	m.last = a.Kind
	return a
}

func (m *Machine) next(now time.Time, r Result) Action {
	switch {
	case m.last == HandOver:
		if r.Err == nil || r.Fatal || !now.Add(handoverPause).Before(m.deadline) {
			return Action{Kind: End}
		}
		return m.pause(now, handoverPause, HandOver)
	case m.last == Pause && m.resume == HandOver:
		return Action{Kind: HandOver, Until: m.deadline}
	case r.Outcome == Stopping:
		if !m.serving || m.settings.HandoverPatience == 0 {
			return Action{Kind: End}
		}
		m.deadline = now.Add(m.settings.HandoverPatience)
		return Action{Kind: HandOver, Until: m.deadline}
	case r.Err != nil && (r.Fatal || !m.served):
		return Action{Kind: End, Err: r.Err}
	case r.Err != nil:
		m.serving = false
		return m.pause(now, failurePause, Connect)
	}
	switch m.last {
	case Pause:
		return Action{Kind: m.resume}
	case Inspect:
		return m.inspected(now, r.Outcome)
	case Challenge:
		if r.Outcome == Done {
			return m.pause(now, vetoTime, Listen)
		}
	case Listen:
		return m.listened(r.Outcome)
	case SelfFence:
		m.fenced = true
		return m.register()
	case Register:
		if r.Outcome == Done {
			m.served, m.serving, m.falseAlarm, m.vetoes, m.deadline = true, true, false, 0, time.Time{}
			return Action{Kind: Serve}
		}
	case Serve:
		m.serving, m.falseAlarm = false, r.Outcome == Evicted
		return Action{Kind: Connect}
	}
	return Action{Kind: Inspect}
}

func (m *Machine) pause(now time.Time, d time.Duration, then Kind) Action {
	m.resume = then
	return Action{Kind: Pause, Until: now.Add(d)}
}

func (m *Machine) register() Action { return Action{Kind: Register, FalseAlarm: m.falseAlarm} }

// inspected fences only once the old registration is gone: the controller
// rereads a broker's partitions when it sees it go or come back, and not later.
func (m *Machine) inspected(now time.Time, found Outcome) Action {
	if m.holder = found; found == Vacant {
		if m.fenced {
			return m.register()
		}
		return Action{Kind: SelfFence}
	}
	if m.deadline.IsZero() {
		m.deadline = now.Add(m.settings.ExpiryPatience)
	}
	switch {
	case found == HeldBySelf: // however long an outage of ZooKeeper has kept it
		return Action{Kind: Evict}
	case !now.Before(m.deadline):
		return m.duplicate()
	case found == HeldByJava:
		return Action{Kind: AwaitExpiry, Until: m.deadline}
	}
	return Action{Kind: Challenge}
}

func (m *Machine) listened(outcome Outcome) Action {
	switch {
	case outcome == Vetoed:
		if m.vetoes++; m.vetoes >= vetoesOfTheLiving {
			return m.duplicate()
		}
		return Action{Kind: Inspect}
	case outcome == Vacant:
		return Action{Kind: Inspect}
	case m.holder == HeldByTwin && !m.served:
		return Action{Kind: Evict}
	}
	return Action{Kind: AwaitExpiry, Until: m.deadline}
}

func (m *Machine) duplicate() Action {
	return Action{Kind: End, Err: fmt.Errorf("broker.id %d: %w; stop it, or give this one another id", m.settings.BrokerID, ErrDuplicateID)}
}
