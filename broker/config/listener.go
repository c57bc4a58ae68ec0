package config

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// SecurityProtocol has Kafka's numbers, as UpdateMetadata carries them.
type SecurityProtocol int16

// The security protocols.
const (
	Plaintext SecurityProtocol = iota
	SSL
	SASLPlaintext
	SASLSSL
)

func (p SecurityProtocol) String() string {
	return [...]string{"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"}[p]
}

// ParseSecurityProtocol reads a protocol's name in any letter case.
func ParseSecurityProtocol(name string) (SecurityProtocol, bool) {
	for p := Plaintext; p <= SASLSSL; p++ {
		if strings.EqualFold(name, p.String()) {
			return p, true
		}
	}
	return 0, false
}

// Listener is a named address.
type Listener struct {
	Name     string // in upper case
	Host     string // without brackets
	Port     int32
	Protocol SecurityProtocol
}

// Address is HOST:PORT.
func (l Listener) Address() string { return net.JoinHostPort(l.Host, strconv.Itoa(int(l.Port))) }

func (l Listener) String() string { return l.Name + "://" + l.Address() }

// TLS reports whether the listener encrypts.
func (l Listener) TLS() bool { return l.Protocol == SSL || l.Protocol == SASLSSL }

// SASL reports whether its clients log in.
func (l Listener) SASL() bool { return l.Protocol == SASLPlaintext || l.Protocol == SASLSSL }

const lookupTimeout = 3 * time.Second

var listenerPattern = regexp.MustCompile(`^([^\s:/]+)://\[?([\w%.:-]*)\]?:(\d+)$`)

func parseListeners(key, text string, protocols map[string]SecurityProtocol) ([]Listener, error) {
	var list []Listener
	for _, item := range SplitList(text) {
		if item == "" {
			continue
		}
		m := listenerPattern.FindStringSubmatch(item)
		if m == nil {
			return nil, invalid(key, item, "Expected NAME://HOST:PORT, such as PLAINTEXT://localhost:9092")
		}
		port, err := strconv.ParseUint(m[3], 10, 16)
		if err != nil {
			return nil, invalid(key, item, "The port must be no more than 65535")
		}
		name := strings.ToUpper(m[1])
		protocol, ok := protocols[name]
		if !ok {
			return nil, invalid(key, item, "listener.security.protocol.map gives no protocol for "+name)
		}
		if _, twice := findListener(list, name); twice {
			return nil, invalid(key, text, "Each listener must have a different name")
		}
		list = append(list, Listener{Name: name, Host: m[2], Port: int32(port), Protocol: protocol})
	}
	if len(list) == 0 {
		return nil, fmt.Errorf("%s names no listener", key)
	}
	return list, nil
}

func findListener(list []Listener, name string) (Listener, bool) {
	if i := slices.IndexFunc(list, func(l Listener) bool { return l.Name == name }); i >= 0 {
		return list[i], true
	}
	return Listener{}, false
}

func (b *Broker) listenerProtocols() (map[string]SecurityProtocol, error) {
	const key = "listener.security.protocol.map"
	pairs, err := splitPairs(key, b.ListenerSecurityProtocolMap)
	protocols := map[string]SecurityProtocol{}
	for name, text := range pairs {
		p, ok := ParseSecurityProtocol(text)
		if !ok {
			return nil, invalid(key, text, "String must be one of: PLAINTEXT, SSL, SASL_PLAINTEXT, SASL_SSL")
		}
		protocols[strings.ToUpper(name)] = p
	}
	return protocols, err
}

