package auth

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/broker/auth/certs"
	"github.com/zurau-mq/zurau/broker/auth/login"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// ZooKeeper says how ZooKeeper sessions are secured. The zero value leaves them unsecured.
type ZooKeeper struct {
	// SetACL lets only this identity change new znodes.
	SetACL bool
	// HasIdentity says that ZooKeeper will know who connects.
	HasIdentity bool
	// Renewal, if set, keeps the Kerberos tickets fresh while it runs.
	Renewal login.Runner
	login   zkclient.Login
	digest  config.Secret
	keys    *certs.Keys
}

// LoadZooKeeper reads what the settings say of SASL, digest, TLS and ACLs. log may be nil.
func LoadZooKeeper(b *config.Broker, log *logrus.Entry) (z ZooKeeper, err error) {
	z.SetACL = b.ZookeeperSetACL
	if strings.Contains(b.ZookeeperDigestUsername, ":") {
		return z, errors.New("zookeeper.digest.username cannot hold a colon")
	}
	if b.ZookeeperDigestUsername != "" {
		z.digest = config.Secret(b.ZookeeperDigestUsername) + ":" + b.ZookeeperDigestPassword
	}
	if err = z.loadLogin(b, log); err != nil {
		return z, err
	}
	z.HasIdentity = z.login != nil || b.HasZooKeeperCredentials()
	if z.SetACL && !z.HasIdentity {
		return z, fmt.Errorf("zookeeper.set.acl needs an identity in ZooKeeper, but no section %s of the JAAS file %s is in use", b.ZookeeperSASLSection, b.SASLJAASFile)
	}
	z.keys, err = certs.ZooKeeperKeys(b, log)
	return z, err
}

// Secure returns opts with the login, digest, TLS and ACLs.
func (z ZooKeeper) Secure(opts zkclient.Options) zkclient.Options {
	opts.SetACL, opts.Digest, opts.Login = z.SetACL, string(z.digest), z.login
	if z.keys != nil {
		// ZooKeeper's own client takes a certificate for either.
		opts.TLS = func(host, ip string) *tls.Config { return z.keys.Client(host, ip) }
	}
	return opts
}
