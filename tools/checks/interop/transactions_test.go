//go:build interop

package interop

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// transactor is a running testdata/Transactor.java, or its like.
type transactor struct {
	*rig
	*harness.Process
	name  string
	input *os.File
}

func (r *rig) startTransactor(name string, cmd harness.Command) *transactor {
	r.Helper()
	r.createTopic(name, 3)
	read, write, err := os.Pipe()
	r.ok(err)
	r.Cleanup(func() { r.ok(errors.Join(read.Close(), write.Close())) })
	cmd.Args, cmd.Stdin = append(cmd.Args, r.Bootstrap(), name), read
	return &transactor{r, r.spawn(name, cmd), name, write}
}

func (r *rig) javaTransactor() *transactor {
	r.Helper()
	classpath := must(harness.Compile(r.ctx, filepath.Join("testdata", "Transactor.java"), must(harness.KRaftClasspath(r.ctx))(r)))(r)
	return r.startTransactor("java", must(harness.JVM{Classpath: classpath}.Command(r.ctx, "Transactor"))(r))
}

func (x *transactor) commits() int { return strings.Count(x.Stdout(), "committed ") }

// progress waits for more commits.
func (x *transactor) progress() {
	x.Helper()
	want := x.commits() + 8
	x.wait(x.name+"'s commits", func() error {
		if !x.Running() {
			x.Fatalf("%s has ended:\n%s", x.name, x.Stderr())
		}
		if n := x.commits(); n < want {
			return fmt.Errorf("it has %d of %d", n, want)
		}
		return nil
	})
}

// finish stops the client, and checks that readers see what it has committed and nothing else.
func (x *transactor) finish() {
	x.Helper()
	must(x.input.WriteString("stop\n"))(x.rig)
	x.wait(x.name+" to end", func() error {
		if x.Running() {
			return fmt.Errorf("it runs: %.500s", x.Stderr())
		}
		return nil
	})
	var want []string
	for n := range x.commits() {
		want = append(want, fmt.Sprint(n))
	}
	for partition, records := range must(x.ReadTopic(x.ctx, x.name, kgo.FetchIsolationLevel(kgo.ReadCommitted())))(x.rig) {
		var got []string
		for _, record := range records {
			got = append(got, string(record.Value))
		}
		if !slices.Equal(got, want) {
			x.Errorf("%s committed %d transactions, and partition %d has %q", x.name, len(want), partition, got)
		}
	}
	admin := kadm.NewClient(x.client())
	x.wait(x.name+"'s last offset", func() error {
		if offset := must(admin.FetchOffsets(x.ctx, x.name))(x.rig)[x.name][0].At; offset != int64(len(want)) {
			return fmt.Errorf("it is %d, not %d", offset, len(want))
		}
		return nil
	})
}

// epochOf is a transactional id's epoch, which rises with each transaction of version 2.
func (r *rig) epochOf(id string) int16 {
	r.Helper()
	described := must(kadm.NewClient(r.client()).DescribeTransactions(r.ctx, id))(r)[id]
	r.ok(described.Err)
	return described.ProducerEpoch
}

// raisesEpochs waits for commits, and reports whether they were of version 2.
func (x *transactor) raisesEpochs() bool {
	x.Helper()
	x.progress() // a client changes version between transactions
	before := x.epochOf(x.name)
	x.progress()
	return x.epochOf(x.name) >= before+5
}

// features runs kafka-features.sh.
func (r *rig) features(line string) harness.Result {
	r.Helper()
	return must(must(harness.Tool("kafka-features.sh", append([]string{"--bootstrap-server", r.Bootstrap()}, strings.Fields(line)...)...))(r).Run(r.ctx))(r)
}

func (r *rig) mustSwitch(line string) {
	r.Helper()
	if result := r.features(line); !strings.Contains(result.Stdout, " was ") {
		r.Fatalf("%s: %+v", line, result)
	}
}

