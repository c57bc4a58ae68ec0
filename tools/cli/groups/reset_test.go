package groups

import (
	"testing"
	"time"

	"github.com/zurau-mq/zurau/tools/cli/command"
)

func TestTimesAndDurations(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]int64{"1970-01-01T00:00:01.500": 1500, "1970-01-01T02:00:01.000+02:00": 1000, "1970-01-01T00:01:00Z": 60000} {
		if got, err := command.ParseDateTime(text); got != want || err != nil {
			t.Errorf("%s: got %d, %v", text, got, err)
		}
	}
	for text, want := range map[string]time.Duration{"P1DT2H": 26 * time.Hour, "pt1m0.5s": 60500 * time.Millisecond, "P": 0, "P1M": 0, "5m": 0} {
		if got, err := parseISODuration(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
}
