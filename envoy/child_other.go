//go:build !linux

package envoy

import "syscall"

// Its own process group keeps a terminal's Ctrl-C from Envoy, which would stop
// without draining.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true}
}
