//go:build !linux

package envoy

import "syscall"

// childAttributes puts Envoy in its own process group, because a terminal's Ctrl-C
// would stop it without a drain.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true}
}

func slackenTimers() {}
