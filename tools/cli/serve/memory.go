package serve

import (
	"math"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/logstore/batch"
)

// limitMemory returns GOMEMLIMIT, or else nine tenths of the cgroup's limit. It has the collector
// stay lower, by what the largest batches take outside the heap.
func limitMemory(log *logrus.Logger) common.Memory {
	limit, err := memlimit.Set()
	if err != nil {
		log.WithError(err).Debug("no cgroup limits the memory")
	}
	if limit == math.MaxInt64 {
		return 0
	}
	memory := common.Memory(limit)
	debug.SetMemoryLimit(limit - memory.Share(4*batch.MaxDecompressed, 4))
	log.WithField("mib", limit>>20).Info("sizing buffers to the memory limit")
	return memory
}
