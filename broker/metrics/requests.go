package metrics

import (
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/traffic"
	"github.com/zurau-mq/zurau/net/wire"
)

// requestSeries is one value of Kafka's label "request".
type requestSeries struct {
	labels   labels
	versions []int64
	times    traffic.Times
}

func newRequestSeries(name string, parts ...*traffic.Answered) requestSeries {
	s := requestSeries{labels: label("request", name), versions: parts[0].Versions()}
	for i, part := range parts {
		part.Latency.AddTo(&s.times)
		if i > 0 {
			for version, n := range part.Versions() {
				s.versions[version] += n
			}
		}
	}
	return s
}

func (e *Exporter) writeRequests(out text) {
	var all []requestSeries
	errors := out.counter("kafka_network_requestmetrics_errors_total", "Error codes in replies, NONE included.")
	for _, kind := range e.opts.Traffic.Requests.Kinds() {
		name := wire.RequestName(kind.Key)
		all = append(all, newRequestSeries(name, &kind.Clients, &kind.Followers))
		if kind.Key == kmsg.Fetch {
			all = append(all, newRequestSeries("FetchConsumer", &kind.Clients), newRequestSeries("FetchFollower", &kind.Followers))
		}
		for code, n := range kind.Codes() {
			errors.add(label("request", name).and("error", wire.ErrorName(code)), n)
		}
	}
	requests := out.counter("kafka_network_requestmetrics_requests_total", "Requests answered. Fetch is the sum of FetchConsumer and FetchFollower.")
	for _, s := range all {
		for version, n := range s.versions {
			if n > 0 {
				requests.add(s.labels.and("version", strconv.Itoa(version)), n)
			}
		}
	}
	e.writeTimes(out, "kafka_network_requestmetrics_totaltimems", "from reading a request to having its reply", all)
	e.writeTimes(out, "kafka_server_zookeeperclientmetrics_zookeeperrequestlatencyms", "that ZooKeeper took to answer",
		[]requestSeries{{times: read(&e.opts.Traffic.ZooKeeper)}})
}

// quantiles are Kafka's, as the exporter spells them.
var quantiles = []string{"0.50", "0.75", "0.95", "0.98", "0.99", "0.999"}

func (e *Exporter) writeTimes(out text, name, what string, all []requestSeries) {
	millis := out.gauge(name, "Milliseconds "+what+", of late.")
	for _, s := range all {
		recent := e.recent.of(s.labels, s.times, time.Now())
		for _, spelt := range quantiles {
			q, _ := strconv.ParseFloat(spelt, 64)
			millis.addFloat(s.labels.and("quantile", spelt), float64(recent.Quantile(q))/float64(time.Millisecond))
		}
	}
	counts := out.counter(name+"_count_total", "How many times "+name+" has measured.")
	for _, s := range all {
		counts.add(s.labels, int64(s.times.Count))
	}
}

// Under steady scraping, a quantile looks back between one and two times recentSpan.
const recentSpan = time.Minute

// recentTimes remembers earlier readings, so that quantiles follow the present.
type recentTimes struct {
	mu      sync.Mutex
	windows map[labels]*window
}

type window struct {
	older, newer traffic.Times
	newerAt      time.Time
}

// of returns the recent part of a reading. As in Kafka, the last times stay while there are no new ones.
func (r *recentTimes) of(series labels, all traffic.Times, now time.Time) traffic.Times {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.windows == nil {
		r.windows = map[labels]*window{}
	}
	w := r.windows[series]
	if w == nil {
		w = new(window)
		r.windows[series] = w
	}
	if now.Sub(w.newerAt) >= recentSpan && all.Count > w.newer.Count {
		w.older, w.newer, w.newerAt = w.newer, all, now
	}
	if all.Count < w.newer.Count { // another scrape has overtaken this one
		all = w.newer
	}
	return all.Since(&w.older)
}
