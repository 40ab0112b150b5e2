//go:build linux && (amd64 || arm64)

package sandbox

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A supervisor handles the seccomp notifications of one step or worker. It runs in the monitor's process.
//
// One rule keeps it sound: a call is never let through because of what a pointer argument points at, since another
// thread can change that afterwards. Such a call is either safe whatever it points at, because Landlock checks it,
// or refused, or performed by the supervisor on its own copy of the arguments.
type supervisor struct {
	listener    int
	scratch     scratch
	readable    []string
	group       *group
	home        *homeWatcher   // nil for a worker
	worker      bool           // nothing is reported, and only the monitor may continue a stopped process
	proxy       netip.AddrPort // zero if there is none
	done        chan error     // what serve returned
	seen        evidence
	sharedBytes atomic.Int64
	wrote       atomic.Bool // some call may have used disk

	maxTasks     atomic.Int64
	newTasks     atomic.Int64 // every process and thread that was allowed to start
	endedTasks   int64        // how many of those had ended at the last count
	tooManyTasks atomic.Bool
}

// A handler returns errProceed to let the kernel run the call, errReplied if it has replied itself, nil to report
// success without running the call, or the errno to fail it with.
type handler func(*supervisor, *call) error

var (
	errProceed       = errors.New("proceed")
	errReplied       = errors.New("already replied")
	errUninspectable = errors.New("the process cannot be inspected")
)

// call is struct seccomp_notif.
type call struct {
	id     uint64
	tid    uint32
	_      uint32
	number uint32
	_      uint32
	_      uint64
	args   [6]uint64
}

// reply is struct seccomp_notif_resp.
type reply struct {
	id    uint64
	_     int64
	errno int32
	flags uint32
}

// serve returns when no process uses the filter any more.
func (s *supervisor) serve() error {
	// Switching straight between the job and the supervisor, on one CPU, makes a call cheaper. Linux 6.6 added it.
	_ = unix.IoctlSetInt(s.listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	for {
		ready := []unix.PollFd{{Fd: int32(s.listener), Events: unix.POLLIN}}
		if _, err := unix.Poll(ready, -1); errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil || ready[0].Revents&unix.POLLHUP != 0 {
			return err
		}
		var c call
		switch err := ioctl(s.listener, unix.SECCOMP_IOCTL_NOTIF_RECV, &c); {
		case err == nil:
			s.respond(&c, supervised[c.number](s, &c))
		case !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.EINTR): // ENOENT: the caller was interrupted
			return fmt.Errorf("receive a seccomp notification: %w", err)
		}
	}
}

func (s *supervisor) respond(c *call, outcome error) {
	r := reply{id: c.id}
	switch errno, ok := errors.AsType[unix.Errno](outcome); {
	case outcome == nil:
	case ok:
		r.errno = -int32(errno)
	case errors.Is(outcome, errReplied):
		return
	case errors.Is(outcome, errProceed):
		r.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	default: // a call that cannot be observed is refused
		s.seen.uninspectable = s.seen.uninspectable || s.waiting(c)
		r.errno = -int32(unix.EPERM)
	}
	_ = ioctl(s.listener, unix.SECCOMP_IOCTL_NOTIF_SEND, &r) // fails only if the caller has died
}

// waiting reports whether the caller is still blocked in the call, which means that its thread id has not been reused.
func (s *supervisor) waiting(c *call) bool {
	return ioctl(s.listener, unix.SECCOMP_IOCTL_NOTIF_ID_VALID, &c.id) == nil
}

// hasCallsWaiting reports whether a call is blocked until the supervisor gets to it.
func (s *supervisor) hasCallsWaiting() bool {
	ready := []unix.PollFd{{Fd: int32(s.listener), Events: unix.POLLIN}}
	_, err := unix.Poll(ready, 0)
	return err != nil || ready[0].Revents&unix.POLLIN != 0
}

// injectFile completes an open call with a descriptor that the supervisor opens, read-only.
func (s *supervisor) injectFile(c *call, name string) error {
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := s.addFD(addFD{id: c.id, flags: unix.SECCOMP_ADDFD_FLAG_SEND, source: uint32(fd), fileFlags: unix.O_CLOEXEC}); err != nil {
		return err
	}
	return errReplied
}

// addFD is struct seccomp_notif_addfd.
type addFD struct {
	id                               uint64
	flags, source, target, fileFlags uint32
}

func (s *supervisor) addFD(add addFD) error {
	return ioctl(s.listener, unix.SECCOMP_IOCTL_NOTIF_ADDFD, &add)
}

// read copies up to size bytes from the caller's memory, stopping at the first page that is not mapped.
func (c *call) read(address uint64, size int) ([]byte, error) {
	buf := make([]byte, size+1)
	n, err := unix.ProcessVMReadv(int(c.tid), []unix.Iovec{{Base: &buf[0], Len: uint64(size)}},
		[]unix.RemoteIovec{{Base: uintptr(address), Len: size}}, 0)
	if err != nil && !errors.Is(err, unix.EFAULT) {
		return nil, errUninspectable
	}
	return buf[:max(n, 0)], err
}

// store puts the result of a call in the caller's memory.
func store[T any](s *supervisor, c *call, address uint64, value *T) error {
	if !s.waiting(c) {
		return errReplied
	}
	size := unsafe.Sizeof(*value)
	_, err := unix.ProcessVMWritev(int(c.tid), []unix.Iovec{{Base: (*byte)(unsafe.Pointer(value)), Len: uint64(size)}},
		[]unix.RemoteIovec{{Base: uintptr(address), Len: int(size)}}, 0)
	return err
}

func ioctl[T any](fd int, request uintptr, arg *T) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(unsafe.Pointer(arg))); errno != 0 {
		return errno
	}
	return nil
}

// allowIfArg lets a call through if an integer argument, which no other thread can change, has one of the values.
func allowIfArg(arg int, otherwise unix.Errno, values ...uint32) handler {
	return func(_ *supervisor, c *call) error {
		if slices.Contains(values, uint32(c.args[arg])) {
			return errProceed
		}
		return otherwise
	}
}

// mapShared counts a shared mapping in full for the rest of the step, because its pages can stay in use while
// no process shows them as resident.
func (s *supervisor) mapShared(c *call) error {
	if c.args[1] > 1<<40 {
		return unix.ENOMEM
	}
	s.sharedBytes.Add(int64(c.args[1]))
	return errProceed
}
