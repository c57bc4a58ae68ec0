package member

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/logstore"
	"github.com/zurau-mq/zurau/logstore/disk"
	"github.com/zurau-mq/zurau/zkmeta"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
	"github.com/zurau-mq/zurau/zkmeta/zkserver"
)

const testTimeout = 20 * time.Second

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// fixture is a ZooKeeper with a prepared cluster.
type fixture struct {
	t       *testing.T
	log     *logrus.Entry
	server  *zkserver.Server
	session *zkmeta.Session
	cluster string
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	logger := logrus.New()
	logger.SetOutput(t.Output())
	b := &fixture{t: t, log: logrus.NewEntry(logger)}
	b.server = must(zkserver.Start(zkserver.Options{Addr: "127.0.0.1:0", Dir: t.TempDir(), Log: b.log}))
	t.Cleanup(func() { check(t, b.server.Close()) })
	b.session = b.connect()
	b.cluster = must(Prepare(t.Context(), b.session)).ID
	return b
}

// zookeeper asks for a session that outlasts the tests, so that none passes by expiry.
func (b *fixture) zookeeper() zkclient.Options {
	return zkclient.Options{Connect: b.server.Addr(), SessionTimeout: 2 * testTimeout}
}

func (b *fixture) connect() *zkmeta.Session {
	s := must(zkmeta.Connect(b.t.Context(), b.zookeeper()))
	b.t.Cleanup(s.Close)
	return s
}

// port accepts connections and says nothing.
type port struct {
	listener net.Listener
	mu       sync.Mutex
	conns    []net.Conn
	done     chan struct{}
}

func (b *fixture) listen() *port {
	p := &port{listener: must(net.Listen("tcp", "127.0.0.1:0")), done: make(chan struct{})}
	go func() {
		defer close(p.done)
		for {
			conn, err := p.listener.Accept()
			if err != nil {
				return
			}
			p.mu.Lock()
			p.conns = append(p.conns, conn)
			p.mu.Unlock()
		}
	}()
	b.t.Cleanup(p.close)
	return p
}

func (p *port) number() int32 { return int32(p.listener.Addr().(*net.TCPAddr).Port) }

func (p *port) watched() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.conns) > 0
}

// close does what the kernel does when a process dies.
func (p *port) close() {
	p.listener.Close()
	<-p.done
	for _, conn := range p.conns {
		conn.Close()
	}
}

func (p *port) broker(id int32) zkmeta.Broker {
	return zkmeta.Broker{ID: id, Endpoints: []zkmeta.Endpoint{{Listener: "PLAINTEXT", Protocol: "PLAINTEXT", Host: "127.0.0.1", Port: p.number()}}}
}

// registerSilentBroker registers a broker that never answers a challenge.
func (b *fixture) registerSilentBroker(id int32, p *port, directoryIDs ...string) *zkmeta.Session {
	s := b.connect()
	must(s.Incarnations.Register(b.t.Context(), p.broker(id), zkmeta.Incarnation{DirectoryIDs: directoryIDs}))
	return s
}

// open takes several directories in the form of a search path.
func (b *fixture) open(id int32, dir string) *logstore.Store {
	live := config.NewLive(must(config.New(map[string]string{"zookeeper.connect": b.server.Addr()})))
	return must(logstore.Open(logstore.Options{
		Dirs: filepath.SplitList(dir), BrokerID: id, ClusterID: b.cluster, Log: b.log,
		Config: func(topic string) logstore.Config {
			return logstore.Config{SegmentBytes: int64(live.Topic(topic).SegmentBytes)}
		},
	}))
}

// node is a Member and what it has reported.
type node struct {
	*Member
	port    *port
	store   *logstore.Store
	metrics *prometheus.Registry
	epochs  chan int64
	losses  chan struct{}
	session *zkmeta.Session // of the first registration
	stop    func()
}

