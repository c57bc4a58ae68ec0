package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// tenure is a time in which a member owned a partition: from when it was told so, to the start of its last commit
// that the coordinator took. After that it may have lost its session without knowing.
type tenure struct {
	member   string
	from, to time.Time
}

// tenures are those of one group's members, by partition.
type tenures struct {
	mu  sync.Mutex
	all [partitions][]*tenure
}

// holder follows the partitions of one life of a member.
type holder struct {
	*tenures
	held map[int32]*tenure
}

func (t *tenures) newHolder() *holder { return &holder{t, map[int32]*tenure{}} }

func (h *holder) options() []kgo.Opt {
	return []kgo.Opt{kgo.OnPartitionsAssigned(h.take), kgo.OnPartitionsRevoked(h.drop), kgo.OnPartitionsLost(h.drop)}
}

func (h *holder) take(_ context.Context, client *kgo.Client, assigned map[string][]int32) {
	member, epoch := client.GroupMetadata()
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, p := range assigned[inputTopic] {
		h.held[p] = &tenure{member: fmt.Sprintf("%s in epoch %d", member, epoch), from: time.Now()}
		h.all[p] = append(h.all[p], h.held[p])
	}
}

func (h *holder) drop(_ context.Context, _ *kgo.Client, revoked map[string][]int32) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, p := range revoked[inputTopic] {
		delete(h.held, p)
	}
}

// confirm notes that the coordinator took a commit which began at some time.
func (h *holder) confirm(began time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, t := range h.held {
		t.to = began
	}
}

// check reports a partition that had two owners at once.
func (t *tenures) check() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for p, all := range t.all {
		confirmed := slices.DeleteFunc(slices.Clone(all), func(t *tenure) bool { return t.to.Before(t.from) })
		for i := 1; i < len(confirmed); i++ {
			if last, next := confirmed[i-1], confirmed[i]; next.from.Before(last.to) {
				return fmt.Errorf("partition %d went to %s at %s, while %s had it", p, next.member, next.from.Format(time.StampMicro), last.member)
			}
		}
	}
	return nil
}
