package metadata

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/net/client"
	"github.com/zurau-mq/zurau/net/wire"
)

// idlePerPeer bounds the connections kept to one broker between requests.
const idlePerPeer = 16

// Peers reaches other brokers on the inter-broker listener.
type Peers struct {
	cache    *Cache
	listener string
	dialer   client.Dialer

	mu   sync.Mutex
	idle map[string][]*client.Conn // by address; nil once closed
}

// NewPeers returns Peers that find brokers in cache, on the named listener.
func NewPeers(cache *Cache, listener string, dialer client.Dialer) *Peers {
	return &Peers{cache: cache, listener: listener, dialer: dialer, idle: map[string][]*client.Conn{}}
}

func (p *Peers) addr(brokerID int32) (string, error) {
	e, ok := p.cache.Load().Endpoint(brokerID, p.listener)
	if !ok {
		return "", wire.Errorf(kerr.BrokerNotAvailable, "broker %d is not live on listener %s", brokerID, p.listener)
	}
	return e.Addr(), nil
}

// Dial returns a connection that the caller owns.
func (p *Peers) Dial(ctx context.Context, brokerID int32) (*client.Conn, error) {
	addr, err := p.addr(brokerID)
	if err != nil {
		return nil, err
	}
	return p.dialer.Dial(ctx, addr)
}

// Ask sends req to a broker over a pooled connection, in req's version or the
// peer's highest if that is lower. It does not retry: after an error the request
// may or may not have been applied. The reply's byte fields are not to be used.
func (p *Peers) Ask(ctx context.Context, brokerID int32, req kmsg.Request) (kmsg.Response, error) {
	addr, err := p.addr(brokerID)
	if err != nil {
		return nil, err
	}
	conn := p.take(addr)
	if conn == nil {
		if conn, err = p.dialer.Dial(ctx, addr); err != nil {
			return nil, err
		}
	}
	if err := conn.Negotiate(ctx, req); err != nil {
		conn.Close()
		return nil, err
	}
	resp, err := conn.Do(ctx, req)
	if err == nil {
		p.put(addr, conn)
	}
	return resp, err
}

// AskController is Ask for the controller that the cache knows. It waits until one is known.
func (p *Peers) AskController(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	s, err := p.cache.Await(ctx, func(s *Snapshot) bool { return s.ControllerID >= 0 })
	if err != nil {
		return nil, err
	}
	return p.Ask(ctx, s.ControllerID, req)
}

// take returns a pooled connection that its peer has not closed, or nil.
func (p *Peers) take(addr string) *client.Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for conns := p.idle[addr]; len(conns) > 0; {
		conn := conns[len(conns)-1]
		conns = conns[:len(conns)-1]
		p.idle[addr] = conns
		if !conn.Broken() {
			return conn
		}
		conn.Close()
	}
	return nil
}

func (p *Peers) put(addr string, conn *client.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle == nil || len(p.idle[addr]) >= idlePerPeer {
		conn.Close()
		return
	}
	p.idle[addr] = append(p.idle[addr], conn)
}

// Close closes the pooled connections.
func (p *Peers) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conns := range p.idle {
		for _, conn := range conns {
			conn.Close()
		}
	}
	p.idle = nil
}
