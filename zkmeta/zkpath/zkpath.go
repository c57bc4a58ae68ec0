// Package zkpath holds ZooKeeper's rules for paths, which the client side and
// the embedded server share. It has no state.
package zkpath

import "strings"

// ValidName reports whether Apache ZooKeeper takes name as one element of a path.
func ValidName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.ContainsFunc(name, forbidden)
}

// forbidden covers surrogate pairs, which is how Java sees every rune past
// U+FFFF, and U+FFFD, which is how Go sees invalid UTF-8.
func forbidden(r rune) bool {
	return r == '/' || r <= 0x1f || 0x7f <= r && r <= 0x9f || 0xd800 <= r && r <= 0xf8ff || r >= 0xfff0
}

// Valid reports whether path is absolute and made of valid names.
func Valid(path string) bool {
	rest, absolute := strings.CutPrefix(path, "/")
	if !absolute || rest == "" {
		return absolute
	}
	for name := range strings.SplitSeq(rest, "/") {
		if !ValidName(name) {
			return false
		}
	}
	return true
}

// Split returns the parent and the last name of an absolute path.
func Split(path string) (parent, name string) {
	i := strings.LastIndexByte(path, '/')
	return path[:max(i, 1)], path[i+1:]
}

// Join returns the path of a child. Unlike path.Join it cleans nothing, so a
// bad name stays bad instead of naming another znode.
func Join(parent, name string) string {
	if parent == "/" {
		return "/" + name
	}
	return parent + "/" + name
}
