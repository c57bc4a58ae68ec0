package config

import "github.com/twmb/franz-go/pkg/kmsg"

// foreignKey is a key of Kafka 3.9 that Zurau accepts and does not act on.
// Values that cannot be passed over are named by whyRefused and whyDiffers.
type foreignKey struct {
	key  string
	kind kmsg.ConfigType
	def  string
	mode mode
}

// null is the default of a foreignKey that has none.
const null = "null"

// absent is the default of a foreignKey that only releases before 3.9 have.
const absent = "absent"

func foreignTopicSettings() []*setting {
	ignored := func(key, broker string, kind kmsg.ConfigType, def, help string) *setting {
		return &setting{Key: key, broker: broker, kind: kind, def: def, help: help, section: string(Ignored), foreign: true}
	}
	const tiered = "Zurau has no tiered storage."
	return []*setting{
		ignored("preallocate", "log.preallocate", kmsg.ConfigTypeBoolean, "false", "Space is reserved as a segment grows."),
		ignored("file.delete.delay.ms", "log.segment.delete.delay.ms", kmsg.ConfigTypeLong, "60000", "A deleted segment goes as soon as nothing reads it."),
		ignored("message.format.version", "log.message.format.version", kmsg.ConfigTypeString, "3.0-IV1", "New records are stored in format 2."),
		ignored("local.retention.ms", "log.local.retention.ms", kmsg.ConfigTypeLong, "-2", tiered),
		ignored("local.retention.bytes", "log.local.retention.bytes", kmsg.ConfigTypeLong, "-2", tiered),
		ignored("remote.storage.enable", "", kmsg.ConfigTypeBoolean, "false", tiered),
		ignored("remote.log.copy.disable", "", kmsg.ConfigTypeBoolean, "false", tiered),
		ignored("remote.log.delete.on.disable", "", kmsg.ConfigTypeBoolean, "false", tiered),
	}
}

func foreignSettings() []*setting {
	var list []*setting
	for _, group := range foreignGroups {
		for _, k := range group.keys {
			s := &setting{Key: k.key, kind: k.kind, mode: k.mode, nullable: k.def == null || k.def == absent, unlisted: k.def == absent, section: string(group.class), help: group.reason, foreign: true}
			if !s.nullable {
				s.def = k.def
			}
			list = append(list, s)
		}
	}
	return list
}

