package status

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/group/classic"
	"github.com/zurau-mq/zurau/broker/metadata"
)

const groupPath = "group?id="

type groupRow struct {
	*groupState
	// old is set if the coordinator does not answer now, and the state is what it said before.
	old bool
	// owners has every partition that the group has committed in or been assigned.
	owners map[common.TopicPartition]string
	lag    amount
}

// coordinatorOf returns the leader of the partition that holds a group, or -1.
func (v *snapshot) coordinatorOf(group string) int32 {
	t := v.cluster.Topics[metadata.OffsetsTopic]
	if t == nil {
		return -1
	}
	return t.Partitions[metadata.CoordinatorPartition(group, len(t.Partitions))].Leader
}

// listsAll reports whether a broker has listed every group of its own. One that may not describe
// its disks to this broker hides groups too, without an error.
func (v *snapshot) listsAll(broker int32) bool {
	stored, told := v.storage[broker]
	return v.listings[broker].whole && (!told || len(stored.disks) > 0)
}

// groupRows lists the groups, the worst first. One whose coordinator does not answer stays as it was before.
func (v *snapshot) groupRows(before []groupRow) (rows []groupRow, partial bool) {
	byID, earlier := map[string]groupRow{}, map[string]groupRow{}
	for _, g := range before {
		earlier[g.Group] = g
		if v.cluster.Topics[metadata.OffsetsTopic] != nil && !v.listsAll(v.coordinatorOf(g.Group)) {
			byID[g.Group] = groupRow{g.groupState, true, g.owners, unknown()}
		}
	}
	for broker, listed := range v.listings {
		partial = partial || !v.listsAll(broker) || slices.ContainsFunc(listed.groups, (*groupState).lacksCommits)
		for _, g := range listed.groups {
			if twin, seen := byID[g.Group]; !seen || twin.old || broker == v.coordinatorOf(g.Group) {
				byID[g.Group] = v.groupRow(g, earlier[g.Group])
			}
		}
	}
	if t := v.cluster.Topics[metadata.OffsetsTopic]; t != nil {
		partial = partial || slices.ContainsFunc(t.Partitions, func(p metadata.Partition) bool { return !v.listsAll(p.Leader) })
	}
	return slices.SortedFunc(maps.Values(byID), worstGroupFirst), partial || len(v.listings) == 0
}

func worstGroupFirst(a, b groupRow) int {
	return cmp.Or(first(a.old, b.old), first(a.rebalancing(), b.rebalancing()), worstFirst(a.lag, b.lag), cmp.Compare(a.Group, b.Group))
}

func (v *snapshot) groupRow(g *groupState, before groupRow) groupRow {
	row := groupRow{groupState: g, owners: map[common.TopicPartition]string{}}
	if g.lacksCommits() {
		row.lag = unknown()
		for tp := range before.owners {
			row.owners[tp] = ""
		}
	}
	for tp := range g.committed {
		row.owners[tp] = ""
	}
	for _, m := range g.Members {
		for _, tp := range classic.Assigned(g.ProtocolType, m.MemberAssignment) {
			row.owners[tp] = m.MemberID
		}
	}
	for tp := range row.owners {
		row.lag.add(v.lagIn(row, tp))
	}
	if len(row.owners) == 0 && len(g.Members) > 0 && g.ProtocolType == classic.ConsumerProtocol {
		row.lag = unknown() // what its members will read has not been settled
	}
	return row
}

// lagIn is unknown without a commit, unless nothing was ever written.
func (v *snapshot) lagIn(g groupRow, tp common.TopicPartition) amount {
	watermark, committed := v.watermark(tp), g.committed.at(tp)
	if g.old || committed.partial && watermark != exactly(0) {
		return unknown()
	}
	return amount{max(watermark.n-committed.n, 0), watermark.partial}
}

// readersOf lists the groups that read a topic, each with its lag there alone.
func (v *snapshot) readersOf(topic string) (rows []groupRow) {
	for _, g := range v.groups {
		reads := false
		g.lag = amount{}
		for tp := range g.owners {
			if tp.Topic == topic {
				reads = true
				g.lag.add(v.lagIn(g, tp))
			}
		}
		if reads {
			rows = append(rows, g)
		}
	}
	slices.SortFunc(rows, worstGroupFirst)
	return rows
}

func (g groupRow) rebalancing() bool {
	state := classic.State(g.State)
	return state == classic.PreparingRebalance || state == classic.CompletingRebalance
}

