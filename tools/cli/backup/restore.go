package backup

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/zurau-mq/zurau/broker/admin"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/logstore/disk"
	"github.com/zurau-mq/zurau/tools/cli/backup/archive"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
)

// Restore is "zurau restore".
func Restore() command.Command {
	return command.Command{
		Name:    "restore",
		Summary: "Bring topics and their groups' positions from a backup into a cluster.\nA second run goes on where the first stopped.",
		Examples: []string{
			"zurau restore --bootstrap-server localhost:9092 --dir backup --topic first --as copy",
			"zurau restore --bootstrap-server localhost:9092 --dir backup --topic first --as first-noon --until 2024-01-31T12:00:00",
		},
		Flags: []cli.Flag{
			connect.BootstrapFlag(),
			connect.CommandConfigFlag(),
			command.Text("dir", "read the backup in `DIR`"),
			command.Text("topic", "restore the topics that match `REGEX` (default: all)"),
			command.Text("as", "give the one topic another `NAME`"),
			command.Text("until", "leave out the records stamped after `TIME`, such as 2024-01-31T13:00:00.000, which is UTC unless it has a zone"),
			command.Number("replication-factor", "give new topics `N` replicas (default: as in the backup)"),
			command.Texts("config", "give new topics `KEY=VALUE` in place of the backup's; KEY= leaves a setting out"),
			command.Toggle("no-groups", "leave the groups' positions alone"),
			command.Toggle("unfinished", "take what there is of a topic whose first backup never finished"),
			command.Toggle("dry-run", "check the backup and the cluster, and write nothing"),
		},
		Required: []string{"dir"},
		Run:      restore,
	}
}

// A restoreRun is one run of the command. It keeps no state of its own: the topics show how far earlier runs came.
type restoreRun struct {
	*command.Call
	cluster   cluster
	archive   *archive.Archive
	until     int64
	overrides map[string]string
	topics    []*topicRestore
}

func restore(c *command.Call) error {
	r := &restoreRun{Call: c, until: math.MaxInt64}
	if err := r.choose(); err != nil {
		return err
	}
	var err error
	if r.cluster, err = connectCluster(c); err != nil {
		return err
	}
	if err := r.check(); err != nil {
		return err
	}
	verb := "Would restore"
	if !c.Bool("dry-run") {
		if err := r.write(); err != nil {
			return err
		}
		verb = "Restored"
	}
	for _, t := range r.topics {
		all, present := t.count()
		c.Printf("%s '%s': %d record%s, of which %d were there already.\n", verb, t.name, all, command.Plural(int(all)), present)
	}
	if c.Bool("dry-run") || c.Bool("no-groups") {
		return nil
	}
	return r.cluster.restorePositions(c, r.topics)
}

// choose reads the flags and the manifest.
func (r *restoreRun) choose() (err error) {
	if r.IsSet("until") {
		if r.until, err = command.ParseDateTime(r.String("until")); err != nil {
			return err
		}
	}
	if n := r.Int("replication-factor"); r.IsSet("replication-factor") && (n < 1 || n > math.MaxInt16) {
		return command.Usagef("The replication factor must be from 1 to %d.", math.MaxInt16)
	}
	if r.overrides, err = r.Pairs("config"); err != nil {
		return err
	}
	if r.archive, err = archive.Open(disk.OS{}, r.String("dir")); err != nil {
		return err
	}
	kept := map[string]*archive.Topic{}
	for _, t := range r.archive.Topics {
		kept[t.Name] = t
	}
	names, err := connect.MatchTopics(r.Call, slices.Sorted(maps.Keys(kept)), connect.TopicFilter{PreferName: true})
	switch as := r.String("as"); {
	case err != nil:
		return err
	case len(names) == 0:
		return fmt.Errorf("The backup has no such topic.%s", command.Suggest(r.String("topic"), slices.Collect(maps.Keys(kept))))
	case r.IsSet("as") && len(names) > 1:
		return command.Usagef("Option --as names one topic, and %d are chosen. Choose one with --topic.", len(names))
	case metadata.IsInternal(as):
		return fmt.Errorf("'%s' is an internal topic.", as)
	case r.IsSet("as"):
		if err := admin.CheckTopicName(as); err != nil {
			return err
		}
	}
	for _, name := range names {
		if kept[name].AsOf.IsZero() && !r.Bool("unfinished") {
			return fmt.Errorf("The backup of '%s' was stopped before it finished. Run it again, or give --unfinished to restore what there is.", name)
		}
		if _, missed := totals(kept[name]); missed > 0 {
			r.Warnf("Warning: the backup of '%s' lacks %d offsets, which the source deleted before they were copied.", name, missed)
		}
		r.topics = append(r.topics, newTopicRestore(r, kept[name], cmp.Or(r.String("as"), name)))
	}
	return nil
}

// check reads all of the backup and of what the topics hold. It writes nothing.
func (r *restoreRun) check() error {
	if err := inParallel(r.Ctx, r.topics, func(ctx context.Context, t *topicRestore) error { return t.explain(t.find(ctx)) }); err != nil {
		return err
	}
	var partitions []*partitionRestore
	var bytes int64
	for _, t := range r.topics {
		size, _ := totals(t.kept)
		partitions, bytes = append(partitions, t.partitions...), bytes+size
	}
	shown := showProgress(r.Call, "Checking", bytes)
	err := inParallel(r.Ctx, partitions, func(ctx context.Context, p *partitionRestore) error { return p.topic.explain(p.survey(ctx, shown)) })
	shown.stop()
	if err != nil {
		return err
	}
	return inParallel(r.Ctx, r.topics, func(ctx context.Context, t *topicRestore) error { return t.explain(t.decideSettings(ctx)) })
}

func (r *restoreRun) write() error {
	if err := inParallel(r.Ctx, r.topics, func(ctx context.Context, t *topicRestore) error { return t.explain(t.create(ctx)) }); err != nil {
		return err
	}
	var partitions []*partitionRestore
	var records int64
	for _, t := range r.topics {
		all, present := t.count()
		partitions, records = append(partitions, t.partitions...), records+all-present
	}
	shown := showProgress(r.Call, "Restoring", records)
	err := inParallel(r.Ctx, partitions, func(ctx context.Context, p *partitionRestore) error { return p.topic.explain(p.write(ctx, shown)) })
	shown.stop()
	if err != nil {
		return err
	}
	return inParallel(r.Ctx, r.topics, func(ctx context.Context, t *topicRestore) error { return t.explain(t.finish(ctx)) })
}
