package status

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"
)

type brokerRow struct {
	id                      int32
	address, rack           string
	leads, replicas, behind int
	tags                    []tag
}

// brokerRows lists the live brokers, and every other that an assignment, this broker or ZooKeeper recalls.
func (v *snapshot) brokerRows() []*brokerRow {
	rows := map[int32]*brokerRow{}
	rowOf := func(id int32) *brokerRow {
		if rows[id] == nil {
			rows[id] = &brokerRow{id: id}
		}
		return rows[id]
	}
	for _, id := range slices.AppendSeq(slices.Clone(v.roster.ever), maps.Keys(v.left)) {
		rowOf(id)
	}
	for _, b := range v.cluster.Brokers {
		var addresses []string
		for _, e := range b.Endpoints {
			addresses = append(addresses, e.Addr())
		}
		rowOf(b.ID).address = strings.Join(addresses, ", ")
		if b.Rack != nil {
			rowOf(b.ID).rack = *b.Rack
		}
	}
	for tp, p := range v.partitions {
		filling := v.filling(tp, p)
		for _, id := range p.Replicas {
			row := rowOf(id)
			row.replicas++
			if id == p.Leader {
				row.leads++
			} else if p.Leader < 0 || !slices.Contains(p.ISR, id) && !slices.Contains(filling, id) {
				row.behind++
			}
		}
	}
	for _, row := range rows {
		row.tags = []tag{v.brokerState(row)}
		if row.id == v.cluster.ControllerID {
			row.tags = append(row.tags, tag{plain, "controller"})
		}
	}
	return slices.SortedFunc(maps.Values(rows), func(a, b *brokerRow) int {
		return cmp.Or(first(a.tags[0].alarms(), b.tags[0].alarms()), cmp.Compare(a.id, b.id))
	})
}

func (v *snapshot) brokerState(b *brokerRow) tag {
	switch {
	case v.answers(b.id):
		return tag{v.wellTag("").Tone, "up"}
	case v.isLive(b.id):
		return tag{bad, "does not answer"}
	case len(v.cluster.Brokers) == 0: // no controller has been heard from
		return tag{warn, "unknown"}
	case b.replicas > 0:
		return tag{bad, "down"}
	case v.at.Sub(v.left[b.id]) < absenceAlarm:
		return tag{warn, "down"}
	}
	return tag{plain, "down"}
}

func (v *snapshot) brokerTable(query url.Values) table {
	counted := func(n int) amount { return amount{int64(n), len(v.cluster.Brokers) == 0} }
	return listing[*brokerRow]{title: "Brokers", rows: v.brokers, columns: []column[*brokerRow]{
		ids("Broker", func(b *brokerRow) int32 { return b.id }),
		tags("State", func(b *brokerRow) []tag { return b.tags }),
		names("Address", "", func(b *brokerRow) string { return b.address }),
		names("Rack", "", func(b *brokerRow) string { return b.rack }),
		amounts("Leads", number, func(b *brokerRow) amount { return counted(b.leads) }),
		amounts("Replicas", number, func(b *brokerRow) amount { return counted(b.replicas) }),
		amounts("Out of sync", number, func(b *brokerRow) amount { return amount{int64(b.behind), v.doubt != ""} }),
	}}.table(query)
}

// A disk is full with less than fullBytes free, and nearly so with less than one part in nearlyFullPart.
const fullBytes, nearlyFullPart = 16 << 20, 50

func (d disk) full() bool { return d.free.n < min(fullBytes, d.total.n/nearlyFullPart) }

func (d disk) state() tag {
	switch {
	case d.failed:
		return tag{bad, "offline"}
	case d.slow:
		return tag{warn, "slow or hung"}
	case d.total.partial:
		return tag{plain, "not measured"}
	case d.full():
		return tag{bad, "full"}
	case d.free.n < d.total.n/nearlyFullPart:
		return tag{warn, "nearly full"}
	}
	return tag{good, "has room"}
}

func (v *snapshot) diskTable(query url.Values) table {
	l := listing[disk]{title: "Disks", partial: len(v.cluster.Brokers) == 0, columns: []column[disk]{
		ids("Broker", func(d disk) int32 { return d.broker }),
		tags("State", func(d disk) []tag { return []tag{d.state()} }),
		names("Directory", "", func(d disk) string { return d.path }),
		amounts("Logs", size, func(d disk) amount { return d.logs }),
		amounts("Free", size, func(d disk) amount { return d.free }),
		amounts("Volume", size, func(d disk) amount { return d.total }),
	}}
	free := &l.columns[4]
	free.compare = func(a, b disk) int { return cmp.Compare(a.free.n, b.free.n) } // here less is worse
	for _, b := range v.brokers {
		l.rows = append(l.rows, v.storage[b.id].disks...)
		l.partial = l.partial || b.tags[0].Tone != plain && len(v.storage[b.id].disks) == 0
	}
	slices.SortStableFunc(l.rows, func(a, b disk) int {
		return cmp.Or(cmp.Compare(a.state().Tone, b.state().Tone), cmp.Compare(a.broker, b.broker))
	})
	return l.table(query)
}
