// Package configs is kafka-configs.sh, which shows and changes the settings of topics and brokers,
// quotas and SCRAM users, through a broker or in ZooKeeper.
package configs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
	"github.com/zurau-mq/zurau/zkmeta"
)

func Command() command.Command {
	return command.Command{
		Name:    "configs",
		Classic: "kafka-configs.sh",
		Classes: []string{"kafka.admin.ConfigCommand"},
		Summary: "Show or change the settings of topics and brokers, quotas and SCRAM users.",
		Examples: []string{
			"kafka-configs.sh --bootstrap-server localhost:9092 --alter --topic first --add-config retention.ms=86400000",
			"kafka-configs.sh --bootstrap-server localhost:9092 --describe --entity-type brokers --entity-name 1 --all",
			"kafka-configs.sh --zookeeper localhost:2181 --alter --client loader --add-config producer_byte_rate=1048576",
		},
		Flags: []cli.Flag{
			connect.ZooKeeperFlag(),
			connect.ZooKeeperFileFlag(),
			connect.BootstrapFlag(),
			connect.CommandConfigFlag(),
			command.Toggle("describe", "show the settings made at run time"),
			command.Toggle("all", "show inherited settings too"),
			command.Toggle("alter", "change settings"),
			command.Text("add-config", "set `KEY=VALUE,KEY=[A,B]`"),
			command.Text("add-config-file", "set the properties in `FILE`"),
			command.Texts("delete-config", "remove `KEY,KEY`"),
			command.Texts("entity-type", "`TYPE`: topics, brokers, broker-loggers, users, clients or ips; users and clients combine"),
			command.Texts("entity-name", "the `NAME` for each type, in order"),
			command.Toggle("entity-default", "in place of a name, the default for all of the type"),
			command.Text("topic", "short for --entity-type topics --entity-name `TOPIC`"),
			command.Text("broker", "likewise for a broker's `ID`"),
			command.Text("broker-logger", "likewise for the loggers of a broker's `ID`"),
			command.Text("user", "likewise for a `USER`"),
			command.Text("client", "likewise for a client `ID`"),
			command.Text("ip", "likewise for an `ADDRESS`"),
			command.Toggle("broker-defaults", "short for --entity-type brokers --entity-default"),
			command.Toggle("user-defaults", "likewise for users"),
			command.Toggle("client-defaults", "likewise for clients"),
			command.Toggle("ip-defaults", "likewise for addresses"),
			command.Toggle("force", "has no effect"),
			command.JSONFlag(),
		},
		Run: runConfigs,
	}
}

// A configListing is one entity's settings. A default's name is null.
type configListing struct {
	Entity   map[string]*string `json:"entity"`
	Settings []shownSetting     `json:"settings"`
	text     string
}

type shownSetting struct {
	Key    string  `json:"key"`
	Value  *string `json:"value"` // null for a secret
	Source string  `json:"source,omitempty"`
}

func newListing(entity entityChoice) configListing {
	l := configListing{Entity: map[string]*string{}, Settings: []shownSetting{}}
	for _, p := range entity {
		l.Entity[p.kind] = p.nameOrNil()
	}
	return l
}

// oneLineListing shows plain values after a heading.
func oneLineListing(entity entityChoice, heading string, values map[string]*string, separator string) configListing {
	l := newListing(entity)
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		l.Settings, pairs = append(l.Settings, shownSetting{Key: key, Value: values[key]}), append(pairs, key+"="+orNull(values[key]))
	}
	l.text = heading + " are " + strings.Join(pairs, separator) + "\n"
	return l
}

func orNull(value *string) string {
	if value == nil {
		return "null"
	}
	return command.Printable(*value)
}

// A configStore is one of the two ways to a cluster's settings.
type configStore interface {
	describe(entityChoice) ([]configListing, error)
	alter(entityChoice, configChange) error
}

func openStore(c *command.Call) (configStore, error) {
	if c.IsSet("zookeeper") {
		session, err := connect.ZooKeeper(c, "zookeeper")
		return zookeeperConfigs{c, session}, err
	}
	client, err := connect.Admin(c)
	return brokerConfigs{c, client}, err
}

func runConfigs(c *command.Call) error {
	action, err := c.OneOf("describe", "alter")
	_, way := c.OneOf("zookeeper", "bootstrap-server")
	if err := cmp.Or(err, way, c.OnlyWith("describe", "all", "json"), c.Excludes("zookeeper", "all"),
		c.OnlyWith("alter", "add-config", "add-config-file", "delete-config"), c.Excludes("add-config", "add-config-file")); err != nil {
		return err
	}
	entity, err := readEntity(c)
	if err != nil {
		return err
	}
	change, err := readConfigChange(c)
	if err != nil {
		return err
	}
	store, err := openStore(c)
	if err != nil {
		return err
	}
	listings, err := store.describe(entity)
	if err != nil {
		return err
	}
	if action == "describe" {
		return command.PrintList(c, listings, func() {
			for _, l := range listings {
				c.Printf("%s", l.text)
			}
		})
	}
	if absent := unsetKeys(entity, listings, change.unset); len(absent) > 0 {
		return fmt.Errorf("Invalid config(s): %s. Only what is set on %s can be deleted.", strings.Join(absent, ","), entity)
	}
	if entity[0].kind == zkmeta.BrokerConfigs {
		for _, f := range config.UnknownKeys(change.set) {
			c.Warnf("Warning: %s", command.Printable(f.String()))
		}
	}
	return store.alter(entity, change)
}

// unsetKeys returns those of the keys that the entity's listings lack.
func unsetKeys(entity entityChoice, listings []configListing, keys []string) []string {
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
		return slices.ContainsFunc(listings, func(l configListing) bool {
			return len(l.Entity) == len(entity) && slices.ContainsFunc(l.Settings, func(s shownSetting) bool { return s.Key == key })
		})
	})
}
