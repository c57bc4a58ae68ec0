package txn

import (
	"context"
	"slices"

	"github.com/zurau-mq/zurau/broker/coordinator"
	"github.com/zurau-mq/zurau/broker/replica"
	"github.com/zurau-mq/zurau/logstore/batch"
)

// shard is the transactional ids of one partition of __transaction_state, in one leader epoch.
type shard struct {
	c        *Coordinator
	ctx      context.Context // ends when the broker stops leading the partition
	log      *replica.CoordinatorLog
	machines *coordinator.Machines[*Machine, Event, Effect]
}

func (c *Coordinator) openShard(ctx context.Context, log *replica.CoordinatorLog) *shard {
	sh := &shard{c: c, ctx: ctx, log: log}
	sh.machines = coordinator.NewMachines(coordinator.Kind[*Machine, Event, Effect]{
		New:   func(id string) *Machine { return NewMachine(id, c.opts.Config.TransactionalIDExpiration) },
		Start: Start{}, Tick: Tick{}, Stop: Stop{}, Run: sh.run,
	})
	return sh
}

// Load replays the partition. Nothing is done before the high watermark covers it.
func (sh *shard) Load() error {
	replay := NewReplay(sh.c.opts.Config.TransactionalIDExpiration)
	_, err := sh.log.Replay(sh.ctx, func(b batch.Batch) error {
		return coordinator.EachRecord(sh.c.opts.Codec, b, func(r *batch.Record) error {
			return replay.Record(replica.Record{Key: r.Key, Value: r.Value, Headers: slices.Collect(r.Headers())})
		})
	})
	if err == nil {
		sh.machines.Start(replay.Transactions)
	}
	return err
}

// Close answers the requests that still wait.
func (sh *shard) Close() { sh.machines.Close() }

func (sh *shard) run(id string, effect Effect) {
	switch e := effect.(type) {
	case Answer:
		e()
	case *Write:
		written := func(_ int64, err error) {
			sh.c.shards.LogFailedWrite(id, err)
			sh.machines.Tell(id, Written{e, err})
		}
		if err := sh.log.Append(e.Entry, 0, written); err != nil {
			written(-1, err)
		}
	case Markers:
		sh.c.spawn(func() {
			if sh.c.writeMarkers(sh.ctx, e, sh.log.Epoch()) {
				sh.machines.Tell(id, Marked{})
			}
		})
	}
}