// waitForLevel waits until every running Zurau offers that level of transaction.version.
func (r *rig) waitForLevel(want int16) {
	r.Helper()
	r.wait(fmt.Sprint("transaction.version ", want), func() error {
		for _, b := range r.Running() {
			var level int16
			for _, f := range must((&kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: "a", ClientSoftwareVersion: "1"}).RequestWith(r.ctx, b))(r).FinalizedFeatures {
				if f.Name == "transaction.version" {
					level = f.MaxVersionLevel
				}
			}
			if level != want && b.Kind == harness.Zurau {
				return fmt.Errorf("%s offers %d", b.Name, level)
			}
		}
		return nil
	})
}

// franz-go's turn is TestPipelineMovesEachRecordOnce. librdkafka has only the first version.
func TestTransactionsOutliveBrokers(t *testing.T) {
	r := startRig(t, harness.Options{Brokers: 3})
	java := r.javaTransactor()
	clients := []*transactor{java, r.startTransactor("librdkafka", must(harness.Python(r.ctx, filepath.Join("testdata", "transactor.py")))(r))}
	allProgress := func() {
		for _, x := range clients {
			x.progress()
		}
	}
	allProgress()
	for _, b := range r.Brokers {
		b.Kill()
		allProgress()
		r.rejoin(b, "java", "librdkafka", "__consumer_offsets", "__transaction_state")
	}
	if !java.raisesEpochs() {
		t.Error("Java did not use the second version")
	}
	for _, x := range clients {
		x.finish()
	}
}

// A running Java producer follows the switch, and outlives the way back.
func TestJavaProducerFollowsTheTransactionVersion(t *testing.T) {
	for _, other := range cases(1, harness.FirstRelease, harness.Kafka) {
		t.Run(string(other), func(t *testing.T) {
			r := startRig(t, harness.Options{Kinds: []harness.Kind{other, other}, Settings: map[string]string{
				"default.replication.factor": "2", "min.insync.replicas": "1", "transaction.state.log.min.isr": "1",
			}})
			java := r.javaTransactor()
			become := func(b *harness.Broker, kind harness.Kind) {
				r.ok(b.Stop(r.ctx))
				b.Kind = kind
				r.rejoin(b, "java", "__consumer_offsets", "__transaction_state")
				java.progress()
			}
			java.progress()
			become(r.Broker(1), harness.Zurau)
			r.waitForLevel(0)
			become(r.Broker(2), harness.Zurau)
			r.waitForLevel(0)
			r.mustSwitch("upgrade --feature transaction.version=2")
			r.waitForLevel(2)
			if !java.raisesEpochs() {
				t.Error("Java did not take up the second version")
			}
			r.mustSwitch("disable --feature transaction.version")
			if java.raisesEpochs() {
				t.Error("Java did not give up the second version")
			}
			become(r.Broker(1), other)
			become(r.Broker(2), other)
			java.finish()
		})
	}
}

func TestOlderBrokerTurnsFeaturesOffWhileItRunsOrHoldsReplicas(t *testing.T) {
	r := startRig(t, harness.Options{Kinds: []harness.Kind{harness.Zurau}})
	older := must(r.AddBroker(harness.FirstRelease))(r)
	r.waitForLevel(2)
	r.ok(older.Start(r.ctx))
	r.waitForLevel(0)
	r.ok(older.Stop(r.ctx))
	r.waitForLevel(2)

	r.ok(older.Start(r.ctx))
	must(r.CreateTopic(r.ctx, harness.Topic{Name: "held", Assignment: [][]int32{{1, 2}}}))(r)
	r.ok(older.Stop(r.ctx))
	if refusal := r.features("upgrade --feature transaction.version=2").Stderr; !strings.Contains(refusal, "The brokers [2] lack it") {
		t.Errorf("the upgrade says %q", refusal)
	}
	r.waitForLevel(0)
	older.Kind = harness.Zurau
	r.ok(older.Start(r.ctx))
	r.waitForLevel(2)
}
