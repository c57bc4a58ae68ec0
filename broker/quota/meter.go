package quota

import (
	"fmt"
	"maps"
	"math"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zurau-mq/zurau/zkmeta"
)

// longestWait is the most that a reply's throttle time can say.
const longestWait = math.MaxInt32 * time.Millisecond

// name is a user or client id in a quota entity. The zero name is none.
type name struct {
	text           string
	exact, anyName bool
}

func exactly(text string) name { return name{text: text, exact: true} }

func parseName(stored string) name {
	if stored == zkmeta.DefaultEntity {
		return name{anyName: true}
	}
	return exactly(zkmeta.Desanitize(stored))
}

// entity is the user, the client id or the pair for which a quota was set. The zero
// entity has the default of the broker's file, for each client id.
type entity struct{ user, client name }

// account is who shares one allowance. A default quota gives each its own.
type account struct {
	entity       entity
	user, client string
}

// allowance is an account with its rate a second.
type allowance struct {
	account
	rate float64
}

// terms say how far an account may run ahead of its rate, and how long it may be held back.
type terms struct {
	credit, window, longest time.Duration
}

// meter enforces one kind of quota.
//
// Kafka averages a rate over its windows, and delays a client until the average
// is down to the quota. That is the same as letting it run ahead by all but one
// window, which takes one timestamp to track.
type meter struct {
	key   string
	least float64 // the lowest rate that may be set
	terms

	quotas atomic.Int64 // how many rates there are
	rates  sync.Map     // entity to float64

	mu        sync.Mutex
	paidUntil map[account]time.Time
	sweepAt   int
}

func newMeter(key string, least float64, t terms) *meter {
	t.credit, t.window = min(t.credit, longestWait), min(t.window, longestWait)
	return &meter{key: key, least: least, terms: t, paidUntil: map[account]time.Time{}}
}

// set takes an entity's rate from its settings.
func (m *meter) set(o entity, values map[string]string) error {
	text, limited := values[m.key]
	rate, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if limited && (err != nil || !(rate >= m.least)) {
		return fmt.Errorf("%s must be a number of at least %v, not %q", m.key, m.least, text)
	}
	m.limit(o, rate, limited)
	return nil
}

// limit gives an entity a rate or, unless limited, takes its rate away.
func (m *meter) limit(o entity, rate float64, limited bool) {
	if !limited {
		if _, had := m.rates.LoadAndDelete(o); had {
			m.quotas.Add(-1)
			m.resetUsage(o)
		}
	} else if old, had := m.rates.Swap(o, rate); !had {
		m.quotas.Add(1)
	} else if old.(float64) < rate {
		m.resetUsage(o)
	}
}

// resetUsage forgets what was counted against a quota that has been raised or removed.
func (m *meter) resetUsage(o entity) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.paidUntil, func(a account, _ time.Time) bool { return a.entity == o })
}

func (m *meter) unused() bool { return m.quotas.Load() == 0 }

// find gives the quota that applies, in Kafka's order: the user's, the default
// user's, then no user's; and within each, likewise for the client id.
func (m *meter) find(principal, clientID string) (a allowance, ok bool) {
	if m.unused() {
		return a, false
	}
	_, userName, _ := strings.Cut(principal, ":")
	for _, user := range [...]name{exactly(userName), {anyName: true}, {}} {
		for _, client := range [...]name{exactly(clientID), {anyName: true}, {}} {
			a.entity = entity{user, client}
			if found, ok := m.rates.Load(a.entity); ok {
				if user.anyName {
					a.user = userName
				}
				if client.anyName || a.entity == (entity{}) {
					a.client = clientID
				}
				a.rate = found.(float64)
				return a, true
			}
		}
	}
	return a, false
}

// A policy says what becomes of an amount that is beyond the allowance.
type policy int8

const (
	// always counts it, and the client waits afterwards.
	always policy = iota
	// unlessOverdrawn refuses it only if the account is overdrawn already.
	unlessOverdrawn
	// ifCovered refuses it if it would overdraw the account.
	ifCovered
)

// spend counts an amount, and returns how long the client must wait. Under any policy but
// always, a wait means that the amount was refused, and not counted.
func (m *meter) spend(a allowance, amount float64, p policy) time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	before := max(m.paidUntil[a.account].Sub(now), 0)
	after := before
	if amount > 0 {
		after += time.Duration(min(amount/a.rate*float64(time.Second), float64(m.credit+longestWait)))
	}
	wait := m.wait(a, after)
	if p == unlessOverdrawn {
		wait = m.wait(a, before)
	}
	if wait > 0 && p != always {
		return wait
	}
	// Where waits are cut short, a debt may never be paid. Kafka forgets it as its windows pass.
	m.paidUntil[a.account] = now.Add(min(after, 2*m.credit+m.longest))
	if len(m.paidUntil) > m.sweepAt { // client ids come and go
		maps.DeleteFunc(m.paidUntil, func(_ account, until time.Time) bool { return until.Before(now) })
		m.sweepAt = 2*len(m.paidUntil) + 64
	}
	return wait
}

// wait is the delay for an account that is so far ahead of its rate.
func (m *meter) wait(a allowance, ahead time.Duration) time.Duration {
	wait := min(max(ahead-m.credit, 0).Round(time.Millisecond), m.longest)
	if a.rate == 0 { // no wait would be long enough, and the client should learn soon of a new rate
		return min(wait, m.window)
	}
	return wait
}
