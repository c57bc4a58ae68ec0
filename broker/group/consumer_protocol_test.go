package group

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/coordinator"
	"github.com/zurau-mq/zurau/broker/group/classic"
	"github.com/zurau-mq/zurau/broker/group/consumer"
	"github.com/zurau-mq/zurau/broker/group/offsets"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/tools/checks/harness/script"
)

// consumerStage adds the commands of Kafka 4's protocol to a stage. A topic's id is its place
// in topicLetters, from 1, and t0 is a partition. Each command takes a millisecond.
type consumerStage struct {
	*stage
	cluster *metadata.Cache
	told    map[string][]string // the partitions that each client last heard of
}

const topicLetters = "tuv"

func newConsumerStage(t *testing.T) *consumerStage {
	s := &consumerStage{newStage(t), metadata.NewCache(), map[string][]string{}}
	s.Player = script.New(t, s.do)
	s.settings.Consumer = consumer.Settings{
		SessionTimeout: 45 * time.Second, HeartbeatInterval: 5 * time.Second, MaxSize: 3,
		Assignors: []string{"uniform", "range"}, Upgrade: true, Downgrade: true, Cluster: s.cluster.Load,
	}
	s.Run("topic t 4")
	return s
}

func topicID(letter byte) metadata.TopicID {
	return metadata.TopicID{byte(strings.IndexByte(topicLetters, letter) + 1)}
}

func (s *consumerStage) do(c script.Command) {
	script.Wait(&s.now, time.Millisecond, s.m.Deadline, func() { s.step(Tick{}) })
	switch name := c.Text("1"); c.Verb {
	case "topic": // of a size; a negative one deletes it
		update := kmsg.UpdateMetadataRequestTopicState{Topic: name, TopicID: topicID(name[0])}
		size := int32(c.Int("2", 0))
		for p := range max(size, -size) {
			update.PartitionStates = append(update.PartitionStates, kmsg.UpdateMetadataRequestTopicPartition{Partition: p, Leader: max(min(size, 1), metadata.LeaderDeleted)})
		}
		s.cluster.Apply(&kmsg.UpdateMetadataRequest{TopicStates: []kmsg.UpdateMetadataRequestTopicState{update}})
	case "enter", "beat":
		s.heartbeat(name, c)
	case "rejoin":
		s.rejoin(name, c)
	case "phase":
		listed := s.m.members.Listed()
		s.Say("%s %s %d", listed.GroupType, listed.GroupState, s.m.members.Size())
	case "records":
		s.Say("%d", len(s.memberRecords()))
	case "old": // a coordinator that skips the members' records takes over, and ignores the header
		s.visitOldCoordinator()
	case "oversize":
		for _, w := range s.pending.Drop() {
			s.step(Written{Write: w, Err: kerr.RecordListTooLarge})
		}
	default:
		s.stage.do(c)
	}
}

// owned returns what a client says it has: by default what it was told, and nil for "?".
func (s *consumerStage) owned(name string, c script.Command) []string {
	switch has := c.Text("has"); has {
	case "":
		return append([]string{}, s.told[name]...)
	case "?":
		return nil
	default:
		return append([]string{}, strings.FieldsFunc(has, func(r rune) bool { return r == ',' || r == '-' })...)
	}
}

func (s *consumerStage) client(name string, c script.Command) *Identity {
	if s.clients[name] == nil {
		s.clients[name] = &Identity{}
	}
	if instance := c.Text("instance"); instance != "" {
		s.clients[name].InstanceID = &instance
	}
	return s.clients[name]
}

