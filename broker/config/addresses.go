package config

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// This file has the addresses that a broker works out, where its settings do not spell them.

// hostAndPortSettings are how Kafka 2 could be given one PLAINTEXT listener.
func hostAndPortSettings() []*setting {
	row := func(key string, kind kmsg.ConfigType, check, help string) *setting {
		return &setting{Key: key, kind: kind, check: check, nullable: true, unlisted: true, section: "Network", help: help}
	}
	const until = " As in Kafka, it has no effect once inter.broker.protocol.version is set to 3.0 or later."
	return []*setting{
		row("host.name", kmsg.ConfigTypeString, "", "Kafka 2's host to listen on, if listeners is not set."+until),
		row("port", kmsg.ConfigTypeInt, "0..65535", "Likewise, the port."),
		row("advertised.host.name", kmsg.ConfigTypeString, "", "Likewise, the host to advertise, if advertised.listeners is not set."),
		row("advertised.port", kmsg.ConfigTypeInt, "0..65535", "Likewise, the port to advertise."),
	}
}

// ReadsKafka2Keys reports whether the keys that Kafka 3.0 dropped count. They do,
// unless inter.broker.protocol.version shows that the file is a later Kafka's.
func (b *Broker) ReadsKafka2Keys() bool {
	text, set := b.values["inter.broker.protocol.version"]
	return !set || !strings.HasPrefix(strings.TrimSpace(text), "3.")
}

// resolveHostAndPort writes host.name, port and their advertised forms as listeners, the way Kafka 2.8 does.
func (b *Broker) resolveHostAndPort() error {
	if !b.ReadsKafka2Keys() {
		return nil
	}
	given := func(key, fallback string) string {
		text, ok := b.values[key]
		if !ok {
			return fallback
		}
		b.hostAndPortKeys = append(b.hostAndPortKeys, key)
		return strings.Trim(strings.TrimSpace(text), "[]")
	}
	const scheme = "PLAINTEXT://"
	host, port := "", "9092"
	if !b.IsSet("listeners") {
		host, port, _ = net.SplitHostPort(strings.TrimPrefix(b.ListenersText, scheme)) // the default
		host, port = given("host.name", host), given("port", port)
		b.ListenersText = scheme + net.JoinHostPort(host, port)
	}
	// Kafka 2 does not start with these unless brokers talk over PLAINTEXT, so otherwise they are a later Kafka's leftovers.
	plaintext := strings.EqualFold(cmp.Or(b.InterBrokerListenerName, b.SecurityInterBrokerProtocol), "PLAINTEXT")
	if plaintext && !b.IsSet("advertised.listeners") && (b.IsSet("advertised.host.name") || b.IsSet("advertised.port")) {
		host, port = given("host.name", host), given("port", port)
		b.AdvertisedListenersText = scheme + net.JoinHostPort(given("advertised.host.name", host), given("advertised.port", port))
	}
	return nil
}

// passesOver reports whether key is one of hostAndPortSettings that had no part in the listeners.
func (b *Broker) passesOver(key string) bool {
	return byKey(hostAndPortSettings())[key] != nil && !slices.Contains(b.hostAndPortKeys, key)
}

// ReviewAddresses compares the addresses that Zurau works out with those, by listener,
// that the running broker has registered. registered is empty if it is not running.
func (b *Broker) ReviewAddresses(registered map[string]string) []Finding {
	const remedy = "Spell the addresses out in listeners and advertised.listeners."
	if len(registered) == 0 && len(b.hostAndPortKeys) > 0 && !b.IsSet("inter.broker.protocol.version") && !b.Native {
		return []Finding{{b.hostAndPortKeys[0], Differs, "Kafka 2 reads it and Kafka 3 does not, and the broker is not running to show which it is.", remedy}}
	}
	var found []Finding
	for _, l := range b.AdvertisedListeners {
		spelt := slices.ContainsFunc(SplitList(cmp.Or(b.values["advertised.listeners"], b.values["listeners"])), func(item string) bool {
			return strings.EqualFold(item, l.String())
		})
		if now, ok := registered[l.Name]; ok && !spelt && l.Port != 0 && !strings.EqualFold(now, l.Address()) {
			found = append(found, Finding{"advertised.listeners", Differs, "The broker advertises " + now + " for " + l.Name + ", and Zurau would advertise " + l.Address() + ".", remedy})
		}
	}
	return found
}

// canonicalHostName is what Java advertises for a blank host.
func canonicalHostName() string {
	name, err := os.Hostname()
	if err != nil {
		return "localhost"
	}
	return canonicalName(name, addressesOf, namesOf)
}

// canonicalName is the name of the host's address if that name leads back to it, and else the address.
func canonicalName(host string, addresses func(string) []netip.Addr, names func(netip.Addr) []string) string {
	all := addresses(host)
	if len(all) == 0 {
		return host
	}
	own := all[max(0, slices.IndexFunc(all, netip.Addr.Is4))]
	if found := names(own); len(found) > 0 {
		if name := strings.TrimSuffix(found[0], "."); slices.Contains(addresses(name), own) {
			return name
		}
	}
	return own.String()
}

// namesOf is empty for an address without a reverse name.
func namesOf(addr netip.Addr) []string {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	names, _ := net.DefaultResolver.LookupAddr(ctx, addr.String())
	return names
}
