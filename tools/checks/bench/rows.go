package main

import (
	"slices"

	"github.com/zurau-mq/zurau/logstore/batch"
)

// fullBatches is the main load: 16 KB batches, 4 to a request, over 12 partitions.
func fullBatches(acks int16) writing {
	return writing{partitions: 12, connections: 3, perRequest: 4, records: fullBatch, acks: acks}
}

// equal compares the two without fsync.
func equal(unit string, ratio float64) target {
	return target{unit: unit, ours: zurau, theirs: kafka, ratio: ratio}
}

// bounded is equal for a rate that the bare loop is measured for.
func bounded(unit string, ratio float64) target {
	return target{unit: unit, ours: zurau, theirs: kafka, ratio: ratio, bounded: true}
}

// byDefault compares the two with their defaults, so only Zurau fsyncs.
func byDefault(unit string, ratio float64) target {
	return target{unit: unit, ours: zurauFsync, theirs: kafka, ratio: ratio}
}

// headline is byDefault against the faster of Kafka 3.9 and 4.4. Only the disk itself lowers its target.
func headline(unit string) target {
	return target{unit: unit, ours: zurauFsync, theirs: fasterKafka, ratio: 2, orDisk: moreIsBetter(unit)}
}

func rows() []*row { return slices.Concat(localRows(), memberRows(), loginRows(), cloudRows()) }

