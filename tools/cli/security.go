package cli

import (
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/zurau-mq/zurau/broker/auth"
	"github.com/zurau-mq/zurau/broker/config"
)

// securityOptions translates security.protocol and what it calls for.
func securityOptions(props *properties) (options []kgo.Opt) {
	protocol := props.choice("security.protocol", "plaintext", "plaintext", "ssl", "sasl_plaintext", "sasl_ssl")
	if strings.HasSuffix(protocol, "ssl") {
		keys, err := clientKeys(props)
		props.fail(err)
		dialer := &net.Dialer{Timeout: props.millis("socket.connection.setup.timeout.ms", contactTimeout)}
		options = append(options, kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			host, _, _ := net.SplitHostPort(address) // the dial reports a bad address
			return (&tls.Dialer{NetDialer: dialer, Config: keys.Client(host)}).DialContext(ctx, network, address)
		}))
	}
	if strings.HasPrefix(protocol, "sasl") {
		mechanism, err := clientLogin(props)
		props.fail(err)
		options = append(options, kgo.SASL(mechanism))
	}
	return options
}

func (p *properties) secret(key string) config.Secret { return config.Secret(p.text(key, "")) }

func clientKeys(p *properties) (*auth.Keys, error) {
	p.has("ssl.protocol") // ssl.enabled.protocols says it all
	return auth.ClientKeys(&config.Security{
		SSLKeystoreLocation:                p.text("ssl.keystore.location", ""),
		SSLKeystoreType:                    p.text("ssl.keystore.type", ""),
		SSLKeystorePassword:                p.secret("ssl.keystore.password"),
		SSLKeyPassword:                     p.secret("ssl.key.password"),
		SSLKeystoreKey:                     p.secret("ssl.keystore.key"),
		SSLKeystoreCertificateChain:        p.secret("ssl.keystore.certificate.chain"),
		SSLTruststoreLocation:              p.text("ssl.truststore.location", ""),
		SSLTruststoreType:                  p.text("ssl.truststore.type", ""),
		SSLTruststorePassword:              p.secret("ssl.truststore.password"),
		SSLTruststoreCertificates:          p.secret("ssl.truststore.certificates"),
		SSLEnabledProtocols:                splitList(p.text("ssl.enabled.protocols", "")),
		SSLCipherSuites:                    splitList(p.text("ssl.cipher.suites", "")),
		SSLEndpointIdentificationAlgorithm: p.text("ssl.endpoint.identification.algorithm", "https"),
	}, nil)
}

func clientLogin(p *properties) (sasl.Mechanism, error) {
	mechanism := strings.ToUpper(p.text("sasl.mechanism", "GSSAPI"))
	if user := p.text("sasl.username", ""); user != "" {
		return auth.Login(mechanism, user, p.secret("sasl.password"))
	}
	environment, err := config.Read(config.Sources{Environ: os.Environ()})
	if err != nil {
		return nil, err
	}
	return auth.JAASLogin(mechanism, p.secret("sasl.jaas.config"), environment["sasl.jaas.file"])
}

// zookeeperFileFlag has Kafka's name, though the file may give digest credentials too.
const zookeeperFileFlag = "zk-tls-config-file"

// withZooKeeperSecurity gives each command that can reach ZooKeeper the flag
// zookeeperFileFlag, and reads that before the command runs.
func withZooKeeperSecurity(commands []command) []command {
	for i, cmd := range commands {
		commands[i].subcommands = withZooKeeperSecurity(cmd.subcommands)
		if !slices.ContainsFunc([]string{"zookeeper", "zkconnect", "zookeeper.connect", "from"}, func(name string) bool { return findFlag(cmd, name) != nil }) {
			continue
		}
		commands[i].flags = append(cmd.flags, text(zookeeperFileFlag, "read zookeeper.ssl.* and zookeeper.digest.* from `FILE`, such as a broker's own"))
		commands[i].run = func(c *call) error {
			if err := c.readZooKeeperSecurity(c.String(zookeeperFileFlag)); err != nil {
				return err
			}
			return cmd.run(c)
		}
	}
	return commands
}

// readZooKeeperSecurity takes ZooKeeper's settings from a file, if one is named, and from
// the environment. With an identity new znodes are protected, as by Kafka's tools.
func (c *call) readZooKeeperSecurity(file string) error {
	values, err := config.Read(config.Sources{File: file, Environ: os.Environ()})
	if err != nil {
		return fmt.Errorf("--%s: %w", zookeeperFileFlag, err)
	}
	maps.DeleteFunc(values, func(key, _ string) bool { return !strings.HasPrefix(key, "zookeeper.") })
	if len(values) == 0 {
		return nil
	}
	settings, err := config.New(values)
	if err != nil {
		return err
	}
	if c.zookeeperAuth, err = auth.LoadZooKeeper(settings, nil); !settings.IsSet("zookeeper.set.acl") {
		c.zookeeperAuth.SetACL = auth.HasZooKeeperIdentity(settings)
	}
	return err
}

// shellSecurity is readZooKeeperSecurity for zookeeper-shell.sh, which has the
// flag after the address. It returns the other words.
func (c *call) shellSecurity(args []string) ([]string, error) {
	if len(args) > 2 && strings.TrimLeft(args[1], "-") == zookeeperFileFlag {
		return slices.Concat(args[:1], args[3:]), c.readZooKeeperSecurity(args[2])
	}
	return args, c.readZooKeeperSecurity("")
}
