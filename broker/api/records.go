package api

import (
	"slices"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/broker/replica"
	"github.com/zurau-mq/zurau/broker/traffic"
	"github.com/zurau-mq/zurau/logstore/batch"
)

// Records serves the requests that write and read partitions.
type Records struct {
	Config   *config.Live
	Cluster  *metadata.Cache
	Replicas *replica.Manager
	Codec    *batch.Codec
	Metrics  prometheus.Registerer
	Topics   *traffic.Topics
	Memory   common.Memory

	sessions     atomic.Int32
	conversions  conversionBudget
	deferredRoom *semaphore.Weighted
}

// Routes lists the requests that it serves.
func (r *Records) Routes() []Route {
	r.deferredRoom = semaphore.NewWeighted(r.Memory.Share(maxDeferredBytes, 32))
	r.conversions.total = r.Memory.Share(convertedTotalBytes, 16)
	r.conversions.room = semaphore.NewWeighted(r.conversions.total)
	promauto.With(r.Metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: "zurau_fetch_sessions", Help: "Slots taken by fetch sessions: one each, and one more for each 1,000 partitions."},
		func() float64 { return float64(r.sessions.Load()) })
	fetch := func(c *call, rest []byte) error {
		req := kmsg.NewFetchRequest()
		if err := c.decode(&req, rest); err != nil {
			return err
		}
		return r.fetch(c, &req)
	}
	return []Route{
		Route{key: kmsg.Produce, maxVersion: 12, handle: r.produce}.sinceTransactions2(),
		{key: kmsg.Fetch, maxVersion: 17, handle: fetch},
		serve(kmsg.ListOffsets, 9, r.listOffsets),
		serve(kmsg.OffsetForLeaderEpoch, 4, r.offsetForLeaderEpoch),
		serve(kmsg.DeleteRecords, 2, r.deleteRecords),
		serve(kmsg.DescribeProducers, 0, r.describeProducers),
		serve(kmsg.WriteTxnMarkers, 2, r.writeTxnMarkers).sinceTransactions2(),
	}
}

// partition finds this broker's replica for a client that is allowed to ask.
func (r *Records) partition(allowed bool, topic string, index int32) (*replica.Partition, error) {
	if !allowed {
		return nil, kerr.TopicAuthorizationFailed
	}
	return r.Replicas.Partition(topic, index)
}

// awaitHidden waits until consumers can see the writes that were acknowledged before the request came.
func (c *call) awaitHidden(hidden []replica.Hidden) {
	defer c.bill.Waited(c.bill.Clock())
	for _, h := range hidden {
		h.Await(c.ctx)
	}
}

// appendHidden appends a partition's replica.Hidden, if it has any and the client may use the topic.
func (r *Records) appendHidden(c *call, hidden []replica.Hidden, topic string, index int32) []replica.Hidden {
	if p, err := r.Replicas.Partition(topic, index); err == nil {
		if h := p.Hidden(); h.Any() && c.can(c.route.rule.topic, topicResource, topic) {
			return append(hidden, h)
		}
	}
	return hidden
}

// leaderHints tells a client that came to the wrong broker where to go, which
// spares it a Metadata request.
type leaderHints []metadata.Broker

// add returns the partition's leader and its epoch, or -1 for both, and keeps its address.
func (h *leaderHints) add(r *Records, listener string, tp common.TopicPartition) (leader, epoch int32) {
	cluster := r.Cluster.Load()
	leader, epoch = -1, -1
	if p, ok := cluster.Partition(tp); ok {
		leader, epoch = p.Leader, p.LeaderEpoch
	}
	if p, err := r.Replicas.Partition(tp.Topic, tp.Partition); err == nil {
		if ownLeader, ownEpoch := p.Leader(); ownEpoch >= epoch {
			leader, epoch = ownLeader, ownEpoch
		}
	}
	b, _ := cluster.Broker(leader)
	if e, ok := b.Endpoint(listener); ok && !slices.ContainsFunc(*h, func(b metadata.Broker) bool { return b.ID == leader }) {
		b.Endpoints = []metadata.Endpoint{e}
		*h = append(*h, b)
	}
	return leader, epoch
}
