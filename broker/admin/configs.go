package admin

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/net/wire"
	"github.com/zurau-mq/zurau/zkmeta"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// Configs changes settings in ZooKeeper. Each change is made whole or not at all.
type Configs struct {
	Session *zkmeta.Session
	// Settings give the secret for passwords.
	Settings *config.Broker
	// Check is set when Settings are those of the running broker whose settings
	// change. It may refuse what the TLS settings would become.
	Check func(*config.Broker) error
	// Replace drops the settings that the edits do not name.
	Replace bool
	// ValidateOnly checks everything and writes nothing.
	ValidateOnly bool
}

// errNothingToWrite ends an update before its write.
var errNothingToWrite = errors.New("nothing to write")

func (c Configs) update(ctx context.Context, entity zkmeta.Entity, edit func(config.Properties) error) error {
	err := c.Session.Configs.Update(ctx, entity, func(values map[string]string) error {
		if c.Replace {
			clear(values)
		}
		if err := edit(values); err != nil || !c.ValidateOnly {
			return err
		}
		return errNothingToWrite
	})
	if errors.Is(err, errNothingToWrite) {
		return nil
	}
	return err
}

// Edits returns the edits that delete some keys, and then set others in the order of their keys.
func Edits(set map[string]string, unset []string) (edits []config.Edit) {
	for _, key := range unset {
		edits = append(edits, config.Edit{Key: key, Op: kmsg.IncrementalAlterConfigOpDelete})
	}
	for _, key := range slices.Sorted(maps.Keys(set)) {
		edits = append(edits, config.Edit{Key: key, Value: set[key]})
	}
	return edits
}

// AlterTopic changes a topic's own settings.
func (c Configs) AlterTopic(ctx context.Context, name string, edits []config.Edit) error {
	missing := wire.Errorf(kerr.UnknownTopicOrPartition, "The topic '%s' does not exist.", name)
	if CheckTopicName(name) != nil {
		return missing
	}
	_, err := c.Session.Stat(ctx, zkmeta.TopicPath(name))
	if err == nil {
		err = c.update(ctx, zkmeta.TopicEntity(name), func(own config.Properties) error {
			if err := config.EditTopic(own, edits); err != nil {
				return wire.Errorf(kerr.InvalidConfig, "%v", err)
			}
			return nil
		})
	}
	if errors.Is(err, zkclient.ErrNoNode) {
		return missing
	}
	return err
}

// AllBrokers stands for the id whose settings hold for every broker.
const AllBrokers = -1

// BrokerEntity is the entity of a broker, or of AllBrokers.
func BrokerEntity(id int32) zkmeta.Entity {
	if id == AllBrokers {
		return zkmeta.BrokerConfigs + "/" + zkmeta.DefaultEntity
	}
	return zkmeta.Entity(zkmeta.BrokerConfigs + "/" + strconv.Itoa(int(id)))
}

// AlterBroker changes the settings of a broker, or of AllBrokers.
func (c Configs) AlterBroker(ctx context.Context, id int32, edits []config.Edit) error {
	return c.update(ctx, BrokerEntity(id), func(values config.Properties) error {
		err := c.Settings.EditStored(values, id != AllBrokers, edits)
		if err == nil && c.Check != nil {
			var next *config.Broker
			next, err = c.Settings.Preview(values, id != AllBrokers)
			if err == nil && c.mayChangeTLS(edits) {
				err = next.Conceal(c.Check(next))
			}
		}
		if err != nil {
			return wire.Errorf(kerr.InvalidRequest, "%v", err)
		}
		return nil
	})
}

// UserEntity is the entity that holds a user's credentials and quotas.
func UserEntity(name string) (zkmeta.Entity, error) { return QuotaEntity{QuotaUser: &name}.Stored() }

// AlterCredentials sets a user's SCRAM credentials, which are given in their
// stored form by mechanism. An empty one deletes the mechanism's credential.
func (c Configs) AlterCredentials(ctx context.Context, user string, credentials map[string]string) error {
	entity, err := UserEntity(user)
	if err != nil {
		return err
	}
	return c.update(ctx, entity, func(values config.Properties) error {
		for mechanism, stored := range credentials {
			switch {
			case stored != "":
				values[mechanism] = stored
			case values[mechanism] == "":
				return wire.Errorf(kerr.ResourceNotFound, "Attempt to delete a user credential that does not exist")
			default:
				delete(values, mechanism)
			}
		}
		return nil
	})
}

// RotatePasswords moves this broker's stored passwords from
// password.encoder.old.secret to password.encoder.secret.
func (c Configs) RotatePasswords(ctx context.Context) error {
	if c.Settings.PasswordEncoderOldSecret == "" {
		return nil
	}
	return c.update(ctx, BrokerEntity(c.Settings.BrokerID), func(values config.Properties) error {
		changed, err := c.Settings.Reencrypt(values)
		if err == nil && !changed {
			return errNothingToWrite
		}
		return err
	})
}

// mayChangeTLS keeps a key store that waits on the disk for a restart from holding
// up other changes, such as a reassignment's throttle.
func (c Configs) mayChangeTLS(edits []config.Edit) bool {
	return c.Replace || slices.ContainsFunc(edits, func(e config.Edit) bool { return strings.Contains(e.Key, "ssl.") })
}
