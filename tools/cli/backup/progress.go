package backup

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/tools/cli/command"
)

// workers is how many partitions are worked on at once. Each holds a few MiB.
const workers = 8

// inParallel works on each item, and stops at the first error.
func inParallel[T any](ctx context.Context, items []T, work func(context.Context, T) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for _, item := range items {
		group.Go(func() error {
			if err := running.Err(); err != nil {
				return err
			}
			return work(running, item)
		})
	}
	return group.Wait()
}

// A progress tells standard error how far one step has come.
type progress struct {
	done, bytes atomic.Int64
	stop        func()
}

// showProgress reports at intervals, and at stop. The total is in the unit of done.
func showProgress(c *command.Call, step string, total int64) *progress {
	ctx, cancel := context.WithCancel(c.Ctx)
	var showing sync.WaitGroup
	p := &progress{stop: func() { cancel(); showing.Wait() }}
	if total == 0 {
		return p
	}
	interval, lineEnd := 5*time.Second, "\n"
	if command.IsTerminal(c.Err) {
		interval, lineEnd = 250*time.Millisecond, "\x1b[K\r"
	}
	began := time.Now()
	show := func(end string) {
		share, bytes := min(float64(p.done.Load())/float64(total), 1), float64(p.bytes.Load())/(1<<20)
		fmt.Fprintf(c.Err, "%s: %d%%, %.1f MiB, %.1f MiB/s%s", step, int(100*share), bytes, bytes/max(time.Since(began).Seconds(), 0.001), end)
	}
	showing.Go(func() {
		for wait.Sleep(ctx, interval) == nil {
			show(lineEnd)
		}
		show(strings.TrimRight(lineEnd, "\r\n") + "\n")
	})
	return p
}

func (p *progress) add(done int64, bytes int) {
	p.done.Add(done)
	p.bytes.Add(int64(bytes))
}
