//go:build linux && (amd64 || arm64)

package sandbox

import (
	"maps"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Offsets in struct seccomp_data. Both architectures are little-endian, so an argument's low half comes first.
const (
	offsetNumber = 0
	offsetArch   = 4
	offsetArgs   = 16
)

const (
	namespaceFlags = unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC |
		unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET
	sharedMemory = unix.MAP_SHARED | unix.MAP_ANONYMOUS
)

// filter compiles the tables of syscalls.go. A call that they do not name gets ENOSYS, as on an older kernel:
// that covers io_uring, ptrace, seccomp, Landlock, mounts, keyrings, SysV IPC, message queues, memfd, clone3,
// openat2, the x32 ABI, and whatever Linux adds next.
func filter() []unix.SockFilter {
	load := func(offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
	}
	mask := func(bits uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: bits}
	}
	answer := func(action uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
	}
	fail := func(errno unix.Errno) unix.SockFilter { return answer(unix.SECCOMP_RET_ERRNO | uint32(errno)) }
	when := func(value uint32, then ...unix.SockFilter) []unix.SockFilter {
		return append([]unix.SockFilter{{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: value, Jf: uint8(len(then))}}, then...)
	}
	allow, notify := answer(unix.SECCOMP_RET_ALLOW), answer(unix.SECCOMP_RET_USER_NOTIF)
	byFlags := func(number, arg, bits, value uint32, then, otherwise unix.SockFilter) []unix.SockFilter {
		return when(number, load(offsetArgs+8*arg), mask(bits), when(value, then)[0], then, otherwise)
	}

	program := []unix.SockFilter{
		load(offsetArch),
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: auditArch, Jt: 1},
		answer(unix.SECCOMP_RET_KILL_PROCESS),
		load(offsetNumber),
	}
	program = append(program, byFlags(unix.SYS_MMAP, 3, sharedMemory, sharedMemory, notify, allow)...)
	program = append(program, byFlags(unix.SYS_CLONE, 0, namespaceFlags, 0, allow, fail(unix.EPERM))...)
	for _, number := range slices.Sorted(maps.Keys(supervised)) {
		program = append(program, when(number, notify)...)
	}
	for _, number := range slices.Concat(allowed, archAllowed) {
		program = append(program, when(number, allow)...)
	}
	for number, errno := range answered {
		program = append(program, when(number, fail(errno))...)
	}
	return append(program, fail(unix.ENOSYS))
}

// installFilter filters the calling thread, and returns the descriptor on which its notifications arrive.
func installFilter() (int, error) {
	code := filter()
	program := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, errno
	}
	return int(fd), nil
}
