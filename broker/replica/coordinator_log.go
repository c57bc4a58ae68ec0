package replica

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/logstore"
	"github.com/zurau-mq/zurau/logstore/batch"
)

const (
	replayChunk = 1 << 20
	// coordinatorProduceVersion is the version of Produce whose rules a coordinator's batches follow.
	coordinatorProduceVersion = 11
)

// Listener follows the leadership of one topic's partitions. Its methods are called in order,
// under no lock of a partition. They must not block.
type Listener interface {
	// Elected begins an epoch in which this broker leads. If it led before, Resigned comes first.
	Elected(cl *CoordinatorLog)
	// Resigned ends it.
	Resigned(partition int32)
}

// CoordinatorLog is a coordinator's access to one partition for one leader epoch. Once that is over,
// everything fails with NOT_LEADER_OR_FOLLOWER.
type CoordinatorLog struct {
	p     *Partition
	epoch int32
}

// Record is one key and its value. A nil Value is a tombstone.
type Record struct {
	Key, Value []byte
	Headers    []batch.Header
}

// Entry is a set of records that commit together.
type Entry struct {
	Records []Record
	Txn     *Txn // nil outside a transaction
	// Compression is applied before the batch is held against max.message.bytes.
	Compression batch.Compression
}

// Partition returns the partition's number.
func (cl *CoordinatorLog) Partition() int32 { return cl.p.id.Partition }

// Epoch returns the leader epoch, which is also the coordinator epoch.
func (cl *CoordinatorLog) Epoch() int32 { return cl.epoch }

// Replay waits until all that the log holds is committed, visits each batch of it, and returns
// where that ends. Control batches and aborted ones are visited too. A batch is valid only during
// its visit.
func (cl *CoordinatorLog) Replay(ctx context.Context, visit func(batch.Batch) error) (end int64, err error) {
	if end, err = cl.awaitTail(ctx); err != nil {
		return 0, err
	}
	for offset := cl.p.log.Start(); offset < end; {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		if offset, err = cl.replayFrom(offset, end, visit); err != nil {
			return 0, err
		}
	}
	cl.p.mu.Lock()
	defer cl.p.mu.Unlock()
	if cl.p.coordinatorLog != cl {
		return 0, kerr.NotLeaderForPartition
	}
	return end, nil
}

func (cl *CoordinatorLog) awaitTail(ctx context.Context) (int64, error) {
	p, done := cl.p, make(chan error, 1)
	p.mu.Lock()
	if p.coordinatorLog != cl {
		p.mu.Unlock()
		return 0, kerr.NotLeaderForPartition
	}
	end, committed := p.log.End(), p.leader.HighWatermark()
	if p.leader.Doubtful() {
		committed = -1 // an older copy of the log would bring back old offsets and transactions
	}
	p.commits.add(pending{end: end, oneEpoch: true, waiter: waiterFunc(func(err error) { done <- err })}, committed)
	p.unlock(nil)
	select {
	case err := <-done:
		return end, err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (cl *CoordinatorLog) replayFrom(offset, end int64, visit func(batch.Batch) error) (next int64, err error) {
	chunk, err := cl.p.log.ReadBriefly(offset, end, replayChunk, true)
	if err != nil {
		return 0, err
	}
	defer chunk.Release()
	if chunk.Next() <= offset {
		return end, nil
	}
	return chunk.Next(), chunk.View(func(data []byte) error {
		for b := range batch.All(data) {
			if err := visit(b); err != nil {
				return err
			}
		}
		return nil
	})
}

// Verify blocks while t's coordinator confirms or adds it, unless it is already open in this partition.
// Call it before Append, with the same Txn. It returns the coordinator's error as it is.
func (cl *CoordinatorLog) Verify(ctx context.Context, t *Txn) error {
	if err := cl.p.Announce(t, -1); err != nil || !t.Unconfirmed() {
		return err
	}
	return cl.p.m.Verify(ctx, *t, []common.TopicPartition{cl.p.id})[0]
}

// Append writes e as one batch. Unless it returns an error, done is called once: when e is
// committed, when the epoch ends, or after timeout if that is not zero. Commits are reported in
// the order of the log, and never in the goroutine that calls Append, so the caller may hold a lock
// that done takes. done must not block.
func (cl *CoordinatorLog) Append(e Entry, timeout time.Duration, done func(baseOffset int64, err error)) error {
	p, now := cl.p, time.Now()
	b, err := e.batch(p.m.codec, now)
	if err == nil {
		b, err = p.validate(b, coordinatorProduceVersion, true, now)
	}
	if err != nil {
		return err
	}
	w := leaderWrite{Write: logstore.Write{Records: b, Origin: logstore.FromCoordinator}, needsISR: true, coordinatorLog: cl}
	if e.Txn != nil {
		w.Terms = p.m.terms(e.Txn)
	}
	w.await = func(_ *CoordinatorLog, base int64) pending {
		wait := pending{oneEpoch: true, waiter: waiterFunc(func(err error) { done(base, err) })}
		if timeout > 0 {
			wait.deadline = now.Add(timeout)
		}
		return wait
	}
	_, _, err = p.write(now, &w)
	return err
}

func (e Entry) batch(codec *batch.Codec, now time.Time) (batch.Batch, error) {
	var b batch.Builder
	if e.Txn != nil {
		b = batch.NewBuilder(batch.Producer{ID: e.Txn.ProducerID, Epoch: e.Txn.ProducerEpoch, Transactional: true})
	}
	for _, r := range e.Records {
		b.Add(now.UnixMilli(), r.Key, r.Value, r.Headers...)
	}
	if e.Compression == batch.None {
		return b.Finish(), nil
	}
	return codec.Compress(nil, b.Finish(), e.Compression)
}
