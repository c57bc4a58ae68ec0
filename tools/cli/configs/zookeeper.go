package configs

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/zurau-mq/zurau/broker/admin"
	"github.com/zurau-mq/zurau/broker/auth/scram"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
	"github.com/zurau-mq/zurau/zkmeta"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// zookeeperConfigs reaches settings by --zookeeper, which needs no broker.
type zookeeperConfigs struct {
	*command.Call
	session *zkmeta.Session
}

// storedChoice reads an entity's path below /config.
func storedChoice(stored zkmeta.Entity) (entity entityChoice) {
	for pair := range slices.Chunk(strings.Split(string(stored), "/"), 2) {
		if pair[1] == zkmeta.DefaultEntity {
			entity = append(entity, entityPart{kind: pair[0], isDefault: true})
		} else {
			entity = append(entity, entityPart{kind: pair[0], name: zkmeta.Desanitize(pair[1])})
		}
	}
	return entity
}

func (s zookeeperConfigs) describe(entity entityChoice) ([]configListing, error) {
	stored, err := admin.Entities(s.Ctx, s.session, entity[0].kind)
	if err != nil {
		return nil, err
	}
	stored = slices.DeleteFunc(stored, func(e zkmeta.Entity) bool {
		return !slices.EqualFunc(entity, storedChoice(e), func(want, have entityPart) bool { return want.all() || want == have })
	})
	found, err := s.session.Configs.GetAll(s.Ctx, stored)
	var listings []configListing
	for i, values := range found {
		if values.Err != nil {
			return nil, values.Err
		}
		shown := map[string]*string{}
		for key, value := range values.Value {
			shown[key] = &value
			if isSCRAM(key) || entity[0].kind == zkmeta.BrokerConfigs && config.Sensitive(key) {
				shown[key] = nil
			}
		}
		if len(shown) > 0 || entity[0].kind != zkmeta.UserConfigs { // A user without settings is only the parent of its clients' znodes.
			choice := storedChoice(stored[i])
			listings = append(listings, oneLineListing(choice, "Configs for "+choice.String(), shown, ","))
		}
	}
	if first := entity[0]; err == nil && len(stored) == 0 && first.kind == zkmeta.TopicConfigs && !first.all() {
		if _, err = s.session.Topics.Get(s.Ctx, first.name); errors.Is(err, zkclient.ErrNoNode) {
			err = connect.MissingZooKeeperTopic(s.Ctx, s.session, first.name)
		}
	}
	return listings, err
}

func (s zookeeperConfigs) alter(entity entityChoice, change configChange) error {
	configs, first := admin.Configs{Session: s.session}, entity[0]
	passwords, err := change.scramChanges(entity)
	switch {
	case err != nil:
	case passwords != nil:
		err = s.alterCredentials(configs, first.name, passwords)
	case first.kind == zkmeta.TopicConfigs:
		err = configs.AlterTopic(s.Ctx, first.name, change.edits())
	case first.kind == zkmeta.BrokerConfigs:
		err = s.alterBroker(configs, first, change)
	default:
		var changes map[string]*float64
		if changes, err = change.quotaChanges(); err == nil {
			err = configs.AlterQuota(s.Ctx, entity.quotaEntity(), changes)
		}
	}
	if err == nil {
		s.Printf("Completed updating config for entity: %s.\n", entity)
	}
	return err
}

// alterBroker takes the password.encoder settings out of the change: as in
// Kafka's tool they say how to encrypt the others, and are not stored.
func (s zookeeperConfigs) alterBroker(configs admin.Configs, broker entityPart, change configChange) (err error) {
	encoder := maps.Clone(change.set)
	isEncoder := func(key, _ string) bool { return strings.HasPrefix(key, "password.encoder.") }
	maps.DeleteFunc(change.set, isEncoder)
	maps.DeleteFunc(encoder, func(key, value string) bool { return !isEncoder(key, value) })
	if configs.Settings, err = config.New(encoder); err != nil {
		return err
	}
	id := admin.AllBrokers
	if !broker.isDefault {
		id, _ = strconv.Atoi(broker.name) // checkEntity has parsed it.
	}
	return configs.AlterBroker(s.Ctx, int32(id), change.edits())
}

func (s zookeeperConfigs) alterCredentials(configs admin.Configs, user string, passwords []scramPassword) error {
	credentials := map[string]string{}
	for _, p := range passwords {
		credentials[p.mechanism] = ""
		if p.password != "" {
			credential, err := scram.NewCredential(p.mechanism, p.password, int(p.iterations))
			if err != nil {
				return err
			}
			credentials[p.mechanism] = credential.Stored()
		}
	}
	return configs.AlterCredentials(s.Ctx, user, credentials)
}
