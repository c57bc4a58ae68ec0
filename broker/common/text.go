package common

import (
	"fmt"
	"hash/crc32"
	"regexp"
	"strings"
)

// clipBytes is above the length of a topic's name, and of any id that people choose.
const clipBytes = 256

// Clip makes a name that a client chose fit for a log line or a label: valid UTF-8, and short.
// A name that had to change ends in its checksum, so that two of them stay apart.
func Clip(name string) string {
	clipped := strings.ToValidUTF8(name[:min(len(name), clipBytes)], "\uFFFD")
	if clipped == name {
		return name
	}
	return fmt.Sprintf("%s…%08x", clipped, crc32.ChecksumIEEE([]byte(name)))
}

var clippedEnd = regexp.MustCompile(`…[0-9a-f]{8}$`)

// IsClipped reports whether a name looks like one that Clip has changed.
func IsClipped(name string) bool { return clippedEnd.MatchString(name) }
