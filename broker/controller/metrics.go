package controller

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// metrics shows the Stats of the current term. The gauges are 0 on a broker
// that is not the controller, so they can be summed over the cluster.
type metrics struct {
	active, brokers, topics, partitions prometheus.Gauge
	offline, reassigning, deleting      prometheus.Gauge
	terms, elections, eligible, unclean prometheus.Counter

	last Stats
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	factory := promauto.With(registerer)
	gauge := func(name, help string) prometheus.Gauge {
		return factory.NewGauge(prometheus.GaugeOpts{Name: "zurau_controller_" + name, Help: help})
	}
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: "zurau_controller_" + name + "_total", Help: help})
	}
	return &metrics{
		active:      gauge("active", "1 on the controller, 0 on other brokers."),
		brokers:     gauge("brokers", "Registered brokers."),
		topics:      gauge("topics", "Topics in the cluster."),
		partitions:  gauge("partitions", "Partitions in the cluster."),
		offline:     gauge("offline_partitions", "Partitions without a leader."),
		reassigning: gauge("reassigning_partitions", "Partitions that are being reassigned."),
		deleting:    gauge("deleting_topics", "Topics whose deletion waits for brokers."),
		terms:       counter("terms", "Times that this broker became the controller."),
		elections:   counter("leader_elections", "Partitions given a new leader."),
		eligible:    counter("eligible_leader_elections", "Leaders elected from outside the ISR without loss."),
		unclean:     counter("unclean_leader_elections", "Leaders elected from outside the ISR that may lack records."),
	}
}

func (m *metrics) begin() {
	m.active.Set(1)
	m.terms.Inc()
}

func (m *metrics) update(s Stats) {
	m.setGauges(s)
	m.elections.Add(float64(s.Elections - m.last.Elections))
	m.eligible.Add(float64(s.EligibleElections - m.last.EligibleElections))
	m.unclean.Add(float64(s.UncleanElections - m.last.UncleanElections))
	m.last = s
}

func (m *metrics) finish() {
	m.active.Set(0)
	m.setGauges(Stats{})
	m.last = Stats{}
}

func (m *metrics) setGauges(s Stats) {
	m.brokers.Set(float64(s.Brokers))
	m.topics.Set(float64(s.Topics))
	m.partitions.Set(float64(s.Partitions))
	m.offline.Set(float64(s.Offline))
	m.reassigning.Set(float64(s.Reassigning))
	m.deleting.Set(float64(s.Deleting))
}
