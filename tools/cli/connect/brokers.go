// Package connect reaches a cluster as a command's flags say: its brokers, its ZooKeeper, or both.
// When a first contact fails, it finds out what listens at the address and names the remedy.
// A connection is closed when its command returns, and may be closed sooner.
// Client also has the requests that several families of commands make.
package connect

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/urfave/cli/v2"

	"github.com/zurau-mq/zurau/broker/auth"
	"github.com/zurau-mq/zurau/broker/auth/certs"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/tools/cli/command"
)

// ContactTimeout bounds the first contact with a broker or with ZooKeeper.
const ContactTimeout = 5 * time.Second

// BootstrapFlag names the brokers for Admin and Brokers.
func BootstrapFlag() cli.Flag {
	return command.Text("bootstrap-server", "brokers to connect to, as `HOST:PORT`, with commas between")
}

// BrokerListFlag is the older name of BootstrapFlag.
func BrokerListFlag() cli.Flag {
	return command.Text("broker-list", "the older name of --bootstrap-server `HOST:PORT`")
}

// CommandConfigFlag names the properties for Admin.
func CommandConfigFlag() cli.Flag {
	return command.Text("command-config", "read a Java client's properties from `FILE`")
}

// Client is a connection to a cluster's brokers. It has kadm's calls, and in Kgo the client under them.
type Client struct {
	*kadm.Client
	Kgo     *kgo.Client
	options []kgo.Opt
}

// With returns a second client of the same cluster, with more options.
func (b Client) With(options ...kgo.Opt) (Client, error) {
	options = slices.Concat(b.options, options)
	client, err := kgo.NewClient(options...)
	if err != nil {
		return Client{}, fmt.Errorf("bad client properties: %w", err)
	}
	return Client{kadm.NewClient(client), client, options}, nil
}

// Admin connects by --bootstrap-server and --command-config.
func Admin(c *command.Call) (Client, error) {
	props, err := c.Properties("command-config", "")
	if err != nil {
		return Client{}, err
	}
	return Brokers(c, props)
}

// Brokers connects by --bootstrap-server. A caller reads the properties that
// are particular to it first, and passes them as options.
func Brokers(c *command.Call, props *command.Properties, options ...kgo.Opt) (Client, error) {
	list := cmp.Or(c.String("bootstrap-server"), c.String("broker-list"), props.Text("bootstrap.servers", ""))
	if list == "" {
		return Client{}, command.Usagef("Missing required option --bootstrap-server.")
	}
	seeds, err := parseBrokerList(list)
	if err != nil {
		return Client{}, err
	}
	return connectTo(c, seeds, props, options...)
}

// connectTo returns once one of the seeds has named the cluster's brokers, or says why none did.
func connectTo(c *command.Call, seeds []string, props *command.Properties, options ...kgo.Opt) (Client, error) {
	options = append(ClientOptions(c, props), options...)
	if err := props.Finish(); err != nil {
		return Client{}, err
	}
	var why error
	for rest := seeds; len(rest) > 0; rest = rest[1:] {
		client, err := contact(c, rest, options)
		if err != nil {
			return Client{}, cmp.Or(c.Ctx.Err(), why, err)
		}
		if len(client.Kgo.DiscoveredBrokers()) > 0 {
			c.Defer(client.Close)
			return client, nil
		}
		client.Close()
		why = fmt.Errorf("The broker at %s has not heard from a controller. If it has just started, try again; else check that the other brokers, and it too, can reach its advertised.listeners.", rest[0])
	}
	return Client{}, why
}

// contact returns once one of the seeds has answered.
func contact(c *command.Call, seeds []string, options []kgo.Opt) (Client, error) {
	client, err := Client{}.With(append([]kgo.Opt{kgo.SeedBrokers(seeds...)}, options...)...)
	if err != nil {
		return Client{}, err
	}
	// The seeds are tried in turn, and a silent one is given up after twice ContactTimeout.
	ctx, cancel := context.WithTimeout(c.Ctx, ContactTimeout*time.Duration(2*len(seeds)-1))
	defer cancel()
	if err := client.Kgo.Ping(ctx); err != nil {
		client.Close()
		return Client{}, whyNoBroker(c.Ctx, seeds, err)
	}
	return client, nil
}

// ClientOptions translates the properties that every Java client has.
func ClientOptions(c *command.Call, props *command.Properties) []kgo.Opt {
	backoff := props.Millis("retry.backoff.ms", 20*time.Millisecond)
	mostBackoff := max(backoff, props.Millis("retry.backoff.max.ms", time.Second))
	options := []kgo.Opt{
		kgo.ClientID(props.Text("client.id", "zurau")),
		kgo.SoftwareNameAndVersion("zurau", strings.Trim(strings.ReplaceAll(c.Version, "+", "-"), "-.")),
		kgo.DisableClientMetrics(),
		kgo.DialTimeout(props.Millis("socket.connection.setup.timeout.ms", ContactTimeout)),
		kgo.RequestTimeoutOverhead(props.Millis("request.timeout.ms", 10*time.Second)),
		kgo.RetryTimeout(props.Millis("default.api.timeout.ms", 15*time.Second)),
		kgo.RetryBackoffFn(func(failures int) time.Duration { return min(backoff<<min(failures, 10)/2, mostBackoff) }),
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.MetadataMaxAge(min(props.Millis("metadata.max.age.ms", 10*time.Second), time.Hour)),
	}
	return append(options, securityOptions(props)...)
}

