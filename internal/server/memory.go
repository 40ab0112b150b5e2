package server

import (
	"math"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// memoryShare is how much of the container's memory limit this process may use.
// Under `run`, Envoy gets as much again, and the rest is for the notary and the kernel.
func (o Options) memoryShare() int64 {
	limit, err := memlimit.FromCgroup()
	switch {
	case err != nil: // there is no limit
		return math.MaxInt64
	case o.sharesMemory:
		return int64(limit / 5 * 2)
	}
	return int64(limit / 5 * 4)
}

// limitMemory has the garbage collector keep to this process's share, or to
// GOMEMLIMIT if that is less. It returns the memory that the gate may count on.
func (o Options) limitMemory() int {
	limit := min(o.memoryShare(), debug.SetMemoryLimit(-1))
	debug.SetMemoryLimit(limit)
	return int(min(limit, int64(o.MaxHeapMiB)<<20))
}
