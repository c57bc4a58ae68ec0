package traffic

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// Rates are counts a second.
type Rates struct {
	BytesIn  float64 `json:"bytesInPerSecond"`
	BytesOut float64 `json:"bytesOutPerSecond"`
	Requests float64 `json:"requestsPerSecond"`
	Errors   float64 `json:"errorsPerSecond"`
	// Throttled is the seconds of waiting that quotas imposed each second, summed over requests.
	Throttled float64 `json:"throttledSecondsPerSecond"`
}

func (r *Rates) add(o Rates) {
	*r = Rates{r.BytesIn + o.BytesIn, r.BytesOut + o.BytesOut, r.Requests + o.Requests, r.Errors + o.Errors, r.Throttled + o.Throttled}
}

// Row is the traffic of a topic, client, user or group, over all brokers that were counted.
type Row struct {
	// Name is the topic, the client id, the principal or the group.
	Name string `json:"name"`
	// Principal and Hosts are set for a client.
	Principal string   `json:"principal,omitempty"`
	Hosts     []string `json:"hosts,omitempty"`
	// Shared is set for a group whose members cannot be told from another group's, because they have
	// the same user, client id and host. Each of those groups is then given all that they read.
	Shared bool `json:"shared,omitempty"`
	Rates
	// PeakIn and PeakOut are a client's bytes a second on its busiest broker. A quota holds for each broker.
	PeakIn, PeakOut float64 `json:"-"`
}

// Missing is a broker whose traffic is left out.
type Missing struct {
	Broker int32
	Err    error
}

// ErrFirstReading says that a broker has answered once, and a rate needs two answers.
var ErrFirstReading = errors.New("it has only just begun to answer")

// Top is a cluster's traffic between two readings. Each list has the busiest first, and none that is idle.
type Top struct {
	// Counted are the brokers that the figures cover. Unless Missing is empty, they are lower bounds.
	Counted []int32
	Missing []Missing
	// Total sums over the topics.
	Total                          Rates
	Topics, Clients, Users, Groups []Row
}

// Watcher reads a cluster's counts again and again. It is for one goroutine at a time.
type Watcher struct {
	Ask  Ask
	last map[int32]*report
}

// Next asks the brokers at once, and returns their traffic since the last call. It waits for them
// until ctx ends. At the first call all are missing, with ErrFirstReading at best.
func (w *Watcher) Next(ctx context.Context, brokers []int32) Top {
	reports, errs := make([]*report, len(brokers)), make([]error, len(brokers))
	var asking sync.WaitGroup
	for i, id := range brokers {
		asking.Go(func() { reports[i], errs[i] = w.Ask.report(ctx, id) })
	}
	asking.Wait()

	var top Top
	all, last := newSums(), w.last
	w.last = map[int32]*report{}
	for i, id := range brokers {
		now, before, err := reports[i], last[id], errs[i]
		if err == nil {
			w.last[id] = now
			if before == nil || before.Total.Series != now.Total.Series {
				err = ErrFirstReading
			}
		}
		if err != nil {
			top.Missing = append(top.Missing, Missing{id, err})
			continue
		}
		top.Counted = append(top.Counted, id)
		top.Total.add(now.Total.minus(before.Total.Counts).over(now.at.Sub(before.at)))
		all.add(before, now)
	}
	top.Topics, top.Users = busiestFirst(all.topics), busiestFirst(all.users)
	top.Clients, top.Groups = busiestFirst(all.byClientID()), busiestFirst(all.byGroup())
	return top
}

func (c Counts) over(d time.Duration) Rates {
	s := d.Seconds()
	return Rates{float64(c.BytesIn) / s, float64(c.BytesOut) / s, float64(c.Requests) / s, float64(c.Errors) / s, c.Throttled.Seconds() / s}
}

// rowsBy has rows by some key.
type rowsBy[K comparable] map[K]*Row

func (rows rowsBy[K]) at(key K, name string) *Row {
	if rows[key] == nil {
		rows[key] = &Row{Name: name}
	}
	return rows[key]
}

