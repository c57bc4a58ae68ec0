package replica

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/logstore"
	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/logstore/producers"
	"github.com/zurau-mq/zurau/net/wire"
)

// RaisingVersion is the version of transactions in which each has an epoch of its own.
const RaisingVersion = 2

// Marker ends a transaction in one partition.
type Marker struct {
	ProducerID       int64
	ProducerEpoch    int16
	CoordinatorEpoch int32
	Commit           bool
	// Raised says that the transaction wrote in an epoch below the marker's.
	Raised bool
}

// MarkerListener may be implemented by a Listener.
type MarkerListener interface {
	// MarkerCommitted is called in log order with the callbacks of Append, before the marker is
	// acknowledged. It may come during Replay. It must not block.
	MarkerCommitted(cl *CoordinatorLog, m Marker, offset int64)
}

// appendMarker writes m, and tells done once it is committed or cannot be.
func (p *Partition) appendMarker(m Marker, arrived producers.Moment, done waiterFunc) {
	if m.ProducerID < 0 || m.ProducerEpoch < 0 {
		done(kerr.UnknownServerError) // Kafka's code for it
		return
	}
	now := time.Now()
	b := batch.NewMarker(m.ProducerID, m.ProducerEpoch, batch.Marker{Commit: m.Commit, CoordinatorEpoch: m.CoordinatorEpoch}, now.UnixMilli())
	e := leaderWrite{Write: logstore.Write{Records: b, Origin: logstore.FromCoordinator, Terms: producers.Terms{Arrived: arrived, Raised: m.Raised}}, needsISR: true}
	// It has no deadline: a listener must hear of the commit, however late that comes.
	e.await = func(cl *CoordinatorLog, offset int64) pending {
		return pending{oneEpoch: cl != nil, waiter: waiterFunc(func(err error) {
			if l, ok := p.listener.(MarkerListener); ok && err == nil {
				l.MarkerCommitted(cl, m, offset)
			}
			done(err)
		})}
	}
	_, _, err := p.write(now, &e)
	if err != nil {
		done(err)
	}
}

// WriteTxnMarkers appends every marker, and waits until all are committed or refused, ctx ends, or
// request.timeout.ms passes.
func (m *Manager) WriteTxnMarkers(ctx context.Context, req *kmsg.WriteTxnMarkersRequest) *kmsg.WriteTxnMarkersResponse {
	resp := req.ResponseKind().(*kmsg.WriteTxnMarkersResponse)
	codes := newMarkerResults()
	appends := map[string][]func(){} // by log directory
	for _, marker := range req.Markers {
		end := Marker{marker.ProducerID, marker.ProducerEpoch, marker.CoordinatorEpoch, marker.Committed, marker.TransactionVersion >= RaisingVersion}
		answer := kmsg.WriteTxnMarkersResponseMarker{ProducerID: marker.ProducerID}
		for _, topic := range marker.Topics {
			results := make([]kmsg.WriteTxnMarkersResponseMarkerTopicPartition, len(topic.Partitions))
			for i, partition := range topic.Partitions {
				results[i].Partition = partition
				done := codes.expect(&results[i].ErrorCode)
				if p, err := m.Partition(topic.Topic, partition); err != nil {
					done(err)
				} else {
					arrived, dir := p.log.Now(), p.log.Dir()
					appends[dir] = append(appends[dir], func() { p.appendMarker(end, arrived, done) })
				}
			}
			answer.Topics = append(answer.Topics, kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: topic.Topic, Partitions: results})
		}
		resp.Markers = append(resp.Markers, answer)
	}
	// A slow disk can hold these up until the coordinator's retry has overtaken them, which is why
	// each partition's moment was taken first.
	for _, writes := range appends {
		go func() {
			for _, write := range writes {
				write()
			}
		}()
	}
	ctx, cancel := context.WithTimeout(ctx, m.config.Broker().RequestTimeout)
	defer cancel()
	codes.wait(ctx)
	return resp
}

// markerResults gathers error codes into a reply. Those that come too late stay REQUEST_TIMED_OUT.
type markerResults struct {
	mu     sync.Mutex
	open   int
	closed bool
	all    wait.Signal
}

func newMarkerResults() *markerResults { return &markerResults{all: wait.NewSignal()} }

func (t *markerResults) expect(code *int16) waiterFunc {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open++
	*code = kerr.RequestTimedOut.Code
	return func(err error) {
		t.mu.Lock()
		defer t.mu.Unlock()
		if !t.closed {
			*code = wire.Code(err)
		}
		if t.open--; t.open == 0 {
			t.all.Raise()
		}
	}
}

func (t *markerResults) wait(ctx context.Context) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for t.open > 0 && ctx.Err() == nil {
		t.mu.Unlock()
		t.all.Wait(ctx)
		t.mu.Lock()
	}
	t.closed = true
}
