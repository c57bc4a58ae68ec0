package e2e

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/auth"
	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// A right is an operation on a resource, and the outcome of a request that lacks only it.
type right struct {
	op      string
	kind    kmsg.ACLResourceType
	name    string
	without string
}

func onTopic(op, name string) right {
	return right{op, kmsg.ACLResourceTypeTopic, name, "TOPIC_AUTHORIZATION_FAILED"}
}

func onGroup(op string) right {
	return right{op, kmsg.ACLResourceTypeGroup, "g", "GROUP_AUTHORIZATION_FAILED"}
}

func onTransaction(op string) right {
	return right{op, kmsg.ACLResourceTypeTransactionalId, "x", "TRANSACTIONAL_ID_AUTHORIZATION_FAILED"}
}

func onCluster(op string) right {
	return right{op, kmsg.ACLResourceTypeCluster, auth.ClusterName, "CLUSTER_AUTHORIZATION_FAILED"}
}

func (r right) or(outcome string) right {
	r.without = outcome
	return r
}

// An authorizationRow is a request, its outcome when allowed, and the least that allows it.
type authorizationRow struct {
	req     kmsg.Request
	allowed string
	needs   []right
}

func needing(req kmsg.Request, allowed string, needs ...right) authorizationRow {
	return authorizationRow{req, allowed, needs}
}

// outcome names the distinct errors anywhere in a reply, or says that a listing is empty.
func outcome(resp kmsg.Response) string {
	var names []string
	var walk func(reflect.Value)
	walk = func(v reflect.Value) {
		for i := 0; v.Kind() == reflect.Slice && i < v.Len(); i++ {
			walk(v.Index(i))
		}
		for i := 0; v.Kind() == reflect.Struct && i < v.NumField(); i++ {
			if strings.HasSuffix(v.Type().Field(i).Name, "ErrorCode") && v.Field(i).Int() != 0 {
				names = append(names, codeName(kerr.TypedErrorForCode(int16(v.Field(i).Int()))))
			}
			walk(v.Field(i))
		}
	}
	walk(reflect.ValueOf(resp).Elem())
	empty := false
	switch r := resp.(type) {
	case *kmsg.ListGroupsResponse:
		empty = len(r.Groups) == 0
	case *kmsg.ListTransactionsResponse:
		empty = len(r.TransactionStates) == 0
	case *kmsg.DescribeClusterResponse:
		empty = r.ClusterAuthorizedOperations == 0
	}
	if empty {
		return "empty"
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), " ")
}

func recordRows() []authorizationRow {
	fetch := func(replica int32) kmsg.Request {
		return &kmsg.FetchRequest{Version: 11, ReplicaID: replica, MaxBytes: 1, SessionEpoch: -1, Topics: []kmsg.FetchRequestTopic{
			{Topic: "t", Partitions: []kmsg.FetchRequestTopicPartition{{CurrentLeaderEpoch: -1}}}}}
	}
	epochs := &kmsg.OffsetForLeaderEpochRequest{Version: 4, ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
		{Topic: "t", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1}}}}}
	return []authorizationRow{
		needing(&kmsg.ApiVersionsRequest{}, ""),
		needing(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}, "ILLEGAL_SASL_STATE"),
		needing(&kmsg.SASLAuthenticateRequest{Version: 2}, "ILLEGAL_SASL_STATE"),
		needing(&kmsg.MetadataRequest{Version: 9, Topics: []kmsg.MetadataRequestTopic{{Topic: new("t")}}}, "", onTopic("Describe", "t")),
		needing(&kmsg.DescribeClusterRequest{IncludeClusterAuthorizedOperations: true}, "", onCluster("Describe").or("empty")),
		needing(&kmsg.ProduceRequest{Version: 9, Acks: 1, TimeoutMillis: 30000, Topics: []kmsg.ProduceRequestTopic{
			{Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: plain("v")}}}}}, "", onTopic("Write", "t")),
		needing(fetch(-1), "", onTopic("Read", "t")),
		needing(fetch(7), "NOT_LEADER_FOR_PARTITION", onCluster("ClusterAction").or("TOPIC_AUTHORIZATION_FAILED")),
		needing(&kmsg.ListOffsetsRequest{Version: 7, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{
			{Topic: "t", Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: -1}}}}}, "", onTopic("Describe", "t")),
		needing(epochs, "", onTopic("Describe", "t")),
		needing(epochs, "", onCluster("ClusterAction").or("TOPIC_AUTHORIZATION_FAILED")),
		needing(&kmsg.DeleteRecordsRequest{Version: 2, TimeoutMillis: 30000, Topics: []kmsg.DeleteRecordsRequestTopic{
			{Topic: "t", Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{}}}}}, "", onTopic("Delete", "t")),
		needing(&kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: "t", Partitions: []int32{0}}}}, "", onTopic("Read", "t")),
	}
}