var brokerAddress = regexp.MustCompile(`^(?:.*://)?\[?([^\[\]]*)\]?:(\d+)$`)

func isIPv6(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

// parseBrokerList reads HOST:PORT,HOST:PORT. As in Kafka, a listener's name
// may stand before each, IPv6 needs no brackets, and a blank host is this machine.
func parseBrokerList(list string) ([]string, error) {
	var seeds []string
	for _, item := range command.SplitList(list) {
		parts := brokerAddress.FindStringSubmatch(item)
		if parts == nil {
			parts = make([]string, 3)
		}
		host, port := parts[1], parts[2]
		if _, err := strconv.ParseUint(port, 10, 16); err != nil || strings.Contains(host, ":") && !isIPv6(host) {
			return nil, command.Usagef("A broker's address is HOST:PORT, such as localhost:9092, not %q.", item)
		}
		seeds = append(seeds, net.JoinHostPort(cmp.Or(host, "localhost"), port))
	}
	if len(seeds) == 0 {
		return nil, command.Usagef("The list of brokers is empty.")
	}
	return seeds, nil
}

// securityOptions translates security.protocol and what it calls for.
func securityOptions(props *command.Properties) (options []kgo.Opt) {
	protocol := props.Choice("security.protocol", "plaintext", "plaintext", "ssl", "sasl_plaintext", "sasl_ssl")
	if strings.HasSuffix(protocol, "ssl") {
		keys, err := clientKeys(props)
		props.Fail(err)
		dialer := &net.Dialer{Timeout: props.Millis("socket.connection.setup.timeout.ms", ContactTimeout)}
		options = append(options, kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			host, _, _ := net.SplitHostPort(address) // The dial reports a bad address.
			return (&tls.Dialer{NetDialer: dialer, Config: keys.Client(host)}).DialContext(ctx, network, address)
		}))
	}
	if strings.HasPrefix(protocol, "sasl") {
		mechanism, err := clientLogin(props)
		props.Fail(err)
		options = append(options, kgo.SASL(mechanism))
	}
	return options
}

func secret(p *command.Properties, key string) config.Secret { return config.Secret(p.Text(key, "")) }

func clientKeys(p *command.Properties) (*certs.Keys, error) {
	// These choose among Java's providers. ssl.enabled.protocols decides the version.
	for _, key := range []string{"ssl.protocol", "ssl.provider", "ssl.trustmanager.algorithm", "ssl.secure.random.implementation"} {
		p.Has(key)
	}
	java, err := config.Read(config.Sources{Environ: []string{"KAFKA_OPTS=" + os.Getenv("KAFKA_OPTS")}})
	if err != nil {
		return nil, err
	}
	if !p.Has("ssl.truststore.location") && !p.Has("ssl.truststore.certificates") {
		p.Set("ssl.truststore.location", java["ssl.truststore.location"])
		p.Set("ssl.truststore.password", java["ssl.truststore.password"])
	}
	return certs.ClientKeys(&config.Security{
		SSLKeystoreLocation:                p.Text("ssl.keystore.location", ""),
		SSLKeystoreType:                    p.Text("ssl.keystore.type", ""),
		SSLKeystorePassword:                secret(p, "ssl.keystore.password"),
		SSLKeyPassword:                     secret(p, "ssl.key.password"),
		SSLKeystoreKey:                     secret(p, "ssl.keystore.key"),
		SSLKeystoreCertificateChain:        secret(p, "ssl.keystore.certificate.chain"),
		SSLTruststoreLocation:              p.Text("ssl.truststore.location", ""),
		SSLTruststoreType:                  p.Text("ssl.truststore.type", ""),
		SSLTruststorePassword:              secret(p, "ssl.truststore.password"),
		SSLTruststoreCertificates:          secret(p, "ssl.truststore.certificates"),
		SSLKeymanagerAlgorithm:             p.Text("ssl.keymanager.algorithm", ""),
		SSLEnabledProtocols:                command.SplitList(p.Text("ssl.enabled.protocols", "")),
		SSLCipherSuites:                    command.SplitList(p.Text("ssl.cipher.suites", "")),
		SSLEndpointIdentificationAlgorithm: p.Text("ssl.endpoint.identification.algorithm", "https"),
	}, nil)
}

func clientLogin(p *command.Properties) (sasl.Mechanism, error) {
	mechanism := strings.ToUpper(p.Text("sasl.mechanism", "GSSAPI"))
	if user := p.Text("sasl.username", ""); user != "" {
		return auth.Login(mechanism, user, secret(p, "sasl.password"))
	}
	environment, err := config.Read(config.Sources{Environ: os.Environ()})
	if err != nil {
		return nil, err
	}
	settings, err := config.ClientSecurity("sasl.", func(key, fallback string) string {
		if strings.HasPrefix(key, "sasl.kerberos.") { // Java has some of these in KAFKA_OPTS
			fallback = cmp.Or(environment[key], fallback)
		}
		return p.Text(key, fallback)
	})
	if err != nil {
		return nil, err
	}
	return auth.ClientLogin(mechanism, settings, environment["sasl.jaas.file"])
}
