package server

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/zurau-mq/zurau/broker/common/wait"
)

// maxLingering bounds the refused connections that wait to be closed. Further ones are closed at once.
const maxLingering = 64

// admit serves a connection, unless its address has too many or makes them too fast. While the server or the
// listener has its total, admit waits, as Kafka does: some clients take a connection that is closed at once
// for a mistake in their own settings, and give up.
func (s *Server) admit(l *Listener, socket *socket) {
	addr := socket.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
	if l.Throttle != nil {
		pause, refused := l.Throttle(addr)
		if refused {
			s.refuseAfter(pause, socket)
			return
		}
		if pause > 0 {
			_ = wait.Sleep(s.ctx, pause) // a server that is closing ends the connection below
		}
	}
	limits := s.opts.Limits()
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.full(l, limits) && s.ctx.Err() == nil {
		s.mu.Unlock()
		time.Sleep(acceptBackoff)
		limits = s.opts.Limits()
		s.mu.Lock()
	}
	perAddress := limits.PerAddress
	if override, ok := limits.Overrides[addr]; ok {
		perAddress = int(override)
	}
	if s.byAddress[addr] >= perAddress {
		s.refusals.Inc()
		_ = socket.Close()
		return
	}
	s.accepted++
	conn := newConn(s, socket, addr, s.accepted, limits)
	s.conns[conn] = l
	s.count(l, addr, 1)
	s.shed(limits)
	socket.onEviction(func() {
		s.refusals.Inc()
		conn.Close()
	})
	s.running.Go(func() {
		conn.run(l)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.conns, conn)
		s.count(l, addr, -1)
	})
}

func (s *Server) full(l *Listener, limits Limits) bool {
	return len(s.conns) >= limits.Connections && !l.BetweenBrokers || l.MaxConnections != nil && l.open >= l.MaxConnections()
}

// refuseAfter closes a connection after a pause, which slows a client that tries again at once.
func (s *Server) refuseAfter(pause time.Duration, socket *socket) {
	s.refusals.Inc()
	if s.lingering.Add(1) > maxLingering {
		pause = 0
	}
	s.running.Go(func() {
		_ = wait.Sleep(s.ctx, pause) // it is closed either way
		_ = socket.Close()
		s.lingering.Add(-1)
	})
}

func (s *Server) count(l *Listener, addr netip.Addr, delta int) {
	l.open += delta
	s.open.Set(float64(len(s.conns)))
	s.byAddress[addr] += delta
	if s.byAddress[addr] == 0 {
		delete(s.byAddress, addr)
	}
}

// Shed closes the connections that are too many for a limit that has been lowered.
func (s *Server) Shed() {
	limits := s.opts.Limits()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shed(limits)
}

// shed closes clients' connections, those with the oldest last request first, until the server is within its total.
func (s *Server) shed(limits Limits) {
	excess := len(s.conns) - limits.Connections
	if excess <= 0 {
		return
	}
	type candidate struct {
		*Conn
		lastUsed int64
	}
	var clients []candidate
	for conn, l := range s.conns {
		if conn.ctx.Err() != nil {
			excess--
		} else if !l.BetweenBrokers {
			clients = append(clients, candidate{conn, conn.lastUsed.Load()})
		}
	}
	slices.SortFunc(clients, func(a, b candidate) int { return cmp.Compare(a.lastUsed, b.lastUsed) })
	for _, conn := range clients[:max(min(excess, len(clients)), 0)] {
		s.refusals.Inc()
		conn.Close()
	}
}
