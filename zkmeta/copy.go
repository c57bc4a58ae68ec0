package zkmeta

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/zurau-mq/zurau/zkmeta/zkpath"
)

// systemPath is ZooKeeper's own, in a tree without a chroot.
const systemPath = "/zookeeper"

var errUnfinishedCopy = errors.New("a copy into this tree has not finished; if it was interrupted, copy again to another chroot, or delete the tree first")

// copied is a znode of the source.
type copied struct {
	Node
	path string
	acl  []zk.ACL
}

// Copy writes a stopped cluster's tree into an empty one, and returns how many
// znodes it holds. The source is not changed, and no broker starts on the
// target before the copy is whole.
//
// Znode versions that count something are restored, notifications are left out,
// and offsets keep their meaning. ACLs are the source's, unless to sets its own.
func Copy(ctx context.Context, from, to *Session) (int, error) {
	if err := to.checkEmpty(ctx); err != nil {
		return 0, fmt.Errorf("the target %s: %w", to.opts.Connect, err)
	}
	source, err := from.snapshot(ctx, !to.opts.SetACL)
	if err != nil {
		return 0, fmt.Errorf("the source %s: %w", from.opts.Connect, err)
	}
	last, err := to.fill(ctx, source)
	if err != nil {
		return 0, fmt.Errorf("the target %s: %w", to.opts.Connect, err)
	}
	if err := from.checkUnchanged(ctx, source); err != nil {
		return 0, fmt.Errorf("the source %s: %w", from.opts.Connect, err)
	}
	if _, err := to.Multi(ctx, last...); err != nil {
		return 0, fmt.Errorf("the target %s: %w", to.opts.Connect, err)
	}
	return len(source.nodes), nil
}

// topLevel returns the root's children, without ZooKeeper's own.
func (s *Session) topLevel(ctx context.Context) ([]string, error) {
	if err := s.Sync(ctx); err != nil {
		return nil, err
	}
	paths, err := s.childPaths(ctx, "/")
	return slices.DeleteFunc(paths, func(path string) bool { return s.absolute(path) == systemPath }), err
}

func (s *Session) checkEmpty(ctx context.Context) error {
	used, err := s.topLevel(ctx)
	if err != nil || len(used) == 0 {
		return err
	}
	if err := s.checkNoCopy(ctx); err != nil {
		return err
	}
	return fmt.Errorf("it is in use: it has %s; name an empty chroot, as in HOST:PORT/kafka", used[0])
}

func (s *Session) checkNoCopy(ctx context.Context) error {
	_, err := s.Stat(ctx, copyingPath)
	if err == nil {
		return errUnfinishedCopy
	}
	return ignore(err, ErrNoNode)
}

// snapshot is all that a copy writes.
type snapshot struct {
	nodes  []copied // parents first
	stamps []Op
}

func (s *Session) snapshot(ctx context.Context, withACLs bool) (snapshot, error) {
	if _, err := s.Cluster(ctx); errors.Is(err, ErrNoNode) {
		return snapshot{}, fmt.Errorf("it holds no cluster (is a chroot missing?): %w", err)
	} else if err != nil {
		return snapshot{}, err
	}
	top, err := s.topLevel(ctx)
	if err != nil {
		return snapshot{}, err
	}
	// A running cluster is refused before its whole tree is read.
	if ids, err := s.List(ctx, BrokersPath); err != nil {
		return snapshot{}, err
	} else if len(ids) > 0 {
		return snapshot{}, fmt.Errorf("the cluster is running: stop broker %s first (one that was killed stays registered until its session expires)", strings.Join(ids, ", "))
	}
	levels, err := s.descend(ctx, top)
	if err != nil {
		return snapshot{}, err
	}
	paths := slices.DeleteFunc(append(top, slices.Concat(levels...)...), leftOut)
	nodes, err := readPresent(ctx, paths, func(ctx context.Context, path string) (copied, error) {
		return s.readCopied(ctx, path, withACLs)
	})
	if err != nil {
		return snapshot{}, err
	}
	stamps, err := s.stampsForCopy(ctx)
	return snapshot{nodes, stamps}, err
}

