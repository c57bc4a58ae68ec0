package status

import (
	"net/url"
	"slices"
	"strings"
)

func overview(v *snapshot, query url.Values) view {
	if wanted := strings.TrimSpace(query.Get("q")); wanted != "" {
		return searchView(v, query, wanted)
	}
	return view{
		Title: "Cluster",
		Charts: []chart{
			chartOf("Records/s", number, v.history, func(s sample) amount { return s.records }),
			chartOf("Bytes in/s", size, v.history, func(s sample) amount { return s.bytesIn }),
			chartOf("Bytes out/s", size, v.history, func(s sample) amount { return s.bytesOut }),
			chartOf("Lag of all groups", number, v.history, func(s sample) amount { return s.lag }),
		},
		Tables: []table{v.brokerTable(query), v.groupTable(v.groups, "Lag", query), v.topicTable(v.topics, query), v.diskTable(query)},
	}
}

func searchView(v *snapshot, query url.Values, wanted string) view {
	topics, isTopic := search(v.topics, wanted, func(t topicRow) string { return t.name })
	groups, isGroup := search(v.groups, wanted, func(g groupRow) string { return g.Group })
	tables := []table{v.topicTable(topics, query), v.groupTable(groups, "Lag", query)}
	if isGroup && !isTopic {
		slices.Reverse(tables)
	}
	return view{Title: wanted + " · search", Tables: tables}
}

// search keeps the rows whose name holds wanted in any letter case. That very name comes first.
func search[R any](rows []R, wanted string, name func(R) string) (found []R, exact bool) {
	lower := strings.ToLower(wanted)
	found = slices.DeleteFunc(slices.Clone(rows), func(r R) bool { return !strings.Contains(strings.ToLower(name(r)), lower) })
	slices.SortStableFunc(found, func(a, b R) int {
		if order := first(name(a) == wanted, name(b) == wanted); order != 0 {
			return order
		}
		return first(strings.EqualFold(name(a), wanted), strings.EqualFold(name(b), wanted))
	})
	return found, len(found) > 0 && strings.EqualFold(name(found[0]), wanted)
}
