package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/xrash/smetrics"
)

// Class says what Zurau does with a setting.
type Class string

// The classes, from harmless to fatal.
const (
	Honoured Class = "honoured"
	JVMOnly  Class = "jvm-only" // it tunes the JVM or Kafka's threads
	Ignored  Class = "ignored"  // Kafka would not act on it either
	Unknown  Class = "unknown"  // misspelt, or a plug-in's
	Advice   Class = "advice"   // a safer value exists
	Differs  Class = "differs"  // Kafka would act on it: the check fails, but neither security nor data depends on it
	Blocking Class = "blocking" // the broker does not start
)

// FailsCheck reports whether Zurau cannot simply take the place of a broker that has such a setting.
func (c Class) FailsCheck() bool { return c == Differs || c == Blocking }

// Finding says what Zurau does with one setting. It never holds a secret.
type Finding struct {
	Key    string `json:"key"`
	Class  Class  `json:"class"`
	Reason string `json:"reason,omitempty"`
	Remedy string `json:"remedy,omitempty"`
}

func (f Finding) String() string {
	return strings.TrimSpace(strings.TrimPrefix(f.Key+": "+f.Reason+" "+f.Remedy, ": "))
}

// Review checks settings as a broker would in a cluster that Kafka made, and adds the
// safer values that they could have. Where New stops at a fault, Review
// reports it as Blocking.
func Review(values map[string]string) []Finding {
	values, blockers := expandFile(values)
	if blockers != nil {
		return append(withoutKeysOf(classify(values), blockers), blockers...)
	}
	b, err := parseBroker(layers{static: values}, false)
	if err != nil {
		return append(classify(values), Finding{Class: Blocking, Reason: err.Error()})
	}
	return append(b.Findings(), b.advice()...)
}

// Findings has a Finding for each setting that was given. A broker logs those
// that are not Honoured, once.
func (b *Broker) Findings() []Finding {
	blockers := b.blockers()
	found := withoutKeysOf(classify(b.values), blockers)
	for i, f := range found {
		if prefix := strings.TrimSuffix(f.Key, baseKey(f.Key)); f.Class == Honoured && prefix != "" && !b.readsPrefix(prefix) {
			found[i] = Finding{f.Key, Ignored, "Its prefix names no listener of this broker.", "Write the listener's name, and any mechanism, in lower case."}
		} else if reason, remedy := b.whyDiffers(f.Key, b.values[f.Key]); reason != "" && f.Class != Blocking {
			found[i] = Finding{f.Key, Differs, reason, remedy}
		} else if b.passesOver(f.Key) {
			found[i] = Finding{f.Key, Ignored, "Only Kafka 2 reads it, and only where no listener is named in its place.", ""}
		} else if isKafka2Quota(f.Key) && !b.ReadsKafka2Keys() {
			found[i] = Finding{f.Key, Ignored, "Only Kafka 2 reads it.", "Set a default quota with kafka-configs.sh."}
		}
	}
	return append(found, blockers...)
}

func withoutKeysOf(found, others []Finding) []Finding {
	return slices.DeleteFunc(found, func(f Finding) bool {
		return slices.ContainsFunc(others, func(other Finding) bool { return other.Key == f.Key })
	})
}

// readsPrefix reports whether some listener takes the settings under listener.name.NAME.[MECHANISM.]
func (b *Broker) readsPrefix(prefix string) bool {
	name, _, _ := strings.Cut(strings.TrimPrefix(prefix, listenerPrefix), ".")
	return prefix == strings.ToLower(prefix) && b.security[strings.ToUpper(name)] != nil
}