// brokerRows carry a stale broker epoch, so that they change nothing when allowed.
func brokerRows() []authorizationRow {
	action := onCluster("ClusterAction")
	markers := &kmsg.WriteTxnMarkersRequest{Version: 1, Markers: []kmsg.WriteTxnMarkersRequestMarker{
		{ProducerID: 1 << 40, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: "absent", Partitions: []int32{0}}}}}}
	return []authorizationRow{
		needing(&kmsg.LeaderAndISRRequest{Version: 6, ControllerID: 1, ControllerEpoch: 1, BrokerEpoch: 1}, "STALE_BROKER_EPOCH", action),
		needing(&kmsg.UpdateMetadataRequest{Version: 7, ControllerID: 1, ControllerEpoch: 1, BrokerEpoch: 1}, "STALE_BROKER_EPOCH", action),
		needing(&kmsg.StopReplicaRequest{Version: 3, ControllerID: 1, ControllerEpoch: 1, BrokerEpoch: 1}, "STALE_BROKER_EPOCH", action),
		needing(&kmsg.ControlledShutdownRequest{Version: 3, BrokerID: 1, BrokerEpoch: 1}, "STALE_BROKER_EPOCH", action),
		needing(&kmsg.AlterPartitionRequest{Version: 1, BrokerID: 1, BrokerEpoch: 1}, "STALE_BROKER_EPOCH", action),
		needing(&kmsg.AllocateProducerIDsRequest{BrokerID: 1, BrokerEpoch: 1}, "STALE_BROKER_EPOCH", action),
		needing(markers, "UNKNOWN_TOPIC_OR_PARTITION", action),
		needing(markers, "UNKNOWN_TOPIC_OR_PARTITION", onCluster("Alter")),
		needing(&kmsg.AddPartitionsToTxnRequest{Version: 4, Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
			TransactionalID: "x", ProducerID: 1 << 40, VerifyOnly: true,
			Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{{Topic: "t", Partitions: []int32{0}}}}}}, "INVALID_PRODUCER_ID_MAPPING", action),
	}
}

func groupRows() []authorizationRow {
	const stranger = "UNKNOWN_MEMBER_ID"
	read := onGroup("Read")
	ofKafka4 := []authorizationRow{
		needing(&kmsg.ConsumerGroupHeartbeatRequest{Version: 1, Group: "g", MemberID: "m", MemberEpoch: 1, SubscribedTopicNames: []string{"t"}},
			"GROUP_ID_NOT_FOUND", read, onTopic("Describe", "t")),
		needing(&kmsg.ConsumerGroupDescribeRequest{Version: 1, Groups: []string{"g"}}, "GROUP_ID_NOT_FOUND", onGroup("Describe")),
	}
	return append([]authorizationRow{
		needing(&kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: "g"}, "", onGroup("Describe")),
		needing(&kmsg.OffsetCommitRequest{Version: 8, Group: "g", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
			{Topic: "t", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{LeaderEpoch: -1}}}}}, "", read, onTopic("Read", "t")),
		needing(&kmsg.JoinGroupRequest{Version: 7, Group: "g", MemberID: "m", SessionTimeoutMillis: 10000, ProtocolType: "consumer",
			Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range"}}}, stranger, read),
		needing(&kmsg.SyncGroupRequest{Version: 4, Group: "g", MemberID: "m"}, stranger, read),
		needing(&kmsg.HeartbeatRequest{Version: 4, Group: "g", MemberID: "m"}, stranger, read),
		needing(&kmsg.LeaveGroupRequest{Version: 4, Group: "g", Members: []kmsg.LeaveGroupRequestMember{{MemberID: "m"}}}, stranger, read),
		needing(&kmsg.OffsetFetchRequest{Version: 7, Group: "g", Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "t", Partitions: []int32{0}}}},
			"", onGroup("Describe"), onTopic("Describe", "t")),
		needing(&kmsg.DescribeGroupsRequest{Version: 5, Groups: []string{"g"}}, "", onGroup("Describe")),
		needing(&kmsg.ListGroupsRequest{Version: 4}, "", onGroup("Describe").or("empty")),
		needing(&kmsg.ListGroupsRequest{Version: 4}, "", onCluster("Describe").or("empty")),
		needing(&kmsg.OffsetDeleteRequest{Group: "g", Topics: []kmsg.OffsetDeleteRequestTopic{
			{Topic: "absent", Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}}}}}, "UNKNOWN_TOPIC_OR_PARTITION", onGroup("Delete"), onTopic("Read", "absent")),
		needing(&kmsg.DeleteGroupsRequest{Version: 2, Groups: []string{"g"}}, "", onGroup("Delete")),
	}, byKind(ofKafka4, nil)...)
}

