package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// withConsumerProtocol gives a test a broker of its own, or one in each rack, whose members of Kafka 4's protocol notice changes soon.
func withConsumerProtocol(t *testing.T, racks ...string) *env {
	t.Helper()
	if harness.DefaultKind() != harness.Zurau {
		t.Skip("Kafka 3.9 lacks the protocol; the interop tests compare it with Kafka 4")
	}
	e := unstarted(t, harness.Options{Brokers: max(len(racks), 1), Settings: map[string]string{"group.consumer.heartbeat.interval.ms": "200"}})
	for i, rack := range racks {
		e.Brokers[i].Settings["broker.rack"] = rack
	}
	e.ok(e.Start(e.ctx))
	return e
}

// joining is the first heartbeat of a member that reads some topics.
func (g *group) joining(member string, topics ...string) *kmsg.ConsumerGroupHeartbeatRequest {
	return &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: g.id, MemberID: member, RebalanceTimeoutMillis: 60_000,
		SubscribedTopicNames: topics, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
}

func TestConsoleConsumersChangeTheirGroupsProtocolAndBack(t *testing.T) {
	e := withConsumerProtocol(t)
	topic, g := e.topic(harness.Topic{Partitions: 4}), e.group()
	tool := func(flags string) string {
		return strings.Join(strings.Fields(e.output("", "kafka-consumer-groups.sh --bootstrap-server %s %s", e.Bootstrap(), flags)), " ")
	}
	consume := func(protocol string) *harness.Process {
		return e.background(nil, "kafka-console-consumer.sh --bootstrap-server %s --topic %s --group %s --from-beginning --consumer-property group.protocol=%s",
			e.Bootstrap(), topic.name, g.id, protocol)
	}
	old := consume("classic")
	g.waitFor("Stable", 1)
	modern := consume("CONSUMER")
	eventually(e, "the shares", sharesOf(topic, "0 1", "2 3"), g.shares)
	e.contains(tool("--list --type consumer --state"), g.id+" Consumer Stable")
	e.contains(tool("--describe --state --group "+g.id), "uniform Stable 2")
	e.contains(tool("--describe --members --verbose --group "+g.id), topic.name+"(2,3)")
	e.code("a commit from outside", g.commit(topic, 1), kerr.UnknownMemberID)

	topic.spread(numbers(0, 40))
	eventually(e, "the lines that each printed", "20 20", func() string {
		return fmt.Sprint(strings.Count(old.Stdout(), "\n"), strings.Count(modern.Stdout(), "\n"))
	})
	must(modern.Stop(e.ctx))(e)
	equal(e, "the znode, once the member has left", e.znode(strings.TrimSuffix(g.offsetPath(topic), "0")+"3"), "10")
	eventually(e, "the shares", sharesOf(topic, "0 1 2 3"), g.shares)
	e.contains(tool("--list --type"), g.id+" Classic")
	must(old.Stop(e.ctx))(e)
	equal(e, "the lines of the classic member", strings.Count(old.Stdout(), "\n"), 20)
}

func TestAnEmptyConsumerGroupResumesFromAZnodeAndIsDeleted(t *testing.T) {
	e := withConsumerProtocol(t)
	topic, g := e.topic(harness.Topic{Partitions: 1}), e.group()
	topic.spread(numbers(0, 10))
	read := func() string {
		return e.output("", "kafka-console-consumer.sh --bootstrap-server %s --include '%s.*' --group %s --from-beginning --max-messages 2 --consumer-property group.protocol=consumer",
			e.Bootstrap(), topic.name, g.id)
	}
	equal(e, "the first records", read(), "0\n1\n")
	e.output("", "zookeeper-shell.sh %s set %s 7", e.Connect(), g.offsetPath(topic))
	equal(e, "the records after the znode was set", read(), "7\n8\n")
	e.contains(e.output("", "kafka-consumer-groups.sh --bootstrap-server %s --delete --group %s", e.Bootstrap(), g.id), "successful")
	g.waitFor("Dead", 0)
	equal(e, "the offset", g.committed(topic), -1)
}