func (b *Broker) resolveListeners() error {
	protocols, err := b.listenerProtocols()
	if err != nil {
		return err
	}
	if b.Listeners, err = parseListeners("listeners", b.ListenersText, protocols); err != nil {
		return err
	}
	for i, l := range b.Listeners {
		if slices.ContainsFunc(b.Listeners[:i], l.clashes) {
			return invalid("listeners", b.ListenersText, "Each listener must have a different port")
		}
	}
	b.AdvertisedListeners = slices.Clone(b.Listeners)
	if b.AdvertisedListenersText != "" {
		if b.AdvertisedListeners, err = parseListeners("advertised.listeners", b.AdvertisedListenersText, protocols); err != nil {
			return err
		}
	}
	for i, l := range b.AdvertisedListeners {
		if _, ok := findListener(b.Listeners, l.Name); !ok {
			return fmt.Errorf("advertised.listeners names %s, which is not in listeners", l.Name)
		}
		switch l.Host {
		case "0.0.0.0":
			return fmt.Errorf("clients cannot reach 0.0.0.0: set advertised.listeners=%s://HOST:%d with this machine's name or address", l.Name, l.Port)
		case "":
			b.AdvertisedListeners[i].Host = canonicalHostName()
		}
	}
	if _, _, err := net.SplitHostPort(b.HTTPListener); err != nil && b.HTTPListener != "" {
		return invalid("http.listener", b.HTTPListener, "Expected HOST:PORT, or nothing to turn it off")
	}
	return b.resolveInterBrokerListener()
}

// clashes reports whether two listeners want one port. An IPv4 and an IPv6
// address may share one.
func (l Listener) clashes(other Listener) bool {
	a, b := net.ParseIP(l.Host), net.ParseIP(other.Host)
	return l.Port != 0 && l.Port == other.Port && (a == nil || b == nil || (a.To4() == nil) == (b.To4() == nil))
}

func (b *Broker) resolveInterBrokerListener() error {
	key := "inter.broker.listener.name"
	if b.InterBrokerListenerName == "" {
		key, b.InterBrokerListenerName = "security.inter.broker.protocol", b.SecurityInterBrokerProtocol
	} else if b.IsSet("security.inter.broker.protocol") {
		return errors.New("Only one of inter.broker.listener.name and security.inter.broker.protocol should be set.")
	}
	b.InterBrokerListenerName = strings.ToUpper(b.InterBrokerListenerName)
	var ok bool
	if b.InterBrokerListener, ok = findListener(b.AdvertisedListeners, b.InterBrokerListenerName); !ok {
		return fmt.Errorf("%s is %s, but no advertised listener has that name: set inter.broker.listener.name=%s or another of them",
			key, b.InterBrokerListenerName, b.AdvertisedListeners[0].Name)
	}
	b.ControlPlaneListenerName = strings.ToUpper(b.ControlPlaneListenerName)
	if name := b.ControlPlaneListenerName; name != "" {
		if _, ok := findListener(b.AdvertisedListeners, name); !ok || name == b.InterBrokerListenerName {
			return invalid("control.plane.listener.name", name, "It must name an advertised listener other than the one between brokers")
		}
	}
	return nil
}

var trailingPort = regexp.MustCompile(`:\d*$`)

// checkLoopbackSuffices refuses the default listener when ZooKeeper is on
// another host: the cluster's other brokers and clients will be too.
func (b *Broker) checkLoopbackSuffices() error {
	servers, _, _ := strings.Cut(b.ZookeeperConnect, "/")
	for _, server := range SplitList(servers) {
		host := strings.Trim(trailingPort.ReplaceAllString(server, ""), "[]")
		if host != "" && !IsThisHost(host) {
			return fmt.Errorf("ZooKeeper is on another host (%s), but this broker would listen on loopback only. Add this line to its settings: listeners=PLAINTEXT://:9092 (in YAML, listeners: PLAINTEXT://:9092)", host)
		}
	}
	return nil
}

// addressesOf is empty for a name that does not resolve.
func addressesOf(host string) []netip.Addr {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	addrs, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	for i := range addrs {
		addrs[i] = addrs[i].Unmap()
	}
	return addrs
}

// IsThisHost reports whether a name or an address leads to this machine.
func IsThisHost(host string) bool {
	own, _ := net.InterfaceAddrs() // without them, only loopback counts
	return slices.ContainsFunc(addressesOf(host), func(addr netip.Addr) bool {
		return addr.IsLoopback() || addr.IsUnspecified() || slices.ContainsFunc(own, func(a net.Addr) bool {
			network, ok := a.(*net.IPNet)
			return ok && network.IP.Equal(addr.AsSlice())
		})
	})
}
