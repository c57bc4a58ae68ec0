package consumer

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/broker/replica"
	"github.com/zurau-mq/zurau/net/wire"
)

const (
	// batchBytes is where a batch ends, far below any usual limit. Only a batch of one record can pass that.
	batchBytes = 64 << 10
	// retryPause follows a write that failed.
	retryPause = 100 * time.Millisecond
)

// Batch is records on their way to the log.
type Batch struct {
	replica.Entry
	// Own says that the batch has the group's own record, and Empty that this shows no member.
	Own, Empty bool

	size  int
	first string // the id of the member whose record comes first
}

// round is changes that are written together, and the replies that wait for them.
type round struct {
	own     bool     // the group's own record
	ids     []string // the members' records, or tombstones for ids that no member has
	has     map[string]bool
	replies []waiter
}

// waiter is a reply to a member.
type waiter struct {
	id    string
	reply func(error)
}

func (r *round) add(id string) {
	if r.has == nil {
		r.has = map[string]bool{}
	}
	if !r.has[id] {
		r.has[id], r.ids = true, append(r.ids, id)
	}
}

func (r *round) empty() bool { return !r.own && len(r.ids) == 0 }

// writer keeps the log in step with the group. It writes one round at a time, so what changes meanwhile
// shares the next. A member that gets a partition is thus never stored ahead of the one that gave it up.
type writer struct {
	writing, next round
	batches       int   // of the round being written, without an outcome yet
	failure       error // of one of them
	batchLimit    int   // takes the place of batchBytes, once the log has refused a smaller batch
	notBefore     time.Time
	held, stopped bool
}

func (w *writer) idle() bool { return w.batches == 0 && w.next.empty() && !w.stopped }

// save has a member's record written, or deleted if no member has its id by then.
func (g *Group) save(mb *member) { g.log.next.add(mb.id) }

// onceSaved calls reply when the log shows a member as it is now, or has failed to.
func (g *Group) onceSaved(id string, reply func(error)) {
	switch w := &g.log; {
	case w.next.has[id]:
		w.next.replies = append(w.next.replies, waiter{id, reply})
	case w.writing.has[id]:
		w.writing.replies = append(w.writing.replies, waiter{id, reply})
	default:
		g.out.Answers = append(g.out.Answers, func() { reply(nil) })
	}
}

func (g *Group) answer(replies []waiter, err error) {
	for _, w := range replies {
		g.out.Answers = append(g.out.Answers, func() { w.reply(err) })
	}
}

// writeIfDue begins the next round. The log may end after any of its batches. So tombstones come first,
// and the group's own record, which makes the members' records count, comes last.
func (g *Group) writeIfDue() {
	w := &g.log
	if w.batches > 0 || w.next.empty() || w.held || w.stopped || !g.alarm.Due(g.now, w.notBefore) {
		return
	}
	w.writing, w.next = w.next, round{}
	var b *Batch
	add := func(id string, r replica.Record) {
		size := len(r.Key) + len(r.Value)
		if b == nil || b.size+size > cmp.Or(w.batchLimit, batchBytes) {
			b = &Batch{first: id}
			g.out.Batches, w.batches = append(g.out.Batches, b), w.batches+1
		}
		b.Records, b.size = append(b.Records, r), b.size+size
	}
	for _, id := range w.writing.ids {
		if g.members.byID[id] == nil {
			add(id, replica.Record{Key: g.memberKey(id)})
		}
	}
	for _, id := range w.writing.ids {
		if mb := g.members.byID[id]; mb != nil {
			add(id, replica.Record{Key: g.memberKey(id), Value: mb.encode()})
		}
	}
	if w.writing.own {
		add("", g.ownRecord())
		b.Own, b.Empty = true, !g.occupied
	}
}

// Stored takes the outcome of a batch, which was committed, failed or timed out. A round that
// failed is written again, and its members are told to ask again.
func (g *Group) Stored(now time.Time, b *Batch, err error) {
	g.now = now
	w := &g.log
	if w.stopped {
		return
	}
	w.batches--
	switch mb := g.members.byID[b.first]; {
	case !errors.Is(err, kerr.MessageTooLarge):
	case len(b.Records) > 1:
		w.batchLimit = b.size / 2
	case mb != nil:
		g.expel(mb, b.size)
	}
	if errors.Is(err, kerr.NotCoordinator) {
		w.failure = err
	} else if err != nil && w.failure == nil {
		w.failure = kerr.CoordinatorNotAvailable
	}
	if w.batches > 0 {
		return
	}
	g.answer(w.writing.replies, w.failure)
	if w.failure != nil {
		for _, id := range w.writing.ids {
			w.next.add(id)
		}
		w.next.own, w.notBefore = w.next.own || w.writing.own, now.Add(retryPause)
	}
	w.writing, w.failure = round{}, nil
}

// expel removes a member whose record the log refuses. With it, the group could never be written again.
func (g *Group) expel(mb *member, size int) {
	g.remove(mb)
	err := wire.Errorf(kerr.InvalidRequest, "The member's subscription and partitions take %d bytes, which is more than max.message.bytes of __consumer_offsets.", size)
	for _, r := range []*round{&g.log.writing, &g.log.next} {
		r.replies = slices.DeleteFunc(r.replies, func(w waiter) bool {
			if w.id == mb.id {
				g.answer([]waiter{w}, err)
			}
			return w.id == mb.id
		})
	}
}