func classify(values Properties) []Finding {
	var found []Finding
	for _, key := range values.sortedKeys() {
		f := Finding{Key: key, Class: Honoured}
		s := lookup(key)
		switch reason, remedy := whyRefused(baseKey(key), strings.TrimSpace(values[key])); {
		case reason != "":
			f.Class, f.Reason, f.Remedy = Blocking, reason, remedy
		case strings.HasPrefix(key, strayMark):
			f = reviewVariable(strings.TrimPrefix(key, strayMark), values)
		case s == nil:
			f.Class, f.Reason, f.Remedy = Unknown, "No such setting.", suggestion(key)
		case s.foreign && s.section == string(JVMOnly):
			f.Class, f.Reason = JVMOnly, s.help
		case s.foreign:
			f.Class, f.Reason = Ignored, s.help
		case key != baseKey(key) && s.section != securitySection && !isConnectionLimit(s.Key) && !strings.HasPrefix(s.Key, plainUsersPrefix):
			f.Class, f.Reason = Ignored, "Only TLS and SASL settings, and limits on connections, can differ by listener."
		}
		found = append(found, f)
	}
	return found
}

const (
	plugIn            = "Zurau cannot run Java plug-ins."
	securitySection   = "TLS and SASL"
	rackAwareSelector = "org.apache.kafka.common.replica.RackAwareReplicaSelector"
)

// whyRefused says why a value cannot be honoured although security or data
// depends on it, and what to do. The reason is empty for any other value.
func whyRefused(key, text string) (reason, remedy string) {
	unless := func(harmless ...string) bool { return text != "" && !slices.Contains(harmless, text) }
	switch key {
	case "process.roles":
		if unless() {
			return "This is a KRaft node, and Zurau runs on ZooKeeper only.", "Keep Kafka on this cluster."
		}
	case "zookeeper.metadata.migration.enable":
		if isTrue(text) {
			return "A migration to KRaft is under way.", "Revert the migration and remove this setting first."
		}
	case "remote.log.storage.system.enable":
		if isTrue(text) {
			return "Zurau has no tiered storage, and could not read the remote segments.", "Move the tiered topics' data to local topics, then turn it off."
		}
	case "authorizer.class.name":
		if unless("kafka.security.authorizer.AclAuthorizer", "kafka.security.auth.SimpleAclAuthorizer") {
			return plugIn, "Express its rules as ACLs, and use kafka.security.authorizer.AclAuthorizer."
		}
	case "principal.builder.class":
		if unless("org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder") {
			return plugIn, "Use ssl.principal.mapping.rules instead."
		}
	case "sasl.server.callback.handler.class", "sasl.login.callback.handler.class":
		return whyHandlerRefused(text)
	case "sasl.client.callback.handler.class", "sasl.login.class":
		if unless() {
			return plugIn, "Move its users to SCRAM, and remove it."
		}
	case "ssl.engine.factory.class", "security.providers":
		if unless("org.apache.kafka.common.security.ssl.DefaultSslEngineFactory") {
			return plugIn, "Give the keys as JKS, PKCS12 or PEM files, and remove it."
		}
	case "ssl.trustmanager.algorithm":
		if !slices.Contains([]string{"", "pkix", "sunpkix", "x509", "x.509", "sunx509"}, strings.ToLower(text)) {
			return plugIn, "Put the trusted CAs in a trust store, and set it to PKIX."
		}
	case "create.topic.policy.class.name", "alter.config.policy.class.name", "client.quota.callback.class":
		if unless() {
			return plugIn, "Enforce its rules with ACLs and quotas, and remove it."
		}
	case "zookeeper.ssl.crl.enable", "zookeeper.ssl.ocsp.enable":
		if isTrue(text) {
			return "Zurau does not check whether ZooKeeper's certificate was revoked.", "Use short-lived certificates, and turn it off."
		}
	case "replica.selector.class":
		if unless(rackAwareSelector, "org.apache.kafka.common.replica.LeaderSelector") {
			return plugIn, "Use " + rackAwareSelector + ", or remove it."
		}
	}
	return "", ""
}

