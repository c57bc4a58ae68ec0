//go:build interop

package interop

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// serverAssignor is the assignor by which a member is told to use Kafka 4's protocol.
const serverAssignor = "uniform"

var java44 = library{"org.apache.kafka:kafka-clients:" + harness.KRaftVersion, harness.LogBinding}

// quickConsumers has members of Kafka 4's protocol notice changes as soon as the classic ones do.
func quickConsumers() map[string]string {
	return map[string]string{"group.consumer.session.timeout.ms": "10000", "group.consumer.heartbeat.interval.ms": "500"}
}

func pythonMember(r *rig, s subscription) harness.Command {
	return must(harness.Python(r.ctx, "testdata/member.py", r.Bootstrap(), s.group, s.topic, s.assignor))(r)
}

func (g *sharedGroup) waitForType(want string) {
	g.Helper()
	g.wait("the group's type", func() error {
		listed, err := g.admin.ListGroupsByType(g.ctx, []string{want})
		if _, ok := listed[g.group]; !ok && err == nil {
			return fmt.Errorf("it is not %s", want)
		}
		return err
	})
}

func TestClientsChangeTheirGroupsProtocolThroughBrokerKills(t *testing.T) {
	for _, classic := range cases(1, "range", "cooperative-sticky") {
		t.Run(classic, func(t *testing.T) {
			r := startRig(t, harness.Options{Brokers: 3, Settings: quickConsumers()})
			g := newSharedGroup(r, classic)
			all := []consumer{{"librdkafka", pythonMember}, javaConsumer("java-4.4", java44), {"franz-go", franzMember}}
			killCoordinator := func(when string) {
				coordinator := r.coordinator(groupCoordinator, g.group)
				coordinator.Kill()
				g.work("after the coordinator was killed " + when)
				r.rejoin(coordinator, g.topic, "__consumer_offsets")
			}
			restartAll := func(assignor, groupType string) {
				g.assignor = assignor
				for i, c := range all {
					must(g.remove(c).Stop(r.ctx))(r)
					g.join(c)
					g.work("after " + c.name + " changed to " + assignor)
					if i == 0 && !testing.Short() {
						killCoordinator("in a mixed group")
					}
				}
				g.waitForType(groupType)
			}
			for _, c := range all {
				g.join(c)
			}
			g.work("at the start")
			killCoordinator("with the classic protocol")
			restartAll(serverAssignor, "consumer")
			killCoordinator("with Kafka 4's protocol")
			if !testing.Short() {
				tool := must(harness.JVM{Classpath: must(harness.KRaftClasspath(r.ctx))(r)}.Command(r.ctx,
					"org.apache.kafka.tools.consumer.group.ConsumerGroupCommand", "--bootstrap-server", r.Bootstrap(), "--describe", "--group", g.group, "--members", "--verbose"))(r)
				if out := must(tool.Output(r.ctx))(r); strings.Count(out, g.topic+":") != 2*len(all) {
					t.Errorf("Kafka's tool should show each member's partitions and target:\n%s", out)
				}
				g.remove(all[0]).Kill()
				g.work("after a member crashed")
				g.join(all[0])
				restartAll(classic, "classic")
			}
			g.finish()
		})
	}
}

// The members are killed, so the log shows their groups in use. The idle group's commit is older than the retention.
func TestOthersTakeOverAConsumerGroupsOffsets(t *testing.T) {
	for _, other := range []harness.Kind{harness.FirstRelease, harness.Kafka} {
		t.Run(string(other), func(t *testing.T) {
			r := startRig(t, harness.Options{Kinds: []harness.Kind{other}, Settings: map[string]string{
				"offsets.topic.num.partitions": "1", "offsets.zookeeper.copy": "false",
			}})
			b := r.Broker(1)
			become := func(kind harness.Kind) {
				r.ok(b.Stop(r.ctx))
				b.Kind = kind
				r.ok(b.Start(r.ctx))
			}
			g := newSharedGroup(r, serverAssignor)
			commitLongAgo := func(group string) {
				(&side{rig: r}).ask(&kmsg.OffsetCommitRequest{Version: 1, Group: group, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
					{Topic: "idle", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 7, Timestamp: 1}}}}})
			}
			idleOffset := func(group string) (at int64) {
				r.wait("the offsets of "+group, func() error {
					offsets, err := kadm.NewClient(r.client()).FetchOffsets(r.ctx, group)
					at = offsets["idle"][0].At
					return err
				})
				return at
			}
			r.createTopic("idle", 1)
			become(harness.Zurau)
			r.mustSwitch("upgrade --feature group.version=1")
			r.coordinator(groupCoordinator, g.group)
			member := consumer{"franz-go", franzMember}
			g.join(member)
			g.work("on Zurau")
			g.drain()
			g.waitForType("consumer")
			commitLongAgo("alone")
			commitLongAgo("idle")
			(&conversation{&side{r, fixture{topic: "idle"}}, "idle", map[string]*speaker{}}).play("a:join")
			g.remove(member).Kill()

			b.Settings["offsets.retention.check.interval.ms"] = "200"
			become(other)
			r.wait("offsets to expire", func() error {
				if at := idleOffset("alone"); at == 7 {
					return fmt.Errorf("the lone consumer's is still %d", at)
				}
				return nil
			})
			if at := idleOffset("idle"); at != 7 {
				t.Fatalf("the idle group's offset is %d", at)
			}
			g.wait("the offsets on "+string(other), g.audit)
			g.assignor = "range"
			g.join(member)
			g.work("on " + string(other))
			g.drain()
			g.remove(member).Kill()

			become(harness.Zurau)
			g.waitForType("classic")
			g.assignor = serverAssignor
			g.join(member)
			g.work("back on Zurau")
			g.drain()
		})
	}
}

func TestJavaClientIsToldThatTheProtocolIsOff(t *testing.T) {
	r := startRig(t, harness.Options{Kinds: []harness.Kind{harness.Zurau}})
	r.createTopic("events", 1)
	r.mustSwitch("disable --feature group.version")
	_, err := r.java(java44, "Member", r.Bootstrap(), "g", "events", serverAssignor).Output(r.ctx)
	if err == nil || !strings.Contains(err.Error(), "Set group.protocol=classic") {
		t.Errorf("the client ended with: %v", err)
	}
}

func TestJavasStaticMemberFollowsAPatternAndCommitsInTransactions(t *testing.T) {
	if testing.Short() {
		t.Skip("for make interop-full")
	}
	r := startRig(t, harness.Options{Kinds: []harness.Kind{harness.Zurau}})
	for _, topic := range []string{"xlogs-0", "logs-1", "logs-2"} {
		r.createTopic(topic, 1)
		r.ok(r.writer().ProduceSync(r.ctx, position{}.record(topic)).FirstErr())
		if topic == "xlogs-0" {
			continue
		}
		if out := must(r.java(java44, "PatternMember", r.Bootstrap(), "g", `logs-\d`).Output(r.ctx))(r); out != topic+" 0:0\n" {
			t.Fatalf("after %s was made, the member read %q", topic, out)
		}
	}
	described := must(kadm.NewClient(r.client()).DescribeConsumerGroups(r.ctx, "g"))(r)["g"]
	if m := described.Members; len(m) != 1 || m[0].MemberEpoch != -2 || len(m[0].Assignment) != 2 || described.AssignorName != "range" {
		t.Errorf("the group should wait for its static member: %+v", described)
	}
}
