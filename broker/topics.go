package broker

import (
	"context"
	"math"
	"time"

	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/zkmeta"
)

type noQuota struct{}

func (noQuota) Record(string, string, int) time.Duration { return 0 }
func (noQuota) Burst(string, string) int                 { return math.MaxInt32 }

// ensureTopic creates a topic with the default counts, dealt round the live brokers.
func (s *Server) ensureTopic(ctx context.Context, name string) error {
	session, err := s.zookeeper.Session(ctx)
	if err != nil {
		return err
	}
	settings, brokers := s.config.Broker(), s.cluster.Load().Brokers
	topic := zkmeta.NewTopic{Topic: zkmeta.Topic{Name: name, ID: metadata.NewTopicID().String(), Partitions: zkmeta.Assignment{}}}
	for p := range int(settings.NumPartitions) {
		for i := range min(len(brokers), int(settings.DefaultReplicationFactor)) {
			topic.Partitions[int32(p)] = append(topic.Partitions[int32(p)], brokers[(p+i)%len(brokers)].ID)
		}
	}
	_, err = session.CreateTopics(ctx, []zkmeta.NewTopic{topic})
	return err
}
