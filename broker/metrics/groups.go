package metrics

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/group"
)

// maxGroupSeries bounds the series that name groups, since any client can make a group.
const maxGroupSeries = 20_000

// groupLag is a group's lag, as far as it is known.
type groupLag struct {
	name    string
	members int
	byTopic map[string]int64
	total   int64
	unknown int // partitions whose high watermark is missing
}

func measureGroup(g group.Summary, watermarks map[common.TopicPartition]int64) groupLag {
	m := groupLag{name: common.Clip(g.ID), members: g.Members, byTopic: map[string]int64{}}
	for _, o := range g.Offsets {
		switch watermark, known := watermarks[o.TopicPartition]; {
		case o.Offset < 0:
		case known:
			lag := max(watermark-o.Offset, 0)
			m.byTopic[o.Topic] += lag
			m.total += lag
		default:
			m.unknown++
		}
	}
	return m
}

// Groups returns the metrics of groups. If there are too many, it prefers those with members, and then those with more lag.
func Groups(groups []group.Summary, watermarks map[common.TopicPartition]int64) prometheus.Gatherer {
	registry := prometheus.NewRegistry()
	gauges := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
	}
	lag := gauges("zurau_group_lag", "Offsets between a group's commits and the high watermarks, summed over a topic.", "group", "topic")
	unknown := gauges("zurau_group_unknown_lag_partitions", "Partitions left out of a group's lag, because no leader answers.", "group")
	members := gauges("zurau_group_members", "Members of a group.", "group")
	omitted := gauges("zurau_groups_without_metrics", "Groups that are left out, because there would be too many series.").WithLabelValues()

	measured := make([]groupLag, len(groups))
	for i, g := range groups {
		measured[i] = measureGroup(g, watermarks)
	}
	slices.SortFunc(measured, func(a, b groupLag) int {
		return cmp.Or(cmp.Compare(min(b.members, 1), min(a.members, 1)), cmp.Compare(b.total, a.total), cmp.Compare(a.name, b.name))
	})
	room := maxGroupSeries
	for _, g := range measured {
		series := 2 + len(g.byTopic)
		if series > room {
			omitted.Inc()
			continue
		}
		room -= series
		members.WithLabelValues(g.name).Add(float64(g.members))
		unknown.WithLabelValues(g.name).Add(float64(g.unknown))
		for topic, n := range g.byTopic {
			lag.WithLabelValues(g.name, common.Clip(topic)).Add(float64(n))
		}
	}
	return registry
}