func (b *fixture) node(id int32, dir string, p *port) *node {
	n := &node{port: p, store: b.open(id, dir), metrics: prometheus.NewRegistry(), epochs: make(chan int64, 10), losses: make(chan struct{}, 10)}
	n.Member = New(Options{
		Config: config.NewLive(must(config.New(map[string]string{
			"broker.id": fmt.Sprint(id), "zookeeper.connect": b.server.Addr(), "controlled.shutdown.enable": "false",
		}))),
		ZooKeeper: b.zookeeper(), ClusterID: b.cluster, Store: n.store, FS: disk.OS{}, Log: b.log, Metrics: n.metrics,
		Listeners: []config.Listener{{Name: "PLAINTEXT", Host: "127.0.0.1", Port: p.number()}},
		OnRegistered: func(s *zkmeta.Session, epoch int64) {
			if n.session == nil {
				n.session = s
			}
			n.epochs <- epoch
		},
		OnStale: func([]*logstore.Log) {},
		OnLost:  func() { n.losses <- struct{}{} },
	})
	n.stop = sync.OnceFunc(func() {
		n.Shutdown(context.Background())
		check(b.t, n.store.Close())
	})
	b.t.Cleanup(n.stop)
	return n
}

func (b *fixture) start(id int32, dir string) *node {
	n := b.node(id, dir, b.listen())
	check(b.t, n.Start(b.t.Context()))
	return n
}

// crash ends the node without its last writes, and returns its directory as kill -9 would leave it.
func (n *node) crash(t *testing.T, dir string) string {
	left := t.TempDir()
	check(t, os.CopyFS(left, os.DirFS(dir)))
	n.abort()
	n.stop()
	return left
}

func (n *node) count(name string) float64 {
	for _, family := range must(n.metrics.Gather()) {
		if family.GetName() == name {
			return family.Metric[0].Counter.GetValue()
		}
	}
	panic(name)
}

// epoch is 0 for a broker that is not registered.
func (b *fixture) epoch(id int32) int64 {
	broker, err := b.session.Brokers.Get(b.t.Context(), id)
	if !errors.Is(err, zkclient.ErrNoNode) {
		check(b.t, err)
	}
	return broker.Epoch
}

// waitForDetectors returns when a failure detector that saw a port close has had time to act: a
// silent broker that dies later has been evicted.
func (b *fixture) waitForDetectors() {
	p := b.listen()
	b.registerSilentBroker(9, p)
	eventually(b.t, "the silent broker is watched", p.watched)
	p.close()
	eventually(b.t, "the silent broker is evicted", func() bool { return b.epoch(9) == 0 })
}

func TestEvictingADeadControllerFreesItsZnode(t *testing.T) {
	b := newFixture(t)
	p := b.listen()
	must(b.registerSilentBroker(2, p).Controller.Elect(t.Context(), 2))
	n := b.start(1, t.TempDir())
	eventually(t, "it is watched", p.watched)
	p.close()
	eventually(t, "the eviction is counted", func() bool { return n.count("zurau_evictions_total") == 1 })
	if _, err := b.session.Controller.Get(t.Context()); !errors.Is(err, zkclient.ErrNoNode) || b.epoch(2) != 0 {
		t.Fatalf("it is still there: %v", err)
	}
}

func TestABrokerWhosePortIsRejectedStaysRegistered(t *testing.T) {
	b := newFixture(t)
	b.start(1, t.TempDir())
	n := b.start(2, t.TempDir())
	before := must(b.session.Incarnations.Get(t.Context(), 2))
	eventually(t, "it is watched", n.port.watched)
	n.port.close()
	eventually(t, "it is challenged", func() bool { return must(b.session.Incarnations.Answered(t.Context(), before)) })
	b.waitForDetectors()
	if b.epoch(2) != before.Epoch {
		t.Fatal("it was evicted")
	}
}

func TestABrokerThatRestartsAfterTheChallengeStaysRegistered(t *testing.T) {
	b := newFixture(t)
	p := b.listen()
	old := b.registerSilentBroker(2, p)
	before := must(b.session.Incarnations.Get(t.Context(), 2))
	b.start(1, t.TempDir())
	eventually(t, "it is watched", p.watched)
	p.close()
	eventually(t, "it is challenged", func() bool {
		written, err := b.session.Incarnations.Answered(t.Context(), before)
		return written || errors.Is(err, zkclient.ErrNoNode)
	})
	old.Close()
	eventually(t, "the old incarnation is over", func() bool { return b.epoch(2) == 0 })
	b.registerSilentBroker(2, b.listen())
	b.waitForDetectors()
	if b.epoch(2) == 0 {
		t.Fatal("the new incarnation was evicted")
	}
}

