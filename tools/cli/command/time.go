package command

import (
	"strings"
	"time"
)

// ParseDateTime reads a time, which is UTC unless it has a zone, as Unix milliseconds.
func ParseDateTime(text string) (int64, error) {
	for _, zone := range []string{"", "Z07:00", "Z0700", "Z07"} {
		if t, err := time.Parse("2006-1-2T15:4:5"+zone, strings.TrimSpace(text)); err == nil {
			return max(0, t.UnixMilli()), nil
		}
	}
	return 0, Usagef("%q is no time of the form 2024-01-31T13:00:00.000.", text)
}
