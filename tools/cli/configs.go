package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/urfave/cli/v2"

	"github.com/zurau-mq/zurau/broker/admin"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/zkmeta"
)

func configsCommand() command {
	return command{
		name:    "configs",
		classic: "kafka-configs.sh",
		classes: []string{"kafka.admin.ConfigCommand"},
		summary: "Show or change the settings of topics and brokers, quotas and SCRAM users.",
		examples: []string{
			"kafka-configs.sh --bootstrap-server localhost:9092 --alter --topic first --add-config retention.ms=86400000",
			"kafka-configs.sh --bootstrap-server localhost:9092 --describe --entity-type brokers --entity-name 1 --all",
			"kafka-configs.sh --zookeeper localhost:2181 --alter --client loader --add-config producer_byte_rate=1048576",
		},
		flags: []cli.Flag{
			zookeeperFlag(),
			bootstrapFlag(),
			commandConfigFlag(),
			toggle("describe", "show the settings made at run time"),
			toggle("all", "show inherited settings too"),
			toggle("alter", "change settings"),
			text("add-config", "set `KEY=VALUE,KEY=[A,B]`"),
			text("add-config-file", "set the properties in `FILE`"),
			texts("delete-config", "remove `KEY,KEY`"),
			texts("entity-type", "`TYPE`: topics, brokers, users, clients or ips; users and clients combine"),
			texts("entity-name", "the `NAME` for each type, in order"),
			toggle("entity-default", "in place of a name, the default for all of the type"),
			text("topic", "short for --entity-type topics --entity-name `TOPIC`"),
			text("broker", "likewise for a broker's `ID`"),
			text("user", "likewise for a `USER`"),
			text("client", "likewise for a client `ID`"),
			text("ip", "likewise for an `ADDRESS`"),
			toggle("broker-defaults", "short for --entity-type brokers --entity-default"),
			toggle("user-defaults", "likewise for users"),
			toggle("client-defaults", "likewise for clients"),
			toggle("ip-defaults", "likewise for addresses"),
			toggle("force", "has no effect"),
			jsonFlag(),
		},
		run: runConfigs,
	}
}

// entityKinds are in the order in which they combine.
var entityKinds = []string{zkmeta.TopicConfigs, zkmeta.BrokerConfigs, zkmeta.UserConfigs, zkmeta.ClientConfigs, zkmeta.IPConfigs}

// An entityPart picks one name of a kind, its default, or all of it.
type entityPart struct {
	kind      string
	name      string
	isDefault bool
}

func (p entityPart) all() bool { return p.name == "" && !p.isDefault }

// An entityChoice has one part, or a user and a client.
type entityChoice []entityPart

func (e entityChoice) isQuota() bool {
	return e[0].kind != zkmeta.TopicConfigs && e[0].kind != zkmeta.BrokerConfigs
}

func (p entityPart) quotaType() string {
	return map[string]string{zkmeta.UserConfigs: admin.QuotaUser, zkmeta.ClientConfigs: admin.QuotaClient, zkmeta.IPConfigs: admin.QuotaIP}[p.kind]
}

// String names the entity as Kafka's tool does.
func (e entityChoice) String() string {
	var parts []string
	for _, p := range e {
		title := map[string]string{zkmeta.TopicConfigs: "topic", zkmeta.BrokerConfigs: "brokers", zkmeta.UserConfigs: "user-principal",
			zkmeta.ClientConfigs: "client-id", zkmeta.IPConfigs: "ip"}[p.kind]
		if p.isDefault {
			parts = append(parts, "default "+title)
		} else {
			parts = append(parts, title+" '"+printable(p.name)+"'")
		}
	}
	return strings.Join(parts, ", ")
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

// listing shows plain values on one line, by a format of the entity and the pairs.
func (e entityChoice) listing(values map[string]*string, format, separator string) configListing {
	l := configListing{Entity: map[string]*string{}, Settings: []shownSetting{}}
	for _, p := range e {
		if l.Entity[p.kind] = &p.name; p.isDefault {
			l.Entity[p.kind] = nil
		}
	}
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		l.Settings, pairs = append(l.Settings, shownSetting{Key: key, Value: values[key]}), append(pairs, key+"="+orNull(values[key]))
	}
	l.text = fmt.Sprintf(format, e, strings.Join(pairs, separator))
	return l
}

func orNull(value *string) string {
	if value == nil {
		return "null"
	}
	return printable(*value)
}

// A configChange is what --alter asks for.
type configChange struct {
	set   map[string]string
	unset []string
}

