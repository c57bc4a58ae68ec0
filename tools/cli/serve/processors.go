package serve

import (
	"os"
	"runtime"
)

// spareProcessors covers a journal's writes and a checkpoint.
const spareProcessors = 4

// addSpareProcessors keeps the cores at work while the disk is. A goroutine in an fsync holds one of
// Go's processors until the runtime notices, and must then queue for another behind all connections.
//
// It leaves alone a GOMAXPROCS that the operator has set, and one that Go has lowered to a cgroup's
// quota: more threads would spend the quota early, and then all be stopped.
func addSpareProcessors() {
	if cores := runtime.NumCPU(); os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) == cores {
		runtime.GOMAXPROCS(cores + spareProcessors)
	}
}
