package broker

import (
	"context"
	"crypto/tls"
	"fmt"

	"github.com/zurau-mq/zurau/broker/auth/certs"
	"github.com/zurau-mq/zurau/broker/web"
	"github.com/zurau-mq/zurau/broker/web/status"
)

// StatusURL is the address of the status page once started, or "" if there is none.
func (s *Server) StatusURL() string { return s.statusURL }

// serveHTTP opens the port of the metrics, the health checks and the status page.
func (s *Server) serveHTTP(ctx context.Context) error {
	settings := s.config.Broker()
	if settings.HTTPListener == "" {
		return nil
	}
	var secured *tls.Config
	if settings.HTTPSSLEnable {
		keys, err := certs.ListenerKeys(s.config, "HTTP", s.log)
		if err != nil {
			return err
		}
		secured = keys.Server()
	}
	socket, err := s.httpSocket(ctx)
	if err != nil && (s.opts.HTTPIsDefault || !settings.IsSet("http.listener")) {
		// Kafka has no such port, so its server.properties must start even where the default is taken.
		s.log.WithError(err).Warn("no metrics or status page: set http.listener to a free port")
		return nil
	} else if err != nil {
		return fmt.Errorf("cannot open http.listener: %w", err)
	}
	port := web.Start(web.Options{
		Socket: s.limitHTTP(socket), TLS: secured, Groups: s.groups, DirCounts: s.store.DirCounts, Metrics: s.exporter,
		Source: status.Source{
			Config: s.config, ClusterID: s.clusterID, Release: s.opts.Release, Cluster: s.cluster, Peers: s.peers, ZooKeeper: s.zookeeper,
			Registered: func() bool { return s.replicas.BrokerEpoch() >= 0 }, Log: s.log,
		},
	})
	s.onStop(port.Close)
	s.statusURL = port.URL()
	return nil
}
