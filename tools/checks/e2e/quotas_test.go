package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// dialAs connects with a client id of its own, which has the quotas.
func (e *env) dialAs(b *harness.Broker, quotas string) *harness.Conn {
	e.Helper()
	conn := e.dial(b)
	conn.ClientID = e.name()
	e.output("", "kafka-configs.sh --bootstrap-server %s --alter --client %s --add-config %s", b.Addr, conn.ClientID, quotas)
	return conn
}

func TestRequestPercentageCountsWorkButNotWaiting(t *testing.T) {
	e := shared(t)
	topic := e.topic(harness.Topic{Partitions: 1, Replicas: 1})
	poller := e.dialAs(topic.leader, "request_percentage=5")
	conn := e.dialAs(topic.leader, "request_percentage=0.00001")
	var sent time.Time
	eventually(e, "a throttle time of one window", 1000, func() int32 {
		sent = time.Now()
		return ask(e, conn, metadataRequest(9, topic.name)).ThrottleMillis
	})
	must(conn.Send(topic.produceRequest(plain("a"), acks(0))))(e)
	equal(e, "a write's throttle time", ask(e, conn, topic.produceRequest(plain("b"))).ThrottleMillis, 1000)
	e.assert(time.Since(sent) > 900*time.Millisecond, "the connection was read again after %s", time.Since(sent))
	equal(e, "another client's", ask(e, topic.leader, metadataRequest(9, topic.name)).ThrottleMillis, 0)
	equal(e, "a long poll's", ask(e, poller, topic.fetchRequest(2, waiting(1500*time.Millisecond))).ThrottleMillis, 0)
}

func TestAConsumerOverItsQuotaGetsNothingOnANewConnection(t *testing.T) {
	e := shared(t)
	topic := e.topic(harness.Topic{Partitions: 1, Replicas: 1})
	topic.write(plain(string(make([]byte, 100_000))))
	id := e.dialAs(topic.leader, "consumer_byte_rate=100").ClientID
	eventually(e, "an empty reply with a throttle time", true, func() bool {
		conn := e.dial(topic.leader)
		conn.ClientID = id
		reply := ask(e, conn, topic.fetchRequest(0))
		return reply.ThrottleMillis > 0 && len(reply.Topics) == 0
	})
}

func TestControllerMutationRate(t *testing.T) {
	e := shared(t)
	controller := e.controller()
	kept := e.topic(harness.Topic{Partitions: 1, Replicas: 1})
	id := e.dialAs(controller, "controller_mutation_rate=0.001").ClientID
	fresh := func() *harness.Conn { // a throttled connection is not read
		conn := e.dial(controller)
		conn.ClientID = id
		return conn
	}
	create := func(version int16, validateOnly bool) *kmsg.CreateTopicsResponse {
		return ask(e, fresh(), &kmsg.CreateTopicsRequest{Version: version, TimeoutMillis: 60_000, ValidateOnly: validateOnly,
			Topics: []kmsg.CreateTopicsRequestTopic{{Topic: e.name(), NumPartitions: 1, ReplicationFactor: 1}}})
	}
	var refused *kmsg.CreateTopicsResponse
	eventually(e, "a refusal", kerr.ThrottlingQuotaExceeded.Code, func() int16 {
		refused = create(6, false)
		return refused.Topics[0].ErrorCode
	})
	e.assert(refused.ThrottleMillis > 800_000 && refused.ThrottleMillis <= 989_000, "one partition costs %d ms", refused.ThrottleMillis)
	equal(e, "the refused topic", e.znode("/brokers/topics/"+refused.Topics[0].Topic), noZnode)
	e.code("validating", create(6, true).Topics[0].ErrorCode, nil)

	grow := &kmsg.CreatePartitionsRequest{Version: 3, TimeoutMillis: 60_000, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: kept.name, Count: 2}}}
	remove := &kmsg.DeleteTopicsRequest{Version: 5, TimeoutMillis: 60_000, TopicNames: []string{kept.name}}
	e.code("adding partitions", ask(e, fresh(), grow).Topics[0].ErrorCode, kerr.ThrottlingQuotaExceeded)
	e.code("deleting", ask(e, fresh(), remove).Topics[0].ErrorCode, kerr.ThrottlingQuotaExceeded)

	grow.Version, remove.Version = 2, 4
	created, grown, removed := create(5, false), ask(e, fresh(), grow), ask(e, fresh(), remove)
	equal(e, "old clients' errors", []int16{created.Topics[0].ErrorCode, grown.Topics[0].ErrorCode, removed.Topics[0].ErrorCode}, []int16{0, 0, 0})
	thousands := func(millis int32) int32 { return (millis + 500_000) / 1_000_000 }
	equal(e, "their waits in 1,000 s", []int32{thousands(created.ThrottleMillis), thousands(grown.ThrottleMillis), thousands(removed.ThrottleMillis)}, []int32{2, 3, 5})
}

