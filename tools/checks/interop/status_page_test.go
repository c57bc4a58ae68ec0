//go:build interop

package interop

import (
	"context"
	"io"
	"net/http"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// nothingGreen holds if no element has the colour of what is well.
const nothingGreen = `![...document.querySelectorAll(".good")].some(e => getComputedStyle(e).color == "rgb(23, 112, 60)")`

// pinnedInView holds if a notice about the page's age can be seen.
const pinnedInView = `[...document.querySelectorAll(".pinned:not([hidden])")].some(e => e.getBoundingClientRect().top >= 0)`

// keepBusy has the group "billing" read the topic "orders" while records flow into it.
func (r *rig) keepBusy() {
	r.createTopic("orders", 6)
	ctx, stop := context.WithCancel(r.ctx) // so that the member does not wait to leave a dead cluster
	member := r.client(kgo.ClientID("checkout"), kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders"), kgo.AutoCommitInterval(time.Second),
		kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.WithContext(ctx))
	var traffic sync.WaitGroup
	r.Cleanup(func() {
		stop()
		traffic.Wait()
	})
	traffic.Go(func() {
		for ticks := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-ticks {
			member.Produce(ctx, &kgo.Record{Topic: "orders", Value: make([]byte, 200)}, nil)
			member.PollFetches(ctx)
		}
	})
}

func (r *rig) commitAtZero(group, topic string) {
	r.ok(kadm.NewClient(r.client()).CommitAllOffsets(r.ctx, group, kadm.Offsets{topic: {0: {Topic: topic}}}))
}

func TestStatusPageInChromium(t *testing.T) {
	r := startRig(t, harness.Options{Brokers: 3})
	site, b := "http://"+r.Broker(1).HTTPAddr, r.openBrowser()
	r.createTopic("payments", 3)
	r.createTopic("warehouse.inventory.reservations.changelog", 1)
	r.keepBusy()

	// The first drawing has no peaks, so they prove that the page refreshes itself.
	b.visit(site, "Cluster · Zurau broker 1", "All brokers are up", "billing Stable", "in the last")
	b.holds(`!(` + nothingGreen + `) && !document.querySelector(".figure.partial")`)
	if os.Getenv("ZURAU_SCREENSHOTS") != "" { // docs/status.png wants longer charts
		b.holds(`document.querySelector("path").getAttribute("d").split("M").length > 12`)
	}
	b.screenshot("healthy")

	const hostile = `<img src=x onerror="document.title='taken'">`
	r.commitAtZero(hostile, "payments")
	b.pressTab()
	b.holds(`(document.querySelector("#topics a[href$=payments]").focus(), document.activeElement.matches(":focus-visible"))`)
	b.eval(`getSelection().selectAllChildren(document.querySelector("#groups a[href$=billing]"))`)
	r.Broker(3).Kill()
	b.shows("⚠", "Broker 3 is down", "under-replicated", hostile)
	b.holds(`document.activeElement.textContent == "payments" && getSelection() == "billing" && !document.querySelector("img")`)
	b.screenshot("broker-down")

	for name, path := range map[string]string{"topic": "/topic?name=orders", "group": "/group?id=billing", "traffic": "/top", "cluster": "/"} {
		b.resize(1160, 900)
		b.visit(site+path, "orders")
		b.screenshot(name)
		b.resize(390, 1600)
		b.holds(`[document.documentElement, ...document.querySelectorAll("section")].every(e => e.scrollWidth <= e.clientWidth)`)
		b.screenshot(name + "-narrow")
	}

	b.resize(390, 700)
	b.visit(site, "orders")
	b.eval(`(scrollTo(0, 600), window.before = document.querySelector("time").textContent)`)
	b.holds(`document.querySelector("time").textContent != before && scrollY > 400`)
	r.ZooKeeper[0].Pause()
	b.shows("ZooKeeper does not answer")
	b.holds(nothingGreen + " && " + pinnedInView)
	b.screenshot("no-zookeeper")
	r.ZooKeeper[0].Resume()

	r.Broker(1).Kill()
	b.shows("Out of date ·", "This broker does not answer. This page is out of date")
	b.holds(nothingGreen + " && " + pinnedInView)
	b.screenshot("out-of-date")
}

// freezeCoordinator pauses a broker that coordinates a group, while the page of broker 1 is open.
// Its session must outlast the test.
func (r *rig) freezeCoordinator(b *browser, frozen *harness.Broker) {
	r.Helper()
	var group string
	partitions := must(r.WaitInSync(r.ctx, metadata.OffsetsTopic))(r)
	for i := range 100 {
		if id := "g" + strconv.Itoa(i); partitions[metadata.CoordinatorPartition(id, len(partitions))].Leader == frozen.ID {
			group = id
		}
	}
	r.commitAtZero(group, "orders")
	site := "http://" + r.Broker(1).HTTPAddr
	b.visit(site+"/group?id="+group, group+" Empty")
	frozen.Pause()
	defer frozen.Resume()
	b.shows(group+" coordinator does not answer", "Lag unknown")
	b.visit(site, "Groups at least 2", group+" coordinator does not answer unknown", "leader does not answer")
	b.holds(`document.querySelectorAll(".figure")[3].matches(".partial")`)
	b.screenshot("frozen-coordinator")
	b.visit("http://"+r.Broker(2).HTTPAddr+"/group?id="+group, group+" unknown", "does not answer for it") // this page never saw it
}

func TestStatusPageWithFrozenBrokers(t *testing.T) {
	if testing.Short() {
		t.Skip("long")
	}
	r := startRig(t, harness.Options{Brokers: 3, Production: true, Settings: map[string]string{
		"zookeeper.session.timeout.ms": "40000", "offsets.topic.num.partitions": "3",
	}})
	r.keepBusy()
	b := r.openBrowser()
	r.freezeCoordinator(b, r.Broker(3))
	b.visit("http://"+r.Broker(1).HTTPAddr, "All brokers are up")
	r.Broker(1).Pause()
	defer r.Broker(1).Resume()
	b.shows("This page is out of date")
	b.holds(nothingGreen)
}

func TestStatusPageWithJavaBrokersAndALostQuorum(t *testing.T) {
	if testing.Short() {
		t.Skip("long")
	}
	r := startRig(t, harness.Options{Kinds: []harness.Kind{harness.Zurau, harness.Kafka}, ZooKeeper: harness.Ensemble})
	r.keepBusy()
	site, b := "http://"+r.Broker(1).HTTPAddr, r.openBrowser()
	b.visit(site, "All brokers are up", "billing Stable", "Disks 2 ", "Bytes in/s at least")
	b.holds(`!document.querySelector("#topics [data-label=Size].partial, #disks .partial, #groups .partial")`)
	b.screenshot("java")
	b.visit(site+"/top", "Broker 2 is not counted: it keeps no such figures", "checkout")
	b.visit(site+"/topic?name=orders", "2 leader · ends at", "cleanup.policy delete")

	b.visit(site, "All brokers are up")
	r.ZooKeeper[0].Kill()
	r.ZooKeeper[1].Kill()
	b.shows("ZooKeeper does not answer", "last seen in sync")
	b.holds(nothingGreen)
	b.screenshot("no-quorum")
	r.ok(harness.StartZooKeeper(r.ctx, r.ZooKeeper[0]))
	b.shows("All brokers are up")

	r.Broker(2).Kill()
	b.shows("Broker 2 is down")
}

func TestStatusPageBehindTheLoginWithKafka28AsController(t *testing.T) {
	if testing.Short() {
		t.Skip("long")
	}
	r := newRig(t, harness.Options{Kinds: []harness.Kind{harness.Kafka, harness.Zurau}, Settings: map[string]string{
		"inter.broker.protocol.version": "2.8", "http.username": "ops", "http.password": "pw",
	}})
	r.Broker(1).JVM.Classpath = r.jars(kafka28)
	r.ok(harness.StartZooKeeper(r.ctx, r.ZooKeeper...))
	r.ok(r.Broker(1).Start(r.ctx))
	must(r.Controller(r.ctx))(r)
	r.ok(r.Broker(2).Start(r.ctx))
	r.keepBusy()
	b := r.openBrowser()
	b.visit(r.Broker(2).URL("/"), "All brokers are up", "1 up controller", "billing Stable", "1 not measured", "in the last")
	b.holds(`!document.querySelector("#topics [data-label=Size].partial, #groups .partial")`)
	b.visit(r.Broker(2).URL("/topic?name=orders"), "1 leader · ends at", "cleanup.policy delete")
}

// It is not parallel, since it measures.
func TestStatusPageOf5000Partitions(t *testing.T) {
	r := &rig{t, harness.StartFor(t, harness.Options{Brokers: 1}), t.Context()}
	site := "http://" + r.Broker(1).HTTPAddr
	r.createTopic("wide", 5000)
	began := time.Now()
	resp := must(http.Get(site))(r)
	defer resp.Body.Close()
	r.ok(lacks(string(must(io.ReadAll(resp.Body))(r)), "5,000"))
	if took := time.Since(began); took > time.Second {
		t.Errorf("the page took %v", took)
	} else {
		t.Logf("the page took %v", took)
	}
	r.openBrowser().visit(site+"/topic?name=wide", "1 to 100 of 5,000")
}
