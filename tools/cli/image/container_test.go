package image

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/zurau-mq/zurau/broker/config"
)

func TestWhatTheBrokerGets(t *testing.T) {
	const mountinfo = "proc/self/mountinfo"
	named := func(target string) string { return "2 1 8:1 /var/lib/docker/volumes/mine/_data " + target + " rw\n" }
	unnamed := func(target string) string { return strings.Replace(named(target), "mine", strings.Repeat("0f", 32), 1) }
	type files = map[string]string
	for name, c := range map[string]struct {
		env   string
		files files
		want  string // KEY=VALUE ..., or a part of the error
	}{
		"nothing":             {want: "log.dirs=/data/broker listeners=PLAINTEXT://:9092 http.listener=:8080"},
		"advertised ports":    {env: "KAFKA_ADVERTISED_LISTENERS=A://kafka:29092,B://[::1]:9092", want: "listeners=A://:29092,B://:9092"},
		"Bitnami's port":      {env: "KAFKA_CFG_ADVERTISED_LISTENERS=PLAINTEXT://localhost:1", want: "listeners=PLAINTEXT://:9092"},
		"own settings":        {env: "KAFKA_LISTENERS=A://x:1 KAFKA_CFG_LOG_DIR=/x ZURAU_HTTP_LISTENER=", want: "listeners=A://x:1 log.dirs= log.dir=/x http.listener="},
		"Confluent's volume":  {files: files{mountinfo: unnamed("/data") + named("/var/lib/kafka/data")}, want: "log.dirs=/var/lib/kafka/data"},
		"Bitnami's volume":    {files: files{mountinfo: unnamed("/var/lib/kafka/data") + named("/bitnami")}, want: "log.dirs=/bitnami/kafka/data"},
		"two volumes":         {files: files{mountinfo: named("/data") + named("/bitnami")}, want: "KAFKA_LOG_DIRS"},
		"data outranks mount": {files: files{mountinfo: named("/data"), "var/lib/kafka/data/meta.properties": ""}, want: "log.dirs=/var/lib/kafka/data"},
		"data left behind":    {env: "KAFKA_LOG_DIRS=/x", files: files{"data/broker/meta.properties": ""}, want: "/data/broker has"},
		"mounted settings":    {files: files{"bitnami/kafka/config/server.properties": "log.dirs=/y"}, want: "log.dirs=/y"},
		"Confluent's secrets": {
			env: "KAFKA_SSL_TRUSTSTORE_CREDENTIALS=word", files: files{"etc/kafka/secrets/word": "\ufeffsesame\r\n"}, want: "ssl.truststore.password=sesame",
		},
		"Bitnami's PEM": {
			env:   "KAFKA_TLS_TYPE=pem KAFKA_CFG_LISTENERS=SSL://:1 KAFKA_TLS_SSL_CLIENT_AUTH=none",
			files: files{"bitnami/kafka/config/certs/kafka.keystore.pem": "chain", "bitnami/kafka/config/certs/kafka.keystore.key": "key"},
			want:  "ssl.keystore.type=PEM ssl.keystore.key=key ssl.keystore.certificate.chain=chain ssl.client.auth=required listener.name.ssl.ssl.client.auth=none",
		},
		"Bitnami's names":   {env: "KAFKA_CFG_LISTENER_NAME_SASL_SSL_SASL_ENABLED_MECHANISMS=PLAIN", want: "listener.name.sasl_ssl.sasl.enabled.mechanisms=PLAIN"},
		"a missing secret":  {env: "ZURAU_HTTP_PASSWORD_FILE=/no/such", want: "ZURAU_HTTP_PASSWORD_FILE"},
		"too few passwords": {env: "KAFKA_CFG_LISTENERS=SASL_SSL://:1 KAFKA_CLIENT_USERS=a,b KAFKA_CLIENT_PASSWORDS=x", want: "KAFKA_CLIENT_PASSWORDS"},
		"no default password": {
			env: "KAFKA_CFG_LISTENERS=SASL_SSL://:1 KAFKA_CFG_INTER_BROKER_LISTENER_NAME=SASL_SSL KAFKA_CLIENT_PASSWORDS=x", want: "KAFKA_INTER_BROKER_PASSWORD",
		},
		"secured ZooKeeper": {env: "KAFKA_ZOOKEEPER_PROTOCOL=SSL", want: "KAFKA_ZOOKEEPER_PROTOCOL"},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			writeFiles(t, root, files{mountinfo: "1 0 0:1 / / rw\n"})
			writeFiles(t, root, c.files)
			box, err := newContainer(root, strings.Fields(c.env), nil)
			if !strings.Contains(c.want, "=") {
				if err == nil || !strings.Contains(err.Error(), c.want) {
					t.Fatalf("got %v, want an error that names %s", err, c.want)
				}
				return
			}
			if err != nil {
				t.Fatal(err)
			}
			got, err := config.Read(config.Sources{File: box.settingsPath, Environ: box.environ()})
			for pair := range strings.FieldsSeq(c.want) {
				if key, text, _ := strings.Cut(pair, "="); got[key] != text {
					t.Errorf("%s is %q (%v), want %q", key, got[key], err, text)
				}
			}
		})
	}
}

func TestOverridesCountAsGiven(t *testing.T) {
	box, err := newContainer(t.TempDir(), nil, strings.Fields("broker --override log.dirs=/a,/b --override=advertised.listeners=A://x:1"))
	if err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(box.dataDirs, []string{"/a", "/b"}) || box.added["listeners"] != "A://:1" || box.variables[config.ImageHTTPVariable] == "" {
		t.Errorf("got %+v", box)
	}
}

func TestNewDisksGoToTheOwnerOfTheData(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root gives files away")
	}
	root := t.TempDir()
	writeFiles(t, root, map[string]string{"old/meta.properties": "", "mounted/lost+found": ""})
	if err := os.Chown(root+"/old/meta.properties", 1000, 1000); err != nil {
		t.Fatal(err)
	}
	if uid, _, err := claim([]string{root + "/mounted", root + "/old", root + "/missing"}); uid != 1000 || err != nil {
		t.Fatalf("got user %d: %v", uid, err)
	}
	for _, dir := range []string{"/mounted", "/missing"} {
		if info, err := os.Stat(root + dir); err != nil || info.Sys().(*syscall.Stat_t).Uid != 1000 {
			t.Errorf("%s is not user 1000's: %v", dir, err)
		}
	}
}

func writeFiles(t *testing.T, root string, files map[string]string) {
	t.Helper()
	for name, text := range files {
		path := filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
}
