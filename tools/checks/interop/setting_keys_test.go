//go:build interop

package interop

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// A kafkaKey is a line that Keys.java prints.
type kafkaKey struct{ scope, key, kind, fallback, mode string }

func (r *rig) keysOf(lib library) (keys []kafkaKey) {
	for line := range strings.Lines(must(r.java(lib, "Keys").Output(r.ctx))(r)) {
		f := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		keys = append(keys, kafkaKey{f[0], f[1], f[2], f[3], f[4]})
	}
	if len(keys) < 240 {
		r.Fatalf("only %d keys", len(keys))
	}
	return keys
}

// unusual is a value of the key's type that is far from its default.
func (k kafkaKey) unusual() string {
	switch k.kind {
	case "BOOLEAN":
		return map[string]string{"true": "false", "false": "true"}[k.fallback]
	case "SHORT":
		return "2"
	case "INT", "LONG":
		return "2000000000"
	case "DOUBLE":
		return "0.123"
	}
	return "com.example.Custom"
}

// These are all the keys that Zurau may pass over without failing the check.
var (
	// onlySpeed are the keys that change nothing but Kafka's speed, memory, JMX or renewal of tickets.
	// ssl.enabled.protocols overrides ssl.protocol.
	onlySpeed = regexp.MustCompile(`threads(\.per\.data\.dir)?$|\.purgatory\.|\.buffer\.(size|bytes|load\.factor)$|^socket\.(connection\.setup|listen)\.|^queued\.max\.requests$` +
		`|^zookeeper\.(clientCnxnSocket|max\.in\.flight\.requests)$|preallocate$|^log\.flush\.start\.offset\.checkpoint\.interval\.ms$` +
		`|^metrics\.|^kafka\.metrics\.polling\.|^auto\.include\.jmx\.reporter$|^ssl\.(protocol|provider|secure\.random\.implementation)$` +
		`|^sasl\.kerberos\.(kinit|min\.time|ticket\.renew)\.`)
	// idleInKafka are the keys that a Kafka on ZooKeeper does not read, or reads only for something that fails the check.
	idleInKafka = regexp.MustCompile(`^(controller\.(quorum|listener)|metadata|group\.(share|consumer|coordinator)|broker\.(heartbeat|session)|initial\.broker|early\.start|eligible\.leader|unstable\.feature)\.` +
		`|^(log\.dir\.failure\.timeout\.ms|max\.request\.partition\.size\.limit|server\.max\.startup\.time\.ms|unclean\.leader\.election\.interval\.ms|sasl\.mechanism\.controller\.protocol)$` +
		`|^zookeeper\.(sync\.time\.ms|metadata\.migration\.min\.batch\.size)$|^alter\.config\.policy\.kraft\.|^telemetry\.max\.bytes$|^sasl\.oauthbearer\.scope\.claim\.name$` +
		`|^remote\.|^(log\.)?local\.retention\.|message\.format\.version$`)
	// perListener are the keys that Kafka also reads under a listener's prefix.
	perListener = regexp.MustCompile(`^ssl\.|^sasl\.(enabled|jaas|kerberos|oauthbearer|login|server|client)\.|^(principal\.builder\.class|connections\.max\.reauth\.ms|max\.connections|max\.connection\.creation\.rate)$`)
)

// Whatever Kafka 2.8 or 3.9 acts on, Zurau honours, or the check fails and says what to do.
func TestNoKeyOfKafkaIsDropped(t *testing.T) {
	r := newRig(t, harness.Options{})
	settings := must(config.New(map[string]string{"password.encoder.secret": "s"}))(r)
	judge := func(k kafkaKey, key string, found []config.Finding) {
		i := slices.IndexFunc(found, func(f config.Finding) bool { return f.Key == key })
		switch {
		case i < 0, found[i].Class == config.Honoured:
		case found[i].Class.FailsCheck():
			if found[i].Remedy == "" {
				t.Errorf("%s fails the check without a remedy", key)
			}
		case found[i].Class == config.Unknown, !onlySpeed.MatchString(k.key) && !idleInKafka.MatchString(k.key):
			t.Errorf("%s is dropped: %s: %s", key, found[i].Class, found[i].Reason)
		}
	}
	keys := slices.Concat(r.keysOf(kafka28), r.keysOf(java39))
	seen := map[[2]string]bool{}
	for _, k := range slices.Backward(keys) {
		if seen[[2]string{k.scope, k.key}] {
			continue
		}
		seen[[2]string{k.scope, k.key}] = true
		if k.scope == "topic" {
			judge(k, k.key, settings.ReviewTopic(config.Properties{k.key: k.unusual()}))
			continue
		}
		forms := []string{k.key}
		if perListener.MatchString(k.key) {
			forms = append(forms, "listener.name.plaintext."+k.key)
		}
		for _, key := range forms {
			found := config.Review(map[string]string{key: k.unusual()})
			if !slices.ContainsFunc(found, func(f config.Finding) bool { return f.Key == key }) {
				t.Errorf("the check does not mention %s", key)
			}
			judge(k, key, found)
		}
		if k.mode != "null" && (k.fallback != "" || k.kind == "PASSWORD") {
			edit := config.Edit{Key: forms[len(forms)-1], Value: k.fallback}
			if err := settings.EditStored(config.Properties{}, true, []config.Edit{edit}); err != nil {
				t.Errorf("Kafka stores %s: %v", edit.Key, err)
			}
		}
		if k.mode == "cluster-wide" && k.fallback != "" {
			if err := settings.EditStored(config.Properties{}, false, []config.Edit{{Key: k.key, Value: k.fallback}}); err != nil {
				t.Errorf("Kafka stores %s for all brokers: %v", k.key, err)
			}
		}
	}
}
