package logs

import (
	"cmp"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/urfave/cli/v2"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
)

func DeleteRecords() command.Command {
	return command.Command{
		Name:    "delete-records",
		Classic: "kafka-delete-records.sh",
		Classes: []string{"kafka.admin.DeleteRecordsCommand", "org.apache.kafka.tools.DeleteRecordsCommand"},
		Summary: "Delete partitions' records below an offset.\n" +
			`FILE is {"version": 1, "partitions": [{"topic": "first", "partition": 0, "offset": 10}]}. The offset -1 deletes all.`,
		Examples: []string{"kafka-delete-records.sh --bootstrap-server localhost:9092 --offset-json-file offsets.json"},
		Flags:    []cli.Flag{connect.BootstrapFlag(), connect.CommandConfigFlag(), command.Text("offset-json-file", "read the offsets from `FILE`")},
		Required: []string{"offset-json-file"},
		Run:      deleteRecords,
	}
}

func deleteRecords(c *command.Call) error {
	wanted, err := readDeletions(c, c.String("offset-json-file"))
	if err != nil {
		return err
	}
	client, err := connect.Admin(c)
	if err != nil {
		return err
	}
	// Nothing brings records back, so one wrong entry refuses the whole file.
	partitions := common.SortedPartitions(wanted)
	ends, err := client.OffsetsAt(c.Ctx, partitions, connect.Latest)
	if err != nil {
		return fmt.Errorf("Nothing was deleted: %w", cmp.Or(client.CheckExists(c.Ctx, partitions...), err))
	}
	var offsets kadm.Offsets
	for _, tp := range partitions {
		if wanted[tp] > ends[tp] {
			return fmt.Errorf("Nothing was deleted: offset %d is past the end of %s, which is %d.", wanted[tp], command.PartitionName(tp), ends[tp])
		}
		offsets.AddOffset(tp.Topic, tp.Partition, wanted[tp], -1)
	}
	c.Printf("Executing records delete operation\n")
	results, failure := client.DeleteRecords(c.Ctx, offsets)
	c.Printf("Records delete operation completed:\n")
	for _, tp := range partitions {
		result, answered := results.Lookup(tp.Topic, tp.Partition)
		if !answered {
			result.Err = cmp.Or(failure, error(kerr.UnknownTopicOrPartition))
		}
		if result.Err != nil {
			c.Printf("partition: %s\terror: %v\n", command.PartitionName(tp), result.Err)
			err = command.ErrReported
		} else {
			c.Printf("partition: %s\tlow_watermark: %d\n", command.PartitionName(tp), result.LowWatermark)
		}
	}
	return err
}

func readDeletions(c *command.Call, path string) (connect.Offsets, error) {
	file, err := command.ReadJSON[struct {
		Version    *int `json:"version"`
		Partitions []struct {
			Topic     string `json:"topic"`
			Partition *int32 `json:"partition"`
			Offset    *int64 `json:"offset"`
		} `json:"partitions"`
	}](c, path)
	switch {
	case err != nil:
		return nil, err
	case file.Version != nil && *file.Version != 1:
		return nil, fmt.Errorf("%s has version %d, and only 1 is known", path, *file.Version)
	case len(file.Partitions) == 0:
		return nil, fmt.Errorf("%s names no partitions", path)
	}
	offsets := connect.Offsets{}
	for i, entry := range file.Partitions {
		if entry.Topic == "" || entry.Partition == nil || entry.Offset == nil || *entry.Offset < -1 {
			return nil, fmt.Errorf("%s: entry %d needs a topic, a partition, and an offset from -1 up", path, i+1)
		}
		tp := common.TopicPartition{Topic: entry.Topic, Partition: *entry.Partition}
		if _, twice := offsets[tp]; twice {
			return nil, fmt.Errorf("%s names %s twice", path, command.PartitionName(tp))
		}
		offsets[tp] = *entry.Offset
	}
	return offsets, nil
}
