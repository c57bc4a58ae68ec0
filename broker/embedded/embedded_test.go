package embedded_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/zurau-mq/zurau/broker/embedded"
)

func Example() {
	ctx := context.Background()
	cluster, err := embedded.Start(ctx, embedded.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close() //nolint:errcheck // its data is temporary

	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...), kgo.AllowAutoTopicCreation(), kgo.ConsumeTopics("greetings"))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	if err := client.ProduceSync(ctx, &kgo.Record{Topic: "greetings", Value: []byte("hello")}).FirstErr(); err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(client.PollRecords(ctx, 1).Records()[0].Value))
	// Output: hello
}

// useCluster runs three brokers through a group's whole round, and closes them.
func useCluster(t *testing.T) {
	cluster, err := embedded.Start(t.Context(), embedded.Options{Brokers: 3, Settings: map[string]string{
		"group.initial.rebalance.delay.ms": "0", "offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "3",
	}})
	if err != nil {
		t.Fatal(err)
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...), kgo.AllowAutoTopicCreation(), kgo.ConsumeTopics("t"), kgo.ConsumerGroup("g"))
	if err != nil {
		t.Fatal(err)
	}
	if err := client.ProduceSync(t.Context(), &kgo.Record{Topic: "t"}).FirstErr(); err != nil {
		t.Error(err)
	}
	if err := client.CommitRecords(t.Context(), client.PollRecords(t.Context(), 1).Records()...); err != nil {
		t.Error(err)
	}
	client.Close()
	if err := cluster.Close(); err != nil {
		t.Error(err)
	}
}

func TestCloseLeavesNoGoroutineOrFile(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	count := func(dir string) int {
		entries, err := os.ReadDir(dir)
		if err != nil {
			t.Fatal(err)
		}
		return len(entries)
	}
	useCluster(t) // the runtime opens descriptors of its own on first use
	goleak.VerifyNone(t)
	before := count("/dev/fd")
	useCluster(t)
	goleak.VerifyNone(t)
	if after := count("/dev/fd"); after != before || count(temp) != 0 {
		t.Errorf("%d descriptors became %d, and %d files are left", before, after, count(temp))
	}
}

func TestMistakesGetErrors(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	refused := func(err error, cause string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want an error with %q", err, cause)
		}
	}
	_, err := embedded.Start(t.Context(), embedded.Options{Brokers: -1})
	refused(err, "-1 brokers")
	_, err = embedded.Start(t.Context(), embedded.Options{Settings: map[string]string{"num.partitons": "3"}})
	refused(err, "num.partitions")

	cluster, err := embedded.Start(t.Context(), embedded.Options{})
	if err != nil {
		t.Fatal(err)
	}
	refused(cluster.StopBroker(t.Context(), 0), "no broker 0")
	refused(cluster.StartBroker(t.Context(), 2), "no broker 2")
	refused(cluster.StartBroker(t.Context(), 1), "is running")
	if cluster.Broker(2) != nil {
		t.Error("there is a broker 2")
	}
	if err := errors.Join(cluster.Close(), cluster.Close()); err != nil {
		t.Error("closing twice:", err)
	}
	goleak.VerifyNone(t)
	if left, err := os.ReadDir(temp); err != nil || len(left) > 0 {
		t.Errorf("%v are left, %v", left, err)
	}
}

func BenchmarkStartAndClose(b *testing.B) {
	for b.Loop() {
		cluster, err := embedded.Start(b.Context(), embedded.Options{})
		if err == nil {
			err = cluster.Close()
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}
