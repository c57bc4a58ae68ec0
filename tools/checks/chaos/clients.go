package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/tools/checks/harness"
	"github.com/zurau-mq/zurau/zkmeta"
)

const (
	inputTopic, outputTopic = "numbers", "copies"
	plainGroup, copyGroup   = "readers", "copiers"
	partitions              = 4
	// requestLimit is how long a client waits for a commit or a transaction before it gives up and restarts.
	requestLimit = 10 * time.Second
)

// clients is all the work on a cluster: an idempotent writer of numbers with its
// reader, a group that reads and commits them, a pipeline that copies them in
// transactions, and a read_committed reader of the copies. Members of both
// groups come, go and crash by themselves.
type clients struct {
	cluster *harness.Cluster
	load    *harness.Load
	history harness.History
	tenures tenures // in the plain group
	stop    context.CancelFunc
	workers sync.WaitGroup
}

func startClients(ctx context.Context, c *harness.Cluster) (_ *clients, err error) {
	for _, topic := range []string{inputTopic, outputTopic} {
		spec := harness.Topic{Name: topic, Partitions: partitions, Config: map[string]string{"segment.bytes": "131072"}}
		if _, err := c.CreateTopic(ctx, spec); err != nil {
			return nil, err
		}
	}
	w := &clients{cluster: c}
	if w.load, err = c.StartLoad(ctx, inputTopic); err != nil {
		return nil, err
	}
	ctx, w.stop = context.WithCancel(ctx)
	w.keepAlive(ctx, w.readCopies)
	for i := range 2 {
		w.keepAlive(ctx, w.readAndCommit)
		w.keepAlive(ctx, func(ctx context.Context) { w.copy(ctx, fmt.Sprint("copier-", i), i == 0) })
	}
	return w, nil
}

// keepAlive runs one life of a client after another. The end of a life's context is its crash.
func (w *clients) keepAlive(ctx context.Context, life func(context.Context)) {
	w.workers.Go(func() {
		for ctx.Err() == nil {
			life(ctx)
			_ = wait.Sleep(ctx, 50*time.Millisecond)
		}
	})
}

// groupSettings let the members' sessions be as short under Kafka 4's protocol as they ask for under the classic one.
func groupSettings() map[string]string {
	return map[string]string{"group.min.session.timeout.ms": "1000", "group.consumer.session.timeout.ms": "3000", "group.consumer.heartbeat.interval.ms": "200"}
}

// memberOptions gives half of the lives Kafka 4's protocol, where the cluster offers it. So a group keeps changing its own.
func (w *clients) memberOptions(ctx context.Context, group string) []kgo.Opt {
	options := w.cluster.ClientOptions(kgo.WithContext(ctx), kgo.ConsumerGroup(group), kgo.ConsumeTopics(inputTopic), kgo.Balancers(kgo.RangeBalancer()),
		kgo.SessionTimeout(3*time.Second), kgo.RebalanceTimeout(3*time.Second), kgo.HeartbeatInterval(100*time.Millisecond),
		kgo.FetchMaxWait(100*time.Millisecond), kgo.RequestTimeoutOverhead(2*time.Second), kgo.DialTimeout(2*time.Second))
	if rand.N(2) == 0 {
		return append(options, kgo.ServerSideBalancer())
	}
	return options
}

// readAndCommit is one life of a member of the plain group.
func (w *clients) readAndCommit(ctx context.Context) {
	ctx, crash := context.WithCancel(ctx)
	defer crash()
	floor := w.history.Acknowledged()
	var commits commitCounter
	holder := w.tenures.newHolder()
	client, err := kgo.NewClient(append(slices.Concat(w.memberOptions(ctx, plainGroup), holder.options()), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(), kgo.WithHooks(&commits),
		kgo.OnOffsetsFetched(func(_ context.Context, _ *kgo.Client, resp *kmsg.OffsetFetchResponse) error {
			w.resumed(floor, resp)
			return nil
		}))...)
	if err != nil {
		panic(err) // The options are constant.
	}
	defer client.CloseAllowingRebalance()
	life, cancel := context.WithTimeout(ctx, time.Second+rand.N(4*time.Second))
	defer cancel()
	for life.Err() == nil {
		if records := client.PollFetches(life).Records(); len(records) > 0 {
			began := time.Now()
			if !w.commit(ctx, client, &commits, records) {
				break
			}
			holder.confirm(began)
		}
		client.AllowRebalance()
		_ = wait.Sleep(life, 20*time.Millisecond)
	}
	defer time.AfterFunc(time.Second, crash).Stop()
	client.CloseAllowingRebalance()
}

