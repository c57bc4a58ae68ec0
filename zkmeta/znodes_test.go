package zkmeta

import (
	"encoding/json"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

func broker(id int32) Broker {
	return Broker{ID: id, Endpoints: []Endpoint{{"PLAINTEXT", "PLAINTEXT", "h", 9092}}}
}

func topic(name string, partitions int32) Topic {
	t := Topic{Name: name, ID: "id-" + name, Partitions: Assignment{}}
	for p := range partitions {
		t.Partitions[p] = []int32{1, 2}
	}
	return t
}

func firstStates(t Topic) (writes []StateWrite, partitions []common.TopicPartition) {
	for p := range int32(len(t.Partitions)) {
		tp := common.TopicPartition{Topic: t.Name, Partition: p}
		partitions = append(partitions, tp)
		writes = append(writes, StateWrite{TopicPartition: tp, Create: true, State: PartitionState{Leader: 1, ControllerEpoch: 1, ISR: []int32{1, 2}}})
	}
	return writes, partitions
}

// wantJSON compares a znode with Kafka's text, but for key order and the timestamp's digits.
func wantJSON(t *testing.T, s *Session, path, want string) {
	t.Helper()
	var got, wanted map[string]any
	wantErr(t, json.Unmarshal(must(s.Get(t.Context(), path)).Data, &got), nil)
	wantErr(t, json.Unmarshal([]byte(want), &wanted), nil)
	if _, quoted := got["timestamp"].(string); quoted {
		got["timestamp"] = "MS"
	}
	equal(t, got, wanted)
}

func TestClusterIdentity(t *testing.T) {
	ctx := t.Context()
	c, s := newCluster(t)
	wantErr(t, errOf(s.Cluster.Get(ctx)), zkclient.ErrNoNode)
	results := make([]Cluster, 4)
	var wg sync.WaitGroup
	for i := range results {
		racer := c.session()
		wg.Go(func() { results[i] = must(racer.Cluster.Ensure(ctx, fmt.Sprint("id", i))) })
	}
	wg.Wait()
	for _, got := range results {
		equal(t, got, Cluster{ID: results[0].ID, Native: true})
	}
	wantJSON(t, s, clusterIDPath, `{"version":"1","id":"`+results[0].ID+`"}`)
	must(s.Set(ctx, nativePath, []byte(`{"version":1}`), zkclient.AnyVersion))
	equal(t, must(s.Cluster.Get(ctx)), Cluster{ID: results[0].ID, Native: true, FirstRelease: true})
	must(s.Set(ctx, nativePath, []byte(`{"version":2}`), zkclient.AnyVersion))
	wantErr(t, errOf(s.Cluster.Ensure(ctx, "x")), ErrNewerFormat)
	wantErr(t, s.Delete(ctx, nativePath, zkclient.AnyVersion), nil)
	equal(t, must(s.Cluster.Ensure(ctx, "x")), Cluster{ID: results[0].ID})

	equal(t, must(s.Cluster.GenerateBrokerID(ctx, 1000)), 1001)
	equal(t, must(s.Cluster.GenerateBrokerID(ctx, 1000)), 1002)
}

func TestRegistrationFormat(t *testing.T) {
	ctx := t.Context()
	c, s := newCluster(t)
	b := Broker{ID: 7, Rack: "r1", Endpoints: []Endpoint{{"OUT", "SSL", "::1", 9093}, {"IN", "PLAINTEXT", "h", 9092}}}
	reg := must(s.Incarnations.Register(ctx, b, Incarnation{Release: "1.2", DirectoryIDs: []string{"d"}}))
	wantJSON(t, s, "/brokers/ids/7", `{"version":5,"host":"h","port":9092,"endpoints":["OUT://[::1]:9093","IN://h:9092"],"rack":"r1",
		"listener_security_protocol_map":{"OUT":"SSL","IN":"PLAINTEXT"},"jmx_port":-1,"timestamp":"MS","features":{}}`)
	wantErr(t, errOf(c.session().Incarnations.Register(ctx, b, Incarnation{})), zkclient.ErrNodeExists)

	must(s.Create(ctx, "/brokers/ids/8", []byte("{"), zkclient.Ephemeral))
	must(s.Create(ctx, "/brokers/ids/junk", nil, zkclient.Ephemeral))
	equal(t, must(s.Brokers.All(ctx)), []Broker{reg.Broker})
	w := must(s.Incarnations.Get(ctx, 7)).Incarnation
	equal(t, fmt.Sprint(w.Release, w.DirectoryIDs), "1.2[d]")
}

func TestEviction(t *testing.T) {
	ctx := t.Context()
	c, peer := newCluster(t)
	owner := c.session()
	own := must(owner.Incarnations.Register(ctx, broker(1), Incarnation{}))
	must(owner.Controller.Elect(ctx, 1))

	// A silent owner loses its registration and /controller.
	stale := must(peer.Incarnations.Challenge(ctx, must(peer.Incarnations.Get(ctx, 1))))
	wantErr(t, peer.Incarnations.Evict(ctx, stale), nil)
	wantErr(t, errOf(peer.Controller.Get(ctx)), zkclient.ErrNoNode)
	wantErr(t, owner.Incarnations.Defend(ctx, own), ErrDeregistered)

	// A challenge of one registration does not touch the next.
	own = must(owner.Incarnations.Register(ctx, broker(1), Incarnation{}))
	wantErr(t, peer.Incarnations.Evict(ctx, stale), zkclient.ErrNoNode)

	// A live owner vetoes, each time.
	defended := make(chan error, 1)
	go func() { defended <- owner.Incarnations.Defend(ctx, own) }()
	for range 3 {
		challenged := must(peer.Incarnations.Challenge(ctx, must(peer.Incarnations.Get(ctx, 1))))
		eventually(t, "the owner writes back", func() bool {
			return must(peer.Stat(ctx, own.Incarnation.path)).Version > challenged.Incarnation.version
		})
		wantErr(t, peer.Incarnations.Evict(ctx, challenged), zkclient.ErrBadVersion)
	}

	// Another broker's /controller is left alone.
	must(peer.Controller.Elect(ctx, 2))
	wantErr(t, peer.Incarnations.Evict(ctx, must(peer.Incarnations.Get(ctx, 1))), nil)
	wantErr(t, receive(t, defended), ErrDeregistered)
	equal(t, must(peer.Controller.Get(ctx)), Controller{BrokerID: 2, Session: peer.ID()})
	equal(t, len(must(peer.List(ctx, incarnationsPath))), 0)

	// A Java broker has no incarnation node.
	must(owner.Create(ctx, BrokerPath(3), broker(3).encode(), zkclient.Ephemeral))
	wantErr(t, peer.Incarnations.Evict(ctx, must(peer.Incarnations.Get(ctx, 3))), errNoIncarnation)
}

func TestElectionFencesTheOldController(t *testing.T) {
	ctx := t.Context()
	c, first := newCluster(t)
	second := c.session()
	old := must(first.Controller.Elect(ctx, 1))
	equal(t, must(first.Controller.Elect(ctx, 1)), old)
	wantJSON(t, first, "/controller", `{"version":2,"brokerid":1,"timestamp":"MS","kraftControllerEpoch":-1}`)
	wantErr(t, errOf(second.Controller.Elect(ctx, 2)), zkclient.ErrNodeExists)

	wantErr(t, first.Cluster.EnableFeatures(ctx, old, 2), nil)
	wantErr(t, first.Cluster.EnableFeatures(ctx, old, 1), nil)
	wantJSON(t, first, "/feature", `{"version":2,"status":1,"features":{}}`)
	equal(t, must(first.ProducerIDs.Allocate(ctx, old, 5)), 0)
	wantJSON(t, first, "/latest_producer_id_block", `{"version":1,"broker":5,"block_start":"0","block_end":"999"}`)

	wantErr(t, first.Controller.Resign(ctx, old), nil)
	term := must(second.Controller.Elect(ctx, 2))
	equal(t, string(must(first.Get(ctx, "/controller_epoch")).Data), "2")
	wantErr(t, errOf(first.ProducerIDs.Allocate(ctx, old, 5)), zkclient.ErrFenced)
	wantErr(t, errOf(first.Topics.Update(ctx, old, []Topic{topic("t", 1)})), zkclient.ErrFenced)
	wantErr(t, first.Controller.Resign(ctx, old), nil)
	equal(t, must(first.Controller.Get(ctx)).BrokerID, 2)
	equal(t, must(second.ProducerIDs.Allocate(ctx, term, 5)), 1000)

	must(second.Set(ctx, "/controller", []byte(`{"version":2,"brokerid":3000,"kraftControllerEpoch":4}`), zkclient.AnyVersion))
	wantErr(t, errOf(first.Controller.Elect(ctx, 1)), ErrMigrating)
}

func TestATopicFromCreationToRemoval(t *testing.T) {
	ctx := t.Context()
	_, s := newCluster(t)
	term := must(s.Controller.Elect(ctx, 1))
	must(s.Create(ctx, "/config/topics/t", []byte(`{"version":1,"config":{"left":"behind"}}`), zkclient.Persistent))
	tt := topic("t", 2)
	equal(t, must(s.Topics.Create(ctx, []NewTopic{{tt, map[string]string{"k": "v"}}})), []error{nil})
	wantErr(t, must(s.Topics.Create(ctx, []NewTopic{{Topic: tt}}))[0], zkclient.ErrNodeExists)
	wantJSON(t, s, "/brokers/topics/t", `{"version":3,"topic_id":"id-t","partitions":{"0":[1,2],"1":[1,2]},"adding_replicas":{},"removing_replicas":{}}`)
	wantJSON(t, s, "/config/topics/t", `{"version":1,"config":{"k":"v"}}`)

	tt.Adding = Assignment{0: {2}, 1: nil}
	equal(t, must(s.Topics.Update(ctx, term, []Topic{tt})), []error{nil})
	wantErr(t, must(s.Topics.Update(ctx, term, []Topic{tt}))[0], zkclient.ErrBadVersion)
	equal(t, must(s.Topics.Get(ctx, "t")), Topic{"t", "id-t", tt.Partitions, Assignment{0: {2}}, Assignment{}, 1})

	writes, partitions := firstStates(tt)
	wantErr(t, s.EnsurePaths(ctx, "/brokers/topics/t/partitions/1"), nil)
	equal(t, must(s.Partitions.WriteStates(ctx, term, writes)), []error{nil, nil})
	wantErr(t, must(s.Partitions.WriteStates(ctx, term, writes))[1], zkclient.ErrNodeExists)
	wantJSON(t, s, "/brokers/topics/t/partitions/1/state", `{"version":1,"leader":1,"leader_epoch":0,"controller_epoch":1,"isr":[1,2]}`)
	errs := must(s.Partitions.WriteStates(ctx, term, []StateWrite{
		{TopicPartition: partitions[0], State: PartitionState{Version: 3}},
		{TopicPartition: partitions[1], State: PartitionState{Leader: -1, LeaderEpoch: 4, Recovering: true}},
		{TopicPartition: common.TopicPartition{Topic: "gone", Partition: 0}, Create: true},
	}))
	wantErr(t, errs[0], zkclient.ErrBadVersion)
	wantErr(t, errs[2], zkclient.ErrNoNode)
	equal(t, must(s.Partitions.States(ctx, partitions))[1].Value, PartitionState{-1, 4, 0, []int32{}, true, 1})

	errs = must(s.Topics.MarkForDeletion(ctx, []string{"t", "gone"}))
	wantErr(t, errs[1], zkclient.ErrNoNode)
	equal(t, must(s.Topics.MarkedForDeletion(ctx)), []string{"t"})
	wantErr(t, s.Topics.Remove(ctx, term, []string{"t", "gone"}), nil)
	for _, dir := range []string{TopicsPath, "/config/topics", DeleteTopicsPath} {
		equal(t, must(s.Children(ctx, dir)), []string{})
	}
}

func TestConfigUpdatesAreAtomicAndAnnounced(t *testing.T) {
	ctx := t.Context()
	_, s := newCluster(t)
	const entity = Entity("users/alice/clients/<default>")
	var wg sync.WaitGroup
	for i := range 5 {
		wg.Go(func() {
			if err := s.Configs.Update(ctx, entity, func(v map[string]string) error { v[fmt.Sprint(i)] = "x"; return nil }); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	equal(t, len(must(s.Configs.Get(ctx, entity))), 5)
	equal(t, must(s.Configs.Get(ctx, "users/alice")), map[string]string{})
	equal(t, must(s.Configs.Entities(ctx, "users/alice/clients")), []Entity{entity})
	wantErr(t, s.Configs.Update(ctx, TopicEntity("gone"), func(map[string]string) error { return nil }), zkclient.ErrNoNode)
	wantJSON(t, s, "/config/changes/config_change_0000000004", `{"version":2,"entity_path":"users/alice/clients/<default>"}`)

	must(s.Create(ctx, "/config/changes/config_change_", []byte(`{"version":1,"entity_type":"topics","entity_name":"t"}`), zkclient.Sequential))
	must(s.Create(ctx, "/config/changes/config_change_", []byte(`{"version":2,"entity_path":"topics/../x"}`), zkclient.Sequential))
	changed, complete, err := configChanges().read(ctx, s, 4, 7)
	equal(t, fmt.Sprint(changed, complete, err), "[users/alice/clients/<default> topics/t] true <nil>")
	wantErr(t, s.Notifications.Purge(ctx, ConfigChangesPath, time.Now().Add(-time.Hour)), nil)
	equal(t, len(must(s.List(ctx, ConfigChangesPath))), 7)
	wantErr(t, s.Notifications.Purge(ctx, ConfigChangesPath, time.Now().Add(time.Hour)), nil)
	equal(t, len(must(s.List(ctx, ConfigChangesPath))), 0)
}

func TestRequestsToTheController(t *testing.T) {
	ctx := t.Context()
	_, s := newCluster(t)
	term := must(s.Controller.Elect(ctx, 1))
	moves := []Move{{common.TopicPartition{Topic: "t", Partition: 0}, []int32{1, 2}}, {common.TopicPartition{Topic: "t", Partition: 1}, []int32{3}}}
	wantErr(t, s.Admin.RequestReassignment(ctx, moves), nil)
	wantErr(t, s.Admin.RequestReassignment(ctx, moves), zkclient.ErrNodeExists)
	wantErr(t, s.Admin.ShrinkReassignment(ctx, term, moves[:1], 0), nil)
	wantJSON(t, s, ReassignmentPath, `{"version":1,"partitions":[{"topic":"t","partition":0,"replicas":[1,2]}]}`)
	left, version, err := s.Admin.Reassignment(ctx)
	equal(t, fmt.Sprint(len(left), left[0].TopicPartition, left[0].Replicas, version, err), "1 t-0 [1 2] 1 <nil>")
	wantErr(t, s.Admin.ShrinkReassignment(ctx, term, nil, version), nil)
	wantErr(t, errOf(s.Stat(ctx, ReassignmentPath)), zkclient.ErrNoNode)

	const list = `{"version":1,"partitions":[{"topic":"t","partition":3}]}`
	wantErr(t, s.Admin.RequestPreferredElection(ctx, []common.TopicPartition{{Topic: "t", Partition: 3}}), nil)
	wantJSON(t, s, PreferredElectionPath, list)
	wantErr(t, s.Admin.FinishPreferredElection(ctx, term), nil)
	wantErr(t, errOf(s.Admin.PreferredElection(ctx)), zkclient.ErrNoNode)

	must(s.Create(ctx, ISRChangesPath+"/isr_change_", []byte(list), zkclient.Sequential))
	changed, last, err := s.Notifications.ISRChanges(ctx)
	equal(t, fmt.Sprint(changed, last, err), "[t-3] 0 <nil>")

	wantErr(t, s.Notifications.AnnounceLogDirFailure(ctx, 4), nil)
	wantJSON(t, s, LogDirEventsPath+"/log_dir_event_0000000000", `{"version":1,"broker":4,"event":1}`)
	wantErr(t, s.Notifications.AnnounceLogDirFailure(ctx, 5), nil)
	wantErr(t, s.Notifications.Delete(ctx, term, LogDirEventsPath, 0), nil)
	brokers, last, err := s.Notifications.LogDirFailures(ctx)
	equal(t, fmt.Sprint(brokers, last, err), "[5] 1 <nil>")
}

func TestConsumers(t *testing.T) {
	ctx := t.Context()
	c, s := newCluster(t)
	const group = "a/../b"
	member := Consumer{"c1", map[string]int{"t": 1}, StaticTopics}
	wantErr(t, s.Consumers.Register(ctx, group, member), nil)
	wantJSON(t, s, ConsumerIDsPath(group)+"/c1", `{"version":1,"subscription":{"t":1},"pattern":"static","timestamp":"MS"}`)
	equal(t, must(s.Consumers.All(ctx, group)), []Consumer{member})
	equal(t, must(s.Consumers.Groups(ctx)), []string{group})

	owners := map[common.TopicPartition]string{{Topic: "t", Partition: 0}: "c1-0"}
	wantErr(t, s.Consumers.ClaimPartitions(ctx, group, owners), nil)
	rival := c.session()
	wantErr(t, rival.Consumers.ClaimPartitions(ctx, group, owners), zkclient.ErrNodeExists)
	wantErr(t, rival.Consumers.ReleasePartitions(ctx, group, []common.TopicPartition{{Topic: "t", Partition: 0}, {Topic: "t", Partition: 1}}), nil)
	equal(t, must(rival.Consumers.Owners(ctx, group)), owners)

	wantErr(t, s.Offsets.Set(ctx, group, map[common.TopicPartition]int64{{Topic: "t", Partition: 10}: 1}), nil)
	wantErr(t, s.Offsets.Set(ctx, group, map[common.TopicPartition]int64{{Topic: "t", Partition: 10}: 42, {Topic: "t", Partition: 2}: 7}), nil)
	must(s.Set(ctx, OffsetPath(group, common.TopicPartition{Topic: "t", Partition: 2}), []byte("seven"), zkclient.AnyVersion))
	partitions := must(s.Offsets.Partitions(ctx, group))
	equal(t, partitions, []common.TopicPartition{{Topic: "t", Partition: 2}, {Topic: "t", Partition: 10}})
	offsets := must(s.Offsets.Get(ctx, group, partitions))
	wantErr(t, offsets[0].Err, ErrMalformed)
	equal(t, offsets[1].Value.Offset, 42)

	wantErr(t, s.DeleteTrees(ctx, nil, GroupPath(group), GroupPath("none")), nil)
	equal(t, must(s.Consumers.Groups(ctx)), []string{})
}

// FuzzZnodes checks that no data makes a parser panic, and that what was
// accepted is the same after being written and read again.
func FuzzZnodes(f *testing.F) {
	for _, seed := range []string{
		string(broker(1).encode()), string(topic("t", 2).encode()), string(PartitionState{ISR: []int32{1}}.encode()),
		`{"version":1,"host":"h","port":1}`, `{"version":1,"config":{"k":"v"}}`, `{"version":2,"entity_path":"topics/t"}`,
		`{"partitions":[{"topic":"t","partition":0,"replicas":[1]}]}`, `{"block_end":"9223372036854775807"}`,
		`{"version":1,"subscription":{"t":1},"brokerid":1,"broker":1,"id":"x"}`, " 12\r\n", "null", "",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		node := zkclient.Node{Data: data}
		stable(t, node, parseTopic, Topic.encode)
		stable(t, node, parseState, PartitionState.encode)
		stable(t, node, parseConfig, encodeConfig)
		stable(t, node, parseList[Move], encodeMoves)
		stable(t, node, parseOffset, func(o Offset) []byte { return encodeOffset(o.Offset) })
		if next, err := parseProducerIDs(node); err == nil && next.start+ProducerIDBlockSize-1 < 0 {
			t.Errorf("%q leads to a block from %d", data, next.start)
		}
		if b, err := parseBroker(node); err == nil && len(b.Endpoints) == 0 {
			t.Errorf("%q is a broker without endpoints", data)
		}
		_, _ = parseClusterID(node)
		_, _ = parseController(node)
		_, _ = parseTerm(node)
		_, _ = parseIncarnation(node)
		_, _ = parseConfigChange(node)
		_, _ = parseLogDirEvent(node)
		_, _ = parseConsumer(node)
	})
}

func stable[T any](t *testing.T, node zkclient.Node, parse func(zkclient.Node) (T, error), encode func(T) []byte) {
	if value, err := parse(node); err == nil {
		written := encode(value)
		equal(t, string(encode(must(parse(zkclient.Node{Data: written})))), string(written))
	}
}

// BenchmarkLargeCluster times what a controller does with 200,000 partitions.
func BenchmarkLargeCluster(b *testing.B) {
	ctx := b.Context()
	_, s := newCluster(b)
	term := must(s.Controller.Elect(ctx, 1))
	var topics []NewTopic
	var writes []StateWrite
	var partitions []common.TopicPartition
	for i := range 2000 {
		topics = append(topics, NewTopic{Topic: topic(fmt.Sprint("topic-", i), 100)})
		w, p := firstStates(topics[i].Topic)
		writes, partitions = append(writes, w...), append(partitions, p...)
	}
	timed := func(unit string, do func() error) {
		start := time.Now()
		if err := do(); err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(time.Since(start).Seconds(), unit)
	}
	updates := mapped(writes, func(w StateWrite) StateWrite { w.Create = false; return w })
	for b.Loop() {
		must(s.Topics.Create(ctx, topics))
		timed("s/create", func() error { return errOf(s.Partitions.WriteStates(ctx, term, writes)) })
		timed("s/read", func() error { return errOf(s.Partitions.States(ctx, partitions)) })
		timed("s/update", func() error { return errOf(s.Partitions.WriteStates(ctx, term, updates)) })
		timed("s/conflict", func() error { return errOf(s.Partitions.WriteStates(ctx, term, updates)) })
		timed("s/delete", func() error { return s.Topics.Remove(ctx, term, must(s.Topics.Names(ctx))) })
	}
}
