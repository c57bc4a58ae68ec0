// Package web is the broker's HTTP port: metrics, health checks, profiles and a
// read-only status page.
//
// Each request has its own goroutine. The page is drawn from a snapshot of the
// cluster, which one request makes at a time and which never changes after.
// Snapshots are made only when a page is requested.
package web

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"html/template"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/pprof"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/broker/group"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/broker/metrics"
)

// Options configure a Server.
type Options struct {
	// Socket is the bound port. The Server closes it.
	Socket net.Listener
	// TLS is nil for plaintext.
	TLS       *tls.Config
	Config    *config.Broker
	ClusterID string
	Release   string
	Cluster   *metadata.Cache
	Peers     *metadata.Peers
	Groups    *group.Coordinator
	// Registered reports whether the broker is registered in ZooKeeper.
	Registered func() bool
	// DirCounts gives how many log directories have not failed, and how many of those are stalled.
	DirCounts func() (online, stalled int)
	Metrics   *metrics.Exporter
	Log       *logrus.Entry
}

// Server serves the HTTP port.
type Server struct {
	opts Options
	// needsLogin is set if the port can be reached from other machines, or if the broker has an
	// authorizer or an HTTP user.
	needsLogin bool
	pages      *template.Template
	http       *http.Server
	ctx        context.Context
	stop       func()
	served     chan struct{}

	mu     sync.Mutex // held while a snapshot is made
	latest *snapshot
}

// Start serves until Close.
func Start(o Options) *Server {
	s := &Server{opts: o, pages: parsePages(), served: make(chan struct{})}
	s.needsLogin = !o.Socket.Addr().(*net.TCPAddr).IP.IsLoopback() || o.Config.AuthorizerClassName != "" || o.Config.HTTPUsername != ""
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.http = &http.Server{
		Handler: s.routes(), ReadTimeout: 10 * time.Second, IdleTimeout: time.Minute, WriteTimeout: time.Minute, MaxHeaderBytes: 128 << 10,
		BaseContext: func(net.Listener) context.Context { return s.ctx },
		ErrorLog:    log.New(io.Discard, "", 0), // it reports only clients' mistakes, such as failed handshakes
	}
	socket := o.Socket
	if o.TLS != nil {
		socket = tls.NewListener(socket, o.TLS)
	}
	go func() {
		defer close(s.served)
		if err := s.http.Serve(socket); !errors.Is(err, http.ErrServerClosed) {
			o.Log.WithError(err).Error("the HTTP port has stopped serving")
		}
	}()
	return s
}

// URL is the status page's address, as this machine reaches it.
func (s *Server) URL() string {
	addr := *s.opts.Socket.Addr().(*net.TCPAddr)
	if addr.IP.IsUnspecified() {
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	if s.opts.TLS != nil {
		return "https://" + addr.String()
	}
	return "http://" + addr.String()
}

// Close ends the port and its connections.
func (s *Server) Close() {
	s.stop()
	_ = s.http.Close() // it can only fail to close the socket twice
	<-s.served
}

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", s.live)
	mux.HandleFunc("GET /readyz", s.ready)
	mux.HandleFunc("GET /metrics", s.metrics)
	// pprof's cmdline is left out: an --override may hold a password.
	for pattern, handler := range map[string]http.HandlerFunc{
		"GET /{$}":                 page(s, "overview", overviewOf),
		"GET /topic":               page(s, "topic", topicOf),
		"GET /group":               page(s, "group", groupOf),
		"GET /assets/":             http.FileServerFS(assets).ServeHTTP,
		"GET /debug/pprof/":        pprof.Index,
		"GET /debug/pprof/profile": pprof.Profile,
		"GET /debug/pprof/trace":   pprof.Trace,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if refuse := s.authorize(r); refuse != nil {
				refuse(w)
			} else {
				handler(w, r)
			}
		})
	}
	return mux
}

// authorize returns nil if a request may see names and profiles, and else its refusal.
func (s *Server) authorize(r *http.Request) (refuse func(http.ResponseWriter)) {
	settings := s.opts.Config
	user, password, _ := r.BasicAuth()
	switch {
	case !s.needsLogin && namesLoopback(r.Host):
		return nil
	case settings.HTTPUsername == "":
		return func(w http.ResponseWriter) {
			http.Error(w, "This needs a login, unless it is reached as localhost on a broker without an authorizer. Set http.username and http.password.", http.StatusForbidden)
		}
	case same(user, settings.HTTPUsername)&same(password, string(settings.HTTPPassword)) == 1:
		return nil
	}
	return func(w http.ResponseWriter) {
		w.Header().Set("WWW-Authenticate", `Basic realm="Zurau", charset="UTF-8"`)
		http.Error(w, "The user or password is wrong.", http.StatusUnauthorized)
	}
}

// namesLoopback keeps out a web site that points its own name at 127.0.0.1.
func namesLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// same gives 1 for equal strings. Its running time reveals neither their content nor their length.
func same(a, b string) int {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:])
}

// live answers whether the broker should be left running. A restart would not cure a stalled disk.
func (s *Server) live(w http.ResponseWriter, _ *http.Request) {
	if online, _ := s.opts.DirCounts(); online == 0 {
		http.Error(w, "every log directory has failed", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// ready answers whether the broker can take clients and, with ?insync, whether
// the next broker of a rolling restart may be stopped.
func (s *Server) ready(w http.ResponseWriter, r *http.Request) {
	id, cluster := s.opts.Config.BrokerID, s.opts.Cluster.Load()
	if online, stalled := s.opts.DirCounts(); online == stalled {
		http.Error(w, "no log directory works", http.StatusServiceUnavailable)
		return
	}
	if !s.opts.Registered() {
		http.Error(w, "not registered in ZooKeeper", http.StatusServiceUnavailable)
		return
	}
	if _, known := cluster.Broker(id); !known {
		http.Error(w, "not yet told of the cluster by a controller", http.StatusServiceUnavailable)
		return
	}
	var behind int64
	if r.URL.Query().Has("insync") {
		for _, t := range cluster.Topics {
			for _, p := range t.Partitions {
				if slices.Contains(p.Replicas, id) && (p.Leader < 0 || !slices.Contains(p.ISR, id)) {
					behind++
				}
			}
		}
	}
	if behind > 0 {
		http.Error(w, count(behind, "replica")+" not in sync", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}
