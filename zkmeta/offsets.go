package zkmeta

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/zurau-mq/zurau/broker/common"

	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// Offset is the content of an offset's znode.
type Offset struct {
	Offset int64
	// Stat.Mtime is when the offset was written, even if the tree was copied since.
	Stat zkclient.Stat
}

func parseOffset(node zkclient.Node) (Offset, error) {
	offset, err := strconv.ParseInt(strings.TrimSpace(string(node.Data)), 10, 64)
	if err != nil {
		return Offset{-1, node.Stat}, fmt.Errorf("%.40q is not an offset", node.Data)
	}
	return Offset{offset, node.Stat}, nil
}

// encodeOffset returns the data of an offset's znode.
func encodeOffset(offset int64) []byte { return strconv.AppendInt(nil, offset, 10) }

// Offsets is the access to the groups' offsets under /consumers.
type Offsets struct{ s *Session }

// Partitions lists the partitions for which a group has a znode, sorted.
func (z Offsets) Partitions(ctx context.Context, group string) ([]common.TopicPartition, error) {
	return partitionsBelow(ctx, z.s, offsetsPath(group))
}

// Get reads a group's offsets. A partition gets ErrNoNode if it has none,
// and ErrMalformed, with a valid Stat, if its znode holds no number.
func (z Offsets) Get(ctx context.Context, group string, partitions []common.TopicPartition) ([]zkclient.Found[Offset], error) {
	offsets, err := zkclient.ReadEach(ctx, partitions, func(ctx context.Context, tp common.TopicPartition) (Offset, error) {
		return getAs(ctx, z.s, OffsetPath(group, tp), parseOffset)
	})
	if err != nil {
		return nil, err
	}
	return offsets, z.restoreTimes(ctx, group, partitions, offsets)
}

// Set writes a group's offsets as an old consumer does, and creates the znodes that are missing.
func (z Offsets) Set(ctx context.Context, group string, offsets map[common.TopicPartition]int64) error {
	var changes [][]zkclient.Op
	for tp, offset := range offsets {
		changes = append(changes, []zkclient.Op{zkclient.SetOp(OffsetPath(group, tp), encodeOffset(offset), zkclient.AnyVersion)})
	}
	return z.s.PutAll(ctx, changes)
}

// offsetsPath is the znode whose children are the topics in which a group has offsets.
func offsetsPath(group string) string { return GroupPath(group) + "/offsets" }

// OffsetPath is the znode of a group's offset in a partition.
func OffsetPath(group string, tp common.TopicPartition) string {
	return partitionUnder(offsetsPath(group), tp)
}

func offsetTopicPath(group, topic string) string { return offsetsPath(group) + "/" + escapeName(topic) }

// RemoveTopics deletes every group's offset znodes in topics that are being
// deleted, lest they count in a later topic of that name. A znode that may not
// be read or deleted is no error, since that must not keep the topics alive.
func (z Offsets) RemoveTopics(ctx context.Context, term Term, topics []string) error {
	groups, err := z.s.Consumers.Groups(ctx)
	if err != nil {
		return zkclient.Ignore(err, zkclient.ErrNoAuth)
	}
	lists, err := zkclient.ReadEach(ctx, mapped(groups, offsetsPath), z.s.List)
	if err != nil {
		return err
	}
	topics = slices.Sorted(slices.Values(topics))
	var dirs []string
	for i, list := range lists {
		for _, name := range list.Value {
			if _, ok := slices.BinarySearch(topics, UnescapeName(name)); ok {
				dirs = append(dirs, offsetsPath(groups[i])+"/"+name)
			}
		}
	}
	return zkclient.Ignore(z.s.DeleteTrees(ctx, term.Fence(), dirs...), zkclient.ErrNoAuth)
}
