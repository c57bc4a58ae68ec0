package kerberos

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/zurau-mq/zurau/broker/auth/login"
	"github.com/zurau-mq/zurau/broker/common/javaregex"
)

const rulesKey = "sasl.kerberos.principal.to.local.rules"

var (
	ruleSyntax = regexp.MustCompile(`^RULE:\[(\d+):([^\]]*)](\([^)]*\))?(?:s/([^/]*)/([^/]*)(/g?))?/?([LU]?)$`)
	// parameter is $0 for the realm, and $1 or $2 for a part of the name.
	parameter = regexp.MustCompile(`\$\d*`)
)

// nameRules are sasl.kerberos.principal.to.local.rules: they turn a Kerberos name into a user's.
type nameRules struct {
	defaultRealm string
	rules        []rule
}

// rule is RULE:[parts:format](filter)s/pattern/replacement/g/L, or DEFAULT if it has no parts.
type rule struct {
	parts           int
	format          string
	filter, pattern *javaregex.Pattern
	replacement     string
	count           int // of replacements; -1 for all
	letterCase      string
}

// parseRules reads the rules. DEFAULT serves the default realm.
func parseRules(texts []string, defaultRealm string) (nameRules, error) {
	r := nameRules{defaultRealm, make([]rule, len(texts))}
	for i, text := range texts {
		if text == "DEFAULT" {
			continue
		}
		if err := r.rules[i].parse(text); err != nil {
			return r, fmt.Errorf("%s: %q: %w", rulesKey, text, err)
		}
	}
	return r, nil
}

func (r *rule) parse(text string) (err error) {
	m := ruleSyntax.FindStringSubmatch(text)
	if m == nil {
		return errors.New("expected DEFAULT or RULE:[N:FORMAT](FILTER)s/PATTERN/REPLACEMENT/")
	}
	*r = rule{format: m[2], replacement: m[5], count: 1, letterCase: m[7]}
	if m[6] == "/g" {
		r.count = -1
	}
	if r.parts, err = strconv.Atoi(m[1]); err != nil || r.parts == 0 {
		return errors.New("a name has 1 or 2 parts")
	}
	for _, p := range parameter.FindAllString(r.format, -1) {
		if n, err := strconv.Atoi(p[1:]); err != nil || n > r.parts {
			return fmt.Errorf("%s is no part of the name", p)
		}
	}
	if m[3] != "" {
		r.filter, err = javaregex.Compile(m[3][1 : len(m[3])-1])
	}
	if m[6] != "" && err == nil {
		r.pattern, err = javaregex.Compile(m[4])
	}
	return err
}

// user applies the first rule that matches a name.
func (r nameRules) user(name []string, realm string) (string, error) {
	full, values := strings.Join(name, "/")+"@"+realm, append([]string{realm}, name...)
	if len(name) == 0 || len(name) > 2 || slices.ContainsFunc(values, hasSeparator) {
		return "", fmt.Errorf("%q is not NAME@REALM or NAME/HOST@REALM", full)
	}
	for _, rule := range r.rules {
		user, matched := name[0], realm == r.defaultRealm
		var err error
		if rule.parts > 0 {
			user, matched, err = rule.apply(values)
		}
		switch {
		case err != nil:
			return "", fmt.Errorf("%s: %w", rulesKey, err)
		case matched && hasSeparator(user):
			return "", fmt.Errorf("%s turn %q into %q, which still has a / or an @", rulesKey, full, user)
		case matched:
			return user, nil
		}
	}
	return "", fmt.Errorf("none of %s matches %q; the default realm is %q", rulesKey, full, r.defaultRealm)
}

func hasSeparator(text string) bool { return strings.ContainsAny(text, "/@") }

func (r rule) apply(values []string) (user string, matched bool, err error) {
	if len(values) != r.parts+1 {
		return "", false, nil
	}
	user = parameter.ReplaceAllStringFunc(r.format, func(p string) string {
		n, _ := strconv.Atoi(p[1:]) // parse has checked it
		return values[n]
	})
	if r.filter != nil {
		if matched, err := r.filter.Matches(user); !matched {
			return "", false, err
		}
	}
	if r.pattern != nil {
		user, err = r.pattern.Replace(user, r.replacement, r.count)
	}
	return login.InCase(user, r.letterCase), true, err
}
