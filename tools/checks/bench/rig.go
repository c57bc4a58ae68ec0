package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/zurau-mq/zurau/net/client"
	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// rig is a running contender.
type rig struct {
	cluster    *harness.Cluster // nil for the bare loop
	bare       *bareCluster
	secureAddr string
	tls        *tls.Config
	loginAddr  string
	issuer     *harness.Issuer
	kdc        *harness.KDC
	volumes    []*volume
	idleMemory float64

	// What follows belongs to the current run.
	who      contender
	duration time.Duration
	counts   bool
	profile  string
	topics   []string
	cleanups []func()
	total    float64 // what the last drive counted
	serial   int
}

func startRig(ctx context.Context, p plan, jobs []job) (_ *rig, err error) {
	first := jobs[0]
	g, who, brokers := new(rig), first.who, first.brokers
	if who.isBare() {
		g.bare = new(bareCluster)
		if g.secureAddr, g.tls, err = g.bare.start(ctx, who, brokers); err != nil {
			return nil, errors.Join(err, g.close())
		}
		return g, nil
	}
	opts := harness.Options{ZooKeeper: harness.Apache, Production: true, Settings: map[string]string{
		"log.segment.delete.delay.ms":              "0",
		"log.retention.check.interval.ms":          "10000",
		"group.initial.rebalance.delay.ms":         "0",
		"offsets.topic.replication.factor":         fmt.Sprint(brokers),
		"transaction.state.log.replication.factor": fmt.Sprint(brokers),
		"transaction.state.log.min.isr":            fmt.Sprint(min(brokers, 2)),
	}}
	kind := harness.Kafka
	if who == kafka4 {
		kind = harness.KRaft
	}
	if who.isZurau() {
		kind, opts.Settings["log.flush.before.ack"] = harness.Zurau, fmt.Sprint(who == zurauFsync || who == zurauFsyncNoCopies)
		opts.Settings["offsets.zookeeper.copy"] = fmt.Sprint(who != zurauNoCopies && who != zurauFsyncNoCopies)
		opts.Settings["http.username"], opts.Settings["http.password"] = "bench", "bench" // SASL and ACLs call for a login
	}
	for range brokers {
		opts.Kinds = append(opts.Kinds, kind)
	}
	if who == zurauACLs {
		opts.Settings["authorizer.class.name"], opts.Settings["allow.everyone.if.no.acl.found"] = "kafka.security.authorizer.AclAuthorizer", "true"
	}
	if g.cluster, err = harness.New(opts); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(jobs, func(j job) bool { return j.secure }) {
		err = g.addTLSListener()
	}
	if err == nil && slices.ContainsFunc(jobs, func(j job) bool { return j.logins }) {
		err = g.addLoginListener(ctx)
	}
	if err == nil && first.cloud {
		err = g.mountVolumes(ctx, p.volume)
	}
	if err == nil {
		err = g.cluster.Start(ctx)
	}
	if g.idleMemory = g.memory(); err == nil && who == zurauACLs {
		err = g.createACLs(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, g.close())
	}
	return g, nil
}

func freeAddr(ports *harness.Ports) (string, error) {
	port, err := ports.Reserve(1)
	return net.JoinHostPort("127.0.0.1", fmt.Sprint(port)), err
}

// dialer connects to addr, or to the only broker's TLS listener.
func (g *rig) dialer(addr string, secure bool) func(context.Context) (net.Conn, error) {
	return func(ctx context.Context) (net.Conn, error) {
		if secure {
			return (&tls.Dialer{Config: g.tls}).DialContext(ctx, "tcp", g.secureAddr)
		}
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	}
}

func (g *rig) close() error {
	if g.issuer != nil {
		defer g.issuer.Close()
	}
	if g.kdc != nil {
		g.kdc.Kill()
	}
	if g.cluster != nil {
		crashed := g.cluster.Crashed()
		g.cluster.Halt()
		return errors.Join(crashed, g.unmountVolumes(), g.cluster.Close())
	}
	return g.bare.close()
}

// run measures once, and then deletes what that wrote.
func (g *rig) run(ctx context.Context, j job, d time.Duration, counts bool) (sample, error) {
	g.who, g.duration, g.counts = j.who, d, counts
	s, err := j.measure(ctx, g)
	for _, cleanup := range g.cleanups {
		cleanup()
	}
	g.cleanups = nil
	return s, errors.Join(err, g.deleteTopics(ctx))
}

// dial opens a connection for the length of the run.
func (g *rig) dial(ctx context.Context, addr string) (*client.Conn, error) {
	conn, err := client.Dialer{ClientID: "bench"}.Dial(ctx, addr)
	if err == nil {
		g.cleanups = append(g.cleanups, func() { conn.Close() })
	}
	return conn, err
}

