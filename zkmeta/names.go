package zkmeta

import (
	"net/url"
	"strings"

	"github.com/zurau-mq/zurau/zkmeta/zkpath"
)

// escapeMark opens an escaped name.
const escapeMark = "%%"

// escapeName returns the znode name for an id, such as a group's. An id that is
// a valid name stays as it is, as old consumers expect. Any other is
// percent-encoded behind "%%". No two ids share a name.
func escapeName(id string) string {
	if zkpath.ValidName(id) && !strings.HasPrefix(id, escapeMark) {
		return id
	}
	return escapeMark + url.PathEscape(id)
}

// UnescapeName undoes escapeName.
func UnescapeName(name string) string {
	if rest, ok := strings.CutPrefix(name, escapeMark); ok {
		if id, err := url.PathUnescape(rest); err == nil {
			return id
		}
	}
	return name
}

// Sanitize encodes a user or client id as Kafka does under /config.
func Sanitize(name string) string {
	return strings.NewReplacer("+", "%20", "~", "%7E").Replace(url.QueryEscape(name))
}

// Desanitize undoes Sanitize. A name that is not so encoded stays as it is.
func Desanitize(name string) string {
	if plain, err := url.QueryUnescape(name); err == nil {
		return plain
	}
	return name
}
