package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/netip"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/net/wire"
)

const (
	handshakeTime = 10 * time.Second
	// Requests that keep coming are served without a flush until they weigh this much.
	gatherBytes = 1 << 20
)

// ErrHangUp closes a connection without a warning in the log. It may be wrapped.
var ErrHangUp = errors.New("closing the connection")

// Conn is one client's connection. Only Fill and Close may be called from other
// goroutines than the session's.
type Conn struct {
	// Addr is the client's address.
	Addr netip.Addr
	// Serial rises in the order in which connections were accepted.
	Serial uint64
	// Limits may be changed by the session. They hold from the next frame.
	Limits Limits
	// OnFlush, if the session sets it, starts the work that it has put off in the hope of more
	// requests. It is called at each flush, and before the connection waits for anything.
	OnFlush func()

	server    *Server
	tcp       *net.TCPConn
	raw       syscall.RawConn
	plain     *plainSocket
	socket    net.Conn // plain, or TLS over it
	ctx       context.Context
	cancel    context.CancelFunc
	held      int // of the server's budget
	heldSince time.Time
	gathered  int
	vector    net.Buffers
	outbox
}

func newConn(s *Server, socket *net.TCPConn, addr netip.Addr, serial uint64, limits Limits) *Conn {
	c := &Conn{Addr: addr, Serial: serial, Limits: limits, server: s, tcp: socket}
	c.ctx, c.cancel = context.WithCancel(s.ctx)
	c.progress.L = &c.mu
	c.patience = limits.Idle
	return c
}

// Context ends when the connection is closed from this side.
func (c *Conn) Context() context.Context { return c.ctx }

// Close ends the connection. Replies not yet written are dropped.
func (c *Conn) Close() { c.cancel() }

// TLS returns the state of the handshake, or nil for plaintext.
func (c *Conn) TLS() *tls.ConnectionState {
	if secured, ok := c.socket.(*tls.Conn); ok {
		return new(secured.ConnectionState())
	}
	return nil
}

func (c *Conn) run(l Listener) {
	closed := make(chan struct{})
	context.AfterFunc(c.ctx, func() {
		_ = c.tcp.Close()
		c.fail(net.ErrClosed)
		close(closed)
	})
	c.report(c.serve(l))
	c.cancel()
	<-closed
	c.writers.Wait()
}

// report logs why the connection ended.
func (c *Conn) report(err error) {
	s, level := c.server, logrus.WarnLevel
	if _, network := errors.AsType[*net.OpError](err); network || c.ctx.Err() != nil ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, ErrHangUp) {
		level = logrus.DebugLevel
	}
	log := s.opts.Log
	switch {
	case !log.Logger.IsLevelEnabled(level):
		return
	case level == logrus.DebugLevel:
	case !s.warnings.Allow():
		s.unlogged.Add(1)
		return
	default:
		if n := s.unlogged.Swap(0); n > 0 {
			log = log.WithField("unlogged", n)
		}
	}
	log.WithField("client", c.tcp.RemoteAddr().String()).WithError(err).Log(level, "connection closed")
}

func (c *Conn) serve(l Listener) (err error) {
	// Sessions read mapped files. One that shrank or failed costs this connection only.
	debug.SetPanicOnFault(true)
	defer func() {
		if cause := recover(); cause != nil {
			if _, fault := cause.(interface{ Addr() uintptr }); !fault {
				panic(cause)
			}
			err = fmt.Errorf("reading a mapped file: %v", cause)
		}
	}()
	if err := c.secure(l.TLS); err != nil {
		return err
	}
	session, err := l.Open(c)
	if err != nil {
		return err
	}
	defer session.Close()
	defer c.finish()
	frames := wire.NewFrameReader(source{c})
	defer frames.Release()
	for {
		limit := c.Limits.FrameBytes
		if limit <= 0 {
			limit = math.MaxInt32
		}
		frame, err := frames.Next(limit)
		if err == nil {
			err = session.Serve(frame)
		}
		if c.gathered += max(len(frame), minWeight); err == nil && c.gathered >= gatherBytes {
			err = c.Flush()
		}
		if err != nil {
			return err
		}
	}
}

func (c *Conn) secure(config *tls.Config) (err error) {
	c.plain = newPlainSocket(c)
	c.socket = c.plain
	if c.raw, err = c.tcp.SyscallConn(); err != nil || config == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.ctx, handshakeTime)
	defer cancel()
	secured := tls.Server(c.socket, config)
	c.socket = secured
	if err := secured.HandshakeContext(ctx); err != nil {
		return fmt.Errorf("TLS handshake: %w", err)
	}
	return nil
}

// deadline is the time d from now, or none.
func deadline(d time.Duration) time.Time {
	if d <= 0 || d == math.MaxInt64 {
		return time.Time{}
	}
	return time.Now().Add(d)
}
