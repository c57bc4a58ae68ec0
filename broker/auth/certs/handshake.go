package certs

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
)

// usableSuites are those that Go has, but for the ones that Java has disabled as broken.
// Those that Go leaves out by default are used only if they are named.
func usableSuites() []*tls.CipherSuite {
	return slices.DeleteFunc(slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites()), func(suite *tls.CipherSuite) bool {
		return strings.Contains(suite.Name, "_RC4_") || strings.Contains(suite.Name, "_3DES_")
	})
}

// protocols offers each version that is named and has one of the named suites.
// An empty list names all.
func protocols(versions, suites []string) (*tls.Config, error) {
	c := &tls.Config{}
	hasSuite := map[uint16]bool{}
	for _, suite := range usableSuites() {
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
		return nil, errors.New("ssl.enabled.protocols and ssl.cipher.suites leave neither TLSv1.2 nor TLSv1.3 with a cipher suite that Zurau has: " +
			"add TLSv1.2, with TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384 or TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384")
	}
	return c, nil
}

// server is the configuration of one connection. A client's certificates that it lets pass are verified.
func (l *loaded) server() *tls.Config {
	c := l.base.Clone()
	c.GetCertificate, c.ClientAuth = l.serverCertificate, l.clientAuth
	c.SessionTicketsDisabled = true // so that every connection is checked against the current trust store
	if l.trust != nil {
		c.ClientCAs = l.trust.issuers
	}
	c.VerifyConnection = func(state tls.ConnectionState) error {
		if len(state.PeerCertificates) == 0 {
			return nil // if one is required, its absence has been refused
		}
		return l.trust.verify(state.PeerCertificates, asClient)
	}
	return c
}

// client is a configuration that asks current for the stores at each handshake.
func client(current func() *loaded, hosts []string) *tls.Config {
	c := current().base.Clone()
	c.InsecureSkipVerify = true // verifyServer does it instead
	c.VerifyConnection = func(state tls.ConnectionState) error {
		if err := current().verifyServer(state, hosts); err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
		}
		return nil
	}
	c.GetClientCertificate = func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return current().clientCertificate(request)
	}
	return c
}

func (l *loaded) verifyServer(state tls.ConnectionState, hosts []string) error {
	as := asServer
	if strings.HasPrefix(tls.CipherSuiteName(state.CipherSuite), "TLS_RSA_") {
		as.usage = x509.KeyUsageKeyEncipherment
	}
	if err := l.trust.verify(state.PeerCertificates, as); err != nil || !l.checkHost {
		return err
	}
	var failure error
	for _, host := range hosts {
		err := verifyHost(state.PeerCertificates[0], host)
		if err == nil {
			return nil
		}
		failure = cmp.Or(failure, fmt.Errorf("%w: connect by a name that it has, or have it issued anew for this one", err))
	}
	return cmp.Or(failure, errors.New("there is no host name to check"))
}

// handshake connects the two in memory. It returns what the client saw, and the first cause of a failure.
func handshake(server, client *tls.Config) (tls.ConnectionState, error) {
	// The relay in the middle holds one write each way, so an alert never waits for a peer that is writing.
	serverEnd, left := net.Pipe()
	clientEnd, right := net.Pipe()
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // it ends when either end is closed
		_ = to.Close()
	}
	go relay(left, right)
	go relay(right, left)
	served := make(chan error)
	go func() {
		err := tls.Server(serverEnd, server).Handshake()
		_ = serverEnd.Close()
		served <- err
	}()
	conn := tls.Client(clientEnd, client)
	err := conn.Handshake()
	_ = clientEnd.Close()
	serverErr := <-served
	if alert, ok := errors.AsType[*net.OpError](err); err == nil || ok && alert.Op == "remote error" {
		err = cmp.Or(serverErr, err)
	}
	return conn.ConnectionState(), err
}
