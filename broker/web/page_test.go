package web_test

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/embedded"
	"github.com/zurau-mq/zurau/logstore/disk"
)

// place creates a topic of one partition on those brokers.
func (s site) place(topic string, brokers ...int32) { s.placeWith(topic, nil, brokers...) }

func (s site) placeWith(topic string, settings []kmsg.CreateTopicsRequestTopicConfig, brokers ...int32) {
	resp, err := (&kmsg.CreateTopicsRequest{TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{{
		Topic: topic, Configs: settings, NumPartitions: -1, ReplicationFactor: -1, ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: brokers}},
	}}}).RequestWith(s.t.Context(), s.client)
	s.must(err)
	s.must(kerr.ErrorForCode(resp.Topics[0].ErrorCode))
}

func (s site) lacks(page string, texts ...string) {
	s.t.Helper()
	for _, text := range texts {
		if strings.Contains(page, text) {
			s.t.Errorf("the page shows %q:\n%s", text, page)
		}
	}
}

func TestPagesFollowTheCluster(t *testing.T) {
	s := startSite(t, 3, nil)
	s.shows("/", "Cluster · Zurau broker 1", "All brokers are up", " t in sync 150 3 10 2.2 KiB ", hostile+" Empty 0 ", "Disks 3 ")
	s.shows("/group?id="+url.QueryEscape(hostile), hostile+" · group", "Lag 6", " t 0 4 10 6 ")
	s.lacks(s.shows("/topic?name=t", "t · topic", "leader · ends at 10 · 740 B", "in sync · ends at 10 · 740 B", "1 to 100 of 150"), "secret")
	s.shows("/topic?name=t&partitions.from=100", "101 to 150 of 150")
	s.shows("/topic?name=t&partitions.from=-7&partitions=nonsense", "1 to 100 of 150")
	s.shows("/topic?name=t&partitions=-Partition", "Replicas 149 in sync")
	s.shows("/topic?name=nothing", "404 Not found")
	s.shows("/group?id=nothing", "404 Not found")
	s.shows("/?q=+IMG", "IMG · search", hostile, "No topics.")
	s.shows("/readyz?insync", "200 ok")

	s.must(s.StopBroker(t.Context(), 3))
	s.lacks(s.shows("/", "Broker 3 is down, with 151 replicas. 151 partitions with a replica out of sync.",
		"t under-replicated (150) 150 3 10 at least 1.4 KiB", "Out of sync 3 down", "Disks at least 2"), "refuses writes")
	s.shows("/topic?name=t", "3 down")

	s.must(s.StopBroker(t.Context(), 2))
	s.shows("/", "refuses writes with acks=all", "t refuses writes (150)")
}

func TestLagThatIsNotKnownIsNotZero(t *testing.T) {
	s := startSite(t, 4, nil)
	s.place("lonely", 4)
	s.produce("lonely", 100, "")
	s.commit("slow", "lonely", 10)
	s.commit("slow", "t", 10)
	s.shows("/", "Lag of all groups 96 ")
	s.shows("/topic?name=t", "Groups 2 ")
	if page := s.shows("/topic?name=t", "Lag in this topic", " slow Empty 0 "); !strings.Contains(page, " 0 Settings") {
		t.Errorf("the topic shows another's lag:\n%s", page)
	}

	s.must(s.StopBroker(t.Context(), 4))
	s.shows("/", "Lag of all groups at least 96 ", "lonely offline 1 1 at least 100 unknown unknown")
	s.shows("/group?id=slow", "Lag at least 90", "lonely 0 10 at least 100 at least 90")

	s.connect(kgo.ConsumerGroup("new"), kgo.ConsumeTopics("t"), kgo.DisableAutoCommit())
	s.shows("/group?id=new", "new Stable Lag unknown", "t 0 never 10 unknown", "t 1 never 0 0")
}

func TestBrokerWithoutReplicasIsMissed(t *testing.T) {
	s := startEmptySite(t, 2, nil)
	s.shows("/", "Brokers 2 ", "All brokers are up")
	s.must(s.StopBroker(t.Context(), 2))
	s.lacks(s.shows("/", "⚠", "Broker 2 is down. It has no replicas."), "are up")

	s.must(s.StopBroker(t.Context(), 1))
	s.must(s.StartBroker(t.Context(), 1))
	s.shows("/", "Broker 2 is down. It has no replicas.", "All other brokers are up")
}

