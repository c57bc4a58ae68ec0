package auth

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"testing"

	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

func TestZooKeepersCertificateNamesItsHostOrAddress(t *testing.T) {
	server := httptest.NewTLSServer(nil) // for its certificate, which names example.com and 127.0.0.1
	server.Close()
	shown := tls.ConnectionState{PeerCertificates: []*x509.Certificate{server.Certificate()}}
	trusted := tempFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	for _, row := range []struct {
		host, ip, algorithm string
		want                bool
	}{
		{"example.com", "192.0.2.1", "HTTPS", true}, {"other", "127.0.0.1", "HTTPS", true}, {"other", "192.0.2.1", "https", false}, {"other", "192.0.2.1", "none", true},
	} {
		security := must(LoadZooKeeper(must(config.New(map[string]string{
			"zookeeper.ssl.client.enable": "true", "zookeeper.ssl.truststore.location": trusted,
			"zookeeper.ssl.endpoint.identification.algorithm": row.algorithm, "zookeeper.ssl.protocol": "TLSv1.3",
		})), nil))
		c := security.Secure(zkclient.Options{Connect: "example.com,other"}).TLS(row.host, row.ip)
		if err := c.VerifyConnection(shown); (err == nil) != row.want || c.MinVersion != tls.VersionTLS13 {
			t.Errorf("%+v: %v, from version %x", row, err, c.MinVersion)
		}
	}
}
