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

// change is one write that a client asks for.
type change struct {
	op      int32
	path    string
	data    []byte
	acl     []aclEntry
	flags   int32
	version int32
}

func (r *reader) change(op int32) change {
	c := change{op: op, path: r.string()}
	switch op {
	case opCreate, opCreate2:
		c.data, c.acl, c.flags = r.buffer(), r.acl(), r.int32()
	case opSetData:
		c.data, c.version = r.buffer(), r.int32()
	case opSetACL:
		c.acl, c.version = r.acl(), r.int32()
	default:
		c.version = r.int32()
	}
	return c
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