// topic is a topic made for one run.
type topic struct {
	name    string
	leaders []string // each partition's address
}

// createTopic makes a topic that has a replica on every broker.
func (g *rig) createTopic(ctx context.Context, partitions int) (topic, error) {
	return g.create(ctx, harness.Topic{Partitions: partitions})
}

const topicPrefix = "bench-"

func (g *rig) create(ctx context.Context, want harness.Topic) (topic, error) {
	g.serial++
	t := topic{name: fmt.Sprint(topicPrefix, g.serial)}
	g.topics = append(g.topics, t.name)
	if g.cluster == nil {
		t.leaders = slices.Repeat(g.bare.addrs, want.Partitions/len(g.bare.addrs))
		return t, nil
	}
	if want.Name = t.name; g.who == kafkaFsync {
		want.Config = map[string]string{"flush.messages": "1"}
	}
	made, err := g.cluster.CreateTopic(ctx, want)
	for _, p := range made {
		t.leaders = append(t.leaders, g.cluster.Broker(p.Leader).Addr)
	}
	return t, err
}

func (g *rig) deleteTopics(ctx context.Context) error {
	names := g.topics
	g.topics = nil
	if g.cluster == nil {
		return g.bare.empty()
	}
	if len(names) == 0 {
		return nil
	}
	controller, err := g.cluster.Controller(ctx)
	if err != nil {
		return err
	}
	if _, err := controller.Request(ctx, &kmsg.DeleteTopicsRequest{Version: 5, TopicNames: names, TimeoutMillis: 60_000}); err != nil {
		return err
	}
	return harness.Wait(ctx, "the deleted topics' files to go", func(context.Context) error {
		for _, b := range g.cluster.Brokers {
			if left, _ := filepath.Glob(filepath.Join(b.LogDirs()[0], topicPrefix+"*")); len(left) > 0 {
				return fmt.Errorf("%s is still there", left[0])
			}
		}
		return nil
	})
}

// worker does its share of a load until the deadline, and returns how much was acknowledged.
type worker func(ctx context.Context, deadline time.Time) (float64, error)

// drive runs workers for the length of a run. It reports their rate in units a second, and
// the brokers' processor time for each unit and their memory.
func (g *rig) drive(ctx context.Context, unit string, workers []worker) (sample, error) {
	if g.counts {
		settleMachine(min(g.duration, 3*time.Second))
	}
	var profiling errgroup.Group
	if g.profile != "" && g.who.isZurau() {
		profiling.Go(g.saveProfile)
	}
	done := make([]float64, len(workers))
	running, ctx := errgroup.WithContext(ctx)
	stored, cpu, began := g.stored(), g.cpu(), time.Now()
	for i, w := range workers {
		running.Go(func() (err error) {
			done[i], err = w(ctx, began.Add(g.duration))
			return err
		})
	}
	err := running.Wait()
	elapsed, total := time.Since(began), 0.0
	for _, n := range done {
		total += n
	}
	g.total = total
	return sample{
		storedUnit:       (g.stored() - stored) / elapsed.Seconds(),
		unit + "/s":      total / elapsed.Seconds(),
		cpuPer(unit):     float64((g.cpu() - cpu).Microseconds()) / total,
		loadedMemoryUnit: g.memory(),
		idleMemoryUnit:   g.idleMemory,
	}, errors.Join(err, profiling.Wait())
}

const (
	storedUnit       = "stored MiB/s"
	loadedMemoryUnit = "MiB anonymous"
	idleMemoryUnit   = "MiB anonymous, idle"
)

// stored is the size of the run's topics on all brokers, in MiB.
func (g *rig) stored() (mebibytes float64) {
	for _, path := range g.segments(topicPrefix + "*") {
		if info, err := os.Stat(path); err == nil {
			mebibytes += float64(info.Size()) / mib
		}
	}
	return mebibytes
}

// segments lists the files that hold the records of the topics that match a pattern.
func (g *rig) segments(topics string) (paths []string) {
	if g.cluster == nil {
		paths, _ = filepath.Glob(g.bare.files()) // the patterns are well formed
		return paths
	}
	for _, b := range g.cluster.Brokers {
		found, _ := filepath.Glob(filepath.Join(b.LogDirs()[0], topics+"-*", "*.log"))
		paths = append(paths, found...)
	}
	return paths
}

func cpuPer(unit string) string { return "CPU µs per " + strings.TrimSuffix(unit, "s") }

func (g *rig) saveProfile() error {
	profile, err := harness.HTTPGet(context.Background(), g.cluster.Brokers[0].URL(fmt.Sprintf("/debug/pprof/profile?seconds=%.0f", g.duration.Seconds())))
	if err != nil {
		return err
	}
	return os.WriteFile(g.profile, profile, 0o644)
}
