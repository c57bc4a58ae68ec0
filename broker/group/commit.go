package group

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/broker/coordinator"
	"github.com/zurau-mq/zurau/broker/group/consumer"
	"github.com/zurau-mq/zurau/broker/group/offsets"
)

// Commit stores offsets. It calls commit.Reply, which must not block, when the
// log holds them. It blocks only for a load, and to verify a transaction.
func (c *Coordinator) Commit(ctx context.Context, id string, commit Commit) {
	sh, err := c.shards.Find(ctx, id)
	if err == nil && commit.Txn != nil {
		err = coordinator.WriteError(sh.log.Verify(ctx, commit.Txn))
	}
	if err == nil {
		err = sh.groups.Step(id, commit)
	}
	if err != nil {
		commit.Reply(err)
	}
}

func (e Commit) apply(m *Machine) {
	if err := m.commit(e); err != nil {
		answer(m, e.Reply, err)
	}
}

func (m *Machine) commit(e Commit) error {
	if e.Txn == nil && e.From.Generation >= 0 && m.Vacant() {
		return kerr.IllegalGeneration
	}
	member, err := m.admitCommit(e)
	if err != nil {
		return err
	}
	if member != nil && member.Overtaken(e.Connection, func() bool { return m.offsets.Rewinds(e.Offsets) }) {
		return coordinator.ErrOvertaken
	}
	change, err := m.offsets.Commit(e.Offsets, e.Txn)
	if err != nil {
		return err
	}
	if member != nil {
		member.Begin(e.Connection)
	}
	reply := e.Reply
	m.write(&Write{Entry: change.Entry, change: change}, func(err error) {
		if member != nil {
			member.End()
		}
		if errors.Is(err, kerr.MessageTooLarge) {
			err = kerr.InvalidCommitOffsetSize
		}
		answer(m, reply, err)
	})
	return nil
}

func (m *Machine) admitCommit(e Commit) (*coordinator.Committer, error) {
	if m.isConsumer() {
		return m.consumer.AdmitCommit(consumer.Commit{From: e.From, Offsets: e.Offsets, Transactional: e.Txn != nil, OldVersion: e.OldVersion})
	}
	return m.classic.AdmitCommit(m.now, e.From, e.Txn != nil)
}

func (e Marker) apply(m *Machine) { m.changed(m.offsets.EndTransaction(offsets.Marker(e))) }

func (e Label) apply(m *Machine) { m.writeAll(writesOf(m.offsets.Label(e)), func(error) {}) }

func (e Adopt) apply(m *Machine) {
	m.writeAll(writesOf(m.offsets.Adopt(m.now, e.Offsets)), func(err error) {
		if err == nil {
			m.offsets.Adopted(e.ReadAt)
		}
		answer(m, e.Reply, err)
	})
}