// sums are rates, summed over brokers.
type sums struct {
	topics, users rowsBy[string]
	clients       rowsBy[Client]
	members       map[Client]bool
	peaks         map[Client]Rates // by quotaKey
}

func newSums() sums {
	return sums{rowsBy[string]{}, rowsBy[string]{}, rowsBy[Client]{}, map[Client]bool{}, map[Client]Rates{}}
}

func (s sums) add(before, now *report) {
	took := now.at.Sub(before.at)
	eachRate(before.Topics, now.Topics, took, func(topic string, r Rates) { s.topics.at(topic, topic).add(r) })
	eachRate(before.Users, now.Users, took, func(user string, r Rates) { s.users.at(user, user).add(r) })
	here := rowsBy[Client]{}
	eachRate(before.Clients, now.Clients, took, func(c Client, r Rates) {
		s.clients.at(c, c.ID).add(r)
		here.at(c.quotaKey(), c.ID).add(r)
		if c.Group != "" {
			s.members[c] = true
		}
	})
	for key, r := range here {
		s.peaks[key] = Rates{BytesIn: max(r.BytesIn, s.peaks[key].BytesIn), BytesOut: max(r.BytesOut, s.peaks[key].BytesOut)}
	}
	for _, c := range now.Members {
		s.members[c] = true
	}
}

// eachRate gives the rates of the counts that have risen. One that is new has risen from zero.
func eachRate[K comparable](before, now []reading[K], took time.Duration, use func(K, Rates)) {
	earlier := make(map[int64]Counts, len(before))
	for _, r := range before {
		earlier[r.Series] = r.Counts
	}
	for _, r := range now {
		if more := r.minus(earlier[r.Series]); more != (Counts{}) {
			use(r.Name, more.over(took))
		}
	}
}

// quotaKey is the same for the clients that one quota would cover.
func (c Client) quotaKey() Client { return Client{Principal: c.Principal, ID: c.ID} }

func (s sums) byClientID() rowsBy[Client] {
	rows := rowsBy[Client]{}
	for c, from := range s.clients {
		row := rows.at(c.quotaKey(), c.ID)
		row.Principal, row.Hosts = c.Principal, append(row.Hosts, c.Host)
		row.add(from.Rates)
	}
	for key, row := range rows {
		row.PeakIn, row.PeakOut = s.peaks[key].BytesIn, s.peaks[key].BytesOut
		slices.Sort(row.Hosts)
		row.Hosts = slices.Compact(row.Hosts)
	}
	return rows
}

// byGroup gives each group the traffic of the connections that act for it. A Fetch request names no
// group, so it also gets that of the other connections on which its members read.
func (s sums) byGroup() rowsBy[string] {
	groupsOf := map[Client][]string{}
	for member := range s.members {
		alone := member
		alone.Group = ""
		groupsOf[alone] = append(groupsOf[alone], member.Group)
	}
	rows := rowsBy[string]{}
	for c, from := range s.clients {
		if c.Group != "" {
			rows.at(c.Group, c.Group).add(from.Rates)
		} else if from.BytesOut > 0 {
			reading := from.Rates
			reading.BytesIn = 0
			for _, group := range groupsOf[c] {
				row := rows.at(group, group)
				row.Shared = row.Shared || len(groupsOf[c]) > 1
				row.add(reading)
			}
		}
	}
	return rows
}

func busiestFirst[K comparable](rows rowsBy[K]) []Row {
	list := make([]Row, 0, len(rows))
	for _, row := range rows {
		list = append(list, *row)
	}
	slices.SortFunc(list, func(a, b Row) int {
		return cmp.Or(cmp.Compare(b.BytesIn+b.BytesOut, a.BytesIn+a.BytesOut), cmp.Compare(b.Requests, a.Requests),
			cmp.Compare(a.Name, b.Name), cmp.Compare(a.Principal, b.Principal))
	})
	return list
}
