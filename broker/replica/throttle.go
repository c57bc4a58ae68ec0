package replica

import (
	"math"
	"sync"
	"time"

	"github.com/zurau-mq/zurau/broker/metadata"
)

// throttle paces the replication of the replicas that a topic's settings name.
type throttle struct {
	named func(metadata.TopicPartition) bool
	rate  func() int64 // bytes a second

	mu   sync.Mutex
	paid time.Time // when what has been sent is paid for
}

func (m *Manager) configureThrottles() {
	m.leaderThrottle.rate = func() int64 { return m.config.Broker().LeaderReplicationThrottledRate }
	m.leaderThrottle.named = func(tp metadata.TopicPartition) bool {
		return m.config.Topic(tp.Topic).LeaderThrottled.Has(tp.Partition, m.id)
	}
	m.followerThrottle.rate = func() int64 { return m.config.Broker().FollowerReplicationThrottledRate }
	m.followerThrottle.named = func(tp metadata.TopicPartition) bool {
		return m.config.Topic(tp.Topic).FollowerThrottled.Has(tp.Partition, m.id)
	}
}

func (t *throttle) covers(tp metadata.TopicPartition) bool {
	return t.rate() != math.MaxInt64 && t.named(tp)
}

func (t *throttle) delay(now time.Time) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return max(0, t.paid.Sub(now))
}

func (t *throttle) record(now time.Time, bytes int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if oldest := now.Add(-time.Second); t.paid.Before(oldest) {
		t.paid = oldest
	}
	t.paid = t.paid.Add(time.Duration(bytes) * time.Second / time.Duration(max(t.rate(), 1)))
}
