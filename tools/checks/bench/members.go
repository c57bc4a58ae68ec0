package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/net/client"
	"github.com/zurau-mq/zurau/tools/checks/harness"
)

const (
	crowdMembers, crowdTopics = 1000, 10
	// A warm-up spends its time on heartbeats: it has few partitions to make, and its members do not wait as told.
	warmUpMembers, warmUpPause = 100, 20 * time.Millisecond
	// crowdArrival is the time over which the members start.
	crowdArrival = time.Second

	stableUnit    = "s until stable"
	stableCPUUnit = "CPU ms until stable"
)

func memberRows() []*row {
	var targets []target
	for _, unit := range []string{stableUnit, stableCPUUnit, cpuPer("heartbeats")} {
		targets = append(targets, target{unit: unit, ours: zurauFsync, theirs: kafka4, ratio: 2})
	}
	return []*row{{name: "members", title: "1,000 members with Kafka 4's protocol share 10,000 partitions", brokers: 1, slow: true, once: true, measure: largeGroup, targets: targets}}
}

// crowd is a group whose members behave as Java's: each sends heartbeats at the
// pace that the coordinator names, and one more to confirm a new assignment.
type crowd struct {
	size         int
	share        int // of partitions, for each member
	longestPause time.Duration

	mu     sync.Mutex
	fair   map[int32]int // by epoch, how many members have confirmed that many
	stable context.CancelFunc
}

type crowdMember struct {
	conn *client.Conn
	next kmsg.ConsumerGroupHeartbeatRequest
	size int
	// counted is the epoch under which the crowd counts it, or 0.
	counted int32
}

// largeGroup measures the group's way to being stable, and then heartbeats without a pause between them.
func largeGroup(ctx context.Context, g *rig) (sample, error) {
	c := &crowd{size: crowdMembers, share: 10, longestPause: time.Hour, fair: map[int32]int{}}
	if !g.counts {
		c.size, c.share, c.longestPause = warmUpMembers, 1, warmUpPause
	}
	var topics []string
	for range crowdTopics {
		t, err := g.createTopic(ctx, c.share*c.size/crowdTopics)
		if err != nil {
			return nil, err
		}
		topics = append(topics, t.name)
	}
	group := topics[0]
	addr, err := g.coordinator(ctx, groupCoordinator, group)
	if err != nil {
		return nil, err
	}
	members, workers := make([]*crowdMember, c.size), make([]worker, c.size)
	for i := range members {
		m := &crowdMember{next: kmsg.ConsumerGroupHeartbeatRequest{
			Version: 1, Group: group, MemberID: fmt.Sprint("member-", i), RebalanceTimeoutMillis: 300_000,
			SubscribedTopicNames: topics, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
		}}
		if m.conn, err = g.dial(ctx, addr); err != nil {
			return nil, err
		}
		members[i], workers[i] = m, m.beatUntil
	}
	if err := commitOffset(ctx, members[0].conn, group, topics[0], 1, 0); err != nil { // which waits for the coordinator's load
		return nil, err
	}
	cpu, began := g.cpu(), time.Now()
	if err := c.gather(ctx, members); err != nil {
		return nil, err
	}
	elapsed, used := time.Since(began), g.cpu()-cpu
	s, err := g.drive(ctx, "heartbeats", workers)
	s[stableUnit], s[stableCPUUnit] = elapsed.Seconds(), float64(used.Milliseconds())
	return s, errors.Join(err, disperse(ctx, members))
}

// disperse has the members leave. Otherwise their sessions would end during a later measurement.
func disperse(ctx context.Context, members []*crowdMember) error {
	var leaving errgroup.Group
	for _, m := range members {
		m.next.MemberEpoch = -1
		leaving.Go(func() error {
			_, err := m.beat(ctx)
			return err
		})
	}
	return leaving.Wait()
}

// gather has the members join, and returns when all have confirmed a fair share in one epoch.
func (c *crowd) gather(ctx context.Context, members []*crowdMember) error {
	ctx, cancel := context.WithTimeout(ctx, harness.WaitTimeout)
	defer cancel()
	running, ctx := errgroup.WithContext(ctx)
	changing, stable := context.WithCancel(ctx)
	defer stable()
	c.stable = stable
	for i, m := range members {
		running.Go(func() (err error) {
			for pause := crowdArrival * time.Duration(i) / crowdMembers; err == nil && wait.Sleep(changing, min(pause, c.longestPause)) == nil; {
				pause, err = m.beat(ctx)
				c.count(m)
			}
			return errors.Join(err, ctx.Err())
		})
	}
	return running.Wait()
}

func (c *crowd) count(m *crowdMember) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fair[m.counted]--
	m.counted = 0
	if m.size == c.share && m.next.Topics == nil {
		m.counted = m.next.MemberEpoch
	}
	c.fair[m.counted]++
	if m.counted > 0 && c.fair[m.counted] == c.size {
		c.stable()
	}
}

// beat sends a heartbeat, and returns the pause before the next.
func (m *crowdMember) beat(ctx context.Context) (time.Duration, error) {
	resp, err := insist(ctx, m.conn, &m.next, func(r *kmsg.ConsumerGroupHeartbeatResponse) int16 { return r.ErrorCode })
	if err != nil {
		return 0, err
	}
	m.next.MemberEpoch, m.next.RebalanceTimeoutMillis, m.next.SubscribedTopicNames, m.next.Topics = resp.MemberEpoch, -1, nil, nil
	if resp.Assignment == nil {
		return time.Duration(resp.HeartbeatIntervalMillis) * time.Millisecond, nil
	}
	m.next.Topics, m.size = []kmsg.ConsumerGroupHeartbeatRequestTopic{}, 0
	for _, t := range resp.Assignment.Topics {
		m.next.Topics, m.size = append(m.next.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic(t)), m.size+len(t.Partitions)
	}
	return 0, nil
}

func (m *crowdMember) beatUntil(ctx context.Context, deadline time.Time) (beats float64, err error) {
	for ; err == nil && time.Now().Before(deadline); beats++ {
		_, err = m.beat(ctx)
	}
	return beats, err
}
