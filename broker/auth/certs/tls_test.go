package certs

import (
	"bytes"
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/sirupsen/logrus"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/zurau-mq/zurau/broker/config"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func quietLog() *logrus.Entry { return logrus.NewEntry(&logrus.Logger{Out: io.Discard}) }

func tempFile(t *testing.T, data string) string {
	path := filepath.Join(t.TempDir(), "store")
	check(os.WriteFile(path, []byte(data), 0o600))
	return path
}

type pair struct {
	*x509.Certificate
	key *ecdsa.PrivateKey
}

// issue makes a certificate, which without an issuer signs itself.
func issue(name string, issuer *pair, dnsNames ...string) pair {
	p := pair{&x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: dnsNames, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}, must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
	if issuer == nil {
		issuer = &p
	}
	p.Certificate = must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, p.Certificate, issuer.Certificate, p.key.Public(), issuer.key))))
	return p
}

func asPEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func (p pair) certPEM() string { return asPEM("CERTIFICATE", p.Raw) }
func (p pair) keyPEM() string  { return asPEM("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(p.key))) }

func (p pair) jks(password, keyPassword string, chain ...pair) string {
	entry := keystore.PrivateKeyEntry{PrivateKey: must(x509.MarshalPKCS8PrivateKey(p.key))}
	for _, c := range append([]pair{p}, chain...) {
		entry.CertificateChain = append(entry.CertificateChain, keystore.Certificate{Type: "X.509", Content: c.Raw})
	}
	store, out := keystore.New(), new(bytes.Buffer)
	check(store.SetPrivateKeyEntry("own", entry, []byte(keyPassword)))
	check(store.Store(out, []byte(password)))
	return out.String()
}

// shake returns the name in the server's certificate, or either side's failure.
func shake(server, client *tls.Config) (string, error) {
	a, b := net.Pipe()
	defer b.Close()
	go func() {
		defer a.Close()
		if conn := tls.Server(a, server); conn.Handshake() == nil {
			_, _ = conn.Write([]byte{1}) // the client reports its absence
		}
	}()
	conn := tls.Client(b, client)
	if _, err := conn.Read(make([]byte, 1)); err != nil {
		return "", err
	}
	return conn.ConnectionState().PeerCertificates[0].Subject.CommonName, nil
}

func listenerKeys(settings map[string]string) (*Keys, error) {
	return ListenerKeys(config.NewLive(must(config.New(settings))), "PLAINTEXT", quietLog())
}

func trusting(ca pair) *Keys {
	return must(ClientKeys(&config.Security{SSLTruststoreCertificates: config.Secret(ca.certPEM()), SSLEndpointIdentificationAlgorithm: "https"}, nil))
}

func TestKeyStoresInEveryForm(t *testing.T) {
	ca := issue("ca", nil)
	middle := issue("middle", &ca)
	own := issue("broker", &middle)
	clean := own.keyPEM() + own.certPEM() + middle.certPEM()
	encrypted := asPEM("ENCRYPTED PRIVATE KEY", must(pkcs8.MarshalPrivateKey(own.key, []byte("hunter2"), nil))) + own.certPEM() + middle.certPEM()
	p12 := string(must(pkcs12.Modern.Encode(own.key, own.Certificate, []*x509.Certificate{middle.Certificate}, "hunter2")))
	for name, row := range map[string]struct{ data, password, keyPassword, fault string }{
		"PEM":                    {data: clean},
		"PEM from Windows":       {data: "\ufeff" + strings.ReplaceAll(clean, "\n", " \r\n\r\n")},
		"PEM on one line":        {data: strings.ReplaceAll(clean, "\n", " ")},
		"PEM in another order":   {data: middle.certPEM() + "Bag Attributes\n" + own.certPEM() + asPEM("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(own.key)))},
		"encrypted PEM":          {data: encrypted, keyPassword: "hunter2"},
		"PKCS12":                 {data: p12, password: "hunter2"},
		"JKS":                    {data: own.jks("hunter2", "hunter2", middle), password: "hunter2"},
		"JKS with two passwords": {data: own.jks("hunter\xe9", "hunter2", middle), password: "hunteré", keyPassword: "hunter2"},

		"nothing":               {fault: "not JKS, PKCS12 or PEM"},
		"half a PEM":            {data: clean[:len(clean)-40], fault: "has no end"},
		"no key":                {data: own.certPEM(), fault: "no private key"},
		"another's key":         {data: ca.keyPEM() + own.certPEM(), fault: "no certificate for its key"},
		"wrong PEM password":    {data: encrypted, keyPassword: "hunter3", fault: "ssl.key.password"},
		"wrong PKCS12 password": {data: p12, password: "hunter3", fault: "password"},
		"half a PKCS12":         {data: p12[:200], password: "hunter2", fault: "pkcs12"},
		"wrong JKS password":    {data: own.jks("hunter2", "hunter2"), password: "hunter3", fault: "password is wrong"},
		"wrong key password":    {data: own.jks("hunter2", "hunter3"), password: "hunter2", fault: "ssl.key.password"},
	} {
		path := tempFile(t, row.data)
		keys, err := listenerKeys(map[string]string{"ssl.keystore.location": path, "ssl.keystore.password": row.password, "ssl.key.password": row.keyPassword})
		if err == nil {
			_, err = shake(keys.Server(), trusting(ca).Client("broker"))
		}
		text := fmt.Sprint(err)
		if (err == nil) != (row.fault == "") || err != nil && (!strings.Contains(text, row.fault) || !strings.Contains(text, path) || strings.Contains(text, "hunter")) {
			t.Errorf("%s: got %v, want %q", name, err, row.fault)
		}
	}
}

// Whoever may alter a broker can name its stores, and /dev/zero would take all its memory.
func TestADeviceIsNoStore(t *testing.T) {
	if _, err := listenerKeys(map[string]string{"ssl.keystore.location": "/dev/null"}); !strings.Contains(fmt.Sprint(err), "not a regular file") {
		t.Error(err)
	}
}

func TestWhomAClientTrusts(t *testing.T) {
	ca := issue("ca", nil)
	own := issue("common", &ca, "broker")
	server := must(listenerKeys(map[string]string{"ssl.keystore.key": own.keyPEM(), "ssl.keystore.certificate.chain": own.certPEM()})).Server()
	p12 := string(must(pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{ca.Certificate}, "hunter2")))
	for name, row := range map[string]struct {
		store, password, host, check string
		want                         bool
	}{
		"PKCS12":                       {p12, "hunter2", "broker", "https", true},
		"JKS without its password":     {ca.jks("hunter2", "hunter2"), "", "broker", "https", true},
		"another host":                 {ca.certPEM(), "", "other", "https", false},
		"an address":                   {ca.certPEM(), "", "127.0.0.1", "https", false},
		"a common name beside DNS":     {ca.certPEM(), "", "common", "https", false},
		"another host, unchecked":      {ca.certPEM(), "", "other", "", true},
		"another authority, unchecked": {issue("ca", nil).certPEM(), "", "broker", "", false},
	} {
		keys := must(ClientKeys(&config.Security{
			SSLTruststoreLocation: tempFile(t, row.store), SSLTruststorePassword: config.Secret(row.password), SSLEndpointIdentificationAlgorithm: row.check,
		}, nil))
		if err := keys.current().verifyServer(tls.ConnectionState{PeerCertificates: []*x509.Certificate{own.Certificate}}, []string{row.host}); (err == nil) != row.want {
			t.Errorf("%s: %v", name, err)
		} else if row.want {
			must(shake(server, keys.Client(row.host)))
		}
	}
}

func TestRenewedKeysAreLoadedAndBrokenOnesAreNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca := issue("ca", nil)
		stored := func(name string) string {
			p := issue(name, &ca, "broker")
			return p.keyPEM() + p.certPEM()
		}
		path := tempFile(t, stored("first"))
		live := config.NewLive(must(config.New(map[string]string{"broker.id": "1", "ssl.keystore.location": path, "ssl.allow.dn.changes": "true"})))
		server := must(ListenerKeys(live, "PLAINTEXT", quietLog())).Server()
		shows := func(want string) {
			t.Helper()
			if got := must(shake(server, trusting(ca).Client("broker"))); got != want {
				t.Fatalf("the certificate is %s, want %s", got, want)
			}
		}
		for _, step := range [][2]string{{"junk", "first"}, {stored("second"), "second"}, {"", "second"}} {
			check(os.WriteFile(path, []byte(step[0]), 0o600))
			time.Sleep(reloadInterval)
			shows(step[1])
		}
		check(live.SetBroker("1", map[string]string{"listener.name.plaintext.ssl.keystore.location": tempFile(t, stored("third"))}))
		shows("third")
	})
}

