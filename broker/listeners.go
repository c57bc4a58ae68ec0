package broker

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/zurau-mq/zurau/broker/api"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/net/server"
)

type boundListener struct {
	config.Listener
	socket net.Listener
}

// listen binds the ports. Other brokers take a refused connection to mean that this one has died,
// so the ports are open from before it registers until after it has left.
func (s *Server) listen(ctx context.Context) error {
	settings := s.config.Broker()
	s.advertised = slices.Clone(settings.AdvertisedListeners)
	for _, l := range settings.Listeners {
		socket, err := server.Listen(ctx, l.Address())
		if err != nil {
			return fmt.Errorf("cannot open listener %s: %w", l, err)
		}
		s.onStop(func() { socket.Close() })
		s.listeners = append(s.listeners, boundListener{l, socket})
		for i, a := range s.advertised {
			if a.Name == l.Name && a.Port == 0 {
				s.advertised[i].Port = int32(socket.Addr().(*net.TCPAddr).Port)
			}
		}
	}
	return nil
}

// serve starts answering requests.
func (s *Server) serve(context.Context) error {
	settings := s.config.Broker()
	handler := api.New(api.Options{
		Authorizer: s.authorizer, Cluster: s.cluster, Features: s.features, Quotas: s.quotas, HoldsLogs: len(s.store.Logs()) > 0, Metrics: s.metrics,
		Traffic: s.traffic, Audit: s.audit,
	}, s.routes()...)
	files, buffers := s.opts.divideDescriptors(), s.opts.divideMemory(settings)
	connections := server.New(server.Options{
		Limits: s.limits, Slots: server.NewSlots(files.connections, files.spare, s.log),
		QueuedBytes: buffers.queued, AsideBytes: buffers.aside, Log: s.log, Metrics: s.metrics,
	})
	s.onStop(connections.Close)
	s.config.OnChange(func(config.Change) { connections.Shed() })
	for _, l := range s.listeners {
		between := len(s.listeners) > 1 && (l.Name == settings.InterBrokerListenerName || l.Name == settings.ControlPlaneListenerName)
		connections.Serve(server.Listener{
			Listener:       l.socket,
			Open:           handler.Opener(s.security[l.Name].Listener),
			TLS:            s.security[l.Name].tls(),
			BetweenBrokers: between,
			MaxConnections: func() int { return int(s.config.Broker().ListenerMaxConnections(l.Name)) },
			Throttle:       func(addr netip.Addr) (time.Duration, bool) { return s.quotas.Connect(l.Name, between, addr) },
		})
	}
	return nil
}

// limitHTTP bounds the connections of the HTTP port. A health check gets in also when it is full.
func (s *Server) limitHTTP(socket net.Listener) net.Listener {
	slots := s.opts.divideDescriptors().http
	return server.NewSlots(slots/2, slots/2, s.log).Limit(socket)
}

func (s *Server) limits() server.Limits {
	settings := s.config.Broker()
	return server.Limits{
		FrameBytes:  int(s.opts.divideMemory(settings).request),
		Idle:        settings.ConnectionsMaxIdle,
		Connections: int(settings.MaxConnections),
		PerAddress:  int(settings.MaxConnectionsPerIP),
		Overrides:   settings.MaxConnectionsPerIPOverrides,
	}
}
