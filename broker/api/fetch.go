package api

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/replica"
	"github.com/zurau-mq/zurau/broker/replica/isr"
	"github.com/zurau-mq/zurau/logstore/segment"
	"github.com/zurau-mq/zurau/net/wire"
)

// fetching is a Fetch request being served.
type fetching struct {
	*Records
	c       *call
	req     *kmsg.FetchRequest
	session *fetchSession

	maxBytes int
	bytes    int
	urgent   bool
	// reserved is what it holds of the conversion budget.
	reserved int64
}

// fetch serves v0-17. v0-3 read message formats 0 and 1; v3 adds a bound on the
// reply, v4 isolation, v7 sessions, v9 leader epochs, v10 zstd, v11 reading from
// followers, v12 diverging epochs, v13 topic ids, v15 the follower's broker epoch
// and v16 the leader's address.
func (r *Records) fetch(c *call, req *kmsg.FetchRequest) error {
	who := fetcher{req.ReplicaID, replica.Isolation(req.IsolationLevel)}
	if req.Version >= 15 {
		who.replicaID = req.ReplicaState.ID
	}
	s, full, err := r.enter(c, req, who)
	if err != nil {
		return c.reply(&kmsg.FetchResponse{ErrorCode: wire.Code(err)})
	}
	f := fetching{Records: r, c: c, req: req, session: s, maxBytes: int(min(req.MaxBytes, r.Config.Broker().FetchMaxBytes))}
	return f.serve(full)
}

func (f *fetching) serve(full bool) error {
	c, s := f.c, f.session
	defer f.releaseConversion()
	defer c.fetch.leave(s)
	overQuota := false
	if !s.fetcher.follower() {
		room := c.bill.FetchRoom()
		f.maxBytes, overQuota = min(f.maxBytes, room), room == 0
	} else {
		c.keepIfBroker()
	}
	if f.req.Version <= 3 {
		f.maxBytes = min(f.maxBytes, convertedReplyBytes)
	}
	if !overQuota { // else the reply names no partition, as Kafka's does
		if err := f.gather(full); err != nil {
			return err
		}
	}
	if !s.fetcher.follower() {
		c.bill.Fetched(f.bytes)
	}
	to := c.replyTo()
	reply := &c.fetch.reply
	defer reply.release()
	reply.begin(c.version, c.correlationID, to.throttle, s.id)
	for _, it := range s.round {
		if it.changed() || full {
			reply.add(it, f.leaderOf(it, &reply.hints))
		}
	}
	parts := reply.finish()
	f.count(to, reply.entries)
	if f.reserved > 0 {
		writing, written := context.WithCancel(c.ctx)
		defer written()
		go f.conversions.evictIfSlow(writing, c.conn)
	}
	return c.conn.Write(parts...)
}

// gather reads partitions as they wake, until there is enough or the time is up.
func (f *fetching) gather(full bool) error {
	c, s := f.c, f.session
	enough := min(int(f.req.MinBytes), f.maxBytes)
	for waiting := false; ; waiting = true {
		for _, it := range s.takeWoken() {
			f.refresh(it)
		}
		if full && !waiting && !s.fetcher.follower() {
			f.includeHidden()
		}
		if f.bytes >= enough || f.urgent || f.req.MaxWaitMillis <= 0 || len(s.items) == 0 {
			return nil
		}
		if f.bytes == 0 {
			f.releaseConversion()
		}
		if !c.conn.SetAside() || !f.mayWaitWithConversion() {
			return nil // waiting would keep memory from other clients
		}
		if !waiting {
			wait := time.Duration(f.req.MaxWaitMillis) * time.Millisecond
			// Nothing reads the connection meanwhile, so a client that has gone is not noticed.
			if idle := c.conn.Limits.Idle; idle > 0 {
				wait = min(wait, idle)
			}
			if c.fetch.timer == nil {
				c.fetch.timer = time.NewTimer(wait)
			} else {
				c.fetch.timer.Reset(wait)
			}
			defer c.fetch.timer.Stop()
		}
		if !f.awaitWaking() {
			return c.ctx.Err()
		}
	}
}

// awaitWaking reports false if the time is up first, or the connection closed.
func (f *fetching) awaitWaking() bool {
	c := f.c
	defer c.bill.Waited(c.bill.Clock())
	select {
	case <-f.session.signal:
		return true
	case <-c.fetch.timer.C:
	case <-c.ctx.Done():
	}
	return false
}

