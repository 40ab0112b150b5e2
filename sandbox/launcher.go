//go:build linux && (amd64 || arm64)

package sandbox

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"

	"golang.org/x/sys/unix"
)

// A launcher is the monitor's handle on a launcher process, and on everything that descends from it.
type launcher struct {
	group    *group
	control  *os.File // sends the launchSpec, and receives the seccomp listener
	output   *os.File
	pipes    *pipes // of an interactive step
	exitCode int
	exited   chan struct{} // closed when the first process has ended and exitCode is set
	gone     chan struct{} // closed when every process of the group has ended
}

func startLauncher(in session) (*launcher, error) {
	control, childEnd, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer childEnd.Close()
	output, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer w.Close()
	cmd := reexec(launcherName, in)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = w, w, []*os.File{childEnd}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start the launcher: %w", err)
	}
	l := &launcher{group: &group{id: cmd.Process.Pid}, control: control, output: output, exited: make(chan struct{}), gone: make(chan struct{})}
	go l.reap()
	return l, cmd.Process.Release()
}

// reap collects the group's processes. The monitor adopts orphans, so having no child in the group means it is empty.
func (l *launcher) reap() {
	defer close(l.gone)
	for {
		var status unix.WaitStatus
		var used unix.Rusage
		pid, err := unix.Wait4(-l.group.id, &status, unix.WALL, &used)
		if errors.Is(err, unix.ECHILD) {
			return
		}
		l.group.reaped.Add(used.Utime.Nano() + used.Stime.Nano())
		if pid == l.group.id {
			l.exitCode = status.ExitStatus()
			if status.Signaled() {
				l.exitCode = 128 + int(status.Signal())
			}
			close(l.exited)
		}
	}
}

// launch sends the spec, and returns the seccomp listener of the confined process.
func (l *launcher) launch(spec launchSpec) (int, error) {
	if err := gob.NewEncoder(l.control).Encode(spec); err != nil {
		return 0, fmt.Errorf("send the step: %w", err)
	}
	count := 1
	if spec.Interactive {
		count += 3
	}
	if fds := receiveFDs(l.control, count); fds != nil {
		if spec.Interactive {
			l.pipes = newPipes(fds[1:])
		}
		return fds[0], nil
	}
	stderr, _ := io.ReadAll(l.output)
	return 0, fmt.Errorf("confine the step: %s", bytes.TrimSpace(stderr))
}

// kill ends the group and waits until it is empty.
func (l *launcher) kill() {
	l.signal(unix.SIGKILL)
	<-l.gone
}

// signal does nothing once the group is empty, since its id may then be reused.
func (l *launcher) signal(signal unix.Signal) {
	select {
	case <-l.gone:
	default:
		l.group.signal(signal)
	}
}

func (l *launcher) close() {
	if l != nil {
		l.kill()
		l.control.Close()
		l.output.Close()
		l.pipes.close()
	}
}

// controlFD is the launcher's end of its socket to the monitor. A worker keeps it, and the monitor hands on the other end.
const controlFD = WorkerFD

// A launchSpec tells a launcher how to confine itself, and what to execute.
type launchSpec struct {
	Dir                string
	Argv               []string
	Env                map[string]string
	Readable, Writable []string
	Limits             Limits
	ABI                int
	Worker             bool
	Interactive        bool
}

// runLauncher is the launcher process. It confines one thread and calls execve on it, which ends the other threads.
func runLauncher() (err error) {
	runtime.LockOSThread()
	debug.SetGCPercent(-1) // a collection signals other threads, which would block until the monitor has the listener
	control := os.NewFile(controlFD, "control")
	defer control.Close()
	var spec launchSpec
	if err := gob.NewDecoder(control).Decode(&spec); err != nil {
		return fmt.Errorf("read the step: %w", err)
	}
	if err := errors.Join(setLimits(spec), dropPrivileges(), closeOnExec(spec)); err != nil {
		return err
	}
	var pipeEnds []int
	if spec.Interactive {
		if pipeEnds, err = redirectToPipes(); err != nil {
			return fmt.Errorf("make the pipes: %w", err)
		}
	}
	if err := restrictFiles(spec.ABI, spec.Readable, spec.Writable); err != nil {
		return fmt.Errorf("landlock: %w", err)
	}
	listener, err := installFilter()
	if err != nil {
		return fmt.Errorf("seccomp: %w", err)
	}
	// This thread may no longer call sendmsg, but a new goroutine runs on another.
	sent := make(chan error)
	go func() { sent <- sendFDs(controlFD, append([]int{listener}, pipeEnds...)...) }()
	if err := <-sent; err != nil {
		return fmt.Errorf("send the listener: %w", err)
	}
	return execute(spec)
}

func execute(spec launchSpec) error {
	if err := errors.Join(os.Chdir(spec.Dir), os.Setenv("PATH", spec.Env["PATH"])); err != nil {
		return err
	}
	program, err := exec.LookPath(spec.Argv[0])
	if spec.Argv[0] == Self { // which stat reports as missing
		program = Self
	} else if err != nil {
		fmt.Fprintf(os.Stderr, "%s: not found\n", spec.Argv[0])
		os.Exit(127)
	}
	var env []string
	for name, value := range spec.Env {
		env = append(env, name+"="+value)
	}
	return fmt.Errorf("%s: %w", spec.Argv[0], unix.Exec(program, spec.Argv, env))
}

// setLimits sets the kernel's own limits. They are looser than the monitor's, and bound what a step can do
// between two of the monitor's checks.
func setLimits(spec launchSpec) error {
	l := spec.Limits
	limits := map[int]uint64{unix.RLIMIT_CORE: 0, unix.RLIMIT_NOFILE: 4096, unix.RLIMIT_FSIZE: uint64(l.DiskBytes) + 1<<20}
	if spec.Worker {
		if err := lowerPriority(); err != nil {
			return fmt.Errorf("lower the priority: %w", err)
		}
	} else {
		limits[unix.RLIMIT_CPU] = uint64(l.StepTime.Seconds()+2) * uint64(runtime.NumCPU())
	}
	for resource, limit := range limits {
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

func lowerPriority() error {
	priority, err := unix.Getpriority(unix.PRIO_PROCESS, 0) // 20 minus the nice value
	if err != nil {
		return err
	}
	return unix.Setpriority(unix.PRIO_PROCESS, 0, min(20-priority+workerNice, maxNice))
}

func dropPrivileges() error {
	unix.Umask(0o022)
	var none [2]unix.CapUserData
	return errors.Join(
		unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]),
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
		unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0),
	)
}

func closeOnExec(spec launchSpec) error {
	first := uint(controlFD)
	if spec.Worker {
		first++
	}
	return unix.CloseRange(first, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)
}
