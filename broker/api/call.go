package api

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/feature"
	"github.com/zurau-mq/zurau/broker/quota"
	"github.com/zurau-mq/zurau/net/server"
	"github.com/zurau-mq/zurau/net/wire"
)

// call is a connection, and the request that it is serving. It is reused for the
// next request, so nothing may keep it once its handler has returned.
type call struct {
	handler *Handler
	// conn.Serial tells an older connection from a newer one.
	conn *server.Conn
	// ctx ends when the broker closes the connection.
	ctx       context.Context
	listener  string
	host      string // the client's IP address
	principal string // such as User:alice
	// login is nil unless the listener uses SASL.
	login  *loginState
	caller *caller

	route         *Route
	version       int16
	correlationID int32
	clientID      string
	size          int
	began         time.Time
	bill          quota.Bill
	// hungUp, if set, closes the connection after this request.
	hungUp error

	// told is the offer of features that ApiVersions gave on this connection, if any.
	told *feature.Offer

	produce produceState
	fetch   fetchState
}

// Serve handles one request.
func (c *call) Serve(frame []byte) error {
	if c.login != nil && c.login.takesBare(frame) {
		return c.serveBare(frame)
	}
	header, rest, err := wire.ParseRequestHeader(frame)
	if err != nil {
		return err
	}
	route, err := c.handler.find(header.Key)
	if err != nil {
		return err
	}
	arrived := time.Now()
	if c.login != nil {
		if err := c.login.admit(route.key, arrived); err != nil {
			return err
		}
	}
	if route != c.route || !route.rule.overlaps {
		if err := c.conn.Drain(); err != nil {
			return err
		}
	}
	c.route, c.version, c.correlationID = route, header.Version, header.CorrelationID
	c.size, c.began = len(frame), arrived
	if c.clientID != string(header.ClientID) {
		c.clientID = string(header.ClientID)
	}
	c.openBill()
	c.identify(c.caller.group)
	switch known := c.version >= 0 && c.version <= route.maxVersion; {
	case !known && route.key == kmsg.ApiVersions:
		c.version = 0
		return c.reply(unsupportedApiVersions(route))
	case !known:
		return fmt.Errorf("client %q sent %s v%d; the highest version is %d", c.clientID, route.key.Name(), c.version, route.maxVersion)
	case c.size > route.rule.maxBytes:
		return fmt.Errorf("client %q sent %s of %d bytes; the limit is %d", c.clientID, route.key.Name(), c.size, route.rule.maxBytes)
	case route.rule.brokersOnly() && c.size > unauthorizedBytes && !c.mayCluster():
		return fmt.Errorf("%s sent %s of %d bytes without the right ClusterAction", c.principal, route.key.Name(), c.size)
	case !route.rule.early && !route.rule.brokersOnly() && !c.handler.gate.admits(c):
		return errNoMetadata
	}
	if route.rule.brokersOnly() {
		c.keepIfBroker()
	}
	if err := route.handle(c, rest); err != nil {
		return err
	}
	c.throttle() // for a request without a reply
	return c.hungUp
}

// keepIfBroker saves the connection of another broker from being closed to make room for clients,
// and its request from request_percentage.
func (c *call) keepIfBroker() {
	if c.can(opClusterAction, clusterResource, clusterName) {
		c.conn.Keep()
		c.bill.ExemptTime()
	}
}

// Flush starts the fsyncs and the replication of what the connection has appended.
func (c *call) Flush() { c.produce.release() }

// Close releases what the connection holds.
func (c *call) Close() {
	c.fetch.dropSession()
	c.handler.traffic.Clients.Close(c.caller.meter)
	if c.login != nil {
		c.login.deadline.Stop()
	}
}

func (h *Handler) find(key kmsg.Key) (*Route, error) {
	if key < 0 || int(key) >= len(h.routes) || h.routes[key] == nil {
		return nil, fmt.Errorf("request key %d (%s) is not served", key, key.Name())
	}
	return h.routes[key], nil
}

func (c *call) decode(req kmsg.Request, rest []byte) error {
	req.SetVersion(c.version)
	return wire.DecodeRequest(req, rest)
}

// hangUp closes the connection once the handler has returned, after its reply
// if it gives one.
func (c *call) hangUp(why string) {
	c.hungUp = fmt.Errorf("%w: %s", server.ErrHangUp, why)
}

// within returns a context that ends after a request's own timeout.
func (c *call) within(millis int32) (context.Context, context.CancelFunc) {
	return context.WithTimeout(c.ctx, time.Duration(millis)*time.Millisecond)
}

// replyTo is what a reply needs of its request.
type replyTo struct {
	route         *Route
	version       int16
	correlationID int32
	began         time.Time
	throttle      time.Duration
	size          int
	caller        *caller
}

// replyTo is called once for a request, when its work is done.
func (c *call) replyTo() replyTo {
	return replyTo{c.route, c.version, c.correlationID, c.began, c.throttle(), c.size, c.caller}
}

// encode returns resp as a frame in a buffer that the caller releases.
func (r replyTo) encode(resp kmsg.Response) (*wire.Buffer, error) {
	resp.SetVersion(r.version)
	if throttled, ok := resp.(kmsg.SetThrottleResponse); ok {
		throttled.SetThrottle(int32(r.throttle.Milliseconds()))
	}
	buf := wire.GetBuffer(0)
	frame, err := wire.AppendResponse(buf.B, r.correlationID, resp)
	if err != nil {
		return nil, err
	}
	buf.B = frame
	r.observe(resp)
	return buf, nil
}

func (c *call) reply(resp kmsg.Response) error { return c.send(c.replyTo(), resp) }

func (c *call) send(to replyTo, resp kmsg.Response) error {
	buf, err := to.encode(resp)
	if err != nil {
		return err
	}
	defer buf.Release()
	if c.route.rule.overlaps {
		c.conn.Queue(buf.B)
		return nil
	}
	return c.conn.Write(server.Part{Bytes: buf.B})
}

// pending is a reply that is given after its handler has returned.
type pending struct {
	replyTo
	conn   *server.Conn
	ticket server.Ticket
}

// later keeps this request's place among the replies.
func (c *call) later() pending { return pending{c.replyTo(), c.conn, c.conn.Reserve(c.size)} }

// reply must be called once, from any goroutine. It does not block.
func (p pending) reply(resp kmsg.Response) {
	buf, err := p.encode(resp)
	if err != nil {
		p.conn.Close()
		return
	}
	p.conn.Fill(p.ticket, buf.B)
	buf.Release()
}
