package replica

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	isrShrinks, isrExpands, isrRefusals prometheus.Counter
}

func newMetrics(m *Manager, reg prometheus.Registerer) *metrics {
	counter := func(name, help string) prometheus.Counter {
		return promauto.With(reg).NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	reg.MustRegister(prometheus.CollectorFunc(m.collect))
	return &metrics{
		isrShrinks:  counter("zurau_isr_shrinks_total", "Times that this broker took lagging followers out of an ISR."),
		isrExpands:  counter("zurau_isr_expands_total", "Times that this broker added a follower to an ISR."),
		isrRefusals: counter("zurau_isr_refusals_total", "Changes of an ISR that the controller refused."),
	}
}

// Measures are what the metrics show of a replica.
type Measures struct {
	Offline bool

	// These are set for a leader.
	Leads                                               bool
	Replicas, InSync                                    int
	UnderReplicated, UnderMinISR, AtMinISR, Reassigning bool
	// UnstableOffsets is how far open transactions hold readers of committed records back.
	UnstableOffsets int64

	// These are set for a follower. Lag is in offsets, as of its last fetch.
	Follows bool
	Leader  int32
	Lag     int64
}

// Measure returns the replica's present Measures.
func (p *Partition) Measure() Measures {
	p.mu.Lock()
	defer p.mu.Unlock()
	m := Measures{Offline: p.health.failed || p.log.Damaged()}
	if p.leader != nil {
		m.Leads, m.Replicas, m.InSync = true, len(p.assigned.Replicas), len(p.leader.Assignment().ISR)
		m.UnderReplicated, m.Reassigning = m.InSync < m.Replicas-p.adding, p.adding > 0
		m.UnderMinISR, m.AtMinISR = !p.leader.Writable(), m.InSync == p.leader.Rules().MinISR
		m.UnstableOffsets = max(p.log.HighWatermark()-p.log.LastStable(), 0)
	} else if p.follower != nil {
		m.Follows, m.Leader, m.Lag = true, p.assigned.Leader, p.follower.lag.Load()
	}
	return m
}

// hangingMargin is the most that a coordinator is given to abort a transaction that has timed out.
const hangingMargin = 5 * time.Minute

// collect counts the partitions when somebody asks, so that nothing is kept for each.
func (m *Manager) collect(out chan<- prometheus.Metric) {
	timeout := m.config.Broker().TransactionMaxTimeout
	abandoned := time.Now().Add(-timeout - min(timeout, hangingMargin))
	var replicas, leaders, underReplicated, underMinISR, atMinISR, reassigning, offline, hanging, maxLag int64
	countIf := func(count *int64, condition bool) {
		if condition {
			*count++
		}
	}
	for p := range m.Partitions() {
		now := p.Measure()
		replicas++
		countIf(&leaders, now.Leads)
		countIf(&underReplicated, now.UnderReplicated)
		countIf(&underMinISR, now.UnderMinISR)
		countIf(&atMinISR, now.AtMinISR)
		countIf(&reassigning, now.Reassigning)
		countIf(&offline, now.Offline)
		countIf(&hanging, now.UnstableOffsets > 0 && p.log.HasTransactionIdleSince(abandoned))
		maxLag = max(maxLag, now.Lag)
	}
	gauge := func(name, help string, value int64) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), prometheus.GaugeValue, float64(value))
	}
	gauge("zurau_replicas", "Replicas on this broker.", replicas)
	gauge("zurau_leaders", "Partitions that this broker leads.", leaders)
	gauge("zurau_under_replicated_partitions", "Partitions led here whose ISR is smaller than their replication factor.", underReplicated)
	gauge("zurau_under_min_isr_partitions", "Partitions led here that refuse acks=all because their ISR is too small.", underMinISR)
	gauge("zurau_at_min_isr_partitions", "Partitions led here that would refuse acks=all if their ISR lost a replica.", atMinISR)
	gauge("zurau_reassigning_partitions", "Partitions led here to which a reassignment is adding replicas.", reassigning)
	gauge("zurau_offline_replicas", "Replicas on this broker that are damaged, or whose log directory has failed.", offline)
	gauge("zurau_hanging_transaction_partitions", "Partitions led here with a transaction that is open long past transaction.max.timeout.ms.", hanging)
	gauge("zurau_follower_max_lag", "The most offsets by which a follower on this broker was behind, at its last fetch.", maxLag)
}
