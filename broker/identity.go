package broker

import (
	"context"
	"errors"

	"github.com/zurau-mq/zurau/broker/audit"
	"github.com/zurau-mq/zurau/broker/auth"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/broker/member"
	"github.com/zurau-mq/zurau/logstore/logdir"
	"github.com/zurau-mq/zurau/zkmeta"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// identify finds out which cluster this is and which broker, and then
// fills in the defaults that depend on those.
func (s *Server) identify(ctx context.Context) error {
	settings := s.opts.Config
	for _, finding := range settings.Findings() {
		if finding.Class != config.Honoured {
			s.log.Warn(finding)
		}
	}
	security, err := auth.LoadZooKeeper(settings, s.log)
	if err != nil {
		return err
	}
	if security.Renewal != nil {
		s.inBackground(security.Renewal.Run)
	}
	s.zkOptions = security.Secure(zkclient.Options{
		Connect:        settings.ZookeeperConnect,
		SessionTimeout: settings.ZookeeperSessionTimeout,
		ConnectTimeout: settings.ZookeeperConnectionTimeout,
		Log:            s.log,
		OnReply:        s.traffic.ZooKeeper.Observe,
	})
	session, err := s.connect(ctx)
	if err == nil {
		err = s.checkZooKeeper(ctx, session)
	}
	if err != nil {
		return err
	}
	cluster, err := member.Prepare(ctx, session)
	if err != nil {
		return err
	}
	if settings, err = settings.InCluster(cluster.Native); err != nil {
		return err
	}
	if timeout := settings.ZookeeperSessionTimeout; timeout != s.zkOptions.SessionTimeout {
		s.zookeeper.Close()
		s.zkOptions.SessionTimeout = timeout
		if session, err = s.connect(ctx); err != nil {
			return err
		}
	}
	id, err := s.brokerID(ctx, session, settings, cluster.ID)
	if err != nil {
		return err
	}
	s.clusterID, s.config = cluster.ID, config.NewLive(settings.WithID(id))
	s.log = s.log.WithField("broker", id)
	s.audit = audit.New(s.log)
	return nil
}

func (s *Server) connect(ctx context.Context) (*zkmeta.Session, error) {
	s.zookeeper = zkmeta.NewClient(s.zkOptions)
	s.onStop(s.zookeeper.Close)
	return s.zookeeper.Session(ctx)
}

// brokerID is the id that was set, else the one on disk, else a new one.
func (s *Server) brokerID(ctx context.Context, session *zkmeta.Session, settings *config.Broker, clusterID string) (int32, error) {
	if settings.BrokerID >= 0 {
		return settings.BrokerID, nil
	}
	stored, err := logdir.ReadIdentity(s.opts.FS, settings.LogDirs)
	if stored.BrokerID < 0 {
		stored.BrokerID = member.FormerBrokerID(s.opts.FS, settings.LogDirs, clusterID)
	}
	switch {
	case err != nil || stored.BrokerID >= 0:
		return stored.BrokerID, err
	case !settings.BrokerIDGenerationEnable:
		return 0, errors.New("broker.id must be set, since broker.id.generation.enable is false")
	}
	return session.Cluster.GenerateBrokerID(ctx, settings.ReservedBrokerMaxID)
}
