package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/tools/checks/harness"
)

const (
	memoryLimitMiB = 1024
	// smallMiB is the GOMEMLIMIT of the second round. Such a broker serves everyone, but may be slow.
	smallMiB     = 256
	servedLimit  = 5 * time.Second
	backlogTopic = "backlog"
	// slowReaders each ask for fifty megabytes, and read none. A third want them in an old format.
	slowReaders = 300
	// slowWriters each send four megabytes of a larger request, and stop.
	slowWriters = 100
	// bombers each send a batch that decompresses to twice the limit.
	bombers = 64
)

func limitsMode(flags *flag.FlagSet, box *sandbox) func(context.Context) error {
	connections := flags.Int("connections", 10_000, "how many idle connections")
	onlySmall := flags.Bool("small", false, "run only the round with GOMEMLIMIT")
	round := func(ctx context.Context, small bool) error {
		careless := func(s *overload, ctx context.Context) error { return s.run(ctx, *connections) }
		// Each case gets a new broker, so that its memory is its own.
		for _, run := range []func(*overload, context.Context) error{careless, (*overload).oldConsumers, (*overload).slowLinks} {
			err := box.withCluster(harness.Options{Brokers: 1, Production: true}, func(c *harness.Cluster) error {
				s := &overload{cluster: c, broker: c.Brokers[0], small: small}
				if small {
					s.broker.Env = append(s.broker.Env, fmt.Sprintf("GOMEMLIMIT=%dMiB", smallMiB))
				}
				defer s.close()
				if err := s.prepare(ctx); err != nil {
					return err
				}
				return run(s, ctx)
			})
			if err != nil {
				return err
			}
		}
		return nil
	}
	return func(ctx context.Context) error {
		if !*onlySmall {
			if err := round(ctx, false); err != nil {
				return err
			}
		}
		log.Printf("with GOMEMLIMIT=%dMiB:", smallMiB)
		return round(ctx, true)
	}
}

// overload piles careless clients on one broker, while a prober must still be served.
type overload struct {
	cluster *harness.Cluster
	broker  *harness.Broker
	conns   []*harness.Conn
	small   bool // the broker has smallMiB
}

// prepare starts the broker, and gives it a backlog to read.
func (s *overload) prepare(ctx context.Context) error {
	if err := s.cluster.Start(ctx); err != nil {
		return err
	}
	for _, topic := range []string{probeTopic, backlogTopic} {
		if _, err := s.cluster.CreateTopic(ctx, harness.Topic{Name: topic}); err != nil {
			return err
		}
	}
	for range 60 {
		if err := produce(ctx, s.broker, backlogTopic, 0, oneRecord(make([]byte, 1_000_000))); err != nil {
			return err
		}
	}
	return nil
}

func (s *overload) run(ctx context.Context, connections int) error {
	p := startProber(ctx, s.cluster, 1)
	defer p.close()
	for _, step := range []struct {
		what string
		add  func(context.Context) error
	}{
		{fmt.Sprint(connections, " idle connections"), func(ctx context.Context) error { return s.open(ctx, connections, askVersions) }},
		{fmt.Sprint("and ", slowReaders, " readers that do not read"), func(ctx context.Context) error { return s.open(ctx, slowReaders, askForAll) }},
		{fmt.Sprint("and ", bombers, " decompression bombs"), s.bomb},
		{fmt.Sprint("and ", slowWriters, " requests left unfinished"), func(ctx context.Context) error { return s.open(ctx, slowWriters, beginRequest) }},
	} {
		peak, err := s.peakDuring(ctx, func() error { return errors.Join(step.add(ctx), wait.Sleep(ctx, time.Second), p.advance(ctx)) })
		if err != nil {
			return fmt.Errorf("%s: %w", step.what, err)
		}
		log.Printf("%s: %d MiB at most, and another client's slowest write took %s", step.what, peak, p.longest().Round(time.Millisecond))
		if peak >= memoryLimitMiB {
			return fmt.Errorf("%s: %d MiB is not under %d", step.what, peak, memoryLimitMiB)
		}
	}
	// A request of the largest usual size needs some of the memory that the unfinished ones hold.
	start := time.Now()
	peak, err := s.peakDuring(ctx, func() error { return produce(ctx, s.broker, probeTopic, 0, oneRecord(make([]byte, 1_000_000))) })
	if err != nil {
		return fmt.Errorf("a write of a megabyte beside all that: %w", err)
	}
	took := time.Since(start).Round(time.Millisecond)
	log.Printf("a write of a megabyte beside all that took %s, with %d MiB at most", took, peak)
	if took >= servedLimit && !s.small {
		return fmt.Errorf("a write of a megabyte took %s, which is not under %s", took, servedLimit)
	}
	return nil
}

