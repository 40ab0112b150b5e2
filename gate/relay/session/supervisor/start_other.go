//go:build !linux

package supervisor

import (
	"fmt"
	"os/exec"
	"syscall"
)

// Start runs the command with no supervisor, since only Linux can adopt its orphans.
func Start(cmd *exec.Cmd) (pid int, wait func() (status string), err error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return 0, nil, err
	}
	return cmd.Process.Pid, func() string {
		_ = cmd.Wait() // the status has it
		return fmt.Sprint(cmd.ProcessState)
	}, nil
}
