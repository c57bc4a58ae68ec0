package status

import (
	"testing"
	"time"
)

func TestChartDrawsOnlyWhatIsKnown(t *testing.T) {
	atLeast := amount{5, true}
	for name, c := range map[string]struct {
		lags                []amount
		apart               time.Duration
		now, exact, atLeast string
	}{
		"one sample is a dot": {[]amount{exactly(10)}, time.Second, "10", "M300.0,0.0L300.0,0.0", ""},
		"two are a line":      {[]amount{exactly(10), exactly(5)}, time.Second, "5", "M0.0,0.0L0.0,0.0M0.0,0.0L300.0,30.0", ""},
		"a pause is a gap":    {[]amount{exactly(10), exactly(5)}, time.Minute, "5", "M0.0,0.0L0.0,0.0M300.0,30.0L300.0,30.0", ""},
		"so is the unknown":   {[]amount{exactly(10), unknown()}, time.Second, "unknown", "M0.0,0.0L0.0,0.0", ""},
		"a bound is no fall":  {[]amount{exactly(10), atLeast}, time.Second, "at least 5", "M0.0,0.0L0.0,0.0", "M300.0,30.0L300.0,30.0"},
	} {
		var history []sample
		for i, lag := range c.lags {
			history = append(history, sample{at: time.Unix(0, 0).Add(time.Duration(i) * c.apart), lag: lag})
		}
		got := chartOf("Lag", number, history, func(s sample) amount { return s.lag })
		if got.Now != c.now || got.Exact != c.exact || got.AtLeast != c.atLeast {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
