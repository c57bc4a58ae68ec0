package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/broker/auth/jaas"
	"github.com/zurau-mq/zurau/broker/auth/kerberos"
	"github.com/zurau-mq/zurau/broker/auth/login"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// loadLogin reads the JAAS file's section for ZooKeeper, if there is to be a SASL login.
func (z *ZooKeeper) loadLogin(b *config.Broker, log *logrus.Entry) error {
	if !b.ZookeeperSASLClient || b.ZookeeperDigestUsername != "" && !b.IsSet("zookeeper.sasl.client") {
		return nil
	}
	sections, err := jaas.ReadFile(b.SASLJAASFile)
	entries := sections[b.ZookeeperSASLSection]
	if len(entries) == 0 {
		return err
	}
	if kerberos.InEntries(entries) {
		err = z.loadKerberos(b.ZooKeeperSASL, login.Setup{Settings: &b.Security, JAAS: entries, Log: orSilent(log)})
	} else if e, found := jaas.Password(entries, "org.apache.zookeeper.server.auth.DigestLoginModule"); found {
		z.login = zkclient.DigestMD5(e.Options["username"], e.Options["password"])
	} else {
		err = errors.New("it has neither a Krb5LoginModule entry, nor one with a username and a password")
	}
	if err != nil {
		return fmt.Errorf("the section %s of %s, for ZooKeeper: %w", b.ZookeeperSASLSection, b.SASLJAASFile, err)
	}
	return nil
}

func (z *ZooKeeper) loadKerberos(settings config.ZooKeeperSASL, setup login.Setup) error {
	principal, realm, _ := strings.Cut(settings.ZookeeperServerPrincipal, "@")
	name, fixedHost, _ := strings.Cut(principal, "/")
	if principal != "" && fixedHost == "" {
		return fmt.Errorf("zookeeper.server.principal must be NAME/HOST, not %q", principal)
	}
	client, err := kerberos.Open(setup)
	z.Renewal, z.login = client, func(ctx context.Context, host, ip string) (zkclient.Exchange, []byte, error) {
		service := kerberos.Service{Name: cmp.Or(name, settings.ZookeeperSASLServiceName), Host: cmp.Or(fixedHost, host), Realm: cmp.Or(realm, settings.ZookeeperServerRealm)}
		if fixedHost == "" && settings.ZookeeperSASLCanonicalize {
			service.IP = ip
		}
		return client.Begin(ctx, service)
	}
	return err
}
