package sim

import (
	"bytes"
	"errors"
	"flag"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
)

var (
	seeds = flag.Uint64("seeds", 2000, "how many seeds to run")
	first = flag.Uint64("first", 0, "the first seed")
	trace = flag.Bool("trace", false, "print the faults and decisions of the first seed, and run no other")
)

// maxViolations ends a run that has found enough.
const maxViolations = 10

func TestSeeds(t *testing.T) {
	if *trace {
		if _, err := Run(*first, os.Stdout); err != nil {
			t.Fatal(err)
		}
		return
	}
	var (
		next, violations atomic.Uint64
		mu               sync.Mutex
		total            Summary
		workers          sync.WaitGroup
	)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := next.Add(1); n <= *seeds && violations.Load() < maxViolations; n = next.Add(1) {
				s, err := Run(*first+n-1, nil)
				if v, ok := errors.AsType[*Violation](err); ok {
					violations.Add(1)
					t.Errorf("%v\n\treplay: go test ./tools/checks/sim -run Seeds -args -first %d -trace", v, v.Seed)
				}
				if s.Stranded > 0 {
					t.Logf("seed %d needs an operator", *first+n-1)
				}
				mu.Lock()
				total = Summary{
					total.Events + s.Events, total.Faults + s.Faults, total.Terms + s.Terms, total.Evictions + s.Evictions,
					total.Records + s.Records, total.Transactions + s.Transactions, total.Commits + s.Commits,
					total.Resignations + s.Resignations, total.Restores + s.Restores, total.Handovers + s.Handovers, total.Conversions + s.Conversions,
					total.Stranded + s.Stranded, total.Outvoted + s.Outvoted,
				}
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	t.Logf("%+v", total)
	if uint64(total.Stranded) > *seeds/1000 {
		t.Error("one lost disk has too often left a partition to the operator")
	}
	if *seeds >= 100 && min(total.Faults, total.Evictions, total.Transactions, total.Commits, total.Resignations, total.Restores, total.Handovers, total.Conversions) == 0 {
		t.Error("the simulation has stopped exercising something")
	}
}

// A seed keeps its course only while the machines and the faults draw as they did. So the cause of
// each of these also has a test of its own, beside the machine that had the fault.
func TestSeedsThatOnceFailed(t *testing.T) {
	for _, seed := range []uint64{
		41911, // After a restore of ZooKeeper, a longer but abandoned tail replaced a committed record.
	} {
		if _, err := run(seed, nil, true); err != nil { // with the clients that it failed with
			t.Error(err)
		}
	}
}

func TestSeedsThatOnceFailedWithAllClients(t *testing.T) {
	for _, seed := range []uint64{
		41074, // A delayed copy of a refused AlterPartition added a replica to the ISR.
		65534, // A replaced coordinator took a commit for a repetition of the last one.
		90503, // An older copy of a disk stayed eligible, and was elected.
	} {
		if _, err := Run(seed, nil); err != nil {
			t.Error(err)
		}
	}
}

// In these, a leader that has not heard of ZooKeeper's restore commits a record that the restored ISR lacks.
func TestRecordsCommittedBesideARestoredZooKeeperSurvive(t *testing.T) {
	for _, seed := range []uint64{2242, 30764} {
		if summary, err := Run(seed, nil); err != nil || summary.Restores == 0 {
			t.Errorf("seed %d gave %+v, %v", seed, summary, err)
		}
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := range uint64(100) {
		var a, b bytes.Buffer
		once, _ := Run(seed, &a)
		again, _ := Run(seed, &b)
		untraced, _ := Run(seed, nil)
		if once != again || once != untraced || !bytes.Equal(a.Bytes(), b.Bytes()) {
			t.Fatalf("seed %d gave %+v, then %+v, and %+v without a trace", seed, once, again, untraced)
		}
	}
}