func (w *clients) resumed(floor map[int32]int64, resp *kmsg.OffsetFetchResponse) {
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			if p.ErrorCode == 0 {
				w.history.Resumed(floor, p.Partition, p.Offset)
			}
		}
	}
}

// commitCounter counts the OffsetCommit requests that a client has written, retries too.
type commitCounter struct{ atomic.Int64 }

func (c *commitCounter) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.OffsetCommit.Int16() {
		c.Add(1)
	}
}

func (w *clients) commit(ctx context.Context, client *kgo.Client, commits *commitCounter, records []*kgo.Record) (ok bool) {
	offsets := map[int32]int64{}
	for _, r := range records {
		offsets[r.Partition] = r.Offset + 1
	}
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	before, done := commits.Load(), w.history.Commit(offsets)
	if client.CommitRecords(ctx, records...) != nil {
		done(harness.Unknown, true)
		return false
	}
	done(harness.Committed, commits.Load() > before+1)
	return true
}

// copy is one life of a worker of the pipeline. After any error it restarts, as applications should.
// Unless old, it uses the second version of transactions where the cluster offers that.
func (w *clients) copy(ctx context.Context, id string, old bool) {
	versions := kversion.Stable()
	if old {
		versions = kversion.V3_9_0()
	}
	ctx, crash := context.WithCancel(ctx)
	session, err := kgo.NewGroupTransactSession(append(w.memberOptions(ctx, copyGroup), kgo.TransactionalID(id), kgo.TransactionTimeout(requestLimit),
		kgo.MaxVersions(versions), kgo.InstanceID(id), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DefaultProduceTopic(outputTopic), kgo.ProducerLinger(0))...)
	if err != nil {
		panic(err) // The options are constant.
	}
	// Only closing the client ends a wait for writes that are in flight.
	closeOnce := sync.OnceFunc(session.Close)
	context.AfterFunc(ctx, closeOnce)
	defer closeOnce()
	defer crash()
	defer time.AfterFunc(2*time.Second+rand.N(20*time.Second), crash).Stop()
	// Asking for the producer id first aborts what the last life left open, which would hold up the offsets.
	if _, _, err := session.Client().ProducerID(ctx); err != nil {
		return
	}
	for ctx.Err() == nil {
		if records := session.PollRecords(ctx, 2000).Records(); len(records) > 0 {
			timeout := time.AfterFunc(requestLimit, crash)
			ok := w.transact(ctx, session, records)
			if !timeout.Stop() || !ok {
				return
			}
		}
		_ = wait.Sleep(ctx, 20*time.Millisecond)
	}
}

func (w *clients) transact(ctx context.Context, session *kgo.GroupTransactSession, records []*kgo.Record) (ok bool) {
	if session.Begin() != nil {
		return false
	}
	number := w.history.Begin(len(records))
	copies := make([]*kgo.Record, len(records))
	for i, r := range records {
		copies[i] = &kgo.Record{Partition: r.Partition, Value: fmt.Appendf(nil, "%s %d", r.Value, number)}
	}
	written := session.ProduceSync(ctx, copies...).FirstErr() == nil
	commit := written && rand.N(8) > 0
	if !commit {
		w.history.End(number, harness.Aborted)
	}
	committed, err := session.End(ctx, kgo.TransactionEndTry(commit))
	switch {
	case committed:
		w.history.End(number, harness.Committed)
	case err == nil:
		w.history.End(number, harness.Aborted)
	}
	return written && err == nil
}

