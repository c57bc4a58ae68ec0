package metrics

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/group"
	"github.com/zurau-mq/zurau/broker/traffic"
)

func TestGroupSeriesAreBounded(t *testing.T) {
	known, leaderless := common.TopicPartition{Topic: "t"}, common.TopicPartition{Topic: "t", Partition: 1}
	groups := []group.Summary{{ID: "working", Members: 1, Offsets: []group.Offset{{TopicPartition: known, Offset: 99}, {TopicPartition: leaderless}}}}
	for i := range maxGroupSeries {
		groups = append(groups, group.Summary{ID: fmt.Sprint(strings.Repeat("\xff-", 200), i), Offsets: []group.Offset{{TopicPartition: known}}})
	}
	families, err := Groups(groups, map[common.TopicPartition]int64{known: 100}).Gather()
	if err != nil {
		t.Fatal(err)
	}
	series, values := 0, map[string]float64{}
	for _, f := range families {
		for _, m := range f.Metric {
			series++
			if len(m.Label) == 0 || m.Label[0].GetValue() == "working" {
				values[f.GetName()] = m.Gauge.GetValue()
			}
		}
	}
	want := map[string]float64{
		"zurau_group_lag": 1, "zurau_group_members": 1, "zurau_group_unknown_lag_partitions": 1, "zurau_groups_without_metrics": float64(len(groups) - maxGroupSeries/3),
	}
	if series > maxGroupSeries+1 || fmt.Sprint(values) != fmt.Sprint(want) {
		t.Errorf("%d series, with %v", series, values)
	}
}

func TestQuantilesFollowThePresent(t *testing.T) {
	var recent recentTimes
	var latency traffic.Latency
	now := time.Now()
	for i, step := range []struct{ observed, want time.Duration }{
		{0, 0}, {time.Second, time.Second}, {time.Millisecond, time.Millisecond}, {0, time.Millisecond}, {0, time.Millisecond},
	} {
		if step.observed > 0 {
			latency.Observe(step.observed)
		}
		now = now.Add(recentSpan)
		times := recent.of(noLabels, read(&latency), now)
		if got := times.Quantile(0.99); got < step.want || got > step.want*5/4 {
			t.Errorf("minute %d: %v, want about %v", i, got, step.want)
		}
	}
}
