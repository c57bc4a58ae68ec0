// Package certs makes TLS configurations from Kafka's ssl.* settings, and trusts whom Java would.
// It is safe for concurrent use. No error or log line holds a secret.
package certs

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/broker/config"
)

const (
	// reloadInterval is how long the stores' files are taken to be unchanged.
	reloadInterval = time.Second
	// httpListener stands for the HTTP port where a listener is named.
	httpListener = "HTTP"
)

// Keys are a key store and a trust store. They follow their files and settings:
// a new connection gets the latest that could be loaded, and were fit to renew the ones before.
type Keys struct {
	settings func() *config.Security
	listener string // empty for a client's
	renewal  renewal
	log      *logrus.Entry

	mu          sync.Mutex
	checked     time.Time
	from        *config.Security
	tried       [2]keyStore
	offered     *loaded // from tried; nil if that failed
	lastFailure string  // the last failure that was logged
	loaded      *loaded
}

// loaded is the contents of both stores, ready for use. It never changes.
type loaded struct {
	identity    *tls.Certificate // nil without a key store
	authorities *x509.CertPool   // nil for the system's
	base        *tls.Config      // versions and cipher suites
	clientAuth  tls.ClientAuthType
	checkHost   bool
	// trustsItself says that the trust store accepts the key store's certificate. If it does not,
	// the brokers' stores differ, and this broker's own say nothing about the others'.
	trustsItself bool
}

func (l *loaded) wantsCertificates() bool { return l.clientAuth != tls.NoClientCert }

// ListenerKeys loads the stores of a listener, or of the HTTP port for "HTTP".
func ListenerKeys(settings *config.Live, listener string, log *logrus.Entry) (*Keys, error) {
	k := &Keys{
		settings: func() *config.Security { return settings.Broker().ListenerSecurity(listener) },
		listener: listener,
		renewal:  renewalOf(settings.Broker(), listener),
		log:      log.WithField("listener", listener),
	}
	if _, err := k.refresh(); err != nil {
		return nil, fmt.Errorf("listener %s: %w", listener, err)
	}
	return k, nil
}

// CheckKeys says why a TLS listener or the HTTP port could not load the stores
// that settings name, or would refuse them in place of its running ones.
func CheckKeys(settings *config.Broker, running ...*Keys) error {
	for _, l := range append(slices.Clip(settings.Listeners), config.Listener{Name: httpListener}) {
		if !l.TLS() && (l.Name != httpListener || !settings.HTTPSSLEnable || settings.HTTPListener == "") {
			continue
		}
		next, err := ListenerKeys(config.NewLive(settings), l.Name, logrus.NewEntry(nil))
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(running, func(k *Keys) bool { return k.listener == l.Name }); i >= 0 {
			if err := running[i].renewal.check(running[i].current(), next.loaded); err != nil {
				return fmt.Errorf("listener %s: %w", l.Name, err)
			}
		}
	}
	return nil
}

// ClientKeys loads a client's stores, both of which are optional. log may be nil.
func ClientKeys(settings *config.Security, log *logrus.Entry) (*Keys, error) {
	k := &Keys{settings: func() *config.Security { return settings }, log: log}
	_, err := k.refresh()
	return k, err
}

func (k *Keys) current() *loaded {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.settings() == k.from && time.Since(k.checked) < reloadInterval {
		return k.loaded
	}
	switch changed, err := k.refresh(); {
	case k.log == nil:
	case err != nil && err.Error() != k.lastFailure:
		k.lastFailure = err.Error()
		k.log.WithError(err).Error("cannot use the changed TLS stores; the earlier ones stay in use")
	case changed:
		k.lastFailure = ""
		k.log.Info("loaded the changed TLS stores")
	}
	return k.loaded
}

func (k *Keys) refresh() (changed bool, err error) {
	s := k.settings()
	k.from, k.checked = s, time.Now()
	stores, err := readStores(s)
	if err != nil {
		return false, err
	}
	fresh := stores != k.tried || k.loaded == nil
	if fresh {
		k.tried = stores
		if k.offered, err = k.load(s, stores[0], stores[1]); err != nil {
			return false, err
		}
	}
	if k.offered == nil || k.offered == k.loaded {
		return false, nil
	}
	// Refused stores are checked again each time: a certificate may not have been valid yet.
	if k.loaded != nil {
		err = k.renewal.check(k.loaded, k.offered)
	}
	if err != nil && !fresh {
		return false, nil //nolint:nilerr // it has been reported
	} else if err != nil {
		return false, err
	}
	k.loaded = k.offered
	return true, nil
}

// readStores returns the key store and the trust store. One that is not set has no name.
func readStores(s *config.Security) ([2]keyStore, error) {
	keys, keysErr := readStore("ssl.keystore", s.SSLKeystoreType, s.SSLKeystoreLocation, "key", s.SSLKeystoreKey+s.SSLKeystoreCertificateChain)
	keys.password, keys.keyPassword = string(s.SSLKeystorePassword), string(s.SSLKeyPassword)
	trust, trustErr := readStore("ssl.truststore", s.SSLTruststoreType, s.SSLTruststoreLocation, "certificates", s.SSLTruststoreCertificates)
	trust.password = string(s.SSLTruststorePassword)
	return [2]keyStore{keys, trust}, cmp.Or(keysErr, trustErr)
}

