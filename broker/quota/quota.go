// Package quota limits what users, client ids and addresses may take of a broker:
// bytes, time, changes of topics, and new connections.
//
// Quotas is safe for concurrent use. A client that has no quota takes no lock and
// leaves no state.
package quota

import (
	"errors"
	"math"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/zkmeta"
)

// Quotas are one broker's limits.
type Quotas struct {
	produce, fetch, requests, mutations *meter
	connections                         connections
	throttled                           *prometheus.CounterVec
}

// New returns the quotas that the broker's settings give. The others come through Setters.
func New(live *config.Live, metrics prometheus.Registerer) *Quotas {
	settings := live.Broker()
	window, burst := settings.QuotaWindowSize, config.Burst(settings.QuotaWindowNum, settings.QuotaWindowSize)
	unbounded := terms{credit: burst, window: window, longest: longestWait}
	bounded := terms{credit: burst, window: window, longest: window}
	// Kafka keeps this one in a token bucket, which holds every window's worth.
	bucket := terms{window: settings.ControllerQuotaWindowSize, longest: longestWait}
	bucket.credit = config.Burst(min(settings.ControllerQuotaWindowNum, math.MaxInt32-1)+1, bucket.window)
	q := &Quotas{
		produce: newMeter("producer_byte_rate", 1, unbounded), fetch: newMeter("consumer_byte_rate", 1, unbounded),
		requests: newMeter("request_percentage", 0, bounded), mutations: newMeter("controller_mutation_rate", 0, bucket),
		throttled: promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "zurau_quota_throttled_seconds_total", Help: "Time that clients were told or made to wait for a quota.",
		}, []string{"quota"}),
	}
	q.connections.start(live, bounded)
	for _, m := range append(q.ofClients(), q.connections.byAddress, q.connections.byListener) {
		q.throttled.WithLabelValues(m.key)
	}
	q.produce.limit(entity{}, float64(settings.QuotaProducerDefault), settings.QuotaProducerDefault != math.MaxInt64)
	q.fetch.limit(entity{}, float64(settings.QuotaConsumerDefault), settings.QuotaConsumerDefault != math.MaxInt64)
	return q
}

func (q *Quotas) ofClients() []*meter { return []*meter{q.produce, q.fetch, q.requests, q.mutations} }

// Setters has a function for each kind of entity under /config that holds quotas. It takes an
// entity's path below its kind, and all of its settings. Its error names those that are left out.
// They are for one call at a time.
func (q *Quotas) Setters() map[string]func(path string, values map[string]string) error {
	return map[string]func(string, map[string]string) error{
		zkmeta.UserConfigs: q.setUser,
		zkmeta.ClientConfigs: func(client string, values map[string]string) error {
			return q.set(entity{client: parseName(client)}, values)
		},
		zkmeta.IPConfigs: q.connections.setAddress,
	}
}

// setUser takes a path that is USER or USER/clients/CLIENT.
func (q *Quotas) setUser(path string, values map[string]string) error {
	user, client, both := strings.Cut(path, "/"+zkmeta.ClientConfigs+"/")
	o := entity{user: parseName(user)}
	if both {
		o.client = parseName(client)
	}
	return q.set(o, values)
}

func (q *Quotas) set(o entity, values map[string]string) (err error) {
	for _, m := range q.ofClients() {
		err = errors.Join(err, m.set(o, values))
	}
	return err
}

func (q *Quotas) count(m *meter, wait time.Duration) {
	if wait > 0 {
		q.throttled.WithLabelValues(m.key).Add(wait.Seconds())
	}
}
