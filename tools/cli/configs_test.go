package cli

import (
	"strings"
	"testing"
)

func (r result) lacks(text string) {
	r.t.Helper()
	if strings.Contains(r.out+r.err, text) {
		r.t.Fatalf("%s printed %q:\n%s%s", r.line, text, r.out, r.err)
	}
}

func TestConfigsOfTopics(t *testing.T) {
	c := startTestCluster(t, 1, map[string]string{"log.retention.hours": "2"})
	c.create("t", 1)
	c.run("configs $B --alter --topic t --add-config retention.ms=5000,cleanup.policy=[compact,delete]").prints("Completed updating config for topic t.\n")
	c.run("configs $B --describe --entity-type topics").prints(`Dynamic configs for topic t are:
  cleanup.policy=compact,delete sensitive=false synonyms={DYNAMIC_TOPIC_CONFIG:cleanup.policy=compact,delete, DEFAULT_CONFIG:log.cleanup.policy=delete}
  retention.ms=5000 sensitive=false synonyms={DYNAMIC_TOPIC_CONFIG:retention.ms=5000}
`)
	c.run("configs $Z --alter --entity-type topics --entity-name t --delete-config retention.ms").prints("Completed updating config for entity: topic 't'.\n")
	c.run("configs $B --describe --topic t --all").exits(0, "retention.ms=7200000 sensitive=false synonyms={}")
	for _, way := range []string{"configs $B", "configs $Z"} {
		c.run(way+" --alter --topic t --add-config segment.ms=9,retention.ms=soon").exits(1, "Invalid value soon for configuration retention.ms")
		c.run(way+" --alter --topic t --add-config segment.ms=9,retension.ms=1").exits(1, "Unknown topic config name: retension.ms")
		c.run(way+" --alter --topic t --delete-config flush.ms").exits(1, "Invalid config(s): flush.ms")
		c.run(way+" --alter --topic none --add-config flush.ms=1").exits(1, "'none' does not exist")
	}
	c.run("configs $Z --describe --topic t").prints("Configs for topic 't' are cleanup.policy=compact,delete\n")

	c.run("configs $Z --alter --topic t --add-config-file", writeFile(t, "\ufeffmax.message.bytes = 100 \r\n")).exits(0)
	eventually(t, func() bool {
		return c.produce(strings.Repeat("x", 200)+":v\n", "--topic t --property parse.key=true --property key.separator=:").status == 1
	},
		func() string { return "the broker did not follow the change in ZooKeeper" })
}

func TestConfigsOfBrokers(t *testing.T) {
	c := startTestCluster(t, 2, map[string]string{"password.encoder.secret": "pepper", "log.retention.hours": "2"})
	c.create("t", 1)
	c.run("configs $B --alter --broker-defaults --add-config log.retention.ms=7000").prints("Completed updating default config for brokers in the cluster.\n")
	c.run("configs $B --alter --broker 2 --add-config log.retention.ms=9000,listener.name.ssl.ssl.key.password=hunter2").exits(0)
	c.await("configs $B --describe --broker 2", "ssl.key.password=null sensitive=true",
		"{DYNAMIC_BROKER_CONFIG:log.retention.ms=9000, DYNAMIC_DEFAULT_BROKER_CONFIG:log.retention.ms=7000, STATIC_BROKER_CONFIG:log.retention.hours=2, DEFAULT_CONFIG:log.retention.hours=168}")
	c.run("configs $B --describe --entity-type brokers --all").exits(0, "password.encoder.secret=null").lacks("pepper")
	c.run("configs $Z --describe --broker 2").prints("Configs for brokers '2' are listener.name.ssl.ssl.key.password=null,log.retention.ms=9000\n")
	c.run("zookeeper-shell $ADDR get /config/brokers/2").exits(0, "encryptedPassword:").lacks("hunter2")

	for change, cause := range map[string]string{
		"--broker 1 --add-config log.dirs=/x":                               "Cannot update these configs dynamically: Set(log.dirs)",
		"--broker 1 --add-config log.retention.ms=0":                        "log.retention.ms must be unlimited",
		"--broker 1 --add-config ssl.keystore.type=PEM":                     "using the listener prefix",
		"--broker 1 --add-config advertised.listeners=PLAINTEXT://a:1":      "cannot change while the broker runs",
		"--broker-defaults --add-config listener.name.a.ssl.key.password=x": "broker id must be specified",
		"--broker 7 --add-config log.retention.ms=1":                        "Broker 7 is not running",
	} {
		c.run("configs $B --alter "+change).exits(1, cause)
	}
	// As in Kafka, an unknown key is stored: it may be a plug-in's.
	c.run("configs $B --alter --broker 1 --add-config log.retension.ms=1").exits(0, "Did you mean log.retention.ms?")
	c.run("configs $B --describe --broker 1").exits(0, "log.retension.ms=null sensitive=true")
	c.run("configs $B --alter --broker 1 --delete-config log.retension.ms").exits(0)
	c.run("configs $B --describe --broker 1").prints("Dynamic configs for broker 1 are:\n")

	if err := c.StopBroker(t.Context(), 1); err != nil {
		t.Fatal(err)
	}
	const password = "configs $Z --alter --broker 1 --add-config listener.name.ssl.ssl.key.password=x"
	c.run(password).exits(1, "password.encoder.secret")
	c.run(password + ",password.encoder.secret=pepper").exits(0)
	if err := c.StartBroker(t.Context(), 1); err != nil {
		t.Fatal(err)
	}
	c.await("configs $B --describe --broker 1", "are: listener.name.ssl.ssl.key.password=null sensitive=true")
}

