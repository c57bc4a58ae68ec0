package auth

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"regexp"
	"strings"

	"github.com/zurau-mq/zurau/broker/auth/certs"
	"github.com/zurau-mq/zurau/broker/auth/login"
	"github.com/zurau-mq/zurau/broker/common/javaregex"
)

const (
	userPrefix = "User:"
	// Anonymous is the principal of a client that has not said who it is.
	Anonymous = userPrefix + "ANONYMOUS"
)

// Mapping is ssl.principal.mapping.rules: it turns a certificate into a principal.
type Mapping []mappingRule

// mappingRule keeps the subject as it is if it has no pattern.
type mappingRule struct {
	pattern     *javaregex.Pattern
	replacement string
	letterCase  string
}

var ruleSyntax = regexp.MustCompile(`^(?:DEFAULT|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?))\s*(?:,[\s,]*|$)`)

// ParseMapping reads the rules.
func ParseMapping(text string) (Mapping, error) {
	var rules Mapping
	for text = strings.TrimSpace(text); text != ""; {
		m := ruleSyntax.FindStringSubmatch(text)
		if m == nil {
			return nil, fmt.Errorf("ssl.principal.mapping.rules: %q is neither DEFAULT nor RULE:PATTERN/REPLACEMENT/", text)
		}
		rule := mappingRule{replacement: m[2], letterCase: m[3]}
		if strings.HasPrefix(text, "RULE:") {
			var err error
			if rule.pattern, err = javaregex.Compile(m[1]); err != nil {
				return nil, fmt.Errorf("ssl.principal.mapping.rules: %w", err)
			}
		}
		rules, text = append(rules, rule), text[len(m[0]):]
	}
	return rules, nil
}

// Principal applies the first rule that matches the certificate's subject.
func (m Mapping) Principal(certificate *x509.Certificate) (string, error) {
	subject, err := certs.DistinguishedName(certificate.RawSubject)
	if err != nil {
		return "", err
	}
	for _, rule := range m {
		if rule.pattern == nil {
			return userPrefix + subject, nil
		}
		matches, err := rule.pattern.Matches(subject)
		if err == nil && !matches {
			continue
		}
		name, replaceErr := rule.pattern.ReplaceAll(subject, rule.replacement)
		if err := cmp.Or(err, replaceErr); err != nil {
			return "", fmt.Errorf("ssl.principal.mapping.rules: %w", err)
		}
		return userPrefix + login.InCase(name, rule.letterCase), nil
	}
	return "", fmt.Errorf("none of ssl.principal.mapping.rules matches %q", subject)
}
