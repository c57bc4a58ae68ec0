package cli

import (
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// readText reads a user's file, which is UTF-8 unless a byte-order mark says
// otherwise. Every kind of line end becomes LF.
func readText(path string) (string, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	content, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), content)
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(content)), err
}

// writePrivate replaces a file with one that only its owner can read.
func writePrivate(path string, content []byte) error {
	if err := os.WriteFile(path+".new", content, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
