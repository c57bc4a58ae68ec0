package status

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/broker/traffic"
)

const topicPath = "topic?name="

type topicRow struct {
	name                 string
	partitions, replicas int
	census               census
	tags                 []tag
	written, size        amount
	bytesIn, bytesOut    amount
}

// topicRows lists the topics, the worst first.
func (v *snapshot) topicRows() (rows []topicRow) {
	rates := map[string]traffic.Rates{}
	for _, r := range v.top.Topics {
		rates[r.Name] = r.Rates
	}
	for _, t := range v.cluster.Topics {
		row, uncounted := topicRow{name: t.Name, partitions: len(t.Partitions)}, false
		for _, p := range t.Partitions {
			tp := common.TopicPartition{Topic: t.Name, Partition: p.Index}
			row.replicas = max(row.replicas, len(p.Replicas)-len(v.moves[tp]))
			row.census.add(v.censusOf(tp, p))
			row.written.add(v.watermark(tp))
			for _, id := range p.Replicas {
				row.size.add(v.storage[id].sizes.at(tp))
				uncounted = uncounted || v.isLive(id) && !slices.Contains(v.top.Counted, id)
			}
		}
		row.tags, row.bytesIn, row.bytesOut = v.censusTags(row.census), rate(rates[t.Name].BytesIn, uncounted), rate(rates[t.Name].BytesOut, uncounted)
		rows = append(rows, row)
	}
	worst := func(t topicRow) int { return slices.IndexFunc(t.census.of[:], func(n int) bool { return n > 0 }) }
	slices.SortFunc(rows, func(a, b topicRow) int {
		return cmp.Or(cmp.Compare(worst(a), worst(b)), first(!metadata.IsInternal(a.name), !metadata.IsInternal(b.name)), cmp.Compare(a.name, b.name))
	})
	return rows
}

// watermark is a high watermark. While the leader does not say, the last known one is a lower bound.
func (v *snapshot) watermark(tp common.TopicPartition) amount {
	return amount{v.reached[tp], v.watermarks.at(tp).partial}
}

// censusTags names each ailment, and among several partitions how many have it.
func (v *snapshot) censusTags(c census) (list []tag) {
	total := 0
	for _, n := range c.of {
		total += n
	}
	if c.of[healthy] == total {
		return []tag{v.healthTag(healthy)}
	}
	for h, n := range c.of[:healthy] {
		if n == 0 {
			continue
		}
		t := v.healthTag(health(h))
		if total > 1 {
			t.Text += " (" + number(int64(n)) + ")"
		}
		if health(h) == moving {
			t.Text += ", " + c.moved.String()
		}
		list = append(list, t)
	}
	return list
}

func (v *snapshot) topicTable(rows []topicRow, query url.Values) table {
	return listing[topicRow]{title: "Topics", rows: rows, partial: v.doubt != "", columns: []column[topicRow]{
		names("Topic", topicPath, func(t topicRow) string { return t.name }),
		tags("State", func(t topicRow) []tag { return t.tags }),
		amounts("Partitions", number, func(t topicRow) amount { return exactly(t.partitions) }),
		amounts("Replicas", number, func(t topicRow) amount { return exactly(t.replicas) }),
		amounts("Written", number, func(t topicRow) amount { return t.written }),
		amounts("Size", size, func(t topicRow) amount { return t.size }),
		amounts("Records/s", number, func(t topicRow) amount { return v.rates[t.name] }),
		amounts("In/s", size, func(t topicRow) amount { return t.bytesIn }),
		amounts("Out/s", size, func(t topicRow) amount { return t.bytesOut }),
	}}.table(query)
}

func (p *Page) topicView(v *snapshot, query url.Values) view {
	name := query.Get("name")
	i := slices.IndexFunc(v.topics, func(t topicRow) bool { return t.name == name })
	if i < 0 {
		return missing(name, v.doubt)
	}
	row, t := v.topics[i], v.cluster.Topics[name]
	return view{
		Title: name + " · topic", Heading: name, Tags: row.tags,
		Summary: fmt.Sprintf("Size of all replicas %s · bytes in/s %s · bytes out/s %s", row.size.in(size), row.bytesIn.in(size), row.bytesOut.in(size)),
		Tables:  []table{v.partitionTable(t, query), v.groupTable(v.readersOf(name), "Lag in this topic", query), p.settingTable(v, t, query)},
	}
}

func (v *snapshot) partitionTable(t *metadata.Topic, query url.Values) table {
	type partition = metadata.Partition
	id := func(p partition) common.TopicPartition {
		return common.TopicPartition{Topic: t.Name, Partition: p.Index}
	}
	state := tags("State", func(p partition) []tag { return v.censusTags(v.censusOf(id(p), p)) })
	state.compare = func(a, b partition) int { return cmp.Compare(v.healthOf(id(a), a), v.healthOf(id(b), b)) }
	return listing[partition]{title: "Partitions", rows: slices.SortedStableFunc(slices.Values(t.Partitions), state.compare), columns: []column[partition]{
		ids("Partition", func(p partition) int32 { return p.Index }),
		state,
		ids("Leader", func(p partition) int32 { return p.Leader }),
		ids("Epoch", func(p partition) int32 { return p.LeaderEpoch }),
		amounts("High watermark", number, func(p partition) amount { return v.watermark(id(p)) }),
		amounts("Size", size, func(p partition) amount { return v.storage[p.Leader].sizes.at(id(p)) }),
		tags("Replicas", func(p partition) (list []tag) {
			for _, broker := range p.Replicas {
				list = append(list, v.replicaTag(id(p), p, broker))
			}
			return list
		}),
	}}.table(query)
}

// settingTable asks a leader if one answers, since brokers' defaults may differ.
func (p *Page) settingTable(v *snapshot, t *metadata.Topic, query url.Values) table {
	type setting = kmsg.DescribeConfigsResponseResourceConfig
	broker := v.self
	if i := slices.IndexFunc(t.Partitions, func(p metadata.Partition) bool { return v.answers(p.Leader) }); i >= 0 {
		broker = t.Partitions[i].Leader
	}
	var rows []setting
	if v.doubt == "" { // else the broker may wait long for ZooKeeper
		rows = describeTopic(p.ctx, p.source.Peers, broker, t.Name)
	}
	slices.SortFunc(rows, func(a, b setting) int { return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Name, b.Name)) })
	return listing[setting]{title: "Settings", rows: rows, partial: len(rows) == 0, columns: []column[setting]{
		names("Setting", "", func(s setting) string { return s.Name }),
		names("Value", "", func(s setting) string {
			if s.Value == nil || s.IsSensitive {
				return "(not shown)"
			}
			return *s.Value
		}),
		names("Set by", "", func(s setting) string {
			switch s.Source {
			case kmsg.ConfigSourceDynamicTopicConfig:
				return "this topic"
			case kmsg.ConfigSourceDefaultConfig:
				return "default"
			}
			return fmt.Sprint("broker ", broker)
		}),
	}}.table(query)
}
