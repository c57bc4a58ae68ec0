package quota

import (
	"errors"
	"math"
	"net/netip"
	"time"

	"github.com/zurau-mq/zurau/broker/config"
)

// wholeBroker stands among the listeners' names for all of them together.
const wholeBroker = ""

// connections has the rates of new connections. An address or a listener takes a client id's place in its meter.
type connections struct {
	byAddress, byListener *meter
	// resolved has the addresses that each name had when it got its quota. Only setAddress uses it.
	resolved map[string][]netip.Addr
}

func (c *connections) start(live *config.Live, t terms) {
	c.byAddress, c.byListener = newMeter("connection_creation_rate", 0, t), newMeter("max.connection.creation.rate", 0, t)
	c.resolved = map[string][]netip.Addr{}
	follow := func(change config.Change) {
		if change.Topic != "" {
			return
		}
		settings := live.Broker()
		set := func(listener string, rate int32) {
			c.byListener.limit(entity{client: exactly(listener)}, float64(rate), rate != math.MaxInt32)
		}
		set(wholeBroker, settings.MaxConnectionCreationRate)
		for _, l := range settings.Listeners {
			set(l.Name, settings.ListenerConnectionRate(l.Name))
		}
	}
	follow(config.Change{})
	live.OnChange(follow)
}

func addressText(addr netip.Addr) string { return addr.WithZone("").String() }

// setAddress takes on the settings at /config/ips/NAME, where the name may be a host's.
func (c *connections) setAddress(stored string, values map[string]string) (err error) {
	host := parseName(stored)
	if host.anyName {
		return c.byAddress.set(entity{client: host}, values)
	}
	_, limited := values[c.byAddress.key]
	addrs := c.resolved[stored]
	if limited && addrs == nil {
		if addrs, err = config.QuotaAddresses(host.text); err != nil {
			return err
		}
		c.resolved[stored] = addrs
	} else if !limited {
		delete(c.resolved, stored)
	}
	for _, addr := range addrs {
		err = errors.Join(err, c.byAddress.set(entity{client: exactly(addressText(addr))}, values))
	}
	return err
}

// Connect counts a new connection. If its address is over its rate, it is refused, and is to be closed
// after the wait. Else the listener must wait that long before it serves this one or accepts the next.
// A listener between brokers does not count against the broker's rate.
func (q *Quotas) Connect(listener string, betweenBrokers bool, addr netip.Addr) (wait time.Duration, refused bool) {
	spend := func(m *meter, who string, p policy) time.Duration {
		if a, limited := m.find("", who); limited {
			return m.spend(a, 1, p)
		}
		return 0
	}
	c := &q.connections
	if !c.byAddress.unused() {
		if wait = spend(c.byAddress, addressText(addr), ifCovered); wait > 0 {
			q.count(c.byAddress, wait)
			return wait, true
		}
	}
	wait = spend(c.byListener, listener, always)
	if !betweenBrokers {
		wait = max(wait, spend(c.byListener, wholeBroker, always))
	}
	q.count(c.byListener, wait)
	return wait, false
}
