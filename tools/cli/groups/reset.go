package groups

import (
	"encoding/csv"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
	"github.com/zurau-mq/zurau/tools/cli/groupstore"
)

// resetFlags are the ways to choose the new offsets.
func resetFlags() []string {
	return []string{"to-earliest", "to-latest", "to-current", "to-offset", "shift-by", "to-datetime", "by-duration", "from-file"}
}

type newOffset struct {
	Group string `json:"group"`
	common.TopicPartition
	Offset int64 `json:"newOffset"`
}

// A resetter plans the reset that the flags ask for.
type resetter struct {
	*command.Call
	*groupstore.Store
	named []common.TopicPartition    // by --topic
	file  map[string]connect.Offsets // by --from-file
	time  int64                      // by --to-datetime or --by-duration
}

// resetOffsets plans for every group before it moves any.
func resetOffsets(c *command.Call, store *groupstore.Store, groups []*groupstore.Group) error {
	r, err := newResetter(c, store)
	if err != nil {
		return err
	}
	plans := map[*groupstore.Group]connect.Offsets{}
	var rows []newOffset
	for _, group := range groups {
		if group.Active() {
			printGroupError(r.Call, "Assignments can only be reset if the group '%s' is inactive, but the current state is %s.", command.Printable(group.Name), group.State)
			continue
		}
		if plans[group], err = r.plan(group); err != nil {
			return err
		}
		for _, tp := range common.SortedPartitions(plans[group]) {
			rows = append(rows, newOffset{group.Name, tp, plans[group][tp]})
		}
	}
	for _, group := range groups {
		if r.Bool("execute") && len(plans[group]) > 0 {
			if err := r.SetOffsets(group, plans[group]); err != nil {
				return fmt.Errorf("cannot reset group '%s': %w", command.Printable(group.Name), err)
			}
		}
	}
	if len(r.Given("execute", "dry-run")) == 0 {
		r.Warnf("WARN: No action will be performed as the --execute option is missing.")
	}
	if r.Bool("export") {
		return r.export(rows)
	}
	return command.PrintList(r.Call, rows, func() {
		t := command.NewTable("GROUP|TOPIC|PARTITION|NEW-OFFSET", 30, 30, 10)
		for _, row := range rows {
			t.Add(row.Group, row.Topic, fmt.Sprint(row.Partition), fmt.Sprint(row.Offset))
		}
		if len(plans) > 0 {
			r.Printf("\n")
			t.Print(r.Call)
		}
	})
}

func newResetter(c *command.Call, store *groupstore.Store) (r *resetter, err error) {
	r = &resetter{Call: c, Store: store}
	if store.Brokers == nil {
		return nil, errors.New("A reset needs a broker, to keep the offsets within the logs. Without one, use `zurau import-zk-offsets`.")
	}
	switch {
	case r.IsSet("to-datetime"):
		r.time, err = command.ParseDateTime(r.String("to-datetime"))
	case r.IsSet("by-duration"):
		var ago time.Duration
		ago, err = parseISODuration(r.String("by-duration"))
		r.time = max(0, time.Now().Add(-ago).UnixMilli())
	case r.IsSet("from-file"):
		r.file, err = readResetFile(r.String("from-file"), r.StringSlice("group"))
	}
	if err == nil {
		r.named, err = r.PartitionsOf(r.StringSlice("topic"))
	}
	return r, err
}

// scope returns the partitions in which a group is to be moved.
func (r *resetter) scope(group *groupstore.Group, current connect.Offsets) []common.TopicPartition {
	partitions := r.named
	switch {
	case r.IsSet("from-file"):
		partitions = slices.DeleteFunc(common.SortedPartitions(r.file[group.Name]), func(tp common.TopicPartition) bool {
			return r.IsSet("topic") && !slices.Contains(r.named, tp)
		})
		if len(partitions) == 0 {
			printGroupError(r.Call, "No reset plan for group %s found", command.Printable(group.Name))
		}
	case r.Bool("all-topics"):
		partitions = common.SortedPartitions(current)
		if !group.Exists() {
			printGroupError(r.Call, "Consumer group '%s' does not exist.", command.Printable(group.Name))
		}
	}
	return partitions
}

// plan returns a group's new offsets, each within its log.
func (r *resetter) plan(group *groupstore.Group) (connect.Offsets, error) {
	current := group.Offsets()
	maps.Copy(current, group.Committed) // Where the stores differ, the znode is stale.
	partitions := r.scope(group, current)
	starts, ends, err := r.Brokers.LogRanges(r.Ctx, partitions)
	if err != nil {
		return nil, err
	}
	var atTime connect.Offsets
	if len(r.Given("to-datetime", "by-duration")) > 0 {
		if atTime, err = r.Brokers.OffsetsAt(r.Ctx, partitions, r.time); err != nil {
			return nil, err
		}
	}
	plan := connect.Offsets{}
	for _, tp := range partitions {
		offset, committed := current[tp]
		switch {
		case r.Bool("to-earliest"):
			offset = starts[tp]
		case r.Bool("to-latest"), r.Bool("to-current") && !committed, atTime[tp] < 0:
			offset = ends[tp]
		case atTime != nil:
			offset = atTime[tp]
		case r.IsSet("to-offset"):
			offset = r.Int64("to-offset")
		case r.IsSet("from-file"):
			offset = r.file[group.Name][tp]
		case r.IsSet("shift-by") && !committed:
			return nil, fmt.Errorf("Cannot shift offset for partition %s since there is no current committed offset", command.PartitionName(tp))
		case r.IsSet("shift-by"):
			offset += min(r.Int64("shift-by"), math.MaxInt64-offset)
		}
		plan[tp] = min(max(offset, starts[tp]), ends[tp])
		if plan[tp] != offset {
			r.Warnf("Warning: offset %d is outside %s, which runs from %d to %d. It becomes %d.", offset, command.PartitionName(tp), starts[tp], ends[tp], plan[tp])
		}
	}
	return plan, nil
}

func (r *resetter) export(rows []newOffset) error {
	w := csv.NewWriter(r.Out)
	var lines [][]string
	for _, row := range rows {
		fields := []string{row.Group, row.Topic, fmt.Sprint(row.Partition), fmt.Sprint(row.Offset)}
		if len(r.StringSlice("group")) == 1 {
			fields = fields[1:]
		}
		lines = append(lines, fields)
	}
	return w.WriteAll(lines)
}

// parseISODuration reads PnDTnHnMnS.
func parseISODuration(text string) (time.Duration, error) {
	parts := regexp.MustCompile(`^P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?$`).FindStringSubmatch(strings.ToUpper(text))
	if parts == nil || strings.Join(parts[1:], "") == "" {
		return 0, command.Usagef("%q is no duration of the form PnDTnHnMnS, such as PT30M or P2D.", text)
	}
	var seconds float64
	for i, unit := range []float64{86400, 3600, 60, 1} {
		n, _ := strconv.ParseFloat(parts[i+1], 64) // A missing part is 0.
		seconds += n * unit
	}
	const century = 100 * 365 * 86400
	return time.Duration(min(seconds, century) * float64(time.Second)), nil
}
