package broker

import (
	"context"
	"errors"
	"fmt"
)

// refuseSecurity stops a broker whose settings ask for protection that it would not give.
func (s *Server) refuseSecurity(context.Context) error {
	settings := s.opts.Config
	for _, l := range settings.Listeners {
		if l.TLS() || l.SASL() {
			return fmt.Errorf("listener %s uses %s, which this broker does not serve", l.Name, l.Protocol)
		}
	}
	switch {
	case settings.AuthorizerClassName != "":
		return errors.New("authorizer.class.name is set, and this broker does not enforce ACLs")
	case settings.ZookeeperSetACL || settings.ZookeeperDigestUsername != "" || settings.ZookeeperSSLClientEnable:
		return errors.New("this broker does not support zookeeper.set.acl, zookeeper.digest.username or zookeeper.ssl.client.enable")
	case settings.HTTPSSLEnable:
		return errors.New("this broker does not support http.ssl.enable")
	}
	return nil
}
