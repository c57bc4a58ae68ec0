package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/urfave/cli/v2"

	"github.com/zurau-mq/zurau/broker/admin"
	"github.com/zurau-mq/zurau/broker/auth"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/zkmeta"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// ZooKeeperFlag is --zookeeper.
func ZooKeeperFlag() cli.Flag {
	return command.Text("zookeeper", "work through ZooKeeper at `HOST:PORT`[,...][/chroot]")
}

// ZooKeeperFileOption has Kafka's name, though the file may give digest credentials too.
const ZooKeeperFileOption = "zk-tls-config-file"

// ZooKeeperFileFlag belongs to every command that can reach ZooKeeper.
func ZooKeeperFileFlag() cli.Flag {
	return command.Text(ZooKeeperFileOption, "read zookeeper.ssl.*, zookeeper.digest.* and sasl.jaas.file from `FILE`, such as a broker's own")
}

// ZooKeeperOptions returns how a tool reaches the ZooKeeper at address. The security settings come
// from a file, if one is named, and from the environment. If they give the tool an identity,
// it protects the znodes that it creates, as Kafka's tools do.
func ZooKeeperOptions(address, file string) (zkclient.Options, error) {
	values, err := config.Read(config.Sources{File: file, Environ: os.Environ()})
	if err != nil {
		return zkclient.Options{}, fmt.Errorf("--%s: %w", ZooKeeperFileOption, err)
	}
	maps.DeleteFunc(values, func(key, _ string) bool {
		return !strings.HasPrefix(key, "zookeeper.") && !strings.HasPrefix(key, "sasl.kerberos.") && key != "sasl.jaas.file" && !config.IsProviderKey(key)
	})
	settings, err := config.New(values)
	if err != nil {
		return zkclient.Options{}, err
	}
	security, err := auth.LoadZooKeeper(settings, nil)
	if !settings.IsSet("zookeeper.set.acl") {
		security.SetACL = security.HasIdentity
	}
	return toolOptions(address, security), err
}

func toolOptions(address string, security auth.ZooKeeper) zkclient.Options {
	return security.Secure(zkclient.Options{Connect: address, ConnectTimeout: 2 * ContactTimeout, FailFast: true, RequireChroot: true})
}

// ZooKeeper opens a session at the address in a flag, or says why it cannot.
func ZooKeeper(c *command.Call, flag string) (*zkmeta.Session, error) {
	if err := c.Require(flag); err != nil {
		return nil, err
	}
	return ZooKeeperAt(c, c.String(flag))
}

// ZooKeeperAt opens a session at an address, with the settings in ZooKeeperFileFlag.
func ZooKeeperAt(c *command.Call, address string) (*zkmeta.Session, error) {
	options, err := ZooKeeperOptions(address, c.String(ZooKeeperFileOption))
	if err != nil {
		return nil, err
	}
	return OpenZooKeeper(c, options)
}

// OpenZooKeeper opens a session, or says why it cannot. What the command writes in it goes to the brokers' log of changes.
func OpenZooKeeper(c *command.Call, options zkclient.Options) (*zkmeta.Session, error) {
	servers, chroot, err := zkclient.ParseConnect(options.Connect)
	if err != nil {
		return nil, command.Usagef("%v", err)
	}
	// A ZooKeeper that is starting is waited for. But a broker's port is given up
	// at once, and an address where nothing listens after ContactTimeout.
	connecting, cancel := context.WithCancel(c.Ctx)
	defer cancel()
	defer time.AfterFunc(300*time.Millisecond, func() {
		if !slices.ContainsFunc(identify(connecting, servers), func(found probeResult) bool { return found != foundBroker }) {
			cancel()
		}
	}).Stop()
	defer time.AfterFunc(ContactTimeout, func() {
		if WhyNoZooKeeper(connecting, servers) != nil {
			cancel()
		}
	}).Stop()
	run := new(toolRun)
	options.OnWrite = run.wrote
	session, err := zkmeta.Connect(connecting, options)
	switch {
	case err == nil:
		c.Defer(session.Close)
		c.Defer(func() { run.leave(c, session) })
		return session, nil
	case errors.Is(err, zkclient.ErrNoNode):
		return nil, WithMessage(err, fmt.Sprintf("The ZooKeeper at %s has no chroot %s. Give the brokers' zookeeper.connect.", strings.Join(servers, ","), chroot))
	case errors.Is(err, zkclient.ErrLogin):
		return nil, err
	case errors.Is(err, zkclient.ErrUnreachable):
		err = fmt.Errorf("%w. Check the host and port; a port with TLS needs --%s.", err, ZooKeeperFileOption)
	}
	return nil, cmp.Or(c.Ctx.Err(), WhyNoZooKeeper(c.Ctx, servers), err)
}

