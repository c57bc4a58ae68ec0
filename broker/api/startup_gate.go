package api

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/zurau-mq/zurau/broker/metadata"
)

// firstMetadataTimeout is how long a request waits for the controller to name the brokers, and
// then again for the topics.
const firstMetadataTimeout = 3 * time.Second

var errNoMetadata = errors.New("no controller has reached this broker at its advertised.listeners yet")

// startupGate keeps clients waiting until a broker that has just started has its first metadata.
// A restart is over before they have noticed it. Without the gate the broker would tell them that
// their topics do not exist, which some clients take for final.
type startupGate struct {
	cluster *metadata.Cache
	// expectTopics is set if the broker holds logs. A newly elected Java controller names only
	// the brokers at first, and the topics in a later request.
	expectTopics bool
	open         atomic.Bool
}

// admits waits until the call's request can be served, or reports false.
func (g *startupGate) admits(c *call) bool {
	if g.open.Load() {
		return true
	}
	if !g.complete(g.cluster.Load()) {
		defer c.bill.Waited(c.bill.Clock())
		// A request may wait only if it holds none of the memory that the controller's will need.
		if !c.conn.SetAside() || !g.await(c.ctx, hasBrokers) {
			return false
		}
		// Topics that never come were deleted while the broker was away.
		if !g.await(c.ctx, g.complete) && c.ctx.Err() != nil {
			return false
		}
	}
	g.open.Store(true)
	return true
}

func (g *startupGate) await(ctx context.Context, ok func(*metadata.Snapshot) bool) bool {
	ctx, cancel := context.WithTimeout(ctx, firstMetadataTimeout)
	defer cancel()
	_, err := g.cluster.Await(ctx, ok)
	return err == nil
}

func (g *startupGate) complete(s *metadata.Snapshot) bool {
	return hasBrokers(s) && (len(s.Topics) > 0 || !g.expectTopics)
}

func hasBrokers(s *metadata.Snapshot) bool { return len(s.Brokers) > 0 }
