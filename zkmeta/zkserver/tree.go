package zkserver

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/zurau-mq/zurau/zkmeta/zkpath"
)

// Create flags.
const (
	flagEphemeral  = 1
	flagSequential = 2
)

// tree is all znodes and sessions, in memory. Changes are made in transactions:
// begin, any number of changes, then commit or rollback.
type tree struct {
	root     *node
	size     int
	zxid     int64
	lastID   int64
	sessions map[int64]*session

	now  int64 // the open transaction's time
	undo []step

	// What the next commit to disk must hold.
	dirtyNodes    []*node
	dirtySessions []*session
}

// step is one change of the open transaction, with what undoes it.
type step struct {
	event eventType // 0 for a change that fires no watch
	path  string
	node  *node
	// before is the old content of the node, or of its parent for a create or delete.
	before content
}

// change is one write that a client asks for.
type change struct {
	op      int32
	path    string
	data    []byte
	acl     []aclEntry
	flags   int32
	version int32
}

func newTree() *tree { return &tree{sessions: map[int64]*session{}} }

// plant gives an empty tree the znodes that every ZooKeeper has.
func (t *tree) plant() {
	add := func(parent *node, name string, perms int32) *node {
		t.lastID++
		n := &node{id: t.lastID, parent: parent, name: name}
		n.data, n.acl = []byte{}, makeACL(aclEntry{perms, anyone()})
		if parent != nil {
			parent.created++
		}
		t.link(n)
		t.touch(n)
		return n
	}
	system := add(add(nil, "", permAll), "zookeeper", permAll)
	add(system, "quota", permAll)
	add(system, "config", permRead)
}

// find returns the znode at path, or nil.
func (t *tree) find(path string) *node {
	rest, absolute := strings.CutPrefix(path, "/")
	if !absolute {
		return nil
	}
	n := t.root
	for more := rest != ""; more && n != nil; {
		var name string
		name, rest, more = strings.Cut(rest, "/")
		n = n.child(name)
	}
	return n
}

// open returns the znode at path, if the client has any of perms on it.
func (t *tree) open(path string, client []identity, perms int32) (*node, code) {
	n := t.find(path)
	if n == nil {
		return nil, errNoNode
	}
	if !permits(n.acl, client, perms) {
		return nil, errNoAuth
	}
	return n, ok
}

func (t *tree) link(n *node) {
	t.size++
	n.deleted = false
	if n.parent == nil {
		t.root = n
		return
	}
	n.attach()
	if n.owner != 0 {
		t.sessions[n.owner].ephemerals[n] = struct{}{}
	}
}

func (t *tree) unlink(n *node) {
	t.size--
	n.deleted = true
	n.detach()
	if n.owner != 0 {
		delete(t.sessions[n.owner].ephemerals, n)
	}
}

func (t *tree) touch(n *node) {
	if !n.dirty {
		n.dirty = true
		t.dirtyNodes = append(t.dirtyNodes, n)
	}
}

func (t *tree) begin(nowMillis int64) {
	t.zxid++
	t.now = nowMillis
}

// commit closes the transaction and reports the events that it caused.
func (t *tree) commit(fire func(eventType, string)) {
	for _, s := range t.undo {
		t.touch(s.node)
		if s.event != 0 {
			fire(s.event, s.path)
		}
		if s.event == eventCreated || s.event == eventDeleted {
			t.touch(s.node.parent)
			parent, _ := zkpath.Split(s.path)
			fire(eventChildren, parent)
		}
	}
	t.forget()
}

func (t *tree) rollback() {
	for i := len(t.undo) - 1; i >= 0; i-- {
		switch s := t.undo[i]; s.event {
		case eventCreated:
			t.unlink(s.node)
			s.node.parent.content = s.before
		case eventDeleted:
			t.link(s.node)
			s.node.parent.content = s.before
		default:
			s.node.content = s.before
		}
	}
	t.zxid--
	t.forget()
}

func (t *tree) forget() {
	clear(t.undo)
	t.undo = t.undo[:0]
}

