package txn

import (
	"context"
	"sync"
)

// maxInFlight is how many requests of one kind may be on their way to one broker.
// Each waits for a replicated write, which an item that has to queue would wait for twice.
const maxInFlight = 8

// batcher sends markers or verifications to other brokers. An item is sent at once
// unless too many requests are in flight, and then shares the next request with
// all that came meanwhile. Replies name items by a key, so no request holds one
// key twice.
type batcher[Key comparable, Item, Result any] struct {
	spawn func(func())
	send  func(broker int32, items []Item) func(Key) Result

	mu           sync.Mutex
	destinations map[int32]*destination[Key, Item, Result]
}

type destination[Key comparable, Item, Result any] struct {
	queue    []queuedItem[Key, Item, Result]
	inFlight int
}

type queuedItem[Key comparable, Item, Result any] struct {
	ctx    context.Context
	key    Key
	item   Item
	result chan Result
}

func newBatcher[Key comparable, Item, Result any](spawn func(func()), send func(int32, []Item) func(Key) Result) *batcher[Key, Item, Result] {
	return &batcher[Key, Item, Result]{spawn: spawn, send: send, destinations: map[int32]*destination[Key, Item, Result]{}}
}

// enqueue queues an item. If ctx ends before it has left, it is dropped without a result.
func (b *batcher[Key, Item, Result]) enqueue(ctx context.Context, broker int32, key Key, item Item) <-chan Result {
	result := make(chan Result, 1)
	b.mu.Lock()
	defer b.mu.Unlock()
	d := b.destinations[broker]
	if d == nil {
		d = &destination[Key, Item, Result]{}
		b.destinations[broker] = d
	}
	d.queue = append(d.queue, queuedItem[Key, Item, Result]{ctx, key, item, result})
	if d.inFlight < maxInFlight {
		d.inFlight++
		b.spawn(func() { b.sendLoop(broker, d) })
	}
	return result
}

func (b *batcher[Key, Item, Result]) sendLoop(broker int32, d *destination[Key, Item, Result]) {
	for {
		items, waiting := b.takeBatch(d)
		if len(items) == 0 {
			return
		}
		resultOf := b.send(broker, items)
		for key, result := range waiting {
			result <- resultOf(key)
		}
	}
}

// takeBatch takes the items of one request, or ends the calling sendLoop if there are none.
func (b *batcher[Key, Item, Result]) takeBatch(d *destination[Key, Item, Result]) (items []Item, waiting map[Key]chan Result) {
	b.mu.Lock()
	defer b.mu.Unlock()
	queue := d.queue
	d.queue, waiting = nil, make(map[Key]chan Result, len(queue))
	for _, p := range queue {
		switch {
		case p.ctx.Err() != nil:
		case waiting[p.key] != nil:
			d.queue = append(d.queue, p)
		default:
			items, waiting[p.key] = append(items, p.item), p.result
		}
	}
	if len(items) == 0 {
		d.inFlight--
	}
	return items, waiting
}
