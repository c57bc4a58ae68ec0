package logstore

import (
	"testing"
	"testing/synctest"
)

func TestOnlyAHurryStartsASecondWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := syncQueue{usualWorkers: 1, hurriedWorkers: 3}
		taken, finish := make(chan struct{}, 10), make(chan struct{})
		q.work = func() {
			for _, ok := q.next(); ok; _, ok = q.next() {
				taken <- struct{}{}
				<-finish
			}
		}
		step := func(do func(), wantTaken, wantWorkers int) {
			t.Helper()
			do()
			synctest.Wait()
			same(t, []int{len(taken), q.workers}, []int{wantTaken, wantWorkers})
		}
		add := func(bytes int) func() { return func() { q.add(syncRequest{}, bytes) } }
		finishOne := func() { finish <- struct{}{} }
		step(add(1), 1, 1)
		step(q.hurry, 1, 1) // nothing waits
		step(add(1), 1, 1)
		step(q.hurry, 2, 2)
		step(add(hurryBytes), 3, 3)
		step(add(1), 3, 3)
		step(q.hurry, 3, 3)
		step(finishOne, 4, 3)
		step(add(1), 4, 3)
		step(finishOne, 4, 2)
		step(finishOne, 4, 1)
		step(finishOne, 5, 1)
		step(finishOne, 5, 0)
	})
}