func (s *consumerStage) heartbeat(name string, c script.Command) {
	who := s.client(name, c)
	who.MemberID = name
	req := &kmsg.ConsumerGroupHeartbeatRequest{MemberID: name, InstanceID: who.InstanceID, MemberEpoch: int32(c.Int("epoch", int64(who.Generation))), RebalanceTimeoutMillis: -1}
	e := &ConsumerHeartbeat{Request: req, Connection: uint64(c.Int("connection", 1))}
	if c.Verb == "enter" {
		req.MemberEpoch, req.RebalanceTimeoutMillis, req.SubscribedTopicNames, s.told[name] = 0, 20_000, []string{"t"}, nil
	}
	if topics := c.Text("topics"); topics != "" {
		req.SubscribedTopicNames = strings.Split(topics, ",")
	}
	if pattern := c.Text("pattern"); pattern != "" {
		req.SubscribedTopicNames, req.SubscribedTopicRegex = nil, &pattern
		e.Pattern, _ = consumer.ParsePattern(pattern)
	}
	if hidden := c.Text("hidden"); hidden != "" {
		e.MaySee = func(topic string) bool { return topic != hidden }
	}
	if assignor := c.Text("assignor"); assignor != "" {
		req.ServerAssignor = &assignor
	}
	if owned := s.owned(name, c); owned != nil {
		req.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		for _, p := range owned {
			req.Topics = append(req.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: topicID(p[0]), Partitions: []int32{int32(p[1] - '0')}})
		}
	}
	s.owed++
	e.Reply = func(o consumer.Outcome) {
		if o.Err != nil || c.Text("2") == "lost" {
			s.reply(name, o.Err, map[bool]string{true: "overtaken", false: "lost"}[errors.Is(o.Err, coordinator.ErrOvertaken)])
			return
		}
		who.Generation = o.Response.MemberEpoch
		text := fmt.Sprint(who.Generation)
		if a := o.Response.Assignment; a != nil {
			s.told[name] = nil
			for _, t := range a.Topics {
				s.tell(name, topicLetters[t.TopicID[0]-1:][:1], t.Partitions)
			}
			text += fmt.Sprint(" ", s.told[name])
		}
		if c.Text("2") == "pace" {
			text += fmt.Sprintf(" %dms", o.Response.HeartbeatIntervalMillis)
		}
		s.reply(name, nil, text)
	}
	s.step(e)
}

func (s *consumerStage) tell(name, topic string, partitions []int32) {
	for _, p := range partitions {
		s.told[name] = append(s.told[name], fmt.Sprint(topic, p))
	}
}

// rejoin is a cooperative classic member's JoinGroup and then its SyncGroup. As the leader it gives itself all of t.
func (s *consumerStage) rejoin(name string, c script.Command) {
	who, said := s.client(name, c), kmsg.ConsumerMemberMetadata{Version: 1, Topics: []string{"t"}}
	for _, p := range s.owned(name, c) {
		said.OwnedPartitions = append(said.OwnedPartitions, kmsg.ConsumerMemberMetadataOwnedPartition{Topic: p[:1], Partitions: []int32{int32(p[1] - '0')}})
	}
	req := &kmsg.JoinGroupRequest{
		Version: 3, MemberID: who.MemberID, InstanceID: who.InstanceID, ProtocolType: classic.ConsumerProtocol, SessionTimeoutMillis: 30_000, RebalanceTimeoutMillis: 20_000,
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: cmp.Or(c.Text("protocol"), "sticky"), Metadata: said.AppendTo(nil)}},
	}
	var joined *kmsg.JoinGroupResponse
	s.step(Join{Request: req, ClientID: name, Nonce: "1", Reply: func(r *kmsg.JoinGroupResponse) { joined = r }})
	if s.owed++; joined.ErrorCode != 0 {
		s.reply(name, kerr.ErrorForCode(joined.ErrorCode), "")
		return
	}
	who.MemberID, who.Generation = joined.MemberID, joined.Generation
	all := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: "t", Partitions: []int32{int32(c.Int("first", 0)), 1, 2, 3}}}, UserData: []byte(c.Text("data"))}
	sync := &kmsg.SyncGroupRequest{MemberID: who.MemberID, Generation: who.Generation, GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: who.MemberID, MemberAssignment: all.AppendTo(nil)}}}
	s.step(Sync{Request: sync, Reply: func(r *kmsg.SyncGroupResponse) {
		s.told[name] = nil
		for _, tp := range classic.Assigned(classic.ConsumerProtocol, r.MemberAssignment) {
			s.tell(name, tp.Topic, []int32{tp.Partition})
		}
		s.reply(name, kerr.ErrorForCode(r.ErrorCode), fmt.Sprint(who.Generation, " ", s.told[name], map[bool]string{true: " leads"}[joined.LeaderID != ""]))
	}})
}