func TestRenewalsThatWouldLockOthersOutAreRefused(t *testing.T) {
	ca, other := issue("ca", nil), issue("other", nil)
	own, both := issue("broker", &ca, "a", "b"), ca.certPEM()+other.certPEM()
	for name, row := range map[string]struct {
		next                          pair
		trusted, nextTrusted, setting string
		fault                         string
	}{
		"the same names":               {next: issue("Broker", &ca, "B", "a")},
		"one more name":                {next: issue("broker", &ca, "a", "b", "c")},
		"another subject":              {next: issue("intruder", &ca, "a", "b"), fault: "ssl.allow.dn.changes"},
		"another subject, allowed":     {next: issue("intruder", &ca, "a", "b"), setting: "ssl.allow.dn.changes=true"},
		"a lost name":                  {next: issue("broker", &ca, "a"), fault: `lacks the name "b"`},
		"a lost name, allowed":         {next: issue("broker", &ca, "a"), setting: "ssl.allow.san.changes=true"},
		"a lost name, for clients":     {next: issue("broker", &ca, "a"), setting: "inter.broker.listener.name=PLAINTEXT", fault: "lacks the name"},
		"a new authority":              {next: issue("broker", &other, "a", "b"), fault: "would not trust"},
		"a new authority, for clients": {next: issue("broker", &other, "a", "b"), setting: "inter.broker.listener.name=PLAINTEXT"},
		"one that others lack":         {next: issue("broker", &other, "a", "b"), nextTrusted: both, fault: "old trust store"},
		"one that all have":            {next: issue("broker", &other, "a", "b"), trusted: both},
		"the old one dropped early":    {next: issue("broker", &other, "a", "b"), trusted: both, nextTrusted: other.certPEM(), fault: "old certificate"},
		"stores that were never alike": {next: issue("broker", &ca, "a", "b"), trusted: other.certPEM()},
	} {
		trusted := cmp.Or(row.trusted, ca.certPEM())
		keys, trust := tempFile(t, own.keyPEM()+own.certPEM()), tempFile(t, trusted)
		values := map[string]string{
			"listeners": "SSL://localhost:1,PLAINTEXT://localhost:2", "inter.broker.listener.name": "SSL", "ssl.keystore.location": keys, "ssl.truststore.location": trust,
		}
		if key, value, ok := strings.Cut(row.setting, "="); ok {
			values[key] = value
		}
		settings := must(config.New(values))
		running := must(ListenerKeys(config.NewLive(settings), "SSL", quietLog()))
		check(os.WriteFile(keys, []byte(row.next.keyPEM()+row.next.certPEM()), 0o600))
		check(os.WriteFile(trust, []byte(cmp.Or(row.nextTrusted, trusted)), 0o600))
		if err := CheckKeys(settings, running); (err == nil) != (row.fault == "") || !strings.Contains(fmt.Sprint(err), row.fault) {
			t.Errorf("%s: got %v, want %q", name, err, row.fault)
		}
		running.checked = time.Time{}
		if renewed := running.current().identities[0].Leaf.Equal(row.next.Certificate); renewed != (row.fault == "") {
			t.Errorf("%s: whether the files are in use is %t", name, renewed)
		}
	}
}

func TestExpiredCertificateIsRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := issue("broker", nil)
		time.Sleep(30 * time.Minute)
		second := issue("broker", nil)
		path := tempFile(t, first.keyPEM()+first.certPEM())
		keys := must(listenerKeys(map[string]string{"ssl.keystore.location": path, "ssl.truststore.certificates": first.certPEM() + second.certPEM()}))
		time.Sleep(45 * time.Minute)
		check(os.WriteFile(path, []byte(second.keyPEM()+second.certPEM()), 0o600))
		if !keys.loaded.trustsItself || !keys.current().identities[0].Leaf.Equal(second.Certificate) {
			t.Fatal("the expired certificate is still in use")
		}
	})
}

func TestVersionsFollowTheSuites(t *testing.T) {
	const v12, v13, old, modern = tls.VersionTLS12, tls.VersionTLS13, "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "TLS_AES_128_GCM_SHA256"
	for _, row := range []struct {
		versions, suites string
		least, most      uint16
	}{
		{"", "", v12, v13}, {"TLSv1 TLSv1.1 TLSv1.2", "", v12, v12}, {"", old, v12, v12}, {"", modern, v13, v13}, {"", old + " " + modern, v12, v13},
		{"TLSv1.1", "", 0, 0}, {"TLSv1.3", old, 0, 0}, {"", "TLS_RSA_WITH_RC4_128_SHA", 0, 0},
	} {
		c, err := protocols(strings.Fields(row.versions), strings.Fields(row.suites))
		if (err != nil) != (row.least == 0) || err == nil && (c.MinVersion != row.least || c.MaxVersion != row.most) {
			t.Errorf("%+v: got %+v, %v", row, c, err)
		}
	}
}
