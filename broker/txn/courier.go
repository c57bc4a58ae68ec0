package txn

import (
	"context"
	"sync"
)

// lanes is how many requests of one kind may be on their way to one broker.
// A few keep latency low, and one slow partition from holding up the rest.
const lanes = 4

// courier carries items to brokers. An item leaves at once if a lane is free,
// and otherwise shares the next request with all that came meanwhile. Replies
// name items by a key, so no request holds one key twice.
type courier[Key comparable, Item, Result any] struct {
	spawn func(func())
	send  func(broker int32, items []Item) func(Key) Result

	mu     sync.Mutex
	routes map[int32]*route[Key, Item, Result]
}

type route[Key comparable, Item, Result any] struct {
	queue []parcel[Key, Item, Result]
	busy  int
}

type parcel[Key comparable, Item, Result any] struct {
	ctx    context.Context
	key    Key
	item   Item
	result chan Result
}

func newCourier[Key comparable, Item, Result any](spawn func(func()), send func(int32, []Item) func(Key) Result) *courier[Key, Item, Result] {
	return &courier[Key, Item, Result]{spawn: spawn, send: send, routes: map[int32]*route[Key, Item, Result]{}}
}

// post queues an item. If ctx ends before it has left, it is dropped without a result.
func (c *courier[Key, Item, Result]) post(ctx context.Context, broker int32, key Key, item Item) <-chan Result {
	result := make(chan Result, 1)
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.routes[broker]
	if r == nil {
		r = &route[Key, Item, Result]{}
		c.routes[broker] = r
	}
	r.queue = append(r.queue, parcel[Key, Item, Result]{ctx, key, item, result})
	if r.busy < lanes {
		r.busy++
		c.spawn(func() { c.drive(broker, r) })
	}
	return result
}

func (c *courier[Key, Item, Result]) drive(broker int32, r *route[Key, Item, Result]) {
	for {
		items, waiting := c.load(r)
		if len(items) == 0 {
			return
		}
		resultOf := c.send(broker, items)
		for key, result := range waiting {
			result <- resultOf(key)
		}
	}
}

// load takes the items of one request, or frees the lane if there are none.
func (c *courier[Key, Item, Result]) load(r *route[Key, Item, Result]) (items []Item, waiting map[Key]chan Result) {
	c.mu.Lock()
	defer c.mu.Unlock()
	queue := r.queue
	r.queue, waiting = nil, make(map[Key]chan Result, len(queue))
	for _, p := range queue {
		switch {
		case p.ctx.Err() != nil:
		case waiting[p.key] != nil:
			r.queue = append(r.queue, p)
		default:
			items, waiting[p.key] = append(items, p.item), p.result
		}
	}
	if len(items) == 0 {
		r.busy--
	}
	return items, waiting
}
