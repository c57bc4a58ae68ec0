// Package server accepts connections, reads their frames and writes their
// replies in order. It knows nothing of what the frames mean.
//
// Each connection has one goroutine, which reads and calls its Session. A reply
// may be completed later from any goroutine; a second goroutine then exists for
// as long as there is something to write.
//
// docs/architecture.md has the order of the locks.
package server

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"
)

// A client must not be able to fill the disk with failed logins or bad requests.
const warningsPerSecond, warningsAtOnce = 20, 200

// Session serves one connection, in that connection's goroutine.
type Session interface {
	// Serve handles a frame, whose bytes die when it returns. An error closes
	// the connection.
	Serve(frame []byte) error
	// Flush starts the work that the frames served so far can share. It is called when no
	// further frame has arrived, and before the connection waits for anything. It must not block.
	Flush()
	Close()
}

// Limits bound what clients may take. A FrameBytes or Idle of zero or less is no limit.
type Limits struct {
	FrameBytes  int
	Idle        time.Duration
	Connections int
	PerAddress  int
	// Overrides replace PerAddress for some addresses.
	Overrides map[netip.Addr]int32
}

// Options configure a Server.
type Options struct {
	// Limits is asked for each new connection.
	Limits func() Limits
	Slots  *Slots
	// QueuedBytes bounds the large frames in memory over all connections. Frames that
	// wait may take AsideBytes more: see Conn.SetAside.
	QueuedBytes, AsideBytes int64
	Log                     *logrus.Entry
	Metrics                 prometheus.Registerer
}

// Listener is a bound port and how to serve it.
type Listener struct {
	net.Listener
	// TLS is nil for plaintext.
	TLS *tls.Config
	// Open starts a session, after any TLS handshake.
	Open func(*Conn) (Session, error)
	// BetweenBrokers exempts it from the total of connections, so that clients
	// of other listeners cannot stop replication.
	BetweenBrokers bool
	// MaxConnections, if set, gives its own total.
	MaxConnections func() int
	// Throttle, if set, is asked for each new connection. After the pause the connection is
	// served or, if refused, closed. Only a refused one does not hold up those behind it.
	Throttle func(netip.Addr) (pause time.Duration, refused bool)

	open int // under Server.mu
}

// Server serves any number of listeners under common limits.
type Server struct {
	opts      Options
	budget    *budget
	strangers *budget // see Conn.Stranger
	ctx       context.Context
	cancel    context.CancelFunc
	running   sync.WaitGroup
	open      prometheus.Gauge
	refusals  prometheus.Counter
	// warnings bounds the lines that clients can cause, and unlogged counts those left out since the last.
	warnings *rate.Limiter
	unlogged atomic.Int64
	// lingering counts the refused connections that are not closed yet.
	lingering atomic.Int32
	began     time.Time

	mu        sync.Mutex
	accepted  uint64
	conns     map[*Conn]*Listener
	byAddress map[netip.Addr]int
}

// New returns a server with no listeners.
func New(opts Options) *Server {
	metrics := promauto.With(opts.Metrics)
	s := &Server{
		opts:      opts,
		budget:    newBudget(opts.QueuedBytes, opts.AsideBytes),
		strangers: &budget{queued: pool{strangerBytes}, newestFirst: true},
		warnings:  rate.NewLimiter(warningsPerSecond, warningsAtOnce),
		began:     time.Now(),
		conns:     map[*Conn]*Listener{},
		byAddress: map[netip.Addr]int{},
		open:      metrics.NewGauge(prometheus.GaugeOpts{Name: "zurau_connections", Help: "Open connections."}),
		refusals:  metrics.NewCounter(prometheus.CounterOpts{Name: "zurau_connections_refused_total", Help: "Connections closed for being over a limit."}),
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Serve accepts from l in the background, until Close.
func (s *Server) Serve(l Listener) {
	s.running.Go(func() {
		defer context.AfterFunc(s.ctx, func() { l.Close() })()
		limited := s.opts.Slots.Limit(l.Listener)
		for {
			accepted, err := limited.Accept()
			if err != nil {
				return // the listener is closed
			}
			s.admit(&l, accepted.(*socket))
		}
	})
}

// Close closes the listeners and connections, and waits for their sessions.
func (s *Server) Close() {
	s.cancel()
	s.running.Wait()
}
