// Package keystore reads the key stores and trust stores that Kafka reads: JKS, PKCS12 and PEM.
// No error holds a secret, and a remedy gives a file that Kafka reads too.
package keystore

import (
	"cmp"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"

	jks "github.com/pavlo-v-chernykh/keystore-go/v4"
	"golang.org/x/text/encoding/charmap"
)

// Convert is the remedy for a store of a type that only Java reads.
const Convert = "convert it with keytool -importkeystore -deststoretype PKCS12"

// Store is a key store or a trust store, as it was read.
type Store struct {
	// Name is the setting that gave it, with the file's path.
	Name                  string
	Data                  string
	Password, KeyPassword string
}

// A Key is a private key with the certificates, in DER, among which its chain is.
// If the store says which is the key's own, that is the first.
type Key struct {
	Alias        string
	Private      crypto.Signer
	Certificates [][]byte
}

// A Certificate is one that a store trusts.
type Certificate struct {
	Alias string
	DER   []byte
}

// contents is what a store holds. A trust store's keys are never unlocked.
type contents struct {
	keys    []lockedKey
	trusted []Certificate
}

type lockedKey struct {
	alias        string
	certificates [][]byte
	unlock       func() (crypto.PrivateKey, error)
}

// Keys returns the store's keys, of which there is at least one.
func (s Store) Keys() ([]Key, error) {
	c, err := s.open()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.Name, err)
	}
	if len(c.keys) == 0 {
		return nil, fmt.Errorf("%s holds no private key", s.Name)
	}
	var keys []Key
	for _, locked := range c.keys {
		private, err := locked.unlock()
		signer, signs := private.(crypto.Signer)
		if err != nil || !signs {
			return nil, fmt.Errorf("%s: key %q: %w", s.Name, locked.alias, cmp.Or(err, errKeyType))
		}
		keys = append(keys, Key{locked.alias, signer, locked.certificates})
	}
	return keys, nil
}

// Trusted returns what Java trusts in the store: the certificates that were added as
// trusted, and each key's own, but not the rest of a key's chain. In PEM it trusts all.
func (s Store) Trusted() ([]Certificate, error) {
	c, err := s.open()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.Name, err)
	}
	return c.trusted, nil
}

// open goes by the data and not by the declared type, as Java does: keytool
// writes PKCS12 into files that are named and declared JKS.
func (s Store) open() (contents, error) {
	switch {
	case strings.HasPrefix(s.Data, "\xfe\xed\xfe\xed"):
		return s.openJKS()
	case strings.HasPrefix(s.Data, "\xce\xce\xce\xce"):
		return contents{}, errors.New("it is JCEKS: " + Convert)
	case strings.HasPrefix(s.Data, "\x30") && len(s.Data) > 1 && s.Data[1] >= 0x80, strings.HasPrefix(s.Data, "\x30") && !strings.Contains(s.Data, "BEGIN"):
		return s.openPKCS12()
	}
	return s.openPEM()
}

func (s Store) keyPassword() string { return cmp.Or(s.KeyPassword, s.Password) }

func (s Store) openJKS() (c contents, err error) {
	password, err := charmap.ISO8859_1.NewEncoder().Bytes([]byte(s.Password))
	keyPassword, keyErr := charmap.ISO8859_1.NewEncoder().Bytes([]byte(s.keyPassword()))
	if err != nil || keyErr != nil {
		return c, errors.New("a JKS password must be in ISO 8859-1: change it with keytool -storepasswd and -keypasswd")
	}
	store := jks.New(jks.WithOrderedAliases(), jks.WithCaseExactAliases())
	if err := store.Load(strings.NewReader(s.Data), password); err != nil {
		// Without a password Java skips the digest, which comes last.
		if s.Password != "" || err.Error() != "got invalid digest" {
			return c, fmt.Errorf("the password is wrong, or the file is damaged: %w", err)
		}
	}
	for _, alias := range store.Aliases() {
		if trusted, err := store.GetTrustedCertificateEntry(alias); err == nil {
			c.trusted = append(c.trusted, Certificate{alias, trusted.Certificate.Content})
		}
		chain, _ := store.GetPrivateKeyEntryCertificateChain(alias) // empty for a trusted certificate
		if len(chain) == 0 {
			continue
		}
		key := lockedKey{alias: alias, unlock: func() (crypto.PrivateKey, error) {
			entry, err := store.GetPrivateKeyEntry(alias, keyPassword)
			if err != nil {
				return nil, errKeyPassword
			}
			return parsePKCS8(entry.PrivateKey)
		}}
		for _, certificate := range chain {
			key.certificates = append(key.certificates, certificate.Content)
		}
		c.keys, c.trusted = append(c.keys, key), append(c.trusted, Certificate{alias, chain[0].Content})
	}
	return c, nil
}

var (
	errKeyPassword = errors.New("its password is wrong: see ssl.key.password")
	errKeyType     = errors.New("Zurau takes RSA, EC and Ed25519 keys, but not DSA, RSASSA-PSS or Ed448: make a new one with keytool -genkeypair -keyalg RSA")
)

func parsePKCS8(der []byte) (crypto.PrivateKey, error) {
	key, err := x509.ParsePKCS8PrivateKey(der)
	if err != nil && strings.Contains(err.Error(), "unknown") { // an algorithm or a curve; the errors have no type
		return nil, errKeyType
	}
	return key, err
}
