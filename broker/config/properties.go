package config

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// This file reads Java's properties. Go's library for them refuses a rule of equals signs,
// and misreads a key that continues on the next line, and a character past U+FFFF.

const propertySpace = " \t\f"

var (
	propertyLine   = regexp.MustCompile(`^((?:\\.|[^\\=: \t\f])*)[ \t\f]*[=:]?[ \t\f]*(.*)$`)
	propertyEscape = regexp.MustCompile(`(?:\\u[[:xdigit:]]{4})+|\\.`)
)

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
		values[key] = Trim(text)
	}
	return values, nil
}

// Trim drops the spaces around a value as Java does. It keeps U+00A0 and U+0085,
// since UTF-8's à and Å end in those when they are read as ISO 8859-1.
func Trim(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return r <= ' ' })
}

// parseProperties takes content to be in the charset, unless it has a byte-order mark.
func parseProperties(content []byte, charset encoding.Encoding) (Properties, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(charset.NewDecoder()), content)
	if err != nil {
		return nil, err
	}
	values := Properties{}
	var entry strings.Builder
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))+"\n", "\n") {
		line = strings.TrimLeft(line, propertySpace)
		if entry.Len() == 0 && (strings.HasPrefix(line, "#") || strings.HasPrefix(line, "!")) {
			continue
		}
		if backslashes := len(line) - len(strings.TrimRight(line, `\`)); backslashes%2 == 1 {
			entry.WriteString(line[:len(line)-1])
			continue
		}
		parts := propertyLine.FindStringSubmatch(entry.String() + line)
		entry.Reset()
		key, keyOK := unescapeProperty(parts[1])
		value, valueOK := unescapeProperty(parts[2])
		if !keyOK || !valueOK {
			return nil, fmt.Errorf(`line %d: \u needs four hexadecimal digits, and a backslash is written \\`, i+1)
		}
		if key != "" {
			values[key] = value
		}
	}
	return values, nil
}

func unescapeProperty(text string) (plain string, ok bool) {
	ok = true
	plain = propertyEscape.ReplaceAllStringFunc(text, func(escape string) string {
		if i := strings.IndexByte("tnrf", escape[1]); i >= 0 {
			return "\t\n\r\f"[i : i+1]
		} else if escape[1] != 'u' {
			return escape[1:]
		}
		var units []uint16
		for digits := range strings.SplitSeq(escape[2:], `\u`) {
			unit, err := strconv.ParseUint(digits, 16, 16)
			units, ok = append(units, uint16(unit)), ok && err == nil
		}
		return string(utf16.Decode(units))
	})
	return plain, ok
}
