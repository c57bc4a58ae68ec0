package replica

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/broker/replica/isr"
	"github.com/zurau-mq/zurau/broker/traffic"
	"github.com/zurau-mq/zurau/logstore"
	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/logstore/disk"
	"github.com/zurau-mq/zurau/net/client"
	"github.com/zurau-mq/zurau/net/wire"
)

const ownEpoch = 100

// loneBroker is broker 1 on a real store. The test plays its controller and its followers.
type loneBroker struct {
	*Manager
	t    *testing.T
	disk *disk.Crashable
}

func startLoneBroker(t *testing.T, prepare ...func(*Manager)) *loneBroker {
	t.Parallel()
	return startLoneBrokerNow(t, prepare...)
}

func startLoneBrokerNow(t *testing.T, prepare ...func(*Manager)) *loneBroker {
	settings, err := config.New(map[string]string{"broker.id": "1", "zookeeper.connect": "127.0.0.1:1"})
	must(t, err)
	logger := logrus.New()
	logger.SetOutput(io.Discard)
	a, log, codec, cluster := &loneBroker{t: t, disk: disk.NewCrashable()}, logrus.NewEntry(logger), batch.NewCodec(), metadata.NewCache()
	store, err := logstore.Open(logstore.Options{FS: a.disk, Dirs: []string{"/logs"}, BrokerID: 1, ClusterID: "c", Log: log, Codec: codec})
	must(t, err)
	a.Manager = New(Options{
		ID: 1, Config: config.NewLive(settings), Store: store, Codec: codec, Cluster: cluster,
		Peers: metadata.NewPeers(cluster, "PLAINTEXT", client.Dialer{}), OnStorageChange: func() {}, Log: log,
		Metrics: prometheus.NewRegistry(), Topics: &traffic.New().Topics,
	})
	t.Cleanup(func() {
		a.Close()
		must(t, store.Close())
	})
	for _, f := range prepare {
		f(a.Manager)
	}
	a.SetBrokerEpoch(ownEpoch)
	return a
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// leaderAndIsr assigns t-0 to the given brokers, all in sync, the first leading.
func leaderAndIsr(epoch int32, replicas ...int32) *kmsg.LeaderAndISRRequest {
	return &kmsg.LeaderAndISRRequest{Version: 7, ControllerEpoch: 5, BrokerEpoch: -1, TopicStates: []kmsg.LeaderAndISRRequestTopicState{{
		Topic: "t", TopicID: [16]byte{9},
		PartitionStates: []kmsg.LeaderAndISRRequestTopicPartition{{Leader: replicas[0], LeaderEpoch: epoch, Replicas: replicas, ISR: replicas, IsNew: true}},
	}}}
}

func (a *loneBroker) send(req *kmsg.LeaderAndISRRequest) error {
	return kerr.ErrorForCode(a.ApplyLeaderAndIsr(a.t.Context(), req).Topics[0].Partitions[0].ErrorCode)
}

func (a *loneBroker) assign(epoch int32, replicas ...int32) *Partition {
	a.t.Helper()
	must(a.t, a.send(leaderAndIsr(epoch, replicas...)))
	p, err := a.Partition("t", 0)
	must(a.t, err)
	return p
}

func (a *loneBroker) stop(epoch int32) error {
	resp := a.ApplyStopReplica(a.t.Context(), &kmsg.StopReplicaRequest{Version: 4, ControllerEpoch: 5, BrokerEpoch: -1, Topics: []kmsg.StopReplicaRequestTopic{{
		Topic: "t", PartitionStates: []kmsg.StopReplicaRequestTopicPartitionState{{LeaderEpoch: epoch, Delete: true}},
	}}})
	return kerr.ErrorForCode(resp.Partitions[0].ErrorCode)
}

func oneRecord(b batch.Builder) Write {
	b.Add(time.Now().UnixMilli(), []byte("k"), []byte("v"))
	return Write{Records: b.Finish(), Acks: acksAll, Version: 11}
}

// produce appends w, and returns where its fate will be told.
func (a *loneBroker) produce(p *Partition, w Write, timeout time.Duration) <-chan error {
	a.t.Helper()
	appended, err := p.Append(w)
	must(a.t, err)
	done := make(chan error, 1)
	p.Await(appended, time.Now().Add(timeout), waiterFunc(func(err error) { done <- err }))
	return done
}

// fetch reads as broker 2.
func fetch(p *Partition, offset int64, lastEpoch int32) (ReadResult, error) {
	res, err := p.Read(ReadRequest{ReplicaID: 2, BrokerEpoch: -1, Offset: offset, CurrentLeaderEpoch: -1, LastFetchedEpoch: lastEpoch, MaxBytes: 1 << 20})
	res.Records.Release()
	return res, err
}

func (a *loneBroker) confirm(p *Partition) {
	a.t.Helper()
	_, err := fetch(p, p.State().End, -1)
	must(a.t, err)
}

func TestControlRequestsAreFencedByEveryEpoch(t *testing.T) {
	a := startLoneBroker(t)
	a.assign(3, 1, 2)
	for want, change := range map[*kerr.Error]func(*kmsg.LeaderAndISRRequest){
		kerr.StaleBrokerEpoch:        func(r *kmsg.LeaderAndISRRequest) { r.BrokerEpoch = ownEpoch - 1 },
		kerr.StaleControllerEpoch:    func(r *kmsg.LeaderAndISRRequest) { r.ControllerEpoch = 4 },
		kerr.InconsistentTopicID:     func(r *kmsg.LeaderAndISRRequest) { r.TopicStates[0].TopicID[0]++ },
		kerr.UnknownTopicOrPartition: func(r *kmsg.LeaderAndISRRequest) { r.TopicStates[0].PartitionStates[0].Replicas = []int32{2} },
	} {
		req := leaderAndIsr(4, 2, 1)
		change(req)
		wantErr(t, a.send(req), want)
	}
	wantErr(t, a.send(leaderAndIsr(2, 2, 1)), kerr.StaleControllerEpoch)
	wantErr(t, a.stop(2), kerr.FencedLeaderEpoch)
	p, err := a.Partition("t", 0)
	must(t, err)
	if leader, epoch := p.Leader(); leader != 1 || epoch != 3 {
		t.Fatalf("broker %d leads in epoch %d", leader, epoch)
	}

	must(t, a.stop(-2))
	_, err = p.Append(oneRecord(batch.Builder{}))
	wantErr(t, err, kerr.NotLeaderForPartition)
	if a.store.Log("t", 0) != nil {
		t.Fatal("the log is still there")
	}
}

func TestALogThatWasNeverAssignedCanBeDeleted(t *testing.T) {
	a := startLoneBroker(t)
	_, errs := a.store.Create([]logstore.Spec{{TopicPartition: common.TopicPartition{Topic: "t"}}}, true)
	must(t, errs[0])
	must(t, a.stop(7))
	if a.store.Log("t", 0) != nil {
		t.Fatal("the log is still there")
	}
}

func TestARequestForAnEarlierLifeWaitsAndIsRefused(t *testing.T) {
	a := startLoneBroker(t)
	p := a.assign(3, 1, 2)
	waiting := a.produce(p, oneRecord(batch.Builder{}), time.Hour)
	a.Fence()
	wantErr(t, <-waiting, kerr.NotLeaderForPartition)

	late, answer := leaderAndIsr(3, 1, 2), make(chan error)
	late.BrokerEpoch = ownEpoch
	go func() { answer <- a.send(late) }()
	a.SetBrokerEpoch(ownEpoch + 1)
	wantErr(t, <-answer, kerr.StaleBrokerEpoch)
	wantErr(t, p.leading(), kerr.NotLeaderForPartition)
	must(t, a.assign(3, 1, 2).leading())
}

func TestAWriteOutlastsANewEpochButNotALostLead(t *testing.T) {
	a := startLoneBroker(t)
	p := a.assign(0, 1, 2)
	kept := a.produce(p, oneRecord(batch.Builder{}), time.Hour)
	wantErr(t, <-a.produce(p, oneRecord(batch.Builder{}), time.Millisecond), kerr.RequestTimedOut)
	a.assign(1, 1, 2)
	a.confirm(p)
	must(t, <-kept)

	// Another record could have taken its offset while broker 2 led.
	appended, err := p.Append(oneRecord(batch.Builder{}))
	must(t, err)
	a.assign(2, 2, 1)
	a.assign(3, 1, 2)
	a.confirm(p)
	fate := make(chan error, 1)
	p.Await(appended, time.Now().Add(time.Hour), waiterFunc(func(err error) { fate <- err }))
	wantErr(t, <-fate, kerr.NotLeaderForPartition)
}

func TestADuplicateWaitsLikeItsOriginal(t *testing.T) {
	a := startLoneBroker(t)
	p := a.assign(0, 1, 2)
	idempotent := func() Write { return oneRecord(batch.NewBuilder(batch.Producer{ID: 7})) }
	original := a.produce(p, idempotent(), time.Hour)
	wantErr(t, <-a.produce(p, idempotent(), time.Millisecond), kerr.RequestTimedOut)
	a.confirm(p)
	must(t, <-original)
	must(t, <-a.produce(p, idempotent(), time.Hour))
	if end := p.State().End; end != 1 {
		t.Fatalf("the log ends at %d", end)
	}
}

func TestADivergingFetchIsNoProgress(t *testing.T) {
	a := startLoneBroker(t)
	p := a.assign(0, 1, 2)
	a.produce(p, oneRecord(batch.Builder{}), time.Hour)
	a.assign(2, 1, 2)
	a.produce(p, oneRecord(batch.Builder{}), time.Hour)
	for _, lastEpoch := range []int32{0, 1} {
		res, err := fetch(p, 2, lastEpoch)
		must(t, err)
		if res.Diverging != (isr.EpochEnd{Epoch: 0, End: 1}) || !res.Urgent || p.State().Followers[0].End != -1 {
			t.Fatalf("after epoch %d: %+v, %+v", lastEpoch, res, p.State())
		}
	}
	_, err := fetch(p, 3, -1)
	wantErr(t, err, kerr.OffsetOutOfRange)
	_, err = p.ListOffset(OffsetQuery{ReplicaID: consumerReplica, CurrentLeaderEpoch: -1, Timestamp: latestOffset})
	wantErr(t, err, kerr.OffsetNotAvailable)
}

func TestOneFsyncCoversAllThatWait(t *testing.T) {
	a := startLoneBroker(t)
	p := a.assign(0, 1)
	var syncs atomic.Int32
	held := make(chan struct{})
	a.disk.Inject(func(op disk.Op, path string) error {
		if op == disk.OpSync && strings.HasSuffix(path, ".log") {
			syncs.Add(1)
			<-held
		}
		return nil
	})
	var writes []<-chan error
	for range 100 {
		writes = append(writes, a.produce(p, oneRecord(batch.Builder{}), time.Hour))
	}
	hidden := p.State().HighWatermark == 0
	close(held)
	for _, done := range writes {
		must(t, <-done)
	}
	if n := syncs.Load(); n > 2 || !hidden {
		t.Fatalf("%d fsyncs; hidden until then: %v", n, hidden)
	}
}

func TestASyncThatCouldNotStartIsAskedForAgain(t *testing.T) {
	a := startLoneBroker(t)
	p := a.assign(0, 1)
	var refused atomic.Bool
	a.disk.Inject(func(op disk.Op, path string) error {
		if op == disk.OpSync && strings.HasSuffix(path, ".log") && !refused.Swap(true) {
			return syscall.EMFILE
		}
		return nil
	})
	must(t, <-a.produce(p, oneRecord(batch.Builder{}), time.Minute))
}

// recorder writes down what a coordinator is told.
type recorder struct {
	logs     chan *CoordinatorLog
	events   chan string
	verdict  error
	meantime func()
}

func newRecorder() *recorder {
	return &recorder{logs: make(chan *CoordinatorLog, 9), events: make(chan string, 99)}
}

func (l *recorder) wire(m *Manager) {
	m.Listen("t", l)
	m.SetVerifier(l)
}

func (l *recorder) Elected(j *CoordinatorLog) { l.logs <- j }
func (l *recorder) Resigned(int32)            { l.events <- "resigned" }

func (l *recorder) MarkerCommitted(_ *CoordinatorLog, m Marker, offset int64) {
	l.events <- fmt.Sprint("marker ", offset, " ", m.Commit)
}

func (l *recorder) Verify(context.Context, Txn, []common.TopicPartition) []error {
	if l.meantime != nil {
		l.meantime()
	}
	return []error{l.verdict}
}

func (l *recorder) append(j *CoordinatorLog, txn *Txn) error {
	return j.Append(Entry{Records: []Record{{Key: []byte("k")}}, Txn: txn}, 0, func(offset int64, err error) {
		l.events <- fmt.Sprint("entry ", offset, " ", wire.Code(err))
	})
}

func (l *recorder) expect(t *testing.T, want ...string) {
	t.Helper()
	for _, w := range want {
		if got := <-l.events; got != w {
			t.Fatalf("got %q, want %q", got, w)
		}
	}
}

func (a *loneBroker) endTxn(producerID int64, commit bool) error {
	resp := a.WriteTxnMarkers(a.t.Context(), &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: producerID, Committed: commit, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: "t", Partitions: []int32{0}}},
	}}})
	return kerr.ErrorForCode(resp.Markers[0].Topics[0].Partitions[0].ErrorCode)
}

