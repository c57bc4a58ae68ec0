package examples_test

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func Example_sendWithCallbacks() {
	d := start()
	defer d.stop()

	client := d.client(kgo.ProducerLinger(5 * time.Millisecond))
	defer client.Close()
	for _, value := range []string{"a", "b", "c"} {
		// Produce returns at once. The records leave in one batch, when it is full or due.
		client.Produce(d.ctx, &kgo.Record{Topic: "in", Value: []byte(value)}, func(r *kgo.Record, err error) {
			must(err)
			fmt.Printf("%s is at offset %d\n", r.Value, r.Offset)
		})
	}
	must(client.Flush(d.ctx))

	// Output:
	// a is at offset 0
	// b is at offset 1
	// c is at offset 2
}
