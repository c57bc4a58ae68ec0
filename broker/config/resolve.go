package config

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"
)

// Properties are settings as text, by key.
type Properties map[string]string

func (p Properties) has(key string) bool {
	_, ok := p[key]
	return ok
}

func (p Properties) sortedKeys() []string { return slices.Sorted(maps.Keys(p)) }

// layers are the places that a broker's settings come from, weakest first.
type layers struct {
	static          Properties // expanded
	cluster, broker storedLayer
}

func (l layers) merged() Properties {
	values := Properties{}
	maps.Copy(values, l.static)
	for _, layer := range []Properties{l.cluster.values, l.broker.values} {
		for key := range layer {
			for _, weaker := range synonyms(key) {
				delete(values, weaker)
			}
		}
		maps.Copy(values, layer)
	}
	return values
}

// New expands and checks the settings and gives the Broker they describe, with the
// defaults of a native cluster. It fails on a setting that Review calls
// Blocking, and passes over keys that it does not know.
func New(values map[string]string) (*Broker, error) {
	expanded, blockers := expandFile(values)
	if err := Refusal(blockers); err != nil {
		return nil, err
	}
	return resolve(layers{static: expanded}, true, -1)
}

// InCluster gives the settings once ZooKeeper has said who made the cluster.
// One that Kafka made keeps Kafka's defaults for listeners, log directories,
// replication factors, min.insync.replicas and ZooKeeper sessions, and gets no copies of offsets.
func (b *Broker) InCluster(native bool) (*Broker, error) {
	if native && !b.IsSet("listeners") && !slices.Contains(b.hostAndPortKeys, "host.name") {
		if err := b.checkLoopbackSuffices(); err != nil {
			return nil, err
		}
	}
	return resolve(b.layers, native, b.BrokerID)
}

// WithID gives the settings with the id that was generated or found on disk.
func (b *Broker) WithID(id int32) *Broker {
	with := *b
	with.BrokerID = id
	return &with
}

// IsSet reports whether someone gave the setting a value.
func (b *Broker) IsSet(key string) bool { return b.values.has(key) }

// Automatic reports whether a replication factor or minimum ISR is left to
// follow the cluster's size: it is not set, and the cluster is native.
func (b *Broker) Automatic(key string) bool { return b.Native && !b.IsSet(key) }

// ListenerSecurity gives the TLS and SASL settings of the named listener, or
// of the HTTP port for "HTTP".
func (b *Broker) ListenerSecurity(name string) *Security {
	if s := b.security[strings.ToUpper(name)]; s != nil {
		return s
	}
	return &b.Security
}

// resolve builds a Broker. An id that is not negative replaces broker.id.
func resolve(l layers, native bool, id int32) (*Broker, error) {
	b, err := parseBroker(l, native)
	if err != nil {
		return nil, err
	}
	if id >= 0 {
		b.BrokerID = id
	}
	if err := Refusal(b.Findings()); err != nil {
		return nil, err
	}
	return b, nil
}

