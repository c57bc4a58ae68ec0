// Package certs makes TLS configurations from Kafka's ssl.* settings, and trusts whom Java would.
// It is safe for concurrent use. No error or log line holds a secret.
package certs

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/broker/auth/certs/keystore"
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
	tried       [2]keystore.Store
	offered     *loaded // from tried; nil if that failed
	lastFailure string  // the last failure that was logged
	loaded      *loaded
}

// loaded is the contents of both stores, ready for use. It never changes.
type loaded struct {
	identities []*identity // none without a key store
	// choosy picks among several identities by their dates, purposes and hosts.
	choosy     bool
	trust      *trust      // nil for the system's
	base       *tls.Config // versions and cipher suites
	clientAuth tls.ClientAuthType
	checkHost  bool
	// trustsItself says that the trust store accepts the key store's certificate. If it does not,
	// the brokers' stores differ, and this broker's own say nothing about the others'.
	trustsItself bool
}

func (l *loaded) wantsCertificates() bool { return l.clientAuth != tls.NoClientCert }

// ListenerKeys loads the stores of a listener, or of the HTTP port for "HTTP". log may be nil.
func ListenerKeys(settings *config.Live, listener string, log *logrus.Entry) (*Keys, error) {
	k := &Keys{
		settings: func() *config.Security { return settings.Broker().ListenerSecurity(listener) },
		listener: listener,
		renewal:  renewalOf(settings.Broker(), listener),
	}
	if log != nil {
		k.log = log.WithField("listener", listener)
	}
	if _, err := k.refresh(); err != nil {
		return nil, fmt.Errorf("listener %s: %w", listener, err)
	}
	return k, nil
}

// securedListeners names the listeners that use TLS, and the HTTP port if it does.
func securedListeners(b *config.Broker) (names []string) {
	for _, l := range b.Listeners {
		if l.TLS() {
			names = append(names, l.Name)
		}
	}
	if b.HTTPSSLEnable && b.HTTPListener != "" {
		names = append(names, httpListener)
	}
	return names
}

// CheckKeys says why a TLS listener or the HTTP port could not load the stores
// that settings name, or would refuse them in place of its running ones.
func CheckKeys(settings *config.Broker, running ...*Keys) error {
	for _, name := range securedListeners(settings) {
		next, err := ListenerKeys(config.NewLive(settings), name, nil)
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(running, func(k *Keys) bool { return k.listener == name }); i >= 0 {
			if err := running[i].renewal.check(running[i].current(), next.loaded); err != nil {
				return fmt.Errorf("listener %s: %w", name, err)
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
func readStores(s *config.Security) ([2]keystore.Store, error) {
	keys, keysErr := readStore("ssl.keystore", s.SSLKeystoreType, s.SSLKeystoreLocation, "key", s.SSLKeystoreKey+s.SSLKeystoreCertificateChain)
	keys.Password, keys.KeyPassword = string(s.SSLKeystorePassword), string(s.SSLKeyPassword)
	trust, trustErr := readStore("ssl.truststore", s.SSLTruststoreType, s.SSLTruststoreLocation, "certificates", s.SSLTruststoreCertificates)
	trust.Password = string(s.SSLTruststorePassword)
	return [2]keystore.Store{keys, trust}, cmp.Or(keysErr, trustErr)
}

func readStore(prefix, kind, path, inlineKey string, inline config.Secret) (keystore.Store, error) {
	switch {
	case !slices.Contains([]string{"", "JKS", "PKCS12", "PEM"}, strings.ToUpper(kind)):
		return keystore.Store{}, fmt.Errorf("%s.type must be JKS, PKCS12 or PEM, not %q: %s", prefix, kind, keystore.Convert)
	case path != "" && inline != "":
		return keystore.Store{}, fmt.Errorf("set only one of %s.location and %[1]s.%s", prefix, inlineKey)
	case inline != "":
		return keystore.Store{Name: prefix + "." + inlineKey, Data: string(inline)}, nil
	case path == "":
		return keystore.Store{}, nil
	}
	data, err := config.ReadNamedFile(path)
	if err != nil {
		return keystore.Store{}, fmt.Errorf("%s.location: %w", prefix, err)
	}
	return keystore.Store{Name: prefix + ".location " + path, Data: string(data)}, nil
}

func (k *Keys) load(s *config.Security, keys, trust keystore.Store) (_ *loaded, err error) {
	l := &loaded{
		choosy:     slices.Contains([]string{"PKIX", "NEWSUNX509"}, strings.ToUpper(s.SSLKeymanagerAlgorithm)),
		checkHost:  s.SSLEndpointIdentificationAlgorithm != "",
		clientAuth: map[string]tls.ClientAuthType{"required": tls.RequireAnyClientCert, "requested": tls.RequestClientCert}[s.SSLClientAuth],
	}
	if keys.Name != "" {
		if l.identities, err = loadIdentities(keys); err != nil {
			return nil, err
		}
	} else if k.listener != "" {
		return nil, errors.New("TLS needs a key: set ssl.keystore.location")
	}
	if trust.Name != "" {
		if l.trust, err = loadTrust(trust); err != nil {
			return nil, err
		}
		// A listener that verifies nobody may have an empty one.
		if len(l.trust.certificates) == 0 && (k.listener == "" || k.renewal.amongBrokers || l.wantsCertificates()) {
			return nil, cmp.Or(errors.Join(l.trust.unreadable...), fmt.Errorf("%s holds no certificate that Java would trust: add one with keytool -importcert", trust.Name))
		}
	}
	if l.base, err = protocols(s.SSLEnabledProtocols, s.SSLCipherSuites); err != nil {
		return nil, err
	}
	l.trustsItself = k.renewal.amongBrokers && l.trusts(l) == nil
	return l, nil
}

// Server returns the configuration of a listener.
func (k *Keys) Server() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		return k.current().server(), nil
	}}
}

// Client returns a configuration for connections to a server that is known by any of hosts.
func (k *Keys) Client(hosts ...string) *tls.Config { return client(k.current, hosts) }
