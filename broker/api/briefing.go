package api

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/zurau-mq/zurau/broker/metadata"
)

// briefingPatience is how long a request waits for the controller to describe the cluster.
const briefingPatience = 3 * time.Second

// briefing keeps clients waiting until a broker that has just started knows the cluster. It is back
// before they have noticed its absence, and would tell them that their topics do not exist, which
// some take for final.
type briefing struct {
	cluster *metadata.Cache
	// expectTopics is for a Java controller that is taking office: it names only the brokers at first.
	expectTopics bool
	over         atomic.Bool
}

// await reports false if no controller has been heard from in time.
func (b *briefing) await(ctx context.Context) bool {
	if b.over.Load() {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, briefingPatience)
	defer cancel()
	// If the topics never come, they were deleted while the broker was away.
	known, _ := b.cluster.Await(ctx, func(s *metadata.Snapshot) bool {
		return len(s.Brokers) > 0 && (len(s.Topics) > 0 || !b.expectTopics)
	})
	if len(known.Brokers) == 0 {
		return false
	}
	b.over.Store(true)
	return true
}