func TestThrottledMoveIsNoAlarm(t *testing.T) {
	s := startEmptySite(t, 2, map[string]string{"replica.fetch.max.bytes": "100000"})
	s.place("big", 1)
	s.produce("big", 40, strings.Repeat("x", 100<<10))
	_, err := s.admin.AlterBrokerConfigs(t.Context(), []kadm.AlterConfig{{Name: "follower.replication.throttled.rate", Value: new("1000")}}, 2)
	s.must(err)
	_, err = s.admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "follower.replication.throttled.replicas", Value: new("*")}}, "big")
	s.must(err)
	s.shows("/topic?name=big", "Set by follower.replication.throttled.replicas * this topic", "cleanup.policy delete default")
	_, err = s.admin.AlterPartitionAssignments(t.Context(), kadm.AlterPartitionAssignmentsReq{"big": {0: {2}}})
	s.must(err)
	s.lacks(s.shows("/", "1 partition moving: ", "% of 3.9 MiB", "big moving, ", "all other replicas are in sync"), "⚠", "under-replicated")
	s.shows("/topic?name=big", "2 moving here, ")

	s.must(s.StopBroker(t.Context(), 2))
	s.shows("/", "big under-replicated")
}

func TestDamagedReplicaNeedsRecover(t *testing.T) {
	s := startEmptySite(t, 2, nil)
	s.place("lonely", 2)
	s.produce("lonely", 1, "")
	s.must(s.StopBroker(t.Context(), 2))
	s.lacks(s.shows("/topic?name=lonely", "0 offline none", "2 down"), "recover")
	s.must(os.RemoveAll(s.LogDir(2)))
	s.must(s.StartBroker(t.Context(), 2))
	s.shows("/topic?name=lonely", "run zurau recover", "2 damaged: needs zurau recover")
}

func TestSearchSortingAndTraffic(t *testing.T) {
	s := startEmptySite(t, 1, nil)
	for _, topic := range []string{"a-orders", "Orders", "orders"} {
		s.place(topic, 1)
	}
	s.produce("a-orders", 1, strings.Repeat("x", 50<<10))
	s.shows("/?q=orders", "Topics 3 ", "Out/s orders in sync")
	s.shows("/?q=Orders", "Out/s Orders in sync")
	s.shows("/?topics=Size", "Out/s a-orders in sync 1 1 1 50.1 KiB")

	flood := s.connect(kgo.ClientID(hostile))
	go func() {
		for flood.ProduceSync(t.Context(), &kgo.Record{Topic: "orders", Value: make([]byte, 1000)}).FirstErr() == nil {
			continue
		}
	}()
	s.shows("/top", "Traffic · Zurau", "Throttled ms/s orders ", fmt.Sprint("Throttled ms/s ", hostile, " User:ANONYMOUS 127.0.0.1 "))
}

func TestGroupOfKafka4sProtocolShowsLikeAClassicOne(t *testing.T) {
	s := startSite(t, 1, nil)
	join := &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: "modern", MemberID: "m", RebalanceTimeoutMillis: 60_000,
		SubscribedTopicNames: []string{"t"}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
	s.commit("modern", "t", 3)
	resp, err := join.RequestWith(t.Context(), s.client)
	s.must(err)
	s.must(kerr.ErrorForCode(resp.ErrorCode))
	s.shows("/group?id=modern", "modern Stable Lag 7 ", "assigned by uniform", " t 0 3 10 7 m ", "Members 1 ")
}

func TestGroupsThatACLsHideAreUnknown(t *testing.T) {
	s := startSite(t, 1, map[string]string{
		"authorizer.class.name": "kafka.security.authorizer.AclAuthorizer", "allow.everyone.if.no.acl.found": "true",
		"http.username": "ops", "http.password": "pw",
	})
	s.user = url.UserPassword("ops", "pw")
	s.commit("hidden", "t", 0)
	s.shows("/", "All brokers are up", "Lag of all groups 16 ")
	_, err := s.admin.CreateACLs(t.Context(), kadm.NewACLs().Groups("hidden").Allow("User:other").Operations(kadm.OpRead))
	s.must(err)
	s.shows("/", "has not listed all of its groups", "hidden coordinator does not answer", hostile+" Empty 0 1 6 ")
	_, err = s.admin.CreateACLs(t.Context(), kadm.NewACLs().Clusters().Allow("User:ANONYMOUS").Operations(kadm.OpClusterAction))
	s.must(err)
	s.shows("/", "describe the cluster", "Groups at least 2 ", "Lag of all groups at least 6", "Disks unknown")
}

