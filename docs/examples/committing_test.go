package examples_test

import (
	"fmt"
	"log"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func Example_commitAutomatically() {
	d := start("a", "b", "c")
	defer d.stop()

	client := d.client(kgo.ConsumerGroup("g"), kgo.ConsumeTopics("in"), kgo.AutoCommitInterval(time.Second))
	// Each poll says that the records of the poll before are done. Those are
	// committed every second, and when the client closes.
	fmt.Printf("read %s\n", d.next(client).Value)
	fmt.Printf("read %s\n", d.next(client).Value)
	client.Close()
	d.resume("g")

	// Output:
	// read a
	// read b
	// after a restart: b
}

func Example_commitSynchronously() {
	d := start("a", "b", "c")
	defer d.stop()

	client := d.client(kgo.ConsumerGroup("g"), kgo.ConsumeTopics("in"), kgo.DisableAutoCommit())
	record := d.next(client)
	fmt.Printf("read %s\n", record.Value)
	must(client.CommitRecords(d.ctx, record)) // returns when the replicas hold the commit
	fmt.Printf("read %s, and did not commit\n", d.next(client).Value)
	client.Close()
	d.resume("g")

	// Output:
	// read a
	// read b, and did not commit
	// after a restart: b
}

func Example_commitAsynchronously() {
	d := start("a", "b", "c")
	defer d.stop()

	client := d.client(kgo.ConsumerGroup("g"), kgo.ConsumeTopics("in"), kgo.DisableAutoCommit())
	for range 2 {
		fmt.Printf("read %s\n", d.next(client).Value)
		// This does not wait. A failure need not be retried, since the next commit covers it.
		client.CommitOffsets(d.ctx, client.UncommittedOffsets(), func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, _ *kmsg.OffsetCommitResponse, err error) {
			if err != nil {
				log.Print("a commit failed: ", err)
			}
		})
	}
	must(client.CommitUncommittedOffsets(d.ctx)) // the last has no next, so wait for it
	client.Close()
	d.resume("g")

	// Output:
	// read a
	// read b
	// after a restart: c
}