func TestConfigsOfQuotasAndUsers(t *testing.T) {
	c := startTestCluster(t, 1, nil)
	c.run("configs $B --alter --entity-type clients --entity-default --entity-type users --entity-name CN=a/b --add-config producer_byte_rate=20000000").exits(0)
	c.run("configs $Z --alter --client loader --add-config consumer_byte_rate=1024").prints("Completed updating config for entity: client-id 'loader'.\n")
	c.run("zookeeper-shell $ADDR get /config/users/CN%3Da%2Fb/clients/<default>").exits(0, `"producer_byte_rate":"20000000"`)
	c.run("configs $B --describe --entity-type users --entity-type clients").prints("Quota configs for user-principal 'CN=a/b', the default client-id are producer_byte_rate=2.0E7\n")
	c.run("configs $B --describe --entity-type clients").prints("Quota configs for client-id 'loader' are consumer_byte_rate=1024.0\n")
	c.run("configs $B --alter --client loader --add-config request_percentage=-5").exits(1, "must be at least 0")
	c.run("configs $Z --alter --client slow --add-config request_percentage=0.5,controller_mutation_rate=3").exits(0)
	c.run("zookeeper-shell $ADDR get /config/clients/slow").exits(0, `"request_percentage":"0.5"`, `"controller_mutation_rate":"3.0"`)
	c.run("configs $B --alter --ip ::1 --add-config connection_creation_rate=7").exits(0)
	c.run("configs $B --describe --entity-type ips").exits(0, "'::1' are connection_creation_rate=7.0")
	c.run("configs $B --alter --client loader --add-config producer_byte_rate=1.5").exits(1, "must be a LONG value")
	c.run("configs $B --alter --client loader --delete-config consumer_byte_rate").exits(0)
	c.run("configs $B --describe --client loader --json").prints("[]\n")

	c.run("configs $Z --alter --user alice --add-config SCRAM-SHA-512=[iterations=8192,password=a,b]").exits(0)
	c.run("configs $B --alter --user bob --add-config SCRAM-SHA-256=[password=x]").exits(0)
	c.await("configs $B --describe --user bob", "SCRAM credential configs for user-principal 'bob' are SCRAM-SHA-256=iterations=4096")
	c.run("configs $B --alter --user bob --delete-config SCRAM-SHA-256").exits(0)
	c.run("zookeeper-shell $ADDR get /config/users/alice").exits(0, "stored_key=", "iterations=8192")
	c.run("configs $Z --describe --entity-type users").prints("Configs for user-principal 'alice' are SCRAM-SHA-512=null\n")
	c.run("configs $Z --alter --user alice --add-config SCRAM-SHA-256=[iterations=1,password=hunter2]").exits(1, "from 4096").lacks("hunter2")
}
