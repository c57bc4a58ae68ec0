// Package embedded runs a whole cluster in this process: some brokers and a
// ZooKeeper, on real sockets and files. It is `zurau dev`, and what a Go test
// uses in place of a Kafka container.
//
// A Cluster's methods may be called from any goroutine.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"github.com/zurau-mq/zurau/broker"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/logstore/disk"
	"github.com/zurau-mq/zurau/zkmeta/zkserver"
)

// Options configure a cluster. The zero value is one broker on free loopback
// ports, in a temporary directory, without logs.
type Options struct {
	// Brokers is how many to run. Their ids count from 1.
	Brokers int
	// Dir holds the data, in zookeeper and broker-ID. If empty, a temporary
	// directory is made, and removed by Close.
	Dir string
	// Host is where everything listens and is advertised.
	Host string
	// BasePort is the first broker's port, and the others follow it. With 0
	// each gets a free one. So does ZooKeeperPort.
	BasePort      int
	ZooKeeperPort int
	// ZooKeeper names an existing ensemble to use instead of the embedded one.
	ZooKeeper string
	// Settings are broker settings by Kafka's keys, for every broker. The options
	// above replace broker.id, listeners, log.dirs and zookeeper.connect.
	Settings map[string]string
	// BrokerSettings, if set, gives settings that override all others. It is
	// asked at each start of a broker.
	BrokerSettings func(id int32) map[string]string
	// Disk, if set, gives the disk for each start of a broker.
	Disk func(id int32) disk.FS
	// Log receives the brokers' and ZooKeeper's logs. Its output must be safe for concurrent use.
	Log *logrus.Logger
	// Release is the version that the brokers report.
	Release string
}

// check refuses a misspelt setting, of which a broker would only warn in a log that nobody reads.
func (o Options) check() error {
	if o.Brokers < 0 {
		return fmt.Errorf("a cluster cannot have %d brokers", o.Brokers)
	}
	for _, finding := range config.Review(o.Settings) {
		if finding.Class == config.Unknown {
			return errors.New(finding.String())
		}
	}
	return nil
}

// Cluster is a running cluster.
type Cluster struct {
	opts      Options
	temporary bool
	zookeeper *zkserver.Server
	nodes     []*node
	failed    chan error
}

// node is a broker's place in the cluster, which outlasts its restarts.
type node struct {
	id int32

	mu      sync.Mutex
	port    int
	server  *broker.Server // nil while stopped
	stopped chan struct{}
}

// Start returns once every broker knows all the others and the controller.
func Start(ctx context.Context, opts Options) (*Cluster, error) {
	opts.Brokers, opts.Host = cmp.Or(opts.Brokers, 1), cmp.Or(opts.Host, "127.0.0.1")
	if err := opts.check(); err != nil {
		return nil, err
	}
	if opts.Log == nil {
		opts.Log = logrus.New()
		opts.Log.SetOutput(io.Discard)
	}
	c := &Cluster{opts: opts, failed: make(chan error, 1)}
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) (err error) {
	if c.opts.Dir == "" {
		if c.opts.Dir, err = os.MkdirTemp("", "zurau-"); err != nil {
			return err
		}
		c.temporary = true
	}
	if c.opts.ZooKeeper == "" {
		if err := c.startZooKeeper(); err != nil {
			return err
		}
	}
	for i := range c.opts.Brokers {
		n := &node{id: int32(i + 1)}
		if c.opts.BasePort != 0 {
			n.port = c.opts.BasePort + i
		}
		c.nodes = append(c.nodes, n)
	}
	starts, startCtx := errgroup.WithContext(ctx)
	for _, n := range c.nodes {
		starts.Go(func() error { return c.StartBroker(startCtx, n.id) })
	}
	if err := starts.Wait(); err != nil {
		return err
	}
	for _, n := range c.nodes {
		if _, err := n.server.Cluster().Await(ctx, c.knowsAll); err != nil {
			return fmt.Errorf("broker %d has not heard from a controller: %w", n.id, err)
		}
	}
	return nil
}

func (c *Cluster) knowsAll(s *metadata.Snapshot) bool {
	for _, n := range c.nodes {
		if _, ok := s.Broker(n.id); !ok {
			return false
		}
	}
	return true
}

// zookeeperFiles is ZooKeeper's share of the process's open files. The brokers divide the rest.
func zookeeperFiles() int { return broker.OpenFileLimit() / 8 }

