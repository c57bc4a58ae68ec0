package config

import (
	"cmp"
	"strings"
)

// addJavaTLS fills in the TLS settings that Kafka, where its file is silent, takes from
// the -D options of KAFKA_OPTS. Otherwise a broker would trust other authorities than it did.
func addJavaTLS(values Properties, environ []string) {
	options := JavaOptions(environ)
	fallBack := func(key, option string) {
		if text, ok := options[option]; ok && !values.has(key) {
			values[key] = text
		}
	}
	for key, option := range map[string]string{
		"client.enable": "client.secure", "protocol": "ssl.protocol", "enabled.protocols": "ssl.enabledProtocols", "cipher.suites": "ssl.ciphersuites",
		"keystore.location": "ssl.keyStore.location", "keystore.password": "ssl.keyStore.password", "keystore.type": "ssl.keyStore.type",
		"truststore.location": "ssl.trustStore.location", "truststore.password": "ssl.trustStore.password", "truststore.type": "ssl.trustStore.type",
		"crl.enable": "ssl.crl", "ocsp.enable": "ssl.ocsp",
	} {
		fallBack("zookeeper.ssl."+key, "zookeeper."+option)
	}
	if key := "zookeeper.ssl.endpoint.identification.algorithm"; !values.has(key) && !isTrue(cmp.Or(options["zookeeper.ssl.hostnameVerification"], "true")) {
		values[key] = ""
	}
	for _, store := range []string{"ssl.truststore.", "zookeeper.ssl.truststore."} {
		if !values.has(store+"location") && !values.has(store+"certificates") && options.has("javax.net.ssl.trustStore") {
			fallBack(store+"location", "javax.net.ssl.trustStore")
			fallBack(store+"password", "javax.net.ssl.trustStorePassword")
		}
	}
}

// JavaOptions are the -D options, by name, of the variables that Kafka's scripts hand to Java.
func JavaOptions(environ []string) Properties {
	options := Properties{}
	// In the order of Java's command line, where the last wins.
	for holder := range strings.FieldsSeq("KAFKA_HEAP_OPTS KAFKA_JVM_PERFORMANCE_OPTS KAFKA_JMX_OPTS KAFKA_LOG4J_OPTS KAFKA_OPTS EXTRA_ARGS") {
		for _, variable := range environ {
			if text, ok := strings.CutPrefix(variable, holder+"="); ok {
				for option := range strings.FieldsSeq(text) {
					if option, ok := strings.CutPrefix(option, "-D"); ok {
						name, value, _ := strings.Cut(option, "=")
						options[name] = value
					}
				}
			}
		}
	}
	// Java takes a URL for the JAAS file too, and after a second = it reads no other file.
	if path, ok := options[jaasProperty]; ok {
		options[jaasProperty] = strings.TrimPrefix(strings.TrimPrefix(path, "="), "file:")
	}
	return options
}
