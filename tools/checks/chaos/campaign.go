package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/tools/checks/harness"
)

const (
	brokerCount        = 4 // one more than the replicas, so that they can move
	internalPartitions = 3
	// timeout is both the ZooKeeper session and the replicas' allowed lag. It is
	// short, so that a minute holds many faults that outlast it.
	timeout = 2 * time.Second
)

func clusterTopics() []string {
	return []string{inputTopic, outputTopic, "__consumer_offsets", "__transaction_state"}
}

// campaign is a run of random faults on one cluster.
type campaign struct {
	random  *rand.Rand
	menu    []fault // each as often as its weight
	mixed   bool
	network *harness.Network
	cluster *harness.Cluster
	admin   *kadm.Client
	clients *clients
	counts  map[string]int
	disks   map[*harness.Broker]loopDisk
	// settings are added to the brokers' own.
	settings map[string]string
}

func faultsMode(flags *flag.FlagSet, box *sandbox) func(context.Context) error {
	seed := flags.Uint64("seed", rand.Uint64N(1e9), "draws the faults; the clients' timing still varies")
	count := flags.Int("faults", 100, "how many faults")
	flags.IntVar(&box.java, "java", 0, "how many of the four brokers are Apache Kafka")
	settings := map[string]string{}
	flags.Func("set", "a setting for every broker, such as log.flush.before.ack=false", func(pair string) error {
		key, value, _ := strings.Cut(pair, "=")
		settings[key] = value
		return nil
	})
	menu := allFaults()
	flags.Func("only", "a list of faults, such as kill,pause (default all)", func(list string) error {
		menu = nil
		for name := range strings.SplitSeq(list, ",") {
			i := slices.IndexFunc(allFaults(), func(f fault) bool { return f.name == name })
			if i < 0 {
				return fmt.Errorf("unknown fault %q", name)
			}
			menu = append(menu, allFaults()[i])
		}
		return nil
	})
	return func(ctx context.Context) error {
		if box.java < 0 || box.java > brokerCount {
			return fmt.Errorf("-java must be from 0 to %d", brokerCount)
		}
		log.Printf("seed %d", *seed)
		c := &campaign{random: rand.New(rand.NewPCG(*seed, 0)), mixed: box.java > 0, counts: map[string]int{}, settings: settings}
		for _, f := range menu {
			c.menu = append(c.menu, slices.Repeat([]fault{f}, f.weight)...)
		}
		if err := c.run(ctx, box, *count); err != nil {
			return fmt.Errorf("seed %d: %w", *seed, err)
		}
		return nil
	}
}

func (c *campaign) run(ctx context.Context, box *sandbox, count int) (err error) {
	if c.network, err = harness.NewNetwork(ctx, "kafka1", "kafka2", "kafka3", "kafka4", "zk1", "zk2", "zk3"); err != nil {
		return err
	}
	defer c.network.Close()
	millis := strconv.FormatInt(timeout.Milliseconds(), 10)
	opts := harness.Options{
		Kinds: slices.Concat(slices.Repeat([]harness.Kind{harness.Kafka}, box.java), slices.Repeat([]harness.Kind{harness.Zurau}, brokerCount-box.java)),
		Hosts: c.network.Hosts[:brokerCount], ZooKeeperHosts: c.network.Hosts[brokerCount:],
		Settings: map[string]string{
			"zookeeper.session.timeout.ms": millis, "replica.lag.time.max.ms": millis, "replica.socket.timeout.ms": millis,
			"replica.fetch.backoff.ms": "100", "controlled.shutdown.retry.backoff.ms": "200",
			"offsets.topic.num.partitions": strconv.Itoa(internalPartitions), "transaction.state.log.num.partitions": strconv.Itoa(internalPartitions),
			// Small segments keep compaction at work in the internal topics.
			"offsets.topic.segment.bytes": "65536", "transaction.state.log.segment.bytes": "65536", "log.cleaner.backoff.ms": "1000",
			"transaction.abort.timed.out.transaction.cleanup.interval.ms": "1000",
		},
	}
	if !c.mixed {
		maps.Copy(opts.Settings, groupSettings())
	} else {
		opts.Settings["group.min.session.timeout.ms"] = "1000"
		// What Java replicas need to keep the promise.
		opts.Settings["log.flush.interval.messages"], opts.Settings["min.insync.replicas"] = "1", "2"
	}
	maps.Copy(opts.Settings, c.settings)
	return box.withCluster(opts, func(cluster *harness.Cluster) error {
		c.cluster = cluster
		prepareDiskFaults(cluster.Brokers)
		if err := c.mountDisks(ctx, box); err != nil {
			return err
		}
		if err := cluster.Start(ctx); err != nil {
			return err
		}
		return c.underClients(ctx, count)
	})
}