func (c *Cluster) startZooKeeper() (err error) {
	c.zookeeper, err = zkserver.Start(zkserver.Options{
		Addr: c.addr(c.opts.ZooKeeperPort),
		Dir:  filepath.Join(c.opts.Dir, "zookeeper"),
		Log:  c.opts.Log.WithField("part", "zookeeper"),

		MaxConnections: zookeeperFiles(),
	})
	if err != nil {
		return err
	}
	c.opts.ZooKeeper = c.zookeeper.Addr()
	go func() {
		<-c.zookeeper.Done()
		if err := c.zookeeper.Err(); err != nil {
			c.fail(fmt.Errorf("ZooKeeper: %w", err))
		}
	}()
	return nil
}

func (c *Cluster) node(id int32) (*node, error) {
	if id < 1 || int(id) > len(c.nodes) {
		return nil, fmt.Errorf("there is no broker %d: the ids are 1 to %d", id, len(c.nodes))
	}
	return c.nodes[id-1], nil
}

func (c *Cluster) addr(port int) string { return net.JoinHostPort(c.opts.Host, strconv.Itoa(port)) }

func (c *Cluster) fail(err error) {
	select {
	case c.failed <- err:
	default:
	}
}

// Failed yields the reason why a broker or ZooKeeper could not go on.
func (c *Cluster) Failed() <-chan error { return c.failed }

// Addrs lists the brokers' addresses, in order of id, for a client's seeds.
func (c *Cluster) Addrs() []string {
	var addrs []string
	for _, n := range c.nodes {
		n.mu.Lock()
		addrs = append(addrs, c.addr(n.port))
		n.mu.Unlock()
	}
	return addrs
}

// ZooKeeperAddr is the brokers' zookeeper.connect.
func (c *Cluster) ZooKeeperAddr() string { return c.opts.ZooKeeper }

// ZooKeeper is the embedded server, or nil.
func (c *Cluster) ZooKeeper() *zkserver.Server { return c.zookeeper }

// Broker returns a running broker, or nil.
func (c *Cluster) Broker(id int32) *broker.Server {
	n, err := c.node(id)
	if err != nil {
		return nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.server
}

// LogDir is where a broker keeps its partitions, unless BrokerSettings says otherwise.
func (c *Cluster) LogDir(id int32) string {
	return filepath.Join(c.opts.Dir, fmt.Sprintf("broker-%d", id))
}

func (c *Cluster) settings(n *node) (*config.Broker, error) {
	values := map[string]string{"http.listener": ""}
	maps.Copy(values, c.opts.Settings)
	values["broker.id"] = fmt.Sprint(n.id)
	values["listeners"] = "PLAINTEXT://" + c.addr(n.port)
	values["log.dirs"] = c.LogDir(n.id)
	values["zookeeper.connect"] = c.opts.ZooKeeper
	if c.opts.BrokerSettings != nil {
		maps.Copy(values, c.opts.BrokerSettings(n.id))
	}
	return config.New(values)
}

// StartBroker starts a stopped broker again, on its port and its data.
func (c *Cluster) StartBroker(ctx context.Context, id int32) error {
	n, err := c.node(id)
	if err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.server != nil {
		return fmt.Errorf("broker %d is running", id)
	}
	settings, err := c.settings(n)
	if err != nil {
		return err
	}
	opts := broker.Options{Config: settings, Log: c.opts.Log, Release: c.opts.Release}
	opts.OpenFiles = (broker.OpenFileLimit() - zookeeperFiles()) / c.opts.Brokers
	if c.opts.Disk != nil {
		opts.FS = c.opts.Disk(id)
	}
	server, stopped := broker.New(opts), make(chan struct{})
	if err := server.Start(ctx); err != nil {
		return fmt.Errorf("broker %d: %w", id, err)
	}
	n.server, n.stopped, n.port = server, stopped, int(server.Listeners()[0].Port)
	go func() {
		select {
		case err := <-server.Failed():
			c.fail(fmt.Errorf("broker %d: %w", id, err))
		case <-stopped:
		}
	}()
	return nil
}

// StopBroker stops a broker if it runs. It hands its leaderships over first,
// unless ctx has ended: the cluster then sees it as a sudden loss.
func (c *Cluster) StopBroker(ctx context.Context, id int32) error {
	n, err := c.node(id)
	if err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.server == nil {
		return nil
	}
	close(n.stopped)
	server := n.server
	n.server = nil
	return server.Shutdown(ctx)
}

// Close stops everything. The data is flushed, and kept unless it was temporary.
func (c *Cluster) Close() error {
	noHandover, cancel := context.WithCancel(context.Background())
	cancel()
	var stops errgroup.Group
	for _, n := range c.nodes {
		stops.Go(func() error { return c.StopBroker(noHandover, n.id) })
	}
	err := stops.Wait()
	if c.zookeeper != nil {
		err = errors.Join(err, c.zookeeper.Close())
	}
	if c.temporary {
		err = errors.Join(err, os.RemoveAll(c.opts.Dir))
	}
	return err
}