func transactionRows() []authorizationRow {
	const stranger, otherID = "INVALID_PRODUCER_ID_MAPPING", 1 << 40
	write := onTransaction("Write")
	idempotent := &kmsg.InitProducerIDRequest{Version: 4, ProducerID: -1, ProducerEpoch: -1}
	return []authorizationRow{
		needing(&kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: "x", CoordinatorType: 1}, "", onTransaction("Describe")),
		needing(idempotent, "", onCluster("IdempotentWrite")),
		needing(idempotent, "", onTopic("Write", "t").or("CLUSTER_AUTHORIZATION_FAILED")),
		needing(&kmsg.InitProducerIDRequest{Version: 4, TransactionalID: new("x"), TransactionTimeoutMillis: 10000, ProducerID: -1, ProducerEpoch: -1}, "", write),
		needing(&kmsg.AddPartitionsToTxnRequest{Version: 3, TransactionalID: "x", ProducerID: otherID,
			Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: "t", Partitions: []int32{0}}}}, stranger, write, onTopic("Write", "t")),
		needing(&kmsg.AddOffsetsToTxnRequest{Version: 3, TransactionalID: "x", ProducerID: otherID, Group: "g"}, stranger, write, onGroup("Read")),
		needing(&kmsg.TxnOffsetCommitRequest{Version: 3, TransactionalID: "x", ProducerID: otherID, Group: "g", Generation: -1, Topics: []kmsg.TxnOffsetCommitRequestTopic{
			{Topic: "absent", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{LeaderEpoch: -1}}}}},
			"UNKNOWN_TOPIC_OR_PARTITION", write, onGroup("Read"), onTopic("Read", "absent")),
		needing(&kmsg.EndTxnRequest{Version: 3, TransactionalID: "x", ProducerID: otherID}, stranger, write),
		needing(&kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{"x"}}, "", onTransaction("Describe")),
		needing(&kmsg.ListTransactionsRequest{}, "", onTransaction("Describe").or("empty")),
	}
}

func topicRows() []authorizationRow {
	create := func(name string) kmsg.Request {
		return &kmsg.CreateTopicsRequest{Version: 4, TimeoutMillis: 30000, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: name, NumPartitions: 1, ReplicationFactor: 1}}}
	}
	return []authorizationRow{
		needing(create("new"), "", onTopic("Create", "new")),
		needing(create("newer"), "", onCluster("Create").or("TOPIC_AUTHORIZATION_FAILED")),
		needing(&kmsg.CreatePartitionsRequest{Version: 3, ValidateOnly: true, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "t", Count: 2}}}, "", onTopic("Alter", "t")),
		needing(&kmsg.DeleteTopicsRequest{Version: 5, TimeoutMillis: 30000, TopicNames: []string{"new"}}, "", onTopic("Delete", "new")),
		needing(&kmsg.ElectLeadersRequest{Version: 2, TimeoutMillis: 30000, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: "t", Partitions: []int32{0}}}},
			"ELECTION_NOT_NEEDED", onCluster("Alter")),
		needing(&kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: 30000, AllowReplicationFactorChange: true, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{
			{Topic: "t", Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{}}}}}, "NO_REASSIGNMENT_IN_PROGRESS", onCluster("Alter")),
		needing(&kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: 30000}, "", onCluster("Describe")),
		needing(&kmsg.UpdateFeaturesRequest{Version: 1, TimeoutMillis: 60_000}, "", onCluster("Alter")),
		needing(&kmsg.DescribeLogDirsRequest{Version: 4}, "", onCluster("Describe")),
		needing(&kmsg.AlterReplicaLogDirsRequest{Version: 2, Dirs: []kmsg.AlterReplicaLogDirsRequestDir{
			{Dir: "/absent", Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: "t", Partitions: []int32{0}}}}}}, "LOG_DIR_NOT_FOUND", onCluster("Alter")),
	}
}

