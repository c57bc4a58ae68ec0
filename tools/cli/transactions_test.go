package cli

import (
	"io"
	"regexp"
	"testing"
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
