package auth

import (
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/zkmeta"
)

// SecureZooKeeper adds to opts what the settings say of digest, TLS and ACLs.
func SecureZooKeeper(opts *zkmeta.Options, b *config.Broker) error {
	opts.SetACL = b.ZookeeperSetACL
	if strings.Contains(b.ZookeeperDigestUsername, ":") {
		return errors.New("zookeeper.digest.username cannot hold a colon")
	}
	if b.ZookeeperDigestUsername != "" {
		opts.Digest = b.ZookeeperDigestUsername + ":" + string(b.ZookeeperDigestPassword)
	}
	if err := refuseZooKeeperSASL(b); err != nil || !b.ZookeeperSSLClientEnable {
		return err
	}
	keys, err := ClientKeys(&config.Security{
		SSLKeystoreLocation: b.ZookeeperSSLKeystoreLocation, SSLKeystoreType: b.ZookeeperSSLKeystoreType, SSLKeystorePassword: b.ZookeeperSSLKeystorePassword,
		SSLTruststoreLocation: b.ZookeeperSSLTruststoreLocation, SSLTruststoreType: b.ZookeeperSSLTruststoreType, SSLTruststorePassword: b.ZookeeperSSLTruststorePassword,
		SSLEnabledProtocols: b.ZookeeperSSLEnabledProtocols, SSLCipherSuites: b.ZookeeperSSLCipherSuites,
		SSLEndpointIdentificationAlgorithm: b.ZookeeperSSLEndpointIdentificationAlgorithm,
	}, opts.Log)
	if err != nil {
		return fmt.Errorf("zookeeper.%w", err) // it begins with the setting's name
	}
	hosts, _, err := zkmeta.ParseConnect(opts.Connect)
	for i, server := range hosts {
		hosts[i], _, _ = net.SplitHostPort(server)
	}
	opts.TLS = keys.Client(hosts...)
	return err
}

// HasZooKeeperIdentity reports whether ZooKeeper will know who connects.
func HasZooKeeperIdentity(b *config.Broker) bool {
	return b.ZookeeperDigestUsername != "" || b.ZookeeperSSLClientEnable && b.ZookeeperSSLKeystoreLocation != ""
}

// refuseZooKeeperSASL fails where Kafka would log in to ZooKeeper, and this broker would not.
func refuseZooKeeperSASL(b *config.Broker) error {
	sections, err := readJAASFile(b.SASLJAASFile)
	if len(sections["Client"]) > 0 && !HasZooKeeperIdentity(b) {
		return fmt.Errorf("%s has a Client section, but Zurau cannot log in to ZooKeeper by SASL: "+
			"set zookeeper.digest.username and zookeeper.digest.password, or remove the section (see docs/security.md)", b.SASLJAASFile)
	}
	return err
}
