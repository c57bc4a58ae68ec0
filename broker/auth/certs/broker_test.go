package certs_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zurau-mq/zurau/broker/auth/certs"
	"github.com/zurau-mq/zurau/broker/embedded"
)

func TestBrokerRefusesAKeyStoreOfAnotherSubject(t *testing.T) {
	settings := map[string]string{"listeners": "PLAINTEXT://127.0.0.1:0,SSL://127.0.0.1:0", "ssl.keystore.location": certs.KeyStoreOf(t, "broker")}
	cluster, err := embedded.Start(t.Context(), embedded.Options{BrokerSettings: func(int32) map[string]string { return settings }})
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close() //nolint:errcheck // other tests check the shutdown
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	for subject, fault := range map[string]string{"broker": "", "other": "ssl.allow.dn.changes"} {
		change := kadm.AlterConfig{Name: "listener.name.ssl.ssl.keystore.location", Value: new(certs.KeyStoreOf(t, subject))}
		results, err := kadm.NewClient(client).AlterBrokerConfigs(t.Context(), []kadm.AlterConfig{change}, 1)
		if err != nil || (results[0].Err == nil) != (fault == "") || !strings.Contains(fmt.Sprint(results), fault) {
			t.Errorf("a key store of %s: %v, %v", subject, results, err)
		}
	}

	// A store put in place for the next restart holds up only the changes that name TLS.
	admin, staged := kadm.NewClient(client), certs.KeyStoreOf(t, "broker")
	location := kadm.AlterConfig{Name: "listener.name.ssl.ssl.keystore.location", Value: &staged}
	for i, step := range []struct {
		change  kadm.AlterConfig
		refused bool
	}{{location, false}, {kadm.AlterConfig{Name: "leader.replication.throttled.rate", Value: new("1000")}, false}, {location, true}} {
		results, err := admin.AlterBrokerConfigs(t.Context(), []kadm.AlterConfig{step.change}, 1)
		if err != nil || (results[0].Err != nil) != step.refused {
			t.Errorf("step %d, %s: %v, %v", i, step.change.Name, results, err)
		}
		if err := os.Rename(certs.KeyStoreOf(t, "other"), staged); err != nil {
			t.Fatal(err)
		}
	}
}
