package txn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/coordinator"
	"github.com/zurau-mq/zurau/broker/replica"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// markersVersion is the version of WriteTxnMarkers that can say that the epoch was raised.
const markersVersion = 2

// markerResults is one broker's answer about one transaction.
type markerResults struct {
	topics []kmsg.WriteTxnMarkersResponseMarkerTopic
	err    error
}

// writeMarkers returns true once every partition has committed its marker or is
// deleted, and false if the coordinator's epoch ends first.
func (c *Coordinator) writeMarkers(ctx context.Context, m Markers, epoch int32) bool {
	c.awaitingMarkers.Inc()
	defer c.awaitingMarkers.Dec()
	left := m.Partitions
	delivered := c.retry(ctx, "write a transaction's markers", func(ctx context.Context) error {
		done := make(map[common.TopicPartition]bool, len(left))
		err := c.tryMarkers(ctx, Markers{m.Producer, m.Commit, m.Raised, left}, epoch, done)
		left = slices.DeleteFunc(slices.Clone(left), func(tp common.TopicPartition) bool { return done[tp] })
		if len(left) == 0 {
			return nil
		}
		return fmt.Errorf("producer %d still needs one in %v: %w", m.Producer.ID, left[0], cmp.Or[error](err, kerr.LeaderNotAvailable))
	})
	if delivered && m.Commit {
		c.committed.Inc()
	} else if delivered {
		c.aborted.Inc()
	}
	return delivered
}

// tryMarkers sends each partition's marker to its leader, once, and records in done those that need no further one.
func (c *Coordinator) tryMarkers(ctx context.Context, m Markers, epoch int32, done map[common.TopicPartition]bool) (failure error) {
	cluster := c.opts.Cluster.Load()
	byLeader := map[int32][]common.TopicPartition{}
	var unknown []common.TopicPartition
	for _, tp := range m.Partitions {
		if state, ok := cluster.Partition(tp); !ok {
			unknown = append(unknown, tp)
		} else if state.Leader >= 0 {
			byLeader[state.Leader] = append(byLeader[state.Leader], tp)
		}
	}
	var answers []<-chan markerResults
	marker := func(partitions []common.TopicPartition) kmsg.WriteTxnMarkersRequestMarker {
		out := kmsg.WriteTxnMarkersRequestMarker{ProducerID: m.Producer.ID, ProducerEpoch: m.Producer.Epoch, Committed: m.Commit, CoordinatorEpoch: epoch}
		if m.Raised {
			out.TransactionVersion = replica.RaisingVersion
		}
		for topic, numbers := range coordinator.ByTopic(partitions) {
			out.Topics = append(out.Topics, kmsg.WriteTxnMarkersRequestMarkerTopic{Topic: topic, Partitions: numbers})
		}
		return out
	}
	for leader, partitions := range byLeader {
		if leader != c.opts.ID {
			answers = append(answers, c.markerSender.enqueue(ctx, leader, m.Producer.ID, marker(partitions)))
		}
	}
	if local := byLeader[c.opts.ID]; local != nil {
		req := &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{marker(local)}}
		failure = markerResults{topics: c.opts.Replicas.WriteTxnMarkers(ctx, req).Markers[0].Topics}.markDone(done)
	}
	for _, answer := range answers {
		select {
		case results := <-answer:
			failure = cmp.Or(failure, results.markDone(done))
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return cmp.Or(failure, c.findDeleted(ctx, unknown, done))
}

// markDone records the partitions that need no further marker. Any other is tried
// again, even one that says that the coordinator is fenced: if that is true, the
// coordinator's epoch is about to end.
func (r markerResults) markDone(done map[common.TopicPartition]bool) error {
	for _, t := range r.topics {
		for _, p := range t.Partitions {
			// A log in an old message format can hold no marker, and holds no transaction.
			if p.ErrorCode == 0 || p.ErrorCode == kerr.UnsupportedForMessageFormat.Code {
				done[common.TopicPartition{Topic: t.Topic, Partition: p.Partition}] = true
			} else {
				r.err = kerr.ErrorForCode(p.ErrorCode)
			}
		}
	}
	return r.err
}

// findDeleted asks ZooKeeper about partitions that our metadata lacks. That may
// only be late, and a skipped marker would leave a transaction open for ever.
func (c *Coordinator) findDeleted(ctx context.Context, partitions []common.TopicPartition, done map[common.TopicPartition]bool) error {
	if len(partitions) == 0 {
		return nil
	}
	session, err := c.opts.ZooKeeper.Session(ctx)
	if err != nil {
		return err
	}
	if err := session.Sync(ctx); err != nil {
		return err
	}
	marked, err := session.Topics.MarkedForDeletion(ctx)
	if err != nil {
		return err
	}
	for name, numbers := range coordinator.ByTopic(partitions) {
		topic, err := session.Topics.Get(ctx, name)
		if err != nil && !errors.Is(err, zkclient.ErrNoNode) {
			return err
		}
		for _, n := range numbers {
			done[common.TopicPartition{Topic: name, Partition: n}] = topic.Partitions[n] == nil || slices.Contains(marked, name)
		}
	}
	return nil
}

func (c *Coordinator) sendMarkers(broker int32, markers []kmsg.WriteTxnMarkersRequestMarker) func(int64) markerResults {
	ctx, cancel := context.WithTimeout(c.ctx, callTimeout)
	defer cancel()
	// A broker that lacks this version is asked in its highest.
	resp, err := c.opts.Peers.Ask(ctx, broker, &kmsg.WriteTxnMarkersRequest{Version: markersVersion, Markers: markers})
	byProducer := map[int64][]kmsg.WriteTxnMarkersResponseMarkerTopic{}
	if err == nil {
		for _, m := range resp.(*kmsg.WriteTxnMarkersResponse).Markers {
			byProducer[m.ProducerID] = m.Topics
		}
	}
	return func(producerID int64) markerResults { return markerResults{byProducer[producerID], err} }
}
