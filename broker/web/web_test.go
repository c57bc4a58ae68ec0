package web_test

import (
	"fmt"
	"html"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zurau-mq/zurau/broker/embedded"
)

const hostile = `<img src=x onerror="alert(1)">&/ ?`

// site is a cluster, seen through the HTTP port of broker 1.
type site struct {
	*embedded.Cluster
	t      *testing.T
	client *kgo.Client
	admin  *kadm.Client
	user   *url.Userinfo // the HTTP login, if any
}

func startEmptySite(t *testing.T, brokers int, settings map[string]string) site {
	t.Parallel()
	return openSite(t, embedded.Options{Brokers: brokers}, settings)
}

func openSite(t *testing.T, options embedded.Options, settings map[string]string) site {
	all := map[string]string{"http.listener": "127.0.0.1:0", "offsets.topic.num.partitions": "1"}
	maps.Copy(all, settings)
	options.BrokerSettings = func(int32) map[string]string { return all }
	cluster, err := embedded.Start(t.Context(), options)
	s := site{Cluster: cluster, t: t}
	s.must(err)
	t.Cleanup(func() { s.must(cluster.Close()) })
	s.client = s.connect()
	s.admin = kadm.NewClient(s.client)
	return s
}

// startSite starts a cluster whose topic "t" holds 10 records in the first of 150 partitions,
// of which the hostile group has read 4.
func startSite(t *testing.T, brokers int, settings map[string]string) site {
	s := startEmptySite(t, brokers, settings)
	_, err := s.admin.CreateTopic(t.Context(), 150, int16(min(brokers, 3)), nil, "t")
	s.must(err)
	s.produce("t", 10, "secret")
	s.commit(hostile, "t", 4)
	return s
}

func (s site) connect(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(s.Addrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(20*time.Millisecond), kgo.ProducerBatchCompression(kgo.NoCompression()))...)
	s.must(err)
	s.t.Cleanup(client.Close)
	return client
}

func (s site) produce(topic string, records int, value string) {
	for range records {
		s.must(s.client.ProduceSync(s.t.Context(), &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr())
	}
}

func (s site) commit(group, topic string, offset int64) {
	s.must(s.admin.CommitAllOffsets(s.t.Context(), group, kadm.Offsets{topic: {0: {Topic: topic, At: offset}}}))
}

func (s site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// get returns the status code and the body from broker 1, with tags replaced by spaces.
func (s site) get(path string, change ...func(*http.Request)) string {
	req, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, s.Broker(1).StatusURL()+path, nil)
	s.must(err)
	req.URL.User = s.user
	for _, apply := range change {
		apply(req)
	}
	resp, err := http.DefaultClient.Do(req)
	s.must(err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	s.must(err)
	if strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html") {
		body = []byte(html.UnescapeString(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(string(body), " ")))
	}
	return fmt.Sprint(resp.StatusCode, " ", strings.Join(strings.Fields(string(body)), " "))
}

// shows waits until a page holds all of the texts.
func (s site) shows(path string, texts ...string) string {
	s.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		page := s.get(path)
		i := slices.IndexFunc(texts, func(text string) bool { return !strings.Contains(page, text) })
		if i < 0 {
			return page
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("%s lacks %q:\n%s", path, texts[i], page)
		}
	}
}

func TestProbesAndMetrics(t *testing.T) {
	s := startSite(t, 1, nil)
	s.shows("/healthz", "200 ok")
	s.shows("/readyz", "200 ok")
	s.shows("/debug/pprof/goroutine?debug=1", "goroutine profile")
	s.shows("/debug/pprof/cmdline", "404 ")
	metrics := s.shows("/metrics", fmt.Sprintf(`zurau_group_lag{group=%q,topic="t"} 6`, hostile), "go_goroutines", "zurau_controller_active 1")

	for _, file := range []string{"../../docs/alerts.yaml", "../../docs/monitoring.md"} {
		text, err := os.ReadFile(file)
		s.must(err)
		for _, name := range regexp.MustCompile(`zurau_[a-z_]+`).FindAllString(string(text), -1) {
			if !regexp.MustCompile(` ` + name + `[ {]`).MatchString(metrics) {
				t.Errorf("%s names %s, which is not served", file, name)
			}
		}
	}
}

func TestNamesNeedALogin(t *testing.T) {
	as := func(user, password string) func(*http.Request) {
		return func(r *http.Request) { r.SetBasicAuth(user, password) }
	}
	nothing := func(*http.Request) {}
	login := map[string]string{"http.username": "ops", "http.password": "pw"}
	for name, c := range map[string]struct {
		settings      map[string]string
		request       func(*http.Request)
		page, metrics string
	}{
		"on loopback":             {nil, nothing, "200", "200"},
		"under a foreign name":    {nil, func(r *http.Request) { r.Host = "example.com" }, "403", "200"},
		"on every interface":      {map[string]string{"http.listener": ":0"}, nothing, "403", "200"},
		"without the login":       {login, nothing, "401", "200"},
		"with the wrong password": {login, as("ops", "p"), "401", "401"},
		"with the wrong user":     {login, as("", "pw"), "401", "401"},
		"with the login":          {login, as("ops", "pw"), "200", "200"},
	} {
		t.Run(name, func(t *testing.T) {
			s := startSite(t, 1, c.settings)
			for path, want := range map[string]string{
				"/": c.page, "/topic?name=t": c.page, "/debug/pprof/heap": c.page, "/metrics": c.metrics, "/healthz": "200", "/readyz": "200",
			} {
				got := s.get(path, c.request)
				if got[:3] != want {
					t.Errorf("%s answers %s, want %s", path, got[:3], want)
				}
				if named := strings.Contains(got, "onerror"); (path == "/" || path == "/metrics") && named != (c.page == "200") {
					t.Errorf("%s names the group: %t", path, named)
				}
			}
		})
	}
}

func TestBrokerThatIdentifiesClientsNeedsALogin(t *testing.T) {
	const stores = "../../tools/checks/harness/tlscases/stores/"
	for name, c := range map[string]struct{ protocol, clientAuth, want string }{
		"SASL":                  {"SASL_PLAINTEXT", "none", "403 This needs a login, because the broker asks clients"},
		"required certificates": {"SSL", "required", "403 "},
		"optional certificates": {"SSL", "requested", "403 "},
		"encryption alone":      {"SSL", "none", "200 "},
	} {
		t.Run(name, func(t *testing.T) {
			s := startSite(t, 1, map[string]string{
				"listeners": "PLAINTEXT://127.0.0.1:0," + c.protocol + "://127.0.0.1:0", "sasl.enabled.mechanisms": "SCRAM-SHA-256",
				"ssl.client.auth": c.clientAuth, "ssl.truststore.location": stores + "ca.pem", "ssl.truststore.type": "PEM",
				"ssl.keystore.location": stores + "broker.p12", "ssl.keystore.type": "PKCS12", "ssl.keystore.password": "hunter2",
			})
			s.shows("/", c.want)
			if named := strings.Contains(s.shows("/metrics", "200 "), "onerror"); named != (c.want == "200 ") {
				t.Errorf("the metrics name the group: %t", named)
			}
		})
	}
}
