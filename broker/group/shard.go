package group

import (
	"context"
	"sync"
	"time"

	"github.com/zurau-mq/zurau/broker/coordinator"
	"github.com/zurau-mq/zurau/broker/replica"
)

// shard is the groups of one partition of __consumer_offsets, in one leader epoch.
type shard struct {
	c       *Coordinator
	ctx     context.Context // ends with the lead
	journal *replica.Journal
	elected time.Time
	groups  *coordinator.Machines[*Machine, Event, Effect]
	shadows map[string]*shadow // guarded by the mirror's lock

	mu       sync.Mutex
	loaded   bool
	deferred []func() // what came during the load
	end      int64    // of what the load has read
	open     openTransactions
}

func (c *Coordinator) openShard(ctx context.Context, j *replica.Journal) *shard {
	sh := &shard{c: c, ctx: ctx, journal: j, elected: time.Now(), shadows: map[string]*shadow{}}
	sh.groups = coordinator.NewMachines(coordinator.Kind[*Machine, Event, Effect]{
		New:   func(id string) *Machine { return NewMachine(id, &c.settings) },
		Start: Start{}, Tick: Tick{}, Stop: Stop{}, Run: sh.run,
	})
	return sh
}

// Load replays the partition, and then what has happened meanwhile.
func (sh *shard) Load() error {
	replay := NewReplay(&sh.c.settings, sh.c.codec)
	end, err := sh.journal.Replay(sh.ctx, replay.Batch)
	if err != nil {
		return err
	}
	sh.mu.Lock()
	sh.end, sh.open = end, replay.open
	sh.mu.Unlock()
	for _, m := range replay.Groups {
		m.position = end // compaction may have taken the batch that a stamp names
	}
	sh.groups.Start(replay.Groups)
	for {
		sh.mu.Lock()
		deferred := sh.deferred
		sh.deferred, sh.loaded = nil, len(deferred) == 0
		sh.mu.Unlock()
		if len(deferred) == 0 {
			return nil
		}
		for _, do := range deferred {
			do()
		}
	}
}

// Close answers the requests that still wait.
func (sh *shard) Close() { sh.groups.Close() }

// whenLoaded calls do now or, in order, at the end of the load.
func (sh *shard) whenLoaded(do func()) {
	sh.mu.Lock()
	loaded := sh.loaded
	if !loaded {
		sh.deferred = append(sh.deferred, do)
	}
	sh.mu.Unlock()
	if loaded {
		do()
	}
}

func (sh *shard) markerCommitted(marker Marker) {
	var groups map[string]bool
	sh.mu.Lock()
	if marker.Offset >= sh.end {
		groups = sh.open.take(marker.ProducerID)
	}
	sh.mu.Unlock()
	for id := range groups {
		sh.groups.Tell(id, marker)
	}
}

func (sh *shard) run(id string, effect Effect) {
	switch e := effect.(type) {
	case Answer:
		e()
	case *Write:
		sh.append(id, e)
	default:
		if sh.c.mirror != nil {
			sh.c.mirror.note(sh, id, effect)
		}
	}
}

func (sh *shard) append(id string, w *Write) {
	err := sh.journal.Append(w.Entry, 0, func(offset int64, err error) {
		if err == nil {
			sh.c.metrics.commits.Add(float64(len(w.offsets)))
		}
		if txn := w.Entry.Txn; txn != nil && err == nil {
			sh.mu.Lock()
			sh.open.add(txn.ProducerID, id)
			sh.mu.Unlock()
		}
		sh.groups.Tell(id, Written{w, offset, err})
	})
	if err != nil {
		sh.groups.Tell(id, Written{Write: w, Err: err})
	}
}

// flush waits briefly for the group's znodes to show what it has committed and deleted.
func (sh *shard) flush(ctx context.Context, id string) {
	if sh.c.mirror != nil {
		sh.c.mirror.flush(ctx, sh, id)
	}
}