func (s *consumerStage) eachRecord(visit func(*batch.Record)) {
	for _, b := range s.log {
		_ = coordinator.EachRecord(batch.NewCodec(), b, func(r *batch.Record) error {
			visit(r)
			return nil
		})
	}
}

// memberRecords returns the keys of the members' records that compaction would keep.
func (s *consumerStage) memberRecords() []string {
	live := map[string]bool{}
	s.eachRecord(func(r *batch.Record) {
		live[string(r.Key)] = r.Value != nil && coordinator.Version(r.Key) == consumer.KeyVersion
	})
	maps.DeleteFunc(live, func(_ string, kept bool) bool { return !kept })
	return slices.Collect(maps.Keys(live))
}

func (s *consumerStage) visitOldCoordinator() {
	var known batch.Builder
	s.eachRecord(func(r *batch.Record) {
		switch coordinator.Version(r.Key) {
		case classic.KeyVersion:
			known.Add(r.Timestamp, r.Key, r.Value)
		case offsets.KeyVersion:
			known.Add(r.Timestamp, r.Key, r.Value, slices.Collect(r.Headers())...)
		}
	})
	replay := NewReplay(s.settings, batch.NewCodec())
	if err := replay.Batch(known.Finish()); err != nil {
		s.t.Fatal(err)
	}
	s.m = replay.Groups["g"]
	s.step(Start{})
}

// couple brings a and b into a stable group at epoch 3.
const couple = `
	enter a => a 2 [t0 t1 t2 t3]
	enter b => b 3 []
	beat a => a 2 [t0 t1]
	beat a => a 3
	beat b => b 3 [t2 t3]`

// mixed brings a classic a and a new b into a stable group at epoch 2.
const mixed = `
	rejoin a => a 1 [t0 t1 t2 t3] leads
	enter b => b 2 []
	heartbeat a => a REBALANCE_IN_PROGRESS
	rejoin a => a 1 [t0 t1]
	beat b => b 2
	rejoin a => a 2 [t0 t1]
	beat b => b 2 [t2 t3]
	heartbeat a => a ok`

func playConsumers(t *testing.T, scripts map[string]string) {
	script.PlayAll(t, scripts, func(t *testing.T) *script.Player { return newConsumerStage(t).Player })
}

