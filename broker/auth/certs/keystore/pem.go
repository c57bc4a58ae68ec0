package keystore

import (
	"crypto"
	"crypto/x509"
	"encoding/asn1"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	// pemBlock also matches PEM on one line, which is what a properties file makes of it.
	pemBlock  = regexp.MustCompile(`(?s)-BEGIN\s*([A-Z0-9 ]+?)\s*-+(.*?)-+END[A-Z0-9 ]+-`)
	pemHeader = regexp.MustCompile(`[^\r\n]*:[^\r\n]*`)
)

func (s Store) openPEM() (c contents, err error) {
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), s.Data)
	blocks := pemBlock.FindAllStringSubmatch(text, -1)
	if len(blocks) != strings.Count(text, "-BEGIN") {
		return c, errors.New("a PEM block has no end")
	} else if err != nil || len(blocks) == 0 {
		return c, errors.New("it is not JKS, PKCS12 or PEM")
	}
	var certificates [][]byte
	for _, block := range blocks {
		kind, body := block[1], block[2]
		switch {
		case strings.HasSuffix(kind, "PRIVATE KEY"):
			c.keys = append(c.keys, lockedKey{alias: kind, unlock: func() (crypto.PrivateKey, error) { return s.parsePEMKey(kind, body) }})
		case strings.HasSuffix(kind, "CERTIFICATE"):
			der, err := decodePEM(body)
			if err != nil {
				return c, fmt.Errorf("certificate %d: %w", len(certificates)+1, err)
			}
			certificates = append(certificates, der)
			c.trusted = append(c.trusted, Certificate{fmt.Sprint("number ", len(certificates)), der})
		}
	}
	for i := range c.keys {
		c.keys[i].certificates = certificates
	}
	return c, nil
}

// decodePEM returns a block's first value. In a TRUSTED CERTIFICATE, OpenSSL's notes follow it.
func decodePEM(body string) ([]byte, error) {
	der, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(pemHeader.ReplaceAllString(body, "")), ""))
	if err != nil {
		return nil, errors.New("it is not plain base64")
	}
	var first asn1.RawValue
	_, err = asn1.Unmarshal(der, &first)
	return first.FullBytes, err
}

func (s Store) parsePEMKey(kind, body string) (crypto.PrivateKey, error) {
	if strings.Contains(body, "DEK-Info") {
		return nil, errors.New("it is encrypted in OpenSSL's old form: " + reencrypt)
	}
	der, err := decodePEM(body)
	switch {
	case err != nil:
		return nil, err
	case kind == "RSA PRIVATE KEY":
		return x509.ParsePKCS1PrivateKey(der)
	case kind == "EC PRIVATE KEY":
		return x509.ParseECPrivateKey(der)
	case kind == "DSA PRIVATE KEY":
		return nil, errKeyType
	case kind != "ENCRYPTED PRIVATE KEY":
		return parsePKCS8(der)
	case s.keyPassword() == "":
		return nil, errors.New("ssl.key.password is not set")
	}
	key, err := decryptKey(der, s.keyPassword())
	if errors.Is(err, errAlgorithm) {
		err = fmt.Errorf("%w: %s", err, reencrypt)
	}
	return key, err
}

// reencrypt names the one strong cipher that Kafka reads in PEM on every version of Java.
const reencrypt = "encrypt it anew with openssl pkcs8 -topk8 -v1 PBE-SHA1-3DES"
