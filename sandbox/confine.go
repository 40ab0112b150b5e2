//go:build linux && (amd64 || arm64)

package sandbox

import (
	"encoding/gob"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"runtime"

	"golang.org/x/sys/unix"
)

// controlFD is the launcher's end of its socket to the warden.
const controlFD = 3

// plan tells a launcher what to become.
type plan struct {
	Dir                string
	Argv               []string
	Env                map[string]string
	Readable, Writable []string
	Limits             Limits
}

// runLauncher confines one thread and calls execve on it, which ends the others.
func runLauncher() error {
	runtime.LockOSThread()
	control := os.NewFile(controlFD, "control")
	defer control.Close()
	var p plan
	if err := gob.NewDecoder(control).Decode(&p); err != nil {
		return fmt.Errorf("read the plan: %w", err)
	}
	if err := errors.Join(setLimits(p.Limits), dropPrivileges()); err != nil {
		return err
	}
	if err := restrictFiles(p.Readable, p.Writable); err != nil {
		return fmt.Errorf("landlock: %w", err)
	}
	listener, err := installFilter()
	if err != nil {
		return fmt.Errorf("seccomp: %w", err)
	}
	// This thread may no longer call sendmsg, but a new goroutine runs on another.
	sent := make(chan error)
	go func() { sent <- unix.Sendmsg(controlFD, []byte{0}, unix.UnixRights(listener), nil, 0) }()
	if err := <-sent; err != nil {
		return fmt.Errorf("hand over the listener: %w", err)
	}
	return become(p)
}

func become(p plan) error {
	if err := errors.Join(os.Chdir(p.Dir), os.Setenv("PATH", p.Env["PATH"])); err != nil {
		return err
	}
	program, err := exec.LookPath(p.Argv[0])
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: not found\n", p.Argv[0])
		os.Exit(127)
	}
	var env []string
	for name, value := range p.Env {
		env = append(env, name+"="+value)
	}
	return fmt.Errorf("%s: %w", p.Argv[0], unix.Exec(program, p.Argv, env))
}

// setLimits sets the kernel's own limits. They are looser than the warden's, and bound what a step can do
// between two of its looks.
func setLimits(l Limits) error {
	for resource, limit := range map[int]uint64{
		unix.RLIMIT_CORE:   0,
		unix.RLIMIT_NOFILE: 4096,
		unix.RLIMIT_FSIZE:  uint64(l.DiskBytes) + 1<<20,
		unix.RLIMIT_CPU:    uint64(l.StepTime.Seconds()+2) * uint64(runtime.NumCPU()),
		unix.RLIMIT_NPROC:  uint64(tasksOfUser() + 1024 + 2*l.Processes), // counts all of the user's tasks, not only ours
	} {
		var old unix.Rlimit
		if err := unix.Getrlimit(resource, &old); err != nil {
			return err
		}
		limit = min(limit, old.Max)
		if err := unix.Setrlimit(resource, &unix.Rlimit{Cur: limit, Max: limit}); err != nil {
			return fmt.Errorf("set rlimit %d: %w", resource, err)
		}
	}
	// If the container runs out of memory first, the job should be what dies. This is only a preference.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	return nil
}

func dropPrivileges() error {
	unix.Umask(0o022)
	var none [2]unix.CapUserData
	return errors.Join(
		unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]),
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
		unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0),
		unix.CloseRange(controlFD, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC),
	)
}
