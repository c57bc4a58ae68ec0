package member

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	registered                   prometheus.Gauge
	lost, evictions, falseAlarms prometheus.Counter
}

func newMetrics(registerer prometheus.Registerer) metrics {
	factory := promauto.With(registerer)
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return metrics{
		registered:  factory.NewGauge(prometheus.GaugeOpts{Name: "zurau_broker_registered", Help: "1 while this broker is registered in ZooKeeper."}),
		lost:        counter("zurau_registrations_lost_total", "Times that this broker lost its registration."),
		evictions:   counter("zurau_evictions_total", "Dead brokers whose registration this broker deleted."),
		falseAlarms: counter("zurau_false_evictions_total", "Times that this broker was evicted while it ran."),
	}
}
