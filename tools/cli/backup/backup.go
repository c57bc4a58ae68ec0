// Package backup has the commands that copy topics from a cluster to a directory, and back.
// They are ordinary clients, so either cluster may be Kafka's.
package backup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/logstore/disk"
	"github.com/zurau-mq/zurau/tools/cli/backup/archive"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
)

// Backup is "zurau backup".
func Backup() command.Command {
	return command.Command{
		Name:    "backup",
		Summary: "Copy topics, their settings and their groups' positions to a directory.\nA second run adds what is new.",
		Examples: []string{
			"zurau backup --bootstrap-server localhost:9092 --dir backup --topic first",
			"zurau backup --dir backup --verify",
		},
		Flags: []cli.Flag{
			connect.BootstrapFlag(),
			connect.CommandConfigFlag(),
			command.Text("dir", "keep the backup in `DIR`"),
			command.Text("topic", "copy the topics that match `REGEX` (default: all but the internal ones)"),
			command.Toggle("quick", "check only the lengths of the backup's files before adding to them"),
			command.Toggle("verify", "only check the backup and list its topics, without a cluster"),
		},
		Required: []string{"dir"},
		Run:      backUp,
	}
}

func backUp(c *command.Call) error {
	if err := c.Excludes("verify", "bootstrap-server", "topic"); err != nil {
		return err
	}
	if c.Bool("verify") {
		return verifyOnly(c)
	}
	k, err := connectCluster(c)
	if err != nil {
		return err
	}
	live, err := k.topics(c.Ctx)
	if err != nil {
		return err
	}
	maps.DeleteFunc(live, func(name string, _ *liveTopic) bool { return metadata.IsInternal(name) })
	names, err := connect.MatchTopics(c, slices.Sorted(maps.Keys(live)), connect.TopicFilter{MustExist: true})
	if err != nil {
		return err
	}
	if len(names) == 0 {
		return errors.New("The cluster has no topic, or none that this user may describe.")
	}
	if err := os.MkdirAll(c.String("dir"), 0o700); err != nil {
		return err
	}
	a, lock, err := archive.Extend(disk.OS{}, c.String("dir"))
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := verify(c, a); err != nil {
		return err
	}
	run := &backupRun{Call: c, cluster: k, archive: a, began: time.Now().UTC().Truncate(time.Second), saved: time.Now()}
	kept := map[string]*archive.Topic{}
	for _, t := range a.Topics {
		if kept[t.Name] = t; live[t.Name] == nil {
			c.Warnf("Note: the cluster does not list '%s' any more. Its backup is kept.", t.Name)
		}
	}
	for _, name := range names {
		run.topics = append(run.topics, &topicCopy{live: live[name], kept: kept[name], synced: map[int32]archive.Partition{}})
	}
	return run.copyAll()
}

// verify fails if a file of the backup is damaged.
func verify(c *command.Call, a *archive.Archive) error {
	type file struct {
		topic     *archive.Topic
		partition int32
	}
	var files []file
	var total int64
	var cut error
	for _, t := range a.Topics {
		for p, kept := range t.Partitions {
			files, total = append(files, file{t, int32(p)}), total+kept.Bytes
			cut = errors.Join(cut, a.CheckLength(t, int32(p)))
		}
	}
	if cut != nil || c.Bool("quick") {
		return cut
	}
	shown := showProgress(c, "Checking", total)
	defer shown.stop()
	return inParallel(c.Ctx, files, func(ctx context.Context, f file) error {
		return a.Read(ctx, f.topic, f.partition, func(b batch.Batch) error {
			shown.add(int64(len(b)), len(b))
			return nil
		})
	})
}

func verifyOnly(c *command.Call) error {
	a, err := archive.Open(disk.OS{}, c.String("dir"))
	if err != nil {
		return err
	}
	if err := verify(c, a); err != nil {
		return err
	}
	table := command.NewTable("TOPIC|PARTITIONS|BYTES|MISSED-OFFSETS|AS-OF")
	for _, t := range a.Topics {
		bytes, missed := totals(t)
		asOf := t.AsOf.Format(time.RFC3339)
		if t.AsOf.IsZero() {
			asOf, err = "unfinished", errors.New("The backup is unfinished. Run it again.")
		}
		table.Add(t.Name, fmt.Sprint(len(t.Partitions)), fmt.Sprint(bytes), fmt.Sprint(missed), asOf)
	}
	table.Print(c)
	return err
}

func totals(t *archive.Topic) (bytes, missed int64) {
	for _, p := range t.Partitions {
		bytes, missed = bytes+p.Bytes, missed+p.Missed
	}
	return bytes, missed
}
