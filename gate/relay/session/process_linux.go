package session

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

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