func (c *campaign) underClients(ctx context.Context, count int) error {
	operator, err := c.cluster.Client()
	if err != nil {
		return err
	}
	defer operator.Close()
	c.admin = kadm.NewClient(operator)
	if c.clients, err = startClients(ctx, c.cluster); err != nil {
		return err
	}
	defer c.clients.close()
	start := time.Now()
	for done := 0; done < count; {
		if err := c.clients.advance(ctx); err != nil {
			return err
		}
		if done, err = c.playRound(ctx, done, min(done+1+c.random.IntN(5), count)); err != nil {
			return err
		}
	}
	if err := c.settle(ctx); err != nil {
		return err
	}
	if err := c.clients.finish(ctx, !c.mixed); err != nil {
		return err
	}
	var records int64
	for p := range int32(partitions) {
		records += c.clients.history.Copied(p)
	}
	outcomes := c.clients.history.Outcomes()
	log.Printf("no violation in %d faults over %s: %v", count, time.Since(start).Round(time.Second), c.counts)
	log.Printf("%d records; transactions: %d committed, %d aborted, %d unknown", records, outcomes[harness.Committed], outcomes[harness.Aborted], outcomes[harness.Unknown])
	return nil
}

// playRound injects the faults after done up to last, lets them work, and heals. It returns the number of the last that found a target.
func (c *campaign) playRound(ctx context.Context, done, last int) (int, error) {
	r := &round{campaign: c, spare: slices.Clone(c.cluster.Brokers), untouched: true}
	for tries := 0; done < last && tries < 100; tries++ {
		f := c.menu[c.random.IntN(len(c.menu))]
		target, err := f.inject(r, ctx)
		if errors.Is(err, errNoTarget) {
			continue
		}
		if err != nil {
			return done, fmt.Errorf("%s: %w", f.name, err)
		}
		done, r.untouched = done+1, false
		c.counts[f.name]++
		log.Printf("%4d %s %s", done, f.name, target)
		if err := wait.Sleep(ctx, c.upTo(timeout/8)); err != nil {
			return done, err
		}
	}
	if r.untouched {
		return done, errors.New("none of the chosen faults applies to this cluster")
	}
	// Half of the rounds end before a timeout would notice them.
	hold := []time.Duration{c.upTo(timeout / 4), timeout*3/4 + c.upTo(timeout)}[c.random.IntN(2)]
	if err := wait.Sleep(ctx, hold); err != nil {
		return done, err
	}
	log.Printf("     heal")
	return done, r.heal(ctx)
}

func (c *campaign) upTo(limit time.Duration) time.Duration {
	return time.Duration(c.random.Int64N(int64(limit)))
}

// settle waits until no replica moves or is being deleted, and every one is in sync.
func (c *campaign) settle(ctx context.Context) error {
	for _, topic := range clusterTopics() {
		if _, err := c.cluster.WaitForPartitions(ctx, topic, "three replicas in sync", func(p harness.Partition) bool {
			return len(p.Replicas) == 3 && len(p.ISR) == 3
		}); err != nil {
			return err
		}
	}
	return c.awaitDeletions(ctx)
}
