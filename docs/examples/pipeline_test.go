package examples_test

import (
	"bytes"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

func Example_readProcessWrite() {
	d := start("a", "b", "c")
	defer d.stop()

	session, err := kgo.NewGroupTransactSession(d.options(kgo.TransactionalID("shouter-1"),
		kgo.ConsumerGroup("shouters"), kgo.ConsumeTopics("in"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))...)
	must(err)
	defer session.Close()
	for done, tries := 0, 0; done < 3; tries++ {
		record := d.next(session.Client())
		must(session.Begin())
		err := session.ProduceSync(d.ctx, &kgo.Record{Topic: "out", Value: bytes.ToUpper(record.Value)}).FirstErr()
		// End commits the output and the input's offset together. If it aborts, as
		// the second try here is made to, the input is read again.
		committed, err := session.End(d.ctx, kgo.TransactionEndTry(err == nil && tries != 1))
		must(err)
		if fmt.Printf("%s: committed=%t\n", record.Value, committed); committed {
			done++
		}
	}

	reader := d.client(kgo.ConsumeTopics("out"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	defer reader.Close()
	fmt.Printf("%s %s %s\n", d.next(reader).Value, d.next(reader).Value, d.next(reader).Value)

	// Output:
	// a: committed=true
	// b: committed=false
	// b: committed=true
	// c: committed=true
	// A B C
}
