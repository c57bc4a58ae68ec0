package metrics

import (
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/traffic"
)

// collectOwn gives those of Zurau's metrics that no part of the broker registers itself.
func (e *Exporter) collectOwn(out chan<- prometheus.Metric) {
	value := func(kind prometheus.ValueType, name, help string, n int64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), kind, float64(n))
	}
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	value(gauge, "zurau_build_info", "Always 1. The labels give the release.", 1, prometheus.Labels{"version": e.opts.Release, "goversion": runtime.Version()})
	value(gauge, "zurau_controller_imbalanced_partitions", "Partitions that their preferred replica does not lead.", e.imbalanced(), nil)

	total := e.opts.Traffic.Topics.Total()
	value(counter, "zurau_leader_appended_bytes_total", "Bytes that this broker appended as a leader.", total[traffic.BytesIn], nil)
	value(counter, "zurau_consumer_fetched_bytes_total", "Bytes of records sent to consumers.", total[traffic.BytesOut], nil)
	value(counter, "zurau_follower_fetched_bytes_total", "Bytes that this broker fetched as a follower.", total[traffic.ReplicationBytesIn], nil)

	out <- histogram("zurau_zookeeper_request_seconds", "Time that ZooKeeper took to answer.", nil, &e.opts.Traffic.ZooKeeper)
	for _, kind := range e.opts.Traffic.Requests.Kinds() {
		out <- histogram("zurau_request_seconds", "Time from reading a request to having its reply.",
			prometheus.Labels{"request": kind.Key.Name()}, &kind.Clients.Latency, &kind.Followers.Latency)
		if kind.Key == kmsg.Produce {
			var refused int64
			for code, n := range kind.Codes() {
				if code != 0 {
					refused += n
				}
			}
			value(counter, "zurau_refused_writes_total", "Batches that producers sent and that were answered with an error.", refused, nil)
		}
	}
}

// imbalanced is 0 on every broker but the controller, as the controller's own gauges are.
func (e *Exporter) imbalanced() (n int64) {
	if !e.opts.IsController() {
		return 0
	}
	for _, t := range e.opts.Cluster.Load().Topics {
		for _, p := range t.Partitions {
			if len(p.Replicas) > 0 && p.Leader != p.Replicas[0] {
				n++
			}
		}
	}
	return n
}

func read(latencies ...*traffic.Latency) (sum traffic.Times) {
	for _, l := range latencies {
		l.AddTo(&sum)
	}
	return sum
}

func histogram(name, help string, labels prometheus.Labels, latencies ...*traffic.Latency) prometheus.Metric {
	times, buckets := read(latencies...), map[float64]uint64{}
	for i, bound := range prometheus.ExponentialBuckets(0.0001, 4, 10) {
		buckets[bound] = times.AtMost(100 * time.Microsecond << (2 * i))
	}
	return prometheus.MustNewConstHistogram(prometheus.NewDesc(name, help, nil, labels), times.Count, times.Sum.Seconds(), buckets)
}