func (ch configChange) edits() (edits []config.Edit) {
	for _, key := range slices.Sorted(maps.Keys(ch.set)) {
		edits = append(edits, config.Edit{Key: key, Value: ch.set[key]})
	}
	for _, key := range ch.unset {
		edits = append(edits, config.Edit{Key: key, Op: kmsg.IncrementalAlterConfigOpDelete})
	}
	return edits
}

// A configStore is one of the two ways to a cluster's settings.
type configStore interface {
	describe(entityChoice) ([]configListing, error)
	alter(entityChoice, configChange) error
	close()
}

func runConfigs(c *call) error {
	action, err := c.oneOf("describe", "alter")
	_, way := c.oneOf("zookeeper", "bootstrap-server")
	if err := cmp.Or(err, way, c.onlyWith("describe", "all", "json"), c.excludes("zookeeper", "all"),
		c.onlyWith("alter", "add-config", "add-config-file", "delete-config"), c.excludes("add-config", "add-config-file")); err != nil {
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
	open := openBrokerConfigs
	if c.IsSet("zookeeper") {
		open = openZooKeeperConfigs
	}
	store, err := open(c)
	if err != nil {
		return err
	}
	defer store.close()
	listings, err := store.describe(entity)
	if err != nil {
		return err
	}
	if action == "describe" {
		return printList(c, listings, func() {
			for _, l := range listings {
				c.printf("%s", l.text)
			}
		})
	}
	absent := slices.DeleteFunc(slices.Clone(change.unset), func(key string) bool {
		return slices.ContainsFunc(listings, func(l configListing) bool {
			return len(l.Entity) == len(entity) && slices.ContainsFunc(l.Settings, func(s shownSetting) bool { return s.Key == key })
		})
	})
	if len(absent) > 0 {
		return fmt.Errorf("Invalid config(s): %s. Only what is set on %s can be deleted.", strings.Join(absent, ","), entity)
	}
	return store.alter(entity, change)
}

func readEntity(c *call) (entity entityChoice, err error) {
	named := 0
	for _, kind := range c.StringSlice("entity-type") {
		if !slices.Contains(entityKinds, kind) {
			return nil, usagef("Invalid entity type %s, the entity type must be one of %s.%s", kind, strings.Join(entityKinds, ", "), suggest(kind, entityKinds))
		}
		entity = append(entity, entityPart{kind: kind})
	}
	for _, flag := range c.line.flags { // Names and defaults pair with the types by their order.
		if name, isName := strings.CutPrefix(flag, "--entity-name="); isName || flag == "--entity-default=true" {
			if named == len(entity) || name == "" {
				return nil, usagef("Each --entity-name or --entity-default needs an --entity-type, and no name is empty.")
			}
			if entity[named].isDefault = !isName; isName {
				entity[named].name = name
			}
			named++
		}
	}
	for _, kind := range entityKinds {
		short := strings.TrimSuffix(kind, "s")
		for _, flag := range c.given(short, short+"-defaults") {
			entity = append(entity, entityPart{kind: kind, name: c.String(short), isDefault: flag != short})
		}
	}
	slices.SortFunc(entity, func(a, b entityPart) int {
		return slices.Index(entityKinds, a.kind) - slices.Index(entityKinds, b.kind)
	})
	return entity, checkEntity(c, entity)
}

func checkEntity(c *call, entity entityChoice) error {
	if len(entity) == 0 {
		return usagef("At least one entity type must be specified, such as --entity-type topics.")
	}
	first := &entity[0]
	switch id, err := strconv.ParseUint(first.name, 10, 31); {
	case len(entity) > 2 || len(entity) == 2 && (first.kind != zkmeta.UserConfigs || entity[1].kind != zkmeta.ClientConfigs):
		return usagef("Only 'users' and 'clients' entity types may be specified together.")
	case c.Bool("alter") && slices.ContainsFunc(entity, entityPart.all):
		return usagef("--entity-name or --entity-default must be specified with each --entity-type for --alter.")
	case first.kind == zkmeta.TopicConfigs && first.isDefault:
		return usagef("Topics have no default entity. Their defaults are broker settings: use --broker-defaults.")
	case first.kind != zkmeta.BrokerConfigs || first.name == "":
	case err != nil:
		return usagef("The entity name for brokers must be a valid integer broker id, but it is: %s", first.name)
	default:
		first.name = strconv.FormatUint(id, 10)
	}
	return nil
}

func readConfigChange(c *call) (change configChange, err error) {
	change.unset = splitList(strings.Join(c.StringSlice("delete-config"), ","))
	if c.IsSet("add-config-file") {
		change.set, err = config.ReadProperties(c.String("add-config-file"))
	} else {
		change.set, err = parseBracketedPairs(c.String("add-config"))
	}
	if err == nil && c.Bool("alter") && len(change.set)+len(change.unset) == 0 {
		err = usagef("At least one of --add-config, --add-config-file, or --delete-config must be specified with --alter.")
	}
	return change, err
}

// parseBracketedPairs reads KEY=VALUE,KEY=[VALUE,WITH,COMMAS]. Its errors quote
// no value, which may be a password.
func parseBracketedPairs(list string) (map[string]string, error) {
	pairs := map[string]string{}
	for rest := strings.TrimSpace(list); rest != ""; rest = strings.TrimLeft(rest, ", ") {
		key, value, ok := strings.Cut(rest, "=")
		if key, value = strings.TrimSpace(key), strings.TrimSpace(value); !ok || key == "" || strings.Contains(key, ",") {
			return nil, usagef("Setting %d of --add-config is not KEY=VALUE. A value with commas goes in brackets: cleanup.policy=[compact,delete].", len(pairs)+1)
		}
		if inner, bracketed := strings.CutPrefix(value, "["); !bracketed {
			value, rest, _ = strings.Cut(value, ",")
		} else if end := closingBracket(inner); end >= 0 {
			value, rest = inner[:end], inner[end+1:]
		} else {
			return nil, usagef("The value of %s has no closing bracket.", key)
		}
		pairs[key] = strings.TrimSpace(value)
	}
	return pairs, nil
}

// closingBracket finds the first ] that ends the list or stands before a comma.
func closingBracket(text string) int {
	for i, r := range text {
		if r == ']' && strings.HasPrefix(strings.TrimSpace(text[i+1:])+",", ",") {
			return i
		}
	}
	return -1
}

// quotaChanges reads a change of quotas. Those to remove are nil.
func (ch configChange) quotaChanges() (map[string]*float64, error) {
	changes := map[string]*float64{}
	for key, text := range ch.set {
		value, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return nil, fmt.Errorf("Cannot parse quota configuration value for %s: it must be a number.", key)
		}
		changes[key] = &value
	}
	for _, key := range ch.unset {
		changes[key] = nil
	}
	return changes, nil
}

