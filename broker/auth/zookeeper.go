package auth

import (
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/broker/auth/certs"
	"github.com/zurau-mq/zurau/broker/auth/jaas"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// ZooKeeper says how ZooKeeper sessions are secured. The zero value leaves them unsecured.
type ZooKeeper struct {
	// SetACL lets only this identity change new znodes.
	SetACL bool
	digest config.Secret
	keys   *certs.Keys
}

// LoadZooKeeper reads what the settings say of digest, TLS and ACLs. log may be nil.
func LoadZooKeeper(b *config.Broker, log *logrus.Entry) (z ZooKeeper, err error) {
	z.SetACL = b.ZookeeperSetACL
	if strings.Contains(b.ZookeeperDigestUsername, ":") {
		return z, errors.New("zookeeper.digest.username cannot hold a colon")
	}
	if b.ZookeeperDigestUsername != "" {
		z.digest = config.Secret(b.ZookeeperDigestUsername) + ":" + b.ZookeeperDigestPassword
	}
	if err := refuseZooKeeperSASL(b); err != nil || !b.ZookeeperSSLClientEnable {
		return z, err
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

// Secure returns opts with the digest, TLS and ACLs.
func (z ZooKeeper) Secure(opts zkclient.Options) zkclient.Options {
	opts.SetACL, opts.Digest = z.SetACL, string(z.digest)
	if z.keys != nil {
		hosts, _, _ := zkclient.ParseConnect(opts.Connect) // connecting reports a bad address
		for i, server := range hosts {
			hosts[i], _, _ = net.SplitHostPort(server)
		}
		opts.TLS = z.keys.Client(hosts...)
	}
	return opts
}

// HasZooKeeperIdentity reports whether ZooKeeper will know who connects.
func HasZooKeeperIdentity(b *config.Broker) bool {
	return b.ZookeeperDigestUsername != "" || b.ZookeeperSSLClientEnable && b.ZookeeperSSLKeystoreLocation != ""
}

// refuseZooKeeperSASL fails where Kafka would log in to ZooKeeper, and this broker would not.
func refuseZooKeeperSASL(b *config.Broker) error {
	sections, err := jaas.ReadFile(b.SASLJAASFile)
	if len(sections["Client"]) > 0 && !HasZooKeeperIdentity(b) {
		return fmt.Errorf("%s has a Client section, but Zurau cannot log in to ZooKeeper by SASL: "+
			"set zookeeper.digest.username and zookeeper.digest.password, or remove the section (see docs/security.md)", b.SASLJAASFile)
	}
	return err
}
