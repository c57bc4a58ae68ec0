package zkclient

import (
	"errors"
	"fmt"

	"github.com/go-zookeeper/zk"
)

// The causes of failure that callers tell apart, with errors.Is.
var (
	ErrNoNode      = errors.New("no such znode")
	ErrNodeExists  = errors.New("the znode exists")
	ErrBadVersion  = errors.New("the znode was changed by someone else")
	ErrNotEmpty    = errors.New("the znode has children")
	ErrNoAuth      = errors.New("ZooKeeper's ACL denies access")
	ErrInvalidPath = errors.New("not a valid znode path")
	ErrTooLarge    = errors.New("the write exceeds ZooKeeper's limit of 1 MiB")
	ErrFenced      = errors.New("another controller has been elected")
	ErrLost        = errors.New("the connection to ZooKeeper was lost")
	ErrUnreachable = errors.New("cannot reach ZooKeeper")
	ErrLogin       = errors.New("the SASL login failed")
	ErrExpired     = errors.New("the ZooKeeper session has expired")
	ErrClosed      = errors.New("the ZooKeeper session is closed")
)

// NodeError is a failure that concerns one znode, not the session.
type NodeError struct {
	Path string
	// Op is the position of the failed operation in its multi.
	Op  int
	Err error
}

func (e *NodeError) Error() string { return fmt.Sprintf("znode %q: %v", e.Path, e.Err) }

func (e *NodeError) Unwrap() error { return e.Err }

// nodeError turns the library's answer about path into this package's error.
func nodeError(path string, op int, err error) *NodeError {
	switch {
	case errors.Is(err, zk.ErrNoNode):
		err = ErrNoNode
	case errors.Is(err, zk.ErrNodeExists):
		err = ErrNodeExists
	case errors.Is(err, zk.ErrBadVersion):
		err = ErrBadVersion
	case errors.Is(err, zk.ErrNotEmpty):
		err = ErrNotEmpty
	case errors.Is(err, zk.ErrNoAuth):
		err = ErrNoAuth
	}
	return &NodeError{Path: path, Op: op, Err: err}
}

// IsNodeError reports whether err concerns one znode, not the session.
func IsNodeError(err error) bool {
	_, ok := errors.AsType[*NodeError](err)
	return ok
}

// IsRace reports whether a write lost to another writer, so that it is worth
// reading again and retrying.
func IsRace(err error) bool {
	return errors.Is(err, ErrNodeExists) || errors.Is(err, ErrBadVersion) ||
		errors.Is(err, ErrNoNode) || errors.Is(err, ErrNotEmpty)
}

// Ignore returns err, or nil if err is harmless.
func Ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}