func entryOf(r *kgo.Record) harness.Entry {
	// A value that does not parse reads as record 0 of transaction 0, which the history refuses.
	number, transaction, _ := strings.Cut(string(r.Value), " ")
	e := harness.Entry{Offset: r.Offset}
	e.Number, _ = strconv.ParseInt(number, 10, 64)
	e.Transaction, _ = strconv.Atoi(transaction)
	return e
}

func (w *clients) readCopies(ctx context.Context) {
	client, err := w.cluster.Client(kgo.WithContext(ctx), kgo.ConsumeTopics(outputTopic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.RequestTimeoutOverhead(2*time.Second))
	if err != nil {
		panic(err) // The options are constant.
	}
	defer client.Close()
	for ctx.Err() == nil {
		client.PollFetches(ctx).EachRecord(func(r *kgo.Record) { w.history.Saw(r.Partition, entryOf(r)) })
	}
}

// catchUp waits until every client has dealt with the input as it stands.
func (w *clients) catchUp(ctx context.Context) (input []int64, err error) {
	if input, err = w.cluster.EndOffsets(ctx, inputTopic); err != nil {
		return nil, err
	}
	return input, harness.Wait(ctx, "the group and the pipeline to catch up", func(context.Context) error {
		if err := errors.Join(w.history.Err(), w.tenures.check(), w.cluster.Crashed()); err != nil {
			return harness.Fatal(err)
		}
		committed := w.history.Acknowledged()
		for i, end := range input {
			if p := int32(i); committed[p] < end || w.history.Copied(p) < end {
				return fmt.Errorf("of partition %d's %d records, %d are committed and %d copied", p, end, committed[p], w.history.Copied(p))
			}
		}
		return nil
	})
}

// advance waits until every client has made progress.
func (w *clients) advance(ctx context.Context) error {
	if err := w.load.Advance(ctx, 1); err != nil {
		return err
	}
	_, err := w.catchUp(ctx)
	return err
}

func (w *clients) close() {
	w.load.Close()
	w.stop()
	w.workers.Wait()
}

// finish drains the work on a healthy cluster, and judges it.
func (w *clients) finish(ctx context.Context, copiesOffsets bool) error {
	if err := w.load.Finish(ctx); err != nil {
		return err
	}
	input, err := w.catchUp(ctx)
	if err != nil {
		return err
	}
	w.close()
	stored, err := w.cluster.ReadTopic(ctx, outputTopic, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	output := make([][]harness.Entry, len(stored))
	for p, records := range stored {
		for _, r := range records {
			output[p] = append(output[p], entryOf(r))
		}
	}
	if err := w.history.Check(output, input); err != nil {
		return err
	}
	return errors.Join(w.checkOffsets(ctx, input, copiesOffsets), w.cluster.WaitIdentical(ctx, inputTopic), w.cluster.WaitIdentical(ctx, outputTopic))
}

// checkOffsets expects both groups at the end of the input, in the log and if so asked in ZooKeeper.
func (w *clients) checkOffsets(ctx context.Context, input []int64, inZooKeeper bool) error {
	client, err := w.cluster.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	return harness.Wait(ctx, "the groups' last offsets", func(ctx context.Context) error {
		for _, group := range []string{plainGroup, copyGroup} {
			offsets, err := kadm.NewClient(client).FetchOffsets(ctx, group)
			if err != nil {
				return err
			}
			for p, end := range input {
				if got, _ := offsets.Lookup(inputTopic, int32(p)); got.At != end {
					return fmt.Errorf("%s stands at %d of %d in partition %d", group, got.At, end, p)
				}
				if inZooKeeper {
					if err := w.checkZnode(ctx, zkmeta.OffsetPath(group, common.TopicPartition{Topic: inputTopic, Partition: int32(p)}), end); err != nil {
						return err
					}
				}
			}
		}
		return nil
	})
}

func (w *clients) checkZnode(ctx context.Context, path string, want int64) error {
	session, err := w.cluster.Session(ctx)
	if err != nil {
		return err
	}
	node, err := session.Get(ctx, path)
	if err == nil && string(node.Data) != strconv.FormatInt(want, 10) {
		err = fmt.Errorf("%s holds %q, not %d", path, node.Data, want)
	}
	return err
}
