package server

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/zurau-mq/zurau/net/wire"
)

const (
	// freeBytes is the size up to which a frame does not count against the server's budget, so
	// that small requests are served while large ones wait.
	freeBytes = 16 << 10
	// strangerBytes is the budget of the clients that have not logged in: 256 Kerberos logins at once.
	strangerBytes = 32 << 20
	// strangerSlack is all the time that such a client has to send a frame, while others wait for that budget.
	strangerSlack = time.Second
	// slowTime is how long a frame may hold its share of the budget before it is set aside.
	slowTime = 100 * time.Millisecond
	// stallTime is how long a large frame's sender may be silent. It is also clients' default
	// request timeout, so a frame that takes longer to arrive is unlikely to be of use.
	stallTime = 30 * time.Second
	// maxSlack is how far a frame may fall behind the pace that would complete it in stallTime,
	// while others wait for the budget.
	maxSlack = 2 * time.Second
)

// errWouldBlock ends a read that must not wait. It is temporary, so TLS can resume after it.
var errWouldBlock error = unix.EAGAIN

// nextFrame returns the next request. If that has not arrived yet, it flushes before it waits.
func (c *Conn) nextFrame(frames *wire.FrameReader) ([]byte, error) {
	limit := c.Limits.FrameBytes
	if limit <= 0 {
		limit = math.MaxInt32
	}
	if c.unflushed > 0 { // otherwise there is nothing for the next request to share
		c.plain.nonblocking = true
		frame, err := frames.Next(limit)
		c.plain.nonblocking = false
		if !errors.Is(err, errWouldBlock) {
			return frame, err
		}
	}
	if err := c.flush(); err != nil {
		return nil, err
	}
	return frames.Next(limit)
}

// source feeds the connection's frame reader, and charges its buffers to the server's budget.
type source struct{ *Conn }

func (s source) Read(p []byte) (int, error) { return s.socket.Read(p) }

func (s source) Hold(size int) error {
	switch {
	case size == 0 && s.share.size > 0:
		if s.slow != nil {
			s.slow.Stop()
		}
		s.budget.release(&s.share)
	case size <= max(freeBytes, s.share.size):
	case s.Stranger:
		// It takes all that it may need at once. If it waited for more, it could not be made to give way.
		s.beginShare(s.server.strangers, strangerSlack)
		return s.growShare(max(size, s.Limits.FrameBytes))
	default:
		s.beginShare(s.server.budget, maxSlack)
		if err := s.growShare(size); err != nil {
			return err
		}
		s.setAsideSoon()
	}
	return nil
}

func (c *Conn) beginShare(of *budget, slack time.Duration) {
	if c.share.size == 0 {
		c.budget, c.share.began, c.plain.slack = of, time.Now(), slack
	}
}

func (c *Conn) growShare(size int) error {
	switch {
	case c.budget.tryGrow(&c.share, size):
		return nil
	case c.plain.nonblocking:
		return errWouldBlock
	}
	return c.budget.grow(c.ctx, &c.share, size)
}

// setAsideSoon sets the share aside after slowTime, whatever the connection is waiting for by then.
// If there is no room for it, it tries again.
func (c *Conn) setAsideSoon() {
	if c.slow == nil {
		c.slow = time.AfterFunc(math.MaxInt64, func() {
			if !c.server.budget.setAside(&c.share) {
				c.slow.Reset(slowTime)
			}
		})
	}
	c.slow.Reset(slowTime)
}

// plainSocket is the connection's socket, below any TLS.
type plainSocket struct {
	*net.TCPConn
	conn *Conn
	// nonblocking makes Read fail with errWouldBlock when there is nothing to read.
	nonblocking bool
	// slack is what the frame being read has left of maxSlack or strangerSlack.
	slack time.Duration
	// collected, if set, takes what is written. It is set only while no other goroutine writes.
	collected *wire.Buffer

	// attempt reads once. It is made once, and its argument and results are fields, so that a
	// read allocates nothing.
	attempt func(fd uintptr)
	into    []byte
	n       int
	err     error
}

func newPlainSocket(c *Conn) *plainSocket {
	r := &plainSocket{TCPConn: c.tcp.TCPConn, conn: c}
	r.attempt = func(fd uintptr) { r.n, r.err = unix.Read(int(fd), r.into) }
	return r
}

func (r *plainSocket) Read(p []byte) (int, error) {
	switch {
	case r.nonblocking:
		return r.readNow(p)
	case r.conn.share.size > 0:
		return r.readLarge(p)
	}
	return r.readWithin(p, r.conn.Limits.Idle)
}

func (r *plainSocket) readNow(p []byte) (int, error) {
	r.into = p
	err := r.conn.raw.Control(r.attempt)
	r.into = nil
	switch {
	case err != nil:
		return 0, err
	case errors.Is(r.err, unix.EAGAIN) || errors.Is(r.err, unix.EINTR):
		return 0, errWouldBlock
	case r.err != nil:
		return 0, &net.OpError{Op: "read", Net: "tcp", Err: r.err}
	case r.n == 0 && len(p) > 0:
		return 0, io.EOF
	}
	return r.n, nil
}

func (r *plainSocket) readWithin(p []byte, timeout time.Duration) (int, error) {
	if err := r.SetReadDeadline(deadline(timeout)); err != nil {
		return 0, err
	}
	return r.TCPConn.Read(p)
}

// readLarge reads more of a frame that holds some of the budget. It counts time in steps of at
// most slowTime, so that a pause of this process is not held against the sender.
func (r *plainSocket) readLarge(p []byte) (int, error) {
	budget, share := r.conn.budget, &r.conn.share
	for range stallTime / slowTime {
		if r.slack < 0 && budget.contended() {
			break
		}
		start := time.Now()
		n, err := r.readWithin(p, slowTime)
		var earned time.Duration
		if !r.conn.Stranger {
			earned = stallTime / time.Duration(share.size) * time.Duration(n)
		}
		r.slack = min(max(r.slack, 0)+earned-min(time.Since(start), slowTime), maxSlack)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
	}
	return 0, fmt.Errorf("a large request is too slow in coming, and holds %d bytes", share.size)
}