func readStore(prefix, kind, path, inlineKey string, inline config.Secret) (keyStore, error) {
	switch {
	case !slices.Contains([]string{"", "JKS", "PKCS12", "PEM"}, strings.ToUpper(kind)):
		return keyStore{}, fmt.Errorf("%s.type must be JKS, PKCS12 or PEM, not %q", prefix, kind)
	case path != "" && inline != "":
		return keyStore{}, fmt.Errorf("set only one of %s.location and %[1]s.%s", prefix, inlineKey)
	case inline != "":
		return keyStore{name: prefix + "." + inlineKey, data: string(inline)}, nil
	case path == "":
		return keyStore{}, nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return keyStore{}, fmt.Errorf("%s.location: %w", prefix, err)
	}
	return keyStore{name: prefix + ".location " + path, data: string(data)}, nil
}

func (k *Keys) load(s *config.Security, keys, trust keyStore) (_ *loaded, err error) {
	l := &loaded{
		checkHost:  s.SSLEndpointIdentificationAlgorithm != "",
		clientAuth: map[string]tls.ClientAuthType{"required": tls.RequireAndVerifyClientCert, "requested": tls.VerifyClientCertIfGiven}[s.SSLClientAuth],
	}
	if keys.name != "" {
		if l.identity, err = keys.identity(); err != nil {
			return nil, err
		}
	} else if k.listener != "" {
		return nil, errors.New("TLS needs a key: set ssl.keystore.location")
	}
	if trust.name != "" {
		if l.authorities, err = trust.authorities(); err != nil {
			return nil, err
		}
	}
	if l.base, err = protocols(s.SSLEnabledProtocols, s.SSLCipherSuites); err != nil {
		return nil, err
	}
	l.trustsItself = k.renewal.amongBrokers && l.trusts(l) == nil
	return l, nil
}

// protocols offers each version that is named and has one of the named suites.
// An empty list names all.
func protocols(versions, suites []string) (*tls.Config, error) {
	c := &tls.Config{}
	hasSuite := map[uint16]bool{}
	for _, suite := range tls.CipherSuites() {
		if slices.Contains(suites, suite.Name) {
			c.CipherSuites = append(c.CipherSuites, suite.ID)
			hasSuite[slices.Max(suite.SupportedVersions)] = true
		}
	}
	for i, name := range []string{"TLSv1.2", "TLSv1.3"} {
		version := tls.VersionTLS12 + uint16(i)
		if (len(versions) == 0 || slices.Contains(versions, name)) && (len(suites) == 0 || hasSuite[version]) {
			c.MinVersion, c.MaxVersion = cmp.Or(c.MinVersion, version), version
		}
	}
	if c.MinVersion == 0 {
		return nil, errors.New("ssl.enabled.protocols and ssl.cipher.suites leave neither TLSv1.2 nor TLSv1.3 with a secure cipher suite")
	}
	return c, nil
}

// Server returns the configuration of a listener.
func (k *Keys) Server() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		l := k.current()
		c := l.base.Clone()
		c.Certificates, c.ClientCAs, c.ClientAuth = []tls.Certificate{*l.identity}, l.authorities, l.clientAuth
		c.SessionTicketsDisabled = true // so that every connection is checked against the current trust store
		return c, nil
	}}
}

// Client returns a configuration for connections to one of hosts.
func (k *Keys) Client(hosts ...string) *tls.Config {
	c := k.current().base.Clone()
	c.InsecureSkipVerify = true // verify does it instead, with the latest trust store and Java's rule for names
	c.VerifyConnection = func(state tls.ConnectionState) error { return k.current().verify(state.PeerCertificates, hosts) }
	c.GetClientCertificate = func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
		if identity := k.current().identity; identity != nil && request.SupportsCertificate(identity) == nil {
			return identity, nil
		}
		return new(tls.Certificate), nil
	}
	return c
}

func (l *loaded) verifyChain(chain []*x509.Certificate, usage x509.ExtKeyUsage) error {
	options := x509.VerifyOptions{Roots: l.authorities, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{usage}}
	for _, certificate := range chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	_, err := chain[0].Verify(options)
	return err
}

func (l *loaded) verify(chain []*x509.Certificate, hosts []string) error {
	err := l.verifyChain(chain, x509.ExtKeyUsageServerAuth)
	if err == nil && l.checkHost {
		err = verifyHost(*chain[0], hosts)
	}
	if err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}

// verifyHost takes the common name of a certificate that has no DNS name, as Java does.
func verifyHost(leaf x509.Certificate, hosts []string) error {
	if len(leaf.DNSNames) == 0 && net.ParseIP(leaf.Subject.CommonName) == nil {
		leaf.DNSNames = []string{leaf.Subject.CommonName}
	}
	err := errors.New("there is no host name to check")
	for _, host := range hosts {
		if err = leaf.VerifyHostname(host); err == nil {
			break
		}
	}
	return err
}
