//go:build interop

package interop

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// conversation plays the requests of one group with Kafka 4's protocol.
type conversation struct {
	*side
	group   string
	members map[string]*speaker // those that have joined
}

// speaker is what a member has been told.
type speaker struct {
	epoch    int32
	instance *string
	owned    []kmsg.ConsumerGroupHeartbeatRequestTopic
}

// heartbeatEdits are the words that change a heartbeat.
func heartbeatEdits(topic string) map[string]func(*kmsg.ConsumerGroupHeartbeatRequest) {
	type request = kmsg.ConsumerGroupHeartbeatRequest
	return map[string]func(*request){
		"beat": func(*request) {},
		"join": func(r *request) {
			r.MemberEpoch, r.RebalanceTimeoutMillis, r.SubscribedTopicNames, r.Topics = 0, 600_000, []string{topic}, r.Topics[:0]
		},
		"leave":      func(r *request) { r.MemberEpoch = -1 },
		"away":       func(r *request) { r.MemberEpoch = -2 },
		"ahead":      func(r *request) { r.MemberEpoch += 100 },
		"below":      func(r *request) { r.MemberEpoch = -3 },
		"v0":         func(r *request) { r.Version = 0 },
		"static":     func(r *request) { r.InstanceID = new("instance") },
		"rack":       func(r *request) { r.RackID = new("rack") },
		"range":      func(r *request) { r.ServerAssignor = new("range") },
		"both":       func(r *request) { r.SubscribedTopicNames = []string{topic, "other"} },
		"missing":    func(r *request) { r.SubscribedTopicNames = []string{"missing"} },
		"nothing":    func(r *request) { r.SubscribedTopicNames = []string{} },
		"pattern":    func(r *request) { r.SubscribedTopicNames, r.SubscribedTopicRegex = nil, new("oth.r|"+topic[:3]) },
		"badpattern": func(r *request) { r.SubscribedTopicRegex = new("[") },
		"badassign":  func(r *request) { r.ServerAssignor = new("sticky") },
		"noid":       func(r *request) { r.MemberID = "" },
		"nogroup":    func(r *request) { r.Group = " " },
		"norack":     func(r *request) { r.RackID = new("") },
		"noinstance": func(r *request) { r.InstanceID = new("") },
		"notimeout":  func(r *request) { r.RebalanceTimeoutMillis = -1 },
		"notopics":   func(r *request) { r.SubscribedTopicNames = nil },
		"nolist":     func(r *request) { r.Topics = nil },
	}
}

// play sends what "MEMBER:WORD,WORD" names, and returns the reply's facts.
func (c *conversation) play(step string) []string {
	c.Helper()
	name, words, _ := strings.Cut(step, ":")
	who := c.members[name]
	if who == nil {
		who = &speaker{epoch: 1}
	}
	verb, how, _ := strings.Cut(words, ",")
	epoch := who.epoch + map[string]int32{"ahead": 100}[how]
	var req kmsg.Request
	switch verb {
	case "commit", "commit8":
		req = &kmsg.OffsetCommitRequest{Version: map[string]int16{"commit": 9, "commit8": 8}[verb], Group: c.group, MemberID: name, Generation: epoch,
			Topics: []kmsg.OffsetCommitRequestTopic{{Topic: c.topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 1, LeaderEpoch: -1}}}}}
	case "fetch":
		req = &kmsg.OffsetFetchRequest{Version: 9, Groups: []kmsg.OffsetFetchRequestGroup{{Group: c.group, MemberID: &name, MemberEpoch: epoch}}}
	case "forget":
		req = &kmsg.OffsetDeleteRequest{Group: c.group, Topics: []kmsg.OffsetDeleteRequestTopic{{Topic: c.topic, Partitions: make([]kmsg.OffsetDeleteRequestTopicPartition, 1)}}}
	case "delete":
		req = &kmsg.DeleteGroupsRequest{Version: 2, Groups: []string{c.group}}
	case "classic":
		req = &kmsg.HeartbeatRequest{Version: 4, Group: c.group, MemberID: name, Generation: epoch}
	case "remove":
		req = &kmsg.LeaveGroupRequest{Version: 5, Group: c.group, Members: []kmsg.LeaveGroupRequestMember{{MemberID: name}}}
		delete(c.members, name)
	default:
		return c.heartbeat(name, who, strings.Split(words, ","))
	}
	_, facts := c.ask(req)
	return facts
}

func (c *conversation) heartbeat(name string, who *speaker, words []string) []string {
	c.Helper()
	req := &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: c.group, MemberID: name, MemberEpoch: who.epoch, InstanceID: who.instance, RebalanceTimeoutMillis: -1,
		Topics: append([]kmsg.ConsumerGroupHeartbeatRequestTopic{}, who.owned...),
	}
	for _, word := range words {
		heartbeatEdits(c.topic)[word](req)
	}
	reply, facts := c.ask(req)
	resp := reply.(*kmsg.ConsumerGroupHeartbeatResponse)
	switch {
	case resp.ErrorCode != 0:
		return facts
	case resp.MemberEpoch < 0:
		delete(c.members, name)
		return facts
	}
	c.members[name], who.epoch, who.instance = who, resp.MemberEpoch, req.InstanceID
	if resp.Assignment != nil {
		who.owned = nil
		for _, t := range resp.Assignment.Topics {
			who.owned = append(who.owned, kmsg.ConsumerGroupHeartbeatRequestTopic(t))
		}
	}
	return []string{"accepted"} // Kafka assigns in the background, so only the outcome can be compared
}

