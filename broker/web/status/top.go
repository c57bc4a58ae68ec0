package status

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/zurau-mq/zurau/broker/traffic"
)

func (v *snapshot) someTrafficUnknown() bool {
	return len(v.top.Missing) > 0 || len(v.top.Counted) == 0
}

// topView has the figures of `zurau top`.
func topView(v *snapshot, query url.Values) view {
	type row = traffic.Row
	partial := v.someTrafficUnknown()
	figures := []column[row]{
		amounts("In/s", size, func(r row) amount { return rate(r.BytesIn, partial) }),
		amounts("Out/s", size, func(r row) amount { return rate(r.BytesOut, partial) }),
		amounts("Requests/s", number, func(r row) amount { return rate(r.Requests, partial) }),
		amounts("Errors/s", number, func(r row) amount { return rate(r.Errors, partial) }),
		amounts("Throttled ms/s", number, func(r row) amount { return rate(1000*r.Throttled, partial) }),
	}
	busiest := func(title string, rows []row, who ...column[row]) table {
		return listing[row]{title: title, rows: rows, partial: partial, columns: slices.Concat(who, figures)}.table(query)
	}
	name := func(r row) string { return r.Name }
	summary := "The busiest come first, and the idle are left out."
	for _, m := range v.top.Missing {
		why := "it does not answer"
		if errors.Is(m.Err, traffic.ErrFirstReading) || errors.Is(m.Err, traffic.ErrNoReport) {
			why = m.Err.Error()
		}
		summary += fmt.Sprintf(" Broker %d is not counted: %s.", m.Broker, why)
	}
	return view{Title: "Traffic", Heading: "Traffic", Summary: summary, Tables: []table{
		busiest("Topics", v.top.Topics, names("Topic", topicPath, name)),
		busiest("Clients", v.top.Clients, names("Client", "", name), names("User", "", func(r row) string { return r.Principal }),
			names("Hosts", "", func(r row) string { return strings.Join(r.Hosts, ", ") })),
		busiest("Users", v.top.Users, names("User", "", name)),
		busiest("Groups", v.top.Groups, names("Group", groupPath, name), tags("Note", func(r row) []tag {
			if r.Shared {
				return []tag{{warn, "includes another group's reads"}}
			}
			return nil
		})),
	}}
}
