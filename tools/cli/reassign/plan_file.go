package reassign

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/tools/cli/command"
)

// A planFile is the JSON of a reassignment or, without replicas, of an election.
type planFile struct {
	Version    int         `json:"version"`
	Partitions []planEntry `json:"partitions"`
}

type planEntry struct {
	Topic     string   `json:"topic"`
	Partition *int32   `json:"partition"`
	Replicas  []int32  `json:"replicas"`
	LogDirs   []string `json:"log_dirs"`
}

func (e planEntry) key() common.TopicPartition {
	return common.TopicPartition{Topic: e.Topic, Partition: *e.Partition}
}

// anyLogDir leaves a replica's directory to its broker.
const anyLogDir = "any"

func planOf(replicas replicaMap) planFile {
	plan := planFile{Version: 1, Partitions: []planEntry{}}
	for _, tp := range common.SortedPartitions(replicas) {
		plan.Partitions = append(plan.Partitions, planEntry{tp.Topic, &tp.Partition, replicas[tp], slices.Repeat([]string{anyLogDir}, len(replicas[tp]))})
	}
	return plan
}

func (f planFile) String() string {
	text, _ := json.Marshal(f) // Strings and numbers always encode.
	return string(text)
}

// readPlanFile refuses a file that names no partition, or one twice.
func readPlanFile(c *command.Call, path string) ([]planEntry, error) {
	file, err := command.ReadJSON[planFile](c, path)
	if err != nil {
		return nil, err
	}
	if file.Version > 1 {
		return nil, fmt.Errorf("%s: Not supported version field value %d", path, file.Version)
	}
	if len(file.Partitions) == 0 {
		return nil, fmt.Errorf(`%s: the list "partitions" cannot be empty`, path)
	}
	seen := map[common.TopicPartition]bool{}
	for i, entry := range file.Partitions {
		if entry.Topic == "" || entry.Partition == nil {
			return nil, fmt.Errorf(`%s: entry %d needs a "topic" and a "partition"`, path, i+1)
		}
		if seen[entry.key()] {
			return nil, fmt.Errorf("%s contains duplicate topic partitions: %s", path, command.PartitionName(entry.key()))
		}
		seen[entry.key()] = true
	}
	return file.Partitions, nil
}

func readReassignment(c *command.Call, path string) (plan replicaMap, dirs []dirMove, err error) {
	entries, err := readPlanFile(c, path)
	plan = replicaMap{}
	for _, entry := range entries {
		tp, ids := entry.key(), entry.Replicas
		switch {
		case len(ids) == 0:
			return nil, nil, fmt.Errorf("Partition replica list cannot be empty: %s", command.PartitionName(tp))
		case len(slices.Compact(slices.Sorted(slices.Values(ids)))) < len(ids):
			return nil, nil, fmt.Errorf("Partition replica lists may not contain duplicate entries: %s has %s", command.PartitionName(tp), command.JoinIDs(ids))
		case entry.LogDirs != nil && len(entry.LogDirs) != len(ids):
			return nil, nil, fmt.Errorf("Partition %s has %d replicas and %d log_dirs.", command.PartitionName(tp), len(ids), len(entry.LogDirs))
		}
		plan[tp] = ids
		for i, dir := range entry.LogDirs {
			if dir != anyLogDir && !strings.HasPrefix(dir, "/") {
				return nil, nil, fmt.Errorf("A log directory is %q or an absolute path, but %s has %q.", anyLogDir, command.PartitionName(tp), dir)
			} else if dir != anyLogDir {
				dirs = append(dirs, dirMove{tp, ids[i], dir})
			}
		}
	}
	return plan, dirs, err
}