func TestACoordinatorLogLastsOneEpoch(t *testing.T) {
	l := newRecorder()
	a := startLoneBroker(t, l.wire)
	p := a.assign(0, 1, 2)
	first := <-l.logs
	must(t, l.append(first, nil))
	must(t, l.append(first, nil))
	a.confirm(p)
	l.expect(t, "entry 0 0", "entry 1 0")

	must(t, l.append(first, nil))
	a.assign(1, 1, 2)
	second := <-l.logs
	if got := []string{<-l.events, <-l.events}; !slices.Contains(got, "resigned") || !slices.Contains(got, "entry 2 6") {
		t.Fatalf("at the new epoch: %q", got)
	}
	wantErr(t, l.append(first, nil), kerr.NotLeaderForPartition)

	// The third entry may yet vanish, so it must not be acted on.
	visited := 0
	visit := func(batch.Batch) error { visited++; return nil }
	brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := second.Replay(brief, visit)
	wantErr(t, err, context.DeadlineExceeded)
	a.confirm(p)
	if end, err := second.Replay(t.Context(), visit); err != nil || end != 3 || visited != 3 {
		t.Fatalf("visited %d batches up to %d: %v", visited, end, err)
	}
}

func TestACoordinatorLogHearsOfMarkersInOrder(t *testing.T) {
	l := newRecorder()
	a := startLoneBroker(t, l.wire)
	p := a.assign(0, 1)
	j, txn := <-l.logs, &Txn{ID: "x", ProducerID: 7}
	wantErr(t, l.append(j, txn), kerr.InvalidTxnState)
	must(t, j.Verify(t.Context(), txn))
	must(t, l.append(j, txn))
	must(t, a.endTxn(7, true))
	l.expect(t, "entry 0 0", "marker 1 true")
	if stable := p.State().LastStable; stable != 2 {
		t.Fatalf("the last stable offset is %d", stable)
	}
}

