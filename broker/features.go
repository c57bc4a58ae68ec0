package broker

import (
	"context"

	"github.com/zurau-mq/zurau/broker/feature"
)

// followFeatures finds out which of Kafka 4's features the cluster offers, before any client can ask.
func (s *Server) followFeatures(ctx context.Context) error {
	settings := s.config.Broker()
	s.features = feature.New(feature.Options{BrokerID: settings.BrokerID, Supported: feature.Supported(settings), ZooKeeper: s.zookeeper, Log: s.log})
	return s.keep(s.features.Start(ctx))
}