// ZooKeeperTopics returns the names of all topics, and warns if no cluster has ever been there.
func ZooKeeperTopics(c *command.Call, session *zkmeta.Session) ([]string, error) {
	names, err := session.Topics.Names(c.Ctx)
	if err == nil && len(names) == 0 {
		if _, err := session.Stat(c.Ctx, zkmeta.TopicsPath); errors.Is(err, zkclient.ErrNoNode) {
			c.Warnf("Warning: no broker has ever used this ZooKeeper. Is a /chroot missing after the port?")
		}
	}
	return names, err
}

// MissingZooKeeperTopic is Client.MissingTopic for --zookeeper.
func MissingZooKeeperTopic(ctx context.Context, session *zkmeta.Session, topic string) error {
	names, _ := session.Topics.Names(ctx) // Without the list there is just no suggestion.
	return NoSuchTopic(topic, names)
}

// ErrNoBrokers is how Registered fails when every broker is down.
var ErrNoBrokers = errors.New("no broker is registered in ZooKeeper")

// Registered connects to the brokers that are registered in ZooKeeper,
// at their first listener with the client's security.protocol.
func Registered(c *command.Call, session *zkmeta.Session, props *command.Properties, options ...kgo.Opt) (Client, error) {
	registered, err := session.Brokers.All(c.Ctx)
	if err != nil {
		return Client{}, err
	}
	if len(registered) == 0 {
		return Client{}, ErrNoBrokers
	}
	protocol := strings.ToUpper(props.Text("security.protocol", "PLAINTEXT"))
	var seeds []string
	for _, broker := range registered {
		for _, endpoint := range broker.Endpoints {
			if endpoint.Protocol == protocol {
				seeds = append(seeds, endpoint.Addr())
				break
			}
		}
	}
	if len(seeds) == 0 {
		return Client{}, errors.New("no broker has a " + protocol + " listener: set security.protocol in the client's properties")
	}
	return connectTo(c, seeds, props, options...)
}

// SkipMalformed returns a function that reports whether an error is a malformed znode, and then names it.
// A listing is wanted most when something is broken, so it goes on without that znode.
func SkipMalformed(c *command.Call) func(error) bool {
	return func(err error) bool {
		malformed := errors.Is(err, zkmeta.ErrMalformed)
		if malformed {
			c.Omit(err)
		}
		return malformed
	}
}

// A StoredTopic is a topic as ZooKeeper describes it.
type StoredTopic struct {
	Partitions []admin.Partition
	Configs    map[string]string
}

// DescribeStoredTopics reads those of the topics that exist, by name. It names each malformed znode, and goes on without it.
func DescribeStoredTopics(c *command.Call, session *zkmeta.Session, names []string) (map[string]StoredTopic, error) {
	skip := SkipMalformed(c)
	partitions, err := admin.Partitions(c.Ctx, session, names, skip)
	if err == nil {
		err = admin.ReadStates(c.Ctx, session, partitions, skip)
	}
	if err != nil {
		return nil, err
	}
	topics := map[string]StoredTopic{}
	var found []string
	var entities []zkmeta.Entity
	for _, p := range partitions {
		if _, seen := topics[p.Topic]; !seen {
			found, entities = append(found, p.Topic), append(entities, zkmeta.TopicEntity(p.Topic))
		}
		topics[p.Topic] = StoredTopic{append(topics[p.Topic].Partitions, p), map[string]string{}}
	}
	configs, err := session.Configs.GetAll(c.Ctx, entities)
	for i, own := range configs {
		if own.Err != nil && !skip(own.Err) {
			return nil, own.Err
		}
		maps.Copy(topics[found[i]].Configs, own.Value)
	}
	return topics, err
}

// BrokerFile returns where the settings come from, for a command that takes a broker's FILE and OverrideFlag.
func BrokerFile(c *command.Call) (config.Sources, error) {
	if len(c.Operands) != 1 {
		return config.Sources{}, command.Usagef("Give one FILE: the broker's server.properties or config.yaml.")
	}
	_, err := c.Pairs("override")
	return config.Sources{File: c.Operands[0], Environ: os.Environ(), Overrides: c.StringSlice("override")}, err
}

// AsBroker opens a session at a broker's ZooKeeper, with that broker's credentials.
func AsBroker(c *command.Call, settings *config.Broker) (*zkmeta.Session, error) {
	security, err := auth.LoadZooKeeper(settings, nil)
	if err != nil {
		return nil, err
	}
	return OpenZooKeeper(c, toolOptions(settings.ZookeeperConnect, security))
}

// OverrideFlag changes a setting of a broker's file.
func OverrideFlag() cli.Flag {
	return command.Texts("override", "a broker's setting, `KEY=VALUE`, over the file's")
}
