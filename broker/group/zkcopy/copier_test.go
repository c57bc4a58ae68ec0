package zkcopy

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/broker/group/offsets"
	"github.com/zurau-mq/zurau/zkmeta"
)

func TestAWaitingClientPassesTheBacklog(t *testing.T) {
	q := queue{status: awaitingWrite}
	first, second, last := &group{id: "first"}, &group{id: "second"}, &group{id: "last"}
	for _, g := range []*group{first, second, last, second} {
		q.push(g)
	}
	last.todo.flushed = append(last.todo.flushed, func(bool) {})
	q.push(last)

	var order []string
	for g := q.pop(); g != nil; g = q.pop() {
		order = append(order, g.id)
	}
	if want := []string{"last", "first", "second"}; !slices.Equal(order, want) {
		t.Fatalf("the order is %v, want %v", order, want)
	}
}

// busySource takes a millisecond for each group's copy. All groups but "leaving" commit again meanwhile.
type busySource struct {
	Source
	partition *Partition
	copies    map[string]*atomic.Int64
}

func (s *busySource) commit(id string) {
	s.partition.update(id, func(g *group) {
		if g.tree == nil {
			g.tree = new(zkmeta.OffsetTree)
		}
		g.todo.mark(common.TopicPartition{Topic: "t"}, false)
	})
}

func (s *busySource) View(id string, _ func(*offsets.Store)) error {
	time.Sleep(time.Millisecond)
	if id != "leaving" {
		s.copies[id].Add(1)
		s.commit(id)
	}
	return nil
}

func TestBusyGroupsLeavePausesThatDelayNoClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &Copier{
			quota: newQuota(0, nil, promauto.With(nil)), delay: prometheus.NewHistogram(prometheus.HistogramOpts{Name: "delay"}),
			queued: wait.NewSignal(), urgent: wait.NewSignal(), toWrite: queue{status: awaitingWrite},
		}
		c.ctx, c.stop = context.WithCancel(t.Context())
		source := &busySource{copies: map[string]*atomic.Int64{}}
		source.partition = c.Open(c.ctx, source, 0)
		for i := range 20 {
			source.copies[fmt.Sprint(i)] = new(atomic.Int64)
			source.commit(fmt.Sprint(i))
		}
		c.workers.Go(c.writeLoop)
		defer c.Close()

		for end := time.Now().Add(2 * time.Second); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
			source.commit("leaving")
			if done, _ := ask(c.ctx, 5*time.Millisecond, source.partition, "leaving", func(g *group, reply func(bool)) {
				g.todo.flushed = append(g.todo.flushed, reply)
			}); !done {
				t.Fatal("a client waited for the end of a pause")
			}
		}
		// A pass and its pause take about 200 ms.
		for id, copies := range source.copies {
			if n := copies.Load(); n < 8 || n > 15 {
				t.Errorf("group %s was copied %d times in 2 s", id, n)
			}
		}
	})
}
