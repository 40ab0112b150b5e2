package envoy

import "syscall"

// childAttributes puts Envoy in its own process group, because a terminal's Ctrl-C
// would stop it without a drain. The kernel kills Envoy if this process is killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
