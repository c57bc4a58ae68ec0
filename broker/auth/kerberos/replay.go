package kerberos

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"
)

// generationSize bounds what one client can make a broker remember: twice this many logins, in about 20 MB.
const generationSize = 200_000

var errReplay = errors.New("the login is a replay of an earlier one")

// Replays remembers authenticators until their time rules them out. A broker's listeners
// share one, since a ticket is good at each. The zero value is ready.
type Replays struct {
	mu      sync.Mutex
	clients map[string]*history
	swept   time.Time
}

// history has one client's authenticators. When it drops some, it refuses all that are as old.
type history struct {
	current, previous generation
	dropped           time.Time
}

type generation struct {
	seen map[[16]byte]struct{}
	// latest is when the last of them becomes too old to be accepted.
	latest time.Time
}

// admit records an authenticator that is good until the given time, unless it has been seen.
func (r *Replays) admit(client string, authenticator []byte, until, now time.Time) error {
	sum := sha256.Sum256(authenticator)
	id := [16]byte(sum[:])
	r.mu.Lock()
	defer r.mu.Unlock()
	h := r.historyOf(client, now)
	_, recent := h.current.seen[id]
	_, earlier := h.previous.seen[id]
	switch {
	case recent || earlier:
		return errReplay
	case !until.After(h.dropped):
		return fmt.Errorf("%w, or the client's clock is behind those of the others with this principal", errReplay)
	}
	if len(h.current.seen) >= generationSize || now.After(h.previous.latest) {
		h.dropped = later(h.dropped, h.previous.latest)
		h.previous, h.current = h.current, generation{seen: map[[16]byte]struct{}{}}
	}
	h.current.seen[id], h.current.latest = struct{}{}, later(h.current.latest, until)
	return nil
}

func (r *Replays) historyOf(client string, now time.Time) *history {
	if now.Sub(r.swept) > time.Minute {
		// A login that read the clock before now may still be on its way here, so there is a minute's grace.
		r.swept = now
		maps.DeleteFunc(r.clients, func(_ string, h *history) bool {
			return now.Sub(later(h.current.latest, h.previous.latest)) > time.Minute
		})
	}
	if r.clients == nil {
		r.clients = map[string]*history{}
	}
	if r.clients[client] == nil {
		r.clients[client] = &history{}
	}
	return r.clients[client]
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
