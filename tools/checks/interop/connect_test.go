//go:build interop

package interop

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// A relay checks that numbered records pass through one of Kafka's programs, while brokers die.
type relay struct {
	*rig
	// send hands over the numbers from one up to another.
	send   func(from, to int)
	reader *kgo.Client
	// mayRepeat is set for a program that promises only at least once.
	mayRepeat  bool
	sent, next int
}

// pass sends a thousand more records, calls midway while they are under way, and waits for them.
func (p *relay) pass(midway func()) {
	p.Helper()
	p.send(p.sent, p.sent+500)
	midway()
	p.send(p.sent+500, p.sent+1000)
	for p.sent += 1000; p.next < p.sent; {
		for _, record := range p.poll(p.reader) {
			switch n := must(strconv.Atoi(string(record.Value)))(p.rig); {
			case n == p.next:
				p.next++
			case n > p.next || !p.mayRepeat:
				p.Fatalf("read %d where %d was due", n, p.next)
			}
		}
	}
}

func (r *rig) spawnConnect(class, properties string) *harness.Process {
	r.Helper()
	jvm := harness.JVM{Classpath: must(harness.ConnectClasspath(r.ctx))(r), LogLevel: "INFO"}
	return r.spawn("connect", must(jvm.Command(r.ctx, class, r.writeFile("connect.properties", properties)))(r))
}

func TestConnectSourceIsExactlyOnceThroughKills(t *testing.T) {
	if testing.Short() {
		t.Skip("Connect is slow to start")
	}
	r := startRig(t, harness.Options{Brokers: 3})
	r.createTopic("lines", 1)
	var ports harness.Ports
	t.Cleanup(ports.Release)
	rest := fmt.Sprint("http://127.0.0.1:", must(ports.Reserve(1))(r))
	worker := r.spawnConnect("org.apache.kafka.connect.cli.ConnectDistributed", `bootstrap.servers=`+r.Bootstrap()+`
listeners=`+rest+`
group.id=connect
exactly.once.source.support=enabled
plugin.discovery=service_load
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.storage.StringConverter
config.storage.topic=connect-configs
offset.storage.topic=connect-offsets
status.storage.topic=connect-status
offset.storage.partitions=3
`)
	r.ok(worker.WaitForOutput(r.ctx, "Kafka Connect started"))
	source := must(os.Create(r.path("source")))(r)
	t.Cleanup(func() { r.ok(source.Close()) })
	for name, settings := range map[string]string{
		// With long transactions, the kills fall into open ones.
		"source": `"connector.class": "FileStreamSource", "topic": "lines", "exactly.once.support": "required",
			"transaction.boundary": "interval", "transaction.boundary.interval.ms": "4000"`,
		"sink": `"connector.class": "FileStreamSink", "topics": "lines", "consumer.override.isolation.level": "read_committed"`,
	} {
		r.wait("Connect to take the "+name, func() error {
			body := fmt.Sprintf(`{%s, "file": %q}`, settings, r.path(name))
			req := must(http.NewRequestWithContext(r.ctx, http.MethodPut, rest+"/connectors/"+name+"/config", strings.NewReader(body)))(r)
			req.Header.Set("Content-Type", "application/json")
			resp, err := http.DefaultClient.Do(req)
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			if text, _ := io.ReadAll(resp.Body); resp.StatusCode >= http.StatusMultipleChoices {
				return fmt.Errorf("%s: %s", resp.Status, text)
			}
			return nil
		})
	}
	p := relay{rig: r, reader: r.client(kgo.ConsumeTopics("lines"), kgo.FetchIsolationLevel(kgo.ReadCommitted())), send: func(from, to int) {
		for n := from; n < to; n++ {
			must(fmt.Fprintln(source, n))(r)
		}
	}}
	p.pass(func() {})
	for _, victim := range []func() *harness.Broker{
		func() *harness.Broker { return must(r.Leader(r.ctx, "lines", 0))(r) },
		func() *harness.Broker { return r.coordinator(transactionCoordinator, "connect-source-0") },
	} {
		b, before := victim(), must(r.EndOffsets(r.ctx, "lines"))(r)[0]
		p.pass(func() { r.killOnceWritten(b, "lines", before) })
		r.rejoin(b, "lines", "__transaction_state", "__consumer_offsets", "connect-offsets")
	}
	r.wait("the sink to write every line", func() error {
		text, err := os.ReadFile(r.path("sink"))
		if lines := slices.Compact(slices.Sorted(strings.FieldsSeq(string(text)))); err == nil && len(lines) != p.sent {
			return fmt.Errorf("it has %d of %d", len(lines), p.sent)
		}
		return err
	})
}

// killOnceWritten kills a broker as soon as a topic has grown past an offset by more than a marker.
func (r *rig) killOnceWritten(b *harness.Broker, topic string, offset int64) {
	r.Helper()
	r.wait("more records in "+topic, func() error {
		ends, err := r.EndOffsets(r.ctx, topic)
		if err == nil && ends[0] <= offset+1 {
			return fmt.Errorf("it ends at %d", ends[0])
		}
		return err
	})
	b.Kill()
}

func TestMirrorMakerLosesNothingThroughKills(t *testing.T) {
	if testing.Short() {
		t.Skip("MirrorMaker is slow to start")
	}
	from := startRig(t, harness.Options{Brokers: 3})
	to := &rig{t, harness.StartFor(t, harness.Options{Brokers: 3}), from.ctx}
	from.createTopic("lines", 1)
	mirror := from.spawnConnect("org.apache.kafka.connect.mirror.MirrorMaker", `clusters=a,b
a.bootstrap.servers=`+from.Bootstrap()+`
b.bootstrap.servers=`+to.Bootstrap()+`
a->b.enabled=true
a->b.topics=lines
b->a.emit.heartbeats.enabled=false
replication.factor=3
offset.storage.partitions=3
plugin.discovery=service_load
`)
	from.ok(mirror.WaitForOutput(from.ctx, "Kafka MirrorMaker started"))
	must(to.WaitInSync(to.ctx, "a.lines"))(to)
	writer := from.client(kgo.DefaultProduceTopic("lines"))
	p := relay{rig: to, reader: to.client(kgo.ConsumeTopics("a.lines")), mayRepeat: true, send: func(n, end int) {
		for ; n < end; n++ {
			writer.Produce(from.ctx, kgo.StringRecord(strconv.Itoa(n)), nil) // a failure shows as a gap
		}
	}}
	p.pass(func() {})
	for topic, r := range map[string]*rig{"lines": from, "a.lines": to} {
		b, before := must(r.Leader(r.ctx, topic, 0))(r), must(r.EndOffsets(r.ctx, topic))(r)[0]
		p.pass(func() { r.killOnceWritten(b, topic, before) })
	}
}