// ownChoices are what differs between two brokers that both assign well. Kafka also lists the rights to a group's settings.
var ownChoices = regexp.MustCompile(`(Epoch|\.Partitions|AuthorizedOperations)=\d+$`)

// settle has the members follow the coordinator until it has nothing more for them, and describes the group.
func (c *conversation) settle() (facts []string) {
	c.Helper()
	c.wait("the group to settle", func() error {
		for _, name := range slices.Sorted(maps.Keys(c.members)) {
			c.play(name + ":beat")
		}
		var reply kmsg.Response
		reply, facts = c.ask(&kmsg.ConsumerGroupDescribeRequest{Version: 1, Groups: []string{c.group}, IncludeAuthorizedOperations: true})
		d := reply.(*kmsg.ConsumerGroupDescribeResponse).Groups[0]
		away := slices.ContainsFunc(d.Members, func(m kmsg.ConsumerGroupDescribeResponseGroupMember) bool { return m.MemberEpoch < 0 })
		unmatched := slices.ContainsFunc(d.Members, func(m kmsg.ConsumerGroupDescribeResponseGroupMember) bool {
			return *m.SubscribedTopicRegex != "" && len(m.Assignment.TopicPartitions) == 0
		})
		if d.ErrorCode != kerr.GroupIDNotFound.Code && d.State != "Empty" && d.State != "Stable" && !away || unmatched {
			return fmt.Errorf("it is %s", d.State)
		}
		return nil
	})
	_, listed := c.ask(&kmsg.ListGroupsRequest{Version: 5, StatesFilter: []string{"stable", "empty"}, TypesFilter: []string{"consumer"}})
	for i, fact := range facts {
		facts[i] = ownChoices.ReplaceAllString(fact, "$1")
	}
	// How many topics a member's partitions are spread over is a choice, too.
	facts = slices.DeleteFunc(facts, regexp.MustCompile(`TopicPartitions\.Topic(ID)?=`).MatchString)
	return append(facts, fmt.Sprint("listed=", slices.Contains(listed, "Groups.Group="+c.group)))
}

func TestConsumerProtocolEqualsKafka4s(t *testing.T) {
	settings := map[string]string{
		"default.replication.factor": "1", "log.retention.ms": "-1", "group.consumer.max.size": "3", "group.consumer.assignment.interval.ms": "0",
		"group.consumer.session.timeout.ms": "600000", "group.consumer.max.session.timeout.ms": "600000",
	}
	zurau := &side{rig: startRig(t, harness.Options{Kinds: []harness.Kind{harness.Zurau}, Settings: settings})}
	kafka := &side{rig: &rig{t, harness.StartFor(t, harness.Options{Kinds: []harness.Kind{harness.KRaft}, Settings: settings}), t.Context()}}
	for _, s := range []*side{zurau, kafka} {
		s.coordinator(groupCoordinator, "any")
		s.newTopic("other")
		s.newTopic("events")
	}
	scripts := []string{
		"a:beat a:leave a:join,noid a:join,nogroup a:join,norack a:join,noinstance a:join,notimeout a:join,notopics a:join,nolist a:below a:away a:join,badassign a:join,badpattern a:delete",
		"a:join,v0 a:beat,ahead b:beat a:commit a:commit,ahead a:commit8 b:commit a:fetch a:fetch,ahead b:fetch a:classic a:forget a:delete a:beat,missing a:forget a:leave a:leave a:delete",
		"a:join,rack b:join,both c:join,missing d:join a:join c:beat,nothing b:remove a:beat,both,range c:leave",
		"a:join,static b:join,static b:beat,static a:away b:join,static a:beat,static a:leave,static b:leave",
		"a:join,pattern a:beat,badpattern a:leave",
	}
	random := rand.New(rand.NewPCG(1, 0))
	words := []string{"join", "join", "join,both", "join,range", "beat,both", "beat,missing", "beat,ahead", "leave", "remove", "commit", "commit,ahead", "fetch"}
	for range sized(2, 30) {
		script := "a:join"
		for range 12 {
			script += fmt.Sprintf(" %c:%s", 'a'+random.IntN(4), words[random.IntN(len(words))])
		}
		scripts = append(scripts, script)
	}
	for n, script := range scripts {
		group := fmt.Sprint("group-", n)
		ours, theirs := &conversation{zurau, group, map[string]*speaker{}}, &conversation{kafka, group, map[string]*speaker{}}
		for i, step := range strings.Fields(script) {
			if a, b := append(ours.play(step), ours.settle()...), append(theirs.play(step), theirs.settle()...); len(without(a, b))+len(without(b, a)) > 0 {
				t.Errorf("step %d, %s, of %q:\nonly Zurau: %v\nonly Kafka: %v", i, step, script, without(a, b), without(b, a))
			}
		}
	}
}