func parseBroker(l layers, native bool) (*Broker, error) {
	b := &Broker{Native: native, layers: l, values: l.merged()}
	fields := reflect.ValueOf(b).Elem()
	for _, s := range table().broker {
		text, ok := b.values[s.Key]
		if !ok {
			text, ok = s.fallback(native)
		}
		if ok && !s.foreign {
			if err := s.assign(fields, s.Key, text); err != nil {
				return nil, err
			}
		}
	}
	for _, step := range []func() error{
		b.resolveIdentity, b.resolveHostAndPort, b.resolveListeners, b.resolveSecurity, b.resolveProtocol, b.resolveLimits, b.resolveQuotas, b.resolveLogs,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return b, nil
}

func (b *Broker) resolveIdentity() error {
	if text, ok := b.values["node.id"]; ok {
		v, _ := lookup("node.id").parse("node.id", text) // checked with the table
		if b.IsSet("broker.id") && int32(v.whole) != b.BrokerID {
			return errors.New("node.id and broker.id differ: set only broker.id")
		}
		b.BrokerID = int32(v.whole)
	}
	switch {
	case !b.BrokerIDGenerationEnable && b.BrokerID < 0:
		return errors.New("broker.id must be set when broker.id.generation.enable is false")
	case b.BrokerIDGenerationEnable && b.BrokerID > b.ReservedBrokerMaxID:
		return fmt.Errorf("broker.id %d is above reserved.broker.max.id (%d): raise that, or set broker.id.generation.enable=false", b.BrokerID, b.ReservedBrokerMaxID)
	}
	if (b.ZookeeperDigestUsername == "") != (b.ZookeeperDigestPassword == "") {
		return errors.New("zookeeper.digest.username and zookeeper.digest.password must be set together")
	}
	return nil
}

func (b *Broker) resolveSecurity() error {
	b.SASLPlainUsers = b.plainUsers("")
	b.security = map[string]*Security{}
	for _, l := range append([]Listener{{Name: "HTTP"}}, b.Listeners...) { // a real listener of that name wins
		s, err := b.listenerSecurity(l)
		if err != nil {
			return err
		}
		b.security[l.Name] = s
	}
	b.SASLMechanismInterBrokerProtocol = strings.ToUpper(b.SASLMechanismInterBrokerProtocol)
	if l := b.InterBrokerListener; l.SASL() && !slices.Contains(b.security[l.Name].SASLEnabledMechanisms, b.SASLMechanismInterBrokerProtocol) {
		return fmt.Errorf("sasl.mechanism.inter.broker.protocol is %s, which is not among the sasl.enabled.mechanisms of listener %s", b.SASLMechanismInterBrokerProtocol, l.Name)
	}
	if (b.HTTPUsername == "") != (b.HTTPPassword == "") {
		return errors.New("http.username and http.password must be set together")
	}
	return nil
}

func (b *Broker) listenerSecurity(l Listener) (*Security, error) {
	prefix := listenerPrefix + strings.ToLower(l.Name) + "."
	own, err := b.securityWithPrefix(prefix, b.Security)
	if err != nil {
		return nil, err
	}
	// Kafka asks a SASL_SSL listener's clients for a certificate only when the
	// listener's own setting says so.
	if l.SASL() && !b.IsSet(prefix+"ssl.client.auth") {
		own.SSLClientAuth = "none"
	}
	own.SASLPlainUsers = b.plainUsers("", prefix)
	own.SASLEnabledMechanisms = SplitList(strings.ToUpper(strings.Join(own.SASLEnabledMechanisms, ",")))
	own.Mechanisms = map[string]*Security{}
	for _, name := range own.SASLEnabledMechanisms {
		m, err := b.securityWithPrefix(prefix+strings.ToLower(name)+".", own)
		if err != nil {
			return nil, err
		}
		own.Mechanisms[name] = &m
	}
	return &own, nil
}

// securityWithPrefix returns base, overridden by the settings that have the prefix.
func (b *Broker) securityWithPrefix(prefix string, base Security) (Security, error) {
	scratch := Broker{Security: base}
	for key, text := range b.values {
		rest, ok := strings.CutPrefix(key, prefix)
		if s := table().brokerByKey[rest]; ok && s != nil && !s.foreign {
			if err := s.assign(reflect.ValueOf(&scratch).Elem(), key, text); err != nil {
				return base, err
			}
		}
	}
	return scratch.Security, nil
}

func (b *Broker) plainUsers(prefixes ...string) map[string]Secret {
	users := map[string]Secret{}
	for _, prefix := range prefixes {
		for key, text := range b.values {
			if name, ok := strings.CutPrefix(key, prefix+plainUsersPrefix); ok {
				users[name] = Secret(Trim(text))
			}
		}
	}
	return users
}

func (b *Broker) resolveLimits() error {
	if !b.IsSet("queued.max.request.bytes") {
		b.QueuedMaxRequestBytes = max(b.QueuedMaxRequestBytes, int64(b.SocketRequestMaxBytes))
	}
	switch {
	case b.QueuedMaxRequestBytes > 0 && b.QueuedMaxRequestBytes < int64(b.SocketRequestMaxBytes):
		return errors.New("queued.max.request.bytes must be at least socket.request.max.bytes")
	case b.ReplicaFetchWaitMax > b.ReplicaSocketTimeout:
		return errors.New("replica.socket.timeout.ms must be at least replica.fetch.wait.max.ms")
	case b.ReplicaFetchWaitMax > b.ReplicaLagTimeMax:
		return errors.New("replica.lag.time.max.ms must be at least replica.fetch.wait.max.ms")
	case b.GroupMinSessionTimeout > b.GroupMaxSessionTimeout:
		return errors.New("group.max.session.timeout.ms must be at least group.min.session.timeout.ms")
	}
	if err := b.checkConsumerGroups(); err != nil {
		return err
	}
	const key = "max.connections.per.ip.overrides"
	pairs, err := splitPairs(key, b.MaxConnectionsPerIPOverridesText)
	if err != nil {
		return err
	}
	b.MaxConnectionsPerIPOverrides = map[netip.Addr]int32{}
	for host, text := range pairs {
		v, err := lookup("max.connections.per.ip").parse(key, text)
		if err != nil {
			return err
		}
		addrs := addressesOf(strings.Trim(host, "[]"))
		if len(addrs) == 0 {
			return invalid(key, host, "It is no address, and no host of that name was found")
		}
		for _, addr := range addrs {
			b.MaxConnectionsPerIPOverrides[addr] = int32(v.whole)
		}
	}
	if b.MaxConnectionsPerIP == 0 && len(pairs) == 0 {
		return errors.New("max.connections.per.ip can be 0 only with " + key)
	}
	return nil
}

// splitPairs reads NAME:VALUE,... where a name may hold colons.
func splitPairs(key, text string) (map[string]string, error) {
	pairs := map[string]string{}
	for _, item := range SplitList(text) {
		if i := strings.LastIndexByte(item, ':'); i > 0 {
			pairs[strings.TrimSpace(item[:i])] = strings.TrimSpace(item[i+1:])
		} else if item != "" {
			return nil, invalid(key, item, "Expected NAME:VALUE")
		}
	}
	return pairs, nil
}

func (b *Broker) resolveLogs() (err error) {
	if !b.IsSet("log.dirs") {
		b.LogDirs = SplitList(b.LogDir)
	}
	b.LogDirs = slices.DeleteFunc(b.LogDirs, func(dir string) bool { return dir == "" })
	if len(b.LogDirs) == 0 {
		return errors.New("log.dirs names no directory")
	}
	if strings.TrimSpace(b.layers.static["log.cleaner.threads"]) == "0" { // Kafka then compacts nothing.
		b.LogCleanerEnable = false
	}
	b.RackAwareFetch = b.ReplicaSelectorClass == rackAwareSelector
	if b.TopicDefaults, err = b.topic(nil); err != nil {
		return err
	}
	if b.TopicDefaults.Retention == 0 {
		return errors.New("log.retention.ms must be unlimited (-1) or, greater than or equal to 1")
	}
	return b.TopicDefaults.checkCompactionLag()
}
