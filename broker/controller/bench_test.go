package controller

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/metadata"
)

// BenchmarkLargeCluster gives the machine's own time for each kind of event, in
// a cluster of 100 brokers and 200,000 partitions with three replicas.
// ZooKeeper and the network are left out.
func BenchmarkLargeCluster(b *testing.B) {
	const brokers = 100
	w := newWorld(b)
	w.forgetful = true
	for id := range int32(brokers) {
		w.up(id)
	}
	topics := 0
	create := func(partitions int) {
		replicas := make([][]int32, partitions)
		for i := range replicas {
			leader, shift := int32(i%brokers), int32(topics%48)
			replicas[i] = []int32{leader, (leader + 1 + shift) % brokers, (leader + 50 + shift) % brokers}
		}
		w.addPartitions(fmt.Sprint("t", topics), replicas...)
		topics++
	}
	for range 2000 {
		create(100)
	}
	w.elect()
	w.run()
	// restore brings a broker back into every ISR and to the lead of its partitions.
	restore := func(id int32) {
		w.up(id)
		w.run()
		for _, p := range sorted(w.machine.hosted[id]) {
			w.ask(w.proposal(p.name(), p.Replicas))
		}
		w.ask(&kmsg.ElectLeadersRequest{ElectionType: preferredType})
	}
	measure := func(name string, event, undo func()) {
		b.Run(name, func(b *testing.B) {
			var spent time.Duration
			for b.Loop() {
				w.spent = 0
				event()
				w.run()
				spent += w.spent
				undo()
				w.run()
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(spent.Seconds()*1000/float64(b.N), "ms/op")
		})
	}
	tp := metadata.TopicPartition{Topic: "t0"}
	measure("take-office", w.elect, func() {})
	measure("shrink-one-isr", func() { w.ask(w.proposal(tp, []int32{0, 1})) }, func() { w.ask(w.proposal(tp, []int32{0, 1, 50})) })
	measure("broker-dies", func() { w.down(7) }, func() { restore(7) })
	measure("controlled-shutdown", func() { w.ask(w.farewell(8)) }, func() { restore(8) })
	w.down(9)
	w.run()
	measure("broker-returns", func() { w.up(9) }, func() { w.down(9) })
	restore(9)
	w.run()
	measure("create-2000-partitions", func() { create(2000) }, func() { w.mark(fmt.Sprint("t", topics-1)) })
}
