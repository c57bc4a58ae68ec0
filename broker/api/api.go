// Package api turns Kafka's requests into calls on the broker's parts. Each
// request has a file, with its versions, authorization and translation.
//
// A connection's requests are handled one at a time, in its goroutine, and a
// handler may block. Only Produce and OffsetCommit return before they are
// answered, so that the next of their kind can start.
package api

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/audit"
	"github.com/zurau-mq/zurau/broker/auth"
	"github.com/zurau-mq/zurau/broker/feature"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/broker/quota"
	"github.com/zurau-mq/zurau/broker/traffic"
	"github.com/zurau-mq/zurau/net/server"
)

// Route is how one kind of request is served, in versions from 0.
type Route struct {
	key        kmsg.Key
	maxVersion int16
	// advertised, if set, gives the highest version that clients are told, or -1 for none.
	advertised func(*feature.Offer) int16
	// handle gets what follows the request's header, and answers it.
	handle func(c *call, rest []byte) error
	rule   rule
	counts *traffic.Kind
}

// serve routes a request to a handler of kmsg types. The reply's version is set
// for it. It returns nil if it has called c.later or c.hangUp.
func serve[R kmsg.Request](key kmsg.Key, maxVersion int16, handle func(*call, R) kmsg.Response) Route {
	return Route{key: key, maxVersion: maxVersion, handle: func(c *call, rest []byte) error {
		req := key.Request()
		if err := c.decode(req, rest); err != nil {
			return err
		}
		began := c.bill.Clock()
		resp := handle(c, req.(R))
		if mostlyWaits(key) {
			c.bill.Waited(began.Add(workBeforeWaiting))
		}
		c.logServed(req, resp)
		if resp != nil {
			return c.reply(resp)
		}
		return nil
	}}
}

// Options configure a Handler.
type Options struct {
	// Authorizer is nil when everything is allowed.
	Authorizer *auth.Authorizer
	Cluster    *metadata.Cache
	Features   *feature.Switch
	// HoldsLogs says that the broker started with partitions on its disks.
	HoldsLogs bool
	Quotas    *quota.Quotas
	Metrics   prometheus.Registerer
	Traffic   *traffic.Counters
	Audit     *audit.Log
}

// Handler serves the routes that it was given, and advertises only those.
type Handler struct {
	routes       []*Route // by key
	authorizer   *auth.Authorizer
	features     *feature.Switch
	quotas       *quota.Quotas
	gate         startupGate
	failedLogins prometheus.Counter
	traffic      *traffic.Counters
	audit        *audit.Log
}

// New returns a handler of the families' routes, and of ApiVersions and SASL.
// A route without a rule is neither served nor advertised.
func New(opts Options, families ...[]Route) *Handler {
	h := &Handler{
		routes: make([]*Route, kmsg.MaxKey+1), authorizer: opts.Authorizer, features: opts.Features, quotas: opts.Quotas,
		gate:    startupGate{cluster: opts.Cluster, expectTopics: opts.HoldsLogs},
		traffic: opts.Traffic, audit: opts.Audit,
	}
	h.failedLogins = promauto.With(opts.Metrics).NewCounter(prometheus.CounterOpts{Name: "zurau_failed_logins_total", Help: "SASL logins that were refused."})
	own := []Route{serve(kmsg.ApiVersions, 4, h.apiVersions), serve(kmsg.SASLHandshake, 1, saslHandshake), serve(kmsg.SASLAuthenticate, 2, saslAuthenticate)}
	own = append(own, serve(kmsg.UpdateFeatures, 1, h.updateFeatures))
	for _, family := range append(families, own) {
		for _, r := range family {
			if _, ruled := rules[r.key]; !ruled {
				continue
			}
			r.rule, r.counts = ruleFor(r.key), opts.Traffic.Requests.Serve(r.key, r.maxVersion)
			h.routes[r.key] = &r
		}
	}
	return h
}

// Listener says what a listener's connections have in common.
type Listener struct {
	Name string
	// Mapping names the clients that show a certificate, unless they must log in.
	Mapping auth.Mapping
	// SASL is nil unless they must. Until then a frame may have LoginBytes.
	SASL       *auth.SASL
	LoginBytes int
	// FailureDelay is the pause before a failed login is answered.
	FailureDelay time.Duration
}

// Opener returns what starts a session for each connection of a listener.
func (h *Handler) Opener(l Listener) func(*server.Conn) (server.Session, error) {
	return func(conn *server.Conn) (_ server.Session, err error) {
		c := &call{handler: h, conn: conn, ctx: conn.Context(), listener: l.Name, host: auth.Host(conn.Addr), principal: auth.Anonymous}
		if l.SASL != nil {
			c.login = &loginState{listener: &l, frameBytes: conn.Limits.FrameBytes}
			c.restrict()
		} else if state := conn.TLS(); state != nil && len(state.PeerCertificates) > 0 {
			c.principal, err = l.Mapping.Principal(state.PeerCertificates[0])
		}
		if err == nil {
			c.openMeter()
		}
		return c, err
	}
}
