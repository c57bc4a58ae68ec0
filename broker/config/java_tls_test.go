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
