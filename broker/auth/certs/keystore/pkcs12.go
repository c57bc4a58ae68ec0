package keystore

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"slices"
	"strings"

	ber "github.com/go-asn1-ber/asn1-ber"
)

// The structures are those of RFC 7292. Go's libraries for it read one key at most,
// and drop the attributes that say which certificates Java trusts.

const (
	oidData          = "1.2.840.113549.1.7.1"
	oidEncryptedData = "1.2.840.113549.1.7.6"
	oidKeyBag        = "1.2.840.113549.1.12.10.1.1"
	oidLockedKeyBag  = "1.2.840.113549.1.12.10.1.2"
	oidCertBag       = "1.2.840.113549.1.12.10.1.3"
	oidFriendlyName  = "1.2.840.113549.1.9.20"
	oidLocalKeyID    = "1.2.840.113549.1.9.21"
	oidJavaTrusts    = "2.16.840.1.113894.746875.1.1"
)

// A typedValue is a ContentInfo or a CertBag, and with attributes a SafeBag.
type typedValue struct {
	Type       asn1.ObjectIdentifier
	Value      asn1.RawValue `asn1:"explicit,tag:0"`
	Attributes []struct {
		Type   asn1.ObjectIdentifier
		Values []asn1.RawValue `asn1:"set"`
	} `asn1:"set,optional"`
}

// attribute is the zero value if the bag has none of that type.
func (v typedValue) attribute(oid string) asn1.RawValue {
	for _, a := range v.Attributes {
		if a.Type.String() == oid && len(a.Values) > 0 {
			return a.Values[0]
		}
	}
	return asn1.RawValue{}
}

// alias is in lower case, as Java lists it.
func (v typedValue) alias() (name string) {
	_, _ = asn1.Unmarshal(v.attribute(oidFriendlyName).FullBytes, &name) // a bag need not have one
	return strings.ToLower(name)
}

// belongsTo says how surely a certificate is the key's own, from 0 for not at all.
func (v typedValue) belongsTo(key typedValue) (score int) {
	if id := key.attribute(oidLocalKeyID).Bytes; len(id) > 0 && bytes.Equal(id, v.attribute(oidLocalKeyID).Bytes) {
		score += 2
	}
	if key.alias() != "" && key.alias() == v.alias() {
		score++
	}
	return score
}

func (s Store) openPKCS12() (c contents, err error) {
	bags, err := s.bags()
	if errors.Is(err, errAlgorithm) {
		return c, fmt.Errorf("%w: %s", err, Convert)
	} else if err != nil {
		return c, fmt.Errorf("pkcs12: %w", err)
	}
	var certificateBags []typedValue
	var certificates [][]byte
	for _, bag := range bags {
		if bag.Type.String() != oidCertBag {
			continue
		}
		var certificate struct {
			Type asn1.ObjectIdentifier
			DER  []byte `asn1:"explicit,tag:0"`
		}
		if _, err := asn1.Unmarshal(bag.Value.Bytes, &certificate); err != nil {
			return c, fmt.Errorf("pkcs12: %w", err)
		}
		certificateBags, certificates = append(certificateBags, bag), append(certificates, certificate.DER)
		if bag.attribute(oidJavaTrusts).FullBytes != nil {
			c.trusted = append(c.trusted, Certificate{bag.alias(), certificate.DER})
		}
	}
	for _, bag := range bags {
		if kind := bag.Type.String(); kind != oidKeyBag && kind != oidLockedKeyBag {
			continue
		}
		key := lockedKey{cmp.Or(bag.alias(), fmt.Sprint(len(c.keys)+1)), certificates, func() (crypto.PrivateKey, error) { return s.unlockBag(bag) }}
		var own []byte
		best := 0
		for i, candidate := range certificateBags {
			if score := candidate.belongsTo(bag); score > best {
				own, best = certificates[i], score
			}
		}
		if own != nil {
			key.certificates, c.trusted = slices.Concat([][]byte{own}, certificates), append(c.trusted, Certificate{key.alias, own})
		}
		c.keys = append(c.keys, key)
	}
	return c, nil
}

