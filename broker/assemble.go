package broker

import (
	"context"

	"github.com/zurau-mq/zurau/broker/api"
	"github.com/zurau-mq/zurau/broker/controller"
	"github.com/zurau-mq/zurau/broker/group"
	"github.com/zurau-mq/zurau/broker/member"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/broker/metrics"
	"github.com/zurau-mq/zurau/broker/replica"
	"github.com/zurau-mq/zurau/broker/restore"
	"github.com/zurau-mq/zurau/broker/txn"
	"github.com/zurau-mq/zurau/logstore"
	"github.com/zurau-mq/zurau/zkmeta"
)

// assemble builds the parts, each after those that it calls. It must not fail:
// the open store may already be waiting to report to the replicas.
func (s *Server) assemble(context.Context) error {
	defer close(s.assembled)
	settings := s.config.Broker()
	s.peers = metadata.NewPeers(s.cluster, settings.InterBrokerListenerName, s.peerDialer)
	s.onStop(s.peers.Close)

	s.detector = restore.New(restore.Options{
		BrokerID: settings.BrokerID, FS: s.opts.FS, Store: s.store, Cluster: s.cluster, Orphans: s.orphans,
		OnRestored: func() { s.replicas.DistrustAll() }, Log: s.log,
	})
	s.onStop(s.detector.Close)
	s.member = member.New(member.Options{
		Config: s.config, ZooKeeper: s.zkOptions, ClusterID: s.clusterID, Listeners: s.advertised, Release: s.opts.Release, Features: s.features.Supported(),
		Store: s.store, FS: s.opts.FS, Peers: s.peers, Dialer: s.peerDialer, OnRegistered: s.registered, OnLost: s.deregistered,
		CheckTree: s.detector.Check, OnStale: func(logs []*logstore.Log) { s.replicas.DistrustLogs(logs) }, Log: s.log, Metrics: s.metrics,
	})
	s.controller = controller.New(controller.Options{Config: s.config, LoadSettings: s.loadTopicSettings, Dialer: s.controlDialer, Log: s.log, Metrics: s.metrics})
	s.replicas = replica.New(replica.Options{
		ID: settings.BrokerID, Config: s.config, Store: s.store, Codec: s.codec, Cluster: s.cluster, Peers: s.peers,
		OnStorageChange: s.member.LogDirChanged, Orphans: s.orphans, Log: s.log, Metrics: s.metrics, Topics: &s.traffic.Topics,
	})
	s.onStop(s.replicas.Close)
	if s.tokens != nil {
		s.inBackground(func(ctx context.Context) { s.tokens.Clean(ctx, s.controller.Active) })
	}
	s.assembleCoordinators()
	s.exporter = metrics.New(metrics.Options{
		Registry: s.metrics, Release: s.opts.Release, Traffic: s.traffic, Replicas: s.replicas, Store: s.store, Cluster: s.cluster, IsController: s.controller.Active,
	})
	return nil
}

func (s *Server) assembleCoordinators() {
	settings := s.config.Broker()
	// Copies of offsets have a session of their own, so that they never delay the controller.
	copier := zkmeta.NewClient(s.zkOptions)
	s.onStop(copier.Close)
	s.groups = group.New(group.Options{Config: settings, Cluster: s.cluster, ZooKeeper: copier, Codec: s.codec, Log: s.log, Metrics: s.metrics})
	s.onStop(s.groups.Close)
	s.txns = txn.New(txn.Options{
		ID: settings.BrokerID, Config: settings, Cluster: s.cluster, Peers: s.peers, Replicas: s.replicas, ZooKeeper: s.zookeeper,
		Codec: s.codec, Log: s.log, Metrics: s.metrics,
	})
	s.onStop(s.txns.Close)
	s.replicas.Listen(metadata.OffsetsTopic, s.groups)
	s.replicas.Listen(metadata.TransactionsTopic, s.txns)
	s.replicas.SetVerifier(s.txns)
}

func (s *Server) routes() [][]api.Route {
	records := &api.Records{
		Config: s.config, Cluster: s.cluster, Replicas: s.replicas, Codec: s.codec, Metrics: s.metrics, Topics: &s.traffic.Topics, Memory: s.opts.Memory,
	}
	control := &api.Control{Cluster: s.cluster, Replicas: s.replicas, LoadSettings: s.loadTopicSettings, Deleted: s.groups.PartitionsDeleted}
	topics := api.Topics{Config: s.config, Cluster: s.cluster, ZooKeeper: s.zookeeper, IsController: s.controller.Active, AwaitDelivery: s.controller.AwaitDelivery}
	locator := api.Coordinators{Cluster: s.cluster, EnsureTopic: topics.Ensure}
	return [][]api.Route{
		locator.Routes(),
		api.Groups{Coordinator: s.groups, Config: s.config.Broker(), Cluster: s.cluster, Features: s.features}.Routes(),
		api.Transactions{Coordinator: s.txns, Locator: locator}.Routes(),
		topics.Routes(),
		api.Configs{Config: s.config, Cluster: s.cluster, ZooKeeper: s.zookeeper, Keys: s.listenerKeys(), Refresh: s.settings.Refresh}.Routes(),
		api.ACLRoutes(),
		api.DelegationTokens{Manager: s.tokens}.Routes(),
		api.SCRAMUsers{ZooKeeper: s.zookeeper, IsController: s.controller.Active}.Routes(),
		records.Routes(),
		control.Routes(),
		api.LogDirs{Store: s.store}.Routes(),
		api.Cluster{ID: s.clusterID, Config: s.config, Cache: s.cluster, EnsureTopic: topics.Ensure}.Routes(),
		api.Leadership{Controller: s.controller, Cluster: s.cluster}.Routes(),
	}
}
