package certs

import (
	"fmt"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/broker/config"
)

// ZooKeeperKeys loads the stores that zookeeper.ssl.* name. It returns nil without TLS. log may be nil.
func ZooKeeperKeys(b *config.Broker, log *logrus.Entry) (*Keys, error) {
	if !b.ZookeeperSSLClientEnable {
		return nil, nil
	}
	s := &config.Security{
		SSLKeystoreLocation: b.ZookeeperSSLKeystoreLocation, SSLKeystoreType: b.ZookeeperSSLKeystoreType, SSLKeystorePassword: b.ZookeeperSSLKeystorePassword,
		SSLTruststoreLocation: b.ZookeeperSSLTruststoreLocation, SSLTruststoreType: b.ZookeeperSSLTruststoreType, SSLTruststorePassword: b.ZookeeperSSLTruststorePassword,
		SSLEnabledProtocols: b.ZookeeperSSLEnabledProtocols, SSLCipherSuites: b.ZookeeperSSLCipherSuites,
		SSLKeymanagerAlgorithm: "PKIX", // ZooKeeper's client has no other
	}
	if len(s.SSLEnabledProtocols) == 0 && b.ZookeeperSSLProtocol == "TLSv1.3" {
		s.SSLEnabledProtocols = []string{"TLSv1.3"}
	}
	// To Kafka any other word turns the check off, as an empty one does.
	if strings.EqualFold(b.ZookeeperSSLEndpointIdentificationAlgorithm, "HTTPS") {
		s.SSLEndpointIdentificationAlgorithm = "HTTPS"
	}
	k, err := ClientKeys(s, log)
	if err != nil {
		return nil, fmt.Errorf("zookeeper.%w", err) // it begins with the setting's name
	}
	return k, nil
}
