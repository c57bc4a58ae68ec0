// Package tlscases has pairs of TLS settings, with what comes of a handshake between them.
// Its own test puts them to Zurau, and an interop test to Kafka's Java code.
package tlscases

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"embed"
	"encoding/pem"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// Settings are Kafka's ssl.* settings of one side.
type Settings map[string]string

// A Case is a client that connects to a listener.
type Case struct {
	Name           string
	Server, Client Settings
	// Host is the name by which the client knows the server.
	Host string
	// Sees is the subjects of the server's certificate and the client's, with a | between, if Zurau connects.
	Sees string
	// Fault is part of Zurau's error, if it does not.
	Fault string
	// JavaDiffers says that Java connects where Zurau does not, or the reverse.
	JavaDiffers bool
}

//go:embed stores
var stores embed.FS

// All returns the cases, whose files it puts in dir.
func All(dir string) []Case {
	if err := os.CopyFS(dir, stores); err != nil {
		panic(err)
	}
	return slices.Concat(chainCases(), nameCases(), storeCases(filepath.Join(dir, "stores")))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// with returns the settings with more keys and values.
func (s Settings) with(pairs ...string) Settings {
	s = maps.Clone(s)
	for pair := range slices.Chunk(pairs, 2) {
		s[pair[0]] = pair[1]
	}
	return s
}

// A party is a certificate with its key, and its issuer unless it signed itself.
type party struct {
	*x509.Certificate
	key    crypto.Signer
	issuer *party
}

type change func(*x509.Certificate)

func authority(c *x509.Certificate) { c.IsCA, c.BasicConstraintsValid, c.MaxPathLen = true, true, -1 }
func expired(c *x509.Certificate)   { c.NotAfter = time.Now().Add(-time.Hour) }

func issue(name string, issuer *party, changes ...change) *party {
	return issueFor(must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), name, issuer, changes...)
}

func issueFor(key crypto.Signer, name string, issuer *party, changes ...change) *party {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-24 * time.Hour), NotAfter: time.Now().Add(24 * time.Hour)}
	for _, change := range changes {
		change(template)
	}
	signer := issuer
	if signer == nil {
		signer = &party{Certificate: template, key: key}
	}
	return &party{must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, signer.Certificate, key.Public(), signer.key)))), key, issuer}
}

func asPEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// trusting returns the settings of a side that shows p with its whole chain.
func (p *party) trusting(anchor *party) Settings {
	chain := ""
	for link := p; link != nil; link = link.issuer {
		chain += asPEM("CERTIFICATE", link.Raw)
	}
	return Settings{
		"ssl.keystore.type": "PEM", "ssl.keystore.certificate.chain": chain, "ssl.keystore.key": asPEM("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(p.key))),
		"ssl.truststore.type": "PEM", "ssl.truststore.certificates": asPEM("CERTIFICATE", anchor.Raw), "ssl.client.auth": "required",
	}
}