func (s Store) unlockBag(bag typedValue) (crypto.PrivateKey, error) {
	if bag.Type.String() == oidKeyBag {
		return parsePKCS8(bag.Value.Bytes)
	}
	key, err := decryptKey(bag.Value.Bytes, s.keyPassword())
	if errors.Is(err, errKeyPassword) { // keytool ignores -keypass for PKCS12
		return decryptKey(bag.Value.Bytes, s.Password)
	}
	return key, err
}

// bags checks the file's MAC, and returns its keys and certificates.
func (s Store) bags() (bags []typedValue, err error) {
	var file struct {
		Version  int
		Contents typedValue
		MAC      macData `asn1:"optional"`
	}
	var signed []byte
	if err := unmarshalBER([]byte(s.Data), &file); err != nil {
		return nil, fmt.Errorf("the file is damaged, or is no PKCS12 store: %w", err)
	} else if _, err := asn1.Unmarshal(file.Contents.Value.Bytes, &signed); err != nil {
		return nil, err
	}
	// Without a password Java skips the MAC, and reads what is not encrypted.
	macErr := file.MAC.verify(signed, s.Password)
	if macErr != nil && s.Password != "" {
		return nil, macErr
	}
	var safes []typedValue
	if err := unmarshalBER(signed, &safes); err != nil {
		return nil, err
	}
	for _, safe := range safes {
		plain, err := s.openSafe(safe)
		if errors.Is(err, errPassword) && s.Password == "" {
			return nil, errors.New("its certificates are encrypted, and its password is not set")
		} else if err != nil {
			return nil, err
		}
		var more []typedValue
		if err := unmarshalBER(plain, &more); err != nil {
			return nil, err
		}
		bags = append(bags, more...)
	}
	return bags, nil
}

func (s Store) openSafe(safe typedValue) (plain []byte, err error) {
	if safe.Type.String() == oidData {
		_, err = asn1.Unmarshal(safe.Value.Bytes, &plain)
		return plain, err
	} else if safe.Type.String() != oidEncryptedData {
		return nil, fmt.Errorf("%w %s", errAlgorithm, safe.Type)
	}
	var encrypted struct {
		Version int
		Info    struct {
			Type      asn1.ObjectIdentifier
			Algorithm pkix.AlgorithmIdentifier
			Data      asn1.RawValue
		}
	}
	if _, err := asn1.Unmarshal(safe.Value.Bytes, &encrypted); err != nil {
		return nil, err
	}
	data, err := ber.DecodePacketErr(encrypted.Info.Data.FullBytes)
	if err != nil {
		return nil, err
	}
	return decrypt(encrypted.Info.Algorithm, octets(data), s.Password)
}

// unmarshalBER also takes open lengths and strings in pieces, which Bouncy Castle and NSS write.
func unmarshalBER[T any](data []byte, into *T) error {
	packet, err := ber.DecodePacketErr(data)
	if err == nil {
		_, err = asn1.Unmarshal(asDER(packet), into)
	}
	return err
}

func asDER(p *ber.Packet) []byte {
	value := asn1.RawValue{Class: int(p.ClassType >> 6), Tag: int(p.Tag)}
	if p.TagType == ber.TypePrimitive || p.ClassType == ber.ClassUniversal && p.Tag == ber.TagOctetString {
		value.Bytes = octets(p)
	} else {
		value.IsCompound = true
		for _, child := range p.Children {
			value.Bytes = append(value.Bytes, asDER(child)...)
		}
	}
	der, _ := asn1.Marshal(value) // a raw value always encodes
	return der
}

// octets joins the pieces of a string.
func octets(p *ber.Packet) (joined []byte) {
	if p.TagType == ber.TypePrimitive {
		return p.Data.Bytes()
	}
	for _, child := range p.Children {
		joined = append(joined, octets(child)...)
	}
	return joined
}
