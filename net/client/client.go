// Package client is a plain connection to a broker: one request at a time, in
// exactly the version asked for, with no retries. Brokers use it to talk to
// each other.
//
// A Conn belongs to one goroutine, but Close may be called from any.
package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"golang.org/x/sys/unix"

	"github.com/zurau-mq/zurau/net/wire"
)

// Dialer makes connections. The zero value makes plaintext ones.
type Dialer struct {
	ClientID string
	// TLS, if set, gives the configuration for a new connection to host.
	TLS func(host string) *tls.Config
	// SASL, if set, logs each connection in, and again before its login expires.
	SASL sasl.Mechanism
}

// Dial connects to addr, a host and port.
func (d Dialer) Dial(ctx context.Context, addr string) (*Conn, error) {
	dial := new(net.Dialer).DialContext
	if d.TLS != nil {
		host, _, _ := net.SplitHostPort(addr) // dial reports a bad address
		dial = (&tls.Dialer{Config: d.TLS(host)}).DialContext
	}
	socket, err := dial(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	c := &Conn{socket: socket, addr: addr, clientID: d.ClientID, mechanism: d.SASL, frames: wire.NewFrameReader(unlimited{socket})}
	if d.SASL != nil {
		if err := c.logIn(ctx); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// unlimited reads replies, whose size the requests bound.
type unlimited struct{ net.Conn }

func (unlimited) Hold(int) error { return nil }

// Conn is a connection to one broker. After any error from Do it is closed.
type Conn struct {
	socket        net.Conn
	addr          string // as dialled: Kerberos needs the host's name
	frames        *wire.FrameReader
	clientID      string
	correlationID int32
	versions      map[int16]int16 // the peer's highest, once asked
	mechanism     sasl.Mechanism
	renewAt       time.Time // zero unless the login expires
}

// Do sends req in the version set in it and waits for the reply. Byte fields
// of the reply point into the connection's buffer, until the next call.
func (c *Conn) Do(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	if !c.renewAt.IsZero() && time.Now().After(c.renewAt) {
		if err := c.logIn(ctx); err != nil {
			return nil, err
		}
	}
	resp := req.ResponseKind()
	err := c.during(ctx, func() error {
		if err := c.send(req); err != nil {
			return err
		}
		frame, err := c.frames.Next(math.MaxInt32)
		if err != nil {
			return err
		}
		return wire.DecodeResponse(resp, c.correlationID, frame)
	})
	if err != nil {
		return nil, fmt.Errorf("%s to %s: %w", kmsg.NameForKey(req.Key()), c.socket.RemoteAddr(), err)
	}
	return resp, nil
}

func (c *Conn) send(req kmsg.Request) error {
	c.correlationID++
	buf := wire.GetBuffer(0)
	defer buf.Release()
	frame, err := wire.AppendRequest(buf.B, c.correlationID, c.clientID, req)
	if err != nil {
		return err
	}
	_, err = c.socket.Write(frame)
	return err
}

// during runs io, interrupts it when ctx ends, and closes c if it fails.
func (c *Conn) during(ctx context.Context, io func() error) error {
	stop := context.AfterFunc(ctx, func() { _ = c.socket.SetDeadline(time.Unix(1, 0)) })
	err := io()
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		c.Close()
	}
	return err
}

// Negotiate lowers req's version to the highest that the peer serves.
func (c *Conn) Negotiate(ctx context.Context, req kmsg.Request) error {
	if c.versions == nil {
		resp, err := c.Do(ctx, kmsg.NewPtrApiVersionsRequest())
		if err != nil {
			return err
		}
		c.versions = make(map[int16]int16)
		for _, k := range resp.(*kmsg.ApiVersionsResponse).ApiKeys {
			c.versions[k.ApiKey] = k.MaxVersion
		}
	}
	highest, ok := c.versions[req.Key()]
	if !ok {
		return wire.Errorf(kerr.UnsupportedVersion, "%s does not serve %s", c.socket.RemoteAddr(), kmsg.NameForKey(req.Key()))
	}
	req.SetVersion(min(req.GetVersion(), highest))
	return nil
}

// AwaitBreak blocks on an idle connection until the peer closes it or ctx
// ends, and returns the cause. The connection is then closed.
func (c *Conn) AwaitBreak(ctx context.Context) error {
	return c.during(ctx, func() error {
		if _, err := c.frames.Next(0); err != nil {
			return err
		}
		return wire.ErrMalformed
	})
}

// Broken reports, without waiting, whether the peer has closed an idle
// connection. A request sent on such a one would have an unknown outcome.
func (c *Conn) Broken() bool {
	socket := c.socket
	if secured, ok := socket.(*tls.Conn); ok {
		socket = secured.NetConn()
	}
	raw, err := socket.(*net.TCPConn).SyscallConn()
	if err != nil {
		return true
	}
	var peeked error
	err = raw.Control(func(fd uintptr) {
		_, _, peeked = unix.Recvfrom(int(fd), make([]byte, 1), unix.MSG_PEEK)
	})
	return err != nil || !errors.Is(peeked, unix.EAGAIN)
}

// Close ends the connection and any call that waits on it.
func (c *Conn) Close() { c.socket.Close() }
