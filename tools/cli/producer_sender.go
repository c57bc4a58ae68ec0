package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/logstore/batch"
)

// errUndelivered marks the failure of a shipment, after which nothing is sent.
var errUndelivered = errors.New("may not have been stored")

// A route is a topic's leaders at one moment. It never changes.
type route struct {
	topicLayout
	available []int32 // the partitions that have a leader; all, if none has
	seen      time.Time
}

// A sender delivers one shipment at a time, retrying until every batch of it is
// acknowledged. So order holds, and a retried batch is the one that an
// idempotent broker remembers. Its fields belong to deliver while that runs.
type sender struct {
	*call
	producerSettings
	client brokers
	sync   bool
	done   chan error // the outcome of each deliver

	route       *route
	producerID  int64
	epoch       int16
	codec       *batch.Codec
	transaction map[int32]bool // the partitions of the open transaction
}

func newSender(c *call, client brokers, settings producerSettings) (*sender, error) {
	s := &sender{call: c, producerSettings: settings, client: client, sync: c.Bool("sync"), done: make(chan error, 1),
		producerID: -1, epoch: -1, codec: batch.NewCodec(), transaction: map[int32]bool{}}
	if err := s.findTopic(); err != nil {
		return nil, err
	}
	if c.IsSet("partition") {
		if err := s.route.check(s.partition); err != nil {
			return nil, err
		}
	}
	s.batchBytes = min(s.batchBytes, s.topicBatchLimit())
	if s.idempotent {
		if err := s.retry(c.ctx, s.maxBlock, 1<<30, s.initProducerID); err != nil {
			return nil, fmt.Errorf("cannot get a producer id: %w", err)
		}
	}
	return s, nil
}

func (s *sender) newShipment(sequences map[int32]int32) *shipment {
	load := &shipment{limits: &s.producerSettings, sequences: sequences,
		producer: batch.Producer{ID: s.producerID, Epoch: s.epoch, Sequence: batch.NoProducer, Transactional: s.transactionID != ""}}
	load.reset(s.route)
	return load
}

// findTopic waits until the topic, which the broker may create, has partitions.
func (s *sender) findTopic() error {
	err := s.refresh(s.ctx, false)
	if err == nil || !kerr.IsRetriable(err) {
		return err
	}
	missing := s.client.missingTopic(s.ctx, s.topic)
	// A topic that was created a moment ago may be unknown to this broker.
	patience := time.Now().Add(time.Second)
	return s.retry(s.ctx, s.maxBlock, 1<<30, func(ctx context.Context) error {
		err := s.refresh(ctx, true)
		if errors.Is(err, kerr.UnknownTopicOrPartition) && time.Now().After(patience) {
			return permanent{fmt.Errorf("%s The broker does not create topics by itself: use kafka-topics.sh --create.", missing)}
		}
		return err
	})
}

func (s *sender) refresh(ctx context.Context, create bool) error {
	layout, err := s.client.layout(ctx, s.topic, create)
	if err != nil {
		return err
	}
	if len(layout.leaders) == 0 || s.route != nil && layout.id == s.route.id && len(layout.leaders) < len(s.route.leaders) {
		return kerr.LeaderNotAvailable // This broker has not heard of every partition yet.
	}
	r := &route{topicLayout: layout, seen: time.Now()}
	anyLeader := slices.Max(layout.leaders) >= 0
	for partition, leader := range layout.leaders {
		if leader >= 0 || !anyLeader {
			r.available = append(r.available, int32(partition))
		}
	}
	s.route = r
	return nil
}

// topicBatchLimit returns a batch size that the topic accepts, with room for
// data that compression makes larger. If the broker will not say, it is Java's.
func (s *sender) topicBatchLimit() int {
	const javaBatchSize = 16 << 10
	described, err := s.client.DescribeTopicConfigs(s.ctx, s.topic)
	if err != nil || len(described) != 1 || described[0].Err != nil {
		return javaBatchSize
	}
	limit := 1 << 30
	for _, setting := range described[0].Configs {
		if setting.Key == "max.message.bytes" || setting.Key == "segment.bytes" {
			if n, err := strconv.Atoi(setting.MaybeValue()); err == nil {
				limit = min(limit, n-n/8-64)
			}
		}
	}
	return limit
}

