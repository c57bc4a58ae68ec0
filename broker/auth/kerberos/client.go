package kerberos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/chksumtype"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/zurau-mq/zurau/broker/auth/login"
)

// Client logs in as one principal. It is safe for concurrent use.
type Client struct {
	tickets     tickets
	serviceName string
}

// Open reads a client's files, and asks no server.
func Open(setup login.Setup) (*Client, error) {
	a, err := readAccount(setup)
	if err != nil {
		return nil, err
	}
	if a.cache == "" {
		_, err = a.newestKeys()
	}
	source := &source{account: a, settings: setup.Settings.Kerberos}
	return &Client{tickets{fetch: source.fetch, log: setup.Log, held: map[Service]*holding{}}, a.serviceName}, err
}

// NewClient returns the side of the mechanism that logs in to brokers.
func NewClient(setup login.Setup) (sasl.Mechanism, error) {
	c, err := Open(setup)
	if err != nil {
		return nil, err
	}
	configured := setup.Settings.SASLKerberosServiceName
	switch name := cmp.Or(c.serviceName, configured); {
	case name == "":
		return nil, errors.New("GSSAPI needs sasl.kerberos.service.name: the first part of the brokers' principals, usually kafka")
	case configured != "" && name != configured:
		return nil, fmt.Errorf("sasl.kerberos.service.name is %q, but the JAAS entry's serviceName is %q", configured, name)
	default:
		return BrokerLogin{c, name}, nil
	}
}

// Run renews the tickets until ctx ends. Without it they are renewed when they are used.
func (c *Client) Run(ctx context.Context) { c.tickets.keepFresh(ctx) }

// BrokerLogin is the sasl.Mechanism that NewClient returns.
type BrokerLogin struct {
	*Client
	service string
}

// Expect has Run keep a ticket for the brokers on a host, before any login there.
func (b BrokerLogin) Expect(host string) { b.tickets.expect(Service{Name: b.service, Host: host}) }

// Name is the mechanism's.
func (BrokerLogin) Name() string { return Mechanism }

// Authenticate begins a login to the broker at HOST:PORT.
func (b BrokerLogin) Authenticate(ctx context.Context, address string) (sasl.Session, []byte, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, nil, err
	}
	return b.Begin(ctx, Service{Name: b.service, Host: host})
}

// Begin starts a login to a service, and returns its first message.
func (c *Client) Begin(ctx context.Context, service Service) (sasl.Session, []byte, error) {
	t, err := c.tickets.get(ctx, service)
	if err != nil {
		return nil, nil, err
	}
	authenticator, err := types.NewAuthenticator(t.client.realm, t.client.name)
	if err != nil {
		return nil, nil, err
	}
	// The checksum begins with the length of the channel bindings, which are zeros.
	authenticator.Cksum = types.Checksum{CksumType: chksumtype.GSSAPI, Checksum: []byte{0: 16, wishesOffset: gssapi.ContextFlagInteg, checksumSize - 1: 0}}
	request, err := messages.NewAPReq(t.sealed, t.key, authenticator)
	if err != nil {
		return nil, nil, err
	}
	body, err := request.Marshal()
	accepted := func() { c.tickets.confirm(service) }
	return initiation{wrapper{key: t.key, sequence: uint32(authenticator.SeqNumber)}, accepted}, frame(apRequest, body), err
}

// initiation is the rest of a login. It asks for no AP-REP: the server's offer is signed
// with the ticket's key, which proves as well that the server could read the ticket.
type initiation struct {
	wrapper  wrapper
	accepted func()
}

func (i initiation) Challenge(offer []byte) (done bool, reply []byte, err error) {
	defer survive(&err)
	if err := i.wrapper.checkNoLayer(offer); err != nil {
		return false, nil, fmt.Errorf("the server's answer to the ticket: %w", err)
	}
	i.accepted()
	reply, err = i.wrapper.wrap(noLayer)
	return true, reply, err
}
