package server

import (
	"math"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"golang.org/x/sys/unix"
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

// BallastBytes is the size of the ballast, unless memory is short.
const BallastBytes = 32 << 20

// ballast is never touched, and so takes no memory. The garbage collector counts it, and runs a
// quarter as often. With the few megabytes that are live, it would take an eighth of the CPU.
var ballast []byte

// limitMemory has the garbage collector keep to this process's share, or to
// GOMEMLIMIT if that is less. It returns the memory that the gate may count on.
func (o Options) limitMemory() int {
	limit := min(o.memoryShare(), debug.SetMemoryLimit(-1))
	debug.SetMemoryLimit(limit)
	ballast = make([]byte, min(BallastBytes, limit/16))
	// Go clears all of a block that begins in pages it has used before. Should this fail, they only stay resident.
	_ = unix.Madvise(ballast, unix.MADV_DONTNEED)
	return int(min(limit, int64(o.MaxHeapMiB)<<20))
}
