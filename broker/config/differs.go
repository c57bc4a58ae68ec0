package config

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// authorizerSettings are for the second ZooKeeper session that Kafka's authorizer opens.
func authorizerSettings() []*setting {
	var list []*setting
	for name := range strings.FieldsSeq(`connection.timeout.ms session.timeout.ms max.in.flight.requests clientCnxnSocket ssl.client.enable
		ssl.keystore.location ssl.keystore.password ssl.keystore.type ssl.truststore.location ssl.truststore.password ssl.truststore.type
		ssl.protocol ssl.enabled.protocols ssl.cipher.suites ssl.endpoint.identification.algorithm ssl.crl.enable ssl.ocsp.enable`) {
		s := &setting{
			Key: "authorizer.zookeeper." + name, kind: kmsg.ConfigTypeString, mode: nextStart, nullable: true, unlisted: true, foreign: true,
			section: string(JVMOnly), help: "ACLs are read in the broker's own ZooKeeper session.",
		}
		if strings.HasSuffix(name, "password") {
			s.kind = kmsg.ConfigTypePassword
		}
		list = append(list, s)
	}
	return list
}

// whyDiffers says why Zurau would behave otherwise than Kafka with a value, though neither security nor
// data depends on it, and gives a remedy that Kafka takes too. The reason is empty for any other value.
func (b *Broker) whyDiffers(key, text string) (reason, remedy string) {
	s := lookup(key)
	if s == nil {
		return "", ""
	}
	text = strings.TrimSpace(text)
	if key != s.Key {
		if slices.Contains([]string{"sasl.server.max.receive.size", "ssl.allow.dn.changes", "ssl.allow.san.changes"}, s.Key) {
			return "Zurau has one value of it for all listeners.", "Set it without the listener's prefix."
		}
		return "", ""
	}
	switch key {
	case "metric.reporters", "kafka.metrics.reporters":
		if len(without(SplitList(text), []string{"", "org.apache.kafka.common.metrics.JmxReporter"})) > 0 {
			return "Zurau cannot run Java plug-ins, so what these reporters feed, such as Cruise Control, would get no metrics.",
				"Feed it from Prometheus, and remove the reporters."
		}
	case "log.message.format.version":
		if !b.Protocol.AtLeast(3, 0) && slices.ContainsFunc([]string{"0.8", "0.9", "0.10"}, func(old string) bool { return strings.HasPrefix(text, old) }) {
			return "Before inter.broker.protocol.version 3.0 Kafka stores records in this old format, and Zurau always in format 2.", "Raise it to 2.8."
		}
	case "offsets.commit.required.acks":
		if text != s.def {
			return "Zurau answers a commit only when the in-sync replicas have it.", "Remove it."
		}
	case "unstable.api.versions.enable":
		if isTrue(text) {
			return "Zurau has none of Kafka's unreleased requests.", "Remove it."
		}
	case "log.segment.delete.delay.ms", "log.initial.task.delay.ms", "producer.id.expiration.check.interval.ms",
		"transaction.abort.timed.out.transaction.cleanup.interval.ms", "transaction.remove.expired.transaction.cleanup.interval.ms":
		usual, _ := strconv.ParseInt(s.def, 10, 64)
		if delay, err := strconv.ParseInt(text, 10, 64); err == nil && delay > usual {
			return "Kafka puts off a removal for this long, and Zurau does not.", "Remove it, and lengthen the retention or timeout itself if you need the time."
		}
	}
	if own, ok := strings.CutPrefix(key, "authorizer."); ok && strings.HasPrefix(own, "zookeeper.ssl.") && b.AuthorizerClassName != "" && text != b.values[own] {
		return "Zurau reads ACLs in the broker's own ZooKeeper session.", "Set it without its first word instead."
	}
	return "", ""
}

// ReviewKafka2Keys names the keys of Kafka 2 that Zurau would act on, although the broker that it replaces may not.
// running is the newest protocol that this broker's process knows, or zero if none could be asked.
func (b *Broker) ReviewKafka2Keys(running Protocol) []Finding {
	reason := "The running broker is not Kafka 2. Kafka 3 passes over this key, and Zurau would act on it."
	switch unknown := running == (Protocol{}); {
	case b.Native, !b.ReadsKafka2Keys(), !unknown && !running.AtLeast(3, 0), unknown && b.IsSet("inter.broker.protocol.version"):
		return nil
	case unknown:
		reason = "Kafka 2 reads it and Kafka 3 does not, and the broker could not be asked which it is."
	}
	const listeners, quota = "Remove it, or spell the address out in listeners.", "Remove it, and set any default quota with kafka-configs.sh."
	var found []Finding
	note := func(when bool, key, remedy string) {
		if when {
			found = append(found, Finding{key, Differs, reason, remedy})
		}
	}
	own := b.Listeners[0]
	note(!b.IsSet("listeners") && own.Host != "" && own.Host != "0.0.0.0", "host.name", listeners)
	note(!b.IsSet("listeners") && own.Port != 9092, "port", listeners)
	note(b.QuotaProducerDefault != math.MaxInt64, "quota.producer.default", quota)
	note(b.QuotaConsumerDefault != math.MaxInt64, "quota.consumer.default", quota)
	return found
}

// ReviewTopic has a Finding for each of a topic's own settings that Zurau does not honour.
func (b *Broker) ReviewTopic(own Properties) []Finding {
	var found []Finding
	for _, key := range own.sortedKeys() {
		s := table().topicByKey[key]
		if s == nil {
			found = append(found, Finding{key, Unknown, "Kafka 3.9 has no setting " + key + ".", ""})
		} else if key == "remote.storage.enable" && isTrue(own[key]) {
			found = append(found, Finding{key, Blocking, "It uses tiered storage, which Zurau cannot read.", "Copy its data to a local topic, and delete it."})
		} else if _, err := b.topic(Properties{key: own[key]}); err != nil {
			found = append(found, Finding{key, Differs, err.Error() + ".", "Change it with kafka-configs.sh."})
		} else if reason, remedy := b.whyDiffers(s.broker, own[key]); reason != "" {
			found = append(found, Finding{key, Differs, key + ": " + reason, remedy})
		}
	}
	return found
}

// UnknownKeys has a Finding for each broker key that neither Zurau nor Kafka has.
func UnknownKeys(values Properties) []Finding {
	return slices.DeleteFunc(classify(values), func(f Finding) bool { return f.Class != Unknown })
}

// Refusal joins the findings that stop a start. It is nil if there are none.
func Refusal(found []Finding) error {
	var blockers []error
	for _, f := range found {
		if f.Class == Blocking {
			blockers = append(blockers, errors.New(f.String()))
		}
	}
	return errors.Join(blockers...)
}
