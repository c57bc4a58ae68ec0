package zkconsumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zurau-mq/zurau/zkmeta"
)

// startFetching reads the offsets only now that the last owner has let go.
func (c *Consumer) startFetching(ctx context.Context) error {
	if len(c.owned) == 0 {
		return nil
	}
	partitions := slices.Collect(maps.Keys(c.owned))
	if err := c.session.Sync(ctx); err != nil {
		return err
	}
	stored, err := c.session.Offsets(ctx, c.opts.Group, partitions)
	if err != nil {
		return err
	}
	reset := kgo.NewOffset().AtEnd()
	if c.opts.FromBeginning {
		reset = kgo.NewOffset().AtStart()
	}
	fetcher, err := c.opts.NewClient(kgo.ConsumeResetOffset(reset))
	if err != nil {
		return err
	}
	// A partition that has no leader now is missing from these.
	admin, topics := kadm.NewClient(fetcher), topicsOf(partitions)
	firsts, _ := admin.ListStartOffsets(ctx, topics...)
	ends, _ := admin.ListEndOffsets(ctx, topics...)
	starts := map[string]map[int32]kgo.Offset{}
	for i, tp := range partitions {
		first, hasFirst := firsts.Lookup(tp.Topic, tp.Partition)
		end, hasEnd := ends.Lookup(tp.Topic, tp.Partition)
		hasFirst, hasEnd = hasFirst && first.Err == nil, hasEnd && end.Err == nil
		start := reset
		switch found := stored[i]; {
		case found.Err != nil && !errors.Is(found.Err, zkmeta.ErrNoNode):
			fetcher.Close()
			return found.Err
		case found.Err == nil && found.Value.Offset >= 0:
			offset := found.Value.Offset
			if hasFirst && hasEnd {
				if offset, err = Resume(tp, offset, first.Offset, end.Offset); err != nil {
					c.opts.Warn(err)
				}
			}
			start = kgo.NewOffset().At(offset)
		case !c.opts.FromBeginning && hasEnd:
			// The end is pinned and committed, or a restart would skip what came in between.
			start = kgo.NewOffset().At(end.Offset)
			c.mark(tp, end.Offset)
		}
		if starts[tp.Topic] == nil {
			starts[tp.Topic] = map[int32]kgo.Offset{}
		}
		starts[tp.Topic][tp.Partition] = start
	}
	fetcher.AddConsumePartitions(starts)
	c.fetcher = fetcher
	return c.commit(ctx)
}

func topicsOf(partitions []zkmeta.TopicPartition) []string {
	topics := map[string]bool{}
	for _, tp := range partitions {
		topics[tp.Topic] = true
	}
	return slices.Collect(maps.Keys(topics))
}

// Resume returns where a group goes on in a log that runs from first to end,
// and a warning if its committed offset lies outside. Behind deleted records it
// goes on at the oldest that is left, where Kafka's default skips those too.
func Resume(tp zkmeta.TopicPartition, committed, first, end int64) (offset int64, warning error) {
	switch {
	case committed < first:
		return first, fmt.Errorf("offsets %d to %d of %s-%d were deleted before the group read them; it goes on at %d", committed, first-1, tp.Topic, tp.Partition, first)
	case committed > end:
		return committed, fmt.Errorf("the group's offset %d is past the end of %s-%d, which is %d; auto.offset.reset says where it goes on", committed, tp.Topic, tp.Partition, end)
	}
	return committed, nil
}
