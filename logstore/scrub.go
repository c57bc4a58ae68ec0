package logstore

import (
	"math/rand/v2"
	"time"
)

const (
	// scrubDelay keeps the scrub out of the way of a start.
	scrubDelay    = 10 * time.Minute
	scrubInterval = 24 * time.Hour
)

func (d *logDir) scrubDaily() {
	for wait := scrubDelay; d.store.sleep(wait, nil); wait = scrubInterval {
		d.scrub()
	}
}

// scrub checks every batch of the directory. It takes the logs in random order,
// so that a broker that restarts often still reaches them all.
func (d *logDir) scrub() {
	pace := d.store.newThrottle(func() int64 { return d.store.opts.ScrubBytesPerSecond })
	logs := d.sortedLogs()
	for _, i := range rand.Perm(len(logs)) {
		logs[i].scrub(pace)
	}
}

// scrub ends at the first error. If that is damage, the read has marked the log.
func (l *Log) scrub(pace throttle) {
	for offset, end := l.Start(), l.End(); offset < end; {
		s, err := l.read(readRequest{offset: max(offset, l.Start()), upTo: end, maxBytes: chunkBytes, minOne: true, recheck: true})
		s.Release()
		l.store.metrics.scrubbed.Add(float64(s.Len()))
		if err != nil || s.Len() == 0 || pace.spend(s.Len()) != nil {
			return
		}
		offset = s.Next()
	}
}
