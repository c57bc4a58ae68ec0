package metrics

import (
	"fmt"
	"strconv"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/replica"
	"github.com/zurau-mq/zurau/broker/traffic"
	"github.com/zurau-mq/zurau/logstore"
)

// topicCounters are each the sum of some figures.
var topicCounters = []struct {
	name, help string
	figures    []traffic.Figure
	totalOnly  bool
}{
	{name: "bytesin", help: "Bytes appended as a leader.", figures: []traffic.Figure{traffic.BytesIn}},
	{name: "messagesin", help: "Records appended as a leader.", figures: []traffic.Figure{traffic.MessagesIn}},
	{name: "bytesout", help: "Bytes of records sent to consumers.", figures: []traffic.Figure{traffic.BytesOut}},
	{name: "bytesrejected", help: "Bytes of batches that were too large.", figures: []traffic.Figure{traffic.BytesRejected}},
	{name: "totalproducerequests", help: "Batches that producers sent.", figures: []traffic.Figure{traffic.Produces}},
	{name: "failedproducerequests", help: "Batches refused as invalid, or for too few replicas.", figures: []traffic.Figure{traffic.FailedProduces}},
	{name: "totalfetchrequests", help: "Partitions in replies to Fetch.", figures: []traffic.Figure{traffic.ConsumerFetches, traffic.FollowerFetches}},
	{name: "failedfetchrequests", help: "Reads that failed unexpectedly.", figures: []traffic.Figure{traffic.FailedFetches}},
	{name: "replicationbytesin", help: "Bytes fetched as a follower.", figures: []traffic.Figure{traffic.ReplicationBytesIn}, totalOnly: true},
	{name: "replicationbytesout", help: "Bytes sent to followers.", figures: []traffic.Figure{traffic.ReplicationBytesOut}, totalOnly: true},
}

// writeTopics gives each counter's total as a series without the label, as Kafka does.
func (e *Exporter) writeTopics(out text, names bool) {
	var topics []traffic.TopicFigures
	if names {
		topics = e.opts.Traffic.Topics.Read()
	}
	total := e.opts.Traffic.Topics.Total()
	named := make([]labels, len(topics))
	for i, t := range topics {
		named[i] = label("topic", t.Name)
	}
	for _, c := range topicCounters {
		sum := func(of *traffic.Figures) (n int64) {
			for _, f := range c.figures {
				n += of[f]
			}
			return n
		}
		series := out.counter("kafka_server_brokertopicmetrics_"+c.name+"_total", c.help)
		series.add(noLabels, sum(&total))
		for i := 0; i < len(topics) && !c.totalOnly; i++ {
			series.add(named[i], sum(&topics[i].Figures))
		}
	}
}

// column is a gauge that each of some things has.
type column[T any] struct {
	name, help string
	value      func(T) int64
}

func writeColumns[T any](out text, things []T, named []labels, columns []column[T]) {
	for _, c := range columns {
		series := out.gauge(c.name, c.help)
		for i, thing := range things {
			series.add(named[i], c.value(thing))
		}
	}
}

func partitionLabels(tp common.TopicPartition) labels {
	return label("topic", tp.Topic).and("partition", strconv.Itoa(int(tp.Partition)))
}

func (e *Exporter) writeLogs(out text) {
	logs := e.opts.Store.Logs()
	named := make([]labels, len(logs))
	for i, l := range logs {
		named[i] = partitionLabels(l.ID())
	}
	writeColumns(out, logs, named, []column[*logstore.Log]{
		{"kafka_log_log_size", "Bytes in a replica's segments.", (*logstore.Log).Size},
		{"kafka_log_log_numlogsegments", "A replica's segments.", (*logstore.Log).Segments},
		{"kafka_log_log_logstartoffset", "A replica's first offset.", (*logstore.Log).Start},
		{"kafka_log_log_logendoffset", "The offset after a replica's last record.", (*logstore.Log).End},
	})
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

func (e *Exporter) writePartitions(out text) {
	type measures = replica.Measures
	var all []measures
	var named []labels
	for p := range e.opts.Replicas.Partitions() {
		all, named = append(all, p.Measure()), append(named, partitionLabels(p.ID()))
	}
	const prefix, onLeader = "kafka_cluster_partition_", " It is 0 on a follower."
	writeColumns(out, all, named, []column[measures]{
		{prefix + "replicascount", "A partition's replicas." + onLeader, func(m measures) int64 { return int64(m.Replicas) }},
		{prefix + "insyncreplicascount", "The size of the ISR." + onLeader, func(m measures) int64 { return int64(m.InSync) }},
		{prefix + "underreplicated", "1 if a replica is out of sync." + onLeader, func(m measures) int64 { return oneIf(m.UnderReplicated) }},
		{prefix + "underminisr", "1 if the ISR is below its minimum." + onLeader, func(m measures) int64 { return oneIf(m.UnderMinISR) }},
		{prefix + "atminisr", "1 if the ISR is at its minimum." + onLeader, func(m measures) int64 { return oneIf(m.AtMinISR) }},
		{prefix + "laststableoffsetlag", "Offsets that open transactions hold back." + onLeader, func(m measures) int64 { return m.UnstableOffsets }},
	})
	lag := out.gauge("kafka_server_fetcherlagmetrics_consumerlag", "Offsets by which a follower was behind, at its last fetch.")
	for i, m := range all {
		if m.Follows {
			lag.add(named[i].and("clientId", fmt.Sprint("ReplicaFetcherThread-0-", m.Leader)), m.Lag)
		}
	}
}
