package zkserver

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
)

// These tests hold for Apache ZooKeeper too: ZURAU_TEST_ZOOKEEPER=HOST:PORT runs them there.

func TestConformanceData(t *testing.T) {
	c, root := subject(t)
	for name, data := range map[string][]byte{"/null": nil, "/empty": {}, "/größe": []byte("x"), "/big": make([]byte, 1_000_000)} {
		equal(t, c.must(create(root+name, data, 0)).string(), root+name)
		r := c.must(look(opGetData, root+name, false))
		equal(t, r.buffer(), data)
		equal(t, r.stat().Length, int32(len(data)))
	}
	made := c.stat(root + "/null")
	equal(t, made, stat{Czxid: made.Czxid, Mzxid: made.Czxid, Pzxid: made.Czxid, Ctime: made.Ctime, Mtime: made.Ctime})
	after := c.must(set(root+"/null", "abc", 0)).stat()
	equal(t, after, stat{Czxid: made.Czxid, Mzxid: c.zxid, Pzxid: made.Czxid, Ctime: made.Ctime, Mtime: after.Mtime, Version: 1, Length: 3})
	equal(t, c.must(set(root+"/null", "abc", -1)).stat().Version, 2)

	r := c.must(request{opCreate2, create(root+"/two", nil, 0).body})
	equal(t, r.string(), root+"/two")
	equal(t, r.stat(), c.stat(root+"/two"))
}

func TestConformanceErrors(t *testing.T) {
	c, root := subject(t)
	c.must(create(root+"/e", nil, flagEphemeral))
	for _, row := range []struct {
		want code
		request
	}{
		{errNodeExists, create(root, nil, 0)},
		{errNodeExists, create("/", nil, 0)},
		{errNoNode, create(root+"/a/b", nil, 0)},
		{errEphemeralParent, create(root+"/e/child", nil, 0)},
		{errBadArguments, create("relative", nil, 0)},
		{errBadArguments, create(root+"/", nil, 0)},
		{errBadArguments, create(root+"/..", nil, 0)},
		{errBadArguments, create(root+"/a\x01", nil, 0)},
		{errBadArguments, create(root+"/😀", nil, 0)},
		{errInvalidACL, createWith(root+"/a", nil, 0)},
		{errInvalidACL, createWith(root+"/a", nil, 0, aclEntry{permAll, identity{"auth", ""}})},
		{errInvalidACL, createWith(root+"/a", nil, 0, aclEntry{permAll, identity{"world", "me"}})},
		{errInvalidACL, createWith(root+"/a", nil, 0, aclEntry{permAll, identity{"digest", "nohash"}})},
		{errInvalidACL, createWith(root+"/a", nil, 0, aclEntry{permAll, identity{"unknown", "x"}})},
		{errNoNode, set(root+"/a", "", -1)},
		{errBadVersion, set(root, "", 1)},
		{errNoNode, remove(root+"/a", -1)},
		{errBadVersion, remove(root, 1)},
		{errNotEmpty, remove(root, 0)},
		{errBadArguments, remove("/zookeeper", -1)},
		{errNoNode, look(opExists, root+"/a", false)},
		{errNoNode, look(opGetData, root+"/a", false)},
		{errNoNode, look(opGetChildren2, root+"/a", false)},
		{errNoNode, request{opGetACL, pack(root + "/a")}},
	} {
		if got, _ := c.do(row.request); got != row.want {
			t.Errorf("request %d %q gave %d, want %d", row.op, row.body, got, row.want)
		}
	}
}

func children(r *reader) (names []string) {
	for range r.count() {
		names = append(names, r.string())
	}
	slices.Sort(names)
	return names
}

func TestConformanceChildrenAndSequences(t *testing.T) {
	c, root := subject(t)
	c.must(create(root+"/plain", nil, 0))
	equal(t, c.must(create(root+"/n_", nil, flagSequential)).string(), root+"/n_0000000001")
	c.must(remove(root+"/n_0000000001", 0))
	deleted := c.zxid
	parent := c.stat(root)
	equal(t, []int64{int64(parent.Cversion), int64(parent.Children), int64(parent.Version), parent.Pzxid}, []int64{3, 1, 0, deleted})
	equal(t, c.must(create(root+"/", nil, flagSequential|flagEphemeral)).string(), root+"/0000000002")

	want := []string{"0000000002"}
	for i := range 3 * fewChildren {
		want = append(want, fmt.Sprintf("c%02d", i))
		c.must(create(root+"/"+want[i+1], nil, 0))
	}
	c.must(remove(root+"/plain", -1))
	equal(t, children(c.must(look(opGetChildren, root, false))), want)
	r := c.must(look(opGetChildren2, root, false))
	equal(t, children(r), want)
	equal(t, r.stat(), c.stat(root))
}