func TestALateWriteStaysOutOfTheNextTransaction(t *testing.T) {
	l := newRecorder()
	a := startLoneBroker(t, l.wire)
	p := a.assign(0, 1)
	j := <-l.logs
	verified := func() *Txn {
		txn := &Txn{ID: "x", ProducerID: 7}
		must(t, j.Verify(t.Context(), txn))
		return txn
	}
	late, alongside := verified(), verified()
	must(t, l.append(j, verified()))
	must(t, l.append(j, alongside))
	arrived := p.log.Now()
	must(t, a.endTxn(7, true))
	l.expect(t, "entry 0 0", "entry 1 0", "marker 2 true")
	must(t, l.append(j, verified()))

	wantErr(t, l.append(j, late), kerr.InvalidTxnState)
	answer := make(chan error, 1)
	p.appendMarker(Marker{ProducerID: 7, Commit: true}, arrived, func(err error) { answer <- err })
	wantErr(t, <-answer, kerr.RequestTimedOut)
	must(t, a.endTxn(7, false))
	l.expect(t, "entry 3 0", "marker 4 false")
}

func TestATransactionalWriteIsVerified(t *testing.T) {
	l := newRecorder()
	a := startLoneBroker(t, l.wire)
	p := a.assign(0, 1)
	write := func(version int16) error {
		w := oneRecord(batch.NewBuilder(batch.Producer{ID: 7, Transactional: true}))
		w.Version, w.Txn = version, Txn{ID: "x", ProducerID: 7}
		must(t, p.Announce(&w.Txn, 0))
		if err := p.m.Verify(t.Context(), w.Txn, []common.TopicPartition{p.id})[0]; err != nil {
			return ProduceRefusal(err, version)
		}
		_, err := p.Append(w)
		return err
	}
	for _, c := range []struct {
		verdict error
		version int16
		want    error
	}{
		{kerr.TransactionAbortable, 11, kerr.TransactionAbortable},
		{kerr.TransactionAbortable, 10, kerr.InvalidTxnState},
		{kerr.ConcurrentTransactions, 11, kerr.NotEnoughReplicas},
		{io.EOF, 11, kerr.NotEnoughReplicas},
		{kerr.InvalidProducerEpoch, 11, kerr.InvalidProducerEpoch},
	} {
		l.verdict = c.verdict
		wantErr(t, write(c.version), c.want)
	}
	// Written after its abort, the record would open a transaction that nobody ends.
	l.verdict, l.meantime = nil, func() { must(t, a.endTxn(7, false)) }
	wantErr(t, write(11), kerr.InvalidTxnState)
	l.meantime = nil
	must(t, write(11))
}

