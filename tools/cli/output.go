package cli

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/urfave/cli/v2"
)

// gap stands in a table for a value that there is none of.
const gap = "-"

func jsonFlag() cli.Flag { return toggle("json", "print JSON") }

// printList prints items as a JSON array with --json, and else by asText.
func printList[T any](c *call, items []T, asText func()) error {
	if !c.Bool("json") {
		asText()
		return nil
	}
	if items == nil {
		items = []T{}
	}
	return printJSON(c, items)
}

func printJSON[T any](c *call, value T) error {
	encoded, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	c.printf("%s\n", encoded)
	return nil
}

// A column is a table's heading, and the least width that Kafka gives it.
type column struct {
	title string
	width int
}

// A table is columns that are padded with spaces, and grow to fit their cells.
type table struct {
	columns []column
	rows    [][]string
}

func newTable(columns ...column) *table {
	t := &table{columns: columns, rows: [][]string{nil}}
	for _, col := range columns {
		t.rows[0] = append(t.rows[0], col.title)
	}
	return t
}

// add appends a row. An empty cell shows as a gap.
func (t *table) add(cells ...string) {
	for i, cell := range cells {
		if cell == "" {
			cell = gap
		}
		cells[i] = printable(cell)
		t.columns[i].width = max(t.columns[i].width, utf8.RuneCountInString(cells[i]))
	}
	t.rows = append(t.rows, cells)
}

func (t *table) print(c *call) {
	for _, row := range t.rows {
		last := len(row) - 1
		for i, cell := range row[:last] {
			c.printf("%-*s ", t.columns[i].width, cell)
		}
		c.printf("%s\n", row[last])
	}
}

// printable quotes a name that holds control characters. Any client chooses
// its own ids, and must not be able to forge lines or steer a terminal.
func printable(name string) string {
	if strings.ContainsFunc(name, unicode.IsControl) {
		return strconv.Quote(name)
	}
	return name
}

// orElse formats a number that may be missing.
func orElse[T int32 | int64](n *T, missing string) string {
	if n == nil {
		return missing
	}
	return fmt.Sprint(*n)
}

// joinIDs formats broker ids or partition numbers as 1,2,3.
func joinIDs(ids []int32) string {
	var b []byte
	for i, id := range ids {
		if i > 0 {
			b = append(b, ',')
		}
		b = strconv.AppendInt(b, int64(id), 10)
	}
	return string(b)
}

// keep drops the column with a title unless it is wanted.
func (t *table) keep(title string, wanted bool) *table {
	if i := slices.Index(t.rows[0], title); !wanted {
		t.columns = slices.Delete(t.columns, i, i+1)
		for r, row := range t.rows {
			t.rows[r] = slices.Delete(row, i, i+1)
		}
	}
	return t
}

func plural(n int) string {
	if n == 1 {
		return ""
	}
	return "s"
}
