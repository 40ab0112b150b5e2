package session

import (
	"errors"
	"os"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// tieToGateway has the kernel kill a process group when the gateway ends, even by SIGKILL.
//
// Only the gateway holds this pipe. Whichever end closes first, the other one
// signals its owner. The parent-death signal would reach npx, but not its children.
func tieToGateway(group int) (untie func(), err error) {
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		return func() {}, err
	}
	for _, end := range pipe {
		for _, setting := range [][2]int{{unix.F_SETOWN, -group}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}} {
			_, failed := unix.FcntlInt(uintptr(end), setting[0], setting[1])
			err = errors.Join(err, failed)
		}
	}
	return func() { _, _ = unix.Close(pipe[0]), unix.Close(pipe[1]) }, err
}

// childrenOf returns the other processes in a leader's session, and the descendants
// of all of them. That includes those that left its process group, as a browser does.
func childrenOf(leader int) []*os.Process {
	all, _ := procfs.AllProcs() // without /proc, the process group is all that is known
	byParent := map[int][]int{}
	var queue []int
	for _, process := range all {
		switch stat, err := process.Stat(); {
		case err != nil:
		case stat.Session == leader:
			queue = append(queue, stat.PID)
		default:
			byParent[stat.PPID] = append(byParent[stat.PPID], stat.PID)
		}
	}
	var children []*os.Process
	for len(queue) > 0 {
		pid := queue[0]
		queue = append(queue[1:], byParent[pid]...)
		if pid != leader {
			child, _ := os.FindProcess(pid) // it cannot fail, and holds on to the process if its id is reused
			children = append(children, child)
		}
	}
	return children
}

// unread returns how many bytes wait in a pipe.
func unread(pipe *os.File) (count int64) {
	control(pipe, func(fd int) {
		n, _ := unix.IoctlGetUint32(fd, unix.TIOCINQ)
		count = int64(n)
	})
	return count
}

// hasNoReader reports whether a pipe's other end is closed. It waits a moment,
// because a dying process closes its files one by one.
func hasNoReader(pipe *os.File) (closed bool) {
	control(pipe, func(fd int) {
		const milliseconds = 50
		polled := []unix.PollFd{{Fd: int32(fd)}}
		for {
			if _, err := unix.Poll(polled, milliseconds); !errors.Is(err, unix.EINTR) {
				break
			}
		}
		closed = polled[0].Revents&unix.POLLERR != 0
	})
	return closed
}

// control calls use, unless the file is closed.
func control(file *os.File, use func(fd int)) {
	if conn, err := file.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { use(int(fd)) })
	}
}
