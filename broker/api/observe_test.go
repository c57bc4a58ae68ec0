package api_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/embedded"
	"github.com/zurau-mq/zurau/broker/traffic"
	"github.com/zurau-mq/zurau/net/client"
)

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// observedBroker returns a new broker, and a connection to it with the client id "tester".
func observedBroker(t *testing.T, opts embedded.Options) (*embedded.Cluster, *client.Conn) {
	t.Parallel()
	cluster, err := embedded.Start(t.Context(), opts)
	noError(t, err)
	t.Cleanup(func() { _ = cluster.Close() }) // other tests check the shutdown
	conn, err := client.Dialer{ClientID: "tester"}.Dial(t.Context(), cluster.Addrs()[0])
	noError(t, err)
	t.Cleanup(conn.Close)
	return cluster, conn
}

func TestRefusedWritesAreCountedAndFewAreLogged(t *testing.T) {
	log, logged := logtest.NewNullLogger()
	cluster, conn := observedBroker(t, embedded.Options{Log: log, Settings: map[string]string{"http.listener": "127.0.0.1:0"}})
	began := time.Now()
	for i := range 500 {
		topic := kmsg.ProduceRequestTopic{Topic: fmt.Sprint("invented", i), Partitions: []kmsg.ProduceRequestTopicPartition{{}}}
		_, err := conn.Do(t.Context(), &kmsg.ProduceRequest{Version: 7, Acks: 1, Topics: []kmsg.ProduceRequestTopic{topic}})
		noError(t, err)
	}
	resp, err := http.Get(cluster.Broker(1).StatusURL() + "/metrics")
	noError(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	noError(t, err)
	for _, want := range []string{
		"zurau_refused_writes_total 500", `zurau_request_seconds_count{request="Produce"} 500`,
		`kafka_network_requestmetrics_errors_total{request="Produce",error="UNKNOWN_TOPIC_OR_PARTITION"} 500`,
		`kafka_network_requestmetrics_requests_total{request="Produce",version="7"} 500`,
	} {
		if !strings.Contains(string(body), "\n"+want+"\n") {
			t.Errorf("the metrics lack %s", want)
		}
	}
	if strings.Contains(string(body), "invented") {
		t.Error("a topic that does not exist has series")
	}
	lines := 0
	for _, e := range logged.AllEntries() {
		if e.Message == "write refused" && e.Level == logrus.WarnLevel && e.Data["client_id"] == "tester" && e.Data["error"] == "UNKNOWN_TOPIC_OR_PARTITION" {
			lines++
		}
	}
	if lines < 10 || lines > 11+int(time.Since(began).Seconds()) {
		t.Errorf("%d lines", lines)
	}
}

func TestTrafficIsReportedOnlyToThoseWhoMayDescribeTheCluster(t *testing.T) {
	_, conn := observedBroker(t, embedded.Options{Settings: map[string]string{
		"authorizer.class.name": "kafka.security.authorizer.AclAuthorizer", "allow.everyone.if.no.acl.found": "true",
	}})
	w := traffic.Watcher{Ask: func(ctx context.Context, _ int32, req kmsg.Request) (kmsg.Response, error) { return conn.Do(ctx, req) }}
	w.Next(t.Context(), []int32{1})
	if top := w.Next(t.Context(), []int32{1}); len(top.Clients) == 0 || top.Clients[0].Name != "tester" {
		t.Fatalf("before any ACL: %+v", top)
	}
	_, err := conn.Do(t.Context(), &kmsg.CreateACLsRequest{Version: 1, Creations: []kmsg.CreateACLsRequestCreation{{
		ResourceType: kmsg.ACLResourceTypeCluster, ResourceName: "kafka-cluster", ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:ops", Host: "*", Operation: kmsg.ACLOperationDescribe, PermissionType: kmsg.ACLPermissionTypeAllow,
	}}})
	noError(t, err)
	if top := w.Next(t.Context(), []int32{1}); len(top.Missing) != 1 || !errors.Is(top.Missing[0].Err, kerr.ClusterAuthorizationFailed) {
		t.Errorf("without the right: %+v", top)
	}
}
