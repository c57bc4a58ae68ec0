package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/tools/cli/backup/archive"
	"github.com/zurau-mq/zurau/tools/cli/connect"
)

// A topicRestore is one topic's part of a restore.
type topicRestore struct {
	run        *restoreRun
	kept       *archive.Topic
	name       string
	partitions []*partitionRestore

	live     *liveTopic        // nil until the topic exists
	current  map[string]string // the settings that applied to it before this run
	own      map[string]string // those of them that were its own
	final    map[string]string // its own settings in the end; nil for a topic that keeps those it has
	replicas int
	// batchBytes is the size to which batches are filled.
	batchBytes int
}

func newTopicRestore(r *restoreRun, kept *archive.Topic, name string) *topicRestore {
	t := &topicRestore{run: r, kept: kept, name: name}
	for p := range kept.Partitions {
		t.partitions = append(t.partitions, &partitionRestore{topic: t, partition: int32(p)})
	}
	for _, position := range kept.Positions {
		if position.Partition >= 0 && int(position.Partition) < len(t.partitions) {
			p := t.partitions[position.Partition]
			p.positions = append(p.positions, position)
		}
	}
	return t
}

func (t *topicRestore) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot restore '%s': %w", t.name, err)
}

func (t *topicRestore) count() (all, present int64) {
	for _, p := range t.partitions {
		all, present = all+p.records, present+p.present
	}
	return all, present
}

// find reads what the cluster has under the topic's name.
func (t *topicRestore) find(ctx context.Context) error {
	topics, err := t.run.cluster.topics(ctx, t.name)
	if t.live = topics[t.name]; t.live == nil {
		return err
	}
	if t.own, t.current, err = t.live.settings(ctx); err != nil {
		return err
	}
	ranges, err := t.live.ranges(ctx)
	if err != nil {
		return err
	}
	for p, span := range ranges {
		if p < len(t.partitions) {
			t.partitions[p].target = span
		} else if span.start < span.end {
			return otherRecords(int32(p), span.start)
		}
	}
	if len(ranges) > len(t.partitions) {
		t.run.Warnf("Warning: '%s' has %d partitions, and its backup %d. New records will not join the old ones of their key.", t.name, len(ranges), len(t.partitions))
	}
	return nil
}

// decideSettings chooses the settings of a topic that a restore makes, or checks those of the user's own.
func (t *topicRestore) decideSettings(ctx context.Context) error {
	var holds contents
	for _, p := range t.partitions {
		holds = holds.join(p.holds)
	}
	if t.live != nil && t.own[retentionMs] != restoring {
		t.batchBytes = batchBytes(t.current)
		if all, present := t.count(); all == present {
			return nil
		}
		t.run.Warnf("Note: '%s' exists, and keeps its settings. The backup's are %v.", t.name, t.kept.Settings)
		return holds.fit(t.current)
	}
	brokers, err := t.run.cluster.ListBrokers(ctx)
	if err != nil {
		return err
	}
	t.replicas = cmp.Or(t.run.Int("replication-factor"), min(t.kept.ReplicationFactor, len(brokers)))
	if t.live != nil {
		t.replicas = t.live.replicationFactor
	} else if t.replicas < t.kept.ReplicationFactor && !t.run.IsSet("replication-factor") {
		t.run.Warnf("Warning: '%s' had %d replicas, and gets %d since no more brokers run.", t.name, t.kept.ReplicationFactor, t.replicas)
	}
	t.final = portable(t.kept.Settings, t.run.overrides)
	applying, err := t.preview(ctx)
	if err != nil {
		return err
	}
	for key, value := range t.kept.Inherited {
		if _, given := t.run.overrides[key]; !given && applying[key] != value {
			t.final[key], applying[key] = value, value
		}
	}
	needed := holds.retention(applying)
	if number(t.final, minInSync) > int64(t.replicas) {
		needed[minInSync] = fmt.Sprint(t.replicas)
	}
	for _, key := range slices.Sorted(maps.Keys(needed)) {
		if t.run.overrides[key] == "" {
			t.run.Warnf("Warning: '%s' gets %s=%s, since %s would delete or refuse restored records at once. --config sets another value.", t.name, key, needed[key], applying[key])
			t.final[key] = needed[key]
		}
	}
	t.batchBytes = batchBytes(applying)
	return nil
}

// preview has the cluster check the final settings, and returns all that would apply with them.
func (t *topicRestore) preview(ctx context.Context) (map[string]string, error) {
	name, applying := t.name, maps.Clone(t.final)
	if t.live != nil { // Only a topic that does not exist can be tried out.
		name = fmt.Sprintf("%.240s-preview", name)
	}
	replies, err := t.run.cluster.ValidateCreateTopics(ctx, int32(len(t.partitions)), int16(t.replicas), pointers(t.final), name)
	reply := replies[name]
	for key, setting := range reply.Configs {
		applying[key] = setting.MaybeValue()
	}
	err = cmp.Or(err, connect.WithMessage(reply.Err, reply.ErrMessage))
	if errors.Is(err, kerr.InvalidConfig) {
		return nil, fmt.Errorf("%w\n--config KEY=VALUE changes a setting, and --config KEY= leaves it out.", err)
	}
	if err == nil || t.live == nil {
		return applying, err
	}
	// The other name may be forbidden. Defaults that do not show then count as different from the source's.
	for key, value := range t.current {
		if t.own[key] == "" && applying[key] == "" {
			applying[key] = value
		}
	}
	return applying, nil
}

// create makes the topic with settings under which it takes every record as it is, and drops none.
func (t *topicRestore) create(ctx context.Context) (err error) {
	switch k := t.run.cluster; {
	case t.live == nil:
		for _, settings := range whileRestoring(t.final) {
			var reply kadm.CreateTopicResponse
			reply, err = k.CreateTopic(ctx, int32(len(t.partitions)), int16(t.replicas), pointers(settings), t.name)
			if t.own = settings; !errors.Is(err, kerr.InvalidConfig) {
				err = connect.WithMessage(err, reply.ErrMessage)
				break
			}
		}
	case len(t.live.leaders) < len(t.partitions):
		var replies kadm.CreatePartitionsResponses
		replies, err = k.UpdatePartitions(ctx, len(t.partitions), t.name)
		err = cmp.Or(err, replies.Error())
	default:
		return nil
	}
	if err != nil {
		return err
	}
	return retry(ctx, func(bool) error {
		topics, err := t.run.cluster.topics(ctx, t.name)
		if t.live = topics[t.name]; t.live == nil || len(t.live.leaders) < len(t.partitions) {
			return cmp.Or(err, error(kerr.UnknownTopicOrPartition))
		}
		return nil
	})
}

// finish gives the topic its final settings, all in one change.
func (t *topicRestore) finish(ctx context.Context) error {
	if t.final == nil {
		return nil
	}
	var edits []config.Edit
	for key := range t.own {
		if _, stays := t.final[key]; !stays {
			edits = append(edits, config.Edit{Key: key, Op: kmsg.IncrementalAlterConfigOpDelete})
		}
	}
	for key, value := range t.final {
		edits = append(edits, config.Edit{Key: key, Op: kmsg.IncrementalAlterConfigOpSet, Value: value})
	}
	return retry(ctx, func(bool) error {
		return t.run.cluster.AlterConfigs(ctx, kmsg.ConfigResourceTypeTopic, map[string][]config.Edit{t.name: edits})
	})
}

func pointers(settings map[string]string) map[string]*string {
	pointed := map[string]*string{}
	for key, value := range settings {
		pointed[key] = &value
	}
	return pointed
}