func TestATopicMadeOnFirstUseCountsAsAMutation(t *testing.T) {
	e := own(t, harness.Options{Brokers: 1})
	b := e.Brokers[0]
	e.output("", "kafka-configs.sh --bootstrap-server %s --alter --client-defaults --add-config controller_mutation_rate=0.001", b.Addr)
	eventually(e, "a refusal of a client's first CreateTopics", kerr.ThrottlingQuotaExceeded.Code, func() int16 {
		conn := e.dial(b)
		conn.ClientID = e.name()
		first := metadataRequest(9, e.name())
		first.AllowAutoTopicCreation = true
		equal(e, "the throttle time of a first use", ask(e, conn, first).ThrottleMillis, 0)
		return ask(e, conn, &kmsg.CreateTopicsRequest{Version: 6, TimeoutMillis: 60_000,
			Topics: []kmsg.CreateTopicsRequestTopic{{Topic: e.name(), NumPartitions: 1, ReplicationFactor: 1}}}).Topics[0].ErrorCode
	})
}

func TestKafka2DefaultQuotas(t *testing.T) {
	e := own(t, harness.Options{Brokers: 1, Settings: settings{"quota.producer.default": "1000", "quota.consumer.default": "100"}})
	if e.Brokers[0].Kind != harness.Zurau {
		t.Skip("Kafka 3 does not read them")
	}
	topic := e.topic(harness.Topic{Partitions: 1, Replicas: 1})
	written := ask(e, e.dial(topic.leader), topic.produceRequest(plain(string(make([]byte, 100_000)))))
	e.assert(written.ThrottleMillis > 60_000, "100 s' worth of writes wait %d ms", written.ThrottleMillis)
	read := ask(e, e.dial(topic.leader), topic.fetchRequest(0))
	e.assert(read.ThrottleMillis > 600_000, "1,000 s' worth of reads wait %d ms", read.ThrottleMillis)
}

// served reports whether a connection gets an answer. It is false also for one that has not been accepted in time.
func served(e *env, conn *harness.Conn, within time.Duration) bool {
	ctx, cancel := context.WithTimeout(e.ctx, within)
	defer cancel()
	_, err := conn.Request(ctx, &kmsg.ApiVersionsRequest{})
	return err == nil
}

func TestConnectionRateOfAnAddress(t *testing.T) {
	e := own(t, harness.Options{Brokers: 1})
	b := e.Brokers[0]
	old := e.dial(b)
	e.assert(served(e, old, longWait), "no answer")
	e.output("", "kafka-configs.sh --bootstrap-server %s --alter --ip-defaults --add-config connection_creation_rate=1000", b.Addr)
	e.output("", "kafka-configs.sh --zookeeper %s --alter --ip 127.0.0.1 --add-config connection_creation_rate=0", e.Connect())
	eventually(e, "new connections to be closed", false, func() bool { return served(e, e.dial(b), longWait) })

	alter := func(host string, op kmsg.AlterClientQuotasRequestEntryOp) int16 {
		op.Key = "connection_creation_rate"
		return ask(e, old, &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
			Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "ip", Name: &host}}, Ops: []kmsg.AlterClientQuotasRequestEntryOp{op},
		}}}).Entries[0].ErrorCode
	}
	e.code("no address", alter("a b", kmsg.AlterClientQuotasRequestEntryOp{Value: 1}), kerr.InvalidRequest)
	e.code("a fraction", alter("127.0.0.1", kmsg.AlterClientQuotasRequestEntryOp{Value: 1.5}), kerr.InvalidRequest)
	e.code("removing it", alter("127.0.0.1", kmsg.AlterClientQuotasRequestEntryOp{Remove: true}), nil)
	eventually(e, "new connections to be served", true, func() bool { return served(e, e.dial(b), longWait) })
}

func TestConnectionLimitsOfAListener(t *testing.T) {
	e := unstarted(t, harness.Options{Brokers: 1})
	b := e.Brokers[0]
	delete(b.Settings, "advertised.listeners")
	b.Settings["listeners"] += ",OUTER://127.0.0.1:0"
	b.Settings["listener.security.protocol.map"] = "PLAINTEXT:PLAINTEXT,OUTER:PLAINTEXT"
	b.Settings["listener.name.outer.max.connections"] = "1"
	b.Settings["quota.window.num"] = "2"
	e.ok(e.Start(e.ctx))
	outer := must(b.Registration(e.ctx))(e).Endpoints[1]
	dial := func() *harness.Conn {
		conn := must(harness.Dial(e.ctx, fmt.Sprint(outer.Host, ":", outer.Port)))(e)
		e.Cleanup(func() { conn.Close() })
		return conn
	}
	alter := func(settings string) harness.Result {
		return e.shell("", "kafka-configs.sh --bootstrap-server %s --alter --broker-defaults --add-config %s", b.Addr, settings)
	}

	first := dial()
	e.assert(served(e, first, longWait), "the first connection has no answer")
	second := dial()
	reply := send(e, second, &kmsg.ApiVersionsRequest{})
	e.ok(second.SetReadDeadline(time.Now().Add(300 * time.Millisecond)))
	_, err := second.Read(make([]byte, 1))
	e.assert(errors.Is(err, os.ErrDeadlineExceeded), "a connection past the limit must wait: %v", err)
	e.assert(alter("listener.name.outer.max.connections=0").Status != 0, "a limit of 0 was taken")
	equal(e, "raising the limit", alter("listener.name.outer.max.connections=100,listener.name.outer.max.connection.creation.rate=5").Status, 0)
	reply()

	began := time.Now()
	for range 12 {
		conn := dial()
		e.assert(served(e, conn, longWait), "a connection past the rate has no answer")
		e.ok(conn.Close())
	}
	e.assert(time.Since(began) > 800*time.Millisecond, "12 connections took only %s", time.Since(began))
}