// permanent marks an error that no retry mends, whatever it wraps.
type permanent struct{ error }

// retry repeats try while it fails in a way that may pass.
func (s *sender) retry(ctx context.Context, limit time.Duration, retries int, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	began, warned := time.Now(), false
	var cause error
	for ; ; retries-- {
		err := try(ctx)
		if err != nil && ctx.Err() != nil {
			return cmp.Or(cause, err)
		}
		_, final := errors.AsType[permanent](err)
		code, _ := errors.AsType[*kerr.Error](err)
		if err == nil || final || retries == 0 || code != nil && !code.Retriable && code != kerr.ConcurrentTransactions {
			return err
		}
		if cause = err; !warned && time.Since(began) > 3*time.Second {
			warned = true
			s.warnf("Warning: still trying, for up to %v: %s", limit, explain(err))
		}
		if pause(ctx, s.backoff) != nil {
			return err
		}
	}
}

func (s *sender) deliver(ctx context.Context, load *shipment) {
	err := s.send(ctx, load)
	if err == nil && s.interactive {
		// A person types too slowly for one transaction to span the input.
		err = s.endTransaction(ctx, true)
	}
	if err != nil {
		lines := fmt.Sprintf("Lines %d to %d", load.firstLine, load.lastLine)
		if load.firstLine == load.lastLine {
			lines = fmt.Sprintf("Line %d", load.firstLine)
		}
		err = fmt.Errorf("%w\n%s %w, and no later line was sent.", err, lines, errUndelivered)
	}
	s.done <- err
}

func (s *sender) send(ctx context.Context, load *shipment) error {
	batches, err := load.seal(s.codec)
	if err != nil {
		return err
	}
	if err := s.extendTransaction(ctx, load.used); err != nil {
		return err
	}
	stale := time.Since(s.route.seen) > s.metadataAge
	return s.retry(ctx, s.deliveryTimeout, s.retries, func(ctx context.Context) error {
		if stale {
			// The old leaders are worth a try when no new ones can be had.
			if err := s.refresh(ctx, false); errors.Is(err, kerr.TopicAuthorizationFailed) {
				return err
			}
		}
		stale = true
		return s.sendOnce(ctx, batches)
	})
}

// sendOnce sends to all leaders at once, and deletes the batches that they took.
func (s *sender) sendOnce(ctx context.Context, batches map[int32][]byte) (failure error) {
	byLeader := map[int32][]kmsg.ProduceRequestTopicPartition{}
	for partition, records := range batches {
		if err := s.route.check(partition); err != nil {
			return permanent{err}
		}
		leader := s.route.leaders[partition]
		byLeader[leader] = append(byLeader[leader], kmsg.ProduceRequestTopicPartition{Partition: partition, Records: records})
	}
	var wg sync.WaitGroup
	var mu sync.Mutex
	for leader, partitions := range byLeader {
		wg.Go(func() {
			refused, err := s.sendTo(ctx, leader, partitions)
			mu.Lock()
			defer mu.Unlock()
			for _, p := range partitions {
				if err := cmp.Or(err, refused[p.Partition]); err == nil {
					delete(batches, p.Partition)
				} else if failure == nil || kerr.IsRetriable(failure) {
					failure = fmt.Errorf("cannot write to %s-%d: %w", s.topic, p.Partition, err)
				}
			}
		})
	}
	wg.Wait()
	return failure
}

