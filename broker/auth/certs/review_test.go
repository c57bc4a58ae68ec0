package certs

import (
	"cmp"
	"crypto/rand"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zurau-mq/zurau/broker/config"
)

func TestReviewNamesWhatWouldFailOrIsUnsafe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old := issue("old", nil)
		time.Sleep(2 * time.Hour)
		ca := issue("ca", nil)
		own := issue("broker", &ca)
		signed := func(by pair, algorithm x509.SignatureAlgorithm) string {
			template := *own.Certificate
			template.SignatureAlgorithm = algorithm
			return asPEM("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, &template, by.Certificate, own.key.Public(), by.key)))
		}
		sha1 := signed(ca, x509.ECDSAWithSHA1)
		const forClients = "inter.broker.listener.name=PLAINTEXT"
		for name, row := range map[string]struct {
			chain, trusted, settings string
			fails                    bool
			want                     string
		}{
			"nothing wrong":             {},
			"an expired anchor":         {chain: signed(old, x509.ECDSAWithSHA256), trusted: old.certPEM(), want: `"CN=old" is trusted though it has expired`},
			"another authority":         {trusted: old.certPEM(), fails: true, want: "unknown authority"},
			"that, for clients":         {trusted: issue("other", nil).certPEM(), settings: forClients},
			"another host":              {settings: "listeners=SSL://other:1", fails: true, want: "not other"},
			"another host, unchecked":   {settings: "listeners=SSL://other:1 ssl.endpoint.identification.algorithm="},
			"SHA-1 between brokers":     {chain: sha1, fails: true, want: "SHA-1"},
			"SHA-1 for clients":         {chain: sha1, settings: forClients, want: "SHA-1"},
			"an unreadable authority":   {trusted: ca.certPEM() + asPEM("CERTIFICATE", []byte{0x30, 0}), fails: true, want: "number 2 cannot be read"},
			"suites for another key":    {settings: forClients + " ssl.cipher.suites=TLS_RSA_WITH_AES_256_GCM_SHA384", fails: true, want: "handshake in TLS 1.2 fails"},
			"a suite that Go lacks":     {settings: "ssl.cipher.suites=TLS_DHE_RSA_WITH_AES_256_GCM_SHA384,TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", want: "lacks TLS_DHE"},
			"a choice of TLS 1.3 suite": {settings: "ssl.cipher.suites=TLS_AES_256_GCM_SHA384", fails: true, want: "cannot turn off TLS_AES_128"},
			"old versions":              {settings: "ssl.enabled.protocols=TLSv1.2,TLSv1.1", want: "stay off"},
		} {
			values := map[string]string{
				"listeners": "SSL://broker:1,PLAINTEXT://broker:2", "inter.broker.listener.name": "SSL", "ssl.client.auth": "required",
				"ssl.keystore.key": own.keyPEM(), "ssl.keystore.certificate.chain": cmp.Or(row.chain, own.certPEM()), "ssl.truststore.certificates": cmp.Or(row.trusted, ca.certPEM()),
			}
			for setting := range strings.FieldsSeq(row.settings) {
				key, value, _ := strings.Cut(setting, "=")
				values[key] = value
			}
			found := Review(must(config.New(values)))
			fails := slices.ContainsFunc(found, func(f config.Finding) bool { return f.Class.FailsCheck() })
			if fails != row.fails || (len(found) == 0) != (row.want == "") || !strings.Contains(fmt.Sprint(found), row.want) {
				t.Errorf("%s: got %v, want %q", name, found, row.want)
			}
		}
	})
}
