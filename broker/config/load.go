package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Sources are where settings come from. Later fields override earlier ones.
type Sources struct {
	File      string   // YAML if it ends in .yaml or .yml, else properties; may be empty
	Environ   []string // as os.Environ gives it
	Overrides []string // KEY=VALUE
}

// Load reads and checks the settings of one broker.
func Load(src Sources) (*Broker, error) {
	values, err := Read(src)
	if err != nil {
		return nil, err
	}
	b, err := New(values)
	if err == nil && b.ZookeeperConnect == "" {
		return nil, errors.New("zookeeper.connect is not set: give ZooKeeper's HOST:PORT, such as localhost:2181")
	}
	return b, err
}

// Read gathers settings without expanding or checking their values.
func Read(src Sources) (Properties, error) {
	values := Properties{}
	if src.File != "" {
		read := ReadProperties
		if ext := strings.ToLower(filepath.Ext(src.File)); ext == ".yaml" || ext == ".yml" {
			read = readYAML
		}
		var err error
		if values, err = read(src.File); err != nil {
			return nil, err
		}
	}
	maps.Copy(values, fromEnvironment(src.Environ))
	for i, override := range src.Overrides {
		key, text, ok := strings.Cut(override, "=")
		key = strings.TrimSpace(key)
		if !ok || key == "" {
			return nil, fmt.Errorf("override %d is not KEY=VALUE", i+1)
		}
		values[key] = text
	}
	addJavaTLS(values, src.Environ)
	forgetProvidedVariables(values)
	return values, nil
}

// ReadProperties reads a Java properties file. As in Kafka it is ISO 8859-1,
// unless a byte-order mark says otherwise, and values lose their outer spaces.
func ReadProperties(path string) (Properties, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	values, err := parseProperties(content, charmap.ISO8859_1)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for key, text := range values {
		values[key] = strings.TrimSpace(text)
	}
	return values, nil
}

var surrogatePair = regexp.MustCompile(`\\\\|\\u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})`)

// parseProperties takes content to be in the charset, unless it has a byte-order mark.
func parseProperties(content []byte, charset encoding.Encoding) (Properties, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(charset.NewDecoder()), content)
	if err != nil {
		return nil, err
	}
	// The library takes a backslash before CRLF, or at the very end, for a fault.
	lines := strings.ReplaceAll(string(text), "\r\n", "\n") + "\n"
	// It also reads the two halves of a character past U+FFFF as two bad ones.
	lines = surrogatePair.ReplaceAllStringFunc(lines, func(escape string) string {
		if escape == `\\` {
			return escape
		}
		var char string
		_ = json.Unmarshal([]byte(`"`+escape+`"`), &char) // JSON has the same escapes
		return char
	})
	parsed, err := (&properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}).LoadBytes([]byte(lines))
	if err != nil {
		return nil, err
	}
	return parsed.Map(), nil
}
