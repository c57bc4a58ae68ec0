package auth

import (
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/broker/auth/certs"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// ZooKeeper says how ZooKeeper sessions are secured. The zero value leaves them unsecured.
type ZooKeeper struct {
	// SetACL lets only this identity change new znodes.
	SetACL bool
	// HasIdentity says that ZooKeeper will know who connects.
	HasIdentity bool
	login       zkclient.Login
	digest      config.Secret
	keys        *certs.Keys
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
	if z.login, err = zooKeeperLogin(b, log); err != nil {
		return z, err
	}
	z.HasIdentity = z.login != nil || b.HasZooKeeperCredentials()
	if z.SetACL && !z.HasIdentity {
		return z, fmt.Errorf("zookeeper.set.acl needs an identity in ZooKeeper, but no section %s of the JAAS file %s is in use", b.ZookeeperSASLSection, b.SASLJAASFile)
	}
	if !b.ZookeeperSSLClientEnable {
		return z, nil
	}
	z.keys, err = certs.ClientKeys(&config.Security{
		SSLKeystoreLocation: b.ZookeeperSSLKeystoreLocation, SSLKeystoreType: b.ZookeeperSSLKeystoreType, SSLKeystorePassword: b.ZookeeperSSLKeystorePassword,
		SSLTruststoreLocation: b.ZookeeperSSLTruststoreLocation, SSLTruststoreType: b.ZookeeperSSLTruststoreType, SSLTruststorePassword: b.ZookeeperSSLTruststorePassword,
		SSLEnabledProtocols: b.ZookeeperSSLEnabledProtocols, SSLCipherSuites: b.ZookeeperSSLCipherSuites,
		SSLEndpointIdentificationAlgorithm: b.ZookeeperSSLEndpointIdentificationAlgorithm,
	}, log)
	if err != nil {
		return z, fmt.Errorf("zookeeper.%w", err) // it begins with the setting's name
	}
	return z, nil
}

// Secure returns opts with the login, digest, TLS and ACLs.
func (z ZooKeeper) Secure(opts zkclient.Options) zkclient.Options {
	opts.SetACL, opts.Digest, opts.Login = z.SetACL, string(z.digest), z.login
	if z.keys != nil {
		hosts, _, _ := zkclient.ParseConnect(opts.Connect) // connecting reports a bad address
		for i, server := range hosts {
			hosts[i], _, _ = net.SplitHostPort(server)
		}
		opts.TLS = z.keys.Client(hosts...)
	}
	return opts
}
