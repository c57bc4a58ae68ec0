package coordinator

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Machine is a state machine without I/O.
type Machine[Event, Effect any] interface {
	// Step applies an event and appends its effects to out.
	Step(now time.Time, ev Event, out []Effect) []Effect
	// Deadline is when it next needs a tick, or zero for never.
	Deadline() time.Time
	// Vacant reports that a new machine would do as well.
	Vacant() bool
}

// Kind says how to drive one type of machine.
type Kind[M Machine[Event, Effect], Event, Effect any] struct {
	New               func(id string) M
	Start, Tick, Stop Event
	// Run carries out an effect. It must not block, and may call Step.
	Run func(id string, effect Effect)
}

// Machines is a set of machines by id. Each has its own lock and timer, and no
// goroutine. A machine is made when an event needs it, and dropped when vacant.
type Machines[M Machine[Event, Effect], Event, Effect any] struct {
	kind Kind[M, Event, Effect]

	mu     sync.RWMutex
	cells  map[string]*cell[M, Effect]
	closed bool
}

type cell[M, Effect any] struct {
	mu      sync.Mutex
	machine M
	gone    bool

	// Effects must keep their order, yet run outside the lock. So whoever finds
	// none running runs them all, also those that others add meanwhile.
	outbox, spare []Effect
	running       bool

	timer *time.Timer
	armed time.Time
}

// NewMachines returns an empty set.
func NewMachines[M Machine[Event, Effect], Event, Effect any](kind Kind[M, Event, Effect]) *Machines[M, Event, Effect] {
	return &Machines[M, Event, Effect]{kind: kind, cells: map[string]*cell[M, Effect]{}}
}

// Start takes over the machines that a replay has built, and starts them.
func (s *Machines[M, Event, Effect]) Start(machines map[string]M) {
	s.mu.Lock()
	for id, m := range machines {
		s.cells[id] = &cell[M, Effect]{machine: m}
	}
	s.mu.Unlock()
	s.Broadcast(s.kind.Start)
}

// lock returns id's cell, locked. If there is none it makes one, or without create returns nil.
func (s *Machines[M, Event, Effect]) lock(id string, create bool) (*cell[M, Effect], error) {
	for {
		s.mu.RLock()
		c, closed := s.cells[id], s.closed
		s.mu.RUnlock()
		switch {
		case closed:
			return nil, kerr.NotCoordinator
		case c != nil:
			if c.mu.Lock(); !c.gone {
				return c, nil
			}
			c.mu.Unlock()
		case !create:
			return nil, nil
		default:
			s.mu.Lock()
			if s.cells[id] == nil && !s.closed {
				s.cells[id] = &cell[M, Effect]{machine: s.kind.New(id)}
			}
			s.mu.Unlock()
		}
	}
}

// Step applies an event to a machine. Once the set is closed it fails with NOT_COORDINATOR.
func (s *Machines[M, Event, Effect]) Step(id string, ev Event) error {
	c, err := s.lock(id, true)
	if err == nil {
		s.stepAndUnlock(id, c, ev)
	}
	return err
}

// Tell is Step for an event that nobody waits for, and that a closed set has no use for.
func (s *Machines[M, Event, Effect]) Tell(id string, ev Event) { _ = s.Step(id, ev) }

func (s *Machines[M, Event, Effect]) stepAndUnlock(id string, c *cell[M, Effect], ev Event) {
	defer c.mu.Unlock()
	c.outbox = c.machine.Step(time.Now(), ev, c.outbox)
	s.arm(id, c)
	if c.running {
		return
	}
	c.running = true
	for len(c.outbox) > 0 {
		effects := c.outbox
		c.outbox = c.spare
		c.mu.Unlock()
		for _, effect := range effects {
			s.kind.Run(id, effect)
		}
		clear(effects)
		c.mu.Lock()
		c.spare = effects[:0]
	}
	c.running = false
	if !c.gone && c.machine.Vacant() {
		c.gone = true
		s.arm(id, c)
		s.mu.Lock()
		delete(s.cells, id)
		s.mu.Unlock()
	}
}

func (s *Machines[M, Event, Effect]) arm(id string, c *cell[M, Effect]) {
	at := c.machine.Deadline()
	switch {
	case c.gone:
		if c.timer != nil {
			c.timer.Stop()
		}
	case at.IsZero() || at.Equal(c.armed):
	case c.timer == nil:
		c.armed, c.timer = at, time.AfterFunc(time.Until(at), func() { s.tick(id, c) })
	default:
		c.armed = at
		c.timer.Reset(time.Until(at))
	}
}

func (s *Machines[M, Event, Effect]) tick(id string, c *cell[M, Effect]) {
	if c.mu.Lock(); c.gone {
		c.mu.Unlock()
		return
	}
	c.armed = time.Time{}
	s.stepAndUnlock(id, c, s.kind.Tick)
}

// View calls read with a machine under its lock; with a new one if there is none.
func (s *Machines[M, Event, Effect]) View(id string, read func(M)) error {
	c, err := s.lock(id, false)
	switch {
	case err != nil:
	case c == nil:
		read(s.kind.New(id))
	default:
		defer c.mu.Unlock()
		read(c.machine)
	}
	return err
}

// Each calls read with every machine that is not vacant, under its lock.
func (s *Machines[M, Event, Effect]) Each(read func(M)) {
	for _, id := range s.ids() {
		if c, _ := s.lock(id, false); c != nil {
			if !c.machine.Vacant() {
				read(c.machine)
			}
			c.mu.Unlock()
		}
	}
}

// Broadcast applies an event to every machine.
func (s *Machines[M, Event, Effect]) Broadcast(ev Event) {
	for _, id := range s.ids() {
		s.Tell(id, ev)
	}
}

func (s *Machines[M, Event, Effect]) ids() []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Keys(s.cells))
}

// Close stops every machine.
func (s *Machines[M, Event, Effect]) Close() {
	s.mu.Lock()
	cells := s.cells
	s.cells, s.closed = nil, true
	s.mu.Unlock()
	for id, c := range cells {
		c.mu.Lock()
		c.gone = true
		s.stepAndUnlock(id, c, s.kind.Stop)
	}
}
