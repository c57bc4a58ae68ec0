//go:build interop

package interop

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/magiconair/properties"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zurau-mq/zurau/broker/auth"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// subscription is what a member is told. The assignor is range, cooperative-sticky or serverAssignor.
type subscription struct{ group, topic, assignor string }

// consumer is a client library as a member of a group. It prints what testdata/Member.java does.
type consumer struct {
	name    string
	command func(*rig, subscription) harness.Command
}

func consumers() []consumer {
	return []consumer{javaConsumer("java-3.9", java39), javaConsumer("java-4", java4), {"kcat", kcatMember}, {"franz-go", franzMember}}
}

func javaConsumer(name string, lib library) consumer {
	return consumer{name, func(r *rig, s subscription) harness.Command {
		return r.java(lib, "Member", r.Bootstrap(), s.group, s.topic, s.assignor)
	}}
}

// kcatMember commits by itself and does not say when. -E keeps it going while a broker is down.
func kcatMember(r *rig, s subscription) harness.Command {
	return harness.Command{Args: []string{"kcat", "-b", r.Bootstrap(), "-u", "-E", "-f", `record %p %o %s\n`,
		"-X", "partition.assignment.strategy=" + s.assignor, "-X", "auto.offset.reset=earliest", "-X", "auto.commit.interval.ms=200",
		"-X", "session.timeout.ms=6000", "-X", "heartbeat.interval.ms=500", "-G", s.group, s.topic}}
}

func franzMember(r *rig, s subscription) harness.Command {
	return r.role("member", r.Bootstrap(), s.group, s.topic, s.assignor)
}

// memberOptions are those of the franz-go applications, which notice changes sooner than by default.
func memberOptions(bootstrap, group, topic string) []kgo.Opt {
	return append(loginOptions(),
		kgo.SeedBrokers(strings.Split(bootstrap, ",")...), kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic),
		kgo.SessionTimeout(6*time.Second), kgo.HeartbeatInterval(500*time.Millisecond),
		kgo.MetadataMinAge(200*time.Millisecond), kgo.FetchMaxWait(500*time.Millisecond),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, func() string { return time.Now().Format("15:04:05.000 ") })),
	)
}

// loginOptions follow the file in loginVariable.
func loginOptions() []kgo.Opt {
	file, err := properties.LoadFile(os.Getenv(loginVariable), properties.UTF8)
	if err != nil {
		return nil
	}
	settings, err := config.ClientSecurity("sasl.", file.GetString)
	if err != nil {
		log.Fatal(err)
	}
	login, err := auth.ClientLogin(file.GetString("sasl.mechanism", "GSSAPI"), settings, "")
	if err != nil {
		log.Fatal(err)
	}
	return []kgo.Opt{kgo.SASL(login)}
}

// runMember is testdata/Member.java on franz-go.
func runMember(ctx context.Context, args []string) error {
	options := append(memberOptions(args[0], args[1], args[2]), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll())
	switch args[3] {
	case "range":
		options = append(options, kgo.Balancers(kgo.RangeBalancer()))
	case serverAssignor:
		options = append(options, kgo.ServerSideBalancer())
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		return err
	}
	defer client.CloseAllowingRebalance()
	for ctx.Err() == nil {
		records := client.PollFetches(ctx).Records()
		next := map[int32]int64{}
		for _, record := range records {
			fmt.Printf("record %d %d %s\n", record.Partition, record.Offset, record.Value)
			next[record.Partition] = record.Offset + 1
		}
		if err := client.CommitRecords(ctx, records...); err != nil {
			fmt.Fprintln(os.Stderr, "not committed:", err)
			clear(next)
		}
		for partition, offset := range next {
			fmt.Println("commit", partition, offset)
		}
		client.AllowRebalance()
	}
	return nil
}

// position is an offset in a partition.
type position struct {
	partition int32
	offset    int64
}

// value is that of the record which belongs there.
func (p position) value() string { return fmt.Sprintf("%d:%d", p.partition, p.offset) }

func (p position) record(topic string) *kgo.Record {
	return &kgo.Record{Topic: topic, Partition: p.partition, Value: []byte(p.value())}
}

// numbered is the records for the offsets from first up to end, in each partition.
func numbered(topic string, partitions int32, first, end int64) (records []*kgo.Record) {
	for offset := first; offset < end; offset++ {
		for partition := range partitions {
			records = append(records, position{partition, offset}.record(topic))
		}
	}
	return records
}

// writer sends each record to the partition named in it.
func (r *rig) writer(opts ...kgo.Opt) *kgo.Client {
	r.Helper()
	if slices.ContainsFunc(r.Brokers, func(b *harness.Broker) bool { return b.Kind == harness.Kafka }) {
		opts = append(opts, kgo.UnknownTopicRetries(-1)) // Kafka denies every topic between its start and the controller's first word.
	}
	return r.client(append(opts, kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
}

// parseReport reads the whole lines that a member printed, and checks each record's value.
func parseReport(text string) (records, commits []position, err error) {
	for line := range strings.Lines(text[:strings.LastIndexByte(text, '\n')+1]) {
		var kind string
		var p position
		_, err := fmt.Sscan(line, &kind, &p.partition, &p.offset)
		switch {
		case err == nil && kind == "commit":
			commits = append(commits, p)
		case err == nil && kind == "record" && strings.HasSuffix(line, " "+p.value()+"\n"):
			records = append(records, p)
		default:
			return nil, nil, fmt.Errorf("a member printed %s", strconv.Quote(line))
		}
	}
	return records, commits, nil
}
