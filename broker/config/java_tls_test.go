package config

import (
	"fmt"
	"testing"
)

func TestJavaOptionsFillInTLSSettings(t *testing.T) {
	got, err := Read(Sources{
		Environ: []string{"KAFKA_OPTS=-Djavax.net.ssl.trustStore=/all -Djavax.net.ssl.trustStorePassword=pw -Dzookeeper.client.secure=true " +
			"-Dzookeeper.ssl.trustStore.location=/zk -Dzookeeper.ssl.keyStore.location=/loses -Dzookeeper.ssl.hostnameVerification=false"},
		Overrides: []string{"zookeeper.ssl.keystore.location=/own"},
	})
	shows(t, fmt.Sprint(got, err), "map[ssl.truststore.location:/all ssl.truststore.password:pw zookeeper.ssl.client.enable:true "+
		"zookeeper.ssl.endpoint.identification.algorithm: zookeeper.ssl.keystore.location:/own zookeeper.ssl.truststore.location:/zk] <nil>")
}

func TestJavaOptionsCountWhereverKafkasScriptsTakeThem(t *testing.T) {
	const jaas = "-Djava.security.auth.login.config="
	for _, environ := range [][]string{
		{"EXTRA_ARGS=-name kafkaServer " + jaas + "/a", "KAFKA_OPTS=" + jaas + "/loses"},
		{"KAFKA_OPTS=" + jaas + "=/a", "KAFKA_HEAP_OPTS=-Xmx1G " + jaas + "/loses"},
		{"KAFKA_JMX_OPTS=" + jaas + "file:/a"},
	} {
		got, err := Read(Sources{Environ: environ})
		shows(t, fmt.Sprint(got, err), "map[sasl.jaas.file:/a] <nil>")
	}
}