func TestFailedDiskIsNamed(t *testing.T) {
	failing := filepath.Join(t.TempDir(), "failing")
	s := startSite(t, 1, map[string]string{"log.dirs": t.TempDir() + "," + failing, "replica.high.watermark.checkpoint.interval.ms": "100"})
	s.must(os.Rename(failing, failing+".gone"))
	s.must(os.WriteFile(failing, nil, 0o644))
	// An idle directory writes no checkpoint, and so meets no error.
	for p := range int32(150) {
		s.client.Produce(t.Context(), &kgo.Record{Topic: "t", Partition: p}, nil)
	}
	s.lacks(s.shows("/", "Broker 1 has a disk that is offline: "+failing, failing+" unknown unknown unknown", "t offline (75)"), "recover")
}

func TestRefusalFollowsTheLeadersSetting(t *testing.T) {
	s := startEmptySite(t, 4, nil)
	// Broker 1 is then neither the controller nor a replica, so it never reads the topics' settings.
	s.must(s.StopBroker(t.Context(), 1))
	s.must(s.StartBroker(t.Context(), 1))
	s.shows("/", "Brokers 4 ", "All brokers are up")
	s.placeWith("strict", []kmsg.CreateTopicsRequestTopicConfig{{Name: "min.insync.replicas", Value: new("3")}}, 2, 3, 4)
	s.placeWith("lax", []kmsg.CreateTopicsRequestTopicConfig{{Name: "min.insync.replicas", Value: new("1")}}, 2, 3, 4)
	s.shows("/", "strict in sync", "lax in sync")
	s.must(s.StopBroker(t.Context(), 4))
	s.shows("/", "strict refuses writes", "lax under-replicated")
	s.must(s.StopBroker(t.Context(), 3))
	s.shows("/", "Broker 3 is down", "strict refuses writes", "lax under-replicated")
}

// relay passes connections on to an address. While frozen is locked it passes nothing.
func relay(t *testing.T, to string, frozen *sync.RWMutex) (address string) {
	port, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = port.Close() })
	pass := func(from, to net.Conn) {
		defer to.Close()
		buf := make([]byte, 32<<10)
		for n, err := from.Read(buf); err == nil; n, err = from.Read(buf) {
			frozen.RLock()
			_, _ = to.Write(buf[:n]) // the other direction notices a failure
			frozen.RUnlock()
		}
	}
	go func() {
		for near, err := port.Accept(); err == nil; near, err = port.Accept() {
			if far, err := net.Dial("tcp", to); err == nil {
				go pass(near, far)
				go pass(far, near)
			}
		}
	}()
	return port.Addr().String()
}

func TestFrozenZooKeeperIsNotBlamedOnCoordinators(t *testing.T) {
	var frozen sync.RWMutex
	lender := startEmptySite(t, 1, nil)
	s := openSite(t, embedded.Options{Brokers: 1, ZooKeeper: relay(t, lender.ZooKeeperAddr(), &frozen) + "/other"},
		map[string]string{"zookeeper.session.timeout.ms": "40000"})
	s.place("t", 1)
	s.produce("t", 10, "")
	s.commit("g", "t", 4)
	s.shows("/", " g Empty 0 1 6 ")
	frozen.Lock()
	defer frozen.Unlock()
	s.lacks(s.shows("/", "ZooKeeper does not answer", "has not given the offsets", " g Empty 0 1 unknown "), "coordinator does not answer")
	s.shows("/topic?name=t", " g Empty 0 1 unknown ")
	s.shows("/group?id=g", " t 0 unknown 10 unknown ")
}

// fullVolume says that nothing is free.
type fullVolume struct{ disk.OS }

func (fullVolume) Space(string) (disk.Space, error) { return disk.Space{Total: 1 << 30}, nil }

func TestTopicOnAFullDiskIsNotGreen(t *testing.T) {
	t.Parallel()
	s := openSite(t, embedded.Options{Disk: func(int32) disk.FS { return fullVolume{} }}, nil)
	s.place("t", 1)
	s.lacks(s.shows("/", "Broker 1 has a disk that is full", "1 partition whose leader's disk is full", "t disk is full"), "in sync")
}
