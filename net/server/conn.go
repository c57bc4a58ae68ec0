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
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/net/wire"
)

const (
	handshakeTime = 10 * time.Second
	// flushBytes is the weight of frames after which a connection flushes, even if more have arrived.
	flushBytes = 1 << 20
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
	// Stranger may be set when the session opens, and cleared once the client has logged in. Until
	// then its large frames come out of a small budget of their own, and so delay no known client's.
	Stranger bool
	// Fault, if the session sets it, is logged as why the connection ended, whoever then ends it.
	Fault error

	server  *Server
	session Session
	tcp     *socket
	raw     syscall.RawConn
	plain   *plainSocket
	socket  net.Conn // plain, or TLS over it
	ctx     context.Context
	cancel  context.CancelFunc
	budget  *budget     // the server's, or its strangers'
	share   share       // of that
	slow    *time.Timer // sets the share aside once it has been held for slowTime
	// unflushed is the weight of the frames served since the last flush.
	unflushed int
	muted     time.Duration
	kept      bool
	// lastUsed is the server's age at the last request.
	lastUsed atomic.Int64
	vector   net.Buffers
	outbox
}

func newConn(s *Server, socket *socket, addr netip.Addr, serial uint64, limits Limits) *Conn {
	c := &Conn{Addr: addr, Serial: serial, Limits: limits, server: s, tcp: socket}
	c.ctx, c.cancel = context.WithCancel(s.ctx)
	c.progress.L = &c.mu
	c.writeTimeout = limits.Idle
	c.noteUse()
	return c
}

func (c *Conn) noteUse() { c.lastUsed.Store(int64(time.Since(c.server.began))) }

// Context ends when the connection is closed from this side.
func (c *Conn) Context() context.Context { return c.ctx }

// Close ends the connection. Replies not yet written are dropped.
func (c *Conn) Close() { c.cancel() }

// Mute keeps the next frame waiting for d after this one has been served. The connection holds
// none of the budget meanwhile.
func (c *Conn) Mute(d time.Duration) { c.muted = d }

// SetAside keeps the frame being served from delaying other connections' frames. That happens by
// itself to a frame that takes long. It reports false if too much has been set aside already, and
// the session should then avoid a wait that it can do without.
func (c *Conn) SetAside() bool { return c.share.size == 0 || c.budget.setAside(&c.share) }

// Keep saves the connection from being evicted when file descriptors are short: see Slots.
func (c *Conn) Keep() { c.kept = c.kept || c.tcp.keep() }

// TLS returns the state of the handshake, or nil for plaintext.
func (c *Conn) TLS() *tls.ConnectionState {
	if secured, ok := c.socket.(*tls.Conn); ok {
		return new(secured.ConnectionState())
	}
	return nil
}

func (c *Conn) run(l *Listener) {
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
	if c.Fault != nil {
		err = c.Fault
	} else if _, network := errors.AsType[*net.OpError](err); network || c.ctx.Err() != nil ||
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

func (c *Conn) serve(l *Listener) (err error) {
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
	c.session, err = l.Open(c)
	if err != nil {
		return err
	}
	defer c.session.Close()
	defer c.finish()
	frames := wire.NewFrameReader(source{c})
	defer frames.Release()
	for {
		frame, err := c.nextFrame(frames)
		if err != nil {
			return err
		}
		if c.unflushed == 0 { // once for requests that come together
			c.noteUse()
		}
		c.unflushed += max(len(frame), minWeight)
		if err := c.session.Serve(frame); err != nil {
			return err
		}
		frames.Release()
		if err := c.pace(); err != nil {
			return err
		}
	}
}

// pace does all the waiting that is due between two frames.
func (c *Conn) pace() error {
	if c.unflushed < flushBytes && c.muted <= 0 && !c.backlogged() {
		return nil
	}
	if err := c.flush(); err != nil {
		return err
	}
	if muted := c.muted; muted > 0 {
		c.muted = 0
		if err := wait.Sleep(c.ctx, muted); err != nil {
			return err
		}
	}
	return c.await(c.hasRoom)
}

func (c *Conn) secure(config *tls.Config) (err error) {
	c.plain = newPlainSocket(c)
	c.socket = c.plain
	c.raw, err = c.tcp.SyscallConn()
	if err != nil || config == nil {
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
