// Package jaas reads Java's login configuration, from a file or from sasl.jaas.config.
package jaas

import (
	"fmt"
	"maps"
	"os"
	"os/user"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/zurau-mq/zurau/broker/config"
)

// Entry is one login module with its options, which may hold secrets.
type Entry struct {
	Module  string
	Options map[string]string
}

// Option returns an option without the spaces around it, or else the fallback.
func (e Entry) Option(name, fallback string) string {
	if value, ok := e.Options[name]; ok {
		return strings.TrimSpace(value)
	}
	return fallback
}

// Is reports whether an option is true.
func (e Entry) Is(option string) bool { return strings.EqualFold(e.Options[option], "true") }

var (
	// token matches space, a comment, a quoted value, a word or a sign.
	token   = regexp.MustCompile(`(?s)^(?:([\s\x{feff}]+|//[^\n]*|/\*.*?\*/)|"((?:\\.|[^"\\\n])*)"|'((?:\\.|[^'\\\n])*)'|([^\s=;{}"'/]+)|[=;{}])`)
	escaped = regexp.MustCompile(`(?s)\\(?:[0-3][0-7]{0,2}|[4-7][0-7]?|.)`)
	// property matches ${NAME}, and the ${{...}} that Java leaves as it is.
	property = regexp.MustCompile(`(?s)\$\{\{.*?(?:\}\}|$)|\$\{[^}]*\}`)
)

// parser reads JAAS text. Its errors give a line and never the text, which holds passwords.
type parser struct {
	text string
	// properties, if set, take the place of ${NAME}. Java does that only in a file.
	properties config.Properties
	pos        int
	err        error
}

func (p *parser) fail(want string) {
	if p.err == nil {
		p.err = fmt.Errorf("line %d: expected %s", 1+strings.Count(p.text[:p.pos], "\n"), want)
	}
}

// peek skips space and comments, and returns the next token's groups, or nil.
func (p *parser) peek() []string {
	for p.err == nil {
		m := token.FindStringSubmatch(p.text[p.pos:])
		if m == nil || m[1] == "" {
			return m
		}
		p.pos += len(m[0])
	}
	return nil
}

func (p *parser) atEnd() bool { return p.peek() == nil && (p.pos == len(p.text) || p.err != nil) }

func (p *parser) take(sign string) bool {
	if m := p.peek(); m == nil || m[0] != sign {
		return false
	}
	p.pos += len(sign)
	return true
}

func (p *parser) need(sign, want string) {
	if !p.take(sign) {
		p.fail(want)
	}
}

func (p *parser) word(want string) string {
	m := p.peek()
	if m == nil || strings.Contains("=;{}", m[0]) {
		p.fail(want)
		return ""
	}
	p.pos += len(m[0])
	return m[4] + escaped.ReplaceAllStringFunc(m[2]+m[3], func(escape string) string {
		if i := strings.Index("abfnrtv", escape[1:]); i >= 0 {
			return "\a\b\f\n\r\t\v"[i : i+1]
		} else if code, err := strconv.ParseUint(escape[1:], 8, 8); err == nil {
			return string(rune(code))
		}
		return escape[1:]
	})
}

func (p *parser) entry() Entry {
	e := Entry{Module: p.word("a login module's class"), Options: map[string]string{}}
	const flags = "required, requisite, sufficient or optional after the class"
	if !slices.Contains([]string{"required", "requisite", "sufficient", "optional"}, strings.ToLower(p.word(flags))) {
		p.fail(flags)
	}
	for p.err == nil && !p.take(";") {
		key := p.word(`NAME="VALUE", or a semicolon at the end`)
		p.need("=", "= after an option's name")
		e.Options[key] = p.expand(p.word("a value in quotes"))
	}
	return e
}

func (p *parser) expand(value string) string {
	expanded := property.ReplaceAllStringFunc(value, func(written string) string {
		if p.properties == nil || strings.HasPrefix(written, "${{") {
			return written
		}
		text, ok := p.properties[written[2:len(written)-1]]
		if !ok {
			p.fail("each ${NAME} to have a -DNAME=VALUE in KAFKA_OPTS")
		}
		return text
	})
	if expanded == "" && value != "" { // as when a script's variable for a password was not set
		p.fail("a ${NAME} that is not empty")
	}
	return expanded
}

// systemProperties are Java's that name places, and those given to it.
func systemProperties() config.Properties {
	properties := config.Properties{"/": "/", "file.separator": "/"}
	if me, err := user.Current(); err == nil {
		properties["user.name"], properties["user.home"] = me.Username, me.HomeDir
	}
	if dir, err := os.Getwd(); err == nil {
		properties["user.dir"] = dir
	}
	maps.Copy(properties, config.JavaOptions(os.Environ()))
	return properties
}

// ParseConfig reads the one entry of sasl.jaas.config.
func ParseConfig(text config.Secret) ([]Entry, error) {
	p := &parser{text: string(text)}
	e := p.entry()
	if !p.atEnd() {
		p.fail("one login module only")
	}
	if p.err != nil {
		return nil, fmt.Errorf("sasl.jaas.config: %w", p.err)
	}
	return []Entry{e}, nil
}

// ReadFile returns each section's entries. No path gives none.
func ReadFile(path string) (map[string][]Entry, error) {
	if path == "" {
		return nil, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("the JAAS file: %w", err)
	}
	p, sections := &parser{text: string(text), properties: systemProperties()}, map[string][]Entry{}
	for !p.atEnd() {
		name := p.word("a section's name")
		p.need("{", "{ after the section's name")
		for p.err == nil && !p.take("}") {
			sections[name] = append(sections[name], p.entry())
		}
		p.need(";", "a semicolon after }")
	}
	if p.err != nil {
		return nil, fmt.Errorf("the JAAS file %s: %w", path, p.err)
	}
	return sections, nil
}

// ForListener finds a listener's entries for a mechanism. It looks where Kafka does, and
// then in a sasl.jaas.config without the prefix, which Kafka ignores.
func ForListener(b *config.Broker, listener, mechanism string) ([]Entry, error) {
	text := b.ListenerSecurity(listener).Mechanisms[mechanism].SASLJAASConfig
	if !b.IsSet(strings.ToLower("listener.name." + listener + "." + mechanism + ".sasl.jaas.config")) {
		sections, err := ReadFile(b.SASLJAASFile)
		if own := sections[strings.ToLower(listener)+".KafkaServer"]; len(own) > 0 {
			return own, nil
		}
		if common := sections["KafkaServer"]; err != nil || len(common) > 0 || text == "" {
			return common, err
		}
	}
	return ParseConfig(text)
}

// ForClient finds a Java client's entries: its sasl.jaas.config, or else the KafkaClient section of a file.
func ForClient(text config.Secret, file string) ([]Entry, error) {
	if text != "" {
		return ParseConfig(text)
	}
	sections, err := ReadFile(file)
	return sections["KafkaClient"], err
}

// Find returns the first entry of a module.
func Find(entries []Entry, module string) (Entry, bool) {
	if i := slices.IndexFunc(entries, func(e Entry) bool { return e.Module == module }); i >= 0 {
		return entries[i], true
	}
	return Entry{}, false
}

// Password returns an entry with the options username and password. It prefers the first of module.
func Password(entries []Entry, module string) (found Entry, ok bool) {
	for _, e := range entries {
		if e.Options["username"] == "" || e.Options["password"] == "" {
			continue
		}
		found, ok = e, true
		if e.Module == module {
			break
		}
	}
	return found, ok
}
