package cli

import (
	"io"
	"regexp"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/zurau-mq/zurau/logstore/batch"
)

func TestInputIsOneTransaction(t *testing.T) {
	c := startTestCluster(t, 1, nil)
	const flags = "--topic t --property parse.key=true --producer-property transactional.id=x"
	c.produce("k\taborted\nbad\n", flags).exits(1, "not committed")
	c.produce("k\tcommitted\n", flags).exits(0)
	c.run("console-consumer $B --topic t --from-beginning --max-messages 2").prints("aborted\ncommitted\n")
	c.run("console-consumer $B --topic t --from-beginning --max-messages 1 --isolation-level read_committed").prints("committed\n")
}

func TestTransactionsAreShownAndAborted(t *testing.T) {
	c := startTestCluster(t, 1, nil)
	c.create("t", 1)
	producer := c.start("console-producer $B --topic t --producer-property transactional.id=x")
	if _, err := io.WriteString(producer.in, "open\n"); err != nil {
		t.Fatal(err)
	}
	c.await("get-offsets $B --topic t", "t:0:1")
	c.run("transactions $B list").exits(0, "TransactionalId Coordinator ProducerId TransactionState x 1 0 Ongoing")
	c.run("transactions $B list --duration-filter 600000 --json").prints("[]\n")
	c.run("transactions $B describe --transactional-id x").exits(0, "1 x 0 0 Ongoing 60000", "t-0")
	c.run("transactions $B describe --transactional-id y").exits(1, "no transactional id 'y'")
	c.run("transactions $B describe --topic t").exits(1, "--topic cannot be used with describe")
	c.run("transactions $B find-hanging --broker-id 1 --max-transaction-timeout 0 --json").prints("[]\n")
	const producers = "transactions $B describe-producers --topic t --partition 0"
	if got := c.run(producers).exits(0); !regexp.MustCompile(`Offset 0 0 -1 0 \d+ 0$`).MatchString(squeeze(got.out)) {
		t.Fatal(got.out)
	}
	c.run("transactions $B abort --topic t --partition 0 --start-offset 5").exits(1, "Could not find any open transactions starting at offset 5")
	c.run("transactions $B abort --topic t --partition 0 --start-offset 0").prints("")
	c.run(producers).exits(0, "None")
}

func TestHangingTransactionIsFoundAndAborted(t *testing.T) {
	c := startTestCluster(t, 1, map[string]string{"transaction.partition.verification.enable": "false"})
	c.create("t", 1)
	// A later Produce would add its partition to the transaction, and could not hang.
	client, err := kgo.NewClient(kgo.SeedBrokers(c.Addrs()...), kgo.MaxVersions(kversion.V3_9_0()))
	check(t, err)
	defer client.Close()
	// The coordinator knows producer 0, but has no transaction of it. Nobody knows 77.
	c.produce("elsewhere\n", "--producer-property transactional.id=x --topic other").exits(0)
	for _, producer := range []int64{0, 77} {
		records := batch.NewBuilder(batch.Producer{ID: producer, Transactional: true})
		records.Add(time.Now().Add(-20*time.Minute).UnixMilli(), nil, []byte("hanging"))
		request := kmsg.NewPtrProduceRequest()
		request.TransactionID = new("x")
		request.Topics = []kmsg.ProduceRequestTopic{{Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records.Finish()}}}}
		reply, err := request.RequestWith(t.Context(), client.Broker(1))
		check(t, err)
		check(t, kerr.ErrorForCode(reply.Topics[0].Partitions[0].ErrorCode))
	}
	c.produce("held back\n", "--topic t").exits(0)
	c.run("transactions $B find-hanging --topic t --max-transaction-timeout 30 --json").prints("[]\n")
	if got := c.run("transactions $B find-hanging --topic t").exits(0).out; !regexp.MustCompile(`\(min\) t 0 0 0 -1 0 \d+ 2\d t 0 77 0 -1 1 \d+ 2\d$`).MatchString(squeeze(got)) {
		t.Fatal(got)
	}
	c.run("transactions $B abort --topic t --partition 0 --start-offset 0").prints("")
	c.run("transactions $B abort --topic t --partition 0 --producer-id 77 --producer-epoch 0 --coordinator-epoch -1").prints("")
	c.run("transactions $B find-hanging --broker-id 1 --json").prints("[]\n")
	c.run("console-consumer $B --topic t --from-beginning --max-messages 1 --isolation-level read_committed").prints("held back\n")
}
