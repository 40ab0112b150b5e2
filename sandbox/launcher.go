//go:build linux && (amd64 || arm64)

package sandbox

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// launcher is the warden's handle on a launcher process, and on everything that descends from it.
type launcher struct {
	group    group
	control  *os.File // carries the plan down and the seccomp listener back
	output   *os.File
	exitCode int
	exited   chan struct{} // closed when the first process has ended and exitCode is set
	gone     chan struct{} // closed when all have
}

func startLauncher() (*launcher, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	control, theirs := os.NewFile(uintptr(pair[0]), "control"), os.NewFile(uintptr(pair[1]), "control")
	defer theirs.Close()
	output, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer w.Close()
	cmd := helper(launcherName)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = w, w, []*os.File{theirs}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start the launcher: %w", err)
	}
	l := &launcher{group: group(cmd.Process.Pid), control: control, output: output, exited: make(chan struct{}), gone: make(chan struct{})}
	go l.reap()
	return l, cmd.Process.Release()
}

// reap collects the group's processes. The warden adopts orphans, so having no child in the group means it is empty.
func (l *launcher) reap() {
	defer close(l.gone)
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-int(l.group), &status, unix.WALL, nil)
		if errors.Is(err, unix.ECHILD) {
			return
		}
		if pid == int(l.group) {
			if l.exitCode = status.ExitStatus(); status.Signaled() {
				l.exitCode = 128 + int(status.Signal())
			}
			close(l.exited)
		}
	}
}

// launch sends the plan, and returns the seccomp listener of the confined process.
func (l *launcher) launch(p plan) (int, error) {
	if err := gob.NewEncoder(l.control).Encode(p); err != nil {
		return 0, fmt.Errorf("send the plan: %w", err)
	}
	rights := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, _ := unix.Recvmsg(int(l.control.Fd()), make([]byte, 1), rights, unix.MSG_CMSG_CLOEXEC)
	if messages, _ := unix.ParseSocketControlMessage(rights[:n]); len(messages) == 1 {
		if fds, _ := unix.ParseUnixRights(&messages[0]); len(fds) == 1 {
			return fds[0], nil
		}
	}
	complaint, _ := io.ReadAll(l.output)
	return 0, fmt.Errorf("confine the step: %s", bytes.TrimSpace(complaint))
}

// kill ends the group and waits until it is empty. The kernel signals a group atomically, so forking is no escape.
func (l *launcher) kill() {
	select {
	case <-l.gone:
	default:
		_ = unix.Kill(-int(l.group), unix.SIGKILL)
		<-l.gone
	}
}

func (l *launcher) discard() {
	if l != nil {
		l.kill()
		l.control.Close()
		l.output.Close()
	}
}