func (g groupRow) tags() []tag {
	switch {
	case g.old:
		return []tag{{bad, "coordinator does not answer"}}
	case g.rebalancing():
		return []tag{{warn, g.State}}
	case len(g.Members) == 0 || g.lag.partial:
		return []tag{{plain, g.State}}
	}
	return []tag{{good, g.State}}
}

func (g groupRow) members() amount {
	if g.old {
		return unknown()
	}
	return exactly(len(g.Members))
}

func (v *snapshot) groupTable(rows []groupRow, lagTitle string, query url.Values) table {
	return listing[groupRow]{title: "Groups", rows: rows, partial: v.someGroupsUnknown, columns: []column[groupRow]{
		names("Group", groupPath, func(g groupRow) string { return g.Group }),
		tags("State", groupRow.tags),
		amounts("Members", number, groupRow.members),
		ids("Coordinator", func(g groupRow) int32 { return g.coordinator }),
		amounts(lagTitle, number, func(g groupRow) amount { return g.lag }),
	}}.table(query)
}

// whyUnlisted says why a group might exist although it was not listed, or nothing.
func (v *snapshot) whyUnlisted(group string) string {
	switch broker := v.coordinatorOf(group); {
	case v.cluster.Topics[metadata.OffsetsTopic] == nil:
		return v.doubt
	case broker < 0:
		return "Its coordinator does not answer: its partition of " + metadata.OffsetsTopic + " has no leader."
	case !v.listsAll(broker):
		return fmt.Sprintf("Its coordinator, broker %d, does not answer for it.", broker)
	}
	return ""
}

func groupView(v *snapshot, query url.Values) view {
	id := query.Get("id")
	name := cmp.Or(id, "(no name)")
	i := slices.IndexFunc(v.groups, func(g groupRow) bool { return g.Group == id })
	if i < 0 {
		return missing(name, v.whyUnlisted(id))
	}
	g := v.groups[i]
	summary := fmt.Sprintf("Lag %s · coordinated by broker %d", g.lag.in(number), g.coordinator)
	if g.old {
		summary = fmt.Sprintf("Lag unknown. %s Its members and commits are as of %s.", v.whyUnlisted(id), g.at.Format(time.DateTime+" MST"))
	} else if g.Protocol != "" {
		summary += " · assigned by " + g.Protocol
	}
	return view{Title: name + " · group", Heading: name, Tags: g.tags(), Summary: summary, Tables: []table{v.offsetTable(g, query), memberTable(g, query)}}
}

func (v *snapshot) offsetTable(g groupRow, query url.Values) table {
	type partition = common.TopicPartition
	lag := amounts("Lag", number, func(tp partition) amount { return v.lagIn(g, tp) })
	committed := amounts("Committed", number, g.committed.at)
	committed.draw = func(tp partition) cell {
		if offset, ok := g.committed[tp]; ok {
			return cell{Text: number(offset), Partial: g.old}
		}
		if g.lacksCommits() {
			return cell{Text: "unknown", Partial: true}
		}
		return cell{Text: "never", Partial: true}
	}
	rows := slices.SortedFunc(maps.Keys(g.owners), func(a, b partition) int { return cmp.Or(lag.compare(a, b), a.Compare(b)) })
	return listing[partition]{title: "Offsets", rows: rows, partial: g.old || g.lacksCommits(), columns: []column[partition]{
		names("Topic", topicPath, func(tp partition) string { return tp.Topic }),
		ids("Partition", func(tp partition) int32 { return tp.Partition }),
		committed,
		amounts("High watermark", number, v.watermark),
		lag,
		names("Owner", "", func(tp partition) string { return g.owners[tp] }),
	}}.table(query)
}

func memberTable(g groupRow, query url.Values) table {
	type member = kmsg.DescribeGroupsResponseGroupMember
	owned := map[string]int{}
	for _, owner := range g.owners {
		owned[owner]++
	}
	id := names("Member", "", func(m member) string { return m.MemberID })
	l := listing[member]{title: "Members", rows: slices.SortedFunc(slices.Values(g.Members), id.compare), columns: []column[member]{
		id,
		names("Instance", "", func(m member) string { return *cmp.Or(m.InstanceID, new("")) }),
		names("Client", "", func(m member) string { return m.ClientID }),
		names("Host", "", func(m member) string { return strings.TrimPrefix(m.ClientHost, "/") }),
		amounts("Partitions", number, func(m member) amount { return exactly(owned[m.MemberID]) }),
	}}
	t := l.table(query)
	t.Total, t.Partial = g.members().in(number), g.old
	return t
}
