package replica

import (
	"testing"
	"time"
)

func TestAThrottleGivesItsRateAtThePaceOfTicks(t *testing.T) {
	const rate, span = 1 << 20, 10 * time.Second
	for _, batchSize := range []int{100, 16 << 10, 1 << 20} {
		limit := throttle{rate: func() int64 { return rate }}
		began, sent := time.Unix(1e9, 0), 0
		for now := began; now.Sub(began) < span; now = now.Add(tickInterval) {
			for limit.delay(now) == 0 {
				read := max(limit.portion(1<<20)/batchSize, 1) * batchSize
				limit.record(now, read)
				sent += read
			}
		}
		if share := float64(sent) / (rate * span.Seconds()); share < 0.95 || share > 1.15 {
			t.Errorf("batches of %d bytes: %.2f of the rate", batchSize, share)
		}
	}
}

func TestRaisingAThrottleTakesEffectAtOnce(t *testing.T) {
	rate, now := int64(1), time.Unix(1e9, 0)
	limit := throttle{rate: func() int64 { return rate }}
	limit.record(now, 1<<20)
	now, rate = now.Add(limit.delay(now)), 1<<30
	if delay := limit.delay(now); delay != 0 {
		t.Fatalf("it still waits %v", delay)
	}
}

func TestAThrottleWithWindowsAllowsTheirBurst(t *testing.T) {
	limit, now := throttle{rate: func() int64 { return 1000 }, burst: 10 * time.Second}, time.Unix(1e9, 0)
	limit.record(now, 10_000)
	within := limit.delay(now)
	limit.record(now, 500)
	if beyond := limit.delay(now); within != 0 || beyond != 500*time.Millisecond {
		t.Fatalf("it waits %v within the burst, and %v beyond it", within, beyond)
	}
}