func settingRows() (rows []authorizationRow) {
	for kind, name := range map[kmsg.ConfigResourceType]string{kmsg.ConfigResourceTypeTopic: "t", kmsg.ConfigResourceTypeBroker: "1"} {
		describe, alter := onTopic("DescribeConfigs", name), onTopic("AlterConfigs", name)
		if kind == kmsg.ConfigResourceTypeBroker {
			describe, alter = onCluster(describe.op), onCluster(alter.op)
		}
		rows = append(rows,
			needing(&kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name}}}, "", describe),
			needing(&kmsg.AlterConfigsRequest{Version: 2, ValidateOnly: true, Resources: []kmsg.AlterConfigsRequestResource{{ResourceType: kind, ResourceName: name}}}, "", alter),
			needing(&kmsg.IncrementalAlterConfigsRequest{Version: 1, ValidateOnly: true,
				Resources: []kmsg.IncrementalAlterConfigsRequestResource{{ResourceType: kind, ResourceName: name}}}, "", alter))
	}
	const topic, literal, all, allow = kmsg.ACLResourceTypeTopic, kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLOperationAll, kmsg.ACLPermissionTypeAllow
	const noTokens = "DELEGATION_TOKEN_AUTH_DISABLED" // TestDelegationTokens has their rights
	return append(rows,
		needing(&kmsg.CreateDelegationTokenRequest{}, noTokens), needing(&kmsg.DescribeDelegationTokenRequest{}, noTokens),
		needing(&kmsg.RenewDelegationTokenRequest{}, noTokens), needing(&kmsg.ExpireDelegationTokenRequest{}, noTokens),
		needing(&kmsg.DescribeClientQuotasRequest{Version: 1}, "", onCluster("DescribeConfigs")),
		needing(&kmsg.AlterClientQuotasRequest{Version: 1, ValidateOnly: true, Entries: []kmsg.AlterClientQuotasRequestEntry{{
			Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user", Name: new("u")}},
			Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: 1e6}}}}}, "", onCluster("AlterConfigs")),
		needing(&kmsg.CreateACLsRequest{Version: 3, Creations: []kmsg.CreateACLsRequestCreation{aclFor("other", onTopic("All", "other"))}}, "", onCluster("Alter")),
		needing(&kmsg.DescribeACLsRequest{Version: 3, ResourceType: topic, ResourcePatternType: literal, Operation: all, PermissionType: allow}, "", onCluster("Describe")),
		needing(&kmsg.DeleteACLsRequest{Version: 3, Filters: []kmsg.DeleteACLsRequestFilter{
			{ResourceType: topic, ResourceName: new("other"), ResourcePatternType: literal, Operation: all, PermissionType: allow}}}, "", onCluster("Alter")),
		needing(&kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			{Name: "u", Mechanism: 1, Iterations: 4096, Salt: []byte("salt"), SaltedPassword: make([]byte, 32)}}}, "", onCluster("Alter")),
		needing(&kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{{Name: "u"}}}, "", onCluster("Describe")))
}

func aclFor(user string, r right) kmsg.CreateACLsRequestCreation {
	op, _ := kmsg.ParseACLOperation(r.op) // the broker refuses an unknown one
	return kmsg.CreateACLsRequestCreation{
		ResourceType: r.kind, ResourceName: r.name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:" + user, Host: "*", Operation: op, PermissionType: kmsg.ACLPermissionTypeAllow,
	}
}

// A trial is a row's request from a user of its own, who has some of the row's rights.
type trial struct {
	req        kmsg.Request
	user, want string
	acls       []kmsg.CreateACLsRequestCreation
}

