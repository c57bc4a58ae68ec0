package group

import (
	"context"
	"sync"
	"time"

	"github.com/zurau-mq/zurau/broker/coordinator"
	"github.com/zurau-mq/zurau/broker/group/offsets"
	"github.com/zurau-mq/zurau/broker/group/zkcopy"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/broker/replica"
	"github.com/zurau-mq/zurau/logstore/batch"
)

// shard is the groups of one partition of __consumer_offsets, in one leader epoch.
type shard struct {
	c       *Coordinator
	ctx     context.Context // ends with the leadership
	log     *replica.CoordinatorLog
	groups  *coordinator.Machines[*Machine, Event, Effect]
	copies  *zkcopy.Partition // nil if copies are off
	cleaner *cleaner

	settings Settings // completed by Load, before any group exists

	mu       sync.Mutex
	loaded   bool
	deferred []Marker // those that came during the load
	end      int64    // of what the load has read
	open     openTransactions
}

func (c *Coordinator) openShard(ctx context.Context, log *replica.CoordinatorLog) *shard {
	sh := &shard{c: c, ctx: ctx, log: log, settings: c.settings}
	sh.groups = coordinator.NewMachines(coordinator.Kind[*Machine, Event, Effect]{
		New:   func(id string) *Machine { return NewMachine(id, &sh.settings) },
		Start: Start{}, Tick: Tick{}, Stop: Stop{}, Run: sh.run,
	})
	sh.cleaner = newCleaner(sh)
	if c.copier != nil {
		sh.copies = c.copier.Open(ctx, sh, log.Epoch())
	}
	return sh
}

// Load replays the partition, and then the markers that have come meanwhile.
func (sh *shard) Load() error {
	// A broker that starts may be given a partition before it is told of the partition's topic.
	cluster, err := sh.c.cluster.Await(sh.ctx, func(s *metadata.Snapshot) bool { return s.Topics[metadata.OffsetsTopic] != nil })
	if err != nil {
		return err
	}
	topic := cluster.Topics[metadata.OffsetsTopic]
	sh.settings.OffsetsTopicID = topic.ID
	replay := NewReplay(&sh.settings, sh.c.codec)
	end, err := sh.log.Replay(sh.ctx, replay.Batch)
	if err != nil {
		return err
	}
	sh.mu.Lock()
	sh.end, sh.open = end, replay.open
	sh.mu.Unlock()
	var ids []string
	for id, m := range replay.Groups {
		m.offsets.Restored(end)
		if !m.Vacant() {
			ids = append(ids, id)
		}
	}
	sh.groups.Start(replay.Groups)
	sh.applyDeferred()
	if sh.copies != nil {
		sh.copies.Start(sh.log.Partition(), len(topic.Partitions), end, ids)
	}
	sh.cleaner.start()
	return nil
}

func (sh *shard) applyDeferred() {
	for {
		sh.mu.Lock()
		deferred := sh.deferred
		sh.deferred, sh.loaded = nil, len(deferred) == 0
		sh.mu.Unlock()
		if len(deferred) == 0 {
			return
		}
		for _, marker := range deferred {
			sh.applyMarker(marker)
		}
	}
}

// Close answers the requests that still wait.
func (sh *shard) Close() {
	sh.groups.Close()
	sh.cleaner.wait()
}

// markerCommitted applies a marker now or, in order, at the end of the load.
func (sh *shard) markerCommitted(marker Marker) {
	sh.mu.Lock()
	loaded := sh.loaded
	if !loaded {
		sh.deferred = append(sh.deferred, marker)
	}
	sh.mu.Unlock()
	if loaded {
		sh.applyMarker(marker)
	}
}

func (sh *shard) applyMarker(marker Marker) {
	var groups map[string]bool
	sh.mu.Lock()
	if marker.Offset >= sh.end { // or the load has read it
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
	case Assigned:
		sh.c.rebalances.Inc()
	}
	if sh.copies == nil {
		return
	}
	switch e := effect.(type) {
	case Changed:
		sh.copies.Changed(id, e)
	case Erase:
		sh.copies.Erase(id, e.Partitions, e.All)
	case Recheck:
		sh.copies.Recheck(id)
	}
}

func (sh *shard) append(id string, w *Write) {
	entry := w.Entry
	entry.Compression = batch.Compression(sh.c.config.OffsetsTopicCompressionCodec)
	err := sh.log.Append(entry, 0, func(offset int64, err error) {
		sh.c.shards.LogFailedWrite(id, err)
		if w.change != nil && err == nil {
			sh.c.commits.Add(float64(len(w.change.Offsets)))
		}
		if txn := w.Entry.Txn; txn != nil && err == nil {
			sh.mu.Lock()
			sh.open.add(txn.ProducerID, id)
			sh.mu.Unlock()
		}
		sh.groups.Tell(id, Written{w, offset, err})
	})
	if err != nil {
		sh.c.shards.LogFailedWrite(id, err)
		sh.groups.Tell(id, Written{Write: w, Err: err})
	}
}

// flush waits briefly for the group's znodes to show what it has committed and deleted, and reports whether they do.
func (sh *shard) flush(ctx context.Context, id string) bool {
	return sh.copies == nil || sh.copies.Flush(ctx, id)
}

// View and Adopt make the shard a zkcopy.Source.

func (sh *shard) View(id string, read func(*offsets.Store)) error {
	return sh.groups.View(id, func(m *Machine) { read(m.offsets) })
}

func (sh *shard) Adopt(ctx context.Context, id string, external []offsets.External, readAt time.Time) error {
	return coordinator.Do(ctx, func(reply func(error)) error { return sh.groups.Step(id, Adopt{external, readAt, reply}) })
}