func (s *overload) open(ctx context.Context, count int, use func(ctx context.Context, conn *harness.Conn, i int) error) error {
	for i := range count {
		conn, err := s.broker.Dial(ctx)
		if err != nil {
			return err
		}
		s.conns = append(s.conns, conn)
		if err := use(ctx, conn, i); err != nil {
			return err
		}
	}
	return nil
}

func (s *overload) close() {
	for _, conn := range s.conns {
		_ = conn.Close()
	}
}

func askVersions(ctx context.Context, conn *harness.Conn, _ int) error {
	_, err := conn.Request(ctx, &kmsg.ApiVersionsRequest{})
	return err
}

func askForAll(_ context.Context, conn *harness.Conn, i int) error {
	_, err := conn.Send(fetchAll([]int16{3, 4, 12}[i%3]))
	return err
}

func fetchAll(version int16) *kmsg.FetchRequest {
	p := kmsg.NewFetchRequestTopicPartition()
	p.PartitionMaxBytes = 50 << 20
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.ReplicaID, req.MaxBytes = version, -1, p.PartitionMaxBytes
	req.Topics = []kmsg.FetchRequestTopic{{Topic: backlogTopic, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	return req
}

func beginRequest(_ context.Context, conn *harness.Conn, _ int) error {
	start := make([]byte, 4<<20)
	binary.BigEndian.PutUint32(start, 50<<20)
	// The broker may stop reading or hang up, and either is within its rights.
	_ = conn.SetWriteDeadline(time.Now().Add(50 * time.Millisecond))
	_, _ = conn.Write(start)
	return nil
}

func (s *overload) bomb(ctx context.Context) error {
	plain := oneRecord(make([]byte, 2*batch.MaxDecompressed))
	var senders errgroup.Group
	for _, codec := range []batch.Compression{batch.Gzip, batch.Zstd} {
		bomb, err := batch.NewCodec().Compress(nil, plain, codec)
		if err != nil {
			return err
		}
		for range bombers / 2 {
			senders.Go(func() error {
				if err := produce(ctx, s.broker, backlogTopic, 0, bomb); !errors.Is(err, kerr.MessageTooLarge) {
					return fmt.Errorf("a %s bomb of %d bytes got %v", codec, len(bomb), err)
				}
				return nil
			})
		}
	}
	return senders.Wait()
}

// peakDuring samples the broker's anonymous memory while f runs. Mapped log files are page cache, and do not count.
func (s *overload) peakDuring(ctx context.Context, f func() error) (mib int, err error) {
	done := make(chan error, 1)
	go func() { done <- f() }()
	for {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.broker.Process().Pid()))
		_, line, _ := bytes.Cut(status, []byte("RssAnon:"))
		var kib int
		if _, scanErr := fmt.Fscan(bytes.NewReader(line), &kib); scanErr != nil {
			return 0, errors.Join(err, scanErr, s.broker.Crashed(), <-done)
		}
		mib = max(mib, kib>>10)
		select {
		case err := <-done:
			if s.small && mib >= smallMiB {
				err = errors.Join(err, fmt.Errorf("%d MiB is not under GOMEMLIMIT", mib))
			}
			return mib, errors.Join(err, ctx.Err())
		case <-time.After(10 * time.Millisecond):
		}
	}
}
