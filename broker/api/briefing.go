package api

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/net/server"
)

// briefingPatience is how long a request waits for the controller to name the brokers, and then the topics.
const briefingPatience = 3 * time.Second

var errUnbriefed = errors.New("no controller has reached this broker at its advertised.listeners yet")

// briefing keeps clients waiting until a broker that has just started knows the cluster. It is back
// before they have noticed its absence, and would tell them that their topics do not exist, which
// some take for final.
type briefing struct {
	cluster *metadata.Cache
	// expectTopics is for a Java controller that is taking office: it names only the brokers at first.
	expectTopics bool
	over         atomic.Bool
}

// admits waits until a request of that size can be served, or reports false.
func (b *briefing) admits(ctx context.Context, size int) bool {
	if b.over.Load() {
		return true
	}
	if !b.complete(b.cluster.Load()) {
		// Large requests that waited would hold the memory that the controller's needs.
		if size > server.FreeBytes || !b.await(ctx, hasBrokers) {
			return false
		}
		// Topics that never come were deleted while the broker was away.
		if !b.await(ctx, b.complete) && ctx.Err() != nil {
			return false
		}
	}
	b.over.Store(true)
	return true
}

func (b *briefing) await(ctx context.Context, ok func(*metadata.Snapshot) bool) bool {
	ctx, cancel := context.WithTimeout(ctx, briefingPatience)
	defer cancel()
	_, err := b.cluster.Await(ctx, ok)
	return err == nil
}

func (b *briefing) complete(s *metadata.Snapshot) bool {
	return hasBrokers(s) && (len(s.Topics) > 0 || !b.expectTopics)
}

func hasBrokers(s *metadata.Snapshot) bool { return len(s.Brokers) > 0 }
