package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	krb5 "github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"

	"github.com/zurau-mq/zurau/broker/config"
)

const (
	systemConf = "/etc/krb5.conf"
	// maxIncludes is how deep files may include each other.
	maxIncludes = 16
)

var (
	includedName    = regexp.MustCompile(`^(?:[\w-]+|[^.].*\.conf)$`)
	trailingComment = regexp.MustCompile(`(?:^|\s)[#;].*`)
	// javaSeparator matches a colon between two KDCs in java.security.krb5.kdc, and none before a port.
	javaSeparator = regexp.MustCompile(`:([a-zA-Z]|\d+\.)`)
)

// profile has the values of krb5.conf in their order, by their place, such as "realms EXAMPLE.COM kdc".
// gokrb5's own reader skips included files, keeps only a section's last part, and panics at nested braces.
type profile map[string][]string

// readConf reads the krb5.conf that the settings name, else those in KRB5_CONFIG, else the system's.
func readConf(settings config.Kerberos) (*krb5.Config, error) {
	p := profile{}
	if realm := settings.SASLKerberosRealm; realm != "" {
		p["libdefaults default_realm"] = []string{realm}
	}
	paths := cmp.Or(settings.SASLKerberosConf, os.Getenv("KRB5_CONFIG"))
	if _, err := os.Stat(systemConf); paths == "" && !errors.Is(err, fs.ErrNotExist) {
		paths = systemConf
	}
	for _, path := range filepath.SplitList(paths) {
		if err := p.read(path, 0); err != nil {
			return nil, fmt.Errorf("krb5.conf: %w", err)
		}
	}
	if kdcs := settings.SASLKerberosKDC; kdcs != "" {
		p["realms "+p.first("default_realm")+" kdc"] = []string{javaSeparator.ReplaceAllString(kdcs, " $1")}
	}
	conf, err := p.config()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", paths, err)
	}
	return conf, nil
}

func (p profile) read(path string, depth int) error {
	if depth > maxIncludes {
		return fmt.Errorf("%s includes itself", path)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var place []string // the section, and the names of the open braces
	var lastKey string
	for i, line := range strings.Split(strings.TrimPrefix(string(text), "\ufeff"), "\n") {
		line = strings.TrimSpace(trailingComment.ReplaceAllString(line, ""))
		key, value, isRelation := strings.Cut(line, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		switch words := strings.Fields(line); {
		case line == "":
		case line[0] == '[':
			place = []string{strings.ToLower(strings.Trim(line, "[]* \t"))}
		case !isRelation && (words[0] == "include" || words[0] == "includedir"):
			err = p.include(strings.TrimSpace(line[len(words[0]):]), words[0] == "includedir", depth+1)
		case place == nil: // what stands before the first section is a comment
		case line == "{":
			place = append(place, lastKey)
		case line[0] == '}' && len(place) > 1:
			place = place[:len(place)-1]
		case value == "{":
			place = append(place, key)
		case !isRelation || strings.HasPrefix(value, "{"):
			err = fmt.Errorf("%s, line %d: expected NAME = VALUE, or one brace", path, i+1)
		case value != "":
			at := strings.Join(place, " ") + " " + strings.ToLower(key)
			p[at] = append(p[at], strings.Trim(value, `"'`))
		}
		if err != nil {
			return err
		}
		lastKey = cmp.Or(key, lastKey)
	}
	return nil
}

func (p profile) include(path string, isDir bool, depth int) error {
	if !isDir {
		return p.read(path, depth)
	}
	entries, err := os.ReadDir(path)
	for _, e := range entries {
		if err == nil && !e.IsDir() && includedName.MatchString(e.Name()) {
			err = p.read(filepath.Join(path, e.Name()), depth)
		}
	}
	return err
}

// first is the value that counts for a key of [libdefaults].
func (p profile) first(key string) string { return cmp.Or(p["libdefaults "+key]...) }

// turnsOff reports whether a key of [libdefaults] is one of MIT's words for false. As in Java, any
// other leaves it on, such as the "fallback" in Red Hat's file, which gokrb5 would refuse.
func (p profile) turnsOff(key string) bool {
	return slices.Contains([]string{"false", "no", "n", "off", "nil", "0"}, strings.ToLower(p.first(key)))
}

func (p profile) config() (*krb5.Config, error) {
	defaults := "[libdefaults]\n"
	for _, key := range []string{"default_realm", "default_keytab_name", "clockskew", "ticket_lifetime"} {
		if value := p.first(key); value != "" {
			defaults += key + " = " + value + "\n"
		}
	}
	conf, err := krb5.NewFromString(defaults)
	if err != nil {
		return nil, err
	}
	d, permitted := &conf.LibDefaults, p.first("permitted_enctypes")
	d.DNSLookupKDC, d.DNSCanonicalizeHostname = !p.turnsOff("dns_lookup_kdc"), !p.turnsOff("dns_canonicalize_hostname")
	d.PermittedEnctypeIDs = parseEnctypes(permitted)
	d.DefaultTktEnctypeIDs = parseEnctypes(cmp.Or(p.first("default_tkt_enctypes"), permitted))
	d.DefaultTGSEnctypeIDs = parseEnctypes(cmp.Or(p.first("default_tgs_enctypes"), permitted))
	// TCP comes first, since gokrb5 cuts a UDP reply at 4 KiB. A limit of 1 rules UDP out.
	if d.UDPPreferenceLimit = 2; p.first("udp_preference_limit") == "1" {
		d.UDPPreferenceLimit = 1
	}
	for place, values := range p {
		switch at := strings.Fields(place); {
		case len(at) == 2 && at[0] == "domain_realm":
			conf.DomainRealm[at[1]] = values[0]
		case len(at) == 3 && at[0] == "realms" && at[2] == "kdc":
			conf.Realms = append(conf.Realms, krb5.Realm{Realm: at[1], KDC: kdcAddresses(values)})
		}
	}
	return conf, nil
}

func kdcAddresses(values []string) []string {
	addresses := splitList(strings.Join(values, " "))
	for i, address := range addresses {
		address = strings.TrimPrefix(strings.TrimPrefix(address, "tcp/"), "udp/")
		if _, _, err := net.SplitHostPort(address); err != nil {
			address = net.JoinHostPort(strings.Trim(address, "[]"), "88")
		}
		addresses[i] = address
	}
	return addresses
}

func splitList(text string) []string { return strings.Fields(strings.ReplaceAll(text, ",", " ")) }

// parseEnctypes reads a list of encryption types and their families, each with an optional + or -.
// It leaves out those that this package lacks.
func parseEnctypes(text string) (ids []int32) {
	sha1 := []int32{etypeID.AES256_CTS_HMAC_SHA1_96, etypeID.AES128_CTS_HMAC_SHA1_96}
	sha2 := []int32{etypeID.AES256_CTS_HMAC_SHA384_192, etypeID.AES128_CTS_HMAC_SHA256_128}
	rc4 := []int32{etypeID.RC4_HMAC}
	families := map[string][]int32{"aes-sha1": sha1, "aes-sha2": sha2, "aes": slices.Concat(sha1, sha2), "rc4": rc4, "default": slices.Concat(sha1, sha2, rc4)}
	for _, word := range splitList(strings.ToLower(cmp.Or(text, "default"))) {
		name := strings.TrimLeft(word, "+-")
		named := families[name]
		if id := etypeID.ETypesByName[name]; slices.Contains(families["default"], id) {
			named = []int32{id}
		}
		ids = slices.DeleteFunc(ids, func(id int32) bool { return slices.Contains(named, id) })
		if word[0] != '-' {
			ids = append(ids, named...)
		}
	}
	return ids
}