// includeHidden waits for the acknowledged writes that a reply would leave out although it seems to reach
// their partition's end. A session's later requests do without that: they get each write as it comes.
func (f *fetching) includeHidden() {
	var hidden []replica.Hidden
	for _, it := range f.session.round {
		if it.watched != nil && !it.result.More {
			if h := it.watched.Hidden(); h.Any() {
				hidden = append(hidden, h)
			}
		}
	}
	f.c.awaitHidden(hidden)
	for _, it := range f.session.takeWoken() {
		if it.err == nil { // a second read could hide the first one's error, such as damage that has since moved the lead
			f.refresh(it)
		}
	}
}

// refresh reads an item, in place of what this request read of it before.
func (f *fetching) refresh(it *fetchItem) {
	if !it.inRound {
		it.inRound = true
		f.session.round = append(f.session.round, it)
	}
	f.bytes -= it.size()
	it.reset()
	if err := f.read(it); err != nil {
		it.reset()
		it.unwatch() // the partition may be gone for good
		it.err = err
		if f.req.Version <= 5 && errors.Is(err, kerr.KafkaStorageError) {
			it.err = kerr.NotLeaderForPartition // such a client would not retry KAFKA_STORAGE_ERROR
		}
	}
	f.bytes += it.size()
	// A partition that has more than it may give is no reason to wait.
	f.urgent = f.urgent || it.err != nil || it.result.Urgent || it.result.More && it.size() > 0
}

func (f *fetching) read(it *fetchItem) (err error) {
	if err := f.watch(it); err != nil {
		return err
	}
	who := f.session.fetcher
	room := max(0, min(int(it.want.PartitionMaxBytes), f.maxBytes-f.bytes))
	it.result, err = it.watched.Read(replica.ReadRequest{
		ReplicaID: who.replicaID, BrokerEpoch: f.req.ReplicaState.Epoch, Isolation: who.isolation,
		Offset: it.want.FetchOffset, LogStart: it.want.LogStartOffset,
		CurrentLeaderEpoch: it.want.CurrentLeaderEpoch, LastFetchedEpoch: it.want.LastFetchedEpoch,
		MaxBytes: room, MinOne: f.bytes == 0,
		FromFollower: f.req.Version >= 11, Rack: f.req.Rack,
	})
	if err != nil || f.req.Version >= 10 {
		return err
	}
	return f.forOldClient(it, room)
}

// watch checks that the client may read an item, and has its partition wake it.
func (f *fetching) watch(it *fetchItem) error {
	follower := f.session.fetcher.follower()
	if follower && !f.c.mayCluster() {
		return kerr.TopicAuthorizationFailed
	}
	if it.watched == nil && f.session.byID {
		t := f.Cluster.Load().TopicByID(it.key.id)
		if t == nil {
			return kerr.UnknownTopicID
		}
		it.topic = t.Name
	}
	if !follower && !f.c.mayTopic(it.topic) {
		return kerr.TopicAuthorizationFailed
	}
	if it.watched != nil {
		return nil
	}
	p, err := f.Replicas.Partition(it.topic, it.key.partition)
	if err != nil {
		return err
	}
	if id := p.TopicID(); f.session.byID && !id.IsZero() && id != it.key.id {
		return kerr.InconsistentTopicID
	}
	it.watched = p
	p.Watch(it, follower)
	return nil
}

// leaderOf returns the hint for a client that is at the wrong broker.
func (f *fetching) leaderOf(it *fetchItem, hints *leaderHints) (hint leaderHint) {
	hint = leaderHint{-1, -1}
	if f.req.Version >= 16 && (errors.Is(it.err, kerr.NotLeaderForPartition) || errors.Is(it.err, kerr.FencedLeaderEpoch)) {
		hint.id, hint.epoch = hints.add(f.Records, f.c.listener, common.TopicPartition{Topic: it.topic, Partition: it.key.partition})
	}
	return hint
}

func (it *fetchItem) size() int { return it.result.Records.Len() + len(it.converted) }

func (it *fetchItem) releaseRecords() {
	it.result.Records.Release()
	it.result.Records = segment.Slice{}
}

// reset releases what was read, and leaves the values that go with an error.
func (it *fetchItem) reset() {
	it.releaseRecords()
	it.converted, it.err = nil, nil
	it.result = replica.ReadResult{
		HighWatermark: -1, LastStable: -1, LogStart: -1, PreferredReplica: -1,
		Diverging: isr.EpochEnd{Epoch: -1, End: -1},
	}
}

// changed reports whether the reply must name the partition, and records what it will say.
func (it *fetchItem) changed() bool {
	before, now := it.lastSent, &it.result
	it.lastSent.highWatermark, it.lastSent.lastStable, it.lastSent.logStart = now.HighWatermark, now.LastStable, now.LogStart
	return it.lastSent != before || it.size() > 0 || it.err != nil || now.Urgent
}