var foreignGroups = []struct {
	class  Class
	reason string
	keys   []foreignKey
}{
	{JVMOnly, "It tunes Kafka's threads, buffers or queues.", []foreignKey{
		{"background.threads", kmsg.ConfigTypeInt, "10", dynamic},
		{"delete.records.purgatory.purge.interval.requests", kmsg.ConfigTypeInt, "1", static},
		{"fetch.purgatory.purge.interval.requests", kmsg.ConfigTypeInt, "1000", static},
		{"group.coordinator.threads", kmsg.ConfigTypeInt, "1", static},
		{"log.cleaner.io.buffer.load.factor", kmsg.ConfigTypeDouble, "0.9", dynamic},
		{"log.cleaner.io.buffer.size", kmsg.ConfigTypeInt, "524288", dynamic},
		{"log.cleaner.threads", kmsg.ConfigTypeInt, "1", dynamic},
		{"num.io.threads", kmsg.ConfigTypeInt, "8", dynamic},
		{"num.network.threads", kmsg.ConfigTypeInt, "3", dynamic},
		{"num.recovery.threads.per.data.dir", kmsg.ConfigTypeInt, "1", dynamic},
		{"num.replica.alter.log.dirs.threads", kmsg.ConfigTypeInt, null, static},
		{"offsets.load.buffer.size", kmsg.ConfigTypeInt, "5242880", static},
		{"producer.purgatory.purge.interval.requests", kmsg.ConfigTypeInt, "1000", static},
		{"queued.max.requests", kmsg.ConfigTypeInt, "500", static},
		{"remote.log.reader.threads", kmsg.ConfigTypeInt, "10", static},
		{"replica.socket.receive.buffer.bytes", kmsg.ConfigTypeInt, "65536", static},
		{"socket.connection.setup.timeout.max.ms", kmsg.ConfigTypeLong, "30000", static},
		{"socket.connection.setup.timeout.ms", kmsg.ConfigTypeLong, "10000", static},
		{"socket.listen.backlog.size", kmsg.ConfigTypeInt, "50", static},
		{"socket.receive.buffer.bytes", kmsg.ConfigTypeInt, "102400", static},
		{"socket.send.buffer.bytes", kmsg.ConfigTypeInt, "102400", static},
		{"transaction.state.log.load.buffer.size", kmsg.ConfigTypeInt, "5242880", static},
		{"zookeeper.clientCnxnSocket", kmsg.ConfigTypeString, null, static},
		{"zookeeper.max.in.flight.requests", kmsg.ConfigTypeInt, "10", static},
	}},
	{JVMOnly, "It times one of Kafka's background tasks, which Zurau times by itself.", []foreignKey{
		{"log.flush.start.offset.checkpoint.interval.ms", kmsg.ConfigTypeInt, "60000", static},
		{"log.initial.task.delay.ms", kmsg.ConfigTypeLong, "30000", static},
		{"producer.id.expiration.check.interval.ms", kmsg.ConfigTypeInt, "600000", static},
		{"transaction.abort.timed.out.transaction.cleanup.interval.ms", kmsg.ConfigTypeInt, "10000", static},
		{"transaction.remove.expired.transaction.cleanup.interval.ms", kmsg.ConfigTypeInt, "3600000", static},
	}},
	{JVMOnly, "Only Java plug-ins read a token's scopes.", []foreignKey{
		{"sasl.oauthbearer.scope.claim.name", kmsg.ConfigTypeString, "scope", static},
	}},
	{JVMOnly, "It times Java's renewal of Kerberos tickets. Zurau renews a ticket after 80% of its life.", []foreignKey{
		{"sasl.kerberos.kinit.cmd", kmsg.ConfigTypeString, "/usr/bin/kinit", stored},
		{"sasl.kerberos.min.time.before.relogin", kmsg.ConfigTypeLong, "60000", stored},
		{"sasl.kerberos.ticket.renew.jitter", kmsg.ConfigTypeDouble, "0.05", stored},
		{"sasl.kerberos.ticket.renew.window.factor", kmsg.ConfigTypeDouble, "0.8", stored},
	}},
	{JVMOnly, "Metrics are served to Prometheus, not through JMX.", []foreignKey{
		{"auto.include.jmx.reporter", kmsg.ConfigTypeBoolean, "true", static},
		{"kafka.metrics.polling.interval.secs", kmsg.ConfigTypeInt, "10", static},
		{"kafka.metrics.reporters", kmsg.ConfigTypeList, "", static},
		{"metric.reporters", kmsg.ConfigTypeList, "", dynamic},
		{"metrics.num.samples", kmsg.ConfigTypeInt, "2", static},
		{"metrics.recording.level", kmsg.ConfigTypeString, "INFO", static},
		{"metrics.sample.window.ms", kmsg.ConfigTypeLong, "30000", static},
		{"telemetry.max.bytes", kmsg.ConfigTypeInt, "1048576", static},
	}},
	{JVMOnly, "It chooses among Java's TLS providers.", []foreignKey{
		{"ssl.protocol", kmsg.ConfigTypeString, "TLSv1.3", stored},
		{"ssl.provider", kmsg.ConfigTypeString, null, stored},
		{"ssl.secure.random.implementation", kmsg.ConfigTypeString, null, stored},
		{"ssl.trustmanager.algorithm", kmsg.ConfigTypeString, "PKIX", stored},
	}},
	{Ignored, "Zurau has no tiered storage.", []foreignKey{
		{"remote.fetch.max.wait.ms", kmsg.ConfigTypeInt, "500", dynamic},
		{"remote.log.index.file.cache.total.size.bytes", kmsg.ConfigTypeLong, "1073741824", dynamic},
		{"remote.log.manager.copier.thread.pool.size", kmsg.ConfigTypeInt, "-1", static},
		{"remote.log.manager.copy.max.bytes.per.second", kmsg.ConfigTypeLong, "9223372036854775807", dynamic},
		{"remote.log.manager.copy.quota.window.num", kmsg.ConfigTypeInt, "11", static},
		{"remote.log.manager.copy.quota.window.size.seconds", kmsg.ConfigTypeInt, "1", static},
		{"remote.log.manager.expiration.thread.pool.size", kmsg.ConfigTypeInt, "-1", static},
		{"remote.log.manager.fetch.max.bytes.per.second", kmsg.ConfigTypeLong, "9223372036854775807", dynamic},
		{"remote.log.manager.fetch.quota.window.num", kmsg.ConfigTypeInt, "11", static},
		{"remote.log.manager.fetch.quota.window.size.seconds", kmsg.ConfigTypeInt, "1", static},
		{"remote.log.manager.task.interval.ms", kmsg.ConfigTypeLong, "30000", static},
		{"remote.log.manager.task.retry.backoff.max.ms", kmsg.ConfigTypeLong, "30000", static},
		{"remote.log.manager.task.retry.backoff.ms", kmsg.ConfigTypeLong, "500", static},
		{"remote.log.manager.task.retry.jitter", kmsg.ConfigTypeDouble, "0.2", static},
		{"remote.log.manager.thread.pool.size", kmsg.ConfigTypeInt, "10", static},
		{"remote.log.metadata.custom.metadata.max.bytes", kmsg.ConfigTypeInt, "128", static},
		{"remote.log.metadata.manager.class.name", kmsg.ConfigTypeString, "org.apache.kafka.server.log.remote.metadata.storage.TopicBasedRemoteLogMetadataManager", static},
		{"remote.log.metadata.manager.class.path", kmsg.ConfigTypeString, null, static},
		{"remote.log.metadata.manager.impl.prefix", kmsg.ConfigTypeString, "rlmm.config.", static},
		{"remote.log.metadata.manager.listener.name", kmsg.ConfigTypeString, null, static},
		{"remote.log.reader.max.pending.tasks", kmsg.ConfigTypeInt, "100", static},
		{"remote.log.storage.manager.class.name", kmsg.ConfigTypeString, null, static},
		{"remote.log.storage.manager.class.path", kmsg.ConfigTypeString, null, static},
		{"remote.log.storage.manager.impl.prefix", kmsg.ConfigTypeString, "rsm.config.", static},
		{"remote.log.storage.system.enable", kmsg.ConfigTypeBoolean, "false", static},
	}},
	{Ignored, "Zurau has no share groups and no settings for single groups, and kafka-features.sh turns Kafka 4's group protocol on.", []foreignKey{
		{"group.consumer.max.heartbeat.interval.ms", kmsg.ConfigTypeInt, "15000", static},
		{"group.consumer.max.session.timeout.ms", kmsg.ConfigTypeInt, "60000", static},
		{"group.consumer.min.heartbeat.interval.ms", kmsg.ConfigTypeInt, "5000", static},
		{"group.consumer.min.session.timeout.ms", kmsg.ConfigTypeInt, "45000", static},
		{"group.coordinator.append.linger.ms", kmsg.ConfigTypeInt, "10", static},
		{"group.coordinator.new.enable", kmsg.ConfigTypeBoolean, "false", static},
		{"group.coordinator.rebalance.protocols", kmsg.ConfigTypeList, "classic", static},
		{"group.share.delivery.count.limit", kmsg.ConfigTypeInt, "5", static},
		{"group.share.enable", kmsg.ConfigTypeBoolean, "false", static},
		{"group.share.heartbeat.interval.ms", kmsg.ConfigTypeInt, "5000", static},
		{"group.share.max.groups", kmsg.ConfigTypeShort, "10", static},
		{"group.share.max.heartbeat.interval.ms", kmsg.ConfigTypeInt, "15000", static},
		{"group.share.max.record.lock.duration.ms", kmsg.ConfigTypeInt, "60000", static},
		{"group.share.max.session.timeout.ms", kmsg.ConfigTypeInt, "60000", static},
		{"group.share.max.size", kmsg.ConfigTypeShort, "200", static},
		{"group.share.min.heartbeat.interval.ms", kmsg.ConfigTypeInt, "5000", static},
		{"group.share.min.record.lock.duration.ms", kmsg.ConfigTypeInt, "15000", static},
		{"group.share.min.session.timeout.ms", kmsg.ConfigTypeInt, "45000", static},
		{"group.share.partition.max.record.locks", kmsg.ConfigTypeInt, "200", static},
		{"group.share.record.lock.duration.ms", kmsg.ConfigTypeInt, "30000", static},
		{"group.share.session.timeout.ms", kmsg.ConfigTypeInt, "45000", static},
	}},
	{Ignored, "ACLs are read from zookeeper.connect; another ensemble here stops the start.", []foreignKey{
		{"authorizer.zookeeper.url", kmsg.ConfigTypeString, null, static},
	}},
	{Ignored, "Kafka no longer reads it either.", []foreignKey{
		{"unstable.metadata.versions.enable", kmsg.ConfigTypeBoolean, absent, static},
		{"zookeeper.sync.time.ms", kmsg.ConfigTypeInt, absent, static},
	}},
	{Ignored, "It is for KRaft.", []foreignKey{
		{"alter.config.policy.kraft.compatibility.enable", kmsg.ConfigTypeBoolean, "false", static},
		{"broker.heartbeat.interval.ms", kmsg.ConfigTypeInt, "2000", static},
		{"broker.session.timeout.ms", kmsg.ConfigTypeInt, "9000", static},
		{"controller.listener.names", kmsg.ConfigTypeString, null, static},
		{"controller.quorum.append.linger.ms", kmsg.ConfigTypeInt, "25", static},
		{"controller.quorum.bootstrap.servers", kmsg.ConfigTypeList, "", static},
		{"controller.quorum.election.backoff.max.ms", kmsg.ConfigTypeInt, "1000", static},
		{"controller.quorum.election.timeout.ms", kmsg.ConfigTypeInt, "1000", static},
		{"controller.quorum.fetch.timeout.ms", kmsg.ConfigTypeInt, "2000", static},
		{"controller.quorum.request.timeout.ms", kmsg.ConfigTypeInt, "2000", static},
		{"controller.quorum.retry.backoff.ms", kmsg.ConfigTypeInt, "20", static},
		{"controller.quorum.voters", kmsg.ConfigTypeList, "", static},
		{"early.start.listeners", kmsg.ConfigTypeString, null, static},
		{"eligible.leader.replicas.enable", kmsg.ConfigTypeBoolean, "false", static},
		{"initial.broker.registration.timeout.ms", kmsg.ConfigTypeInt, "60000", static},
		{"log.dir.failure.timeout.ms", kmsg.ConfigTypeLong, "30000", static},
		{"max.request.partition.size.limit", kmsg.ConfigTypeInt, "2000", static},
		{"metadata.log.dir", kmsg.ConfigTypeString, null, static},
		{"metadata.log.max.record.bytes.between.snapshots", kmsg.ConfigTypeLong, "20971520", static},
		{"metadata.log.max.snapshot.interval.ms", kmsg.ConfigTypeLong, "3600000", static},
		{"metadata.log.segment.bytes", kmsg.ConfigTypeInt, "1073741824", static},
		{"metadata.log.segment.min.bytes", kmsg.ConfigTypeInt, "8388608", static},
		{"metadata.log.segment.ms", kmsg.ConfigTypeLong, "604800000", static},
		{"metadata.max.idle.interval.ms", kmsg.ConfigTypeInt, "500", static},
		{"metadata.max.retention.bytes", kmsg.ConfigTypeLong, "104857600", static},
		{"metadata.max.retention.ms", kmsg.ConfigTypeLong, "604800000", static},
		{"process.roles", kmsg.ConfigTypeList, "", static},
		{"sasl.mechanism.controller.protocol", kmsg.ConfigTypeString, "GSSAPI", static},
		{"server.max.startup.time.ms", kmsg.ConfigTypeLong, "9223372036854775807", static},
		{"unclean.leader.election.interval.ms", kmsg.ConfigTypeLong, "300000", static},
		{"unstable.api.versions.enable", kmsg.ConfigTypeBoolean, "false", static},
		{"unstable.feature.versions.enable", kmsg.ConfigTypeBoolean, "false", static},
		{"zookeeper.metadata.migration.enable", kmsg.ConfigTypeBoolean, "false", static},
		{"zookeeper.metadata.migration.min.batch.size", kmsg.ConfigTypeInt, "200", static},
	}},
	{Ignored, "Internal topics are written with acks=all.", []foreignKey{
		{"offsets.commit.required.acks", kmsg.ConfigTypeShort, "-1", static},
	}},
	{Ignored, "Any value but Kafka's default stops the start.", []foreignKey{
		{"alter.config.policy.class.name", kmsg.ConfigTypeClass, null, static},
		{"client.quota.callback.class", kmsg.ConfigTypeClass, null, static},
		{"create.topic.policy.class.name", kmsg.ConfigTypeClass, null, static},
		{"principal.builder.class", kmsg.ConfigTypeClass, "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder", stored},
		{"sasl.client.callback.handler.class", kmsg.ConfigTypeClass, null, static},
		{"sasl.login.class", kmsg.ConfigTypeClass, null, static},
		{"security.providers", kmsg.ConfigTypeString, null, static},
		{"ssl.engine.factory.class", kmsg.ConfigTypeClass, null, stored},
		{"zookeeper.ssl.crl.enable", kmsg.ConfigTypeBoolean, "false", static},
		{"zookeeper.ssl.ocsp.enable", kmsg.ConfigTypeBoolean, "false", static},
	}},
}