func TestPartitionsMoveBetweenMembers(t *testing.T) {
	playConsumers(t, map[string]string{
		"a partition moves only once its owner has said that it let go": `
			enter a => a 2 [t0 t1 t2 t3]
			enter b => b 3 []
			beat a has=? => a 2 [t0 t1]
			beat a has=? => a 2
			beat a has=t0,t1,t3 => a 2
			beat b => b 3
			phase => consumer Reconciling 2
			state => CompletingRebalance 2
			beat a => a 3
			beat b => b 3 [t2 t3]
			phase => consumer Stable 2`,
		"a member that does not let go is removed": `
			enter a => a 2 [t0 t1 t2 t3]
			enter b => b 3 []
			beat a => a 2 [t0 t1]
			wait 19s
			beat a has=? => a 2
			wait 1s
			beat b => b 4 [t0 t1 t2 t3]
			beat a => a UNKNOWN_MEMBER_ID`,
		"silence ends a session, and leaving empties the group": couple + `
			wait 44s
			beat a => a 3
			wait 1s
			beat a => a 4 [t0 t1 t2 t3]
			beat a epoch=-1 => a -1
			phase => consumer Empty 0
			records => 0
			delete x => erase all=true []; x ok
			state => Dead 0
			beat a epoch=4 => a GROUP_ID_NOT_FOUND`,
		"members hurry only around a change": couple + `
			beat a pace => a 3 500ms
			wait 5s
			beat a pace => a 3 5000ms`,
		"lost replies are made up for, and other epochs are fenced": couple + `
			beat b epoch=-1 => b -1
			beat a lost => a lost
			topic t 5
			beat a lost => a lost
			beat a has=? => a FENCED_MEMBER_EPOCH
			beat a epoch=2 => a FENCED_MEMBER_EPOCH
			beat a epoch=6 => a FENCED_MEMBER_EPOCH
			beat a => a 5 [t0 t1 t2 t3 t4]
			enter a => a 5 [t0 t1 t2 t3 t4]`,
		"a late heartbeat frees nothing": couple + `
			beat b connection=2 => b 3
			enter c => c 4 []
			enter b => b overtaken
			beat b epoch=-1 has=? => b overtaken
			beat c => c 4`,
		"a static member's partitions wait for its next process": `
			enter a instance=x => a 2 [t0 t1 t2 t3]
			enter b instance=x => b UNRELEASED_INSTANCE_ID
			beat a epoch=-2 => a -2
			failover
			enter b => b 2 [t0 t1 t2 t3]
			beat a epoch=2 => a FENCED_INSTANCE_ID
			records => 1
			leave b => b ok
			phase => consumer Empty 0`,
		"a full group refuses": couple + `
			enter c => c 4 []
			enter d => d GROUP_MAX_SIZE_REACHED`,
		"the members choose the assignor": `
			topic u 2
			enter a topics=t,u assignor=range => a 2 [t0 t1 t2 t3 u0 u1]
			enter b topics=t,u => b 3 []
			beat a => a 2 [t0 t1 u0]`,
		"subscriptions follow the topics": `
			enter a topics=u => a 2 []
			topic u 2
			beat a => a 3 [u0 u1]
			beat a topics=t => a 3 []
			beat a => a 4 [t0 t1 t2 t3]
			topic t -4
			beat a => a 4 []`,
		"a pattern finds new topics, but not hidden ones": `
			enter a pattern=[u-v] hidden=v => a 2 []
			topic u 1
			topic v 1
			beat a hidden=v => a 3 [u0]
			failover
			phase => consumer Stable 1
			beat a hidden=v => a 3
			wait 40s
			beat a hidden=v => a 3
			wait 40s
			beat a => a 4 [u0 v0]
			topic v -2
			beat a has=u0 => a 5 [u0]
			topic v 1
			beat a => a 6 [u0 v0]`,
		"a static member's next process has its own rights": `
			enter a instance=x pattern=t => a 2 [t0 t1 t2 t3]
			beat a epoch=-2 => a -2
			enter b instance=x pattern=t hidden=t => b 3 []`,
	})
}

func TestConsumersCommit(t *testing.T) {
	playConsumers(t, map[string]string{
		"an older epoch passes only for what the member has had since": couple + `
			commit a p=0 generation=2 => a ok
			commit a p=2 generation=2 => a STALE_MEMBER_EPOCH
			commit b p=2 generation=2 => b STALE_MEMBER_EPOCH
			commit b p=2 generation=2 txn=1 => b ILLEGAL_GENERATION
			commit a p=0 generation=4 => a STALE_MEMBER_EPOCH
			commit x => x UNKNOWN_MEMBER_ID
			commit x txn=1 => x ok`,
		"offsets stay while they are read, and go with the group": `
			enter a => a 2 [t0 t1 t2 t3]
			commit a offset=7 => a ok
			forget x => x GROUP_SUBSCRIBED_TO_TOPIC
			delete x => x NON_EMPTY_GROUP
			wait 1h
			expire
			fetch => offset 7
			wait 45s
			expire
			state => Dead 0
			failover
			state => Dead 0`,
	})
}

