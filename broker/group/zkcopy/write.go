package zkcopy

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/broker/group/offsets"
	"github.com/zurau-mq/zurau/zkmeta"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

const (
	// A pause follows each pass over the waiting groups, so that commits coalesce and leave
	// ZooKeeper to the controller. It lasts pauseFactor times as long as the pass, within these bounds.
	minPause, maxPause = 60 * time.Millisecond, 500 * time.Millisecond
	pauseFactor        = 8
	// groupBytes bounds one group's writes in a multi, and likewise its checks.
	// A multi is full at multiBytes, so none comes near ZooKeeper's 1 MiB.
	groupBytes = 192 << 10
	multiBytes = 96 << 10
)

// job is one group's share of a multi.
type job struct {
	group     *group
	taken     work
	ops       []zkclient.Op
	bytes     int
	rest      []common.TopicPartition // are left for the next job
	unchecked bool                    // its checks did not fit, so a scan must come before the next write
}

func (c *Copier) writeLoop() {
	for c.queued.Wait(c.ctx) {
		began := time.Now()
		// A pass ends after the groups that wait now. Busy groups wait again at once, so the queue may never be empty.
		awaited, others := c.backlog()
		c.write(awaited + others)
		c.pause(min(max(minPause, pauseFactor*time.Since(began)), maxPause))
	}
}

// pause writes, for that long, only for the groups for which a client waits.
func (c *Copier) pause(length time.Duration) {
	for end := time.Now().Add(length); time.Now().Before(end) && wait.For(c.ctx, c.urgent, time.Until(end)); {
		awaited, _ := c.backlog()
		c.write(awaited)
	}
}

func (c *Copier) backlog() (awaited, others int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.toWrite.urgent), len(c.toWrite.regular)
}

// write serves up to that many groups from the head of the queue.
func (c *Copier) write(groups int) {
	for groups > 0 && c.ctx.Err() == nil {
		var jobs []*job
		jobs, groups = c.gather(groups)
		c.send(jobs)
	}
}

// gather takes the jobs of one multi from up to that many groups, and returns how many are left.
func (c *Copier) gather(groups int) (jobs []*job, left int) {
	for bytes := 0; bytes < multiBytes && groups > 0; groups-- {
		j := c.nextJob()
		if j == nil {
			return jobs, 0
		}
		err := j.prepare()
		if err != nil || len(j.ops) == 0 {
			c.finish(j, err)
		} else {
			jobs, bytes = append(jobs, j), bytes+j.bytes
		}
	}
	return jobs, groups
}

func (c *Copier) nextJob() *job {
	c.mu.Lock()
	defer c.mu.Unlock()
	for g := c.toWrite.pop(); g != nil; g = c.toWrite.pop() {
		if !g.todo.recheck {
			j := &job{group: g, taken: g.todo}
			g.todo = work{}
			return j
		}
		g.status = idle
		c.schedule(g, false)
	}
	return nil
}

// prepare turns a job's dirty partitions into operations, from the offsets that the log holds now.
func (j *job) prepare() error {
	g := j.group
	var changes map[string]*zkmeta.OffsetChange
	err := g.partition.source.View(g.id, func(store *offsets.Store) {
		j.reserve(store)
		changes = j.changes(store)
	})
	if err != nil {
		return err
	}
	checks := 0
	for _, change := range changes {
		if change.Check {
			cost := g.tree.CheckBytes(*change)
			if checks+cost <= groupBytes {
				checks += cost
			} else {
				change.Check, j.unchecked = false, true
			}
		}
		j.ops = g.tree.Apply(j.ops, *change, g.partition.epoch)
	}
	j.ops = g.tree.Prune(j.ops)
	j.bytes += checks
	return nil
}

// lacksZnode reports whether copying a partition's offset would create a znode. The
// controller has removed those of a deleted topic, and they are not made again.
func (g *group) lacksZnode(store *offsets.Store, tp common.TopicPartition) bool {
	if _, exists := g.tree.Node(tp); exists {
		return false
	}
	_, inLog := store.Get(tp)
	return inLog && !g.recreating && g.partition.copier.opts.Cluster.Load().Topics[tp.Topic] != nil
}