func TestConformanceMulti(t *testing.T) {
	c, root := subject(t)
	r := c.must(multi(create(root+"/a", nil, 0), set(root+"/a", "x", 0), check(root+"/a", 1),
		create(root+"/s", nil, flagSequential), create(root+"/b", nil, 0), remove(root+"/b", 0)))
	a := c.stat(root + "/a")
	equal(t, writer(r.rest), pack(opCreate, false, 0, root+"/a",
		opSetData, false, 0, a.Czxid, a.Czxid, a.Ctime, a.Mtime, 1, 0, 0, int64(0), 1, 0, a.Czxid,
		opCheck, false, 0, opCreate, false, 0, root+"/s0000000001", opCreate, false, 0, root+"/b", opDelete, false, 0, -1, true, -1))
	equal(t, writer(c.must(multi()).rest), pack(-1, true, -1))

	before := c.must(look(opGetChildren2, root, true))
	c.must(look(opGetData, root+"/a", true))
	r = c.must(multi(set(root+"/a", "y", -1), remove(root+"/a", -1), create(root+"/c", nil, flagEphemeral), check(root, 9), remove(root, -1)))
	equal(t, writer(r.rest), pack(-1, false, 0, 0, -1, false, 0, 0, -1, false, 0, 0, -1, false, -103, -103, -1, false, -2, -2, -1, true, -1))
	after := c.must(look(opGetChildren2, root, false))
	equal(t, children(after), children(before))
	equal(t, after.stat(), before.stat())
	equal(t, c.stat(root+"/a"), a)
	c.wantEvents()
}

func TestConformanceWatches(t *testing.T) {
	c, root := subject(t)
	other, a := open(t, c.addr), root+"/a"

	c.want(errNoNode, look(opGetData, a, true))
	c.want(errNoNode, look(opGetChildren, a, true))
	other.must(create(a, nil, 0))
	other.must(remove(a, -1))
	c.wantEvents()

	c.want(errNoNode, look(opExists, a, true))
	c.must(look(opGetChildren, root, true))
	other.must(create(a, nil, 0))
	c.wantEvents(event{eventCreated, a}, event{eventChildren, root})

	// A watch fires once, however often it was set, and before the reply that shows the change.
	c.must(look(opGetData, a, true))
	c.must(look(opExists, a, true))
	c.must(look(opGetChildren2, a, true))
	c.must(set(a, "1", -1))
	equal(t, len(c.events), 1)
	other.must(set(a, "2", -1))
	c.wantEvents(event{eventData, a})

	c.must(look(opGetData, a, true))
	c.must(look(opGetData, root, true))
	c.must(look(opGetChildren, root, true))
	other.must(request{opSetACL, pack(a, []aclEntry{{permAll, anyone()}}, -1)})
	other.must(remove(a, -1))
	c.wantEvents(event{eventDeleted, a}, event{eventChildren, root})
}

func TestConformanceSetWatches(t *testing.T) {
	c, root := subject(t)
	for _, name := range []string{"/same", "/changed", "/gone", "/parent"} {
		c.must(create(root+name, nil, 0))
	}
	seen := c.zxid
	c.must(multi(set(root+"/changed", "x", -1), remove(root+"/gone", -1), create(root+"/parent/child", nil, 0), create(root+"/born", nil, 0)))
	c = c.resume(c.addr)
	c.frame(pack(-8, opSetWatches, seen, 3, root+"/same", root+"/changed", root+"/gone",
		2, root+"/born", root+"/unborn", 3, root+"/parent", root+"/same", root+"/gone"))
	xid, result, _, err := c.reply()
	equal(t, []any{xid, result, err}, []any{int32(-8), ok, nil})
	c.wantEvents(event{eventData, root + "/changed"}, event{eventDeleted, root + "/gone"}, event{eventCreated, root + "/born"},
		event{eventChildren, root + "/parent"}, event{eventDeleted, root + "/gone"})

	c.must(multi(set(root+"/same", "x", -1), create(root+"/unborn", nil, 0), create(root+"/same/child", nil, 0)))
	c.wantEvents(event{eventData, root + "/same"}, event{eventCreated, root + "/unborn"}, event{eventChildren, root + "/same"})
}

func TestConformancePipelinedRepliesKeepTheirOrder(t *testing.T) {
	c, root := subject(t)
	first := c.xid + 1
	for i := range int32(300) {
		c.send(set(root, fmt.Sprint(i), i))
		c.send(look(opGetData, root, false))
	}
	for i := range int32(600) {
		xid, result, body, err := c.reply()
		equal(t, []any{xid, result, err}, []any{first + i, ok, nil})
		if i%2 == 1 {
			equal(t, body.string(), fmt.Sprint(i/2))
		}
	}
	c.frame(pack(-2, opPing))
	xid, result, _, err := c.reply()
	equal(t, []any{xid, result, err}, []any{int32(-2), ok, nil})
}

