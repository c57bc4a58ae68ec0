package metrics_test

import (
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zurau-mq/zurau/broker/embedded"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func TestWhatIsServedAndToWhom(t *testing.T) {
	cluster := must(embedded.Start(t.Context(), embedded.Options{Release: "1.2.3", Settings: map[string]string{
		"http.listener": "127.0.0.1:0", "http.username": "ops", "http.password": "pw", "log.cleaner.enable": "false",
	}}))(t)
	defer func() { _ = cluster.Close() }() // other tests check the shutdown
	client := must(kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...), kgo.DefaultProduceTopic("payroll"), kgo.ProducerBatchCompression(kgo.NoCompression())))(t)
	defer client.Close()
	must(kadm.NewClient(client).CreateTopic(t.Context(), 1, 1, map[string]*string{"cleanup.policy": new("compact"), "segment.bytes": new("1000")}, "payroll"))(t)
	for range 3 {
		must(client.ProduceSync(t.Context(), kgo.KeySliceRecord([]byte("k"), make([]byte, 600))).First())(t)
	}
	scrape := func(login bool) string {
		req := must(http.NewRequestWithContext(t.Context(), http.MethodGet, cluster.Broker(1).StatusURL()+"/metrics", nil))(t)
		if login {
			req.SetBasicAuth("ops", "pw")
		}
		resp := must(http.DefaultClient.Do(req))(t)
		defer resp.Body.Close()
		return string(must(io.ReadAll(resp.Body))(t))
	}

	open, all := scrape(false), scrape(true)
	if strings.Contains(open, "payroll") || !strings.Contains(open, "\nkafka_server_brokertopicmetrics_messagesin_total 3\n") {
		t.Errorf("without the login:\n%s", open)
	}
	for _, want := range []string{
		`kafka_server_brokertopicmetrics_messagesin_total{topic="payroll"} 3`, `kafka_log_log_size{topic="payroll",partition="0"} 2013`,
		"zurau_log_cleaner_backlog_bytes 1342", "kafka_log_logcleanermanager_max_dirty_percent 100", `version="1.2.3"} 1`,
	} {
		if !strings.Contains(all, want+"\n") {
			t.Errorf("the metrics lack %s", want)
		}
	}

	page := strings.NewReplacer("`RM_", "`kafka_server_replicamanager_", "`KC_", "`kafka_controller_kafkacontroller_",
		"`BT_", "`kafka_server_brokertopicmetrics_", "`RQ_", "`kafka_network_requestmetrics_").Replace(string(must(os.ReadFile("../../docs/monitoring.md"))(t)))
	for _, name := range regexp.MustCompile(`kafka_[a-z]+_[a-z]+_[a-z_]+`).FindAllString(page, -1) {
		if !strings.Contains(all, "\n# TYPE "+name+" ") {
			t.Errorf("the manual names %s, which is not served", name)
		}
	}
}
