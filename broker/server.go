// Package broker wires a broker's parts together, and starts and stops them in
// order. The parts hold all of the logic.
//
// A Server is started once and shut down once, by one goroutine.
package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/broker/admin"
	"github.com/zurau-mq/zurau/broker/audit"
	"github.com/zurau-mq/zurau/broker/auth"
	"github.com/zurau-mq/zurau/broker/auth/delegation"
	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/broker/controller"
	"github.com/zurau-mq/zurau/broker/feature"
	"github.com/zurau-mq/zurau/broker/group"
	"github.com/zurau-mq/zurau/broker/member"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/broker/metrics"
	"github.com/zurau-mq/zurau/broker/quota"
	"github.com/zurau-mq/zurau/broker/replica"
	"github.com/zurau-mq/zurau/broker/restore"
	"github.com/zurau-mq/zurau/broker/traffic"
	"github.com/zurau-mq/zurau/broker/txn"
	"github.com/zurau-mq/zurau/broker/web"
	"github.com/zurau-mq/zurau/logstore"
	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/logstore/disk"
	"github.com/zurau-mq/zurau/net/client"
	"github.com/zurau-mq/zurau/zkmeta"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// Options configure a Server. Config and Log are required.
type Options struct {
	Config *config.Broker
	Log    *logrus.Logger
	// Release is the version that the broker reports.
	Release string
	// FS holds the log directories. It is the real disk unless set.
	FS disk.FS
	// OpenFiles is the broker's share of OpenFileLimit. It is all of it unless set.
	OpenFiles int
	// Memory, if set, makes the buffers smaller so that they fit in it.
	Memory common.Memory
	// HTTPIsDefault lets the start go on if the port of http.listener is taken, as when that is not set.
	HTTPIsDefault bool
	// OnLongWait, if set, is called when a start that has no zookeeper.connection.timeout.ms
	// has not reached ZooKeeper within the session timeout. The start goes on.
	OnLongWait func()
}

// Server is one broker.
type Server struct {
	opts    Options
	log     *logrus.Entry
	metrics *prometheus.Registry
	traffic *traffic.Counters
	codec   *batch.Codec
	cluster *metadata.Cache
	failed  chan error
	// stops undo what Start did, last first.
	stops []func() error
	// assembled is closed once every part exists, for the store's callbacks.
	assembled chan struct{}

	// What follows is in the order of the steps that make it.
	config    *config.Live
	clusterID string
	audit     *audit.Log
	zkOptions zkclient.Options
	zookeeper *zkmeta.Client

	settings *admin.Follower
	quotas   *quota.Quotas
	features *feature.Switch

	security                  map[string]listenerSecurity // by listener
	peerDialer, controlDialer client.Dialer
	authorizer                *auth.Authorizer    // nil without ACLs
	tokens                    *delegation.Manager // nil without a key for them

	listeners  []boundListener
	advertised []config.Listener
	store      *logstore.Store
	orphans    *restore.Orphans

	peers      *metadata.Peers
	detector   *restore.Detector
	member     *member.Member
	controller *controller.Controller
	replicas   *replica.Manager
	groups     *group.Coordinator
	txns       *txn.Coordinator
	exporter   *metrics.Exporter

	probes       *web.Starting // nil once serveHTTP has the port
	statusURL    string
	registration sessionTasks
}

// New returns a broker that does nothing until Start.
func New(opts Options) *Server {
	if opts.FS == nil {
		opts.FS = disk.OS{}
	}
	return &Server{
		opts: opts, log: logrus.NewEntry(opts.Log), metrics: prometheus.NewRegistry(), failed: make(chan error, 1),
		assembled: make(chan struct{}), codec: batch.NewCodecWithin(opts.Memory), cluster: metadata.NewCache(), orphans: new(restore.Orphans),
		traffic: traffic.New(),
	}
}

// Start returns once the broker is registered and serving. After an error
// nothing is left running. ctx bounds the start only. The other methods may be
// called once it has succeeded.
func (s *Server) Start(ctx context.Context) error {
	for {
		err := s.tryStart(ctx)
		if !errors.Is(err, zkclient.ErrExpired) || ctx.Err() != nil {
			return err
		}
		s.log.WithError(err).Warn("the ZooKeeper session expired during the start; starting again")
		*s = *New(s.opts) // what the last try read may be stale
	}
}

func (s *Server) tryStart(ctx context.Context) error {
	steps := []func(context.Context) error{s.serveProbes, s.awaitZooKeeper, s.followSettings, s.followFeatures, s.secure, s.listen, s.openStore, s.assemble, s.serve, s.serveHTTP, s.join}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return errors.Join(err, s.unwind())
		}
	}
	s.log.WithFields(logrus.Fields{"listeners": fmt.Sprint(s.advertised), "data": s.dataDirs(), "cluster": s.clusterID}).
		Infof("broker started: [KafkaServer id=%d] started (kafka.server.KafkaServer)", s.ID()) // test harnesses wait for Kafka's words
	return nil
}

// Shutdown hands the broker's leaderships over, for as long as ctx allows, and
// then stops it cleanly.
func (s *Server) Shutdown(ctx context.Context) error {
	s.member.Shutdown(ctx)
	err := s.unwind()
	s.log.Info("broker stopped")
	return err
}

// Failed yields the reason why the broker cannot go on. It must still be shut down.
func (s *Server) Failed() <-chan error { return s.failed }

// ID is the broker's id.
func (s *Server) ID() int32 { return s.config.Broker().BrokerID }

// Listeners are the advertised listeners with their real ports.
func (s *Server) Listeners() []config.Listener { return s.advertised }

// Cluster is what the broker knows of the cluster.
func (s *Server) Cluster() *metadata.Cache { return s.cluster }

// Metrics gathers the broker's metrics.
func (s *Server) Metrics() prometheus.Gatherer { return s.metrics }

func (s *Server) fail(err error) {
	select {
	case s.failed <- err:
	default:
	}
}

// onStop adds a step to the shutdown. While a disk is stalled, a step that takes long is left behind:
// it may be waiting for a goroutine that is stuck there.
func (s *Server) onStop(stop func()) {
	stalled := func() bool { return s.store != nil && s.store.AnyStalled() }
	s.stops = append(s.stops, func() error {
		wait.Unless(stalled, time.Second, stop)
		return nil
	})
}

// keep takes the results of starting something that runs until the broker stops.
func (s *Server) keep(stop func(), err error) error {
	if err == nil {
		s.onStop(stop)
	}
	return err
}

func (s *Server) unwind() (err error) {
	for _, stop := range slices.Backward(s.stops) {
		err = errors.Join(err, stop())
	}
	s.stops = nil
	return err
}
