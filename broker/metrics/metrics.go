// Package metrics writes a broker's metrics for Prometheus. Besides Zurau's own, it gives them the
// names that Kafka's have behind the JMX exporter, with the rules in that program's kafka-2_0_0.yml.
// Both names read the same counter.
//
// An Exporter is safe for concurrent use.
package metrics

import (
	"bufio"
	"io"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/common/expfmt"

	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/broker/replica"
	"github.com/zurau-mq/zurau/broker/traffic"
	"github.com/zurau-mq/zurau/logstore"
)

// ContentType is that of what Write writes.
const ContentType = "text/plain; version=0.0.4; charset=utf-8"

// Options are where the figures come from.
type Options struct {
	// Registry has the metrics of the broker's parts. New adds to it.
	Registry     *prometheus.Registry
	Release      string
	Traffic      *traffic.Counters
	Replicas     *replica.Manager
	Store        *logstore.Store
	Cluster      *metadata.Cache
	IsController func() bool
}

// Exporter writes one broker's metrics.
type Exporter struct {
	opts    Options
	runtime *prometheus.Registry
	recent  recentTimes
	idle    idleMeter
}

// New returns an Exporter.
func New(o Options) *Exporter {
	e := &Exporter{opts: o, runtime: prometheus.NewRegistry()}
	e.runtime.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	e.idle.start()
	o.Registry.MustRegister(prometheus.CollectorFunc(e.collectOwn))
	return e
}

// Write writes all metrics in Prometheus's text format. Unless names is set it leaves out those that name
// topics. If it fails, it has written nothing or cannot write.
func (e *Exporter) Write(w io.Writer, names bool, more ...prometheus.Gatherer) error {
	families, err := append(prometheus.Gatherers{e.opts.Registry, e.runtime}, more...).Gather()
	if err != nil {
		return err
	}
	out := text{bufio.NewWriterSize(w, 64<<10)}
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(out, family); err != nil {
			return err
		}
	}
	writeAliases(out, families)
	e.writeProcess(out)
	e.writeRequests(out)
	e.writeTopics(out, names)
	if names {
		e.writeLogs(out)
		e.writePartitions(out)
	}
	return out.Flush()
}
