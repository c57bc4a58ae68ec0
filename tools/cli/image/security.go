package image

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zurau-mq/zurau/broker/config"
)

// addConfluentStores reads the variables that name files in /etc/kafka/secrets.
func (b *container) addConfluentStores() {
	secret := func(variable string) string {
		name := b.take(variable)
		if name == "" {
			return ""
		}
		return filepath.Join(b.root, "/etc/kafka/secrets", name)
	}
	b.add("ssl.keystore.location", secret("KAFKA_SSL_KEYSTORE_FILENAME"))
	b.add("ssl.truststore.location", secret("KAFKA_SSL_TRUSTSTORE_FILENAME"))
	b.addFromFile("ssl.key.password", secret("KAFKA_SSL_KEY_CREDENTIALS"))
	b.addFromFile("ssl.keystore.password", secret("KAFKA_SSL_KEYSTORE_CREDENTIALS"))
	b.addFromFile("ssl.truststore.password", secret("KAFKA_SSL_TRUSTSTORE_CREDENTIALS"))
}

// bitnamiFile finds a file in either place where Bitnami's users mount it.
func (b *container) bitnamiFile(name string) string {
	return cmp.Or(b.file("/bitnami/kafka/config", name), b.file("/opt/bitnami/kafka/config", name))
}

// listenersWith gives the lower-case names of the listeners whose protocol has a word, SSL or SASL.
func (b *container) listenersWith(word string) (names []string) {
	protocols := map[string]string{}
	for _, pair := range config.SplitList(strings.ToLower(b.given["listener.security.protocol.map"])) {
		name, protocol, _ := strings.Cut(pair, ":")
		protocols[strings.TrimSpace(name)] = protocol
	}
	for _, listener := range config.SplitList(strings.ToLower(b.setting("listeners"))) {
		name, _, _ := strings.Cut(listener, ":")
		if strings.Contains(cmp.Or(protocols[name], name), strings.ToLower(word)) {
			names = append(names, name)
		}
	}
	return names
}

// addBitnamiStores finds the keys by their fixed names. As in that image, clients then need certificates.
func (b *container) addBitnamiStores() {
	kind, password := cmp.Or(strings.ToUpper(b.take("KAFKA_TLS_TYPE")), "JKS"), b.take("KAFKA_CERTIFICATE_PASSWORD")
	clientAuth := b.take("KAFKA_TLS_CLIENT_AUTH")
	trusted := cmp.Or(b.take("KAFKA_TLS_TRUSTSTORE_FILE"), b.bitnamiFile("certs/kafka.truststore."+strings.ToLower(kind)))
	if keys := b.bitnamiFile("certs/kafka.keystore." + strings.ToLower(kind)); keys != "" {
		clientAuth = cmp.Or(clientAuth, "required")
		b.add("ssl.keystore.type", kind)
		b.add("ssl.truststore.type", kind)
		b.add("ssl.truststore.location", trusted)
		b.add("ssl.key.password", password)
		if kind == "PEM" {
			b.addFromFile("ssl.keystore.certificate.chain", keys)
			b.addFromFile("ssl.keystore.key", b.bitnamiFile("certs/kafka.keystore.key"))
		} else {
			b.add("ssl.keystore.location", keys)
			b.add("ssl.keystore.password", password)
			b.add("ssl.truststore.password", password)
		}
	}
	b.add("ssl.client.auth", clientAuth)
	for _, name := range b.listenersWith("SSL") {
		b.add("listener.name."+name+".ssl.client.auth", b.take("KAFKA_TLS_"+strings.ToUpper(name)+"_CLIENT_AUTH"))
	}
}

type user struct{ name, password string }

// addBitnamiUsers gives the SASL listeners their users. That image's well-known default password is left out.
func (b *container) addBitnamiUsers() {
	b.add("sasl.jaas.file", b.bitnamiFile("kafka_jaas.conf"))
	b.take("KAFKA_CLIENT_LISTENER_NAME")
	split := func(list string) []string {
		return strings.FieldsFunc(list, func(r rune) bool { return strings.ContainsRune(",; \r\n", r) })
	}
	names, passwords := split(cmp.Or(b.take("KAFKA_CLIENT_USERS"), "user")), split(b.take("KAFKA_CLIENT_PASSWORDS"))
	peer := user{cmp.Or(b.take("KAFKA_INTER_BROKER_USER"), "user"), b.take("KAFKA_INTER_BROKER_PASSWORD")}
	listeners := b.listenersWith("SASL")
	if len(listeners) == 0 || len(passwords) == 0 && peer.password == "" {
		return
	}
	if len(names) != len(passwords) {
		b.faults = errors.Join(b.faults, errors.New("KAFKA_CLIENT_PASSWORDS must have one password for each of KAFKA_CLIENT_USERS"))
		return
	}
	var clients []user
	for i, name := range names {
		clients = append(clients, user{name, passwords[i]})
	}
	b.add("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512")
	b.add("sasl.mechanism.inter.broker.protocol", "PLAIN")
	if strings.Contains(strings.ToUpper(b.setting("sasl.enabled.mechanisms")), "SCRAM") {
		b.scramUsers = slices.Clone(clients)
	}
	between := strings.ToLower(cmp.Or(b.given["inter.broker.listener.name"], b.given["security.inter.broker.protocol"]))
	for _, listener := range listeners {
		users := clients
		if listener == between {
			users = append(slices.Clone(clients), peer)
			b.addBrokersLogin(peer)
		}
		entry := "org.apache.kafka.common.security.plain.PlainLoginModule required"
		quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
		for _, u := range users {
			entry += fmt.Sprintf(` "user_%s"="%s"`, quote(u.name), quote(u.password))
		}
		b.add("listener.name."+listener+".plain.sasl.jaas.config", entry+";")
	}
}

func (b *container) addBrokersLogin(peer user) {
	if peer.password == "" {
		b.faults = errors.Join(b.faults, errors.New("the brokers log in to each other, so set KAFKA_INTER_BROKER_PASSWORD: this image has no default password"))
	}
	b.add("sasl.username", peer.name)
	b.add("sasl.password", peer.password)
	if strings.HasPrefix(strings.ToUpper(b.setting("sasl.mechanism.inter.broker.protocol")), "SCRAM") {
		b.scramUsers = append(b.scramUsers, peer)
	}
}

// checkBitnamiZooKeeper keeps a connection that was meant to be secured from being made in the open.
func (b *container) checkBitnamiZooKeeper() {
	if protocol := b.take("KAFKA_ZOOKEEPER_PROTOCOL"); protocol != "" && !strings.EqualFold(protocol, "PLAINTEXT") {
		b.faults = errors.Join(b.faults, errors.New("KAFKA_ZOOKEEPER_PROTOCOL is not supported: "+
			"replace it by the settings zookeeper.ssl.* for TLS, or by a JAAS file with a Client section for SASL"))
	}
}
