// Package config holds the table of settings, reads them from files, the
// environment and ZooKeeper, and checks them.
//
// The table is the tags of Broker, Security and Topic: see setting.go. Keys
// that Kafka has and Zurau does not act on are in foreign.go.
//
// Broker and Topic values never change once made, so any goroutine may read
// them. Live hands out the current ones without locking.
package config

import (
	"math"
	"net/netip"
	"time"
)

// Forever is what a duration too long for time.Duration becomes, such as
// Kafka's "no limit" of 2^63-1 ms. Compare with it; do not add it to a time.
const Forever = time.Duration(math.MaxInt64)

// Broker is one broker's settings. A duration that Kafka allows to be -1 is
// negative then.
type Broker struct {
	BrokerID                 int32  `key:"broker.id" default:"-1" check:"-1.." section:"Identity" help:"This broker's id. With -1 it comes from the log directory, or is generated."`
	BrokerIDGenerationEnable bool   `key:"broker.id.generation.enable" default:"true" help:"Generate an id through ZooKeeper when there is none."`
	ReservedBrokerMaxID      int32  `key:"reserved.broker.max.id" default:"1000" check:"0.." help:"The highest id that may be set. Generated ids are above it."`
	BrokerRack               string `key:"broker.rack" help:"The rack or zone. Replicas are spread over racks."`

	ListenersText               string        `key:"listeners" default:"PLAINTEXT://127.0.0.1:9092" adopted:"PLAINTEXT://:9092" is:"stored" section:"Network" help:"Where to listen, as NAME://HOST:PORT,... A blank host is every interface."`
	AdvertisedListenersText     string        `key:"advertised.listeners" is:"stored" help:"The addresses given to clients and brokers; listeners unless set."`
	ListenerSecurityProtocolMap string        `key:"listener.security.protocol.map" default:"SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT" is:"stored" help:"The security protocol of each listener name."`
	InterBrokerListenerName     string        `key:"inter.broker.listener.name" help:"The listener for traffic between brokers."`
	SecurityInterBrokerProtocol string        `key:"security.inter.broker.protocol" default:"PLAINTEXT" check:"PLAINTEXT|SSL|SASL_PLAINTEXT|SASL_SSL" help:"Selects the inter-broker listener by protocol."`
	ControlPlaneListenerName    string        `key:"control.plane.listener.name" help:"A separate listener for the controller's requests."`
	InterBrokerProtocolVersion  string        `key:"inter.broker.protocol.version" default:"3.9-IV0" help:"The Kafka release, 2.8 to 3.9, whose requests brokers send each other."`
	RequestTimeout              time.Duration `key:"request.timeout.ms" default:"30000" check:"1.." help:"How long to wait for another broker's reply."`
	ConnectionsMaxIdle          time.Duration `key:"connections.max.idle.ms" default:"600000" is:"long" help:"Close a connection that is idle this long; -1 never does."`

	SocketRequestMaxBytes                int32  `key:"socket.request.max.bytes" default:"104857600" check:"1.." section:"Limits" help:"The largest request."`
	QueuedMaxRequestBytes                int64  `key:"queued.max.request.bytes" default:"268435456" help:"Memory for requests over all connections; -1 is no limit. Waiting requests may take 256 MiB more. Unless set, at least socket.request.max.bytes."`
	FetchMaxBytes                        int32  `key:"fetch.max.bytes" default:"57671680" check:"1024.." help:"The most record bytes in one Fetch reply."`
	MaxConnections                       int32  `key:"max.connections" default:"2147483647" check:"0.." is:"dynamic" help:"Open connections; further ones wait. ulimit -n also bounds them. A listener may have its own."`
	MaxConnectionCreationRate            int32  `key:"max.connection.creation.rate" default:"2147483647" check:"0.." is:"dynamic" help:"New connections a second; further ones wait. A listener may have its own."`
	MaxConnectionsPerIP                  int32  `key:"max.connections.per.ip" default:"2147483647" check:"0.." is:"dynamic" help:"Open connections from one address."`
	MaxConnectionsPerIPOverridesText     string `key:"max.connections.per.ip.overrides" default:"" is:"dynamic" help:"Other limits for some addresses, as ADDRESS:COUNT,..."`
	MaxPartitionsPerRequest              int32  `key:"max.partitions.per.request" default:"250000" check:"1.." is:"own" help:"The most partitions that one request may name or create."`
	MaxIncrementalFetchSessionCacheSlots int32  `key:"max.incremental.fetch.session.cache.slots" default:"1000" check:"0.." help:"Fetch sessions kept. A session takes an extra slot per 1,000 partitions. Followers always get one."`
	MaxProducerIDs                       int64  `key:"max.producer.ids" default:"4000000" check:"1.." is:"own" help:"Producer ids kept, summed over this broker's partitions."`

	ZookeeperConnect           string        `key:"zookeeper.connect" section:"ZooKeeper" help:"The ensemble, as HOST:PORT,...[/chroot]. Required."`
	ZookeeperSessionTimeout    time.Duration `key:"zookeeper.session.timeout.ms" default:"9000" adopted:"18000" check:"1.." help:"A broker that is silent this long counts as dead."`
	ZookeeperConnectionTimeout time.Duration `key:"zookeeper.connection.timeout.ms" check:"1.." help:"How long to wait for ZooKeeper at start-up; forever unless set."`
	ZookeeperSetACL            bool          `key:"zookeeper.set.acl" default:"false" help:"Let only the brokers' identity write their znodes and read credentials."`
	ZookeeperDigestUsername    string        `key:"zookeeper.digest.username" is:"own" help:"The user for ZooKeeper's digest authentication."`
	ZookeeperDigestPassword    Secret        `key:"zookeeper.digest.password" is:"own" help:"The password for digest authentication."`
	ZooKeeperSASL

	ZookeeperSSLClientEnable                    bool     `key:"zookeeper.ssl.client.enable" default:"false" help:"Use TLS to ZooKeeper."`
	ZookeeperSSLKeystoreLocation                string   `key:"zookeeper.ssl.keystore.location" help:"The key and certificate shown to ZooKeeper."`
	ZookeeperSSLKeystorePassword                Secret   `key:"zookeeper.ssl.keystore.password" help:"The key store's password."`
	ZookeeperSSLKeystoreType                    string   `key:"zookeeper.ssl.keystore.type" help:"JKS, PKCS12 or PEM; by the file's extension unless set."`
	ZookeeperSSLTruststoreLocation              string   `key:"zookeeper.ssl.truststore.location" help:"The CAs that sign ZooKeeper's certificates."`
	ZookeeperSSLTruststorePassword              Secret   `key:"zookeeper.ssl.truststore.password" help:"The trust store's password."`
	ZookeeperSSLTruststoreType                  string   `key:"zookeeper.ssl.truststore.type" help:"JKS, PKCS12 or PEM; by the file's extension unless set."`
	ZookeeperSSLProtocol                        string   `key:"zookeeper.ssl.protocol" default:"TLSv1.2" help:"The lowest TLS version offered to ZooKeeper, unless the next setting lists them."`
	ZookeeperSSLEnabledProtocols                []string `key:"zookeeper.ssl.enabled.protocols" help:"The TLS versions offered to ZooKeeper."`
	ZookeeperSSLCipherSuites                    []string `key:"zookeeper.ssl.cipher.suites" help:"The TLS 1.2 cipher suites offered to ZooKeeper."`
	ZookeeperSSLEndpointIdentificationAlgorithm string   `key:"zookeeper.ssl.endpoint.identification.algorithm" default:"HTTPS" help:"Any other value disables host name verification."`

	NumPartitions            int32 `key:"num.partitions" default:"1" check:"1.." section:"Topics" help:"The partition count of new topics."`
	DefaultReplicationFactor int32 `key:"default.replication.factor" default:"3" adopted:"1" check:"1..32767" help:"The replication factor of new topics. Unless set, at most the number of known brokers."`
	AutoCreateTopicsEnable   bool  `key:"auto.create.topics.enable" default:"true" help:"Create a topic when a client asks for it."`
	DeleteTopicEnable        bool  `key:"delete.topic.enable" default:"true" help:"Allow deleting topics."`

	LogDirs                          []string      `key:"log.dirs" section:"Storage" help:"The directories that hold the partitions; log.dir unless set."`
	LogDir                           string        `key:"log.dir" default:"data/broker" adopted:"/tmp/kafka-logs" help:"The directory used when log.dirs is not set."`
	LogFlushBeforeAck                bool          `key:"log.flush.before.ack" default:"true" is:"own" help:"Answer acks=all, and show records, only when every in-sync replica has fsynced them. false is Kafka's behaviour."`
	LogRetentionCheckInterval        time.Duration `key:"log.retention.check.interval.ms" default:"300000" check:"1.." is:"long" help:"How often retention is applied."`
	LogFlushOffsetCheckpointInterval time.Duration `key:"log.flush.offset.checkpoint.interval.ms" default:"60000" check:"0.." help:"How often recovery points are saved."`
	LogScrubBytesPerSecond           int64         `key:"log.scrub.bytes.per.second" default:"4194304" check:"0.." is:"own" help:"How fast stored checksums are verified in the background, for each directory; 0 turns that off."`
	LogCleanerEnable                 bool          `key:"log.cleaner.enable" default:"true" help:"Run log compaction."`
	LogCleanerBackoff                time.Duration `key:"log.cleaner.backoff.ms" default:"15000" check:"0.." is:"long,dynamic" help:"The pause when there is nothing to compact."`
	LogCleanerDedupeBufferSize       int64         `key:"log.cleaner.dedupe.buffer.size" default:"134217728" check:"1048576.." is:"dynamic" help:"The most memory that compaction uses for keys."`
	LogCleanerIOMaxBytesPerSecond    float64       `key:"log.cleaner.io.max.bytes.per.second" default:"1.7976931348623157E308" check:"1.." is:"dynamic" help:"Compaction's I/O limit."`
	ProducerIDExpiration             time.Duration `key:"producer.id.expiration.ms" default:"86400000" check:"1.." is:"dynamic" help:"Forget a producer id that is idle this long."`

	ReplicaLagTimeMax                      time.Duration `key:"replica.lag.time.max.ms" default:"30000" check:"1.." is:"long" section:"Replication" help:"A replica leaves the ISR after lagging, or its disk hanging, for this long."`
	NumReplicaFetchers                     int32         `key:"num.replica.fetchers" default:"1" check:"1.." is:"dynamic" help:"Connections from a follower to each leader, for each log directory."`
	ReplicaFetchMinBytes                   int32         `key:"replica.fetch.min.bytes" default:"1" help:"The bytes that a follower's fetch waits for."`
	ReplicaFetchWaitMax                    time.Duration `key:"replica.fetch.wait.max.ms" default:"500" check:"0.." help:"A follower fetch's longest wait."`
	ReplicaFetchMaxBytes                   int32         `key:"replica.fetch.max.bytes" default:"1048576" check:"0.." help:"A follower's fetch size per partition. A larger batch is still returned."`
	ReplicaFetchResponseMaxBytes           int32         `key:"replica.fetch.response.max.bytes" default:"10485760" check:"0.." help:"A follower's total fetch size."`
	ReplicaFetchBackoff                    time.Duration `key:"replica.fetch.backoff.ms" default:"1000" check:"0.." help:"The longest pause after a failed fetch."`
	ReplicaSocketTimeout                   time.Duration `key:"replica.socket.timeout.ms" default:"30000" check:"1.." help:"How long a follower waits for a reply."`
	ReplicaHighWatermarkCheckpointInterval time.Duration `key:"replica.high.watermark.checkpoint.interval.ms" default:"5000" check:"1.." is:"long" help:"How often high watermarks are saved."`
	ReplicaSelectorClass                   string        `key:"replica.selector.class" help:"org.apache.kafka.common.replica.RackAwareReplicaSelector sends a consumer to a replica in its rack."`
	LeaderReplicationThrottledRate         int64         `key:"leader.replication.throttled.rate" default:"9223372036854775807" check:"0.." is:"dynamic,unlisted" help:"Bytes a second sent to throttled replicas."`
	FollowerReplicationThrottledRate       int64         `key:"follower.replication.throttled.rate" default:"9223372036854775807" check:"0.." is:"dynamic,unlisted" help:"Bytes a second fetched by throttled replicas."`
	ReplicaAlterLogDirsIOMaxBytesPerSecond int64         `key:"replica.alter.log.dirs.io.max.bytes.per.second" default:"9223372036854775807" check:"0.." is:"dynamic,unlisted" help:"Bytes a second moved between log directories."`

	BrokerFastFailoverEnable           bool          `key:"broker.fast.failover.enable" default:"true" is:"own" section:"Controller" help:"Deregister a broker as soon as its process dies, before its ZooKeeper session expires."`
	AutoLeaderRebalanceEnable          bool          `key:"auto.leader.rebalance.enable" default:"true" help:"Move leadership back to preferred replicas."`
	LeaderImbalanceCheckInterval       time.Duration `key:"leader.imbalance.check.interval.seconds" default:"300" check:"1.." is:"long" help:"How often leader balance is checked."`
	LeaderImbalancePerBrokerPercentage int32         `key:"leader.imbalance.per.broker.percentage" default:"10" help:"The leader imbalance allowed per broker."`
	ControlledShutdownEnable           bool          `key:"controlled.shutdown.enable" default:"true" help:"Hand over leadership before stopping."`
	ControlledShutdownMaxRetries       int32         `key:"controlled.shutdown.max.retries" default:"3" help:"Attempts at a controlled shutdown."`
	ControlledShutdownRetryBackoff     time.Duration `key:"controlled.shutdown.retry.backoff.ms" default:"5000" check:"0.." is:"long" help:"The longest pause between attempts."`
	ControllerSocketTimeout            time.Duration `key:"controller.socket.timeout.ms" default:"30000" check:"1.." help:"How long the controller and a broker wait for each other."`

	GroupMinSessionTimeout        time.Duration `key:"group.min.session.timeout.ms" default:"6000" section:"Groups and offsets" help:"A member's shortest allowed session timeout."`
	GroupMaxSessionTimeout        time.Duration `key:"group.max.session.timeout.ms" default:"1800000" help:"A member's longest allowed session timeout."`
	GroupInitialRebalanceDelay    time.Duration `key:"group.initial.rebalance.delay.ms" default:"3000" help:"How long an empty group waits for more members."`
	GroupMaxSize                  int32         `key:"group.max.size" default:"2147483647" check:"1.." help:"The most members of a group."`
	OffsetMetadataMaxBytes        int32         `key:"offset.metadata.max.bytes" default:"4096" help:"The longest metadata of a committed offset."`
	OffsetsCommitTimeout          time.Duration `key:"offsets.commit.timeout.ms" default:"5000" check:"1.." help:"How long a commit waits for its replicas."`
	OffsetsRetention              time.Duration `key:"offsets.retention.minutes" default:"10080" check:"1.." help:"How long an empty group keeps its offsets."`
	OffsetsRetentionCheckInterval time.Duration `key:"offsets.retention.check.interval.ms" default:"600000" check:"1.." is:"long" help:"How often expired offsets are removed."`
	OffsetsTopicNumPartitions     int32         `key:"offsets.topic.num.partitions" default:"50" check:"1.." help:"Partitions of __consumer_offsets when it is created."`
	OffsetsTopicReplicationFactor int16         `key:"offsets.topic.replication.factor" default:"3" check:"1.." help:"The offsets topic's replicas. Unless set, it grows to this as brokers join."`
	OffsetsTopicSegmentBytes      int32         `key:"offsets.topic.segment.bytes" default:"104857600" check:"14.." help:"The offsets topic's segment size."`
	OffsetsTopicCompressionCodec  int32         `key:"offsets.topic.compression.codec" default:"0" check:"0..4" help:"How groups and offsets are compressed: 0 not, 1 gzip, 2 snappy, 3 lz4, 4 zstd."`
	OffsetsZookeeperCopy          bool          `key:"offsets.zookeeper.copy" default:"true" adopted:"false" is:"own" help:"Copy committed offsets to /consumers/GROUP/offsets/TOPIC/PARTITION."`
	OffsetsZookeeperCopyMaxZnodes int32         `key:"offsets.zookeeper.copy.max.znodes" default:"250000" check:"0.." is:"own" help:"The cluster's limit on znodes for copied offsets. Further offsets are not copied."`
	ConsumerGroups

	TransactionMaxTimeout                  time.Duration `key:"transaction.max.timeout.ms" default:"900000" check:"1.." section:"Transactions" help:"A producer's longest allowed transaction timeout."`
	TransactionalIDExpiration              time.Duration `key:"transactional.id.expiration.ms" default:"604800000" check:"1.." help:"Forget a transactional id that is unused this long."`
	TransactionPartitionVerificationEnable bool          `key:"transaction.partition.verification.enable" default:"true" is:"dynamic" help:"Check a transaction's first write to a partition with its coordinator."`
	TransactionStateLogNumPartitions       int32         `key:"transaction.state.log.num.partitions" default:"50" check:"1.." help:"Partitions of __transaction_state when it is created."`
	TransactionStateLogReplicationFactor   int16         `key:"transaction.state.log.replication.factor" default:"3" check:"1.." help:"The transaction topic's replicas. Unless set, it grows to this as brokers join."`
	TransactionStateLogMinISR              int32         `key:"transaction.state.log.min.isr" default:"2" check:"1.." help:"The transaction topic's min.insync.replicas. Unless set, as for other topics."`
	TransactionStateLogSegmentBytes        int32         `key:"transaction.state.log.segment.bytes" default:"104857600" check:"14.." help:"The transaction topic's segment size."`

	Quotas

	HTTPListener  string `key:"http.listener" default:"127.0.0.1:8080" is:"own" section:"Metrics and logs" help:"HOST:PORT of the metrics, health checks and status page; empty turns them off."`
	HTTPSSLEnable bool   `key:"http.ssl.enable" default:"false" is:"own" help:"Use TLS on the HTTP port, with the ssl settings or those under listener.name.http."`
	HTTPUsername  string `key:"http.username" is:"own" help:"The login for the status page and pprof. Needed off loopback, and with SASL, client certificates or an authorizer."`
	HTTPPassword  Secret `key:"http.password" is:"own" help:"The HTTP login's password."`
	LogLevel      string `key:"log.level" default:"info" check:"trace|debug|info|warn|error" is:"own,dynamic,lower" help:"How much the broker logs."`
	LogFormat     string `key:"log.format" default:"text" check:"text|json" is:"own,lower" help:"The format of log messages."`

	// Security holds the TLS and SASL settings that have no listener prefix.
	// A listener's own are given by ListenerSecurity.
	Security

	SASLMechanismInterBrokerProtocol    string        `key:"sasl.mechanism.inter.broker.protocol" default:"GSSAPI" is:"stored" help:"The mechanism between brokers, one of sasl.enabled.mechanisms."`
	SASLUsername                        string        `key:"sasl.username" is:"own" help:"This broker's inter-broker login, in place of a JAAS entry."`
	SASLPassword                        Secret        `key:"sasl.password" is:"own" help:"The inter-broker login's password."`
	SASLJAASFile                        string        `key:"sasl.jaas.file" is:"own" help:"A JAAS file. java.security.auth.login.config in KAFKA_OPTS sets this too."`
	SASLServerMaxReceiveSize            int32         `key:"sasl.server.max.receive.size" default:"524288" check:"1.." help:"The largest request before authentication, capped at what the mechanism needs."`
	ConnectionFailedAuthenticationDelay time.Duration `key:"connection.failed.authentication.delay.ms" default:"100" check:"0.." help:"The pause before a failed login is answered."`

	SSLAllowDNChanges  bool `key:"ssl.allow.dn.changes" default:"false" help:"Let a certificate renewed at run time change its subject."`
	SSLAllowSANChanges bool `key:"ssl.allow.san.changes" default:"false" help:"Let a renewed certificate drop alternative names."`

	DelegationTokens

	AuthorizerClassName       string `key:"authorizer.class.name" default:"" section:"Authorization" help:"kafka.security.authorizer.AclAuthorizer turns ACLs on."`
	SuperUsers                string `key:"super.users" is:"restart" help:"Principals that may do anything, separated by semicolons."`
	AllowEveryoneIfNoACLFound bool   `key:"allow.everyone.if.no.acl.found" default:"false" is:"restart" help:"Allow everyone on resources without ACLs."`

	PasswordEncoderSecret              Secret `key:"password.encoder.secret" section:"Passwords in ZooKeeper" help:"Encrypts the passwords that are set at run time."`
	PasswordEncoderOldSecret           Secret `key:"password.encoder.old.secret" help:"The previous secret, during a rotation."`
	PasswordEncoderKeyfactoryAlgorithm string `key:"password.encoder.keyfactory.algorithm" help:"How the key is derived; PBKDF2WithHmacSHA512 unless set."`
	PasswordEncoderCipherAlgorithm     string `key:"password.encoder.cipher.algorithm" default:"AES/CBC/PKCS5Padding" help:"AES/CBC/PKCS5Padding or AES/GCM/NoPadding."`
	PasswordEncoderKeyLength           int32  `key:"password.encoder.key.length" default:"128" check:"8.." help:"The key's length in bits."`
	PasswordEncoderIterations          int32  `key:"password.encoder.iterations" default:"4096" check:"1024.." help:"Key derivation rounds."`

	// Native is false in a cluster that Kafka made: see InCluster.
	Native bool
	// Listeners are the addresses to bind. A blank host is every interface.
	Listeners []Listener
	// AdvertisedListeners are the addresses to register. None has a blank
	// host. Port 0 stands for the port that the same listener was bound to.
	AdvertisedListeners []Listener
	// InterBrokerListener is the advertised listener that brokers dial. Its
	// name is also in InterBrokerListenerName, however it was chosen.
	InterBrokerListener Listener
	// MaxConnectionsPerIPOverrides has the limits by address, with host names resolved.
	MaxConnectionsPerIPOverrides map[netip.Addr]int32
	// Protocol is what inter.broker.protocol.version implies.
	Protocol Protocol
	// RackAwareFetch sends consumers to an in-sync replica in their rack.
	RackAwareFetch bool
	// TopicDefaults are the settings of a topic that has none of its own.
	TopicDefaults *Topic

	layers   layers
	values   Properties // the layers merged
	security map[string]*Security

	// hostAndPortKeys are those of hostAndPortSettings from which the listeners were made.
	hostAndPortKeys []string
}

