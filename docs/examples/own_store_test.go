package examples_test

import (
	"context"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

func Example_offsetsInYourOwnStore() {
	d := start("a", "b", "c")
	defer d.stop()

	// store stands for a database that saves results and offsets in one transaction.
	var store struct {
		sync.Mutex
		results []string
		next    map[int32]int64
	}
	store.next = map[int32]int64{}
	// After each rebalance, the member starts its new partitions where the store says.
	seek := func(_ context.Context, assigned map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
		store.Lock()
		defer store.Unlock()
		for partition := range assigned["in"] {
			assigned["in"][partition] = kgo.NewOffset().At(store.next[partition])
		}
		return assigned, nil
	}
	for range 3 { // three lives of the consumer, each of which handles one record
		client := d.client(kgo.ConsumerGroup("g"), kgo.ConsumeTopics("in"), kgo.DisableAutoCommit(),
			kgo.AdjustFetchOffsetsFn(seek), kgo.BlockRebalanceOnPoll())
		record := d.next(client)
		store.Lock()
		store.results, store.next[record.Partition] = append(store.results, string(record.Value)), record.Offset+1
		store.Unlock()
		client.AllowRebalance() // only now may another member take the partition
		client.Close()
	}
	fmt.Println(store.results)

	// Output:
	// [a b c]
}