type counter struct{ atomic.Int32 }

func (c *counter) Done(err error) {
	if err == nil {
		c.Add(1)
	}
}

func TestAWriteAndItsReadsAllocateNothing(t *testing.T) {
	a := startLoneBrokerNow(t)
	a.flushBeforeAck = false
	a.assign(0, 1, 2)
	w, deadline, acks := oneRecord(batch.Builder{}), time.Now().Add(time.Hour), &counter{}
	const runs = 1000
	allocations := testing.AllocsPerRun(runs, func() {
		p, _ := a.Partition("t", 0)
		batch.Batch(w.Records).SetBaseOffset(0)
		appended, err := p.Append(w)
		must(t, err)
		p.Await(appended, deadline, acks)
		_, _ = fetch(p, appended.BaseOffset, -1)
		_, _ = fetch(p, appended.BaseOffset+1, 0)
	})
	// The disk in memory remembers each write that is not yet synced.
	if own := allocations - diskAllocations(t, w.Records); own > 0 || acks.Load() != runs+1 {
		t.Fatalf("%v allocations a write, and %d acknowledged", own, acks.Load())
	}
}

func diskAllocations(t *testing.T, data []byte) float64 {
	f, err := disk.NewCrashable().Open("/f", syscall.O_CREAT|syscall.O_RDWR)
	must(t, err)
	var at int64
	return testing.AllocsPerRun(1000, func() {
		n, _ := f.WriteAt(data, at)
		at += int64(n)
	})
}

