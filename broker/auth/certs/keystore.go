package certs

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"golang.org/x/text/encoding/charmap"
	"software.sslmate.com/src/go-pkcs12"
)

// keyStore is a key store or a trust store, as it was read.
type keyStore struct {
	// name is the setting that gave it, with the file's path.
	name                  string
	data                  string
	password, keyPassword string
}

// contents is what a store holds, with its certificates in DER.
type contents struct {
	key          crypto.PrivateKey
	certificates [][]byte
}

// open goes by the data and not by the declared type, as Java does: keytool
// writes PKCS12 into files that are named and declared JKS.
func (s keyStore) open(wantKey bool) (contents, error) {
	switch {
	case strings.HasPrefix(s.data, "\xfe\xed\xfe\xed"):
		return s.openJKS(wantKey)
	case strings.Contains(s.data, "-----BEGIN "):
		return s.openPEM(wantKey)
	case strings.HasPrefix(s.data, "\x30"):
		return s.openPKCS12(wantKey)
	}
	return contents{}, errors.New("it is not JKS, PKCS12 or PEM")
}

func (s keyStore) openJKS(wantKey bool) (c contents, err error) {
	latin1 := func(password string) []byte {
		encoded, _ := charmap.ISO8859_1.NewEncoder().Bytes([]byte(password)) // any other fails as a wrong one
		return encoded
	}
	jks := keystore.New(keystore.WithOrderedAliases(), keystore.WithCaseExactAliases())
	if err := jks.Load(strings.NewReader(s.data), latin1(s.password)); err != nil {
		// Without a password Java skips the digest, which comes last.
		if s.password != "" || err.Error() != "got invalid digest" {
			return c, fmt.Errorf("the password is wrong, or the file is damaged: %w", err)
		}
	}
	for _, alias := range jks.Aliases() {
		if trusted, err := jks.GetTrustedCertificateEntry(alias); err == nil && !wantKey {
			c.certificates = append(c.certificates, trusted.Certificate.Content)
		}
		chain, _ := jks.GetPrivateKeyEntryCertificateChain(alias) // empty for a trusted certificate
		if len(chain) == 0 {
			continue
		}
		if !wantKey {
			c.certificates = append(c.certificates, chain[0].Content)
			continue
		}
		entry, err := jks.GetPrivateKeyEntry(alias, latin1(cmp.Or(s.keyPassword, s.password)))
		if err != nil {
			return c, fmt.Errorf("the password of key %q is wrong: see ssl.key.password", alias)
		}
		for _, certificate := range chain {
			c.certificates = append(c.certificates, certificate.Content)
		}
		c.key, err = x509.ParsePKCS8PrivateKey(entry.PrivateKey)
		return c, err
	}
	return c, nil
}

func (s keyStore) openPKCS12(wantKey bool) (c contents, err error) {
	certificates, err := pkcs12.DecodeTrustStore([]byte(s.data), s.password)
	if wantKey || err != nil {
		var leaf *x509.Certificate
		if c.key, leaf, certificates, err = pkcs12.DecodeChain([]byte(s.data), s.password); err != nil {
			return c, err
		}
		certificates = slices.Insert(certificates, 0, leaf)
	}
	for _, certificate := range certificates {
		c.certificates = append(c.certificates, certificate.Raw)
	}
	return c, nil
}

// pemBlock also matches PEM on one line, which is what a properties file makes of it.
var pemBlock = regexp.MustCompile(`(?s)-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END [A-Z0-9 ]+-----`)

func (s keyStore) openPEM(wantKey bool) (c contents, err error) {
	blocks := pemBlock.FindAllStringSubmatch(s.data, -1)
	if len(blocks) != strings.Count(s.data, "-----BEGIN ") {
		return c, errors.New("a PEM block has no end")
	}
	for _, block := range blocks {
		kind := block[1]
		der, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(block[2]), ""))
		switch {
		case kind != "CERTIFICATE" && (!wantKey || !strings.HasSuffix(kind, "PRIVATE KEY")):
		case err != nil:
			err = errors.New("it is not plain base64")
		case kind == "CERTIFICATE":
			c.certificates = append(c.certificates, der)
		default:
			c.key, err = parseKey(kind, der, cmp.Or(s.keyPassword, s.password))
		}
		if err != nil {
			return c, fmt.Errorf("its %s cannot be read: %w", kind, err)
		}
	}
	return c, nil
}

func parseKey(kind string, der []byte, password string) (crypto.PrivateKey, error) {
	switch kind {
	case "RSA PRIVATE KEY":
		return x509.ParsePKCS1PrivateKey(der)
	case "EC PRIVATE KEY":
		return x509.ParseECPrivateKey(der)
	case "ENCRYPTED PRIVATE KEY":
		if password == "" {
			return nil, errors.New("ssl.key.password is not set")
		}
		key, err := pkcs8.ParsePKCS8PrivateKey(der, []byte(password))
		if err != nil {
			return nil, fmt.Errorf("check ssl.key.password, or encrypt it anew with openssl pkcs8 -topk8 -v2 aes256: %w", err)
		}
		return key, nil
	}
	return x509.ParsePKCS8PrivateKey(der)
}

// read returns the store's key, if wanted, and its certificates, of which there is at least one.
func (s keyStore) read(wantKey bool) (crypto.PrivateKey, []*x509.Certificate, error) {
	c, err := s.open(wantKey)
	var certificates []*x509.Certificate
	if err == nil {
		certificates, err = x509.ParseCertificates(slices.Concat(c.certificates...))
	}
	switch {
	case err != nil:
		return nil, nil, fmt.Errorf("%s: %w", s.name, err)
	case wantKey && c.key == nil:
		return nil, nil, fmt.Errorf("%s holds no private key", s.name)
	case len(certificates) == 0:
		return nil, nil, fmt.Errorf("%s holds no certificate", s.name)
	}
	return c.key, certificates, nil
}

// identity returns the store's key with its chain, whatever the certificates' order.
func (s keyStore) identity() (*tls.Certificate, error) {
	key, rest, err := s.read(true)
	if err != nil {
		return nil, err
	}
	signer, signs := key.(crypto.Signer)
	i := slices.IndexFunc(rest, func(c *x509.Certificate) bool {
		public, ok := c.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		return signs && ok && public.Equal(signer.Public())
	})
	if i < 0 {
		return nil, fmt.Errorf("%s holds no certificate for its key", s.name)
	}
	identity := &tls.Certificate{PrivateKey: key, Leaf: rest[i]}
	for i >= 0 {
		last := rest[i]
		identity.Certificate = append(identity.Certificate, last.Raw)
		rest = slices.DeleteFunc(rest, last.Equal)
		i = slices.IndexFunc(rest, func(c *x509.Certificate) bool { return bytes.Equal(c.RawSubject, last.RawIssuer) })
	}
	return identity, nil
}

func (s keyStore) authorities() (*x509.CertPool, error) {
	_, certificates, err := s.read(false)
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool, err
}
