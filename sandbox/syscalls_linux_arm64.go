package sandbox

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_AARCH64

// arm64 has only the calls that every architecture has.
var archAllowed []uint32

func withArchCalls(calls map[uint32]handler) map[uint32]handler { return calls }
