package group

import (
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/broker/metadata"
)

// maxCommitBytes bounds a commit's records before they are built. Each repeats
// the group's id, so they can be thousands of times the size of the request.
const maxCommitBytes = 32 << 20

// committed is an offset that the log holds.
type committed struct {
	offset      int64
	leaderEpoch int32
	metadata    string
	commitTime  int64
	expireTime  int64
	origin
}

// origin is how an offset came into the log.
type origin struct {
	order uint64 // of its record
	since moment // of its record, or of its transaction's marker
	zxid  int64  // of the znode's write, if it was adopted from there
}

// staged is one write of an open transaction.
type staged struct {
	producerID int64
	order      uint64
	offsets    []Offset
}

func (m *Machine) hasOffsets() bool { return len(m.offsets) > 0 || len(m.staged) > 0 }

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

// applyWrite changes the offsets as a committed write says.
func (m *Machine) applyWrite(w *Write, at moment) {
	var changed Changed
	if txn := w.Entry.Txn; txn != nil {
		m.stage(txn.ProducerID, w.offsets)
	} else {
		m.applied++
		changed = m.put(w.offsets, origin{m.applied, at, w.zxid}, make(Changed, 0, len(w.offsets)))
	}
	m.remove(w.removed...)
	if w.committed != nil {
		w.committed()
	}
	if changed = append(changed, w.removed...); len(changed) > 0 {
		m.out = append(m.out, changed)
	}
}

// put sets offsets, except where a later record has set one.
func (m *Machine) put(offsets []Offset, from origin, changed Changed) Changed {
	if m.offsets == nil {
		m.offsets = make(map[metadata.TopicPartition]committed, len(offsets))
	}
	for _, o := range offsets {
		if m.offsets[o.TopicPartition].order <= from.order {
			m.offsets[o.TopicPartition] = committed{o.Offset, o.LeaderEpoch, o.Metadata, o.CommitTime, o.ExpireTime, from}
			changed = append(changed, o.TopicPartition)
		}
	}
	return changed
}

func (m *Machine) stage(producerID int64, offsets []Offset) {
	m.applied++
	m.staged = append(m.staged, staged{producerID, m.applied, slices.Clone(offsets)})
}

// remove applies tombstones. They cover open transactions too, as they will after compaction.
func (m *Machine) remove(partitions ...metadata.TopicPartition) {
	for _, tp := range partitions {
		delete(m.offsets, tp)
	}
	if len(m.staged) == 0 || len(partitions) == 0 {
		return
	}
	gone := setOf(partitions)
	for i := range m.staged {
		s := &m.staged[i]
		s.offsets = slices.DeleteFunc(s.offsets, func(o Offset) bool { return gone[o.TopicPartition] })
	}
	m.staged = slices.DeleteFunc(m.staged, func(s staged) bool { return len(s.offsets) == 0 })
}

func setOf(partitions []metadata.TopicPartition) map[metadata.TopicPartition]bool {
	set := make(map[metadata.TopicPartition]bool, len(partitions))
	for _, tp := range partitions {
		set[tp] = true
	}
	return set
}

func (e Marker) apply(m *Machine) {
	if changed := m.endTransaction(e, m.reach(e.Offset, unclocked)); len(changed) > 0 {
		m.out = append(m.out, changed)
	}
}

func (m *Machine) endTransaction(e Marker, at moment) (changed Changed) {
	for _, s := range m.staged {
		if s.producerID == e.ProducerID && e.Commit {
			changed = m.put(s.offsets, origin{order: s.order, since: at}, changed)
		}
	}
	m.staged = slices.DeleteFunc(m.staged, func(s staged) bool { return s.producerID == e.ProducerID })
	return changed
}

// unsettled returns the partitions with an offset on its way: in the log but
// not committed, or in an open transaction.
func (m *Machine) unsettled() map[metadata.TopicPartition]bool {
	set := m.inFlight()
	for _, s := range m.staged {
		for _, o := range s.offsets {
			set[o.TopicPartition] = true
		}
	}
	return set
}

func (m *Machine) inFlight() map[metadata.TopicPartition]bool {
	set := map[metadata.TopicPartition]bool{}
	for _, w := range m.writes {
		for _, o := range w.offsets {
			set[o.TopicPartition] = true
		}
	}
	return set
}

// partitions returns, in order, every partition that has or is about to have an offset.
func (m *Machine) partitions() []metadata.TopicPartition {
	set := m.unsettled()
	for tp := range m.offsets {
		set[tp] = true
	}
	return slices.SortedFunc(maps.Keys(set), metadata.TopicPartition.Compare)
}

// Fetched is one partition's answer to an OffsetFetch request.
type Fetched struct {
	Offset
	Found bool
	Err   error
}

// Fetch returns the log's offsets of some partitions or, for nil, of all. With
// stable, one that is about to change gets UNSTABLE_OFFSET_COMMIT.
func (m *Machine) Fetch(partitions []metadata.TopicPartition, stable bool) []Fetched {
	if partitions == nil {
		partitions = slices.SortedFunc(maps.Keys(m.offsets), metadata.TopicPartition.Compare)
	}
	var unsettled map[metadata.TopicPartition]bool
	if stable {
		unsettled = m.unsettled()
	}
	out := make([]Fetched, len(partitions))
	for i, tp := range partitions {
		out[i] = Absent(tp, nil)
		if unsettled[tp] {
			out[i].Err = kerr.UnstableOffsetCommit
		} else if c, ok := m.offsets[tp]; ok {
			out[i] = Fetched{Offset: Offset{tp, c.offset, c.leaderEpoch, c.metadata, c.commitTime, c.expireTime}, Found: true}
		}
	}
	return out
}

// Absent is the answer for a partition without an offset.
func Absent(tp metadata.TopicPartition, err error) Fetched {
	return Fetched{Offset: Offset{TopicPartition: tp, Offset: -1, LeaderEpoch: -1, CommitTime: -1, ExpireTime: -1}, Err: err}
}
