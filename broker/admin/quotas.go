package admin

import (
	"context"
	"math"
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

// The types of name in a QuotaEntity.
const (
	QuotaUser   = "user"
	QuotaClient = "client-id"
	QuotaIP     = "ip"
)

// QuotaEntity is the owner of a quota: a name for each type, nil for the default.
type QuotaEntity map[string]*string

// Quota is an entity's limits by key.
type Quota struct {
	Entity QuotaEntity
	Values map[string]float64
}

const connectionRate = "connection_creation_rate"

// quotaKind gives the type of a quota's values, or 0 for a key that is no quota.
func quotaKind(key string) kmsg.ConfigType {
	switch key {
	case "producer_byte_rate", "consumer_byte_rate":
		return kmsg.ConfigTypeLong
	case "request_percentage", "controller_mutation_rate":
		return kmsg.ConfigTypeDouble
	case connectionRate:
		return kmsg.ConfigTypeInt
	}
	return 0
}

// IsQuota reports whether a key names a quota.
func IsQuota(key string) bool { return quotaKind(key) != 0 }

// quotaText gives a value as ZooKeeper holds it.
func quotaText(key string, value float64) (string, error) {
	kind, whole := quotaKind(key), math.Round(value)
	switch {
	case math.IsNaN(value) || math.IsInf(value, 0),
		kind != kmsg.ConfigTypeDouble && (math.Abs(value-whole) > 1e-6 || whole > math.MaxInt64),
		kind == kmsg.ConfigTypeInt && whole > math.MaxInt32:
		return "", wire.Errorf(kerr.InvalidRequest, "Configuration %s must be a %s value", key, kind)
	case kind == kmsg.ConfigTypeLong && whole < 1:
		return "", wire.Errorf(kerr.InvalidRequest, "Quota %s must be greater than 0", key)
	case value < 0:
		return "", wire.Errorf(kerr.InvalidRequest, "Quota %s must be at least 0", key)
	case kind == kmsg.ConfigTypeDouble:
		return config.FormatDouble(value), nil
	case value == math.MaxInt64: // As a float this rounds up, past the largest int64.
		return strconv.FormatInt(math.MaxInt64, 10), nil
	}
	return strconv.FormatInt(int64(whole), 10), nil
}

// Stored is the entity under /config that holds the quota.
func (q QuotaEntity) Stored() (zkmeta.Entity, error) {
	if len(q) == 0 {
		return "", wire.Errorf(kerr.InvalidRequest, "Invalid empty client quota entity")
	}
	folders := map[string]string{QuotaUser: zkmeta.UserConfigs, QuotaClient: zkmeta.ClientConfigs, QuotaIP: zkmeta.IPConfigs}
	var path []string
	for kind, name := range q {
		switch {
		case folders[kind] == "":
			return "", wire.Errorf(kerr.InvalidRequest, "Unhandled client quota entity type: %s", kind)
		case kind == QuotaIP && len(q) > 1:
			return "", wire.Errorf(kerr.InvalidRequest, "Invalid quota entity combination, IP entity should not be used with user/client ID entity.")
		case name == nil:
			path = append(path, folders[kind]+"/"+zkmeta.DefaultEntity)
		case *name == "":
			return "", wire.Errorf(kerr.InvalidRequest, "Empty %s not supported", kind)
		case *name == "." || *name == "..":
			return "", wire.Errorf(kerr.InvalidRequest, "ZooKeeper cannot hold a %s named %s", kind, *name)
		default:
			path = append(path, folders[kind]+"/"+zkmeta.Sanitize(*name))
		}
	}
	slices.Sort(path)
	slices.Reverse(path) // users before clients
	return zkmeta.Entity(strings.Join(path, "/")), nil
}

func quotaEntity(stored zkmeta.Entity) QuotaEntity {
	kinds := map[string]string{zkmeta.UserConfigs: QuotaUser, zkmeta.ClientConfigs: QuotaClient, zkmeta.IPConfigs: QuotaIP}
	q := QuotaEntity{}
	for pair := range slices.Chunk(strings.Split(string(stored), "/"), 2) {
		q[kinds[pair[0]]] = nil
		if pair[1] != zkmeta.DefaultEntity {
			q[kinds[pair[0]]] = new(zkmeta.Desanitize(pair[1]))
		}
	}
	return q
}

// AlterQuota sets an entity's limits, and removes those whose value is nil.
func (c Configs) AlterQuota(ctx context.Context, entity QuotaEntity, changes map[string]*float64) error {
	stored, err := entity.Stored()
	if err != nil {
		return err
	}
	host, isIP := entity[QuotaIP]
	if host != nil && changes[connectionRate] != nil {
		if _, err := config.QuotaAddresses(*host); err != nil {
			return wire.Errorf(kerr.InvalidRequest, "%v", err)
		}
	}
	return c.update(ctx, stored, func(values config.Properties) (err error) {
		for key, value := range changes {
			if !IsQuota(key) || isIP != (key == connectionRate) {
				return wire.Errorf(kerr.InvalidRequest, "Invalid configuration key %s", key)
			}
			if value == nil {
				delete(values, key)
			} else if values[key], err = quotaText(key, *value); err != nil {
				return err
			}
		}
		return nil
	})
}

// Quotas lists the quotas of the entities that match.
func Quotas(ctx context.Context, session *zkmeta.Session, matches func(QuotaEntity) bool) ([]Quota, error) {
	entities, err := Entities(ctx, session, zkmeta.UserConfigs, zkmeta.ClientConfigs, zkmeta.IPConfigs)
	if err != nil {
		return nil, err
	}
	entities = slices.DeleteFunc(entities, func(e zkmeta.Entity) bool { return !matches(quotaEntity(e)) })
	found, err := session.Configs.GetAll(ctx, entities)
	var quotas []Quota
	for i, stored := range found {
		if stored.Err != nil {
			return nil, stored.Err
		}
		q := Quota{quotaEntity(entities[i]), map[string]float64{}}
		for key, text := range stored.Value {
			if value, err := strconv.ParseFloat(text, 64); err == nil && IsQuota(key) {
				q.Values[key] = value
			}
		}
		if len(q.Values) > 0 {
			quotas = append(quotas, q)
		}
	}
	return quotas, err
}

// Entities lists those of some kinds that have settings, with each user's clients.
func Entities(ctx context.Context, session *zkmeta.Session, kinds ...string) ([]zkmeta.Entity, error) {
	var all []zkmeta.Entity
	for _, kind := range kinds {
		entities, err := session.Configs.Entities(ctx, kind)
		if err != nil {
			return nil, err
		}
		all = append(all, entities...)
		if kind != zkmeta.UserConfigs {
			continue
		}
		found, err := zkclient.ReadEach(ctx, entities, func(ctx context.Context, user zkmeta.Entity) ([]zkmeta.Entity, error) {
			return session.Configs.Entities(ctx, string(user)+"/"+zkmeta.ClientConfigs)
		})
		if err != nil {
			return nil, err
		}
		for _, clients := range found {
			if clients.Err != nil {
				return nil, clients.Err
			}
			all = append(all, clients.Value...)
		}
	}
	return all, nil
}