func TestMembersGetThePartitionsOfTheirRacks(t *testing.T) {
	e := withConsumerProtocol(t, "east", "west")
	east, west := e.Brokers[0].ID, e.Brokers[1].ID
	topic, g := e.topic(harness.Topic{Assignment: [][]int32{{east}, {west}, {west}, {east}}}), e.group()
	for _, rack := range []string{"east", "west"} {
		e.background(nil, "kafka-console-consumer.sh --bootstrap-server %s --topic %s --group %s --consumer-property group.protocol=consumer --consumer-property client.rack=%s",
			e.Bootstrap(), topic.name, g.id, rack)
	}
	eventually(e, "the shares", sharesOf(topic, "0 3", "1 2"), g.shares)
	described := ask(e, g.coordinator, &kmsg.ConsumerGroupDescribeRequest{Groups: []string{g.id}})
	for _, m := range described.Groups[0].Members {
		equal(e, "the partitions of "+*m.RackID, m.Assignment.TopicPartitions[0].Partitions, map[string][]int32{"east": {0, 3}, "west": {1, 2}}[*m.RackID])
	}
}

func TestOversizedMembersLeaveTheirGroupLoadable(t *testing.T) {
	e := withConsumerProtocol(t)
	topic, g := e.topic(harness.Topic{Partitions: 1}), e.group()
	e.code("a member", ask(e, g.coordinator, g.joining("good", topic.name)).ErrorCode, nil)
	var names []string
	for range 100_000 {
		names = append(names, metadata.NewTopicID().String())
	}
	e.code("a member with 2 MB of names", ask(e, g.coordinator, g.joining("huge", names...)).ErrorCode, kerr.InvalidRequest)
	g.waitFor("CompletingRebalance", 1)
	e.ok(g.coordinator.Stop(e.ctx))
	e.ok(g.coordinator.Start(e.ctx))
	equal(e, "the members after a restart", len(e.groupNamed(g.id).describe().Members), 1)
}

func TestConsumerProtocolCanBeTurnedOff(t *testing.T) {
	e := withConsumerProtocol(t)
	topic, g := e.topic(harness.Topic{Partitions: 1}), e.group()
	ask(e, g.coordinator, &kmsg.UpdateFeaturesRequest{Version: 1, TimeoutMillis: 30_000, FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{{Feature: "group.version", UpgradeType: 2}}})
	eventually(e, "a heartbeat's error", kerr.UnsupportedVersion.Code, func() int16 { return ask(e, g.coordinator, g.joining("m", topic.name)).ErrorCode })
	result := e.shell("", "kafka-console-consumer.sh --bootstrap-server %s --topic %s --group g --consumer-property group.protocol=consumer", e.Bootstrap(), topic.name)
	e.contains(result.Stderr, "does not offer group.protocol=consumer")
}

func TestAPatternFindsOnlyTopicsThatItsMemberMayDescribe(t *testing.T) {
	if harness.DefaultKind() != harness.Zurau {
		t.Skip("Kafka 3.9 lacks the protocol")
	}
	e := secured(t, []string{"admin", "alice", "bob"}, nil)
	open, g := e.topic(harness.Topic{Name: "a-open", Partitions: 1}), e.groupNamed("g")
	e.topic(harness.Topic{Name: "a-secret", Partitions: 1})
	allow := func(user string, r right) kmsg.CreateACLsRequestCreation {
		return kmsg.CreateACLsRequestCreation{
			ResourceType: r.kind, ResourceName: r.name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
			Principal: "User:" + user, Host: "*", Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
		}
	}
	ask(e, g.coordinator, &kmsg.CreateACLsRequest{Version: 3, Creations: []kmsg.CreateACLsRequestCreation{
		allow("alice", onGroup("Read")), allow("alice", onTopic("Read", open.name)), allow("bob", onGroup("Read")),
	}})
	as := func(user string, req kmsg.Request) kmsg.Response {
		return must(must(e.logIn("PLAIN", user, passwordOf(user)))(e).Do(e.ctx, req))(e)
	}
	req := g.joining("m")
	req.SubscribedTopicRegex = new("a-.*")
	equal(e, "joining", outcome(as("alice", req)), "")
	equal(e, "the shares", g.shares(), sharesOf(open, "0"))
	equal(e, "a description for another user", outcome(as("bob", &kmsg.ConsumerGroupDescribeRequest{Groups: []string{"g"}})), "TOPIC_AUTHORIZATION_FAILED")
}