// leftOut reports whether a znode has no place in a copy. A sequence starts
// from zero there, so old notifications would hide newer ones with lower numbers.
func leftOut(path string) bool {
	switch parent, _ := zkpath.Split(path); parent {
	case ConfigChangesPath, ISRChangesPath, LogDirEventsPath, literalChangesPath, prefixedChangesPath:
		return true
	}
	return path == offsetTimesPath || strings.HasPrefix(path, offsetTimesPath+"/")
}

func (s *Session) readCopied(ctx context.Context, path string, withACL bool) (copied, error) {
	node, err := s.Get(ctx, path)
	if err != nil {
		return copied{}, err
	}
	if node.Stat.EphemeralOwner != 0 {
		return copied{}, fmt.Errorf("a broker or consumer is running: it holds %s", path)
	}
	c := copied{Node: node, path: path}
	if !withACL {
		return c, nil
	}
	c.acl, err = s.getACL(ctx, path)
	// ZooKeeper shows password hashes only to a znode's administrators.
	if slices.ContainsFunc(c.acl, func(e zk.ACL) bool { return e.Scheme == "digest" && strings.HasSuffix(e.ID, ":x") }) {
		err = nodeError(path, 0, ErrNoAuth)
	}
	return c, err
}

// checkUnchanged fails if a broker has started since the snapshot, even if it has stopped again.
func (s *Session) checkUnchanged(ctx context.Context, source snapshot) error {
	if err := s.Sync(ctx); err != nil {
		return err
	}
	now, err := s.Stat(ctx, BrokersPath)
	i := slices.IndexFunc(source.nodes, func(n copied) bool { return n.path == BrokersPath })
	if err == nil && (i < 0 || now.Pzxid != source.nodes[i].Stat.Pzxid) {
		return errors.New("a broker started during the copy, so the target was left unfinished")
	}
	return ignore(err, ErrNoNode)
}

// fill writes all but the cluster's id, and returns the ops that finish the copy.
func (s *Session) fill(ctx context.Context, source snapshot) ([]Op, error) {
	const opsPerRound = 10_000
	own := CreateOp(ownPath, nil, Persistent)
	if i := slices.IndexFunc(source.nodes, func(n copied) bool { return n.path == ownPath }); i >= 0 {
		own.acl = source.nodes[i].acl
	}
	if _, err := s.Multi(ctx, own, CreateOp(copyingPath, encode(versionJSON{ownFormat}), Persistent)); err != nil {
		return nil, err
	}
	last := []Op{DeleteOp(copyingPath, AnyVersion)}
	var round [][]Op
	for _, n := range source.nodes {
		for op := range n.ops {
			if n.path == clusterIDPath {
				last = append(last, op)
			} else if n.path != ownPath {
				round = append(round, []Op{op})
			}
			if len(round) == opsPerRound {
				if err := s.applyInOrder(ctx, round); err != nil {
					return nil, err
				}
				round = round[:0]
			}
		}
	}
	for _, op := range source.stamps {
		round = append(round, []Op{op})
	}
	return last, s.applyInOrder(ctx, round)
}

// ops yields the writes that make the znode. A client can raise a version only one set at a time.
func (n copied) ops(yield func(Op) bool) {
	var version int32
	if versionCounts(n.path) {
		version = n.Stat.Version
	}
	op := Op{kind: opCreate, path: n.path, acl: n.acl}
	for v := range version {
		if !yield(op) {
			return
		}
		op = SetOp(n.path, nil, v)
	}
	op.data = n.Data
	yield(op)
}

// versionCounts reports whether a znode's version is an epoch or a counter,
// rather than only a guard against concurrent writes.
func versionCounts(path string) bool {
	if rest, ok := strings.CutPrefix(path, TopicsPath+"/"); ok {
		return strings.Count(rest, "/") == 3 && strings.HasSuffix(rest, "/state")
	}
	return path == brokerSequencePath || path == controllerEpochPath || path == featurePath
}
