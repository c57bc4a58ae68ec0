package api

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/audit"
	"github.com/zurau-mq/zurau/broker/traffic"
	"github.com/zurau-mq/zurau/net/wire"
)

// This file counts and logs requests. Those that serve routes need nothing of their own for that.

// caller is who sends a connection's requests. It never changes, so a reply that comes later may use it.
type caller struct {
	audit.Caller
	group string
	meter *traffic.Meter
	log   *audit.Log
}

// openMeter starts counting for a new connection.
func (c *call) openMeter() {
	c.caller = &caller{meter: c.handler.traffic.Clients.Open(c.listener), log: c.handler.audit}
}

// identify has what follows counted for the connection's present user and client id, and for a group.
func (c *call) identify(group string) {
	was := c.caller
	if was.ClientID == c.clientID && was.Principal == c.principal && was.group == group {
		return
	}
	c.caller = &caller{audit.Caller{Principal: c.principal, Host: c.host, ClientID: c.clientID}, group, was.meter, was.log}
	c.handler.traffic.Clients.Name(was.meter, traffic.Client{Principal: c.principal, ID: c.clientID, Host: c.host, Group: group})
}

// logServed logs what a request has changed, and its contents if those are wanted. resp may be nil.
func (c *call) logServed(req kmsg.Request, resp kmsg.Response) {
	log := c.caller.log
	if resp != nil && c.route.rule.makesChanges() {
		log.Changes(c.caller.Caller, req, resp)
	}
	if log.LogsRequests() {
		log.Contents(c.caller.Caller, c.correlationID, req, resp)
	}
}

// observe counts a request by its reply. Produce and Fetch know more, and count themselves.
func (r replyTo) observe(resp kmsg.Response) {
	if r.route.key == kmsg.Produce {
		return
	}
	var codes tally
	count := func(code int16) { codes.add(r.route.counts, code) }
	// These two hold their answers twice, for the versions with one key and those with many.
	switch resp := resp.(type) {
	case *kmsg.FindCoordinatorResponse:
		for _, found := range resp.Coordinators {
			count(found.ErrorCode)
		}
	case *kmsg.OffsetFetchResponse:
		for i := range resp.Groups {
			wire.EachCode(&resp.Groups[i], count)
		}
	default:
		wire.EachCode(resp, count)
	}
	r.answered(r.route.rule.brokersOnly(), traffic.Counts{}, codes)
}

// tally counts the error codes of one reply.
type tally struct{ none, errors int64 }

func (t *tally) add(kind *traffic.Kind, code int16) {
	if code == 0 {
		t.none++
		return
	}
	t.errors++
	kind.AddCode(code, 1)
}

// answered counts and logs a request. One between brokers counts for no client.
func (r replyTo) answered(betweenBrokers bool, used traffic.Counts, codes tally) {
	kind, took := r.route.counts, time.Since(r.began)
	kind.AddCode(0, codes.none)
	if betweenBrokers && r.route.key == kmsg.Fetch {
		kind.Followers.Add(r.version, took)
	} else {
		kind.Clients.Add(r.version, took)
	}
	if !betweenBrokers {
		used.Requests, used.Errors, used.Throttled = 1, min(codes.errors, 1), r.throttle
		r.caller.meter.Add(used)
	}
	if log := r.caller.log; log.LogsRequests() {
		log.Request(r.caller.Caller, r.route.key, r.version, r.correlationID, r.size, codes.errors, took)
	}
}

// count counts a Produce request whose writes all have their results.
func (p *producing) count(to replyTo) {
	var codes tally
	var last *traffic.Topic
	for i := range p.writes {
		w := &p.writes[i]
		topic, code := w.partition.Traffic(), wire.Code(w.err)
		codes.add(to.route.counts, code)
		topic.Add(traffic.Produces, 1)
		if code != 0 {
			to.caller.log.RefusedWrite(to.caller.Caller, w.tp, w.err)
			w.countRefusal(topic, code)
		}
		if topic != last {
			topic.Add(traffic.ThrottledNanos, int64(to.throttle))
			last = topic
		}
		if w.data.Acks == 0 {
			codes.none = 0 // there is no reply
		}
	}
	to.answered(false, traffic.Counts{BytesIn: int64(to.size)}, codes)
}

func (w *write) countRefusal(topic *traffic.Topic, code int16) {
	if topic == nil { // it was refused before it reached a replica
		w.request.records.Topics.Find(w.tp.Topic).Add(traffic.RefusedProduces, 1)
		return
	}
	topic.Add(traffic.RefusedProduces, 1)
	// Kafka's count of failures leaves out these, and whatever goes wrong after the append.
	switch code {
	case kerr.MessageTooLarge.Code:
		topic.Add(traffic.BytesRejected, int64(w.size))
	case kerr.NotLeaderForPartition.Code, kerr.RecordListTooLarge.Code, kerr.CorruptMessage.Code, kerr.KafkaStorageError.Code,
		kerr.RequestTimedOut.Code, kerr.NotEnoughReplicasAfterAppend.Code:
	default:
		topic.Add(traffic.FailedProduces, 1)
	}
}

// count counts a Fetch request by the partitions in its reply.
func (f *fetching) count(to replyTo, entries []replyEntry) {
	follower := f.session.fetcher.follower()
	fetches, bytes := traffic.ConsumerFetches, traffic.BytesOut
	if follower {
		fetches, bytes = traffic.FollowerFetches, traffic.ReplicationBytesOut
	}
	codes := tally{none: 1} // the reply as a whole has a code too
	var last *traffic.Topic
	for _, e := range entries {
		topic, code := e.watched.Traffic(), wire.Code(e.err)
		codes.add(to.route.counts, code)
		if code != 0 {
			topic = f.Topics.Find(e.topic)
			countFetchError(topic, code, follower)
		}
		topic.Add(fetches, 1)
		topic.Add(bytes, int64(e.size()))
		if topic != last {
			topic.Add(traffic.ThrottledNanos, int64(to.throttle))
			last = topic
		}
	}
	to.answered(follower, traffic.Counts{BytesOut: int64(f.bytes)}, codes)
}

func countFetchError(topic *traffic.Topic, code int16, follower bool) {
	if !follower {
		topic.Add(traffic.RefusedFetches, 1)
	}
	// Kafka counts only the errors that it does not expect.
	if code == kerr.UnknownServerError.Code || code == kerr.CorruptMessage.Code {
		topic.Add(traffic.FailedFetches, 1)
	}
}
