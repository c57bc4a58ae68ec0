package broker

import (
	"context"

	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/broker/admin"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/broker/quota"
	"github.com/zurau-mq/zurau/zkmeta"
)

// followSettings reads the settings in ZooKeeper, which the logs need before they open.
func (s *Server) followSettings(ctx context.Context) error {
	session, err := s.zookeeper.Session(ctx)
	if err == nil {
		err = admin.Configs{Session: session, Settings: s.config.Broker()}.RotatePasswords(ctx)
	}
	if err == nil {
		err = s.adoptStoredSettings(ctx, session)
	}
	if err != nil {
		return err
	}
	s.followLogLevel()
	s.quotas = quota.New(s.config, s.metrics)
	apply := s.quotas.Setters()
	apply[zkmeta.TopicConfigs], apply[zkmeta.BrokerConfigs] = s.config.SetTopic, s.config.SetBroker
	s.settings = &admin.Follower{ZooKeeper: s.zookeeper, Log: s.log, Apply: apply}
	return s.keep(s.settings.Start(ctx))
}

// adoptStoredSettings stops the start for a broker setting in ZooKeeper that would stop it in the file.
func (s *Server) adoptStoredSettings(ctx context.Context, session *zkmeta.Session) error {
	settings, findings, err := admin.Configs{Session: session, Settings: s.config.Broker()}.Stored(ctx)
	if err != nil {
		return err
	}
	s.config = config.NewLive(settings)
	return config.Refusal(findings)
}

func (s *Server) followLogLevel() {
	last := s.config.Broker().LogLevel
	s.config.OnChange(func(config.Change) {
		name := s.config.Broker().LogLevel
		if level, err := logrus.ParseLevel(name); err == nil && name != last {
			last = name
			s.log.Logger.SetLevel(level)
		}
	})
}

func (s *Server) loadTopicSettings(ctx context.Context, topics []string) error {
	if len(topics) == 0 {
		return nil
	}
	entities := make([]zkmeta.Entity, len(topics))
	for i, name := range topics {
		entities[i] = zkmeta.TopicEntity(name)
	}
	return s.settings.Refresh(ctx, entities...)
}
