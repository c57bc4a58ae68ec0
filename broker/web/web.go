// Package web is the broker's HTTP port: metrics, health checks, profiles and the
// status page, and the rule for who may see them.
package web

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/pprof"
	"slices"
	"time"

	"github.com/zurau-mq/zurau/broker/group"
	"github.com/zurau-mq/zurau/broker/metrics"
	"github.com/zurau-mq/zurau/broker/web/status"
)

// Options configure a Server.
type Options struct {
	// Socket is the bound port. The Server closes it.
	Socket net.Listener
	// TLS is nil for plaintext.
	TLS *tls.Config
	status.Source
	Groups *group.Coordinator
	// DirCounts gives how many log directories have not failed, and how many of those are stalled.
	DirCounts func() (online, stalled int)
	Metrics   *metrics.Exporter
}

// Server serves the HTTP port.
type Server struct {
	opts   Options
	page   *status.Page
	http   *http.Server
	ctx    context.Context
	stop   func()
	served chan struct{}
}

// Start serves until Close.
func Start(o Options) *Server {
	s := &Server{opts: o, served: make(chan struct{})}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.page = status.Start(s.ctx, o.Source)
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
		"GET /":                    s.page.ServeHTTP,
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
	id, cluster := s.opts.Config.Broker().BrokerID, s.opts.Cluster.Load()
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
	var behind int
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
		http.Error(w, status.Count(behind, "replica")+" not in sync", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}