func TestAJavaBrokerIsLeftToItsSession(t *testing.T) {
	b := newFixture(t)
	p := b.listen()
	data := fmt.Appendf(nil, `{"version":5,"endpoints":["PLAINTEXT://127.0.0.1:%d"],"listener_security_protocol_map":{"PLAINTEXT":"PLAINTEXT"}}`, p.number())
	must(b.connect().Create(t.Context(), zkmeta.BrokerPath(2), data, zkclient.Ephemeral))
	b.start(1, t.TempDir())
	b.waitForDetectors()
	if p.watched() || b.epoch(2) == 0 {
		t.Fatal("it was watched")
	}
}

func TestABrokerEvictedAliveRegistersAgainAndIsExempt(t *testing.T) {
	b := newFixture(t)
	n := b.start(2, t.TempDir())
	first := <-n.epochs
	check(t, b.session.Incarnations.Evict(t.Context(), must(b.session.Incarnations.Get(t.Context(), 2))))
	if second := <-n.epochs; second <= first || len(n.losses) != 1 || n.count("zurau_false_evictions_total") != 1 {
		t.Fatalf("epoch %d after %d, with %d losses", second, first, len(n.losses))
	}
	n.stop()

	b.start(1, t.TempDir())
	p := b.listen()
	b.registerSilentBroker(2, p)
	eventually(t, "it is watched", p.watched)
	p.close()
	b.waitForDetectors()
	if b.epoch(2) == 0 {
		t.Fatal("it was evicted again")
	}
}

func TestAnExpiredSessionIsReplaced(t *testing.T) {
	b := newFixture(t)
	n := b.start(1, t.TempDir())
	first := <-n.epochs
	b.server.Expire(n.session.ID())
	if second := <-n.epochs; second <= first || second != b.epoch(1) || len(n.losses) != 1 {
		t.Fatalf("epoch %d after %d, with %d losses", second, first, len(n.losses))
	}
	if !must(b.session.History.LastFalseAlarm(t.Context(), 1)).IsZero() {
		t.Fatal("the expiry passed for a false eviction")
	}
}

func TestADuplicateIDFailsTheStartAndHarmsNobody(t *testing.T) {
	b := newFixture(t)
	original := t.TempDir()
	epoch := <-b.start(1, original).epochs
	copied := t.TempDir()
	check(t, os.CopyFS(copied, os.DirFS(original)))
	for _, dir := range []string{t.TempDir(), copied} {
		if err := b.node(1, dir, b.listen()).Start(t.Context()); !errors.Is(err, ErrDuplicateID) || b.epoch(1) != epoch {
			t.Fatal(err)
		}
	}
}

func TestARestartClearsItsOwnRegistration(t *testing.T) {
	b := newFixture(t)
	n := b.node(1, t.TempDir(), b.listen())
	must(b.registerSilentBroker(1, n.port, n.store.DirIDs()...).Controller.Elect(t.Context(), 1))
	old := b.epoch(1)
	check(t, n.Start(t.Context()))
	if _, err := b.session.Controller.Get(t.Context()); !errors.Is(err, zkclient.ErrNoNode) || b.epoch(1) <= old {
		t.Fatalf("the old incarnation lingers: %v", err)
	}
}

func TestAStrangersRegistrationIsWaitedOut(t *testing.T) {
	b := newFixture(t)
	stranger := b.registerSilentBroker(1, b.listen(), "another directory")
	before := must(b.session.Incarnations.Get(t.Context(), 1))
	n := b.node(1, t.TempDir(), b.listen())
	started := make(chan error)
	go func() { started <- n.Start(t.Context()) }()
	eventually(t, "it is challenged", func() bool { return must(b.session.Incarnations.Answered(t.Context(), before)) })
	b.start(2, t.TempDir())
	b.waitForDetectors()
	if b.epoch(1) != before.Epoch {
		t.Fatal("it was evicted")
	}
	stranger.Close()
	check(t, <-started)
}

