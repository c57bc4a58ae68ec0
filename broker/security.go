package broker

import (
	"context"
	"crypto/tls"
	"fmt"
	"slices"
	"sync"

	"github.com/zurau-mq/zurau/broker/admin"
	"github.com/zurau-mq/zurau/broker/api"
	"github.com/zurau-mq/zurau/broker/auth"
	"github.com/zurau-mq/zurau/broker/auth/certs"
	"github.com/zurau-mq/zurau/broker/auth/delegation"
	"github.com/zurau-mq/zurau/broker/auth/login"
	"github.com/zurau-mq/zurau/broker/auth/scram"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/net/client"
	"github.com/zurau-mq/zurau/zkmeta"
)

// listenerSecurity is what a listener asks of its clients.
type listenerSecurity struct {
	api.Listener
	keys *certs.Keys // nil for plaintext
}

func (g listenerSecurity) tls() *tls.Config {
	if g.keys == nil {
		return nil
	}
	return g.keys.Server()
}

// secure loads the keys, users and ACLs, before any port is open.
func (s *Server) secure(ctx context.Context) error {
	users, err := s.followUsers(ctx)
	if err != nil {
		return err
	}
	if err := s.followTokens(ctx, users); err != nil {
		return err
	}
	settings := s.config.Broker()
	for _, finding := range certs.Review(settings) {
		s.log.Warn(finding)
	}
	shared := &auth.Shared{Users: users}
	s.security = map[string]listenerSecurity{}
	for _, l := range settings.Listeners {
		if s.security[l.Name], err = s.newListenerSecurity(l, shared); err != nil {
			return err
		}
	}
	if s.peerDialer, err = s.dialer(settings.InterBrokerListenerName); err != nil {
		return err
	}
	// On one listener they share their tickets or token, so a new controller needs no new ones.
	if s.controlDialer = s.peerDialer; settings.ControlPlaneListenerName != "" {
		if s.controlDialer, err = s.dialer(settings.ControlPlaneListenerName); err != nil {
			return err
		}
	}
	return s.followACLs(ctx)
}

func (s *Server) newListenerSecurity(l config.Listener, shared *auth.Shared) (g listenerSecurity, err error) {
	settings := s.config.Broker()
	g.Listener = api.Listener{Name: l.Name, LoginBytes: int(settings.SASLServerMaxReceiveSize), FailureDelay: settings.ConnectionFailedAuthenticationDelay}
	if l.TLS() {
		if g.keys, err = certs.ListenerKeys(s.config, l.Name, s.log); err != nil {
			return g, err
		}
	}
	if l.SASL() {
		if g.SASL, err = auth.NewSASL(settings, l.Name, shared, s.log); err == nil {
			for _, runner := range g.SASL.Runners() {
				s.inBackground(runner.Run)
			}
		}
	} else if l.TLS() {
		g.Mapping, err = auth.ParseMapping(settings.ListenerSecurity(l.Name).SSLPrincipalMappingRules)
	}
	return g, err
}

func (s *Server) listenerKeys() (keys []*certs.Keys) {
	for _, g := range s.security {
		if g.keys != nil {
			keys = append(keys, g.keys)
		}
	}
	return keys
}

// followUsers keeps the SCRAM credentials in step with ZooKeeper, if a listener needs them.
func (s *Server) followUsers(ctx context.Context) (*scram.Users, error) {
	if !slices.ContainsFunc(s.config.Broker().Listeners, config.Listener.SASL) {
		return nil, nil
	}
	session, err := s.zookeeper.Session(ctx)
	if err != nil {
		return nil, err
	}
	secret, err := session.Cluster.Secret(ctx)
	if err != nil {
		return nil, err
	}
	users := scram.NewUsers(secret)
	follower := &admin.Follower{ZooKeeper: s.zookeeper, Log: s.log, Apply: map[string]func(string, map[string]string) error{zkmeta.UserConfigs: users.Set}}
	return users, s.keep(follower.Start(ctx))
}

// followTokens keeps the delegation tokens in step with ZooKeeper, if there is a key for them.
func (s *Server) followTokens(ctx context.Context, users *scram.Users) error {
	if s.tokens = delegation.New(s.config.Broker().DelegationTokens, s.zookeeper, s.log); s.tokens == nil {
		return nil
	}
	if users != nil {
		users.Tokens = s.tokens.Login
	}
	return s.keep(s.tokens.Start(ctx))
}

func (s *Server) followACLs(ctx context.Context) (err error) {
	if s.config.Broker().AuthorizerClassName == "" {
		return nil
	}
	if s.authorizer, err = auth.NewAuthorizer(s.config.Broker(), s.zookeeper, s.log, s.metrics); err != nil {
		return err
	}
	return s.keep(s.authorizer.Start(ctx))
}

// dialer reaches other brokers on a listener, with the keys and login of this broker's own.
func (s *Server) dialer(listener string) (d client.Dialer, err error) {
	settings, g := s.config.Broker(), s.security[listener]
	d.ClientID = fmt.Sprintf("broker-%d", settings.BrokerID)
	if g.keys != nil {
		d.TLS = func(host string) *tls.Config { return g.keys.Client(host) }
	}
	if g.SASL != nil {
		d.SASL, err = auth.BrokerLogin(settings, listener, s.log)
	}
	if runner, ok := d.SASL.(login.Runner); ok && err == nil {
		s.inBackground(runner.Run)
	}
	return d, err
}

// inBackground runs work until the broker stops.
func (s *Server) inBackground(work func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	s.onStop(func() { cancel(); running.Wait() })
}

// checkZooKeeper refuses a tree that this broker could not write,
// or that is moving to KRaft. It warns of one that protects less than was asked.
func (s *Server) checkZooKeeper(ctx context.Context, session *zkmeta.Session) error {
	if c, err := session.Controller.Get(ctx); err == nil && c.Migrating {
		return zkmeta.ErrMigrating
	}
	open, err := session.Protection.Check(ctx)
	if open && s.zkOptions.SetACL {
		s.log.Warn("zookeeper.set.acl protects new znodes only, and anyone may read /config/users: run zookeeper-security-migration.sh --zookeeper.acl secure")
	}
	return err
}
