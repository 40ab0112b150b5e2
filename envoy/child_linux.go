package envoy

import "syscall"

// Its own process group keeps a terminal's Ctrl-C from Envoy, which would stop
// without draining. The death signal covers a parent that is killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
