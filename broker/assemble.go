package broker

import (
	"context"
	"fmt"

	"github.com/zurau-mq/zurau/broker/api"
	"github.com/zurau-mq/zurau/broker/controller"
	"github.com/zurau-mq/zurau/broker/member"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/broker/replica"
	"github.com/zurau-mq/zurau/net/client"
)

// assemble builds the parts, each after those that it calls.
func (s *Server) assemble(context.Context) error {
	defer close(s.assembled)
	settings := s.config.Broker()
	dialer := client.Dialer{ClientID: fmt.Sprintf("broker-%d", settings.BrokerID)}
	peers := metadata.NewPeers(s.cluster, settings.InterBrokerListenerName, dialer)
	s.onStop(peers.Close)

	s.member = member.New(member.Options{
		Config: s.config, ZooKeeper: s.zkOptions, ClusterID: s.clusterID, Listeners: s.advertised, Release: s.opts.Release,
		Store: s.store, Peers: peers, Dialer: dialer, OnRegistered: s.registered, OnLost: s.deregistered,
		Log: s.log, Metrics: s.metrics,
	})
	s.controller = controller.New(controller.Options{Config: s.config, Dialer: dialer, Log: s.log, Metrics: s.metrics})
	s.replicas = replica.New(replica.Options{
		ID: settings.BrokerID, Config: s.config, Store: s.store, Codec: s.codec, Cluster: s.cluster, Peers: peers,
		OnStorageChange: s.member.LogDirChanged, Log: s.log, Metrics: s.metrics,
	})
	s.onStop(s.replicas.Close)
	return nil
}

func (s *Server) routes() [][]api.Route {
	records := &api.Records{
		Config: s.config, Cluster: s.cluster, Replicas: s.replicas, Codec: s.codec,
		ProduceQuota: noQuota{}, FetchQuota: noQuota{}, Metrics: s.metrics,
	}
	control := &api.Control{Cluster: s.cluster, Replicas: s.replicas, Deleted: func([]metadata.TopicPartition) {}}
	return [][]api.Route{
		records.Routes(),
		control.Routes(),
		api.Cluster{ID: s.clusterID, Config: s.config, Cache: s.cluster, EnsureTopic: s.ensureTopic}.Routes(),
		api.Leadership{Controller: s.controller}.Routes(),
	}
}
