package traffic

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// reportTag is the tagged field of DescribeCluster that asks for a report, and carries it back.
// So the report needs no port or login of its own. Kafka skips tags that it does not know.
const reportTag = 0x5a10

const reportVersion = 1

// report is a broker's counts since its start.
type report struct {
	Version int               `json:"version"`
	Total   reading[struct{}] `json:"total"`
	Topics  []reading[string] `json:"topics"`
	Clients []reading[Client] `json:"clients"`
	Users   []reading[string] `json:"users"`
	// Members are the connected clients that act for a group.
	Members []Client `json:"members"`

	at time.Time // when it arrived
}

type reading[K comparable] struct {
	Name   K     `json:"name"`
	Series int64 `json:"series"`
	Counts
}

// WantsReport reports whether a request asks for the broker's counts.
func WantsReport(req *kmsg.DescribeClusterRequest) bool {
	_, asked := findReport(&req.UnknownTags)
	return asked
}

func findReport(tags *kmsg.Tags) (data []byte, found bool) {
	tags.Each(func(tag uint32, value []byte) {
		if tag == reportTag {
			data, found = value, true
		}
	})
	return data, found
}

// Report puts the broker's counts into a reply.
func (c *Counters) Report(resp *kmsg.DescribeClusterResponse) {
	total := c.Topics.Total()
	r := report{Version: reportVersion, Total: reading[struct{}]{Series: c.started, Counts: total.counts()}}
	for _, t := range c.Topics.Read() {
		if counts := t.counts(); counts != (Counts{}) {
			r.Topics = append(r.Topics, reading[string]{t.Name, t.series, counts})
		}
	}
	r.Clients, r.Users, r.Members = c.Clients.read()
	data, _ := json.Marshal(r) // it holds only texts and integers
	resp.UnknownTags.Set(reportTag, data)
}

// ErrNoReport is the answer of a broker that keeps no such counts.
var ErrNoReport = errors.New("it keeps no such figures: it is Apache Kafka, or a Zurau before 0.2.0")

// Ask sends a request to a broker. The reply's byte fields must stay valid.
type Ask func(ctx context.Context, broker int32, req kmsg.Request) (kmsg.Response, error)

func (ask Ask) report(ctx context.Context, broker int32) (*report, error) {
	req := kmsg.NewPtrDescribeClusterRequest()
	req.UnknownTags.Set(reportTag, nil)
	reply, err := ask(ctx, broker, req)
	if err != nil {
		return nil, err
	}
	resp := reply.(*kmsg.DescribeClusterResponse)
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return nil, err
	}
	data, found := findReport(&resp.UnknownTags)
	if !found {
		return nil, ErrNoReport
	}
	r := &report{at: time.Now()}
	err = json.Unmarshal(data, r)
	if r.Version > reportVersion {
		return nil, fmt.Errorf("its figures are in format %d, which only a later Zurau reads", r.Version)
	}
	return r, err
}