func TestConsumersOutliveTheirCoordinator(t *testing.T) {
	playConsumers(t, map[string]string{
		"a stable group notices nothing": couple + `
			failover
			phase => consumer Stable 2
			beat a has=? => a 3
			commit a p=0 generation=2 => a ok`,
		"a partition that is being given up stays taken": `
			enter a => a 2 [t0 t1 t2 t3]
			enter b => b 3 []
			beat a => a 2 [t0 t1]
			failover
			beat b => b 4
			beat a => a 4
			beat b => b 4 [t2 t3]`,
		"a member hears only what the log holds": `
			hold
			enter a
			enter b
			release => a 2 [t0 t1 t2 t3]; b 3 []
			hold
			beat a
			beat b => b 3
			failover => a NOT_COORDINATOR
			beat a => a 2 [t0 t1]`,
		"a refused write is repeated": `
			hold
			enter a
			refuse => a COORDINATOR_NOT_AVAILABLE
			enter a
			wait 100ms => a 2 [t0 t1 t2 t3]
			records => 1`,
		"a member too large for the log does not stop the others": `
			enter a => a 2 [t0 t1 t2 t3]
			hold
			enter b topics=t` + strings.Repeat(","+strings.Repeat("x", 30_000), 2) + "y," + strings.Repeat("z", 30_000) + `
			oversize => b INVALID_REQUEST
			wait 100ms
			beat a => a 4`,
		"a batch too large for the log is divided, and costs no member": `
			hold
			enter a topics=t,` + strings.Repeat("x", 500) + `
			oversize => a COORDINATOR_NOT_AVAILABLE
			wait 100ms
			beat a epoch=2 => a 2`,
		"an older coordinator keeps the offsets for their whole retention, and voids the members": couple + `
			commit a offset=7 => a ok
			old
			expire
			wait 1ms
			phase => classic Empty 0
			records => 2
			failover
			phase => classic Empty 0
			records => 0
			fetch => offset 7
			beat a => a UNKNOWN_MEMBER_ID
			enter a => a 5 [t0 t1 t2 t3]`,
	})
}

func TestAGroupChangesItsProtocol(t *testing.T) {
	playConsumers(t, map[string]string{
		"there and back, keeping partitions": mixed + `
			phase => consumer Stable 2
			failover
			commit a => a ok
			beat b epoch=-1 => b -1
			phase => classic PreparingRebalance 1
			records => 0
			commit a => a ok
			failover
			heartbeat a => a ok
			rejoin a => a 3 [t0 t1 t2 t3] leads`,
		"the way back waits for a partition that is being given up": `
			rejoin a => a 1 [t0 t1 t2 t3] leads
			enter b => b 2 []
			rejoin a => a 1 [t0 t1]
			beat b epoch=-1 => b -1
			phase => consumer Reconciling 1
			rejoin a => a REBALANCE_IN_PROGRESS
			phase => classic PreparingRebalance 1`,
		"a classic member that does not rejoin is removed, and told so": mixed + `
			enter c => c 3 []
			heartbeat a => a REBALANCE_IN_PROGRESS
			wait 19s
			heartbeat a => a REBALANCE_IN_PROGRESS
			wait 1s
			rejoin a => a UNKNOWN_MEMBER_ID`,
		"classic members need an assignor in common": mixed + `
			rejoin c protocol=other => c INCONSISTENT_GROUP_PROTOCOL
			rejoin c => c 3 []`,
		"a static member changes its protocol in place": `
			rejoin a instance=x => a 1 [t0 t1 t2 t3] leads
			enter b instance=x => b 2 [t0 t1 t2 t3]
			heartbeat a => a FENCED_INSTANCE_ID
			beat b epoch=-2 => b -2
			rejoin c instance=x => c REBALANCE_IN_PROGRESS
			phase => classic PreparingRebalance 1`,
		"a member that waits for a generation is told to join again": `
			rejoin a => a 1 [t0 t1 t2 t3] leads
			join b protocols=sticky
			enter c => b REBALANCE_IN_PROGRESS; c 2 []
			join b protocols=sticky => b generation 3 sticky`,
		"a partition that a leader has made up is taken back": `
			rejoin a first=-1 => a 1 [t-1 t1 t2 t3] leads
			enter b => b 2 [t0]
			rejoin a has=t1,t2,t3 => a 1 [t1 t2]`,
		"an assignor's own data forbids it": `
			rejoin a data=x => a 1 [t0 t1 t2 t3] leads
			enter b => b GROUP_ID_NOT_FOUND
			heartbeat a => a ok`,
		"an empty group takes either": `
			enter a => a 2 [t0 t1 t2 t3]
			commit a offset=7 => a ok
			beat a epoch=-1 => a -1
			join b type=connect => b generation 4 range leads 1
			enter a => a GROUP_ID_NOT_FOUND
			leave b => b ok
			enter a => a 6 [t0 t1 t2 t3]
			fetch => offset 7`,
	})
}

