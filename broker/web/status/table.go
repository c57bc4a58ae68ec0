package status

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// pageRows is the most rows of one table on one page.
const pageRows = 100

// tone is a colour, the worst first.
type tone int

const (
	bad tone = iota
	warn
	plain
	good
)

// String is the tone's class in the style sheet.
func (t tone) String() string { return [...]string{"bad", "warn", "plain", "good"}[t] }

// tag is a text in a colour.
type tag struct {
	Tone tone
	Text string
}

func (t tag) alarms() bool { return t.Tone <= warn }

func worstTone(tags []tag) tone {
	worst := good
	for _, t := range tags {
		worst = min(worst, t.Tone)
	}
	return worst
}

type cell struct {
	Label, Class string // its column's
	Text, Link   string
	Partial      bool
	Tags         []tag
}

// column draws and orders one property of rows. Its order has the worst first.
type column[R any] struct {
	title, class string
	draw         func(R) cell
	compare      func(a, b R) int
}

// names is a column of names. Each links to path, if that is set, with the name added.
func names[R any](title, path string, of func(R) string) column[R] {
	draw := func(r R) cell {
		if path == "" {
			return cell{Text: of(r)}
		}
		return cell{Text: cmp.Or(of(r), "(no name)"), Link: path + url.QueryEscape(of(r))}
	}
	return column[R]{title, "name", draw, func(a, b R) int { return cmp.Compare(of(a), of(b)) }}
}

// ids is a column of brokers' or partitions' numbers. A negative one is none.
func ids[R any](title string, of func(R) int32) column[R] {
	draw := func(r R) cell {
		if of(r) < 0 {
			return cell{Text: "none"}
		}
		return cell{Text: strconv.Itoa(int(of(r)))}
	}
	return column[R]{title, "id", draw, func(a, b R) int { return cmp.Compare(of(a), of(b)) }}
}

func amounts[R any](title string, write unit, of func(R) amount) column[R] {
	draw := func(r R) cell { return cell{Text: of(r).in(write), Partial: of(r).partial} }
	return column[R]{title, "n", draw, func(a, b R) int { return worstFirst(of(a), of(b)) }}
}

func tags[R any](title string, of func(R) []tag) column[R] {
	draw := func(r R) cell { return cell{Tags: of(r)} }
	return column[R]{title, "tags", draw, func(a, b R) int { return cmp.Compare(worstTone(of(a)), worstTone(of(b))) }}
}

// table is one page of rows.
type table struct {
	ID, Title, Total string
	Partial          bool
	Headings         []heading
	Rows             []row
	Range            string
	Previous, Next   string // queries; empty at either end
}

type heading struct {
	Title, Class, Link string
	Arrow              string // set if the table is sorted by it
}

type row struct {
	Key   string // tells the browser which row it already has
	Cells []cell
}

// listing is a table's content.
type listing[R any] struct {
	title   string
	rows    []R  // in the order to show unless the reader picks another
	partial bool // some rows may be missing
	columns []column[R]
}

// table sorts and cuts the rows as the query says. Under the table's name it may have a column's
// title, with "-" before it for the reverse order, and under NAME.from the first row to show.
func (l listing[R]) table(query url.Values) table {
	t := table{ID: strings.ToLower(l.title), Title: l.title, Total: amount{int64(len(l.rows)), l.partial}.in(number), Partial: l.partial}
	fromKey := t.ID + ".from"
	link := func(key, value string) string {
		changed := maps.Clone(query)
		changed.Del(fromKey)
		changed.Set(key, value)
		return "?" + changed.Encode() + "#" + t.ID
	}
	rows := l.rows
	for _, c := range l.columns {
		h := heading{Title: c.title, Class: c.class, Link: link(t.ID, c.title)}
		switch query.Get(t.ID) {
		case c.title:
			rows = slices.SortedStableFunc(slices.Values(rows), c.compare)
			h.Arrow, h.Link = "▾", link(t.ID, "-"+c.title)
		case "-" + c.title:
			rows = slices.SortedStableFunc(slices.Values(rows), func(a, b R) int { return c.compare(b, a) })
			h.Arrow = "▴"
		}
		t.Headings = append(t.Headings, h)
	}
	from, _ := strconv.Atoi(query.Get(fromKey))
	if from < 0 || from >= len(rows) {
		from = 0
	}
	to := min(from+pageRows, len(rows))
	t.Range = number(int64(from+1)) + " to " + number(int64(to)) + " of " + number(int64(len(rows)))
	if from > 0 {
		t.Previous = link(fromKey, strconv.Itoa(max(from-pageRows, 0)))
	}
	if to < len(rows) {
		t.Next = link(fromKey, strconv.Itoa(to))
	}
	for _, r := range rows[from:to] {
		var cells []cell
		for _, c := range l.columns {
			drawn := c.draw(r)
			drawn.Label, drawn.Class = c.title, c.class
			cells = append(cells, drawn)
		}
		t.Rows = append(t.Rows, row{cells[0].Text, cells})
	}
	return t
}
