package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/net/client"
	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// The kinds of coordinator.
const (
	groupCoordinator = iota
	transactionCoordinator
)

// coordinator waits until key has a coordinator, and returns its address.
func (g *rig) coordinator(ctx context.Context, kind int8, key string) (addr string, err error) {
	err = harness.Wait(ctx, "a coordinator", func(ctx context.Context) error {
		resp, err := (&kmsg.FindCoordinatorRequest{Version: 2, CoordinatorType: kind, CoordinatorKey: key}).RequestWith(ctx, g.cluster.Brokers[0])
		if err != nil {
			return err
		}
		addr = net.JoinHostPort(resp.Host, fmt.Sprint(resp.Port))
		return kerr.ErrorForCode(resp.ErrorCode)
	})
	return addr, err
}

// insist sends req until its reply's code is no reason to try again. It pauses for a
// millisecond, where real clients pause for 20 to 100.
func insist[R kmsg.Response](ctx context.Context, conn *client.Conn, req kmsg.Request, code func(R) int16) (R, error) {
	for {
		resp, err := conn.Do(ctx, req)
		if err != nil {
			var none R
			return none, err
		}
		if err := kerr.ErrorForCode(code(resp.(R))); !kerr.IsRetriable(err) && !errors.Is(err, kerr.ConcurrentTransactions) {
			return resp.(R), err
		}
		time.Sleep(time.Millisecond)
	}
}

// transactor commits transactions of one record each.
type transactor struct {
	id                  string
	topic               string
	partition           int32
	coordinator, leader *client.Conn
	producer            batch.Producer
	builder             batch.Builder
	// second is the second version of transactions.
	second bool
}

// smallTransactions uses the first version of transactions, which every contender has.
func smallTransactions(ctx context.Context, g *rig) (sample, error) { return g.transact(ctx, false) }

func smallTransactions2(ctx context.Context, g *rig) (sample, error) { return g.transact(ctx, true) }

func (g *rig) transact(ctx context.Context, second bool) (sample, error) {
	const producers, partitions = 16, 12
	t, err := g.createTopic(ctx, partitions)
	if err != nil {
		return nil, err
	}
	var workers []worker
	for i := range producers {
		p := &transactor{id: fmt.Sprintf("%s-%d", t.name, i), topic: t.name, partition: int32(i % partitions), second: second}
		addr, err := g.coordinator(ctx, transactionCoordinator, p.id)
		if err != nil {
			return nil, err
		}
		if p.coordinator, err = g.dial(ctx, addr); err != nil {
			return nil, err
		}
		if p.leader, err = g.dial(ctx, t.leaders[p.partition]); err != nil {
			return nil, err
		}
		if err := p.begin(ctx); err != nil {
			return nil, err
		}
		workers = append(workers, func(ctx context.Context, deadline time.Time) (done float64, err error) {
			for ; err == nil && time.Now().Before(deadline); done++ {
				err = p.commitOne(ctx)
			}
			return done, err
		})
	}
	return g.drive(ctx, "transactions", workers)
}

func (p *transactor) begin(ctx context.Context) error {
	req := kmsg.NewPtrInitProducerIDRequest()
	req.Version, req.TransactionalID, req.TransactionTimeoutMillis = 4, &p.id, 60_000
	resp, err := insist(ctx, p.coordinator, req, func(r *kmsg.InitProducerIDResponse) int16 { return r.ErrorCode })
	if err != nil {
		return err
	}
	p.producer = batch.Producer{ID: resp.ProducerID, Epoch: resp.ProducerEpoch, Transactional: true}
	return p.commitOne(ctx)
}

func (p *transactor) add(ctx context.Context) error {
	add := &kmsg.AddPartitionsToTxnRequest{
		Version: 3, TransactionalID: p.id, ProducerID: p.producer.ID, ProducerEpoch: p.producer.Epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: p.topic, Partitions: []int32{p.partition}}},
	}
	_, err := insist(ctx, p.coordinator, add, func(r *kmsg.AddPartitionsToTxnResponse) int16 { return r.Topics[0].Partitions[0].ErrorCode })
	return err
}

func (p *transactor) commitOne(ctx context.Context) error {
	p.builder.Reset(nil, p.producer)
	p.builder.Add(time.Now().UnixMilli(), nil, make([]byte, recordBytes))
	p.producer.Sequence++
	write := produceRequest(p.topic, []int32{p.partition}, p.builder.Finish(), -1)
	write.TransactionID = &p.id
	end := &kmsg.EndTxnRequest{Version: 3, TransactionalID: p.id, ProducerID: p.producer.ID, ProducerEpoch: p.producer.Epoch, Commit: true}
	if p.second {
		write.Version, end.Version = 12, 5
	} else if err := p.add(ctx); err != nil {
		return err
	}
	if _, err := insist(ctx, p.leader, write, func(r *kmsg.ProduceResponse) int16 { return r.Topics[0].Partitions[0].ErrorCode }); err != nil {
		return err
	}
	ended, err := insist(ctx, p.coordinator, end, func(r *kmsg.EndTxnResponse) int16 { return r.ErrorCode })
	if err == nil && p.second {
		p.producer = batch.Producer{ID: ended.ProducerID, Epoch: ended.ProducerEpoch, Transactional: true}
	}
	return err
}
