package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/zurau-mq/zurau/tools/cli/backup/archive"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
)

// saveInterval is the least time between two manifests.
const saveInterval = 2 * time.Second

// A backupRun is one run of the command. A topic that fails does not keep the others from being copied.
type backupRun struct {
	*command.Call
	cluster cluster
	began   time.Time
	topics  []*topicCopy
	shown   *progress

	mu      sync.Mutex // for what follows, and for the topics' progress
	archive *archive.Archive
	saved   time.Time
	failed  bool
}

// A topicCopy is one topic's part of a run. Nothing of it reaches the manifest but by save.
type topicCopy struct {
	live   *liveTopic
	kept   *archive.Topic
	ranges []offsetRange
	// These replace the manifest's once the topic is finished.
	own, inherited map[string]string
	positions      []archive.Position

	synced  map[int32]archive.Partition // nil once the topic is finished and saved
	left    int                         // partitions
	records int64
	err     error
}

func (r *backupRun) copyAll() error {
	// Positions are read before the logs' ends, so that none is past its end.
	positions, groupsErr := r.cluster.positions(r.Ctx)
	if groupsErr != nil {
		r.complain(fmt.Errorf("cannot read the groups' positions, so the backup keeps those that it had: %w", groupsErr))
	}
	if err := inParallel(r.Ctx, r.topics, func(ctx context.Context, t *topicCopy) error {
		if t.positions = positions[t.live.name]; groupsErr != nil && t.kept != nil {
			t.positions = t.kept.Positions
		}
		t.err = r.examine(ctx, t)
		return ctx.Err()
	}); err != nil {
		return err
	}
	copies, offsets := r.plan()
	// From here on, a backup that was stopped shows which topics it lacks.
	if err := r.archive.Save(); err != nil {
		return err
	}
	r.shown = showProgress(r.Call, "Copying", offsets)
	err := inParallel(r.Ctx, copies, func(ctx context.Context, p *partitionCopy) error { return p.run(ctx) })
	r.shown.stop()
	ctx := r.Ctx
	if ctx.Err() != nil { // After Ctrl-C too, what has been synced is kept.
		var cancel func()
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), connect.ContactTimeout)
		defer cancel()
	}
	if err := cmp.Or(err, r.save(ctx)); err != nil {
		return err
	}
	for _, t := range r.topics {
		if t.err != nil {
			r.complain(fmt.Errorf("topic '%s' is not backed up: %w", t.live.name, t.err))
			continue
		}
		r.Printf("Backed up '%s': %d new record%s, %d position%s of groups.\n", t.live.name, t.records, command.Plural(int(t.records)), len(t.positions), command.Plural(len(t.positions)))
	}
	if r.failed {
		return command.ErrReported
	}
	return nil
}

// complain reports an error that fails the run only at its end.
func (r *backupRun) complain(err error) {
	r.Warnf("Error: %s", command.Explain(err))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failed = true
}

const useNewDirectory = "Its backup is left as it was: copy the topic to a new directory"

// examine reads what the cluster says of a topic, and fails if that does not continue the backup.
func (r *backupRun) examine(ctx context.Context, t *topicCopy) error {
	kept := cmp.Or(t.kept, &archive.Topic{ClusterID: t.live.clusterID})
	if kept.ID != "" && kept.ID != t.live.id || kept.ID == "" && kept.ClusterID != t.live.clusterID || len(kept.Partitions) > len(t.live.leaders) {
		return errors.New("it is not the topic that was backed up: it was deleted and made again, or this is another cluster. " + useNewDirectory)
	}
	own, all, err := t.live.settings(ctx)
	if err != nil {
		return fmt.Errorf("cannot read its settings: %w", err)
	}
	t.own, t.inherited = own, inheritedSettings(own, all)
	if t.ranges, err = t.live.ranges(ctx); err != nil {
		return err
	}
	for p, part := range kept.Partitions {
		if part.Last != nil && t.ranges[p].end <= part.Last.Offset {
			return fmt.Errorf("partition %d has been cut to offset %d, and the backup goes up to %d. %s", p, t.ranges[p].end, part.Last.Offset, useNewDirectory)
		}
	}
	if hasPolicy(all, "compact") && !kept.AsOf.IsZero() && r.began.Sub(kept.AsOf).Milliseconds() > number(all, "delete.retention.ms") {
		r.Warnf("Warning: the last backup of '%s' is older than its delete.retention.ms. If tombstones have gone since, a restore brings their keys back; a new directory avoids that.", kept.Name)
	}
	return nil
}

// plan enters new topics and partitions in the manifest, and returns the work and its count of offsets.
func (r *backupRun) plan() (copies []*partitionCopy, offsets int64) {
	for _, t := range r.topics {
		if t.err != nil {
			continue
		}
		isNew := t.kept == nil
		if isNew {
			t.kept = &archive.Topic{Name: t.live.name, ID: t.live.id, ClusterID: t.live.clusterID, ReplicationFactor: t.live.replicationFactor, Settings: t.own, Inherited: t.inherited}
			r.archive.Add(t.kept)
		}
		for p, span := range t.ranges {
			if isNew {
				t.kept.Partitions = append(t.kept.Partitions, archive.Partition{Next: span.start})
			} else if p == len(t.kept.Partitions) {
				t.kept.Partitions = append(t.kept.Partitions, archive.Partition{})
			}
			saved := t.kept.Partitions[p]
			if saved.Last == nil { // No record would show that the log has begun again, and none can be doubled.
				saved.Next = min(saved.Next, span.start)
			}
			if saved != t.kept.Partitions[p] || saved.Next != span.end || saved.Last != nil {
				copies = append(copies, &partitionCopy{backupRun: r, topic: t, partition: int32(p), start: saved, end: span.end})
				offsets += max(span.end-saved.Next, 0)
				t.left++
			}
		}
	}
	return copies, offsets
}

// record notes a partition's synced state, and saves the manifest if that is due.
func (r *backupRun) record(ctx context.Context, p *partitionCopy, synced archive.Partition, finished bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	p.topic.synced[p.partition] = synced
	if finished {
		p.topic.left--
		p.topic.records += p.records
	}
	if time.Since(r.saved) < saveInterval {
		return nil
	}
	return r.save(ctx)
}

// save puts the progress in the manifest. A fetch names its topic only by name, so progress
// counts only if the topic still has its id afterwards.
func (r *backupRun) save(ctx context.Context) error {
	began := time.Now()
	var live map[string]*liveTopic
	if err := retry(ctx, func(bool) (err error) {
		live, err = r.cluster.topics(ctx)
		return err
	}); err != nil {
		return err
	}
	for _, t := range r.topics {
		if t.err != nil || t.synced == nil {
			continue
		}
		if now := live[t.live.name]; now == nil || now.id != t.live.id {
			t.err = errReplaced
			continue
		}
		for p, synced := range t.synced {
			t.kept.Partitions[p] = synced
		}
		if t.left == 0 {
			t.kept.AsOf, t.kept.ID, t.kept.ReplicationFactor = r.began, t.live.id, t.live.replicationFactor
			t.kept.Settings, t.kept.Inherited, t.kept.Positions = t.own, t.inherited, t.positions
			t.synced = nil
		}
	}
	err := r.archive.Save()
	// A large manifest is saved less often, so that it takes a tenth of the time at most.
	r.saved = time.Now().Add(9 * time.Since(began))
	return err
}