// apply makes one change for a client, and writes its result.
func (t *tree) apply(c *change, owner int64, client []identity, out *writer) code {
	switch c.op {
	case opCreate, opCreate2:
		return t.create(c, owner, client, out)
	case opDelete:
		return t.delete(c, client)
	case opSetACL:
		return t.setACL(c, client, out)
	}
	if !zkpath.Valid(c.path) {
		return errBadArguments
	}
	perms := int32(permWrite)
	if c.op == opCheck {
		perms = permRead
	}
	n, err := t.open(c.path, client, perms)
	switch {
	case err != ok:
		return err
	case !matches(c.version, n.version):
		return errBadVersion
	case c.op == opSetData:
		t.undo = append(t.undo, step{eventData, c.path, n, n.content})
		n.data, n.mzxid, n.mtime = bytes.Clone(c.data), t.zxid, t.now
		n.version++
		out.stat(n)
	}
	return ok
}

func matches(expected, version int32) bool { return expected == -1 || expected == version }

// maxDepth bounds the work of finding a znode's path.
const maxDepth = 256

func (t *tree) create(c *change, owner int64, client []identity, out *writer) code {
	if c.flags&^(flagEphemeral|flagSequential) != 0 {
		return errUnimplemented
	}
	if !strings.HasPrefix(c.path, "/") || strings.Count(c.path, "/") > maxDepth {
		return errBadArguments
	}
	list, err := resolveACL(c.acl, client)
	if err != ok {
		return err
	}
	parentPath, _ := zkpath.Split(c.path)
	parent, err := t.open(parentPath, client, permCreate)
	if err != ok {
		return err
	}
	path := c.path
	if c.flags&flagSequential != 0 {
		path = fmt.Sprintf("%s%010d", path, parent.created)
	}
	_, name := zkpath.Split(path)
	switch {
	case !zkpath.Valid(path):
		return errBadArguments
	case path == "/" || parent.child(name) != nil:
		return errNodeExists
	case parent.owner != 0:
		return errEphemeralParent
	}
	t.lastID++
	n := &node{id: t.lastID, parent: parent, name: strings.Clone(name), czxid: t.zxid, ctime: t.now}
	n.content = content{data: bytes.Clone(c.data), acl: list, mzxid: t.zxid, pzxid: t.zxid, mtime: t.now}
	if c.flags&flagEphemeral != 0 {
		n.owner = owner
	}
	t.undo = append(t.undo, step{eventCreated, path, n, parent.content})
	parent.created++
	parent.pzxid = t.zxid
	t.link(n)
	out.string(path)
	if c.op == opCreate2 {
		out.stat(n)
	}
	return ok
}

func (t *tree) delete(c *change, client []identity) code {
	if !strings.HasPrefix(c.path, "/") || isSystem(c.path) {
		return errBadArguments
	}
	parentPath, _ := zkpath.Split(c.path)
	if _, err := t.open(parentPath, client, permDelete); err != ok {
		return err
	}
	n := t.find(c.path)
	switch {
	case n == nil:
		return errNoNode
	case !matches(c.version, n.version):
		return errBadVersion
	case n.childCount() > 0:
		return errNotEmpty
	}
	t.remove(n, c.path)
	return ok
}

func isSystem(path string) bool {
	return path == "/" || path == "/zookeeper" || path == "/zookeeper/quota" || path == "/zookeeper/config"
}

func (t *tree) remove(n *node, path string) {
	t.undo = append(t.undo, step{eventDeleted, path, n, n.parent.content})
	n.parent.pzxid = t.zxid
	t.unlink(n)
}

func (t *tree) setACL(c *change, client []identity, out *writer) code {
	if !zkpath.Valid(c.path) {
		return errBadArguments
	}
	list, err := resolveACL(c.acl, client)
	if err != ok {
		return err
	}
	n, err := t.open(c.path, client, permAdmin)
	if err != ok {
		return err
	}
	if !matches(c.version, n.aversion) {
		return errBadVersion
	}
	t.undo = append(t.undo, step{node: n, before: n.content})
	n.acl = list
	n.aversion++
	out.stat(n)
	return ok
}
