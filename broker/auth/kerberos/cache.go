package kerberos

import (
	"fmt"
	"os"
	"regexp"
	"sync"
	"time"

	"github.com/jcmturner/gokrb5/v8/credentials"
)

// otherCacheType matches the name of a cache that is no file, such as KEYRING:persistent:1000.
var otherCacheType = regexp.MustCompile(`^[A-Z]+:`)

// ticketCache is what kinit has left in a file.
type ticketCache struct {
	*credentials.CCache
	owner principal
}

func (a account) readCache() (ticketCache, error) {
	if otherCacheType.MatchString(a.cache) {
		return ticketCache{}, fmt.Errorf("the ticket cache %s is no file: set KRB5CCNAME=FILE:PATH, and run kinit", a.cache)
	}
	data, err := os.ReadFile(a.cache)
	if err != nil {
		return ticketCache{}, fmt.Errorf("run kinit first: %w", err)
	}
	c := ticketCache{CCache: new(credentials.CCache)}
	if c.parse(data) != nil {
		return c, fmt.Errorf("%s is not a ticket cache, or is cut short: run kinit", a.cache)
	}
	if c.owner = (principal{c.GetClientPrincipalName(), c.GetClientRealm()}); a.named() && !c.owner.equal(a.who) {
		return c, fmt.Errorf("the ticket cache %s belongs to %s, not to %s: run kinit", a.cache, c.owner, a.who)
	}
	return c, nil
}

func (c ticketCache) parse(data []byte) (err error) {
	defer survive(&err)
	return c.Unmarshal(data)
}

// find returns a server's ticket that has not ended, or nil.
func (c ticketCache) find(server principal) *ticket {
	for _, e := range c.GetEntries() {
		t := &ticket{key: e.Key, client: c.owner, from: later(e.AuthTime, e.StartTime), until: e.EndTime, renewable: e.RenewTill}
		if time.Now().Before(t.until) && t.sealed.Unmarshal(e.Ticket) == nil && server.equal(principal{t.sealed.SName, t.sealed.Realm}) {
			return t
		}
	}
	return nil
}

// renewer keeps the cache's ticket-granting ticket alive for as long as the KDC allows, so that
// a tool may run for days. Java runs kinit -R for that; this leaves the file alone.
type renewer struct {
	mu     sync.Mutex
	latest *ticket
	timer  *time.Timer
}

// granting returns the cache's ticket-granting ticket, or its renewal if that lasts longer.
func (r *renewer) granting(a account, cache ticketCache) (*ticket, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.latest != nil && !r.latest.client.equal(cache.owner) {
		r.latest = nil
	}
	if t := cache.find(ticketGranter(cache.owner.realm, cache.owner.realm)); t != nil && (r.latest == nil || t.until.After(r.latest.until)) {
		r.keep(a, t, t.renewAt())
	}
	if r.latest == nil || time.Now().After(r.latest.until) {
		return nil, fmt.Errorf("the tickets of %s in %s have expired: run kinit", cache.owner, a.cache)
	}
	return r.latest, nil
}

// keep makes t the latest, and has it renewed at the given time. The caller holds the lock.
func (r *renewer) keep(a account, t *ticket, at time.Time) {
	if r.latest = t; r.timer != nil {
		r.timer.Stop()
	}
	if t.renewable.After(t.until) && at.Before(t.until) {
		r.timer = time.AfterFunc(time.Until(at), func() { r.renew(a, t) })
	}
}

func (r *renewer) renew(a account, old *ticket) {
	t, err := a.ask(old, ticketGranter(old.client.realm, old.client.realm), true)
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.latest != old:
	case err != nil:
		r.keep(a, old, time.Now().Add(max(time.Until(old.until)/2, time.Second)))
	default:
		r.keep(a, t, t.renewAt())
	}
}