// blockers are the reasons to refuse a start that involve more than one setting.
func (b *Broker) blockers() []Finding {
	var found []Finding
	block := func(key, reason, remedy string) { found = append(found, Finding{key, Blocking, reason, remedy}) }
	if !b.Protocol.AtLeast(2, 8) {
		block("inter.broker.protocol.version", b.InterBrokerProtocolVersion+" is older than Zurau speaks.", "Raise it to 2.8 or later on the Kafka brokers first.")
	}
	for _, l := range b.Listeners {
		for _, name := range b.security[l.Name].SASLEnabledMechanisms {
			if l.SASL() && name != "GSSAPI" && name != "PLAIN" && name != "SCRAM-SHA-256" && name != "SCRAM-SHA-512" && name != "OAUTHBEARER" {
				block("sasl.enabled.mechanisms", fmt.Sprintf("Listener %s offers %s; Zurau has no such mechanism.", l.Name, name),
					"Move its clients to GSSAPI, OAUTHBEARER, SCRAM-SHA-256, SCRAM-SHA-512 or PLAIN, and list only those.")
			}
		}
	}
	if url, ok := b.values["authorizer.zookeeper.url"]; ok && b.AuthorizerClassName != "" && url != b.ZookeeperConnect {
		block("authorizer.zookeeper.url", "Zurau reads ACLs only from zookeeper.connect.", "Add the ACLs there, and remove it.")
	}
	if b.ZookeeperSetACL && !b.HasZooKeeperCredentials() && b.SASLJAASFile == "" {
		block("zookeeper.set.acl", "It needs an identity in ZooKeeper.",
			"Name the JAAS file in KAFKA_OPTS or sasl.jaas.file, or set zookeeper.digest.username and zookeeper.digest.password, or a TLS key in zookeeper.ssl.keystore.location.")
	}
	return found
}

func (b *Broker) advice() []Finding {
	found := b.tokenAdvice()
	advise := func(when bool, key, reason, remedy string) {
		if when {
			found = append(found, Finding{key, Advice, reason, remedy})
		}
	}
	advise(b.TopicDefaults.MinInsyncReplicas < 2, "min.insync.replicas", "An acknowledged write may be on one disk only.", "Set it to 2 where topics have three replicas.")
	advise(b.DefaultReplicationFactor < 3, "default.replication.factor", "New topics get fewer than three replicas.", "Set it to 3 if you have three brokers.")
	advise(b.OffsetsTopicReplicationFactor < 3, "offsets.topic.replication.factor", "Committed offsets have fewer than three replicas.", "Set it to 3, and reassign __consumer_offsets.")
	advise(b.TopicDefaults.UncleanLeaderElectionEnable, "unclean.leader.election.enable", "An election may lose acknowledged writes.", "Set it to false.")
	advise(!b.LogFlushBeforeAck, "log.flush.before.ack", "A power cut may lose acknowledged writes.", "Remove it.")
	advise(slices.ContainsFunc(b.LogDirs, func(dir string) bool { return strings.HasPrefix(dir, "/tmp/") }),
		"log.dirs", "The system may empty /tmp.", "Move the data elsewhere.")
	return found
}

// suggestion is "Did you mean KEY?" for a key close to a known one, else empty.
func suggestion(key string) string {
	if meant := nearestKey(key); meant != "" {
		return "Did you mean " + meant + "?"
	}
	return ""
}

// nearestKey is the known key that is a few letters from key, or else has one more word at its end. It may be empty.
func nearestKey(key string) string {
	base := baseKey(key)
	typed := strings.NewReplacer("_", ".", "-", ".", " ", ".").Replace(strings.ToLower(base))
	best, longer, least := "", "", min(4, 1+len(typed)/4)+1
	if s := table().topicByKey[typed]; s != nil && s.broker != "" {
		best, least = s.broker, 0
	}
	for _, s := range table().broker {
		if word, ok := strings.CutPrefix(s.Key, typed+"."); ok && longer == "" && strings.Contains(typed, ".") && !strings.Contains(word, ".") {
			longer = s.Key
		}
		if max(len(typed)-len(s.Key), len(s.Key)-len(typed)) >= least {
			continue
		}
		if d := smetrics.WagnerFischer(typed, s.Key, 1, 1, 1); d < least {
			best, least = s.Key, d
		}
	}
	if best = cmp.Or(best, longer); best == "" {
		return ""
	}
	return strings.TrimSuffix(key, base) + best
}
