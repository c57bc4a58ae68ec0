//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// side is one of the two brokers that are compared.
type side struct {
	*rig
	fixture
}

// ask sends a request until no code in the reply says to try again.
func (s *side) ask(req kmsg.Request) (resp kmsg.Response, facts []string) {
	s.Helper()
	s.wait("a settled reply to "+kmsg.NameForKey(req.Key()), func() (err error) {
		if resp, err = s.Broker(1).Request(s.ctx, req); err != nil {
			facts = []string{"connection=closed"}
			return nil
		}
		facts = s.flatten("", reflect.ValueOf(resp))
		if i := slices.IndexFunc(facts, unsettled.MatchString); i >= 0 {
			return fmt.Errorf("%s, for %+v", facts[i], req)
		}
		return nil
	})
	return resp, facts
}

var unsettled = regexp.MustCompile(`=(COORDINATOR_LOAD_IN_PROGRESS|CONCURRENT_TRANSACTIONS|NOT_COORDINATOR)$`)

// ownFields are those whose values each broker chooses for itself. Only whether they are set is compared.
var ownFields = regexp.MustCompile(`(Host|Port|ClusterID|TopicID|MemberID|LeaderID|ProducerID|SessionID|Dir|StartTimestamp|TotalBytes|UsableBytes)$`)

// flatten lists a reply's values as PATH=VALUE, leaving out the wording of errors and the order of lists.
func (s *side) flatten(path string, v reflect.Value) (facts []string) {
	switch {
	case strings.HasSuffix(path, "Message") || strings.HasSuffix(path, "UnknownTags") || strings.HasSuffix(path, "Documentation"):
	case ownFields.MatchString(path):
		facts = []string{fmt.Sprintf("%s=%t", path, !v.IsZero() && fmt.Sprint(v) != "-1")}
	case strings.HasSuffix(path, "ErrorCode") && v.Int() != 0:
		facts = []string{path + "=" + kerr.TypedErrorForCode(int16(v.Int())).Message}
	case v.Kind() == reflect.Pointer && !v.IsNil():
		return s.flatten(path, v.Elem())
	case v.Kind() == reflect.Struct:
		if partitions := v.FieldByName("Partitions"); strings.HasSuffix(path, "Topics") && partitions.Kind() == reflect.Slice && partitions.Len() == 0 && !v.FieldByName("ErrorCode").IsValid() {
			return nil // Kafka drops a topic without partitions from some replies, where Zurau echoes it.
		}
		for field, value := range v.Fields() {
			facts = append(facts, s.flatten(strings.TrimPrefix(path+"."+field.Name, "."), value)...)
		}
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		for i := range v.Len() {
			facts = append(facts, s.flatten(path, v.Index(i))...)
		}
	default:
		facts = []string{fmt.Sprintf("%s=%v", path, v)}
	}
	return facts
}

func (s *side) newTopic(name string) {
	s.Helper()
	must(s.CreateTopic(s.ctx, harness.Topic{Name: name, Partitions: 2, Config: map[string]string{"min.insync.replicas": "1"}}))(s.rig)
	s.ask(&kmsg.ProduceRequest{Version: 9, Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: name, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: recordBatch(5)}}}}})
	resp, _ := s.ask(&kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}})
	s.topic, s.topicID = name, resp.(*kmsg.MetadataResponse).Topics[0].TopicID
}

func (s *side) newGroupAndTransaction(name string) {
	s.Helper()
	s.group, s.transaction = name, name
	joined, _ := s.ask(&kmsg.JoinGroupRequest{Version: 3, Group: name, SessionTimeoutMillis: 1_800_000, RebalanceTimeoutMillis: 60_000,
		ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "retention.ms", Metadata: (&kmsg.ConsumerMemberMetadata{Topics: []string{s.topic}}).AppendTo(nil)}}})
	s.member = joined.(*kmsg.JoinGroupResponse).MemberID
	s.ask(&kmsg.SyncGroupRequest{Version: 2, Group: name, Generation: 1, MemberID: s.member})
	s.ask(&kmsg.OffsetCommitRequest{Version: 7, Group: name, Generation: 1, MemberID: s.member, Topics: []kmsg.OffsetCommitRequestTopic{
		{Topic: s.topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 3}}}}})
	producer, _ := s.ask(&kmsg.InitProducerIDRequest{Version: 2, TransactionalID: &name, TransactionTimeoutMillis: 900_000})
	s.producerID = producer.(*kmsg.InitProducerIDResponse).ProducerID
	s.ask(&kmsg.AddPartitionsToTxnRequest{Version: 3, TransactionalID: name, ProducerID: s.producerID,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: s.topic, Partitions: []int32{0}}}})
	s.ask(&kmsg.AddOffsetsToTxnRequest{Version: 3, TransactionalID: name, ProducerID: s.producerID, Group: name})
}

