package auth

import (
	"crypto/x509"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/zurau-mq/zurau/broker/auth/certs"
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
	pattern, whole *regexp.Regexp
	replacement    string
	letterCase     string
}

var (
	ruleSyntax        = regexp.MustCompile(`^(?:DEFAULT|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?))\s*(?:,[\s,]*|$)`)
	replacementSyntax = regexp.MustCompile(`\\.|\$\{\w+\}|\$\d*`)
)

// ParseMapping reads the rules.
func ParseMapping(text string) (Mapping, error) {
	var rules Mapping
	for text = strings.TrimSpace(text); text != ""; {
		m := ruleSyntax.FindStringSubmatch(text)
		if m == nil {
			return nil, fmt.Errorf("ssl.principal.mapping.rules: %q is neither DEFAULT nor RULE:PATTERN/REPLACEMENT/", text)
		}
		rule := mappingRule{letterCase: m[3]}
		if strings.HasPrefix(text, "RULE:") {
			var err error
			if rule.pattern, err = regexp.Compile(m[1]); err == nil {
				rule.whole, err = regexp.Compile("^(?:" + m[1] + ")$")
			}
			if err != nil {
				return nil, fmt.Errorf("ssl.principal.mapping.rules: %w", err)
			}
			rule.replacement = goReplacement(m[2], rule.pattern.NumSubexp())
		}
		rules, text = append(rules, rule), text[len(m[0]):]
	}
	return rules, nil
}

// goReplacement rewrites Java's replacement, where $12 is group 1 and a 2 unless there are 12 groups.
func goReplacement(java string, groups int) string {
	return replacementSyntax.ReplaceAllStringFunc(java, func(token string) string {
		if strings.HasPrefix(token, "${") {
			return token
		}
		for end := len(token); token[0] == '$' && end > 1; end-- {
			if n, err := strconv.Atoi(token[1:end]); err == nil && n <= groups {
				return "${" + strconv.Itoa(n) + "}" + token[end:]
			}
		}
		return strings.ReplaceAll(strings.TrimPrefix(token, `\`), "$", "$$")
	})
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
		if !rule.whole.MatchString(subject) {
			continue
		}
		name := rule.pattern.ReplaceAllString(subject, rule.replacement)
		switch rule.letterCase {
		case "L":
			name = strings.ToLower(name)
		case "U":
			name = strings.ToUpper(name)
		}
		return userPrefix + name, nil
	}
	return "", fmt.Errorf("none of ssl.principal.mapping.rules matches %q", subject)
}
