package configs

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/admin"
	"github.com/zurau-mq/zurau/broker/auth/scram"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/zkmeta"
)

// A configChange is what --alter asks for.
type configChange struct {
	set   map[string]string
	unset []string
}

func (ch configChange) edits() []config.Edit { return admin.Edits(ch.set, ch.unset) }

func readConfigChange(c *command.Call) (change configChange, err error) {
	change.unset = command.SplitList(strings.Join(c.StringSlice("delete-config"), ","))
	if c.IsSet("add-config-file") {
		change.set, err = config.ReadProperties(c.String("add-config-file"))
	} else {
		change.set, err = parseBracketedPairs(c.String("add-config"))
	}
	for _, key := range change.unset {
		if _, set := change.set[key]; set {
			return change, command.Usagef("%s is both added and deleted.", key)
		}
	}
	if err == nil && c.Bool("alter") && len(change.set)+len(change.unset) == 0 {
		err = command.Usagef("At least one of --add-config, --add-config-file, or --delete-config must be specified with --alter.")
	}
	return change, err
}

// parseBracketedPairs reads KEY=VALUE,KEY=[VALUE,WITH,COMMAS]. Its errors quote
// no value, which may be a password.
func parseBracketedPairs(list string) (map[string]string, error) {
	pairs := map[string]string{}
	for rest := strings.TrimSpace(list); rest != ""; rest = strings.TrimLeft(rest, ", ") {
		key, value, ok := strings.Cut(rest, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		if !ok || key == "" || strings.Contains(key, ",") {
			return nil, command.Usagef("Setting %d of --add-config is not KEY=VALUE. A value with commas goes in brackets: cleanup.policy=[compact,delete].", len(pairs)+1)
		}
		if inner, bracketed := strings.CutPrefix(value, "["); !bracketed {
			value, rest, _ = strings.Cut(value, ",")
		} else if end := closingBracket(inner); end >= 0 {
			value, rest = inner[:end], inner[end+1:]
		} else {
			return nil, command.Usagef("The value of %s has no closing bracket.", key)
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

// A scramPassword is SCRAM-SHA-256=[iterations=N,password=TEXT].
type scramPassword struct {
	mechanism, password string
	iterations          int32
}

func isSCRAM(key string) bool { return key == scram.SHA256 || key == scram.SHA512 }

// scramChanges reads a change of a user's passwords. Those to remove are empty.
// It gives none for a change of quotas.
func (ch configChange) scramChanges(entity entityChoice) (changes []scramPassword, err error) {
	const least, most = scram.MinIterations, 16384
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

// brokerLoggers is the kind of entity that a running broker has, and ZooKeeper has not.
const brokerLoggers = "broker-loggers"

// entityKinds are in the order in which they combine.
var entityKinds = []string{zkmeta.TopicConfigs, zkmeta.BrokerConfigs, brokerLoggers, zkmeta.UserConfigs, zkmeta.ClientConfigs, zkmeta.IPConfigs}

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
	return e[0].quotaType() != ""
}

func (p entityPart) quotaType() string {
	return map[string]string{zkmeta.UserConfigs: admin.QuotaUser, zkmeta.ClientConfigs: admin.QuotaClient, zkmeta.IPConfigs: admin.QuotaIP}[p.kind]
}

func (e entityChoice) String() string { return e.title("default ") }

// title names the entity as Kafka's tool does, with some words before a default.
func (e entityChoice) title(beforeDefault string) string {
	var parts []string
	for _, p := range e {
		kind := map[string]string{zkmeta.TopicConfigs: "topic", zkmeta.BrokerConfigs: "brokers", brokerLoggers: "broker-logger", zkmeta.UserConfigs: "user-principal",
			zkmeta.ClientConfigs: "client-id", zkmeta.IPConfigs: "ip"}[p.kind]
		if p.isDefault {
			parts = append(parts, beforeDefault+kind)
		} else {
			parts = append(parts, kind+" '"+command.Printable(p.name)+"'")
		}
	}
	return strings.Join(parts, ", ")
}

// nameOrNil is the name as requests and JSON have it, with nil for the default.
func (p entityPart) nameOrNil() *string {
	if p.isDefault {
		return nil
	}
	return &p.name
}

func (e entityChoice) quotaEntity() admin.QuotaEntity {
	q := admin.QuotaEntity{}
	for _, p := range e {
		q[p.quotaType()] = p.nameOrNil()
	}
	return q
}

func readEntity(c *command.Call) (entity entityChoice, err error) {
	named := 0
	for _, kind := range c.StringSlice("entity-type") {
		if !slices.Contains(entityKinds, kind) {
			return nil, command.Usagef("Invalid entity type %s, the entity type must be one of %s.%s", kind, strings.Join(entityKinds, ", "), command.Suggest(kind, entityKinds))
		}
		entity = append(entity, entityPart{kind: kind})
	}
	for _, flag := range c.FlagWords { // Names and defaults pair with the types by their order.
		if name, isName := strings.CutPrefix(flag, "--entity-name="); isName || flag == "--entity-default=true" {
			if named == len(entity) || name == "" {
				return nil, command.Usagef("Each --entity-name or --entity-default needs an --entity-type, and no name is empty.")
			}
			entity[named].isDefault = !isName
			if isName {
				entity[named].name = name
			}
			named++
		}
	}
	for _, kind := range entityKinds {
		short := strings.TrimSuffix(kind, "s")
		for _, flag := range c.Given(short, short+"-defaults") {
			entity = append(entity, entityPart{kind: kind, name: c.String(short), isDefault: flag != short})
		}
	}
	slices.SortFunc(entity, func(a, b entityPart) int {
		return slices.Index(entityKinds, a.kind) - slices.Index(entityKinds, b.kind)
	})
	return entity, checkEntity(c, entity)
}

func checkEntity(c *command.Call, entity entityChoice) error {
	if len(entity) == 0 {
		return command.Usagef("At least one entity type must be specified, such as --entity-type topics.")
	}
	first := &entity[0]
	switch id, err := strconv.ParseUint(first.name, 10, 31); {
	case len(entity) > 2 || len(entity) == 2 && (first.kind != zkmeta.UserConfigs || entity[1].kind != zkmeta.ClientConfigs):
		return command.Usagef("Only 'users' and 'clients' entity types may be specified together.")
	case c.Bool("alter") && slices.ContainsFunc(entity, entityPart.all):
		return command.Usagef("--entity-name or --entity-default must be specified with each --entity-type for --alter.")
	case first.kind == zkmeta.TopicConfigs && first.isDefault:
		return command.Usagef("Topics have no default entity. Their defaults are broker settings: use --broker-defaults.")
	case first.kind == brokerLoggers && (first.name == "" || c.IsSet("zookeeper")):
		return command.Usagef("Loggers belong to one running broker: give --bootstrap-server, and its id as --entity-name.")
	case first.kind != zkmeta.BrokerConfigs && first.kind != brokerLoggers || first.name == "":
	case err != nil:
		return command.Usagef("The entity name for brokers must be a valid integer broker id, but it is: %s", first.name)
	default:
		first.name = strconv.FormatUint(id, 10)
	}
	return nil
}
