package traffic

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestLatencyAgreesWithTheTimesThemselves(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var l Latency
	all := []time.Duration{0, 100 * time.Microsecond, 100*time.Microsecond + 1, 1000 * time.Hour}
	for range 10_000 {
		all = append(all, time.Duration(random.Int64N(1<<random.IntN(36))))
	}
	for _, d := range all {
		l.Observe(d)
	}
	slices.Sort(all)
	var times Times
	l.AddTo(&times)
	for limit := 100 * time.Microsecond; limit < time.Minute; limit *= 2 {
		if want, _ := slices.BinarySearch(all, limit+1); times.AtMost(limit) != uint64(want) {
			t.Errorf("%d times up to %v, want %d", times.AtMost(limit), limit, want)
		}
	}
	for _, q := range []float64{0.5, 0.75, 0.99} {
		exact := all[int(q*float64(len(all)))]
		if got := times.Quantile(q); got < exact*99/100 || got > exact*5/4+latencyUnit {
			t.Errorf("quantile %v is %v, want about %v", q, got, exact)
		}
	}
}

// brokers answers as a cluster would: a nil entry as Kafka, and one that is absent not at all.
type brokers map[int32]*Counters

var errDown = errors.New("down")

func (b brokers) ask(_ context.Context, id int32, req kmsg.Request) (kmsg.Response, error) {
	counters, up := b[id]
	if !up {
		return nil, errDown
	}
	resp := kmsg.NewPtrDescribeClusterResponse()
	if counters != nil && WantsReport(req.(*kmsg.DescribeClusterRequest)) {
		counters.Report(resp)
	}
	return resp, nil
}

func (c *Counters) connect(client Client) *Meter {
	m := c.Clients.Open("PLAINTEXT")
	c.Clients.Name(m, client)
	return m
}

func names(rows []Row) (list []string) {
	for _, r := range rows {
		list = append(list, r.Name+map[bool]string{true: "*"}[r.Shared])
	}
	return list
}

func TestInventedNamesAreBoundedAndHideNoFlood(t *testing.T) {
	c := New()
	w := Watcher{Ask: brokers{1: c}.ask}
	churn := c.Clients.Open("PLAINTEXT")
	invent := func(round int, between func()) {
		for i := range 20 * keptRows {
			c.Clients.Name(churn, Client{Principal: "User:churn", ID: fmt.Sprint(round, i, strings.Repeat("x", 1000))})
			churn.Add(Counts{Requests: 1, BytesIn: 100})
			between()
		}
	}
	invent(0, func() {})
	w.Next(t.Context(), []int32{1})
	flood := c.connect(Client{Principal: "User:flood", ID: "flood"})
	invent(1, func() { flood.Add(Counts{Requests: 1, BytesIn: 10}) })
	top := w.Next(t.Context(), []int32{1})
	if len(top.Clients) > 3*keptRows || top.Clients[0].Name != "flood" || len(top.Clients[1].Name) > 300 {
		t.Errorf("%d clients, first %.400q", len(top.Clients), names(top.Clients[:2]))
	}
	if got := names(top.Users); !slices.Equal(got, []string{"User:churn", "User:flood"}) {
		t.Errorf("users %q", got)
	}
}

func TestTopNamesTheBrokersThatItLacks(t *testing.T) {
	cluster := brokers{1: New(), 2: New(), 3: nil, 4: New()}
	w, all := Watcher{Ask: cluster.ask}, []int32{1, 2, 3, 4}
	old := cluster[1].Topics.Hold("t")
	old.Add(BytesIn, 1<<40)
	w.Next(t.Context(), all)

	cluster[1].Topics.Release(old)
	cluster[1].Topics.Hold("t").Add(BytesIn, 5)
	cluster[1].Topics.Hold("idle")
	cluster[2] = New()
	cluster[2].Topics.Hold("restarted").Add(BytesIn, 5)
	delete(cluster, 4)
	top := w.Next(t.Context(), all)
	if want := []Missing{{2, ErrFirstReading}, {3, ErrNoReport}, {4, errDown}}; !slices.Equal(top.Missing, want) || !slices.Equal(top.Counted, []int32{1}) {
		t.Errorf("counted %v, missing %v", top.Counted, top.Missing)
	}
	// The topic was made anew, so its count began again.
	if len(top.Topics) != 1 || top.Topics[0].BytesIn <= 0 || top.Topics[0].Rates != top.Total {
		t.Errorf("topics %v, total %v", top.Topics, top.Total)
	}
}

func TestGroupsGetWhatTheirMembersReadElsewhere(t *testing.T) {
	coordinator, leader := New(), New()
	w := Watcher{Ask: brokers{1: coordinator, 2: leader}.ask}
	for group, id := range map[string]string{"own": "a", "first": "same", "second": "same", "idle": "b"} {
		coordinator.connect(Client{ID: id, Group: group})
	}
	w.Next(t.Context(), []int32{1, 2})
	leader.connect(Client{ID: "a"}).Add(Counts{Requests: 1, BytesOut: 900})
	leader.connect(Client{ID: "same"}).Add(Counts{Requests: 1, BytesOut: 10})
	leader.connect(Client{ID: "b", Host: "another"}).Add(Counts{Requests: 1, BytesOut: 10})
	leader.connect(Client{ID: "b"}).Add(Counts{Requests: 1, BytesIn: 10})
	if got := names(w.Next(t.Context(), []int32{1, 2}).Groups); !slices.Equal(got, []string{"own", "first*", "second*"}) {
		t.Errorf("groups %q", got)
	}
}

func TestAClientsPeakIsThatOfItsBusiestBroker(t *testing.T) {
	cluster := brokers{1: New(), 2: New(), 3: New()}
	w, all := Watcher{Ask: cluster.ask}, []int32{1, 2, 3}
	w.Next(t.Context(), all)
	for _, host := range []string{"a", "b"} {
		cluster[1].connect(Client{ID: "c", Host: host}).Add(Counts{BytesIn: 1000})
	}
	cluster[2].connect(Client{ID: "c"}).Add(Counts{BytesOut: 1000})
	cluster[3].connect(Client{ID: "c"}).Add(Counts{BytesOut: 1000})
	if c := w.Next(t.Context(), all).Clients[0]; c.PeakIn != c.BytesIn || c.PeakOut >= c.BytesOut || c.PeakOut < c.BytesOut/2 {
		t.Errorf("%+v", c)
	}
}
