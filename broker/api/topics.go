package api

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/admin"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/zkmeta"
)

// zookeeperTimeout bounds a request's writes to ZooKeeper. Its own timeout
// bounds only the wait for their effect: Kafka carries out a request whose timeout is 0.
const zookeeperTimeout = 30 * time.Second

// Topics serves the requests that create and delete topics, and add partitions. As in Kafka,
// only the controller answers them.
type Topics struct {
	Config       *config.Live
	Cluster      *metadata.Cache
	ZooKeeper    *zkmeta.Client
	IsController func() bool
	// AwaitDelivery waits until the other brokers have the metadata that this one has.
	AwaitDelivery func(context.Context)
}

// Routes lists the requests that it serves.
func (t Topics) Routes() []Route {
	return []Route{
		serve(kmsg.CreateTopics, 7, t.createTopics),
		serve(kmsg.DeleteTopics, 6, t.deleteTopics),
		serve(kmsg.CreatePartitions, 3, t.createPartitions),
	}
}

// Ensure creates topics with the defaults, unless they exist, and returns each one's error.
func (t Topics) Ensure(ctx context.Context, c *call, names ...string) (errs []error) {
	failure := t.change(ctx, false, func(ctx context.Context, topics admin.Topics) (err error) {
		topics.Admit = func(partitions int) error {
			c.bill.AutoCreate(partitions)
			return nil
		}
		errs, err = topics.Ensure(ctx, names)
		return err
	})
	if failure != nil {
		return slices.Repeat([]error{failure}, len(names))
	}
	for i, err := range errs {
		if err == nil {
			c.caller.log.TopicMade(c.caller.Caller, c.route.key, names[i])
		} else if errors.Is(err, kerr.TopicAlreadyExists) {
			errs[i] = nil
		}
	}
	return errs
}

func (t Topics) change(ctx context.Context, validateOnly bool, do func(context.Context, admin.Topics) error) error {
	ctx, cancel := context.WithTimeout(ctx, zookeeperTimeout)
	defer cancel()
	session, err := t.ZooKeeper.Session(ctx)
	if err != nil {
		return err
	}
	return do(ctx, admin.Topics{Session: session, Settings: t.Config.Broker(), ValidateOnly: validateOnly})
}

// await waits until this broker sees a change, and gives REQUEST_TIMED_OUT if it does not.
// It then waits for the other brokers, to which the client may turn next.
func (t Topics) await(ctx context.Context, done func(*metadata.Snapshot) bool) error {
	if _, err := t.Cluster.Await(ctx, done); err != nil {
		return kerr.RequestTimedOut
	}
	t.AwaitDelivery(ctx)
	return nil
}

// hasLeaders is true once a topic has that many partitions, and those from first on have leaders.
func hasLeaders(name string, first, count int) func(*metadata.Snapshot) bool {
	return func(s *metadata.Snapshot) bool {
		topic := s.Topics[name]
		if topic == nil || len(topic.Partitions) < count {
			return false
		}
		for _, p := range topic.Partitions[first:] {
			if p.Leader < 0 {
				return false
			}
		}
		return true
	}
}

// countNames counts how often each name stands in a request.
func countNames[T any](items []T, name func(T) string) map[string]int {
	counts := map[string]int{}
	for _, item := range items {
		counts[name(item)]++
	}
	return counts
}