func TestHeldWriteIsAnsweredWhenAFlushHasMadeItDurable(t *testing.T) {
	a := startLoneBroker(t)
	p, w := a.assign(3, 1), oneRecord(batch.Builder{})
	w.Held = true
	done := a.produce(p, w, 20*time.Second)
	must(t, p.log.Sync()) // as the log's background work does
	p.Release()
	must(t, <-done)
}

func TestOnlyAProposalThatIsSentAgainHoldsBackOthers(t *testing.T) {
	for code, want := range map[*kerr.Error]bool{kerr.NewLeaderElected: false, kerr.FencedLeaderEpoch: false, kerr.UnknownServerError: true} {
		p := startLoneBrokerNow(t).assign(3, 1, 2)
		p.mu.Lock()
		p.leader.Tick(time.Now().Add(time.Hour), p.leader.Rules(), nil) // broker 2 has never fetched
		sent := p.leader.Proposal()
		p.mu.Unlock()
		if again := (proposed{Proposal: sent, partition: p}).answered(isr.Answer{Code: code.Code}); again != want {
			t.Errorf("after %s it is sent again: %v", code.Message, again)
		}
	}
}

func TestDeleteRecordsKeepsToItsTimeoutOnAHungDisk(t *testing.T) {
	a := startLoneBroker(t)
	p := a.assign(1, 1)
	must(t, <-a.produce(p, oneRecord(batch.Builder{}), time.Minute))
	var writers sync.WaitGroup
	defer writers.Wait()
	held, hangs := make(chan struct{}), wait.NewSignal()
	defer close(held)
	a.disk.Inject(func(op disk.Op, path string) error {
		if op == disk.OpWrite && strings.HasSuffix(path, ".log") {
			hangs.Raise()
		}
		if op == disk.OpWrite {
			<-held
		}
		return nil
	})
	writers.Go(func() { _, _ = p.Append(oneRecord(batch.Builder{})) })
	<-hangs

	offset, err := p.DeleteRecords(1)
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	_, err = p.AwaitStart(ctx, offset)
	wantErr(t, err, kerr.RequestTimedOut)
}
