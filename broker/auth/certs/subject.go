package certs

import (
	"bytes"
	"crypto/x509"
	"encoding/asn1"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// attributeSET has the suffix by which encoding/asn1 knows a set.
type attributeSET []struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

var attributeNames = map[string]string{
	"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O", "2.5.4.11": "OU",
	"0.9.2342.19200300.100.1.1": "UID", "0.9.2342.19200300.100.1.25": "DC",
}

// DistinguishedName spells a subject as Java's X500Principal does, since ACLs
// hold that spelling. Go's own reorders the parts and names them differently.
func DistinguishedName(der []byte) (string, error) {
	var sets []attributeSET
	if _, err := asn1.Unmarshal(der, &sets); err != nil {
		return "", fmt.Errorf("the certificate's subject: %w", err)
	}
	var parts []string
	for _, set := range slices.Backward(sets) {
		var pairs []string
		for _, a := range set {
			name, known := attributeNames[a.Type.String()]
			var value string
			if _, err := asn1.Unmarshal(a.Value.FullBytes, &value); known && err == nil && a.Value.Tag != asn1.TagNumericString {
				value = escapeAttribute(value)
			} else {
				value = "#" + hex.EncodeToString(a.Value.FullBytes)
			}
			if !known {
				name = a.Type.String()
			}
			pairs = append(pairs, name+"="+value)
		}
		parts = append(parts, strings.Join(pairs, "+"))
	}
	return strings.Join(parts, ","), nil
}

func escapeAttribute(value string) string {
	first, end := len(value)-len(strings.TrimLeft(value, " \r")), len(strings.TrimRight(value, " \r"))
	var out strings.Builder
	for i, r := range value {
		switch {
		case r == 0:
			out.WriteString(`\00`)
			continue
		case i < first || i >= end || strings.ContainsRune(`,=+<>#;"\`, r):
			out.WriteByte('\\')
		}
		out.WriteRune(r)
	}
	return out.String()
}

// comparableName is the same for two names that Java takes as equal. A name
// that is below another in the directory has the other's as its prefix.
func comparableName(der []byte) string {
	var sets []attributeSET
	if _, err := asn1.Unmarshal(der, &sets); err != nil {
		return "#" + hex.EncodeToString(der)
	}
	var name strings.Builder
	for _, set := range sets {
		var pairs []string
		for _, a := range set {
			value := a.Value.FullBytes
			if a.Value.Tag == asn1.TagPrintableString || a.Value.Tag == asn1.TagUTF8String {
				value = norm.NFKD.Bytes(bytes.ToLower(bytes.Join(bytes.Fields(a.Value.Bytes), []byte(" "))))
			}
			pairs = append(pairs, fmt.Sprintf("%s=%q", a.Type, value))
		}
		slices.Sort(pairs)
		name.WriteString(strings.Join(pairs, "+") + ",")
	}
	return name.String()
}

func subjectOf(c *x509.Certificate) string {
	subject, _ := DistinguishedName(c.RawSubject) // x509 has parsed the same bytes
	return subject
}