func (r *rig) advertised() []kmsg.ApiVersionsResponseApiKey {
	r.Helper()
	return must(new(kmsg.ApiVersionsRequest).RequestWith(r.ctx, r.Broker(1)))(r).ApiKeys
}

// deliberateDifferences is the request, versions and pattern in each row of the compatibility page's table.
func (r *rig) deliberateDifferences() [][]string {
	r.Helper()
	row := regexp.MustCompile("(?m)^\\| ([A-Za-z]+) \\| (\\d+) to (\\d+) \\| `([^`]+)` \\|")
	return row.FindAllStringSubmatch(string(must(os.ReadFile("../../../docs/compatibility.md"))(r)), -1)
}

// without is a's facts that b lacks, counting repeats.
func without(a, b []string) []string {
	rest := slices.Clone(a)
	for _, fact := range b {
		if i := slices.Index(rest, fact); i >= 0 {
			rest = slices.Delete(rest, i, i+1)
		}
	}
	return rest
}

func TestRepliesEqualKafkas(t *testing.T) {
	settings := map[string]string{"auto.create.topics.enable": "false", "default.replication.factor": "1", "log.retention.ms": "-1"}
	zurau := &side{rig: startRig(t, harness.Options{Kinds: []harness.Kind{harness.Zurau}, Settings: settings})}
	kafka := &side{rig: &rig{t, harness.StartFor(t, harness.Options{Kinds: []harness.Kind{harness.Kafka}, Settings: settings}), t.Context()}}
	sides := []*side{zurau, kafka}
	for _, s := range sides {
		s.coordinator(groupCoordinator, "any")
		s.coordinator(transactionCoordinator, "any")
	}
	// The page names each deliberate difference by its request, versions and a pattern of PATH=VALUE.
	deliberate := zurau.deliberateDifferences()
	// These change a topic for good, and do so after they have answered.
	spoilers := []kmsg.Key{kmsg.DeleteTopics, kmsg.CreatePartitions, kmsg.AlterConfigs, kmsg.IncrementalAlterConfigs, kmsg.EndTxn, kmsg.WriteTxnMarkers}
	coordinated := []kmsg.Key{kmsg.OffsetCommit, kmsg.SyncGroup, kmsg.LeaveGroup, kmsg.InitProducerID, kmsg.AddPartitionsToTxn, kmsg.TxnOffsetCommit}

	// What only Kafka 4 has is compared with that.
	for _, api := range zurau.advertised() {
		for _, theirs := range kafka.advertised() {
			if theirs.ApiKey == api.ApiKey {
				api.MaxVersion = min(api.MaxVersion, theirs.MaxVersion)
			}
		}
		key, reported := kmsg.Key(api.ApiKey), map[string]bool{}
		if key == kmsg.ConsumerGroupHeartbeat || key == kmsg.ConsumerGroupDescribe {
			continue // 3.9 advertises these, and refuses them
		}
		for version := api.MinVersion; version <= api.MaxVersion; version++ {
			for n := range sized(3, 20) {
				name := fmt.Sprintf("%s-%d-%d", key.Name(), version, n)
				var facts [2][]string
				var req kmsg.Request
				for i, s := range sides {
					newTopic := n == 0 && version == api.MinVersion || slices.Contains(spoilers, key)
					if newTopic {
						s.newTopic(name)
					}
					if newTopic || slices.Contains(coordinated, key) {
						s.newGroupAndTransaction(name)
					}
					g := generator{s.fixture, rand.New(rand.NewPCG(uint64(key), uint64(version)<<16|uint64(n))), key, name + "-fresh"}
					req = g.request(version)
					_, facts[i] = s.ask(req)
				}
				ours, theirs := without(facts[0], facts[1]), without(facts[1], facts[0])
				differences := slices.Concat(ours, theirs)
				for _, row := range deliberate {
					if row[1] == key.Name() && must(strconv.Atoi(row[2]))(zurau.rig) <= int(version) && int(version) <= must(strconv.Atoi(row[3]))(zurau.rig) {
						differences = slices.DeleteFunc(differences, regexp.MustCompile(strings.ReplaceAll(row[4], `\|`, "|")).MatchString)
					}
				}
				// One example of each kind is enough.
				if kind := regexp.MustCompile(`=[^A-Z]\S*`).ReplaceAllString(strings.Join(differences, " "), ""); kind != "" && !reported[kind] {
					reported[kind] = true
					t.Errorf("%s: %.600s\nonly Zurau: %.300s\nonly Kafka: %.300s", name, must(json.Marshal(req))(zurau.rig), fmt.Sprint(ours), fmt.Sprint(theirs))
				}
			}
		}
	}
}