// partitions makes topic t: broker 1 leads 0, follows in 1, and is alone in 2.
func (b *fixture) partitions(store *logstore.Store) {
	ctx, id := b.t.Context(), "AAAAAAAAAAAAAAAAAAAAAg"
	check(b.t, must(b.session.Topics.Create(ctx, []zkmeta.NewTopic{{Topic: zkmeta.Topic{
		Name: "t", ID: id, Partitions: zkmeta.Assignment{0: {1, 2}, 1: {2, 1}, 2: {1}, 3: {1}},
	}}}))...)
	for index, isr := range [][]int32{{1, 2}, {2, 1}, {1}} {
		tp := common.TopicPartition{Topic: "t", Partition: int32(index)}
		write := zkmeta.StateWrite{TopicPartition: tp, Create: true, State: zkmeta.PartitionState{Leader: isr[0], ISR: isr}}
		check(b.t, must(b.session.Partitions.WriteStates(ctx, zkmeta.Term{}, []zkmeta.StateWrite{write}))...)
		_, errs := store.Create([]logstore.Spec{{TopicPartition: tp, TopicID: id}}, true)
		check(b.t, errs...)
	}
}

func (b *fixture) wantStates(want string) {
	b.t.Helper()
	got := ""
	for _, f := range must(b.session.Partitions.States(b.t.Context(), []common.TopicPartition{{Topic: "t"}, {Topic: "t", Partition: 1}, {Topic: "t", Partition: 2}})) {
		got += fmt.Sprintf("(leader %d, epoch %d, %v)", f.Value.Leader, f.Value.LeaderEpoch, f.Value.ISR)
	}
	if got != want {
		b.t.Fatalf("the states are %s, not %s", got, want)
	}
}

func TestOnlyAnUncleanStartRaisesLeaderEpochs(t *testing.T) {
	b := newFixture(t)
	dir := t.TempDir()
	n := b.start(1, dir)
	b.partitions(n.store)
	n.stop()
	crashed := b.start(1, dir).crash(t, dir)
	b.wantStates("(leader 1, epoch 0, [1 2])(leader 2, epoch 0, [2 1])(leader 1, epoch 0, [1])")

	// A start that never reaches ZooKeeper leaves the debt to the next.
	check(t, b.open(1, crashed).Close())
	b.start(1, crashed)
	b.wantStates("(leader 1, epoch 1, [1 2])(leader 2, epoch 0, [2 1])(leader 1, epoch 1, [1])")
}

func TestAWipedDirectoryCountsAsDamage(t *testing.T) {
	b := newFixture(t)
	n := b.start(1, t.TempDir())
	b.partitions(n.store)
	n.stop()
	replaced := t.TempDir()
	b.start(1, replaced).stop()
	b.wantStates("(leader -1, epoch 1, [2])(leader 2, epoch 1, [2])(leader 1, epoch 1, [1])")
	store := b.start(1, replaced).store
	for index := range int32(3) {
		if l := store.Log("t", index); l == nil || !l.Damaged() {
			t.Errorf("partition %d is not marked", index)
		}
	}
	if store.Log("t", 3) != nil {
		t.Error("a partition that never had a leader is marked")
	}
}

func TestAReplacedDirectorySparesTheEmptyLogsOfTheOthers(t *testing.T) {
	b := newFixture(t)
	good := t.TempDir()
	withAnother := func() string { return good + string(filepath.ListSeparator) + t.TempDir() }
	n := b.start(1, withAnother())
	b.partitions(n.store)
	var lost [3]bool
	for index := range lost {
		lost[index] = n.store.Log("t", int32(index)).Dir() != good
	}
	if lost != [3]bool{false, true, false} {
		t.Fatalf("the logs in the second directory are %v", lost)
	}
	n.stop()
	store := b.start(1, withAnother()).store
	for index, want := range lost {
		if got := store.Log("t", int32(index)).Damaged(); got != want {
			t.Errorf("partition %d: damaged is %v", index, got)
		}
	}
	b.wantStates("(leader 1, epoch 0, [1 2])(leader 2, epoch 1, [2])(leader 1, epoch 0, [1])")
}

