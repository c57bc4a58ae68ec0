package storage

import (
	"errors"

	"github.com/zurau-mq/zurau/broker/admin"
	"github.com/zurau-mq/zurau/broker/auth"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/logstore/disk"
	"github.com/zurau-mq/zurau/logstore/logdir"
	"github.com/zurau-mq/zurau/zkmeta"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// checkStored reviews what ZooKeeper says about the broker's settings, its addresses and the topics.
func (k *brokerCheck) checkStored(session *zkmeta.Session, settings *config.Broker, native bool) error {
	if inCluster, err := settings.InCluster(native); err == nil { // checkCluster reports a failure.
		settings = inCluster
	}
	if stored, err := logdir.ReadIdentity(disk.OS{}, settings.LogDirs); settings.BrokerID < 0 && err == nil {
		settings = settings.WithID(stored.BrokerID)
	}
	settings, found, err := admin.Configs{Session: session, Settings: settings}.Stored(k.Ctx)
	if err != nil {
		return err
	}
	k.findings, k.inForce = append(k.findings, found...), settings
	if len(found) > 0 && !k.blocked() {
		if err := settings.Conceal(auth.Check(settings)); err != nil {
			k.add(config.Blocking, "/config/brokers", err.Error(), "Change it with kafka-configs.sh.")
		}
	}
	return errors.Join(k.checkAddresses(session, settings), k.checkProtocol(session, settings), k.checkTopics(session, settings))
}

func (k *brokerCheck) checkAddresses(session *zkmeta.Session, settings *config.Broker) error {
	registration, err := session.Brokers.Get(k.Ctx, settings.BrokerID)
	if err != nil && !errors.Is(err, zkclient.ErrNoNode) {
		return err
	}
	registered := map[string]string{}
	for _, e := range registration.Endpoints {
		registered[e.Listener] = e.Addr()
	}
	k.findings = append(k.findings, settings.ReviewAddresses(registered)...)
	return nil
}

func (k *brokerCheck) checkTopics(session *zkmeta.Session, settings *config.Broker) error {
	entities, err := session.Configs.Entities(k.Ctx, zkmeta.TopicConfigs)
	if err != nil {
		return err
	}
	configs, err := session.Configs.GetAll(k.Ctx, entities)
	for i, own := range configs {
		_, topic := entities[i].Split()
		if own.Err != nil && !errors.Is(own.Err, zkclient.ErrNoNode) {
			k.add(config.Blocking, "topic "+topic, own.Err.Error(), "Repair the znode.")
		}
		for _, f := range settings.ReviewTopic(own.Value) {
			k.add(f.Class, "topic "+topic, f.Reason, f.Remedy)
		}
	}
	return err
}
