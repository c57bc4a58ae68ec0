package group

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/zkmeta"
)

// Fetch returns a group's offsets in some partitions or, for nil, in all. Where
// the log has none, the znode's counts.
func (c *Coordinator) Fetch(ctx context.Context, id string, partitions []metadata.TopicPartition, stable bool) ([]Fetched, error) {
	sh, err := c.shards.Find(ctx, id)
	if err != nil {
		return nil, err
	}
	var offsets []Fetched
	var yields bool
	read := func(m *Machine) {
		offsets = m.Fetch(partitions, stable)
		yields = slices.ContainsFunc(offsets, func(f Fetched) bool { return m.yields(f.Topic) })
	}
	err = sh.groups.View(id, read)
	if err != nil || c.mirror == nil || partitions != nil && !yields && !slices.ContainsFunc(offsets, Fetched.missing) {
		return offsets, err
	}
	znodes := c.mirror.read(ctx, sh, id)
	if err := sh.groups.View(id, read); err != nil {
		return nil, err
	}
	if znodes.err == nil {
		return c.fillIn(offsets, znodes, partitions == nil), nil
	}
	_, logFailed := errors.AsType[*kerr.Error](znodes.err)
	if logFailed || len(offsets) == 0 || slices.ContainsFunc(offsets, Fetched.missing) {
		return nil, kerr.CoordinatorLoadInProgress
	}
	// The members now resume from the log, so no znode may move them later.
	sh.groups.Tell(id, Adopt{ReadAt: time.Now(), Reply: func(error) {}})
	return offsets, nil
}

func (f Fetched) missing() bool { return !f.Found && f.Err == nil }

// fillIn adds the offsets that only ZooKeeper holds.
func (c *Coordinator) fillIn(offsets []Fetched, znodes znodeOffsets, all bool) []Fetched {
	if all && len(znodes.nodes) > 0 {
		cluster := c.cluster.Load()
		for tp, node := range znodes.nodes {
			if _, exists := cluster.Partition(tp); exists && node.Err == nil && node.Offset >= 0 {
				offsets = append(offsets, Absent(tp, nil))
			}
		}
		slices.SortStableFunc(offsets, func(a, b Fetched) int { return a.Compare(b.TopicPartition) })
		offsets = slices.CompactFunc(offsets, func(a, b Fetched) bool { return a.TopicPartition == b.TopicPartition })
	}
	for i := range offsets {
		f := &offsets[i]
		switch node, ok := znodes.nodes[f.TopicPartition]; {
		case !ok || !f.missing():
		case node.Err != nil:
			f.Err = kerr.UnknownServerError // "no offset" would make the client reset its position
		case node.Offset >= 0:
			f.Offset.Offset, f.Found = node.Offset, true
		}
	}
	return offsets
}

// CommitToZooKeeper writes offsets to their znodes only, as OffsetCommit version 0 does.
func (c *Coordinator) CommitToZooKeeper(ctx context.Context, id string, offsets []Offset) error {
	if sh, err := c.shards.Find(ctx, id); err == nil {
		sh.flush(ctx, id) // or the copy of an earlier commit would replace these
	}
	values := make(map[zkmeta.TopicPartition]int64, len(offsets))
	for _, o := range offsets {
		values[zkmeta.TopicPartition(o.TopicPartition)] = o.Offset
	}
	return c.useZooKeeper(ctx, func(ctx context.Context, s *zkmeta.Session) error { return s.SetOffsets(ctx, id, values) })
}

// FetchFromZooKeeper reads offsets from their znodes only, as OffsetFetch version 0 does.
func (c *Coordinator) FetchFromZooKeeper(ctx context.Context, id string, partitions []metadata.TopicPartition) ([]Fetched, error) {
	keys := make([]zkmeta.TopicPartition, len(partitions))
	for i, tp := range partitions {
		keys[i] = zkmeta.TopicPartition(tp)
	}
	var found []zkmeta.Found[zkmeta.Offset]
	err := c.useZooKeeper(ctx, func(ctx context.Context, s *zkmeta.Session) (err error) {
		if err = s.Sync(ctx); err == nil {
			found, err = s.Offsets(ctx, id, keys)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	cluster := c.cluster.Load()
	offsets := make([]Fetched, len(found))
	for i, f := range found {
		_, exists := cluster.Partition(partitions[i])
		switch offsets[i] = Absent(partitions[i], nil); {
		case errors.Is(f.Err, zkmeta.ErrNoNode) || !exists:
			offsets[i].Err = kerr.UnknownTopicOrPartition
		case f.Err != nil:
			offsets[i].Err = c.znodeError(f.Err)
		default:
			offsets[i].Offset.Offset, offsets[i].Found = f.Value.Offset, true
		}
	}
	return offsets, nil
}

func (c *Coordinator) useZooKeeper(ctx context.Context, use func(context.Context, *zkmeta.Session) error) error {
	ctx, cancel := context.WithTimeout(ctx, readPatience)
	defer cancel()
	session, err := c.zk.Session(ctx)
	if err == nil {
		err = use(ctx, session)
	}
	if _, ok := errors.AsType[*zkmeta.NodeError](err); ok {
		return c.znodeError(err)
	} else if err != nil {
		return kerr.CoordinatorLoadInProgress
	}
	return nil
}

// znodeError logs what the protocol has no way to say.
func (c *Coordinator) znodeError(err error) error {
	c.log.WithError(err).Warn(unusableOffset)
	return kerr.UnknownServerError
}
