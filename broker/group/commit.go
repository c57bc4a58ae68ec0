package group

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/broker/coordinator"
)

// maxCommitBytes bounds a commit's records before they are built. Each repeats
// the group's id, so they can be thousands of times the size of the request.
const maxCommitBytes = 32 << 20

// Commit stores offsets. It calls commit.Reply, which must not block, when the
// log holds them. It blocks only for a load, and to verify a transaction.
func (c *Coordinator) Commit(ctx context.Context, id string, commit Commit) {
	sh, err := c.shards.Find(ctx, id)
	if err == nil && commit.Txn != nil {
		err = coordinator.WriteError(sh.journal.Verify(ctx, commit.Txn))
	}
	if err == nil {
		err = sh.groups.Step(id, commit)
	}
	if err != nil {
		commit.Reply(err)
	}
}

func (e Commit) apply(m *Machine) {
	mb, err := m.admitCommit(e.From, e.Txn != nil)
	if mb != nil && m.overtaken(mb, e) {
		err = ErrOvertaken
	}
	if err == nil && m.recordBytes(e.Offsets) > maxCommitBytes {
		err = kerr.InvalidCommitOffsetSize
	}
	if err != nil {
		answer(m, e.Reply, err)
		return
	}
	w := m.offsetsWrite(e.Offsets)
	w.Entry.Txn = e.Txn
	if mb != nil {
		mb.connection = max(mb.connection, e.Connection)
		mb.committing++
	}
	w.done = func(err error) {
		if mb != nil {
			mb.committing--
		}
		answer(m, e.Reply, commitError(err))
	}
	m.write(w)
}

// ErrOvertaken refuses a commit that its client has probably given up on. The
// connection should be closed, so that a client which did mean it sends it again.
var ErrOvertaken = errors.New("the member has since committed on a newer connection")

// overtaken reports whether a commit came late, and could undo a newer one.
func (m *Machine) overtaken(mb *member, e Commit) bool {
	return e.Connection < mb.connection && (mb.committing > 0 ||
		slices.ContainsFunc(e.Offsets, func(o Offset) bool { return o.Offset < m.offsets[o.TopicPartition].offset }))
}

// admitCommit returns the member that commits, if it is a member's commit outside a transaction.
func (m *Machine) admitCommit(from Identity, transactional bool) (*member, error) {
	anonymous := from.Generation < 0 && from.MemberID == "" && from.InstanceID == nil
	switch {
	case from.Generation < 0 && m.state == Empty:
		return nil, nil // the client assigns partitions itself
	case transactional && anonymous:
		return nil, nil // versions below 3 cannot name the member
	case !transactional && m.Vacant():
		return nil, kerr.IllegalGeneration
	}
	mb, err := m.current(from)
	if err != nil || transactional {
		return nil, err
	}
	if m.state == CompletingRebalance {
		return nil, kerr.RebalanceInProgress
	}
	m.touch(mb)
	return mb, nil
}

// commitError is what an offset commit answers when its write failed.
func commitError(err error) error {
	if errors.Is(err, kerr.MessageTooLarge) {
		return kerr.InvalidCommitOffsetSize
	}
	return err
}