func (s *sender) sendTo(ctx context.Context, leader int32, partitions []kmsg.ProduceRequestTopicPartition) (refused map[int32]error, err error) {
	if leader < 0 {
		return nil, kerr.LeaderNotAvailable
	}
	request := kmsg.NewPtrProduceRequest() // The client fills in acks.
	request.TimeoutMillis = int32(s.requestTimeout.Milliseconds())
	request.Topics = []kmsg.ProduceRequestTopic{{Topic: s.topic, TopicID: s.route.id, Partitions: partitions}}
	if s.transactionID != "" {
		request.TransactionID = &s.transactionID
	}
	reply, err := request.RequestWith(ctx, s.client.kgo.Broker(int(leader)))
	if err != nil {
		return nil, err
	}
	refused = map[int32]error{}
	for _, topic := range reply.Topics {
		for _, p := range topic.Partitions {
			if p.ErrorCode != kerr.DuplicateSequenceNumber.Code {
				refused[p.Partition] = replyError(p.ErrorCode, p.ErrorMessage)
			}
		}
	}
	return refused, nil
}

func (s *sender) initProducerID(ctx context.Context) error {
	request := kmsg.NewPtrInitProducerIDRequest()
	if s.transactionID != "" {
		request.TransactionalID, request.TransactionTimeoutMillis = &s.transactionID, int32(s.transactionTimeout.Milliseconds())
	}
	reply, err := request.RequestWith(ctx, s.client.kgo)
	if err != nil {
		return err
	}
	s.producerID, s.epoch = reply.ProducerID, reply.ProducerEpoch
	return kerr.ErrorForCode(reply.ErrorCode)
}

// extendTransaction adds to the transaction the partitions that it lacks.
func (s *sender) extendTransaction(ctx context.Context, partitions []int32) error {
	partitions = slices.DeleteFunc(slices.Clone(partitions), func(p int32) bool { return s.transaction[p] })
	if s.transactionID == "" || len(partitions) == 0 {
		return nil
	}
	for _, p := range partitions {
		s.transaction[p] = true
	}
	return s.retry(ctx, s.deliveryTimeout, s.retries, func(ctx context.Context) error {
		request := kmsg.NewPtrAddPartitionsToTxnRequest()
		request.TransactionalID, request.ProducerID, request.ProducerEpoch = s.transactionID, s.producerID, s.epoch
		request.Topics = []kmsg.AddPartitionsToTxnRequestTopic{{Topic: s.topic, Partitions: partitions}}
		reply, err := request.RequestWith(ctx, s.client.kgo)
		if err != nil {
			return err
		}
		code := reply.ErrorCode
		for _, topic := range reply.Topics {
			for _, p := range topic.Partitions {
				if code == 0 || code == kerr.OperationNotAttempted.Code {
					code = cmp.Or(p.ErrorCode, code)
				}
			}
		}
		return kerr.ErrorForCode(code)
	})
}

func (s *sender) endTransaction(ctx context.Context, commit bool) error {
	if len(s.transaction) == 0 {
		return nil
	}
	clear(s.transaction)
	return s.retry(ctx, s.maxBlock, s.retries, func(ctx context.Context) error {
		request := kmsg.NewPtrEndTxnRequest()
		request.TransactionalID, request.ProducerID, request.ProducerEpoch, request.Commit = s.transactionID, s.producerID, s.epoch, commit
		reply, err := request.RequestWith(ctx, s.client.kgo)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(reply.ErrorCode)
	})
}

// finish commits the transaction, if there is one, or aborts it after failure.
func (s *sender) finish(ctx context.Context, failure error) error {
	if len(s.transaction) == 0 {
		return failure
	}
	if failure != nil {
		ctx, cancel := context.WithTimeout(ctx, interruptGrace)
		defer cancel()
		_ = s.endTransaction(ctx, false) // Otherwise the coordinator aborts it at its timeout.
		s.warnf("The transaction is not committed: none of its lines counts.")
		return failure
	}
	if err := s.endTransaction(ctx, true); err != nil {
		return fmt.Errorf("cannot commit the transaction: %w", err)
	}
	return nil
}