// Security is the TLS and SASL settings, which each listener may override with
// the prefix listener.name.NAME.
type Security struct {
	SSLKeystoreLocation                string        `key:"ssl.keystore.location" is:"listener" section:"TLS and SASL" help:"The file with this broker's key and certificate."`
	SSLKeystoreType                    string        `key:"ssl.keystore.type" default:"JKS" is:"listener" help:"JKS, PKCS12 or PEM."`
	SSLKeystorePassword                Secret        `key:"ssl.keystore.password" is:"listener" help:"The key store's password."`
	SSLKeyPassword                     Secret        `key:"ssl.key.password" is:"listener" help:"The key's password, if it has its own."`
	SSLKeystoreKey                     Secret        `key:"ssl.keystore.key" is:"listener" help:"The key, as inline PEM."`
	SSLKeystoreCertificateChain        Secret        `key:"ssl.keystore.certificate.chain" is:"listener" help:"The certificate chain, as inline PEM."`
	SSLTruststoreLocation              string        `key:"ssl.truststore.location" is:"listener" help:"The file of trusted CAs; the system's unless set."`
	SSLTruststoreType                  string        `key:"ssl.truststore.type" default:"JKS" is:"listener" help:"JKS, PKCS12 or PEM."`
	SSLTruststorePassword              Secret        `key:"ssl.truststore.password" is:"listener" help:"The trust store's password."`
	SSLTruststoreCertificates          Secret        `key:"ssl.truststore.certificates" is:"listener" help:"The trusted CAs, as inline PEM."`
	SSLClientAuth                      string        `key:"ssl.client.auth" default:"none" check:"required|requested|none" is:"stored" help:"Whether clients present a certificate."`
	SSLEnabledProtocols                []string      `key:"ssl.enabled.protocols" default:"TLSv1.2,TLSv1.3" is:"stored" help:"The TLS versions."`
	SSLCipherSuites                    []string      `key:"ssl.cipher.suites" default:"" is:"stored" help:"The TLS 1.2 cipher suites; Go's unless set."`
	SSLEndpointIdentificationAlgorithm string        `key:"ssl.endpoint.identification.algorithm" default:"https" is:"stored" help:"Empty disables host name verification between brokers."`
	SSLKeymanagerAlgorithm             string        `key:"ssl.keymanager.algorithm" default:"SunX509" is:"stored" help:"With PKIX, a store's keys are chosen by their dates, purposes and host names."`
	SSLPrincipalMappingRules           string        `key:"ssl.principal.mapping.rules" default:"DEFAULT" help:"Rules that turn a certificate's subject into a user name."`
	SASLEnabledMechanisms              []string      `key:"sasl.enabled.mechanisms" default:"GSSAPI" is:"stored" help:"A SASL listener's mechanisms: GSSAPI, PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER."`
	SASLJAASConfig                     Secret        `key:"sasl.jaas.config" is:"stored" help:"A JAAS entry, under the prefix listener.name.NAME.MECHANISM."`
	ConnectionsMaxReauth               time.Duration `key:"connections.max.reauth.ms" default:"0" check:"0.." is:"long" help:"A SASL connection must log in again this often; 0 is never."`
	Kerberos

	OAuth

	// Mechanisms has the settings as each enabled mechanism's prefix overrides them,
	// by its upper-case name. Only ListenerSecurity fills it.
	Mechanisms map[string]*Security
	// SASLPlainUsers has the passwords given as sasl.plain.users.NAME.
	SASLPlainUsers map[string]Secret
}

// Secret is a password or key. It prints as [hidden]; string(s) is its text.
type Secret string

func (Secret) String() string { return "[hidden]" }

// GoString keeps the secret from %#v.
func (s Secret) GoString() string { return s.String() }

// MarshalText keeps the secret from JSON logs.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }
