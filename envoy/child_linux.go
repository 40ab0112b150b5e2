package envoy

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// childAttributes puts Envoy in its own process group, because a terminal's Ctrl-C
// would stop it without a drain. The kernel kills Envoy if this process is killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// slackenTimers lets the kernel end the sleeps of this thread's children a little late. In the module, Go's
// monitor thread sleeps for 20 µs at a time, and its wake-ups cost a tenth of the CPU time of a write.
func slackenTimers() {
	const nanoseconds = 500_000
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, nanoseconds, 0, 0, 0) // without it, only speed is lost
}