func TestTheMigrationPolicyIsKept(t *testing.T) {
	s := newConsumerStage(t)
	s.settings.Consumer.Downgrade = false
	s.Play(mixed + `
		beat b epoch=-1 => b -1
		rejoin a => a 3 [t0 t1 t2 t3]
		phase => consumer Stable 1`)
	s = newConsumerStage(t)
	s.settings.Consumer.Upgrade = false
	s.Play(`
		rejoin a => a 1 [t0 t1 t2 t3] leads
		enter b => b GROUP_ID_NOT_FOUND`)
}

// Large members get a batch each, and b's is first.
func TestALogThatEndsBetweenTwoOwnersGivesThePartitionToTheNewOne(t *testing.T) {
	large := " topics=t," + strings.Repeat("x", 20_000) + "," + strings.Repeat("y", 20_000)
	newConsumerStage(t).Play(`
		enter a` + large + ` => a 2 [t0 t1 t2 t3]
		enter b` + large + ` => b 3 []
		beat a => a 2 [t0 t1]
		hold
		enter c topics=u
		beat b
		beat a
		beat b
		next => c 4 []
		next
		failover => b NOT_COORDINATOR; a NOT_COORDINATOR; b NOT_COORDINATOR
		beat b => b 4 [t2 t3]
		beat a => a 4`)
}

func TestRestoredMembersWithNoAssignorInCommonMakeNoClassicGroup(t *testing.T) {
	var log []batch.Batch
	var s *consumerStage
	for _, member := range []string{"a protocol=one", "c protocol=other"} {
		s = newConsumerStage(t)
		s.settings.Consumer.Downgrade = false
		s.Run("enter b topics=u")
		s.Run("rejoin " + member)
		s.Run("beat b epoch=-1")
		log = append(log, s.log...)
	}
	s.log, s.settings.Consumer.Downgrade = log, true
	s.Run("failover")
	s.Play("phase => consumer Reconciling 2")
}

func TestBadPatternsAreRefused(t *testing.T) {
	for _, source := range []string{"[", "a)|(b", "(?=a)", strings.Repeat("a{1000}", 5), strings.Repeat(".?", 2001), strings.Repeat(`\pL`, 100), strings.Repeat("a", 32_768)} {
		if _, err := consumer.ParsePattern(source); !errors.Is(err, kerr.InvalidRegularExpression) {
			t.Errorf("%.20s: %v", source, err)
		}
	}
}

func TestLongButUsualPatternsAreTaken(t *testing.T) {
	var names []string
	for i := range 1500 {
		names = append(names, fmt.Sprintf(`%d\.orders\.v1.*`, i*7919%10_000))
	}
	for _, source := range []string{strings.Join(names[:900], "|"), strings.ReplaceAll(strings.Join(names, "|"), ".*", ""), `(?i)[\w.-]{1,249}-\pL+-[0-9a-f]{32}`} {
		if _, err := consumer.ParsePattern(source); err != nil {
			t.Errorf("%.20s: %v", source, err)
		}
	}
}

func TestInALargeGroupOnlyThoseThatWaitHurry(t *testing.T) {
	s := newConsumerStage(t)
	s.settings.Consumer.MaxSize = 10_000
	s.Play("enter a => a 2 [t0 t1 t2 t3]")
	for i := range 3999 {
		req := &kmsg.ConsumerGroupHeartbeatRequest{MemberID: fmt.Sprint("idle-", i), SubscribedTopicNames: []string{}}
		s.step(&ConsumerHeartbeat{Request: req, Reply: func(consumer.Outcome) {}})
	}
	s.Play(`
		wait 1s
		beat a pace => a 2 2000ms
		enter b pace => b 3 [] 500ms`)
}

func TestNamesThatARecordCannotHoldAreRefused(t *testing.T) {
	long := strings.Repeat("x", 32_768)
	for i, req := range []*kmsg.ConsumerGroupHeartbeatRequest{{MemberID: long}, {InstanceID: &long}, {RackID: &long}, {SubscribedTopicNames: []string{"t", long}}} {
		req.Group, req.MemberID, req.MemberEpoch = "g", cmp.Or(req.MemberID, "m"), 1
		if err := consumer.Check(req, &consumer.Settings{}); !errors.Is(err, kerr.InvalidRequest) {
			t.Errorf("request %d: %v", i, err)
		}
	}
}