func (e entityChoice) quotaEntity() admin.QuotaEntity {
	q := admin.QuotaEntity{}
	for _, p := range e {
		if q[p.quotaType()] = &p.name; p.isDefault {
			q[p.quotaType()] = nil
		}
	}
	return q
}

// A scramPassword is SCRAM-SHA-256=[iterations=N,password=TEXT].
type scramPassword struct {
	mechanism, password string
	iterations          int32
}

func isSCRAM(key string) bool { return key == "SCRAM-SHA-256" || key == "SCRAM-SHA-512" }

// scramChanges reads a change of a user's passwords. Those to remove are empty.
// It gives none for a change of quotas.
func (ch configChange) scramChanges(entity entityChoice) (changes []scramPassword, err error) {
	const least, most = 4096, 16384
	edits := ch.edits()
	for _, edit := range edits {
		if !isSCRAM(edit.Key) {
			continue
		}
		change := scramPassword{mechanism: edit.Key, iterations: least}
		rest := edit.Value
		if after, ok := strings.CutPrefix(rest, "iterations="); ok {
			var text string
			text, rest, _ = strings.Cut(after, ",")
			n, _ := strconv.ParseInt(text, 10, 32) // Zero is refused below.
			change.iterations = int32(n)
		}
		var ok bool
		change.password, ok = strings.CutPrefix(rest, "password=")
		if edit.Op == kmsg.IncrementalAlterConfigOpSet && (!ok || change.password == "" || change.iterations < least || change.iterations > most) {
			return nil, fmt.Errorf("A credential is %s=[password=TEXT] or [iterations=N,password=TEXT], with N from %d to %d.", edit.Key, least, most)
		}
		changes = append(changes, change)
	}
	switch {
	case len(changes) == 0:
	case len(entity) > 1 || entity[0].kind != zkmeta.UserConfigs || entity[0].isDefault:
		return nil, fmt.Errorf("SCRAM credentials belong to one named user, not to %s.", entity)
	case len(changes) < len(edits):
		return nil, fmt.Errorf("Cannot alter both quota and SCRAM credential configs simultaneously: run the command twice.")
	}
	return changes, nil
}
