package replica

import (
	"math"
	"sync"
	"time"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/config"
)

// throttleStep is how much of a throttle's rate may be saved up, or be spent on one read. It is
// short so that the rate holds over a few seconds, and longer than a tick so that none is wasted.
const throttleStep = 2 * tickInterval

// throttle paces the replication of the replicas that their topics' settings name. A batch is never
// split, so bytes are sent on credit, and the next wait until that is paid off.
type throttle struct {
	named func(common.TopicPartition) bool
	rate  func() int64 // bytes a second
	// burst is how much of the rate may be saved up, if that is more than throttleStep.
	burst time.Duration

	mu   sync.Mutex
	owed float64 // bytes, as of at
	at   time.Time
}

func newThrottles(broker int32, settings *config.Live) (leader, follower *throttle) {
	burst := settings.Broker().ReplicationBurst()
	leader = &throttle{
		burst: burst,
		rate:  func() int64 { return settings.Broker().LeaderReplicationThrottledRate },
		named: func(tp common.TopicPartition) bool {
			return settings.Topic(tp.Topic).LeaderThrottled.Has(tp.Partition, broker)
		},
	}
	follower = &throttle{
		burst: burst,
		rate:  func() int64 { return settings.Broker().FollowerReplicationThrottledRate },
		named: func(tp common.TopicPartition) bool {
			return settings.Topic(tp.Topic).FollowerThrottled.Has(tp.Partition, broker)
		},
	}
	return leader, follower
}

func (t *throttle) covers(tp common.TopicPartition) bool {
	return t.rate() != math.MaxInt64 && t.named(tp)
}

// portion lowers the size of a read to one step's worth.
func (t *throttle) portion(maxBytes int) int {
	return int(min(float64(maxBytes), max(1, float64(t.rate())*throttleStep.Seconds())))
}

// delay says how long to wait before asking again, or 0 to go ahead. It is never long, because the
// rate may be raised meanwhile.
func (t *throttle) delay(now time.Time) time.Duration {
	seconds := t.owe(now, 0) / float64(max(t.rate(), 1))
	return time.Duration(min(max(seconds, 0), 1) * float64(time.Second))
}

func (t *throttle) record(now time.Time, bytes int) { t.owe(now, bytes) }

// owe adds to the debt, and returns it.
func (t *throttle) owe(now time.Time, bytes int) float64 {
	rate := float64(t.rate())
	t.mu.Lock()
	defer t.mu.Unlock()
	if now.After(t.at) {
		t.owed, t.at = max(t.owed-rate*now.Sub(t.at).Seconds(), -rate*max(throttleStep, t.burst).Seconds()), now
	}
	t.owed += float64(bytes)
	return t.owed
}
