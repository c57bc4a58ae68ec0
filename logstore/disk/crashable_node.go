package disk

import (
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"time"
)

// node is a file or directory of a Crashable: its state as programs see it, its
// state on the device, and the changes that lead from the latter to the former.
type node struct {
	modTime time.Time

	entries, syncedEntries map[string]*node // nil for a file
	namings                []naming

	data, syncedData []byte
	edits            []edit
	lost             bool // a failed sync dropped edits
	unlinked         bool
	mappings         []*memMapping
}

// naming is one atomic change of a directory: it drops a name, sets one, or both.
type naming struct {
	drop, set string
	node      *node
}

func (c naming) apply(entries map[string]*node) {
	// A rename whose source's creation was lost must not drop an older file.
	if entries[c.drop] == c.node {
		delete(entries, c.drop)
	}
	if c.set != "" {
		entries[c.set] = c.node
	}
}

// edit is a write of data at an offset, or without data a truncation there.
type edit struct {
	at   int64
	data []byte
}

func (e edit) apply(content []byte) []byte {
	if gap := e.at + int64(len(e.data)) - int64(len(content)); gap > 0 {
		content = append(content, make([]byte, gap)...)
	}
	if e.data == nil {
		return content[:e.at]
	}
	copy(content[e.at:], e.data)
	return content
}

func newDirectory() *node {
	return &node{modTime: time.Now(), entries: map[string]*node{}, syncedEntries: map[string]*node{}}
}

func (n *node) isDir() bool { return n.entries != nil }

func (n *node) rename(c naming) {
	c.apply(n.entries)
	n.namings = append(n.namings, c)
	n.modTime = time.Now()
}

func (n *node) edit(e edit) {
	if e.data == nil && e.at < int64(len(n.data)) {
		clear(n.data[e.at:])
		n.show(e.at, n.data[e.at:])
	}
	n.data = e.apply(n.data)
	n.show(e.at, e.data)
	n.edits = append(n.edits, e)
	n.modTime = time.Now()
}

// show copies changed bytes into the file's mappings.
func (n *node) show(at int64, data []byte) {
	for _, m := range n.mappings {
		if at < int64(len(m.bytes)) {
			copy(m.bytes[at:], data)
		}
	}
}

func (n *node) sync() {
	for _, c := range n.namings {
		c.apply(n.syncedEntries)
	}
	for _, e := range n.edits {
		n.syncedData = e.apply(n.syncedData)
	}
	n.namings, n.edits = nil, nil
}

// visit calls f for n and all below it.
func (n *node) visit(f func(*node)) {
	f(n)
	for _, child := range n.entries {
		child.visit(f)
	}
}

func (n *node) bytes() (total int64) {
	n.visit(func(m *node) { total += int64(len(m.data)) })
	return total
}

func (n *node) info(name string) fs.FileInfo {
	info := memInfo{name: name, size: int64(len(n.data)), mode: 0o644, modTime: n.modTime}
	if n.isDir() {
		info.mode = fs.ModeDir | 0o755
	}
	return info
}

type memInfo struct {
	name    string
	size    int64
	mode    fs.FileMode
	modTime time.Time
}

func (i memInfo) Name() string       { return i.name }
func (i memInfo) Size() int64        { return i.size }
func (i memInfo) Mode() fs.FileMode  { return i.mode }
func (i memInfo) ModTime() time.Time { return i.modTime }
func (i memInfo) IsDir() bool        { return i.mode.IsDir() }
func (i memInfo) Sys() any           { return nil }

// powerCut builds the tree that a machine finds when it comes back.
type powerCut struct {
	random    *rand.Rand // nil loses all that was not synced
	survivors map[*node]*node
}

// survive returns what is left of n, or nil if that already has another name.
func (p powerCut) survive(n *node) *node {
	if p.survivors[n] != nil {
		return nil
	}
	left := &node{modTime: n.modTime}
	p.survivors[n] = left
	if !n.isDir() {
		left.syncedData = p.content(n)
		left.data = slices.Clone(left.syncedData)
		return left
	}
	entries := maps.Clone(n.syncedEntries)
	for _, c := range share(p.random, n.namings) {
		c.apply(entries)
	}
	left.entries = map[string]*node{}
	for _, name := range slices.Sorted(maps.Keys(entries)) { // in order, for the seed's sake
		if child := p.survive(entries[name]); child != nil {
			left.entries[name] = child
		}
	}
	left.syncedEntries = maps.Clone(left.entries)
	return left
}

func (p powerCut) content(n *node) []byte {
	const sector = 512
	var pieces []edit
	for _, e := range n.edits {
		for int64(len(e.data)) > sector-e.at%sector {
			size := sector - e.at%sector
			pieces = append(pieces, edit{e.at, e.data[:size]})
			e = edit{e.at + size, e.data[size:]}
		}
		pieces = append(pieces, e)
	}
	content := slices.Clone(n.syncedData)
	for _, e := range share(p.random, pieces) {
		content = e.apply(content)
	}
	// The length may have reached the device without the bytes.
	if p.random != nil && len(content) < len(n.data) && p.random.IntN(4) == 0 {
		content = edit{at: int64(len(n.data))}.apply(content)
	}
	return content
}

// share picks the changes that reached the device.
func share[T any](random *rand.Rand, changes []T) []T {
	if random == nil || len(changes) == 0 {
		return nil
	}
	switch random.IntN(4) {
	case 0:
		return nil
	case 1:
		return changes
	case 2:
		return changes[:random.IntN(len(changes)+1)]
	}
	return slices.DeleteFunc(slices.Clone(changes), func(T) bool { return random.IntN(3) == 0 })
}
