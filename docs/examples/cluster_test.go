package examples_test

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zurau-mq/zurau/broker/embedded"
)

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// demo is a broker in this process, with the topics "in" and "out" of one partition.
type demo struct {
	ctx     context.Context
	cancel  func()
	cluster *embedded.Cluster
}

// start writes the values to "in".
func start(values ...string) demo {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	cluster, err := embedded.Start(ctx, embedded.Options{Settings: map[string]string{
		"group.initial.rebalance.delay.ms": "0", "offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1",
	}})
	must(err)
	d := demo{ctx, cancel, cluster}
	client := d.client()
	defer client.Close()
	_, err = kadm.NewClient(client).CreateTopics(ctx, 1, 1, nil, "in", "out")
	must(err)
	for _, value := range values {
		must(client.ProduceSync(ctx, &kgo.Record{Topic: "in", Value: []byte(value)}).FirstErr())
	}
	return d
}

func (d demo) stop() {
	d.cancel()
	must(d.cluster.Close())
}

func (d demo) options(opts ...kgo.Opt) []kgo.Opt {
	return append(opts, kgo.SeedBrokers(d.cluster.Addrs()...), kgo.MetadataMinAge(50*time.Millisecond))
}

func (d demo) client(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(d.options(opts...)...)
	must(err)
	return client
}

// next returns one record.
func (d demo) next(client *kgo.Client) *kgo.Record {
	for {
		fetches := client.PollRecords(d.ctx, 1)
		must(fetches.Err())
		if records := fetches.Records(); len(records) > 0 {
			return records[0]
		}
	}
}

// resume prints the record that a new member of the group gets first.
func (d demo) resume(group string) {
	client := d.client(kgo.ConsumerGroup(group), kgo.ConsumeTopics("in"))
	defer client.Close()
	fmt.Printf("after a restart: %s\n", d.next(client).Value)
}
