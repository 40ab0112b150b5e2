package runner

import (
	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/prometheus/procfs"
)

// machineMemory returns the bytes of the machine, or of the container if that has a limit.
func machineMemory() int64 {
	total := int64(4 << 30) // where nothing can be read
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if info, err := proc.Meminfo(); err == nil && info.MemTotalBytes != nil {
			total = int64(*info.MemTotalBytes)
		}
	}
	if limit, err := memlimit.FromCgroup(); err == nil {
		return min(total, int64(limit))
	}
	return total
}
