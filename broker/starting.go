package broker

import (
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/zurau-mq/zurau/broker/auth/certs"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/broker/web"
)

// serveProbes answers health checks from the first moment of a start, which may
// wait long for ZooKeeper. If the port cannot be opened yet, serveHTTP says why.
func (s *Server) serveProbes(ctx context.Context) error {
	settings := s.opts.Config
	if settings.HTTPListener == "" {
		return nil
	}
	var secured *tls.Config
	if settings.HTTPSSLEnable {
		keys, err := certs.ListenerKeys(config.NewLive(settings), "HTTP", s.log)
		if err != nil {
			return nil // The settings in ZooKeeper may name other keys.
		}
		secured = keys.Server()
	}
	socket, err := new(net.ListenConfig).Listen(ctx, "tcp", settings.HTTPListener)
	if err != nil {
		return nil
	}
	s.probes = web.ServeStarting(socket.(*net.TCPListener), secured, s.limitHTTP)
	s.onStop(func() {
		if s.probes != nil {
			s.probes.Release().Close()
		}
	})
	return nil
}

// awaitZooKeeper is identify, the first step that needs ZooKeeper. It reports a long wait.
func (s *Server) awaitZooKeeper(ctx context.Context) error {
	if settings := s.opts.Config; s.opts.OnLongWait != nil && settings.ZookeeperConnectionTimeout == 0 {
		defer time.AfterFunc(settings.ZookeeperSessionTimeout, s.opts.OnLongWait).Stop()
	}
	return s.identify(ctx)
}

// httpSocket takes the HTTP port over from serveProbes, or else opens it.
func (s *Server) httpSocket(ctx context.Context) (net.Listener, error) {
	probes := s.probes
	if probes == nil {
		return new(net.ListenConfig).Listen(ctx, "tcp", s.config.Broker().HTTPListener)
	}
	s.probes = nil
	return probes.Release(), nil
}
