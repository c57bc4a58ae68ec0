package certs

import (
	"encoding/asn1"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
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
			if _, err := asn1.Unmarshal(a.Value.FullBytes, &value); known && err == nil {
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