// reserve asks the quota for all the znodes that the group lacks, if the job would create any.
func (j *job) reserve(store *offsets.Store) {
	g := j.group
	grows := g.overLimit
	for tp := range j.taken.dirty {
		grows = grows || g.lacksZnode(store, tp)
	}
	if !grows {
		return
	}
	missing := slices.DeleteFunc(slices.Collect(store.Committed()), func(tp common.TopicPartition) bool { return !g.lacksZnode(store, tp) })
	g.overLimit = !g.partition.copier.quota.reserve(g, g.tree.Growth(missing))
	if !g.overLimit {
		for _, tp := range missing {
			j.taken.mark(tp, false)
		}
	}
}

// changes returns, by topic, what makes the dirty partitions' znodes equal to the log.
func (j *job) changes(store *offsets.Store) map[string]*zkmeta.OffsetChange {
	g := j.group
	changes := map[string]*zkmeta.OffsetChange{}
	for tp, erase := range j.taken.dirty {
		node, exists := g.tree.Node(tp)
		if !exists && (g.overLimit || !g.lacksZnode(store, tp)) {
			continue
		}
		if j.bytes >= groupBytes {
			j.rest = append(j.rest, tp)
			continue
		}
		change := changes[tp.Topic]
		if change == nil {
			change = &zkmeta.OffsetChange{Topic: tp.Topic, Set: map[int32]int64{}, Position: store.Position(), Check: store.AcceptsExternal(tp.Topic)}
			changes[tp.Topic] = change
			j.bytes += g.tree.OpBytes(tp.Topic)
		}
		j.bytes += g.tree.OpBytes(tp.Topic)
		switch offset, inLog := store.Get(tp); {
		case !inLog || g.recreating:
			if node.Copy || erase {
				change.Delete = append(change.Delete, tp.Partition)
			}
		case !g.tree.IsCopy(tp, offset):
			change.Set[tp.Partition] = offset
		case store.NeedsStamp(tp, g.tree.Stamped(tp.Topic)):
			change.Restamp = true
		}
	}
	return changes
}

// send runs jobs together. Each succeeds or fails by itself.
func (c *Copier) send(jobs []*job) {
	if len(jobs) == 0 {
		return
	}
	changes := make([][]zkclient.Op, len(jobs))
	for i, j := range jobs {
		changes[i] = j.ops
	}
	ctx, cancel := context.WithTimeout(c.ctx, callTimeout)
	defer cancel()
	var errs []error
	session, err := c.opts.ZooKeeper.Session(ctx)
	if err == nil {
		errs, err = session.Apply(ctx, nil, changes)
	}
	for i, j := range jobs {
		if err != nil {
			c.finish(j, err)
		} else {
			c.finish(j, errs[i])
		}
	}
}

// finish ends a job, and puts back the work that it has not done.
func (c *Copier) finish(j *job, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := j.group
	if err == nil {
		if g.hasZnode && !g.tree.Exists() {
			c.listing.remove(g.id)
		}
		g.hasZnode = g.tree.Exists()
		c.quota.count(g, g.tree.Size())
	} else {
		j.rest = slices.Collect(maps.Keys(j.taken.dirty))
		c.failed(g, err)
	}
	switch {
	case len(j.rest) > 0:
		for _, tp := range j.rest {
			g.todo.mark(tp, j.taken.dirty[tp])
		}
		g.todo.since, g.todo.flushed = j.taken.since, append(g.todo.flushed, j.taken.flushed...)
	case g.recreating:
		g.todo.recheck, g.todo.flushed = true, append(g.todo.flushed, j.taken.flushed...)
	default:
		g.failures = 0
		c.delay.Observe(time.Since(j.taken.since).Seconds())
		j.taken.release(true)
	}
	if j.unchecked {
		g.tree = nil
	}
	g.status = idle
	c.schedule(g, false)
}
