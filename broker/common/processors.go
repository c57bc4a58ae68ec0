package common

import "runtime"

// Processors is how many goroutines can compute at once. GOMAXPROCS may be higher, to make up for
// those that wait for a disk.
func Processors() int { return min(runtime.GOMAXPROCS(0), runtime.NumCPU()) }