func TestACopyOfARunningBrokersDirectoryIsStaleAfterItsStop(t *testing.T) {
	b := newFixture(t)
	dir, snapshot := t.TempDir(), t.TempDir()
	n := b.start(1, dir)
	b.partitions(n.store)
	check(t, os.CopyFS(snapshot, os.DirFS(dir)))
	n.stop()
	store := b.start(1, snapshot).store
	b.wantStates("(leader -1, epoch 1, [2])(leader 2, epoch 1, [2])(leader 1, epoch 1, [1])")
	if store.Log("t", 2).Damaged() {
		t.Error("the only replica of a partition is marked")
	}
}

func TestAnOlderCopyLeavesTheEligibleReplicas(t *testing.T) {
	b := newFixture(t)
	ctx, topicID, tp := t.Context(), "AAAAAAAAAAAAAAAAAAAAAg", common.TopicPartition{Topic: "t"}
	dir, snapshot := t.TempDir(), t.TempDir()
	n := b.start(1, dir)
	check(t, must(b.session.Topics.Create(ctx, []zkmeta.NewTopic{{Topic: zkmeta.Topic{Name: "t", ID: topicID, Partitions: zkmeta.Assignment{0: {1, 2, 3}}}}}))...)
	_, errs := n.store.Create([]logstore.Spec{{TopicPartition: tp, TopicID: topicID}}, true)
	check(t, errs...)
	lists := must(b.session.Eligible.Keep(ctx, must(b.session.Controller.Elect(ctx, 2))))
	check(t, lists.Prepare(ctx, []string{topicID}))
	check(t, must(b.session.Partitions.WriteStates(ctx, zkmeta.Term{}, []zkmeta.StateWrite{{
		TopicPartition: tp, Create: true, State: zkmeta.PartitionState{Leader: 2, ISR: []int32{2}},
		Also: lists.Ops(topicID, 0, zkmeta.Eligible{Replicas: []int32{1, 3}, MinISR: 2, ISR: []int32{2}}, false),
	}}))...)
	check(t, os.CopyFS(snapshot, os.DirFS(dir)))
	crashed := n.crash(t, dir)

	for _, start := range []struct{ dir, want string }{
		{crashed, "leader 2, version 0, eligible [1 3]"},
		{snapshot, "leader 2, version 1, eligible [3]"},
	} {
		b.start(1, start.dir).stop()
		state := must(b.session.Partitions.States(ctx, []common.TopicPartition{tp}))[0].Value
		if got := fmt.Sprintf("leader %d, version %d, eligible %v", state.Leader, state.Version, must(lists.Read(ctx, topicID, 0)).Replicas); got != start.want {
			t.Errorf("got %s, not %s", got, start.want)
		}
	}
}

func TestOneOfTwoVolumesCanReturn(t *testing.T) {
	b := newFixture(t)
	good, volume := t.TempDir(), t.TempDir()
	with := func(dir string) string { return good + string(filepath.ListSeparator) + dir }
	n := b.start(1, volume)
	b.partitions(n.store)
	n.stop()
	b.start(1, with(volume)).stop()
	b.start(1, with(t.TempDir())).stop()
	store := b.start(1, with(volume)).store
	for index := range int32(3) {
		if l := store.Log("t", index); l.Damaged() || l.Dir() != volume {
			t.Errorf("partition %d is in %s, and damaged is %v", index, l.Dir(), l.Damaged())
		}
	}
}

func TestAChangeOfDirectoriesIsAnnounced(t *testing.T) {
	b := newFixture(t)
	b.start(7, t.TempDir()).LogDirChanged()
	eventually(t, "it is announced", func() bool {
		brokers, _, err := b.session.Notifications.LogDirFailures(t.Context())
		return err == nil && len(brokers) == 1 && brokers[0] == 7
	})
}
