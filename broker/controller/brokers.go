package controller

import (
	"cmp"
	"slices"
	"time"

	"github.com/zurau-mq/zurau/zkmeta"
)

// broker is a registered broker, and the queue of requests to it.
type broker struct {
	zkmeta.Member
	stopping bool         // in controlled shutdown
	broken   partitionSet // answered KAFKA_STORAGE_ERROR

	greet bool // it must be told of the whole cluster
	brief bool // it must be told of all its partitions

	queue   []message
	kept    int // how many of them outlived the last shedding
	sending bool
	retryAt time.Time
	backoff time.Duration // zero while it answers
}

// up reports whether a replica can serve.
func (m *Machine) up(p *partition, id int32) bool {
	b := m.brokers[id]
	return b != nil && !b.broken.has(p)
}

// fit reports whether a replica may be given the lead or a place in the ISR.
func (m *Machine) fit(p *partition, id int32) bool {
	return m.up(p, id) && !m.brokers[id].stopping
}

func (e BrokersRead) apply(m *Machine) {
	m.busy = false
	registered := make(map[int32]zkmeta.Member, len(e.Brokers))
	for _, b := range e.Brokers {
		registered[b.ID] = b
	}
	for _, id := range sortedKeys(m.brokers) {
		known := m.brokers[id]
		now, found := registered[id]
		delete(registered, id)
		switch {
		case !found:
			m.bury(known)
		case now.Epoch != known.Epoch:
			// A restart is a death, then a birth, which the next read finds.
			m.bury(known)
			m.staleBrokers = true
		case now.Rack != known.Rack || !slices.Equal(now.Endpoints, known.Endpoints):
			known.Member, m.roster = now, true
		}
	}
	for _, id := range sortedKeys(registered) {
		m.brokers[id] = &broker{Member: registered[id], greet: true}
		m.born, m.growDue = true, true
		m.touchBroker(id)
		if _, ok := m.brokers[id].endpoint(m.settings.ControlListener); !ok {
			m.warn("Broker %d has no listener named %s, so the controller cannot reach it", id, m.settings.ControlListener)
		}
	}
}

func (m *Machine) bury(b *broker) {
	delete(m.brokers, b.ID)
	m.touchBroker(b.ID)
	m.emit(HangUp{Broker: b.ID})
}

// touchBroker marks what a broker's coming or going affects.
func (m *Machine) touchBroker(id int32) {
	m.roster = true
	m.dirty.addAll(m.hosted[id])
	m.shown.addAll(m.hosted[id]) // their offline replicas changed
}

// markBroken records what a broker said of a replica's storage.
func (m *Machine) markBroken(b *broker, p *partition, broken bool) {
	if b.broken.has(p) != broken {
		b.broken.put(p, broken)
		m.dirty.add(p)
		m.shown.add(p)
	}
}

func (m *Machine) sortedBrokers() []*broker {
	list := make([]*broker, 0, len(m.brokers))
	for _, b := range m.brokers {
		list = append(list, b)
	}
	slices.SortFunc(list, func(a, b *broker) int { return cmp.Compare(a.ID, b.ID) })
	return list
}