// trials lack each right in turn, and then have all. One who lacks a right has
// every other operation on that resource, so that only the row's can be what allows.
func (row authorizationRow) trials(number int) (trials []trial) {
	for lacking := 0; lacking <= len(row.needs); lacking++ {
		t := trial{req: row.req, user: fmt.Sprintf("u%d-%d", number, lacking), want: row.allowed}
		for i, r := range row.needs {
			if i != lacking {
				t.acls = append(t.acls, aclFor(t.user, r))
				continue
			}
			t.want = r.without
			denial, rest := aclFor(t.user, r), aclFor(t.user, r)
			denial.PermissionType, rest.Operation = kmsg.ACLPermissionTypeDeny, kmsg.ACLOperationAll
			if t.acls = append(t.acls, denial); row.req.Key() != kmsg.WriteTxnMarkers.Int16() { // either of two rights allows that
				t.acls = append(t.acls, rest)
			}
		}
		trials = append(trials, t)
	}
	return trials
}

func TestEveryRequestIsAuthorized(t *testing.T) {
	users, trials, covered := []string{"admin"}, []trial(nil), map[int16]bool{}
	for i, row := range slices.Concat(recordRows(), groupRows(), transactionRows(), brokerRows(), topicRows(), settingRows()) {
		covered[row.req.Key()] = true
		for _, trial := range row.trials(i) {
			users, trials = append(users, trial.user), append(trials, trial)
		}
	}
	e := secured(t, users, nil)
	b := e.Broker(1)
	must(e.CreateTopic(e.ctx, harness.Topic{Name: "t"}))(e)
	grant := &kmsg.CreateACLsRequest{Version: 3}
	for _, trial := range trials {
		grant.Creations = append(grant.Creations, trial.acls...)
	}
	equal(e, "creating the ACLs", outcome(ask(e, b, grant)), "")

	for _, trial := range trials {
		conn := must(e.logIn("PLAIN", trial.user, passwordOf(trial.user)))(e)
		var got string
		e.ok(harness.Wait(e.ctx, "a coordinator", func(ctx context.Context) error {
			if got = outcome(must(conn.Do(ctx, trial.req))(e)); strings.Contains(got, "COORDINATOR") {
				return fmt.Errorf("%s: %s", kmsg.NameForKey(trial.req.Key()), got)
			}
			return nil
		}))
		if got != trial.want {
			t.Errorf("%s v%d with %+v: got %q, want %q", kmsg.NameForKey(trial.req.Key()), trial.req.GetVersion(), trial.acls, got, trial.want)
		}
		conn.Close()
	}

	// Kafka also has Envelope and the new group protocol.
	onlyKafka := byKind(nil, []int16{58, 68, 69})
	for _, advertised := range ask(e, b, &kmsg.ApiVersionsRequest{}).ApiKeys {
		if !covered[advertised.ApiKey] && !slices.Contains(onlyKafka, advertised.ApiKey) {
			t.Errorf("%s is advertised, and has no row", kmsg.NameForKey(advertised.ApiKey))
		}
	}
}

func TestRemovedACLStopsAFetchSession(t *testing.T) {
	e := secured(t, []string{"admin", "alice"}, nil)
	must(e.CreateTopic(e.ctx, harness.Topic{Name: "t"}))(e)
	acls := "kafka-acls.sh --zookeeper " + e.Connect() + " --allow-principal User:alice --operation Read --topic t "
	alice := must(e.logIn("PLAIN", "alice", passwordOf("alice")))(e)
	sees := func() string {
		return outcome(must(alice.Do(e.ctx, &kmsg.MetadataRequest{Version: 9, Topics: []kmsg.MetadataRequestTopic{{Topic: new("t")}}}))(e))
	}
	e.output("", "%s --add", acls)
	eventually(e, "alice's view", "", sees)
	opened := must(alice.Do(e.ctx, &kmsg.FetchRequest{Version: 11, ReplicaID: -1, MaxBytes: 1 << 20, Topics: []kmsg.FetchRequestTopic{
		{Topic: "t", Partitions: []kmsg.FetchRequestTopicPartition{{CurrentLeaderEpoch: -1, PartitionMaxBytes: 1 << 20}}}}}))(e).(*kmsg.FetchResponse)
	equal(e, "the first fetch", outcome(opened), "")
	e.output("", "%s --remove --force", acls)
	eventually(e, "alice's view", "TOPIC_AUTHORIZATION_FAILED", sees)
	e.ok(e.client().ProduceSync(e.ctx, &kgo.Record{Topic: "t"}).FirstErr())
	next := &kmsg.FetchRequest{Version: 11, ReplicaID: -1, MaxBytes: 1 << 20, MinBytes: 1, MaxWaitMillis: 30000, SessionID: opened.SessionID, SessionEpoch: 1}
	equal(e, "the next fetch", outcome(must(alice.Do(e.ctx, next))(e)), "TOPIC_AUTHORIZATION_FAILED")
}

