package groups

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
)

var (
	// lastSeparator is the one between a partition and an offset. A group's name may hold any.
	lastSeparator = regexp.MustCompile(`(?m)\d[" ]*([,;\t|])[" \t]*\d+[" ,;\t|]*$`)
	// resetHeading matches a spreadsheet's note of its separator, and a row that names the columns in their order.
	resetHeading = regexp.MustCompile(`(?i)^\W*(sep=\W*|(group\W+)?topic\W+partition\W+(new[-_ ]?)?offset\W*)$`)
)

// readResetFile reads lines of GROUP,TOPIC,PARTITION,OFFSET, as Kafka's tool or a
// spreadsheet saves them. For a single group they may leave it out.
func readResetFile(path string, groups []string) (map[string]connect.Offsets, error) {
	content, err := command.ReadText(path)
	if err != nil {
		return nil, err
	}
	lines := csv.NewReader(strings.NewReader(content))
	if found := lastSeparator.FindStringSubmatch(content); found != nil {
		lines.Comma = rune(found[1][0])
	}
	// Trimming would take a tab for a space.
	lines.FieldsPerRecord, lines.TrimLeadingSpace = -1, lines.Comma != '\t'
	plans := map[string]connect.Offsets{}
	for {
		fields, err := lines.Read()
		if errors.Is(err, io.EOF) && len(plans) == 0 {
			return nil, fmt.Errorf("%s holds no offsets", path)
		} else if errors.Is(err, io.EOF) {
			return plans, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		for len(fields) > 0 && strings.TrimSpace(fields[len(fields)-1]) == "" {
			fields = fields[:len(fields)-1]
		}
		if len(fields) == 0 || resetHeading.MatchString(strings.Join(fields, ",")) && len(plans) == 0 {
			continue
		}
		if len(fields) == 3 && len(groups) == 1 {
			fields = slices.Insert(fields, 0, groups[0])
		}
		if len(fields) != 4 {
			err = fmt.Errorf("want, with %q between, GROUP,TOPIC,PARTITION,OFFSET, or with one --group TOPIC,PARTITION,OFFSET", lines.Comma)
		} else {
			err = addOffset(plans, strings.TrimSpace(fields[0]), fields[1], fields[2], fields[3])
		}
		if err != nil {
			line, _ := lines.FieldPos(0)
			return nil, fmt.Errorf("%s, line %d: %w", path, line, err)
		}
	}
}
