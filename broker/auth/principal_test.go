package auth

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"testing"
)

func TestPrincipalsAreSpeltAsInJava(t *testing.T) {
	part := func(value string, oid ...int) pkix.RelativeDistinguishedNameSET {
		return pkix.RelativeDistinguishedNameSET{{Type: asn1.ObjectIdentifier(oid), Value: value}}
	}
	duke := pkix.RDNSequence{part("US", 2, 5, 4, 6), part("JavaSoft", 2, 5, 4, 11), part("Duke", 2, 5, 4, 3)}
	odd := pkix.RDNSequence{part(" a=b,c ", 2, 5, 4, 3), part("com", 0, 9, 2342, 19200300, 100, 1, 25), part("7", 2, 5, 4, 5)}
	for _, row := range []struct {
		subject     pkix.RDNSequence
		rules, want string
	}{
		{duke, "DEFAULT", "CN=Duke,OU=JavaSoft,C=US"},
		{odd, "DEFAULT", `2.5.4.5=#130137,DC=com,CN=\ a\=b\,c\ `},
		{duke, "RULE:^CN=(.*?),OU=Service.*$/$1/ , RULE:^CN=(.*?),OU=(.*?),.*$/$1@$2/L,DEFAULT", "duke@javasoft"},
		{duke, `RULE:^CN=([^,]*).*$/$12\/$1x$3/U`, "DUKE2/DUKEX$3"},
		{duke, "RULE:CN=Duke/part/,\nDEFAULT", "CN=Duke,OU=JavaSoft,C=US"},
		{duke, "RULE:^CN=(?!Duke)(.*)$/x/,RULE:^CN=(?<name>.)(.*?),.*$/$2${name}$1/", "ukeDD"},
		{duke, "RULE:(.*)/$1@x/L", "cn=duke,ou=javasoft,c=us@x@x"}, // the empty end matches too
		{duke, "RULE:^CN=Other$/x/", ""},
	} {
		got, err := must(ParseMapping(row.rules)).Principal(&x509.Certificate{RawSubject: must(asn1.Marshal(row.subject))})
		if (err != nil) != (row.want == "") || err == nil && got != "User:"+row.want {
			t.Errorf("%s: got %q, %v; want %q", row.rules, got, err, row.want)
		}
	}
	for _, rules := range []string{"default", "RULE:a/b", "RULE:a/b/X", "RULE:(a/b/"} {
		if _, err := ParseMapping(rules); err == nil {
			t.Errorf("%s was accepted", rules)
		}
	}
}
