//go:build interop

package interop

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// prometheus is a real one that scrapes a rig's brokers.
type prometheus struct {
	*rig
	addr string
}

func (r *rig) startPrometheus(rules string) prometheus {
	var targets []string
	for _, b := range r.Brokers {
		targets = append(targets, "'"+b.HTTPAddr+"'")
	}
	settings := fmt.Sprintf("global: {scrape_interval: 1s, evaluation_interval: 1s}\nrule_files: [%q]\n"+
		"scrape_configs: [{job_name: zurau, static_configs: [{targets: [%s]}]}]\n", rules, strings.Join(targets, ", "))
	file := filepath.Join(r.Dir, "prometheus.yaml")
	r.ok(os.WriteFile(file, []byte(settings), 0o644))
	p := prometheus{r, fmt.Sprint("127.0.0.1:", must(r.Ports.Reserve(1))(r))}
	r.spawn("prometheus", harness.Command{Args: []string{
		"prometheus", "--config.file=" + file, "--web.listen-address=" + p.addr, "--storage.tsdb.path=" + filepath.Join(r.Dir, "prometheus"),
	}})
	return p
}

// query returns the labels of each series that an expression gives now.
func (p prometheus) query(expression string) (found []map[string]string, err error) {
	body, err := harness.HTTPGet(p.ctx, "http://"+p.addr+"/api/v1/query?query="+url.QueryEscape(expression))
	if err != nil {
		return nil, err
	}
	var reply struct {
		Data struct {
			Result []struct{ Metric map[string]string }
		}
	}
	err = json.Unmarshal(body, &reply)
	for _, series := range reply.Data.Result {
		found = append(found, series.Metric)
	}
	return found, err
}

func (p prometheus) awaitData(expressions ...string) {
	p.Helper()
	p.wait("data in Prometheus", func() (all error) {
		for _, e := range expressions {
			if found, err := p.query(e); len(found) == 0 {
				all = errors.Join(all, fmt.Errorf("nothing for %s", e), err)
			}
		}
		return all
	})
}

// awaitAlerts waits until just these alerts' conditions hold. They need not have held for long enough to fire.
func (p prometheus) awaitAlerts(want ...string) {
	p.Helper()
	p.wait(fmt.Sprint("the alerts ", want), func() error {
		found, err := p.query("count by (alertname) (ALERTS)")
		var got []string
		for _, labels := range found {
			// A busy machine has slow disks, and may have full ones.
			if name := labels["alertname"]; name != "ZurauSlowDisk" && name != "ZurauDiskFilling" && name != "ZurauSlowZooKeeper" {
				got = append(got, name)
			}
		}
		if slices.Sort(got); err == nil && !slices.Equal(got, want) {
			err = fmt.Errorf("there are %v", got)
		}
		return err
	})
}

func dashboardQueries(r *rig) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	r.ok(json.Unmarshal(must(os.ReadFile("../../../docs/dashboard.json"))(r), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.NewReplacer("$job", "zurau", "$__rate_interval", "2m").Replace(target.Expr))
		}
	}
	if len(queries) < 30 {
		r.Fatalf("the dashboard has %d queries", len(queries))
	}
	return queries
}

func TestDashboardAndAlertsInPrometheus(t *testing.T) {
	r := startRig(t, harness.Options{Kinds: []harness.Kind{harness.Zurau, harness.Zurau}, Settings: map[string]string{
		// With these a transaction that no coordinator knows can begin, and counts as hanging after 2 s.
		"transaction.max.timeout.ms": "1000", "transaction.partition.verification.enable": "false",
	}})
	rules := must(filepath.Abs("../../../docs/alerts.yaml"))(r)
	p := r.startPrometheus(rules)
	must(r.CreateTopic(r.ctx, harness.Topic{Name: "t", Assignment: [][]int32{{1, 2}}, Config: map[string]string{"min.insync.replicas": "2"}}))(r)
	r.writeCounted("t", 0, 100, 10, nil)
	r.ok(kadm.NewClient(r.client()).CommitAllOffsets(r.ctx, "g", kadm.Offsets{"t": {0: {Topic: "t", At: 4}}}))
	p.awaitData(append(dashboardQueries(r), "zurau_group_lag == 6")...)
	p.awaitData(regexp.MustCompile(`\b(zurau|kafka)_\w+`).FindAllString(string(must(os.ReadFile(rules))(r)), -1)...)
	p.awaitAlerts()

	stray := batch.NewBuilder(batch.Producer{ID: 77, Transactional: true})
	stray.Add(time.Now().UnixMilli(), nil, nil)
	r.writeBatch("t", 0, stray.Finish(), nil)
	p.awaitAlerts("ZurauTransactionHanging")
	abort := must(harness.Tool("zurau", "transactions", "--bootstrap-server", r.Bootstrap(), "abort", "--topic", "t", "--partition", "0", "--start-offset", "10"))(r)
	must(abort.Output(r.ctx))(r)
	p.awaitAlerts()
	if log := r.Broker(1).Process().Stderr(); !strings.Contains(log, "request=WriteTxnMarkers") {
		t.Errorf("the abort is not logged as a change:\n%s", log)
	}

	r.Broker(2).Kill()
	p.awaitAlerts("ZurauBrokerDown", "ZurauUnderReplicated", "ZurauWritesRefused")
	r.writeCounted("t", 0, 100, 1, kerr.NotEnoughReplicas)
	p.awaitData(`kafka_network_requestmetrics_errors_total{error="NOT_ENOUGH_REPLICAS"}`) // only a second one makes it rise
	r.writeCounted("t", 0, 100, 1, kerr.NotEnoughReplicas)
	p.awaitAlerts("ZurauBrokerDown", "ZurauProducersRefused", "ZurauUnderReplicated", "ZurauWritesRefused")
}
