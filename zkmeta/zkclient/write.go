package zkclient

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/zurau-mq/zurau/zkmeta/zkpath"
)

// AnyVersion makes a set, delete or check unconditional.
const AnyVersion int32 = -1

const (
	// maxRequest is ZooKeeper's jute.maxbuffer less a request's headers.
	maxRequest = 1<<20 - 64
	// OpOverhead is the bytes that an operation's header, lengths and ACL add to a request.
	OpOverhead = 80
)

// Mode is the kind of a new znode. The flags combine.
type Mode int32

// The modes, with ZooKeeper's values.
const (
	Persistent Mode = 0
	Ephemeral  Mode = 1
	Sequential Mode = 2
)

type opKind uint8

const (
	opCreate opKind = iota
	opSet
	opDelete
	opCheck
	opFence // a check whose failure is ErrFenced
)

// Op is one step of a multi.
type Op struct {
	kind    opKind
	mode    Mode
	version int32
	Path    string
	Data    []byte
	// ACL, if set, replaces the access list that the session would give a new znode.
	ACL []ACL
}

// Action is what op does to its znode: "create", "set" or "delete". It is empty for a check.
func (op Op) Action() string {
	return map[opKind]string{opCreate: "create", opSet: "set", opDelete: "delete"}[op.kind]
}

// CreateOp creates a znode whose parent exists.
func CreateOp(path string, data []byte, mode Mode) Op {
	return Op{kind: opCreate, Path: path, Data: data, mode: mode}
}

// SetOp replaces the data of a znode at that version.
func SetOp(path string, data []byte, version int32) Op {
	return Op{kind: opSet, Path: path, Data: data, version: version}
}

// DeleteOp deletes a childless znode at that version.
func DeleteOp(path string, version int32) Op {
	return Op{kind: opDelete, Path: path, version: version}
}

// CheckOp fails its multi unless the znode is at that version.
func CheckOp(path string, version int32) Op {
	return Op{kind: opCheck, Path: path, version: version}
}

// FenceOp is a CheckOp whose failure is ErrFenced.
func FenceOp(path string, version int32) Op {
	return Op{kind: opFence, Path: path, version: version}
}

// Result is what an Op gave: the path that a create made, or the Stat after a set.
type Result struct {
	Path string
	Stat Stat
}

// Create makes a znode and returns its path, which ends in a number if it is sequential.
func (s *Session) Create(ctx context.Context, path string, data []byte, mode Mode) (string, error) {
	results, err := s.Multi(ctx, CreateOp(path, data, mode))
	if err != nil {
		return "", err
	}
	return results[0].Path, nil
}

// Set replaces the data of a znode at that version.
func (s *Session) Set(ctx context.Context, path string, data []byte, version int32) (Stat, error) {
	results, err := s.Multi(ctx, SetOp(path, data, version))
	if err != nil {
		return Stat{}, err
	}
	return results[0].Stat, nil
}

// Delete removes a childless znode at that version.
func (s *Session) Delete(ctx context.Context, path string, version int32) error {
	_, err := s.Multi(ctx, DeleteOp(path, version))
	return err
}

// Multi applies all ops or none. A *NodeError names the op that failed.
//
// When the reply is lost, the ops are sent again. If they then conflict, and
// the znodes are just as the ops would have left them, the first try counts as
// having succeeded. So ops without any condition may be applied twice, and a
// conflict may be with a later writer who built on the first try.
func (s *Session) Multi(ctx context.Context, ops ...Op) ([]Result, error) {
	for resent := false; ; resent = true {
		results, err := s.MultiOnce(ctx, ops)
		if errors.Is(err, ErrLost) {
			continue
		}
		if resent && IsRace(err) {
			return s.readBack(ctx, ops, err)
		}
		return results, err
	}
}

