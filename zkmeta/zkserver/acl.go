package zkserver

import (
	"bytes"
	"crypto/sha1"
	"encoding/base64"
	"slices"
	"strings"
	"unique"
)

// Permissions.
const (
	permRead = 1 << iota
	permWrite
	permCreate
	permDelete
	permAdmin
	permAll = 1<<iota - 1
)

// maxACL is the most entries that one znode's ACL may have.
const maxACL = 256

// identity is someone that a connection has proved to be.
type identity struct{ scheme, id string }

type aclEntry struct {
	perms int32
	identity
}

// acl is a list of entries in its wire encoding. Znodes share equal lists.
type acl = unique.Handle[string]

func anyone() identity { return identity{"world", "anyone"} }

// digestIdentity is ZooKeeper's: the user, and the SHA-1 of "user:password".
func digestIdentity(credentials []byte) identity {
	user, _, _ := bytes.Cut(credentials, []byte(":"))
	sum := sha1.Sum(credentials)
	return identity{"digest", string(user) + ":" + base64.StdEncoding.EncodeToString(sum[:])}
}

func (r *reader) acl() []aclEntry {
	var entries []aclEntry
	for n := r.count(); n > 0 && !r.short; n-- {
		entries = append(entries, aclEntry{r.int32(), identity{r.string(), r.string()}})
	}
	return entries
}

func (w *writer) acl(entries []aclEntry) {
	w.int32(int32(len(entries)))
	for _, e := range entries {
		w.int32(e.perms)
		w.string(e.scheme)
		w.string(e.id)
	}
}

func makeACL(entries ...aclEntry) acl {
	w := make(writer, 0, 128)
	w.acl(entries)
	return unique.Make(string(w))
}

// resolveACL checks the entries that a client asks for, and replaces the
// scheme "auth" with who that client is.
func resolveACL(asked []aclEntry, client []identity) (acl, code) {
	if len(asked) == 0 || len(asked) > maxACL {
		return acl{}, errInvalidACL
	}
	var entries []aclEntry
	for i, e := range asked {
		switch {
		case slices.Contains(asked[:i], e):
		case e.scheme == "auth" && len(client) > 0:
			for _, who := range client {
				entries = append(entries, aclEntry{e.perms, who})
			}
		case e.identity == anyone(), e.scheme == "x509" && e.id != "",
			e.scheme == "digest" && strings.Count(strings.TrimRight(e.id, ":"), ":") == 1:
			entries = append(entries, e)
		default:
			return acl{}, errInvalidACL
		}
	}
	if len(entries) > maxACL {
		return acl{}, errInvalidACL
	}
	return makeACL(entries...), ok
}

// permits reports whether the client has any of perms.
func permits(list acl, client []identity, perms int32) bool {
	r := reader{rest: []byte(list.Value())}
	for range r.count() {
		granted, scheme, id := r.int32(), r.buffer(), r.buffer()
		if granted&perms == 0 {
			continue
		}
		if string(scheme) == "world" {
			return true
		}
		for _, who := range client {
			if who.scheme == string(scheme) && who.id == string(id) {
				return true
			}
		}
	}
	return false
}

// visibleACL hides password hashes from all but the znode's administrators.
func visibleACL(list acl, client []identity) []aclEntry {
	entries := (&reader{rest: []byte(list.Value())}).acl()
	if permits(list, client, permAdmin) {
		return entries
	}
	for i, e := range entries {
		if user, _, _ := strings.Cut(e.id, ":"); e.scheme == "digest" {
			entries[i].id = user + ":x"
		}
	}
	return entries
}
