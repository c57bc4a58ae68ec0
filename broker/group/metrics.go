package group

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	commits      prometheus.Counter
	rebalances   prometheus.Counter
	copyFailures prometheus.Counter
	copyDelay    prometheus.Histogram
}

func newMetrics(registry prometheus.Registerer) *metrics {
	counter := func(name, help string) prometheus.Counter {
		return promauto.With(registry).NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return &metrics{
		commits:      counter("zurau_group_offset_commits_total", "Offsets written to __consumer_offsets."),
		rebalances:   counter("zurau_group_rebalances_total", "Times that a group's leader was asked to assign."),
		copyFailures: counter("zurau_group_offset_copy_retries_total", "Reads and writes of a group's znodes that had to be repeated."),
		copyDelay: promauto.With(registry).NewHistogram(prometheus.HistogramOpts{
			Name: "zurau_group_offset_copy_delay_seconds", Help: "Time from a commit until its znode shows it.",
			Buckets: []float64{.01, .025, .05, .1, .25, .5, 1, 5, 30},
		}),
	}
}
