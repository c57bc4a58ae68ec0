package txn

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/broker/coordinator"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/broker/replica"
)

const (
	// The versions of AddPartitionsToTxn in which brokers add and verify.
	minVerifyVersion, maxVerifyVersion = 4, 5
	// addBackoff is the pause before a coordinator that is still ending the last transaction is asked again.
	addBackoff = 20 * time.Millisecond
)

// Verify asks a transaction's coordinator, on whichever broker and in one round, whether the
// transaction includes partitions, or has it add them. It returns a result for each.
func (c *Coordinator) Verify(ctx context.Context, t replica.Txn, partitions []common.TopicPartition) []error {
	var resultOf func(common.TopicPartition) error
	p := Producer{t.ProducerID, t.ProducerEpoch}
	switch _, leader := coordinator.Locate(c.opts.Cluster.Load(), metadata.TransactionsTopic, t.ID); {
	case leader < 0:
		resultOf = verificationResults{err: kerr.CoordinatorNotAvailable}.of
	case leader != c.opts.ID:
		resultOf = c.verifyAt(ctx, leader, t, partitions).of
	case t.Adds:
		resultOf = verificationResults{err: c.Add(ctx, t.ID, p, partitions, 0)}.of
	default:
		resultOf = func(tp common.TopicPartition) error { return c.Includes(ctx, t.ID, p, tp) }
	}
	errs := make([]error, len(partitions))
	for i, tp := range partitions {
		if errs[i] = resultOf(tp); errors.Is(errs[i], kerr.ProducerFenced) {
			errs[i] = kerr.InvalidProducerEpoch // what a partition answers
		}
	}
	return errs
}

// verificationResults is a coordinator's answer about one transaction: err, unless it has codes.
type verificationResults struct {
	codes map[common.TopicPartition]int16
	err   error
}

func (r verificationResults) of(tp common.TopicPartition) error {
	if code, ok := r.codes[tp]; ok {
		return kerr.ErrorForCode(code)
	}
	return r.err
}

func (c *Coordinator) verifyAt(ctx context.Context, broker int32, t replica.Txn, partitions []common.TopicPartition) (results verificationResults) {
	asked := kmsg.AddPartitionsToTxnRequestTransaction{TransactionalID: t.ID, ProducerID: t.ProducerID, ProducerEpoch: t.ProducerEpoch, VerifyOnly: !t.Adds}
	for topic, numbers := range coordinator.ByTopic(union(nil, partitions)) { // Java wants each topic once
		asked.Topics = append(asked.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic{Topic: topic, Partitions: numbers})
	}
	busy := func(tp common.TopicPartition) bool { return errors.Is(results.of(tp), kerr.ConcurrentTransactions) }
	for deadline := time.Now().Add(requestTimeout); ; {
		select {
		case results = <-c.verifications.enqueue(ctx, broker, t.ID, asked):
		case <-ctx.Done():
			return verificationResults{err: kerr.NetworkException}
		case <-c.ctx.Done():
			return verificationResults{err: kerr.NetworkException}
		}
		if !t.Adds || !slices.ContainsFunc(partitions, busy) || time.Now().After(deadline) || wait.Sleep(ctx, addBackoff) != nil {
			return results
		}
	}
}

func (c *Coordinator) sendVerifications(broker int32, verifications []kmsg.AddPartitionsToTxnRequestTransaction) func(string) verificationResults {
	all := func(err error) func(string) verificationResults {
		return func(string) verificationResults { return verificationResults{err: err} }
	}
	ctx, cancel := context.WithTimeout(c.ctx, requestTimeout)
	defer cancel()
	answer, err := c.opts.Peers.Ask(ctx, broker, &kmsg.AddPartitionsToTxnRequest{Version: maxVerifyVersion, Transactions: verifications})
	if err != nil {
		return all(kerr.NetworkException)
	}
	resp := answer.(*kmsg.AddPartitionsToTxnResponse)
	results := make(map[string]verificationResults, len(verifications))
	switch {
	case resp.Version < minVerifyVersion:
		// An older Kafka cannot verify, and Kafka then lets the write through. Nor can it add.
		for _, asked := range verifications {
			if asked.VerifyOnly {
				results[asked.TransactionalID] = verificationResults{}
			}
		}
	case resp.ErrorCode == kerr.ClusterAuthorizationFailed.Code:
		return all(kerr.InvalidTxnState)
	case resp.ErrorCode != 0:
		return all(kerr.ErrorForCode(resp.ErrorCode))
	}
	for _, t := range resp.Transactions {
		codes := map[common.TopicPartition]int16{}
		for _, topic := range t.Topics {
			for _, p := range topic.Partitions {
				codes[common.TopicPartition{Topic: topic.Topic, Partition: p.Partition}] = p.ErrorCode
			}
		}
		results[t.TransactionalID] = verificationResults{codes, kerr.NetworkException}
	}
	return func(id string) verificationResults {
		if r, ok := results[id]; ok {
			return r
		}
		return verificationResults{err: kerr.NetworkException}
	}
}