func TestConformanceSessions(t *testing.T) {
	c, root := subject(t)
	owner := open(t, c.addr)
	equal(t, len(owner.password), passwordSize)
	owner.must(create(root+"/e", nil, flagEphemeral))
	equal(t, c.must(look(opExists, root+"/e", true)).stat().Owner, owner.id)

	thief := dial(t, c.addr)
	thief.handshake(0, 30_000, owner.id, make([]byte, passwordSize))
	equal(t, []int64{thief.id, int64(thief.timeout)}, []int64{0, 0})
	thief.wantHangUp()

	moved := owner.resume(c.addr)
	equal(t, moved.id, owner.id)
	owner.wantHangUp()
	c.wantEvents()

	moved.must(request{op: opClose})
	moved.wantHangUp()
	c.wantEvents(event{eventDeleted, root + "/e"})
	equal(t, owner.resume(c.addr).id, 0)

	ahead := dial(t, c.addr)
	ahead.frame(pack(0, int64(1)<<62, 30_000, int64(0), make([]byte, passwordSize)))
	_, err := ahead.next()
	equal(t, err, io.EOF)

	// A client that sends no read-only byte gets a reply that it can read.
	old := dial(t, c.addr)
	old.frame(pack(0, int64(0), 1<<30, int64(0), make([]byte, passwordSize)))
	r := must(old.next())
	if _, timeout := r.int32(), r.int32(); timeout <= 0 || timeout == 1<<30 {
		t.Errorf("a timeout of twelve days became %d ms", timeout)
	}
}

func TestConformanceSilenceExpiresASession(t *testing.T) {
	c, root := subject(t)
	silent := dial(t, c.addr)
	silent.handshake(0, 1, 0, make([]byte, passwordSize))
	silent.must(create(root+"/e", nil, flagEphemeral))
	eventually(t, "the ephemeral znode is gone", func() bool {
		result, _ := c.do(look(opExists, root+"/e", false))
		return result == errNoNode
	})
	silent.wantHangUp()
	equal(t, silent.resume(c.addr).id, 0)
}

func TestConformanceACLs(t *testing.T) {
	c, root := subject(t)
	stranger, private, shared := open(t, c.addr), root+"/private", root+"/shared"
	c.digest("super:secret")
	stranger.digest("super:guess")
	creator := aclEntry{permAll, identity{"auth", ""}}
	c.must(createWith(private, nil, 0, creator))
	c.must(createWith(shared, nil, 0, creator, creator, aclEntry{permRead, anyone()}))
	c.must(create(shared+"/child", nil, 0))

	getACL := request{opGetACL, pack(shared)}
	equal(t, c.must(getACL).acl(), []aclEntry{{permAll, identity{"digest", "super:lK75jTNcA+U9vtVEw5vB51mj/w4="}}, {permRead, anyone()}})
	equal(t, stranger.must(getACL).acl()[0].id, "super:x")
	stranger.must(look(opGetData, shared, false))
	openUp := func(version int) request {
		return request{opSetACL, pack(shared, []aclEntry{{permAll, anyone()}}, version)}
	}
	for _, denied := range []request{
		look(opGetData, private, false), look(opGetChildren, private, false), {opGetACL, pack(private)},
		set(shared, "", -1), create(shared+"/new", nil, 0), remove(shared+"/child", -1), openUp(-1),
	} {
		stranger.want(errNoAuth, denied)
	}
	equal(t, writer(stranger.must(multi(check(private, -1))).rest), pack(-1, false, -102, -102, -1, true, -1))

	// Identities belong to the connection, not the session.
	c = c.resume(c.addr)
	c.want(errNoAuth, look(opGetData, private, false))
	c.digest("super:secret")
	c.want(errBadVersion, openUp(1))
	equal(t, c.must(openUp(0)).stat().Aversion, 1)
	stranger.must(set(shared, "", -1))
}

func TestConformanceBadRequestsEndOnlyTheirConnection(t *testing.T) {
	c, root := subject(t)
	unknown := open(t, c.addr)
	unknown.want(errUnimplemented, request{op: 9999})
	unknown.wantHangUp()

	scheme := open(t, c.addr)
	scheme.want(errAuthFailed, request{opAuth, pack(0, "unknown", "x")})
	scheme.wantHangUp()

	for _, length := range []int{1<<20 + 1024, -5} {
		oversized := open(t, c.addr)
		must(oversized.Write(pack(length)))
		oversized.wantHangUp()
	}
	cut := open(t, c.addr)
	cut.want(errMarshalling, request{opCreate, pack(root+"/cut", 1000)})
	c.want(errNoNode, look(opExists, root+"/cut", false))
}

func TestConformanceSrvr(t *testing.T) {
	c, _ := subject(t)
	probe := dial(t, c.addr)
	must(probe.Write([]byte("srvr")))
	answer := string(must(io.ReadAll(probe)))
	for _, line := range []string{"Zookeeper version: 3.", "\nZxid: 0x", "\nMode: ", "\nNode count: "} {
		if !strings.Contains(answer, line) {
			t.Errorf("%q lacks %q", answer, line)
		}
	}
}
