package admin

import (
	"context"
	"errors"

	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// Stored gives Settings with those that ZooKeeper has for all brokers and for this one,
// and says what Zurau does with each of those.
func (c Configs) Stored(ctx context.Context) (settings *config.Broker, all []config.Finding, _ error) {
	settings = c.Settings
	ids := []int32{AllBrokers}
	if settings.BrokerID >= 0 {
		ids = append(ids, settings.BrokerID)
	}
	for _, id := range ids {
		values, err := c.Session.Configs.Get(ctx, BrokerEntity(id))
		if err != nil && !errors.Is(err, zkclient.ErrNoNode) {
			return settings, all, err
		}
		var found []config.Finding
		settings, found = settings.WithStored(values, id != AllBrokers)
		for _, f := range found {
			f.Key += " (in /config/" + string(BrokerEntity(id)) + ")"
			all = append(all, f)
		}
	}
	return settings, all, nil
}
