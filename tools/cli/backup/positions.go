package backup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/tools/cli/backup/archive"
	"github.com/zurau-mq/zurau/tools/cli/command"
)

// positions returns the committed offsets of every group, by topic.
func (k cluster) positions(ctx context.Context) (byTopic map[string][]archive.Position, err error) {
	err = retry(ctx, func(bool) error {
		listed, err := k.ListGroups(ctx)
		if err != nil {
			return err
		}
		byTopic = map[string][]archive.Position{}
		for groups := range slices.Chunk(listed.Groups(), 500) {
			answers := k.FetchManyOffsets(ctx, groups...)
			for _, group := range groups {
				answer := answers[group]
				if err := errors.Join(answer.Err, answer.Fetched.Error()); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
					return fmt.Errorf("group '%s': %w", command.Printable(group), err)
				}
				for _, o := range answer.Fetched.Sorted() {
					if o.At >= 0 {
						byTopic[o.Topic] = append(byTopic[o.Topic], archive.Position{Group: group, Partition: o.Partition, Offset: o.At, Metadata: o.Metadata})
					}
				}
			}
		}
		return nil
	})
	return byTopic, err
}

// restorePositions commits the groups' positions in the restored topics. A group that fails does not stop the rest.
func (k cluster) restorePositions(c *command.Call, topics []*topicRestore) error {
	groups := map[string][]placedPosition{}
	for _, t := range topics {
		for _, p := range t.partitions {
			for _, position := range p.positions {
				groups[position.Group] = append(groups[position.Group], placedPosition{position, t.name, p.target.end})
			}
		}
	}
	var failed error
	for _, group := range slices.Sorted(maps.Keys(groups)) {
		var ahead int
		err := retry(c.Ctx, func(bool) (err error) {
			ahead, err = k.advance(c.Ctx, group, groups[group])
			return err
		})
		switch name := command.Printable(group); {
		case c.Ctx.Err() != nil:
			return c.Ctx.Err()
		case errors.Is(err, kerr.UnknownMemberID), errors.Is(err, kerr.IllegalGeneration), errors.Is(err, kerr.RebalanceInProgress):
			failed = errors.Join(failed, fmt.Errorf("Group '%s' has members, so its positions are not restored. Stop them and run this again, or give --no-groups.", name))
		case err != nil:
			failed = errors.Join(failed, fmt.Errorf("The positions of group '%s' are not restored: %w", name, err))
		case ahead > 0:
			c.Printf("Group '%s' has read past the backup's position in %d partition%s, and stays there. 'zurau consumer-groups --reset-offsets' moves it back.\n", name, ahead, command.Plural(ahead))
		default:
			c.Printf("Restored the positions of group '%s'.\n", name)
		}
	}
	return failed
}

// A placedPosition is a position in a restored partition, with that partition's topic and its end before this run.
type placedPosition struct {
	archive.Position
	topic string
	end   int64
}

// advance commits positions, except where the group has read further since an earlier restore. It counts those.
func (k cluster) advance(ctx context.Context, group string, positions []placedPosition) (ahead int, err error) {
	current, err := k.FetchOffsets(ctx, group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return 0, err
	}
	var offsets kadm.Offsets
	for _, p := range positions {
		if now, ok := current.Lookup(p.topic, p.Partition); !ok || now.At < p.Offset || now.At > p.end {
			offsets.Add(kadm.Offset{Topic: p.topic, Partition: p.Partition, At: p.Offset, LeaderEpoch: -1, Metadata: p.Metadata})
		} else if now.At > p.Offset {
			ahead++
		}
	}
	if len(offsets) == 0 {
		return ahead, nil
	}
	return ahead, k.CommitAllOffsets(ctx, group, offsets)
}