// localRows run on the machine's own disk.
func localRows() []*row {
	with := func(change func(*writing)) writing {
		w := fullBatches(-1)
		change(&w)
		return w
	}
	small := writing{partitions: 12, connections: 16, perRequest: 1, everywhere: true, records: 1, acks: 1, byRecord: true}
	keyed := writing{partitions: 300, connections: 100, perRequest: 10, everywhere: true, records: 1, acks: -1, keyed: true, byRecord: true}
	underLimit := target{unit: loadedMemoryUnit, ours: zurau, theirs: kafka, most: 120}
	twice := []target{bounded("MiB/s", 2), byDefault("MiB/s", 0)}
	twiceByDefault := []target{bounded("MiB/s", 2), headline("MiB/s")}
	confirmed := []target{equal("MiB/s", 0), equal(cpuPer("MiB"), 0), byDefault("MiB/s", 0)}
	return []*row{
		{name: "write", title: "One broker, acks=1, 16 KB batches, 4 to a request, 12 partitions", brokers: 1, writes: true, measure: fullBatches(1).measure,
			targets: []target{bounded("MiB/s", 2), equal(cpuPer("MiB"), 2), equal(idleMemoryUnit, 10), equal(loadedMemoryUnit, 8), underLimit}},
		{name: "small", title: "One broker, one 100-byte record to a request, 16 connections", brokers: 1, measure: small.measure,
			targets: []target{bounded("records/s", 2.5), equal(cpuPer("records"), 3), underLimit}},
		{name: "replicated", title: "Three replicas, acks=all, 16 KB batches", brokers: 3, writes: true, measure: fullBatches(-1).measure,
			targets: []target{
				bounded("MiB/s", 3), {unit: "MiB/s", ours: zurauFsync, theirs: kafkaFsync, ratio: 6, bounded: true},
				headline("MiB/s"), equal(loadedMemoryUnit, 8), underLimit,
			}},
		{name: "read-large", title: "Reads of 1 MiB per partition", brokers: 1, measure: reading{batches: 64}.measure,
			targets: []target{bounded("MiB/s", 1)}},
		{name: "read-small", title: "Reads of 16 KB per partition", brokers: 1, measure: reading{batches: 1}.measure,
			targets: []target{bounded("MiB/s", 2)}},
		{name: "client-write", title: "A real producer, one broker", brokers: 1, writes: true, measure: clientWriting,
			targets: append(confirmed[:2:2], headline("MiB/s"))},
		{name: "client-replicated", title: "A real producer, three replicas", brokers: 3, writes: true, measure: clientWriting, targets: confirmed},
		{name: "client-read", title: "A real consumer", brokers: 1, measure: clientReading, targets: confirmed[:2]},
		{name: "latency", title: "Producer to consumer, three replicas, 500 records/s", brokers: 3, measure: tailing{consumers: 1}.measure,
			targets: []target{equal(p50Unit, 2), equal(p99Unit, 2), byDefault(p50Unit, 0), byDefault(p99Unit, 0)}},
		{name: "transactions", title: "16 producers commit transactions of one record, three replicas", brokers: 3, measure: smallTransactions,
			targets: []target{equal("transactions/s", 2), byDefault("transactions/s", 0)}},
		{name: "transactions-2", title: "The same in the second version of transactions, against Kafka 4", brokers: 3, measure: smallTransactions2,
			targets: []target{{unit: "transactions/s", ours: zurau, theirs: kafka4, ratio: 2}, {unit: "transactions/s", ours: zurauFsync, theirs: kafka4}}},
		{name: "commits", title: "1,000 groups each commit 10 partitions a second, three replicas", brokers: 3, measure: manyGroups, targets: []target{
			{unit: p50Unit, ours: zurau, theirs: zurauNoCopies, ratio: 1 / 1.1}, {unit: p99Unit, ours: zurau, theirs: zurauNoCopies},
			{unit: p50Unit, ours: zurauFsync, theirs: zurauFsyncNoCopies, ratio: 1 / 1.1},
			{unit: behindUnit, ours: zurau, most: 1000}, {unit: describeUnit, ours: zurau, most: 2},
		}},
		{name: "partitions", title: "2,000 partitions with three replicas", brokers: 3, disturbs: true, slow: true, measure: manyPartitions,
			targets: []target{equal(createUnit, 3), equal(idleUnit, 3), equal(stopUnit, 3)}},
		{name: "restart", title: "One broker starts again after a clean stop", brokers: 1, disturbs: true, measure: restarting{mebibytes: 100}.measure,
			targets: []target{equal(firstAckUnit, 10)}},
		{name: "recovery", title: "One broker starts again after kill -9, with 10 GiB just written", brokers: 1, disturbs: true, slow: true, measure: restarting{mebibytes: 10 << 10, kill: true}.measure,
			targets: []target{equal(firstAckUnit, 2), byDefault(firstAckUnit, 0)}},
		{name: "keyed", title: "100 producers, keyed records over 300 partitions, one to a batch", brokers: 1, writes: true, measure: keyed.measure,
			targets: []target{bounded("records/s", 2), headline("records/s")}},
		{name: "lz4", title: "One broker, lz4 batches of 16 KB of text", brokers: 1, writes: true, measure: with(func(w *writing) { w.codec = batch.LZ4 }).measure, targets: twiceByDefault},
		{name: "zstd", title: "The same in zstd", brokers: 1, writes: true, measure: with(func(w *writing) { w.codec = batch.Zstd }).measure, targets: twice},
		{name: "idempotent", title: "One broker, idempotent producers, 16 KB batches", brokers: 1, writes: true, measure: with(func(w *writing) { w.idempotent = true }).measure, targets: twiceByDefault},
		{name: "tail", title: "20 groups tail one partition at 500 records/s", brokers: 1, measure: tailing{consumers: 20, groups: true}.measure,
			targets: []target{equal(p99Unit, 2), byDefault(p99Unit, 0)}},
		{name: "backlog", title: "Consumers drain 1.5 GiB from the disk while producers write 50 MiB/s", brokers: 1, slow: true, measure: coldBacklog, targets: twice},
		{name: "catch-up", title: "A new replica copies 1.5 GiB", brokers: 3, slow: true, measure: newReplica, targets: []target{equal("MiB/s", 2), byDefault("MiB/s", 0)}},
		{name: "tls-write", title: "As write, over TLS", brokers: 1, secure: true, writes: true, measure: with(func(w *writing) { w.acks, w.secure = 1, true }).measure, targets: twice[:1]},
		{name: "tls-read", title: "As read-large, over TLS", brokers: 1, secure: true, measure: reading{batches: 64, secure: true}.measure, targets: twice[:1]},
		{name: "acls", title: "As small, with 10,000 ACLs", brokers: 1, measure: small.measure,
			targets: []target{{unit: "records/s", ours: zurauACLs, theirs: zurau, ratio: 0.95}}},
		{name: "console", title: "The console tools move a text file of 1 GiB", brokers: 1, long: true, slow: true, measure: console, targets: []target{
			{unit: sendUnit, ours: zurau, theirs: kcat, ratio: 1}, {unit: receiveUnit, ours: zurau, theirs: kcat, ratio: 2},
			{unit: sendUnit, ours: zurau, theirs: javaTools, ratio: 1}, {unit: receiveUnit, ours: zurau, theirs: javaTools, ratio: 3},
		}},
		{name: "backup", title: "Backup and restore of 1 GiB, against MirrorMaker 2; their memory at 10 GiB", brokers: 1, long: true, slow: true, once: true, measure: copyTopic, targets: backupTargets()},
		{name: "soak", title: "Ten minutes of latency under retention and compaction", brokers: 1, long: true, slow: true, once: true, measure: soak,
			targets: []target{equal(p99Unit, 2), byDefault(p99Unit, 2), {unit: stepUnit, ours: zurau, theirs: kafka, most: 2}}},
		{name: "scale", title: "50,000 replicas on each of three brokers, against 5,000", brokers: 3, long: true, disturbs: true, slow: true, once: true, measure: scale, targets: scaleTargets()},
		{name: "scrape", title: "Prometheus scrapes a broker with 50,000 replicas", brokers: 1, long: true, disturbs: true, slow: true, once: true, measure: scraping(manyReplicas),
			targets: []target{{unit: scrapeUnit, ours: zurauFsync, most: 1}, {unit: seriesUnit, ours: zurauFsync}}},
		{name: "rebalance", title: "A plan for 100 brokers, 400 disks and 200,000 partitions", brokers: 1, long: true, slow: true, once: true, disturbs: true, measure: planning,
			targets: []target{{unit: loadedPlanUnit, ours: zurauFsync, most: 10}, {unit: emptyPlanUnit, ours: zurauFsync, most: 10}}},
		{name: "many-topics", title: "20,000 topics of one partition and three replicas, against 2,000", brokers: 3, long: true, disturbs: true, slow: true, once: true,
			measure: compareTopicCounts, targets: manyTopicsTargets()},
	}
}