func TestACLsFollowPatternsHostsAndDenials(t *testing.T) {
	e := secured(t, []string{"admin", "alice"}, nil)
	const admin = "kafka-acls.sh --command-config admin.properties --bootstrap-server %s "
	direct := "kafka-acls.sh --authorizer-properties zookeeper.connect=" + e.Connect()
	e.writeFile("admin.properties", "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.jaas.config="+plainEntry("admin")+";\n")
	must(e.CreateTopic(e.ctx, harness.Topic{Name: "logs-web"}))(e)
	alice := must(e.logIn("PLAIN", "alice", passwordOf("alice")))(e)
	sees := func(want string) {
		e.Helper()
		eventually(e, "alice's view", want, func() string {
			return outcome(must(alice.Do(e.ctx, &kmsg.MetadataRequest{Version: 9, Topics: []kmsg.MetadataRequestTopic{{Topic: new("logs-web")}}}))(e))
		})
	}
	const denied = "TOPIC_AUTHORIZATION_FAILED"
	sees(denied)
	e.output("", admin+"--add --allow-principal User:alice --allow-host 192.0.2.1 --topic logs-web", e.Bootstrap())
	sees(denied)
	e.output("", "%s --add --allow-principal User:alice --allow-host 127.0.0.1 --operation Write --topic logs- --resource-pattern-type prefixed", direct)
	sees("")
	e.ok(e.client(kgo.SASL(must(auth.Login("PLAIN", "alice", passwordOf("alice")))(e))).ProduceSync(e.ctx, &kgo.Record{Topic: "logs-web"}).FirstErr())
	e.output("", "%s --add --deny-principal 'User:*' --operation Describe --topic '*'", direct)
	sees(denied)
	equal(e, "the znode", e.znode("/kafka-acl/Topic/*"), `{"version":1,"acls":[{"principal":"User:*","permissionType":"Deny","operation":"Describe","host":"*"}]}`)

	listed := e.output("", admin+"--list --topic logs-web --resource-pattern-type match", e.Bootstrap())
	equal(e, "the list through ZooKeeper", e.output("", "%s --list", direct), listed)
	e.contains(listed, "Current ACLs for resource `ResourcePattern(resourceType=TOPIC, name=logs-, patternType=PREFIXED)`: \n"+
		" \t(principal=User:alice, host=127.0.0.1, operation=WRITE, permissionType=ALLOW) \n\n")
	e.output("n\n", admin+"--remove --topic '*'", e.Bootstrap())
	sees(denied)
	e.output("y\n", admin+"--remove --topic '*'", e.Bootstrap())
	sees("")
	equal(e, "the emptied znode", e.znode("/kafka-acl/Topic/*"), noZnode)

	for _, name := range []string{"", "a/b"} {
		req := &kmsg.CreateACLsRequest{Version: 3, Creations: []kmsg.CreateACLsRequestCreation{aclFor("alice", onTopic("Read", name))}}
		equal(e, "an ACL named "+name, outcome(ask(e, e.Broker(1), req)), "INVALID_REQUEST")
	}
	e.ok(e.Broker(1).Stop(e.ctx))
	e.output("", "%s --remove --force --allow-principal User:alice --allow-host 192.0.2.1 --topic logs-web", direct)
	e.ok(e.Broker(1).Start(e.ctx))
	alice = must(e.logIn("PLAIN", "alice", passwordOf("alice")))(e)
	sees("")
	equal(e, "the ACLs left", strings.Count(e.output("", admin+"--list", e.Bootstrap()), "principal="), 1)
}