// MultiOnce is Multi for ops that must never be sent twice. After ErrLost they may
// or may not have been applied.
func (s *Session) MultiOnce(ctx context.Context, ops []Op) ([]Result, error) {
	if len(ops) == 0 {
		return nil, nil
	}
	requests := make([]any, len(ops))
	size := 0
	for i, op := range ops {
		if !zkpath.Valid(op.Path) && (op.mode&Sequential == 0 || !zkpath.Valid(op.Path+"0")) {
			return nil, nodeError(op.Path, i, ErrInvalidPath)
		}
		size += s.size(op)
		if size > maxRequest {
			return nil, nodeError(op.Path, i, ErrTooLarge)
		}
		requests[i] = s.request(op)
	}
	replies, err := attempt(ctx, s, ops[0].Path, func() ([]zk.MultiResponse, error) { return s.conn.Multi(requests...) })
	if i := slices.IndexFunc(replies, func(r zk.MultiResponse) bool { return r.Error != nil }); i >= 0 {
		failure := nodeError(ops[i].Path, i, replies[i].Error)
		if ops[i].kind == opFence && IsRace(failure) {
			failure.Err = ErrFenced
		}
		return nil, failure
	}
	if s.opts.OnWrite != nil && (err == nil || errors.Is(err, ErrLost)) {
		s.opts.OnWrite(ops)
	}
	if err != nil {
		return nil, err
	}
	results := make([]Result, len(replies))
	for i, reply := range replies {
		results[i].Path = strings.TrimPrefix(reply.String, s.chroot)
		if reply.Stat != nil {
			results[i].Stat = *reply.Stat
		}
	}
	return results, nil
}

// size is at least the bytes that ops take in a request.
func (s *Session) size(ops ...Op) int {
	n := 0
	for _, op := range ops {
		n += OpOverhead + len(s.chroot) + len(op.Path) + len(op.Data)
		for _, acl := range op.ACL {
			n += 12 + len(acl.Scheme) + len(acl.ID)
		}
	}
	return n
}

func (s *Session) request(op Op) any {
	path := s.Absolute(op.Path)
	switch op.kind {
	case opCreate:
		acl := op.ACL
		if acl == nil {
			acl = s.aclFor(op.Path)
		}
		return &zk.CreateRequest{Path: path, Data: op.Data, Acl: acl, Flags: int32(op.mode)}
	case opSet:
		return &zk.SetDataRequest{Path: path, Data: op.Data, Version: op.version}
	case opDelete:
		return &zk.DeleteRequest{Path: path, Version: op.version}
	default:
		return &zk.CheckVersionRequest{Path: path, Version: op.version}
	}
}

// readBack returns the results of ops if the tree shows their work, else conflict.
func (s *Session) readBack(ctx context.Context, ops []Op, conflict error) ([]Result, error) {
	last := map[string]Op{}
	var paths []string
	for _, op := range ops {
		if op.kind < opCheck && op.mode&Sequential == 0 {
			last[op.Path] = op
			paths = append(paths, op.Path)
		}
	}
	found, err := s.GetAll(ctx, paths)
	if err != nil {
		return nil, err
	}
	stats := map[string]Stat{}
	for i, path := range paths {
		if !s.shows(found[i], last[path]) {
			return nil, conflict
		}
		stats[path] = found[i].Value.Stat
	}
	// A multi in which only a check can fail has left no proof.
	if failed, _ := errors.AsType[*NodeError](conflict); last[failed.Path].Path == "" {
		return nil, conflict
	}
	results := make([]Result, len(ops))
	for i, op := range ops {
		results[i] = Result{Path: op.Path, Stat: stats[op.Path]}
	}
	return results, nil
}

// shows reports whether a znode is as op leaves it.
func (s *Session) shows(node Found[Node], op Op) bool {
	if op.kind == opDelete {
		return errors.Is(node.Err, ErrNoNode)
	}
	if node.Err != nil || !bytes.Equal(node.Value.Data, op.Data) {
		return false
	}
	stat := node.Value.Stat
	if op.kind == opSet {
		return op.version == AnyVersion || stat.Version == op.version+1
	}
	var owner int64
	if op.mode&Ephemeral != 0 {
		owner = s.id
	}
	return stat.Version == 0 && stat.EphemeralOwner == owner
}
