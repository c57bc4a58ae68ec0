//go:build interop

package interop

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"

	"github.com/zurau-mq/zurau/tools/checks/harness"
)

type service struct {
	Command, Volumes, Ports []string
	Environment             map[string]string
	Healthcheck             struct{ Test []string }

	*container `yaml:"-"`
}

// composeUp starts a compose file's services, and waits for their health checks.
func (im *image) composeUp(file string) map[string]*service {
	im.Helper()
	var compose struct{ Services map[string]*service }
	im.ok(yaml.Unmarshal(must(os.ReadFile(file))(im.rig), &compose))
	network := must(harness.NewNetwork(im.ctx, slices.Sorted(maps.Keys(compose.Services))...))(im.rig)
	im.Cleanup(network.Close)
	for _, host := range network.Hosts {
		s := compose.Services[host.Name]
		s.container = &container{image: im, host: host, mounts: map[string]string{}}
		for name, text := range s.Environment {
			s.env = append(s.env, name+"="+text)
		}
		for _, volume := range s.Volumes {
			name, target, _ := strings.Cut(volume, ":")
			s.mounts[target] = name
		}
		s.start(s.Command)
	}
	for _, s := range compose.Services {
		s.awaitHealth()
	}
	return compose.Services
}

func (s *service) awaitHealth() {
	s.Helper()
	if test := s.Healthcheck.Test; len(test) > 0 && test[0] == "CMD-SHELL" {
		s.shell(test[1])
	} else if len(test) > 0 {
		s.await(test[1:]...)
	}
}

// recreate keeps only the named volumes, as docker compose down and up do.
func (s *service) recreate() {
	s.Helper()
	s.stop()
	for _, target := range s.volumes {
		s.ok(os.RemoveAll(s.path("volumes/" + s.anonymous(target))))
	}
	s.start(s.Command)
	s.awaitHealth()
}

func TestShippedComposeFile(t *testing.T) {
	if testing.Short() {
		t.Skip("the other images' blocks are the short case")
	}
	r := newRig(t, harness.Options{})
	services := r.buildImage().composeUp(shipped + "container/compose.yaml")
	client := services["zookeeper"]
	client.produce("broker-1:19092", "before")
	client.shell("kafka-topics --bootstrap-server broker-2:19092 --describe --topic kept | grep 'Isr: .,.,.'")
	for name, s := range services {
		s.wantUser(65532)
		for _, mapping := range s.Ports { // Docker forwards to the container's own address.
			r.ok(must(harness.Dial(r.ctx, s.host.IP+mapping[strings.LastIndex(mapping, ":"):]))(r).Close())
		}
		if s.recreate(); name != "zookeeper" {
			r.wait(name+" to be in sync", func() error { _, err := s.get("", "/readyz?insync", 8080); return err })
		}
	}
	client.produce("broker-3:19092", "after")
	client.wantKept("broker-1:19092", "before", "after")
}

func TestBlocksForOtherImages(t *testing.T) {
	r := newRig(t, harness.Options{})
	im := r.buildImage()
	certs := im.volume("certs", "/etc/kafka/secrets")
	for name, source := range map[string]string{"kafka.keystore.jks": "broker.jks", "ca.pem": "ca.pem"} {
		r.ok(os.WriteFile(certs+"/"+name, must(os.ReadFile("../harness/tlscases/stores/"+source))(r), 0o644))
	}
	r.ok(os.WriteFile(certs+"/password", []byte("hunter2\n"), 0o644))
	services := im.composeUp("testdata/other-images.yaml")

	for name, want := range map[string]struct {
		server, dir string
		user        int
	}{"confluent": {"confluent:29092", "", 1000}, "bitnami": {"bitnami:9092", "/kafka/data", 1001}} {
		s, client := services[name], services["zookeeper"]
		client.produce(want.server, name)
		s.wantUser(want.user)
		must(os.Stat(r.path("volumes/" + name + want.dir + "/kept-0")))(r)
		s.recreate()
		client.wantKept(want.server, name)

		must(s.get("", "/readyz", 8080))(r)
		if metrics := string(must(s.get("", "/metrics", 8080))(r)); !strings.Contains(metrics, "zurau_") || strings.Contains(metrics, `"kept"`) {
			t.Errorf("without a login, %s should give metrics, but no topic's name", name)
		}
		if _, err := s.get("", "/", 8080); err == nil || !strings.Contains(err.Error(), "403") {
			t.Errorf("the page of %s without a login: %v", name, err)
		}
	}

	list := func(server, properties string) string {
		r.ok(os.WriteFile(certs+"/client", []byte("ssl.truststore.type=PEM\nssl.truststore.location=/etc/kafka/secrets/ca.pem\n"+
			"ssl.endpoint.identification.algorithm=\n"+strings.ReplaceAll(properties, " ", "\n")), 0o644))
		return "kafka-topics --list --command-config /etc/kafka/secrets/client --bootstrap-server " + server
	}
	client := services["confluent"]
	client.shell(list("confluent:9093", "security.protocol=SSL"))
	const login = "security.protocol=SASL_SSL sasl.mechanism=%s sasl.username=%s sasl.password=%s"
	client.shell(list("secured:9092", fmt.Sprintf(login, "PLAIN", "Alice", "first")))
	client.shell(list("secured:9092", fmt.Sprintf(login, "SCRAM-SHA-256", "bob", "second")))
	client.shell(list("secured:9092", fmt.Sprintf(login, "PLAIN", "user", "bitnami")) + " 2>&1 | grep -i 'authentication failed'")
	services["secured"].stop()
}
