package broker

import (
	"context"
	"math"
	"time"

	"github.com/zurau-mq/zurau/broker/admin"
	"github.com/zurau-mq/zurau/zkmeta"
)

type noQuota struct{}

func (noQuota) Record(string, string, int) time.Duration { return 0 }
func (noQuota) Burst(string, string) int                 { return math.MaxInt32 }

// followSettings reads the settings in ZooKeeper, which the logs need before they open.
func (s *Server) followSettings(ctx context.Context) error {
	s.settings = &admin.Follower{ZooKeeper: s.zookeeper, Log: s.log, Apply: map[string]func(string, map[string]string) error{
		zkmeta.TopicConfigs: s.config.SetTopic,
	}}
	stop, err := s.settings.Start(ctx)
	if err == nil {
		s.onStop(stop)
	}
	return err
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
